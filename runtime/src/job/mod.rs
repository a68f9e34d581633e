//! Starting ranks, and ending them.

mod crew;
mod ending;
mod media;
mod process;
mod tasks;

use std::any::Any;
use std::fmt::Debug;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

pub(crate) use crew::first_rank;
use futures::FutureExt;
pub(crate) use process::exit_failure;
pub use tasks::Report;
pub(crate) use twinrail_actors::panic_message;

use crate::{Comm, Error, ErrorKind, Result, Settings, launch, settings};

/// Runs a program's ranks, and returns when they have ended. Call it from a `main` that is not async.
///
/// Under a launcher, this process is one rank. Alone, it runs `TWINRAIL_RANKS` ranks (by default one for each core) as
/// tasks, spread over the cores. Each rank runs in an actix system, so tokio and actix both work inside it, and is
/// finalized when it returns. The first rank to fail or panic ends the job, and its error or panic is this call's.
pub fn run<F, Fut, E>(rank: F) -> Result<(), E>
where
    F: FnOnce(Comm) -> Fut + Clone + Send + 'static,
    Fut: Future<Output = Result<(), E>> + 'static,
    E: From<Error> + Debug + Send + 'static,
{
    Job::builder().run(rank)
}

/// Runs `ranks` ranks as tasks on the caller's tokio or actix runtime, and returns their results in rank order.
///
/// The first rank to fail ends the job with its error. A rank's panic is resumed here, with the rank in its message.
///
/// ```
/// # #[tokio::main] async fn main() -> twinrail::Result<()> {
/// let heard = twinrail::spawn(2, |world| async move {
///     world.send(1 - world.rank(), 0, [world.rank()]).await?;
///     Ok::<_, twinrail::Error>(world.recv::<usize>(twinrail::Any, 0).await?.0[0])
/// });
/// assert_eq!(heard.await?, [1, 0]);
/// # Ok(()) }
/// ```
pub async fn spawn<F, Fut, T, E>(ranks: usize, rank: F) -> Result<Vec<T>, E>
where
    F: FnOnce(Comm) -> Fut + Clone,
    Fut: Future<Output = Result<T, E>> + Send + 'static,
    T: Send + 'static,
    E: From<Error> + Debug + Send + 'static,
{
    let settings = Job::builder().ranks(ranks).resolve()?;
    tasks::spawn(settings, rank, tasks::Until::FirstFailure).await?.into_result()
}

/// Joins the job that a launcher started, for a program that owns `main`. Without a launcher, the world has one rank.
///
/// The program must end with [`Comm::finalize`]; a rank that exits without it has failed.
pub async fn init() -> Result<Comm> {
    Job::builder().init().await
}

/// A job whose settings are given in code.
#[derive(Debug)]
pub struct Job;

impl Job {
    /// Starts with the settings of the environment.
    pub fn builder() -> JobBuilder {
        JobBuilder::default()
    }
}

/// See [`Job`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct JobBuilder {
    ranks: Option<usize>,
    settings: Option<Settings>,
    keep_going: bool,
}

impl JobBuilder {
    /// The number of ranks, unless a launcher decides it.
    pub fn ranks(self, ranks: usize) -> Self {
        Self { ranks: Some(ranks), ..self }
    }

    /// Takes these settings instead of the environment's. [`settings::load`] gives those, to start from.
    pub fn settings(self, settings: Settings) -> Self {
        Self { settings: Some(settings), ..self }
    }

    /// Lets the other tasks carry on when one fails. Their operations with it return `PeerFailed`.
    pub fn keep_going(self) -> Self {
        Self { keep_going: true, ..self }
    }

    /// The settings, checked, with the number of ranks filled in.
    pub(crate) fn resolve(self) -> Result<Arc<Settings>> {
        let mut settings = self.settings.map_or_else(settings::load, Ok)?;
        settings.keep_going |= self.keep_going;
        settings.ranks = match (self.ranks, settings.ranks) {
            (Some(0), _) => return Err(ErrorKind::InvalidArgument("a job needs at least one rank".into()).into()),
            (Some(ranks), _) => ranks.try_into().unwrap_or(u32::MAX),
            (None, 0) => crew::cores() as u32,
            (None, ranks) => ranks,
        };
        settings.check().map_err(|why| ErrorKind::Settings(why.into()))?;
        Ok(Arc::new(settings))
    }

    /// As [`run`].
    pub fn run<F, Fut, E>(self, rank: F) -> Result<(), E>
    where
        F: FnOnce(Comm) -> Fut + Clone + Send + 'static,
        Fut: Future<Output = Result<(), E>> + 'static,
        E: From<Error> + Debug + Send + 'static,
    {
        let settings = self.resolve()?;
        match launch::detect().map_err(Error::from)? {
            Some(launcher) => process::run(launcher, settings, rank),
            None => tasks::run(settings, rank),
        }
    }

    /// As [`spawn`], but waits for every rank and gives each one's outcome.
    pub async fn spawn<F, Fut, T, E>(self, rank: F) -> Result<Report<T, E>>
    where
        F: FnOnce(Comm) -> Fut + Clone,
        Fut: Future<Output = Result<T, E>> + Send + 'static,
        T: Send + 'static,
        E: From<Error> + Debug + Send + 'static,
    {
        tasks::spawn(self.resolve()?, rank, tasks::Until::AllEnd).await
    }

    /// As [`init`].
    pub async fn init(self) -> Result<Comm> {
        match launch::detect()? {
            Some(launcher) => Ok(process::join(launcher, self.resolve()?).await?.0),
            None => tasks::alone(self.ranks(1).resolve()?),
        }
    }
}

/// How a rank's function ended: with its result, or with a panic.
pub(crate) type Ending<T, E> = std::thread::Result<Result<T, E>>;

/// Runs a rank's function, and finalizes the rank if that succeeds.
pub(crate) async fn live<T, E: From<Error>>(world: Comm, body: impl Future<Output = Result<T, E>>) -> Ending<T, E> {
    let life = async move {
        let value = world.observed(body).await?;
        Box::pin(world.finalize()).await?;
        Ok(value)
    };
    AssertUnwindSafe(life).catch_unwind().await
}

/// What the other ranks are told of one that failed.
pub(crate) fn cause_of_failure<T, E: Debug>(ending: &Ending<T, E>) -> Option<String> {
    match ending {
        Ok(Ok(_)) => None,
        Ok(Err(error)) => {
            // anyhow appends a backtrace, which would bury the other ranks' own errors.
            let text = format!("it returned an error: {error:?}");
            text.split("\n\nStack backtrace:").next().map(Into::into)
        }
        Err(panic) => Some(format!("it panicked: {}", panic_message(&**panic))),
    }
}

/// Passes a rank's panic on to whoever started the job. The panic's own message does not say which rank it was.
pub(crate) fn resume_panic(rank: usize, panic: &(dyn Any + Send)) -> ! {
    let message = format!("rank {rank} panicked: {}", panic_message(panic));
    eprintln!("{message}");
    panic::resume_unwind(Box::new(message))
}
