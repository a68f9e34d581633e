//! A collective's sends and receives. Those of one lane match in order; lanes do not wait for each other.

use std::mem;
use std::time::Duration;

use twinrail_actors::{Element, Envelope, Outcome, Payload, Receive, Selector, Send, Summary, Target, tags};
use twinrail_transports::memory::Block;

use super::{Run, Step, invalid};
use crate::ErrorKind;
use crate::driver::Posted;

/// A tag is [`tags::COLLECTIVE`], then the collective's number, then the lane's. Both numbers wrap around.
const LANE_BITS: u32 = 20;
const NUMBER_BITS: u32 = 42;

/// Which of its communicator's collectives a message with this tag belongs to, counting from 1.
pub(crate) fn number_in_tag(tag: u64) -> Option<u64> {
    (tag & (tags::COLLECTIVE | tags::RECOVERY) == tags::COLLECTIVE).then_some((tag >> LANE_BITS) % (1 << NUMBER_BITS))
}

/// The messages of a communicator that have one tag.
#[derive(Clone, Copy)]
pub(crate) struct Lane<'a> {
    pub run: &'a Run,
    tag: u64,
}

impl Run {
    #[inline]
    pub fn lane(&self, index: u64) -> Lane<'_> {
        self.tagged(tags::COLLECTIVE | (self.number % (1 << NUMBER_BITS)) << LANE_BITS | index)
    }

    /// With [`tags::RECOVERY`], a receive fails only if its own source has.
    #[inline]
    pub fn tagged(&self, tag: u64) -> Lane<'_> {
        Lane { run: self, tag }
    }
}

/// Sends of copies that had not succeeded when they were posted.
pub(crate) type Sends = Vec<Posted>;

#[inline]
fn received(outcome: Outcome) -> Step<(Summary, Block)> {
    match outcome {
        Outcome::Received(summary, data) => Ok((summary, data.into_block())),
        Outcome::Failed(kind) => Err(kind),
        _ => Err(Box::new(ErrorKind::Cancelled)),
    }
}

impl Lane<'_> {
    pub const SWEEP: u64 = 0;
    pub const DIRECT: u64 = 1;

    pub fn segment(index: u64) -> u64 {
        2 + index % ((1 << LANE_BITS) - 2)
    }

    #[inline]
    pub fn post_send(self, to: usize, stamp: u64, payload: Payload<'_>) -> Posted {
        let (comm, element) = (&self.run.comm, Element::BYTES.name);
        let envelope = Envelope { context: comm.context(), tag: self.tag, stamp };
        comm.post_send(self.run.call, to, Send { envelope, element, payload, synchronous: false, urgent: true })
    }

    /// A new block for the message is aligned to `align`.
    #[inline]
    pub fn post_receive(self, from: usize, target: Target, align: usize) -> Posted {
        let comm = &self.run.comm;
        let selector = Selector::Matching { source: Some(self.run.in_world(from)), tag: Some(self.tag) };
        let element = Element { align: align as u32, ..Element::BYTES };
        let tolerates = if self.tag & tags::RECOVERY == 0 { 0 } else { u32::MAX };
        comm.post_receive(self.run.call, Receive { selector, element, target, tolerates })
    }

    /// Sends a copy of `bytes`.
    #[inline]
    pub fn send_copy(self, to: usize, stamp: u64, bytes: &[u8], sends: &mut Sends) {
        let send = self.post_send(to, stamp, Payload::Borrowed(bytes));
        if !send.has_been_sent() {
            sends.push(send);
        }
    }

    /// Waits for all of the sends, and gives the first error.
    #[inline]
    pub async fn finish(self, sends: Sends) -> Step<()> {
        let mut result = Ok(());
        for send in sends {
            result = result.and(self.returned(send).await.map(drop));
        }
        result
    }

    /// Sends a block without a copy. It is back in its place afterwards, unless there is an error.
    pub async fn lend(self, to: usize, block: &mut Block) -> Step<()> {
        *block = self.returned(self.post_send(to, 0, Payload::Lent(mem::take(block).into()))).await?;
        Ok(())
    }

    /// The block that a send gives back, or an empty one if it has moved.
    pub async fn returned(self, send: Posted) -> Step<Block> {
        match send.await {
            Outcome::Sent(payload) => Ok(payload.and_then(Payload::into_block).unwrap_or_default()),
            Outcome::Failed(kind) => Err(Box::pin(self.first_cause(kind)).await),
            _ => Err(Box::new(ErrorKind::Cancelled)),
        }
    }

    /// A rank that turns a collective's message away has given the collective up, most likely because a member has
    /// failed. That is the error to give, and its news is at most a moment behind.
    async fn first_cause(self, error: Box<ErrorKind>) -> Box<ErrorKind> {
        let (comm, refused) = (&self.run.comm, matches!(*error, ErrorKind::NotReceived { .. }));
        for _ in 0..if refused { 200 } else { 0 } {
            let failures = comm.with_node(|node| node.failures().to_vec());
            if let Some(failure) = failures.into_iter().find(|it| comm.from_world(it.rank as u32) < comm.size()) {
                return Box::new(failure.into());
            }
            _ = self.run.pause(Duration::from_millis(5)).await;
        }
        error
    }

    /// The next message's stamp and bytes.
    #[inline]
    pub async fn receive_new(self, from: usize, align: usize) -> Step<(u64, Block)> {
        let (summary, block) = received(self.post_receive(from, Target::New, align).await)?;
        // A block that has moved here from another task keeps the alignment that it had there.
        let aligned = block.as_ptr().addr() & (align - 1) == 0;
        Ok((summary.stamp, if aligned { block } else { Block::copy_of(&block, align) }))
    }

    /// Fills a block with the next message. It is back in its place afterwards, unless there is an error.
    pub async fn receive_into(self, from: usize, block: &mut Block) -> Step<()> {
        *block = self.filled(from, self.post_receive(from, Target::Truncate(mem::take(block).into()), 1).await)?;
        Ok(())
    }

    /// The block of a receive, if the message had its length.
    pub fn filled(self, from: usize, outcome: Outcome) -> Step<Block> {
        match received(outcome)? {
            (Summary { len, .. }, block) if len == block.len() => Ok(block),
            (Summary { len, .. }, block) => {
                Err(invalid(format!("rank {from} sent {len} bytes, but this rank expected {} from it", block.len())))
            }
        }
    }
}
