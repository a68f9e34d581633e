//! Anonymous memory that several processes map, or several threads use.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::{io, slice};

use memmap2::{MmapOptions, MmapRaw};
use rustix::fs::{self, MemfdFlags, SealFlags};

use crate::memory::{Access, prefetch};

/// A mapping, which its clones share. A page costs memory only once it is touched.
#[derive(Clone)]
pub struct Region {
    start: *mut u8,
    len: usize,
    _mapping: Arc<MmapRaw>,
}

// SAFETY: a mapping belongs to the process, not to the thread that made it.
unsafe impl Send for Region {}
// SAFETY: the safe methods touch it only through atomics.
unsafe impl Sync for Region {}

impl Region {
    /// Makes `len` zero bytes, and the descriptor by which another process attaches to them.
    pub fn create(len: usize) -> io::Result<(Self, OwnedFd)> {
        let file = fs::memfd_create(c"twinrail", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        fs::ftruncate(&file, len as u64)?;
        fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        Ok((Self::attach(file.as_fd(), len)?, file))
    }

    /// Makes `len` zero bytes for the threads of this process.
    pub fn private(len: usize) -> io::Result<Self> {
        Ok(Self::new(MmapOptions::new().len(len).no_reserve_swap().map_anon()?.into()))
    }

    /// Maps a peer's file, which must hold `at_least` bytes and be unable to shrink, so that no access can fault.
    pub fn attach(file: BorrowedFd<'_>, at_least: usize) -> io::Result<Self> {
        let sealed = fs::fcntl_get_seals(file)?.contains(SealFlags::SHRINK);
        match usize::try_from(fs::fstat(file)?.st_size) {
            Ok(len) if sealed && len >= at_least => Ok(Self::new(MmapOptions::new().len(len).map_raw(&file)?)),
            _ => Err(io::Error::new(io::ErrorKind::InvalidData, "the memory on offer is unsealed or too short")),
        }
    }

    fn new(mapping: MmapRaw) -> Self {
        Self { start: mapping.as_mut_ptr(), len: mapping.len(), _mapping: Arc::new(mapping) }
    }

    /// The size in bytes.
    pub fn len(&self) -> usize {
        self.len
    }

    /// The word at `offset`, which is a multiple of 8.
    #[inline]
    pub fn word(&self, offset: usize) -> &AtomicU64 {
        assert!(offset.is_multiple_of(8));
        // SAFETY: the word is aligned, and mapped for as long as `self` lives.
        unsafe { AtomicU64::from_ptr(self.locate(offset, 8).cast()) }
    }

    /// Lends `len` bytes at `offset` to `look`.
    ///
    /// # Safety
    /// Nobody may write those bytes meanwhile.
    #[inline]
    pub unsafe fn read(&self, offset: usize, len: usize, look: impl FnOnce(&[u8])) {
        // SAFETY: the bytes are mapped, and the caller rules out writers.
        look(unsafe { slice::from_raw_parts(self.locate(offset, len), len) });
    }

    /// Lends `len` bytes at `offset` to `fill`.
    ///
    /// # Safety
    /// Nobody else may read or write those bytes meanwhile.
    #[inline]
    pub unsafe fn write(&self, offset: usize, len: usize, fill: impl FnOnce(&mut [u8])) {
        // SAFETY: the bytes are mapped, and the caller rules out every other access.
        fill(unsafe { slice::from_raw_parts_mut(self.locate(offset, len), len) });
    }

    /// Starts to take the line at `offset` from other cores, so that a later write does not wait for it.
    #[inline]
    pub fn claim(&self, offset: usize) {
        prefetch(self.start.wrapping_add(offset), Access::Write);
    }

    /// Starts to fetch the line at `offset`, so that a later read does not wait for it.
    #[inline]
    pub fn fetch(&self, offset: usize) {
        prefetch(self.start.wrapping_add(offset), Access::Read);
    }

    #[inline]
    fn locate(&self, offset: usize, len: usize) -> *mut u8 {
        assert!(offset.checked_add(len).is_some_and(|end| end <= self.len));
        self.start.wrapping_add(offset)
    }
}
