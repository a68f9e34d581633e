//! Whoever waits, drives.
//!
//! A node has no thread. It sits behind one lock, and is run by the task that calls or waits (`waiting`). Each call
//! renews a [`Lease`]; when that lapses, the process's `standby` thread runs the node instead. Wakers, and the
//! collectives that are `routines`, run only once the lock is released.

#[cfg_attr(not(target_os = "linux"), path = "portable_alarm.rs")]
mod alarm;
mod lease;
#[cfg(test)]
mod lease_model;
mod pacing;
mod posted;
mod routines;
mod standby;
mod waiting;

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{self, AtomicU32, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::task::{Wake, Waker};
use std::time::Duration;
use std::{hint, thread};

use futures::future::BoxFuture;
use futures::task::AtomicWaker;
use lease::{Enrolment, Lease};
use pacing::Spin;
pub use posted::block_on;
pub(crate) use posted::{Posted, request};
pub use routines::Request;
use routines::Routines;
use spin::mutex::{SpinMutex, SpinMutexGuard};
pub(crate) use standby::Standby;
use twinrail_actors::{Clock, Deferred, ErrorKind, Node, Notice, RequestId, Time};
use twinrail_transports::Sweep;
use twinrail_transports::in_process::Inboxes;

use crate::Settings;
use crate::observe::Observation;

/// The tries up to which a thread that wants the lock spins, and then yields. After that the holder is copying a large
/// message or is off its core, so the thread naps.
const SPINS_FOR_LOCK: u32 = 64;
const YIELDS_FOR_LOCK: u32 = 96;

/// The job as one rank sees it: a launcher, the other tasks of this process, or a simulation.
pub(crate) trait Overseer: Send + Sync {
    fn notice(&self, notice: Notice);

    /// Ends every rank.
    fn abort(&self, rank: usize, code: i32);

    /// This rank has drained. Completes once no other rank needs it.
    fn finish(&self) -> BoxFuture<'_, Result<(), ErrorKind>>;
}

/// How a node learns that something has arrived while nobody runs it.
pub(crate) enum Mode {
    /// Its media name descriptors, which the standby watches.
    Process(polling::Poller),
    /// It is a task with a thread to itself, which polls as a process does. While it sleeps, [`Driver::bell`] rings.
    Thread,
    /// Its inbox rings [`Driver::bell`]. The job's ranks are known to stay on so many threads.
    Task { inboxes: Inboxes, threads: usize },
    /// It does not: a simulator runs it, and its requests only wait.
    Manual,
}

impl Mode {
    /// Whether a waiter polls the media for a while before it sleeps.
    fn polls(&self) -> bool {
        matches!(self, Self::Process(_) | Self::Thread)
    }
}

/// Whether a caller takes on the running of the node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
// Without padding beside it, a `Comm` is copied in whole words.
#[repr(usize)]
pub(crate) enum Role {
    Active,
    /// Background work, which must not keep the standby away.
    Passive,
    /// The same, in a routine.
    Routine,
}

pub(crate) struct Driver {
    /// Releasing this lock is a plain store. One that can wake a sleeper costs every call another 5 ns.
    state: SpinMutex<State>,
    /// The threads that wait for the lock, to which a spinning waiter gives way.
    contenders: AtomicU32,
    /// Among tasks, the waiter that an arrival wakes.
    waiter: AtomicWaker,
    enrolment: Enrolment,
    mode: Mode,
    me: Weak<Self>,
    pub overseer: Arc<dyn Overseer>,
    pub settings: Arc<Settings>,
    pub rank: usize,
    pub size: usize,
    pub observation: OnceLock<Observation>,
    /// The communicators whose ids this rank has chosen.
    pub contexts: AtomicU32,
}

struct State {
    node: Node,
    lease: Lease,
    /// The one waiting request that runs the node.
    baton: Option<RequestId>,
    spin: Spin,
    /// The waiters that have given their cores up. They are sure to return, so the lease does not lapse meanwhile.
    yielding: u32,
    /// The earliest deadline that the standby knows of.
    published: Time,
    routines: Routines,
}

impl Driver {
    pub fn new(node: Node, mode: Mode, overseer: Arc<dyn Overseer>) -> Arc<Self> {
        let (settings, identity) = (node.settings().clone(), node.identity());
        let (rank, size) = (identity.rank as usize, identity.size as usize);
        let state = |me: &Weak<Self>, mode: &Mode| State {
            spin: Spin::new(me.clone(), mode, !node.card().rails.is_empty()),
            node,
            lease: Lease::Idle,
            baton: None,
            yielding: 0,
            published: Time::NEVER,
            routines: Routines::default(),
        };
        Arc::new_cyclic(|me| Self {
            state: SpinMutex::new(state(me, &mode)),
            contenders: 0.into(),
            waiter: AtomicWaker::new(),
            enrolment: Enrolment::default(),
            mode,
            me: me.clone(),
            overseer,
            settings,
            rank,
            size,
            observation: OnceLock::new(),
            contexts: 0.into(),
        })
    }

    #[inline(always)]
    fn lock(&self) -> Entered<'_> {
        Entered { driver: self, state: Some(self.guard()) }
    }

    #[inline(always)]
    fn guard(&self) -> SpinMutexGuard<'_, State> {
        self.state.try_lock().unwrap_or_else(|| self.contend())
    }

    #[cold]
    fn contend(&self) -> SpinMutexGuard<'_, State> {
        self.contenders.fetch_add(1, Ordering::Relaxed);
        let state = (0u32..).find_map(|tries| {
            match tries {
                ..SPINS_FOR_LOCK => hint::spin_loop(),
                SPINS_FOR_LOCK..YIELDS_FOR_LOCK => thread::yield_now(),
                _ => thread::sleep(Duration::from_micros(20)),
            }
            self.state.try_lock()
        });
        self.contenders.fetch_sub(1, Ordering::Relaxed);
        state.expect("no holder keeps the lock for days")
    }

    /// Looks at the node, without giving it any work.
    pub fn inspect<R>(&self, look: impl FnOnce(&mut Node) -> R) -> R {
        look(&mut self.lock())
    }

    /// Locks the node, and sees to it that whatever the caller starts will be carried on.
    #[inline(always)]
    pub fn enter(&self, role: Role) -> Entered<'_> {
        let mut entered = self.lock();
        if entered.state().lease != Lease::Fresh {
            self.renew(entered.state(), role);
        }
        entered
    }

    #[inline(never)]
    fn renew(&self, state: &mut State, role: Role) {
        match (&self.mode, role) {
            (Mode::Manual, _) => return,
            (_, Role::Passive | Role::Routine) if state.lease != Lease::Idle => return,
            (_, Role::Passive | Role::Routine) => state.lease = Lease::Released,
            (_, Role::Active) => {
                // A program that keeps calling and never waits holds the lease, so it must do the standby's work.
                if state.spin.renewed_without_turns() {
                    state.node.turn(Sweep::All);
                    state.node.expire(Clock::Real.now());
                }
                state.lease = Lease::Fresh;
            }
        }
        self.enrol();
    }

    /// Puts the node on the standby's roster, unless it is there.
    fn enrol(&self) {
        if self.enrolment.join() {
            Standby::get().enrol(self.me.clone());
        }
    }

    /// Whether the job's ranks are tasks of this process.
    #[inline]
    pub fn is_task(&self) -> bool {
        matches!(self.mode, Mode::Thread | Mode::Task { .. })
    }

    /// The threads among which the job's ranks are divided in blocks, or 1.
    pub fn threads(&self) -> usize {
        if let Mode::Task { threads, .. } = self.mode { threads } else { 1 }
    }

    /// What the inbox of a task wakes. It takes no lock, and does not keep the node alive.
    pub fn bell(&self) -> Waker {
        Arc::new(Bell(self.me.clone())).into()
    }
}

struct Bell(Weak<Driver>);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        if let Some(driver) = self.0.upgrade() {
            driver.waiter.wake();
            // The task that was woken may have turned to something else.
            driver.enrol();
        }
    }
}

/// The locked node. Dropping this unlocks it, and then runs what the node has deferred.
pub(crate) struct Entered<'a> {
    driver: &'a Driver,
    /// `None` once it has been unlocked.
    state: Option<SpinMutexGuard<'a, State>>,
}

impl Entered<'_> {
    #[inline(always)]
    fn state(&mut self) -> &mut State {
        self.state.as_mut().expect("the lock is held")
    }

    #[inline(always)]
    fn unlock(&mut self) {
        if self.state.as_ref().is_some_and(|state| state.node.has_deferred()) {
            self.run_deferred();
        }
        self.state = None;
    }

    /// Runs the deferred work and then `act` without the lock, and takes the lock again.
    #[inline]
    fn unlocked(&mut self, act: impl FnOnce()) {
        self.unlock();
        act();
        self.state = Some(self.driver.guard());
    }

    /// Runs the deferred work, and holds the lock afterwards.
    #[inline]
    fn catch_up(&mut self) {
        self.run_deferred();
        if self.state.is_none() {
            self.state = Some(self.driver.guard());
        }
    }

    /// It may leave the node locked or unlocked.
    #[inline(never)]
    fn run_deferred(&mut self) {
        while let Some(deferred) = self.state.as_mut().and_then(|state| state.node.next_deferred()) {
            let overseer = &self.driver.overseer;
            match deferred {
                Deferred::Drop(garbage) => self.aside(|| drop(garbage)),
                Deferred::Tell(notices) => self.aside(|| notices.into_iter().for_each(|it| overseer.notice(it))),
                Deferred::Wake(waker) => self.aside(|| waker.wake()),
                Deferred::Resume(routine) => self.run_routine(routine),
            }
        }
    }

    /// Runs `act` without the lock, and takes that again only if more has been deferred.
    #[inline]
    fn aside(&mut self, act: impl FnOnce()) {
        let more = self.has_deferred();
        self.state = None;
        act();
        self.state = more.then(|| self.driver.guard());
    }
}

impl Deref for Entered<'_> {
    type Target = Node;

    #[inline(always)]
    fn deref(&self) -> &Node {
        &self.state.as_ref().expect("the lock is held").node
    }
}

impl DerefMut for Entered<'_> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Node {
        &mut self.state().node
    }
}

impl Drop for Entered<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.unlock();
    }
}
