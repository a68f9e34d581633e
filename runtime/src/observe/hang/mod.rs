//! Hang reports: one for the whole job, saying who waits for whom.
//!
//! The standby looks at each node a few times per timeout, so waiting costs an operation nothing. The ranks of a task
//! job are all at hand; processes `gather` their `snapshot`s at one rank, which writes the `report`.

mod gather;
mod graph;
mod report;
mod snapshot;
#[cfg(test)]
mod tests;

use std::future::pending;
use std::io::{self, Write};
use std::time::Duration;

pub(super) use gather::watch_process;
pub(crate) use report::report;
use serde::{Deserialize, Serialize};
pub(crate) use snapshot::Snapshot;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{Interval, MissedTickBehavior, interval};
use twinrail_actors::Node;

use super::Drivers;

/// The looks in one timeout. Counting them, instead of reading the clock, excuses time when the job was suspended.
const LOOKS: u8 = 8;

/// Why there is a report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Reason {
    Signal,
    Overdue,
}

/// What prompts a watch.
struct Prompts {
    signal: Option<Signal>,
    looks: Option<Interval>,
}

impl Prompts {
    fn new(timeout: Duration) -> Self {
        let looks = (!timeout.is_zero()).then(|| {
            let mut looks = interval((timeout / LOOKS.into()).max(Duration::from_millis(1)));
            looks.set_missed_tick_behavior(MissedTickBehavior::Delay);
            looks.reset();
            looks
        });
        Self { signal: signal(SignalKind::user_defined1()).ok(), looks }
    }

    /// The next reason that there may be for a report. It is cancel-safe.
    async fn next(&mut self) -> Reason {
        tokio::select! {
            Some(()) = async { self.signal.as_mut()?.recv().await } => Reason::Signal,
            Some(_) = async { Some(self.looks.as_mut()?.tick().await) } => Reason::Overdue,
            else => pending().await,
        }
    }
}

pub(super) async fn watch_tasks(drivers: Drivers, timeout: Duration) {
    let mut prompts = Prompts::new(timeout);
    loop {
        let reason = prompts.next().await;
        let oldest = || drivers.iter().map(|driver| driver.inspect(Node::age_waits)).max();
        if reason == Reason::Signal || oldest() > Some(LOOKS) {
            let snapshot = |node: &mut Node| {
                (reason == Reason::Overdue).then(|| node.excuse_waits());
                Snapshot::of(node)
            };
            let snapshots: Vec<_> = drivers.iter().map(|driver| driver.inspect(snapshot)).collect();
            announce(reason, timeout, &report(drivers.0.len(), &snapshots));
        }
    }
}

/// Gives a report to the program's subscriber if that would show it, and else to standard error.
fn announce(reason: Reason, timeout: Duration, report: &str) {
    let headline = match reason {
        Reason::Signal => "the state of the job, as SIGUSR1 asked".into(),
        Reason::Overdue => {
            format!("an operation has waited for over {timeout:?} (TWINRAIL_HANG_TIMEOUT); the job goes on")
        }
    };
    if twinrail_actors::log::has_subscriber() && tracing::event_enabled!(target: "twinrail::hang", tracing::Level::WARN)
    {
        tracing::warn!(target: "twinrail::hang", "{headline}\n{report}");
    } else {
        // Not `eprint!`, whose text `cargo test` would hold back until the hung test had ended.
        _ = io::stderr().write_all(format!("twinrail: {headline}\n{report}\n").as_bytes());
    }
}
