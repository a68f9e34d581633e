//! `twinrail bench`.

use std::io::{Seek, Write};
use std::process::Command;

use crate::launching::{Ended, TWINRAIL, run};

/// Runs these cases in one job, and checks that each printed a positive figure in its unit. Gives the lines.
fn measure(launch: &str, options: &str, cases: &[(String, &str)]) -> Vec<String> {
    let mut input = tempfile::tempfile().unwrap();
    cases.iter().for_each(|(case, _)| writeln!(input, "{case}").unwrap());
    input.rewind().unwrap();
    let ended = Ended::of(run(launch).args([TWINRAIL, "bench", "-"]).args(options.split_whitespace()).stdin(input));
    assert_eq!((ended.code, ended.output.lines().count()), (Some(0), cases.len()), "{ended:?}");
    for ((case, unit), line) in cases.iter().zip(ended.output.lines()) {
        let [name, n, value, printed, ..] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        assert!(case.starts_with(&format!("{name} {n} ")) && printed == *unit, "`{case}` printed `{line}`");
        assert!(value.parse::<f64>().unwrap() > 0.0 || *unit == "Mmsg/s", "{line}");
    }
    ended.output.lines().map(str::to_owned).collect()
}

#[test]
fn every_case_between_two_ranks_runs_in_every_way() {
    let mut cases = Vec::new();
    for way in ["owned", "slices", "values", "strided", "packed", "incoming"] {
        for (case, unit) in [("latency", "us"), ("bandwidth", "MB/s"), ("exchange", "MB/s")] {
            cases.push((format!("{case} 40000 0.001 --window 4 --way {way}"), unit));
        }
    }
    let others =
        [("tail 0", "us"), ("stall 8", "ms"), ("rate 8", "Mmsg/s"), ("match 100", "us/msg"), ("overlap 100000", "us")];
    cases.extend(others.map(|(case, unit)| (format!("{case} 0.001"), unit)));
    for launch in ["-n 2", "-n 2 --tasks"] {
        measure(launch, "", &cases);
    }
}

#[test]
fn a_stream_is_checked_from_every_entry() {
    for entry in ["run", "tokio", "actix"] {
        let lines = measure("-n 2", &format!("--entry {entry}"), &[("stream 100001 0.001".into(), "MB/s")]);
        assert!(lines[0].contains(" ms bad 0 of "), "{lines:?}");
    }
}

#[test]
fn every_collective_runs_with_empty_and_odd_sizes() {
    let names = "barrier bcast reduce allreduce reducescatter scan exscan gather gatherv scatter scatterv allgather \
                 allgatherv alltoall alltoallv";
    let cases = names.split(' ').flat_map(|name| [0, 1001].map(|n| (format!("{name} {n} 0.0001"), "us")));
    measure("-n 3 --tasks", "", &cases.collect::<Vec<_>>());
}

#[test]
fn what_cannot_be_measured_is_refused() {
    for (arguments, code, message) in [
        ("latncy", 2, "latency"),
        ("latency 8 0", 2, "a positive number of seconds"),
        ("match 0", 1, "needs a count of receives"),
        ("allreduce 8 --way values", 1, "no other way"),
        ("bandwidth 1TB", 1, "more memory than this host has"),
    ] {
        let mut command = Command::new(TWINRAIL);
        Ended::of(command.env("TWINRAIL_RANKS", "2").arg("bench").args(arguments.split(' ')))
            .assert_failed(code, message);
    }
}
