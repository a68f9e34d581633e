//! The hand-over of a node between its callers and the standby.

use super::atomic::{AtomicBool, Ordering};

/// Who runs a node. It changes only under the node's lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Lease {
    /// The program has called since the standby's last tick.
    Fresh,
    /// It has not. At the next tick the standby takes over.
    Stale,
    /// The program has gone to sleep, and the standby need not wait.
    Released,
    /// The standby is running the node.
    Serving,
    /// The node is parked, and the standby knows its next deadline.
    Idle,
}

impl Lease {
    /// One tick of the standby has passed. Returns whether the node is now the standby's to serve.
    pub fn lapse(&mut self) -> bool {
        let held = *self == Self::Fresh;
        if held {
            *self = Self::Stale;
        }
        !held
    }
}

/// Whether a node is on the roster that the standby visits at each tick.
///
/// A sender joins without the node's lock, after it has filled the inbox; the standby leaves before it reads the inbox.
/// Both swap, so one of them sees what the other did.
#[derive(Default)]
pub(super) struct Enrolment(AtomicBool);

impl Enrolment {
    /// Returns whether the caller must add the node to the roster.
    #[inline]
    pub fn join(&self) -> bool {
        !self.0.swap(true, Ordering::AcqRel)
    }

    pub fn leave(&self) {
        self.0.swap(false, Ordering::AcqRel);
    }
}
