//! Watching a job: logs, traces, hang reports and counters.
#![allow(dead_code, unused_imports)]

pub(crate) mod hang;
mod log;
pub mod trace;

pub use log::LogFilter;

/// "rank 3" or "ranks 1, 4-7", from ranks in ascending order.
pub fn name_ranks(ranks: impl IntoIterator<Item = u32>) -> String {
    const MAX_RUNS: usize = 32;
    let ranks = Vec::from_iter(ranks);
    let mut runs = ranks.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    let named = runs.by_ref().take(MAX_RUNS).collect::<Vec<_>>().join(", ");
    let more = if runs.next().is_some() { format!(" and more ({} in all)", ranks.len()) } else { String::new() };
    format!("rank{} {named}{more}", if ranks.len() == 1 { "" } else { "s" })
}
