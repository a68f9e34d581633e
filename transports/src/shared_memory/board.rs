//! The page on which a rank's writers say which rings have news, and learn whether it needs its doorbell rung.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::fence;
use super::region::Region;

/// The offset of the owner's state: one of the three below, and above them a count of its sleeps.
const STATE: usize = 0;
/// Not polling, but about to without another ring of the doorbell.
const RUNG: u64 = 0;
const POLLING: u64 = 1;
const ASLEEP: u64 = 2;
const STATE_BITS: u32 = 2;
const STATE_MASK: u64 = (1 << STATE_BITS) - 1;

/// The offset of the bits, one for each ring, a pair of cache lines away.
const NEWS: usize = 128;

/// One rank's board, as its owner or a writer sees it.
pub struct Board {
    memory: Region,
}

impl Board {
    /// Its bytes of memory.
    pub const SIZE: usize = 4096;
    /// The rings that it has a bit for.
    pub const SLOTS: usize = (Self::SIZE - NEWS) * 8;

    /// The board in `memory`, which started as [`Board::SIZE`] zeros.
    pub fn new(memory: Region) -> Self {
        Self { memory }
    }

    /// For a writer: says that the ring in `slot` has news, and calls `ring_doorbell` if the owner sleeps.
    pub fn post<E>(&self, slot: usize, ring_doorbell: impl FnOnce() -> Result<(), E>) -> Result<(), E> {
        // Pairs with the swap in `take_news`.
        self.memory.word(NEWS + slot / 64 * 8).fetch_or(1 << (slot % 64), Release);
        // Pairs with the fence in `fall_asleep`: either we see the sleep, or the owner sees the bit.
        fence::full();
        let state = self.memory.word(STATE);
        let seen = state.load(Relaxed);
        if seen & STATE_MASK == ASLEEP {
            // Ringing comes first, so that a writer that stops in between keeps no other from ringing. The count of
            // sleeps keeps this ring from being credited to a later one.
            ring_doorbell()?;
            let _ = state.compare_exchange(seen, seen & !STATE_MASK | RUNG, Relaxed, Relaxed);
        }
        Ok(())
    }

    /// For a writer: whether the owner has polled since it last fell asleep.
    pub fn is_polling(&self) -> bool {
        self.memory.word(STATE).load(Relaxed) & STATE_MASK == POLLING
    }

    /// For the owner: takes the bits of the 64 slots from `64 * group`.
    #[inline]
    pub fn take_news(&self, group: usize) -> u64 {
        let bits = self.memory.word(NEWS + group * 8);
        if bits.load(Relaxed) == 0 { 0 } else { bits.swap(0, Acquire) }
    }

    /// For the owner: begins its `nth` sleep. Any news that `take_news` misses after this rings the doorbell.
    pub fn fall_asleep(&self, nth: u64) {
        self.memory.word(STATE).swap(nth << STATE_BITS | ASLEEP, Relaxed);
        fence::full();
    }

    /// For the owner: ends the sleep. It must do so before it silences its doorbell.
    pub fn wake(&self) {
        self.memory.word(STATE).swap(POLLING, Relaxed);
    }
}
