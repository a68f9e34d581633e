//! An error says which rank, in which call, met what.

use std::fmt;

use bytes::Bytes;
use twinrail_actors::{Call, ErrorKind};

use crate::Status;
use crate::launch::LaunchError;

/// A result whose error is, by default, Twinrail's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed, and where it was called.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    /// The rank in the world, and its call.
    origin: Option<(usize, Call)>,
    /// The message that did not decode.
    message: Option<(Status, Bytes)>,
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, rank: usize, call: Call) -> Self {
        Self(Box::new(Details { kind, origin: Some((rank, call)), message: None }))
    }

    /// A mistake in an argument of a function that needs no communicator.
    #[cold]
    pub(crate) fn invalid(why: String) -> Self {
        ErrorKind::InvalidArgument(why.into()).into()
    }

    pub(crate) fn with_message(mut self, status: Status, bytes: Bytes) -> Self {
        self.0.message = Some((status, bytes));
        self
    }

    /// The cause.
    pub fn kind(&self) -> &ErrorKind {
        &self.0.kind
    }

    /// The rank of the world on which the operation was called, unless the job never started.
    pub fn rank(&self) -> Option<usize> {
        self.0.origin.map(|(rank, _)| rank)
    }

    /// The status of a message that was received but [did not decode](ErrorKind::Undecodable).
    pub fn status(&self) -> Option<Status> {
        self.0.message.as_ref().map(|(status, _)| *status)
    }

    /// The bytes of that message, which [`send_value`](crate::Comm::send_value) writes as MessagePack.
    pub fn bytes(&self) -> Option<&[u8]> {
        self.0.message.as_ref().map(|(_, bytes)| &bytes[..])
    }
}

impl From<ErrorKind> for Error {
    fn from(kind: ErrorKind) -> Self {
        Self(Box::new(Details { kind, origin: None, message: None }))
    }
}

impl From<LaunchError> for Error {
    fn from(error: LaunchError) -> Self {
        ErrorKind::Launch(error.to_string().into()).into()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((rank, Call { operation, location })) = self.0.origin {
            write!(f, "rank {rank}, in `{operation}` at {}:{}: ", location.file(), location.line())?;
        }
        self.0.kind.fmt(f)
    }
}

/// The same as `Display`, because this is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
