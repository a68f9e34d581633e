//! Traces: recording a job, and reading what was recorded.
//!
//! Set [`Settings::trace`](crate::Settings::trace) or `TWINRAIL_TRACE`, or pass `--trace` to `twinrail run`. Each process
//! records into a *part*, and at the end the parts are merged into one [`Trace`], which is saved in the Chrome JSON
//! format. A program with a `tracing` subscriber of its own adds [`layer`] to it to get its spans recorded.

mod chrome;
mod clocks;
mod file;
mod merge;
mod model;
mod part;
mod recorder;
mod recording;
mod spans;
mod store;
#[cfg(test)]
mod tests;

pub use file::{list_parts, make_way, parts_directory};
pub use model::{
    ActorKind, Delivery, Ending, Mark, MarkKind, Message, Name, Operation, Rank, Role, Span, Trace, Traffic,
};
pub(crate) use recorder::Recorder;
pub(crate) use recording::{Recording, compare_clocks};
pub use spans::layer;

#[doc(hidden)]
pub use super::{LogFilter, name_ranks};

/// The version of the trace file's format, and of its parts'.
pub const VERSION: u32 = 1;

/// The nanoseconds that one [`Traffic`] sample covers.
pub const TRAFFIC_INTERVAL: u64 = 100_000;

/// Why a trace cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TraceError {
    /// The file is something else.
    #[error("it is not a Twinrail trace: {0}")]
    Foreign(String),
    /// The file has this version of the format.
    #[error(
        "it has version {0} of the trace format and this release reads version {VERSION}; use the release that wrote it"
    )]
    Version(u32),
    /// The file was cut short or changed.
    #[error("the trace is damaged: {0}")]
    Damaged(String),
    /// There are no parts to merge.
    #[error("no rank has recorded anything")]
    Empty,
}
