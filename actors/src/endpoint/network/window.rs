//! Congestion control: how many bytes a path may have in flight, and how fast it delivers them.

use std::time::Duration;

use crate::Time;

const INITIAL: usize = 64 << 10;
/// Loss below this share, with no queue, is taken for damage and not for congestion.
const SPARSE: f32 = 0.06;
/// The packets over which loss is averaged.
const LOSS_MEMORY: f32 = 512.0;
/// The busy time over which the rate is averaged, and the idle time after which it is measured afresh.
const RATE_MEMORY: Duration = Duration::from_millis(20);
const RATE_LIFE: Duration = Duration::from_millis(200);

pub(super) struct Window {
    size: usize,
    /// Our share of the receiver's socket buffer.
    pub share: usize,
    /// It doubles each round trip until the first loss.
    starting: bool,
    /// The last cut, and the state before it.
    cut_at: Time,
    before_cut: Option<(usize, bool)>,
    packets: f32,
    losses: f32,
}

impl Default for Window {
    fn default() -> Self {
        let cut_at = Time::default();
        Self { size: INITIAL, share: INITIAL, starting: true, cut_at, before_cut: None, packets: 0.0, losses: 0.0 }
    }
}

impl Window {
    #[inline]
    pub fn limit(&self) -> usize {
        self.size.min(self.share)
    }

    /// `packets` of `bytes` in all were acknowledged, out of `in_flight`.
    #[inline]
    pub fn grow(&mut self, packets: u32, bytes: usize, in_flight: usize, mtu: usize, queueing: bool) {
        self.count(packets, 0);
        if 2 * (in_flight + mtu) >= self.size && self.size < self.share {
            self.size += match (self.starting, queueing) {
                (true, _) => bytes,
                (false, false) => (bytes / 8).max(mtu * bytes / self.size),
                (false, true) => (mtu * bytes).div_ceil(self.size),
            };
        }
    }

    /// `packets` that were sent at `sent` are lost. Only the first loss of a round trip cuts the window.
    pub fn shrink(&mut self, packets: u32, sent: Time, mtu: usize, queueing: bool, now: Time) {
        self.count(packets, packets);
        if sent >= self.cut_at {
            (self.cut_at, self.before_cut) = (now, Some((self.size, self.starting)));
            let kept = if queueing || self.loss() > SPARSE { 0.7 } else { 15.0 / 16.0 };
            (self.size, self.starting) = (((self.limit() as f32 * kept) as usize).max(2 * mtu), false);
        }
    }

    /// `packets` that were given up have arrived after all.
    pub fn undo(&mut self, packets: u32) {
        self.losses = (self.losses - packets as f32).max(0.0);
        if let Some((size, starting)) = self.before_cut.take() {
            (self.size, self.starting) = (self.size.max(size), starting);
        }
    }

    #[inline]
    fn count(&mut self, packets: u32, lost: u32) {
        (self.packets, self.losses) = (self.packets + packets as f32, self.losses + lost as f32);
        if self.packets > LOSS_MEMORY {
            (self.packets, self.losses) = (self.packets / 2.0, self.losses / 2.0);
        }
    }

    /// The share of recent packets that was lost. While there have been few, the others count as delivered.
    pub fn loss(&self) -> f32 {
        self.losses / self.packets.max(LOSS_MEMORY / 8.0)
    }
}

/// The bytes that a path has delivered lately, and the time for which it had bulk in flight.
#[derive(Default)]
pub(super) struct Rate {
    bytes: f64,
    busy: Duration,
    counted_to: Time,
}

impl Rate {
    /// `bytes` that were sent at `sent` have been acknowledged.
    pub fn record(&mut self, bytes: usize, sent: Time, now: Time) {
        if sent - self.counted_to > RATE_LIFE {
            *self = Self::default();
        }
        self.busy += now - sent.max(self.counted_to);
        (self.bytes, self.counted_to) = (self.bytes + bytes as f64, now);
        if self.busy > 2 * RATE_MEMORY {
            (self.bytes, self.busy) = (self.bytes / 2.0, self.busy / 2);
        }
    }

    /// Bytes per second, if they were measured lately.
    pub fn get(&self, now: Time) -> Option<f64> {
        (!self.busy.is_zero() && now - self.counted_to < RATE_LIFE).then(|| self.bytes / self.busy.as_secs_f64())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn roomy() -> Window {
        Window { size: 160_000, share: 1 << 30, ..Window::default() }
    }

    #[test]
    fn a_round_trip_has_one_cut_which_is_gentle_without_a_queue() {
        let mut window = roomy();
        window.shrink(1, Time(1), 1000, false, Time(10));
        window.shrink(1, Time(9), 1000, false, Time(11));
        assert_eq!(window.limit(), 150_000);
        window.shrink(1, Time(12), 1000, true, Time(20));
        assert_eq!(window.limit(), 105_000);
    }

    #[test]
    fn dense_loss_cuts_deeply_and_a_spurious_cut_is_undone() {
        let mut window = roomy();
        window.shrink(30, Time(1), 1000, false, Time(10));
        assert_eq!(window.limit(), 112_000);
        window.undo(30);
        assert_eq!((window.limit(), window.loss()), (160_000, 0.0));
    }

    #[test]
    fn a_window_that_is_not_used_does_not_grow() {
        let mut window = roomy();
        window.grow(1, 1000, 1000, 1000, false);
        assert_eq!(window.limit(), 160_000);
        window.grow(1, 1000, 160_000, 1000, false);
        assert_eq!(window.limit(), 161_000);
    }
}
