//! Counters that explain a run.

mod table;

use std::time::Duration;

use serde::Serialize;

/// One rank's counters.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// One for each NIC or local medium.
    pub rails: Vec<RailStats>,
    /// One for each rank that this one has talked to.
    pub peers: Vec<PeerStats>,
    /// Vfrags started again from their masks: after a failover, a change of MTU or a panic.
    pub vfrag_restarts: u64,
    /// Messages dropped unreceived, because their communicator or this rank had finished.
    pub unreceived: u64,
}

/// The counters of one NIC or local medium.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct RailStats {
    /// Its name.
    pub name: String,
    /// Packets sent.
    pub packets_sent: u64,
    /// Bytes in them.
    pub bytes_sent: u64,
    /// Packets received, good or bad.
    pub packets_received: u64,
    /// Bytes in them.
    pub bytes_received: u64,
    /// Packets dropped because their checksum or authentication tag was wrong.
    pub crc_failures: u64,
    /// Packets dropped because they were too short, or for another job, rank or wire version.
    pub foreign: u64,
    /// Times that its Transport was restarted.
    pub restarts: u64,
}

/// The counters of the traffic with one rank.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct PeerStats {
    /// Its rank in the world.
    pub rank: usize,
    /// Messages sent whole, without waiting for a receive.
    pub eager_sent: u64,
    /// Messages announced first and sent once matched.
    pub rendezvous_sent: u64,
    /// Bytes in both kinds.
    pub bytes_sent: u64,
    /// Messages that arrived or were announced.
    pub messages_received: u64,
    /// Bytes in them.
    pub bytes_received: u64,
    /// Bytes that may still be sent eagerly.
    pub credit: u64,
    /// Sends that became a rendezvous for want of credit.
    pub credit_stalls: u64,
    /// Packets of this job that were dropped because they made no sense.
    pub malformed: u64,
    /// One for each pair of NICs; none for a local peer.
    pub paths: Vec<PathStats>,
}

/// The counters of one pair of NICs.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct PathStats {
    /// Our NIC.
    pub rail: String,
    /// The peer's address.
    pub remote: String,
    /// Whether it is carrying messages.
    pub healthy: bool,
    /// Whether its packets are encrypted.
    pub encrypted: bool,
    /// The longest UDP payload that has crossed it.
    pub max_packet: usize,
    /// The smoothed round-trip time.
    pub round_trip: Duration,
    /// The bytes that may be in flight.
    pub window: usize,
    /// The most that ever were.
    pub peak_in_flight: usize,
    /// Packets sent, by kind.
    pub sent: PacketCounts,
    /// Packets received, by kind.
    pub received: PacketCounts,
    /// Bytes in the packets that the peer acknowledged.
    pub bytes_acked: u64,
    /// Packets resent because an ack showed a gap.
    pub fast_resends: u64,
    /// Packets resent after a timer, or because the path failed.
    pub timeout_resends: u64,
    /// Resends that later proved needless.
    pub spurious_resends: u64,
    /// Packets received twice.
    pub duplicates: u64,
    /// Packets too old to tell from duplicates.
    pub out_of_window: u64,
    /// Times that its traffic moved to other paths.
    pub failovers: u64,
}

/// Packets, by what they carry.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct PacketCounts {
    /// Small messages and the protocol's handshakes.
    pub messages: u64,
    /// Fragments of large messages.
    pub fragments: u64,
    /// Acks that had no data to ride on.
    pub acks: u64,
    /// Probes of the path's health and MTU.
    pub probes: u64,
}

impl Stats {
    /// Every path to every peer.
    pub fn paths(&self) -> impl Iterator<Item = &PathStats> {
        self.peers.iter().flat_map(|peer| &peer.paths)
    }

    /// Packets resent, on all paths.
    pub fn resends(&self) -> u64 {
        self.paths().map(|path| path.fast_resends + path.timeout_resends).sum()
    }

    /// Damaged packets dropped, on all rails.
    pub fn crc_failures(&self) -> u64 {
        self.rails.iter().map(|rail| rail.crc_failures).sum()
    }

    /// Failovers, on all paths.
    pub fn failovers(&self) -> u64 {
        self.paths().map(|path| path.failovers).sum()
    }
}
