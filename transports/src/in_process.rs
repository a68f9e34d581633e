//! The medium between ranks that are tasks of one process: a send pushes to the peer's inbox.

use std::collections::VecDeque;
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::{io, mem};

use parking_lot::Mutex;

use crate::memory::Data;
use crate::{Address, Arrival, Batch, Kind, Medium, Profile, Sweep};

/// The most bytes in a sheaf of several records. A flood is then freed as it is read, and never copied to grow.
const SHEAF: usize = 128 << 10;

/// Records that are read together.
#[derive(Default)]
struct Sheaf {
    bytes: Vec<u8>,
    /// Where the last record ends. A sender that panicked may have left bytes after it.
    end: usize,
    /// Each record's sender, length and attachment.
    records: Vec<(u32, u32, Option<Arc<Data>>)>,
}

#[derive(Default)]
struct Queue {
    full: VecDeque<Sheaf>,
    open: Sheaf,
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
        InProcess { profile, rank, inboxes: self.clone(), spare: Sheaf::default(), rung: Vec::new() }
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
    /// Changes places with a sheaf of the inbox, so that reading holds no lock.
    spare: Sheaf,
    rung: Vec<Waker>,
}

impl Medium for InProcess {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn send(&mut self, batch: Batch<'_>, fill: &mut dyn FnMut(&mut [u8])) -> io::Result<()> {
        let Address::Rank(to) = *batch.to else { return Err(io::ErrorKind::InvalidInput.into()) };
        let inbox = &self.inboxes.0[to as usize];
        let Queue { full, open } = &mut *inbox.queue.lock();
        if open.end > 0 && open.end + batch.len > SHEAF {
            open.bytes.shrink_to_fit();
            full.push_back(mem::take(open));
        }
        open.bytes.resize(open.end + batch.len, 0);
        fill(&mut open.bytes[open.end..]);
        open.end += batch.len;
        open.records.push((self.rank, batch.len as u32, batch.attachment));
        if !inbox.filled.load(Ordering::Relaxed) {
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
            let Queue { full, open } = &mut *inbox.queue.lock();
            if let Some(oldest) = full.pop_front() {
                self.spare = oldest;
            } else {
                mem::swap(open, &mut self.spare);
                inbox.filled.store(false, Ordering::Relaxed);
            }
        }
        let mut rest = &self.spare.bytes[..];
        for (from, len, attachment) in self.spare.records.drain(..) {
            let bytes;
            (bytes, rest) = rest.split_at(len as usize);
            sink(Arrival::Record { from, bytes, attachment });
        }
        self.spare.bytes.clear();
        self.spare.end = 0;
        Ok(true)
    }

    fn park(&mut self, _: &mut dyn FnMut(BorrowedFd<'_>)) -> bool {
        !self.inboxes.has_mail(self.rank)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_holds_little_more_than_its_unread_bytes() {
        let (inboxes, to) = (Inboxes::new(2), Address::Rank(1));
        let (mut sender, mut receiver) = (inboxes.medium(0), inboxes.medium(1));
        let mut unread = 4100 * 1056;
        for _ in 0..4100 {
            let batch = Batch { to: &to, channel: crate::Channel::Data, len: 1056, segment: 1056, attachment: None };
            sender.send(batch, &mut |room| room.fill(1)).unwrap();
        }
        while inboxes.has_mail(1) {
            let queue = inboxes.0[1].queue.lock();
            let held: usize = queue.full.iter().chain([&queue.open]).map(|sheaf| sheaf.bytes.capacity()).sum();
            assert!(held <= unread + 2 * SHEAF, "{held} bytes hold {unread}");
            drop(queue);
            receiver.receive(Sweep::All, &mut |_| unread -= 1056).unwrap();
        }
        assert_eq!(unread, 0);
    }
}
