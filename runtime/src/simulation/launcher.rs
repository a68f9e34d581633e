//! The part that `twinrail run` plays: starting ranks, passing on cards and exits, and ending the job.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::task::Poll;

use fastrand::Rng;
use twinrail_actors::{Clock, ErrorKind, Identity, Node, Notice};
use twinrail_transports::Medium;
use twinrail_transports::simulated::{Network, Nic};

use super::Simulation;
use super::engine::Engine;
use super::rank::{News, Signal};
use crate::Settings;
use crate::job::exit_failure;
use crate::launch::protocol::{self, Request, VERSION};
use crate::launch::{Action, Coordinator};
use crate::settings::TransportKind;

/// The polls in which a rank may return its own error, once the job has ended.
const LAST_POLLS: u32 = 1000;

/// A node for each rank, with the media that a real process would open.
pub(super) fn nodes(
    plan: &Simulation,
    hosts: usize,
    settings: &Arc<Settings>,
    (network, clock): (&Network, &Arc<AtomicU64>),
    random: &mut Rng,
) -> Vec<Node> {
    let (size, hosts) = (settings.ranks, hosts as u32);
    let (job, key, one_host) = (random.u64(..), random.u128(..).to_le_bytes(), hosts == 1);
    let kinds =
        &settings.transports[..if one_host { settings.transports.len().min(1) } else { settings.transports.len() }];
    let node = |rank| {
        let (host, mut media) = (rank % hosts, Vec::<Box<dyn Medium>>::new());
        if kinds.contains(&TransportKind::SharedMemory) && (one_host || host + hosts < size) {
            media.push(Box::new(network.open_memory(rank)));
        }
        for rail in (0..plan.rails).filter(|_| kinds.contains(&TransportKind::Udp)) {
            let mut nic = Nic::new(rank, host, rail);
            (plan.nics)(&mut nic);
            media.push(Box::new(network.open(nic)));
        }
        let identity = Identity { rank, size, job, key, host: format!("host{host}"), one_host };
        Node::new(identity, settings.clone(), Clock::Virtual(clock.clone()), media)
    };
    (0..size).map(node).collect()
}

/// The coordinator of a job that every rank has joined.
pub(super) fn coordinator(size: usize, one_host: bool, keep_going: bool) -> Coordinator {
    let mut coordinator = Coordinator::new(size, one_host, keep_going);
    for rank in 0..size {
        coordinator.handle(rank, Request::Hello { version: VERSION, rank, size });
        coordinator.handle(rank, Request::Publish(Vec::new()));
    }
    coordinator
}

impl Engine<'_> {
    /// Serves what ranks have asked for, and carries out what the coordinator makes of it.
    pub fn serve(&mut self) {
        while self.alive > 0 {
            if let Some(action) = self.coordinator.next_action() {
                self.carry_out(action);
                continue;
            }
            let Some((rank, signal)) = self.signals.lock().pop_front() else { return };
            match signal {
                Signal::Woken => self.run_soon(rank),
                Signal::Notice(Notice::Lookup(peer)) => {
                    self.tell(rank, News::Card(peer, self.cards[peer as usize].clone()))
                }
                Signal::Notice(Notice::Silent(failure)) => self.coordinator.handle(rank, Request::silent(&failure)),
                Signal::Drained => self.coordinator.handle(rank, Request::Finish),
                Signal::Abort(code) => {
                    self.first_failure.get_or_insert(rank);
                    self.end_job(&ErrorKind::Aborted { rank, code });
                }
            }
        }
    }

    fn carry_out(&mut self, action: Action) {
        match action {
            Action::Tell(to, protocol::Notice::Exited { rank, cause }) => {
                self.tell(to, News::Exited(exit_failure(rank, &cause)))
            }
            Action::Tell(to, protocol::Notice::Finished) => self.tell(to, News::Finished),
            Action::Report(crate::launch::Failure { rank: Some(rank), cause, fatal, .. }) => {
                let kind = ErrorKind::from(exit_failure(rank, &cause));
                self.first_failure.get_or_insert(rank);
                self.kill(rank, &kind);
                if fatal {
                    self.end_job(&kind);
                }
            }
            _ => {}
        }
    }

    /// A rank's program has returned or panicked.
    pub fn ended(&mut self, rank: usize, cause: Option<String>) {
        self.exit(rank);
        if let Some(message) = cause {
            self.first_failure.get_or_insert(rank);
            self.coordinator.handle(rank, Request::Fail { code: 1, message, abort: false });
        }
    }

    /// Ends a rank before its program has, with this as its outcome.
    pub fn kill(&mut self, rank: usize, kind: &ErrorKind) {
        if self.exit(rank) {
            self.first_failure.get_or_insert(rank);
            self.deaths.push((rank, kind.clone()));
        }
    }

    /// Fails every operation of every rank, and kills the ranks that do not then return.
    pub fn end_job(&mut self, kind: &ErrorKind) {
        for rank in self.ranks.iter_mut().flatten() {
            rank.with_node(|node| node.fail(kind.clone()));
            rank.news = [News::Finished].into();
        }
        let now = self.now();
        for place in 0..self.ranks.len() {
            let Some(rank) = self.ranks[place].as_mut().filter(|rank| rank.pauses == 0) else { continue };
            if let Some(Poll::Ready(cause)) = (0..LAST_POLLS).map(|_| rank.step(now)).find(Poll::is_ready) {
                self.exit(place);
                self.first_failure = self.first_failure.or(cause.map(|_| place));
            }
        }
        (0..self.ranks.len()).for_each(|rank| self.kill(rank, kind));
    }
}
