//! Recognising a launcher by the environment that it leaves.

use std::ffi::OsString;
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use tokio::net::UnixStream;
use tokio_util::codec::Framed;

use super::error::{LaunchError, launch_error};
use super::link::{Link, Patience};
use super::meet::{self, Meeting, Place};
use super::noise::JobKey;
use super::protocol::{Codec, MAX_FRAME};
use super::variable::{JOB_KEY, JOB_KEY_FILE, LAUNCHER, LOCAL_SIZE, MEET, NO_LAUNCHER, RANK, SIZE};
use super::{MAX_PROCESSES, Session, pmi};

/// A recorded handshake lets anyone test guesses at the key, so it must not be short.
const MIN_KEY: usize = 16;

/// The variables in which one kind of launcher numbers its processes.
struct Dialect {
    rank: &'static str,
    /// The first of these that is set counts.
    size: &'static [&'static str],
    /// Variables that count the ranks on this host.
    local_size: &'static [&'static str],
    /// Another way for this launcher's users to go, as the start of a sentence that offers a meeting address.
    advice: &'static str,
}

const OWN: Dialect = Dialect { rank: RANK, size: &[SIZE], local_size: &[LOCAL_SIZE], advice: "" };
const PMI: Dialect = Dialect { rank: "PMI_RANK", size: &["PMI_SIZE"], local_size: &["MPI_LOCALNRANKS"], advice: "" };
/// `RANK` alone is too common a name to mean anything.
const TORCHRUN: Dialect =
    Dialect { rank: "RANK", size: &["WORLD_SIZE"], local_size: &["LOCAL_WORLD_SIZE"], advice: "" };

/// Launchers nest, as torchrun or `mpirun` inside a Slurm step. The inner ones come first.
const DIALECTS: &[Dialect] = &[
    OWN,
    TORCHRUN,
    Dialect {
        rank: "OMPI_COMM_WORLD_RANK",
        size: &["OMPI_COMM_WORLD_SIZE"],
        local_size: &["OMPI_COMM_WORLD_LOCAL_SIZE"],
        advice: "",
    },
    PMI,
    Dialect { rank: "FLUX_TASK_RANK", size: &["FLUX_JOB_SIZE"], local_size: &[], advice: "" },
    Dialect { rank: "PALS_RANKID", size: &[SIZE], local_size: &[], advice: "" },
    Dialect {
        rank: "SLURM_PROCID",
        size: &["SLURM_STEP_NUM_TASKS", "SLURM_NTASKS", "SLURM_NPROCS"],
        local_size: &["SLURM_STEP_TASKS_PER_NODE"],
        advice: "start the program with `srun --mpi=pmi2`, or ",
    },
    Dialect { rank: "PMIX_RANK", size: &[SIZE], local_size: &[], advice: "" },
    Dialect { rank: "JOB_COMPLETION_INDEX", size: &[SIZE], local_size: &[], advice: "" },
];

/// The launcher that started this process, and the rank that it gave it.
pub struct Launcher {
    pub(super) rank: usize,
    pub(super) size: usize,
    pub(super) route: Route,
}

/// How the ranks find each other.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Route {
    /// Through the Unix socket of `twinrail run`.
    Run(PathBuf),
    Pmi {
        descriptor: RawFd,
        key: JobKey,
        one_host: bool,
        /// The launcher would not end the job if this process were killed.
        unwatched: bool,
    },
    Meet(Meeting),
    /// The launcher asked for one rank.
    Alone,
}

/// Reads the environment. It gives `None` if there is no launcher, and an error if there is one that lacks something.
pub fn detect() -> Result<Option<Launcher>, LaunchError> {
    Environment(&|name| std::env::var_os(name)).launcher()
}

impl Launcher {
    /// Joins the job. `join_timeout` covers both this and [`Session::publish`].
    pub async fn connect(self, join_timeout: Duration) -> Result<Session, LaunchError> {
        let Self { rank, size, route } = self;
        let mut patience = Patience::new(join_timeout);
        let at_rank_zero = rank != 0 && matches!(route, Route::Meet(_));
        let link = match route {
            Route::Run(path) => {
                let socket = UnixStream::connect(&path).await.map_err(|error| {
                    launch_error!("rank {rank} cannot reach `twinrail run` at {LAUNCHER}={}: {error}", path.display())
                })?;
                Link::over(Framed::new(socket, Codec::new(MAX_FRAME)))
            }
            Route::Pmi { descriptor, key, one_host, unwatched } => {
                pmi::translate(pmi::inherit(descriptor)?, key, one_host, unwatched.then_some(rank))
            }
            Route::Meet(meeting) if rank == 0 => meet::host(Some(&meeting), size)?,
            Route::Meet(meeting) => meet::attend(&meeting, rank, &mut patience).await?,
            Route::Alone => meet::host(None, size)?,
        };
        Session::open(link, rank, size, patience, at_rank_zero).await
    }
}

/// Environment variables, of which empty ones count as unset.
pub struct Environment<'a>(pub &'a dyn Fn(&str) -> Option<OsString>);

impl Environment<'_> {
    /// What [`detect`] gives in this environment.
    pub fn launcher(&self) -> Result<Option<Launcher>, LaunchError> {
        if let Some(socket) = self.get(LAUNCHER) {
            if socket.eq_ignore_ascii_case(NO_LAUNCHER) {
                return Ok(None);
            }
            let (rank, size) = self.place_in(&OWN)?;
            return Ok(Some(Launcher { rank, size, route: Route::Run(socket.into()) }));
        }
        let spoken = |dialect: &&Dialect| {
            self.get(dialect.rank).is_some() && (dialect.rank != TORCHRUN.rank || self.get(TORCHRUN.size[0]).is_some())
        };
        let innermost = DIALECTS.iter().find(spoken);
        if let Some(descriptor) = self.number("PMI_FD")? {
            let (rank, size) = self.place_in(&PMI)?;
            // If another launcher has numbered this process differently, PMI is what started that launcher.
            if innermost.and_then(|dialect| self.place_in(dialect).ok()).is_none_or(|place| place == (rank, size)) {
                let one_host = self.all_local(&PMI, size) || self.is("SLURM_STEP_NUM_NODES", 1);
                // Slurm's own PMI server sets this.
                let unwatched = size > 1 && self.get("PMI_JOBID").is_some();
                let route = Route::Pmi { descriptor, key: self.job_key()?.unwrap_or_default(), one_host, unwatched };
                return Ok(Some(Launcher { rank, size, route }));
            }
        }
        if let Some(dialect) = innermost {
            let (rank, size) = self.place_in(dialect)?;
            let route = if size == 1 { Route::Alone } else { Route::Meet(self.meeting(dialect, rank, size)?) };
            return Ok(Some(Launcher { rank, size, route }));
        }
        match [MEET, SIZE, "PMI_PORT"].into_iter().find(|name| self.get(name).is_some()) {
            Some(name) => Err(launch_error!(
                "{name} is set, but nothing says which rank this process is; set {RANK} and {SIZE}, \
                 or {LAUNCHER}={NO_LAUNCHER} to run on its own"
            )),
            None => Ok(None),
        }
    }

    /// This process's rank, and the job's size.
    fn place_in(&self, dialect: &Dialect) -> Result<(usize, usize), LaunchError> {
        let rank_name = dialect.rank;
        let rank = self.number(rank_name)?.ok_or_else(|| launch_error!("the launcher did not set {rank_name}"))?;
        let size_name = dialect.size.iter().copied().find(|name| self.get(name).is_some()).unwrap_or(SIZE);
        let size = self.number(size_name)?.ok_or_else(|| {
            launch_error!(
                "{rank_name} makes this process rank {rank}, but nothing says of how many; set {SIZE}, \
                 or {LAUNCHER}={NO_LAUNCHER} to run on its own"
            )
        })?;
        if size > MAX_PROCESSES {
            return Err(launch_error!("{size_name} is {size}, but a job has at most {MAX_PROCESSES} processes"));
        }
        if rank >= size {
            return Err(launch_error!("{rank_name} is {rank}, but ranks count from 0 and {size_name} is {size}"));
        }
        Ok((rank, size))
    }

    fn meeting(&self, dialect: &Dialect, rank: usize, size: usize) -> Result<Meeting, LaunchError> {
        let Dialect { rank: rank_name, advice, .. } = dialect;
        let key_advice = format!("{JOB_KEY} (or {JOB_KEY_FILE}) to a secret that all ranks share");
        let address = self.text(MEET).ok_or_else(|| {
            launch_error!(
                "{rank_name} makes this process rank {rank} of {size}, but it cannot find the others; {advice}set \
                 {MEET} to rank 0's host:port and {key_advice}; to run on its own, set {LAUNCHER}={NO_LAUNCHER}"
            )
        })?;
        let place = Place::parse(&address, self.all_local(dialect, size)).ok_or_else(|| {
            launch_error!(
                "{MEET} is `{address}`, but must be rank 0's host and a port, like node0:7700 or [fd00::1]:7700"
            )
        })?;
        let key = self.job_key()?.ok_or_else(|| {
            launch_error!("{MEET} needs a job key; set {key_advice}, such as the output of `openssl rand -hex 32`")
        })?;
        Ok(Meeting { place, key })
    }

    fn job_key(&self) -> Result<Option<JobKey>, LaunchError> {
        let (source, secret) = match (self.get(JOB_KEY), self.get(JOB_KEY_FILE).map(PathBuf::from)) {
            (None, None) => return Ok(None),
            (Some(_), Some(_)) => return Err(launch_error!("both {JOB_KEY} and {JOB_KEY_FILE} are set; keep one")),
            (Some(secret), None) => (JOB_KEY, secret.into_vec()),
            (None, Some(path)) => {
                let unreadable = |error| launch_error!("cannot read {JOB_KEY_FILE}={}: {error}", path.display());
                (JOB_KEY_FILE, std::fs::read(&path).map_err(unreadable)?)
            }
        };
        match secret.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&secret).trim_ascii() {
            secret if secret.len() < MIN_KEY => Err(launch_error!(
                "the key in {source} has {} bytes and needs at least {MIN_KEY}; make one with `openssl rand -hex 32`",
                secret.len()
            )),
            secret => Ok(Some(JobKey::new(secret))),
        }
    }

    fn all_local(&self, dialect: &Dialect, size: usize) -> bool {
        dialect.local_size.iter().any(|name| self.is(name, size))
    }

    fn is(&self, name: &str, value: usize) -> bool {
        self.number(name) == Ok(Some(value))
    }

    fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>, LaunchError> {
        let parse = |text: String| text.parse().map_err(|_| launch_error!("{name} is `{text}`, not a whole number"));
        self.text(name).map(parse).transpose()
    }

    fn text(&self, name: &str) -> Option<String> {
        self.get(name).map(|value| value.to_string_lossy().trim().to_owned())
    }

    fn get(&self, name: &str) -> Option<OsString> {
        self.0(name).filter(|value| !value.is_empty())
    }
}
