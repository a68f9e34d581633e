//! `twinrail run`.
//!
//! ```text
//!                     ┌─ pipes ─▶ agent on this host ─▶ ranks
//! terminal ◀─▶ Job ───┤
//!                     └─ ssh ───▶ agent on another   ─▶ ranks
//! ```
//!
//! The command starts one agent on each host, its own too. An agent starts that host's ranks, relays what they print
//! and ask, and kills them when its pipe closes, so they end with the command however that dies. Everything about the
//! job travels in those pipes: no port is opened, and no shell or command line sees an argument or a key.

pub(crate) mod agent;
mod connection;
pub mod hosts;
mod input;
mod inquest;
mod job;
mod lines;
mod options;
mod plan;
mod printer;
mod signals;
mod traces;
mod verdict;
pub mod wire;

use std::process::ExitCode;

pub(crate) use options::{Options, respell};

pub(crate) fn main(options: Options) -> anyhow::Result<ExitCode> {
    let plan = plan::Plan::new(&options)?;
    block_on(job::run(plan, &options))
}

fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}

/// Sleeps until `time`, or for ever.
async fn until(time: Option<tokio::time::Instant>) {
    match time {
        Some(time) => tokio::time::sleep_until(time).await,
        None => std::future::pending().await,
    }
}
