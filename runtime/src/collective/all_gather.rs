//! All-gather: short parts ride on the sweep, and long ones go round a ring.

use bytemuck::bytes_of;
use futures::future::join;
use twinrail_actors::Call;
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
            collect(&run, &input).await.map(Block::into_vec)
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
        let (input, block) = (input.map(I::into_block), output.into_block());
        let spans = Spans::like(input.as_ref(), &block, self.size(), size_of::<I::Element>());
        let signature = Signature::of::<I::Element>("all_gather").len(spans.of(0).len());
        self.collective(Call::here("all_gather_into"), signature, |run| async move {
            let output = all_gather(&run, input.as_deref(), Divided { block, spans }).await?;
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
        let (input, output) = (input.map(I::into_block), output.erase());
        self.collective(Call::here("all_gather_varying_into"), signature, |run| async move {
            let output = all_gather(&run, input.as_deref(), output).await?;
            Ok(either::<I, O>(Buffers { input, output }))
        })
    }
}

/// Every rank's `own`, which are equally long, in a new block.
pub(crate) async fn collect(run: &Run, own: &[u8]) -> Step<Block> {
    let block = run.require(run.allocate(own.len().saturating_mul(run.size()))).await?;
    all_gather(run, Some(own), Divided { block, spans: Spans::Equal(own.len()) }).await
}

async fn all_gather(run: &Run, input: Option<&[u8]>, mut output: Divided) -> Step<Block> {
    run.require(place_own(run, input, &mut output)).await?;
    if !is_short(run, output.spans.total(run.size())) {
        let mut pieces = output.cut(run.size());
        Box::pin(ring(run, &mut pieces.parts)).await?;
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

async fn all_gather_varying(run: &Run, input: Block) -> Step<Vec<Block>> {
    let lens: Vec<usize> = collect(run, bytes_of(&input.len())).await?.into_vec();
    let make = |(rank, &len)| run.allocate(if rank == run.rank() { 0 } else { len });
    let mut parts: Vec<Block> = run.require(lens.iter().enumerate().map(make).collect()).await?;
    parts[run.rank()] = input;
    if !is_short(run, lens.iter().sum()) {
        ring(run, &mut parts).await?;
    } else if let Some(all) = run.sweep(&parts[run.rank()], &Append).await?.merged() {
        deal(run, &all, |rank, rest| {
            parts[rank].copy_from_slice(&rest[..lens[rank]]);
            lens[rank]
        });
    }
    Ok(parts)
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

/// Each rank passes on the part that it got last.
async fn ring(run: &Run, parts: &mut [Block]) -> Step<()> {
    run.agree().await?;
    let (lane, ring, order) = (run.lane(Lane::DIRECT), run.ring(), &run.placement().order);
    for step in 0..run.size() - 1 {
        let pair = [step, step + 1].map(|steps| order.rank_at(ring.behind(steps)));
        let [leaving, coming] = parts.get_disjoint_mut(pair).expect("a ring has two ranks at least");
        let (sent, received) = join(lane.lend(ring.next, leaving), lane.receive_into(ring.previous, coming)).await;
        sent.and(received)?;
    }
    Ok(())
}
