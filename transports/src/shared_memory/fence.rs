//! Memory fences between processes, including a lopsided pair that moves the whole cost to the side that is rare.
//!
//! A real fence after each record would stall its writer until the cache line came back from the reader.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{compiler_fence, fence};

use rustix::thread::{MembarrierCommand, membarrier};

/// An ordinary fence.
#[inline]
pub fn full() {
    fence(SeqCst);
}

/// The lopsided pair: [`Lopsided::light`] in one process and [`Lopsided::heavy`] in another act as two full fences.
#[derive(Clone, Copy)]
pub struct Lopsided {
    enrolled: bool,
}

impl Lopsided {
    /// Asks the kernel to interrupt this process for others' heavy fences. The first call may take some milliseconds if
    /// the process already has several threads.
    pub fn enrol() -> Self {
        static ENROLLED: OnceLock<bool> = OnceLock::new();
        Self { enrolled: *ENROLLED.get_or_init(|| membarrier(MembarrierCommand::RegisterGlobalExpedited).is_ok()) }
    }

    /// Free, unless the kernel refused the enrolment.
    #[inline]
    pub fn light(self) {
        if self.enrolled { compiler_fence(SeqCst) } else { full() }
    }

    /// Whether this process may call [`Lopsided::heavy`].
    pub fn has_heavy(self) -> bool {
        self.enrolled
    }

    /// Runs a fence on every core that is running an enrolled process, which takes microseconds.
    pub fn heavy(self) {
        membarrier(MembarrierCommand::GlobalExpedited).expect("the kernel accepted our enrolment for membarrier");
    }
}
