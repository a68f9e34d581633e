//! A request in the node, as a future: what every public request type is made of.

use std::borrow::Borrow;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use twinrail_actors::{Call, ErrorKind, Node, Outcome, RequestId, Summary};
use twinrail_transports::memory::Data;

use super::{Entered, Role};
use crate::{Comm, Error, Result};

/// Dropping it abandons the request: a send goes on, and a receive's message waits for another receive.
///
/// Its outcome stays in the node until it is taken, so that this is a few plain words and cheap to move. A routine
/// only borrows the communicator, which spares it counting references.
pub(crate) struct Posted<C: Borrow<Comm> = Comm> {
    /// `None` for a send that completed as it was posted, which needs nothing more from anyone.
    comm: Option<C>,
    call: Call,
    /// `None` for such a send, and once the outcome has been taken.
    id: Option<RequestId>,
    /// How often in a row it has asked to be polled again.
    spins: u8,
}

impl Comm {
    /// Posts the request that `make` makes.
    pub(crate) fn post(&self, call: Call, make: impl FnOnce(&mut Node) -> RequestId) -> Posted {
        Posted::new(self, call, self.start(make))
    }

    /// Returns the request that `make` makes, unless it is a send that has completed and has nothing to give back.
    #[inline(always)]
    pub(crate) fn start(&self, make: impl FnOnce(&mut Node) -> RequestId) -> Option<RequestId> {
        let mut entered = self.driver().enter(self.role());
        let id = make(&mut entered);
        // The tail of a burst leaves when one of its sends is awaited, so that send must come back to the node.
        if !matches!(entered.outcome(id), Some(Outcome::Sent(None))) || entered.is_holding() {
            return Some(id);
        }
        entered.forget(id);
        entered.state().spin.refresh();
        None
    }

    #[inline(never)]
    pub(crate) fn start_ended(&self, call: &Call, outcome: Outcome) -> Option<RequestId> {
        self.start(|node| node.completed(*call, outcome))
    }
}

impl Posted {
    #[inline(always)]
    pub fn new(comm: &Comm, call: Call, id: Option<RequestId>) -> Self {
        Self { comm: id.map(|_| comm.clone()), call, id, spins: 0 }
    }

    /// A request that has already ended.
    #[inline(always)]
    pub fn ready(comm: &Comm, call: Call, outcome: Outcome) -> Self {
        Self::new(comm, call, comm.start_ended(&call, outcome))
    }
}

impl<'a> Posted<&'a Comm> {
    #[inline(always)]
    pub fn borrowing(comm: &'a Comm, call: Call, id: Option<RequestId>) -> Self {
        Self { comm: id.map(|_| comm), call, id, spins: 0 }
    }
}

impl<C: Borrow<Comm>> Posted<C> {
    #[inline]
    pub fn comm(&self) -> &Comm {
        self.comm.as_ref().map(C::borrow).expect("only a successful send has no communicator")
    }

    /// Whether it is a send that succeeded as it was posted, and has nothing to give back.
    #[inline]
    pub fn has_been_sent(&self) -> bool {
        self.comm.is_none()
    }

    #[inline(always)]
    pub fn poll_outcome(&mut self, cx: &mut Context<'_>) -> Poll<Outcome> {
        self.poll_outcome_and(cx, |_| {})
    }

    /// The same, and runs `ended` under the lock that it takes the outcome with.
    #[inline(always)]
    pub(super) fn poll_outcome_and(
        &mut self,
        cx: &mut Context<'_>,
        ended: impl FnOnce(&mut Entered<'_>),
    ) -> Poll<Outcome> {
        let Some(comm) = self.comm.as_ref().map(C::borrow) else { return Poll::Ready(Outcome::Sent(None)) };
        let id = self.id.expect("a request gives its result once");
        let mut entered = comm.driver().enter(comm.role());
        if !entered.poll(id, comm.role(), &mut self.spins, cx.waker()) {
            return Poll::Pending;
        }
        self.id = None;
        ended(&mut entered);
        Poll::Ready(entered.take(id).expect("the request has completed"))
    }

    /// Waits for a receive, moves the data that holds its message to `into`, which is empty, and reads its summary. Any
    /// other outcome is left for [`Posted::poll_outcome`].
    #[inline(always)]
    pub fn poll_received<R>(
        &mut self,
        cx: &mut Context<'_>,
        into: &mut Data,
        read: impl FnOnce(&Comm, &Summary) -> R,
    ) -> Poll<Option<R>> {
        let (Some(id), Some(comm)) = (self.id, self.comm.as_ref().map(C::borrow)) else { return Poll::Ready(None) };
        let mut entered = comm.driver().enter(comm.role());
        if !entered.poll(id, comm.role(), &mut self.spins, cx.waker()) {
            return Poll::Pending;
        }
        Poll::Ready(entered.take_received(id, into, |summary| read(comm, summary)).inspect(|_| self.id = None))
    }
}

impl Posted {
    /// Waits for the request to end but leaves its outcome, so that a receive which is then dropped loses no message.
    pub fn poll_ended(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        if let (Some(id), Some(comm)) = (self.id, &self.comm)
            && !comm.driver().enter(comm.role()).poll(id, comm.role(), &mut self.spins, cx.waker())
        {
            return Poll::Pending;
        }
        self.ended().map_or(Poll::Pending, Poll::Ready)
    }

    /// Whether it has succeeded, if it has ended. This neither runs the node nor takes the outcome.
    pub fn ended(&self) -> Option<Result<()>> {
        let Some(id) = self.id else { return Some(Ok(())) };
        self.comm().with_node(|node| match node.outcome(id)? {
            Outcome::Failed(kind) => Some(Err(self.error((**kind).clone()))),
            _ => Some(Ok(())),
        })
    }

    /// Runs the node once, and returns whether a poll would now be ready.
    #[inline]
    pub fn test(&mut self) -> bool {
        self.id.is_none_or(|id| self.comm().driver().test(id))
    }

    /// Returns whether a poll would now be ready, and otherwise has `waker` woken when it would. Does not run the node.
    #[inline]
    pub fn watch(&mut self, waker: Option<&Waker>) -> bool {
        self.id.is_none_or(|id| {
            self.comm().with_node(|node| {
                let done = node.is_done(id);
                if let Some(waker) = waker.filter(|_| !done) {
                    node.wait(id, waker, self.comm().role() == Role::Active);
                }
                done
            })
        })
    }

    /// Asks that the request not take place. It then ends as cancelled, or as it would have anyway.
    pub fn cancel(&mut self) {
        if let Some(id) = self.id {
            self.comm().with_node(|node| node.cancel(id));
        }
    }

    /// An error of this request's call.
    #[cold]
    pub fn error(&self, kind: ErrorKind) -> Error {
        self.comm().error(self.call, kind)
    }

    /// The error for an outcome that is not the request's success.
    #[cold]
    pub fn failure(&self, outcome: Outcome) -> Error {
        self.error(if let Outcome::Failed(kind) = outcome { *kind } else { ErrorKind::Cancelled })
    }
}

impl<C: Borrow<Comm> + Unpin> Future for Posted<C> {
    type Output = Outcome;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Outcome> {
        self.poll_outcome(cx)
    }
}

impl<C: Borrow<Comm>> Drop for Posted<C> {
    #[inline]
    fn drop(&mut self) {
        if let (Some(id), Some(comm)) = (self.id, self.comm.as_ref().map(C::borrow)) {
            comm.driver().abandon(id, comm.role());
        }
    }
}

/// Makes a type with a `poll_result` method a future, with `wait` and `test`. Without a `posted` field, it must say how
/// it is tested.
macro_rules! request {
    (impl[$($generics:tt)*] $type:ty => $output:ty) => {
        request!(impl[$($generics)*] $type => $output, |it| it.posted.test());

        impl<$($generics)*> $type {
            /// Returns whether awaiting the request would now end at once, and otherwise has `waker` woken when it would.
            ///
            /// Unlike a poll or a test, it makes no progress. To wait for any of many requests, watch all and poll one.
            #[inline]
            pub fn watch(&mut self, waker: Option<&std::task::Waker>) -> bool {
                self.posted.watch(waker)
            }
        }
    };
    (impl[$($generics:tt)*] $type:ty => $output:ty, |$it:ident| $test:expr) => {
        impl<$($generics)*> Unpin for $type {}

        impl<$($generics)*> Future for $type {
            type Output = $crate::Result<$output>;

            #[inline]
            fn poll(self: std::pin::Pin<&mut Self>, cx: &mut std::task::Context<'_>) -> std::task::Poll<Self::Output> {
                self.get_mut().poll_result(cx)
            }
        }

        impl<$($generics)*> $type {
            /// Blocks the thread until the request completes, for code that has no executor.
            #[inline]
            pub fn wait(self) -> $crate::Result<$output> {
                $crate::block_on(self)
            }

            /// Makes progress without blocking, and returns whether awaiting the request would now end at once.
            #[inline]
            pub fn test(&mut self) -> bool {
                let $it = self;
                $test
            }
        }

        impl<$($generics)*> std::fmt::Debug for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($type)).finish_non_exhaustive()
            }
        }
    };
}
pub(crate) use request;

struct Unpark(Thread);

impl Unpark {
    #[cold]
    fn waker() -> Waker {
        Arc::new(Self(thread::current())).into()
    }
}

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.unpark();
    }
}

/// Blocks the thread until a future that is made of Twinrail's requests completes. It needs no executor.
///
/// Ranks that are tasks may share a thread, so they should await instead.
#[inline]
pub fn block_on<F: Future>(future: F) -> F::Output {
    thread_local!(static WAKER: Waker = Unpark::waker());
    let mut future = pin!(future);
    let mut run = |waker: &Waker| loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(waker)) {
            return output;
        }
        crate::simulation::forbid_blocking();
        thread::park();
    };
    // The thread's storage is gone by the time that a C program's `atexit` function finalizes.
    WAKER.try_with(&mut run).unwrap_or_else(|_| run(&Unpark::waker()))
}
