//! Anonymous memory that several processes map.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::AtomicU64;
use std::{ptr, slice};

use rustix::fs::{self, MemfdFlags, SealFlags};
use rustix::mm::{self, MapFlags, ProtFlags};

use crate::memory::{Access, prefetch};

/// A mapping of a sealed memory file. A page costs memory only once it is touched.
pub struct Region {
    start: *mut u8,
    len: usize,
}

// SAFETY: a mapping belongs to the process, not to the thread that made it.
unsafe impl Send for Region {}

impl Region {
    /// Makes `len` zero bytes, and the descriptor by which another process attaches to them.
    pub fn create(len: usize) -> io::Result<(Self, OwnedFd)> {
        let file = fs::memfd_create(c"twinrail", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        fs::ftruncate(&file, len as u64)?;
        fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        Ok((Self::map(file.as_fd(), len)?, file))
    }

    /// Maps a peer's file, which must hold `at_least` bytes and be unable to shrink, so that no access can fault.
    pub fn attach(file: BorrowedFd<'_>, at_least: usize) -> io::Result<Self> {
        let sealed = fs::fcntl_get_seals(file)?.contains(SealFlags::SHRINK);
        match usize::try_from(fs::fstat(file)?.st_size) {
            Ok(len) if sealed && len >= at_least => Self::map(file, len),
            _ => Err(io::Error::new(io::ErrorKind::InvalidData, "the memory on offer is unsealed or too short")),
        }
    }

    fn map(file: BorrowedFd<'_>, len: usize) -> io::Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel picks an address that is not in use.
        let start = unsafe { mm::mmap(ptr::null_mut(), len, access, MapFlags::SHARED, file, 0) }?;
        Ok(Self { start: start.cast(), len })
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

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: this is the whole of our own mapping, and every borrow of it has ended.
        let _ = unsafe { mm::munmap(self.start.cast(), self.len) };
    }
}
