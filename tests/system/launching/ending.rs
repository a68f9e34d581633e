//! Failures, signals, and leaving nothing behind.

use std::os::unix::process::CommandExt;

use super::*;

/// A wrapper that ignores signals, around a program that ignores them too. Each prints its process id.
const STUBBORN: &str = "trap '' INT TERM; echo $$; sleep 600 & echo $!; wait";

#[test]
fn the_first_failure_ends_the_job_with_its_code_and_message() {
    let ended = Ended::of(&mut script("-n 4", "[ $TWINRAIL_RANK != 2 ] || { printf why >&2; exit 7; }; sleep 600"));
    assert_eq!((ended.code, &*ended.errors), (Some(7), "why\ntwinrail: rank 2 exited with code 7\n"));
    let ended = Ended::of(&mut script("-n 2", "trap '' TERM; [ $TWINRAIL_RANK = 0 ] || kill -KILL $$; sleep 600"));
    ended.assert_failed(137, "rank 1 was killed by signal 9");
    Ended::of(&mut script("-n 4 --tasks", "exit 3")).assert_failed(3, "the program exited with code 3");
}

#[test]
fn a_program_that_cannot_start_is_reported_once() {
    let ended = Ended::of(&mut run("-n 8 no-such-program"));
    ended.assert_failed(127, "could not start `no-such-program`");
    assert_eq!(ended.errors.lines().count(), 1);
    Ended::of(&mut run("-n 2 ./Cargo.toml")).assert_failed(126, "Permission denied");
    Ended::of(&mut run("-n 2 Cargo.toml")).assert_failed(127, "try ./Cargo.toml");
}

#[test]
fn keep_going_lets_the_others_run_on() {
    let ended = Ended::of(&mut script("-n 2 --keep-going", "[ $TWINRAIL_RANK = 0 ] || exit 5; sleep 1.5; echo done"));
    ended.assert_failed(5, "rank 1 exited with code 5");
    assert_eq!(ended.output, "done\n");
}

#[test]
fn signals_reach_every_rank_once() {
    let program = "trap 'echo usr1' USR1; trap 'echo term; exit 0' TERM; echo $$; while :; do sleep 0.05 & wait; done";
    let mut job = Running::start(script("-n 2", program).process_group(0));
    job.pids(2);
    // As a terminal does, signal the command's whole group.
    rustix::process::kill_process_group(Pid::from_child(&job.child), Signal::USR1).unwrap();
    assert_eq!([job.line(), job.line()], ["usr1", "usr1"]);
    job.signal(Signal::TERM);
    assert_eq!(job.end().lines(), ["term", "term"]);
}

#[test]
fn one_interrupt_ends_ordinary_ranks() {
    let mut job = Running::start(&mut script("-n 3 --grace 10m", "echo $$; exec sleep 600"));
    let pids = job.pids(3);
    job.signal(Signal::INT);
    job.end().assert_failed(130, "was killed by signal 2");
    assert!(are_gone(&pids));
}

#[test]
fn a_second_interrupt_kills_ranks_that_ignored_the_first() {
    let program = "trap '' INT; sleep 600 & trap 'echo 1' INT; echo $$; echo $!; while :; do wait; done";
    let mut job = Running::start(&mut script("-n 2 --grace 10m", program));
    let pids = job.pids(4);
    job.signal(Signal::INT);
    assert_eq!([job.line(), job.line()], ["1", "1"]);
    job.signal(Signal::INT);
    assert_eq!(job.end().code, Some(130));
    assert!(are_gone(&pids));
}

#[test]
fn ranks_that_ignore_a_signal_are_killed_after_the_grace() {
    let mut job = Running::start(&mut script("-n 2 --grace 100ms", STUBBORN));
    let pids = job.pids(4);
    job.signal(Signal::TERM);
    assert_eq!(job.end().code, Some(143));
    assert!(are_gone(&pids));
}

#[test]
fn killing_the_command_and_its_group_leaves_no_process_or_file() {
    let temporary = tempfile::tempdir_in("/tmp").unwrap();
    let mut job = Running::start(script("-n 4", STUBBORN).env("TMPDIR", temporary.path()).process_group(0));
    let pids = job.pids(8);
    let files = || temporary.path().read_dir().unwrap().count();
    assert_eq!(files(), 1);
    rustix::process::kill_process_group(Pid::from_child(&job.child), Signal::KILL).unwrap();
    assert!(eventually(|| are_gone(&pids) && files() == 0));
}

#[test]
fn a_hang_up_is_ignored_under_nohup() {
    let mut command = Command::new("nohup");
    command.args([TWINRAIL, "run", "-n", "1", "sh", "-c", "echo ready; cat"]).stdin(Stdio::piped());
    let mut job = Running::start(&mut command);
    assert_eq!(job.line(), "ready");
    job.signal(Signal::HUP);
    drop(job.child.stdin.take());
    assert_eq!(job.end().code, Some(0));
}

#[cfg(target_os = "linux")]
#[test]
fn a_daemon_that_a_rank_started_ends_with_the_job() {
    let mut job = Running::start(&mut script("-n 2", "setsid sh -c 'sleep 600 & echo $!' </dev/null"));
    let daemons = job.pids(2);
    assert_eq!(job.end().code, Some(0));
    assert!(are_gone(&daemons));
}

#[cfg(target_os = "linux")]
#[test]
fn suspending_the_command_suspends_the_ranks() {
    let mut job = Running::start(script("-n 1", "echo $$; exec cat").stdin(Stdio::piped()));
    let pids = [job.pids(1)[0], Pid::from_child(&job.child)];
    let is_stopped = |pid: &Pid| std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap().contains(") T ");
    job.signal(Signal::TSTP);
    assert!(eventually(|| pids.iter().all(is_stopped)));
    job.signal(Signal::CONT);
    drop(job.child.stdin.take());
    assert_eq!(job.end().code, Some(0));
}
