//! How a waiter spends its time: polling, giving its core to others, or sleeping.

use std::sync::Weak;
use std::time::Duration;

use twinrail_actors::{Clock, Node, Time};
use twinrail_transports::Sweep;

use super::standby::{Standby, TICK};
use super::{Driver, Mode};
use crate::launch::variable;

/// One turn in so many also looks at quiet inputs.
const QUIET_EVERY: u32 = 8;
/// The turns between two returns to the executor take about two microseconds at first, and double up to this factor.
const LONGEST_BURST: u32 = 4;
/// How long a waiter polls before it offers its core, to learn whether anyone wants it.
const OFFER_AFTER: Duration = Duration::from_micros(30);
/// A yield that takes this long let another thread run.
const TAKEN: Duration = Duration::from_micros(2);
/// The offers in a row that nobody must take before the core counts as ours again.
const CROWDED_OFFERS: u32 = 8;
/// A yield that takes this long went to a stranger that computes. Sleeping gets the core back sooner, so for a while
/// waiters sleep where they would have yielded.
const HOGGED: Duration = Duration::from_millis(1);
const HOGGED_FOR: Duration = Duration::from_millis(100);
/// The ticks by which a rank that never stops waiting comes to put the standby off. Each time costs a system call, and
/// at one for every tick those would be the slowest thousandth of its round trips.
const BUSY_STRETCH: u32 = 6;
/// The most ranks to a core by which a crowded host stretches the spin and the standby's tick.
const MOST_STRETCH: u32 = 16;

/// What a waiter does after a burst of turns that brought nothing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pause {
    None,
    Yield,
    Sleep,
}

pub(super) struct Spin {
    driver: Weak<Driver>,
    turns: u32,
    turns_at_renewal: u32,
    /// When a turn next looks everywhere and puts the standby's tick off; never, if it does not poll.
    chores_at: Time,
    /// By how many ticks it does so next.
    stretch: u32,
    /// A power of two. Every second such burst reads the clock.
    first_burst: u32,
    burst: u32,
    /// When a waiter first found nothing, and when it next offers its core. Activity clears this.
    idle: Option<(Time, Time)>,
    /// The ranks to a core on this host, if the launcher has said so; otherwise 1.
    sharing: u32,
    /// The offers left until the core counts as ours.
    crowded: u32,
    hogged_until: Time,
    /// The sends in a row that were awaited, and so flushed, with no turn between them.
    pub flushes: u32,
}

pub(super) fn ranks_to_a_core() -> Option<u32> {
    let read = |name| std::env::var(name).ok()?.parse::<u32>().ok().filter(|&count| count > 0);
    Some(read(variable::LOCAL_SIZE)?.div_ceil(read(variable::LOCAL_CORES)?).min(MOST_STRETCH))
}

impl Spin {
    /// On a `network`, each turn is a system call.
    pub fn new(driver: Weak<Driver>, mode: &Mode, network: bool) -> Self {
        let (first_burst, process) = (if network { 8 } else { 256 }, matches!(mode, Mode::Process(_)));
        let sharing = process.then(ranks_to_a_core).flatten().unwrap_or(1);
        Self {
            driver,
            turns: 0,
            turns_at_renewal: 0,
            chores_at: if mode.polls() { Time(0) } else { Time::NEVER },
            stretch: sharing,
            first_burst,
            burst: first_burst,
            idle: None,
            sharing,
            crowded: sharing - 1,
            hogged_until: Time(0),
            flushes: 0,
        }
    }

    /// Polls the media once, and now and then the timers. Returns whether anything came.
    #[inline]
    pub fn turn(&mut self, node: &mut Node) -> bool {
        (self.turns, self.flushes) = (self.turns.wrapping_add(1), 0);
        let period = if self.crowded > 0 { QUIET_EVERY } else { 2 * self.first_burst };
        let progressed = if self.turns & (period - 1) == 0 {
            self.timed_turn(node)
        } else {
            node.turn(if self.turns.is_multiple_of(QUIET_EVERY) { Sweep::Quiet } else { Sweep::Busy })
        };
        if progressed {
            self.refresh();
        }
        progressed
    }

    #[inline(never)]
    fn timed_turn(&mut self, node: &mut Node) -> bool {
        let now = Clock::Real.now();
        let chores = self.chores_at <= now;
        if chores {
            let tick = TICK * self.stretch;
            (self.chores_at, self.stretch) =
                (now + (tick - TICK / 4), (self.stretch + 1).min(BUSY_STRETCH).max(self.sharing));
            Standby::get().put_off_tick(&self.driver, now + tick);
        }
        let progressed = node.turn(if chores { Sweep::All } else { Sweep::Quiet });
        node.expire(now);
        progressed
    }

    /// The program has been away for a tick. Returns whether nobody has run the node since the time before.
    pub fn renewed_without_turns(&mut self) -> bool {
        self.stretch = self.sharing;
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
        let (offer, hogged) = (self.crowded > 0 || *offer_at <= now, now < self.hogged_until);
        self.burst = (2 * self.burst).min(LONGEST_BURST * self.first_burst);
        if now - *since >= patience.saturating_mul(self.sharing) || offer && hogged {
            self.burst = 1;
            Pause::Sleep
        } else if offer {
            *offer_at = now + OFFER_AFTER;
            Pause::Yield
        } else {
            Pause::None
        }
    }

    /// The core was offered at `start`, and is ours again.
    pub fn yielded(&mut self, start: Time) {
        if self.sharing == 1 {
            let now = Clock::Real.now();
            self.crowded = if now - start >= TAKEN { CROWDED_OFFERS } else { self.crowded.saturating_sub(1) };
            if now - start >= HOGGED {
                (self.hogged_until, self.crowded) = (now + HOGGED_FOR, 0);
            }
        }
    }
}
