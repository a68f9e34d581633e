//! Back-off for a lane that answers its probes and yet delivers no message. Its answers keep every other timer short.

use std::time::Duration;

use crate::Time;

/// The round trips in a row that must lose all they carry. Finding a smaller MTU takes fewer, and chance hardly ever does.
const ROUNDS: u32 = 12;
/// The rest after each further one, which doubles.
const FIRST_REST: Duration = Duration::from_millis(1);
const LONGEST_REST: Duration = Duration::from_millis(250);

/// The losses since a packet with contents was last delivered.
pub(super) struct Drought {
    rounds: u32,
    counted_at: Time,
    /// When the lane may carry contents again; `NEVER` if it may now.
    pub rest_ends: Time,
}

impl Default for Drought {
    #[inline]
    fn default() -> Self {
        Self { rounds: 0, counted_at: Time::default(), rest_ends: Time::NEVER }
    }
}

impl Drought {
    /// A packet that was sent at `sent` is lost. Only the first loss of a round trip counts.
    pub fn lose(&mut self, sent: Time, now: Time) {
        if sent >= self.counted_at {
            (self.rounds, self.counted_at) = (self.rounds.saturating_add(1), now);
            if let Some(doublings) = self.rounds.checked_sub(ROUNDS) {
                self.rest_ends = now + (FIRST_REST * (1 << doublings.min(16))).min(LONGEST_REST);
            }
        }
    }

    /// Whether it has lasted too long to be chance.
    pub fn is_severe(&self) -> bool {
        self.rounds >= ROUNDS
    }

    #[inline]
    pub fn is_resting(&self) -> bool {
        self.rest_ends != Time::NEVER
    }
}
