//! The hand-over of a node between its callers and the standby.

#[cfg(not(loom))]
use std::sync::atomic::{AtomicBool, Ordering};

#[cfg(loom)]
use loom::sync::atomic::{AtomicBool, Ordering};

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

#[cfg(all(test, loom))]
mod tests {
    use loom::sync::{Arc, Mutex};
    use loom::thread;

    use super::*;

    /// A node reduced to its lease, the work that a call left in it, and its inbox.
    struct Model {
        locked: Mutex<(Lease, bool)>,
        inbox: AtomicBool,
        enrolment: Enrolment,
        roster: Mutex<u32>,
    }

    impl Model {
        fn enrol(&self) {
            *self.roster.lock().unwrap() += u32::from(self.enrolment.join());
        }

        /// As `Standby::tick`. Returns whether the node was on the roster.
        fn tick(&self) -> bool {
            let listed = std::mem::take(&mut *self.roster.lock().unwrap());
            assert!(listed <= 1);
            if listed == 1 {
                match self.locked.try_lock().ok().and_then(|mut node| node.0.lapse().then_some(node)) {
                    Some(mut node) => {
                        self.enrolment.leave();
                        self.inbox.swap(false, Ordering::Acquire);
                        *node = (Lease::Idle, false);
                    }
                    None => *self.roster.lock().unwrap() += 1,
                }
            }
            listed == 1
        }
    }

    #[test]
    fn no_call_and_no_arrival_is_left_unserved() {
        loom::model(|| {
            let model = Arc::new(Model {
                locked: Mutex::new((Lease::Stale, false)),
                inbox: AtomicBool::new(false),
                enrolment: Enrolment::default(),
                roster: Mutex::new(0),
            });
            model.enrol();
            let (caller, sender) = (model.clone(), model.clone());
            let threads = [
                thread::spawn(move || {
                    let mut node = caller.locked.lock().unwrap();
                    if node.0 != Lease::Fresh {
                        caller.enrol();
                    }
                    *node = (Lease::Fresh, true);
                }),
                thread::spawn(move || {
                    sender.inbox.store(true, Ordering::Release);
                    sender.enrol();
                }),
            ];
            model.tick();
            threads.into_iter().for_each(|thread| thread.join().unwrap());
            while model.tick() {}
            assert_eq!(*model.locked.lock().unwrap(), (Lease::Idle, false));
            assert!(!model.inbox.load(Ordering::Acquire));
        });
    }
}
