//! A whole job on one thread and a virtual clock, under faults that follow from one seed.
//!
//! The ranks run the real actors and the real protocol; only the network, the launcher and time are simulated.
//!
//! ```
//! use std::time::Duration;
//! use twinrail::simulation::Fault;
//! use twinrail::{Comm, Job};
//!
//! let job = Job::builder().ranks(2).seed(7).fault(Fault::loss(0.05));
//! let job = job.fault(Fault::cut().rail(0).after(Duration::from_micros(500)));
//! let report = job.run(|world: Comm| async move {
//!     let send = world.send(1 - world.rank(), 0, vec![world.rank(); 1_000_000]);
//!     let (values, _) = world.recv::<usize>(1 - world.rank(), 0).await?;
//!     send.await.map(|_| values[999_999])
//! });
//! assert!(report.network.lost > 0 && report.stats[0].failovers() > 0);
//! assert_eq!(report.into_result()?, [1, 0]);
//! # Ok::<_, twinrail::Error>(())
//! ```

mod engine;
mod fault;
mod launcher;
mod rank;

use std::cell::RefCell;
use std::fmt::{self, Debug};
use std::panic;
use std::time::Duration;

use engine::Engine;
pub use fault::Fault;
use futures::FutureExt;
pub use rank::now;
pub(crate) use rank::{forbid_blocking, forbid_spinning};
pub use twinrail_transports::simulated::{Counts, Datagram, Nic};

use crate::job::{cause_of_failure, live, panic_message};
use crate::stats::Stats;
use crate::{Comm, Error, ErrorKind, JobBuilder, Settings};

/// The most hosts that have an address in a rail's subnet, and the most ranks that have a port on one host.
const MOST_HOSTS: usize = 65_534;

impl JobBuilder {
    /// Simulates the job, with this seed.
    pub fn seed(self, seed: u64) -> Simulation {
        self.simulated().seed(seed)
    }

    /// Simulates the job, with this fault.
    pub fn fault(self, fault: Fault) -> Simulation {
        self.simulated().fault(fault)
    }

    /// Simulates the job. Unless it is given a seed, it picks one and prints it.
    pub fn simulated(self) -> Simulation {
        let (faults, time_limit) = (Vec::new(), Duration::from_hours(24));
        Simulation { job: self, seed: None, hosts: None, rails: 2, nics: Box::new(|_| {}), faults, time_limit }
    }
}

/// A job that is to be simulated. It comes from [`Job::builder`](crate::Job::builder).
#[must_use]
pub struct Simulation {
    job: JobBuilder,
    seed: Option<u64>,
    hosts: Option<usize>,
    rails: u8,
    nics: Box<dyn Fn(&mut Nic) + Send>,
    faults: Vec<Fault>,
    time_limit: Duration,
}

impl Simulation {
    /// The number of ranks.
    pub fn ranks(self, ranks: usize) -> Self {
        Self { job: self.job.ranks(ranks), ..self }
    }

    /// Takes these settings instead of the environment's.
    pub fn settings(self, settings: Settings) -> Self {
        Self { job: self.job.settings(settings), ..self }
    }

    /// Lets the other ranks carry on when one fails.
    pub fn keep_going(self) -> Self {
        Self { job: self.job.keep_going(), ..self }
    }

    /// Decides every fault of chance, and the order in which ranks run.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Deals the ranks to this many hosts in turn, instead of one each. The ranks of a host share memory.
    pub fn hosts(self, hosts: usize) -> Self {
        Self { hosts: Some(hosts), ..self }
    }

    /// Gives each host this many NICs instead of two. They are named `rail0`, `rail1` and so on.
    pub fn rails(self, rails: u8) -> Self {
        Self { rails, ..self }
    }

    /// Changes the address, MTU or socket buffer of each NIC.
    pub fn nics(self, change: impl Fn(&mut Nic) + Send + 'static) -> Self {
        Self { nics: Box::new(change), ..self }
    }

    /// Adds a fault.
    pub fn fault(self, fault: Fault) -> Self {
        self.faults([fault])
    }

    /// Adds several.
    pub fn faults(mut self, faults: impl IntoIterator<Item = Fault>) -> Self {
        self.faults.extend(faults);
        self
    }

    /// Shows `watcher` every packet as it is sent.
    pub fn watch(self, watcher: impl Fn(Datagram<'_>) + Send + Sync + 'static) -> Self {
        self.fault(Fault::reordering(0.0).only(move |packet| (watcher(packet), false).1))
    }

    /// Fails the job after this much virtual time, instead of after a day.
    pub fn time_limit(self, time_limit: Duration) -> Self {
        Self { time_limit, ..self }
    }

    /// Runs the ranks to their ends on this thread. A rank's panic is resumed here, with the rank and the seed.
    ///
    /// A rank must wait only for Twinrail's requests and for other ranks. [`Comm::sleep`] is its timer.
    pub fn run<F, Fut, T, E>(self, rank: F) -> Report<T, E>
    where
        F: FnOnce(Comm) -> Fut + Clone,
        Fut: Future<Output = Result<T, E>>,
        E: From<Error> + Debug,
    {
        let seed = self.seed.unwrap_or_else(|| {
            let seed = fastrand::u32(..).into();
            eprintln!("simulating with seed {seed}; `.seed({seed})` repeats this run");
            seed
        });
        let (endings, panicked) = (RefCell::new(Vec::new()), RefCell::new(None));
        let life = |world: Comm| {
            let (place, rank, endings, panicked) = (world.rank(), rank.clone(), &endings, &panicked);
            let ended = move |ending| {
                let cause = cause_of_failure(&ending);
                match ending {
                    Ok(outcome) => endings.borrow_mut().push((place, outcome)),
                    Err(panic) => _ = panicked.borrow_mut().get_or_insert((place, panic)),
                }
                cause
            };
            live(world.clone(), async move { rank(world).await }).map(ended).boxed_local()
        };
        let (network, elapsed, stats, first_failure) = Default::default();
        let mut report = Report { outcomes: Vec::new(), first_failure, stats, network, elapsed, seed };
        let deaths = match Engine::new(self, seed, &life) {
            Ok(engine) => engine.run(&mut report),
            Err(error) => return Report { outcomes: vec![Err(error.into())], first_failure: Some(0), ..report },
        };
        if let Some((rank, panic)) = panicked.take() {
            let message = format!("rank {rank} panicked with seed {seed}: {}", panic_message(&*panic));
            eprintln!("{message}");
            panic::resume_unwind(Box::new(message));
        }
        let mut endings = endings.take();
        endings.extend(deaths.into_iter().map(|(rank, kind)| (rank, Err(Error::from(kind).into()))));
        endings.sort_by_key(|&(rank, _)| rank);
        Report { outcomes: endings.into_iter().map(|(_, outcome)| outcome).collect(), ..report }
    }

    /// The number of hosts, if the job makes sense.
    fn check(&self, ranks: usize) -> Result<usize, ErrorKind> {
        let hosts = self.hosts.unwrap_or(ranks).min(ranks);
        let objection = |fault: &Fault| Some(format!("the fault `{fault:?}`: {}", fault.objection(ranks, self.rails)?));
        let problem = match self.faults.iter().find_map(objection) {
            Some(problem) => problem,
            None if !(1..=MOST_HOSTS).contains(&hosts) || ranks.div_ceil(hosts) > MOST_HOSTS => {
                format!("a simulation has from 1 to {MOST_HOSTS} hosts, each with at most that many ranks")
            }
            None if self.rails == 0 => "a simulation needs at least one rail".into(),
            None => return Ok(hosts),
        };
        Err(ErrorKind::InvalidArgument(problem.into()))
    }
}

impl Debug for Simulation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Simulation");
        fields.field("job", &self.job).field("seed", &self.seed).field("hosts", &self.hosts);
        fields.field("rails", &self.rails).field("faults", &self.faults).finish_non_exhaustive()
    }
}

/// How a simulated job went.
#[derive(Debug)]
#[must_use]
#[non_exhaustive]
pub struct Report<T, E> {
    /// One for each rank, in rank order. A killed rank's is `PeerFailed`, of itself. A job that makes no sense has one
    /// outcome, which says why.
    pub outcomes: Vec<Result<T, E>>,
    /// The rank that failed first.
    pub first_failure: Option<usize>,
    /// Each rank's counters when it ended.
    pub stats: Vec<Stats>,
    /// What the faults did.
    pub network: Counts,
    /// The virtual time that the job took.
    pub elapsed: Duration,
    /// The seed that repeats the run.
    pub seed: u64,
}

impl<T, E> Report<T, E> {
    /// The failure that came first, or else every rank's value.
    pub fn into_result(self) -> Result<Vec<T>, E> {
        crate::Report { outcomes: self.outcomes, first_failure: self.first_failure }.into_result()
    }
}
