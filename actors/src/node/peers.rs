//! How a node reaches its peers, and what it knows of their failures.

use twinrail_transports::{Directory, Kind, Medium, Sweep};

use super::{Id, Node};
use crate::endpoint::{self, Endpoint};
use crate::transport::{self, Transport};
use crate::{Card, Failure, Rail, matcher};

/// What a node has to say to its job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    /// It needs this rank's card: call [`Node::introduce`].
    Lookup(u32),
    /// It has declared this rank failed, after the peer timeout.
    Silent(Failure),
}

/// One of our NICs.
pub(crate) struct Nic {
    pub transport: Id<Transport>,
    pub name: String,
    pub far: bool,
}

pub(crate) struct Peers {
    pub card: Card,
    pub transports: Vec<Id<Transport>>,
    /// In the order of the card's rails.
    pub nics: Vec<Nic>,
    pub local: Option<(Id<Transport>, Kind)>,
    endpoints: Directory<u32, Id<Endpoint>>,
    /// Each Endpoint's peer, by the Endpoint's index.
    pub ranks: Vec<u32>,
    pub failures: Vec<Failure>,
    pub notices: Vec<Notice>,
}

impl Peers {
    pub fn new(host: String) -> Self {
        Self {
            card: Card { host, ..Card::default() },
            transports: Vec::new(),
            nics: Vec::new(),
            local: None,
            endpoints: Directory::default(),
            ranks: Vec::new(),
            failures: Vec::new(),
            notices: Vec::new(),
        }
    }

    pub fn failure_of(&self, rank: u32) -> Option<&Failure> {
        self.failures.iter().find(|failure| failure.rank == rank as usize)
    }

    pub fn endpoints(&self) -> Vec<Id<Endpoint>> {
        self.endpoints.values().collect()
    }
}

impl Node {
    pub(super) fn add_medium(&mut self, medium: Box<dyn Medium>) {
        let profile = medium.profile().clone();
        let transport = self.start(|id, node| Transport::new(id, medium, node));
        self.peers.transports.push(transport);
        if let Some(rail) = Rail::of(&profile) {
            self.peers.card.rails.push(rail);
            self.peers.nics.push(Nic { transport, name: profile.name, far: profile.far });
        } else {
            self.peers.card.shared_memory |= profile.kind == Kind::SharedMemory;
            self.peers.local.get_or_insert((transport, profile.kind));
        }
    }

    /// What this rank publishes.
    pub fn card(&self) -> &Card {
        &self.peers.card
    }

    /// The Endpoint for a rank, which starts on first use.
    #[inline(always)]
    pub(crate) fn endpoint(&mut self, rank: u32) -> Id<Endpoint> {
        self.peers.endpoints.get(rank).unwrap_or_else(|| self.start_endpoint(rank))
    }

    #[cold]
    fn start_endpoint(&mut self, rank: u32) -> Id<Endpoint> {
        self.budget.open();
        self.peers.ranks.push(rank);
        self.start(|id, node| {
            node.peers.endpoints.insert(rank, id);
            Endpoint::new(id, rank, node)
        })
    }

    /// Runs something that the job, not the program, asks of the node.
    fn enter(&mut self, act: impl FnOnce(&mut Self)) {
        if self.fatal.is_none() {
            self.time_has_passed();
            act(self);
            self.settle();
        }
    }

    /// Answers a [`Notice::Lookup`].
    pub fn introduce(&mut self, rank: u32, card: Card) {
        self.enter(|node| {
            let endpoint = node.endpoint(rank);
            node.tell(endpoint, endpoint::Introduce(card));
        });
    }

    /// Starts to watch the next rank, so that the silence of a rank that nobody talks to is noticed too.
    pub fn watch_neighbour(&mut self) {
        self.enter(|node| _ = node.next_alive(1).map(|rank| node.endpoint(rank)));
    }

    /// The first rank not known to have failed, counting from `distance` after ours.
    fn next_alive(&self, distance: u32) -> Option<u32> {
        let super::Identity { rank, size, .. } = self.identity;
        (distance..size).map(|step| (rank + step) % size).find(|&other| self.peers.failure_of(other).is_none())
    }

    /// Whether there are peers on the network besides the running Endpoint's, and all of them have fallen silent.
    pub(crate) fn hears_no_other_host(&self) -> bool {
        self.residents.endpoints.idle().filter_map(Endpoint::hears_network).max() == Some(false)
    }

    /// A NIC's link has gone down or come up.
    pub fn link_changed(&mut self, name: &str, up: bool) {
        self.enter(|node| {
            if let Some(nic) = node.peers.nics.iter().find(|nic| nic.name == name) {
                node.tell(nic.transport, transport::LinkChanged { up });
            }
        });
    }

    /// A rank has exited without finalizing. What it sent before is delivered first.
    pub fn peer_exited(&mut self, failure: Failure) {
        // The bound keeps a flood from other ranks from holding up the news.
        for _ in 0..1024 {
            if !self.turn(Sweep::All) {
                break;
            }
        }
        self.enter(|node| node.declare_failed(failure, false));
    }

    /// The ranks known to have failed, in the order in which this rank heard of them.
    pub fn failures(&self) -> &[Failure] {
        &self.peers.failures
    }

    /// Fails what waits on a rank. The launcher tells everyone of an exit; news of silence must be `spread`.
    pub(crate) fn declare_failed(&mut self, failure: Failure, spread: bool) {
        let rank = failure.rank as u32;
        if rank == self.identity.rank {
            return self.fail(failure.into());
        }
        if self.peers.failure_of(rank).is_some() {
            return;
        }
        self.peers.failures.push(failure.clone());
        // Every rank hears of it, so only the lowest that is left warns.
        if !self.closed && (0..self.identity.rank).all(|lower| self.peers.failure_of(lower).is_some()) {
            crate::log!(WARN, rank = self.identity.rank, peer = rank, "rank {rank} failed: {}", failure.cause);
        } else {
            crate::log!(INFO, rank = self.identity.rank, peer = rank, "rank {rank} failed: {}", failure.cause);
        }
        if let Some(endpoint) = self.peers.endpoints.get(rank) {
            self.tell(endpoint, endpoint::Fail(failure.clone().into()));
        }
        for matcher in self.matchers() {
            self.tell(matcher, matcher::PeerFailed(failure.clone()));
        }
        if !matches!(self.peers.local, Some((_, Kind::InProcess))) {
            // The ranks 1, 2, 4, .. ahead pass it on in turn. The first of them is also the one to watch from now on.
            let distances = if spread { self.identity.size.ilog2() + 1 } else { 1 };
            for next in (0..distances).filter_map(|power| self.next_alive(1 << power)).collect::<Vec<_>>() {
                let endpoint = self.endpoint(next);
                if spread {
                    self.tell(endpoint, endpoint::Rumour(failure.clone()));
                }
            }
        }
    }
}
