//! Reduce: small data rides on the sweep, and large data flows up a tree in segments.

use std::mem;
use twinrail_actors::Call;

use super::Operand;
use super::engine::{Buffers, Fold, Lane, Partial, Reducer, Run, Share, Span, Step, Tree, Window};
use super::operand::{apart, both};
use crate::op::Operator;
use crate::{Comm, Request};

impl Comm {
    /// Combines all ranks' `data` element by element, in place. Only the root gets the result.
    #[track_caller]
    pub fn reduce<B: Operand>(
        &self,
        root: usize,
        data: B,
        operator: impl Operator<B::Element>,
    ) -> Request<Option<B::Owned>> {
        let buffers = Buffers::in_place(data.into_block());
        let (signature, reducer) = Reducer::with_signature("reduce", &buffers, operator);
        self.collective(Call::here("reduce"), signature.root(root), move |run| async move {
            let buffers = reduce(&run, root, buffers, &reducer).await?;
            Ok((run.rank() == root).then(|| B::from_block(buffers.output)))
        })
    }

    /// Like [`reduce`](Self::reduce), but leaves `input` as it is. Only the root's `output` is used.
    #[track_caller]
    pub fn reduce_into<I: Operand, O: Operand<Element = I::Element>>(
        &self,
        root: usize,
        input: I,
        output: O,
        operator: impl Operator<I::Element>,
    ) -> Request<(I::Owned, O::Owned)> {
        let buffers = apart(input, output);
        let (signature, reducer) = Reducer::with_signature("reduce", &buffers, operator);
        self.collective(Call::here("reduce_into"), signature.root(root), move |run| async move {
            reduce(&run, root, buffers, &reducer).await.map(both::<I, O>)
        })
    }
}

async fn reduce(run: &Run, root: usize, mut buffers: Buffers, reducer: &Reducer) -> Step<Buffers> {
    run.require(reducer.check(&buffers, run.rank() == root)).await?;
    if !reducer.rides(run, buffers.own().len()) {
        return Box::pin(pipelined(run, root, buffers, reducer)).await;
    }
    let fold = Towards { reducer, root: run.placement().order.position_of(root) };
    if let Some(total) = run.sweep(buffers.own(), &fold).await?.merged().filter(|_| run.rank() == root) {
        buffers.output.copy_from_slice(&total);
    } else if run.size() == 1 {
        buffers.copy_input();
    }
    Ok(buffers)
}

/// Reduces, and passes the result only towards the root's position.
struct Towards<'r> {
    reducer: &'r Reducer,
    root: usize,
}

impl Fold for Towards<'_> {
    fn merge<'a>(&self, left: Share<'a>, right: Share<'a>) -> Share<'a> {
        self.reducer.merge(left, right)
    }

    fn part<'a>(&self, share: &'a [u8], _: &Span, wanted: &Span) -> Share<'a> {
        if wanted.contains(&self.root) { Share::Own(share) } else { Share::EMPTY }
    }
}

async fn pipelined(run: &Run, root: usize, buffers: Buffers, reducer: &Reducer) -> Step<Buffers> {
    run.agree().await?;
    let len = buffers.own().len();
    let segment = reducer.segment(len);
    let tree = &Tree::new(reducer.order(run), run.rank(), root, run.size(), len.div_ceil(segment));
    let work = |lane, mut buffers: Buffers| async move {
        if buffers.input.is_none() || tree.parent.is_none() || tree.children.is_empty() {
            return pass_up(lane, tree, buffers, reducer).await;
        }
        // A rank in the middle of the tree has no output to keep its running value in.
        let scratch = run.scratch(buffers.own().len());
        let unused = mem::replace(&mut buffers.output, scratch);
        let mut buffers = pass_up(lane, tree, buffers, reducer).await?;
        run.recycle(mem::replace(&mut buffers.output, unused));
        Ok(buffers)
    };
    run.pipeline(buffers, Window::of(segment), work).await
}

/// Merges the children's values into one segment, and sends it to the parent or leaves it in the root's output.
pub(super) async fn pass_up(lane: Lane<'_>, tree: &Tree, segment: Buffers, reducer: &Reducer) -> Step<Buffers> {
    let mut partial = Partial::new(lane, reducer, segment);
    for &child in tree.children.iter().rev() {
        partial.absorb(child).await?;
    }
    match tree.parent {
        Some(parent) => lane.lend(parent, partial.value()).await?,
        None => _ = partial.settle(),
    }
    Ok(partial.buffers)
}
