//! The peer's frames, in order: its messages go to their Matchers, and the rest to whom they concern.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use rustc_hash::FxHashMap;
use twinrail_transports::memory::Data;

use super::landing::{Coverage, Incoming};
use super::{Endpoint, Link};
use crate::matcher::{self, Announcement, Body, Matcher, Message};
use crate::node::{Charge, Credit, Flow, Id, MESSAGE_COST};
use crate::observer::Event;
use crate::wire::Frame;
use crate::{Element, Envelope, Failure, Node, Summary, Time, tags};

/// How long a sender may be out of announcements before the receives that wait behind them fail.
const STUCK_AFTER: Duration = Duration::from_secs(2);

/// An eager message of this length is handed on piece by piece. A shorter one is put together first.
const PIECEMEAL_FROM: usize = 1024;

pub(super) struct Receiving {
    /// The Matcher of an eager message that has begun, and the bytes that are still to come.
    pub unfinished: Option<(Id<Matcher>, usize)>,
    /// The element types that the peer has named, from 1 on.
    elements: Vec<&'static str>,
    /// Matched messages whose bytes are still coming.
    pub incoming: FxHashMap<u64, Incoming>,
    /// The announcements that the peer may still make, once our grants have reached it.
    announcements: u64,
    /// What the latest of them said.
    pub sender_helps: bool,
    pub stuck_at: Time,
    pub user_messages: u64,
}

impl Receiving {
    pub fn new(credit: Credit) -> Self {
        let (elements, incoming) = Default::default();
        let announcements = credit.announcements;
        Self {
            unfinished: None,
            elements,
            incoming,
            announcements,
            sender_helps: false,
            stuck_at: Time::NEVER,
            user_messages: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.incoming.is_empty() && self.unfinished.is_none()
    }

    pub fn take_exposed(&mut self) -> impl Iterator<Item = Arc<Data>> {
        self.incoming.values_mut().filter_map(Incoming::take_exposed)
    }
}

impl Endpoint {
    /// Acts on the frames at the start of `bytes`, and returns how many bytes they took.
    #[inline(always)]
    pub(super) fn read_frames(&mut self, bytes: &[u8], mut attachment: Option<Arc<Data>>, node: &mut Node) -> usize {
        let mut rest = bytes;
        if self.receiving.unfinished.is_some() {
            self.read_piece(&mut rest, node);
        }
        while !rest.is_empty() && !matches!(self.link, Link::Failed(_)) {
            match Frame::parse(&mut rest) {
                Ok(Some(Frame::Eager { envelope, element, bytes })) if attachment.is_none() => {
                    if let Some(summary) = &self.summarise(envelope, element, bytes.len(), node) {
                        let (matcher, charge) = (node.matcher(envelope.context), self.charge_eager(bytes.len()));
                        node.tell(matcher, matcher::Arriving { summary, charge, bytes });
                    }
                }
                Ok(Some(frame)) => self.obey(frame, attachment.take(), node),
                Ok(None) => return bytes.len() - self.begin_long_message(rest, node).len(),
                Err(_) => self.violated(node),
            }
        }
        bytes.len() - rest.len()
    }

    /// Takes the start of a frame if that is a long eager message, and returns what is left of `start`.
    #[inline(never)]
    fn begin_long_message<'a>(&mut self, start: &'a [u8], node: &mut Node) -> &'a [u8] {
        let mut rest = start;
        let Some((envelope, element, len @ PIECEMEAL_FROM..)) = Frame::parse_eager_head(&mut rest) else {
            return start;
        };
        if let Some(summary) = self.summarise(envelope, element, len, node) {
            let matcher = node.matcher(envelope.context);
            self.receiving.unfinished = Some((matcher, len));
            node.tell(matcher, matcher::Begun { summary, charge: self.charge_eager(len) });
            self.read_piece(&mut rest, node);
        }
        rest
    }

    #[inline(never)]
    fn read_piece(&mut self, input: &mut &[u8], node: &mut Node) {
        let Some((matcher, left)) = self.receiving.unfinished else { return };
        let piece;
        (piece, *input) = input.split_at(left.min(input.len()));
        self.receiving.unfinished = (piece.len() < left).then(|| (matcher, left - piece.len()));
        node.tell(matcher, matcher::Piece { source: self.rank, bytes: piece.into() });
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
            Frame::Announce { envelope, element, len, address, starved, helps, first } => {
                self.receiving.sender_helps = helps;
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

    pub(super) fn flow_in(&self, number: u64, node: &Node) -> Flow {
        Flow { source: self.rank, destination: node.identity.rank, number }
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
