//! Gather: each rank sends its part to the root.

use twinrail_actors::Call;
use twinrail_transports::memory::Block;

use super::engine::{Buffers, Row, Run, Signature, Step, invalid};
use super::operand::either;
use super::parts::{Access, Divided, Spans, copy_own};
use super::{Operand, Parts};
use crate::{Comm, Request};

impl Comm {
    /// Gives the root all ranks' `data`, one after another. All must be equally long.
    #[track_caller]
    pub fn gather<B: Operand>(&self, root: usize, data: B) -> Request<Option<Vec<B::Element>>> {
        let input = data.into_block();
        let signature = Signature::of::<B::Element>("gather").root(root).len(input.len());
        self.collective(Call::here("gather"), signature, move |run| async move {
            let (len, is_root) = (input.len(), run.rank() == root);
            let block = run.require(run.allocate(if is_root { len.saturating_mul(run.size()) } else { 0 })).await?;
            let buffers = gather(&run, root, Some(input), Divided { block, spans: Spans::Equal(len) }).await?;
            Ok(is_root.then(|| buffers.output.into_vec()))
        })
    }

    /// Gives the root each rank's `data`, however long it is.
    #[track_caller]
    pub fn gather_varying<B: Operand>(&self, root: usize, data: B) -> Request<Option<Vec<Vec<B::Element>>>> {
        let (input, signature) = (data.into_block(), Signature::of::<B::Element>("gather_varying").root(root));
        self.collective(Call::here("gather_varying"), signature, move |run| async move {
            let parts = gather_varying(&run, root, input).await?;
            Ok(parts.map(|parts| parts.into_iter().map(Block::into_vec).collect()))
        })
    }

    /// Like [`gather`](Self::gather), into the root's `output`. The root may pass no `input` if its part is there.
    #[track_caller]
    pub fn gather_into<I: Operand, O: Operand<Element = I::Element>>(
        &self,
        root: usize,
        input: Option<I>,
        output: O,
    ) -> Request<(Option<I::Owned>, O::Owned)> {
        let (input, block) = (input.map(I::into_block), output.into_block());
        let spans = Spans::like(input.as_ref(), &block, self.size(), size_of::<I::Element>());
        let signature = Signature::of::<I::Element>("gather").root(root).len(spans.of(0).len());
        self.collective(Call::here("gather_into"), signature, move |run| async move {
            gather(&run, root, input, Divided { block, spans }).await.map(either::<I, O>)
        })
    }

    /// Like [`gather_into`](Self::gather_into), into parts that are as long as each rank's `input`.
    #[track_caller]
    pub fn gather_varying_into<I: Operand, O: Operand<Element = I::Element>>(
        &self,
        root: usize,
        input: Option<I>,
        output: Parts<O>,
    ) -> Request<(Option<I::Owned>, O::Owned)> {
        let (input, output) = (input.map(I::into_block), output.erase());
        let signature = Signature::of::<I::Element>("gather_varying").root(root);
        self.collective(Call::here("gather_varying_into"), signature, move |run| async move {
            gather(&run, root, input, output).await.map(either::<I, O>)
        })
    }
}

async fn gather(run: &Run, root: usize, mut input: Option<Block>, mut output: Divided) -> Step<Buffers> {
    let (outgoing, incoming) = if run.rank() == root {
        run.require(place_own(run, input.as_deref(), &mut output)).await?;
        (Row::none(), Row::Divided(&mut output))
    } else {
        let own = run.require(input.as_mut().ok_or_else(|| invalid("only the root may pass no input"))).await?;
        (Row::one(root, own), Row::none())
    };
    run.exchange(outgoing, incoming, run.size()).await?;
    Ok(Buffers { input, output: output.block })
}

/// Checks the output, and copies this rank's input into its part.
pub(super) fn place_own(run: &Run, input: Option<&[u8]>, output: &mut Divided) -> Step<()> {
    output.check(run.size(), Access::Write)?;
    input.map_or(Ok(()), |input| copy_own(input, &mut output.block[output.spans.of(run.rank())]))
}

async fn gather_varying(run: &Run, root: usize, input: Block) -> Step<Option<Vec<Block>>> {
    if run.rank() != root {
        return run.exchange(Row::loose(root, &mut [input]), Row::none(), run.size()).await.map(|()| None);
    }
    let mut parts: Vec<_> = (0..run.size()).map(|_| Block::default()).collect();
    parts[root] = input;
    run.exchange(Row::none(), Row::loose(0, &mut parts), run.size()).await?;
    Ok(Some(parts))
}
