//! Printing each rank's counters, at intervals and when it ends.

use std::io::{self, Write};
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use twinrail_actors::settings::StatsFormat;
use twinrail_actors::stats::Stats;
use twinrail_actors::{Clock, Time};

use super::{Drivers, Observation};
use crate::Settings;
use crate::driver::Driver;

pub(super) struct Printer {
    clock: Clock,
    start: Time,
    /// What is subtracted from the counters. `None` once they have been printed for the last time.
    baseline: Mutex<Option<Stats>>,
}

#[derive(Serialize)]
struct Line {
    rank: usize,
    seconds: f64,
    last: bool,
    #[serde(flatten)]
    stats: Stats,
}

impl Printer {
    pub fn new(settings: &Settings, clock: Clock) -> Option<Box<Self>> {
        let printer = || Self { start: clock.now(), clock, baseline: Mutex::new(Some(Stats::default())) };
        (settings.stats != StatsFormat::Off).then(|| Box::new(printer()))
    }

    pub fn print(&self, driver: &Driver, last: bool) {
        let (settings, mut baseline) = (&driver.settings, self.baseline.lock());
        let Some(earlier) = baseline.take() else { return };
        let totals = driver.inspect(|node| node.stats());
        let (rank, seconds, stats) =
            (driver.rank, (self.clock.now() - self.start).as_secs_f64(), totals.since(&earlier));
        *baseline = (!last).then_some(if settings.stats_differences { totals } else { earlier });
        let text = if settings.stats == StatsFormat::Json {
            serde_json::to_string(&Line { rank, seconds, last, stats }).expect("counters are plain data") + "\n"
        } else {
            let what = if settings.stats_differences { "differences" } else { "totals" };
            let when = if last { "at its end, " } else { "" };
            format!(
                "twinrail: rank {rank}'s {what} {when}after {seconds:.3} s\n  {}\n",
                stats.to_string().replace('\n', "\n  ")
            )
        };
        _ = io::stderr().write_all(text.as_bytes());
    }
}

pub(super) async fn print_every(interval: Duration, drivers: Drivers) {
    loop {
        tokio::time::sleep(interval).await;
        for driver in drivers.iter() {
            if let Some(Observation { counters: Some(printer), .. }) = driver.observation.get() {
                printer.print(&driver, false);
            }
        }
    }
}
