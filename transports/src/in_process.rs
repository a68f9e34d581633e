//! The medium between ranks that are tasks of one process: a send pushes to the peer's inbox.

use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::{io, mem};

use parking_lot::Mutex;

use crate::memory::Data;
use crate::{Address, Arrival, Batch, Kind, Medium, Profile, Sweep};

/// A drained queue keeps at most this much memory.
const KEPT_BYTES: usize = 256 << 10;

#[derive(Default)]
struct Queue {
    bytes: Vec<u8>,
    /// Where the last record ends. A sender that panicked may have left bytes after it.
    end: usize,
    /// Each record's sender, length and attachment.
    records: Vec<(u32, u32, Option<Arc<Data>>)>,
}

/// Aligned so that neighbours on different cores share no cache line.
#[derive(Default)]
#[repr(align(64))]
struct Inbox {
    queue: Mutex<Queue>,
    /// Whether `queue` holds anything, for a reader that polls without the lock.
    filled: AtomicBool,
    bell: OnceLock<Waker>,
}

/// The inboxes of all ranks of one job.
#[derive(Clone)]
pub struct Inboxes(Arc<[Inbox]>);

impl Inboxes {
    /// Inboxes for `size` ranks.
    pub fn new(size: usize) -> Self {
        Self((0..size).map(|_| Inbox::default()).collect())
    }

    /// The medium of one rank.
    pub fn medium(&self, rank: u32) -> InProcess {
        let profile = Profile {
            name: "tasks".into(),
            kind: Kind::InProcess,
            address: Address::Rank(rank),
            prefix: 0,
            max_packet: u32::MAX as usize,
            receive_capacity: usize::MAX,
            far: false,
        };
        InProcess { profile, rank, inboxes: self.clone(), spare: Queue::default(), rung: Vec::new() }
    }

    /// Whether anything waits for `rank`.
    #[inline]
    pub fn has_mail(&self, rank: u32) -> bool {
        self.0[rank as usize].filled.load(Ordering::Acquire)
    }

    /// Has `bell` woken whenever the inbox of `rank` stops being empty. Only the first bell for a rank counts.
    pub fn set_bell(&self, rank: u32, bell: Waker) {
        self.0[rank as usize].bell.get_or_init(|| bell);
    }
}

/// One rank's end of the [`Inboxes`].
pub struct InProcess {
    profile: Profile,
    rank: u32,
    inboxes: Inboxes,
    /// Changes places with the inbox's queue, so that reading holds no lock.
    spare: Queue,
    rung: Vec<Waker>,
}

impl Medium for InProcess {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn send(&mut self, batch: Batch<'_>, fill: &mut dyn FnMut(&mut [u8])) -> io::Result<()> {
        let Address::Rank(to) = *batch.to else { return Err(io::ErrorKind::InvalidInput.into()) };
        let inbox = &self.inboxes.0[to as usize];
        let mut queue = inbox.queue.lock();
        let start = queue.end;
        queue.bytes.resize(start + batch.len, 0);
        fill(&mut queue.bytes[start..]);
        queue.end += batch.len;
        queue.records.push((self.rank, batch.len as u32, batch.attachment));
        if start == 0 {
            inbox.filled.store(true, Ordering::Release);
            self.rung.extend(inbox.bell.get().cloned());
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<usize> {
        Ok(0)
    }

    fn take_waker(&mut self) -> Option<Waker> {
        self.rung.pop()
    }

    fn receive(&mut self, _: Sweep, sink: &mut dyn FnMut(Arrival<'_>)) -> io::Result<bool> {
        let inbox = &self.inboxes.0[self.rank as usize];
        if !inbox.filled.load(Ordering::Acquire) {
            return Ok(false);
        }
        {
            let mut queue = inbox.queue.lock();
            mem::swap(&mut *queue, &mut self.spare);
            inbox.filled.store(false, Ordering::Relaxed);
        }
        let mut rest = &self.spare.bytes[..];
        for (from, len, attachment) in self.spare.records.drain(..) {
            let bytes;
            (bytes, rest) = rest.split_at(len as usize);
            sink(Arrival::Record { from, bytes, attachment });
        }
        self.spare.bytes.clear();
        self.spare.end = 0;
        if self.spare.bytes.capacity() > KEPT_BYTES {
            self.spare = Queue::default();
        }
        Ok(true)
    }

    fn park(&mut self, _: &mut dyn FnMut(BorrowedFd<'_>)) -> bool {
        !self.inboxes.has_mail(self.rank)
    }
}
