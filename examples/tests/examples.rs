//! Runs the examples as a user would. Each checks its own answer.

use std::env;
use std::path::Path;
use std::process::{Command, Output};

/// How a job's ranks are started.
#[derive(Clone, Copy, Debug)]
enum Start {
    Alone,
    /// By the `twinrail` command that `TWINRAIL_BIN` names, with this transport.
    Launched(&'static str),
}

const RANK_COUNTS: [usize; 4] = [1, 2, 3, 8];

fn run(start: Start, ranks: usize, example: &str, arguments: &[&str]) -> Output {
    let this = env::current_exe().unwrap();
    let program = this.ancestors().nth(2).unwrap().join("examples").join(example);
    assert!(program.exists(), "{} is missing; `cargo test` builds it unless given `--test`", program.display());
    let mut command = Command::new(&program);
    command.env("TWINRAIL_RANKS", ranks.to_string());
    if let Start::Launched(transport) = start {
        command = Command::new(env::var_os("TWINRAIL_BIN").expect("TWINRAIL_BIN names the `twinrail` command"));
        command.env("TWINRAIL_TRANSPORTS", transport).args(["run", "-n", &ranks.to_string()]);
        command.args((example == "task_farm").then_some("--keep-going")).arg(program);
    }
    command.args(arguments).output().unwrap()
}

/// Checks the exit code, and that the phrase is printed.
#[track_caller]
fn expect(output: Output, code: i32, phrase: &str) {
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.code() == Some(code) && text.contains(phrase), "no `{phrase}`; {}:\n{text}", output.status);
}

fn all_examples(start: Start) {
    for ranks in RANK_COUNTS {
        let check =
            |example, arguments: &[&str], phrase: &str| expect(run(start, ranks, example, arguments), 0, phrase);
        check("hello", &[], &format!("rank 0 heard from {}; total {}\n", ranks - 1, ranks * (ranks - 1) / 2));
        check("jacobi", &["9", "40", "50"], "the answer equals the serial one");
        check("jacobi", &["30", "20000", "12"], "the answer equals the serial one");
        check("ring", &[], &format!("50000 particles came home after {ranks} hops"));
        check("sample_sort", &["20000"], &format!("sorted {} keys", 20_000 * ranks));
        check("sample_sort", &["0"], "sorted 0 keys");
        check("gradients", &["50001", "20000"], "trained 50001 weights");
        check("task_farm", &[], &format!("all answers are right; workers lost: {}", usize::from(ranks > 1)));
        check("actix_app", &[], &format!("\"odd\": {}", 500 * ranks));
    }
}

fn crash_and_restart(start: Start, file: &Path) {
    let file = file.to_str().unwrap();
    for (ranks, step) in [(8, "150"), (3, "450"), (1, "701")] {
        expect(run(start, ranks, "checkpoint", &[file, "--crash-at", step]), 3, &format!("crashing at step {step}"));
    }
    expect(run(start, 2, "checkpoint", &[file]), 0, "went from step 700 to step 1000; the answer equals");
}

#[test]
fn the_examples_run_as_tasks() {
    all_examples(Start::Alone);
}

#[test]
fn the_solver_restarts_with_any_number_of_ranks() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("rod");
    crash_and_restart(Start::Alone, &file);
    std::fs::write(&file, "something else").unwrap();
    expect(run(Start::Alone, 2, "checkpoint", &[file.to_str().unwrap()]), 1, "is not a checkpoint of this solver");
}

#[test]
fn a_rail_is_seen_to_die_and_return() {
    expect(run(Start::Alone, 2, "failover", &[]), 0, " 0 MB/s down");
}

#[test]
fn mistaken_sizes_are_explained() {
    expect(run(Start::Alone, 3, "jacobi", &["2"]), 1, "3 ranks need at least 3 rows, not 2");
    expect(run(Start::Alone, 3, "jacobi", &["many"]), 2, "invalid value 'many'");
}

#[test]
#[ignore = "needs TWINRAIL_BIN: run by CI"]
fn the_examples_run_as_processes() {
    for transport in ["shm", "udp"] {
        all_examples(Start::Launched(transport));
        crash_and_restart(Start::Launched(transport), &tempfile::tempdir().unwrap().path().join("rod"));
    }
}
