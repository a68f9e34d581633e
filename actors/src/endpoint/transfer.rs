//! An announced message, from the receiver's answer until its buffer is free.

use std::ops::Range;
use std::sync::Arc;

use actix::Handler;
use twinrail_transports::memory::Data;

use super::{Endpoint, Link, PathId};
use crate::node::{Flow, Id, letter};
use crate::vfrag::Vfrag;
use crate::wire::{Cut, Frame, Withdrawal};
use crate::{ErrorKind, Node, Outcome, Payload, RequestId, supervisor, transport};

pub(super) struct Outgoing {
    pub request: RequestId,
    /// `None` if it has moved to a task.
    pub data: Option<Arc<Data>>,
    /// Whether the data is a copy in a block of the node's pool.
    pub pooled: bool,
    /// Whether the receiver's process knows its address.
    pub exposed: bool,
    /// The ranges that were asked for and are not yet delivered, and whether the receiver will ask for more.
    pub parts: u32,
    pub more: bool,
}

/// A Vfrag has fragments to send.
#[derive(Clone, Copy)]
pub(crate) struct Offer {
    pub flow: Flow,
    pub vfrag: Id<Vfrag>,
    pub path: PathId,
    pub cut: Cut,
    pub mask: u64,
    pub resend: bool,
}
letter!(Offer, flow: |offer, _| Some(offer.flow));

impl Handler<Offer> for Endpoint {
    type Result = ();

    fn handle(&mut self, offer: Offer, node: &mut Node) {
        match &mut self.link {
            Link::Network(network) => network.offer(offer),
            Link::Local(local) => local.offer(offer),
            _ => {}
        }
        node.flush_endpoint(self.id);
    }
}

/// Every fragment of one range has been acknowledged.
pub(crate) struct Delivered(pub Flow);
letter!(Delivered, flow: |delivered, _| Some(delivered.0));

impl Handler<Delivered> for Endpoint {
    type Result = ();

    fn handle(&mut self, Delivered(flow): Delivered, node: &mut Node) {
        if let Some(outgoing) = self.sending.announced.get_mut(&flow.number) {
            outgoing.parts -= 1;
            self.sending.transfers -= 1;
            self.complete_if_done(flow.number, node);
            node.flush_endpoint(self.id);
        }
    }
}

/// The kernel has copied a range into the receiver's buffer, or has refused.
pub(crate) struct PutDone {
    pub flow: Flow,
    pub range: Range<u64>,
    pub copied: bool,
}
letter!(PutDone, flow: |done, _| Some(done.flow));

impl Handler<PutDone> for Endpoint {
    type Result = ();

    fn handle(&mut self, PutDone { flow, range, copied }: PutDone, node: &mut Node) {
        let Some(outgoing) = self.sending.announced.get_mut(&flow.number) else { return };
        if copied {
            outgoing.parts -= 1;
            self.say_with(Frame::Placed { id: flow.number, range }, Some(flow), None, node);
            self.complete_if_done(flow.number, node);
        } else if let Some(data) = outgoing.data.clone() {
            self.start_transfer(flow, data, range, node);
        }
    }
}

impl Endpoint {
    /// A receive has matched message `id`, and wants `range` of it.
    pub(super) fn accepted(&mut self, id: u64, range: Range<u64>, address: u64, more: bool, node: &mut Node) {
        let flow = self.flow_out(id, node);
        let Some(outgoing) = self.sending.announced.get_mut(&id) else { return self.violated(node) };
        outgoing.more = more;
        if range.is_empty() {
            return self.complete_if_done(id, node);
        }
        let Some(data) = outgoing.data.clone().filter(|data| range.end <= data.len() as u64) else {
            return self.violated(node);
        };
        outgoing.parts += 1;
        match &self.link {
            Link::Local(local) if address != 0 => {
                node.tell(local.transport, transport::Put { flow, address, data, range });
            }
            _ => self.start_transfer(flow, data, range, node),
        }
    }

    fn start_transfer(&mut self, flow: Flow, data: Arc<Data>, range: Range<u64>, node: &mut Node) {
        self.sending.transfers += 1;
        let supervisor = node.supervisor();
        node.tell(supervisor, supervisor::Start { flow, endpoint: self.id, data, range });
    }

    fn complete_if_done(&mut self, id: u64, node: &mut Node) {
        if self.sending.announced.get(&id).is_some_and(|outgoing| outgoing.parts == 0 && !outgoing.more)
            && let Some(Outgoing { request, data, pooled, .. }) = self.sending.announced.remove(&id)
        {
            let mut returned = data.map(Payload::Shared);
            if let Some(block) = returned.take_if(|_| pooled).and_then(Payload::into_block) {
                node.pool.recycle(block);
            }
            node.requests.complete(request, Outcome::Sent(returned));
        }
    }

    /// Message `id` will never be matched. If it had moved to a task, it comes back `attached`.
    pub(super) fn withdrawn(&mut self, id: u64, why: Withdrawal, attached: Option<Arc<Data>>, node: &mut Node) {
        if self.sending.announced.get(&id).is_none_or(|outgoing| outgoing.parts > 0) {
            return self.violated(node);
        }
        let Some(Outgoing { request, data, .. }) = self.sending.announced.remove(&id) else { return };
        let payload = data.or(attached).map(Payload::Shared);
        let kind = match why {
            Withdrawal::Cancelled => return node.requests.complete(request, Outcome::Cancelled(payload)),
            Withdrawal::Unwanted => ErrorKind::NotReceived { rank: self.rank as usize },
            Withdrawal::MemberFailed(rank) => node.peers.failure_of(rank).cloned().map_or_else(
                || ErrorKind::PeerFailed { rank: rank as usize, cause: format!("rank {} says so", self.rank).into() },
                ErrorKind::from,
            ),
        };
        node.requests.garbage.push(Outcome::Sent(payload));
        node.requests.complete(request, kind.into());
    }
}
