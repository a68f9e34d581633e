//! The writing end of a ring, and the records for which it has had no room.

use std::collections::VecDeque;

use super::fence::Lopsided;
use super::inbox;
use super::region::Region;
use super::ring::Writer;

/// Takes every record, in order.
pub struct Outlet {
    ring: Writer,
    /// Whether the ring has records that its reader may not know of.
    pub unannounced: bool,
    backlog: VecDeque<Box<[u8]>>,
}

impl Outlet {
    /// Starts a ring in `memory`, as [`Writer::new`] does.
    pub fn new(memory: Region) -> Self {
        Self { ring: Writer::new(memory), unannounced: false, backlog: VecDeque::new() }
    }

    /// Queues the `len` bytes that `fill` writes.
    #[inline(always)]
    pub fn push(&mut self, len: usize, fill: &mut (impl FnMut(&mut [u8]) + ?Sized)) {
        if self.clear_backlog() && self.ring.push(len, &mut *fill) {
            self.unannounced = true;
        } else {
            let mut record = vec![0; len].into_boxed_slice();
            fill(&mut record);
            self.backlog.push_back(record);
        }
    }

    /// Moves what fits from the backlog to the ring, and returns whether that was all.
    #[inline(always)]
    pub fn clear_backlog(&mut self) -> bool {
        self.backlog.is_empty() || self.push_backlog()
    }

    #[cold]
    fn push_backlog(&mut self) -> bool {
        while let Some(record) = self.backlog.front() {
            if !self.ring.push(record.len(), |room| room.copy_from_slice(record)) {
                return false;
            }
            self.unannounced = true;
            self.backlog.pop_front();
        }
        true
    }

    /// Drops the backlog.
    pub fn forsake(&mut self) {
        self.backlog = VecDeque::new();
    }

    /// The records in the backlog.
    #[inline]
    pub fn waiting(&self) -> usize {
        self.backlog.len()
    }

    /// Whether there is nothing left to do for any record, as is usual while the reader is busy with this ring.
    #[inline]
    pub fn settle(&mut self, fences: Lopsided) -> bool {
        self.clear_backlog();
        self.unannounced = self.unannounced && !inbox::will_be_found(&self.ring, fences);
        !self.unannounced && self.backlog.is_empty()
    }
}
