//! Scans: a few ranks' small values are collected by the sweep; otherwise running values are passed up the ranks.

use futures::future::{OptionFuture, join};
use twinrail_actors::Call;
use twinrail_transports::memory::Block;

use super::engine::{Buffers, Lane, Partial, Reducer, Run, Step, Window, suits_a_chain};
use super::operand::{apart, both};
use super::{Operand, collect};
use crate::op::Operator;
use crate::{Comm, Request};

/// Up to this many ranks, each combining all values below its own costs less than more rounds of messages.
const FEW_RANKS: usize = 64;

/// Whether a rank's own value counts in its result.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Own {
    Included,
    Excluded,
}

impl Comm {
    /// Gives rank `r` the `data` of ranks `0..=r`, combined element by element, in place.
    #[track_caller]
    pub fn scan<B: Operand>(&self, data: B, operator: impl Operator<B::Element>) -> Request<B::Owned> {
        let buffers = Buffers::in_place(data.into_block());
        let (signature, reducer) = Reducer::with_signature("scan", &buffers, operator);
        self.collective(Call::here("scan"), signature, |run| async move {
            Ok(B::from_block(scan(&run, buffers, &reducer, Own::Included).await?.output))
        })
    }

    /// Gives rank `r` the `data` of ranks `0..r`, combined element by element, in place. Rank 0 gets `None`.
    ///
    /// ```
    /// # twinrail::run(|world: twinrail::Comm| async move {
    /// let rows_here = 10;
    /// let first_row = world.exclusive_scan(rows_here, twinrail::op::Sum).await?.unwrap_or(0);
    /// assert_eq!(world.rank() * 10, first_row);
    /// # Ok::<_, twinrail::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn exclusive_scan<B: Operand>(
        &self,
        data: B,
        operator: impl Operator<B::Element>,
    ) -> Request<Option<B::Owned>> {
        let buffers = Buffers::in_place(data.into_block());
        let (signature, reducer) = Reducer::with_signature("exclusive_scan", &buffers, operator);
        self.collective(Call::here("exclusive_scan"), signature, |run| async move {
            let buffers = scan(&run, buffers, &reducer, Own::Excluded).await?;
            Ok((run.rank() > 0).then(|| B::from_block(buffers.output)))
        })
    }

    /// Like [`scan`](Self::scan), but leaves `input` as it is.
    #[track_caller]
    pub fn scan_into<I: Operand, O: Operand<Element = I::Element>>(
        &self,
        input: I,
        output: O,
        operator: impl Operator<I::Element>,
    ) -> Request<(I::Owned, O::Owned)> {
        let buffers = apart(input, output);
        let (signature, reducer) = Reducer::with_signature("scan", &buffers, operator);
        self.collective(Call::here("scan_into"), signature, |run| async move {
            scan(&run, buffers, &reducer, Own::Included).await.map(both::<I, O>)
        })
    }

    /// Like [`exclusive_scan`](Self::exclusive_scan), but leaves `input` as it is. Rank 0's `output` is not used.
    #[track_caller]
    pub fn exclusive_scan_into<I: Operand, O: Operand<Element = I::Element>>(
        &self,
        input: I,
        output: O,
        operator: impl Operator<I::Element>,
    ) -> Request<(I::Owned, O::Owned)> {
        let buffers = apart(input, output);
        let (signature, reducer) = Reducer::with_signature("exclusive_scan", &buffers, operator);
        self.collective(Call::here("exclusive_scan_into"), signature, |run| async move {
            scan(&run, buffers, &reducer, Own::Excluded).await.map(both::<I, O>)
        })
    }
}

async fn scan(run: &Run, mut buffers: Buffers, reducer: &Reducer, own: Own) -> Step<Buffers> {
    let (len, ranks) = (buffers.own().len(), run.size());
    let counted = run.rank() + usize::from(own == Own::Included);
    run.require(reducer.check(&buffers, counted > 0)).await?;
    if ranks > FEW_RANKS || !run.rides(len * ranks) {
        run.agree().await?;
        let segment = reducer.segment(len);
        let chain = suits_a_chain(len.div_ceil(segment), ranks);
        let work = |lane, segment| pass_on(Partial::new(lane, reducer, segment), own, chain);
        return Box::pin(run.pipeline(buffers, Window::of(segment), work)).await;
    }
    let all = collect(run, buffers.own()).await?;
    let mut values = all.chunks(len.max(1)).take(counted).rev();
    if let Some(last) = values.next() {
        buffers.output.copy_from_slice(last);
        values.for_each(|value| reducer.combine(value, &mut buffers.output));
    }
    Ok(buffers)
}

/// Scans one segment: along a chain, or at distances that double.
async fn pass_on(mut partial: Partial<'_>, own: Own, chain: bool) -> Step<Buffers> {
    let (lane, rank, ranks) = (partial.lane, partial.lane.run.rank(), partial.lane.run.size());
    // An exclusive scan is an inclusive one over the ranks from 1, after each has taken the value of the rank below.
    let first = usize::from(own == Own::Excluded);
    if own == Own::Excluded {
        let Some(below) = shift(lane, &mut partial, 1, 0).await? else { return Ok(partial.buffers) };
        partial.overwrite().copy_from_slice(&below);
        lane.run.recycle(below);
    }
    if chain {
        if rank > first {
            partial.absorb(rank - 1).await?;
        }
        if rank + 1 < ranks {
            lane.lend(rank + 1, partial.value()).await?;
        }
    } else {
        for distance in (0..).map(|power| 1 << power).take_while(|&distance| first + distance < ranks) {
            if let Some(below) = shift(lane, &mut partial, distance, first).await? {
                partial.reducer.combine(&below, partial.settle());
                lane.run.recycle(below);
            }
        }
    }
    partial.settle();
    Ok(partial.buffers)
}

/// Sends the value `distance` ranks up, and gives the one from as far below, unless that is before rank `first`.
async fn shift(lane: Lane<'_>, partial: &mut Partial<'_>, distance: usize, first: usize) -> Step<Option<Block>> {
    let (run, value) = (lane.run, partial.value());
    let mut below = (run.rank() >= first + distance).then(|| run.scratch(value.len()));
    let sending = (run.rank() + distance < run.size()).then(|| lane.lend(run.rank() + distance, value));
    let receiving = below.as_mut().map(|below| lane.receive_into(run.rank() - distance, below));
    let (sent, received) = join(OptionFuture::from(sending), OptionFuture::from(receiving)).await;
    sent.transpose().and(received.transpose())?;
    Ok(below)
}
