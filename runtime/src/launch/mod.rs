//! How a process joins a job.
//!
//! Ranks need little from whoever started them: a shared secret, each other's *cards* (the addresses that reach a
//! rank), news of exits, and a last barrier. A rank asks for these in one [`protocol`], whatever the launcher:
//!
//! | Launcher | Who answers |
//! |---|---|
//! | `twinrail run` | A [`Coordinator`] in the command, behind a Unix socket |
//! | Rank variables and `TWINRAIL_MEET` | A [`Coordinator`] in rank 0, behind an encrypted connection |
//! | PMI-1 (`srun --mpi=pmi2`, `mpiexec`, Flux) | A task that translates for the launcher's key-value store |
//!
//! Programs never call this module. Its public items are for writing a launcher, as the `twinrail` command does.

mod coordinator;
mod detect;
mod error;
mod link;
mod meet;
mod noise;
mod pmi;
pub mod protocol;
mod session;
#[cfg(test)]
mod tests;

pub use coordinator::{Action, Coordinator, Failure};
pub use detect::{Environment, Launcher, detect};
pub use error::LaunchError;
pub use link::make_room_for_files;
pub use pmi::Line as PmiLine;
pub use protocol::Membership;
pub use session::Session;

/// The names of the environment variables that launching uses.
pub mod variable {
    /// The Unix socket of `twinrail run`, or [`NO_LAUNCHER`].
    pub const LAUNCHER: &str = "TWINRAIL_LAUNCHER";
    /// The value of [`LAUNCHER`] that makes a process ignore every launcher and run its ranks as tasks.
    pub const NO_LAUNCHER: &str = "none";
    /// This process's rank.
    pub const RANK: &str = "TWINRAIL_RANK";
    /// The number of ranks in the job.
    pub const SIZE: &str = "TWINRAIL_SIZE";
    /// This process's place among the ranks on its host.
    pub const LOCAL_RANK: &str = "TWINRAIL_LOCAL_RANK";
    /// The number of ranks on this host.
    pub const LOCAL_SIZE: &str = "TWINRAIL_LOCAL_SIZE";
    /// The number of cores that the ranks on this host may use between them.
    pub const LOCAL_CORES: &str = "TWINRAIL_LOCAL_CORES";
    /// The `host:port` at which rank 0 waits for the others.
    pub const MEET: &str = "TWINRAIL_MEET";
    /// The secret that admits a process to the job.
    pub const JOB_KEY: &str = "TWINRAIL_JOB_KEY";
    /// A file that holds that secret.
    pub const JOB_KEY_FILE: &str = "TWINRAIL_JOB_KEY_FILE";
    /// The directory in which ranks leave the parts of their trace, because the launcher merges them.
    pub const TRACE_PARTS: &str = "TWINRAIL_TRACE_PARTS";
}

/// The `TWINRAIL_*` variables that belong to launching, and so are not settings.
pub const VARIABLES: &[&str] = &[
    variable::LAUNCHER,
    variable::RANK,
    variable::SIZE,
    variable::LOCAL_RANK,
    variable::LOCAL_SIZE,
    variable::LOCAL_CORES,
    variable::MEET,
    variable::JOB_KEY,
    variable::JOB_KEY_FILE,
    variable::TRACE_PARTS,
];

/// The most processes that a job may have.
pub const MAX_PROCESSES: usize = 1 << 20;
