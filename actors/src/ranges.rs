//! A set of numbers kept as sorted runs: packets seen, bytes covered, bytes to send again.

use std::ops::Range;

use smallvec::SmallVec;

#[derive(Debug, Default)]
pub(crate) struct Ranges(SmallVec<[Range<u64>; 2]>);

impl Ranges {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The runs, ascending; none is empty and no two touch.
    pub fn runs(&self) -> &[Range<u64>] {
        &self.0
    }

    #[inline]
    pub fn covers(&self, range: Range<u64>) -> bool {
        let at = self.0.partition_point(|run| run.end < range.end);
        range.is_empty() || self.0.get(at).is_some_and(|run| run.start <= range.start)
    }

    #[inline]
    pub fn insert(&mut self, range: Range<u64>) {
        match self.0.last_mut() {
            _ if range.is_empty() => {}
            Some(last) if last.end == range.start => last.end = range.end,
            _ => self.merge(range),
        }
    }

    fn merge(&mut self, mut range: Range<u64>) {
        let from = self.0.partition_point(|run| run.end < range.start);
        let to = self.0.partition_point(|run| run.start <= range.end);
        if from < to {
            range = range.start.min(self.0[from].start)..range.end.max(self.0[to - 1].end);
            self.0.drain(from..to);
        }
        self.0.insert(from, range);
    }

    /// Removes and returns up to `most` numbers from the start of the first run.
    pub fn take_first(&mut self, most: u64) -> Option<Range<u64>> {
        let first = self.0.first_mut()?;
        let taken = first.start..first.end.min(first.start.saturating_add(most));
        first.start = taken.end;
        if first.is_empty() {
            self.0.remove(0);
        }
        Some(taken)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_behaves_like_a_set() {
        for seed in 0..500 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut ranges, mut set) = (Ranges::default(), BTreeSet::new());
            for _ in 0..40 {
                let start = rng.u64(..100);
                let range = start..start + rng.u64(..8);
                assert_eq!(ranges.covers(range.clone()), range.clone().all(|n| set.contains(&n)), "seed {seed}");
                if rng.u8(..5) == 0 {
                    for number in ranges.take_first(rng.u64(1..5)).into_iter().flatten() {
                        assert_eq!(set.pop_first(), Some(number), "seed {seed}");
                    }
                } else {
                    ranges.insert(range.clone());
                    set.extend(range);
                }
                assert!(ranges.runs().iter().cloned().flatten().eq(set.iter().copied()), "seed {seed}");
                assert!(ranges.runs().windows(2).all(|pair| pair[0].end < pair[1].start), "seed {seed}");
            }
        }
    }
}
