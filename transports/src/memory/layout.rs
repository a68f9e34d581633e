//! Which bytes of a block make up a message, and in what order.

use std::ops::Range;
use std::sync::Arc;

/// A layout of up to this many runs is copied into one that contains it. A larger one is shared, so that a layout takes
/// memory for its description and not for the bytes that it picks.
const INLINED_RUNS: usize = 16;

/// A pattern of byte runs, repeated at a fixed stride. Its *packed* form is those runs laid end to end.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    runs: Vec<Run>,
    /// The packed length of one repeat.
    period: usize,
    count: usize,
    /// Negative strides wrap.
    stride: usize,
    extent: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Run {
    start: usize,
    len: usize,
    packed_start: usize,
    /// Where the run's bytes lie from `start` on, unless they are consecutive.
    nested: Option<Arc<Layout>>,
}

/// Runs of `len` bytes in memory, one every `stride` from `start` on, that together fill `window` of the packed form.
struct Stripe {
    start: usize,
    len: usize,
    stride: usize,
    window: Range<usize>,
}

/// Does `$work` with `$len` a constant if it is a common one, so that a copy compiles to a move instead of a call.
macro_rules! with_constant {
    ($len:ident => $work:expr) => {
        with_constant!($len => $work, 1 2 4 8 12 16 24 32 64)
    };
    ($len:ident => $work:expr, $($common:literal)+) => {
        match $len {
            $($common => {
                let $len = $common;
                $work
            })+
            _ => $work,
        }
    };
}

impl Layout {
    /// `count` repeats of `runs`, each `stride` bytes after the last. `None` if an offset overflows.
    pub fn new(runs: impl IntoIterator<Item = Range<usize>>, count: usize, stride: usize) -> Option<Self> {
        let mut pattern = Self::default();
        runs.into_iter().try_for_each(|run| pattern.push(run.start, run.len(), None))?;
        pattern.repeated(count, stride)
    }

    /// The parts one after another, each moved on by its offset. `None` if an offset overflows.
    pub fn concat<'a>(parts: impl IntoIterator<Item = (usize, &'a Arc<Self>)>) -> Option<Self> {
        let mut pattern = Self::default();
        parts.into_iter().try_for_each(|(offset, part)| pattern.push_layout(offset, part))?;
        pattern.repeated(1, 0)
    }

    /// `count` repeats of this layout, `stride` bytes apart. If that is negative, the last repeat is the one at offset 0.
    /// `None` if an offset overflows.
    pub fn repeat(self: &Arc<Self>, count: usize, stride: isize) -> Option<Self> {
        let mut pattern = Self::default();
        if count > 0 {
            pattern.push_layout(stride.min(0).unsigned_abs().checked_mul(count - 1)?, self)?;
        }
        if stride >= 0 {
            return pattern.repeated(count, stride.cast_unsigned());
        }
        pattern.period.checked_mul(count)?;
        Some(Self { count, stride: stride.cast_unsigned(), ..pattern })
    }

    fn push(&mut self, start: usize, len: usize, nested: Option<&Arc<Self>>) -> Option<()> {
        if len == 0 {
            return Some(());
        }
        let packed_start = self.period;
        self.period = self.period.checked_add(len)?;
        self.extent = self.extent.max(start.checked_add(nested.map_or(len, |nested| nested.extent))?);
        match (self.runs.last_mut(), nested) {
            (Some(last @ Run { nested: None, .. }), None) if last.start + last.len == start => last.len += len,
            _ => self.runs.push(Run { start, len, packed_start, nested: nested.cloned() }),
        }
        Some(())
    }

    fn push_layout(&mut self, offset: usize, layout: &Arc<Self>) -> Option<()> {
        if layout.packed_len() == 0 || layout.runs.len().saturating_mul(layout.count) > INLINED_RUNS {
            return self.push(offset, layout.packed_len(), Some(layout));
        }
        for base in (0..layout.count).map(|repeat| repeat.wrapping_mul(layout.stride)) {
            for run in &layout.runs {
                self.push(offset.checked_add(base.wrapping_add(run.start))?, run.len, run.nested.as_ref())?;
            }
        }
        Some(())
    }

    /// Turns a pattern into a layout.
    fn repeated(mut self, count: usize, stride: usize) -> Option<Self> {
        let packed_len = self.period.checked_mul(count)?;
        if packed_len == 0 {
            return Some(Self::default());
        }
        self.extent = stride.checked_mul(count - 1)?.checked_add(self.extent)?;
        match &mut self.runs[..] {
            [run @ Run { nested: None, .. }] if run.len == stride => {
                run.len = packed_len;
                Some(Self { period: packed_len, count: 1, ..self })
            }
            _ => Some(Self { count, stride, ..self }),
        }
    }

    /// The bytes in the packed form.
    pub fn packed_len(&self) -> usize {
        self.period * self.count
    }

    /// The bytes that a block must have for this layout to fit.
    pub fn extent(&self) -> usize {
        self.extent
    }

    /// Whether the layout picks every byte up to its extent, in order.
    pub fn is_contiguous(&self) -> bool {
        self.count <= 1 && matches!(self.runs[..], [] | [Run { start: 0, nested: None, .. }])
    }

    /// Fills `packed` with the packed form of `memory` from `offset` on.
    pub fn pack(&self, memory: &[u8], offset: usize, packed: &mut [u8]) {
        self.walk(0, offset, 0..packed.len(), &mut |Stripe { start, len, stride, window }| {
            let (to, from) = (&mut packed[window], &memory[start..]);
            with_constant!(len => if to.len() == len {
                to[..len].copy_from_slice(&from[..len]);
            } else {
                for (to, from) in to.chunks_exact_mut(len).zip(from.chunks_exact(stride)) {
                    to.copy_from_slice(&from[..len]);
                }
            });
        });
    }

    /// Spreads `packed`, the packed form from `offset` on, over `memory`.
    pub fn unpack(&self, memory: &mut [u8], offset: usize, packed: &[u8]) {
        self.walk(0, offset, 0..packed.len(), &mut |Stripe { start, len, stride, window }| {
            let (to, from) = (&mut memory[start..], &packed[window]);
            with_constant!(len => if from.len() == len {
                to[..len].copy_from_slice(&from[..len]);
            } else {
                for (to, from) in to.chunks_exact_mut(stride).zip(from.chunks_exact(len)) {
                    to[..len].copy_from_slice(from);
                }
            });
        });
    }

    /// Visits the bytes in a window on the packed form that begins at `offset`. The layout lies at `origin` in memory.
    #[inline]
    fn walk(&self, origin: usize, offset: usize, window: Range<usize>, visit: &mut impl FnMut(Stripe)) {
        if window.is_empty() {
            return;
        }
        assert!(offset + window.len() <= self.packed_len());
        let step_on = |base: usize, repeats: usize| base.wrapping_add(repeats.wrapping_mul(self.stride));
        let (mut base, within) = (step_on(origin, offset / self.period), offset % self.period);
        let mut index = self.runs.partition_point(|run| run.packed_start <= within) - 1;
        let (mut skip, mut done) = (within - self.runs[index].packed_start, window.start);
        while done < window.end {
            if let ([Run { start, len, nested: None, .. }], 0) = (&self.runs[..], skip)
                && self.stride.cast_signed() >= len.cast_signed()
            {
                // One run per repeat is the common case. The last is left out, as a whole stride may not follow it.
                let whole = (window.end - done - 1) / len;
                let end = done + whole * len;
                visit(Stripe { start: base.wrapping_add(*start), len: *len, stride: self.stride, window: done..end });
                (base, done) = (step_on(base, whole), end);
            }
            let run = &self.runs[index];
            let (start, len) = (base.wrapping_add(run.start), (run.len - skip).min(window.end - done));
            match &run.nested {
                None => visit(Stripe { start: start + skip, len, stride: len, window: done..done + len }),
                Some(nested) => nested.walk(start, skip, done..done + len, visit),
            }
            (skip, done, index) = (0, done + len, index + 1);
            if index == self.runs.len() {
                (index, base) = (0, step_on(base, 1));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A layout nested `depth` deep, and the offset of each byte that it picks.
    fn random_layout(rng: &mut fastrand::Rng, depth: u32) -> (Arc<Layout>, Vec<usize>) {
        let (layout, places) = if depth == 0 {
            let mut end = 0;
            let mut runs = Vec::new();
            for _ in 0..rng.usize(1..4) {
                let start = end + rng.usize(0..5);
                end = start + rng.usize(0..10);
                runs.push(start..end);
            }
            rng.shuffle(&mut runs);
            let (count, stride) = (rng.usize(0..9), end + rng.usize(0..4));
            let places = (0..count).flat_map(|i| runs.iter().cloned().flatten().map(move |at| at + i * stride));
            (Layout::new(runs.clone(), count, stride), places.collect())
        } else if rng.bool() {
            let (inner, places) = random_layout(rng, depth - 1);
            let (count, stride, backwards) = (rng.usize(0..6), inner.extent() + rng.usize(0..3), rng.bool());
            let bases = (0..count).map(|i| stride * if backwards { count - 1 - i } else { i });
            let layout = inner.repeat(count, stride as isize * if backwards { -1 } else { 1 });
            (layout, bases.flat_map(|base| places.iter().map(move |at| base + at)).collect())
        } else {
            let [(high, high_places), (low, low_places)] = [(); 2].map(|()| random_layout(rng, depth - 1));
            let offset = low.extent() + rng.usize(0..3);
            let places = high_places.into_iter().map(|at| at + offset).chain(low_places);
            (Layout::concat([(offset, &high), (0, &low)]), places.collect())
        };
        (Arc::new(layout.unwrap()), places)
    }

    #[test]
    fn any_window_packs_and_unpacks_like_a_byte_by_byte_walk() {
        for seed in 0..4000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (layout, places) = random_layout(&mut rng, seed as u32 % 4);
            assert_eq!(layout.packed_len(), places.len(), "seed {seed}");
            assert_eq!(layout.extent(), places.iter().max().map_or(0, |last| last + 1), "seed {seed}");
            assert!(!layout.is_contiguous() || places.iter().copied().eq(0..places.len()), "seed {seed}");

            let memory: Vec<u8> = (0..layout.extent()).map(|_| rng.u8(1..)).collect();
            let offset = rng.usize(..=places.len());
            let window = &places[offset..rng.usize(offset..=places.len())];
            let mut packed = vec![0; window.len()];
            layout.pack(&memory, offset, &mut packed);
            assert!(packed.iter().eq(window.iter().map(|&at| &memory[at])), "seed {seed}");

            let (mut spread, mut expected) = (vec![0; memory.len()], vec![0; memory.len()]);
            layout.unpack(&mut spread, offset, &packed);
            window.iter().for_each(|&at| expected[at] = memory[at]);
            assert_eq!(spread, expected, "seed {seed}");
        }
    }

    #[test]
    fn nesting_keeps_a_huge_layout_small() {
        let column = Arc::new(Layout::new(Some(0..8), 1 << 20, 16).unwrap());
        let columns = column.repeat(1 << 20, 1 << 25).unwrap();
        assert_eq!((columns.packed_len(), columns.runs.len()), (8 << 40, 1));
        assert!(Arc::new(Layout::new(Some(0..8), 1, 0).unwrap()).repeat(1 << 40, 8).unwrap().is_contiguous());
    }

    #[test]
    fn an_overflowing_layout_is_refused() {
        assert_eq!(Layout::new(Some(0..8), usize::MAX / 2, 16), None);
    }
}
