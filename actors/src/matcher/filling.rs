//! A long eager message comes in pieces. It is matched on the first, so that each can be copied straight to its place.

use std::borrow::Cow;

use actix::Handler;
use twinrail_transports::memory::{Block, Data};

use super::{Body, Fate, Landing, Matcher, Message};
use crate::node::{Charge, Place, letter};
use crate::{ErrorKind, Node, Summary};

/// The message that one peer is in the middle of.
pub(super) struct Filling {
    landing: u32,
    room: Room,
    /// The bytes that have come, and those in the whole message.
    filled: usize,
    len: usize,
}

enum Room {
    /// The receive's own buffer, which takes what fits.
    Given(Data),
    /// A block that grows to the message's length.
    Made(Block),
}

/// The head of the next message from some peer.
pub(crate) struct Begun {
    pub summary: Summary,
    pub charge: Charge,
}
letter!(for Arrived: Begun => Self, owned: |begun| begun, flow: |begun, rank| begun.summary.flow(rank));

impl Handler<Begun> for Matcher {
    type Result = ();

    fn handle(&mut self, Begun { summary, charge }: Begun, node: &mut Node) {
        let Summary { source, tag, len, .. } = summary;
        let taker = self.posted.earliest_for(source, tag).filter(|&entry| {
            let receive = &node.requests.get(self.posted.request(entry)).receive;
            receive.stores() && receive.suits(&summary)
        });
        let (fate, room) = match taker.map(|entry| self.posted.remove(entry)) {
            Some(request) => {
                node.refund(charge);
                let posted = node.requests.get(request);
                posted.place = Place::Landing(self.landings.vacant_key() as u32);
                let (align, buffer) = (posted.receive.element.align as usize, posted.receive.take().into_buffer());
                (Fate::Own(request), buffer.map_or_else(|| Room::Made(Block::with_capacity(len, align)), Room::Given))
            }
            None => (Fate::Unmatched(charge), Room::Made(node.pool.with_room(len))),
        };
        let landing = self.landings.insert(Landing { summary, fate }) as u32;
        self.fillings.insert(source, Filling { landing, room, filled: 0, len });
    }
}

/// More bytes of that message.
pub(crate) struct Piece<'a> {
    pub source: u32,
    pub bytes: Cow<'a, [u8]>,
}
letter!(untraced Piece<'_>, owned: |Piece { source, bytes }| Piece { source, bytes: bytes.into_owned().into() });

impl Handler<Piece<'_>> for Matcher {
    type Result = ();

    #[inline]
    fn handle(&mut self, Piece { source, bytes }: Piece<'_>, node: &mut Node) {
        let Some(filling) = self.fillings.get_mut(&source) else { return };
        match &mut filling.room {
            Room::Made(block) => block.append(&bytes),
            Room::Given(data) if filling.filled < data.len() => {
                data.write(filling.filled, &bytes[..bytes.len().min(data.len() - filling.filled)]);
            }
            Room::Given(_) => {}
        }
        filling.filled += bytes.len();
        if filling.filled == filling.len {
            self.end_filling(source, Ok(()), node);
        }
    }
}

/// The rest of that message will never come.
pub(crate) struct BrokenOff {
    pub source: u32,
    pub why: ErrorKind,
}
letter!(BrokenOff);

impl Handler<BrokenOff> for Matcher {
    type Result = ();

    fn handle(&mut self, BrokenOff { source, why }: BrokenOff, node: &mut Node) {
        self.end_filling(source, Err(why), node);
    }
}

impl Matcher {
    #[inline(never)]
    fn end_filling(&mut self, source: u32, result: Result<(), ErrorKind>, node: &mut Node) {
        let Some(Filling { landing, room, .. }) = self.fillings.remove(&source) else { return };
        let data = match room {
            Room::Given(data) => data,
            Room::Made(block) => block.into(),
        };
        let Landing { summary, fate: Fate::Unmatched(charge) } = self.landings[landing as usize] else {
            return self.land(landing, result.map(|()| data), node);
        };
        self.landings.remove(landing as usize);
        if result.is_ok() {
            self.offer(Message { summary, charge: Some(charge), body: Body::Pooled(data.into_block()) }, node);
        }
        self.stop_if_done(node);
    }
}
