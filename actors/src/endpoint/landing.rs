//! An announced message, from its match until all of it is in the receive's buffer. `transfer` is the sender's side.

use std::ops::Range;
use std::sync::Arc;

use actix::Handler;
use twinrail_transports::memory::Data;

use super::{Endpoint, Link};
use crate::matcher::{self, Matcher};
use crate::node::{Flow, Id, letter};
use crate::ranges::Ranges;
use crate::wire::{Frame, Withdrawal};
use crate::{ErrorKind, Node, transport};

pub(super) struct Incoming {
    matcher: Id<Matcher>,
    landing: u32,
    /// `None` while the Transport copies into it.
    target: Option<Data>,
    covered: Ranges,
    len: u64,
    /// Whether the sender's process knows the target's address.
    exposed: bool,
}

impl Incoming {
    /// Its buffer, if the sender's process may still write to that.
    pub fn take_exposed(&mut self) -> Option<Arc<Data>> {
        self.target.take_if(|_| self.exposed).map(Arc::new)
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
                // A sender that has a message of ours to fetch is no help.
                let may_share = self.receiving.sender_helps && self.sending.announced.is_empty();
                node.tell(local.transport, transport::Fetch { flow, address, target, len, may_share });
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

    pub(super) fn fail_landings(&mut self, kind: &ErrorKind, node: &mut Node) {
        self.quarantine.extend(self.receiving.take_exposed());
        if let Some((matcher, _)) = self.receiving.unfinished.take() {
            node.tell(matcher, matcher::BrokenOff { source: self.rank, why: kind.clone() });
        }
        for (id, Incoming { matcher, landing, .. }) in std::mem::take(&mut self.receiving.incoming) {
            node.tell(matcher, matcher::Landed { landing, flow: self.flow_in(id, node), result: Err(kind.clone()) });
        }
    }
}
