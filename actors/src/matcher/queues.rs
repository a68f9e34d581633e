//! MPI's matching order: a message goes to the earliest receive that fits, and a receive takes the earliest message.

use slab::Slab;

use super::index::{Index, Key};
use super::message::Message;
use crate::RequestId;

struct Posted {
    request: RequestId,
    key: Key,
    order: u64,
}

/// Receives that wait for a message. Each is in one line; a message looks at the heads of up to four.
#[derive(Default)]
pub(super) struct PostedReceives {
    entries: Slab<Posted>,
    index: Index,
    /// How many entries there are with each kind of wildcard.
    in_class: [u32; Key::CLASSES],
    posted: u64,
}

impl PostedReceives {
    #[inline(always)]
    pub fn add(&mut self, key: Key, request: RequestId) -> u32 {
        self.posted += 1;
        self.in_class[key.class()] += 1;
        let entry = self.entries.insert(Posted { request, key, order: self.posted }) as u32;
        self.index.insert(key, entry, |_| false);
        entry
    }

    #[inline(always)]
    pub fn earliest_for(&self, source: u32, tag: u64) -> Option<u32> {
        if self.in_class[0] as usize == self.entries.len() {
            return self.index.first(Key::new(Some(source), Some(tag)));
        }
        self.earliest_of_all_classes(source, tag)
    }

    fn earliest_of_all_classes(&self, source: u32, tag: u64) -> Option<u32> {
        let classes = (0..Key::CLASSES).filter(|&class| self.in_class[class] > 0);
        let heads = classes.filter_map(|class| self.index.first(Key::fitting(class, source, tag)?));
        heads.min_by_key(|&entry| self.entries[entry as usize].order)
    }

    #[inline(always)]
    pub fn request(&self, entry: u32) -> RequestId {
        self.entries[entry as usize].request
    }

    #[inline(always)]
    pub fn remove(&mut self, entry: u32) -> RequestId {
        let posted = self.entries.remove(entry as usize);
        self.in_class[posted.key.class()] -= 1;
        self.index.remove(posted.key, entry);
        posted.request
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, RequestId)> {
        self.entries.iter().map(|(entry, posted)| (entry as u32, posted.request))
    }
}

/// Messages that wait for a receive, in order of arrival, which is also what is fair among sources. Each is in one
/// line for every kind of wildcard that has been used.
#[derive(Default)]
pub(super) struct UnexpectedMessages {
    entries: Slab<Message<'static>>,
    exact: Index,
    wildcards: Vec<(usize, Index)>,
}

impl UnexpectedMessages {
    #[inline]
    pub fn add(&mut self, message: Message<'static>) {
        let entry = self.entries.insert(message) as u32;
        Self::link(&self.entries, 0, &mut self.exact, entry);
        for (class, index) in &mut self.wildcards {
            Self::link(&self.entries, *class, index, entry);
        }
    }

    #[inline]
    fn link(entries: &Slab<Message<'static>>, class: usize, index: &mut Index, entry: u32) {
        let summary = &entries[entry as usize].summary;
        if let Some(key) = Key::fitting(class, summary.source, summary.tag) {
            index.insert(key, entry, |other| entries[other as usize].summary.arrival > summary.arrival);
        }
    }

    #[inline]
    pub fn earliest_for(&mut self, key: Key) -> Option<u32> {
        match key.class() {
            _ if self.entries.is_empty() => None,
            0 => self.exact.first(key),
            class => self.wildcard_index(class).first(key),
        }
    }

    fn wildcard_index(&mut self, class: usize) -> &Index {
        let place = self.wildcards.iter().position(|(known, _)| *known == class).unwrap_or_else(|| {
            let mut index = Index::default();
            for entry in self.in_order(|_| true) {
                Self::link(&self.entries, class, &mut index, entry);
            }
            self.wildcards.push((class, index));
            self.wildcards.len() - 1
        });
        &self.wildcards[place].1
    }

    #[inline]
    pub fn get(&self, entry: u32) -> &Message<'static> {
        &self.entries[entry as usize]
    }

    #[inline]
    pub fn remove(&mut self, entry: u32) -> Message<'static> {
        let message = self.entries.remove(entry as usize);
        let (source, tag) = (message.summary.source, message.summary.tag);
        self.exact.remove(Key::new(Some(source), Some(tag)), entry);
        for (class, index) in &mut self.wildcards {
            if let Some(key) = Key::fitting(*class, source, tag) {
                index.remove(key, entry);
            }
        }
        message
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, &Message<'static>)> {
        self.entries.iter().map(|(entry, message)| (entry as u32, message))
    }

    /// The entries that `wanted` picks, by arrival.
    pub fn in_order(&self, wanted: impl Fn(&Message<'_>) -> bool) -> Vec<u32> {
        let mut entries: Vec<u32> =
            self.iter().filter(|(_, message)| wanted(message)).map(|(entry, _)| entry).collect();
        entries.sort_unstable_by_key(|&entry| self.get(entry).summary.arrival);
        entries
    }
}
