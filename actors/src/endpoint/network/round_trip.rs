//! A path's round-trip time, and the waits that follow from it.

use std::time::Duration;

/// Assumed until the first answer.
const INITIAL: u64 = 1_000_000;
/// The least allowance for a late answer: about what an interrupt or a page fault costs the peer.
const LEAST_MARGIN: u64 = 40_000;
/// The delay that is put down to the hosts' own batching and not to a queue in the network.
const HOST_DELAY: u64 = 500_000;

/// All in nanoseconds.
#[derive(Clone, Copy)]
pub(super) struct RoundTrip {
    smoothed: u64,
    deviation: u64,
    latest: u64,
    /// `u64::MAX` until the first sample.
    least: u64,
}

impl Default for RoundTrip {
    fn default() -> Self {
        Self { smoothed: INITIAL, deviation: 0, latest: INITIAL, least: u64::MAX }
    }
}

impl RoundTrip {
    #[inline]
    pub fn sample(&mut self, sample: Duration) {
        let sample = sample.as_nanos() as u64;
        if self.least == u64::MAX {
            *self = Self { smoothed: sample, deviation: sample / 4, latest: sample, least: sample };
            return;
        }
        // A peer that was off its core says little about the path, so one sample moves the estimate only so far.
        self.latest = sample.min(4 * self.smoothed + HOST_DELAY);
        self.deviation = (3 * self.deviation + self.smoothed.abs_diff(self.latest)) / 4;
        self.smoothed = (7 * self.smoothed + self.latest) / 8;
        self.least = self.least.min(sample);
    }

    pub fn smoothed(&self) -> Duration {
        Duration::from_nanos(self.smoothed)
    }

    pub fn least(&self) -> Duration {
        Duration::from_nanos(self.least)
    }

    /// How long a packet that was overtaken may still take.
    #[inline]
    pub fn longest(&self) -> Duration {
        Duration::from_nanos(self.smoothed.max(self.latest))
    }

    /// How long an answer may take, if the peer holds its acks for `ack_delay`.
    #[inline]
    pub fn patience(&self, ack_delay: Duration) -> Duration {
        Duration::from_nanos(self.smoothed + (4 * self.deviation).max(LEAST_MARGIN)) + ack_delay
    }

    /// Whether packets are waiting in a queue on the way.
    #[inline]
    pub fn is_queueing(&self) -> bool {
        self.smoothed.min(self.latest) > self.least.saturating_add(self.least / 4 + HOST_DELAY)
    }
}
