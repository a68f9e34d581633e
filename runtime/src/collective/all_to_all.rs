//! All-to-all: each rank sends every other its part. Among many ranks, short parts are bundled and relayed instead.

use std::iter::successors;
use std::mem;
use twinrail_actors::Call;

use bytemuck::Pod;
use futures::future::join;
use twinrail_transports::memory::Block;

use super::engine::{Buffers, Lane, Row, Run, Sends, Signature, Step};
use super::operand::{both, either};
use super::parts::{Access, Divided, Spans, copy_own, one_each};
use super::{Operand, Parts};
use crate::{Comm, Request};

/// Data that is exchanged in place is first copied whole if it is this small. Otherwise ranks swap parts in pairs.
const LARGEST_COPY: usize = 1 << 20;

/// Relaying copies each part twice as often and sends far fewer messages. It pays from so many ranks, up to this length.
const RELAYED_RANKS: usize = 12;
const RELAYED_PART: usize = 512;
/// The most bundles that a rank sends in one round of a relay.
const WIDEST_RELAY: usize = 16;

impl Comm {
    /// Cuts `data` into an equal part for each rank, and replaces the `r`th with the part that rank `r` has for this one.
    ///
    /// ```
    /// # twinrail::run(|world: twinrail::Comm| async move {
    /// let outgoing: Vec<_> = (0..world.size()).map(|to| [world.rank(), to]).collect();
    /// let incoming = world.all_to_all(outgoing).await?;
    /// assert!((0..world.size()).all(|from| incoming[from] == [from, world.rank()]));
    /// # Ok::<_, twinrail::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn all_to_all<B: Operand>(&self, data: B) -> Request<B::Owned> {
        let block = data.into_block();
        let spans = Spans::dividing(block.len(), self.size(), size_of::<B::Element>());
        let signature = Signature::of::<B::Element>("all_to_all").len(block.len());
        self.collective(Call::here("all_to_all"), signature, |run| async move {
            Ok(B::from_block(all_to_all(&run, None, Divided { block, spans }).await?.output))
        })
    }

    /// Sends `parts[r]` to rank `r`, and gives what each rank sent to this one. The parts may have any length.
    #[track_caller]
    pub fn all_to_all_varying<T: Pod + Send>(&self, parts: Vec<Vec<T>>) -> Request<Vec<Vec<T>>> {
        let parts = parts.into_iter().map(Block::from_vec).collect();
        self.collective(Call::here("all_to_all_varying"), Signature::of::<T>("all_to_all_varying"), |run| async move {
            Ok(all_to_all_varying(&run, parts).await?.into_iter().map(Block::into_vec).collect())
        })
    }

    /// Like [`all_to_all`](Self::all_to_all), but leaves `input` as it is.
    #[track_caller]
    pub fn all_to_all_into<I: Operand, O: Operand<Element = I::Element>>(
        &self,
        input: I,
        output: O,
    ) -> Request<(I::Owned, O::Owned)> {
        let block = input.into_block();
        let spans = Spans::dividing(block.len(), self.size(), size_of::<I::Element>());
        let signature = Signature::of::<I::Element>("all_to_all").len(block.len());
        let output = Divided { block: output.into_block(), spans: spans.clone() };
        self.collective(Call::here("all_to_all_into"), signature, |run| async move {
            all_to_all(&run, Some(Divided { block, spans }), output).await.map(both::<I, O>)
        })
    }

    /// Like [`all_to_all_varying`](Self::all_to_all_varying), between parts whose lengths both sides know.
    ///
    /// Without an `input`, each part of `output` is sent and then replaced.
    #[track_caller]
    pub fn all_to_all_varying_into<I: Operand, O: Operand<Element = I::Element>>(
        &self,
        input: Option<Parts<I>>,
        output: Parts<O>,
    ) -> Request<(Option<I::Owned>, O::Owned)> {
        let (input, output) = (input.map(Parts::erase), output.erase());
        let signature = Signature::of::<I::Element>("all_to_all_varying");
        self.collective(Call::here("all_to_all_varying_into"), signature, |run| async move {
            all_to_all(&run, input, output).await.map(either::<I, O>)
        })
    }
}

async fn all_to_all(run: &Run, input: Option<Divided>, mut output: Divided) -> Step<Buffers> {
    run.require(prepare(run, input.as_ref(), &mut output)).await?;
    if let Spans::Equal(part @ ..=RELAYED_PART) = output.spans
        && run.size() >= RELAYED_RANKS
        && !run.parts_ride(part, pairs(run))
    {
        let mut buffers = Buffers { input: input.map(|input| input.block), output: output.block };
        buffers.copy_input();
        return Box::pin(relay(run, &mut buffers.output, part)).await.map(|()| buffers);
    }
    let Some(mut input) = input else { return Box::pin(in_place(run, output)).await.map(Buffers::in_place) };
    run.exchange(Row::Divided(&mut input), Row::Divided(&mut output), pairs(run)).await?;
    Ok(Buffers { input: Some(input.block), output: output.block })
}

/// The parts that all ranks send between them.
fn pairs(run: &Run) -> usize {
    run.size() * (run.size() - 1)
}

/// Checks the buffers, and copies the part that stays on this rank.
fn prepare(run: &Run, input: Option<&Divided>, output: &mut Divided) -> Step<()> {
    input.map_or(Ok(()), |input| input.check(run.size(), Access::Read))?;
    output.check(run.size(), Access::Write)?;
    let Some(input) = input else { return Ok(()) };
    copy_own(&input.block[input.spans.of(run.rank())], &mut output.block[output.spans.of(run.rank())])
}

/// Bruck's algorithm. The distance that a part must go is written in some base, and each round covers one digit.
async fn relay(run: &Run, data: &mut [u8], part: usize) -> Step<()> {
    let (lane, rank, ranks) = (run.lane(Lane::DIRECT), run.rank(), run.size());
    let base = ((ranks - 1).isqrt() + 1).min(WIDEST_RELAY);
    let (ahead, behind) = (|distance| (rank + distance) % ranks, |distance| (rank + ranks - distance) % ranks);
    let place = |rank: usize| rank * part..(rank + 1) * part;
    // On every rank, the part that goes some distance is kept where the part from that far behind belongs in the end.
    for distance in 1..ranks.div_ceil(2) {
        let [there, back] = data.get_disjoint_mut([ahead(distance), behind(distance)].map(place)).expect("two parts");
        there.swap_with_slice(back);
    }
    let (mut sends, mut bundle) = (Sends::new(), Vec::new());
    for unit in successors(Some(1), |unit| Some(unit * base)).take_while(|&unit| unit < ranks) {
        let hops = (unit..ranks.min(unit * base)).step_by(unit);
        let places = |hop: usize| {
            let distances = (hop..ranks).step_by(unit * base).flat_map(move |first| first..ranks.min(first + unit));
            distances.map(behind).map(place)
        };
        for hop in hops.clone() {
            bundle.clear();
            places(hop).for_each(|place| bundle.extend_from_slice(&data[place]));
            lane.send_copy(ahead(hop), 0, &bundle, &mut sends);
        }
        if unit == 1 {
            run.agree().await?;
        }
        for hop in hops {
            let (_, bundle) = lane.receive_new(behind(hop)).await?;
            places(hop).zip(bundle.chunks(part.max(1))).for_each(|(place, bytes)| data[place].copy_from_slice(bytes));
        }
    }
    lane.finish(sends).await
}

async fn in_place(run: &Run, mut data: Divided) -> Step<Block> {
    let (rank, ranks) = (run.rank(), run.size());
    if data.spans.total(ranks) <= LARGEST_COPY {
        let mut copies: Vec<_> = (0..ranks).map(|rank| Block::copy_of(&data.block[data.spans.of(rank)], 1)).collect();
        run.exchange(Row::loose(0, &mut copies), Row::Divided(&mut data), pairs(run)).await?;
        return Ok(data.block);
    }
    let mut pieces = data.cut(ranks);
    run.agree().await?;
    let (lane, mut result) = (run.lane(Lane::DIRECT), Ok(()));
    // In each round, the ranks of a pair add up to the round's number. One bad part does not keep the others waiting.
    for peer in (0..ranks).map(|round| (round + ranks - rank) % ranks).filter(|&peer| peer != rank) {
        let part = &mut pieces.parts[peer];
        let mut theirs = run.scratch(part.len());
        let (sent, received) = join(lane.lend(peer, part), lane.receive_into(peer, &mut theirs)).await;
        result = result.and(sent.and(received).map(|()| part.copy_from_slice(&theirs)));
        run.recycle(theirs);
    }
    result.map(|()| pieces.join())
}

async fn all_to_all_varying(run: &Run, mut outgoing: Vec<Block>) -> Step<Vec<Block>> {
    run.require(one_each(&outgoing, run.size())).await?;
    let mut incoming: Vec<_> = outgoing.iter().map(|_| Block::default()).collect();
    incoming[run.rank()] = mem::take(&mut outgoing[run.rank()]);
    run.exchange(Row::loose(0, &mut outgoing), Row::loose(0, &mut incoming), pairs(run)).await?;
    Ok(incoming)
}
