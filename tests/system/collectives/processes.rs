//! Collectives between real processes, and their memory. The programs check themselves.

use std::process::{Command, Stdio};

const RANKS: &str = env!("CARGO_BIN_EXE_ranks");

fn processes(count: usize, program: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_twinrail-command"));
    command.args(["run", "-n", &count.to_string(), "--", RANKS]).args(program);
    command
}

#[track_caller]
fn succeeds(command: &mut Command) {
    let output = command.stdin(Stdio::null()).output().unwrap();
    assert!(output.status.success(), "{command:?}: {}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
}

#[test]
fn every_collective_is_right_through_shared_memory_and_through_udp() {
    succeeds(&mut processes(5, &["collectives"]));
    succeeds(processes(3, &["collectives"]).env("TWINRAIL_TRANSPORTS", "udp"));
}

#[test]
fn collectives_do_not_depend_on_buffering() {
    succeeds(processes(3, &["collectives"]).env("TWINRAIL_UNEXPECTED_BUDGET", "0").env("TWINRAIL_STRICT", "on"));
}

#[test]
fn sixteen_processes_pass_a_thousand_barriers() {
    succeeds(&mut processes(16, &["barriers"]));
}

#[test]
fn an_all_reduce_allocates_little_whether_it_is_small_or_large() {
    succeeds(&mut processes(2, &["all-reduce-memory"]));
}

#[test]
fn dropped_communicators_leave_nothing_behind() {
    succeeds(Command::new(RANKS).arg("communicator-churn"));
}

#[test]
fn an_all_reduce_among_ten_thousand_tasks_takes_linear_memory_and_messages() {
    succeeds(Command::new(RANKS).arg("many-tasks"));
}

#[test]
fn a_broadcast_makes_no_second_copy() {
    succeeds(&mut processes(3, &["long-broadcast", "33554433"]));
}

#[test]
#[ignore = "needs 9 GiB of memory"]
fn huge_broadcasts_pass_2_and_4_gib() {
    succeeds(&mut processes(3, &["long-broadcast", &((1u64 << 31) + 1).to_string()]));
    succeeds(&mut processes(2, &["long-broadcast", &((1u64 << 32) + 1).to_string()]));
}
