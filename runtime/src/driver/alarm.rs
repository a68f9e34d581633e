//! The standby's timer on Linux. Any thread can move it without waking the standby, and it is exact.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

pub(super) struct Alarm(OwnedFd);

impl Alarm {
    pub fn new() -> io::Result<Self> {
        Ok(Self(timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC)?))
    }

    /// Rings after `span`, or never, instead of when it would have.
    pub fn set(&self, span: Option<Duration>) {
        // Zero switches the timer off.
        let span = span.map_or(Duration::ZERO, |span| span.max(Duration::from_nanos(1)));
        let time = Itimerspec { it_interval: Default::default(), it_value: span.try_into().expect("a span fits") };
        timerfd_settime(&self.0, TimerfdTimerFlags::empty(), &time).expect("the timer and its time are valid");
    }

    /// Calls `ring` each time that the alarm rings.
    pub async fn listen(&self, mut ring: impl FnMut()) -> io::Result<()> {
        // SAFETY: the descriptor is borrowed from `self`, which therefore outlives the registration.
        let readiness = unsafe { AsyncFd::register_with_interest(self.0.as_fd(), Interest::READABLE) }?;
        loop {
            readiness.readable().await?.clear_ready();
            ring();
        }
    }
}
