//! An owned buffer whose parts can be in flight separately.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::{fmt, mem, slice};

use bytemuck::Pod;
use twinrail_actors::{Payload, Target};
use twinrail_transports::memory::{Block, Data};

use super::{COPY_BELOW, RecvBuffer, Returned, SendBuffer};
use crate::Comm;
use crate::collective::Operand;

/// An owned run of elements that splits into owned pieces, and joins again, without a copy.
///
/// A send always gives a `Buffer` back. So one piece of an array can be sent and another received into while the
/// program computes on a third.
///
/// ```
/// use twinrail::Buffer;
///
/// let mut row = Buffer::from(vec![1, 2, 3, 4]);
/// let mut edge = row.split_off(3);
/// edge[0] = 9;
/// row.join(edge);
/// assert_eq!(row.into_vec(), [1, 2, 3, 9]);
/// ```
pub struct Buffer<T> {
    /// Writable, aligned for `T`, and a whole number of elements long.
    block: Block,
    element: PhantomData<fn() -> T>,
}

impl<T: Pod> Buffer<T> {
    /// `len` elements whose bytes are all zero.
    pub fn zeroed(len: usize) -> Self {
        bytemuck::zeroed_vec(len).into()
    }

    /// Takes a block that is writable, aligned for `T`, and a whole number of elements long.
    #[inline]
    pub(crate) fn from_block(block: Block) -> Self {
        const { assert!(size_of::<T>() != 0, "a zero-sized type cannot be an element") };
        Self { block, element: PhantomData }
    }

    #[inline]
    pub(crate) fn into_block(self) -> Block {
        self.block
    }

    /// The elements as a vector. They are copied only if this is a piece that has not been joined to the others.
    #[inline]
    pub fn into_vec(self) -> Vec<T> {
        self.block.into_vec()
    }

    /// Keeps the elements before `at` and returns the rest.
    ///
    /// # Panics
    ///
    /// If `at` is greater than the length.
    #[track_caller]
    #[must_use = "the piece owns its elements"]
    pub fn split_off(&mut self, at: usize) -> Self {
        assert!(at <= self.len(), "cannot split a buffer of {} elements at {at}", self.len());
        Self::from_block(self.block.split_off(at * size_of::<T>()))
    }

    /// Returns the elements before `at` and keeps the rest.
    ///
    /// # Panics
    ///
    /// If `at` is greater than the length.
    #[track_caller]
    #[must_use = "the piece owns its elements"]
    pub fn split_to(&mut self, at: usize) -> Self {
        let rest = self.split_off(at);
        mem::replace(self, rest)
    }

    /// Splits the buffer into pieces of `len` elements. The last may be shorter.
    ///
    /// # Panics
    ///
    /// If `len` is 0.
    #[track_caller]
    pub fn into_chunks(mut self, len: usize) -> Vec<Self> {
        assert!(len != 0, "a chunk needs at least one element");
        (0..self.len().div_ceil(len)).map(|_| self.split_to(len.min(self.len()))).collect()
    }

    /// Appends `next`. Nothing is copied if it is the piece that followed this one before they were split.
    pub fn join(&mut self, next: Self) {
        match self.block.join(next.block).map_err(Self::from_block) {
            Err(other) if self.is_empty() => *self = other,
            Err(other) if !other.is_empty() => {
                let mut elements = mem::take(self).into_vec();
                elements.extend_from_slice(&other);
                *self = elements.into();
            }
            _ => {}
        }
    }

    /// [Joins](Self::join) the pieces in the order given.
    pub fn concat(pieces: impl IntoIterator<Item = Self>) -> Self {
        let mut whole = Self::default();
        pieces.into_iter().for_each(|piece| whole.join(piece));
        whole
    }
}

impl<T: Pod> SendBuffer for Buffer<T> {
    type Element = T;
    type Returned = Self;

    #[inline]
    fn lend<R>(mut self, _: bool, post: impl FnOnce(Payload<'_>) -> R) -> (R, Option<Self>) {
        let short = self.block.len() < COPY_BELOW;
        let posted = post(match short {
            true => Payload::Borrowed(&self.block),
            false => Payload::Lent(std::mem::take(&mut self.block).into()),
        });
        (posted, short.then_some(self))
    }
}

impl<T: Pod> Returned for Buffer<T> {
    #[inline]
    fn from_block(block: Option<Block>) -> Self {
        Self::from_block(block.expect("a lent buffer comes back"))
    }
}

impl<T: Pod> RecvBuffer for Buffer<T> {
    type Element = T;
    type Kept = ();

    #[inline]
    fn into_target(self, _: &Comm) -> ((), Target) {
        ((), Target::Into(self.into_block().into()))
    }

    #[inline]
    fn from_data((): (), data: Data, _: usize, _: &Comm) -> Self {
        Self::from_block(data.into_block())
    }
}

impl<T: Pod + Send> Operand for Buffer<T> {
    type Element = T;
    type Owned = Self;

    fn into_block(self) -> Block {
        self.block
    }

    fn from_block(block: Block) -> Self {
        Self::from_block(block)
    }
}

impl<T: Pod> Deref for Buffer<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.block)
    }
}

impl<T: Pod> DerefMut for Buffer<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.block)
    }
}

impl<T: Pod> AsRef<[T]> for Buffer<T> {
    fn as_ref(&self) -> &[T] {
        self
    }
}

impl<T: Pod> AsMut<[T]> for Buffer<T> {
    fn as_mut(&mut self) -> &mut [T] {
        self
    }
}

impl<T: Pod> From<Vec<T>> for Buffer<T> {
    #[inline]
    fn from(elements: Vec<T>) -> Self {
        Self::from_block(Block::from_vec(elements))
    }
}

impl<T: Pod> From<&[T]> for Buffer<T> {
    fn from(elements: &[T]) -> Self {
        elements.to_vec().into()
    }
}

impl<T: Pod> From<Buffer<T>> for Vec<T> {
    fn from(buffer: Buffer<T>) -> Self {
        buffer.into_vec()
    }
}

impl<T: Pod> FromIterator<T> for Buffer<T> {
    fn from_iter<I: IntoIterator<Item = T>>(elements: I) -> Self {
        Vec::from_iter(elements).into()
    }
}

impl<'a, T: Pod> IntoIterator for &'a Buffer<T> {
    type Item = &'a T;
    type IntoIter = slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a, T: Pod> IntoIterator for &'a mut Buffer<T> {
    type Item = &'a mut T;
    type IntoIter = slice::IterMut<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter_mut()
    }
}

impl<T: Pod> Default for Buffer<T> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<T: Pod> Clone for Buffer<T> {
    fn clone(&self) -> Self {
        self[..].into()
    }
}

impl<T: Pod + PartialEq, Other: AsRef<[T]> + ?Sized> PartialEq<Other> for Buffer<T> {
    fn eq(&self, other: &Other) -> bool {
        self[..] == *other.as_ref()
    }
}

impl<T: Pod + Eq> Eq for Buffer<T> {}

impl<T: Pod + fmt::Debug> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self[..].fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_pieces_join_into_the_same_allocation() {
        for seed in 0..500 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let elements: Vec<u32> = (0..rng.u32(1..40)).collect();
            let mut pieces = vec![Buffer::from(elements.clone())];
            let address = pieces[0].as_ptr();
            for _ in 0..rng.usize(..10) {
                let index = rng.usize(..pieces.len());
                let at = rng.usize(..=pieces[index].len());
                let rest = pieces[index].split_off(at);
                pieces.insert(index + 1, rest);
            }
            let joined = Buffer::concat(pieces).into_vec();
            assert_eq!((joined.as_ptr(), &joined), (address, &elements), "seed {seed}");
        }
    }

    #[test]
    fn pieces_out_of_order_join_by_copying() {
        let chunks = Buffer::from_iter(0..7u16).into_chunks(3);
        assert_eq!(chunks, [&[0, 1, 2][..], &[3, 4, 5], &[6]]);
        assert_eq!(Buffer::concat(chunks.into_iter().rev()), [6, 3, 4, 5, 0, 1, 2]);
    }

    #[test]
    #[should_panic = "cannot split a buffer of 2 elements at 3"]
    fn a_split_past_the_end_names_both_numbers() {
        _ = Buffer::<f64>::zeroed(2).split_off(3);
    }
}
