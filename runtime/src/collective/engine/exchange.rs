//! One message straight to each rank that needs one: the body of gather, scatter and all-to-all.

use std::mem;

use twinrail_actors::{Payload, Target};
use twinrail_transports::memory::Block;

use super::{Lane, Run, Sends, Step};

/// Parts up to this long are copied out before the sweep, so that they travel while it does.
const EARLY: usize = 8 << 10;

/// Blocks for, or from, consecutive ranks. This rank's own is left alone.
#[derive(Default)]
pub(crate) struct Row<'a> {
    first: usize,
    blocks: &'a mut [Block],
    /// Whether blocks that are sent may move to their receivers, or blocks that are received are made to measure.
    loose: bool,
}

impl<'a> Row<'a> {
    /// One block for each rank.
    pub fn all(blocks: &'a mut [Block]) -> Self {
        Self { first: 0, blocks, loose: false }
    }

    pub fn one(rank: usize, block: &'a mut Block) -> Self {
        Self { first: rank, blocks: std::slice::from_mut(block), loose: false }
    }

    pub fn loose(self) -> Self {
        Self { loose: true, ..self }
    }

    /// The other ranks' blocks, starting after this rank, so that the ranks do not all turn to the same one first.
    fn others(&mut self, rank: usize) -> impl Iterator<Item = (usize, &mut Block)> {
        let (first, turn) = (self.first, (rank + 1).saturating_sub(self.first).min(self.blocks.len()));
        let (before, after) = self.blocks.split_at_mut(turn);
        (first + turn..).zip(after).chain((first..).zip(before)).filter(move |(peer, _)| *peer != rank)
    }
}

impl Run {
    /// Checks that every rank has made the same call, sends the outgoing blocks and fills the incoming ones.
    pub async fn exchange(&self, mut outgoing: Row<'_>, mut incoming: Row<'_>) -> Step<()> {
        let (lane, rank, align) = (self.lane(Lane::DIRECT), self.rank(), self.signature.element.align as usize);
        let (give, measure) = (outgoing.loose, incoming.loose);
        let mut early = Sends::new();
        for (to, block) in outgoing.others(rank).filter(|(_, block)| block.len() <= EARLY) {
            lane.send_copy(to, 0, block, &mut early);
        }
        self.agree().await?;

        let sends = outgoing.others(rank).filter(|(_, block)| block.len() > EARLY).map(|(to, place)| {
            let block = mem::take(place);
            // Memory that the caller still owns must not outlive the call in another task's hands.
            let payload =
                if give && block.capacity() > 0 { Payload::Given(block) } else { Payload::Lent(block.into()) };
            (lane.post_send(to, 0, payload), place)
        });
        let sends: Vec<_> = sends.collect();
        let receives = incoming.others(rank).map(|(from, place)| {
            let target = if measure { Target::New } else { Target::Truncate(mem::take(place).into()) };
            (from, lane.post_receive(from, target, align), place)
        });
        // Everything is awaited even after an error, so that nothing refers to the caller's memory afterwards.
        let mut result = Ok(());
        for (from, receive, place) in receives.collect::<Vec<_>>() {
            result = result.and(lane.filled(from, receive.await).map(|block| *place = block));
        }
        for (send, place) in sends {
            result = result.and(lane.returned(send).await.map(|block| *place = block));
        }
        result?;
        lane.finish(early).await
    }
}
