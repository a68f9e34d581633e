//! Standard input, output and error.

use std::fs::{self, File};

use super::*;

#[test]
fn split_writes_of_eight_ranks_arrive_as_whole_lines() {
    let program = r#"i=0; while [ $i -lt 10000 ]; do
        printf "rank $TWINRAIL_RANK "; printf "line $i"; i=$((i + 1)); [ $i = 10000 ] || echo
    done"#;
    let ended = Ended::of(&mut script("-n 8", program));
    assert_eq!((ended.lines().len(), ended.output.matches('\n').count()), (80_000, 80_000));
    for rank in 0..8 {
        let own = ended.output.lines().filter(|line| line.starts_with(&format!("rank {rank} ")));
        assert!(own.eq((0..10_000).map(|line| format!("rank {rank} line {line}"))), "rank {rank}");
    }
}

#[test]
fn labels_name_the_rank_on_both_streams() {
    let ended = Ended::of(&mut script("-np 2 --label", "echo out; [ $TWINRAIL_RANK = 0 ] || printf err >&2"));
    assert_eq!((ended.lines(), &*ended.errors), (vec!["[0] out", "[1] out"], "[1] err\n"));
}

#[test]
fn rank_zero_alone_reads_the_input_and_bytes_pass_unchanged() {
    let directory = tempfile::tempdir().unwrap();
    let (path, mut bytes) = (directory.path().join("input"), vec![0; 3 << 20]);
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    fs::write(&path, &bytes).unwrap();
    let output = run("-n 3 cat").stdin(File::open(path).unwrap()).output().unwrap();
    assert!(output.status.success() && output.stdout == bytes);
}

#[test]
fn input_that_nobody_reads_does_not_hold_the_job_up() {
    assert!(Ended::of(run("-n 2 true").stdin(Stdio::piped())).lines().is_empty());
    assert!(Ended::of(run("-n 2 true").stdin(File::open("/dev/zero").unwrap())).lines().is_empty());
}

#[test]
fn output_that_follows_a_ranks_exit_is_kept() {
    assert_eq!(Ended::of(&mut script("-n 2", "(sleep 0.1; echo late) &")).lines(), ["late", "late"]);
}

#[test]
fn a_reader_that_leaves_ends_the_job() {
    let mut child = run("-n 2 yes").stdout(Stdio::piped()).spawn().unwrap();
    assert_eq!(BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "y");
    assert_eq!(child.wait().unwrap().code(), Some(141));
}

#[test]
fn a_reader_that_stalls_does_not_delay_a_failure() {
    let program = "[ $TWINRAIL_RANK = 1 ] || { cat; exit 3; }; echo $$; exec yes";
    let mut job = Running::start(script("-n 2", program).stdin(Stdio::piped()));
    let printer = job.pids(1);
    drop(job.child.stdin.take());
    assert!(eventually(|| are_gone(&printer)));
    let ended = job.end();
    assert!(ended.output.len() < 4 << 20, "the rank that printed was held up");
    assert_eq!(ended.code, Some(3));
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_an_error() {
    let output = run("-n 2 echo hello").stdout(File::create("/dev/full").unwrap()).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot print the job's output: No space left"));
}
