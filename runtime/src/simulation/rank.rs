//! One simulated process: its node, its program, and what it has been told.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use futures::future::{BoxFuture, LocalBoxFuture};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use twinrail_actors::{Card, ErrorKind, Failure, Node, Notice, Time};
use twinrail_transports::Sweep;

use crate::Comm;
use crate::driver::{Driver, Mode, Overseer, Role};
use crate::stats::Stats;

/// The tests of requests that a rank may make without letting anything else run.
const MOST_SPINS: u32 = 10_000_000;

thread_local! {
    /// While a simulated rank's program runs: the time, and how often it has tested a request.
    static RUNNING: Cell<Option<(Time, u32)>> = const { Cell::new(None) };
}

/// The virtual time since the job began. Panics unless a simulated rank calls it.
pub fn now() -> Duration {
    RUNNING.get().expect("only a simulated rank has a virtual time").0 - Time(0)
}

/// Panics in a simulated rank, which would otherwise stop its whole simulation.
pub(crate) fn forbid_blocking() {
    assert!(RUNNING.get().is_none(), "a simulated rank cannot block its thread; await the request instead");
}

/// The same for a loop that tests a request and never awaits.
pub(crate) fn forbid_spinning() {
    if let Some((now, spins)) = RUNNING.get() {
        assert!(spins < MOST_SPINS, "time stands still until a simulated rank awaits; add a `sleep` to this loop");
        RUNNING.set(Some((now, spins + 1)));
    }
}

/// A rank's program. It gives the cause if it fails.
pub(super) type Life<'a> = LocalBoxFuture<'a, Option<String>>;

/// What a rank wants of the simulation.
pub(super) enum Signal {
    Woken,
    Notice(Notice),
    Abort(i32),
    Drained,
}

pub(super) type Signals = Arc<Mutex<VecDeque<(usize, Signal)>>>;

/// What the launcher or the kernel tells a rank.
pub(super) enum News {
    Card(u32, Card),
    Exited(Failure),
    Link { name: String, up: bool },
    Finished,
}

/// The rank's line to the simulation, and its program's waker.
struct Line {
    rank: usize,
    signals: Signals,
    woken: AtomicBool,
    finished: CancellationToken,
}

impl Line {
    fn signal(&self, signal: Signal) {
        self.signals.lock().push_back((self.rank, signal));
    }
}

impl Wake for Line {
    fn wake(self: Arc<Self>) {
        if !self.woken.swap(true, Relaxed) {
            self.signal(Signal::Woken);
        }
    }
}

impl Overseer for Line {
    fn notice(&self, notice: Notice) {
        self.signal(Signal::Notice(notice));
    }

    fn abort(&self, _: usize, code: i32) {
        self.signal(Signal::Abort(code));
    }

    fn finish(&self) -> BoxFuture<'_, Result<(), ErrorKind>> {
        Box::pin(async {
            self.signal(Signal::Drained);
            self.finished.cancelled().await;
            Ok(())
        })
    }
}

pub(super) struct Rank<'a> {
    driver: Arc<Driver>,
    life: Life<'a>,
    line: Arc<Line>,
    pub news: VecDeque<News>,
    /// When the last news that is on its way arrives.
    pub told_until: Time,
    /// When it runs next.
    pub due: Time,
    /// The pauses that hold it.
    pub pauses: u32,
}

impl<'a> Rank<'a> {
    /// A rank and its world. It does nothing until it is given its [`life`](Self::live).
    pub fn new(node: Node, signals: Signals) -> (Self, Comm) {
        let rank = node.identity().rank as usize;
        let line = Arc::new(Line { rank, signals, woken: false.into(), finished: CancellationToken::new() });
        let driver = Driver::new(node, Mode::Manual, line.clone());
        driver.enter(Role::Passive).watch_neighbour();
        line.clone().wake();
        let (life, world) = (Box::pin(std::future::pending()), Comm::world(driver.clone()));
        (Self { life, driver, line, news: VecDeque::new(), told_until: Time(0), due: Time::NEVER, pauses: 0 }, world)
    }

    pub fn live(self, life: Life<'a>) -> Self {
        Self { life, ..self }
    }

    pub fn with_node<R>(&self, act: impl FnOnce(&mut Node) -> R) -> R {
        act(&mut self.driver.enter(Role::Passive))
    }

    /// Acts on the news, the packets and the timers, and then polls the program if it was woken.
    pub fn step(&mut self, now: Time) -> Poll<Option<String>> {
        while let Some(news) = self.news.pop_front() {
            match news {
                News::Card(rank, card) => self.with_node(|node| node.introduce(rank, card)),
                News::Exited(failure) => self.with_node(|node| node.peer_exited(failure)),
                News::Link { name, up } => self.with_node(|node| node.link_changed(&name, up)),
                News::Finished => self.line.finished.cancel(),
            }
        }
        self.with_node(|node| {
            node.turn(Sweep::All);
            node.expire(now);
        });
        if !self.line.woken.swap(false, Relaxed) {
            return Poll::Pending;
        }
        let outer = RUNNING.replace(Some((now, 0)));
        let ending = self.life.as_mut().poll(&mut Context::from_waker(&Waker::from(self.line.clone())));
        RUNNING.set(outer);
        self.with_node(Node::flush);
        ending
    }

    pub fn is_woken(&self) -> bool {
        self.line.woken.load(Relaxed)
    }

    /// When it next has something to do, unless something new arrives.
    pub fn next_work(&self) -> Time {
        if self.has_input() { Time(0) } else { self.with_node(|node| node.next_deadline()) }
    }

    fn has_input(&self) -> bool {
        self.is_woken() || !self.news.is_empty() || self.with_node(|node| node.is_holding() || !node.park(&mut |_| {}))
    }

    /// Whether only a packet from another rank could move it.
    pub fn is_stuck(&self) -> bool {
        self.pauses == 0 && !self.has_input() && self.with_node(|node| node.is_idle())
    }

    /// Ends the process. Its node fails first, so that what the program drops sends nothing.
    pub fn exit(self) -> Stats {
        self.driver.stop_observing(false);
        self.with_node(|node| {
            node.fail(ErrorKind::Finalized);
            node.stats()
        })
    }
}
