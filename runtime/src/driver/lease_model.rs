//! The hand-over of `lease.rs` under loom, which tries every interleaving of a caller, a sender and the standby.

#[path = "lease.rs"]
#[expect(dead_code, clippy::duplicate_mod, reason = "this is the same source, on loom's atomics")]
mod lease;

use lease::{Enrolment, Lease};
use loom::sync::atomic::{self, AtomicBool, Ordering};
use loom::sync::{Arc, Mutex};
use loom::thread;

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
