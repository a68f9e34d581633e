//! A collective's sends and receives. Those of one lane match in order; lanes do not wait for each other.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use twinrail_actors::{Element, Envelope, Outcome, Payload, Receive, Selector, Send, Summary, Target, tags};
use twinrail_transports::memory::{Block, Data};

use super::{Run, Step, invalid};
use crate::{Comm, ErrorKind, driver};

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

type Posted<'a> = driver::Posted<&'a Comm>;

/// Sends of copies that had not succeeded when they were posted.
pub(crate) type Sends<'a> = Vec<Posted<'a>>;

#[inline]
fn received(outcome: Outcome) -> Step<(Summary, Block)> {
    match outcome {
        Outcome::Received(summary, data) => Ok((summary, data.into_block())),
        other => Err(failure(other)),
    }
}

#[cold]
pub(super) fn failure(outcome: Outcome) -> Box<ErrorKind> {
    if let Outcome::Failed(kind) = outcome { kind } else { Box::new(ErrorKind::Cancelled) }
}

impl<'a> Lane<'a> {
    pub const SWEEP: u64 = 0;
    pub const DIRECT: u64 = 1;

    pub fn segment(index: u64) -> u64 {
        2 + index % ((1 << LANE_BITS) - 2)
    }

    #[inline]
    pub fn post_send(self, to: usize, stamp: u64, payload: Payload<'_>) -> Posted<'a> {
        let (comm, element) = (&self.run.comm, Element::BYTES.name);
        let envelope = Envelope { context: comm.context(), tag: self.tag, stamp };
        let mut send = Send { envelope, element, payload, synchronous: false, urgent: true };
        Posted::borrowing(comm, self.run.call, comm.start_send(&self.run.call, to, &mut send))
    }

    /// A new block for the message is aligned to `align`.
    #[inline]
    pub fn post_receive(self, from: usize, target: Target, align: usize) -> Posted<'a> {
        let comm = &self.run.comm;
        let selector = Selector::Matching { source: Some(self.run.in_world(from)), tag: Some(self.tag) };
        let element = Element { align: align as u32, ..Element::BYTES };
        let tolerates = if self.tag & tags::RECOVERY == 0 { 0 } else { u32::MAX };
        let mut receive = Receive { selector, element, target, tolerates };
        Posted::borrowing(comm, self.run.call, Some(comm.start_receive(&self.run.call, &mut receive)))
    }

    /// Sends a copy of `bytes`.
    #[inline]
    pub fn send_copy(self, to: usize, stamp: u64, bytes: &[u8], sends: &mut Sends<'a>) {
        let send = self.post_send(to, stamp, Payload::Borrowed(bytes));
        if !send.has_been_sent() {
            sends.push(send);
        }
    }

    /// Waits for all of the sends, and gives the first error.
    pub async fn finish(self, sends: Sends<'a>) -> Step<()> {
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

    /// Sends a block to several ranks at once, without a copy. It is back in its place afterwards, unless there is an
    /// error.
    pub async fn share(self, to: impl Iterator<Item = usize> + std::marker::Send, block: &mut Block) -> Step<()> {
        let shared = Arc::new(Data::from(mem::take(block)));
        self.finish(to.map(|to| self.post_send(to, 0, Payload::Shared(shared.clone()))).collect()).await?;
        *block = Arc::into_inner(shared).expect("every send has ended").into_block();
        Ok(())
    }

    /// The block that a send gives back, or an empty one if it has moved.
    pub async fn returned(self, send: Posted<'a>) -> Step<Block> {
        match send.await {
            Outcome::Sent(payload) => Ok(payload.and_then(Payload::into_block).unwrap_or_default()),
            other => Err(Box::pin(self.first_cause(failure(other))).await),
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
    pub async fn receive_new(self, from: usize) -> Step<(u64, Block)> {
        received(self.post_receive(from, Target::New, 1).await).map(|(summary, block)| (summary.stamp, block))
    }

    /// Fills a block with the next message. It is back in its place afterwards, unless there is an error.
    pub async fn receive_into(self, from: usize, block: &mut Block) -> Step<()> {
        *block = self.filled(from, self.post_receive(from, Target::Truncate(mem::take(block).into()), 1).await)?;
        Ok(())
    }

    /// The block of a receive, if the message had its length.
    pub fn filled(self, from: usize, outcome: Outcome) -> Step<Block> {
        let (Summary { len, .. }, block) = received(outcome)?;
        check_len(from, len, block.len()).map(|()| block)
    }
}

/// Checks that a rank has sent as many bytes as there is room for.
pub(super) fn check_len(from: usize, len: usize, room: usize) -> Step<()> {
    if len == room {
        return Ok(());
    }
    Err(invalid(format!("rank {from} sent {len} bytes, but this rank expected {room} from it")))
}
