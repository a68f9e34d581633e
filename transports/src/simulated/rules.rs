//! What can go wrong, where, and how often it did.

use std::sync::Arc;
use std::time::Duration;

/// What a [`Rule`] does. Each `f64` is a probability, for one packet or one call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    /// Drops packets.
    Loss(f64),
    /// Delivers packets a second time, this much later.
    Replay(f64, Duration),
    /// Holds packets back for up to ten times the network's delay, so that later ones overtake them.
    Reordering(f64),
    /// Flips a bit of packets, or cuts them short.
    Corruption(f64),
    /// Adds to the time that every packet takes.
    Delay(Duration),
    /// Limits the NICs at both ends to this many bits a second.
    Rate(u64),
    /// Drops IP packets longer than this, and tells nobody.
    Mtu(usize),
    /// Drops every packet.
    Cut,
    /// Makes calls of the medium return an error.
    Errors(f64),
    /// Makes calls of the medium panic.
    Panics(f64),
    /// Makes the medium hold on to what it is given to send.
    Stall,
}

/// A packet as it leaves its sender.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Datagram<'a> {
    /// The sender's rank.
    pub from: u32,
    /// The receiver's rank.
    pub to: u32,
    /// The rail that it is on.
    pub rail: u8,
    /// Its UDP payload.
    pub bytes: &'a [u8],
}

/// Picks packets by their contents. It must not call the network.
pub type Filter = Arc<dyn Fn(Datagram<'_>) -> bool + Send + Sync>;

/// An effect and its reach. `None` is everywhere.
#[derive(Clone)]
pub struct Rule {
    /// What it does.
    pub effect: Effect,
    /// The rail.
    pub rail: Option<u8>,
    /// The sending rank.
    pub from: Option<u32>,
    /// The receiving rank.
    pub to: Option<u32>,
    /// A rank at either end.
    pub at: Option<u32>,
    /// The packets.
    pub only: Option<Filter>,
}

impl Rule {
    /// A rule that holds everywhere.
    pub fn new(effect: Effect) -> Self {
        Self { effect, rail: None, from: None, to: None, at: None, only: None }
    }

    pub(super) fn covers(&self, packet: Datagram<'_>) -> bool {
        self.rail.is_none_or(|rail| rail == packet.rail)
            && self.from.is_none_or(|rank| rank == packet.from)
            && self.to.is_none_or(|rank| rank == packet.to)
            && self.at.is_none_or(|rank| rank == packet.from || rank == packet.to)
            && self.only.as_ref().is_none_or(|only| only(packet))
    }

    /// Whether it reaches the NIC that `rank` has on `rail`.
    pub fn covers_nic(&self, rank: u32, rail: u8) -> bool {
        self.rail.is_none_or(|ours| ours == rail)
            && [self.from, self.to, self.at].iter().flatten().all(|&it| it == rank)
    }
}

/// What happened on a network.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Packets sent.
    pub sent: u64,
    /// Packets dropped by chance.
    pub lost: u64,
    /// Packets delivered twice.
    pub duplicated: u64,
    /// Packets held back.
    pub reordered: u64,
    /// Packets damaged.
    pub corrupted: u64,
    /// Packets dropped by a cut, or a link that was down.
    pub cut: u64,
    /// Packets dropped for exceeding an MTU.
    pub oversized: u64,
    /// Packets dropped because a NIC's queue was full.
    pub overflowed: u64,
    /// Packets dropped because their receiver's socket buffer was full.
    pub overrun: u64,
    /// Calls of a medium that returned an error.
    pub errors: u64,
    /// Calls of a medium that panicked.
    pub panics: u64,
    /// Flushes that sent nothing because the medium had stalled.
    pub stalls: u64,
}
