//! Watching a job: its [`log`], its [`trace`], its [`hang`] reports and its [`counters`].
//!
//! A job calls [`start`] once its ranks exist, and from then on tells each rank's [`Observation`] how it fares.

mod channel;
mod counters;
pub(crate) mod hang;
mod log;
pub mod trace;

use std::future::poll_fn;
use std::sync::{Arc, Weak};

use futures::future::Either;
use tokio_util::sync::CancellationToken;
use tracing::Dispatch;
use twinrail_actors::settings::StatsFormat;
use twinrail_actors::{Clock, ErrorKind};

use crate::driver::{Driver, Standby};
use crate::launch::Membership;
use crate::{Comm, Settings};
use counters::Printer;
pub use log::LogFilter;
use trace::{Recorder, Recording};

/// How a job's ranks run.
#[derive(Clone, Copy)]
pub(crate) enum Habitat<'a> {
    /// As tasks of this process.
    Tasks,
    /// As processes, of which this is one. [`start`] must then be called on the standby.
    Process(&'a Membership),
    /// In this process, on a virtual clock. The simulator finds deadlocks itself, so nothing runs on the standby.
    Simulation(&'a Clock),
}

impl Habitat<'_> {
    fn clock(self) -> Clock {
        if let Self::Simulation(clock) = self { clock.clone() } else { Clock::Real }
    }
}

/// What is kept about one rank. Its [`Driver`] holds it.
pub(crate) struct Observation {
    job: Arc<Watch>,
    recorder: Option<Recorder>,
    counters: Option<Box<Printer>>,
}

/// What the ranks of one job in this process share.
pub(crate) struct Watch {
    drivers: Drivers,
    /// What the ranks' own code runs under, unless the program has a subscriber.
    subscriber: Option<Dispatch>,
    recording: Option<Recording>,
    /// Ends the duties on the standby.
    ended: CancellationToken,
}

/// A job's drivers in this process, which watching must not keep alive.
#[derive(Clone)]
struct Drivers(Arc<[Weak<Driver>]>);

impl Drivers {
    fn iter(&self) -> impl Iterator<Item = Arc<Driver>> {
        self.0.iter().filter_map(Weak::upgrade)
    }
}

/// Makes warnings, and what `TWINRAIL_LOG` asks for, show. A process calls this before it joins its job.
pub(crate) fn start_logging(settings: &Settings) -> Result<Option<LogFilter>, ErrorKind> {
    let filter = settings.log.as_deref().map(str::parse).transpose().map_err(|why| complain("log", why))?;
    log::install(filter.clone());
    Ok(filter)
}

fn complain(setting: &str, why: String) -> ErrorKind {
    ErrorKind::Settings(format!("{}: {why}", crate::settings::variable(setting)).into())
}

/// Begins to watch a job, given the world of each of its ranks in this process. No message may have been sent yet.
pub(crate) fn start(worlds: &[Comm], habitat: Habitat<'_>) -> Result<Arc<Watch>, ErrorKind> {
    let settings = worlds[0].settings();
    let filter = start_logging(settings)?;
    let recording = Recording::start(worlds, habitat).map_err(|why| complain("trace", why))?;
    let job = Arc::new(Watch {
        drivers: Drivers(worlds.iter().map(|world| Arc::downgrade(world.driver())).collect()),
        subscriber: (filter.is_some() || recording.is_some()).then(|| log::subscriber(filter, recording.is_some())),
        recording,
        ended: CancellationToken::new(),
    });
    for driver in worlds.iter().map(Comm::driver) {
        let recorder = job.recording.as_ref().map(|recording| driver.inspect(|node| recording.attach(node)));
        recorder.iter().filter(|_| worlds.len() == 1).for_each(Recorder::claim_other_spans);
        driver.observation.get_or_init(|| Observation {
            job: job.clone(),
            recorder,
            counters: Printer::new(settings, habitat.clock()),
        });
    }
    match habitat {
        Habitat::Tasks => job.attend(hang::watch_tasks(job.drivers.clone(), settings.hang_timeout)),
        Habitat::Process(member) => {
            job.attend(hang::watch_process(&worlds[0]));
            if job.recording.is_some() && !member.one_host {
                job.attend(trace::compare_clocks(&worlds[0]));
            }
        }
        Habitat::Simulation(_) => return Ok(job),
    }
    if settings.stats != StatsFormat::Off && !settings.stats_interval.is_zero() {
        job.attend(counters::print_every(settings.stats_interval, job.drivers.clone()));
    }
    Ok(job)
}

impl Watch {
    /// The job has ended in this process, however its ranks have fared.
    pub fn end(&self) {
        self.ended.cancel();
        self.drivers.iter().for_each(|driver| driver.stop_observing(false));
        self.recording.iter().for_each(Recording::job_ended);
    }

    fn attend(&self, duty: impl Future<Output = ()> + Send + 'static) {
        let duty = self.ended.clone().run_until_cancelled_owned(duty);
        Standby::get().runtime.spawn(async { _ = duty.await });
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.ended.cancel();
    }
}

impl Driver {
    /// Stops recording this rank and prints its counters, unless that has been done. It has `finished` or failed.
    pub(crate) fn stop_observing(&self, finished: bool) {
        if let Some(Observation { recorder, counters, .. }) = self.observation.get() {
            recorder.iter().for_each(|recorder| recorder.stop(finished));
            counters.iter().for_each(|printer| printer.print(self, true));
        }
    }
}

impl Comm {
    fn observation(&self) -> Option<&Observation> {
        self.driver().observation.get()
    }

    /// Runs some of this rank's own code, so that its spans and events are known to be this rank's.
    pub(crate) fn as_rank<T>(&self, code: impl FnOnce() -> T) -> T {
        let Some(Observation { job, recorder, .. }) = self.observation() else { return code() };
        let code = || match recorder {
            Some(recorder) => recorder.claim_spans(code),
            None => code(),
        };
        match job.subscriber.as_ref().filter(|_| !twinrail_actors::log::has_subscriber()) {
            Some(subscriber) => tracing::dispatcher::with_default(subscriber, code),
            None => code(),
        }
    }

    /// Makes a future run [`as_rank`](Self::as_rank).
    pub(crate) fn observed<F: Future>(&self, future: F) -> impl Future<Output = F::Output> + use<F> {
        if self.observation().is_none_or(|observation| observation.job.subscriber.is_none()) {
            return Either::Left(future);
        }
        let (world, mut future) = (self.clone(), Box::pin(future));
        Either::Right(poll_fn(move |cx| world.as_rank(|| future.as_mut().poll(cx))))
    }

    /// This rank has drained, and the others can still reach it.
    pub(crate) async fn observe_finish(&self) {
        let Some(observation) = self.observation() else { return };
        self.driver().stop_observing(true);
        if let Some(recording) = &observation.job.recording {
            Box::pin(recording.rank_finished(self)).await;
        }
    }

    /// See [`Watch::end`].
    pub(crate) fn observe_end(&self) {
        if let Some(observation) = self.observation() {
            observation.job.end();
        }
    }
}

/// "rank 3" or "ranks 1, 4-7", from ranks in ascending order.
pub fn name_ranks(ranks: impl IntoIterator<Item = u32>) -> String {
    const MAX_RUNS: usize = 32;
    let ranks = Vec::from_iter(ranks);
    let mut runs = ranks.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    let named = runs.by_ref().take(MAX_RUNS).collect::<Vec<_>>().join(", ");
    let more = if runs.next().is_some() { format!(" and more ({} in all)", ranks.len()) } else { String::new() };
    format!("rank{} {named}{more}", if ranks.len() == 1 { "" } else { "s" })
}
