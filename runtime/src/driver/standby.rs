//! The standby: one actix-rt arbiter per process, which runs the nodes that nobody else does.
//!
//! It wakes for three things: a tick, while any lease exists; a parked node's deadline; and a parked node's descriptor.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::{Arc, LazyLock, Weak, mpsc};
use std::time::Duration;
use std::{io, mem, thread};

use actix_rt::{Arbiter, ArbiterHandle, System};
use parking_lot::Mutex;
use polling::{Event, Events};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::Notify;
use twinrail_actors::{Clock, ErrorKind, Node, Time};
use twinrail_transports::Sweep;

use super::{Driver, Entered, Lease, Mode};

const TICK: Duration = Duration::from_millis(1);
/// How long it keeps polling a process's node after something came, since more of a transfer usually follows.
const LINGER: Duration = Duration::from_micros(10);
/// How long it serves one node before it looks after its other duties.
const SHIFT: Duration = Duration::from_millis(1);

static STANDBY: LazyLock<Standby> = LazyLock::new(|| {
    let (started, arbiter) = mpsc::channel();
    let body = move || {
        let system = System::new();
        _ = started.send(Arbiter::current());
        system.block_on(async { Standby::get().keep_watch().await })
    };
    thread::Builder::new().name("twinrail-standby".into()).spawn(body).expect("the standby thread starts");
    Standby {
        arbiter: arbiter.recv().expect("the standby's runtime starts"),
        duties: Mutex::default(),
        alert: Notify::new(),
    }
});

pub(crate) struct Standby {
    pub arbiter: ArbiterHandle,
    duties: Mutex<Duties>,
    alert: Notify,
}

#[derive(Default)]
struct Duties {
    /// The nodes to visit at the next tick, and when that is.
    roster: Vec<Weak<Driver>>,
    tick_at: Option<Time>,
    /// The key's second part only makes it unique.
    deadlines: BTreeMap<(Time, usize), Weak<Driver>>,
}

impl Standby {
    pub fn get() -> &'static Self {
        &STANDBY
    }

    pub(super) fn enrol(&self, driver: Weak<Driver>) {
        let mut duties = self.duties.lock();
        duties.roster.push(driver);
        if duties.tick_at.is_none() {
            duties.tick_at = Some(Clock::Real.now() + TICK);
            self.alert.notify_one();
        }
    }

    fn publish(&self, driver: &Driver, deadline: Time, instead_of: Time) {
        let (key, mut duties) = (driver.me.as_ptr().addr(), self.duties.lock());
        duties.deadlines.remove(&(instead_of, key));
        if deadline != Time::NEVER {
            duties.deadlines.insert((deadline, key), driver.me.clone());
            self.alert.notify_one();
        }
    }

    async fn keep_watch(&self) {
        loop {
            let now = Clock::Real.now();
            if self.duties.lock().tick_at.is_some_and(|time| time <= now + TICK / 2) {
                self.tick();
            }
            while let Some(driver) = self.next_due(now) {
                driver.upgrade().inspect(|driver| _ = driver.serve_unless_leased());
            }
            let next = {
                let duties = self.duties.lock();
                duties.deadlines.keys().next().map(|&(time, _)| time).into_iter().chain(duties.tick_at).min()
            };
            match next {
                // The runtime rounds a sleep up to its next millisecond.
                Some(time) => {
                    let span = (time - Clock::Real.now()).saturating_sub(TICK / 2).max(Duration::from_micros(1));
                    _ = tokio::time::timeout(span, self.alert.notified()).await;
                }
                None => self.alert.notified().await,
            }
        }
    }

    fn next_due(&self, now: Time) -> Option<Weak<Driver>> {
        self.duties.lock().deadlines.first_entry().filter(|entry| entry.key().0 <= now).map(|entry| entry.remove())
    }

    /// Ages every lease, and takes over the nodes whose leases have lapsed.
    fn tick(&self) {
        let mut roster = mem::take(&mut self.duties.lock().roster);
        roster.retain(|driver| {
            let Some(driver) = driver.upgrade() else { return false };
            let Some(mut state) = driver.state.try_lock() else { return true };
            if !state.lease.lapse() {
                return true;
            }
            driver.enrolment.leave();
            driver.serve(Entered { driver: &driver, state: Some(state) });
            false
        });
        let mut duties = self.duties.lock();
        duties.roster.append(&mut roster);
        duties.tick_at = (!duties.roster.is_empty()).then(|| Clock::Real.now() + TICK);
    }
}

impl Driver {
    /// Serves the node whenever one of its descriptors is readable. It runs on the standby, until it is dropped.
    pub async fn watch_descriptors(self: Arc<Self>) -> io::Result<()> {
        let Mode::Process(poller) = &self.mode else { return Ok(()) };
        // SAFETY: the descriptor is borrowed from the poller, which therefore outlives the registration.
        let readiness = unsafe { AsyncFd::register_with_interest(poller.as_fd(), Interest::READABLE) }?;
        let mut events = Events::new();
        loop {
            readiness.readable().await?.clear_ready();
            events.clear();
            poller.wait(&mut events, Some(Duration::ZERO))?;
            while self.serve_unless_leased() {
                tokio::task::yield_now().await;
            }
        }
    }

    /// A leased node is on the roster, so it needs nothing now. Returns whether there is more to do.
    pub fn serve_unless_leased(&self) -> bool {
        let mut entered = self.lock();
        if entered.state().lease == Lease::Fresh {
            return false;
        }
        self.serve(entered)
    }

    /// Runs the node until it has nothing to do or the program takes it back. Returns `true` if time ran out first.
    fn serve<'a>(&'a self, mut entered: Entered<'a>) -> bool {
        let linger = if matches!(self.mode, Mode::Process(_)) { LINGER } else { Duration::ZERO };
        let (start, mut busy_until, mut sweep) = (Clock::Real.now(), Time::default(), Sweep::All);
        entered.state().lease = Lease::Serving;
        loop {
            let progressed = entered.turn(mem::replace(&mut sweep, Sweep::Quiet));
            let now = Clock::Real.now();
            entered.expire(now);
            if progressed || entered.has_deferred() {
                busy_until = now + linger;
            } else if busy_until <= now {
                let state = entered.state();
                if self.park(&mut state.node) {
                    state.lease = Lease::Idle;
                    let deadline = state.node.next_deadline();
                    let known = mem::replace(&mut state.published, deadline);
                    if deadline != known || deadline <= now {
                        Standby::get().publish(self, deadline, known);
                    }
                    return false;
                }
                sweep = Sweep::All;
            }
            if now - start > SHIFT {
                // Armed doorbells ring at once, and the roster covers a node that has none.
                let state = entered.state();
                self.park(&mut state.node);
                state.lease = Lease::Released;
                self.enrol();
                return true;
            }
            drop(entered);
            entered = self.lock();
            if entered.state().lease != Lease::Serving {
                return false;
            }
        }
    }

    /// Arms the node's doorbells. Returns `false` if it has work instead.
    pub(super) fn park(&self, node: &mut Node) -> bool {
        let Mode::Process(poller) = &self.mode else { return node.park(&mut |_| {}) };
        let mut trouble = None;
        let parked = node.park(&mut |descriptor| {
            let armed = poller.modify(descriptor.as_fd(), Event::readable(0)).or_else(|_| {
                // SAFETY: the kernel forgets a descriptor when it is closed, and an event only prompts a look at the
                // node, so nothing relies on the descriptor still being the one that was added.
                unsafe { poller.add(descriptor.as_raw_fd(), Event::readable(0)) }
            });
            trouble = trouble.take().or(armed.err());
        });
        if let Some(error) = trouble {
            node.fail(ErrorKind::Broken(format!("cannot wait for messages: {error}").into()));
        }
        parked
    }
}
