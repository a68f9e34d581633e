//! The operations that a program has posted and not yet collected.

use std::collections::VecDeque;
use std::mem;
use std::panic::Location;
use std::task::Waker;

use twinrail_transports::memory::Data;

use super::observer::{Event, Observer};
use super::polling::Polling;
use crate::{ErrorKind, Payload, Receive, Selector, Summary, Time};

/// The communicator on which the runtime gathers hang reports and traces. It stays open when its node is closed.
pub const INTERNAL_CONTEXT: u64 = u64::MAX;

/// Names a posted operation until its outcome is taken or it is abandoned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestId(pub(crate) u32);

/// Names work of several requests, such as a collective, which the node's driver keeps and resumes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RoutineId(pub u32);

/// Where in the program an operation was posted.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// The method's name.
    pub operation: &'static str,
    /// Its caller.
    pub location: &'static Location<'static>,
}

impl Call {
    /// A call of `operation` by the caller.
    #[inline]
    #[track_caller]
    pub fn here(operation: &'static str) -> Self {
        Self { operation, location: Location::caller() }
    }
}

/// How an operation ended.
#[derive(Debug)]
pub enum Outcome {
    /// The send's buffer is free. It comes back unless it was borrowed or has moved.
    Sent(Option<Payload<'static>>),
    /// The message is at the start of the data.
    Received(Summary, Data),
    /// A probe found this message.
    Probed(Summary),
    /// This message is set aside under that number.
    Claimed(Summary, usize),
    /// The operation did not take place. Its buffer comes back.
    Cancelled(Option<Payload<'static>>),
    /// An operation without a result has ended.
    Done,
    /// The operation failed.
    Failed(Box<ErrorKind>),
}

impl From<ErrorKind> for Outcome {
    #[cold]
    fn from(kind: ErrorKind) -> Self {
        Self::Failed(Box::new(kind))
    }
}

/// What an operation waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the fields are those of the operation's call")]
pub enum Subject {
    /// A send to a rank of the world.
    Send { context: u64, to: u32, tag: u64 },
    /// A receive or a probe.
    Receive { context: u64, selector: Selector },
    /// A time.
    Sleep { until: Time },
    /// Something outside the actors, such as a collective.
    External,
}

impl Subject {
    /// Whether it is on the [`INTERNAL_CONTEXT`].
    #[inline]
    pub fn is_internal(&self) -> bool {
        matches!(self, Self::Send { context: INTERNAL_CONTEXT, .. } | Self::Receive { context: INTERNAL_CONTEXT, .. })
    }
}

/// Where the actor that serves a pending request keeps it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Unknown,
    Posted(u32),
    Landing(u32),
    Announced(u64),
}

/// Who is told when a request completes.
enum Listener {
    Task(Waker),
    Routine(RoutineId),
}

pub(crate) struct Request {
    pub call: Call,
    pub subject: Subject,
    pub place: Place,
    /// A receive's arguments, until it has matched.
    pub receive: Receive,
    pub outcome: Option<Outcome>,
    abandoned: bool,
    vacant: bool,
    /// Whether the observer has been told that it is awaited.
    pub noted: bool,
    /// See [`Node::age_waits`](super::Node::age_waits). `None` once it has been reported.
    age: Option<u8>,
    listener: Option<Listener>,
    /// Its place in `Requests::waiters`.
    waiter: Option<u32>,
}

#[derive(Default)]
pub(crate) struct Requests {
    /// A vacant entry is overwritten field by field, which is much cheaper than moving a new one in.
    table: Vec<Request>,
    vacant: Vec<u32>,
    /// The pending requests whose tasks would run the node if woken.
    waiters: Vec<RequestId>,
    /// To be woken, and to be dropped, once the node's lock is released.
    pub due: VecDeque<Waker>,
    pub garbage: Vec<Outcome>,
    /// The routines that can go on, and the one that is running. They run one at a time, without the lock.
    pub resumable: VecDeque<RoutineId>,
    pub running: Option<RoutineId>,
    pub observer: Option<Box<dyn Observer>>,
    pub last_call: Option<Call>,
    pub polling: Polling,
}

impl Requests {
    #[inline(always)]
    pub fn add(&mut self, call: Call, subject: Subject) -> RequestId {
        let request = self.vacant.pop().unwrap_or_else(|| self.grow(call));
        let entry = &mut self.table[request as usize];
        (entry.call, entry.subject, entry.place) = (call, subject, Place::Unknown);
        (entry.abandoned, entry.vacant, entry.noted, entry.age) = (false, false, false, Some(0));
        if !subject.is_internal() {
            self.last_call = Some(call);
            self.polling.posts += u64::from(!matches!(subject, Subject::Sleep { .. }));
        }
        self.report(|| Event::Posted { request, call, subject });
        RequestId(request)
    }

    #[cold]
    fn grow(&mut self, call: Call) -> u32 {
        let (subject, place, (outcome, age, listener, waiter)) =
            (Subject::External, Place::Unknown, Default::default());
        let (receive, abandoned, vacant, noted) = (Receive::NONE, false, true, false);
        self.table.push(Request {
            call,
            subject,
            place,
            receive,
            outcome,
            abandoned,
            vacant,
            noted,
            age,
            listener,
            waiter,
        });
        self.table.len() as u32 - 1
    }

    #[inline(always)]
    pub fn report<'a>(&self, event: impl FnOnce() -> Event<'a>) {
        if let Some(observer) = &self.observer {
            std::hint::cold_path();
            observer.observe(&event());
        }
    }

    /// The ages of the operations that wait for other ranks, have a task waiting for them, and are not yet reported.
    pub fn ages(&mut self) -> impl Iterator<Item = &mut Option<u8>> {
        let waits = self.table.iter_mut().filter(|it| it.listener.is_some() && it.age.is_some());
        waits
            .filter(|it| !it.subject.is_internal() && !matches!(it.subject, Subject::Sleep { .. }))
            .map(|it| &mut it.age)
    }

    #[inline(always)]
    pub fn get(&mut self, id: RequestId) -> &mut Request {
        &mut self.table[id.0 as usize]
    }

    #[inline(always)]
    pub fn complete(&mut self, id: RequestId, outcome: Outcome) {
        self.complete_with(id, |_| outcome);
    }

    /// The same, with an outcome that is made where it is kept, perhaps of the request's own buffer.
    #[inline(always)]
    pub fn complete_with(&mut self, id: RequestId, outcome: impl FnOnce(&mut Receive) -> Outcome) {
        let request = &mut self.table[id.0 as usize];
        debug_assert!(request.outcome.is_none());
        // There was no outcome. Forgetting that spares the hot path the code to drop one.
        mem::forget(request.outcome.replace(outcome(&mut request.receive)));
        if request.listener.is_some() || request.abandoned || self.observer.is_some() {
            self.notify(id);
        }
    }

    fn notify(&mut self, id: RequestId) {
        self.outcome(id).inspect(|&outcome| self.report(|| Event::Completed { request: id.0, outcome }));
        self.stop_waiting(id);
        if self.get(id).abandoned {
            let outcome = self.take(id);
            self.garbage.extend(outcome);
        }
    }

    /// Wakes the request's task, which is also how its waker gets dropped outside the lock.
    fn stop_waiting(&mut self, id: RequestId) {
        let request = self.get(id);
        let (listener, waiter) = (request.listener.take(), request.waiter.take());
        match listener {
            Some(Listener::Task(waker)) => self.due.push_back(waker),
            Some(Listener::Routine(routine)) => self.resume(routine),
            None => {}
        }
        if let Some(place) = waiter {
            self.waiters.swap_remove(place as usize);
            if let Some(&moved) = self.waiters.get(place as usize) {
                self.get(moved).waiter = Some(place);
            }
        }
    }

    #[inline(always)]
    pub fn is_done(&self, id: RequestId) -> bool {
        self.table[id.0 as usize].outcome.is_some()
    }

    #[inline(always)]
    pub fn take(&mut self, id: RequestId) -> Option<Outcome> {
        self.outcome(id)?;
        self.vacate(id).take()
    }

    /// Frees a completed request's entry, and returns its outcome for the caller to take.
    #[inline(always)]
    pub fn vacate(&mut self, id: RequestId) -> &mut Option<Outcome> {
        self.vacant.push(id.0);
        let request = self.get(id);
        request.vacant = true;
        &mut request.outcome
    }

    #[inline(always)]
    pub fn outcome(&self, id: RequestId) -> Option<&Outcome> {
        self.table[id.0 as usize].outcome.as_ref()
    }

    /// Nobody will take the outcome of this pending request.
    pub fn abandon(&mut self, id: RequestId) {
        self.stop_waiting(id);
        self.get(id).abandoned = true;
    }

    pub fn wait(&mut self, id: RequestId, waker: &Waker, drives: bool) {
        let request = &mut self.table[id.0 as usize];
        if !matches!(&request.listener, Some(Listener::Task(old)) if old.will_wake(waker))
            && let Some(Listener::Task(old)) = request.listener.replace(Listener::Task(waker.clone()))
        {
            self.due.push_back(old);
        }
        if drives && request.waiter.is_none() {
            request.waiter = Some(self.waiters.len() as u32);
            self.waiters.push(id);
        }
    }

    #[inline]
    pub fn wait_in_routine(&mut self, id: RequestId) {
        self.get(id).listener = self.running.map(Listener::Routine);
    }

    #[inline]
    pub fn resume(&mut self, routine: RoutineId) {
        if self.resumable.back() != Some(&routine) {
            self.resumable.push_back(routine);
        }
    }

    pub fn is_awaited(&self, id: RequestId) -> bool {
        self.table[id.0 as usize].listener.is_some()
    }

    #[inline]
    pub fn waiters(&self) -> usize {
        self.waiters.len()
    }

    pub fn wake_a_waiter(&mut self) {
        if let Some(Some(Listener::Task(waker))) = self.waiters.last().map(|id| &self.table[id.0 as usize].listener) {
            self.due.push_back(waker.clone());
        }
    }

    pub fn pending(&self) -> impl Iterator<Item = (RequestId, &Request)> {
        let all = self.table.iter().enumerate().map(|(key, request)| (RequestId(key as u32), request));
        all.filter(|(_, request)| request.outcome.is_none() && !request.vacant)
    }
}
