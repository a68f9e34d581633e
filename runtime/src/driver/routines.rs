//! Operations of several steps, such as collectives, which advance whether or not they are polled.
//!
//! Each is a future that the driver keeps. Whoever completes one of its requests polls it, once the lock is released.
//! The node's lock is all that guards it, and it has no waker: a routine may await only its own requests.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use futures::future::{MaybeDone, maybe_done};
use slab::Slab;
use twinrail_actors::{Call, ErrorKind, Outcome, RequestId, RoutineId, panic_message};

use super::{Driver, Entered, Posted, Role, request};
use crate::collective::engine::Step;
use crate::{Comm, Result};

/// An operation that has been posted, such as a collective. If it is dropped, it finishes in the background.
#[must_use = "the operation goes on if this is dropped, but its result and any error are lost"]
pub struct Request<T> {
    posted: Posted,
    /// The routine that has the result, until that is taken.
    routine: Option<RoutineId>,
    take: fn(Option<Boxed>) -> Option<Step<T>>,
}

request!(impl[T] Request<T> => T);

impl Request<()> {
    pub(crate) fn without_result(posted: Posted) -> Self {
        Self { posted, routine: None, take: |_| Some(Ok(())) }
    }
}

impl<T> Request<T> {
    #[inline]
    fn poll_result(&mut self, cx: &mut Context<'_>) -> Poll<Result<T>> {
        let mut ended = None;
        let outcome = ready!(self.posted.poll_outcome_and(cx, |entered| {
            ended = self.routine.take().and_then(|routine| entered.state().routines.disown(routine));
        }));
        Poll::Ready(match matches!(outcome, Outcome::Done).then(|| (self.take)(ended)).flatten() {
            Some(result) => result.map_err(|kind| self.posted.error(*kind)),
            None => Err(self.posted.failure(outcome)),
        })
    }
}

impl<T> Drop for Request<T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(routine) = self.routine {
            let ended = self.posted.comm().driver().lock().state().routines.disown(routine);
            drop(ended);
        }
    }
}

/// A routine's future, and then its result.
trait Routine: Send {
    /// Returns whether it has ended.
    fn step(self: Pin<&mut Self>) -> bool;

    /// Moves the result to `into`, which is an `Option` of its type.
    fn give(self: Pin<&mut Self>, into: &mut dyn Any);
}

type Boxed = Pin<Box<dyn Routine>>;

impl<F: Future<Output: Send + 'static> + Send> Routine for MaybeDone<F> {
    fn step(self: Pin<&mut Self>) -> bool {
        self.poll(&mut Context::from_waker(Waker::noop())).is_ready()
    }

    fn give(self: Pin<&mut Self>, into: &mut dyn Any) {
        *into.downcast_mut().expect("a request knows the type of its result") = self.take_output();
    }
}

struct Slot {
    /// `None` while it runs.
    routine: Option<Boxed>,
    /// What completes when it ends; `None` once it has.
    request: Option<RequestId>,
    /// Whether a [`Request`] will come for the result.
    owned: bool,
    operation: &'static str,
}

#[derive(Default)]
pub(super) struct Routines {
    slots: Slab<Slot>,
    unfinished: usize,
    /// The requests that wait for there to be none.
    quiet: Vec<RequestId>,
}

impl Routines {
    /// Returns the routine if it has ended. Otherwise it is dropped when it does.
    #[inline]
    fn disown(&mut self, RoutineId(key): RoutineId) -> Option<Boxed> {
        let slot = &mut self.slots[key as usize];
        slot.owned = false;
        if slot.request.is_some() { None } else { self.slots.remove(key as usize).routine }
    }
}

impl Entered<'_> {
    /// Takes a routine's next step, without the lock. It holds the lock afterwards.
    pub(super) fn run_routine(&mut self, RoutineId(key): RoutineId) {
        let (key, state) = (key as usize, self.state());
        let slot = state.routines.slots.get_mut(key).filter(|slot| slot.request.is_some());
        let Some(mut routine) = slot.and_then(|slot| slot.routine.take()) else { return state.node.routine_paused() };
        self.state = None;
        let stepped = panic::catch_unwind(AssertUnwindSafe(|| routine.as_mut().step()));
        let state = &mut **self.state.insert(self.driver.guard());
        state.node.routine_paused();
        let slot = &mut state.routines.slots[key];
        slot.routine = Some(routine);
        match stepped {
            Ok(false) => return,
            Ok(true) => {}
            Err(panic) => {
                let problem = format!("`{}` panicked: {}", slot.operation, panic_message(&*panic));
                state.node.fail(ErrorKind::Broken(problem.into()));
            }
        }
        let (request, owned) = (slot.request.take(), slot.owned);
        request.into_iter().for_each(|request| state.node.end_external(request));
        state.routines.unfinished -= 1;
        if state.routines.unfinished == 0 {
            state.routines.quiet.drain(..).for_each(|request| state.node.end_external(request));
        }
        if !owned {
            let unwanted = state.routines.slots.remove(key);
            self.state = None;
            drop(unwanted);
            self.state = Some(self.driver.guard());
        }
    }
}

impl Driver {
    /// Has every routine look again at what it waits for.
    pub fn resume_routines(&self) {
        let mut entered = self.enter(Role::Routine);
        let state = entered.state();
        state.routines.slots.iter().for_each(|(key, _)| state.node.resume(RoutineId(key as u32)));
    }
}

impl Comm {
    /// Starts the future that `make` makes. Its requests must come from [`Comm::for_routine`].
    #[inline]
    pub(crate) fn routine<T: Send + 'static, F: Future<Output = Step<T>> + Send + 'static>(
        &self,
        call: Call,
        make: impl FnOnce() -> F,
    ) -> Request<T> {
        // With the memory at hand first, the future is built in it instead of being copied there.
        let room = Box::<MaybeDone<F>>::new_uninit();
        let future = Box::write(room, maybe_done(make()));
        let (posted, routine) = self.start_routine(call, Box::<MaybeDone<F>>::into_pin(future));
        let take = |ended: Option<Boxed>| {
            let mut result = None::<Step<T>>;
            ended?.as_mut().give(&mut result);
            result
        };
        Request { posted, routine, take }
    }

    fn start_routine(&self, call: Call, routine: Boxed) -> (Posted, Option<RoutineId>) {
        let mut entered = self.driver().enter(self.role());
        let (request, state) = (entered.begin_external(call), entered.state());
        if state.node.is_done(request) {
            return (Posted::new(self, call, Some(request)), None);
        }
        let slot = Slot { routine: Some(routine), request: Some(request), owned: true, operation: call.operation };
        let id = RoutineId(state.routines.slots.insert(slot) as u32);
        state.routines.unfinished += 1;
        state.spin.refresh();
        state.node.resume(id);
        drop(entered);
        (Posted::new(self, call, Some(request)), Some(id))
    }

    /// Completes once this rank has no routine left.
    pub(crate) fn routines_end(&self, call: Call) -> Request<()> {
        let mut entered = self.driver().enter(self.role());
        let (request, state) = (entered.begin_external(call), entered.state());
        match state.routines.unfinished {
            _ if state.node.is_done(request) => {}
            0 => state.node.end_external(request),
            _ => state.routines.quiet.push(request),
        }
        Request::without_result(Posted::new(self, call, Some(request)))
    }
}
