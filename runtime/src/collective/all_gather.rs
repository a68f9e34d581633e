//! All-gather: short parts ride on the sweep, and long ones go straight to each rank of a host, or else round a ring.

use std::mem;

use futures::future::join;
use twinrail_actors::{Call, Target};
use twinrail_transports::memory::Block;

use super::engine::{Append, Buffers, Lane, Run, SHORT_PART, Signature, Step};
use super::gather::place_own;
use super::operand::either;
use super::parts::{Divided, Spans};
use super::{Operand, Parts};
use crate::{Comm, Request};

impl Comm {
    /// Gives every rank all ranks' `data`, one after another. All must be equally long.
    #[track_caller]
    pub fn all_gather<B: Operand>(&self, data: B) -> Request<Vec<B::Element>> {
        let input = data.into_block();
        let signature = Signature::of::<B::Element>("all_gather").len(input.len());
        self.collective(Call::here("all_gather"), signature, |run| async move {
            collect(&run, input).await.map(Block::into_vec)
        })
    }

    /// Gives every rank each rank's `data`, however long it is.
    #[track_caller]
    pub fn all_gather_varying<B: Operand>(&self, data: B) -> Request<Vec<Vec<B::Element>>> {
        let (input, signature) = (data.into_block(), Signature::of::<B::Element>("all_gather_varying"));
        self.collective(Call::here("all_gather_varying"), signature, |run| async move {
            Ok(all_gather_varying(&run, input).await?.into_iter().map(Block::into_vec).collect())
        })
    }

    /// Like [`all_gather`](Self::all_gather), into `output`. Without an `input`, this rank's part is already there.
    #[track_caller]
    pub fn all_gather_into<I: Operand, O: Operand<Element = I::Element>>(
        &self,
        input: Option<I>,
        output: O,
    ) -> Request<(Option<I::Owned>, O::Owned)> {
        let (mut input, block) = (input.map(I::into_block), output.into_block());
        let spans = Spans::like(input.as_ref(), &block, self.size(), size_of::<I::Element>());
        let signature = Signature::of::<I::Element>("all_gather").len(spans.of(0).len());
        self.collective(Call::here("all_gather_into"), signature, |run| async move {
            let output = all_gather(&run, input.as_mut(), Divided { block, spans }).await?;
            Ok(either::<I, O>(Buffers { input, output }))
        })
    }

    /// Like [`all_gather_into`](Self::all_gather_into), into parts that are as long as each rank's `input`.
    #[track_caller]
    pub fn all_gather_varying_into<I: Operand, O: Operand<Element = I::Element>>(
        &self,
        input: Option<I>,
        output: Parts<O>,
    ) -> Request<(Option<I::Owned>, O::Owned)> {
        let signature = Signature::of::<I::Element>("all_gather_varying_into").list("counts", output.counts());
        let (mut input, output) = (input.map(I::into_block), output.erase());
        self.collective(Call::here("all_gather_varying_into"), signature, |run| async move {
            let output = all_gather(&run, input.as_mut(), output).await?;
            Ok(either::<I, O>(Buffers { input, output }))
        })
    }
}

/// Every rank's `own`, which are equally long, in a new block.
pub(crate) async fn collect(run: &Run, mut own: Block) -> Step<Block> {
    let block = run.require(run.allocate(own.len().saturating_mul(run.size()))).await?;
    let spans = Spans::Equal(own.len());
    all_gather(run, Some(&mut own), Divided { block, spans }).await
}

async fn all_gather(run: &Run, input: Option<&mut Block>, mut output: Divided) -> Step<Block> {
    run.require(place_own(run, input.as_deref().map(|input| &input[..]), &mut output)).await?;
    if !is_short(run, output.spans.total(run.size())) {
        let mut pieces = output.cut(run.size());
        Box::pin(pass_around(run, input, &mut pieces.parts)).await?;
        return Ok(pieces.join());
    }
    let Divided { mut block, spans } = output;
    if let Some(all) = run.sweep(&block[spans.of(run.rank())], &Append).await?.merged() {
        deal(run, &all, |rank, rest| {
            let span = spans.of(rank);
            block[span.clone()].copy_from_slice(&rest[..span.len()]);
            span.len()
        });
    }
    Ok(block)
}

/// A first sweep carries each part's length, and the part too if it is short.
async fn all_gather_varying(run: &Run, input: Block) -> Step<Vec<Block>> {
    let rides = |len: usize| is_short(run, len.saturating_mul(run.size()));
    let notice = [&input.len().to_ne_bytes()[..], if rides(input.len()) { &input[..] } else { &[] }].concat();
    let align = run.signature.element.align as usize;
    let (mut parts, mut long): (Vec<_>, _) = ((0..run.size()).map(|_| Block::default()).collect(), Vec::new());
    deal(run, &run.sweep(&notice, &Append).await?, |rank, rest| {
        let (len, rest) = rest.split_first_chunk().expect("each rank sent its length");
        let len = usize::from_ne_bytes(*len);
        if !rides(len) {
            long.push((rank, len));
        } else if rank != run.rank() {
            parts[rank] = Block::copy_of(&rest[..len], align);
        }
        size_of_val(&len) + if rides(len) { len } else { 0 }
    });
    parts[run.rank()] = input;
    if !long.is_empty() {
        Box::pin(add_long_parts(run, &mut parts, &long)).await?;
    }
    Ok(parts)
}

/// Fills the parts of these ranks, which have these lengths.
async fn add_long_parts(run: &Run, parts: &mut [Block], long: &[(usize, usize)]) -> Step<()> {
    let mut moving: Vec<_> = parts.iter().map(|_| Block::default()).collect();
    let made = long.iter().try_for_each(|&(rank, len)| {
        moving[rank] = if rank == run.rank() { mem::take(&mut parts[rank]) } else { run.allocate(len)? };
        Ok(())
    });
    run.require(made).await?;
    pass_around(run, None, &mut moving).await?;
    long.iter().for_each(|&(rank, _)| parts[rank] = mem::take(&mut moving[rank]));
    Ok(())
}

fn is_short(run: &Run, total: usize) -> bool {
    run.rides(total) || total / run.size() < SHORT_PART
}

/// Goes through what a sweep has appended. `take` is given each rank and the bytes from its part on, and says how many
/// are its.
fn deal(run: &Run, mut all: &[u8], mut take: impl FnMut(usize, &[u8]) -> usize) {
    for position in 0..run.size() {
        all = &all[take(run.placement().order.rank_at(position), all)..];
    }
}

/// Fills every other rank's part. This rank's is sent from `input` if there is one: other cores may still have that in
/// their caches.
async fn pass_around(run: &Run, input: Option<&mut Block>, parts: &mut [Block]) -> Step<()> {
    run.agree().await?;
    if !run.placement().local {
        return ring(run, parts).await;
    }
    let (lane, rank, mut own) = (run.lane(Lane::DIRECT), run.rank(), mem::take(&mut parts[run.rank()]));
    let others = (rank + 1..run.size()).chain(0..rank);
    // Within a host the receivers do the copying, so all can at once.
    let sending = lane.share(others.clone(), input.unwrap_or(&mut own));
    let receiving = async {
        let receive = |from| (from, lane.post_receive(from, Target::Truncate(mem::take(&mut parts[from]).into()), 1));
        let mut result = Ok(());
        for (from, receive) in others.map(receive).collect::<Vec<_>>() {
            result = result.and(lane.filled(from, receive.await).map(|block| parts[from] = block));
        }
        result
    };
    let (sent, received) = join(sending, receiving).await;
    parts[rank] = own;
    sent.and(received)
}

/// Each rank passes on the part that it got last.
async fn ring(run: &Run, parts: &mut [Block]) -> Step<()> {
    let (lane, ring, order) = (run.lane(Lane::DIRECT), run.ring(), &run.placement().order);
    for step in 0..run.size() - 1 {
        let pair = [step, step + 1].map(|steps| order.rank_at(ring.behind(steps)));
        let [leaving, coming] = parts.get_disjoint_mut(pair).expect("a ring has two ranks at least");
        let (sent, received) = join(lane.lend(ring.next, leaving), lane.receive_into(ring.previous, coming)).await;
        sent.and(received)?;
    }
    Ok(())
}
