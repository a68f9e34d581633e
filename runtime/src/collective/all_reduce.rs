//! All-reduce: small data rides on the sweep, large data goes round a ring, and the rest goes up and down a tree.

use futures::future::join;
use twinrail_actors::Call;

use super::Operand;
use super::broadcast::pass_down;
use super::engine::{Buffers, Lane, Partial, Reducer, Run, Step, Tree, Window};
use super::operand::{apart, both};
use super::reduce::pass_up;
use crate::op::Operator;
use crate::{Comm, Request};

/// A ring shares the work evenly, but sends as many messages from each rank as a tree does from all. It pays once each
/// rank's piece is this long.
const SMALLEST_RING_PIECE: usize = 64 << 10;

impl Comm {
    /// Combines all ranks' `data` element by element, in place. Every rank gets the same bits.
    ///
    /// ```
    /// # use twinrail::op;
    /// # twinrail::run(|world: twinrail::Comm| async move {
    /// let totals = world.all_reduce(vec![1.0, 0.5], op::Sum).await?;
    /// assert_eq!(totals, [world.size() as f64, world.size() as f64 / 2.0]);
    /// assert_eq!(world.all_reduce(world.rank(), op::Max).await?, world.size() - 1);
    /// # Ok::<_, twinrail::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn all_reduce<B: Operand>(&self, data: B, operator: impl Operator<B::Element>) -> Request<B::Owned> {
        let buffers = Buffers::in_place(data.into_block());
        let (signature, reducer) = Reducer::with_signature("all_reduce", &buffers, operator);
        self.collective(Call::here("all_reduce"), signature, |run| async move {
            Ok(B::from_block(all_reduce(&run, buffers, &reducer).await?.output))
        })
    }

    /// Like [`all_reduce`](Self::all_reduce), but leaves `input` as it is.
    #[track_caller]
    pub fn all_reduce_into<I: Operand, O: Operand<Element = I::Element>>(
        &self,
        input: I,
        output: O,
        operator: impl Operator<I::Element>,
    ) -> Request<(I::Owned, O::Owned)> {
        let buffers = apart(input, output);
        let (signature, reducer) = Reducer::with_signature("all_reduce", &buffers, operator);
        self.collective(Call::here("all_reduce_into"), signature, |run| async move {
            all_reduce(&run, buffers, &reducer).await.map(both::<I, O>)
        })
    }
}

pub(super) async fn all_reduce(run: &Run, mut buffers: Buffers, reducer: &Reducer) -> Step<Buffers> {
    run.require(reducer.check(&buffers, true)).await?;
    if !reducer.rides(run, buffers.output.len()) {
        return Box::pin(pipelined(run, buffers, reducer)).await;
    }
    match run.sweep(buffers.own(), reducer).await?.merged() {
        Some(total) => buffers.output.copy_from_slice(&total),
        None => buffers.copy_input(),
    }
    Ok(buffers)
}

async fn pipelined(run: &Run, buffers: Buffers, reducer: &Reducer) -> Step<Buffers> {
    run.agree().await?;
    let (len, ranks) = (buffers.output.len(), run.size());
    let segment = reducer.segment(len);
    if reducer.commutative && ranks > 1 && len / ranks >= SMALLEST_RING_PIECE {
        let window = reducer.ring_window(run, &buffers);
        return run.pipeline(buffers, window, |lane, slab| ring(lane, slab, reducer)).await;
    }
    let tree = &Tree::new(reducer.order(run), run.rank(), 0, ranks, len.div_ceil(segment));
    let work = |lane, segment| async move {
        let mut segment = pass_up(lane, tree, segment, reducer).await?;
        pass_down(lane, tree, &mut segment.output).await?;
        Ok(segment)
    };
    run.pipeline(buffers, Window::of(segment), work).await
}

/// Cuts a slab into a piece for each rank. Each piece goes round once to be combined, and once more to be handed out.
async fn ring(lane: Lane<'_>, mut slab: Buffers, reducer: &Reducer) -> Step<Buffers> {
    let (ranks, values) = (lane.run.size(), slab.output.len() / reducer.width);
    let start = |piece: usize| values * piece / ranks * reducer.width;
    let mut pieces: Vec<_> =
        (0..ranks).rev().map(|it| Partial::new(lane, reducer, slab.split_off(start(it)))).collect();
    pieces.reverse();

    let ring = lane.run.ring();
    for step in 0..2 * (ranks - 1) {
        let pair = [ring.behind(step), ring.behind(step + 1)];
        let [leaving, coming] = pieces.get_disjoint_mut(pair).expect("a ring has two ranks at least");
        let sending = lane.lend(ring.next, leaving.value());
        let (sent, received) = if step < ranks - 1 {
            join(sending, coming.absorb(ring.previous)).await
        } else {
            join(sending, coming.replace(ring.previous)).await
        };
        sent.and(received)?;
    }
    pieces.into_iter().for_each(|piece| slab.join(piece.buffers));
    Ok(slab)
}
