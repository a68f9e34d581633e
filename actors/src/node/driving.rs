//! What a node's driver calls: a waiting task, the standby, or a simulator.

use std::mem;
use std::os::fd::BorrowedFd;
use std::task::Waker;

use smallvec::SmallVec;
use twinrail_transports::Sweep;

use super::{Flush, Id, Node, Notice, Outcome, RequestId, Requests, Resident, RoutineId, Tick};
use crate::Time;
use crate::endpoint::Endpoint;
use crate::supervisor::VfragSupervisor;
use crate::transport::{self, Transport};

/// Who waits for a time. These actors never stop, so the index of a slot names them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Alarm {
    Endpoint(u32),
    Supervisor(u32),
    Transport(u32),
    Sleeper(RequestId),
}

impl From<Id<Endpoint>> for Alarm {
    fn from(id: Id<Endpoint>) -> Self {
        Self::Endpoint(id.index)
    }
}

impl From<Id<VfragSupervisor>> for Alarm {
    fn from(id: Id<VfragSupervisor>) -> Self {
        Self::Supervisor(id.index)
    }
}

impl From<Id<Transport>> for Alarm {
    fn from(id: Id<Transport>) -> Self {
        Self::Transport(id.index)
    }
}

/// Work that may run foreign code, and so waits until the node's lock is released.
#[derive(Debug)]
pub enum Deferred {
    /// Outcomes that nobody wants, with their buffers.
    Drop(Vec<Outcome>),
    /// What the node has to say to the job.
    Tell(Vec<Notice>),
    /// A task that can go on.
    Wake(Waker),
    /// A routine that can go on. No other is offered until [`Node::routine_paused`].
    Resume(RoutineId),
}

impl Node {
    /// Sends what bursts have left, polls the media and acts on what came. Returns whether anything came.
    #[inline]
    pub fn turn(&mut self, sweep: Sweep) -> bool {
        if self.fatal.is_some() {
            return false;
        }
        self.flush();
        self.time_has_passed();
        (self.turns, self.progressed) = (self.turns + 1, false);
        for index in 0..self.peers.transports.len() {
            self.tell(self.peers.transports[index], transport::Poll(sweep));
        }
        self.settle();
        self.progressed
    }

    /// Whether the tail of a burst waits for the next turn or [`Node::flush`].
    #[inline]
    pub fn is_holding(&self) -> bool {
        !self.holding.is_empty()
    }

    /// Sends what bursts have left.
    #[inline]
    pub fn flush(&mut self) {
        if self.is_holding() {
            self.time_has_passed();
            self.release_bursts();
            self.settle();
        }
    }

    pub(super) fn release_bursts(&mut self) {
        while let Some(endpoint) = self.holding.pop() {
            self.flush_endpoint(endpoint);
        }
    }

    /// Rings the alarms that are due at `now`.
    #[inline]
    pub fn expire(&mut self, now: Time) {
        if self.next_deadline() <= now {
            self.ring_alarms(now);
        }
    }

    fn ring_alarms(&mut self, now: Time) {
        self.now = Some(now);
        let due: SmallVec<[_; 8]> = self.alarms.iter().take_while(|(time, _)| *time <= now).copied().collect();
        for entry in due {
            if !self.alarms.remove(&entry) {
                continue;
            }
            match entry.1 {
                Alarm::Endpoint(index) => self.ring::<Endpoint>(index),
                Alarm::Supervisor(index) => self.ring::<VfragSupervisor>(index),
                Alarm::Transport(index) => self.ring::<Transport>(index),
                Alarm::Sleeper(request) => self.requests.complete(request, Outcome::Done),
            }
        }
        self.settle();
    }

    fn ring<A: Resident + super::Recover + actix::Handler<Tick>>(&mut self, index: u32) {
        let id = A::slots(self).id_at(index);
        if let Some(slot) = A::slots(self).get(id) {
            slot.alarm = Time::NEVER;
        }
        self.tell(id, Tick);
    }

    /// When [`Node::expire`] next has work.
    #[inline]
    pub fn next_deadline(&self) -> Time {
        self.alarms.first().map_or(Time::NEVER, |&(time, _)| time)
    }

    /// Arms the doorbells and names the descriptors to watch during a sleep. Returns `false` if there is work instead.
    pub fn park(&mut self, watch: &mut dyn FnMut(BorrowedFd<'_>)) -> bool {
        self.fatal.is_some() || self.residents.transports.idle_mut().all(|transport| transport.park(watch))
    }

    /// How many pending requests have a task that would run the node if woken.
    #[inline]
    pub fn waiters(&self) -> usize {
        self.requests.waiters()
    }

    /// Wakes one of those tasks.
    pub fn wake_a_waiter(&mut self) {
        self.requests.wake_a_waiter();
    }

    /// Whether [`Node::next_deferred`] has anything.
    #[inline]
    pub fn has_deferred(&self) -> bool {
        let Requests { due, garbage, resumable, running, .. } = &self.requests;
        !(due.is_empty() && garbage.is_empty() && self.peers.notices.is_empty())
            || !resumable.is_empty() && running.is_none()
    }

    /// The next thing that the driver must do without the node's lock.
    #[inline]
    pub fn next_deferred(&mut self) -> Option<Deferred> {
        let Requests { due, garbage, resumable, running, .. } = &mut self.requests;
        if !garbage.is_empty() {
            Some(Deferred::Drop(mem::take(garbage)))
        } else if !self.peers.notices.is_empty() {
            Some(Deferred::Tell(mem::take(&mut self.peers.notices)))
        } else if let Some(waker) = due.pop_front() {
            Some(Deferred::Wake(waker))
        } else if running.is_none() {
            *running = resumable.pop_front();
            running.map(Deferred::Resume)
        } else {
            None
        }
    }

    /// Has a routine offered as [`Deferred::Resume`].
    #[inline]
    pub fn resume(&mut self, routine: RoutineId) {
        self.requests.resume(routine);
    }

    /// The routine that was resumed has ended, or waits.
    #[inline]
    pub fn routine_paused(&mut self) {
        self.requests.running = None;
    }

    /// Has the actor told `Tick` at `time`, or earlier if it asked for that before.
    #[inline]
    pub(crate) fn wake_at<A: Resident>(&mut self, id: Id<A>, time: Time)
    where
        Alarm: From<Id<A>>,
    {
        if let Some(slot) = A::slots(self).get(id).filter(|slot| time < slot.alarm) {
            let old = mem::replace(&mut slot.alarm, time);
            self.alarms.remove(&(old, id.into()));
            self.alarms.insert((time, id.into()));
        }
    }

    /// Marks the actor as in line for a `Flush`, and returns whether it was not.
    #[inline]
    fn set_flush_due<A: Resident>(&mut self, id: Id<A>, due: bool) -> bool {
        A::slots(self).get(id).is_some_and(|slot| mem::replace(&mut slot.flush_due, due) != due)
    }

    /// Has the Endpoint told `Flush` once the mailboxes are empty.
    #[inline]
    pub(crate) fn flush_endpoint(&mut self, id: Id<Endpoint>) {
        if self.set_flush_due(id, true) {
            self.due_endpoints.push_back(id);
        }
    }

    /// Has the Transport told `Flush` once the Endpoints have been.
    #[inline]
    pub(crate) fn flush_transport(&mut self, id: Id<Transport>) {
        if self.set_flush_due(id, true) {
            self.due_transports.push(id);
        }
    }

    /// Has the Endpoint told `Flush` at the next wait.
    pub(crate) fn flush_at_next_wait(&mut self, id: Id<Endpoint>) {
        self.holding.push(id);
    }

    /// Runs the actors until none has anything left to do.
    #[inline]
    pub(super) fn settle(&mut self) {
        if !(self.ready.is_empty() && self.due_endpoints.is_empty() && self.due_transports.is_empty()) || self.closed {
            self.run_until_quiet();
        }
    }

    fn run_until_quiet(&mut self) {
        loop {
            self.open_all_mail();
            if self.fatal.is_some() {
                break;
            } else if let Some(endpoint) = self.due_endpoints.pop_front() {
                self.set_flush_due(endpoint, false);
                self.tell(endpoint, Flush);
            } else if let Some(transport) = self.due_transports.pop() {
                self.set_flush_due(transport, false);
                self.tell(transport, Flush);
            } else {
                break;
            }
        }
        if self.closed {
            self.wind_down();
        }
    }
}
