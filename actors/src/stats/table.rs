//! Counters as a table, and as differences.

use std::fmt::{self, Display};

use super::{PacketCounts, PathStats, PeerStats, RailStats, Stats};

/// Subtracts the counters of `earlier`, if there is one, from those of `now`.
macro_rules! subtract {
    ($now:expr, $earlier:expr; $($counter:ident),+) => {
        if let Some(earlier) = $earlier {
            $($now.$counter = $now.$counter.saturating_sub(earlier.$counter);)+
        }
    };
}

impl Stats {
    /// What was counted after `earlier` was taken. Credits, windows, peaks and round-trip times stay as they are.
    pub fn since(&self, earlier: &Self) -> Self {
        let mut stats = self.clone();
        subtract!(stats, Some(earlier); vfrag_restarts);
        for (index, rail) in stats.rails.iter_mut().enumerate() {
            subtract!(rail, earlier.rails.get(index);
                packets_sent, bytes_sent, packets_received, bytes_received, crc_failures, foreign, restarts);
        }
        for peer in &mut stats.peers {
            let before = earlier.peers.binary_search_by_key(&peer.rank, |it| it.rank).ok().map(|at| &earlier.peers[at]);
            subtract!(peer, before;
                eager_sent, rendezvous_sent, bytes_sent, messages_received, bytes_received, credit_stalls, malformed);
            for (path, before) in peer.paths.iter_mut().zip(before.into_iter().flat_map(|peer| &peer.paths)) {
                subtract!(path.sent, Some(before.sent); messages, fragments, acks, probes);
                subtract!(path.received, Some(before.received); messages, fragments, acks, probes);
                subtract!(path, Some(before);
                    bytes_acked, fast_resends, timeout_resends, spurious_resends, duplicates, out_of_window, failovers);
            }
        }
        stats
    }
}

type Column<T> = (&'static str, fn(&T) -> String);

/// Columns whose cells are `$cell`, in which `$row` is the row.
macro_rules! columns {
    ($row:ident; $($title:literal: $cell:expr),+) => {
        &[$(($title, |$row| $cell.to_string())),+]
    };
}

const RAILS: &[Column<RailStats>] = columns!(it;
    "rail": it.name, "packets out": it.packets_sent, "bytes out": it.bytes_sent, "packets in": it.packets_received,
    "bytes in": it.bytes_received, "crc failures": it.crc_failures, "foreign": it.foreign, "restarts": it.restarts);

const PEERS: &[Column<PeerStats>] = columns!(it;
    "peer": it.rank, "eager out": it.eager_sent, "rendezvous out": it.rendezvous_sent, "bytes out": it.bytes_sent,
    "messages in": it.messages_received, "bytes in": it.bytes_received, "credit": it.credit,
    "credit stalls": it.credit_stalls, "malformed": it.malformed);

const PATHS: &[Column<(usize, PathStats)>] = columns!(it;
    "peer": it.0, "rail": it.1.rail, "remote": it.1.remote, "state": if it.1.healthy { "up" } else { "down" },
    "encrypted": it.1.encrypted, "max packet": it.1.max_packet, "round trip": format!("{:.1?}", it.1.round_trip),
    "window": it.1.window, "peak in flight": it.1.peak_in_flight, "bytes acked": it.1.bytes_acked,
    "failovers": it.1.failovers);

const PACKETS: &[Column<(usize, PathStats)>] = columns!(it;
    "peer": it.0, "rail": it.1.rail, "out: msg/frag/ack/probe": it.1.sent, "in: msg/frag/ack/probe": it.1.received,
    "resent: fast": it.1.fast_resends, "timeout": it.1.timeout_resends, "spurious": it.1.spurious_resends,
    "duplicates": it.1.duplicates, "too old": it.1.out_of_window);

impl Display for PacketCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}/{}", self.messages, self.fragments, self.acks, self.probes)
    }
}

/// A table each for the rails, the peers, the paths and their packets.
impl Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let paths = self.peers.iter().flat_map(|peer| peer.paths.iter().map(|path| (peer.rank, path.clone())));
        let paths: Vec<_> = paths.collect();
        table(f, RAILS, &self.rails)?;
        table(f, PEERS, &self.peers)?;
        table(f, PATHS, &paths)?;
        table(f, PACKETS, &paths)?;
        write!(f, "vfrag restarts: {}", self.vfrag_restarts)
    }
}

fn table<T>(f: &mut fmt::Formatter<'_>, columns: &[Column<T>], rows: &[T]) -> fmt::Result {
    if rows.is_empty() {
        return Ok(());
    }
    let mut lines = vec![String::new(); rows.len() + 1];
    for (title, cell) in columns {
        let cells: Vec<_> = std::iter::once(title.to_string()).chain(rows.iter().map(cell)).collect();
        let width = cells.iter().map(|cell| cell.chars().count()).max().unwrap_or(0);
        lines.iter_mut().zip(cells).for_each(|(line, cell)| *line += &format!("  {cell:>width$}"));
    }
    lines.iter().try_for_each(|line| writeln!(f, "{}", &line[2..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stats(scale: u64) -> Stats {
        let sent = PacketCounts { messages: 5 * scale, acks: scale, ..PacketCounts::default() };
        let path =
            PathStats { rail: "eth0".into(), window: 4096, fast_resends: 7 * scale, sent, ..PathStats::default() };
        let peer =
            PeerStats { rank: 3, eager_sent: 100 * scale, credit: 512, paths: vec![path], ..PeerStats::default() };
        let rail = RailStats { name: "eth0".into(), crc_failures: 2 * scale, ..RailStats::default() };
        Stats { rails: vec![rail], peers: vec![peer], vfrag_restarts: scale, ..Stats::default() }
    }

    #[test]
    fn a_difference_subtracts_counters_and_keeps_levels() {
        assert_eq!(stats(5).since(&stats(2)).to_string(), stats(3).to_string());
        assert_eq!(stats(5).since(&Stats::default()).to_string(), stats(5).to_string());
    }

    #[test]
    fn cells_stand_under_their_titles() {
        let text = stats(1).to_string();
        let below = |title: &str| {
            let (line, end) =
                text.lines().enumerate().find_map(|(at, it)| Some((at, it.find(title)? + title.len())))?;
            text.lines().nth(line + 1)?[..end].rsplit(' ').next()
        };
        let cells = ["crc failures", "eager out", "out: msg/frag/ack/probe", "resent: fast"].map(below);
        assert_eq!(cells, ["2", "100", "5/0/1/0", "7"].map(Some));
    }
}
