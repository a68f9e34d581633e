//! Settings whose effect shows only in real processes, and the command's view of them.
#![cfg(target_os = "linux")]

use std::fmt::Debug;
use std::fs;
use std::process::Command;
use std::str::FromStr;

use serde_json::Value;
use twinrail::Settings;
use twinrail::settings::variable;

use crate::launching::{Ended, TWINRAIL, run};

const RANKS: &str = env!("CARGO_BIN_EXE_ranks");

/// Gives a command settings such as `"strict=on spin=0s"`, and runs it.
fn with(changes: &str, command: &mut Command) -> Ended {
    let changes = changes.split_whitespace().map(|change| change.split_once('=').unwrap());
    Ended::of(command.envs(changes.map(|(name, value)| (variable(name), value))))
}

fn effects(changes: &str) -> Ended {
    with(changes, run("-n 2").args([RANKS, "effects"]))
}

#[track_caller]
fn seen<T: FromStr<Err: Debug>>(ended: &Ended, name: &str) -> T {
    let value = ended.output.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
    value.filter(|_| ended.code == Some(0)).unwrap_or_else(|| panic!("{ended:?}")).parse().unwrap()
}

fn info(changes: &str) -> Value {
    let ended = with(&format!("rails=lo {changes}"), Command::new(TWINRAIL).args(["info", "--json"]));
    serde_json::from_str(&ended.output).unwrap_or_else(|_| panic!("{ended:?}"))
}

#[test]
fn ranks_is_the_number_of_tasks() {
    with("ranks=5", Command::new(TWINRAIL).arg("bench")).assert_failed(1, "needs exactly 2 ranks, not 5");
}

#[test]
fn each_message_allocates_more_without_the_pool_or_through_mailboxes() {
    let allocations = |changes| seen::<usize>(&effects(changes), "allocations");
    let usual = allocations("");
    assert!(allocations("pool_limit=0") > usual + 50);
    assert!(allocations("in_place=off") > usual + 50);
}

#[test]
fn a_waiting_rank_polls_for_the_spin_time() {
    let polls = |changes| seen::<bool>(&with(changes, run("-n 2").args([RANKS, "polling"])), "keeps_polling");
    assert_eq!(["spin=1h", "spin=0s"].map(polls), [true, false]);
}

#[test]
fn without_direct_copies_large_messages_cross_the_ring() {
    let crossed = |changes| seen::<usize>(&effects(changes), "bytes_through_rail") >= 16 << 20;
    assert!(crossed("direct_copy=off"));
    // Yama can forbid them too.
    assert!(!crossed("") || info("")["ptrace_scope"].as_u64() > Some(0));
}

#[test]
fn the_back_end_is_the_one_that_was_asked_for_or_an_error() {
    assert!(!seen::<bool>(&effects("transports=udp backend=sockets"), "io_uring"));
    let ring = effects("transports=udp backend=io_uring");
    if info("")["rails"][0]["sockets"]["Ok"]["backend"] == "io_uring" {
        assert!(seen::<bool>(&ring, "io_uring"));
    } else {
        ring.assert_failed(1, "io_uring was asked for but is unavailable");
    }
}

#[test]
fn the_socket_buffer_bounds_what_is_in_flight() {
    let peak = |changes| seen::<usize>(&effects(changes), "peak_in_flight");
    assert!(peak("transports=udp socket_buffer=64KiB") < peak("transports=udp"));
    assert_eq!(info("socket_buffer=64KiB")["rails"][0]["sockets"]["Ok"]["receive_buffer"], 65_536);
}

#[test]
fn sockets_are_opened_on_the_chosen_rails_with_or_without_offloads() {
    for (changes, on) in [("", true), ("offload=off", false)] {
        let rails = &info(changes)["rails"];
        assert_eq!((&rails[0]["name"], &rails[1]), (&"lo".into(), &Value::Null));
        assert_eq!([&rails[0]["sockets"]["Ok"]["gso"], &rails[0]["sockets"]["Ok"]["gro"]], [on, on]);
    }
    let mut across_hosts = crate::launching::hosts::remote("-n 2 --hosts near,far", ":");
    with("rails=nowhere0", across_hosts.args([RANKS, "effects"])).assert_failed(1, "interface matches `nowhere0`");
}

/// No loopback socket is ever full. The UDP medium's own tests make one so, and count what its queue holds.
#[test]
fn the_queue_depth_reaches_the_udp_medium() {
    let mut settings = Settings::default();
    settings.set("send_queue_depth", "10").unwrap();
    assert_eq!(settings.udp().queue_depth, 10);
}

#[test]
fn every_clash_is_named_at_the_start() {
    let folder = tempfile::tempdir().unwrap();
    let trace = folder.path().join("trace.json");
    let others = ["udp", "always", "off", "1MiB", "1000", trace.to_str().unwrap()];
    assert_eq!(others.len(), Settings::AGREED.len());
    for (name, value) in Settings::AGREED.iter().map(|name| variable(name)).zip(others) {
        let script = format!(r#"[ $TWINRAIL_RANK = 0 ] || export {name}={value}; exec "$0" effects"#);
        let ended = Ended::of(run("-n 2").args(["sh", "-c", &script, RANKS]));
        ended.assert_failed(1, &format!("{name} is `{value}` on rank 1"));
    }
}

#[test]
fn a_misspelt_variable_stops_a_job_with_a_suggestion() {
    effects("peer_timout=1s").assert_failed(1, "did you mean TWINRAIL_PEER_TIMEOUT?");
}

#[test]
fn info_shows_where_each_value_came_from() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "strict = true\r\nspin = '5ms'\r\n").unwrap();
    let path = file.path().display();
    let shown = with(&format!("rails=lo settings={path} strict=off"), Command::new(TWINRAIL).arg("info")).output;
    let rows: Vec<_> =
        shown.lines().map(|line| line.split_whitespace().take(3).collect::<Vec<_>>().join(" ")).collect();
    for row in
        [&format!("spin 5ms {path}:2"), "strict off TWINRAIL_STRICT", "peer_timeout 30s default", "lo 127.0.0.1/8 MTU"]
    {
        assert!(rows.iter().any(|shown| shown == row), "{row} is not in {shown}");
    }
}
