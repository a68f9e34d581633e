//! The caller's memory, as a buffer, a count and a datatype describe it.

use std::ops::{Deref, DerefMut};
use std::{ptr, slice};

use twinrail::{Layout, RawBuffer};

use super::{Datatype, Typemap, predefined, scaled};
use crate::arguments::{self, Aint};
use crate::error::Result;
use crate::handle::Handle;

/// No data lies in the first page, where null, `MPI_IN_PLACE` and small offsets from them point.
const LOWEST_ADDRESS: usize = 4096;

/// A buffer argument. Its caller promises that the memory which a datatype picks from it stays valid, and is left alone
/// as the standard demands, until the operation completes.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Address(usize);

impl Address {
    pub fn is_in_place(self) -> bool {
        self.0 == 1
    }

    /// The address of memory that outlives the address's use.
    pub fn of(memory: &[u8]) -> Self {
        Self(memory.as_ptr().expose_provenance())
    }

    /// The same, for writing.
    pub fn of_mut(memory: &mut [u8]) -> Self {
        Self(memory.as_mut_ptr().expose_provenance())
    }

    pub fn offset(self, bytes: Aint) -> Self {
        Self(self.0.wrapping_add_signed(bytes as isize))
    }
}

/// The bytes of one message in the caller's memory.
#[derive(Clone, Default)]
pub struct Region {
    /// The address of the lowest.
    start: usize,
    len: usize,
    /// Where they lie from there on, unless they are one run.
    layout: Option<Layout<u8>>,
}

impl Region {
    #[inline(always)]
    pub fn new(address: Address, count: impl Into<i64>, datatype: Handle<Datatype>) -> Result<Self> {
        let count = arguments::count(count)?;
        if let Some(size) = predefined::basic_size(datatype.0) {
            return Self::bytes(address, count.saturating_mul(size));
        }
        // Field by field, so that the usual case need not share this call's place in memory and be copied out of it.
        let Self { start, len, layout } = Self::look_up(address, count, datatype)?;
        Ok(Self { start, len, layout })
    }

    /// The same, `offset` bytes into a buffer.
    pub fn within(buffer: Address, offset: Aint, count: impl Into<i64>, datatype: Handle<Datatype>) -> Result<Self> {
        ensure!(!buffer.is_in_place(), BUFFER, "this buffer cannot be MPI_IN_PLACE");
        Self::new(buffer.offset(offset), count, datatype)
    }

    #[inline(never)]
    fn look_up(address: Address, count: usize, datatype: Handle<Datatype>) -> Result<Self> {
        Self::of(address, count, &datatype.committed()?.map)
    }

    pub fn of(address: Address, count: usize, map: &Typemap) -> Result<Self> {
        if map.is_dense() {
            return Self::bytes(address.offset(map.true_lower), scaled(count as u64, map.extent)? as usize);
        }
        let Typemap { layout, true_lower, .. } = map.array(count)?;
        let whole = Self::bytes(address.offset(true_lower), layout.extent())?;
        Ok(if layout.is_contiguous() { whole } else { Self { len: layout.len(), layout: Some(layout), ..whole } })
    }

    #[inline]
    pub fn bytes(Address(start): Address, len: usize) -> Result<Self> {
        ensure!(isize::try_from(len).is_ok(), COUNT, "the buffer is larger than the address space");
        ensure!(start >= LOWEST_ADDRESS || len == 0, BUFFER, "the buffer is null, or MPI_IN_PLACE where it cannot be");
        Ok(Self { start, len, layout: None })
    }

    /// Its packed bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it is one run, at a multiple of the power of two `align`.
    #[inline]
    pub fn is_run_aligned_to(&self, align: usize) -> bool {
        self.layout.is_none() && self.pointer().addr() & (align - 1) == 0
    }

    #[inline]
    pub fn is_same_run_as(&self, other: &Self) -> bool {
        self.start == other.start && self.len.min(other.len) > 0 && self.layout.is_none() && other.layout.is_none()
    }

    /// The run from the lowest of some runs to the highest, and where each begins in it. `None` if one has a layout.
    pub fn spanning(parts: &[Self]) -> Option<(Self, Vec<usize>)> {
        let filled = || parts.iter().filter(|part| part.len > 0);
        let start = filled().map(|part| part.start).min().unwrap_or(0);
        let len = filled().map(|part| (part.start - start).saturating_add(part.len)).max().unwrap_or(0);
        let offset = |part: &Self| part.layout.is_none().then(|| if part.len == 0 { 0 } else { part.start - start });
        Some((Self::bytes(Address(start), len).ok()?, parts.iter().map(offset).collect::<Option<_>>()?))
    }

    /// For the runtime to send from or receive into. Whoever posts it must keep the request until it completes.
    #[inline]
    pub fn raw(&self) -> RawBuffer {
        // SAFETY: the promise that came with the address.
        unsafe {
            match &self.layout {
                None => RawBuffer::new(self.pointer(), self.len),
                Some(layout) => RawBuffer::with_layout(self.pointer(), layout),
            }
        }
    }

    /// Copies its first `packed.len()` bytes out.
    pub fn pack(&self, packed: &mut [u8]) -> Result<()> {
        match &self.layout {
            None => packed.copy_from_slice(&self.memory()[..packed.len()]),
            Some(layout) => layout.pack(self.memory(), packed)?,
        }
        Ok(())
    }

    /// Copies its first `packed.len()` bytes in.
    pub fn unpack(&self, packed: &[u8]) -> Result<()> {
        self.with_memory(|memory| {
            match &self.layout {
                None => memory[..packed.len()].copy_from_slice(packed),
                Some(layout) => layout.unpack(packed, memory)?,
            }
            Ok(())
        })
    }

    /// A packed copy.
    pub fn packed(&self) -> Result<Scratch> {
        let mut packed = Scratch::new(self.len)?;
        self.pack(&mut packed)?;
        Ok(packed)
    }

    /// The memory from its lowest byte to its highest, of which only the picked bytes may be touched.
    pub fn memory(&self) -> &[u8] {
        // SAFETY: the promise that came with the address.
        unsafe { slice::from_raw_parts(self.pointer(), self.extent()) }
    }

    /// Lends the same for writing.
    pub fn with_memory<T>(&self, action: impl FnOnce(&mut [u8]) -> T) -> T {
        // SAFETY: the promise that came with the address.
        action(unsafe { slice::from_raw_parts_mut(self.pointer(), self.extent()) })
    }

    fn extent(&self) -> usize {
        self.layout.as_ref().map_or(self.len, Layout::extent)
    }

    #[inline]
    fn pointer(&self) -> *mut u8 {
        // An empty region may be anywhere, but a slice must be aligned and not null.
        ptr::with_exposed_provenance_mut(if self.len == 0 { LOWEST_ADDRESS } else { self.start })
    }
}

/// The library's own memory, aligned for any datatype.
pub struct Scratch {
    words: Vec<u128>,
    len: usize,
}

impl Scratch {
    pub fn new(len: usize) -> Result<Self> {
        let words = bytemuck::try_zeroed_vec(len.div_ceil(size_of::<u128>()));
        Ok(Self { words: words.map_err(|()| error!(NO_MEM, "there is no memory to pack {len} bytes"))?, len })
    }

    /// As a buffer argument. Whoever uses that must keep the scratch, and leave it alone, for as long.
    pub fn address(&mut self) -> Address {
        Address(if self.len == 0 { 0 } else { self.words.as_mut_ptr().expose_provenance() })
    }

    /// All of it, on the same terms as [`Scratch::address`].
    pub fn region(&mut self) -> Region {
        Region { start: self.address().0, len: self.len, layout: None }
    }
}

impl Deref for Scratch {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.len]
    }
}

impl DerefMut for Scratch {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.words)[..self.len]
    }
}
