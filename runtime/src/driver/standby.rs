//! The standby: one actix-rt arbiter per process, which runs the nodes that nobody else does.
//!
//! It wakes for three things: a tick, while any lease exists; a parked node's deadline; and a parked node's descriptor.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::{Arc, LazyLock, Weak, mpsc};
use std::time::Duration;
use std::{io, mem, thread};

use actix_rt::System;
use parking_lot::Mutex;
use polling::{Event, Events};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use twinrail_actors::{Clock, ErrorKind, Node, Time};
use twinrail_transports::Sweep;

use super::alarm::Alarm;
use super::pacing::ranks_to_a_core;
use super::{Driver, Entered, Lease, Mode};

pub(super) const TICK: Duration = Duration::from_millis(1);
/// How long it keeps polling a process's node after something came, since more of a transfer usually follows.
const LINGER: Duration = Duration::from_micros(10);
/// How long it serves one node before it looks after its other duties.
const SHIFT: Duration = Duration::from_millis(1);

static STANDBY: LazyLock<Standby> = LazyLock::new(|| {
    let (started, runtime) = mpsc::channel();
    let body = move || {
        let system = System::new();
        _ = started.send(system.runtime().tokio_runtime().handle().clone());
        system.block_on(Standby::get().alarm.listen(|| Standby::get().ring())).expect("the standby can wait");
    };
    thread::Builder::new().name("twinrail-standby".into()).spawn(body).expect("the standby's thread starts");
    Standby {
        runtime: runtime.recv().expect("the standby's runtime starts"),
        duties: Mutex::new(Duties {
            roster: Vec::new(),
            spare_roster: Vec::new(),
            tick_at: Time::NEVER,
            deadlines: BTreeMap::new(),
            alarm_at: Time::NEVER,
        }),
        alarm: Alarm::new().expect("the standby gets a timer"),
        tick: TICK * ranks_to_a_core().unwrap_or(1),
    }
});

pub(crate) struct Standby {
    /// Spawns on the arbiter's thread. The arbiter's own handle needs the caller's thread-local storage, which is gone
    /// by the time that a C program's `atexit` function finalizes.
    pub runtime: tokio::runtime::Handle,
    duties: Mutex<Duties>,
    alarm: Alarm,
    /// Longer on a crowded host, where a waiting rank that has only lost its core must not lose its lease too.
    tick: Duration,
}

struct Duties {
    /// The nodes to visit at the next tick, each with the time for which its waiter has put that off, and when it is.
    roster: Vec<(Weak<Driver>, Time)>,
    tick_at: Time,
    /// Empty. It trades places with the roster, so that a tick allocates nothing.
    spare_roster: Vec<(Weak<Driver>, Time)>,
    /// The key's second part only makes it unique.
    deadlines: BTreeMap<(Time, usize), Weak<Driver>>,
    /// When the alarm is set to ring. While it rings, the start of time, since it is set again afterwards.
    alarm_at: Time,
}

impl Standby {
    pub fn get() -> &'static Self {
        &STANDBY
    }

    pub(super) fn enrol(&self, driver: Weak<Driver>) {
        let mut duties = self.duties.lock();
        duties.roster.push((driver, Time(0)));
        duties.tick_at = duties.tick_at.min(Clock::Real.now() + self.tick);
        self.advance_alarm(&mut duties);
    }

    /// A node is being run, and needs no tick until `time`. A tick takes a busy rank's core for several microseconds, so
    /// it waits if every leased node says so.
    pub(super) fn put_off_tick(&self, driver: &Weak<Driver>, time: Time) {
        let Some(mut duties) = self.duties.try_lock().filter(|duties| duties.alarm_at > Time(0)) else { return };
        duties.roster.iter_mut().filter(|(other, _)| other.ptr_eq(driver)).for_each(|(_, until)| *until = time);
        if let Some(earliest) = duties.roster.iter().map(|&(_, until)| until).min().filter(|&it| it > duties.tick_at) {
            duties.tick_at = earliest;
            self.set_alarm(&mut duties);
        }
    }

    fn publish(&self, driver: &Driver, deadline: Time, instead_of: Time) {
        let (key, mut duties) = (driver.me.as_ptr().addr(), self.duties.lock());
        duties.deadlines.remove(&(instead_of, key));
        if deadline != Time::NEVER {
            duties.deadlines.insert((deadline, key), driver.me.clone());
            self.advance_alarm(&mut duties);
        }
    }

    fn advance_alarm(&self, duties: &mut Duties) {
        if duties.next() < duties.alarm_at {
            self.set_alarm(duties);
        }
    }

    fn set_alarm(&self, duties: &mut Duties) {
        duties.alarm_at = duties.next();
        self.alarm.set((duties.alarm_at != Time::NEVER).then(|| duties.alarm_at - Clock::Real.now()));
    }

    fn ring(&self) {
        let (now, tick_at) = (Clock::Real.now(), {
            let mut duties = self.duties.lock();
            duties.alarm_at = Time(0);
            duties.tick_at
        });
        if tick_at <= now {
            self.tick();
        }
        while let Some(driver) = self.next_due(now) {
            driver.upgrade().inspect(|driver| _ = driver.serve_unless_leased());
        }
        self.set_alarm(&mut self.duties.lock());
    }

    fn next_due(&self, now: Time) -> Option<Weak<Driver>> {
        self.duties.lock().deadlines.first_entry().filter(|entry| entry.key().0 <= now).map(|entry| entry.remove())
    }

    /// Ages every lease, and takes over the nodes whose leases have lapsed.
    fn tick(&self) {
        let mut roster = {
            let Duties { roster, spare_roster, .. } = &mut *self.duties.lock();
            mem::replace(roster, mem::take(spare_roster))
        };
        roster.retain(|(driver, _)| {
            let Some(driver) = driver.upgrade() else { return false };
            let Some(mut state) = driver.state.try_lock() else { return true };
            if state.yielding > 0 || !state.lease.lapse() {
                return true;
            }
            driver.enrolment.leave();
            driver.serve(Entered { driver: &driver, state: Some(state) });
            false
        });
        let mut duties = self.duties.lock();
        duties.roster.append(&mut roster);
        duties.spare_roster = roster;
        duties.tick_at = if duties.roster.is_empty() { Time::NEVER } else { Clock::Real.now() + self.tick };
    }
}

impl Duties {
    fn next(&self) -> Time {
        self.deadlines.keys().next().map_or(self.tick_at, |&(time, _)| time.min(self.tick_at))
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
        let linger = if self.mode.polls() { LINGER } else { Duration::ZERO };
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
            entered.unlocked(|| {});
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
