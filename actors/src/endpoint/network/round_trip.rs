//! A path's round-trip time, and the waits that follow from it.

use std::time::Duration;

/// Assumed until the first answer.
const INITIAL: u64 = 1_000_000;
/// The least allowance for a late answer: about what an interrupt or a page fault costs the peer.
const LEAST_MARGIN: u64 = 40_000;
/// The delay that is put down to the hosts' own batching and not to a queue in the network.
const HOST_DELAY: u64 = 500_000;

const SETTLED: u32 = 16;

/// Times are in nanoseconds.
#[derive(Clone, Copy)]
pub(super) struct RoundTrip {
    smoothed: u64,
    deviation: u64,
    latest: u64,
    /// `u64::MAX` until the first sample.
    least: u64,
    samples: u32,
}

impl Default for RoundTrip {
    fn default() -> Self {
        Self { smoothed: INITIAL, deviation: 0, latest: INITIAL, least: u64::MAX, samples: 0 }
    }
}

impl RoundTrip {
    /// Returns whether this sample is the one that makes the estimate [settled](Self::is_settled).
    #[inline]
    pub fn sample(&mut self, sample: Duration) -> bool {
        let sample = sample.as_nanos() as u64;
        if self.least == u64::MAX {
            *self = Self { smoothed: sample, deviation: sample / 4, latest: sample, least: sample, samples: 1 };
            return false;
        }
        // A peer that was off its core says little about the path, so one sample moves the estimate only so far.
        self.latest = sample.min(4 * self.smoothed + HOST_DELAY);
        self.deviation = (3 * self.deviation + self.smoothed.abs_diff(self.latest)) / 4;
        self.smoothed = (7 * self.smoothed + self.latest) / 8;
        (self.least, self.samples) = (self.least.min(sample), self.samples.saturating_add(1));
        self.samples == SETTLED
    }

    /// The first answers wait for the peer to learn our address, so until then the path may be quicker than it seems.
    pub fn is_settled(&self) -> bool {
        self.samples >= SETTLED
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
