//! Which of a rank's incoming rings to read, and when it is safe to sleep.
//!
//! A ring is read when its writer has posted on the [`Board`], so idle rings cost nothing. The few busiest are *watched*
//! instead: every sweep polls them, and their writers skip the board and pay for no fence. The reader pays with a heavy
//! fence when it stops watching.

use std::io;

use super::board::Board;
use super::fence::Lopsided;
use super::ring::{Corrupt, Reader, Writer};
use crate::Arrival;

/// The most records that one sweep takes from one ring.
const BURST: usize = 64;
/// The most rings that are watched at once.
const MAX_WATCHED: usize = 16;
/// The calls of [`Inbox::tick`] in a period, unless a sleep ends it sooner.
pub const PERIOD: u32 = 16;
/// The records in one period that get a ring watched: enough to repay the heavy fence at the end.
pub const BUSY: usize = 64;
/// A watched ring with fewer records than this in a period stops being watched.
const IDLE: usize = 8;

/// A reader at a writer's heels takes each line from it twice. So one that has caught up with this many short records in a
/// row from one ring rests for some pauses, about half a microsecond, to let the writer get ahead.
const STREAM: usize = 4;
const REST: u32 = 24;
/// Longer records take the writer longer than the rest would.
const SHORT: usize = 4096;

/// For a writer that has pushed records: whether the reader will find them without a post on its board.
#[inline]
pub fn will_be_found(ring: &Writer, fences: Lopsided) -> bool {
    // Pairs with the fence in `Inbox::end_period`: either we see that the watch is over, or the reader sees the records.
    fences.light();
    ring.is_watched()
}

struct Source {
    rank: u32,
    /// `None` once it has ended or proved corrupt.
    ring: Option<Reader>,
    /// Whether a hangup is owed after its last record.
    ending: bool,
    /// The records that it gave in `period`.
    records: usize,
    period: u64,
    last_len: usize,
}

impl Source {
    fn has_news(&self) -> bool {
        self.ring.as_ref().is_some_and(Reader::has_news)
    }

    #[inline(always)]
    fn drain(&mut self, most: usize, period: u64, sink: &mut (impl FnMut(Arrival<'_>) + ?Sized)) -> io::Result<usize> {
        let Some(ring) = self.ring.as_mut().filter(|ring| ring.has_news()) else { return Ok(0) };
        let from = self.rank;
        let taken = ring.drain(most, |bytes| {
            self.last_len = bytes.len();
            sink(Arrival::Record { from, bytes, attachment: None });
        });
        let taken = taken.map_err(|corrupt| self.abandon(&corrupt))?;
        self.records = self.records_in(period) + taken;
        self.period = period;
        Ok(taken)
    }

    fn records_in(&self, period: u64) -> usize {
        if self.period == period { self.records } else { 0 }
    }

    fn set_watched(&self, watched: bool) {
        if let Some(ring) = &self.ring {
            ring.set_watched(watched);
        }
    }

    #[cold]
    fn abandon(&mut self, &Corrupt { position, length }: &Corrupt) -> io::Error {
        self.ring = None;
        let text = format!(
            "the ring from rank {} has the impossible length {length} at byte {position}; look for a stray write in \
             either process",
            self.rank
        );
        io::Error::new(io::ErrorKind::InvalidData, text)
    }
}

/// A rank's incoming rings, each in a numbered slot.
pub struct Inbox {
    board: Board,
    fences: Lopsided,
    sources: Vec<Source>,
    watched: Vec<usize>,
    /// A bit for each slot that the next sweep must read.
    due: Vec<u64>,
    period: u64,
    ticks: u32,
    awake: bool,
    /// The records taken from watched rings since this rank last sent one, and the slot of the last.
    streak: usize,
    last_slot: usize,
    /// Whether the last sweep emptied them, in the middle of a stream.
    caught_up: bool,
}

impl Inbox {
    /// An inbox with no rings, which owns `board`.
    pub fn new(board: Board, fences: Lopsided) -> Self {
        let (sources, watched, due) = Default::default();
        Self {
            board,
            fences,
            sources,
            watched,
            due,
            period: 0,
            ticks: 0,
            awake: false,
            streak: 0,
            last_slot: 0,
            caught_up: false,
        }
    }

    /// Adds the ring from `rank`, and returns its slot.
    pub fn add(&mut self, rank: u32, ring: Reader) -> io::Result<usize> {
        let slot = self.sources.len();
        if slot == Board::SLOTS {
            return Err(io::Error::other(format!("over {slot} ranks of this host send to one; use fewer per host")));
        }
        self.sources.push(Source { rank, ring: Some(ring), ending: false, records: 0, period: 0, last_len: 0 });
        self.due.resize(self.sources.len().div_ceil(64), 0);
        self.prompt(slot);
        Ok(slot)
    }

    /// Has the next sweep read `slot`.
    pub fn prompt(&mut self, slot: usize) {
        self.due[slot / 64] |= 1 << (slot % 64);
    }

    /// Notes that the writer of `slot` is gone, so that a hangup follows its last record.
    pub fn end(&mut self, slot: usize) {
        self.sources[slot].ending = true;
        self.watched.retain(|&watched| watched != slot);
        self.prompt(slot);
    }

    /// Ends a sleep, and returns whether there was one.
    #[inline]
    pub fn wake(&mut self) -> bool {
        let slept = !self.awake;
        if slept {
            self.awake = true;
            self.board.wake();
        }
        slept
    }

    /// Hands over a burst from each ring that has news, and returns whether there was any.
    #[inline]
    pub fn sweep(&mut self, sink: &mut (impl FnMut(Arrival<'_>) + ?Sized)) -> io::Result<bool> {
        if self.caught_up {
            (0..REST).for_each(|_| std::hint::spin_loop());
        }
        // Looking past a lone record would wait for another line from the writer's core.
        let (most, mut taken) = (if self.streak > 0 { BURST } else { 1 }, 0);
        let mut streaming = false;
        for &slot in &self.watched {
            let source = &mut self.sources[slot];
            let records = source.drain(most, self.period, sink)?;
            streaming |= records > 0 && slot == self.last_slot && source.last_len < SHORT;
            (taken, self.last_slot) = (taken + records, if records > 0 { slot } else { self.last_slot });
        }
        self.streak = if streaming { self.streak.saturating_add(taken) } else { (self.streak + taken).min(1) };
        self.caught_up = streaming && self.streak >= STREAM && taken < BURST;
        let mut any = taken > 0;
        for group in 0..self.due.len() {
            if self.collect(group) != 0 {
                any |= self.read_due(group, sink)?;
            }
        }
        Ok(any)
    }

    /// The rank has sent a record, so what comes next may be the answer and must not wait.
    #[inline]
    pub fn expect_answer(&mut self) {
        (self.streak, self.caught_up) = (0, false);
    }

    /// Marks the passing of about a millisecond.
    pub fn tick(&mut self) {
        self.ticks += 1;
        if self.ticks == PERIOD {
            self.end_period(IDLE);
        }
    }

    /// Falls asleep. If it returns `true`, there is nothing to read and the next record rings the doorbell.
    pub fn park(&mut self) -> bool {
        self.end_period(usize::MAX);
        self.awake = false;
        self.board.fall_asleep(self.period);
        (0..self.due.len()).all(|group| {
            let news = |source: &Source| source.ending || source.has_news();
            !slots(group, self.collect(group)).any(|slot| self.sources.get(slot).is_some_and(news))
        })
    }

    #[inline]
    fn collect(&mut self, group: usize) -> u64 {
        self.due[group] |= self.board.take_news(group);
        self.due[group]
    }

    fn read_due(&mut self, group: usize, sink: &mut (impl FnMut(Arrival<'_>) + ?Sized)) -> io::Result<bool> {
        let mut any = false;
        for slot in slots(group, self.due[group]) {
            let taken = self.sources.get_mut(slot).map_or(Ok(0), |source| source.drain(BURST, self.period, sink))?;
            any |= taken > 0;
            if taken == BURST {
                self.watch_if_busy(slot);
                continue;
            }
            self.due[group] &= !(1 << (slot % 64));
            if let Some(source) = self.sources.get_mut(slot).filter(|source| source.ending) {
                (source.ring, source.ending, any) = (None, false, true);
                sink(Arrival::Hangup { from: source.rank });
            } else if taken > 0 {
                self.watch_if_busy(slot);
            }
        }
        Ok(any)
    }

    fn watch_if_busy(&mut self, slot: usize) {
        let source = &self.sources[slot];
        let has_room = self.watched.len() < MAX_WATCHED && self.fences.has_heavy();
        if source.records >= BUSY && has_room && !source.ending && !self.watched.contains(&slot) {
            source.set_watched(true);
            self.watched.push(slot);
        }
    }

    /// Stops watching the rings that gave fewer than `quota` records in this period.
    fn end_period(&mut self, quota: usize) {
        let watched = self.watched.len();
        for index in (0..watched).rev() {
            let slot = self.watched[index];
            if self.sources[slot].records_in(self.period) < quota {
                self.sources[slot].set_watched(false);
                self.watched.swap_remove(index);
                self.prompt(slot);
            }
        }
        if self.watched.len() < watched {
            self.fences.heavy();
        }
        self.period += 1;
        self.ticks = 0;
    }
}

/// The slots whose bits are set in a group of 64.
fn slots(group: usize, mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let slot = (bits != 0).then(|| 64 * group + bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(slot)
    })
}
