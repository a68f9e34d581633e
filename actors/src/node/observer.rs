//! What a node tells of itself: to `tracing`, and without its cost to an [`Observer`] that records a trace.

use std::fmt::{self, Arguments, Display};
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use super::delivery::Flow;
use super::{AnyId, Call, Node, Outcome, RequestId, Subject};
use crate::{Envelope, Summary, log};

/// Is told everything that happens in a node, as it happens and under the node's lock.
pub trait Observer: Send {
    /// Takes one event.
    fn observe(&self, event: &Event<'_>);
}

/// Something that happens in a node. A `request` names an operation from `Posted` to `Completed`.
#[derive(Debug)]
#[expect(missing_docs, reason = "the fields are named as in the calls that they come from")]
pub enum Event<'a> {
    /// The program posts an operation.
    Posted { request: u32, call: Call, subject: Subject },
    /// The program begins to wait for it.
    Awaited { request: u32 },
    /// A send becomes a message.
    Sent { request: u32, flow: Flow, envelope: Envelope, len: usize },
    /// A message, or its announcement, reaches this rank.
    Arrived { context: u64, summary: &'a Summary },
    /// An operation ends.
    Completed { request: u32, outcome: &'a Outcome },
    /// One actor tells another something. An Endpoint's id is its peer, and a Transport's its place among the rails.
    Delivery { from: (ActorKind, u32), to: (ActorKind, u32), kind: &'static str, flow: Option<Flow> },
    /// A Transport hands bytes to its medium.
    Transmitted { transport: u32, bytes: usize },
    /// See [`Mark`].
    Mark(&'a Mark<'a>),
}

/// The five actors, and the program that calls them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the architecture page describes them")]
pub enum ActorKind {
    Program,
    Matcher,
    Endpoint,
    Vfrag,
    VfragSupervisor,
    Transport,
}

impl ActorKind {
    /// Every kind, in the order of their discriminants.
    pub const ALL: [Self; 6] =
        [Self::Program, Self::Matcher, Self::Endpoint, Self::Vfrag, Self::VfragSupervisor, Self::Transport];

    /// Its name in events.
    pub fn name(self) -> &'static str {
        ["Program", "Matcher", "Endpoint", "Vfrag", "VfragSupervisor", "Transport"][self as usize]
    }
}

impl Display for ActorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Something that costs time, or changes the rails.
#[derive(Clone, Copy, Debug)]
pub struct Mark<'a> {
    /// What happened.
    pub kind: MarkKind,
    /// The other rank.
    pub peer: Option<u32>,
    /// The NIC.
    pub rail: Option<&'a str>,
    /// The message that it struck.
    pub flow: Option<Flow>,
    /// For how long it has held up messages.
    pub lasted: Duration,
}

/// The kinds of [`Mark`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MarkKind {
    /// Packets were lost, and will be sent again.
    Resend,
    /// A damaged packet was dropped.
    CrcFailure,
    /// A send must wait for its receive, for want of credit.
    CreditStall,
    /// A Transport or a Vfrag was restarted after a crash.
    Restart,
    /// A path was given up.
    Failover,
    /// A path is in use again.
    RailUp,
    /// A path's MTU has shrunk.
    Mtu,
}

impl MarkKind {
    /// Its name in events.
    pub fn name(self) -> &'static str {
        ["resend", "crc_failure", "credit_stall", "restart", "failover", "rail_up", "mtu"][self as usize]
    }

    /// A mark of this kind on a rail.
    pub(crate) fn on(self, rail: &str, peer: Option<u32>) -> Mark<'_> {
        Mark { rail: Some(rail), peer, ..self.about(None) }
    }

    /// A mark of this kind on a message that this rank sends.
    pub(crate) fn about(self, flow: Option<Flow>) -> Mark<'static> {
        Mark { kind: self, peer: flow.map(|flow| flow.destination), rail: None, flow, lasted: Duration::ZERO }
    }
}

impl Display for MarkKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl Node {
    /// Tells `observer` what happens from now on.
    pub fn observe(&mut self, observer: Box<dyn Observer>) {
        self.requests.observer = Some(observer);
    }

    /// The program begins to wait for a pending request.
    #[inline]
    pub fn note_awaited(&mut self, request: RequestId) {
        if self.requests.observer.is_some() && !std::mem::replace(&mut self.requests.get(request).noted, true) {
            self.requests.report(|| Event::Awaited { request: request.0 });
        }
    }

    /// Whether anyone hears of deliveries.
    #[inline(always)]
    pub(crate) fn is_traced(&self) -> bool {
        self.requests.observer.is_some() || tracing::level_enabled!(tracing::Level::TRACE)
    }

    /// Reports a delivery: once for each message that is being [`carried`](Node::carried), or else once.
    #[cold]
    #[inline(never)]
    pub(super) fn trace(&mut self, to: AnyId, kind: &'static str, flow: Option<Flow>) {
        let identify = |id: AnyId| match id.describe() {
            (ActorKind::Endpoint, index) => (ActorKind::Endpoint, self.peers.ranks[index as usize]),
            other => other,
        };
        let (from, to) = (identify(self.current), identify(to));
        for flow in self.carried.iter().copied().map(Some).chain(self.carried.is_empty().then_some(flow)) {
            self.requests.report(|| Event::Delivery { from, to, kind, flow });
            log!(
                TRACE,
                target: "twinrail::delivery",
                rank = self.identity.rank,
                from = from.0.name(),
                from_id = from.1,
                to = to.0.name(),
                to_id = to.1,
                kind,
                source = flow.map(|flow| flow.source),
                destination = flow.map(|flow| flow.destination),
                number = flow.map(|flow| flow.number),
            );
        }
        self.carried.clear();
    }

    /// Reports a mark. Those that change the rails are warnings.
    #[cold]
    pub(crate) fn mark(&self, mark: Mark<'_>, text: Arguments<'_>) {
        macro_rules! emit {
            ($level:ident) => {
                log!(
                    $level,
                    target: "twinrail::mark",
                    rank = self.identity.rank,
                    mark = mark.kind.name(),
                    peer = mark.peer,
                    rail = mark.rail,
                    source = mark.flow.map(|flow| flow.source),
                    destination = mark.flow.map(|flow| flow.destination),
                    number = mark.flow.map(|flow| flow.number),
                    "{text}"
                )
            };
        }
        self.requests.report(|| Event::Mark(&mark));
        match mark.kind {
            MarkKind::Resend | MarkKind::CrcFailure | MarkKind::CreditStall => emit!(DEBUG),
            MarkKind::Restart => emit!(INFO),
            MarkKind::Failover | MarkKind::RailUp | MarkKind::Mtu => emit!(WARN),
        }
    }
}
