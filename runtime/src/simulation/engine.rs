//! The clock and its agenda: it runs whatever is due, moves on to the next event, and notices when nothing can move.

use std::any::Any;
use std::collections::BTreeMap;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::Poll;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use twinrail_actors::{Card, Clock, ErrorKind, Time};
use twinrail_transports::simulated::{Network, Nic};

use super::fault::Kind;
use super::rank::{Life, News, Rank, Signals};
use super::{Fault, Report, Simulation, launcher};
use crate::job::exit_failure;
use crate::launch::Coordinator;
use crate::observe::{self, Habitat, Watch, hang};
use crate::stats::Stats;
use crate::{Comm, Result};

/// The nanoseconds before a rank that has work gets to run, and before news from the launcher reaches it.
const REACTION: std::ops::Range<u64> = 100..2_000;
const LAUNCHER_DELAY: std::ops::Range<u64> = 20_000..100_000;
/// The least time between two looks for a deadlock.
const LOOK_INTERVAL: Duration = Duration::from_millis(1);

enum Event {
    Run(usize),
    Tell(usize, News),
    /// A fault starts, with this many times still to come.
    Begin(usize, u32),
    End(usize),
}

pub(super) struct Engine<'a> {
    clock: Arc<AtomicU64>,
    random: Rng,
    network: Network,
    rails: u8,
    faults: Vec<Fault>,
    /// A panic in a fault's filter, which a Transport would take for its own.
    filter_panic: Arc<Mutex<Option<Box<dyn Any + Send>>>>,

    /// By time. Of those at one time, ranks run last, and the others happen in the order of planning.
    agenda: BTreeMap<(Time, u64), Event>,
    planned: u64,
    /// The events on the agenda that could end a wait.
    promised: usize,
    time_limit: Time,
    /// How long after the last news or change of faults a rank may yet be declared failed.
    suspense: Duration,
    last_change: Time,
    /// The rank that was last found able to move.
    mover: usize,

    /// `None` once it has exited.
    pub ranks: Vec<Option<Rank<'a>>>,
    pub alive: usize,
    pub cards: Vec<Card>,
    pub signals: Signals,
    pub coordinator: Coordinator,
    watch: Arc<Watch>,
    stats: Vec<Stats>,
    pub deaths: Vec<(usize, ErrorKind)>,
    pub first_failure: Option<usize>,
}

impl<'a> Engine<'a> {
    pub fn new(plan: Simulation, seed: u64, life: &dyn Fn(Comm) -> Life<'a>) -> Result<Self> {
        let settings = plan.job.clone().resolve()?;
        let (size, mut random, clock) = (settings.ranks as usize, Rng::with_seed(seed), Arc::new(AtomicU64::new(0)));
        let (hosts, network) = (plan.check(size)?, Network::new(random.u64(..), clock.clone()));
        let (nodes, signals) =
            (launcher::nodes(&plan, hosts, &settings, (&network, &clock), &mut random), Signals::default());
        let cards = nodes.iter().map(|node| node.card().clone()).collect();
        let (ranks, worlds): (Vec<_>, Vec<_>) = nodes.into_iter().map(|node| Rank::new(node, signals.clone())).unzip();
        let watch = observe::start(&worlds, Habitat::Simulation(&Clock::Virtual(clock.clone())))?;
        let mut engine = Self {
            clock,
            random,
            network,
            rails: plan.rails,
            filter_panic: Arc::default(),
            agenda: BTreeMap::new(),
            planned: 0,
            promised: 0,
            time_limit: Time(0) + plan.time_limit,
            suspense: settings.peer_timeout * if plan.faults.iter().any(Fault::can_silence) { 2 } else { 0 },
            faults: plan.faults,
            last_change: Time(0),
            mover: 0,
            cards,
            ranks: ranks.into_iter().zip(worlds).map(|(rank, world)| Some(rank.live(life(world)))).collect(),
            watch,
            alive: size,
            signals,
            coordinator: launcher::coordinator(size, hosts == 1, settings.keep_going),
            stats: vec![Stats::default(); size],
            deaths: Vec::new(),
            first_failure: None,
        };
        for index in 0..engine.faults.len() {
            engine.guard_filter(index);
            let Fault { start, times, .. } = engine.faults[index];
            if times > 0 {
                engine.plan(Time(0) + start, Event::Begin(index, times - 1));
            }
        }
        Ok(engine)
    }

    fn guard_filter(&mut self, fault: usize) {
        let (only, caught) = (&mut self.faults[fault].rule.only, self.filter_panic.clone());
        if let Some(picks) = only.take() {
            *only = Some(Arc::new(move |packet| {
                let picked = panic::catch_unwind(AssertUnwindSafe(|| picks(packet)));
                picked.map_err(|panic| _ = caught.lock().get_or_insert(panic)).unwrap_or(false)
            }));
        }
    }

    /// Runs until every rank has exited. Fills in `report`, but for the outcomes, and returns the ranks that were killed.
    pub fn run<T, E>(mut self, report: &mut Report<T, E>) -> Vec<(usize, ErrorKind)> {
        let (mut receivers, mut next_look) = (Vec::new(), Time(0));
        self.serve();
        while self.alive > 0 {
            let arrival = self.network.next_arrival().map_or(Time::NEVER, Time);
            let next = self.agenda.first_key_value().map_or(arrival, |(&(time, _), _)| time.min(arrival));
            if arrival == Time::NEVER && next >= next_look {
                next_look = next + LOOK_INTERVAL;
                if next == Time::NEVER || next >= self.last_change + self.suspense && self.is_stuck() {
                    self.give_up("");
                    break;
                }
            }
            if next > self.time_limit {
                self.give_up("the simulation has reached its time limit\n");
                break;
            }
            self.clock.store(next.0, Relaxed);
            if next == arrival {
                self.network.deliver(&mut receivers);
                receivers.drain(..).for_each(|rank| self.run_soon(rank as usize));
            } else if let Some((_, event)) = self.agenda.pop_first() {
                self.happen(event);
                self.serve();
            }
        }
        self.watch.end();
        if let Some(panic) = self.filter_panic.lock().take() {
            panic::resume_unwind(panic);
        }
        (report.elapsed, report.network) = (self.now() - Time(0), self.network.counts());
        (report.stats, report.first_failure) = (self.stats, self.first_failure);
        self.deaths
    }

    pub fn now(&self) -> Time {
        Time(self.clock.load(Relaxed))
    }

    fn plan(&mut self, time: Time, event: Event) {
        self.planned += 1;
        self.promised += 1;
        self.agenda.insert((time, self.planned), event);
    }

    pub fn tell(&mut self, rank: usize, news: News) {
        let time = self.now() + Duration::from_nanos(self.random.u64(LAUNCHER_DELAY));
        let Some(listener) = &mut self.ranks[rank] else { return };
        // A connection keeps its order.
        listener.told_until = listener.told_until.max(time);
        let time = listener.told_until;
        self.plan(time, Event::Tell(rank, news));
    }

    pub fn run_soon(&mut self, rank: usize) {
        self.run_after(rank, Time(0));
    }

    fn run_after(&mut self, place: usize, time: Time) {
        let time = time.max(self.now());
        let is_needed = |rank: &&mut Rank<'_>| rank.pauses == 0 && time + Duration::from_nanos(REACTION.end) < rank.due;
        if let Some(rank) = self.ranks[place].as_mut().filter(is_needed) {
            self.agenda.remove(&(rank.due, !(place as u64)));
            rank.due = time + Duration::from_nanos(self.random.u64(REACTION));
            self.agenda.insert((rank.due, !(place as u64)), Event::Run(place));
        }
    }

    fn happen(&mut self, event: Event) {
        let now = self.now();
        if !matches!(event, Event::Run(_)) {
            (self.promised, self.last_change) = (self.promised - 1, now);
        }
        match event {
            Event::Run(place) => {
                let Some(rank) = self.ranks[place].as_mut().filter(|rank| rank.due == now) else { return };
                rank.due = Time::NEVER;
                match rank.step(now) {
                    Poll::Ready(cause) => self.ended(place, cause),
                    Poll::Pending => {
                        let next = rank.next_work();
                        self.run_after(place, next);
                    }
                }
            }
            Event::Tell(rank, news) => self.inform(rank, news),
            Event::Begin(index, more) => {
                let Fault { span, period, .. } = self.faults[index];
                if let Some(span) = span {
                    self.plan(now + span, Event::End(index));
                }
                if more > 0 {
                    self.plan(now + period, Event::Begin(index, more - 1));
                }
                self.switch(index, true);
            }
            Event::End(index) => self.switch(index, false),
        }
    }

    fn inform(&mut self, place: usize, news: News) {
        if let Some(rank) = &mut self.ranks[place] {
            rank.news.push_back(news);
            self.run_soon(place);
        }
    }

    /// Starts or ends a fault.
    fn switch(&mut self, index: usize, on: bool) {
        let Fault { kind, rule, .. } = self.faults[index].clone();
        let (size, rails, place) = (self.ranks.len() as u32, self.rails, rule.at.unwrap_or_default() as usize);
        let all_nics = (0..size).flat_map(|rank| (0..rails).map(move |rail| (rank, rail)));
        let nics = all_nics.filter(|&(rank, rail)| rule.covers_nic(rank, rail));
        match &kind {
            Kind::Network | Kind::LinkDown if on => self.network.impose(index, rule.clone()),
            Kind::Network | Kind::LinkDown => self.network.lift(index),
            Kind::Stray(bytes) if on => nics.clone().for_each(|(rank, rail)| self.network.inject(rank, rail, bytes)),
            Kind::Kill if on && self.ranks[place].is_some() => {
                let cause = "was killed by the simulation";
                self.kill(place, &exit_failure(place, cause).into());
                self.coordinator.exited(place, 137, cause);
            }
            Kind::Pause => {
                if let Some(rank) = &mut self.ranks[place] {
                    (rank.pauses, rank.due) = (if on { rank.pauses + 1 } else { rank.pauses - 1 }, Time::NEVER);
                }
                self.run_soon(place);
            }
            Kind::Stray(_) | Kind::Kill => {}
        }
        if kind == Kind::LinkDown {
            for (rank, rail) in nics {
                self.inform(rank as usize, News::Link { name: Nic::new(rank, 0, rail).name(), up: !on });
            }
        }
    }

    /// Ends a rank's process, and returns whether it was still there.
    pub fn exit(&mut self, place: usize) -> bool {
        let Some(rank) = self.ranks[place].take() else { return false };
        (self.stats[place], self.alive) = (rank.exit(), self.alive - 1);
        true
    }

    fn is_stuck(&mut self) -> bool {
        let size = self.ranks.len();
        let can_move = |&place: &usize| self.ranks[place].as_ref().is_some_and(|rank| !rank.is_stuck());
        self.promised == 0 && (self.mover..size).chain(0..self.mover).find(can_move).map(|it| self.mover = it).is_none()
    }

    fn give_up(&mut self, preface: &str) {
        // A rank that stops for good while it finalizes holds up nobody, so nobody declares it failed.
        if self.promised == 0 && self.ranks.iter().flatten().all(|rank| rank.pauses > 0) {
            return (0..self.ranks.len()).for_each(|rank| self.kill(rank, &exit_failure(rank, "never resumed").into()));
        }
        let snapshot = |rank: &Rank<'_>| rank.with_node(|node| hang::Snapshot::of(node));
        let snapshots: Vec<_> = self.ranks.iter().flatten().map(snapshot).collect();
        let report = format!("{preface}{}", hang::report(self.ranks.len(), &snapshots)).into();
        self.end_job(&ErrorKind::Deadlock { after: self.now() - Time(0), report });
    }
}
