//! What one rank contributes to a hang report.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use twinrail_actors::{Call, Node, Selector, Subject, tags};

/// The most distinct operations, and kinds of unexpected message, that one rank lists.
const MAX_LISTED: usize = 1024;

/// One rank's state at one moment. It holds no payload.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    pub(super) rank: u32,
    /// The awaited ones come first.
    pub(super) operations: Vec<Operation>,
    /// Pending operations that found no room in `operations`.
    pub(super) unlisted: usize,
    pub(super) unexpected: Vec<Unexpected>,
    /// Ranks that it knows to have failed, with the cause.
    pub(super) failures: Vec<(u32, String)>,
    pub(super) last_call: Option<String>,
    /// It has called `finalize`, and will send and receive no more.
    pub(super) finished: bool,
}

/// Pending operations that are alike.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Operation {
    /// Its name and source line.
    pub call: String,
    pub want: Want,
    pub awaited: bool,
    pub count: usize,
}

/// What an operation waits for. `None` is the wildcard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) enum Want {
    Send {
        to: u32,
        context: u64,
        tag: u64,
    },
    Receive {
        source: Option<u32>,
        context: u64,
        tag: Option<u64>,
    },
    Sleep,
    /// A collective as a whole, whose sends and receives are listed too; a claimed message; or `finalize`.
    Other,
}

/// Messages that are alike and wait for a receive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Unexpected {
    pub source: u32,
    pub context: u64,
    pub tag: u64,
    pub count: usize,
}

impl Snapshot {
    /// Reads a node's pending operations, unexpected messages and known failures.
    pub(crate) fn of(node: &Node) -> Self {
        let pending = node.pending().filter(|pending| !pending.subject.is_internal());
        let operations = tally(pending.map(|it| (!it.awaited, it.call.location, it.call.operation, it.subject.into())));
        let messages = node.unexpected().filter(|(_, summary)| tags::is_user(summary.tag));
        let unexpected = tally(messages.map(|(context, summary)| (summary.source, context, summary.tag)));
        Self {
            rank: node.rank(),
            unlisted: operations.values().skip(MAX_LISTED).sum(),
            operations: (operations.into_iter().take(MAX_LISTED))
                .map(|((unawaited, location, operation, want), count)| Operation {
                    call: describe(Call { operation, location }),
                    want,
                    awaited: !unawaited,
                    count,
                })
                .collect(),
            unexpected: (unexpected.into_iter().take(MAX_LISTED))
                .map(|((source, context, tag), count)| Unexpected { source, context, tag, count })
                .collect(),
            failures: node.failures().iter().map(|it| (it.rank as u32, it.cause.to_string())).collect(),
            last_call: node.last_call().map(describe),
            finished: node.is_closed(),
        }
    }

    /// The operations that a task waits for.
    pub(super) fn awaited(&self) -> impl Iterator<Item = &Operation> {
        self.operations.iter().filter(|operation| operation.awaited)
    }
}

impl From<Subject> for Want {
    fn from(subject: Subject) -> Self {
        match subject {
            Subject::Send { context, to, tag } => Self::Send { to, context, tag },
            Subject::Receive { context, selector: Selector::Matching { source, tag } } => {
                Self::Receive { source, context, tag }
            }
            Subject::Sleep { .. } => Self::Sleep,
            Subject::Receive { .. } | Subject::External => Self::Other,
        }
    }
}

impl Want {
    /// The one rank that can end the wait.
    pub fn peer(self) -> Option<u32> {
        match self {
            Self::Send { to, .. } => Some(to),
            Self::Receive { source, .. } => source,
            Self::Sleep | Self::Other => None,
        }
    }
}

fn describe(call: Call) -> String {
    format!("{} at {}:{}", call.operation, call.location.file(), call.location.line())
}

fn tally<K: Ord>(keys: impl Iterator<Item = K>) -> BTreeMap<K, usize> {
    let mut counts = BTreeMap::new();
    keys.for_each(|key| *counts.entry(key).or_default() += 1);
    counts
}
