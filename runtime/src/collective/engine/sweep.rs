//! The first step of every collective: up a tree, across its top, and down again.
//!
//! The route depends on the communicator alone, so ranks that made different calls still meet. Each message carries the
//! call's stamp, or [`DISAGREED`] once its sender has seen two stamps, so at the end every rank has the same verdict.
//! Small data rides along and is merged on the way, which makes this the whole of most small collectives.

use std::ops::Deref;

use twinrail_transports::memory::Block;

use super::placement::Route;
use super::{Lane, Run, Sends, Step};

/// The stamp of a rank that cannot go on with the call.
pub(super) const DISAGREED: u64 = 0;

/// The most bytes that ride on one message of a sweep: what a host's ranks send without waiting for the receive.
const LARGEST_RIDER: usize = 32 << 10;
/// The most that one rank copies for all its neighbours, one after another. Above it, sharing the work is faster.
const LARGEST_LOAD: usize = 128 << 10;

/// What some neighbouring ranks contribute.
pub(crate) enum Share<'a> {
    Own(&'a [u8]),
    Merged(Block),
}

impl Share<'_> {
    /// `None` if no other rank has added anything.
    #[inline]
    pub fn merged(self) -> Option<Block> {
        if let Self::Merged(block) = self { Some(block) } else { None }
    }

    #[inline]
    pub fn into_block(self, align: usize) -> Block {
        match self {
            Self::Own(bytes) => Block::copy_of(bytes, align),
            Self::Merged(block) => block,
        }
    }
}

impl Deref for Share<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Own(bytes) => bytes,
            Self::Merged(block) => block,
        }
    }
}

/// How shares are merged.
pub(crate) trait Fold: Sync {
    /// Joins the shares of two runs of ranks that follow each other in the placement's order.
    fn merge<'a>(&self, left: Share<'a>, right: Share<'a>) -> Share<'a>;

    /// What is passed down, given the share of all ranks.
    fn finish<'a>(&self, all: Share<'a>) -> Share<'a> {
        all
    }
}

/// Puts the shares one after another.
pub(crate) struct Append;

impl Fold for Append {
    fn merge<'a>(&self, left: Share<'a>, right: Share<'a>) -> Share<'a> {
        if left.is_empty() || right.is_empty() {
            return if left.is_empty() { right } else { left };
        }
        let (middle, len) = (left.len(), left.len() + right.len());
        let mut both = match left {
            Share::Merged(block) if block.capacity() >= len => block,
            left => {
                let mut roomy = Block::with_capacity(2 * len, 1);
                roomy.assign(&left);
                roomy
            }
        };
        both.resize(len);
        both[middle..].copy_from_slice(&right);
        Share::Merged(both)
    }
}

impl Run {
    /// Whether data of this length is best carried by the sweep.
    #[inline]
    pub fn rides(&self, len: usize) -> bool {
        len <= LARGEST_RIDER.min(LARGEST_LOAD / self.size().min(Route::WIDEST))
    }

    /// Returns once every rank has made the same call.
    pub async fn agree(&self) -> Step<()> {
        self.sweep(&[], &Append).await.map(drop)
    }

    /// Checks that every rank has made the same call, and gives each the merged shares of all.
    pub async fn sweep<'a>(&self, own: &'a [u8], fold: &dyn Fold) -> Step<Share<'a>> {
        match self.sweep_along(&self.placement().route, self.signature.stamp(), own, fold).await? {
            Some(all) => Ok(all),
            None => Err(Box::pin(self.explain_disagreement(None)).await),
        }
    }

    /// Gives `None` on every rank unless all passed the same stamp.
    pub(super) async fn sweep_along<'a>(
        &self,
        route: &Route,
        mut stamp: u64,
        own: &'a [u8],
        fold: &dyn Fold,
    ) -> Step<Option<Share<'a>>> {
        let (lane, align) = (self.lane(Lane::SWEEP), self.scratch_align());
        let merge =
            |stamp: u64, left, right| if stamp == DISAGREED { Share::Own(&[]) } else { fold.merge(left, right) };
        let mut sends = Sends::new();
        let mut share = Share::Own(own);
        let receive = async |from: u32, stamp: &mut u64| -> Step<Share<'a>> {
            let (theirs, block) = lane.receive_new(from as usize, align).await?;
            *stamp = if theirs == *stamp { theirs } else { DISAGREED };
            Ok(Share::Merged(block))
        };

        for &child in &route.children {
            let theirs = receive(child, &mut stamp).await?;
            share = merge(stamp, share, theirs);
        }
        if let Some(parent) = route.parent {
            lane.send_copy(parent as usize, stamp, &share, &mut sends);
            share = receive(parent, &mut stamp).await?;
        } else {
            let rank = self.rank() as u32;
            for &peer in route.top.iter().filter(|&&peer| peer != rank) {
                lane.send_copy(peer as usize, stamp, &share, &mut sends);
            }
            // All ranks at the top merge the same shares in the same order, and so get the same bits.
            let (mut ours, mut all) = (Some(share), None);
            for &peer in &route.top {
                let next = match ours.take_if(|_| peer == rank) {
                    Some(ours) => ours,
                    None => receive(peer, &mut stamp).await?,
                };
                all = Some(if let Some(all) = all { merge(stamp, all, next) } else { next });
            }
            share = all.filter(|_| stamp != DISAGREED).map_or(Share::Own(&[]), |all| fold.finish(all));
        }
        for &child in route.children.iter().rev() {
            lane.send_copy(child as usize, stamp, &share, &mut sends);
        }
        lane.finish(sends).await?;
        Ok((stamp != DISAGREED).then_some(share))
    }
}
