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
pub struct Block {
    start: NonNull<u8>,
    len: usize,
    owner: Owner,
}

enum Owner {
    /// The block starts at the allocation's base.
    Whole(Allocation),
    /// Other blocks hold other parts of the allocation.
    Piece(Arc<Allocation>),
    ReadOnly(Box<Bytes>),
    /// The caller of [`Block::from_raw`] keeps the memory alive.
    Caller,
}

struct Allocation {
    base: NonNull<u8>,
    layout: Layout,
}

// SAFETY: an allocation is plain memory, which any thread may free.
unsafe impl Send for Allocation {}
// SAFETY: a shared allocation gives no access to its memory.
unsafe impl Sync for Allocation {}
// SAFETY: a block has sole access to its bytes, or they are read-only, as with `Vec<u8>` and `Bytes`.
unsafe impl Send for Block {}
// SAFETY: a shared block only reads.
unsafe impl Sync for Block {}

impl Allocation {
    #[inline]
    fn new(size: usize, align: usize, allocate: unsafe fn(Layout) -> *mut u8) -> Option<Self> {
        let layout = Layout::from_size_align(size, align).ok()?;
        // SAFETY: `allocate` is one of the global allocator's functions, and the size is not zero.
        let base = if size == 0 { ptr::without_provenance_mut(align) } else { unsafe { allocate(layout) } };
        Some(Self { base: NonNull::new(base)?, layout })
    }
}

impl Drop for Allocation {
    #[inline]
    fn drop(&mut self) {
        if self.layout.size() != 0 {
            // SAFETY: the global allocator made `base` with this layout, and no block refers to it any more.
            unsafe { alloc::dealloc(self.base.as_ptr(), self.layout) }
        }
    }
}

impl Block {
    #[inline]
    fn whole(allocation: Allocation, len: usize) -> Self {
        Self { start: allocation.base, len, owner: Owner::Whole(allocation) }
    }

    /// `len` zero bytes aligned to `align`, or `None` if there is no memory for them.
    pub fn zeroed(len: usize, align: usize) -> Option<Self> {
        Allocation::new(len, align, alloc::alloc_zeroed).map(|allocation| Self::whole(allocation, len))
    }

    /// An empty block with room for `capacity` bytes aligned to `align`.
    #[inline]
    pub fn with_capacity(capacity: usize, align: usize) -> Self {
        Self::whole(Allocation::new(capacity, align, alloc::alloc).expect("out of memory"), 0)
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
        let layout = Layout::array::<T>(vec.capacity()).expect("a vector's layout is valid");
        let base = NonNull::new(vec.as_mut_ptr().cast()).expect("a vector's pointer is not null");
        Self::whole(Allocation { base, layout }, size_of_val(vec.as_slice()))
    }

    /// A block that can only be read.
    pub fn from_bytes(bytes: Bytes) -> Self {
        Self { start: NonNull::from(&bytes[..]).cast(), len: bytes.len(), owner: Owner::ReadOnly(Box::new(bytes)) }
    }

    /// A block over memory that the caller owns.
    ///
    /// # Safety
    ///
    /// Until the block and every piece of it are dropped, the `len` bytes at `start` must stay allocated and nothing
    /// else may write them; if the block is written, nothing else may read them. `start` may be null if `len` is 0.
    #[inline]
    pub unsafe fn from_raw(start: *mut u8, len: usize) -> Self {
        Self { start: NonNull::new(start).unwrap_or(NonNull::<u128>::dangling().cast()), len, owner: Owner::Caller }
    }

    /// The whole elements in the block, in its own allocation if that suits a `Vec<T>` and otherwise in a copy.
    #[inline(always)]
    pub fn into_vec<T: Pod>(mut self) -> Vec<T> {
        let Some(len) = self.len.checked_div(size_of::<T>()) else { return Vec::new() };
        self.reclaim();
        match self.owner {
            Owner::Whole(allocation)
                if allocation.layout.align() == align_of::<T>() && allocation.layout.size() % size_of::<T>() == 0 =>
            {
                let allocation = ManuallyDrop::new(allocation);
                let capacity = allocation.layout.size() / size_of::<T>();
                // SAFETY: the global allocator made this memory with the layout of `capacity` elements, the first `len`
                // are initialised, and any bytes are a valid `T`.
                unsafe { Vec::from_raw_parts(allocation.base.as_ptr().cast(), len, capacity) }
            }
            _ => bytemuck::pod_collect_to_vec(&self[..len * size_of::<T>()]),
        }
    }

    /// The bytes, without a copy.
    pub fn into_bytes(self) -> Bytes {
        match self.owner {
            Owner::ReadOnly(bytes) => bytes.slice_ref(
                // SAFETY: the block's range lies within `bytes`.
                unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len) },
            ),
            _ => Bytes::from_owner(self),
        }
    }

    /// Becomes the allocation's sole owner again, if this is its first piece and the others are gone.
    #[inline]
    fn reclaim(&mut self) {
        if matches!(&self.owner, Owner::Piece(shared) if shared.base == self.start)
            && let Owner::Piece(shared) = mem::replace(&mut self.owner, Owner::Caller)
        {
            self.owner = Arc::try_unwrap(shared).map_or_else(Owner::Piece, Owner::Whole);
        }
    }

    /// The size of the allocation that this block owns alone, or 0.
    #[inline]
    pub fn capacity(&self) -> usize {
        if let Owner::Whole(allocation) = &self.owner { allocation.layout.size() } else { 0 }
    }

    /// Replaces the contents. Panics if they exceed the [capacity](Self::capacity).
    #[inline]
    pub fn assign(&mut self, bytes: &[u8]) {
        assert!(bytes.len() <= self.capacity());
        // SAFETY: the allocation holds `bytes.len()` bytes from `start`, and `bytes` cannot borrow from `self`.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), self.start.as_ptr(), bytes.len()) };
        self.len = bytes.len();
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
        self.owner = match mem::replace(&mut self.owner, Owner::Caller) {
            Owner::Whole(allocation) => Owner::Piece(Arc::new(allocation)),
            other => other,
        };
        let owner = match &self.owner {
            Owner::Piece(shared) => Owner::Piece(shared.clone()),
            Owner::ReadOnly(bytes) => Owner::ReadOnly(bytes.clone()),
            Owner::Whole(_) | Owner::Caller => Owner::Caller,
        };
        // SAFETY: `at` is within the block, or at its end.
        let rest = Self { start: unsafe { self.start.add(at) }, len: self.len - at, owner };
        self.len = at;
        rest
    }

    /// Undoes [`Block::split_off`]. Gives `next` back if it is not the piece that follows this one.
    pub fn join(&mut self, next: Self) -> Result<(), Self> {
        let related = match (&self.owner, &next.owner) {
            (Owner::Piece(ours), Owner::Piece(theirs)) => Arc::ptr_eq(ours, theirs),
            (Owner::Caller, Owner::Caller) => true,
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
        // SAFETY: the owner keeps these initialised bytes alive, and nothing else writes them.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl DerefMut for Block {
    /// Panics if the block came from [`Block::from_bytes`].
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        assert!(!matches!(self.owner, Owner::ReadOnly(_)), "this block is read-only");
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
