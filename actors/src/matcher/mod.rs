//! The Matcher: pairs one communicator's receives with its messages.

mod ending;
mod filling;
mod index;
mod landing;
mod message;
mod queues;

use std::sync::Arc;

use actix::{Actor, Handler};
pub(crate) use ending::{Close, Open, PeerFailed, Stuck, Withdraw};
use filling::Filling;
pub(crate) use filling::{Begun, BrokenOff, Piece};
use index::Key;
pub(crate) use landing::Landed;
use landing::{Fate, Landing};
pub(crate) use message::{Announcement, Body, Message};
use queues::{PostedReceives, UnexpectedMessages};
use rustc_hash::FxHashMap;
use slab::Slab;
use twinrail_transports::memory::Block;

use crate::node::{Charge, Flow, Id, Place, Recover, letter};
use crate::{ErrorKind, Failure, Node, Outcome, Payload, RequestId, Selector, Summary, Target, Traffic, tags};

pub(crate) struct Matcher {
    id: Id<Self>,
    context: u64,
    posted: PostedReceives,
    unexpected: UnexpectedMessages,
    /// Messages that a matched probe has set aside.
    claimed: Slab<Message<'static>>,
    landings: Slab<Landing>,
    /// By source.
    fillings: FxHashMap<u32, Filling>,
    /// Its ranks in the world; `None` is all of them.
    members: Option<Arc<[u32]>>,
    /// Whether the program has declared the communicator yet, and whether it has finished with it.
    opened: bool,
    closed: bool,
    /// The members that have failed.
    failed: Vec<Failure>,
}

impl Actor for Matcher {
    type Context = Node;

    fn stopped(&mut self, node: &mut Node) {
        node.forget_matcher(self.context);
    }
}

impl Recover for Matcher {}

impl Summary {
    fn flow(&self, rank: u32) -> Option<Flow> {
        Some(Flow { source: self.source, destination: rank, number: self.number })
    }
}

/// The program posts a receive, whose arguments are in its request.
pub(crate) struct Post(pub RequestId);
letter!(Post);

impl Handler<Post> for Matcher {
    type Result = ();

    #[inline(always)]
    fn handle(&mut self, Post(request): Post, node: &mut Node) {
        let posted = node.requests.get(request);
        let key = match posted.receive.selector {
            Selector::Matching { source, tag } => Key::new(source, tag),
            Selector::Claimed(claim) => return self.receive_claimed(request, claim, node),
        };
        if let Some(entry) = self.unexpected.earliest_for(key) {
            self.receive_unexpected(request, entry, node);
        } else if let Some(failure) = self.failure_for(&posted.receive) {
            Self::end_unmatched(request, ErrorKind::from(failure.clone()).into(), node);
        } else {
            posted.place = Place::Posted(self.posted.add(key, request));
        }
    }
}

/// The next message from some peer.
pub(crate) struct Arrived<'a>(pub Message<'a>);
letter!(
    Arrived<'_>,
    owned: |Arrived(message)| Arrived(message.keep(|bytes| Body::Owned(Box::new(Block::copy_of(bytes, 1).into())))),
    flow: |arrived, rank| arrived.0.summary.flow(rank)
);

impl Handler<Arrived<'_>> for Matcher {
    type Result = ();

    #[inline]
    fn handle(&mut self, Arrived(message): Arrived<'_>, node: &mut Node) {
        self.offer(message, node);
    }
}

/// The same, for an eager message whose bytes are still in the medium's buffer.
pub(crate) struct Arriving<'a> {
    pub summary: &'a Summary,
    pub charge: Charge,
    pub bytes: &'a [u8],
}
letter!(
    for Arrived: Arriving<'_> => Arrived<'static>,
    owned: |arriving| crate::node::Letter::into_owned(Arrived(arriving.message())),
    flow: |arriving, rank| arriving.summary.flow(rank)
);

impl<'a> Arriving<'a> {
    #[inline(always)]
    fn message(self) -> Message<'a> {
        Message { summary: *self.summary, charge: Some(self.charge), body: Body::Borrowed(self.bytes) }
    }
}

impl Handler<Arriving<'_>> for Matcher {
    type Result = ();

    #[inline(always)]
    fn handle(&mut self, arriving: Arriving<'_>, node: &mut Node) {
        let Arriving { summary, charge, bytes } = arriving;
        match self.posted.earliest_for(summary.source, summary.tag) {
            Some(entry) if Self::complete_with(self.posted.request(entry), summary, bytes, node) => {
                self.posted.remove(entry);
                node.refund(charge);
            }
            _ => self.offer(arriving.message(), node),
        }
    }
}

/// The program cancels or drops a pending receive.
pub(crate) struct Retract {
    pub request: RequestId,
    pub place: Place,
}
letter!(Retract);

impl Handler<Retract> for Matcher {
    type Result = ();

    fn handle(&mut self, Retract { request, place }: Retract, node: &mut Node) {
        let mut buffer = None;
        match place {
            Place::Posted(entry) => buffer = node.requests.get(self.posted.remove(entry)).receive.take().into_buffer(),
            Place::Landing(key) => {
                let landing = &mut self.landings[key as usize];
                landing.fate = Fate::Orphan;
                let summary = landing.summary;
                self.offer(Message { summary, charge: None, body: Body::Landing(key) }, node);
            }
            Place::Unknown | Place::Announced(_) => unreachable!("a pending receive is posted or landing"),
        }
        node.requests.complete(request, Outcome::Cancelled(buffer.map(Payload::Lent)));
    }
}

/// The program dropped a receive or a matched probe that had completed.
pub(crate) struct Restore(pub Outcome);
letter!(Restore);

impl Handler<Restore> for Matcher {
    type Result = ();

    fn handle(&mut self, Restore(outcome): Restore, node: &mut Node) {
        let message = match outcome {
            Outcome::Received(summary, data) => Some(Message { summary, charge: None, body: Body::Owned(data.into()) }),
            Outcome::Claimed(_, claim) => self.claimed.try_remove(claim),
            _ => None,
        };
        if let Some(message) = message {
            self.offer(message, node);
        }
    }
}

impl Matcher {
    pub fn new(id: Id<Self>, context: u64, closed: bool) -> Self {
        Self {
            id,
            context,
            posted: PostedReceives::default(),
            unexpected: UnexpectedMessages::default(),
            claimed: Slab::new(),
            landings: Slab::new(),
            fillings: FxHashMap::default(),
            members: None,
            opened: false,
            closed,
            failed: Vec::new(),
        }
    }

    /// Completes a receive with a whole message, unless it is a probe or does not suit the message.
    #[inline(always)]
    fn complete_with(request: RequestId, summary: &Summary, bytes: &[u8], node: &mut Node) -> bool {
        let receive = &mut node.requests.get(request).receive;
        let takes = receive.stores() && receive.suits(summary);
        if takes {
            receive.store(bytes);
            node.requests.complete_with(request, |receive| Outcome::Received(*summary, receive.take_data()));
        }
        takes
    }

    #[inline(never)]
    fn receive_unexpected(&mut self, request: RequestId, entry: u32, node: &mut Node) {
        if Self::wants(request, self.unexpected.get(entry), node) {
            let message = self.unexpected.remove(entry);
            self.consume(request, message, node);
        }
    }

    /// Gives a message to the earliest receive that takes it, or keeps it.
    #[inline(never)]
    fn offer(&mut self, message: Message<'_>, node: &mut Node) {
        while let Some(entry) = self.posted.earliest_for(message.summary.source, message.summary.tag) {
            let request = self.posted.remove(entry);
            if Self::wants(request, &message, node) {
                return self.consume(request, message, node);
            }
        }
        match self.refusal(&message) {
            None => self.unexpected.add(message.keep(|bytes| Body::Pooled(node.pool.copy_of(bytes)))),
            Some(why) => {
                self.discard(message, why, node);
                self.stop_if_done(node);
            }
        }
    }

    /// Whether a receive consumes the message that it matches. A probe or an unsuitable receive completes without it.
    #[inline]
    fn wants(request: RequestId, message: &Message<'_>, node: &mut Node) -> bool {
        let receive = &mut node.requests.get(request).receive;
        let outcome = match receive.prepare(message) {
            Ok(()) if matches!(receive.target, Target::Peek) => Outcome::Probed(message.summary),
            Ok(()) => return true,
            Err(kind) => Outcome::Failed(kind),
        };
        Self::end_unmatched(request, outcome, node);
        false
    }

    #[inline(never)]
    fn end_unmatched(request: RequestId, outcome: Outcome, node: &mut Node) {
        drop(node.requests.get(request).receive.take());
        node.requests.complete(request, outcome);
    }

    #[inline(always)]
    fn consume(&mut self, request: RequestId, message: Message<'_>, node: &mut Node) {
        let receive = node.requests.get(request).receive.take();
        if matches!(receive.target, Target::Claim) {
            return self.claim(request, message, node);
        }
        let Message { summary, charge, body } = message;
        if let Some(charge) = charge {
            node.refund(charge);
        }
        let data = match body {
            Body::Borrowed(bytes) => receive.fill(bytes),
            Body::Pooled(block) => receive.fill_from_pool(block, &mut node.pool),
            Body::Owned(data) => receive.adopt(*data, summary.len),
            Body::Announced(announcement) => return self.accept(request, receive, summary, *announcement, node),
            Body::Landing(key) => return self.adopt(request, receive, key, node),
        };
        node.requests.complete(request, Outcome::Received(summary, data));
    }

    fn claim(&mut self, request: RequestId, message: Message<'_>, node: &mut Node) {
        let summary = message.summary;
        let claim = self.claimed.insert(message.keep(|bytes| Body::Pooled(node.pool.copy_of(bytes))));
        node.requests.complete(request, Outcome::Claimed(summary, claim));
    }

    fn receive_claimed(&mut self, request: RequestId, claim: usize, node: &mut Node) {
        let message = self.claimed.remove(claim);
        if Self::wants(request, &message, node) {
            self.consume(request, message, node);
        } else {
            self.offer(message, node);
        }
    }

    pub fn unexpected(&self) -> impl Iterator<Item = (u64, Summary)> {
        self.unexpected.iter().map(|(_, message)| (self.context, message.summary))
    }

    pub fn count_traffic(&self, counted: impl Fn(u32) -> bool, traffic: &mut Traffic) {
        let counts = |summary: &Summary| tags::is_user(summary.tag) && counted(summary.source);
        let waiting = self.unexpected.iter().map(|(_, message)| message).chain(self.claimed.iter().map(|(_, it)| it));
        traffic.waiting += waiting.filter(|message| counts(&message.summary)).count() as u64;
        let moving = |landing: &Landing| counts(&landing.summary) && !matches!(landing.fate, Fate::Landed(_));
        traffic.landing += self.landings.iter().filter(|(_, landing)| moving(landing)).count() as u64;
    }
}
