//! Communicators: groups of ranks, each with its own space of messages.

mod cartesian;
mod grid;
mod shrink;
mod split;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

pub use cartesian::Cartesian;
pub use grid::Grid;
use rustc_hash::FxHashMap;
use twinrail_actors::stats::Stats;
use twinrail_actors::{Call, ErrorKind, Failure, Node, Receive, RequestId, Send};
use twinrail_transports::memory::Block;

use crate::collective::engine::State;
use crate::driver::{Driver, Posted, Role};
use crate::{Error, Request, Settings};

/// A group of ranks, as one of them sees it. Clones are cheap, and are the same communicator.
#[derive(Clone)]
pub struct Comm {
    shared: Arc<Shared>,
    role: Role,
}

struct Shared {
    driver: Arc<Driver>,
    context: u64,
    rank: usize,
    size: usize,
    /// `None` in the world.
    members: Option<Members>,
    /// How many failed members the program has been shown.
    acknowledged: AtomicU32,
    collectives: State,
}

struct Members {
    world_ranks: Arc<[u32]>,
    by_world_rank: FxHashMap<u32, u32>,
}

impl Drop for Shared {
    fn drop(&mut self) {
        if self.context != Comm::WORLD {
            self.driver.enter(Role::Active).release(self.context);
        }
    }
}

impl Comm {
    /// This rank, from 0 to `size() - 1`.
    #[inline]
    pub fn rank(&self) -> usize {
        self.shared.rank
    }

    /// The number of ranks, failed ones included.
    #[inline]
    pub fn size(&self) -> usize {
        self.shared.size
    }

    /// The rank in the world of this communicator's `rank`, if it has one.
    #[inline]
    pub fn world_rank(&self, rank: usize) -> Option<usize> {
        self.to_world(rank).ok().map(|rank| rank as usize)
    }

    /// This rank's settings.
    #[inline]
    pub fn settings(&self) -> &Settings {
        &self.shared.driver.settings
    }

    /// This rank's counters, over all of its communicators.
    pub fn stats(&self) -> Stats {
        self.with_node(|node| node.stats())
    }

    /// The members known to have failed, by their ranks in the world, in the order in which this rank heard of them.
    ///
    /// A receive from [`Any`](crate::Any) fails while there is a failure that this call has not yet returned.
    pub fn failures(&self) -> Vec<Failure> {
        let mut failures = self.with_node(|node| node.failures().to_vec());
        failures.retain(|failure| self.from_world(failure.rank as u32) < self.size());
        self.shared.acknowledged.fetch_max(failures.len() as u32, Ordering::Relaxed);
        failures
    }

    /// Waits for `span`: real time, or virtual time in a simulation. It needs no executor's timer.
    #[track_caller]
    pub fn sleep(&self, span: Duration) -> Request<()> {
        let call = Call::here("sleep");
        Request::without_result(self.post(call, |node| node.sleep(call, span)))
    }
}

/// What the rest of the crate builds on.
impl Comm {
    const WORLD: u64 = 0;
    /// The source of a message from `NoRank`.
    pub(crate) const NOBODY: u32 = u32::MAX;

    pub(crate) fn world(driver: Arc<Driver>) -> Self {
        let (rank, size) = (driver.rank, driver.size);
        Self::open(Shared {
            driver,
            context: Self::WORLD,
            rank,
            size,
            members: None,
            acknowledged: 0.into(),
            collectives: State::default(),
        })
    }

    /// A communicator of these ranks of the world, which include ours, under an id that all of them have agreed on.
    pub(crate) fn derive(&self, context: u64, world_ranks: Option<Arc<[u32]>>) -> Self {
        let driver = self.shared.driver.clone();
        let members = world_ranks
            .map(|world_ranks| Members { by_world_rank: world_ranks.iter().copied().zip(0..).collect(), world_ranks });
        let (rank, size) = members.as_ref().map_or((driver.rank, driver.size), |members| {
            (members.by_world_rank[&(driver.rank as u32)] as usize, members.world_ranks.len())
        });
        Self::open(Shared {
            driver,
            context,
            rank,
            size,
            members,
            acknowledged: 0.into(),
            collectives: State::default(),
        })
    }

    fn open(shared: Shared) -> Self {
        let comm = Self { shared: Arc::new(shared), role: Role::Active };
        comm.driver().enter(Role::Passive).open(comm.context(), comm.world_ranks().cloned());
        comm
    }

    /// The same communicator, for background work: its requests wait to be woken and never run the node.
    #[inline]
    pub(crate) fn passive(&self) -> Self {
        Self { shared: self.shared.clone(), role: Role::Passive }
    }

    /// The same communicator, for a routine.
    #[inline]
    pub(crate) fn for_routine(&self) -> Self {
        Self { shared: self.shared.clone(), role: Role::Routine }
    }

    #[inline]
    pub(crate) fn role(&self) -> Role {
        self.role
    }

    #[inline]
    pub(crate) fn driver(&self) -> &Arc<Driver> {
        &self.shared.driver
    }

    #[inline]
    pub(crate) fn context(&self) -> u64 {
        self.shared.context
    }

    #[inline]
    pub(crate) fn collectives(&self) -> &State {
        &self.shared.collectives
    }

    /// The members' ranks in the world; `None` if they are the world's own.
    pub(crate) fn world_ranks(&self) -> Option<&Arc<[u32]>> {
        self.shared.members.as_ref().map(|members| &members.world_ranks)
    }

    #[inline]
    pub(crate) fn to_world(&self, rank: usize) -> Result<u32, ErrorKind> {
        match &self.shared.members {
            _ if rank >= self.size() => Err(ErrorKind::InvalidRank { rank, size: self.size() }),
            None => Ok(rank as u32),
            Some(members) => Ok(members.world_ranks[rank]),
        }
    }

    /// The rank here of a rank of the world, or `usize::MAX` if it is not a member.
    #[inline]
    #[expect(clippy::wrong_self_convention, reason = "it is the inverse of `to_world`")]
    pub(crate) fn from_world(&self, rank: u32) -> usize {
        let found = match &self.shared.members {
            None => Some(rank).filter(|&rank| rank != Self::NOBODY),
            Some(members) => members.by_world_rank.get(&rank).copied(),
        };
        found.map_or(usize::MAX, |rank| rank as usize)
    }

    #[inline]
    pub(crate) fn acknowledged_failures(&self) -> u32 {
        self.shared.acknowledged.load(Ordering::Relaxed)
    }

    #[cold]
    pub(crate) fn error(&self, call: Call, kind: ErrorKind) -> Error {
        Error::new(kind, self.driver().rank, call)
    }

    /// Runs `act` under the node's lock. It must run no code of the user's, and use no communicator.
    #[inline]
    pub(crate) fn with_node<R>(&self, act: impl FnOnce(&mut Node) -> R) -> R {
        act(&mut self.driver().enter(self.role))
    }

    /// A block of `len` bytes from the node's pool, with any contents.
    #[inline]
    pub(crate) fn scratch(&self, len: usize) -> Block {
        self.with_node(|node| node.pool.scratch(len))
    }

    #[inline]
    pub(crate) fn recycle(&self, block: Block) {
        self.with_node(|node| node.pool.recycle(block));
    }

    /// Posts a send to a rank of this communicator.
    #[inline(always)]
    pub(crate) fn post_send(&self, call: Call, to: usize, mut send: Send<'_>) -> Posted {
        Posted::new(self, call, self.start_send(&call, to, &mut send))
    }

    #[inline(never)]
    pub(crate) fn start_send(&self, call: &Call, to: usize, send: &mut Send<'_>) -> Option<RequestId> {
        match self.to_world(to) {
            Ok(to) => self.start(|node| node.send(*call, to, send)),
            Err(kind) => self.start_ended(call, kind.into()),
        }
    }

    /// Posts a receive, whose selector names a rank of the world.
    #[inline(always)]
    pub(crate) fn post_receive(&self, call: Call, mut receive: Receive) -> Posted {
        Posted::new(self, call, Some(self.start_receive(&call, &mut receive)))
    }

    #[inline(never)]
    pub(crate) fn start_receive(&self, call: &Call, receive: &mut Receive) -> RequestId {
        self.driver().enter(self.role).receive(*call, self.context(), receive)
    }
}

impl fmt::Debug for Comm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Comm").field("rank", &self.rank()).field("size", &self.size()).finish_non_exhaustive()
    }
}
