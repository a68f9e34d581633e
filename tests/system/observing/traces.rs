use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::TempDir;
use tracing::Instrument;
use twinrail::trace::{Ending, Role, Trace, list_parts, parts_directory};
use twinrail::{Job, Settings};

use super::*;

pub fn place() -> (TempDir, PathBuf) {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("a trace.json");
    (directory, file)
}

/// Reads a trace, and checks from its Chrome events alone that each arrow points forwards.
pub fn read(file: &Path) -> Trace {
    let text = fs::read_to_string(file).unwrap();
    assert!(!text.contains("a secret"), "a trace holds no payload");
    let (trace, json) = (Trace::parse(text.as_bytes()).unwrap(), text.parse::<Value>().unwrap());
    let ends = |phase: &str| -> HashMap<_, _> {
        let events = json["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == phase);
        events.map(|event| (event["id"].as_u64().unwrap(), event["ts"].as_f64().unwrap())).collect()
    };
    let (starts, finishes) = (ends("s"), ends("f"));
    let whole = trace.messages.iter().filter(|it| it.send.is_some() && (it.receive.is_some() || it.arrived.is_some()));
    assert_eq!((starts.len(), finishes.len()), (whole.clone().count(), whole.count()));
    assert!(starts.iter().all(|(id, start)| *start < finishes[id]), "an arrow points backwards");
    trace
}

pub fn summarise(file: &Path) -> Ended {
    Ended::of(Command::new(TWINRAIL).arg("trace").arg(file))
}

fn assert_whole_relay(file: &Path) {
    let trace = read(file);
    assert!(!parts_directory(file).exists());
    assert!(trace.ranks.len() == 4 && trace.ranks.iter().all(|rank| rank.finished && rank.dropped_events == 0));
    assert_eq!((trace.messages.len(), trace.spans.len()), (80, 80));
    for message in &trace.messages {
        let (send, receive) = (trace.operation(message.send).unwrap(), trace.operation(message.receive).unwrap());
        assert_eq!(trace.name(send.line), line_of("payload.into_bytes()"));
        assert_eq!(trace.name(receive.line), line_of("let incoming"));
        assert_eq!(message.bytes, if message.tag == Some(19) { 400_000 } else { 8 });
        let round = format!("round={}", message.tag.unwrap());
        let span = trace.spans.iter().find(|span| span.rank == send.rank && span.fields == round).unwrap();
        assert!(span.start < send.start && send.end < span.end);
    }
}

#[test]
fn twinrail_run_merges_the_trace_of_processes_tasks_and_hosts() {
    for options in ["-n 4".into(), "-n 4 --tasks".into(), format!("-n 4 {TWO_HOSTS}")] {
        let (directory, file) = place();
        let ended = Ended::of(job(&format!("{options} --trace out.json"), "relay").current_dir(&directory));
        assert_eq!((ended.code, &*ended.errors), (Some(0), ""));
        fs::rename(directory.path().join("out.json"), &file).unwrap();
        assert_whole_relay(&file);
        assert_has(&summarise(&file).output, &["4 ranks, 80 messages", "Who waited for whom"]);
    }
}

#[test]
fn under_another_launcher_the_ranks_need_no_common_directory() {
    let ((mut commands, _port), homes) = (numbered(4, "relay"), [(); 4].map(|()| tempfile::tempdir().unwrap()));
    for (command, home) in commands.iter_mut().zip(&homes) {
        command.current_dir(home).env("TWINRAIL_TRACE", "out.json");
    }
    end_all(&mut commands).iter().for_each(|ended| assert_eq!((ended.code, &*ended.errors), (Some(0), "")));
    assert_whole_relay(&homes[0].path().join("out.json"));
    assert_eq!(homes.each_ref().map(|home| fs::read_dir(home).unwrap().count()), [1, 0, 0, 0]);
}

#[test]
fn ranks_that_disagree_on_tracing_are_told_instead_of_waiting_for_each_other() {
    let ((mut commands, _port), (_directory, file)) = (numbered(2, "relay"), place());
    commands[0].env("TWINRAIL_TRACE", file);
    end_all(&mut commands)[1].assert_failed(1, "TWINRAIL_TRACE is `` on rank 1");
}

fn assert_rank_2_was_killed(file: &Path) -> Trace {
    let trace = read(file);
    let sends = trace.operations.iter().filter(|it| it.rank == 2 && it.role == Role::Send && it.ending == Ending::Done);
    assert_eq!((trace.ranks.len(), sends.count(), trace.ranks[2].finished), (4, 10, false));
    trace
}

#[test]
fn a_killed_rank_on_another_host_loses_nothing() {
    let (_directory, file) = place();
    let ended = Ended::of(job(&format!("-n 4 {TWO_HOSTS}"), "relay 2").env("TWINRAIL_TRACE", &file));
    ended.assert_failed(137, "rank 2 on near was killed");
    assert_rank_2_was_killed(&file);
    assert_has(&summarise(&file).output, &["failed or got killed"]);
}

#[test]
fn parts_whose_clocks_differ_by_50_ms_merge_after_a_kill() {
    let ((mut commands, _port), (_directory, file)) = (numbered(4, "relay 2"), place());
    commands.iter_mut().for_each(|command| _ = command.env("TWINRAIL_TRACE", &file));
    assert_has(&end_all(&mut commands)[3].errors, &["`twinrail trace ", "merges the parts"]);
    // A part's header holds its one reading of the host's wall clock.
    for path in list_parts(&parts_directory(&file)).unwrap() {
        let rank: u64 = path.file_stem().unwrap().to_str().unwrap().rsplit('-').next().unwrap().parse().unwrap();
        let mut part = fs::read(&path).unwrap();
        let mut header: Value = serde_json::from_slice(&part[..4096]).unwrap();
        header["origin"] = (header["origin"].as_u64().unwrap() + rank * 50_000_000).into();
        part[..4096].copy_from_slice(format!("{:4096}", header.to_string()).as_bytes());
        fs::write(path, part).unwrap();
    }
    assert_has(&summarise(&file).output, &["4 ranks", "clocks were aligned"]);
    let trace = assert_rank_2_was_killed(&file);
    assert!(trace.ranks[3].clock_offset < -50_000_000, "{:?}", trace.ranks);
}

fn traced(file: &Path, limit: &str) -> twinrail::JobBuilder {
    let mut settings = Settings::default();
    settings.set("trace_limit", limit).unwrap();
    settings.trace = Some(file.into());
    Job::builder().settings(settings)
}

#[tokio::test]
async fn a_job_built_in_code_keeps_its_newest_events_and_says_what_it_dropped() {
    let (_directory, file) = place();
    let job = traced(&file, "256KiB").ranks(2).spawn(|world| {
        let life = async move {
            for round in 0..10_000 {
                world.send(1 - world.rank(), round, vec![0_u8]).await?;
                world.recv::<u8>(1 - world.rank(), round).await?;
            }
            Ok::<_, twinrail::Error>(())
        };
        life.instrument(tracing::info_span!("life"))
    });
    job.await.unwrap().into_result().unwrap();
    let trace = read(&file);
    assert!(trace.ranks.iter().all(|rank| rank.finished && rank.dropped_events > 0 && rank.dropped_deliveries > 0));
    assert_eq!(trace.messages.iter().filter_map(|message| message.tag).max(), Some(9_999));
    assert_has(&summarise(&file).output, &["were dropped; TWINRAIL_TRACE_LIMIT keeps more"]);
}

#[tokio::test]
async fn a_job_that_fails_or_is_dropped_still_leaves_its_trace() {
    let (_directory, file) = place();
    let job = traced(&file, "1MiB").ranks(2).spawn(|world| async move { world.recv::<u8>(1 - world.rank(), 0).await });
    tokio::time::timeout(std::time::Duration::from_millis(200), job).await.unwrap_err();
    assert_has(&summarise(&file).output, &["recv at tests/system/observing/traces.rs", "never completed on ranks 0-1"]);
}

#[tokio::test]
async fn a_trace_that_cannot_be_written_is_refused_before_the_job_runs() {
    let (directory, file) = place();
    fs::write(&file, "").unwrap();
    for path in [directory.path(), &file.join("below")] {
        let error = traced(path, "1MiB").spawn(|_| async { Ok::<_, twinrail::Error>(()) }).await.unwrap_err();
        assert_has(&error.to_string(), &["TWINRAIL_TRACE: cannot write"]);
        let ended = Ended::of(job("-n 2", "swap 1").env("TWINRAIL_TRACE", path));
        ended.assert_failed(1, "cannot write the trace");
        assert_eq!(ended.output, "");
    }
}

#[test]
fn a_missing_or_foreign_file_is_explained() {
    let (_directory, file) = place();
    summarise(&file).assert_failed(1, "a trace.json: No such file");
    fs::write(&file, r#"{"traceEvents": []}"#).unwrap();
    summarise(&file).assert_failed(1, "it is not a Twinrail trace");
}
