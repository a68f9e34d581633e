//! The longest packet that crosses a path, found by rounds of probes. Nothing relies on ICMP or on fragmentation.

use std::time::Duration;

use smallvec::SmallVec;

use crate::Time;

/// The MTUs that are tried below the NICs' own: jumbo frames, Ethernet, common tunnels, and the least of IPv6 and IPv4.
const RUNGS: [usize; 7] = [9000, 4000, 1500, 1450, 1400, 1280, 576];
/// The losses in a row, with no packet as long delivered, that put the MTU in doubt.
const STRIKES: u32 = 5;
/// The longest pause between rounds: while the path is unusable, and while it could only be better.
const URGENT_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub(super) struct Mtu {
    /// The longest UDP payload known to cross; 0 if none is.
    pub proven: usize,
    /// When the next round starts.
    pub due: Time,
    ceiling: usize,
    ip_headers: usize,
    rounds: u32,
    /// The running round's probes that are still out, and the longest that has crossed.
    outstanding: usize,
    best: usize,
    strikes: u32,
    longest_lost: usize,
}

impl Mtu {
    pub fn new(ceiling: usize, ipv4: bool) -> Self {
        let (due, ip_headers) = (Time::NEVER, if ipv4 { 28 } else { 48 });
        Self { proven: 0, due, ceiling, ip_headers, rounds: 0, outstanding: 0, best: 0, strikes: 0, longest_lost: 0 }
    }

    /// Forgets what was proven, and starts again at `due`.
    pub fn reset(&mut self, due: Time) {
        *self = Self { due, ip_headers: self.ip_headers, ..Self::new(self.ceiling, true) };
    }

    pub fn is_doubted(&self) -> bool {
        self.strikes >= STRIKES
    }

    /// Starts a round, and returns the lengths of its probes. The first round hopes for the best.
    pub fn start_round(&mut self) -> SmallVec<[usize; 8]> {
        let floor = if self.is_doubted() { 0 } else { self.proven };
        let lower = RUNGS.iter().map(|mtu| mtu - self.ip_headers).filter(|&len| floor < len && len < self.ceiling);
        let lens: SmallVec<_> = [self.ceiling].into_iter().chain(lower.filter(|_| self.rounds > 0)).collect();
        (self.outstanding, self.best, self.rounds, self.due) = (lens.len(), 0, self.rounds + 1, Time::NEVER);
        lens
    }

    /// A probe has crossed or is lost. Returns whether the MTU has shrunk.
    pub fn resolve(&mut self, len: usize, crossed: bool, now: Time) -> bool {
        if crossed {
            self.best = self.best.max(len);
            self.proven = self.proven.max(len);
        }
        self.outstanding -= 1;
        if self.outstanding > 0 {
            return false;
        }
        let shrunk = self.is_doubted() && (1..self.proven).contains(&self.best);
        if self.is_doubted() && self.best > 0 {
            (self.proven, self.strikes, self.rounds) = (self.best, 0, 1);
        }
        let urgent = self.proven == 0 || self.is_doubted();
        if urgent || self.proven < self.ceiling {
            let pause = Duration::from_micros(100) * (1 << (2 * self.rounds - 2).min(20));
            self.due = now + pause.min(if urgent { URGENT_PAUSE } else { LONGEST_PAUSE });
        }
        shrunk
    }

    /// Takes note of the longest packet that one ack delivered, and of the longest that it showed to be lost.
    #[inline]
    pub fn observe(&mut self, delivered: usize, lost: usize, now: Time) {
        if self.is_doubted() {
            return;
        }
        if delivered >= self.longest_lost {
            (self.strikes, self.longest_lost) = (0, 0);
        }
        if lost > delivered.max(RUNGS[RUNGS.len() - 1] - self.ip_headers) && lost <= self.proven {
            (self.strikes, self.longest_lost) = (self.strikes + 1, self.longest_lost.max(lost));
            // A running round may not cover the short lengths, so it must end first.
            if self.outstanding > 0 {
                self.strikes = self.strikes.min(STRIKES - 1);
            } else if self.is_doubted() {
                (self.due, self.rounds, self.longest_lost) = (now, 1, 0);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn round(mtu: &mut Mtu, real: usize) -> bool {
        assert_ne!(mtu.due, Time::NEVER);
        mtu.start_round().into_iter().filter(|&len| mtu.resolve(len, len <= real, Time(0))).count() > 0
    }

    #[test]
    fn it_finds_a_narrow_path_notices_it_shrink_and_grows_back() {
        let mut mtu = Mtu::new(8972, true);
        mtu.reset(Time(0));
        assert!(!round(&mut mtu, 1472) && !round(&mut mtu, 1472));
        assert_eq!(mtu.proven, 1472);
        (0..STRIKES).for_each(|_| mtu.observe(60, 1472, Time(0)));
        assert!(round(&mut mtu, 1300));
        assert_eq!(mtu.proven, 1252);
        assert!(!round(&mut mtu, 9000));
        assert_eq!((mtu.proven, mtu.due), (8972, Time::NEVER));
    }

    #[test]
    fn losses_among_delivered_packets_raise_no_doubt() {
        let mut mtu = Mtu::new(1472, true);
        mtu.reset(Time(0));
        round(&mut mtu, 1472);
        for _ in 0..100 {
            mtu.observe(0, 1472, Time(0));
            mtu.observe(1472, 1472, Time(0));
        }
        assert_eq!((mtu.proven, mtu.due), (1472, Time::NEVER));
    }
}
