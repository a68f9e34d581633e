//! Twinrail's wire format, its five actors, and the [`Node`] that runs them.
//!
//! ```text
//! send ─▶ endpoint ──────── small messages ────────▶ transport ─▶ wire
//!            │ large message, once matched              ▲   │
//!            ▼                                          │   │
//!         supervisor ─ starts, times, moves ─▶ vfrag ───┘   ▼
//! recv ─▶ matcher ◀───────── in order, once ──────────── endpoint
//! ```
//!
//! Nothing here sleeps, spawns or locks: whoever holds the node runs it. Programs use the `twinrail` crate.

#![forbid(unsafe_code)]

mod card;
mod endpoint;
mod error;
pub mod log;
mod matcher;
mod message;
mod node;
mod ranges;
pub mod settings;
pub mod stats;
mod supervisor;
mod time;
mod transport;
mod vfrag;
pub mod wire;

pub use card::{Card, Rail};
pub use error::{ErrorKind, Failure, panic_message};
pub use message::{Element, Envelope, Payload, Receive, Selector, Send, Summary, Target, tags};
pub use node::{
    Call, Deferred, Identity, Node, Notice, Outcome, Pending, Pool, RequestId, RoutineId, Subject, Traffic, Unreceived,
};
pub use node::{INTERNAL_CONTEXT, observer};
pub use time::{Clock, Time};
