//! Turning the parts of a run into one [`Trace`].

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::TraceError;
use super::clocks::{self, Corrections, Passage};
use super::model::{Delivery, Ending, Mark, Message, Name, Operation, Rank, Span, Trace, Traffic};
use super::part::{MessageId, Note, Part, Record, Stream, damaged};

/// Readings and offsets of clocks are kept within this many nanoseconds, four years, so that no sum of them overflows.
const REACH: i64 = 1 << 57;

impl Trace {
    /// Merges the parts that the processes of a run have recorded. If they are of several runs, it takes the latest.
    pub fn merge(parts: &[impl AsRef<[u8]>]) -> Result<Self, TraceError> {
        let mut parts = parts.iter().map(|bytes| Part::parse(bytes.as_ref())).collect::<Result<Vec<_>, _>>()?;
        let latest = parts.iter().map(|part| part.header.clone()).max_by_key(|header| header.origin);
        let latest = latest.ok_or(TraceError::Empty)?;
        parts.retain(|part| part.header.run == latest.run);

        let mut merger = Merger::default();
        merger.trace.size = latest.size;
        let mut ranks = BTreeMap::new();
        let mut names = vec![Vec::new(); parts.len()];
        for (index, part) in parts.iter().enumerate() {
            for rank in merger.read_notes(part, &mut names[index])? {
                ranks.insert(rank.rank, (index, rank));
            }
        }
        // Each part has a clock, and they are numbered by their lowest ranks: rank 0's is the one that others follow.
        let (mut origins, mut numbers, mut clock_of) = (Vec::new(), FxHashMap::default(), FxHashMap::default());
        for (index, rank) in ranks.into_values() {
            let number = *numbers.entry(index).or_insert_with(|| {
                origins.push((parts[index].header.origin.wrapping_sub(latest.origin) as i64).clamp(-REACH, REACH));
                origins.len() - 1
            });
            clock_of.insert(rank.rank, number);
            merger.read_rank(&parts[index], &names[index], rank)?;
        }
        let mut trace = merger.align(&origins, &clock_of);
        trace.check().map_err(|table| damaged(&format!("the {table} do not fit together")))?;
        Ok(trace)
    }
}

#[derive(Default)]
struct Merger {
    trace: Trace,
    names: FxHashMap<String, Name>,
    messages: FxHashMap<MessageId, u32>,
    /// When each of the runtime's own messages left and arrived.
    signals: FxHashMap<MessageId, [Option<u64>; 2]>,
}

/// A rank whose records are being read.
struct Reading<'a> {
    rank: Rank,
    /// The trace's name for each of the part's.
    names: &'a [Name],
    /// Indexes of the operations and spans that have not ended.
    operations: FxHashMap<u32, usize>,
    spans: FxHashMap<u64, usize>,
}

impl Merger {
    fn read_notes(&mut self, part: &Part<'_>, names: &mut Vec<Name>) -> Result<Vec<Rank>, TraceError> {
        let mut ranks = Vec::new();
        part.read(0, Stream::Notes, |_, note| {
            match note {
                Note::Name(text) => names.push(*self.names.entry(text.into()).or_insert_with(|| {
                    self.trace.names.push(text.into());
                    self.trace.names.len() as Name - 1
                })),
                Note::Rank { rank, host, rails } => ranks.push(Rank {
                    rank,
                    host: self.trace.name(translate(names, host)?).into(),
                    rails: rails.iter().map(|&rail| translate(names, rail)).collect::<Result<_, _>>()?,
                    start: REACH as u64,
                    ..Rank::default()
                }),
            }
            Ok(())
        })?;
        Ok(ranks)
    }

    fn read_rank(&mut self, part: &Part<'_>, names: &[Name], rank: Rank) -> Result<(), TraceError> {
        let number = rank.rank;
        let mut reading = Reading { rank, names, operations: FxHashMap::default(), spans: FxHashMap::default() };
        let mut read = |stream| part.read(number, stream, |time, record| self.add(&mut reading, time, record));
        let (dropped_events, dropped_deliveries) = (read(Stream::Events)?, read(Stream::Deliveries)?);
        let Reading { rank, operations, spans, .. } = reading;
        operations.into_values().for_each(|index| self.trace.operations[index].end = rank.end);
        spans.into_values().for_each(|index| self.trace.spans[index].end = rank.end);
        self.trace.ranks.push(Rank { dropped_events, dropped_deliveries, start: rank.start.min(rank.end), ..rank });
        Ok(())
    }

    fn add(&mut self, reading: &mut Reading<'_>, time: u64, record: Record<'_>) -> Result<(), TraceError> {
        let (rank, names, time) = (reading.rank.rank, reading.names, time.min(REACH as u64));
        let call = |call: Name| Ok::<_, TraceError>((translate(names, call)?, translate(names, call + 1)?));
        (reading.rank.start, reading.rank.end) = (reading.rank.start.min(time), reading.rank.end.max(time));
        // An operation or span whose beginning was dropped is unknown, and its other records are passed over.
        match record {
            Record::Post { request, call: first, role, peer } => {
                let ((name, line), start, ending) = (call(first)?, time, Ending::Pending);
                reading.operations.insert(request, self.trace.operations.len());
                let (message, awaited, end) = (None, None, time);
                let operation = Operation { rank, name, line, role, peer, message, start, awaited, end, ending };
                self.trace.operations.push(operation);
            }
            Record::Await { request } => {
                if let Some(&index) = reading.operations.get(&request) {
                    self.trace.operations[index].awaited.get_or_insert(time);
                }
            }
            Record::Send { request, number, tag, bytes } => {
                if let Some(&index) = reading.operations.get(&request)
                    && let Some(peer) = self.trace.operations[index].peer
                {
                    let (id, message) = self.message((rank, peer, number));
                    (message.tag, message.bytes, message.send) = (tag, bytes, Some(index as u32));
                    self.trace.operations[index].message = Some(id);
                }
            }
            Record::Arrive { source, number, tag, bytes } => {
                let (_, message) = self.message((source, rank, number));
                (message.tag, message.bytes, message.arrived) = (tag, bytes, Some(time));
            }
            Record::End { request, ending, found, consumed } => {
                let Some(index) = reading.operations.remove(&request) else { return Ok(()) };
                let found = found.map(|(source, number)| {
                    let (id, message) = self.message((source, rank, number));
                    message.receive = consumed.then_some(index as u32).or(message.receive);
                    (source, id)
                });
                let operation = &mut self.trace.operations[index];
                (operation.end, operation.ending) = (time, ending);
                if let Some((source, id)) = found {
                    (operation.peer, operation.message) = (Some(source), Some(id));
                }
            }
            Record::Signal { message, arrived } => {
                self.signals.entry(message).or_default()[usize::from(arrived)] = Some(time);
            }
            Record::Delivery { from: (from, from_id), to: (to, to_id), kind, message } => {
                let (kind, message) = (translate(names, kind)?, self.subject(message));
                self.trace.deliveries.push(Delivery { rank, time, from, from_id, to, to_id, kind, message });
            }
            Record::Mark { kind, peer, rail, message, lasted } => {
                let (rail, message) = (rail.map(|rail| translate(names, rail)).transpose()?, self.subject(message));
                self.trace.marks.push(Mark { rank, time, kind, peer, rail, message, lasted });
            }
            Record::Traffic { transport, bytes, ago } => {
                let (rail, time) = (translate(&reading.rank.rails, transport)?, time.saturating_sub(ago));
                reading.rank.start = reading.rank.start.min(time);
                self.trace.traffic.push(Traffic { rank, time, rail, bytes });
            }
            Record::Open { span, call: first, fields } => {
                let (name, line) = call(first)?;
                reading.spans.insert(span, self.trace.spans.len());
                self.trace.spans.push(Span { rank, name, line, fields: fields.into(), start: time, end: time });
            }
            Record::Close { span } => {
                if let Some(index) = reading.spans.remove(&span) {
                    self.trace.spans[index].end = time;
                }
            }
            Record::Finish => reading.rank.finished = true,
        }
        Ok(())
    }

    fn message(&mut self, id: MessageId) -> (u32, &mut Message) {
        let (messages, (source, destination, number)) = (&mut self.trace.messages, id);
        let index = *self.messages.entry(id).or_insert_with(|| {
            let (send, arrived, receive) = (None, None, None);
            messages.push(Message { source, destination, number, tag: None, bytes: 0, send, arrived, receive });
            messages.len() as u32 - 1
        });
        (index, &mut messages[index as usize])
    }

    /// The message that a delivery or mark is about. This rank's events have told of it, unless it is the runtime's own.
    fn subject(&mut self, id: Option<MessageId>) -> Option<u32> {
        self.messages.get(&id?).copied()
    }

    /// Each message's way, between the clocks of two ranks. It ends at the receiver's first record of the message.
    fn passages(&self) -> Vec<Passage> {
        let trace = &self.trace;
        let messages = trace.messages.iter().map(|it| {
            let arrived = it.arrived.or(trace.operation(it.receive).map(|receive| receive.end));
            (it.source, it.destination, trace.operation(it.send).map(|send| send.start), arrived)
        });
        let signals = self.signals.iter().map(|(&(from, to, _), &[sent, arrived])| (from, to, sent, arrived));
        let passage = |(from, to, sent, arrived): (u32, u32, Option<u64>, Option<u64>)| {
            Some(Passage { sent: (from, sent? as i64), arrived: (to, arrived? as i64) })
        };
        messages.chain(signals).filter_map(passage).collect()
    }

    /// Moves every time to one clock that starts with the trace.
    fn align(self, origins: &[i64], clock_of: &FxHashMap<u32, usize>) -> Trace {
        let clock = |rank: u32| clock_of.get(&rank).copied().unwrap_or_default();
        let mut passages = self.passages();
        let on_wall = |(rank, time): (u32, i64)| (clock(rank) as u32, time + origins[clock(rank)]);
        let on_walls = passages.iter().map(|it| Passage { sent: on_wall(it.sent), arrived: on_wall(it.arrived) });
        let offsets = clocks::offsets(origins.len(), on_walls);
        let offset = |rank: u32| offsets[clock(rank)].clamp(-REACH, REACH);
        let shift = |rank: u32| origins[clock(rank)] + offset(rank);
        for Passage { sent, arrived } in &mut passages {
            (sent.1, arrived.1) = (sent.1 + shift(sent.0), arrived.1 + shift(arrived.0));
        }
        let corrections = Corrections::new(&passages);
        let aligned = |rank: u32, time: u64| corrections.apply(rank, time as i64 + shift(rank));

        let mut trace = self.trace;
        let recorded = trace.ranks.iter().filter(|rank| rank.end > 0);
        let zero = recorded.map(|rank| aligned(rank.rank, rank.start)).min().unwrap_or(i64::MAX);
        trace.for_each_time(|rank, time| *time = aligned(rank, *time).saturating_sub(zero).max(0) as u64);
        trace.ranks.iter_mut().for_each(|rank| rank.clock_offset = offset(rank.rank));
        trace
    }
}

fn translate(names: &[Name], name: Name) -> Result<Name, TraceError> {
    names.get(name as usize).copied().ok_or_else(|| damaged("a name is missing"))
}
