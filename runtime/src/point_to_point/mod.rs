//! Messages from one rank to another.

mod receive;
mod send;

pub use receive::{RecvIntoRequest, RecvRequest};
pub use send::SendRequest;

/// Which way a request went when it was cancelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cancellation<T, B = ()> {
    /// It did not take place. Its buffer, if it had one, comes back.
    Cancelled(B),
    /// It had already been matched, and this is its result.
    Completed(T),
}
