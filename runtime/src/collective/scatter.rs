//! Scatter: the root sends each rank its part.

use std::mem;
use twinrail_actors::Call;

use bytemuck::Pod;
use twinrail_transports::memory::Block;

use super::engine::{Row, Run, Signature, Step, invalid};
use super::parts::{Access, Divided, Spans, copy_own, one_each};
use super::{Operand, Parts};
use crate::{Comm, Request};

impl Comm {
    /// Gives rank `r` the `r`th of as many equal parts of the root's `data`. The other ranks' `data` is ignored.
    #[track_caller]
    pub fn scatter<B: Operand>(&self, root: usize, data: B) -> Request<Vec<B::Element>> {
        let block = data.into_block();
        let spans = Spans::dividing(block.len(), self.size(), size_of::<B::Element>());
        self.collective(
            Call::here("scatter"),
            Signature::of::<B::Element>("scatter").root(root),
            move |run| async move {
                if run.rank() != root {
                    return receive_part(&run, root).await.map(Block::into_vec);
                }
                let output = run.require(run.allocate(spans.of(root).len())).await?;
                let (_, output) = scatter(&run, root, Divided { block, spans }, Some(output)).await?;
                Ok(output.unwrap_or_default().into_vec())
            },
        )
    }

    /// Gives rank `r` the root's `parts[r]`, however long it is. The other ranks' `parts` are ignored.
    #[track_caller]
    pub fn scatter_varying<T: Pod + Send>(&self, root: usize, parts: Vec<Vec<T>>) -> Request<Vec<T>> {
        let parts = parts.into_iter().map(Block::from_vec).collect();
        let signature = Signature::of::<T>("scatter_varying").root(root);
        self.collective(Call::here("scatter_varying"), signature, move |run| async move {
            scatter_varying(&run, root, parts).await.map(Block::into_vec)
        })
    }

    /// Like [`scatter`](Self::scatter), into each rank's `output`. The root may pass none, and use its part in `input`.
    #[track_caller]
    pub fn scatter_into<I: Operand, O: Operand<Element = I::Element>>(
        &self,
        root: usize,
        input: I,
        output: Option<O>,
    ) -> Request<(I::Owned, Option<O::Owned>)> {
        let (block, output) = (input.into_block(), output.map(O::into_block));
        let spans = Spans::like(output.as_ref(), &block, self.size(), size_of::<I::Element>());
        let signature = Signature::of::<I::Element>("scatter_into").root(root).len(spans.of(0).len());
        self.collective(Call::here("scatter_into"), signature, move |run| async move {
            let (input, output) = scatter(&run, root, Divided { block, spans }, output).await?;
            Ok((I::from_block(input), output.map(O::from_block)))
        })
    }

    /// Like [`scatter_into`](Self::scatter_into), from parts that are as long as each rank's `output`.
    #[track_caller]
    pub fn scatter_varying_into<I: Operand, O: Operand<Element = I::Element>>(
        &self,
        root: usize,
        input: Parts<I>,
        output: Option<O>,
    ) -> Request<(I::Owned, Option<O::Owned>)> {
        let (input, output) = (input.erase(), output.map(O::into_block));
        let signature = Signature::of::<I::Element>("scatter_varying").root(root);
        self.collective(Call::here("scatter_varying_into"), signature, move |run| async move {
            let (input, output) = scatter(&run, root, input, output).await?;
            Ok((I::from_block(input), output.map(O::from_block)))
        })
    }
}

async fn scatter(
    run: &Run,
    root: usize,
    mut input: Divided,
    mut output: Option<Block>,
) -> Step<(Block, Option<Block>)> {
    let (outgoing, incoming) = if run.rank() == root {
        let keep_own = |()| output.as_mut().map_or(Ok(()), |own| copy_own(&input.block[input.spans.of(root)], own));
        run.require(input.check(run.size(), Access::Read).and_then(keep_own)).await?;
        (Row::Divided(&mut input), Row::none())
    } else {
        let own = run.require(output.as_mut().ok_or_else(|| invalid("only the root may pass no output"))).await?;
        (Row::none(), Row::one(root, own))
    };
    run.exchange(outgoing, incoming, run.size()).await?;
    Ok((input.block, output))
}

async fn scatter_varying(run: &Run, root: usize, mut parts: Vec<Block>) -> Step<Block> {
    if run.rank() != root {
        return receive_part(run, root).await;
    }
    run.require(one_each(&parts, run.size())).await?;
    run.exchange(Row::loose(0, &mut parts), Row::none(), run.size()).await?;
    Ok(mem::take(&mut parts[root]))
}

async fn receive_part(run: &Run, root: usize) -> Step<Block> {
    let mut part = [Block::default()];
    run.exchange(Row::none(), Row::loose(root, &mut part), run.size()).await?;
    Ok(mem::take(&mut part[0]))
}
