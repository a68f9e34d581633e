//! Strided and indexed layouts, counted in elements.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, Range};
use std::sync::Arc;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use twinrail_transports::memory;

use super::View;
use crate::{Error, Result};

/// Which elements of a buffer make up a message, and in what order.
///
/// Only the picked elements travel, so the two sides need not use the same layout, or any. Make a layout once and use it
/// for many messages; a clone is cheap. A layout may pick an element twice, but should not when it receives: which of
/// the two values stays is not specified.
///
/// ```
/// use twinrail::Layout;
///
/// let matrix = [11, 12, 13, 21, 22, 23];
/// let middle_column = Layout::strided(1, 2, 1, 3)?;
/// let mut packed = [0; 2];
/// middle_column.pack(&matrix, &mut packed)?;
/// assert_eq!(packed, [12, 22]);
/// # Ok::<_, twinrail::Error>(())
/// ```
pub struct Layout<T> {
    pub(super) bytes: Arc<memory::Layout>,
    element: PhantomData<fn() -> T>,
}

impl<T: Pod> Layout<T> {
    const SIZE: usize = {
        assert!(size_of::<T>() != 0, "a zero-sized type cannot be an element");
        size_of::<T>()
    };

    /// `count` runs of `len` elements. The first starts at `first`, and each other `stride` after the one before.
    ///
    /// Column `c` of a row-major matrix is `strided(c, rows, 1, columns)`.
    pub fn strided(first: usize, count: usize, len: usize, stride: usize) -> Result<Self> {
        let Some(end) = first.checked_add(len) else { return Self::of_bytes(None) };
        Self::repeated(Some(first..end), count, stride)
    }

    /// These runs of elements, in this order.
    pub fn indexed(runs: impl IntoIterator<Item = Range<usize>>) -> Result<Self> {
        Self::repeated(runs, 1, 0)
    }

    /// `count` repeats of these runs, each `stride` elements after the one before.
    pub fn repeated(runs: impl IntoIterator<Item = Range<usize>>, count: usize, stride: usize) -> Result<Self> {
        let runs = Vec::from_iter(runs);
        if let Some(run) = runs.iter().find(|run| run.start > run.end) {
            return Err(Error::invalid(format!("the run {run:?} ends before it starts")));
        }
        let fits = runs.iter().all(|run| run.end.checked_mul(Self::SIZE).is_some());
        let runs = runs.iter().map(|run| run.start * Self::SIZE..run.end * Self::SIZE);
        let stride = stride.checked_mul(Self::SIZE).filter(|_| fits);
        Self::of_bytes(stride.and_then(|stride| memory::Layout::new(runs, count, stride)))
    }

    /// The parts one after another, each moved on by its offset.
    pub fn concat<'a>(parts: impl IntoIterator<Item = (usize, &'a Self)>) -> Result<Self> {
        let parts = parts.into_iter().map(|(offset, part)| Some((offset.checked_mul(Self::SIZE)?, &part.bytes)));
        Self::of_bytes(parts.collect::<Option<Vec<_>>>().and_then(memory::Layout::concat))
    }

    /// `count` repeats of this layout, `stride` elements apart. If that is negative, the last repeat is at offset 0.
    pub fn repeat(&self, count: usize, stride: isize) -> Result<Self> {
        Self::of_bytes(stride.checked_mul(Self::SIZE as isize).and_then(|stride| self.bytes.repeat(count, stride)))
    }

    fn of_bytes(bytes: Option<memory::Layout>) -> Result<Self> {
        match bytes {
            Some(bytes) => Ok(Self { bytes: Arc::new(bytes), element: PhantomData }),
            None => Err(Error::invalid("the layout reaches further than any memory".into())),
        }
    }

    /// How many elements it picks.
    pub fn len(&self) -> usize {
        self.bytes.packed_len() / Self::SIZE
    }

    /// Whether it picks none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many elements a buffer must have for the layout to fit.
    pub fn extent(&self) -> usize {
        self.bytes.extent() / Self::SIZE
    }

    /// Whether it picks every element up to its extent, in order.
    pub fn is_contiguous(&self) -> bool {
        self.bytes.is_contiguous()
    }

    /// The picked elements of `buffer`, to send or to receive into. Fails if the layout reaches past the buffer's end.
    #[inline]
    pub fn of<B: Deref<Target: AsRef<[T]>>>(&self, buffer: B) -> Result<View<B>> {
        self.check((*buffer).as_ref().len(), 0)?;
        Ok(View { buffer, layout: self.bytes.clone() })
    }

    /// Fills `packed` with the first of the elements that the layout picks from `memory`.
    pub fn pack(&self, memory: &[T], packed: &mut [T]) -> Result<()> {
        self.check(memory.len(), packed.len())?;
        self.bytes.pack(cast_slice(memory), 0, cast_slice_mut(packed));
        Ok(())
    }

    /// Spreads `packed` over the first of the elements that the layout picks from `memory`.
    pub fn unpack(&self, packed: &[T], memory: &mut [T]) -> Result<()> {
        self.check(memory.len(), packed.len())?;
        self.bytes.unpack(cast_slice_mut(memory), 0, cast_slice(packed));
        Ok(())
    }

    #[inline]
    fn check(&self, memory: usize, packed: usize) -> Result<()> {
        let (extent, len) = (self.extent(), self.len());
        if extent > memory {
            return Err(Error::invalid(format!("the layout spans {extent} elements, but the buffer has {memory}")));
        }
        if packed > len {
            return Err(Error::invalid(format!("the layout picks {len} elements, not the {packed} packed ones")));
        }
        Ok(())
    }
}

impl<T> Clone for Layout<T> {
    fn clone(&self) -> Self {
        Self { bytes: self.bytes.clone(), element: PhantomData }
    }
}

impl<T: Pod> fmt::Debug for Layout<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Layout").field("len", &self.len()).field("extent", &self.extent()).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn picked(layout: &Layout<u32>) -> Vec<u32> {
        let mut packed = vec![0; layout.len()];
        layout.pack(&Vec::from_iter(0..layout.extent() as u32), &mut packed).unwrap();
        packed
    }

    #[test]
    fn offsets_count_in_elements() -> Result<()> {
        let pairs = Layout::strided(1, 2, 2, 5)?;
        assert_eq!(picked(&pairs), [1, 2, 6, 7]);
        assert_eq!(picked(&Layout::indexed([4..6, 3..3, 0..1])?), [4, 5, 0]);
        assert_eq!(picked(&Layout::repeated([2..3, 0..1], 2, 10)?), [2, 0, 12, 10]);
        assert_eq!(picked(&pairs.repeat(2, -10)?), [11, 12, 16, 17, 1, 2, 6, 7]);
        assert_eq!(picked(&Layout::concat([(20, &pairs), (0, &pairs)])?), [21, 22, 26, 27, 1, 2, 6, 7]);
        Ok(())
    }

    #[test]
    fn mistakes_are_errors_that_name_the_numbers() {
        let says = |error: Error, phrase| assert!(error.to_string().contains(phrase), "{error}");
        let column = Layout::<u32>::strided(1, 3, 1, 4).unwrap();
        says(column.of(vec![0; 9]).unwrap_err(), "spans 10 elements, but the buffer has 9");
        says(column.unpack(&[0; 4], &mut [0; 10]).unwrap_err(), "picks 3 elements, not the 4");
        says(Layout::<u32>::indexed(Some(Range { start: 5, end: 2 })).unwrap_err(), "5..2");
        for (first, count, len, stride) in
            [(usize::MAX, 1, 1, 1), (0, 1, 1 << 62, 1), (0, 1 << 62, 1, 2), (0, 2, 1, !0)]
        {
            says(Layout::<u32>::strided(first, count, len, stride).unwrap_err(), "further than any memory");
        }
    }
}
