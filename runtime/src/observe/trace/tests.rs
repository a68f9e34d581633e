use serde_json::Value;

use super::part::{Header, Note, PAGE, Record, Stream};
use super::store::{Store, Writer};
use super::{Ending, Role, Trace, TraceError};

/// The part of a rank that sends `count` messages to the other of two and receives as many, 10 µs apart.
fn part(rank: u32, count: u64, origin: u64, limit: usize) -> Vec<u8> {
    let store = Store::new(tempfile::tempfile().unwrap(), &Header::new(7, 2, origin), limit).unwrap();
    store.note(&Note::Rank { rank, host: store.name(&["h\"st"]), rails: Vec::new().into() });
    let (mut writer, call, peer) = (Writer::new(rank, Stream::Events), store.name(&["call", "a.rs:1"]), 1 - rank);
    for number in 0..count {
        let (request, tag, bytes, ending) = (0, Some(1), 8, Ending::Done);
        let records = [
            (1, Record::Post { request, call, role: Role::Send, peer: Some(peer) }),
            (2, Record::Send { request, number, tag, bytes }),
            (3, Record::End { request, ending, found: None, consumed: false }),
            (4, Record::Post { request, call, role: Role::Receive, peer: None }),
            (5001, Record::Arrive { source: peer, number, tag, bytes }),
            (5002, Record::End { request, ending, found: Some((peer, number)), consumed: true }),
        ];
        records.iter().for_each(|(time, record)| writer.write(&store, number * 10_000 + time, record));
    }
    store.read().unwrap()
}

fn written(trace: &Trace) -> Vec<u8> {
    let mut file = Vec::new();
    trace.write(&mut file).unwrap();
    file
}

#[test]
fn parts_merge_onto_one_clock_and_the_file_reads_back() {
    let trace = Trace::merge(&[part(1, 500, 1_050_000_000, 1 << 20), part(0, 500, 1_000_000_000, 1 << 20)]).unwrap();
    assert_eq!(trace.ranks.iter().map(|it| it.clock_offset).collect::<Vec<_>>(), [0, -50_000_000]);
    assert_eq!((trace.messages.len(), trace.operations.len()), (1000, 2000));
    assert!(trace.messages.iter().all(|it| it.arrived == Some(trace.operation(it.send).unwrap().start + 5000)));
    assert_eq!(Trace::parse(&written(&trace)).unwrap(), trace);
}

#[test]
fn past_its_limit_a_part_keeps_the_newest_events_and_counts_the_rest() {
    let bytes = part(0, 100_000, 0, 256 << 10);
    assert!(bytes.len() <= (256 << 10) + PAGE);
    let trace = Trace::merge(&[bytes]).unwrap();
    let (dropped, kept) = (trace.ranks[0].dropped_events, trace.operations.len() as u64 * 3);
    assert!(kept > 10_000 && (600_000 - 3..=600_000 + 3).contains(&(dropped + kept)), "{dropped} + {kept}");
    assert_eq!(trace.messages.iter().map(|it| it.number).max(), Some(99_999));
}

#[test]
fn a_file_that_was_reformatted_reads_the_same() {
    let trace = Trace::merge(&[part(0, 3, 0, 1 << 20), part(1, 3, 0, 1 << 20)]).unwrap();
    let pretty = format!("\u{feff}{:#}\n", serde_json::from_slice::<Value>(&written(&trace)).unwrap());
    assert_eq!(Trace::parse(pretty.replace('\n', "\r\n").as_bytes()).unwrap(), trace);
}

#[test]
fn foreign_and_damaged_files_are_told_apart() {
    let file = String::from_utf8(written(&Trace::merge(&[part(0, 3, 0, 1 << 20)]).unwrap())).unwrap();
    for (text, cause) in [
        ("", "not a Twinrail trace: it is empty"),
        ("rank,time\n0,1\n", "not a Twinrail trace: it is not JSON"),
        (r#"{"traceEvents":[{"ph":"X"}]}"#, "not a Twinrail trace: it looks like JSON"),
        (r#"{"otherData":{"format":"twinrail-trace","version":2},"new":1}"#, "version 2 of the trace format"),
        (&file[..file.len() / 2], "damaged: it is cut short"),
        (&file.replace(r#""size":2"#, r#""size":1"#), "damaged: its operations do not fit together"),
        (&file.replace(r#""send""#, r#""sand""#), "damaged: unknown variant `sand`"),
    ] {
        let error = Trace::parse(text.as_bytes()).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn foreign_and_damaged_parts_are_told_apart() {
    let bytes = part(0, 3, 0, 1 << 20);
    assert!(matches!(Trace::merge(&[b"ELF"]), Err(TraceError::Foreign(_))));
    assert!(matches!(Trace::merge(&[&bytes[..PAGE + 30]]), Err(TraceError::Damaged(_))));
    assert_eq!(Trace::merge(&[b""; 0]), Err(TraceError::Empty));
}
