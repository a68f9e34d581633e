//! Hang reports: one for the whole job, saying who waits for whom.

mod graph;
mod report;
mod snapshot;
#[cfg(test)]
mod tests;

pub(crate) use report::report;
pub(crate) use snapshot::Snapshot;
