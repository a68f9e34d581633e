//! Our packets on one channel of one path: their numbers, and which have arrived or are lost.

use std::collections::VecDeque;
use std::time::Duration;

use super::drought::Drought;
use crate::Time;
use crate::node::Id;
use crate::vfrag::Vfrag;
use crate::wire::{Ack, Cut, bits, low_bits};

/// What a packet costs a receiver's socket buffer at least, so a window also limits tiny packets.
const LEAST_COST: usize = 512;
/// How many later packets must arrive before one counts as lost: at first, and after any number of mistakes.
const LEAST_REORDERING: u64 = 3;
const MOST_REORDERING: u64 = 384;
/// The lost packets that are remembered, to notice such mistakes.
const REMEMBERED_LOSSES: usize = 32;
/// The probes in a row that are each remembered, to time an answer.
const REMEMBERED_PROBES: u32 = 12;

/// What a batch of packets carries, and so who gets it back if it is lost.
#[derive(Clone, Copy)]
pub(super) enum Load {
    Ping,
    MtuProbe,
    Stream(Cut),
    /// The n-th packet carries the fragment of the n-th bit in `mask`.
    Fragments {
        number: u64,
        vfrag: Id<Vfrag>,
        mask: u64,
    },
}

/// Up to 64 packets with consecutive numbers, sent together.
#[derive(Clone, Copy)]
pub(super) struct Flight {
    pub load: Load,
    pub count: u32,
    /// The length of each packet but the last, which may be shorter.
    pub len: usize,
    pub sent: Time,
}

impl Flight {
    /// What each of its packets takes of the window.
    #[inline]
    pub fn cost(&self) -> usize {
        if matches!(self.load, Load::Ping | Load::MtuProbe) { 0 } else { self.len.max(LEAST_COST) }
    }
}

/// Which packets of a flight have just arrived, or been given up.
#[derive(Clone, Copy)]
pub(super) struct Fate {
    pub flight: Flight,
    pub acked: u64,
    pub lost: u64,
}

/// What else an ack showed.
#[derive(Default)]
pub(super) struct Answer {
    /// It covers a packet later than any before, so the lane works.
    pub fresh: bool,
    pub round_trip: Option<Duration>,
    /// Packets that were given up and had arrived.
    pub spurious: u32,
}

struct Unresolved {
    flight: Flight,
    first: u64,
    pending: u64,
}

pub(super) struct Lane {
    next: u64,
    flights: VecDeque<Unresolved>,
    pub in_flight: usize,
    /// One more than the highest number acknowledged.
    answered_to: u64,
    reordering: u64,
    given_up: VecDeque<u64>,
    /// When the oldest overtaken packet counts as lost.
    pub loss_at: Time,
    /// Since when it has waited for an answer, when it last asked for one, and how often.
    pub silent_since: Time,
    pub asked_at: Time,
    pub probes: u32,
    /// In how many of those rounds another path answered.
    pub outpaced: u32,
    pub ping_due: bool,
    pub drought: Drought,
}

impl Default for Lane {
    fn default() -> Self {
        Self {
            next: 0,
            flights: VecDeque::new(),
            in_flight: 0,
            answered_to: 0,
            reordering: LEAST_REORDERING,
            given_up: VecDeque::new(),
            loss_at: Time::NEVER,
            silent_since: Time::default(),
            asked_at: Time::default(),
            probes: 0,
            outpaced: 0,
            ping_due: false,
            drought: Drought::default(),
        }
    }
}

impl Lane {
    /// Whether any packet waits for an ack.
    #[inline]
    pub fn is_waiting(&self) -> bool {
        !self.flights.is_empty()
    }

    /// Whether it has contents to deliver, and has long delivered none.
    pub fn is_failing(&self) -> bool {
        self.drought.is_severe() && (self.drought.is_resting() || self.in_flight > 0)
    }

    /// Numbers a packet that wants no ack.
    #[inline]
    pub fn skip(&mut self) -> u64 {
        self.next += 1;
        self.next - 1
    }

    /// Numbers a flight, and returns its first number.
    #[inline]
    pub fn launch(&mut self, flight: Flight) -> u64 {
        if self.flights.is_empty() {
            self.restart_wait(flight.sent);
        } else if self.probes > REMEMBERED_PROBES {
            self.flights.pop_back_if(|last| matches!((last.flight.load, flight.load), (Load::Ping, Load::Ping)));
        }
        let first = self.next;
        self.next += u64::from(flight.count);
        self.in_flight += flight.count as usize * flight.cost();
        self.flights.push_back(Unresolved { flight, first, pending: low_bits(flight.count) });
        first
    }

    #[inline]
    pub fn restart_wait(&mut self, now: Time) {
        (self.silent_since, self.asked_at, self.probes, self.outpaced) = (now, now, 0, 0);
    }

    /// Applies an ack, unless it covers packets that were never sent.
    #[inline]
    pub fn acknowledge(&mut self, ack: &Ack<'_>, now: Time, fates: &mut Vec<Fate>) -> Option<Answer> {
        if ack.end > self.next {
            return None;
        }
        let mut answer = Answer { fresh: ack.end > self.answered_to, ..Answer::default() };
        if answer.fresh {
            self.answered_to = ack.end;
            self.restart_wait(now);
        }
        for Unresolved { flight, first, pending } in self.flights.iter_mut().take_while(|it| it.first < ack.end) {
            let below = |number: u64| low_bits(number.saturating_sub(*first).min(64) as u32);
            let acked = *pending & ack.runs().fold(0, |mask, run| mask | below(run.end) & !below(run.start));
            if acked != 0 {
                if *first + u64::from(acked.ilog2()) + 1 == ack.end {
                    answer.round_trip = (now - flight.sent).checked_sub(ack.delay);
                }
                *pending &= !acked;
                self.in_flight -= acked.count_ones() as usize * flight.cost();
                fates.push(Fate { flight: *flight, acked, lost: 0 });
                if flight.cost() > 0 {
                    self.drought = Drought::default();
                }
            }
        }
        if !self.given_up.is_empty() {
            answer.spurious = self.find_mistakes(ack);
        }
        Some(answer)
    }

    fn find_mistakes(&mut self, ack: &Ack<'_>) -> u32 {
        let before = self.given_up.len();
        self.given_up.retain(|number| !ack.runs().any(|run| run.contains(number)));
        let mistakes = (before - self.given_up.len()) as u32;
        if mistakes > 0 {
            self.reordering = (2 * self.reordering).min(MOST_REORDERING);
            self.drought = Drought::default();
        }
        self.given_up.retain(|number| number + MOST_REORDERING > ack.end);
        mistakes
    }

    /// Gives up the packets that were overtaken by too many, or for longer than `round_trip` and a margin.
    #[inline]
    pub fn detect_losses(&mut self, round_trip: Duration, now: Time, fates: &mut Vec<Fate>) {
        self.loss_at = Time::NEVER;
        for Unresolved { flight, first, pending } in
            self.flights.iter_mut().take_while(|it| it.first < self.answered_to)
        {
            let below = |number: u64| low_bits(number.saturating_sub(*first).min(64) as u32);
            let overtaken = *pending & below(self.answered_to);
            if overtaken == 0 {
                continue;
            }
            let deadline = flight.sent + (round_trip + round_trip * self.reordering.min(24) as u32 / 24);
            let far_behind = below(self.answered_to.saturating_sub(self.reordering));
            let lost = if deadline <= now { overtaken } else { overtaken & far_behind };
            if lost != overtaken {
                self.loss_at = self.loss_at.min(deadline);
            }
            if lost != 0 {
                *pending &= !lost;
                self.in_flight -= lost.count_ones() as usize * flight.cost();
                fates.push(Fate { flight: *flight, acked: 0, lost });
                if flight.cost() > 0 {
                    self.drought.lose(flight.sent, now);
                    let room = REMEMBERED_LOSSES - self.given_up.len();
                    self.given_up.extend(bits(lost).take(room).map(|index| *first + u64::from(index)));
                }
            }
        }
        while self.flights.pop_front_if(|front| front.pending == 0).is_some() {}
    }

    /// Gives up everything in flight.
    pub fn abandon(&mut self, fates: &mut Vec<Fate>) {
        fates.extend(self.flights.drain(..).map(|it| Fate { flight: it.flight, acked: 0, lost: it.pending }));
        (self.in_flight, self.loss_at, self.ping_due) = (0, Time::NEVER, false);
        self.drought.rest_ends = Time::NEVER;
    }
}
