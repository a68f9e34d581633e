//! The link to a peer over UDP: reliable delivery on any number of paths.
//!
//! | File | Job |
//! |---|---|
//! | `transmit`, `arrive` | What leaves on which path; what an arriving packet or ack changes |
//! | `health` | When a path fails, and when it returns |
//! | `path`, `lane`, `receipts` | One pair of NICs; our packets on it; the peer's |
//! | `stream`, `labels`, `window`, `round_trip`, `mtu`, `drought` | One decision each |

mod arrive;
mod drought;
mod health;
mod labels;
mod lane;
mod mtu;
mod path;
mod receipts;
mod round_trip;
mod stream;
mod transmit;
mod window;

pub(crate) use arrive::Datagrams;
pub(crate) use health::{Overdue, RailChanged};
use labels::Labels;
use lane::Fate;
use path::Path;
use stream::{Inflow, Outflow};

use super::Endpoint;
use crate::node::{Id, Peers};
use crate::stats::PathStats;
use crate::{Card, Node, Rail, Time};

/// A path's place among those to one peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PathId(pub u16);

pub(super) struct Network {
    endpoint: Id<Endpoint>,
    peer: u32,
    /// The peer's rails.
    rails: Vec<Rail>,
    paths: Vec<Path>,
    /// The path for small messages; `None` if no path is up.
    preferred: Option<usize>,
    pub outflow: Outflow,
    pub labels: Labels,
    /// Taken out while its frames are read. Moving more than a pointer would wait for the copy of their bytes.
    inflow: Option<Box<Inflow>>,
    /// The last send's turn and time, and whether the tail of a burst is being held.
    last_send: (u64, Time),
    holding: bool,
    /// Scratch.
    fates: Vec<Fate>,
    acks: Vec<u8>,
}

impl Network {
    /// A link on every pair of rails that may work, if there is one.
    pub fn new(endpoint: Id<Endpoint>, peer: u32, card: &Card, node: &Node) -> Option<Self> {
        let path = |pair: (u8, u8)| Path::new(pair, &card.rails[usize::from(pair.1)], peer, node);
        let paths: Vec<_> = node.peers.card.pair_with(card).into_iter().map(path).collect();
        (!paths.is_empty()).then(|| Self {
            endpoint,
            peer,
            rails: card.rails.clone(),
            paths,
            preferred: None,
            outflow: Outflow::default(),
            labels: Labels::default(),
            inflow: None,
            last_send: (u64::MAX, Time::default()),
            holding: false,
            fates: Vec::new(),
            acks: Vec::new(),
        })
    }

    #[inline]
    pub fn has_several_paths(&self) -> bool {
        self.paths.len() > 1
    }

    #[inline]
    fn find_path(&self, local: u8, remote: u8) -> Option<usize> {
        self.paths.iter().position(|path| (path.local, path.remote) == (local, remote))
    }

    /// Sets the Endpoint's alarm for the earliest of the paths' timers.
    #[inline]
    fn set_alarm(&self, node: &mut Node) {
        let deadline = self.paths.iter().map(|path| path.deadline(node.settings.ack_delay)).min();
        node.wake_at(self.endpoint, deadline.unwrap_or(Time::NEVER));
    }

    pub fn stats(&self, peers: &Peers) -> Vec<PathStats> {
        self.paths.iter().map(|path| path.stats(peers)).collect()
    }
}
