//! The time that state machines are handed: real, or a simulator's.

use std::ops::{Add, Sub};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

/// Nanoseconds since a [`Clock`] began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub u64);

impl Time {
    /// Later than every deadline.
    pub const NEVER: Self = Self(u64::MAX);
}

impl Add<Duration> for Time {
    type Output = Self;

    #[inline]
    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span.as_nanos().try_into().unwrap_or(u64::MAX)))
    }
}

impl Sub for Time {
    type Output = Duration;

    /// Zero if `earlier` is later.
    #[inline]
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

/// Where a node reads the time.
#[derive(Clone, Debug)]
pub enum Clock {
    /// The system's monotonic clock.
    Real,
    /// Nanoseconds that a simulator advances.
    Virtual(Arc<AtomicU64>),
}

impl Clock {
    /// The time now.
    #[inline]
    pub fn now(&self) -> Time {
        match self {
            Self::Real => Time(0) + EPOCH.elapsed(),
            Self::Virtual(nanos) => Time(nanos.load(Ordering::Relaxed)),
        }
    }
}
