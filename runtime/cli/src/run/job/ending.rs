//! Ending a job whose ranks will not end by themselves, and passing signals on.

use std::time::Duration;

use libc::{SIGCONT, SIGINT, SIGSTOP, SIGTERM, SIGTSTP};
use rustix::process::{Signal, getpid, kill_process};
use tokio::time::Instant;

use super::{Host, Job};
use crate::run::connection::Connection;
use crate::run::signals;
use crate::run::wire::Order;

/// After a failure, how long the other ranks have to end by themselves, and then to obey SIGTERM.
const BEFORE_TERMINATE: Duration = Duration::from_millis(500);
const BEFORE_KILL: Duration = Duration::from_millis(750);
/// How long an agent has to confirm that its ranks are dead.
pub const BEFORE_ABANDON: Duration = Duration::from_secs(2);

/// The steps by which a job is ended, each harsher than the last.
#[derive(Clone, Copy)]
pub enum Step {
    Terminate,
    Kill,
    Abandon,
}

impl Job {
    pub(super) fn end_after_failure(&mut self) {
        self.schedule(Step::Terminate, BEFORE_TERMINATE);
    }

    /// Only ranks that were given up on are left, and their agents may never answer.
    pub(super) fn end_without_the_expelled(&mut self) {
        self.schedule(Step::Kill, BEFORE_KILL);
    }

    pub(super) async fn signalled(&mut self, number: i32) {
        if number == SIGTSTP {
            self.signal_ranks(SIGSTOP);
            tokio::task::yield_now().await;
            _ = kill_process(getpid(), Signal::STOP);
            self.signal_ranks(SIGCONT);
        } else if number == SIGINT && self.next_step.is_some() {
            self.take(Step::Kill);
        } else {
            self.signal_ranks(number);
            if signals::ENDING.contains(&number) && self.next_step.is_none() {
                self.interrupted = Some(number);
                self.schedule(Step::Kill, self.grace);
                self.abandon(|host| !host.ready);
            }
        }
    }

    /// Begins to end the job, unless that has begun.
    fn schedule(&mut self, step: Step, delay: Duration) {
        self.next_step.get_or_insert((Instant::now() + delay, step));
    }

    pub(super) fn take_next_step(&mut self) {
        if let Some((_, step)) = self.next_step {
            self.take(step);
        }
    }

    pub(super) fn take(&mut self, step: Step) {
        self.next_step = None;
        self.abandon(|host| !host.ready);
        match step {
            Step::Terminate => {
                self.signal_ranks(SIGTERM);
                self.schedule(Step::Kill, BEFORE_KILL);
            }
            Step::Kill => {
                self.agents().for_each(|agent| agent.send(Order::Kill));
                self.schedule(Step::Abandon, BEFORE_ABANDON);
            }
            Step::Abandon => {
                self.close_inquest();
                self.abandon(|_| true);
            }
        }
    }

    fn abandon(&mut self, which: impl Fn(&Host) -> bool) {
        for host in 0..self.hosts.len() {
            if which(&self.hosts[host]) {
                self.lose(host, "its host did not answer in time");
            }
        }
    }

    fn signal_ranks(&self, number: i32) {
        self.agents().for_each(|agent| agent.send(Order::Signal(number)));
    }

    fn agents(&self) -> impl Iterator<Item = &Connection> {
        self.hosts.iter().filter_map(|host| host.connection.as_ref())
    }
}
