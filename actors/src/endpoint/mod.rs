//! The Endpoint: everything about one peer.
//!
//! `sending` and `receiving` speak in [`Frame`]s, whatever the link, and a large message goes on from them to `transfer`
//! and `landing`. `local` and `network` get the frames and fragments across. This file is the link's life: connecting,
//! heartbeats and failure.

mod landing;
mod local;
mod network;
mod receiving;
mod sending;
mod transfer;

use std::mem;
use std::sync::Arc;

use actix::{Actor, Handler};
pub(crate) use landing::{Fetched, Matched, Refused, Taken};
use local::Local;
pub(crate) use local::{Frames, Hangup};
use network::Network;
pub(crate) use network::{Datagrams, Overdue, PathId, RailChanged};
use receiving::Receiving;
use sending::Sending;
pub(crate) use sending::{Posting, Recall};
pub(crate) use transfer::{Delivered, Offer, PutDone};
use twinrail_transports::Kind;
use twinrail_transports::memory::Data;

use crate::node::{Flow, Flush, Id, Peers, Recover, Tick, letter};
use crate::settings::TransportKind;
use crate::stats::PeerStats;
use crate::wire::Frame;
use crate::{Card, ErrorKind, Failure, Node, Notice, Time, Traffic, supervisor, transport};

/// The heartbeats in one peer timeout. Counting them, instead of reading the clock, excuses time when we did not run.
const BEATS: u32 = 30;
/// A rank that has lost several peers and hears from none may be the one that is cut off. It waits this many more, so
/// that the job puts it out before it puts out others.
const BEATS_OF_DOUBT: u32 = 4;

pub(crate) struct Endpoint {
    id: Id<Self>,
    rank: u32,
    link: Link,
    sending: Sending,
    receiving: Receiving,
    next_beat: Time,
    /// The heartbeats since the peer last answered.
    silent_beats: u32,
    /// The heartbeats since a path could last carry messages. Probes may cross where nothing else does.
    blocked_beats: u32,
    /// Buffers that a failed peer's process may still copy from or to.
    quarantine: Vec<Arc<Data>>,
    stats: PeerStats,
}

enum Link {
    /// It waits for the peer's card.
    Connecting(Box<Early>),
    /// The peer is this rank.
    Loop,
    Local(Local),
    Network(Box<Network>),
    Failed(Box<ErrorKind>),
}

/// What came before the peer's card.
#[derive(Default)]
struct Early {
    datagrams: Vec<Datagrams<'static>>,
    rumours: Vec<Failure>,
}

impl Actor for Endpoint {
    type Context = Node;

    fn started(&mut self, node: &mut Node) {
        if let Some(failure) = node.peers.failure_of(self.rank) {
            self.link = Link::Failed(Box::new(failure.clone().into()));
        } else if self.rank == node.identity.rank {
            self.link = Link::Loop;
        } else if let Some(local) = Local::of(node).filter(|_| node.identity.one_host) {
            self.connect(Link::Local(local), node);
        } else {
            self.link = Link::Connecting(Box::default());
            node.peers.notices.push(Notice::Lookup(self.rank));
        }
    }
}

impl Recover for Endpoint {}

/// The peer's card has come.
pub(crate) struct Introduce(pub Card);
letter!(Introduce);

impl Handler<Introduce> for Endpoint {
    type Result = ();

    fn handle(&mut self, Introduce(card): Introduce, node: &mut Node) {
        if !matches!(self.link, Link::Connecting(_)) {
            return;
        }
        let same_host = card.shared_memory && card.host == node.peers.card.host;
        let link = node.settings.clone().transports.iter().find_map(|kind| match kind {
            TransportKind::SharedMemory => Local::of(node).filter(|_| same_host).map(Link::Local),
            TransportKind::Udp => Network::new(self.id, self.rank, &card, node).map(Box::new).map(Link::Network),
        });
        match link {
            Some(link) => self.connect(link, node),
            None => {
                let list = |card: &Card| format!("{:?}", card.rails.iter().map(|rail| rail.ip).collect::<Vec<_>>());
                let (ours, theirs) = (list(&node.peers.card), list(&card));
                let reason = format!(
                    "none of this rank's addresses {ours} pairs with one of its {theirs}; \
                     check TWINRAIL_RAILS and TWINRAIL_TRANSPORTS"
                );
                self.fail(ErrorKind::Unreachable { rank: self.rank as usize, reason: reason.into() }, node);
            }
        }
    }
}

/// The peer has failed.
pub(crate) struct Fail(pub ErrorKind);
letter!(Fail);

impl Handler<Fail> for Endpoint {
    type Result = ();

    fn handle(&mut self, Fail(kind): Fail, node: &mut Node) {
        self.fail(kind, node);
    }
}

/// Tell the peer that a third rank has fallen silent.
pub(crate) struct Rumour(pub Failure);
letter!(Rumour);

impl Handler<Rumour> for Endpoint {
    type Result = ();

    fn handle(&mut self, Rumour(failure): Rumour, node: &mut Node) {
        match &mut self.link {
            Link::Connecting(early) => early.rumours.push(failure),
            _ => self.say(Frame::Failed { rank: failure.rank as u32, cause: &failure.cause }, node),
        }
    }
}

impl Handler<Flush> for Endpoint {
    type Result = ();

    fn handle(&mut self, _: Flush, node: &mut Node) {
        self.grant_credit(node);
        match &mut self.link {
            Link::Network(network) => network.transmit(self.sending.transfers > 0, node),
            Link::Local(local) if self.sending.transfers > 0 => local.transmit(self.id, self.rank, node),
            _ => {}
        }
    }
}

impl Handler<Tick> for Endpoint {
    type Result = ();

    fn handle(&mut self, _: Tick, node: &mut Node) {
        let now = node.now();
        if self.next_beat <= now {
            self.beat(now, node);
        }
        self.check_stuck(now, node);
        if let Link::Network(network) = &mut self.link {
            network.expire(now, node);
            node.flush_endpoint(self.id);
        }
        node.wake_at(self.id, self.next_beat.min(self.receiving.stuck_at));
    }
}

impl Endpoint {
    pub fn new(id: Id<Self>, rank: u32, node: &Node) -> Self {
        Self {
            id,
            rank,
            link: Link::Loop,
            sending: Sending::new(node.budget.initial),
            receiving: Receiving::new(node.budget.initial),
            next_beat: Time::NEVER,
            silent_beats: 0,
            blocked_beats: 0,
            quarantine: Vec::new(),
            stats: PeerStats { rank: rank as usize, ..PeerStats::default() },
        }
    }

    #[cold]
    fn connect(&mut self, link: Link, node: &mut Node) {
        let before = mem::replace(&mut self.link, link);
        if !self.is_in_process() {
            self.next_beat = node.now() + node.settings.peer_timeout / BEATS;
            node.wake_at(self.id, self.next_beat);
        }
        if let Link::Connecting(early) = before {
            early.datagrams.into_iter().for_each(|datagrams| self.handle(datagrams, node));
            early.rumours.into_iter().for_each(|failure| self.handle(Rumour(failure), node));
            self.send_waiting(node);
            node.flush_endpoint(self.id);
        }
    }

    /// Whether memory can reach the peer by pointer.
    #[inline]
    fn is_in_process(&self) -> bool {
        matches!(self.link, Link::Loop | Link::Local(Local { kind: Kind::InProcess, .. }))
    }

    /// Puts a frame on the link. On a network it leaves at the next `Flush`.
    #[inline(always)]
    fn emit(&mut self, frame: Frame<'_>, flow: Option<Flow>, attachment: Option<Arc<Data>>, node: &mut Node) {
        let (head, body) = frame.encode();
        match &mut self.link {
            Link::Local(local) => {
                let record = transport::Record { to: self.rank, flow, head: &head, body, attachment };
                node.tell(local.transport, record);
            }
            Link::Network(network) => {
                network.outflow.push(&head, body);
                if let Some(flow) = flow.filter(|_| node.is_traced()) {
                    network.labels.add(network.outflow.held(), head.len() + body.len(), flow);
                }
            }
            Link::Loop => node.tell(self.id, Frames { bytes: [&head, body].concat(), attachment }),
            Link::Connecting(_) | Link::Failed(_) => {}
        }
    }

    /// Sends one of the protocol's own frames, without delay.
    fn say(&mut self, frame: Frame<'_>, node: &mut Node) {
        self.say_with(frame, None, None, node);
    }

    #[inline(never)]
    fn say_with(&mut self, frame: Frame<'_>, flow: Option<Flow>, attachment: Option<Arc<Data>>, node: &mut Node) {
        self.emit(frame, flow, attachment, node);
        if matches!(self.link, Link::Network(_)) {
            node.flush_endpoint(self.id);
        }
    }

    /// Asks a quiet peer for a sign of life, or gives it up.
    fn beat(&mut self, now: Time, node: &mut Node) {
        let timeout = node.settings.peer_timeout;
        (self.next_beat, self.silent_beats) = (now + timeout / BEATS, self.silent_beats + 1);
        let is_blocked = matches!(&self.link, Link::Network(network) if network.is_blocked(now, timeout / BEATS));
        self.blocked_beats = if is_blocked { self.blocked_beats + 1 } else { 0 };
        let overdue = self.silent_beats.max(self.blocked_beats).saturating_sub(BEATS + 1);
        if overdue > BEATS_OF_DOUBT || overdue > 0 && !(self.hears_network().is_some() && node.hears_no_other_host()) {
            let tried = match &self.link {
                Link::Network(network) => network.describe(&node.peers),
                _ => "shared memory".into(),
            };
            let except = if self.silent_beats > BEATS / 2 { "" } else { ", but for short probes," };
            let cause =
                format!("it did not answer rank {}{except} for {timeout:?} on {tried}", node.identity.rank).into();
            let failure = Failure { rank: self.rank as usize, cause };
            node.peers.notices.push(Notice::Silent(failure.clone()));
            return node.declare_failed(failure, true);
        }
        match &mut self.link {
            Link::Network(network) => network.beat(now, timeout / BEATS),
            _ if self.silent_beats > 1 => self.say(Frame::Heartbeat { answer: false }, node),
            _ => {}
        }
    }

    /// Whether the peer has answered lately, if it is reached over a network.
    pub fn hears_network(&self) -> Option<bool> {
        matches!(self.link, Link::Network(_)).then(|| self.silent_beats.max(self.blocked_beats) <= BEATS / 2)
    }

    /// Ends everything that is under way with the peer.
    #[cold]
    fn fail(&mut self, kind: ErrorKind, node: &mut Node) {
        if matches!(self.link, Link::Failed(_)) {
            return;
        }
        self.stats = self.stats(&node.peers);
        self.stats.paths.iter_mut().for_each(|path| path.healthy = false);
        if self.sending.transfers > 0 {
            let supervisor = node.supervisor();
            node.tell(supervisor, supervisor::Evacuate { endpoint: self.id, path: None });
        }
        if let Link::Local(local) = &self.link {
            node.tell(local.transport, transport::Forsake(self.rank));
        }
        self.link = Link::Failed(Box::new(kind.clone()));
        (self.next_beat, self.receiving.stuck_at) = (Time::NEVER, Time::NEVER);
        self.fail_sends(&kind, node);
        self.fail_landings(&kind, node);
    }

    /// The peer broke the protocol, so nothing more from it can be trusted.
    #[cold]
    fn violated(&mut self, node: &mut Node) {
        self.stats.malformed += 1;
        let cause = format!("it sent rank {} a frame that makes no sense", node.identity.rank).into();
        let failure = Failure { rank: self.rank as usize, cause };
        self.fail(failure.clone().into(), node);
        node.declare_failed(failure, false);
    }

    /// Whether everything sent to the peer has arrived or failed, and nothing matched is still coming from it.
    pub fn is_drained(&self) -> bool {
        self.sending.is_empty() && self.receiving.is_empty() && !self.has_unacked_frames()
    }

    /// Whether it would stay as it is, but for heartbeats, unless a packet or a call came.
    pub fn is_idle(&self) -> bool {
        !matches!(self.link, Link::Connecting(_))
            && self.sending.transfers == 0
            && self.receiving.stuck_at == Time::NEVER
            && !self.has_unacked_frames()
    }

    fn has_unacked_frames(&self) -> bool {
        matches!(&self.link, Link::Network(network) if !network.outflow.is_empty())
    }

    pub fn stats(&self, peers: &Peers) -> PeerStats {
        let mut stats = PeerStats { credit: self.sending.credit.bytes, ..self.stats.clone() };
        if let Link::Network(network) = &self.link {
            stats.paths = network.stats(peers);
        }
        stats
    }

    pub fn count_traffic(&self, counted: impl Fn(u32) -> bool, traffic: &mut Traffic) {
        if counted(self.rank) {
            traffic.sent += self.sending.user_messages();
            traffic.arrived += self.receiving.user_messages;
        }
    }
}

/// Memory that another process may still copy from or to must never be reused.
impl Drop for Endpoint {
    fn drop(&mut self) {
        let exposed = self.sending.take_exposed().chain(self.receiving.take_exposed());
        exposed.chain(self.quarantine.drain(..)).for_each(mem::forget);
    }
}
