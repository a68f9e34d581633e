//! Operations of several steps, such as collectives, which advance whether or not they are polled.
//!
//! Each is a future that is its own waker: whoever completes one of its requests polls it, once the lock is released.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, Wake, Waker, ready};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use twinrail_actors::{Call, ErrorKind, Outcome, RequestId};

use super::{Driver, Posted, Role, request};
use crate::job::panic_message;
use crate::{Comm, Error, Result};

/// An operation that has been posted, such as a collective. If it is dropped, it finishes in the background.
#[must_use = "the operation goes on if this is dropped, but its result and any error are lost"]
pub struct Request<T> {
    posted: Posted,
    result: Source<T>,
}

enum Source<T> {
    Task(Arc<Task<T>>),
    Known(Option<T>),
}

request!(impl[T] Request<T> => T);

impl Request<()> {
    pub(crate) fn without_result(posted: Posted) -> Self {
        Self { posted, result: Source::Known(Some(())) }
    }
}

impl<T> Request<T> {
    #[inline]
    fn poll_result(&mut self, cx: &mut Context<'_>) -> Poll<Result<T>> {
        let outcome = ready!(self.posted.poll_outcome(cx));
        let result = match (&outcome, &mut self.result) {
            (Outcome::Done, Source::Task(task)) => task.progress.lock().result.take(),
            (Outcome::Done, Source::Known(value)) => value.take().map(Ok),
            _ => None,
        };
        Poll::Ready(result.unwrap_or_else(|| Err(self.posted.failure(outcome))))
    }
}

struct Task<T> {
    /// The wakes not yet answered. Whoever raises it from 0 polls until it is 0 again.
    wakes: AtomicUsize,
    progress: Mutex<Progress<T>>,
    driver: Arc<Driver>,
    request: RequestId,
    call: Call,
}

struct Progress<T> {
    future: Option<BoxFuture<'static, Result<T>>>,
    result: Option<Result<T>>,
}

impl<T: Send + 'static> Task<T> {
    /// Polls the future, and returns whether that ended it.
    fn step(&self, waker: &Waker) -> bool {
        let mut progress = self.progress.lock();
        let Some(future) = &mut progress.future else { return false };
        let result = match panic::catch_unwind(AssertUnwindSafe(|| {
            future.as_mut().poll(&mut Context::from_waker(waker))
        })) {
            Ok(Poll::Pending) => return false,
            Ok(Poll::Ready(result)) => result,
            Err(panic) => {
                let kind =
                    ErrorKind::Broken(format!("`{}` panicked: {}", self.call.operation, panic_message(&*panic)).into());
                self.driver.enter(Role::Passive).fail(kind.clone());
                Err(Error::new(kind, self.driver.rank, self.call))
            }
        };
        *progress = Progress { future: None, result: Some(result) };
        true
    }

    fn end(&self) {
        let mut entered = self.driver.enter(Role::Passive);
        let state = entered.state();
        state.node.end_external(self.request);
        state.background -= 1;
        if state.background == 0 {
            state.quiet.drain(..).for_each(|request| state.node.end_external(request));
        }
    }
}

impl<T: Send + 'static> Wake for Task<T> {
    fn wake(self: Arc<Self>) {
        if self.wakes.fetch_add(1, Ordering::AcqRel) > 0 {
            return;
        }
        let (waker, mut seen) = (Waker::from(self.clone()), 1);
        while seen > 0 {
            if self.step(&waker) {
                return self.end();
            }
            seen = self.wakes.fetch_sub(seen, Ordering::AcqRel) - seen;
        }
    }
}

impl Comm {
    /// Starts `future` at once. Its requests must come from a [passive](Comm::passive) communicator.
    #[inline]
    pub(crate) fn background<T: Send + 'static>(
        &self,
        call: Call,
        future: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Request<T> {
        self.background_boxed(call, Box::pin(future))
    }

    fn background_boxed<T: Send + 'static>(&self, call: Call, future: BoxFuture<'static, Result<T>>) -> Request<T> {
        let (posted, begun) = self.begin(call, |state, _| state.background += 1);
        let Some(request) = begun else { return Request { posted, result: Source::Known(None) } };
        let progress = Mutex::new(Progress { future: Some(future), result: None });
        let task = Arc::new(Task { wakes: 0.into(), progress, driver: self.driver().clone(), request, call });
        task.clone().wake();
        Request { posted, result: Source::Task(task) }
    }

    /// Completes once this rank has no operation in the background.
    pub(crate) fn background_ends(&self, call: Call) -> Request<()> {
        let (posted, _) = self.begin(call, |state, request| match state.background {
            0 => state.node.end_external(request),
            _ => state.quiet.push(request),
        });
        Request::without_result(posted)
    }

    /// Posts a request that the actors do not serve, and runs `begun` unless the rank has finalized or failed.
    fn begin(&self, call: Call, begun: impl FnOnce(&mut super::State, RequestId)) -> (Posted, Option<RequestId>) {
        let mut entered = self.driver().enter(self.role());
        let id = entered.begin_external(call);
        let pending = Some(id).filter(|&id| !entered.is_done(id));
        if pending.is_some() {
            entered.state().spin.refresh();
            begun(entered.state(), id);
        }
        (Posted::new(self, call, Some(id)), pending)
    }
}
