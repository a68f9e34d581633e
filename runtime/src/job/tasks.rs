//! A job whose ranks are tasks of this process.

use std::fmt::Debug;
use std::sync::{Arc, OnceLock, Weak, mpsc};
use std::time::Duration;

use actix_rt::{Arbiter, System};
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures::future::{self, BoxFuture};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::task::JoinSet;
use twinrail_actors::{Clock, ErrorKind, Failure, Identity, Node, Notice};
use twinrail_transports::Medium;
use twinrail_transports::in_process::Inboxes;

use super::{Ending, cause_of_failure, crew, live, resume_panic};
use crate::driver::{Driver, Mode, Overseer, Role};
use crate::observe::{self, Habitat};
use crate::{Comm, Error, Result, Settings};

/// How each rank of a job ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct Report<T, E> {
    /// One for each rank, in rank order.
    pub outcomes: Vec<Result<T, E>>,
    /// The rank that failed first.
    pub first_failure: Option<usize>,
}

impl<T, E> Report<T, E> {
    /// The failure that came first, or else every rank's value.
    pub fn into_result(mut self) -> Result<Vec<T>, E> {
        if let Some(rank) = self.first_failure {
            self.outcomes.swap(0, rank);
        }
        self.outcomes.into_iter().collect()
    }
}

/// How long a job's caller waits once a rank has failed and the others do not keep going.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Until {
    /// No longer: the others may be computing.
    FirstFailure,
    AllEnd,
}

/// What the ranks share. The job keeps their nodes, so that a finished rank still answers the others.
struct Ranks {
    drivers: OnceLock<Vec<Weak<Driver>>>,
    /// Whether the job is the whole program, so that an abort ends the process.
    owns_process: bool,
}

impl Ranks {
    fn each(&self, act: impl Fn(&mut Node)) {
        let drivers = self.drivers.get().into_iter().flatten().filter_map(Weak::upgrade);
        drivers.for_each(|driver| act(&mut driver.enter(Role::Passive)));
    }
}

impl Overseer for Ranks {
    /// Tasks need no cards, and never fall silent.
    fn notice(&self, _: Notice) {}

    fn abort(&self, rank: usize, code: i32) {
        let kind = ErrorKind::Aborted { rank, code };
        if self.owns_process {
            eprintln!("{kind}");
            std::process::exit(code);
        }
        self.each(|node| node.fail(kind.clone()));
    }

    fn finish(&self) -> BoxFuture<'_, Result<(), ErrorKind>> {
        future::ok(()).boxed()
    }
}

struct TaskJob {
    worlds: Vec<Comm>,
    ranks: Arc<Ranks>,
    keep_going: bool,
}

/// The requests that are still pending hold their nodes, and the nodes hold the wakers of those in the background.
impl Drop for TaskJob {
    fn drop(&mut self) {
        self.worlds[0].observe_end();
        self.ranks.each(|node| node.fail(ErrorKind::Finalized));
    }
}

/// Makes the world of one rank.
type Maker = Arc<dyn Fn(u32) -> Comm + Send + Sync>;

fn maker(settings: &Arc<Settings>, ranks: &Arc<Ranks>, threads: usize) -> Result<Maker> {
    let (settings, ranks, size) = (settings.clone(), ranks.clone(), settings.ranks);
    let driver = move |rank, medium: Box<dyn Medium>, mode| {
        let identity = Identity { rank, size, job: 0, key: [0; 16], host: String::new(), one_host: true };
        Driver::new(Node::new(identity, settings.clone(), Clock::Real, vec![medium]), mode, ranks.clone())
    };
    #[cfg(target_os = "linux")]
    if crew::has_a_thread_each(size as usize, threads) {
        let doors = twinrail_transports::shared_memory::Threads::new(threads);
        let doors = doors.map_err(|error| ErrorKind::Broken(format!("cannot start the ranks: {error}").into()))?;
        return Ok(Arc::new(move |rank| {
            let driver = driver(rank, Box::new(doors.medium(rank)), Mode::Thread);
            doors.set_bell(rank, driver.bell());
            Comm::world(driver)
        }));
    }
    let inboxes = Inboxes::new(size as usize);
    Ok(Arc::new(move |rank| {
        let driver = driver(rank, Box::new(inboxes.medium(rank)), Mode::Task { inboxes: inboxes.clone(), threads });
        inboxes.set_bell(rank, driver.bell());
        Comm::world(driver)
    }))
}

/// Each of the `arbiters`, if there are any, makes its own ranks. Their memory then shares no cache line with another's.
fn worlds(settings: &Arc<Settings>, owns_process: bool, arbiters: &[Arbiter]) -> Result<(Vec<Comm>, Arc<Ranks>)> {
    let (size, ranks) = (settings.ranks as usize, Arc::new(Ranks { drivers: OnceLock::new(), owns_process }));
    let make = maker(settings, &ranks, arbiters.len().max(1))?;
    let order = |(thread, arbiter): (usize, &Arbiter)| {
        let (make, own, (deliver, made)) =
            (make.clone(), crew::ranks_of(thread, arbiters.len(), size), mpsc::channel());
        arbiter.spawn_fn(move || own.for_each(|rank| _ = deliver.send(make(rank as u32))));
        made
    };
    let worlds: Vec<Comm> = match arbiters {
        [] => (0..settings.ranks).map(&*make).collect(),
        _ => Vec::from_iter(arbiters.iter().enumerate().map(order)).into_iter().flatten().collect(),
    };
    assert_eq!(worlds.len(), size, "a thread could not make its ranks");
    ranks.drivers.get_or_init(|| worlds.iter().map(|world| Arc::downgrade(world.driver())).collect());
    observe::start(&worlds, Habitat::Tasks)?;
    Ok((worlds, ranks))
}

/// A world of one rank, which is the whole program.
pub(super) fn alone(settings: Arc<Settings>) -> Result<Comm> {
    Ok(worlds(&settings, true, &[])?.0.remove(0))
}

/// Where ranks report how they ended.
type Endings<T, E> = UnboundedSender<(usize, Ending<T, E>)>;

async fn live_and_report<T, E: From<Error>>(world: Comm, body: impl Future<Output = Result<T, E>>, to: Endings<T, E>) {
    _ = to.unbounded_send((world.rank(), live(world, body).await));
}

impl TaskJob {
    /// With `arbiters` of its own, the job is the whole program.
    fn new(settings: &Arc<Settings>, arbiters: &[Arbiter]) -> Result<Self> {
        let (worlds, ranks) = worlds(settings, !arbiters.is_empty(), arbiters)?;
        Ok(Self { worlds, ranks, keep_going: settings.keep_going })
    }

    /// Collects the ranks' endings, and tells the others of each failure.
    async fn oversee<T, E: From<Error> + Debug>(
        self,
        mut endings: UnboundedReceiver<(usize, Ending<T, E>)>,
        until: Until,
    ) -> Report<T, E> {
        let mut outcomes: Vec<_> = self.worlds.iter().map(|_| None).collect();
        let (mut first_failure, mut first_panic) = (None, None);
        while let Some((rank, ending)) = endings.next().await {
            let failure = cause_of_failure(&ending).map(|cause| Failure { rank, cause: cause.into() });
            match ending {
                Ok(outcome) => outcomes[rank] = Some(outcome),
                Err(panic) if first_failure.is_none() && !self.keep_going => first_panic = Some((rank, panic)),
                Err(_) => {
                    outcomes[rank] = failure.clone().map(|failure| Err(Error::from(ErrorKind::from(failure)).into()))
                }
            }
            let Some(failure) = failure else { continue };
            let first = *first_failure.get_or_insert(rank) == rank;
            if self.keep_going {
                self.ranks.each(|node| node.peer_exited(failure.clone()));
            } else if first {
                self.ranks.each(|node| node.fail(failure.clone().into()));
                if until == Until::FirstFailure || first_panic.is_some() {
                    break;
                }
            }
        }
        if let Some((rank, panic)) = first_panic {
            resume_panic(rank, &*panic);
        }
        let unfinished = || Err(Error::from(ErrorKind::Cancelled).into());
        Report {
            outcomes: outcomes.into_iter().map(|outcome| outcome.unwrap_or_else(unfinished)).collect(),
            first_failure,
        }
    }
}

/// Runs the ranks on the caller's runtime. Dropping the future ends them.
pub(super) async fn spawn<F, Fut, T, E>(settings: Arc<Settings>, rank: F, until: Until) -> Result<Report<T, E>>
where
    F: FnOnce(Comm) -> Fut + Clone,
    Fut: Future<Output = Result<T, E>> + Send + 'static,
    T: Send + 'static,
    E: From<Error> + Debug + Send + 'static,
{
    let (job, (report, endings), mut tasks) = (TaskJob::new(&settings, &[])?, unbounded(), JoinSet::new());
    for world in &job.worlds {
        tasks.spawn(live_and_report(world.clone(), world.as_rank(|| rank.clone()(world.clone())), report.clone()));
    }
    drop((report, rank));
    Ok(job.oversee(endings, until).await)
}

/// Runs the ranks on one arbiter for each core. Neighbouring ranks share one, since they tend to talk most.
pub(super) fn run<F, Fut, E>(settings: Arc<Settings>, rank: F) -> Result<(), E>
where
    F: FnOnce(Comm) -> Fut + Clone + Send + 'static,
    Fut: Future<Output = Result<(), E>> + 'static,
    E: From<Error> + Debug + Send + 'static,
{
    let (system, size, keep_going) = (System::new(), settings.ranks as usize, settings.keep_going);
    let (threads, (report, endings)) = (crew::count(size), unbounded());
    let spin = if crew::has_a_thread_each(size, threads) { Duration::ZERO } else { settings.spin };
    let arbiters: Vec<_> = system.block_on(async { (0..threads).map(|_| Arbiter::new()).collect() });
    let report = TaskJob::new(&settings, &arbiters).map(|job| {
        for (thread, arbiter) in arbiters.iter().enumerate() {
            let worlds = job.worlds[crew::ranks_of(thread, threads, size)].to_vec();
            let (rank, report) = (rank.clone(), report.clone());
            let life = move |world: Comm| {
                let rank = rank.clone();
                live_and_report(world.clone(), async move { rank(world).await }, report.clone())
            };
            let lives = || worlds.into_iter().map(life).collect::<FuturesUnordered<_>>().count();
            arbiter.spawn_fn(move || drop(actix_rt::spawn(crew::work(lives(), spin))));
        }
        drop(report);
        system.block_on(job.oversee(endings, Until::FirstFailure))
    });
    arbiters.iter().for_each(|arbiter| _ = arbiter.stop());
    let report = report?;
    if keep_going && report.outcomes.iter().any(Result::is_ok) {
        return Ok(());
    }
    report.into_result().map(drop)
}
