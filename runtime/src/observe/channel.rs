//! The runtime's own messages between processes. No program can receive them, and they still flow after a rank has
//! failed or has begun to finalize.

use twinrail_actors::{
    Call, Element, Envelope, INTERNAL_CONTEXT, Outcome, Payload, Receive, Selector, Send, Target, tags,
};
use twinrail_transports::memory::Block;

use crate::Comm;
use crate::driver::Posted;

#[derive(Clone, Copy)]
pub(super) enum Topic {
    Hangs,
    Clocks,
    Parts,
}

/// The messages of one topic. Its ranks are those of the world.
pub(super) struct Channel {
    comm: Comm,
    tag: u64,
}

impl Channel {
    /// A channel whose requests run the node if those of `comm` do.
    pub fn new(comm: Comm, topic: Topic) -> Self {
        Self { comm, tag: tags::RECOVERY | topic as u64 }
    }

    /// The send goes on if its request is dropped.
    pub fn send(&self, to: u32, bytes: &[u8]) -> Posted {
        let (call, envelope) = (Call::here("send"), Envelope { context: INTERNAL_CONTEXT, tag: self.tag, stamp: 0 });
        let (element, payload) = (Element::BYTES.name, Payload::Borrowed(bytes));
        self.comm.post(call, |node| {
            node.send(call, to, &mut Send { envelope, element, payload, synchronous: false, urgent: true })
        })
    }

    /// The next message and its sender, or `None` once that rank or this one has failed. It is cancel-safe.
    pub async fn receive(&self, source: Option<u32>) -> Option<(u32, Block)> {
        let (call, selector) = (Call::here("recv"), Selector::Matching { source, tag: Some(self.tag) });
        loop {
            let mut receive = Receive { selector, element: Element::BYTES, target: Target::New, tolerates: u32::MAX };
            match self.comm.post(call, |node| node.receive(call, INTERNAL_CONTEXT, &mut receive)).await {
                Outcome::Received(summary, data) => return Some((summary.source, data.into_block())),
                Outcome::Failed(kind) if matches!(*kind, crate::ErrorKind::TooManyPending { .. }) => {}
                _ => return None,
            }
        }
    }
}
