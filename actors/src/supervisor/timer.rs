//! A vfrag's two timers, of which one runs at a time.

use std::time::Duration;

use crate::Time;
use crate::settings::Settings;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// The Transport has not finished sending.
    Watchdog,
    /// The peer has not answered.
    Ack,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Timer {
    pub kind: Kind,
    pub deadline: Time,
    period: Duration,
    expiries: u32,
}

impl Timer {
    /// For a vfrag that waits for room on its path.
    pub const STOPPED: Self = Self { kind: Kind::Ack, deadline: Time::NEVER, period: Duration::ZERO, expiries: 0 };

    pub fn start(kind: Kind, period: Duration, now: Time) -> Self {
        Self { kind, deadline: now + period, period, expiries: 0 }
    }

    /// Backs off, and returns whether the timer has used up its tries. It then keeps its period.
    pub fn expire(&mut self, settings: &Settings, now: Time) -> bool {
        self.expiries += 1;
        let tries = if self.kind == Kind::Watchdog { settings.watchdog_retries } else { settings.ack_retries };
        if self.expiries < tries {
            self.period = self.period.saturating_mul(settings.timer_multiplier);
        }
        self.deadline = now + self.period;
        self.expiries >= tries
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timer_backs_off_by_the_multiplier_until_its_tries_are_used() {
        let settings = Settings { timer_multiplier: 3, ack_retries: 3, watchdog_retries: 1, ..Settings::default() };
        let mut timer = Timer::start(Kind::Ack, Duration::from_nanos(10), Time(0));
        let expiries: Vec<_> = (0..4).map(|_| (timer.deadline.0, timer.expire(&settings, timer.deadline))).collect();
        assert_eq!(expiries, [(10, false), (40, false), (130, true), (220, true)]);
        assert!(Timer::start(Kind::Watchdog, Duration::from_nanos(10), Time(0)).expire(&settings, Time(10)));
    }
}
