//! Following each wait for a late peer back to its first cause.
//!
//! A peer that was late because it was waiting itself only passed a delay on. So, from the end of the run backwards,
//! each such wait hands its cost to the waits that the peer had meanwhile. What is left is the peer's own lateness.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::waits::{Cause, Split, Wait};

/// One rank's waits, in order. Those that have been accounted for are taken off the end.
#[derive(Default)]
struct Timeline<'a> {
    waits: &'a [Wait<'a>],
    /// For each wait, the length of those before it.
    before: Vec<u64>,
    /// For each wait, how many more ranks it held up than the next one did.
    steps: Vec<f64>,
    /// How many other ranks the last wait that was taken off held up.
    held_up: f64,
}

/// Hands over the cost of each wait that is a first cause, to all ranks together. `waits` is sorted by rank and time.
pub fn for_each_root(waits: &[Wait<'_>], mut visit: impl FnMut(&Wait<'_>, Split)) {
    let timelines = waits.chunk_by(|a, b| a.operation.rank == b.operation.rank);
    let mut timelines: FxHashMap<_, _> =
        timelines.map(|waits| (waits[0].operation.rank, Timeline::new(waits))).collect();
    let mut order: Vec<_> = waits.iter().map(|wait| (wait.period.end, wait.operation.rank)).collect();
    order.sort_by_key(|&(end, _)| Reverse(end));
    for (_, rank) in order {
        let Some((wait, weight)) = timelines.get_mut(&rank).and_then(Timeline::pop) else { continue };
        let mut split = wait.split;
        let lateness = &mut split.0[Cause::LatePeer as usize];
        if let Some(peer) = wait.operation.peer.filter(|_| *lateness > 0).and_then(|peer| timelines.get_mut(&peer)) {
            *lateness -= peer.inherit(wait.period.start, weight).min(*lateness);
        }
        visit(wait, Split(split.0.map(|time| (time as f64 * weight).round() as u64)));
    }
}

impl<'a> Timeline<'a> {
    fn new(waits: &'a [Wait<'a>]) -> Self {
        let lengths = waits.iter().map(|wait| wait.period.end - wait.period.start);
        let before = [0].into_iter().chain(lengths).scan(0, |sum, length| {
            *sum += length;
            Some(*sum)
        });
        Self { waits, before: before.collect(), steps: vec![0.0; waits.len()], held_up: 0.0 }
    }

    /// The last wait, and the number of ranks that it held up, its own included.
    fn pop(&mut self) -> Option<(&'a Wait<'a>, f64)> {
        let wait = self.waits.split_off_last()?;
        self.held_up += self.steps[self.waits.len()];
        Some((wait, 1.0 + self.held_up))
    }

    /// Adds `weight` to the remaining waits from `start` on, and returns how long they are.
    fn inherit(&mut self, start: u64, weight: f64) -> u64 {
        let (first, count) = (self.waits.partition_point(|wait| wait.period.end <= start), self.waits.len());
        let Some(Wait { period, .. }) = self.waits.get(first) else { return 0 };
        let earlier = start.saturating_sub(period.start);
        let spared = weight * earlier as f64 / (period.end - period.start) as f64;
        self.steps[count - 1] += weight;
        self.steps[first] -= spared;
        if let Some(previous) = first.checked_sub(1) {
            self.steps[previous] -= weight - spared;
        }
        self.before[count] - self.before[first] - earlier
    }
}
