//! Broadcast: small data rides on the sweep, and large data flows down a tree in segments.

use std::any::type_name;

use serde::Serialize;
use serde::de::DeserializeOwned;
use twinrail_actors::{Call, Element};
use twinrail_transports::memory::Block;

use super::Operand;
use super::engine::{Append, Buffers, Lane, Run, Signature, Step, Tree, Window, invalid, suits_a_chain};
use crate::point_to_point::{decode, encode};
use crate::{Comm, Request};

/// Ranks in the middle of the tree pass one segment on while they receive the next.
const SEGMENT: usize = 512 << 10;

impl Comm {
    /// Overwrites every rank's `data` with the root's. All must be equally long.
    ///
    /// ```
    /// # twinrail::run(|world: twinrail::Comm| async move {
    /// let steps = if world.rank() == 0 { 500u32 } else { 0 };
    /// assert_eq!(world.broadcast(0, steps).await?, 500);
    /// # Ok::<_, twinrail::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn broadcast<B: Operand>(&self, root: usize, data: B) -> Request<B::Owned> {
        let data = data.into_block();
        let signature = Signature::of::<B::Element>("broadcast").root(root).len(data.len());
        self.collective(Call::here("broadcast"), signature, move |run| async move {
            broadcast(&run, root, data).await.map(B::from_block)
        })
    }

    /// Gives every rank the root's `data`, however long it is. The other ranks' `data` is ignored.
    #[track_caller]
    pub fn broadcast_varying<B: Operand>(&self, root: usize, data: B) -> Request<Vec<B::Element>> {
        let (data, signature) = (data.into_block(), Signature::of::<B::Element>("broadcast_varying").root(root));
        self.collective(Call::here("broadcast_varying"), signature, move |run| async move {
            broadcast_varying(&run, root, data).await.map(Block::into_vec)
        })
    }

    /// Gives every rank a copy of the root's `value`, which may be anything that serde can carry.
    ///
    /// ```
    /// # twinrail::run(|world: twinrail::Comm| async move {
    /// let names = (world.rank() == 0).then(|| vec!["north".to_owned(), "south".to_owned()]);
    /// assert_eq!(world.broadcast_value(0, names.as_ref()).await?, ["north", "south"]);
    /// # Ok::<_, twinrail::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn broadcast_value<T>(&self, root: usize, value: Option<&T>) -> Request<T>
    where
        T: Serialize + DeserializeOwned + Send + 'static,
    {
        let (name, bytes) = (type_name::<T>(), value.filter(|_| self.rank() == root).map(encode));
        let signature = Signature::new("broadcast_value").element(Element { name, ..Element::BYTES });
        self.collective(Call::here("broadcast_value"), signature.root(root), move |run| async move {
            let bytes = match bytes {
                None if run.rank() == root => Err(invalid("the root must pass a value")),
                bytes => bytes.unwrap_or(Ok(Vec::new())).map_err(Box::new),
            };
            let bytes = broadcast_varying(&run, root, Block::from_vec(run.require(bytes).await?)).await?;
            decode(&bytes).map_err(|why| invalid(format!("cannot decode the root's `{name}`: {why}")))
        })
    }
}

async fn broadcast(run: &Run, root: usize, mut data: Block) -> Step<Block> {
    if !run.rides(data.len()) {
        run.agree().await?;
        return Box::pin(pipelined(run, root, data)).await;
    }
    if run.rank() == root {
        run.sweep(&data, &Append).await?;
    } else {
        data.copy_from_slice(&run.sweep(&[], &Append).await?);
    }
    Ok(data)
}

/// The sweep carries the length, and the data too if it is small.
async fn broadcast_varying(run: &Run, root: usize, data: Block) -> Step<Block> {
    let mut notice = Vec::new();
    if run.rank() == root {
        notice.extend(data.len().to_ne_bytes());
        notice.extend(if run.rides(data.len()) { &data[..] } else { &[] });
    }
    let notice = run.sweep(&notice, &Append).await?;
    let (len, rider) = notice.split_first_chunk().expect("the root sent the length");
    let len = usize::from_ne_bytes(*len);
    if run.rides(len) {
        return Ok(Block::copy_of(rider, run.signature.element.align as usize));
    }
    let data = run.require(if run.rank() == root { Ok(data) } else { run.allocate(len) }).await?;
    broadcast(run, root, data).await
}

async fn pipelined(run: &Run, root: usize, data: Block) -> Step<Block> {
    let segment = if run.size() > 2 { SEGMENT } else { data.len() };
    let (placement, segments) = (run.placement(), data.len().div_ceil(segment));
    // Between many hosts, a chain has each send a segment only once.
    let tree = &if placement.local || placement.hosts <= 2 || !suits_a_chain(segments, run.size()) {
        Tree::along(&placement.route, run.rank(), placement.order.position_of(root))
    } else {
        Tree::new(&placement.order, run.rank(), root, run.size(), segments)
    };
    let done = run.pipeline(Buffers::in_place(data), Window::of(segment), |lane, mut buffers| async move {
        pass_down(lane, tree, &mut buffers.output).await?;
        Ok(buffers)
    });
    Ok(done.await?.output)
}

/// Fills one segment from the parent, and sends it to the children.
pub(super) async fn pass_down(lane: Lane<'_>, tree: &Tree, segment: &mut Block) -> Step<()> {
    if let Some(parent) = tree.parent {
        lane.receive_into(parent, segment).await?;
    }
    lane.share(tree.children.iter().copied(), segment).await
}
