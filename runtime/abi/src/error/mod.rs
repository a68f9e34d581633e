//! Errors: their classes, and the way from a failed call to the program's handler.

/// An [`Error`] of a [`Class`], with a formatted message.
macro_rules! error {
    ($class:ident, $($message:tt)*) => {
        $crate::error::Error::new($crate::error::Class::$class as std::ffi::c_int, format_args!($($message)*))
    };
}

/// Returns an [`Error`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($error:tt)*) => {
        if !$condition {
            return Err(error!($($error)*));
        }
    };
}

mod class;
mod codes;
mod handler;

use std::any::Any;
use std::ffi::c_int;
use std::fmt;

use twinrail::ErrorKind;

pub use class::Class;
pub use codes::last_used_code;
pub use handler::{Errhandler, raise};

use crate::comm::Communicator;
use crate::handle::Ref;

/// `MPI_SUCCESS`.
pub const SUCCESS: c_int = 0;

pub type Result<T> = std::result::Result<T, Error>;

/// Why a call failed.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    code: c_int,
    message: String,
    /// Whose handler it goes to, if the call's arguments do not say.
    comm: Option<Ref<Communicator>>,
}

impl Error {
    #[cold]
    pub fn new(code: c_int, message: fmt::Arguments<'_>) -> Self {
        Self(Box::new(Details { code, message: message.to_string(), comm: None }))
    }

    #[cold]
    pub fn from_panic(panic: &(dyn Any + Send)) -> Self {
        let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
        error!(INTERN, "the library panicked: {}", text.unwrap_or("no message"))
    }

    /// Has the error raised on this communicator.
    #[cold]
    pub fn on(mut self, comm: &Ref<Communicator>) -> Self {
        self.0.comm = Some(comm.clone());
        self
    }

    /// The error of a call that completes several requests, of which the one at `index` failed with this.
    #[cold]
    pub fn in_status(mut self, index: usize) -> Self {
        self.0.message = format!("request {index} failed with {}: {}", codes::name(self.0.code), self.0.message);
        self.0.code = Class::IN_STATUS as c_int;
        self
    }

    pub fn code(&self) -> c_int {
        self.0.code
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", codes::name(self.code()), self.message())
    }
}

impl From<twinrail::Error> for Error {
    #[cold]
    fn from(error: twinrail::Error) -> Self {
        let class = match error.kind() {
            ErrorKind::PeerFailed { .. } | ErrorKind::Aborted { .. } => Class::PROC_ABORTED,
            ErrorKind::InvalidRank { .. } => Class::RANK,
            ErrorKind::BufferTooSmall { .. } => Class::TRUNCATE,
            ErrorKind::ArenaFull { .. } => Class::BUFFER,
            ErrorKind::CollectiveMismatch { .. } => Class::NOT_SAME,
            ErrorKind::OutOfMemory { .. } => Class::NO_MEM,
            ErrorKind::InvalidArgument(_) => Class::ARG,
            ErrorKind::Broken(_) => Class::INTERN,
            _ => Class::OTHER,
        };
        Self::new(class as c_int, format_args!("{}", error.kind()))
    }
}
