//! Which bytes of a block make up a message, and in what order.

use std::ops::Range;

/// A pattern of byte runs, repeated at a fixed stride. Its *packed* form is those runs laid end to end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    runs: Vec<Run>,
    /// The packed length of one repeat.
    period: usize,
    count: usize,
    stride: usize,
    extent: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Run {
    start: usize,
    len: usize,
    packed_start: usize,
}

impl Layout {
    /// `count` repeats of `runs`, each `stride` bytes after the last. `None` if an offset overflows.
    pub fn new(runs: impl IntoIterator<Item = Range<usize>>, count: usize, stride: usize) -> Option<Self> {
        let (mut merged, mut period, mut end) = (Vec::<Run>::new(), 0usize, 0);
        for run in runs.into_iter().filter(|run| !run.is_empty()) {
            match merged.last_mut() {
                Some(last) if last.start + last.len == run.start => last.len += run.len(),
                _ => merged.push(Run { start: run.start, len: run.len(), packed_start: period }),
            }
            period = period.checked_add(run.len())?;
            end = end.max(run.end);
        }
        let extent =
            if period.checked_mul(count)? == 0 { 0 } else { stride.checked_mul(count - 1)?.checked_add(end)? };
        Some(Self { runs: merged, period, count, stride, extent })
    }

    /// The bytes in the packed form.
    pub fn packed_len(&self) -> usize {
        self.period * self.count
    }

    /// The bytes that a block must have for this layout to fit.
    pub fn extent(&self) -> usize {
        self.extent
    }

    /// Fills `packed` with the packed form of `memory` from `offset` on.
    pub fn pack(&self, memory: &[u8], offset: usize, packed: &mut [u8]) {
        self.walk(offset, packed.len(), |at, packed_at, len| copy(&mut packed[packed_at..], &memory[at..], len));
    }

    /// Spreads `packed`, the packed form from `offset` on, over `memory`.
    pub fn unpack(&self, memory: &mut [u8], offset: usize, packed: &[u8]) {
        self.walk(offset, packed.len(), |at, packed_at, len| copy(&mut memory[at..], &packed[packed_at..], len));
    }

    /// Calls `visit(offset in memory, offset in the window, length)` for each run in a window on the packed form.
    #[inline]
    fn walk(&self, offset: usize, len: usize, mut visit: impl FnMut(usize, usize, usize)) {
        if len == 0 {
            return;
        }
        assert!(offset + len <= self.packed_len());
        let (mut base, within) = (offset / self.period * self.stride, offset % self.period);
        let mut index = self.runs.partition_point(|run| run.packed_start <= within) - 1;
        let (mut skip, mut done) = (within - self.runs[index].packed_start, 0);
        while done < len {
            if let ([run], 0) = (&self.runs[..], skip) {
                // One run per repeat is the common case, and gets a loop with no bookkeeping.
                let whole = (len - done) / run.len;
                let mut repeat =
                    |size| (0..whole).for_each(|i| visit(base + run.start + i * self.stride, done + i * size, size));
                match run.len {
                    4 => repeat(4),
                    8 => repeat(8),
                    other => repeat(other),
                }
                (base, done) = (base + whole * self.stride, done + whole * run.len);
                if done == len {
                    return;
                }
            }
            let run = self.runs[index];
            let step = (run.len - skip).min(len - done);
            visit(base + run.start + skip, done, step);
            (skip, done, index) = (0, done + step, index + 1);
            if index == self.runs.len() {
                (index, base) = (0, base + self.stride);
            }
        }
    }
}

/// Copies `len` bytes; the sizes of single numbers compile to a move instead of a call.
#[inline(always)]
fn copy(to: &mut [u8], from: &[u8], len: usize) {
    match len {
        4 => to[..4].copy_from_slice(&from[..4]),
        8 => to[..8].copy_from_slice(&from[..8]),
        _ => to[..len].copy_from_slice(&from[..len]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_window_packs_and_unpacks_like_a_byte_by_byte_walk() {
        for seed in 0..2000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut end = 0;
            let mut runs = Vec::new();
            for _ in 0..rng.usize(1..4) {
                let start = end + rng.usize(0..5);
                end = start + rng.usize(0..10);
                runs.push(start..end);
            }
            rng.shuffle(&mut runs);
            let (count, stride) = (rng.usize(0..9), end + rng.usize(0..4));
            let places: Vec<usize> =
                (0..count).flat_map(|i| runs.iter().cloned().flatten().map(move |at| at + i * stride)).collect();
            let layout = Layout::new(runs, count, stride).unwrap();
            assert_eq!(layout.packed_len(), places.len(), "seed {seed}");
            assert_eq!(layout.extent(), places.iter().max().map_or(0, |last| last + 1), "seed {seed}");

            let memory: Vec<u8> = (0..layout.extent()).map(|_| rng.u8(1..)).collect();
            let offset = rng.usize(..=places.len());
            let window = &places[offset..rng.usize(offset..=places.len())];
            let mut packed = vec![0; window.len()];
            layout.pack(&memory, offset, &mut packed);
            assert!(packed.iter().eq(window.iter().map(|&at| &memory[at])), "seed {seed}");

            let mut spread = vec![0; memory.len()];
            layout.unpack(&mut spread, offset, &packed);
            let expected = (0..memory.len()).map(|at| if window.contains(&at) { memory[at] } else { 0 });
            assert!(spread.into_iter().eq(expected), "seed {seed}");
        }
    }

    #[test]
    fn an_overflowing_layout_is_refused() {
        assert_eq!(Layout::new(Some(0..8), usize::MAX / 2, 16), None);
    }
}
