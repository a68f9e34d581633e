//! The steps of each message through the actors, for its sequence diagram.

use rustc_hash::FxHashMap;
use twinrail::trace::{ActorKind, Trace};

/// For each message, indexes into one of the trace's tables.
pub struct ByMessage(Vec<(u32, u32)>);

impl ByMessage {
    fn new(mut entries: Vec<(u32, u32)>) -> Self {
        entries.sort_unstable();
        Self(entries)
    }

    /// The deliveries that name a message, and those that brought it from a Transport, which cannot know what it holds.
    pub fn deliveries(trace: &Trace) -> Self {
        let (mut entries, mut inbound) = (Vec::new(), FxHashMap::default());
        for (index, it) in (0..).zip(&trace.deliveries) {
            match (it.from, it.to, it.message) {
                (ActorKind::Transport, ActorKind::Endpoint, None) => _ = inbound.insert((it.rank, it.to_id), index),
                (ActorKind::Transport, ActorKind::Endpoint, Some(_)) => _ = inbound.remove(&(it.rank, it.to_id)),
                (ActorKind::Endpoint, ActorKind::Matcher, Some(message)) => {
                    entries.extend(inbound.get(&(it.rank, it.from_id)).map(|&carrier| (message, carrier)));
                }
                _ => {}
            }
            entries.extend(it.message.map(|message| (message, index)));
        }
        Self::new(entries)
    }

    pub fn marks(trace: &Trace) -> Self {
        Self::new((0..).zip(&trace.marks).filter_map(|(index, mark)| Some((mark.message?, index))).collect())
    }

    pub fn get(&self, message: u32) -> impl ExactSizeIterator<Item = usize> {
        let entries = &self.0[self.0.partition_point(|&(other, _)| other < message)..];
        entries[..entries.partition_point(|&(other, _)| other == message)].iter().map(|&(_, index)| index as usize)
    }
}
