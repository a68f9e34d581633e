//! What the collectives' algorithms are made of.
//!
//! | File | Job |
//! |---|---|
//! | `mod`, `lane` | One running collective, and its sends and receives |
//! | `signature`, `sweep`, `disagreement` | Checking that all ranks made the same call, with small data riding along |
//! | `placement`, `tree` | Who talks to whom |
//! | `exchange`, `parcels` | Getting a part from each rank that has one to each that needs one |
//! | `pipeline`, `reducer` | Moving and combining the data that does not ride |

mod disagreement;
mod exchange;
mod lane;
mod parcels;
mod pipeline;
mod placement;
mod reducer;
mod signature;
mod sweep;
mod tree;

use std::future::poll_fn;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Poll;
use std::time::Duration;
use twinrail_actors::Call;

pub(crate) use exchange::Row;
use futures::future::BoxFuture;
pub(crate) use lane::{Lane, Sends, number_in_tag};
pub(crate) use pipeline::{Buffers, Window};
use placement::Placement;
pub(crate) use placement::Span;
pub(crate) use reducer::{Partial, Reducer};
pub(crate) use signature::{Signature, digest};
pub(crate) use sweep::{Append, Fold, Share};
pub(crate) use tree::{Tree, suits_a_chain};
use twinrail_transports::memory::Block;

use crate::{Comm, ErrorKind, Request};

/// What blocks from the node's pool are aligned to.
const SCRATCH_ALIGN: usize = 16;
/// A part shorter than this is not worth a message of its own between every two ranks.
pub(crate) const SHORT_PART: usize = 8 << 10;

/// The result of a step in a collective. The call and the rank are added to an error at the end.
pub(crate) type Step<T> = Result<T, Box<ErrorKind>>;

#[cold]
pub(crate) fn invalid(why: impl AsRef<str>) -> Box<ErrorKind> {
    Box::new(ErrorKind::InvalidArgument(why.as_ref().into()))
}

/// What a communicator remembers between its collectives.
#[derive(Default)]
pub(crate) struct State {
    started: AtomicU64,
    /// Counted apart, because ranks give up on a communicator after different numbers of collectives.
    pub shrinks: AtomicU64,
    /// Found by the first collective.
    placement: OnceLock<Step<Box<Placement>>>,
}

/// One rank's side of one collective.
pub(crate) struct Run {
    pub comm: Comm,
    pub call: Call,
    pub signature: Signature,
    /// Its place among the communicator's collectives, from 1.
    number: u64,
}

impl Comm {
    /// Takes the next place among this communicator's collectives, and runs `body` in the background.
    #[inline]
    pub(crate) fn collective<T: Send + 'static, F: Future<Output = Step<T>> + Send + 'static>(
        &self,
        call: Call,
        signature: Signature,
        body: impl FnOnce(Run) -> F + Send + 'static,
    ) -> Request<T> {
        let number = self.collectives().started.fetch_add(1, Ordering::Relaxed) + 1;
        let run = || Run { comm: self.for_routine(), call, signature, number };
        if matches!(self.collectives().placement.get(), Some(Ok(_))) && signature.stray_root(self.size()).is_none() {
            return self.routine(call, || body(run()));
        }
        std::hint::cold_path();
        let run = run();
        self.routine(call, || async move {
            run.prepare().await?;
            let body: BoxFuture<'_, _> = Box::pin(body(run));
            body.await
        })
    }

    /// Runs `body` in the background, outside the order of collectives. It uses only [tagged](Run::tagged) lanes.
    pub(crate) fn apart<T: Send + 'static, F: Future<Output = Step<T>> + Send + 'static>(
        &self,
        call: Call,
        body: impl FnOnce(Run) -> F,
    ) -> Request<T> {
        self.routine(call, || body(Run { comm: self.for_routine(), call, signature: Signature::new(""), number: 0 }))
    }
}

/// One rank's place in the ring of all positions, which enters each host once.
pub(crate) struct Ring {
    position: usize,
    ranks: usize,
    pub previous: usize,
    pub next: usize,
}

impl Ring {
    /// The position so many steps before this rank's.
    pub fn behind(&self, steps: usize) -> usize {
        (self.position + self.ranks - steps % self.ranks) % self.ranks
    }
}

impl Run {
    #[inline]
    pub fn rank(&self) -> usize {
        self.comm.rank()
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.comm.size()
    }

    /// The rank in the world of a rank that is known to exist.
    #[inline]
    pub fn in_world(&self, rank: usize) -> u32 {
        self.comm.world_ranks().map_or(rank as u32, |ranks| ranks[rank])
    }

    /// Waits for the placement, which the first collective finds, and checks the root.
    async fn prepare(&self) -> Step<()> {
        let placement = &self.comm.collectives().placement;
        if self.number == 1 {
            _ = placement.set(self.find_placement().await.map(Box::new));
            self.comm.driver().resume_routines();
        }
        poll_fn(|_| placement.get().map_or(Poll::Pending, Poll::Ready)).await.as_ref().map_err(Clone::clone)?;
        let size = self.size();
        let stray = self.signature.stray_root(size).map(|rank| Box::new(ErrorKind::InvalidRank { rank, size }));
        self.require(stray.map_or(Ok(()), Err)).await
    }

    async fn find_placement(&self) -> Step<Placement> {
        let local = self.comm.with_node(|node| node.identity().one_host);
        // Two ranks have only one way to talk.
        if local || self.size() <= 2 {
            let threads = if self.comm.world_ranks().is_none() { self.comm.driver().threads() } else { 1 };
            return Ok(Placement { local, ..Placement::on_threads(self.rank(), self.size(), threads) });
        }
        Placement::survey(&Self { comm: self.comm.clone(), number: 0, ..*self }, self.host()).await
    }

    /// Equal for the ranks of one host.
    pub fn host(&self) -> u64 {
        self.comm.with_node(|node| digest(&node.card().host))
    }

    #[inline]
    pub fn placement(&self) -> &Placement {
        match self.comm.collectives().placement.get() {
            Some(Ok(placement)) => placement,
            _ => unreachable!("a collective's body runs after `prepare`"),
        }
    }

    pub fn ring(&self) -> Ring {
        let (order, ranks) = (&self.placement().order, self.size());
        let position = order.position_of(self.rank());
        let [previous, next] = [ranks - 1, 1].map(|steps| order.rank_at((position + steps) % ranks));
        Ring { position, ranks, previous, next }
    }

    #[inline]
    pub fn scratch_align(&self) -> usize {
        SCRATCH_ALIGN.max(self.signature.element.align as usize)
    }

    /// `len` bytes with any contents, aligned for the operator.
    pub fn scratch(&self, len: usize) -> Block {
        match self.scratch_align() {
            SCRATCH_ALIGN => self.comm.scratch(len),
            align => Block::zeroed(len, align).expect("out of memory"),
        }
    }

    /// Gives [scratch](Self::scratch) back.
    pub fn recycle(&self, scratch: Block) {
        self.comm.recycle(scratch);
    }

    /// Memory for a result, which can become a vector of the call's elements.
    pub fn allocate(&self, len: usize) -> Step<Block> {
        let block = Block::zeroed(len, self.signature.element.align as usize);
        block.ok_or_else(|| invalid(format!("there is no memory for a result of {len} bytes")))
    }

    pub async fn pause(&self, span: Duration) -> Step<()> {
        self.comm.sleep(span).await.map_err(|error| Box::new(error.kind().clone()))
    }
}
