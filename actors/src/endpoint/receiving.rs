//! The peer's frames, in order: its messages go to their Matchers, and the bytes of large ones to their buffers.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use actix::Handler;
use rustc_hash::FxHashMap;
use twinrail_transports::memory::Data;

use super::{Endpoint, Link};
use crate::matcher::{self, Announcement, Body, Matcher, Message};
use crate::node::{Charge, Credit, Flow, Id, MESSAGE_COST, letter};
use crate::observer::Event;
use crate::ranges::Ranges;
use crate::wire::{Frame, Withdrawal};
use crate::{Element, Envelope, ErrorKind, Failure, Node, Summary, Time, tags, transport};

/// How long a sender may be out of announcements before the receives that wait behind them fail.
const STUCK_AFTER: Duration = Duration::from_secs(2);

pub(super) struct Receiving {
    /// The element types that the peer has named, from 1 on.
    elements: Vec<&'static str>,
    /// Matched messages whose bytes are still coming.
    incoming: FxHashMap<u64, Incoming>,
    /// The announcements that the peer may still make, once our grants have reached it.
    announcements: u64,
    pub stuck_at: Time,
    pub user_messages: u64,
}

struct Incoming {
    matcher: Id<Matcher>,
    landing: u32,
    /// `None` while the Transport copies into it.
    target: Option<Data>,
    covered: Ranges,
    len: u64,
    /// Whether the sender's process knows the target's address.
    exposed: bool,
}

impl Receiving {
    pub fn new(credit: Credit) -> Self {
        let (elements, incoming) = Default::default();
        Self { elements, incoming, announcements: credit.announcements, stuck_at: Time::NEVER, user_messages: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.incoming.is_empty()
    }

    pub fn take_exposed(&mut self) -> impl Iterator<Item = Arc<Data>> {
        self.incoming.values_mut().filter(|it| it.exposed).filter_map(|it| it.target.take().map(Arc::new))
    }
}

/// An announced message has been matched, and all that the receive wants of it was already here.
pub(crate) struct Taken(pub Flow);
letter!(Taken, flow: |taken, _| Some(taken.0));

impl Handler<Taken> for Endpoint {
    type Result = ();

    fn handle(&mut self, Taken(flow): Taken, node: &mut Node) {
        self.ask_for(flow, 0..0, node);
    }
}

/// An announced message has been matched, and the `missing` bytes are wanted in `target`.
pub(crate) struct Matched {
    pub flow: Flow,
    pub matcher: Id<Matcher>,
    pub landing: u32,
    pub target: Data,
    pub missing: Range<u64>,
    pub address: u64,
}
letter!(Matched, flow: |matched, _| Some(matched.flow));

impl Handler<Matched> for Endpoint {
    type Result = ();

    fn handle(&mut self, Matched { flow, matcher, landing, target, missing, address }: Matched, node: &mut Node) {
        let (mut covered, len) = (Ranges::default(), missing.end);
        covered.insert(0..missing.start);
        let incoming = Incoming { matcher, landing, target: None, covered, len, exposed: false };
        match &self.link {
            Link::Failed(kind) => node.tell(matcher, matcher::Landed { landing, flow, result: Err((**kind).clone()) }),
            Link::Local(local) if address != 0 => {
                self.receiving.incoming.insert(flow.number, incoming);
                node.tell(local.transport, transport::Fetch { flow, address, target, len });
            }
            _ => {
                self.receiving.incoming.insert(flow.number, Incoming { target: Some(target), ..incoming });
                self.ask_for(flow, missing, node);
            }
        }
    }
}

/// The kernel has copied `range` from the sender, or has refused. If `shared`, the sender was asked to put the rest.
pub(crate) struct Fetched {
    pub flow: Flow,
    pub target: Data,
    pub range: Range<u64>,
    pub copied: bool,
    pub shared: bool,
}
letter!(Fetched, flow: |fetched, _| Some(fetched.flow));

impl Handler<Fetched> for Endpoint {
    type Result = ();

    fn handle(&mut self, Fetched { flow, target, range, copied, shared }: Fetched, node: &mut Node) {
        let Some(incoming) = self.receiving.incoming.get_mut(&flow.number) else {
            return self.quarantine.extend(shared.then(|| Arc::new(target)));
        };
        (incoming.target, incoming.exposed) = (Some(target), shared);
        self.ask_for(flow, if copied { 0..0 } else { range.clone() }, node);
        if copied {
            self.cover(flow.number, range, None, node);
        }
    }
}

/// An announced message will never be matched.
pub(crate) struct Refused {
    pub flow: Flow,
    pub why: Withdrawal,
    pub attached: Option<Arc<Data>>,
}
letter!(Refused, flow: |refused, _| Some(refused.flow));

impl Handler<Refused> for Endpoint {
    type Result = ();

    fn handle(&mut self, Refused { flow, why, attached }: Refused, node: &mut Node) {
        self.say_with(Frame::Withdrawn { id: flow.number, why }, Some(flow), attached, node);
    }
}

/// What became of some bytes of a large message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Coverage {
    Partial,
    /// The message is whole, or already was.
    Whole,
    /// They lie outside the message.
    OutOfBounds,
}

impl Endpoint {
    /// Acts on the whole frames at the start of `bytes`, and returns how many bytes they took.
    #[inline(always)]
    pub(super) fn read_frames(&mut self, bytes: &[u8], mut attachment: Option<Arc<Data>>, node: &mut Node) -> usize {
        let mut rest = bytes;
        while !rest.is_empty() && !matches!(self.link, Link::Failed(_)) {
            match Frame::parse(&mut rest) {
                Ok(Some(Frame::Eager { envelope, element, bytes })) if attachment.is_none() => {
                    if let Some(summary) = &self.summarise(envelope, element, bytes.len(), node) {
                        let (matcher, charge) = (node.matcher(envelope.context), self.charge_eager(bytes.len()));
                        node.tell(matcher, matcher::Arriving { summary, charge, bytes });
                    }
                }
                Ok(Some(frame)) => self.obey(frame, attachment.take(), node),
                Ok(None) => break,
                Err(_) => self.violated(node),
            }
        }
        bytes.len() - rest.len()
    }

    #[inline(always)]
    fn charge_eager(&self, len: usize) -> Charge {
        Charge { account: self.id, bytes: len as u32 + MESSAGE_COST as u32, announced: false }
    }

    /// Numbers and counts the peer's next message, unless its element type was never named.
    #[inline(always)]
    fn summarise(&mut self, envelope: Envelope, element: u16, len: usize, node: &mut Node) -> Option<Summary> {
        let named = usize::from(element).checked_sub(1).map(|place| self.receiving.elements.get(place).copied());
        let Some(element) = named.unwrap_or(Some(Element::BYTES.name)) else {
            self.violated(node);
            return None;
        };
        let (Envelope { tag, stamp, .. }, number, arrival) = (envelope, self.stats.messages_received, node.arrivals);
        node.arrivals += 1;
        self.stats.messages_received += 1;
        self.stats.bytes_received = self.stats.bytes_received.wrapping_add(len as u64);
        self.receiving.user_messages += u64::from(tags::is_user(tag));
        let summary = || Summary { source: self.rank, tag, stamp, len, element, number, arrival };
        if let Some(observer) = &node.requests.observer {
            std::hint::cold_path();
            observer.observe(&Event::Arrived { context: envelope.context, summary: &summary() });
        }
        Some(summary())
    }

    fn arrived(
        &mut self,
        envelope: Envelope,
        element: u16,
        len: usize,
        charge: Charge,
        body: Body<'_>,
        node: &mut Node,
    ) {
        if let Some(summary) = self.summarise(envelope, element, len, node) {
            let matcher = node.matcher(envelope.context);
            node.tell(matcher, matcher::Arrived(Message { summary, charge: Some(charge), body }));
        }
    }

    #[inline(never)]
    fn obey(&mut self, frame: Frame<'_>, attached: Option<Arc<Data>>, node: &mut Node) {
        match frame {
            Frame::Eager { envelope, element, .. } => {
                let Some(data) = attached.and_then(Arc::into_inner) else { return self.violated(node) };
                let len = data.len();
                self.arrived(envelope, element, len, self.charge_eager(len), Body::Owned(Box::new(data)), node);
            }
            Frame::Announce { envelope, element, len, address, starved, first } => {
                self.receiving.announcements = self.receiving.announcements.saturating_sub(1);
                if starved {
                    node.budget.raise(self.id);
                    node.flush_endpoint(self.id);
                }
                let charge = Charge { account: self.id, bytes: first.len() as u32, announced: true };
                let body =
                    Body::Announced(Box::new(Announcement { first: node.pool.copy_of(first), address, attached }));
                self.arrived(envelope, element, len as usize, charge, body, node);
            }
            Frame::Accept { id, range, address, more } => self.accepted(id, range, address, more, node),
            Frame::Placed { id, range } => _ = self.cover(id, range, None, node),
            Frame::Fragment { id, offset, bytes } => {
                match self.cover(id, offset..offset.saturating_add(bytes.len() as u64), Some(bytes), node) {
                    Coverage::OutOfBounds => self.violated(node),
                    Coverage::Partial | Coverage::Whole => self.say(Frame::Got, node),
                }
            }
            Frame::Got => {
                if let Link::Local(local) = &mut self.link {
                    local.got(node);
                    node.flush_endpoint(self.id);
                }
            }
            Frame::Cancel { id, context } => {
                if let Some(matcher) = node.existing_matcher(context) {
                    node.tell(matcher, matcher::Withdraw(self.flow_in(id, node)));
                }
            }
            Frame::Withdrawn { id, why } => self.withdrawn(id, why, attached, node),
            Frame::Credit { bytes, announcements } => {
                let credit = &mut self.sending.credit;
                credit.bytes = credit.bytes.saturating_add(bytes);
                credit.announcements = credit.announcements.saturating_add(announcements);
                self.send_waiting(node);
            }
            // With announcements left, a grant is already on its way.
            Frame::Blocked if self.receiving.announcements > 0 => {}
            Frame::Blocked => {
                self.receiving.stuck_at = self.receiving.stuck_at.min(node.now() + STUCK_AFTER);
                node.wake_at(self.id, self.receiving.stuck_at);
                node.budget.press(self.id);
                node.flush_endpoint(self.id);
            }
            Frame::Define { name } => self.receiving.elements.push(intern(name)),
            Frame::Heartbeat { answer: false } => self.say(Frame::Heartbeat { answer: true }, node),
            Frame::Heartbeat { answer: true } => {}
            Frame::Failed { rank, .. } if rank >= node.identity.size => self.violated(node),
            Frame::Failed { rank, cause } => {
                node.declare_failed(Failure { rank: rank as usize, cause: cause.into() }, true)
            }
        }
    }

    fn flow_in(&self, number: u64, node: &Node) -> Flow {
        Flow { source: self.rank, destination: node.identity.rank, number }
    }

    /// Gives the last answer to an announcement.
    fn ask_for(&mut self, flow: Flow, range: Range<u64>, node: &mut Node) {
        self.say_with(Frame::Accept { id: flow.number, range, address: 0, more: false }, Some(flow), None, node);
    }

    /// Stores `range` of message `id`, unless the kernel already has. The message lands once all of it is covered.
    #[inline]
    pub(super) fn cover(&mut self, id: u64, range: Range<u64>, bytes: Option<&[u8]>, node: &mut Node) -> Coverage {
        let Some(incoming) = self.receiving.incoming.get_mut(&id) else { return Coverage::Whole };
        let Some(target) = incoming.target.as_mut().filter(|_| range.end <= incoming.len) else {
            return Coverage::OutOfBounds;
        };
        if let Some(bytes) = bytes {
            target.write(range.start as usize, bytes);
        }
        incoming.covered.insert(range);
        if !incoming.covered.covers(0..incoming.len) {
            return Coverage::Partial;
        }
        if let Some(Incoming { matcher, landing, target: Some(target), .. }) = self.receiving.incoming.remove(&id) {
            node.tell(matcher, matcher::Landed { landing, flow: self.flow_in(id, node), result: Ok(target) });
        }
        Coverage::Whole
    }

    #[inline]
    pub(super) fn grant_credit(&mut self, node: &mut Node) {
        if let Some(Credit { bytes, announcements }) = node.budget.take_grant(self.id) {
            self.receiving.announcements += announcements;
            if announcements > 0 {
                self.receiving.stuck_at = Time::NEVER;
            } else if self.receiving.stuck_at != Time::NEVER {
                node.budget.press(self.id);
            }
            self.say(Frame::Credit { bytes, announcements }, node);
        }
    }

    pub(super) fn check_stuck(&mut self, now: Time, node: &mut Node) {
        if self.receiving.stuck_at <= now {
            self.receiving.stuck_at = now + STUCK_AFTER;
            for matcher in node.matchers() {
                node.tell(matcher, matcher::Stuck { source: self.rank });
            }
        }
    }

    pub(super) fn fail_landings(&mut self, kind: &ErrorKind, node: &mut Node) {
        self.quarantine.extend(self.receiving.take_exposed());
        for (id, Incoming { matcher, landing, .. }) in std::mem::take(&mut self.receiving.incoming) {
            node.tell(matcher, matcher::Landed { landing, flow: self.flow_in(id, node), result: Err(kind.clone()) });
        }
    }
}

/// The one copy in this process of an element type's name.
fn intern(name: &str) -> &'static str {
    static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    names.get(name).copied().unwrap_or_else(|| {
        let name = &*String::from(name).leak();
        names.insert(name);
        name
    })
}
