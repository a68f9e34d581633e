//! The page: `page.html`, its style and script, and the trace as blocks of JSON that the script parses on demand.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};

use serde::Serialize;
use serde_json::{Value, json};
use twinrail::trace::{ActorKind, MarkKind, Message, Operation, TRAFFIC_INTERVAL, Trace};

use super::sequences::ByMessage;
use super::summary::Summary;
use super::waits::Cause;

/// The messages in one block.
const BLOCK: usize = 2048;
/// The most rows and columns in the heat map. In a larger job, ranks share them.
const CELLS: u32 = 64;
/// The most points in a rail's curve.
const POINTS: u64 = 120;
/// The most rail changes and slow messages that are listed.
const CHANGES: usize = 500;
const SLOWEST: usize = 6;

pub fn write(title: &str, trace: &Trace, summary: &Summary, out: impl Write) -> io::Result<()> {
    let mut order: Vec<u32> = (0..trace.messages.len() as u32).collect();
    order.sort_by_cached_key(|&index| id(&trace.messages[index as usize]));
    let index: Vec<_> = order.chunks(BLOCK).map(|block| id(&trace.messages[block[0] as usize])).collect();
    let overview = json!({
        "title": title,
        "summary": summary,
        "causes": Cause::ALL.map(Cause::name),
        "actors": ActorKind::ALL,
        "size": trace.size,
        "duration": trace.duration(),
        "names": trace.names,
        "heat": heat_map(trace),
        "rails": rails(trace),
        "slowest": slowest(trace),
        "blocks": index,
    });

    let mut out = BufWriter::with_capacity(1 << 20, out);
    write!(out, include_str!("page.html"), style = include_str!("page.css"))?;
    embed(&mut out, "overview", &overview)?;
    let (deliveries, marks) = (ByMessage::deliveries(trace), ByMessage::marks(trace));
    for (number, block) in order.chunks(BLOCK).enumerate() {
        let rows: Vec<_> = block.iter().map(|&message| row(trace, message, &deliveries, &marks)).collect();
        embed(&mut out, &format!("block-{number}"), &rows)?;
    }
    writeln!(out, "<script>\n{}</script>", include_str!("page.js"))?;
    out.flush()
}

/// Without a `<`, no text in the data can end its element.
fn embed(out: &mut impl Write, id: &str, data: &impl Serialize) -> io::Result<()> {
    let json = serde_json::to_string(data)?.replace('<', "\\u003c");
    writeln!(out, r#"<script type="application/json" id="{id}">{json}</script>"#)
}

fn id(message: &Message) -> (u32, u32, u64) {
    (message.source, message.destination, message.number)
}

/// From when both its send and its receive were posted until it was received.
fn latency(trace: &Trace, message: &Message) -> u64 {
    let ends = trace.operation(message.send).zip(trace.operation(message.receive));
    ends.map_or(0, |(send, receive)| receive.end.saturating_sub(send.start.max(receive.start)))
}

/// One message, as `unpack` in the script reads it. Its times count from the first.
fn row(trace: &Trace, index: u32, deliveries: &ByMessage, marks: &ByMessage) -> impl Serialize {
    let message = &trace.messages[index as usize];
    let (send, receive) = (trace.operation(message.send), trace.operation(message.receive));
    let zero = send.map(|send| send.start).or(message.arrived).unwrap_or(0);
    let since = move |time: u64| time as i64 - zero as i64;
    let operation = |it: &Operation| (it.name, it.line, since(it.start), since(it.end), it.ending as u8);
    let steps = deliveries.get(index).map(|index| &trace.deliveries[index]).map(|it| {
        let transport = [(it.from, it.from_id), (it.to, it.to_id)].into_iter().find(|it| it.0 == ActorKind::Transport);
        let rail = transport.and_then(|(_, id)| trace.rank(it.rank)?.rails.get(id as usize).copied());
        (since(it.time), u8::from(it.rank != message.source), it.from as u8, it.to as u8, it.kind, rail)
    });
    let marks = marks.get(index).map(|index| &trace.marks[index]).map(|it| (since(it.time), it.kind, it.rail));
    let ends = (send.map(operation), message.arrived.map(since), receive.map(operation));
    (id(message), message.tag, message.bytes, zero, ends, steps.collect::<Vec<_>>(), marks.collect::<Vec<_>>())
}

fn heat_map(trace: &Trace) -> Value {
    #[derive(Default, Serialize)]
    struct Cell {
        from: u32,
        to: u32,
        messages: u64,
        bytes: u64,
        slowest: (u64, (u32, u32, u64)),
    }
    let group = trace.size.div_ceil(CELLS).max(1);
    let mut cells = BTreeMap::new();
    for message in &trace.messages {
        let (from, to) = (message.source / group, message.destination / group);
        let cell = cells.entry((from, to)).or_insert_with(|| Cell { from, to, ..Cell::default() });
        (cell.messages, cell.bytes) = (cell.messages + 1, cell.bytes.saturating_add(message.bytes));
        cell.slowest = cell.slowest.max((latency(trace, message), id(message)));
    }
    json!({ "group": group, "cells": cells.into_values().collect::<Vec<_>>() })
}

/// What all ranks sent on the rails of each name, and when those failed and returned.
fn rails(trace: &Trace) -> Value {
    let step = (trace.duration() / POINTS + 1).next_multiple_of(TRAFFIC_INTERVAL);
    let mut curves = BTreeMap::new();
    for it in &trace.traffic {
        let curve =
            curves.entry(trace.name(it.rail)).or_insert_with(|| vec![0_u64; (trace.duration() / step + 1) as usize]);
        let point = &mut curve[(it.time / step) as usize];
        *point = point.saturating_add(it.bytes);
    }
    let changes =
        trace.marks.iter().filter(|it| matches!(it.kind, MarkKind::Failover | MarkKind::RailUp | MarkKind::Restart));
    let mut changes: Vec<_> = changes.collect();
    changes.sort_by_key(|mark| mark.time);
    let changes = changes.into_iter().take(CHANGES).map(|it| {
        let rail = it.rail.map(|rail| trace.name(rail));
        json!({ "time": it.time, "kind": it.kind, "rank": it.rank, "peer": it.peer, "rail": rail })
    });
    json!({ "step": step, "curves": curves.into_iter().collect::<Vec<_>>(), "changes": changes.collect::<Vec<_>>() })
}

fn slowest(trace: &Trace) -> Value {
    let mut all: Vec<_> =
        trace.messages.iter().map(|message| (Reverse(latency(trace, message)), id(message))).collect();
    if all.len() > SLOWEST {
        all.select_nth_unstable(SLOWEST);
        all.truncate(SLOWEST);
    }
    all.sort_unstable();
    json!(all)
}
