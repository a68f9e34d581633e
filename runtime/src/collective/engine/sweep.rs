//! The first step of every collective: up a tree, across its top, and down again.
//!
//! The route depends on the communicator alone, so ranks that made different calls still meet. Each message carries the
//! call's stamp, or [`DISAGREED`] once its sender has seen two stamps, so at the end every rank has the same verdict.
//! Small data rides along and is merged on the way, which makes this the whole of most small collectives.

use std::future::poll_fn;
use std::mem;
use std::ops::Deref;
use std::task::{Poll, ready};

use twinrail_actors::Target;
use twinrail_transports::memory::{Block, Data};

use super::lane::failure;
use super::placement::{Route, Span};
use super::{Lane, Run, Sends, Step};
use crate::ErrorKind;

/// The stamp of a rank that cannot go on with the call.
const DISAGREED: u64 = 0;
/// That of a sweep which is no call's own, and in which all ranks take part alike.
pub(super) const IMPARTIAL: u64 = u64::MAX;

/// The most bytes that ride on one message of a sweep: what every link sends without waiting for the receive.
const LARGEST_RIDER: usize = 32 << 10;
/// The most that one rank copies for all its neighbours, one after another. Above it, sharing the work is faster.
const LARGEST_LOAD: usize = 128 << 10;

/// What some neighbouring ranks contribute.
pub(crate) enum Share<'a> {
    Own(&'a [u8]),
    Merged(Block),
}

impl Share<'_> {
    pub const EMPTY: Self = Self::Own(&[]);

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

/// How shares are merged on the way up, and what each rank is passed of the result.
pub(crate) trait Fold: Sync {
    /// Joins the shares, neither of them empty, of two runs of ranks that follow each other in the placement's order.
    fn merge<'a>(&self, left: Share<'a>, right: Share<'a>) -> Share<'a>;

    /// Turns the share of all ranks into what is passed down.
    fn finish(&self, _all: &mut Share<'_>) {}

    /// What the positions `wanted` need of a share that is for those `held`.
    fn part<'a>(&self, share: &'a [u8], _held: &Span, _wanted: &Span) -> Share<'a> {
        Share::Own(share)
    }

    /// What a rank at the top, which stands for `theirs`, needs of another's share.
    fn across<'a>(&self, share: &'a [u8], everyone: &Span, theirs: &Span) -> Share<'a> {
        self.part(share, everyone, theirs)
    }
}

/// Puts the shares one after another.
pub(crate) struct Append;

impl Fold for Append {
    fn merge<'a>(&self, left: Share<'a>, right: Share<'a>) -> Share<'a> {
        if left.is_empty() || right.is_empty() {
            return if left.is_empty() { right } else { left };
        }
        let len = left.len() + right.len();
        let mut both = match left {
            Share::Merged(block) if block.capacity() >= len => block,
            left => {
                let mut roomy = Block::with_capacity(2 * len, 1);
                roomy.assign(&left);
                roomy
            }
        };
        both.append(&right);
        Share::Merged(both)
    }
}

impl Run {
    /// Whether data of this length is best carried by the sweep.
    #[inline]
    pub fn rides(&self, len: usize) -> bool {
        len <= LARGEST_RIDER.min(LARGEST_LOAD / self.size().min(Route::WIDEST))
    }

    /// Returns, with an empty share, once every rank has made the same call.
    #[inline]
    pub fn agree(&self) -> impl Future<Output = Step<Share<'static>>> {
        self.sweep(&[], &Append)
    }

    /// Checks that every rank has made the same call, and gives each the part of the merged shares that is for its
    /// [span](Route::span).
    #[inline]
    pub fn sweep<'a>(&self, own: &'a [u8], fold: &dyn Fold) -> impl Future<Output = Step<Share<'a>>> {
        self.sweep_along(&self.placement().route, Ok(self.signature.stamp()), own, fold)
    }

    /// Fails on every rank unless all pass the same stamp. One that cannot go on with the call passes its reason.
    pub(super) async fn sweep_along<'a>(
        &self,
        route: &Route,
        verdict: Result<u64, &ErrorKind>,
        own: &'a [u8],
        fold: &dyn Fold,
    ) -> Step<Share<'a>> {
        let stamp = verdict.unwrap_or(DISAGREED);
        let mut sweep =
            Sweep { lane: self.lane(Lane::SWEEP), stamp, fold, sends: Sends::new(), theirs: Data::default() };
        let mut share = Share::Own(own);
        for child in &route.children {
            sweep.receive(child.rank).await?;
            sweep.merge_into(&mut share);
        }
        if let Some(parent) = route.parent {
            sweep.send(parent, &share);
            share = Share::EMPTY;
            sweep.receive(parent).await?;
            sweep.merge_into(&mut share);
        } else {
            sweep.send_across(route, &mut share);
            // All ranks at the top merge in the same order, and so get the same bits.
            let mut all = Share::EMPTY;
            for peer in &route.top {
                if peer.rank == self.rank() {
                    merge(sweep.fold, &mut all, &mut share);
                } else {
                    sweep.receive(peer.rank).await?;
                    sweep.merge_into(&mut all);
                }
            }
            sweep.fold.finish(&mut all);
            share = all;
        }
        for child in route.children.iter().rev() {
            sweep.send(child.rank, &sweep.fold.part(&share, &route.span, &child.span));
        }
        if !sweep.sends.is_empty() {
            Box::pin(sweep.lane.finish(sweep.sends)).await?;
        }
        if sweep.stamp == DISAGREED {
            return Err(self.explain_disagreement(verdict.err()).await);
        }
        Ok(share)
    }
}

/// Merges `right` into `left`. Many shares are empty, and then neither has to be moved.
#[inline(always)]
fn merge<'a>(fold: &dyn Fold, left: &mut Share<'a>, right: &mut Share<'a>) {
    match (left.is_empty(), right.is_empty()) {
        (_, true) => {}
        (true, false) => mem::swap(left, right),
        (false, false) => *left = fold.merge(mem::replace(left, Share::EMPTY), mem::replace(right, Share::EMPTY)),
    }
}

/// What becomes of shares once the ranks are known to disagree: they need not even have one length.
struct Discard;

impl Fold for Discard {
    fn merge<'a>(&self, _: Share<'a>, _: Share<'a>) -> Share<'a> {
        Share::EMPTY
    }

    fn part<'a>(&self, _: &'a [u8], _: &Span, _: &Span) -> Share<'a> {
        Share::EMPTY
    }
}

/// One rank's side of a sweep.
struct Sweep<'r> {
    lane: Lane<'r>,
    stamp: u64,
    fold: &'r dyn Fold,
    sends: Sends<'r>,
    /// The share that came last.
    theirs: Data,
}

impl Sweep<'_> {
    fn send(&mut self, to: usize, bytes: &[u8]) {
        self.lane.send_copy(to, self.stamp, bytes, &mut self.sends);
    }

    /// Sends the other ranks at the top what they need of this rank's share, and cuts it to what it needs itself.
    #[inline]
    fn send_across(&mut self, route: &Route, share: &mut Share<'_>) {
        let (run, fold) = (self.lane.run, self.fold);
        let everyone = 0..run.size();
        for peer in route.top.iter().filter(|peer| peer.rank != run.rank()) {
            self.send(peer.rank, &fold.across(share, &everyone, &peer.span));
        }
        let kept = fold.across(share, &everyone, &route.span);
        if kept.len() < share.len() {
            *share = Share::Merged(kept.into_block(run.scratch_align()));
        }
    }

    #[inline]
    fn receive(&mut self, from: usize) -> impl Future<Output = Step<()>> {
        let mut posted = self.lane.post_receive(from, Target::New, self.lane.run.scratch_align());
        poll_fn(move |cx| {
            match ready!(posted.poll_received(cx, &mut self.theirs, |_, summary| summary.stamp)) {
                Some(stamp) if stamp == self.stamp => {}
                Some(_) => (self.stamp, self.fold) = (DISAGREED, &Discard),
                None => return posted.poll_outcome(cx).map(|outcome| Err(failure(outcome))),
            }
            Poll::Ready(Ok(()))
        })
    }

    /// Merges the share that came last into that of the ranks before.
    #[inline]
    fn merge_into(&mut self, share: &mut Share<'_>) {
        if !self.theirs.is_empty() {
            let (mut block, align) = (mem::take(&mut self.theirs).into_block(), self.lane.run.scratch_align());
            // A block that has moved here from another task keeps the alignment that it had there.
            if block.as_ptr().addr() & (align - 1) != 0 {
                block = Block::copy_of(&block, align);
            }
            merge(self.fold, share, &mut Share::Merged(block));
        }
    }
}
