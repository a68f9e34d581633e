//! Programs that join a job.

use std::net::TcpListener;

use super::*;

const RANKS: &str = env!("CARGO_BIN_EXE_ranks");
const KEY: &str = "a key that only this test knows";

fn ranks(options: &str, program: &str) -> Command {
    let mut command = run(options);
    command.arg(RANKS).args(program.split(' '));
    command
}

#[track_caller]
fn assert_ring(mut lines: Vec<&str>, size: usize) {
    let mut expected: Vec<_> =
        (0..size).map(|rank| format!("rank {rank} of {size} heard {}", (rank + size - 1) % size)).collect();
    expected.sort();
    lines.sort();
    assert_eq!(lines.iter().map(|line| line.split(" on ").next().unwrap()).collect::<Vec<_>>(), expected);
}

#[test]
fn ranks_form_one_job_as_processes_as_tasks_and_across_hosts() {
    for (options, size) in [("-n 1", 1), ("-n 64", 64), ("-n 5 --tasks", 5)] {
        assert_ring(Ended::of(&mut ranks(options, "ring")).lines(), size);
    }
    let mut across = hosts::remote("-n 4 --hosts near,far -x TWINRAIL_RAILS=127.0.0.1 -x TWINRAIL_TRANSPORTS=udp", ":");
    assert_ring(Ended::of(across.args([RANKS, "ring"])).lines(), 4);
}

#[test]
fn however_a_rank_ends_the_user_reads_that_first() {
    for (how, code, first) in [
        ("panic", 101, "on purpose"),
        ("error", 1, "on purpose"),
        ("exit", 1, "twinrail: rank 2 exited without calling finalize"),
        ("kill", 137, "twinrail: rank 2 was killed by signal 9"),
        ("abort", 42, "twinrail: rank 2 aborted the job with code 42"),
    ] {
        let ended = Ended::of(&mut ranks("-n 4 --label", &format!("fall 2 {how}")));
        let is_of_a_peer = |line: &&str| ["[0]", "[1]", "[3]"].iter().any(|label| line.starts_with(label));
        let early: Vec<_> = ended.errors.lines().take_while(|line| !is_of_a_peer(line)).collect();
        assert!(early.iter().any(|line| line.starts_with("twinrail: rank 2 ")), "{how}: {ended:?}");
        assert!(ended.code == Some(code) && early.concat().contains(first), "{how}: {ended:?}");
    }
}

#[test]
fn a_rank_that_dies_behind_a_wrapper_is_noticed() {
    let mut command = script("-n 3", r#""$0" fall 1 kill; sleep 600"#);
    Ended::of(command.arg(RANKS)).assert_failed(1, "twinrail: rank 1 went away without calling finalize");
}

#[test]
fn survivors_hear_of_a_rank_that_they_never_talked_to_and_finish() {
    for how in ["kill", "panic", "exit"] {
        let ended =
            Ended::of(ranks("-n 3 --keep-going", &format!("survive 1 {how}")).env("TWINRAIL_PEER_TIMEOUT", "1h"));
        assert_eq!(ended.lines().iter().filter(|line| line.contains("rank 1")).count(), 2, "{ended:?}");
        assert!(ended.errors.ends_with("twinrail: the job finished without 1 rank\n"), "{ended:?}");
    }
}

#[test]
fn keeping_going_is_one_setting_for_tasks_and_processes() {
    for options in ["-n 3 --tasks --keep-going", "-n 3 -x TWINRAIL_KEEP_GOING=yes"] {
        assert_eq!(Ended::of(ranks(options, "survive 1 error").env("RUST_BACKTRACE", "1")).lines().len(), 2);
    }
}

#[test]
fn ranks_whose_settings_clash_are_told_at_the_start() {
    let mut command = script("-n 2", r#"TWINRAIL_CHECKSUMS=$TWINRAIL_RANK exec "$0" ring"#);
    Ended::of(command.arg(RANKS)).assert_failed(1, "TWINRAIL_CHECKSUMS is `on` on rank 1 and `off` on rank 0");
}

#[test]
fn a_silent_rank_is_killed_at_the_peer_timeout() {
    let ended = Ended::of(ranks("-n 2 --keep-going", "survive 1 stop").env("TWINRAIL_PEER_TIMEOUT", "1s"));
    assert!(ended.code == Some(0) && ended.errors.contains("rank 1 did not answer rank 0"), "{ended:?}");
}

#[test]
fn a_rank_that_does_not_join_is_named() {
    let without = |rank_3: &str, patience| {
        let mut command = script("-n 4", &format!(r#"[ $TWINRAIL_RANK != 3 ] || {rank_3}; exec "$0" ring"#));
        Ended::of(command.arg(RANKS).env("TWINRAIL_JOIN_TIMEOUT", patience))
    };
    without("sleep 600", "1s").assert_failed(1, "3 of 4 did not join within 1s");
    without("exit 0", "1h").assert_failed(1, "twinrail: rank 3 exited without joining");
}

#[test]
fn processes_with_only_slurms_variables_form_one_job_or_say_what_is_missing() {
    let task = |rank: usize| {
        let mut command = Command::new(RANKS);
        command.arg("ring").env("SLURM_PROCID", rank.to_string()).env("SLURM_NTASKS", "4");
        command
    };
    let ended = Ended::of(&mut task(0));
    ended.assert_failed(1, "srun --mpi=pmi2");
    assert_eq!(ended.output, "");

    // On one host, the port is only a name. Holding it keeps other jobs from choosing it.
    let port = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = port.local_addr().unwrap().to_string();
    let meet = [("TWINRAIL_MEET", &*address), ("TWINRAIL_JOB_KEY", KEY), ("SLURM_STEP_TASKS_PER_NODE", "4")];
    let directory = tempfile::tempdir().unwrap();
    let watch = [("TWINRAIL_LOG", "trace".into()), ("TWINRAIL_TRACE", directory.path().join("trace.json"))];
    let start = |rank| {
        thread::sleep(Duration::from_millis(if rank == 0 { 200 } else { 0 }));
        Running::start(task(rank).envs(meet).envs(watch.clone()))
    };
    let all = thread::scope(|scope| {
        [3, 2, 1, 0].map(start).map(|task| scope.spawn(|| task.end())).map(|it| it.join().unwrap())
    });
    assert_ring(all.iter().flat_map(Ended::lines).collect(), 4);
    assert!(all.iter().all(|ended| !ended.errors.is_empty() && !ended.errors.contains(KEY)), "the log has no key");
    let is_traced = |text| Command::new("grep").args(["-rqF", text]).arg(directory.path()).status().unwrap().success();
    assert!(is_traced("launching.rs") && !is_traced(KEY), "the trace has no key");
}

#[cfg(target_os = "linux")]
#[test]
fn a_job_on_one_host_has_no_network_socket_and_no_key_in_a_command_line() {
    use std::fs;

    let mut job = Running::start(ranks("-n 3", "hold").env("TWINRAIL_JOB_KEY", KEY).stdin(Stdio::piped()));
    let mut pids: Vec<_> = job.pids(3).iter().map(Pid::to_string).collect();
    let read =
        |pid: &str, file: &str| String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{file}")).unwrap()).into_owned();
    let agent = read(&pids[0], "status").lines().find_map(|line| line.strip_prefix("PPid:\t")).unwrap().to_owned();
    pids.extend([agent, job.child.id().to_string()]);
    let mut sockets = 0;
    for pid in &pids {
        assert!(!read(pid, "cmdline").contains(KEY));
        for file in fs::read_dir(format!("/proc/{pid}/fd")).unwrap() {
            // A socket names its protocol in this attribute, and other files do not have it.
            let mut protocol = [0; 32];
            if let Ok(length) = rustix::fs::getxattr(file.unwrap().path(), "system.sockprotoname", &mut protocol[..]) {
                let protocol = String::from_utf8_lossy(&protocol[..length]);
                assert!(protocol.starts_with("UNIX") || protocol.starts_with("NETLINK"), "{pid} has {protocol}");
                sockets += 1;
            }
        }
    }
    assert!(sockets >= 6, "each rank's connection to the agent has two ends");
    drop(job.child.stdin.take());
    assert_eq!(job.end().code, Some(0));
}
