//! Running the node while a request waits.
//!
//! Of all waiting requests, the one polled last holds the *baton*: it runs the node, and the others sleep until they
//! complete or the baton is passed to them.

use std::mem;
use std::sync::atomic::Ordering;
use std::task::Waker;
use std::thread;

use twinrail_actors::{Clock, RequestId, Time};
use twinrail_transports::Sweep;

use super::pacing::Pause;
use super::{Driver, Entered, Lease, Mode, Role, State};

/// The turns that may bring something, though not the awaited thing, before the executor gets its thread back.
const FRUITFUL_TURNS: u32 = 32;
/// The times that a waiter gives its core up before the executor gets its thread back. After a switch the processor
/// has forgotten the way through the program's futures, and going out and in again takes as long as the switch.
const YIELDS: u32 = 4;
/// A waiter that will be polled again needs no waker. It leaves one after this many polls, so that reports show it.
const UNLISTED_SPINS: u8 = 16;
/// Awaiting a send flushes it, but after this many in a row the program is streaming and the sends may share packets.
const FLUSHED_SENDS: u32 = 8;

impl Entered<'_> {
    /// Returns whether the request has completed, and the node is then still locked. `spins` is the request's own count
    /// of how often in a row it has asked to be polled again.
    #[inline(always)]
    pub(super) fn poll(&mut self, id: RequestId, role: Role, spins: &mut u8, waker: &Waker) -> bool {
        if role == Role::Routine && !self.is_done(id) {
            self.wait_in_routine(id);
            return false;
        }
        let done = self.is_done(id) || self.drive(id, role, spins, waker);
        if done {
            self.state().end_wait(id);
        }
        done
    }

    #[inline(never)]
    fn drive(&mut self, id: RequestId, role: Role, spins: &mut u8, waker: &Waker) -> bool {
        if role == Role::Active {
            self.note_awaited(id);
        }
        let spun = mem::take(spins);
        let overtaken = spun > 0 && self.state().baton.is_some_and(|holder| holder != id);
        if role == Role::Passive || overtaken || matches!(self.driver.mode, Mode::Manual) {
            self.wait(id, waker, role == Role::Active);
            return false;
        }
        self.state().baton = Some(id);
        if spun >= UNLISTED_SPINS {
            self.wait(id, waker, true);
        }
        let (mut turns, mut yields) = (0, 0);
        while turns < FRUITFUL_TURNS && yields <= YIELDS {
            let fruitful = self.burst(id);
            if self.has_deferred() && !self.is_done(id) {
                // A collective takes its next step here.
                self.catch_up();
            }
            if self.is_done(id) {
                return true;
            }
            if fruitful {
                turns += 1;
                continue;
            }
            match self.pause(id, waker) {
                Pause::None => break,
                Pause::Yield if self.is_done(id) => return true,
                Pause::Yield => yields += 1,
                Pause::Sleep => return false,
            }
        }
        *spins = spun.saturating_add(1);
        self.unlock();
        waker.wake_by_ref();
        false
    }

    /// Takes turns until something comes, for as long as nobody else needs the thread or the node.
    #[inline]
    fn burst(&mut self, id: RequestId) -> bool {
        let (driver, State { node, spin, .. }) = (self.driver, self.state());
        if matches!(driver.mode, Mode::Task { .. }) {
            return spin.turn(node);
        }
        let alone = node.waiters() <= usize::from(node.is_awaited(id));
        for _ in 0..if alone { spin.burst() } else { 1 } {
            if spin.turn(node) {
                return true;
            }
            if driver.contenders.load(Ordering::Relaxed) > 0 {
                break;
            }
        }
        false
    }

    /// Nothing has come. Returns what the waiter has done about that; after [`Pause::Sleep`] it will be woken.
    fn pause(&mut self, id: RequestId, waker: &Waker) -> Pause {
        let (driver, state) = (self.driver, self.state());
        if let Mode::Task { inboxes, .. } = &driver.mode {
            self.wait(id, waker, true);
            self.unlock();
            driver.waiter.register(waker);
            return if inboxes.has_mail(driver.rank as u32) { Pause::None } else { Pause::Sleep };
        }
        let now = Clock::Real.now();
        match state.spin.pause(driver.settings.spin, now) {
            Pause::None if driver.contenders.load(Ordering::Relaxed) == 0 => Pause::None,
            Pause::None | Pause::Yield => {
                self.offer_core(now);
                Pause::Yield
            }
            Pause::Sleep => self.fall_asleep(id, waker),
        }
    }

    fn fall_asleep(&mut self, id: RequestId, waker: &Waker) -> Pause {
        let driver = self.driver;
        if matches!(driver.mode, Mode::Thread) {
            self.unlocked(|| driver.waiter.register(waker));
        }
        if self.is_done(id) || !driver.park(self) {
            self.turn(Sweep::All);
            return Pause::None;
        }
        self.wait(id, waker, true);
        self.state().lease = Lease::Released;
        driver.enrol();
        Pause::Sleep
    }

    fn offer_core(&mut self, now: Time) {
        self.state().yielding += 1;
        self.unlocked(thread::yield_now);
        let state = self.state();
        state.yielding -= 1;
        state.spin.yielded(now);
    }
}

impl Driver {
    /// Runs the node once unless the request has completed, and returns whether it has.
    pub(super) fn test(&self, id: RequestId) -> bool {
        if self.enter(Role::Active).is_done(id) {
            return true;
        }
        self.progress();
        let mut state = self.lock();
        let done = state.is_done(id);
        if !done {
            state.note_tested(id);
        }
        done
    }

    /// Runs the node once, for a program that polls instead of waiting.
    pub fn progress(&self) {
        if matches!(self.mode, Mode::Manual) {
            return crate::simulation::forbid_spinning();
        }
        let mut entered = self.enter(Role::Active);
        let State { node, spin, .. } = entered.state();
        if !spin.turn(node) && self.mode.polls() {
            let now = Clock::Real.now();
            if spin.pause(std::time::Duration::MAX, now) == Pause::Yield {
                entered.offer_core(now);
            }
        }
    }

    /// The program will not call for a while, so the standby need not wait for its lease to lapse.
    pub fn hand_over(&self) {
        let mut entered = self.enter(Role::Passive);
        if self.mode.polls() {
            self.park(&mut entered);
            entered.state().lease = Lease::Released;
            self.enrol();
        }
    }

    #[inline(never)]
    pub(super) fn abandon(&self, id: RequestId, role: Role) {
        let mut entered = self.enter(role);
        entered.abandon(id);
        entered.state().pass_baton(id);
    }
}

impl State {
    #[inline(always)]
    fn end_wait(&mut self, id: RequestId) {
        self.pass_baton(id);
        self.spin.refresh();
        if self.node.is_holding() && self.spin.flushes < FLUSHED_SENDS {
            self.spin.flushes += 1;
            self.node.flush();
        }
    }

    #[inline(always)]
    fn pass_baton(&mut self, from: RequestId) {
        if self.baton.take_if(|holder| *holder == from).is_some() && self.node.waiters() > 0 {
            self.node.wake_a_waiter();
        }
    }
}
