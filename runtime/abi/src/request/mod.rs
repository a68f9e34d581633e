//! Requests: operations that a program has started, or can start again and again.

mod completion;
mod operation;
mod status;

use std::ffi::c_int;

use parking_lot::Mutex;

pub use self::operation::Operation;
use self::operation::{Posted, Waiter};
pub use self::status::{Completion, Status};
use crate::arguments::{self, Pointer};
use crate::comm::Communicator;
use crate::environment;
use crate::error::{Class, Result};
use crate::handle::{Handle, Kind, Ref, Table};

/// Where an operation is started, so that it need not be moved afterwards.
pub type Place = Option<Operation>;

/// How a persistent request starts.
type Plan = dyn Fn(&Communicator, &mut Place) -> Result<()> + Send;

pub struct Request {
    /// Whose handler its error goes to.
    comm: Ref<Communicator>,
    /// `None` while a persistent request is inactive.
    operation: Place,
    plan: Option<Box<Plan>>,
}

impl Kind for Request {
    const NULL: usize = 0x180;
    const CLASS: Class = Class::REQUEST;
    const NAME: &str = "request";
}

struct Requests {
    table: Table<Request>,
    /// The requests that the program freed while they were active.
    freed: Vec<Request>,
    /// How many of those there may be before the complete ones are dropped.
    sweep_at: usize,
}

#[inline(always)]
fn with_requests<T>(action: impl FnOnce(&mut Requests) -> T) -> T {
    static REQUESTS: Mutex<Requests> = Mutex::new(Requests { table: Table::new(), freed: Vec::new(), sweep_at: 0 });
    let _lock = environment::calls_may_overlap().then(|| REQUESTS.lock());
    // SAFETY: either the lock is held or the program has promised not to call from two threads at once. The only code of
    // the program's that runs meanwhile is a reduction operator, which the standard forbids to use requests.
    action(unsafe { &mut *REQUESTS.data_ptr() })
}

impl Requests {
    /// Drops the freed requests that are complete, and gives the first of their errors, which no other call can.
    fn sweep(&mut self) -> Result<()> {
        let mut outcome = Ok(());
        self.freed.retain_mut(|Request { comm, operation, .. }| {
            let Some(operation) = operation else { return false };
            let Some(completion) = operation.completion(&mut Waiter { waker: None, drives: false }) else {
                return true;
            };
            if outcome.is_ok() {
                outcome = completion.into_result().map_err(|error| error.on(comm));
            }
            false
        });
        self.sweep_at = 2 * self.freed.len();
        outcome
    }
}

/// Gives the first error among the freed requests that are complete.
pub fn check_freed() -> Result<()> {
    with_requests(Requests::sweep)
}

/// Waits for the operation that `start` starts.
#[inline(always)]
pub fn wait(start: impl FnOnce(&mut Place) -> Result<()>) -> Result<Completion> {
    let mut place = None;
    start(&mut place)?;
    Ok(place.as_mut().map_or(Completion::EMPTY, Operation::wait))
}

/// Stores a request for the operation that `start` starts. The communicator is looked up where the request keeps it.
#[inline(always)]
pub fn start(
    comm: impl FnOnce() -> Result<Ref<Communicator>>,
    request: Pointer<Handle<Request>>,
    start: impl FnOnce(&Communicator, &mut Place) -> Result<()>,
) -> Result<()> {
    let request = request.required()?;
    with_requests(|Requests { table, .. }| {
        let (handle, new) = table.insert_with(|| Ok(Request { comm: comm()?, operation: None, plan: None }))?;
        match start(&new.comm, &mut new.operation) {
            Ok(()) => request.set(handle),
            Err(error) => table.discard(handle).and(Err(error)),
        }
    })
}

/// Stores a persistent request for the same.
pub fn persistent(
    comm: Ref<Communicator>,
    request: Pointer<Handle<Request>>,
    start: impl Fn(&Communicator, &mut Place) -> Result<()> + Send + 'static,
) -> Result<()> {
    let (request, inactive) = (request.required()?, Request { comm, operation: None, plan: Some(Box::new(start)) });
    request.set(with_requests(|requests| requests.table.insert(inactive))?)
}

/// How a call with a blocking and a non-blocking form ends.
#[derive(Clone, Copy)]
pub enum Ending {
    Wait(Pointer<Status>),
    Request(Pointer<Handle<Request>>),
}

impl Ending {
    pub const WAIT: Self = Self::Wait(Pointer::NULL);

    pub fn status(status: Pointer<Status>) -> Result<Self> {
        Ok(Self::Wait(status))
    }

    /// Checks, before the operation starts, that a request can be stored for it.
    pub fn request(request: Pointer<Handle<Request>>) -> Result<Self> {
        with_requests(|requests| requests.table.reserve())?;
        request.required().map(Self::Request)
    }

    pub fn of(self, comm: &Ref<Communicator>, mut operation: Operation) -> Result<()> {
        match self {
            Self::Wait(status) => operation.wait().report(status),
            Self::Request(request) => start(
                || Ok(comm.clone()),
                request,
                |_, place| {
                    *place = Some(operation);
                    Ok(())
                },
            ),
        }
    }

    /// Ends with a request of the runtime's, whose result goes to `finish`.
    #[inline(always)]
    pub fn after<T>(
        self,
        comm: &Ref<Communicator>,
        request: impl Posted<T>,
        finish: impl FnOnce(T) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        match self {
            Self::Wait(_) => finish(twinrail::block_on(request)?),
            Self::Request(_) => self.of(comm, Operation::then(request, finish)),
        }
    }
}

fn restart(handles: Pointer<Handle<Request>>, count: usize) -> Result<()> {
    with_requests(|requests| {
        handles.slice(count)?.iter().try_for_each(|&handle| {
            let Request { comm, operation, plan } = requests.table.get(handle)?;
            let started = match (plan, &operation) {
                (Some(plan), None) => plan(comm, operation),
                (Some(_), Some(_)) => Err(error!(REQUEST, "the request is already active")),
                (None, _) => Err(error!(REQUEST, "the request is not persistent")),
            };
            started.map_err(|error| error.on(comm))
        })
    })
}

export!(
    fn Start(request: Pointer<Handle<Request>>) {
        restart(request, 1)
    }

    fn Startall(count: c_int, requests: Pointer<Handle<Request>>) {
        restart(requests, arguments::count(count)?)
    }

    fn Cancel(request: Pointer<Handle<Request>>) {
        with_requests(|requests| {
            requests.table.get(request.get()?)?.operation.iter_mut().for_each(Operation::cancel);
            Ok(())
        })
    }

    fn Request_free(request: Pointer<Handle<Request>>) {
        with_requests(|requests| {
            requests.freed.push(requests.table.remove(request.get()?)?);
            request.set(Handle::NULL)?;
            if requests.freed.len() > requests.sweep_at { requests.sweep() } else { Ok(()) }
        })
    }
);
