//! The wait and test family.

use std::ffi::c_int;

use super::operation::Waiter;
use super::{Completion, Request, Requests, Status, with_requests};
use crate::arguments::{self, Pointer, UNDEFINED};
use crate::error::{Error, Result, SUCCESS};
use crate::handle::Handle;

type Handles = Pointer<Handle<Request>>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Manner {
    Wait,
    Test,
    /// Tests, and leaves complete requests as they are.
    Look,
}

/// What became of a request that a call looked at.
enum Outcome {
    /// It is null, or persistent and not started.
    Inactive,
    Pending,
    Complete(Completion),
}

impl Manner {
    /// Runs `attempt` until it gives a value or, unless this is a wait, once.
    #[inline(always)]
    fn run<T>(self, mut attempt: impl FnMut(&mut Requests, &mut Waiter) -> Result<Option<T>>) -> Result<Option<T>> {
        let mut attempt = |waiter: &mut Waiter| with_requests(|requests| attempt(requests, waiter));
        match self {
            Self::Wait => Waiter::block(|waiter| attempt(waiter).transpose()).map(Some),
            Self::Test | Self::Look => attempt(&mut Waiter { waker: None, drives: true }),
        }
    }

    /// The same for a call that any of `count` requests can satisfy, which makes progress only if none does yet.
    #[inline(always)]
    fn run_among(
        self,
        count: usize,
        mut attempt: impl FnMut(&mut Requests, &mut Waiter) -> Result<Option<()>>,
    ) -> Result<Option<()>> {
        self.run(|requests, waiter| {
            let found = count > 1 && attempt(requests, &mut Waiter { drives: false, ..*waiter })?.is_some();
            if found { Ok(Some(())) } else { attempt(requests, waiter) }
        })
    }
}

impl Requests {
    /// Looks at a request. Unless the manner leaves it, a complete one is freed or made inactive.
    #[inline(always)]
    fn complete(&mut self, manner: Manner, place: Handles, waiter: &mut Waiter) -> Result<Outcome> {
        let handle = place.get()?;
        if handle == Handle::NULL {
            return Ok(Outcome::Inactive);
        }
        let request = self.table.get(handle)?;
        let completion = match &mut request.operation {
            None => return Ok(Outcome::Inactive),
            Some(operation) if manner == Manner::Look => operation.advance(waiter).cloned(),
            Some(operation) => operation.completion(waiter),
        };
        let Some(mut completion) = completion else { return Ok(Outcome::Pending) };
        completion.error = completion.error.map(|error| error.on(&request.comm));
        match (manner, &request.plan) {
            (Manner::Look, _) => {}
            (_, Some(_)) => request.operation = None,
            (_, None) => {
                self.table.discard(handle)?;
                place.set(Handle::NULL)?;
            }
        }
        Ok(Outcome::Complete(completion))
    }
}

fn report_empty(status: Pointer<Status>) -> Result<()> {
    status.offer_error(SUCCESS);
    Completion::EMPTY.report(status)
}

/// Gathers the errors of a call that reports on several requests. Their statuses carry codes only if one has failed.
struct Failures {
    statuses: Pointer<Status>,
    reported: usize,
    first: Option<Error>,
}

impl Failures {
    fn new(statuses: Pointer<Status>) -> Self {
        Self { statuses, reported: 0, first: None }
    }

    /// Has `report` fill in the next status, for the request at `index`.
    #[inline(always)]
    fn next(&mut self, index: usize, report: impl FnOnce(Pointer<Status>) -> Result<()>) {
        let status = self.statuses.at(self.reported);
        match report(status) {
            Ok(()) if self.first.is_none() => {}
            Ok(()) => status.offer_error(SUCCESS),
            Err(error) => {
                status.offer_error(error.code());
                if self.first.is_none() {
                    (0..self.reported).for_each(|earlier| self.statuses.at(earlier).offer_error(SUCCESS));
                    self.first = Some(error.in_status(index));
                }
            }
        }
        self.reported += 1;
    }

    fn into_result(self) -> Result<()> {
        self.first.map_or(Ok(()), Err)
    }
}

/// Completes the first request that can be. `index` is undefined if there is none.
#[inline]
fn any(
    manner: Manner,
    (count, handles): (c_int, Handles),
    [index, flag]: [Pointer<c_int>; 2],
    status: Pointer<Status>,
) -> Result<()> {
    let count = arguments::count(count)?;
    index.offer(UNDEFINED);
    flag.offer(0);
    let attempt = |requests: &mut Requests, waiter: &mut Waiter| {
        let mut pending = false;
        for at in 0..count {
            match requests.complete(manner, handles.at(at), waiter)? {
                Outcome::Complete(completion) => {
                    index.offer(at as c_int);
                    flag.offer(1);
                    return completion.report(status).map(Some);
                }
                Outcome::Pending => pending = true,
                Outcome::Inactive => {}
            }
        }
        if pending {
            return Ok(None);
        }
        flag.offer(1);
        report_empty(status).map(Some)
    };
    manner.run_among(count, attempt).map(drop)
}

/// Completes every request that can be.
fn some(
    manner: Manner,
    (count, handles): (c_int, Handles),
    [completed, indices]: [Pointer<c_int>; 2],
    statuses: Pointer<Status>,
) -> Result<()> {
    let (count, mut failures) = (arguments::count(count)?, Failures::new(statuses));
    completed.set(0)?;
    ensure!(count == 0 || !indices.is_null(), ARG, "the array of indices is null");
    manner.run_among(count, |requests, waiter| {
        let mut pending = false;
        for at in 0..count {
            match requests.complete(manner, handles.at(at), waiter)? {
                Outcome::Complete(completion) => {
                    indices.at(failures.reported).set(at as c_int)?;
                    failures.next(at, |status| completion.report(status));
                    completed.set_number(failures.reported)?;
                }
                Outcome::Pending => pending = true,
                Outcome::Inactive => {}
            }
        }
        match (failures.reported, pending) {
            (0, true) => Ok(None),
            (0, false) => completed.set(UNDEFINED).map(Some),
            _ => Ok(Some(())),
        }
    })?;
    failures.into_result()
}

/// Completes all the requests or, unless this is a wait, none. A wait ends early once one has failed.
#[inline]
fn all(manner: Manner, count: c_int, handles: Handles, flag: Pointer<c_int>, statuses: Pointer<Status>) -> Result<()> {
    let (count, mut failures) = (arguments::count(count)?, Failures::new(statuses));
    let done = manner.run(|requests, waiter| {
        if manner != Manner::Wait {
            for at in 0..count {
                if matches!(requests.complete(Manner::Look, handles.at(at), waiter)?, Outcome::Pending) {
                    return Ok(None);
                }
            }
        }
        for at in failures.reported..count {
            match requests.complete(manner, handles.at(at), waiter)? {
                Outcome::Pending if failures.first.is_none() => return Ok(None),
                Outcome::Pending => failures.next(at, |_| Err(error!(PENDING, "an earlier request failed"))),
                Outcome::Inactive => failures.next(at, report_empty),
                Outcome::Complete(completion) => failures.next(at, |status| completion.report(status)),
            }
        }
        Ok(Some(()))
    })?;
    flag.offer(done.is_some().into());
    failures.into_result()
}

const NONE: Pointer<c_int> = Pointer::NULL;

export!(
    fn Wait(request: Handles, status: Pointer<Status>) {
        any(Manner::Wait, (1, request), [NONE, NONE], status)
    }

    fn Test(request: Handles, flag: Pointer<c_int>, status: Pointer<Status>) {
        any(Manner::Test, (1, request), [NONE, flag.required()?], status)
    }

    fn Request_get_status(request: Handle<Request>, flag: Pointer<c_int>, status: Pointer<Status>) {
        Pointer::lend(request, |request| any(Manner::Look, (1, request), [NONE, flag.required()?], status))
    }

    fn Waitany(count: c_int, requests: Handles, index: Pointer<c_int>, status: Pointer<Status>) {
        any(Manner::Wait, (count, requests), [index.required()?, NONE], status)
    }

    fn Waitall(count: c_int, requests: Handles, statuses: Pointer<Status>) {
        all(Manner::Wait, count, requests, NONE, statuses)
    }
);

macro_rules! tests {
    ($($manner:ident: $any:ident $all:ident;)*) => {
        export!($(
            fn $any(count: c_int, requests: Handles, at: Pointer<c_int>, flag: Pointer<c_int>, status: Pointer<Status>) {
                any(Manner::$manner, (count, requests), [at.required()?, flag.required()?], status)
            }

            fn $all(count: c_int, requests: Handles, flag: Pointer<c_int>, statuses: Pointer<Status>) {
                all(Manner::$manner, count, requests, flag.required()?, statuses)
            }
        )*);
    };
}

tests! {
    Test: Testany Testall;
    Look: Request_get_status_any Request_get_status_all;
}

macro_rules! some {
    ($($manner:ident: $name:ident),*) => {
        export!($(
            fn $name(count: c_int, requests: Handles, done: Pointer<c_int>, at: Pointer<c_int>, statuses: Pointer<Status>) {
                some(Manner::$manner, (count, requests), [done, at], statuses)
            }
        )*);
    };
}

some!(Wait: Waitsome, Test: Testsome, Look: Request_get_status_some);
