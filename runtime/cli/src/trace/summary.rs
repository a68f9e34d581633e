//! The answer to "why was this slow", as data for the page and as text.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::hash::Hash;

use bytesize::ByteSize;
use rustc_hash::FxHashMap;
use serde::Serialize;
use twinrail::trace::{Ending, Operation, Trace, name_ranks};

use super::roots::for_each_root;
use super::waits::{Cause, Split, Wait, waits};

/// The most rows in a table.
const ROWS: usize = 8;

#[derive(Debug, Serialize)]
pub struct Summary {
    /// The size of the run.
    pub headline: String,
    /// Where most of the waiting came from.
    pub verdict: String,
    /// All waiting by its immediate cause, and by its first.
    pub totals: [(&'static str, Split); 2],
    /// The pairs of ranks, and the source lines, with the most waiting.
    pub pairs: Vec<(String, Split)>,
    pub lines: Vec<(String, Split)>,
    /// Marks, unfinished business, and what the trace lacks.
    pub notes: Vec<String>,
}

impl Summary {
    pub fn of(trace: &Trace) -> Self {
        let (waits, mut pairs, mut lines, mut roots) =
            (waits(trace), Tally::default(), Tally::default(), Tally::default());
        for &Wait { operation, split, .. } in &waits {
            pairs.add((operation.rank, operation.peer), split);
            lines.add((operation.name, operation.line), split);
        }
        for_each_root(&waits, |wait, split| roots.add((wait.operation.rank, wait.operation.peer), split));
        let bytes = trace.messages.iter().fold(0, |sum, message| message.bytes.saturating_add(sum));
        let (ranks, messages) = (count(trace.size.into(), "rank"), count(trace.messages.len() as u64, "message"));
        Self {
            headline: format!("{ranks}, {messages}, {} in {}", ByteSize(bytes).display().si(), Time(trace.duration())),
            verdict: verdict(trace, &roots),
            totals: [("as each rank saw it", pairs.total()), ("traced back to its first cause", roots.total())],
            pairs: pairs.top(|(rank, peer)| format!("rank {rank} for {}", name_peer(peer))),
            lines: lines.top(|(name, line)| format!("{} at {}", trace.name(name), trace.name(line))),
            notes: [marks(trace), unfinished(trace), gaps(trace)].concat(),
        }
    }
}

struct Tally<K>(FxHashMap<K, Split>);

impl<K> Default for Tally<K> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<K: Copy + Hash + Ord> Tally<K> {
    fn add(&mut self, key: K, split: Split) {
        self.0.entry(key).or_default().add(split);
    }

    fn total(&self) -> Split {
        let mut total = Split::default();
        self.0.values().for_each(|&split| total.add(split));
        total
    }

    fn worst(&self, cause: Cause) -> Option<(K, u64)> {
        let times = self.0.iter().map(|(&key, split)| (key, split.0[cause as usize]));
        times.min_by_key(|&(key, time)| (Reverse(time), key))
    }

    fn top(self, label: impl Fn(K) -> String) -> Vec<(String, Split)> {
        let mut rows: Vec<_> = self.0.into_iter().collect();
        rows.sort_unstable_by_key(|&(key, split)| (Reverse(split.total()), key));
        rows.into_iter().take(ROWS).map(|(key, split)| (label(key), split)).collect()
    }
}

fn verdict(trace: &Trace, roots: &Tally<(u32, Option<u32>)>) -> String {
    let (total, mut peers) = (roots.total(), Tally::default());
    roots.0.iter().for_each(|(&(_, peer), &split)| peers.add(peer, split));
    let cause = total.main_cause();
    let (Some(((rank, peer), time)), Some((late, lateness))) = (roots.worst(cause), peers.worst(cause)) else {
        return "No rank waited for another.".into();
    };
    let (peer, time) = (name_peer(peer), Time(time));
    let why = match cause {
        Cause::LatePeer => {
            format!("a late peer: above all {}, which cost the others {}", name_peer(late), Time(lateness))
        }
        Cause::Credits => format!(
            "credits: messages between rank {rank} and {peer} were sent faster than they were received, which cost \
             {time}. Receive sooner, or raise TWINRAIL_UNEXPECTED_BUDGET"
        ),
        Cause::Loss => format!("loss: resends between rank {rank} and {peer} cost {time}"),
        Cause::Failover => format!("a failover: a dead path between rank {rank} and {peer} cost {time}"),
        Cause::Transfer => format!("the transfers themselves: those between rank {rank} and {peer} cost {time}"),
    };
    let recorded: f64 = trace.ranks.iter().map(|rank| rank.end.saturating_sub(rank.start) as f64).sum();
    let (share, part) = (total.total() as f64 / recorded, total.0[cause as usize] as f64 / total.total() as f64);
    format!("The ranks waited for {:.0}% of their time. {:.0}% of that was due to {why}.", 100.0 * share, 100.0 * part)
}

fn marks(trace: &Trace) -> Vec<String> {
    let mut kinds = BTreeMap::<_, BTreeMap<_, u64>>::new();
    for mark in &trace.marks {
        *kinds.entry(mark.kind).or_default().entry(mark.rail.map(|rail| trace.name(rail))).or_default() += 1;
    }
    let line = |(kind, rails): (_, BTreeMap<Option<&str>, u64>)| {
        let on =
            |(rail, count): (Option<&str>, u64)| rail.map_or(count.to_string(), |rail| format!("{count} on {rail}"));
        format!("{kind}: {}", rails.into_iter().take(ROWS).map(on).collect::<Vec<_>>().join(", "))
    };
    kinds.into_iter().map(line).collect()
}

fn unfinished(trace: &Trace) -> Vec<String> {
    let mut calls = BTreeMap::<_, Vec<u32>>::new();
    for &Operation { rank, name, line, ending, .. } in &trace.operations {
        if matches!(ending, Ending::Pending | Ending::Failed) {
            let ranks = calls.entry((ending == Ending::Pending, name, line)).or_default();
            ranks.extend((ranks.last() != Some(&rank)).then_some(rank));
        }
    }
    let cut_short = trace.ranks.iter().filter(|rank| !rank.finished);
    let first = cut_short.clone().min_by_key(|rank| rank.end).map(|first| {
        let ranks = name_ranks(cut_short.map(|rank| rank.rank));
        format!("{ranks} failed or got killed; the first to stop was rank {}, at {}", first.rank, Time(first.end))
    });
    let calls = calls.into_iter().take(ROWS).map(|((pending, name, line), ranks)| {
        let what = if pending { "never completed" } else { "failed" };
        format!("{} at {} {what} on {}", trace.name(name), trace.name(line), name_ranks(ranks))
    });
    first.into_iter().chain(calls).collect()
}

fn gaps(trace: &Trace) -> Vec<String> {
    let mut notes = Vec::new();
    if trace.ranks.len() < trace.size as usize {
        let missing = name_ranks((0..trace.size).filter(|&rank| trace.rank(rank).is_none()));
        notes.push(format!("nothing was found of {missing}; parts on other hosts must be copied to this one"));
    }
    let sum = |of: fn(&twinrail::trace::Rank) -> u64| trace.ranks.iter().map(of).fold(0, u64::saturating_add);
    let (events, deliveries) = (sum(|rank| rank.dropped_events), sum(|rank| rank.dropped_deliveries));
    if events > 0 || deliveries > 0 {
        notes.push(format!(
            "the oldest {events} events and {deliveries} deliveries were dropped; TWINRAIL_TRACE_LIMIT keeps more"
        ));
    }
    if let Some(rank) =
        trace.ranks.iter().filter(|it| it.clock_offset != 0).max_by_key(|it| it.clock_offset.unsigned_abs())
    {
        let offset = Time(rank.clock_offset.unsigned_abs());
        notes.push(format!("clocks were aligned; rank {}'s moved the most, by {offset}", rank.rank));
    }
    notes
}

impl Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n\n{}", self.headline, self.verdict)?;
        let totals = self.totals.map(|(label, split)| (label.to_owned(), split));
        for (title, rows) in
            [("All waiting", &totals[..]), ("Who waited for whom", &self.pairs), ("Where", &self.lines)]
        {
            if !self.pairs.is_empty() {
                write!(f, "\n{:>10}", "waited")?;
                Cause::ALL.iter().try_for_each(|cause| write!(f, " {:>10}", cause.name()))?;
                writeln!(f, "  {title}")?;
                for (label, split) in rows {
                    write!(f, "{:>10}", Time(split.total()))?;
                    split.0.iter().try_for_each(|&time| write!(f, " {:>10}", Time(time)))?;
                    writeln!(f, "  {}", printable(label))?;
                }
            }
        }
        if !self.notes.is_empty() {
            writeln!(f)?;
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "- {}", printable(note)))
    }
}

/// Names from a file must not steer the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

fn name_peer(peer: Option<u32>) -> String {
    peer.map_or("any rank".into(), |rank| format!("rank {rank}"))
}

fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Nanoseconds, shown to three digits.
struct Time(u64);

impl Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
        f.pad(
            &match units.into_iter().map(|(unit, name)| (self.0 as f64 / unit, name)).find(|&(value, _)| value >= 1.0) {
                Some((value, unit)) => format!("{value:.*} {unit}", 2_usize.saturating_sub(value.log10() as usize)),
                None if self.0 == 0 => "-".into(),
                None => format!("{} ns", self.0),
            },
        )
    }
}
