//! Long messages whose bytes are on their way, and who gets each when it has landed.

use std::sync::Arc;

use actix::Handler;
use twinrail_transports::memory::Data;

use super::{Announcement, Matcher};
use crate::node::{Charge, Flow, Place, letter};
use crate::{ErrorKind, Node, Outcome, Receive, RequestId, Summary, endpoint};

pub(super) struct Landing {
    pub summary: Summary,
    pub fate: Fate,
}

pub(super) enum Fate {
    /// It is eager, and looks for a receive again once it is whole.
    Unmatched(Charge),
    /// It lands in this request's buffer.
    Own(RequestId),
    /// Its receive was dropped, so it waits in line again.
    Orphan,
    /// It has landed meanwhile.
    Landed(Result<Data, ErrorKind>),
    /// Another receive has matched it.
    Adopted(RequestId, Receive),
    /// Nobody will want it.
    Unwanted,
}

/// All bytes of a matched large message are in its buffer, or never will be.
pub(crate) struct Landed {
    pub landing: u32,
    pub flow: Flow,
    pub result: Result<Data, ErrorKind>,
}
letter!(Landed, flow: |landed, _| Some(landed.flow));

impl Handler<Landed> for Matcher {
    type Result = ();

    fn handle(&mut self, Landed { landing, result, .. }: Landed, node: &mut Node) {
        self.land(landing, result, node);
    }
}

impl Matcher {
    /// Takes an announced message from here if it is all here, or else has its Endpoint fetch the rest.
    pub(super) fn accept(
        &mut self,
        request: RequestId,
        receive: Receive,
        summary: Summary,
        found: Announcement,
        node: &mut Node,
    ) {
        let Announcement { first, address, attached } = found;
        let (endpoint, have) = (node.endpoint(summary.source), first.len());
        let flow = Flow { source: summary.source, destination: node.identity.rank, number: summary.number };
        let here = attached.is_some();
        let data = match attached.map(Arc::try_unwrap) {
            Some(Ok(moved)) => receive.adopt(moved, summary.len),
            Some(Err(lent)) => receive.fill_from(&lent, summary.len),
            None => receive.fill_from_pool(first, &mut node.pool),
        };
        let missing = have as u64..summary.len.min(data.len()) as u64;
        if here || missing.is_empty() {
            node.tell(endpoint, endpoint::Taken(flow));
            return node.requests.complete(request, Outcome::Received(summary, data));
        }
        let landing = self.landings.insert(Landing { summary, fate: Fate::Own(request) }) as u32;
        node.requests.get(request).place = Place::Landing(landing);
        node.tell(endpoint, endpoint::Matched { flow, matcher: self.id, landing, target: data, missing, address });
    }

    pub(super) fn land(&mut self, key: u32, result: Result<Data, ErrorKind>, node: &mut Node) {
        let landing = &mut self.landings[key as usize];
        if matches!(landing.fate, Fate::Orphan) {
            landing.fate = Fate::Landed(result);
            return;
        }
        let Landing { summary, fate } = self.landings.remove(key as usize);
        match fate {
            Fate::Own(request) => Self::finish(request, summary, result, node),
            Fate::Adopted(request, receive) => {
                Self::finish(request, summary, result.map(|data| receive.adopt(data, summary.len)), node);
            }
            Fate::Unmatched(_) | Fate::Orphan | Fate::Landed(_) | Fate::Unwanted => {}
        }
        self.stop_if_done(node);
    }

    /// Gives a receive the message of one that was dropped.
    pub(super) fn adopt(&mut self, request: RequestId, receive: Receive, key: u32, node: &mut Node) {
        let landing = &mut self.landings[key as usize];
        if matches!(landing.fate, Fate::Orphan) {
            landing.fate = Fate::Adopted(request, receive);
            node.requests.get(request).place = Place::Landing(key);
        } else if let Landing { summary, fate: Fate::Landed(result) } = self.landings.remove(key as usize) {
            Self::finish(request, summary, result.map(|data| receive.adopt(data, summary.len)), node);
        }
    }

    fn finish(request: RequestId, summary: Summary, result: Result<Data, ErrorKind>, node: &mut Node) {
        node.requests.complete(request, result.map_or_else(Outcome::from, |data| Outcome::Received(summary, data)));
    }
}
