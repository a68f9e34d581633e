//! The node: one rank's actors, and the context in which they run.
//!
//! | File | Job |
//! |---|---|
//! | `delivery`, `slots` | Getting a message to an actor |
//! | `operations`, `requests` | What a program posts and collects |
//! | `driving` | What the node's driver calls: polling, flushing, timers, parking |
//! | `peers` | Who is reachable how, and who has failed |
//! | `budget`, `pool` | Credit and buffers, which the actors share |
//! | `inspection`, `polling`, `observer` | Counters and reports; waits that are loops of tests; events as they happen |

mod budget;
mod delivery;
mod driving;
mod inspection;
pub mod observer;
mod operations;
mod peers;
mod polling;
mod pool;
mod requests;
mod slots;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use budget::Budget;
pub(crate) use budget::{Charge, Credit, MESSAGE_COST};
use delivery::{AnyId, Residents};
pub(crate) use delivery::{Flow, Flush, Letter, Recover, Resident, Tick, letter};
pub(crate) use driving::Alarm;
pub use driving::Deferred;
pub use inspection::{Pending, Traffic, Unreceived};
pub use peers::Notice;
pub(crate) use peers::Peers;
pub use pool::Pool;
pub(crate) use requests::Place;
use requests::Requests;
pub use requests::{Call, INTERNAL_CONTEXT, Outcome, RequestId, RoutineId, Subject};
pub(crate) use slots::Id;
use slots::Slots;
use twinrail_transports::{Directory, Medium};

use crate::endpoint::Endpoint;
use crate::matcher::Matcher;
use crate::ranges::Ranges;
use crate::settings::Settings;
use crate::supervisor::VfragSupervisor;
use crate::transport::Transport;
use crate::{Clock, ErrorKind, Time};

/// Who a rank is.
#[derive(Clone)]
pub struct Identity {
    /// Its rank in the world.
    pub rank: u32,
    /// The ranks in the world.
    pub size: u32,
    /// The job's random token.
    pub job: u64,
    /// The job's secret, new for each run.
    pub key: [u8; 16],
    /// See [`Card::host`](crate::Card::host).
    pub host: String,
    /// Whether every rank is on this host, with the same media. Local peers then need no card.
    pub one_host: bool,
}

/// One rank's actors. Every public method returns with all mailboxes empty.
pub struct Node {
    pub(crate) identity: Identity,
    pub(crate) settings: Arc<Settings>,
    clock: Clock,
    /// The time, once something has asked for it since the node was entered.
    now: Option<Time>,

    residents: Residents,
    in_place: bool,
    /// One entry for each message in a mailbox, oldest first.
    ready: VecDeque<AnyId>,
    /// The actor whose handler is running, and whether it has asked to stop.
    current: AnyId,
    stopping: bool,
    /// While the node is traced, the messages in the packets of the next delivery.
    pub(crate) carried: Vec<Flow>,
    alarms: BTreeSet<(Time, Alarm)>,

    /// Who is told `Flush` once the mailboxes are empty.
    due_endpoints: VecDeque<Id<Endpoint>>,
    due_transports: Vec<Id<Transport>>,
    /// Endpoints that hold the tail of a burst until the next wait.
    holding: Vec<Id<Endpoint>>,
    /// How often the media have been polled. Sends with no poll between them are a burst.
    pub(crate) turns: u64,
    /// The turn in which a message was last announced, and its receiver.
    pub(crate) last_announcement: (u64, u32),
    /// Whether the running turn has found anything.
    pub(crate) progressed: bool,

    pub(crate) peers: Peers,
    contexts: Directory<u64, Id<Matcher>>,
    /// The communicators that are gone, so that late messages for them are refused.
    released: Ranges,
    supervisor: Option<Id<VfragSupervisor>>,
    pub(crate) requests: Requests,
    pub(crate) budget: Budget,
    /// Idle buffers.
    pub pool: Pool,
    /// The messages that have reached this rank.
    pub(crate) arrivals: u64,
    pub(crate) unreceived: Unreceived,

    /// Whether `close` has been called, and its request until the node has drained.
    pub(crate) closed: bool,
    draining: Option<RequestId>,
    /// Why the whole rank has failed. No actor runs after that.
    fatal: Option<ErrorKind>,
}

impl Node {
    /// A node with one Transport for each medium. Of the local media, it uses the first.
    pub fn new(identity: Identity, settings: Arc<Settings>, clock: Clock, media: Vec<Box<dyn Medium>>) -> Self {
        let mut node = Self {
            clock,
            now: None,
            residents: Residents::default(),
            in_place: settings.in_place,
            ready: VecDeque::new(),
            current: AnyId::Program,
            stopping: false,
            carried: Vec::new(),
            alarms: BTreeSet::new(),
            due_endpoints: VecDeque::new(),
            due_transports: Vec::new(),
            holding: Vec::new(),
            turns: 0,
            last_announcement: (u64::MAX, 0),
            progressed: false,
            peers: Peers::new(identity.host.clone()),
            contexts: Directory::default(),
            released: Ranges::default(),
            supervisor: None,
            requests: Requests::default(),
            budget: Budget::new(&settings, identity.size),
            pool: Pool::new(settings.pool_limit),
            arrivals: 0,
            unreceived: Unreceived::default(),
            closed: false,
            draining: None,
            fatal: None,
            identity,
            settings,
        };
        for medium in media {
            node.add_medium(medium);
        }
        node
    }

    /// Who this rank is.
    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// Its settings.
    pub fn settings(&self) -> &Arc<Settings> {
        &self.settings
    }

    /// The time, read at most once between two calls that may take long.
    #[inline]
    pub(crate) fn now(&mut self) -> Time {
        *self.now.get_or_insert_with(|| self.clock.now())
    }

    /// Makes the next [`Node::now`] read the clock.
    #[inline]
    pub(crate) fn time_has_passed(&mut self) {
        self.now = None;
    }

    /// The Matcher of a communicator. One is started for messages that come before their communicator.
    #[inline(always)]
    pub(crate) fn matcher(&mut self, context: u64) -> Id<Matcher> {
        self.contexts.get(context).unwrap_or_else(|| self.start_matcher(context))
    }

    #[cold]
    fn start_matcher(&mut self, context: u64) -> Id<Matcher> {
        let closed = self.closed && context != INTERNAL_CONTEXT || self.is_released(context);
        let id = self.start(|id, _| Matcher::new(id, context, closed));
        self.contexts.insert(context, id);
        id
    }

    pub(crate) fn existing_matcher(&self, context: u64) -> Option<Id<Matcher>> {
        self.contexts.get(context)
    }

    fn is_released(&self, context: u64) -> bool {
        context < u64::MAX && self.released.covers(context..context + 1)
    }

    pub(crate) fn matchers(&self) -> Vec<Id<Matcher>> {
        self.contexts.values().collect()
    }

    pub(crate) fn forget_matcher(&mut self, context: u64) {
        self.contexts.remove(context);
        self.released.insert(context..context.saturating_add(1));
    }

    /// The VfragSupervisor, which starts with the first large message.
    pub(crate) fn supervisor(&mut self) -> Id<VfragSupervisor> {
        let id = self.supervisor.unwrap_or_else(|| self.start(|id, _| VfragSupervisor::new(id)));
        *self.supervisor.insert(id)
    }

    /// Gives a matched message's credit back to its sender, in due course.
    #[inline]
    pub(crate) fn refund(&mut self, charge: Charge) {
        if self.budget.release(charge) {
            self.flush_endpoint(charge.account);
        }
    }
}
