//! Turning what a node observes into records.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use twinrail_actors::observer::{Event, Flow, Mark, Observer};
use twinrail_actors::{Clock, Envelope, INTERNAL_CONTEXT, Node, Outcome, Selector, Subject, tags};

use super::TRAFFIC_INTERVAL;
use super::model::{ActorKind, Ending, Name, Role};
use super::part::{MessageId, Note, Record, Stream};
use super::store::{Store, Writer};

/// Records one rank.
#[derive(Clone)]
pub(crate) struct Recorder(Arc<Mutex<State>>);

struct State {
    rank: u32,
    store: Arc<Store>,
    clock: Clock,
    /// The last record's time. Each is later than the one before, so times give the order even on a virtual clock.
    time: u64,
    events: Writer,
    deliveries: Writer,
    /// By the address of a static text, and of its source line if it has one.
    names: FxHashMap<(usize, usize, usize), Name>,
    /// For each Transport, when its sample began and the bytes in it.
    traffic: Vec<(u64, u64)>,
    stopped: bool,
}

impl Recorder {
    pub(super) fn attach(node: &mut Node, host: &str, store: Arc<Store>, clock: Clock) -> Self {
        let (rank, rails) =
            (node.rank(), node.stats().rails.iter().map(|it| store.name(&[&it.name])).collect::<Vec<_>>());
        store.note(&Note::Rank { rank, host: store.name(&[host]), rails: rails.as_slice().into() });
        let recorder = Self(Arc::new(Mutex::new(State {
            rank,
            store,
            clock,
            time: 0,
            events: Writer::new(rank, Stream::Events),
            deliveries: Writer::new(rank, Stream::Deliveries),
            names: FxHashMap::default(),
            traffic: vec![(0, 0); rails.len()],
            stopped: false,
        })));
        node.observe(Box::new(recorder.clone()));
        recorder
    }

    /// Records no more. The rank has `finished` if it got to `finalize`.
    pub fn stop(&self, finished: bool) {
        let state = &mut *self.0.lock();
        if !std::mem::replace(&mut state.stopped, true) {
            (0..state.traffic.len()).for_each(|transport| state.end_sample(transport));
            if finished {
                state.write(&Record::Finish);
            }
        }
    }

    pub(super) fn open_span(&self, span: u64, metadata: &'static tracing::Metadata<'static>, fields: &str) {
        let state = &mut *self.0.lock();
        if !state.stopped {
            let line = || format!("{}:{}", metadata.file().unwrap_or(metadata.target()), metadata.line().unwrap_or(0));
            let call = state.call(metadata.name(), metadata, line);
            state.write(&Record::Open { span, call, fields });
        }
    }

    pub(super) fn close_span(&self, span: u64) {
        let state = &mut *self.0.lock();
        if !state.stopped {
            state.write(&Record::Close { span });
        }
    }
}

impl Observer for Recorder {
    fn observe(&self, event: &Event<'_>) {
        let state = &mut *self.0.lock();
        if !state.stopped {
            state.observe(event);
        }
    }
}

impl State {
    #[inline]
    fn observe(&mut self, event: &Event<'_>) {
        let record = match *event {
            Event::Delivery { from, to, kind: kind_name, flow } => {
                let key = (kind_name.as_ptr().addr(), kind_name.len(), 0);
                let kind = *self.names.entry(key).or_insert_with(|| self.store.name(&[kind_name]));
                let time = match (from.0, to.0, kind_name) {
                    (ActorKind::Endpoint, ActorKind::Matcher | ActorKind::Transport, _)
                    | (ActorKind::Program, _, "Post")
                    | (ActorKind::Program, ActorKind::Transport, "Flush") => self.follow(),
                    _ => self.tick(),
                };
                return self.deliveries.write(
                    &self.store,
                    time,
                    &Record::Delivery { from, to, kind, message: flow.map(id) },
                );
            }
            Event::Transmitted { transport, bytes } => {
                let transport = transport as usize;
                if self.time - self.traffic[transport].0 >= TRAFFIC_INTERVAL {
                    self.end_sample(transport);
                }
                return self.traffic[transport].1 += bytes as u64;
            }
            Event::Posted { subject, .. } if subject.is_internal() => return,
            Event::Posted { request, call, subject } => {
                let (role, peer) = match subject {
                    Subject::Send { to, .. } => (Role::Send, Some(to)),
                    Subject::Receive { selector: Selector::Matching { source, .. }, .. } => (Role::Receive, source),
                    Subject::Receive { .. } => (Role::Receive, None),
                    Subject::Sleep { .. } => (Role::Sleep, None),
                    Subject::External => (Role::Whole, None),
                };
                let line = || format!("{}:{}", call.location.file(), call.location.line());
                Record::Post { request, call: self.call(call.operation, call.location, line), role, peer }
            }
            Event::Awaited { request } => Record::Await { request },
            Event::Sent { flow, envelope: Envelope { context: INTERNAL_CONTEXT, .. }, .. } => {
                Record::Signal { message: id(flow), arrived: false }
            }
            Event::Sent { request, flow, envelope, len } => {
                Record::Send { request, number: flow.number, tag: user_tag(envelope.tag), bytes: len as u64 }
            }
            Event::Arrived { context: INTERNAL_CONTEXT, summary } => {
                Record::Signal { message: (summary.source, self.rank, summary.number), arrived: true }
            }
            Event::Arrived { summary: it, .. } => {
                Record::Arrive { source: it.source, number: it.number, tag: user_tag(it.tag), bytes: it.len as u64 }
            }
            Event::Completed { request, outcome } => {
                let (ending, found) = match outcome {
                    Outcome::Received(it, _) | Outcome::Probed(it) | Outcome::Claimed(it, _) => {
                        (Ending::Done, Some((it.source, it.number)))
                    }
                    Outcome::Sent(_) | Outcome::Done => (Ending::Done, None),
                    Outcome::Cancelled(_) => (Ending::Cancelled, None),
                    Outcome::Failed(_) => (Ending::Failed, None),
                };
                Record::End { request, ending, found, consumed: matches!(outcome, Outcome::Received(..)) }
            }
            Event::Mark(&Mark { kind, peer, rail, flow, lasted }) => {
                let rail = rail.map(|rail| self.store.name(&[rail]));
                Record::Mark { kind, peer, rail, message: flow.map(id), lasted: lasted.as_nanos() as u64 }
            }
        };
        let time =
            if matches!(record, Record::Send { .. } | Record::Arrive { .. }) { self.follow() } else { self.tick() };
        self.events.write(&self.store, time, &record);
    }

    /// The time of an event that comes straight after the one before. Reading the clock would take longer than the gap.
    #[inline]
    fn follow(&mut self) -> u64 {
        self.time += 1;
        self.time
    }

    #[inline]
    fn tick(&mut self) -> u64 {
        self.time = self.clock.now().0.max(self.time + 1);
        self.time
    }

    #[inline]
    fn write(&mut self, record: &Record<'_>) {
        let time = self.tick();
        self.events.write(&self.store, time, record);
    }

    /// The name of a call or span. The next name is its source line.
    #[inline]
    fn call<T>(&mut self, name: &'static str, source: &'static T, line: impl FnOnce() -> String) -> Name {
        let key = (name.as_ptr().addr(), name.len(), std::ptr::from_ref(source).addr());
        *self.names.entry(key).or_insert_with(|| self.store.name(&[name, &line()]))
    }

    fn end_sample(&mut self, transport: usize) {
        let time = self.tick();
        if let (start, bytes @ 1..) = std::mem::replace(&mut self.traffic[transport], (time, 0)) {
            let record = Record::Traffic { transport: transport as u32, bytes, ago: time - start.max(1) };
            self.events.write(&self.store, time, &record);
        }
    }
}

fn id(flow: Flow) -> MessageId {
    (flow.source, flow.destination, flow.number)
}

fn user_tag(tag: u64) -> Option<u32> {
    tags::is_user(tag).then_some(tag as u32)
}
