//! The Transport: owns one NIC's sockets or one local medium.
//!
//! `network` seals and verifies packets; `local` passes records and copies between processes. This file polls, flushes,
//! and restarts a medium that has failed.

mod local;
mod network;

use std::collections::VecDeque;
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Duration;

use actix::{Actor, Handler, Supervised};
pub(crate) use local::{Fetch, Forsake, Put, Record};
use network::Gate;
pub(crate) use network::{Filling, Packets};
use twinrail_transports::memory::Data;
use twinrail_transports::{Address, Arrival, Batch, Kind, Medium, Sweep};

use crate::node::{Flow, Flush, Id, Recover, Tick, letter};
use crate::observer::{Event, MarkKind};
use crate::stats::RailStats;
use crate::vfrag::Vfrag;
use crate::wire::{Cut, Header};
use crate::{ErrorKind, Node, Time, endpoint, supervisor};

/// How soon a full socket or ring is tried again, if no turn comes first.
const RETRY: Duration = Duration::from_micros(500);
/// The pause before a restart, which doubles with each crash in a row.
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// A crash this long after the last restart starts a new row.
const STABLE: Duration = Duration::from_secs(10);

/// Where a Transport sends.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Route {
    pub transport: Id<Transport>,
    pub address: Address,
    /// On a network, the header of the first packet. The others count on from its number.
    pub header: Option<Header>,
}

pub(crate) struct Transport {
    id: Id<Self>,
    medium: Box<dyn Medium>,
    kind: Kind,
    gate: Gate,
    /// The batches handed to the medium, and how many of those it still holds.
    batches: u64,
    backlog: usize,
    /// The Vfrags whose watchdogs run, each with the count of batches up to its own.
    unsent: VecDeque<(u64, Id<Vfrag>)>,
    /// While it is down, when it restarts.
    down_until: Option<Time>,
    crashes_in_a_row: u32,
    restarted_at: Time,
    pub stats: RailStats,
}

impl Actor for Transport {
    type Context = Node;
}

impl Supervised for Transport {
    fn restarting(&mut self, node: &mut Node) {
        self.go_down("its Transport crashed", node);
    }
}

impl Recover for Transport {
    /// A local medium promises not to lose records, so it cannot start afresh.
    fn recover(&mut self, node: &mut Node) -> bool {
        self.kind == Kind::Network && {
            self.restarting(node);
            true
        }
    }
}

/// The node's driver asks what has arrived.
pub(crate) struct Poll(pub Sweep);
letter!(untraced Poll);

impl Handler<Poll> for Transport {
    type Result = ();

    #[inline(always)]
    fn handle(&mut self, Poll(sweep): Poll, node: &mut Node) {
        if self.down_until.is_some() {
            return;
        }
        let Self { medium, gate, stats, .. } = self;
        let arrived = medium.receive(sweep, &mut |arrival| match arrival {
            Arrival::Record { from, bytes, attachment } => local::deliver(from, bytes, attachment, stats, node),
            Arrival::Datagrams { bytes, segment } => gate.admit(bytes, segment, stats, node),
            Arrival::Hangup { from } => local::hang_up(from, node),
        });
        node.progressed |= self.check(arrived, node).unwrap_or(false);
        if self.backlog > 0 {
            node.flush_transport(self.id);
        }
    }
}

impl Handler<Flush> for Transport {
    type Result = ();

    #[inline]
    fn handle(&mut self, _: Flush, node: &mut Node) {
        self.flush(node);
    }
}

/// Some fragments of a large message.
pub(crate) struct Fragments {
    pub flow: Flow,
    pub vfrag: Id<Vfrag>,
    pub route: Route,
    pub data: Arc<Data>,
    pub cut: Cut,
    pub mask: u64,
}
letter!(Fragments, flow: |fragments, _| Some(fragments.flow));

impl Handler<Fragments> for Transport {
    type Result = ();

    fn handle(&mut self, fragments: Fragments, node: &mut Node) {
        match fragments.route.header {
            Some(header) => self.send_fragment_packets(&fragments, header, node),
            None => self.send_fragment_records(&fragments, node),
        }
        self.unsent.push_back((self.batches, fragments.vfrag));
        node.flush_transport(self.id);
        node.time_has_passed();
    }
}

/// The NIC's link has gone down or come up.
pub(crate) struct LinkChanged {
    pub up: bool,
}
letter!(LinkChanged);

impl Handler<LinkChanged> for Transport {
    type Result = ();

    fn handle(&mut self, LinkChanged { up }: LinkChanged, node: &mut Node) {
        self.tell_endpoints((!up).then_some("its link is down"), node);
    }
}

/// A watchdog has run out: the medium does not send what it was given.
pub(crate) struct Unstick;
letter!(Unstick);

impl Handler<Unstick> for Transport {
    type Result = ();

    fn handle(&mut self, _: Unstick, node: &mut Node) {
        // A full ring only means that the peer is slow.
        if self.kind == Kind::Network && self.down_until.is_none() {
            self.go_down("its Transport stopped sending", node);
        }
    }
}

impl Handler<Tick> for Transport {
    type Result = ();

    fn handle(&mut self, _: Tick, node: &mut Node) {
        match self.down_until {
            None => self.flush(node),
            Some(time) if node.now() < time => node.wake_at(self.id, time),
            Some(_) => self.restart(node),
        }
    }
}

impl Transport {
    pub fn new(id: Id<Self>, medium: Box<dyn Medium>, node: &Node) -> Self {
        let profile = medium.profile();
        Self {
            id,
            kind: profile.kind,
            gate: Gate::new(profile, node),
            stats: RailStats { name: profile.name.clone(), ..RailStats::default() },
            medium,
            batches: 0,
            backlog: 0,
            unsent: VecDeque::new(),
            down_until: None,
            crashes_in_a_row: 0,
            restarted_at: Time::default(),
        }
    }

    pub fn park(&mut self, watch: &mut dyn FnMut(BorrowedFd<'_>)) -> bool {
        self.down_until.is_some() || self.medium.park(watch)
    }

    /// Whether no record would be lost if the rank ended now. Packets are covered by their acks.
    pub fn is_drained(&self) -> bool {
        self.kind == Kind::Network || self.backlog == 0
    }

    #[inline(always)]
    fn send(&mut self, batch: Batch<'_>, packets: u32, fill: &mut dyn FnMut(&mut [u8]), node: &mut Node) {
        if self.down_until.is_none() {
            self.batches += 1;
            self.stats.packets_sent += u64::from(packets);
            self.stats.bytes_sent += batch.len as u64;
            let (bytes, sent) = (batch.len, self.medium.send(batch, fill));
            node.requests.report(|| Event::Transmitted { transport: self.id.index, bytes });
            self.check(sent, node);
            if !self.medium.is_flushed() {
                node.flush_transport(self.id);
            }
        }
    }

    #[inline]
    fn flush(&mut self, node: &mut Node) {
        if self.down_until.is_some() {
            return;
        }
        let backlog = self.medium.flush();
        self.backlog = self.check(backlog, node).unwrap_or(0);
        if self.kind == Kind::InProcess {
            node.requests.due.extend(std::iter::from_fn(|| self.medium.take_waker()));
        }
        if self.backlog > 0 || !self.unsent.is_empty() {
            self.report_sent(node);
        }
    }

    fn report_sent(&mut self, node: &mut Node) {
        let sent = self.batches.saturating_sub(self.backlog as u64);
        while let Some((_, vfrag)) = self.unsent.pop_front_if(|(batches, _)| *batches <= sent) {
            let supervisor = node.supervisor();
            node.tell(supervisor, supervisor::Sent(vfrag));
        }
        if self.backlog > 0 {
            let retry = node.now() + RETRY;
            node.wake_at(self.id, retry);
        }
    }

    #[inline(always)]
    fn check<T>(&mut self, result: io::Result<T>, node: &mut Node) -> Option<T> {
        result.map_err(|error| self.medium_failed(&error, node)).ok()
    }

    #[cold]
    fn medium_failed(&mut self, error: &io::Error, node: &mut Node) {
        let problem = format!("{} failed: {error}", self.stats.name);
        if self.kind == Kind::Network {
            crate::log!(WARN, rank = node.identity.rank, "{problem}");
            self.go_down("its Transport failed", node);
        } else {
            node.fail(ErrorKind::Broken(problem.into()));
        }
    }

    /// Stops using the medium, moves its traffic elsewhere, and plans a restart.
    fn go_down(&mut self, why: &'static str, node: &mut Node) {
        let now = node.now();
        self.crashes_in_a_row = if now - self.restarted_at < STABLE { self.crashes_in_a_row + 1 } else { 1 };
        let pause = FIRST_PAUSE.saturating_mul(1 << (self.crashes_in_a_row - 1).min(20)).min(LONGEST_PAUSE);
        let exhausted = self.crashes_in_a_row > node.settings.restart_limit;
        if exhausted {
            let (rail, limit) = (&self.stats.name, node.settings.restart_limit);
            crate::log!(WARN, rank = node.identity.rank, rail, "{rail} is given up after {limit} restarts in a row");
        }
        let restart = if exhausted { Time::NEVER } else { now + pause };
        (self.down_until, self.backlog) = (Some(restart), 0);
        self.unsent.clear();
        node.wake_at(self.id, restart);
        self.tell_endpoints(Some(why), node);
    }

    fn restart(&mut self, node: &mut Node) {
        (self.down_until, self.restarted_at) = (None, node.now());
        self.stats.restarts += 1;
        let reopened = self.medium.reopen();
        if self.check(reopened, node).is_some() {
            let rail = &self.stats.name;
            node.mark(MarkKind::Restart.on(rail, None), format_args!("{rail} restarted"));
            self.tell_endpoints(None, node);
        }
    }

    fn tell_endpoints(&self, trouble: Option<&'static str>, node: &mut Node) {
        for endpoint in node.peers.endpoints() {
            node.tell(endpoint, endpoint::RailChanged { rail: self.gate.rail, trouble });
        }
    }
}
