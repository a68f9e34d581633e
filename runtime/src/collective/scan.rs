//! Scans: small values are collected by the sweep, whose top works the results out; otherwise running values are passed up the ranks.

use std::mem;

use futures::future::{OptionFuture, join};
use twinrail_actors::Call;
use twinrail_transports::memory::Block;

use super::Operand;
use super::engine::{Append, Buffers, Fold, Lane, Partial, Reducer, Run, Share, Span, Step, Window, suits_a_chain};
use super::operand::{apart, both};
use crate::op::Operator;
use crate::{Comm, Request};

/// The most bytes from all ranks together, and the most values, that one rank combines sooner than more rounds of messages would.
const LARGEST_RIDE: usize = 128 << 10;
const MOST_RIDERS: usize = 256;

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
    if !run.rides(len) || ranks > MOST_RIDERS || len * ranks > LARGEST_RIDE {
        return Box::pin(pipelined(run, buffers, reducer, own)).await;
    }
    let results = run.sweep(buffers.own(), &Prefixes { run, reducer, own, len }).await?.into_block(1);
    if counted > 0 {
        buffers.output.copy_from_slice(&results[..len]);
    }
    Ok(buffers)
}

/// Collects the ranks' values of `len` bytes, and passes each rank its result.
struct Prefixes<'r> {
    run: &'r Run,
    reducer: &'r Reducer,
    own: Own,
    len: usize,
}

impl Fold for Prefixes<'_> {
    fn merge<'a>(&self, left: Share<'a>, right: Share<'a>) -> Share<'a> {
        Append.merge(left, right)
    }

    fn across<'a>(&self, values: &'a [u8], _: &Span, theirs: &Span) -> Share<'a> {
        let placement = self.run.placement();
        let all_below = placement.order.is_by_rank() && theirs.start < placement.route.span.start;
        if all_below { Share::EMPTY } else { Share::Own(values) }
    }

    fn finish(&self, values: &mut Share<'_>) {
        let (&Self { run, reducer, own, len }, placement) = (self, self.run.placement());
        let (span, skipped) = (&placement.route.span, usize::from(own == Own::Excluded));
        let ranks = if placement.order.is_by_rank() { span.end } else { run.size() };
        let mut results = Block::with_capacity(span.len() * len, 1);
        results.resize(span.len() * len);
        let [mut below, mut total] = [(); 2].map(|()| Block::with_capacity(len, run.scratch_align()));
        for rank in 0..ranks - skipped {
            total.assign(&values[placement.order.position_of(rank) * len..][..len]);
            reducer.combine(&below, &mut total);
            let position = placement.order.position_of(rank + skipped);
            if span.contains(&position) {
                results[(position - span.start) * len..][..len].copy_from_slice(&total);
            }
            mem::swap(&mut below, &mut total);
        }
        *values = Share::Merged(results);
    }

    fn part<'a>(&self, results: &'a [u8], held: &Span, wanted: &Span) -> Share<'a> {
        Share::Own(&results[(wanted.start - held.start) * self.len..][..wanted.len() * self.len])
    }
}

async fn pipelined(run: &Run, buffers: Buffers, reducer: &Reducer, own: Own) -> Step<Buffers> {
    run.agree().await?;
    let len = buffers.own().len();
    let segment = reducer.segment(len);
    // Doubling has every rank work in every round, so it must be much the shorter way.
    let chain = suits_a_chain(3 * len.div_ceil(segment), run.size());
    let work = |lane, segment| async move {
        let partial = Partial::new(lane, reducer, segment);
        if chain { along_a_chain(partial, own).await } else { by_doubling(partial, own).await }
    };
    run.pipeline(buffers, Window::of(segment), work).await
}

/// Scans one segment, with each rank passing the running value to the next.
async fn along_a_chain(mut partial: Partial<'_>, own: Own) -> Step<Buffers> {
    let (lane, rank, ranks) = (partial.lane, partial.lane.run.rank(), partial.lane.run.size());
    if rank > 0 && own == Own::Excluded {
        let mut onward = lane.run.scratch(if rank + 1 < ranks { partial.value().len() } else { 0 });
        let len = onward.len();
        onward.copy_from_slice(&partial.value()[..len]);
        partial.replace(rank - 1).await?;
        if rank + 1 < ranks {
            partial.reducer.combine(partial.value(), &mut onward);
            lane.lend(rank + 1, &mut onward).await?;
        }
        lane.run.recycle(onward);
        return Ok(partial.buffers);
    }
    if rank > 0 {
        partial.absorb(rank - 1).await?;
    }
    if rank + 1 < ranks {
        lane.lend(rank + 1, partial.value()).await?;
    }
    if own == Own::Included {
        partial.settle();
    }
    Ok(partial.buffers)
}

/// Scans one segment, at distances that double.
async fn by_doubling(mut partial: Partial<'_>, own: Own) -> Step<Buffers> {
    let (lane, ranks) = (partial.lane, partial.lane.run.size());
    // An exclusive scan is an inclusive one over the ranks from 1, after each has taken the value of the rank below.
    let first = usize::from(own == Own::Excluded);
    if own == Own::Excluded {
        let Some(below) = shift(lane, &mut partial, 1, 0).await? else { return Ok(partial.buffers) };
        partial.overwrite().copy_from_slice(&below);
        lane.run.recycle(below);
    }
    for distance in (0..).map(|power| 1 << power).take_while(|&distance| first + distance < ranks) {
        if let Some(below) = shift(lane, &mut partial, distance, first).await? {
            partial.reducer.combine(&below, partial.settle());
            lane.run.recycle(below);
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
