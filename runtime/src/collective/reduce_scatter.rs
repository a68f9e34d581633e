//! Reduce-scatter: each rank collects its own part from all others. Short parts ride on the sweep, or are
//! picked out of an all-reduce.

use std::mem;
use std::ops::Range;
use twinrail_actors::Call;

use futures::future::join;
use twinrail_actors::Payload;
use twinrail_transports::memory::Block;

use super::Operand;
use super::all_reduce::all_reduce;
use super::engine::{Buffers, Fold, Lane, Partial, Reducer, Run, SHORT_PART, Share, Signature, Span, Step, invalid};
use super::operand::either;
use super::parts::{Access, Divided, Spans};
use crate::op::Operator;
use crate::{Comm, Request};

/// The most that each rank passes up a sweep. Only its own part comes down.
const LARGEST_RIDE: usize = 128 << 10;

impl Comm {
    /// Combines all ranks' `data` element by element, and gives rank `r` the `r`th of as many equal parts.
    #[track_caller]
    pub fn reduce_scatter<B: Operand>(&self, data: B, operator: impl Operator<B::Element>) -> Request<Vec<B::Element>> {
        let block = data.into_block();
        let spans = Spans::dividing(block.len(), self.size(), size_of::<B::Element>());
        let signature = Signature::of::<B::Element>("reduce_scatter").len(block.len());
        self.reduce_scatter_new(Call::here("reduce_scatter"), signature, Divided { block, spans }, operator)
    }

    /// Like [`reduce_scatter`](Self::reduce_scatter), but rank `r` gets `counts[r]` elements.
    #[track_caller]
    pub fn reduce_scatter_varying<B: Operand>(
        &self,
        data: B,
        counts: &[usize],
        operator: impl Operator<B::Element>,
    ) -> Request<Vec<B::Element>> {
        let (signature, spans) = varying::<B::Element>(counts);
        let all = Divided { block: data.into_block(), spans };
        self.reduce_scatter_new(Call::here("reduce_scatter_varying"), signature, all, operator)
    }

    /// Like [`reduce_scatter_varying`](Self::reduce_scatter_varying), but leaves `input` as it is.
    ///
    /// Without an `input`, the `output` holds all parts beforehand, and this rank's result is put at its start.
    #[track_caller]
    pub fn reduce_scatter_into<I: Operand, O: Operand<Element = I::Element>>(
        &self,
        input: Option<I>,
        output: O,
        counts: &[usize],
        operator: impl Operator<I::Element>,
    ) -> Request<(Option<I::Owned>, O::Owned)> {
        let (signature, spans) = varying::<I::Element>(counts);
        let (signature, reducer) = (signature.operator(&operator), Reducer::new(operator));
        let buffers = Buffers { input: input.map(I::into_block), output: output.into_block() };
        self.collective(Call::here("reduce_scatter_into"), signature, |run| async move {
            reduce_scatter(&run, buffers, spans, &reducer).await.map(either::<I, O>)
        })
    }

    fn reduce_scatter_new<T: bytemuck::Pod + Send>(
        &self,
        call: Call,
        signature: Signature,
        Divided { block, spans }: Divided,
        operator: impl Operator<T>,
    ) -> Request<Vec<T>> {
        let (signature, reducer) = (signature.operator(&operator), Reducer::new(operator));
        self.collective(call, signature, |run| async move {
            // If the counts are wrong, the length does not matter: the call is refused.
            let output = run.require(run.allocate(spans.of(run.rank()).len().min(block.len()))).await?;
            Ok(reduce_scatter(&run, Buffers { input: Some(block), output }, spans, &reducer).await?.output.into_vec())
        })
    }
}

fn varying<T>(counts: &[usize]) -> (Signature, Spans) {
    let signature = Signature::of::<T>("reduce_scatter_varying").list("counts", counts);
    (signature, Spans::listed(counts, None, size_of::<T>()))
}

async fn reduce_scatter(run: &Run, buffers: Buffers, spans: Spans, reducer: &Reducer) -> Step<Buffers> {
    let (block, mut output) = match buffers.input {
        Some(input) => (input, Some(buffers.output)),
        None => (buffers.output, None),
    };
    let all = Divided { block, spans };
    run.require(check(run, &all, output.as_deref(), reducer)).await?;
    let (own, len) = (all.spans.of(run.rank()), all.block.len());

    let mut block = if reducer.rides(run, len / run.size()) && len <= LARGEST_RIDE {
        let dealing = Dealing { run, reducer, spans: &all.spans };
        let arranged = dealing.arrange(&all.block);
        let total = run.sweep(&arranged, &dealing).await?.into_block(1);
        drop(arranged);
        let mut block = all.block;
        output.as_deref_mut().unwrap_or_else(|| &mut block[own.clone()]).copy_from_slice(&total[..own.len()]);
        block
    } else if len / run.size() < SHORT_PART {
        let input = Buffers { input: Some(all.block), output: run.scratch(len) };
        let Buffers { input, output: total } = Box::pin(all_reduce(run, input, reducer)).await?;
        let mut block = input.unwrap_or_default();
        output.as_deref_mut().unwrap_or_else(|| &mut block[own.clone()]).copy_from_slice(&total[own.clone()]);
        run.recycle(total);
        block
    } else {
        Box::pin(direct(run, all, &mut output, reducer)).await?
    };
    Ok(match output {
        Some(output) => Buffers { input: Some(block), output },
        None => {
            block.copy_within(own, 0);
            Buffers::in_place(block)
        }
    })
}

/// Reduces the parts, which are in the order of their ranks' positions, and passes each only towards its rank.
struct Dealing<'r> {
    run: &'r Run,
    reducer: &'r Reducer,
    spans: &'r Spans,
}

impl Dealing<'_> {
    fn parts(&self, positions: Span) -> impl Iterator<Item = Range<usize>> {
        positions.map(|position| self.spans.of(self.run.placement().order.rank_at(position)))
    }

    fn arrange<'a>(&self, by_rank: &'a [u8]) -> Share<'a> {
        if self.run.placement().order.is_by_rank() {
            return Share::Own(by_rank);
        }
        let mut arranged = Block::with_capacity(by_rank.len(), self.run.scratch_align());
        self.parts(0..self.run.size()).for_each(|part| arranged.append(&by_rank[part]));
        Share::Merged(arranged)
    }
}

impl Fold for Dealing<'_> {
    fn merge<'a>(&self, left: Share<'a>, right: Share<'a>) -> Share<'a> {
        self.reducer.merge(left, right)
    }

    fn part<'a>(&self, share: &'a [u8], held: &Span, wanted: &Span) -> Share<'a> {
        let bytes = |positions| self.parts(positions).map(|part| part.len()).sum::<usize>();
        Share::Own(&share[bytes(held.start..wanted.start)..][..bytes(wanted.clone())])
    }
}

fn check(run: &Run, all: &Divided, output: Option<&[u8]>, reducer: &Reducer) -> Step<()> {
    all.check(run.size(), Access::Read)?;
    let (len, total, own) = (all.block.len(), all.spans.total(run.size()), all.spans.of(run.rank()).len());
    if len != total {
        return Err(invalid(format!("the counts add up to {total} bytes, but the data has {len}")));
    }
    if let Some(room) = output.map(<[u8]>::len).filter(|&room| room != own) {
        return Err(invalid(format!("this rank's part has {own} bytes, but the output has {room}")));
    }
    (0..run.size()).try_for_each(|rank| reducer.check_len(all.spans.of(rank).len()))
}

/// Leaves this rank's result in the output or, without one, in the place of its part.
async fn direct(run: &Run, all: Divided, output: &mut Option<Block>, reducer: &Reducer) -> Step<Block> {
    run.agree().await?;
    let (lane, rank, ranks) = (run.lane(Lane::DIRECT), run.rank(), run.size());
    let mut pieces = all.cut(ranks);
    let own = mem::take(&mut pieces.parts[rank]);
    let buffers = match output.take() {
        Some(output) => Buffers { input: Some(own), output },
        None => Buffers::in_place(own),
    };
    let mut partial = Partial::new(lane, reducer, buffers);

    let lend = |to| (to, lane.post_send(to, 0, Payload::Lent(mem::take(&mut pieces.parts[to]).into())));
    let sends: Vec<_> = (0..rank).rev().chain(rank + 1..ranks).map(lend).collect();
    let sending = async {
        let mut result = Ok(());
        for (to, send) in sends {
            result = result.and(lane.returned(send).await.map(|block| pieces.parts[to] = block));
        }
        result
    };
    let receiving = async {
        // Working outwards from this rank keeps the operands in order.
        for from in (rank + 1..ranks).chain((0..rank).rev()) {
            partial.absorb(from).await?;
        }
        Ok(())
    };
    let (sent, received): (_, Step<()>) = join(sending, receiving).await;
    received.and(sent)?;

    partial.settle();
    (pieces.parts[rank], *output) = match partial.buffers {
        Buffers { input: Some(own), output } => (own, Some(output)),
        Buffers { input: None, output: own } => (own, None),
    };
    Ok(pieces.join())
}
