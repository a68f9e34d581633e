//! Which packets of one of the peer's lanes have arrived, and when to say so.

use std::time::Duration;

use crate::Time;
use crate::ranges::Ranges;
use crate::wire::{Ack, LaneId};

/// The runs that are remembered. A packet from before them cannot be told from a replay.
const TRACKED_RUNS: usize = 128;
/// The most runs in an ack: those of a path's two lanes fit the shortest packet together.
const REPORTED_RUNS: usize = 20;
pub(super) const LONGEST_ACK: usize = Ack::len(REPORTED_RUNS);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Novelty {
    New,
    Duplicate,
    TooOld,
}

pub(super) struct Receipts {
    seen: Ranges,
    floor: u64,
    /// One more than the highest number seen, and when that came.
    end: u64,
    newest_at: Time,
    /// The lowest number that came since the last ack, and before each of the two acks before. So a packet is
    /// reported three times.
    lowest: [u64; 3],
    /// When an ack must leave; `NEVER` if none is owed.
    pub due: Time,
    /// Whether the peer wants it on every path.
    pub everywhere: bool,
}

impl Default for Receipts {
    fn default() -> Self {
        let (seen, lowest) = (Ranges::default(), [u64::MAX; 3]);
        Self { seen, floor: 0, end: 0, newest_at: Time::default(), lowest, due: Time::NEVER, everywhere: false }
    }
}

impl Receipts {
    #[inline]
    pub fn novelty(&self, number: u64) -> Novelty {
        match number {
            _ if number >= self.end => Novelty::New,
            _ if number < self.floor => Novelty::TooOld,
            _ if self.seen.covers(number..number + 1) => Novelty::Duplicate,
            _ => Novelty::New,
        }
    }

    /// Records a new packet. If it wants an ack `within` some time, a gap makes that ack due at once.
    #[inline]
    pub fn record(&mut self, number: u64, within: Option<Duration>, now: Time) {
        if let Some(delay) = within {
            self.due = self.due.min(if number == self.end { now + delay } else { now });
        }
        self.seen.insert(number..number + 1);
        self.lowest[0] = self.lowest[0].min(number);
        if number >= self.end {
            (self.end, self.newest_at) = (number + 1, now);
        }
        if self.seen.runs().len() > TRACKED_RUNS {
            self.floor = self.seen.take_first(u64::MAX).map_or(self.floor, |run| run.end);
        }
    }

    /// Appends the ack that is owed, if one is.
    #[inline]
    pub fn write(&mut self, into: &mut Vec<u8>, lane: LaneId, window: u32, now: Time) {
        if self.due == Time::NEVER {
            return;
        }
        let [first, second, third] = self.lowest;
        let runs = self.seen.runs();
        let from = runs.partition_point(|run| run.end <= first.min(second).min(third));
        let from = from.clamp(runs.len().saturating_sub(REPORTED_RUNS), runs.len() - 1);
        Ack::write(into, lane, &runs[from..], now - self.newest_at, window);
        (self.lowest, self.due, self.everywhere) = ([u64::MAX, first, second], Time::NEVER, false);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DELAY: Option<Duration> = Some(Duration::from_nanos(50));

    #[test]
    fn an_ack_waits_unless_there_is_a_gap() {
        let mut receipts = Receipts::default();
        receipts.record(0, None, Time(1));
        assert_eq!(receipts.due, Time::NEVER);
        receipts.record(1, DELAY, Time(2));
        assert_eq!(receipts.due, Time(52));
        receipts.record(3, DELAY, Time(3));
        assert_eq!(receipts.due, Time(3));
    }

    #[test]
    fn no_packet_is_new_twice_however_many_gaps_follow() {
        let mut receipts = Receipts::default();
        (0..1000).for_each(|number| receipts.record(2 * number, DELAY, Time(0)));
        assert!((0..1000).all(|number| receipts.novelty(2 * number) != Novelty::New));
        assert_eq!([1, 1997, 1998].map(|n| receipts.novelty(n)), [Novelty::TooOld, Novelty::New, Novelty::Duplicate]);
    }
}
