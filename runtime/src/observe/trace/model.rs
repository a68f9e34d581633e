//! What a merged trace holds. Times are nanoseconds since its first event, on one clock for all ranks.

use serde::{Deserialize, Serialize, Serializer};
pub use twinrail_actors::observer::{ActorKind, MarkKind};

/// An index into [`Trace::names`].
pub type Name = u32;

/// A recorded run of a job.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trace {
    /// The ranks in the job.
    pub size: u32,
    /// The ranks whose recording was found, in ascending order.
    pub ranks: Vec<Rank>,
    /// The texts that the rows below refer to.
    pub names: Vec<String>,
    /// Sorted by rank and start.
    pub operations: Vec<Operation>,
    /// In no particular order.
    pub messages: Vec<Message>,
    /// Sorted by rank and time.
    pub deliveries: Vec<Delivery>,
    /// Sorted by rank and time.
    pub marks: Vec<Mark>,
    /// Sorted by rank and start.
    pub spans: Vec<Span>,
    /// Sorted by rank.
    pub traffic: Vec<Traffic>,
}

/// One rank's recording.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rank {
    /// Its rank in the world.
    pub rank: u32,
    /// The name of its host.
    pub host: String,
    /// Its NICs and local media, by the id of their Transport.
    pub rails: Vec<Name>,
    /// The nanoseconds that were added to its host's clock.
    pub clock_offset: i64,
    /// When its first event that was kept happened.
    pub start: u64,
    /// When its last event happened.
    pub end: u64,
    /// Whether it reached `finalize`. If not, it failed or was killed.
    pub finished: bool,
    /// Its oldest events, other than deliveries, that made way for newer ones.
    pub dropped_events: u64,
    /// Its oldest deliveries that made way for newer ones.
    pub dropped_deliveries: u64,
}

/// Defines structs that are written as arrays of their fields, because a trace holds millions of them.
macro_rules! rows {
    ($($(#[$meta:meta])* $row:ident { $($(#[$field_meta:meta])* $field:ident: $type:ty,)+ })+) => {$(
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
        pub struct $row {
            $($(#[$field_meta])* pub $field: $type,)+
        }

        impl Serialize for $row {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                ($(&self.$field,)+).serialize(serializer)
            }
        }
    )+};
}

rows! {
    /// A call by the program, or a send or receive within a collective.
    Operation {
        /// Who called it.
        rank: u32,
        /// The method.
        name: Name,
        /// Its caller, as `file:line`.
        line: Name,
        /// What it does.
        role: Role,
        /// The other rank, if it is known.
        peer: Option<u32>,
        /// An index into [`Trace::messages`].
        message: Option<u32>,
        /// When it was posted.
        start: u64,
        /// When the program began to wait for it, if it had to.
        awaited: Option<u64>,
        /// When it completed, or else when its rank's recording ends.
        end: u64,
        /// How it ended.
        ending: Ending,
    }

    /// A message between ranks. Its `source`, `destination` and `number` identify it, here and in log events.
    Message {
        /// The sender.
        source: u32,
        /// The receiver.
        destination: u32,
        /// Its place among the messages between the two.
        number: u64,
        /// Its tag; a collective's messages have none.
        tag: Option<u32>,
        /// Its length.
        bytes: u64,
        /// Its send, as an index into [`Trace::operations`].
        send: Option<u32>,
        /// When it, or its announcement, reached the receiver's Matcher.
        arrived: Option<u64>,
        /// Its receive, as an index into [`Trace::operations`].
        receive: Option<u32>,
    }

    /// One actor told another something.
    Delivery {
        /// Whose actors they are.
        rank: u32,
        /// When it happened.
        time: u64,
        /// The sending actor.
        from: ActorKind,
        /// Which of that kind: an Endpoint's peer, or else a small number.
        from_id: u32,
        /// The receiving actor.
        to: ActorKind,
        /// Which of that kind.
        to_id: u32,
        /// What it was told.
        kind: Name,
        /// The message that it was about, as an index into [`Trace::messages`].
        message: Option<u32>,
    }

    /// Something that costs time, or changes the rails.
    Mark {
        /// Where it happened.
        rank: u32,
        /// When it happened.
        time: u64,
        /// What happened.
        kind: MarkKind,
        /// The other rank.
        peer: Option<u32>,
        /// The NIC.
        rail: Option<Name>,
        /// The message that it struck, as an index into [`Trace::messages`].
        message: Option<u32>,
        /// For how long before `time` the trouble had gone on.
        lasted: u64,
    }

    /// One of the program's `tracing` spans.
    Span {
        /// The rank that opened it.
        rank: u32,
        /// Its name.
        name: Name,
        /// Its source, as `file:line`.
        line: Name,
        /// Its numbers, booleans and strings, as `name=value` pairs.
        fields: String,
        /// When it was created.
        start: u64,
        /// When it was closed, or else when its rank's recording ends.
        end: u64,
    }

    /// What a rank sent on a rail within 100 µs.
    Traffic {
        /// The sender.
        rank: u32,
        /// When the first of it was sent.
        time: u64,
        /// The NIC or local medium.
        rail: Name,
        /// The bytes, with headers and resends.
        bytes: u64,
    }
}

/// What an [`Operation`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// It sends a message.
    Send,
    /// It receives or probes for a message.
    Receive,
    /// It waits for a time.
    Sleep,
    /// It is made of other operations, as a collective is.
    Whole,
}

/// How an [`Operation`] ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// As it should.
    Done,
    /// It was cancelled or dropped.
    Cancelled,
    /// With an error.
    Failed,
    /// It was still pending when the recording ended.
    Pending,
}

impl Trace {
    /// Later than every time in a trace, and small enough that sums of times do not overflow.
    pub const TIME_LIMIT: u64 = 1 << 60;

    /// The text of a name.
    pub fn name(&self, name: Name) -> &str {
        &self.names[name as usize]
    }

    /// When the last event happened.
    pub fn duration(&self) -> u64 {
        self.ranks.iter().map(|rank| rank.end).max().unwrap_or(0)
    }

    /// The operation that an index names.
    pub fn operation(&self, index: Option<u32>) -> Option<&Operation> {
        index.map(|index| &self.operations[index as usize])
    }

    /// The message that an index names.
    pub fn message(&self, index: Option<u32>) -> Option<&Message> {
        index.map(|index| &self.messages[index as usize])
    }

    /// One rank's recording, if it was found.
    pub fn rank(&self, rank: u32) -> Option<&Rank> {
        self.ranks.binary_search_by_key(&rank, |it| it.rank).ok().map(|index| &self.ranks[index])
    }

    /// What to call one of a rank's actors.
    pub fn actor(&self, rank: u32, kind: ActorKind, id: u32) -> String {
        match (kind, self.rank(rank).and_then(|rank| rank.rails.get(id as usize))) {
            (ActorKind::Program | ActorKind::VfragSupervisor, _) => kind.to_string(),
            (ActorKind::Endpoint, _) => format!("Endpoint for rank {id}"),
            (ActorKind::Transport, Some(&rail)) => format!("Transport on {}", self.name(rail)),
            _ => format!("{kind} {id}"),
        }
    }

    /// Visits every time, with the rank on whose clock it was read.
    pub(super) fn for_each_time(&mut self, mut visit: impl FnMut(u32, &mut u64)) {
        let mut each = |rank, times: &mut [Option<&mut u64>]| times.iter_mut().flatten().for_each(|it| visit(rank, it));
        self.ranks.iter_mut().for_each(|it| each(it.rank, &mut [Some(&mut it.start), Some(&mut it.end)]));
        for it in &mut self.operations {
            each(it.rank, &mut [Some(&mut it.start), it.awaited.as_mut(), Some(&mut it.end)]);
        }
        self.messages.iter_mut().for_each(|it| each(it.destination, &mut [it.arrived.as_mut()]));
        self.deliveries.iter_mut().for_each(|it| each(it.rank, &mut [Some(&mut it.time)]));
        self.marks.iter_mut().for_each(|it| each(it.rank, &mut [Some(&mut it.time)]));
        self.spans.iter_mut().for_each(|it| each(it.rank, &mut [Some(&mut it.start), Some(&mut it.end)]));
        self.traffic.iter_mut().for_each(|it| each(it.rank, &mut [Some(&mut it.time)]));
    }

    /// Checks that every index, rank and time is within range, so that readers of a trace need not.
    pub(super) fn check(&mut self) -> Result<(), &'static str> {
        let (duration, mut times) = (self.duration(), true);
        self.for_each_time(|_, time| times &= *time <= duration);
        let name = |name: Name| (name as usize) < self.names.len();
        let rank = |rank: u32| rank < self.size;
        let message = |index: Option<u32>| index.is_none_or(|index| (index as usize) < self.messages.len());
        let operation = |index: Option<u32>| index.is_none_or(|index| (index as usize) < self.operations.len());
        let ranks = self.ranks.is_sorted_by(|a, b| a.rank < b.rank)
            && self.ranks.iter().all(|it| rank(it.rank) && it.rails.iter().copied().all(name));
        let operations = self.operations.is_sorted_by_key(|it| it.rank)
            && self.operations.iter().all(|it| {
                let in_order = [it.start, it.awaited.unwrap_or(it.start), it.end].is_sorted();
                let named = name(it.name) && name(it.line);
                in_order && named && rank(it.rank) && it.peer.is_none_or(rank) && message(it.message)
            });
        let messages = (self.messages.iter())
            .all(|it| rank(it.source) && rank(it.destination) && operation(it.send) && operation(it.receive));
        let deliveries = self.deliveries.iter().all(|it| rank(it.rank) && name(it.kind) && message(it.message));
        let marks = (self.marks.iter())
            .all(|it| rank(it.rank) && it.peer.is_none_or(rank) && it.rail.is_none_or(name) && message(it.message));
        let spans = self.spans.iter().all(|it| rank(it.rank) && name(it.name) && name(it.line) && it.start <= it.end);
        let checks = [
            (times && duration < Self::TIME_LIMIT, "times"),
            (ranks && self.size <= twinrail_actors::settings::MAX_RANKS, "ranks"),
            (operations, "operations"),
            (messages, "messages"),
            (deliveries, "deliveries"),
            (marks, "marks"),
            (spans, "spans"),
            (self.traffic.iter().all(|it| rank(it.rank) && name(it.rail)), "traffic samples"),
        ];
        checks.into_iter().find(|(sound, _)| !sound).map_or(Ok(()), |(_, table)| Err(table))
    }
}
