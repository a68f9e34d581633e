//! Owned bytes whose element type is forgotten, so that one protocol serves every kind of buffer without a copy.

use std::alloc::{self, Layout};
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::{fmt, mem, slice};

use bytemuck::Pod;
use bytes::Bytes;

/// A run of initialised bytes that nothing else writes, nor reads unless it is read-only.
///
/// It is plain words, with no enum among them, so that the compiler keeps it in registers.
pub struct Block {
    start: NonNull<u8>,
    len: usize,
    /// The allocation that the block starts and owns alone. Both are 0 if there is none.
    capacity: usize,
    align: usize,
    /// What keeps the memory alive otherwise. With neither, the caller of [`Block::from_raw`] does.
    keeper: Option<Arc<Keeper>>,
}

enum Keeper {
    /// The whole of what several blocks hold pieces of. Nothing reads or writes through it.
    Pieces(Block),
    ReadOnly(Bytes),
}

// SAFETY: a block has sole access to its bytes, or they are read-only, as with `Vec<u8>` and `Bytes`.
unsafe impl Send for Block {}
// SAFETY: a shared block only reads.
unsafe impl Sync for Block {}

impl Drop for Block {
    #[inline]
    fn drop(&mut self) {
        if self.capacity != 0 {
            // SAFETY: the global allocator made this memory with this layout, and no other block refers to it.
            unsafe { alloc::dealloc(self.start.as_ptr(), Layout::from_size_align_unchecked(self.capacity, self.align)) }
        }
    }
}

impl Block {
    #[inline]
    fn allocate(capacity: usize, align: usize, allocate: unsafe fn(Layout) -> *mut u8) -> Option<Self> {
        let layout = Layout::from_size_align(capacity, align).ok()?;
        // SAFETY: `allocate` is one of the global allocator's functions, and the size is not zero.
        let start = if capacity == 0 { ptr::without_provenance_mut(align) } else { unsafe { allocate(layout) } };
        Some(Self { start: NonNull::new(start)?, len: 0, capacity, align, keeper: None })
    }

    #[inline]
    fn kept(start: NonNull<u8>, len: usize, keeper: Option<Arc<Keeper>>) -> Self {
        Self { start, len, capacity: 0, align: 0, keeper }
    }

    /// `len` zero bytes aligned to `align`, or `None` if there is no memory for them.
    pub fn zeroed(len: usize, align: usize) -> Option<Self> {
        let mut block = Self::allocate(len, align, alloc::alloc_zeroed)?;
        block.len = len;
        Some(block)
    }

    /// An empty block with room for `capacity` bytes aligned to `align`.
    #[inline]
    pub fn with_capacity(capacity: usize, align: usize) -> Self {
        Self::allocate(capacity, align, alloc::alloc).expect("out of memory")
    }

    /// A copy of `bytes`, aligned to `align`.
    #[inline]
    pub fn copy_of(bytes: &[u8], align: usize) -> Self {
        let mut block = Self::with_capacity(bytes.len(), align);
        block.assign(bytes);
        block
    }

    /// Takes over a vector's allocation.
    #[inline]
    pub fn from_vec<T: Pod>(vec: Vec<T>) -> Self {
        let mut vec = ManuallyDrop::new(vec);
        let (len, capacity) = (size_of_val(vec.as_slice()), vec.capacity() * size_of::<T>());
        let start = NonNull::new(vec.as_mut_ptr().cast()).expect("a vector's pointer is not null");
        Self { start, len, capacity, align: align_of::<T>(), keeper: None }
    }

    /// A block that can only be read.
    pub fn from_bytes(bytes: Bytes) -> Self {
        Self::kept(NonNull::from(&bytes[..]).cast(), bytes.len(), Some(Arc::new(Keeper::ReadOnly(bytes))))
    }

    /// A block over memory that the caller owns.
    ///
    /// # Safety
    ///
    /// Until the block and every piece of it are dropped, the `len` bytes at `start` must stay allocated and nothing
    /// else may write them; if the block is written, nothing else may read them. `start` may be null if `len` is 0.
    #[inline]
    pub unsafe fn from_raw(start: *mut u8, len: usize) -> Self {
        Self::kept(NonNull::new(start).unwrap_or(NonNull::<u128>::dangling().cast()), len, None)
    }

    /// The whole elements in the block, in its own allocation if that suits a `Vec<T>` and otherwise in a copy.
    #[inline(always)]
    pub fn into_vec<T: Pod>(self) -> Vec<T> {
        if self.align != align_of::<T>() || size_of::<T>() == 0 || !self.capacity.is_multiple_of(size_of::<T>()) {
            // A fresh copy of the fields, so that the usual case need not keep the block in memory.
            let mut block = ManuallyDrop::new(self);
            return Self { keeper: block.keeper.take(), ..*block }.reclaim_or_copy();
        }
        let block = ManuallyDrop::new(self);
        let (len, capacity) = (block.len / size_of::<T>(), block.capacity / size_of::<T>());
        // SAFETY: the global allocator made this memory with the layout of `capacity` elements, the first `len` are
        // initialised, and any bytes are a valid `T`.
        unsafe { Vec::from_raw_parts(block.start.as_ptr().cast(), len, capacity) }
    }

    /// The first piece of an allocation owns it again once the others are gone.
    #[cold]
    fn reclaim_or_copy<T: Pod>(mut self) -> Vec<T> {
        if let Some(Keeper::Pieces(whole)) = self.keeper.as_mut().and_then(Arc::get_mut)
            && whole.start == self.start
        {
            whole.len = self.len;
            return mem::take(whole).into_vec();
        }
        let whole = self.len.checked_div(size_of::<T>()).map(|len| &self[..len * size_of::<T>()]);
        whole.map_or_else(Vec::new, bytemuck::pod_collect_to_vec)
    }

    /// The bytes, without a copy.
    pub fn into_bytes(self) -> Bytes {
        match self.keeper.as_deref() {
            Some(Keeper::ReadOnly(bytes)) => bytes.slice_ref(&self),
            _ => Bytes::from_owner(self),
        }
    }

    /// The size of the allocation that this block owns alone, or 0.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Replaces the contents. Panics if they exceed the [capacity](Self::capacity).
    #[inline]
    pub fn assign(&mut self, bytes: &[u8]) {
        self.len = 0;
        self.append(bytes);
    }

    /// Adds to the contents. Panics if they exceed the [capacity](Self::capacity).
    #[inline]
    pub fn append(&mut self, bytes: &[u8]) {
        assert!(self.len + bytes.len() <= self.capacity());
        // SAFETY: the allocation holds that many bytes from `start`, and `bytes` cannot borrow from `self`.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), self.start.as_ptr().add(self.len), bytes.len()) };
        self.len += bytes.len();
    }

    /// Shortens the block, or lengthens it with zeros. Panics if it grows past the [capacity](Self::capacity).
    #[inline]
    pub fn resize(&mut self, len: usize) {
        if len > self.len {
            assert!(len <= self.capacity());
            // SAFETY: the allocation holds `len` bytes from `start`.
            unsafe { self.start.add(self.len).write_bytes(0, len - self.len) };
        }
        self.len = len;
    }

    /// Keeps the first `at` bytes and returns the rest, without a copy. Panics if `at` is past the end.
    pub fn split_off(&mut self, at: usize) -> Self {
        assert!(at <= self.len, "cannot split {} bytes at {at}", self.len);
        if self.align != 0 {
            let (start, len) = (self.start, self.len);
            *self = Self::kept(start, len, Some(Arc::new(Keeper::Pieces(mem::take(self)))));
        }
        // SAFETY: `at` is within the block, or at its end.
        let rest = Self::kept(unsafe { self.start.add(at) }, self.len - at, self.keeper.clone());
        self.len = at;
        rest
    }

    /// Undoes [`Block::split_off`]. Gives `next` back if it is not the piece that follows this one.
    pub fn join(&mut self, next: Self) -> Result<(), Self> {
        let related = match (&self.keeper, &next.keeper) {
            (Some(ours), Some(theirs)) => Arc::ptr_eq(ours, theirs),
            (None, None) => self.align == 0 && next.align == 0,
            _ => false,
        };
        if !related || self.start.as_ptr().wrapping_add(self.len) != next.start.as_ptr() {
            return Err(next);
        }
        self.len += next.len;
        Ok(())
    }
}

impl Default for Block {
    #[inline]
    fn default() -> Self {
        Self::with_capacity(0, 1)
    }
}

impl Deref for Block {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the block or its keeper keeps these initialised bytes alive, and nothing else writes them.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl DerefMut for Block {
    /// Panics if the block came from [`Block::from_bytes`].
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        assert!(!matches!(self.keeper.as_deref(), Some(Keeper::ReadOnly(_))), "this block is read-only");
        // SAFETY: as for `deref`, and no other block overlaps a writable one.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl AsRef<[u8]> for Block {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl fmt::Debug for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Block({} bytes)", self.len)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vector_keeps_its_allocation_through_a_split_and_a_join() {
        let vec: Vec<u32> = (0..100).collect();
        let address = vec.as_ptr();
        let mut front = Block::from_vec(vec);
        let mut back = front.split_off(40);
        back[..4].copy_from_slice(&7u32.to_ne_bytes());
        front.join(back).unwrap();
        let vec = front.into_vec::<u32>();
        assert_eq!((vec.as_ptr(), vec.len(), vec[10], vec[99]), (address, 100, 7, 99));
    }

    #[test]
    fn only_the_following_piece_joins() {
        let mut first = Block::copy_of(b"abcdef", 1);
        let mut second = first.split_off(2);
        let third = second.split_off(2);
        assert_eq!(&*first.join(third).unwrap_err(), b"ef");
        assert!(first.join(Block::copy_of(b"cd", 1)).is_err());
        assert_eq!(second.into_vec::<u8>(), b"cd");
    }

    #[test]
    fn another_alignment_gets_a_copy() {
        assert_eq!(Block::copy_of(&5u64.to_ne_bytes(), 1).into_vec::<u64>(), [5]);
        assert_eq!(Block::default().into_vec::<u64>(), [0u64; 0]);
    }

    #[test]
    fn an_impossible_size_is_refused() {
        assert!(Block::zeroed(usize::MAX / 4, 8).is_none());
    }
}
