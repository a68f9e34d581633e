//! A send's first step: eager, announced, or waiting for the right to be announced.

use std::collections::VecDeque;
use std::sync::Arc;
use std::{mem, ptr};

use actix::Handler;
use rustc_hash::FxHashMap;
use twinrail_transports::memory::Data;

use super::transfer::Outgoing;
use super::{Endpoint, Link};
use crate::node::{Credit, Flow, MESSAGE_COST, Place, letter};
use crate::observer::{Event, MarkKind};
use crate::wire::Frame;
use crate::{Element, ErrorKind, Node, Outcome, Payload, RequestId, Send, tags};

/// From this length on, a task gives its allocation away instead of copying it twice.
const MOVE_FROM: usize = 1024;
/// A task copies a longer message straight from its sender's buffer, which takes no system call.
const LONGEST_BETWEEN_TASKS: usize = 32 << 10;
/// The most that goes with an announcement within a host, where that is one record.
const LONGEST_LOCAL_HEAD: usize = 32 << 10;

pub(super) struct Sending {
    /// The next message's id.
    next: u64,
    pub credit: Credit,
    /// The element types that the peer has been told of, from 1 on.
    elements: Vec<&'static str>,
    /// Sends that wait for the link, or for an announcement of credit.
    waiting: VecDeque<(RequestId, Send<'static>)>,
    /// Messages that have been announced and not yet delivered.
    pub announced: FxHashMap<u64, Outgoing>,
    /// The parts of them that the supervisor has.
    pub transfers: u32,
    user_messages: u64,
}

impl Sending {
    pub fn new(credit: Credit) -> Self {
        let (elements, waiting, announced) = Default::default();
        Self { next: 0, credit, elements, waiting, announced, transfers: 0, user_messages: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.announced.is_empty()
    }

    pub fn user_messages(&self) -> u64 {
        self.user_messages + self.waiting.iter().filter(|(_, send)| tags::is_user(send.envelope.tag)).count() as u64
    }

    pub fn take_exposed(&mut self) -> impl Iterator<Item = Arc<Data>> {
        self.announced.values_mut().filter(|outgoing| outgoing.exposed).filter_map(|outgoing| outgoing.data.take())
    }
}

/// The program posts a send.
pub(crate) struct Posting<S> {
    pub request: RequestId,
    pub send: S,
}
letter!(for Post: Posting<Send<'static>> => Self, owned: |posting| posting);
letter!(
    for Post: Posting<&mut Send<'_>> => Posting<Send<'static>>,
    owned: |Posting { request, send }| Posting { request, send: send.take().into_owned() }
);

impl Handler<Posting<Send<'static>>> for Endpoint {
    type Result = ();

    fn handle(&mut self, Posting { request, mut send }: Posting<Send<'static>>, node: &mut Node) {
        self.handle(Posting { request, send: &mut send }, node);
    }
}

impl Handler<Posting<&mut Send<'_>>> for Endpoint {
    type Result = ();

    #[inline(always)]
    fn handle(&mut self, Posting { request, send }: Posting<&mut Send<'_>>, node: &mut Node) {
        if !(self.sending.waiting.is_empty() && self.may_send(send, node)) {
            return self.keep_waiting(request, send.take(), node);
        }
        self.send(request, send, node);
        if let Link::Network(network) = &mut self.link {
            network.pace(send.urgent, node);
        }
    }
}

/// The program cancels a pending send.
pub(crate) struct Recall {
    pub request: RequestId,
    pub place: Place,
    pub context: u64,
}
letter!(Recall);

impl Handler<Recall> for Endpoint {
    type Result = ();

    fn handle(&mut self, Recall { request, place, context }: Recall, node: &mut Node) {
        if let Place::Announced(id) = place {
            return self.say_with(Frame::Cancel { id, context }, Some(self.flow_out(id, node)), None, node);
        }
        let at = self.sending.waiting.iter().rposition(|(waiting, _)| *waiting == request);
        if let Some((_, send)) = at.and_then(|at| self.sending.waiting.remove(at)) {
            node.requests.complete(request, Outcome::Cancelled(Some(send.payload)));
        }
    }
}

impl Endpoint {
    #[inline]
    pub(super) fn flow_out(&self, number: u64, node: &Node) -> Flow {
        Flow { source: node.identity.rank, destination: self.rank, number }
    }

    /// Whether the send would be eager, given credit.
    #[inline(always)]
    fn is_short(&self, send: &Send<'_>, node: &Node) -> bool {
        let (settings, len) = (&node.settings, send.payload.len());
        let limit = match &self.link {
            // Only a message that is announced is striped.
            Link::Network(network) if network.has_several_paths() => settings.eager_limit / 4,
            Link::Network(_) => settings.eager_limit,
            _ if self.is_in_process() => settings.local_eager_limit.min(LONGEST_BETWEEN_TASKS),
            _ => settings.local_eager_limit,
        };
        len <= limit && !send.synchronous && (len <= settings.pack_threshold || send.payload.contiguous().is_some())
    }

    #[inline(always)]
    fn has_credit_for(&self, send: &Send<'_>) -> bool {
        send.payload.len() as u64 + MESSAGE_COST <= self.sending.credit.bytes
    }

    #[inline(always)]
    fn may_send(&self, send: &Send<'_>, node: &Node) -> bool {
        !matches!(self.link, Link::Connecting(_) | Link::Failed(_))
            && (self.sending.credit.announcements > 0 || self.is_short(send, node) && self.has_credit_for(send))
    }

    #[cold]
    fn keep_waiting(&mut self, request: RequestId, send: Send<'_>, node: &mut Node) {
        if let Link::Failed(kind) = &self.link {
            node.requests.garbage.push(Outcome::Sent(send.payload.into_returned()));
            return node.requests.complete(request, Outcome::Failed(kind.clone()));
        }
        if self.sending.waiting.is_empty() {
            self.say(Frame::Blocked, node);
        }
        self.sending.waiting.push_back((request, send.into_owned()));
    }

    /// Sends what has waited, as far as the credit goes.
    pub(super) fn send_waiting(&mut self, node: &mut Node) {
        while let Some((request, mut send)) = self.sending.waiting.pop_front() {
            if !self.may_send(&send, node) {
                self.sending.waiting.push_front((request, send));
                return self.say(Frame::Blocked, node);
            }
            self.send(request, &mut send, node);
            node.flush_endpoint(self.id);
        }
    }

    #[inline(always)]
    fn send(&mut self, request: RequestId, send: &mut Send<'_>, node: &mut Node) {
        let (element, flow) = (self.element_number(send.element, node), self.flow_out(self.sending.next, node));
        let (len, short) = (send.payload.len() as u64, self.is_short(send, node));
        let eager = short && self.has_credit_for(send);
        node.requests.report(|| Event::Sent { request: request.0, flow, envelope: send.envelope, len: len as usize });
        self.sending.next += 1;
        self.sending.user_messages += u64::from(tags::is_user(send.envelope.tag));
        self.stats.bytes_sent += len;
        if !eager {
            return self.announce(request, flow, element, send.take(), short, node);
        }
        self.sending.credit.bytes -= len + MESSAGE_COST;
        self.stats.eager_sent += 1;
        if let Payload::Borrowed(bytes) = send.payload {
            self.emit(Frame::Eager { envelope: send.envelope, element, bytes }, Some(flow), None, node);
            node.requests.complete(request, Outcome::Sent(None));
        } else {
            let returned = self.send_owned(flow, element, send.take(), node);
            node.requests.complete(request, Outcome::Sent(returned));
        }
    }

    /// Sends an eager message from a buffer that the runtime owns, and returns the buffer unless it has moved.
    #[inline(never)]
    fn send_owned(&mut self, flow: Flow, element: u16, send: Send<'_>, node: &mut Node) -> Option<Payload<'static>> {
        let Send { envelope, payload, .. } = send;
        let len = payload.len();
        let frame = |bytes| Frame::Eager { envelope, element, bytes };
        if len >= MOVE_FROM && matches!(payload, Payload::Given(_)) && self.is_in_process() {
            self.say_with(frame(&[]), Some(flow), Some(payload.into_shared()), node);
            return None;
        }
        match payload.contiguous() {
            Some(bytes) => self.emit(frame(bytes), Some(flow), None, node),
            None => self.emit_packed(&payload, len, flow, |bytes| Frame::Eager { envelope, element, bytes }, node),
        }
        payload.into_returned()
    }

    /// Emits a frame whose body is the first `len` bytes of a payload with a layout.
    #[inline(never)]
    fn emit_packed(
        &mut self,
        payload: &Payload<'_>,
        len: usize,
        flow: Flow,
        frame: impl FnOnce(&[u8]) -> Frame<'_>,
        node: &mut Node,
    ) {
        let mut packed = node.pool.scratch(len);
        payload.read(&mut packed);
        self.emit(frame(&packed), Some(flow), None, node);
        node.pool.recycle(packed);
    }

    #[inline(never)]
    fn announce(
        &mut self,
        request: RequestId,
        flow: Flow,
        element: u16,
        send: Send<'_>,
        starved: bool,
        node: &mut Node,
    ) {
        let Send { envelope, payload, .. } = send;
        let (len, in_process) = (payload.len(), self.is_in_process());
        let credit = self.sending.credit.bytes.try_into().unwrap_or(usize::MAX);
        let head = match self.link {
            Link::Network(_) => len.min(node.settings.rendezvous_head).min(credit),
            _ if !in_process && len <= LONGEST_LOCAL_HEAD.min(node.settings.local_eager_limit).min(credit) => len,
            _ => 0,
        };
        self.sending.credit.bytes -= head as u64;
        self.sending.credit.announcements -= 1;
        self.stats.rendezvous_sent += 1;
        if starved {
            self.stats.credit_stalls += 1;
            node.mark(MarkKind::CreditStall.about(Some(flow)), format_args!("a send is out of credit"));
        }

        let moves = in_process && matches!(payload, Payload::Given(_) | Payload::Borrowed(_));
        let (data, pooled) = match payload {
            Payload::Borrowed(bytes) if !in_process => (Arc::new(node.pool.copy_of(bytes).into()), true),
            payload => (payload.into_shared(), false),
        };
        let direct = matches!(self.link, Link::Local(_)) && !in_process && head < len && node.settings.direct_copy;
        let address = data.contiguous().filter(|_| direct).map_or(0, |bytes| bytes.as_ptr().expose_provenance() as u64);
        // A rank that offers messages to several at once must leave the copying to them.
        let (turn, to) = mem::replace(&mut node.last_announcement, (node.turns, self.rank));
        let (len, helps) = (len as u64, turn != node.turns || to == self.rank);
        let (kept, attachment) =
            if moves { (None, Some(data)) } else { (Some(data.clone()), in_process.then_some(data)) };
        match kept.as_ref().filter(|_| head > 0).map(|data| (data, data.contiguous())) {
            Some((data, None)) => self.emit_packed(
                &Payload::Shared(data.clone()),
                head,
                flow,
                |first| Frame::Announce { envelope, element, len, address, starved, helps, first },
                node,
            ),
            whole => {
                let first = whole.and_then(|(_, bytes)| bytes).map_or(&[][..], |bytes| &bytes[..head]);
                let frame = Frame::Announce { envelope, element, len, address, starved, helps, first };
                self.emit(frame, Some(flow), attachment, node);
            }
        }
        let outgoing = Outgoing { request, data: kept, pooled, exposed: address != 0, parts: 0, more: true };
        self.sending.announced.insert(flow.number, outgoing);
        node.requests.get(request).place = Place::Announced(flow.number);
    }

    /// The number under which the peer knows an element type.
    #[inline(always)]
    fn element_number(&mut self, name: &'static str, node: &mut Node) -> u16 {
        if name == Element::BYTES.name {
            return 0;
        }
        let known = self.sending.elements.iter().position(|&known| ptr::eq(known, name) || known == name);
        let place = known.unwrap_or_else(|| {
            self.say(Frame::Define { name }, node);
            self.sending.elements.push(name);
            self.sending.elements.len() - 1
        });
        u16::try_from(place + 1).expect("a program has fewer than 65,536 element types")
    }

    pub(super) fn fail_sends(&mut self, kind: &ErrorKind, node: &mut Node) {
        self.quarantine.extend(self.sending.take_exposed());
        self.sending.transfers = 0;
        let waiting = self.sending.waiting.drain(..).map(|(request, send)| (request, Some(send.payload)));
        let announced = self.sending.announced.drain().map(|(_, it)| (it.request, it.data.map(Payload::Shared)));
        for (request, payload) in waiting.chain(announced) {
            node.requests.garbage.push(Outcome::Sent(payload));
            node.requests.complete(request, kind.clone().into());
        }
    }
}
