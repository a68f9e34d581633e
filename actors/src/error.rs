//! Why an operation fails.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

/// A rank that is gone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// Its rank in the world.
    pub rank: usize,
    /// What was observed.
    pub cause: Arc<str>,
}

/// The cause of an error. Ranks are ranks in the world, unless the kind says otherwise.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's message explains its fields")]
pub enum ErrorKind {
    /// A rank that the operation needs has exited, or stayed silent past the peer timeout.
    #[error("rank {rank} failed: {cause}")]
    PeerFailed { rank: usize, cause: Arc<str> },
    /// A rank outside the communicator.
    #[error("there is no rank {rank} in a communicator of {size}; ranks count from 0")]
    InvalidRank { rank: usize, size: usize },
    /// The message has another element type. It stays queued.
    #[error(
        "rank {sender} sent `{sent}` with tag {tag}, not `{wanted}`; the message is still queued: \
         receive it as `{sent}` or as bytes"
    )]
    TypeMismatch { sender: usize, tag: u64, sent: &'static str, wanted: &'static str },
    /// The message's bytes do not divide into the wanted elements. It stays queued.
    #[error(
        "rank {sender} sent {len} bytes with tag {tag}, which is not a whole number of `{wanted}` ({size} bytes each); \
         the message is still queued"
    )]
    PartialElement { sender: usize, tag: u64, len: usize, wanted: &'static str, size: usize },
    /// The message is longer than the buffer. It stays queued.
    #[error(
        "rank {sender} sent {len} bytes with tag {tag}, but the buffer holds {capacity}; the message is still queued: \
         pass a longer buffer or use `recv`"
    )]
    BufferTooSmall { sender: usize, tag: u64, len: usize, capacity: usize },
    /// There is no memory for the message. It stays queued.
    #[error("there is no memory for the {len} bytes that rank {sender} sent; the message is still queued")]
    OutOfMemory { sender: usize, len: usize },
    /// The message is not a value of the wanted type. It has been consumed.
    #[error("the value that rank {sender} sent with tag {tag} does not decode as `{wanted}`: {reason}")]
    Undecodable { sender: usize, tag: u64, wanted: &'static str, reason: Arc<str> },
    /// A buffered send found no room. Nothing was sent.
    #[error(
        "the message needs {needed} bytes of its arena, but {used} of {capacity} are in use; flush the arena first or \
         make a larger one"
    )]
    ArenaFull { needed: usize, used: usize, capacity: usize },
    /// The destination will never receive the message.
    #[error("rank {rank} finished, or dropped the communicator, without receiving this message")]
    NotReceived { rank: usize },
    /// A receive waits behind more unmatched sends than a rank may have.
    #[error(
        "rank {sender} has {limit} unreceived sends to this rank, which is its share of TWINRAIL_PENDING_LIMIT, and \
         its later sends wait behind them; receive the earlier ones first or raise the limit"
    )]
    TooManyPending { sender: usize, limit: usize },
    /// No transport joins the two ranks.
    #[error("rank {rank} cannot be reached: {reason}")]
    Unreachable { rank: usize, reason: Arc<str> },
    /// Ranks made different calls where they must make the same. The ranks named are the communicator's.
    #[error("the ranks disagree on collective number {number} of this communicator: {calls}")]
    CollectiveMismatch { number: u64, calls: Arc<str> },
    /// The operation was cancelled.
    #[error("the operation was cancelled")]
    Cancelled,
    /// The rank has called `finalize`.
    #[error("this rank has finalized")]
    Finalized,
    /// A rank ended the job.
    #[error("rank {rank} aborted the job with code {code}")]
    Aborted { rank: usize, code: i32 },
    /// In a simulation, every rank waits and nothing is in flight.
    #[error("deadlock after {after:?} of simulated time: {report}")]
    Deadlock { after: Duration, report: Arc<str> },
    /// An argument makes no sense.
    #[error("{0}")]
    InvalidArgument(Arc<str>),
    /// A setting is misspelt, has a bad value, or clashes with another rank's.
    #[error("{0}")]
    Settings(Arc<str>),
    /// The rank could not join its job, or lost its launcher.
    #[error("{0}")]
    Launch(Arc<str>),
    /// The runtime itself failed on this rank.
    #[error("the runtime failed: {0}")]
    Broken(Arc<str>),
}

impl From<Failure> for ErrorKind {
    fn from(Failure { rank, cause }: Failure) -> Self {
        Self::PeerFailed { rank, cause }
    }
}

/// The text of a caught panic.
pub fn panic_message(panic: &(dyn Any + Send)) -> &str {
    panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message")
}
