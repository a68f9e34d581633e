//! The frames to and from a peer, as two byte streams that survive loss and reordering.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use crate::ranges::Ranges;

/// What an idle stream keeps of its memory.
const KEPT_BYTES: usize = 1 << 20;

/// The bytes that the peer has not acknowledged yet.
#[derive(Default)]
pub(in crate::endpoint) struct Outflow {
    bytes: VecDeque<u8>,
    /// The offset of `bytes[0]`, and of the first byte that has never been sent.
    base: u64,
    fresh: u64,
    acked: Ranges,
    lost: Ranges,
}

impl Outflow {
    #[inline(always)]
    pub fn push(&mut self, head: &[u8], body: &[u8]) {
        self.bytes.extend(head);
        self.bytes.extend(body);
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// The offsets of the bytes that it holds.
    pub fn held(&self) -> Range<u64> {
        self.base..self.base + self.bytes.len() as u64
    }

    /// The bytes that have never been sent.
    #[inline]
    pub fn unsent(&self) -> u64 {
        self.base + self.bytes.len() as u64 - self.fresh
    }

    /// The length of the next run to send, and whether it was sent before.
    #[inline]
    pub fn next_run(&self) -> Option<(u64, bool)> {
        let lost = self.lost.runs().first().map(|run| (run.end - run.start, true));
        lost.or(Some((self.unsent(), false)).filter(|&(len, _)| len > 0))
    }

    /// Takes up to `most` bytes of the next run, as far as they lie together, and their offset.
    #[inline]
    pub fn take(&mut self, most: u64) -> (u64, &[u8]) {
        let start = self.lost.runs().first().map_or(self.fresh, |run| run.start);
        let ((front, back), at) = (self.bytes.as_slices(), (start - self.base) as usize);
        let together = if at < front.len() { &front[at..] } else { &back[at - front.len()..] };
        let most = most.min(together.len() as u64);
        let range = self.lost.take_first(most).unwrap_or_else(|| {
            self.fresh += most;
            start..self.fresh
        });
        (start, &together[..(range.end - start) as usize])
    }

    pub fn lose(&mut self, range: Range<u64>) {
        self.lost.insert(range);
    }

    #[inline]
    pub fn acknowledge(&mut self, range: Range<u64>) {
        self.acked.insert(range);
        let Some(done) = self.acked.runs().first().filter(|run| run.start == 0).map(|run| run.end) else { return };
        self.bytes.drain(..(done - self.base) as usize);
        self.base = done;
        if self.bytes.is_empty() {
            // It then starts at its beginning again, which is in the cache.
            self.bytes.clear();
        }
    }

    /// Frees what a past burst has left. Doing so after each would have the next fault all its pages in again.
    pub fn trim(&mut self) {
        self.bytes.shrink_to(KEPT_BYTES.max(2 * self.bytes.len()));
    }
}

/// The peer's bytes that cannot be read yet: a frame's start, and what came ahead of a gap.
#[derive(Default)]
pub(super) struct Inflow {
    /// The offset of the first byte that is missing.
    next: u64,
    partial: Vec<u8>,
    ahead: BTreeMap<u64, Vec<u8>>,
}

impl Inflow {
    /// Stores a piece, and gives `read` whatever is now in order. `read` returns how many bytes it used.
    #[inline]
    pub fn accept(&mut self, offset: u64, bytes: &[u8], mut read: impl FnMut(&[u8]) -> usize) {
        if offset > self.next {
            let stored = self.ahead.entry(offset).or_default();
            return stored.extend_from_slice(bytes.get(stored.len()..).unwrap_or_default());
        }
        self.advance(offset, bytes, &mut read);
        while let Some(entry) = self.ahead.first_entry().filter(|entry| *entry.key() <= self.next) {
            let (offset, bytes) = entry.remove_entry();
            self.advance(offset, &bytes, &mut read);
        }
    }

    #[inline]
    fn advance(&mut self, offset: u64, bytes: &[u8], read: &mut impl FnMut(&[u8]) -> usize) {
        let new = usize::try_from(self.next - offset).ok().and_then(|known| bytes.get(known..)).unwrap_or_default();
        self.next += new.len() as u64;
        if new.is_empty() {
            return;
        }
        let whole = self.partial.is_empty();
        if !whole {
            self.partial.extend_from_slice(new);
        }
        let used = read(if whole { new } else { &self.partial });
        if whole {
            self.partial.extend_from_slice(&new[used..]);
        } else {
            self.partial.drain(..used);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_cross_once_and_in_order_however_they_are_cut_lost_and_repeated() {
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let sent: Vec<u8> = (0..7 * rng.usize(1..200)).map(|_| rng.u8(..)).collect();
            let (mut outflow, mut inflow, mut read) = (Outflow::default(), Inflow::default(), Vec::<u8>::new());
            let (mut unpushed, mut flying) = (sent.chunks(49), Vec::new());
            while unpushed.len() > 0 || !outflow.is_empty() {
                unpushed.next().into_iter().for_each(|bytes| outflow.push(&bytes[..3], &bytes[3..]));
                while outflow.next_run().is_some() && rng.u8(..4) > 0 {
                    let (offset, bytes) = outflow.take(rng.u64(1..30));
                    flying.push((offset, bytes.to_vec()));
                }
                rng.shuffle(&mut flying);
                let Some((offset, bytes)) = flying.pop() else { continue };
                let (range, arrives) = (offset..offset + bytes.len() as u64, rng.u8(..4) > 0);
                if arrives {
                    inflow.accept(offset, &bytes, |bytes| {
                        read.extend(&bytes[..bytes.len() / 7 * 7]);
                        bytes.len() / 7 * 7
                    });
                }
                if arrives && rng.u8(..4) > 0 { outflow.acknowledge(range) } else { outflow.lose(range) }
            }
            assert_eq!(read, sent, "seed {seed}");
            assert!(inflow.ahead.is_empty() && inflow.partial.is_empty(), "seed {seed}");
        }
    }
}
