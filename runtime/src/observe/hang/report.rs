//! The text of a hang report. Its length is bounded, whatever the number of ranks and operations.

use std::collections::{BTreeMap, BTreeSet};

use twinrail_actors::tags;

use super::graph::WaitGraph;
use super::snapshot::{Operation, Snapshot, Unexpected, Want};
use crate::collective::engine::number_in_tag;
use crate::observe::name_ranks;

/// The most lines in one list.
const MAX_LINES: usize = 16;

/// Explains why a job of `size` ranks waits. A rank without a snapshot is taken to have failed or not to answer.
pub(crate) fn report(size: usize, snapshots: &[Snapshot]) -> String {
    let mut ranks = vec![None; size];
    for snapshot in snapshots.iter().filter(|snapshot| (snapshot.rank as usize) < size) {
        ranks[snapshot.rank as usize] = Some(snapshot);
    }
    let graph = WaitGraph::new(&ranks);
    let failures = snapshots.iter().flat_map(|it| &it.failures).map(|(rank, cause)| (*rank, cause.as_str())).collect();
    let job = Job { cycle: graph.cycle().unwrap_or_default(), waiters: graph.waiters(), graph, ranks, failures };
    let sections = [
        ("Who holds up whom", job.causes()),
        ("Near misses", bounded(job.snapshots().flat_map(near_misses))),
        ("Pending operations", job.operations()),
        ("Messages that no receive has matched", bounded(job.snapshots().flat_map(unexpected))),
    ];
    let sections = sections.into_iter().filter(|(_, lines)| !lines.is_empty());
    sections.map(|(title, lines)| format!("{title}:\n  {}", lines.join("\n  "))).collect::<Vec<_>>().join("\n")
}

struct Job<'a> {
    ranks: Vec<Option<&'a Snapshot>>,
    failures: BTreeMap<u32, &'a str>,
    graph: WaitGraph,
    waiters: BTreeMap<u32, Vec<u32>>,
    cycle: Vec<u32>,
}

impl Job<'_> {
    fn snapshots(&self) -> impl Iterator<Item = &Snapshot> {
        self.ranks.iter().flatten().copied()
    }

    /// What a rank does instead of waiting for another, if it does not wait.
    fn diversion(&self, rank: u32) -> Option<String> {
        if let Some(cause) = self.failures.get(&rank) {
            return Some(format!("failed ({cause})"));
        }
        let Some(snapshot) = self.ranks[rank as usize] else {
            return Some("not answering (stopped, or cut off from the network)".into());
        };
        match (snapshot.awaited().next(), &snapshot.last_call) {
            _ if snapshot.finished => Some("finished".into()),
            _ if snapshot.awaited().any(|operation| operation.want != Want::Sleep) => None,
            (Some(sleep), _) => Some(format!("in {}", sleep.call)),
            (None, Some(call)) => Some(format!("lagging, busy or stalled outside Twinrail since {call}")),
            (None, None) => Some("lagging, busy or stalled before any call to Twinrail".into()),
        }
    }

    fn causes(&self) -> Vec<String> {
        // Ranks in the same state share a line. Those that are waited for come first.
        let mut groups = BTreeMap::<(bool, String), (Vec<u32>, BTreeSet<u32>)>::new();
        for rank in 0..self.ranks.len() as u32 {
            let Some(state) = self.diversion(rank) else { continue };
            let waiters = self.waiters.get(&rank);
            let group = groups.entry((waiters.is_none(), state)).or_default();
            group.0.push(rank);
            group.1.extend(waiters.into_iter().flatten());
        }
        let all_wait = groups.is_empty();
        let mut lines = Vec::from_iter(self.describe_cycle());
        lines.extend(bounded(groups.into_iter().map(|((_, state), (ranks, waiters))| {
            let waited =
                if waiters.is_empty() { String::new() } else { format!("; awaited by {}", name_ranks(waiters)) };
            format!("{}: {state}{waited}", name_ranks(ranks))
        })));
        lines.extend(bounded(self.graph.in_transit.iter().map(|(from, to)| {
            format!("a message from rank {from} to rank {to} has its receive and is still in transit")
        })));
        if all_wait && lines.is_empty() {
            lines.push("every rank waits, and none is sending what another waits for".into());
        }
        lines
    }

    fn describe_cycle(&self) -> Option<String> {
        let first = self.cycle.first()?;
        let mut steps: Vec<_> = self.cycle.iter().take(MAX_LINES).map(|rank| format!("rank {rank}")).collect();
        steps.extend((self.cycle.len() > MAX_LINES).then(|| format!("{} more", self.cycle.len() - MAX_LINES)));
        let sends = |&rank: &u32| {
            self.ranks[rank as usize]
                .into_iter()
                .flat_map(Snapshot::awaited)
                .any(|operation| matches!(operation.want, Want::Send { tag, .. } if tags::is_user(tag)))
        };
        let advice = if self.cycle.iter().all(sends) {
            "; each awaits a send, so post the receive first or use send_receive"
        } else {
            ""
        };
        Some(format!("a cycle, in which each waits for the next: {} -> rank {first}{advice}", steps.join(" -> ")))
    }

    /// Each source line with its ranks, and under it what they wait for.
    fn operations(&self) -> Vec<String> {
        let mut calls = BTreeMap::<&str, Vec<(u32, &Operation)>>::new();
        for snapshot in self.snapshots() {
            snapshot.operations.iter().for_each(|it| calls.entry(&it.call).or_default().push((snapshot.rank, it)));
        }
        let mut calls: Vec<_> = calls.into_iter().collect();
        calls.sort_by_key(|(_, operations)| !operations.iter().any(|(_, operation)| operation.awaited));
        let mut lines = bounded(calls.into_iter().map(|(call, mut operations)| {
            let ranks = name_ranks(operations.iter().map(|&(rank, _)| rank).collect::<BTreeSet<_>>());
            if operations.len() > MAX_LINES {
                operations.sort_by_cached_key(|(_, it)| it.want.peer().is_none_or(|peer| !self.is_culprit(peer)));
            }
            let details = bounded(operations.iter().filter_map(|&(rank, operation)| detail(rank, operation)));
            details.iter().fold(format!("{call} on {ranks}"), |text, line| text + "\n    " + line)
        }));
        let unlisted: usize = self.snapshots().fold(0, |sum, snapshot| snapshot.unlisted.saturating_add(sum));
        lines.extend((unlisted > 0).then(|| format!("and {unlisted} operations that their ranks did not list")));
        lines
    }

    fn is_culprit(&self, rank: u32) -> bool {
        (rank as usize) < self.ranks.len() && self.diversion(rank).is_some()
    }
}

fn detail(rank: u32, operation: &Operation) -> Option<String> {
    let what = match operation.want {
        Want::Send { to, tag, .. } => format!("for rank {to} to receive a message{}", with_tag(Some(tag))),
        Want::Receive { source, tag, .. } => format!("for a message from {}{}", name_source(source), with_tag(tag)),
        Want::Sleep | Want::Other => return None,
    };
    let times = if operation.count > 1 { format!(", {} times", operation.count) } else { String::new() };
    Some(format!("rank {rank} waits {what}{times}{}", if operation.awaited { "" } else { ", not awaited yet" }))
}

/// The unexpected messages that differ from an awaited receive in just one way.
fn near_misses(snapshot: &Snapshot) -> impl Iterator<Item = String> {
    snapshot.awaited().filter_map(|operation| {
        let Want::Receive { source, context, tag } = operation.want else { return None };
        let difference = |message: &Unexpected| {
            let same_source = source.is_none_or(|source| source == message.source);
            match (same_source, tag.is_none_or(|tag| tag == message.tag), context == message.context) {
                (true, false, true) => Some(format!("from rank {} has tag {}", message.source, message.tag)),
                (false, true, true) => Some(format!("with tag {} came from rank {}", message.tag, message.source)),
                (true, true, false) => Some("like that came on another communicator".into()),
                _ => None,
            }
        };
        let difference = snapshot.unexpected.iter().filter(|_| tag.is_none_or(tags::is_user)).find_map(difference)?;
        let wanted = format!("a message from {}{}", name_source(source), with_tag(tag));
        Some(format!("rank {}: {} wants {wanted}, but one {difference}", snapshot.rank, operation.call))
    })
}

fn unexpected(snapshot: &Snapshot) -> impl Iterator<Item = String> {
    let line = |it: &Unexpected| {
        format!("rank {} holds {} from rank {} with tag {}", snapshot.rank, it.count, it.source, it.tag)
    };
    snapshot.unexpected.iter().map(line)
}

fn name_source(source: Option<u32>) -> String {
    source.map_or("any rank".into(), |rank| format!("rank {rank}"))
}

fn with_tag(tag: Option<u64>) -> String {
    match tag {
        None => " with any tag".into(),
        Some(tag) if tags::is_user(tag) => format!(" with tag {tag}"),
        Some(tag) => number_in_tag(tag).map(|number| format!(" of collective number {number}")).unwrap_or_default(),
    }
}

fn bounded(mut lines: impl Iterator<Item = String>) -> Vec<String> {
    let mut shown: Vec<_> = lines.by_ref().take(MAX_LINES).collect();
    let more = lines.count();
    shown.extend((more > 0).then(|| format!("and {more} more")));
    shown
}
