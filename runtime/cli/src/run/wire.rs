//! What `twinrail run` and its agents say to each other.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};
use twinrail::launch::protocol::{Codec, Notice, Request};

use super::options::Binding;

/// An agent's first line begins with this and ends with its [`RELEASE`]. A login script may print others before it.
pub(super) const GREETING: &str = "twinrail agent ";
pub(super) const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// The most bytes of input or output in one message.
pub(super) const CHUNK: usize = 64 << 10;

/// Frames messages. The limit leaves room for the longest command line and environment.
pub fn codec<In>() -> Codec<In> {
    Codec::new(16 << 20)
}

/// What one host has to run.
#[derive(Clone, Serialize, Deserialize)]
pub struct Assignment {
    /// The number of processes in the job.
    pub(super) size: usize,
    /// The processes on this host.
    pub(super) ranks: Vec<usize>,
    /// The number of ranks, if the one process runs them as tasks.
    pub(super) tasks: Option<usize>,
    pub(super) program: Vec<OsString>,
    /// The working directory, unless the agent has inherited it.
    pub(super) directory: Option<OsString>,
    pub(super) variables: Vec<(OsString, OsString)>,
    pub(super) binding: Binding,
    /// Whether the ranks record a trace, which the agent is to send.
    pub(super) traced: bool,
}

/// From the command to an agent.
#[derive(Serialize, Deserialize)]
pub enum Order {
    /// The first order.
    Start(Assignment),
    /// A notice for a rank.
    Tell(usize, Notice),
    /// Standard input for rank 0, empty at its end. Answered by [`Report::InputTaken`].
    Input(#[serde(with = "serde_bytes")] Vec<u8>),
    /// This many bytes of output have been printed, so as many more may be sent.
    Credit(usize),
    /// A signal for every rank.
    Signal(i32),
    /// Kill this rank.
    Expel(usize),
    /// Answers news that `is_trouble`, to show that the command can still be reached.
    Heard,
    /// Kill everything and exit.
    Kill,
}

/// From an agent to the command.
#[derive(Serialize, Deserialize)]
pub enum Report {
    /// Something about one of the agent's ranks.
    Rank(usize, News),
    /// Rank 0 has room for more input.
    InputTaken,
    /// The next piece of a part of the trace, empty at its end.
    TracePart(#[serde(with = "serde_bytes")] Vec<u8>),
}

/// What a rank did.
#[derive(Serialize, Deserialize)]
pub enum News {
    /// It asked the coordinator for something.
    Request(Request),
    /// Its connection to the coordinator closed.
    Disconnected,
    /// It printed these bytes, or closed the stream if there are none.
    Output(Stream, #[serde(with = "serde_bytes")] Vec<u8>),
    /// Its process ended, or could not start.
    Exited {
        /// The exit code, as a shell would give it.
        code: i32,
        /// The rest of a sentence that begins with the rank.
        cause: String,
    },
}

impl News {
    /// Whether this could mean that the rank's host is cut off, from the command too.
    pub(super) fn is_trouble(&self) -> bool {
        matches!(self, Self::Request(Request::Silent(..) | Request::Fail { .. }))
    }
}

/// One of a process's two outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Stream {
    /// Standard output.
    Out,
    /// Standard error.
    Err,
}
