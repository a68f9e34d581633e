//! How a waiter spends its time: polling, giving its core to others, or sleeping.

use std::time::Duration;

use twinrail_actors::{Clock, Node, Time};
use twinrail_transports::Sweep;

/// One turn in so many also looks at quiet inputs.
const QUIET_EVERY: u32 = 8;
const SWEEP_ALL_EVERY: Duration = Duration::from_millis(1);

/// The turns between two returns to the executor double up to this many times the first, which take about two microseconds.
const LONGEST_BURST: u32 = 4;
/// How long a waiter polls before it offers its core, to learn whether anyone wants it.
const OFFER_AFTER: Duration = Duration::from_micros(30);
/// A yield that takes this long let another thread run.
const TAKEN: Duration = Duration::from_micros(2);
/// The offers in a row that nobody must take before the core counts as ours again.
const CROWDED_OFFERS: u32 = 8;
/// A yield that takes this long went to a thread that computes. Sleeping gets the core back sooner, so waiters then
/// sleep at once for a while.
const HOGGED: Duration = Duration::from_millis(1);
const HOGGED_FOR: Duration = Duration::from_millis(20);

/// What a waiter does after a burst of turns that brought nothing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pause {
    None,
    Yield,
    Sleep,
}

pub(super) struct Spin {
    turns: u32,
    turns_at_renewal: u32,
    sweep_all_at: Time,
    /// A power of two. Every second such burst reads the clock.
    first_burst: u32,
    burst: u32,
    /// When a waiter first found nothing, and when it next offers its core. Activity clears this.
    idle: Option<(Time, Time)>,
    crowded: u32,
    hogged_until: Time,
    /// The sends in a row that were awaited, and so flushed, with no turn between them.
    pub flushes: u32,
}

impl Spin {
    /// On a `network`, each turn is a system call.
    pub fn new(network: bool) -> Self {
        let (first_burst, start) = (if network { 8 } else { 256 }, Time::default());
        Self {
            turns: 0,
            turns_at_renewal: 0,
            sweep_all_at: start,
            first_burst,
            burst: first_burst,
            idle: None,
            crowded: 0,
            hogged_until: start,
            flushes: 0,
        }
    }

    /// Polls the media once, and now and then the timers. Returns whether anything came.
    #[inline]
    pub fn turn(&mut self, node: &mut Node) -> bool {
        (self.turns, self.flushes) = (self.turns.wrapping_add(1), 0);
        let progressed = if self.turns & (2 * self.first_burst - 1) == 0 {
            self.timed_turn(node)
        } else {
            node.turn(if self.turns.is_multiple_of(QUIET_EVERY) || self.crowded > 0 {
                Sweep::Quiet
            } else {
                Sweep::Busy
            })
        };
        if progressed {
            self.refresh();
        }
        progressed
    }

    #[inline(never)]
    pub fn timed_turn(&mut self, node: &mut Node) -> bool {
        let now = Clock::Real.now();
        let all = self.sweep_all_at <= now;
        if all {
            self.sweep_all_at = now + SWEEP_ALL_EVERY;
        }
        let progressed = node.turn(if all { Sweep::All } else { Sweep::Quiet });
        node.expire(now);
        progressed
    }

    /// Whether nobody has run the node since the lease was last renewed.
    pub fn renewed_without_turns(&mut self) -> bool {
        std::mem::replace(&mut self.turns_at_renewal, self.turns) == self.turns
    }

    /// Something has happened, so more is likely to soon. Merely posting a receive does not count: a program that
    /// polls with a timeout must not keep a core busy.
    #[inline]
    pub fn refresh(&mut self) {
        (self.idle, self.burst) = (None, self.first_burst);
    }

    /// How many turns the only waiter may take before it returns to its executor.
    #[inline]
    pub fn burst(&self) -> u32 {
        if self.crowded > 0 { 1 } else { self.burst }
    }

    pub fn pause(&mut self, patience: Duration, now: Time) -> Pause {
        let (since, offer_at) = self.idle.get_or_insert((now, now + OFFER_AFTER));
        self.burst = (2 * self.burst).min(LONGEST_BURST * self.first_burst);
        if now - *since >= patience || now < self.hogged_until {
            self.burst = 1;
            Pause::Sleep
        } else if self.crowded > 0 || *offer_at <= now {
            *offer_at = now + OFFER_AFTER;
            Pause::Yield
        } else {
            Pause::None
        }
    }

    /// The core was offered at `start`, and is ours again.
    pub fn yielded(&mut self, start: Time, now: Time) {
        self.crowded = if now - start >= TAKEN { CROWDED_OFFERS } else { self.crowded.saturating_sub(1) };
        if now - start >= HOGGED {
            self.hogged_until = now + HOGGED_FOR;
        }
    }

    pub fn is_crowded(&self) -> bool {
        self.crowded > 0
    }
}
