//! First-in first-out lines of numbered entries, found by source and tag. Every step takes constant time.

use rustc_hash::FxHashMap;

const NONE: u32 = u32::MAX;

/// A source and a tag, either of which may be the wildcard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Key {
    source: u32,
    tag: u64,
}

impl Key {
    /// Exact, any source, any tag, and any of both.
    pub const CLASSES: usize = 4;

    #[inline]
    pub fn new(source: Option<u32>, tag: Option<u64>) -> Self {
        Self { source: source.unwrap_or(u32::MAX), tag: tag.unwrap_or(u64::MAX) }
    }

    #[inline]
    pub fn class(self) -> usize {
        usize::from(self.source == u32::MAX) | usize::from(self.tag == u64::MAX) << 1
    }

    /// The key of `class` that fits a message, if any does: the wildcard never fits the runtime's own tags.
    #[inline]
    pub fn fitting(class: usize, source: u32, tag: u64) -> Option<Self> {
        let key = Self::new((class & 1 == 0).then_some(source), (class & 2 == 0).then_some(tag));
        (class & 2 == 0 || crate::tags::is_user(tag)).then_some(key)
    }
}

#[derive(Clone, Copy)]
struct Line {
    first: u32,
    last: u32,
}

#[derive(Clone, Copy)]
struct Link {
    previous: u32,
    next: u32,
}

#[derive(Default)]
pub(super) struct Index {
    /// One line that is kept out of the map, since most programs have only one at a time.
    near: Option<(Key, Line)>,
    lines: FxHashMap<Key, Line>,
    links: Vec<Link>,
}

impl Index {
    #[inline(always)]
    pub fn first(&self, key: Key) -> Option<u32> {
        match self.near {
            Some((near, line)) if near == key => Some(line.first),
            _ if self.lines.is_empty() => None,
            _ => self.lines.get(&key).map(|line| line.first),
        }
    }

    #[inline]
    fn line<'a>(
        near: &'a mut Option<(Key, Line)>,
        lines: &'a mut FxHashMap<Key, Line>,
        key: Key,
    ) -> Option<&'a mut Line> {
        match near {
            Some((near, line)) if *near == key => Some(line),
            _ if lines.is_empty() => None,
            _ => lines.get_mut(&key),
        }
    }

    /// Adds an entry before the first that is `later` than it. That is the end of the line, unless it is put back.
    #[inline(always)]
    pub fn insert(&mut self, key: Key, entry: u32, later: impl Fn(u32) -> bool) {
        let mut link = Link { previous: NONE, next: NONE };
        if self.links.len() <= entry as usize {
            self.links.resize(entry as usize + 1, link);
        }
        match Self::line(&mut self.near, &mut self.lines, key) {
            Some(line) => {
                if later(line.last) {
                    link.next = line.first;
                    while !later(link.next) {
                        link = Link { previous: link.next, next: self.links[link.next as usize].next };
                    }
                } else {
                    link.previous = line.last;
                }
                Self::join(&mut self.links, line, link.previous, entry);
                Self::join(&mut self.links, line, entry, link.next);
            }
            None => {
                self.links[entry as usize] = link;
                let line = Line { first: entry, last: entry };
                match self.near {
                    None => self.near = Some((key, line)),
                    Some(_) => _ = self.lines.insert(key, line),
                }
            }
        }
    }

    #[inline(always)]
    pub fn remove(&mut self, key: Key, entry: u32) {
        let Link { previous, next } = self.links[entry as usize];
        if previous == NONE && next == NONE {
            if self.near.take_if(|(near, _)| *near == key).is_none() {
                self.lines.remove(&key);
            }
        } else if let Some(line) = Self::line(&mut self.near, &mut self.lines, key) {
            Self::join(&mut self.links, line, previous, next);
        }
    }

    /// Makes `second` follow `first`; either may be the line's end.
    #[inline]
    fn join(links: &mut [Link], line: &mut Line, first: u32, second: u32) {
        *links.get_mut(first as usize).map_or(&mut line.first, |link| &mut link.next) = second;
        *links.get_mut(second as usize).map_or(&mut line.last, |link| &mut link.previous) = first;
    }
}
