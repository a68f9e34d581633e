//! Real processes, over shared memory and over UDP on loopback.

use std::process::Command;

use anyhow::{Result, ensure};

use super::every_case;
use crate::launching::{Ended, run};

#[derive(Clone, Copy, Debug)]
enum Way {
    Tasks,
    SharedMemory,
    /// Shared memory without the kernel's copy between processes.
    Rings,
    Udp,
}

fn job(way: Way, ranks: usize, program: &str) -> Command {
    let mut command = run(&format!("-n {ranks} {}", if matches!(way, Way::Tasks) { "--tasks" } else { "" }));
    command.env("TWINRAIL_TRANSPORTS", if matches!(way, Way::Udp) { "udp" } else { "shm" });
    command.env("TWINRAIL_DIRECT_COPY", if matches!(way, Way::Rings) { "off" } else { "on" });
    command.arg(env!("CARGO_BIN_EXE_ranks")).args(program.split(' '));
    command
}

fn launch(way: Way, ranks: usize, program: &str) -> Result<()> {
    let ended = Ended::of(&mut job(way, ranks, program));
    ensure!(ended.code == Some(0), "`{program}` with {way:?}: {}", ended.errors);
    Ok(())
}

/// The same without a deadline.
fn launch_slow(way: Way, ranks: usize, program: &str) -> Result<()> {
    ensure!(job(way, ranks, program).status()?.success(), "`{program}` with {way:?} failed");
    Ok(())
}

fn every_case_over(way: Way) {
    every_case(|case| launch(way, case.ranks, &format!("point-to-point {}", case.name)));
}

#[test]
fn every_case_over_shared_memory() {
    every_case_over(Way::SharedMemory);
}

#[test]
fn every_case_over_rings_alone() {
    every_case_over(Way::Rings);
}

#[test]
fn every_case_over_udp() {
    every_case_over(Way::Udp);
}

#[test]
fn a_steady_flow_of_small_messages_allocates_only_what_it_hands_over() -> Result<()> {
    [Way::Tasks, Way::SharedMemory, Way::Udp].into_iter().try_for_each(|way| launch(way, 2, "steady-flow"))
}

#[test]
fn senders_wait_for_a_sleeping_rank() -> Result<()> {
    [Way::Tasks, Way::SharedMemory, Way::Udp].into_iter().try_for_each(|way| launch(way, 8, "flooded-sleeper 12000"))
}

#[test]
fn a_long_message_is_not_copied_whole() -> Result<()> {
    [Way::SharedMemory, Way::Rings, Way::Udp].into_iter().try_for_each(|way| launch(way, 2, "long-send 134217729"))
}

#[test]
#[ignore = "slow: run by CI"]
fn seven_million_messages_wait_for_a_sleeping_rank() -> Result<()> {
    [Way::SharedMemory, Way::Udp].into_iter().try_for_each(|way| launch_slow(way, 8, "flooded-sleeper 1000000"))
}

#[test]
#[ignore = "slow, and needs 9 GB: run by CI"]
fn lengths_past_31_and_32_bits_arrive() -> Result<()> {
    for (way, bits) in [(Way::SharedMemory, 31), (Way::SharedMemory, 32), (Way::Rings, 32), (Way::Udp, 32)] {
        launch_slow(way, 2, &format!("long-send {}", (1u64 << bits) + 1))?;
    }
    Ok(())
}

#[test]
#[ignore = "slow: run by CI"]
fn pending_receives_leave_the_thread_idle() -> Result<()> {
    [Way::Tasks, Way::SharedMemory, Way::Udp]
        .into_iter()
        .try_for_each(|way| launch_slow(way, if matches!(way, Way::Tasks) { 1 } else { 2 }, "idle-receives"))
}
