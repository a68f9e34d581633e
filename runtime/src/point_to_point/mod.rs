//! Messages from one rank to another.

mod buffered;
mod exchange;
mod incoming;
mod persistent;
mod probe;
mod receive;
mod send;
mod value;

pub use buffered::{Flush, SendArena};
pub use exchange::{SendReceiveIntoRequest, SendReceiveRequest};
pub use incoming::{Incoming, IncomingValues};
pub use persistent::{PersistentRecv, PersistentSend, StartedSend};
pub use probe::{MatchedProbeRequest, Message, ProbeRequest};
pub use receive::{RecvIntoRequest, RecvRequest};
pub use send::SendRequest;
pub use value::ValueRequest;
pub(crate) use value::{decode, encode};

/// Which way a request went when it was cancelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cancellation<T, B = ()> {
    /// It did not take place. Its buffer, if it had one, comes back.
    Cancelled(B),
    /// It had already been matched, and this is its result.
    Completed(T),
}
