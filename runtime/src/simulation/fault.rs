//! What goes wrong in a simulation, where and when.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use twinrail_transports::simulated::{Datagram, Effect, Rule};

/// One thing that goes wrong. It holds everywhere and for the whole run until it is narrowed.
///
/// ```
/// # use std::time::Duration;
/// # use twinrail::simulation::Fault;
/// let ms = Duration::from_millis;
/// // What rank 1 sends on the first rail vanishes for 50 ms in every 200, twenty times.
/// let flapping = Fault::cut().rail(0).from(1).after(ms(5)).lasting(ms(50)).repeated(20, ms(200));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Fault {
    pub(super) kind: Kind,
    /// The reach of every kind, and the effect of those that touch packets.
    pub(super) rule: Rule,
    pub(super) start: Duration,
    pub(super) span: Option<Duration>,
    pub(super) times: u32,
    pub(super) period: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Kind {
    Network,
    LinkDown,
    Pause,
    Kill,
    Stray(Arc<[u8]>),
}

impl Fault {
    fn new(kind: Kind, effect: Effect) -> Self {
        Self { kind, rule: Rule::new(effect), start: Duration::ZERO, span: None, times: 1, period: Duration::ZERO }
    }

    /// Drops each packet with this probability.
    pub fn loss(chance: f64) -> Self {
        Self::new(Kind::Network, Effect::Loss(chance))
    }

    /// Delivers each packet twice with this probability.
    pub fn duplication(chance: f64) -> Self {
        Self::replay(chance, Duration::from_micros(1))
    }

    /// With this probability, delivers a copy of each packet `later`.
    pub fn replay(chance: f64, later: Duration) -> Self {
        Self::new(Kind::Network, Effect::Replay(chance, later))
    }

    /// With this probability, holds each packet back for up to 100 µs.
    pub fn reordering(chance: f64) -> Self {
        Self::new(Kind::Network, Effect::Reordering(chance))
    }

    /// With this probability, flips a bit of each packet or cuts it short.
    pub fn corruption(chance: f64) -> Self {
        Self::new(Kind::Network, Effect::Corruption(chance))
    }

    /// A bad network: 5% loss, 2% duplication, 5% reordering and 1% corruption.
    pub fn messy() -> [Self; 4] {
        [Self::loss(0.05), Self::duplication(0.02), Self::reordering(0.05), Self::corruption(0.01)]
    }

    /// Adds to the time that packets take.
    pub fn delay(delay: Duration) -> Self {
        Self::new(Kind::Network, Effect::Delay(delay))
    }

    /// Limits NICs to this rate. Each queues what it can send in 1 ms, or 128 KiB if that is more, and drops the rest.
    pub fn rate(bits_per_second: u64) -> Self {
        Self::new(Kind::Network, Effect::Rate(bits_per_second))
    }

    /// Silently drops IP packets longer than this.
    pub fn mtu(bytes: usize) -> Self {
        Self::new(Kind::Network, Effect::Mtu(bytes))
    }

    /// Silently drops every packet.
    pub fn cut() -> Self {
        Self::new(Kind::Network, Effect::Cut)
    }

    /// A cut that the kernel reports, as when a cable is pulled.
    pub fn link_down() -> Self {
        Self::new(Kind::LinkDown, Effect::Cut)
    }

    /// Makes each call that a Transport makes to its NIC fail with this probability.
    pub fn transport_errors(chance: f64) -> Self {
        Self::new(Kind::Network, Effect::Errors(chance))
    }

    /// Makes each such call panic with this probability.
    pub fn transport_panics(chance: f64) -> Self {
        Self::new(Kind::Network, Effect::Panics(chance))
    }

    /// Makes NICs take packets and not send them.
    pub fn transport_stall() -> Self {
        Self::new(Kind::Network, Effect::Stall)
    }

    /// Stops a rank, as `SIGSTOP` does. A pause without an end is a death that nobody reports.
    pub fn pause(rank: usize) -> Self {
        Self::new(Kind::Pause, Effect::Cut).at(rank)
    }

    /// Kills a rank, as `SIGKILL` does. The launcher tells the others.
    pub fn kill(rank: usize) -> Self {
        Self::new(Kind::Kill, Effect::Cut).at(rank)
    }

    /// Has a packet from outside the job arrive at NICs.
    pub fn stray(bytes: &[u8]) -> Self {
        Self::new(Kind::Stray(bytes.into()), Effect::Cut)
    }

    /// Only on this rail.
    pub fn rail(mut self, rail: u8) -> Self {
        self.rule.rail = Some(rail);
        self
    }

    /// Only for what this rank sends.
    pub fn from(mut self, rank: usize) -> Self {
        self.rule.from = Some(narrow(rank));
        self
    }

    /// Only for what is sent to this rank.
    pub fn to(mut self, rank: usize) -> Self {
        self.rule.to = Some(narrow(rank));
        self
    }

    /// Only at this rank's NICs, in both directions.
    pub fn at(mut self, rank: usize) -> Self {
        self.rule.at = Some(narrow(rank));
        self
    }

    /// Only for the packets that `picks` returns `true` for.
    pub fn only(mut self, picks: impl Fn(Datagram<'_>) -> bool + Send + Sync + 'static) -> Self {
        self.rule.only = Some(Arc::new(picks));
        self
    }

    /// From this long after the start of the job.
    pub fn after(self, start: Duration) -> Self {
        Self { start, ..self }
    }

    /// For this long.
    pub fn lasting(self, span: Duration) -> Self {
        Self { span: Some(span), ..self }
    }

    /// This many times in all, once in each `period`.
    pub fn repeated(self, times: u32, period: Duration) -> Self {
        Self { times, period, ..self }
    }

    /// Why the fault makes no sense in such a job, if it does not.
    pub(super) fn objection(&self, ranks: usize, rails: u8) -> Option<String> {
        use Effect::{Corruption, Errors, Loss, Panics, Reordering, Replay};
        let Rule { effect, rail, from, to, at, .. } = self.rule;
        if let Some(rank) = [from, to, at].into_iter().flatten().find(|&rank| rank as usize >= ranks) {
            return Some(format!("there is no rank {rank} in a job of {ranks}"));
        }
        if let Some(rail) = rail.filter(|&rail| rail >= rails) {
            return Some(format!("there is no rail {rail} among {rails}; rails count from 0"));
        }
        if let Loss(p) | Replay(p, _) | Reordering(p) | Corruption(p) | Errors(p) | Panics(p) = effect
            && !(0.0..=1.0).contains(&p)
        {
            return Some(format!("{p} is not a probability from 0 to 1"));
        }
        let overlaps =
            self.times > 1 && !matches!(self.kind, Kind::Stray(_)) && self.span.is_none_or(|it| it > self.period);
        overlaps.then(|| "a fault that repeats must end, with `lasting`, within its period".into())
    }

    /// Whether it could make a rank miss the peer timeout.
    pub(super) fn can_silence(&self) -> bool {
        !matches!(self.rule.effect, Effect::Replay(..) | Effect::Reordering(_)) && !matches!(self.kind, Kind::Stray(_))
    }
}

/// A rank too large for the wire is also too large for the job, and is refused as such.
fn narrow(rank: usize) -> u32 {
    u32::try_from(rank).unwrap_or(u32::MAX)
}

impl fmt::Debug for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Rule { effect, rail, from, to, at, only } = &self.rule;
        match &self.kind {
            Kind::Network => write!(f, "{effect:?}")?,
            Kind::Stray(bytes) => write!(f, "Stray({} bytes)", bytes.len())?,
            kind => write!(f, "{kind:?}")?,
        }
        for (name, value) in
            [("on rail", rail.map(u32::from)), ("from rank", *from), ("to rank", *to), ("at rank", *at)]
        {
            value.map_or(Ok(()), |value| write!(f, " {name} {value}"))?;
        }
        only.as_ref().map_or(Ok(()), |_| f.write_str(" for some packets"))?;
        write!(f, " after {:?}", self.start)?;
        self.span.map_or(Ok(()), |span| write!(f, " for {span:?}"))?;
        if self.times == 1 { Ok(()) } else { write!(f, ", {} times {:?} apart", self.times, self.period) }
    }
}
