//! The link to a peer on this host. Its medium loses nothing, so all that is left to do is to pace fragments.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use actix::{Handler, Message};
use twinrail_transports::memory::Data;
use twinrail_transports::{Address, Kind};

use super::{Endpoint, Link, Offer, PathId};
use crate::node::{Id, letter};
use crate::transport::{Route, Transport};
use crate::wire::first_bits;
use crate::{Failure, Node, supervisor, vfrag};

/// A fragment's length, and how many are in flight: together they stay within the ring and the cache.
const FRAGMENT: u32 = 32 << 10;
const WINDOW: usize = 8;

pub(super) struct Local {
    pub transport: Id<Transport>,
    pub kind: Kind,
    /// Made for the first message that the kernel does not copy.
    pipeline: Option<Box<Pipeline>>,
}

#[derive(Default)]
struct Pipeline {
    offers: VecDeque<Offer>,
    /// One entry, with one bit in its mask, for each fragment in flight.
    flights: VecDeque<Offer>,
}

impl Local {
    /// A link over the node's local medium, if it has one.
    pub fn of(node: &Node) -> Option<Self> {
        node.peers.local.map(|(transport, kind)| Self { transport, kind, pipeline: None })
    }

    pub fn offer(&mut self, offer: Offer) {
        self.pipeline.get_or_insert_default().offers.push_back(offer);
    }

    /// Fills the window with fragments.
    pub fn transmit(&mut self, endpoint: Id<Endpoint>, rank: u32, node: &mut Node) {
        let Pipeline { offers, flights } = &mut **self.pipeline.get_or_insert_default();
        while flights.len() < WINDOW {
            let Some(offer) = offers.front_mut() else {
                let (supervisor, path, patience) = (node.supervisor(), PathId(0), Duration::ZERO);
                let room =
                    supervisor::Room { endpoint, path, fragment: FRAGMENT, count: 64, patience, unless_under: 0 };
                return node.tell(supervisor, room);
            };
            let next = Offer { mask: first_bits(offer.mask, 1), ..*offer };
            offer.mask &= !next.mask;
            offers.pop_front_if(|offer| offer.mask == 0);
            flights.push_back(next);
            let route = Route { transport: self.transport, address: Address::Rank(rank), header: None };
            node.tell(next.vfrag, vfrag::Go { flow: next.flow, route, mask: next.mask });
        }
    }

    /// The peer has stored the oldest fragment in flight.
    pub fn got(&mut self, node: &mut Node) {
        if let Some(Offer { flow, vfrag, mask, .. }) = self.pipeline.as_mut().and_then(|it| it.flights.pop_front()) {
            node.tell(vfrag, vfrag::Verdict { flow, acked: mask, lost: 0 });
        }
    }
}

/// A record from a local medium.
pub(crate) struct Frames<B> {
    pub bytes: B,
    pub attachment: Option<Arc<Data>>,
}
letter!(for Frames: Frames<Vec<u8>> => Self, owned: |frames| frames);
letter!(
    for Frames: Frames<&[u8]> => Frames<Vec<u8>>,
    owned: |Frames { bytes, attachment }| Frames { bytes: bytes.to_vec(), attachment }
);

impl<B: AsRef<[u8]>> Handler<Frames<B>> for Endpoint
where
    Frames<B>: Message<Result = ()>,
{
    type Result = ();

    #[inline(always)]
    fn handle(&mut self, Frames { bytes, attachment }: Frames<B>, node: &mut Node) {
        let bytes = bytes.as_ref();
        // The record shows where the peer is, so its card is not needed.
        if matches!(self.link, Link::Connecting(_))
            && let Some(local) = Local::of(node)
        {
            self.connect(Link::Local(local), node);
        }
        self.silent_beats = 0;
        if self.read_frames(bytes, attachment, node) < bytes.len() && !matches!(self.link, Link::Failed(_)) {
            self.violated(node);
        }
    }
}

/// The peer's process has ended, and all that it sent has been delivered.
pub(crate) struct Hangup;
letter!(Hangup);

impl Handler<Hangup> for Endpoint {
    type Result = ();

    fn handle(&mut self, _: Hangup, node: &mut Node) {
        let failure = Failure { rank: self.rank as usize, cause: "its process ended".into() };
        self.fail(failure.clone().into(), node);
        let freed = self.quarantine.drain(..).map(|data| crate::Outcome::Sent(Some(crate::Payload::Shared(data))));
        node.requests.garbage.extend(freed);
        node.declare_failed(failure, false);
    }
}
