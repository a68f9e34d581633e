//! A queue of whole records from one writer to one reader.
//!
//! A record starts on a cache line with a one-word header: a stamp made from its position in the stream, and its
//! length. Storing that word publishes the record, so a short one costs a single line, and a writer that dies earlier
//! has published nothing. The reader polls the place of the next header; there is no shared write index.
//!
//! A ring starts small, so that it stays in the cache and an idle one costs little. Its memory holds a *track* of each
//! power of two in size, at the offset that equals that size. Records go round one track until the writer finds it
//! full, and then both ends jump to a larger one.
//!
//! ```text
//! 0         4 KiB     8 KiB               16 KiB
//! | control | track   | track             | track ...
//! ```

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::region::Region;

const LINE: usize = 64;
const HEADER: usize = 8;
/// How far ahead the writer claims lines. Without that, each record of a burst waits for a line from the reader's core.
const CLAIM_AHEAD: u64 = 6 * LINE as u64;
/// The same for a reader that is behind.
const FETCH_AHEAD: u64 = 4 * LINE as u64;

/// The offset of the position before which the reader needs nothing. The writer looks only when it runs out of room.
const CONSUMED: usize = 0;
/// The offset of the flag that says that the reader polls this ring unprompted. Cores fetch lines in pairs.
const WATCHED: usize = 2 * LINE;

/// The size of the first track.
pub const FIRST_TRACK: usize = 4096;
/// The least track of a watched ring. On the first, a stream between distant cores moves at under half the speed.
const BUSY_TRACK: usize = 64 << 10;
/// The largest track whose size fits in a header.
pub const MAX_TRACK: usize = 1 << 30;

/// Set in a header's length to say: continue at the start of the track whose size is in the other bits.
const JUMP: u32 = 1 << 31;

/// The bytes of memory for a ring whose largest track has `capacity` bytes.
pub const fn footprint(capacity: usize) -> usize {
    2 * capacity
}

/// The bytes of track that a record of `len` bytes takes.
#[inline]
const fn span(len: usize) -> usize {
    (HEADER + len).next_multiple_of(LINE)
}

/// A place in the stream.
#[derive(Clone, Copy)]
struct Cursor {
    position: u64,
    track: usize,
}

impl Cursor {
    const START: Self = Self { position: 0, track: FIRST_TRACK };

    #[inline]
    fn offset(self) -> usize {
        self.track + (self.position as usize & (self.track - 1))
    }

    #[inline]
    fn left_in_lap(self) -> usize {
        2 * self.track - self.offset()
    }

    /// Never zero, so fresh memory holds no header.
    #[inline]
    fn stamp(self) -> u32 {
        self.position as u32 | 1
    }

    #[inline]
    fn after(self, len: usize) -> Self {
        Self { position: self.position + span(len) as u64, ..self }
    }

    fn jump(self, track: usize) -> Self {
        Self { position: (self.position + 1).next_multiple_of(track as u64), track }
    }

    /// The length in the header here, if one has been published.
    #[inline]
    fn header(self, memory: &Region) -> Option<u32> {
        let word = memory.word(self.offset()).load(Acquire);
        ((word >> 32) as u32 == self.stamp()).then_some(word as u32)
    }
}

/// The writing end.
pub struct Writer {
    memory: Region,
    cursor: Cursor,
    /// The position up to which the track is known to be free. The line at the cursor always is, to take a jump.
    limit: u64,
}

impl Writer {
    /// Starts a ring in zeroed `memory`, the [`footprint`] of a power of two from [`FIRST_TRACK`] to [`MAX_TRACK`].
    pub fn new(memory: Region) -> Self {
        Self { memory, cursor: Cursor::START, limit: FIRST_TRACK as u64 }
    }

    /// Publishes `len` bytes that `fill` writes, or returns `false` without calling it if there is no room.
    ///
    /// An empty ring has room for a third of its capacity.
    #[inline(always)]
    pub fn push(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> bool {
        if !self.fits(self.cursor, len) && !self.make_room(len) {
            return false;
        }
        // SAFETY: the bytes lie before `limit`, so the reader has finished with them, and it comes back to them only
        // after the header is stored.
        unsafe { self.memory.write(self.cursor.offset() + HEADER, len, fill) };
        self.publish(len as u32, self.cursor.after(len));
        let ahead = Cursor { position: self.cursor.position + CLAIM_AHEAD, ..self.cursor };
        if ahead.position < self.limit {
            self.memory.claim(ahead.offset());
        }
        true
    }

    /// Whether the reader has promised to find new records unprompted.
    #[inline]
    pub fn is_watched(&self) -> bool {
        self.memory.word(WATCHED).load(Relaxed) != 0
    }

    #[inline]
    fn fits(&self, at: Cursor, len: usize) -> bool {
        span(len) <= at.left_in_lap() && at.after(len).position < self.limit
    }

    #[cold]
    fn make_room(&mut self, len: usize) -> bool {
        let Cursor { position, track } = self.cursor;
        // Pairs with the store in `Reader::drain`.
        let consumed = self.memory.word(CONSUMED).load(Acquire).min(position);
        self.limit = self.limit.max(consumed + track as u64);
        let capacity = self.memory.len() / 2;
        let least = if self.is_watched() { BUSY_TRACK.min(capacity) } else { 0 };
        if track >= least && self.fits(self.cursor, len) {
            return true;
        }
        let mut next = self.cursor.jump(track);
        if track < least || !self.fits(next, len) {
            if track == capacity {
                return false;
            }
            next = self.cursor.jump((4 * span(len)).next_power_of_two().max(least).clamp(2 * track, capacity));
            self.limit = next.position + next.track as u64;
        }
        self.publish(JUMP | next.track as u32, next);
        self.fits(next, len)
    }

    #[inline(always)]
    fn publish(&mut self, length: u32, next: Cursor) {
        // An old payload may happen to look like the next header. Clearing the word regardless would take a second
        // line from the reader's cache for every record.
        if next.header(&self.memory).is_some() {
            self.memory.word(next.offset()).store(0, Relaxed);
        }
        let header = u64::from(self.cursor.stamp()) << 32 | u64::from(length);
        // Pairs with the load in `Cursor::header`.
        self.memory.word(self.cursor.offset()).store(header, Release);
        self.cursor = next;
    }
}

/// A header that no writer would have stored.
#[derive(Debug, PartialEq, Eq)]
pub struct Corrupt {
    /// Its place in the stream.
    pub position: u64,
    /// Its length field.
    pub length: u32,
}

/// The reading end.
pub struct Reader {
    memory: Region,
    cursor: Cursor,
    max_record: usize,
}

impl Reader {
    /// Reads the ring in `memory`, which is at least the [`footprint`] of [`FIRST_TRACK`].
    pub fn new(memory: Region, max_record: usize) -> Self {
        Self { memory, cursor: Cursor::START, max_record }
    }

    /// Whether anything has been published that [`Reader::drain`] has not taken.
    #[inline]
    pub fn has_news(&self) -> bool {
        self.cursor.header(&self.memory).is_some()
    }

    /// Hands up to `most` records to `sink`, and returns how many. One that makes `sink` panic counts as taken.
    #[inline]
    pub fn drain(&mut self, most: usize, mut sink: impl FnMut(&[u8])) -> Result<usize, Corrupt> {
        let mut taken = 0;
        while taken < most
            && let Some(length) = self.cursor.header(&self.memory)
        {
            let (at, len) = (self.cursor, length as usize);
            if len <= self.max_record && span(len) <= at.left_in_lap() {
                self.cursor = at.after(len);
                if taken >= 4 {
                    self.memory.fetch(Cursor { position: self.cursor.position + FETCH_AHEAD, ..at }.offset());
                }
                // SAFETY: the header published these bytes, and the writer leaves them alone until `CONSUMED` has
                // passed them.
                unsafe { self.memory.read(at.offset() + HEADER, len, &mut sink) };
                taken += 1;
            } else {
                self.follow_jump(length)?;
            }
            // Pairs with the load in `Writer::make_room`.
            self.memory.word(CONSUMED).store(self.cursor.position, Release);
        }
        Ok(taken)
    }

    /// Makes or withdraws the promise that [`Writer::is_watched`] reports.
    pub fn set_watched(&self, watched: bool) {
        self.memory.word(WATCHED).store(watched.into(), Relaxed);
    }

    #[cold]
    fn follow_jump(&mut self, length: u32) -> Result<(), Corrupt> {
        let track = (length ^ JUMP) as usize;
        let largest = MAX_TRACK.min(self.memory.len() / 2);
        if !track.is_power_of_two() || !(self.cursor.track..=largest).contains(&track) {
            return Err(Corrupt { position: self.cursor.position, length });
        }
        self.cursor = self.cursor.jump(track);
        Ok(())
    }
}
