//! Copies straight between the memories of two processes.
//!
//! The kernel names the other process by its pid, which passes to a stranger once it ends. So each medium keeps a random
//! word in its private memory, and a copy counts only if that word is where the peer's greeting said.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::{io, ptr};

use bytemuck::{Pod, Zeroable};
use libc::iovec;
use rustix::process::Pid;

/// The most bytes in one system call. The kernel stops short of 2 GiB.
const CHUNK: usize = 1 << 30;

/// The word by which peers recognise this process, for as long as its medium is open.
pub struct Identity(Box<AtomicU64>);

impl Identity {
    /// A new random word.
    pub fn new() -> Self {
        Self(Box::new(AtomicU64::new(RandomState::new().hash_one(()) | 1)))
    }

    /// What to tell peers.
    pub fn badge(&self) -> Badge {
        Badge { address: self.0.as_ptr().expose_provenance() as u64, value: self.0.load(SeqCst) }
    }
}

impl Drop for Identity {
    fn drop(&mut self) {
        // SAFETY: the word is ours and still allocated. The write is volatile because only other processes read it.
        unsafe { self.0.as_ptr().write_volatile(0) };
    }
}

/// Where a process keeps its [`Identity`], and the value there. All zeros from a rank that wants no direct copies.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Badge {
    address: u64,
    value: u64,
}

/// A peer's memory.
pub struct Remote {
    pid: libc::pid_t,
    badge: Badge,
    /// Whether the kernel has refused, or the pid has stopped being the peer's.
    barred: bool,
}

impl Remote {
    /// The memory of the process that showed `badge`.
    pub fn new(pid: Pid, badge: Badge) -> Self {
        Self { pid: pid.as_raw_pid(), badge, barred: badge.address == 0 }
    }

    /// Fills `into` from `address`, and returns whether that worked.
    pub fn get(&mut self, address: u64, into: &mut [u8]) -> bool {
        !self.barred && into.chunks_mut(CHUNK).zip(chunk_starts(address)).all(|(into, start)| self.read(start, into))
    }

    /// Copies `from` to `address`, and returns whether that worked.
    pub fn put(&mut self, address: u64, from: &[u8]) -> bool {
        !self.barred && from.chunks(CHUNK).zip(chunk_starts(address)).all(|(from, start)| self.write(start, from))
    }

    /// Reads the identity in the same call as the bytes, so both come from one process.
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        let mut identity = 0_u64;
        let local = [here(&raw mut identity, 8), here(into.as_mut_ptr(), into.len())];
        let remote = [there(self.badge.address, 8), there(address, into.len())];
        // SAFETY: the kernel writes only to `identity` and `into`, which we borrow exclusively.
        let copied = unsafe { libc::process_vm_readv(self.pid, local.as_ptr(), 2, remote.as_ptr(), 2, 0) };
        // A refusal leaves `identity` zero, which no badge is.
        self.barred = identity != self.badge.value;
        !self.barred && copied == 8 + into.len() as isize
    }

    fn write(&mut self, address: u64, from: &[u8]) -> bool {
        if !self.read(address, &mut []) {
            return false;
        }
        let (local, remote) = (here(from.as_ptr(), from.len()), there(address, from.len()));
        // SAFETY: the kernel only reads `from` here, and writes to memory that the peer offered for the purpose.
        let copied = unsafe { libc::process_vm_writev(self.pid, &local, 1, &remote, 1, 0) };
        // A bad address spoils only this copy.
        self.barred = copied < 0 && io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT);
        copied == from.len() as isize
    }
}

fn chunk_starts(address: u64) -> impl Iterator<Item = u64> {
    (0..).map(move |chunk| address.saturating_add(chunk * CHUNK as u64))
}

fn here<T>(start: *const T, len: usize) -> iovec {
    iovec { iov_base: start.cast_mut().cast(), iov_len: len }
}

fn there(address: u64, len: usize) -> iovec {
    iovec { iov_base: ptr::without_provenance_mut(address as usize), iov_len: len }
}
