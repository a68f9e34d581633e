//! Who waited for whom, and why.
//!
//! A rank *waits* while its program awaits an operation that has not completed. Each moment of that is charged to one
//! send or receive, the one that began to wait last, and then to one [`Cause`].

use std::cmp::Reverse;
use std::ops::Range;

use rustc_hash::FxHashMap;
use twinrail::trace::{MarkKind, Operation, Role, Trace};

/// Why a send or receive had not completed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The other rank had not posted its side yet.
    LatePeer,
    /// The send was out of credit, so it had to wait for its receive.
    Credits,
    /// A packet between the two ranks was lost and not yet resent.
    Loss,
    /// A path between them was dead and not yet given up.
    Failover,
    /// Nothing was wrong: the bytes were on their way.
    Transfer,
}

impl Cause {
    pub const ALL: [Self; 5] = [Self::LatePeer, Self::Credits, Self::Loss, Self::Failover, Self::Transfer];

    pub fn name(self) -> &'static str {
        ["late peer", "credits", "loss", "failover", "transfer"][self as usize]
    }
}

/// Nanoseconds of waiting, by [`Cause`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Split(pub [u64; 5]);

impl Split {
    pub fn total(&self) -> u64 {
        self.0.iter().fold(0, |sum, &part| part.saturating_add(sum))
    }

    pub fn add(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, part)| *sum = sum.saturating_add(part));
    }

    pub fn main_cause(&self) -> Cause {
        Cause::ALL.into_iter().min_by_key(|&cause| Reverse(self.0[cause as usize])).unwrap_or(Cause::Transfer)
    }
}

/// A stretch of waiting: either all of it for a late peer, or none of it.
pub struct Wait<'a> {
    pub operation: &'a Operation,
    pub period: Range<u64>,
    pub split: Split,
}

/// Every wait, sorted by rank and time.
pub fn waits(trace: &Trace) -> Vec<Wait<'_>> {
    let (troubles, mut waits) = (Troubles::new(trace), Vec::new());
    for operations in trace.operations.chunk_by(|a, b| a.rank == b.rank) {
        let awaited = operations.iter().filter(|it| it.role != Role::Sleep);
        let blocked = Periods::union(awaited.filter_map(|it| Some(it.awaited?..it.end)).collect());
        share_out(operations, trace, |operation, stretch| {
            let explained = blocked.within(stretch).flat_map(|stretch| troubles.explain(operation, stretch));
            waits.extend(explained.filter(|wait| !wait.period.is_empty()));
        });
    }
    waits
}

/// Cuts one rank's time into stretches, each belonging to the pending send or receive that began to wait last.
fn share_out<'a>(operations: &'a [Operation], trace: &Trace, mut visit: impl FnMut(&'a Operation, Range<u64>)) {
    // The program awaits a collective as a whole. The sends and receives within it wait from when they are posted.
    let in_collective = |it: &Operation| trace.message(it.message).is_some_and(|message| message.tag.is_none());
    let wholes = operations.iter().filter(|it| it.role == Role::Whole).map(|it| (it.name, it.line));
    let wholes: rustc_hash::FxHashSet<_> = wholes.collect();
    let since =
        |it: &Operation| it.awaited.or((in_collective(it) || wholes.contains(&(it.name, it.line))).then_some(it.start));
    let transfers = operations.iter().filter(|it| matches!(it.role, Role::Send | Role::Receive));
    let mut waiting: Vec<_> = transfers.filter_map(|it| Some((since(it)?, Some(it)))).collect();
    waiting.sort_by_key(|&(since, _)| since);
    waiting.push((u64::MAX, None));

    let (mut open, mut now) = (Vec::<&Operation>::new(), 0);
    for (next, newcomer) in waiting {
        while let Some(&latest) = open.last().filter(|_| now < next) {
            let until = latest.end.min(next);
            if now < until {
                visit(latest, now..until);
                now = until;
            }
            open.pop_if(|latest| latest.end <= next);
        }
        now = next;
        open.extend(newcomer);
    }
}

/// What the marks say about each pair of ranks.
struct Troubles<'a> {
    trace: &'a Trace,
    /// When a path was dead; and when either that or a loss was outstanding.
    pairs: FxHashMap<(u32, u32), (Periods, Periods)>,
    /// For each message, whether it was sent without credit.
    stalled: Vec<bool>,
}

impl<'a> Troubles<'a> {
    fn new(trace: &'a Trace) -> Self {
        let mut stalled = vec![false; trace.messages.len()];
        let mut pairs = FxHashMap::<_, (Vec<_>, Vec<_>)>::default();
        for mark in &trace.marks {
            match (mark.kind, mark.peer, mark.message) {
                (MarkKind::CreditStall, _, Some(message)) => stalled[message as usize] = true,
                (MarkKind::Failover | MarkKind::RailUp | MarkKind::Resend, Some(peer), _) => {
                    let (dead, either) = pairs.entry(pair(mark.rank, peer)).or_default();
                    let period = mark.time.saturating_sub(mark.lasted)..mark.time;
                    dead.extend((mark.kind != MarkKind::Resend).then(|| period.clone()));
                    either.push(period);
                }
                _ => {}
            }
        }
        let pairs =
            pairs.into_iter().map(|(pair, (dead, either))| (pair, (Periods::union(dead), Periods::union(either))));
        Self { trace, pairs: pairs.collect(), stalled }
    }

    /// The wait until the other side was ready, and the wait after that.
    fn explain<'b>(&self, operation: &'b Operation, stretch: Range<u64>) -> [Wait<'b>; 2] {
        let (mut before, mut after) = (Split::default(), Split::default());
        let message = self.trace.message(operation.message);
        let other_side = message.and_then(|it| if operation.role == Role::Send { it.receive } else { it.send });
        let ready = match self.trace.operation(other_side) {
            Some(other) => other.start,
            // The send's record was dropped, so all that is known is when the message came.
            None if operation.role == Role::Receive => message.and_then(|it| it.arrived).unwrap_or(u64::MAX),
            None => u64::MAX,
        };
        // A send that completed before its receive was posted cannot have been waiting for it.
        let needless = operation.role == Role::Send && other_side.is_some() && operation.end <= ready;
        let ready = if needless { stretch.start } else { ready.clamp(stretch.start, stretch.end) };
        let stalled = operation.message.is_some_and(|message| self.stalled[message as usize]);
        let out_of_credit = stalled && operation.role == Role::Send;
        before.0[if out_of_credit { Cause::Credits } else { Cause::LatePeer } as usize] = ready - stretch.start;

        let rest = ready..stretch.end;
        let troubles = operation.peer.and_then(|peer| self.pairs.get(&pair(operation.rank, peer)));
        let (dead, either) = troubles.map_or((0, 0), |(dead, either)| (dead.overlap(&rest), either.overlap(&rest)));
        after.0[Cause::Failover as usize] = dead;
        after.0[Cause::Loss as usize] = either - dead;
        after.0[if stalled { Cause::Credits } else { Cause::Transfer } as usize] = rest.end - rest.start - either;
        [
            Wait { operation, period: stretch.start..ready, split: before },
            Wait { operation, period: rest, split: after },
        ]
    }
}

fn pair(a: u32, b: u32) -> (u32, u32) {
    (a.min(b), a.max(b))
}

/// Disjoint periods in order, each with the length of those before it.
struct Periods(Vec<(Range<u64>, u64)>);

impl Periods {
    fn union(mut periods: Vec<Range<u64>>) -> Self {
        periods.sort_by_key(|period| period.start);
        let mut joined = Vec::<(Range<u64>, u64)>::new();
        for period in periods {
            match joined.last_mut() {
                Some((last, _)) if period.start <= last.end => last.end = last.end.max(period.end),
                last => {
                    let before = last.map_or(0, |(last, before)| *before + (last.end - last.start));
                    joined.push((period, before));
                }
            }
        }
        Self(joined)
    }

    fn within(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let later = self.0[self.0.partition_point(|(period, _)| period.end <= range.start)..].iter();
        let clipped = move |period: &Range<u64>| period.start.max(range.start)..period.end.min(range.end);
        later.take_while(move |(period, _)| period.start < range.end).map(move |(period, _)| clipped(period))
    }

    fn overlap(&self, range: &Range<u64>) -> u64 {
        let until = |time: u64| {
            let begun = &self.0[..self.0.partition_point(|(period, _)| period.start <= time)];
            begun.last().map_or(0, |(period, before)| before + (period.end.min(time) - period.start))
        };
        until(range.end) - until(range.start)
    }
}
