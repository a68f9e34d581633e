//! Logs, traces, hang reports and counters.

mod hangs;
mod logs;
mod simulated;
mod traces;

use std::net::TcpListener;
use std::process::Command;

use crate::launching::{Ended, Running, TWINRAIL, run};

const RANKS: &str = env!("CARGO_BIN_EXE_ranks");
/// Two hosts that are both this one, and talk over UDP.
const TWO_HOSTS: &str = "--hosts near,far -x TWINRAIL_RAILS=127.0.0.1 -x TWINRAIL_TRANSPORTS=udp";

/// `twinrail run` of a rank program. Both texts are split at spaces.
fn job(options: &str, program: &str) -> Command {
    let mut command =
        if options.contains("--hosts") { crate::launching::hosts::remote(options, ":") } else { run(options) };
    command.arg(RANKS).args(program.split(' '));
    command
}

/// The processes of a job whose launcher only numbers them, with the port that keeps their meeting place theirs.
fn numbered(size: usize, program: &str) -> (Vec<Command>, TcpListener) {
    let port = TcpListener::bind("127.0.0.1:0").unwrap();
    let rank = |rank: usize| {
        let mut command = Command::new(RANKS);
        command.args(program.split(' ')).env("TWINRAIL_JOB_KEY", "a key for this test");
        command.env("TWINRAIL_MEET", port.local_addr().unwrap().to_string()).env("SLURM_PROCID", rank.to_string());
        command.envs(["SLURM_NTASKS", "SLURM_STEP_TASKS_PER_NODE"].map(|name| (name, size.to_string())));
        command
    };
    ((0..size).map(rank).collect(), port)
}

fn end_all(commands: &mut [Command]) -> Vec<Ended> {
    let running: Vec<_> = commands.iter_mut().map(Running::start).collect();
    running.into_iter().map(Running::end).collect()
}

/// The place of the line of the rank programs that contains `text`, as a report or a trace names it.
fn line_of(text: &str) -> String {
    let index = include_str!("../../src/bin/ranks/observing.rs").lines().position(|line| line.contains(text));
    format!("tests/src/bin/ranks/observing.rs:{}", index.unwrap() + 1)
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "`{part}` is not in:\n{text}"));
}
