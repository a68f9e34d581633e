//! Reading a node's state from outside, between deliveries.

use super::{Call, Node, Subject};
use crate::Summary;
use crate::stats::Stats;

/// An operation that has not completed.
#[derive(Clone, Copy, Debug)]
pub struct Pending {
    /// Where it was posted.
    pub call: Call,
    /// What it waits for.
    pub subject: Subject,
    /// Whether a task is waiting for it, or the program does nothing but poll.
    pub awaited: bool,
}

/// The messages that were dropped because their communicator or rank had finished.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Unreceived {
    /// How many.
    pub count: u64,
    /// The first few.
    pub first: Vec<Summary>,
}

impl Unreceived {
    pub(crate) fn add(&mut self, summary: Summary) {
        self.count += 1;
        if self.first.len() < 8 {
            self.first.push(summary);
        }
    }
}

/// Counts from which ranks can tell together that nothing is in flight. Only messages with a user's tag count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// Messages posted to be sent.
    pub sent: u64,
    /// Messages that have arrived or been announced.
    pub arrived: u64,
    /// Matched messages whose bytes are still coming.
    pub landing: u64,
    /// Messages that wait for a receive.
    pub waiting: u64,
}

impl Node {
    /// Its rank in the world.
    pub fn rank(&self) -> u32 {
        self.identity.rank
    }

    /// Whether it has been closed, or has failed.
    pub fn is_closed(&self) -> bool {
        self.closed
    }

    /// The operation that was posted last.
    pub fn last_call(&self) -> Option<Call> {
        self.requests.last_call
    }

    /// Adds one to the age of each awaited operation and of a loop that only polls, and returns the greatest.
    ///
    /// A watch that calls this at intervals finds long waits, and no operation has to read the clock.
    pub fn age_waits(&mut self) -> u8 {
        let older = |age: &mut u8| {
            *age = age.saturating_add(1);
            *age
        };
        let polling = self.requests.polling.age();
        self.requests.ages().flatten().map(older).fold(polling, u8::max)
    }

    /// Stops the operations that are awaited now from ageing, because they have been reported.
    pub fn excuse_waits(&mut self) {
        self.requests.ages().for_each(|age| *age = None);
        self.requests.polling.excuse();
    }

    /// The counters.
    pub fn stats(&self) -> Stats {
        let mut peers: Vec<_> = self.residents.endpoints.idle().map(|endpoint| endpoint.stats(&self.peers)).collect();
        peers.sort_by_key(|peer| peer.rank);
        Stats {
            rails: self.residents.transports.idle().map(|transport| transport.stats.clone()).collect(),
            peers,
            vfrag_restarts: self.residents.supervisors.idle().map(|supervisor| supervisor.restarts).sum(),
            unreceived: self.unreceived.count,
        }
    }

    /// The operations that have not completed.
    pub fn pending(&self) -> impl Iterator<Item = Pending> {
        self.requests.pending().map(|(id, request)| Pending {
            call: request.call,
            subject: request.subject,
            awaited: self.requests.is_awaited(id) || self.requests.polling.is_waiting(),
        })
    }

    /// The messages that wait for a receive, each with its communicator.
    pub fn unexpected(&self) -> impl Iterator<Item = (u64, Summary)> {
        self.residents.matchers.idle().flat_map(|matcher| matcher.unexpected())
    }

    /// The messages that will never be received.
    pub fn unreceived(&self) -> &Unreceived {
        &self.unreceived
    }

    /// What this rank has sent to, and been sent by, the ranks of the world that are `counted`.
    pub fn traffic(&self, counted: impl Fn(u32) -> bool) -> Traffic {
        let mut traffic = Traffic::default();
        self.residents.endpoints.idle().for_each(|endpoint| endpoint.count_traffic(&counted, &mut traffic));
        self.residents.matchers.idle().for_each(|matcher| matcher.count_traffic(&counted, &mut traffic));
        traffic
    }

    /// Whether the node would stay as it is but for heartbeats, unless a packet or a call came.
    pub fn is_idle(&self) -> bool {
        self.fatal.is_some()
            || self.residents.endpoints.idle().all(|endpoint| endpoint.is_idle())
                && !self.requests.pending().any(|(_, request)| matches!(request.subject, Subject::Sleep { .. }))
    }
}
