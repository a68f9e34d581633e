//! A part from each rank that has one to each that needs one: the body of gather, scatter and all-to-all.
//!
//! Short parts ride on the sweep, as long as the rank at its top is not swamped. The others go straight to their ranks.

use std::mem;
use std::ops::Range;

use twinrail_actors::{Payload, Target};
use twinrail_transports::memory::Block;

use super::lane::check_len;
use super::parcels::{Parcel, Sorting, WRAPPING};
use super::{Lane, Run, Sends, Step};
use crate::collective::parts::{Divided, Pieces};

/// Parts up to this long are copied out before the sweep, so that they travel while it does.
const EARLY: usize = 8 << 10;
/// The most bytes in all parts that ride. Within a host, the messages that riding saves are cheaper.
const LARGEST_LOAD: usize = 256 << 10;
const LARGEST_LOCAL_LOAD: usize = 128 << 10;

/// The parts for, or from, consecutive ranks. This rank's own is left alone.
pub(crate) enum Row<'a> {
    /// If they are `loose`, blocks that are sent may move to their receivers, and those received are made to measure.
    Blocks { first: usize, blocks: &'a mut [Block], loose: bool },
    /// One part for each rank. It is cut up only for those that do not ride.
    Divided(&'a mut Divided),
}

impl<'a> Row<'a> {
    pub fn none() -> Self {
        Self::loose(0, &mut [])
    }

    pub fn one(rank: usize, block: &'a mut Block) -> Self {
        Self::Blocks { first: rank, blocks: std::slice::from_mut(block), loose: false }
    }

    pub fn loose(first: usize, blocks: &'a mut [Block]) -> Self {
        Self::Blocks { first, blocks, loose: true }
    }

    fn is_loose(&self) -> bool {
        matches!(self, Self::Blocks { loose: true, .. })
    }

    /// The other ranks, starting after this one, so that the ranks do not all turn to the same one first.
    fn others(&self, run: &Run) -> impl Iterator<Item = usize> + use<> {
        let Range { start, end } = match self {
            Self::Blocks { first, blocks, .. } => *first..first + blocks.len(),
            Self::Divided(_) => 0..run.size(),
        };
        (start.max(run.rank() + 1)..end).chain(start..end.min(run.rank()))
    }

    fn part(&self, rank: usize) -> &[u8] {
        match self {
            Self::Blocks { first, blocks, .. } => &blocks[rank - first],
            Self::Divided(divided) => &divided.block[divided.spans.of(rank)],
        }
    }

    fn store(&mut self, rank: usize, bytes: &[u8], align: usize) -> Step<()> {
        let room = match self {
            Self::Blocks { first, blocks, loose: true } => {
                blocks[rank - *first] = Block::copy_of(bytes, align);
                return Ok(());
            }
            Self::Blocks { first, blocks, .. } => &mut blocks[rank - *first][..],
            Self::Divided(Divided { block, spans }) => &mut block[spans.of(rank)],
        };
        check_len(rank, bytes.len(), room.len()).map(|()| room.copy_from_slice(bytes))
    }
}

/// A row whose parts can be lent one by one.
struct CutRow<'a> {
    row: Row<'a>,
    pieces: Option<Pieces>,
}

impl CutRow<'_> {
    fn block(&mut self, rank: usize, ranks: usize) -> &mut Block {
        match &mut self.row {
            Row::Blocks { first, blocks, .. } => &mut blocks[rank - *first],
            Row::Divided(divided) => &mut self.pieces.get_or_insert_with(|| divided.take().cut(ranks)).parts[rank],
        }
    }

    fn join(self) {
        if let (Row::Divided(divided), Some(pieces)) = (self.row, self.pieces) {
            divided.block = pieces.join();
        }
    }
}

impl Run {
    /// Whether parts of this length ride, in a call that has so many.
    pub fn parts_ride(&self, len: usize, parts: usize) -> bool {
        let most = if self.placement().local { LARGEST_LOCAL_LOAD } else { LARGEST_LOAD };
        len <= EARLY && (WRAPPING + len).saturating_mul(parts) <= most
    }

    /// Checks that every rank has made the same call, sends the outgoing parts and fills the incoming ones. All ranks
    /// together send about so many `parts`.
    pub async fn exchange(&self, outgoing: Row<'_>, mut incoming: Row<'_>, parts: usize) -> Step<()> {
        let (mut load, mut early, mut long) = (Vec::new(), Sends::new(), Vec::new());
        for to in outgoing.others(self) {
            let contents = outgoing.part(to);
            if self.parts_ride(contents.len(), parts) {
                load = Parcel { from: self.rank(), to: self.placement().order.position_of(to), contents }.add_to(load);
            } else if contents.len() <= EARLY {
                self.lane(Lane::DIRECT).send_copy(to, 0, contents, &mut early);
            } else {
                long.push(to);
            }
        }
        let arrived = self.sweep(&load, &Sorting).await?;

        let (position, align) = (self.placement().route.span.start, self.signature.element.align as usize);
        let ours = || Parcel::all_in(&arrived).map(|(parcel, _)| parcel).filter(|parcel| parcel.to == position);
        let (mut stored, mut count) = (Ok(()), 0);
        for Parcel { from, contents, .. } in ours() {
            (stored, count) = (stored.and(incoming.store(from, contents, align)), count + 1);
        }
        if count == incoming.others(self).count() && early.is_empty() && long.is_empty() {
            return stored;
        }
        let mut here: Vec<_> = ours().map(|parcel| parcel.from).collect();
        here.sort_unstable();
        let missing = incoming.others(self).filter(|from| here.binary_search(from).is_err()).collect();
        stored.and(Box::pin(self.exchange_directly((outgoing, long), (incoming, missing), early)).await)
    }

    /// Sends the parts for the listed ranks, and receives those from the others listed.
    async fn exchange_directly(
        &self,
        (outgoing, receivers): (Row<'_>, Vec<usize>),
        (incoming, senders): (Row<'_>, Vec<usize>),
        early: Sends<'_>,
    ) -> Step<()> {
        let (lane, ranks, align) = (self.lane(Lane::DIRECT), self.size(), self.signature.element.align as usize);
        let (give, measure) = (outgoing.is_loose(), incoming.is_loose());
        let (mut outgoing, mut incoming) =
            (CutRow { row: outgoing, pieces: None }, CutRow { row: incoming, pieces: None });
        let send = |to| {
            let block = mem::take(outgoing.block(to, ranks));
            // Memory that the caller still owns must not outlive the call in another task's hands.
            let payload =
                if give && block.capacity() > 0 { Payload::Given(block) } else { Payload::Lent(block.into()) };
            (to, lane.post_send(to, 0, payload))
        };
        let sends: Vec<_> = receivers.into_iter().map(send).collect();
        let receive = |from| {
            let place = incoming.block(from, ranks);
            let target = if measure { Target::New } else { Target::Truncate(mem::take(place).into()) };
            (from, lane.post_receive(from, target, align))
        };
        // Everything is awaited even after an error, so that nothing refers to the caller's memory afterwards.
        let mut result = Ok(());
        for (from, receive) in senders.into_iter().map(receive).collect::<Vec<_>>() {
            result = result.and(lane.filled(from, receive.await).map(|block| *incoming.block(from, ranks) = block));
        }
        for (to, send) in sends {
            result = result.and(lane.returned(send).await.map(|block| *outgoing.block(to, ranks) = block));
        }
        result?;
        outgoing.join();
        incoming.join();
        lane.finish(early).await
    }
}
