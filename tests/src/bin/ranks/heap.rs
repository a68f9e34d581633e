//! The system's allocator, with counters.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);
static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn count(layout: Layout) {
    ALLOCATIONS.fetch_add(1, Relaxed);
    PEAK.fetch_max(LIVE.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
}

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(start, layout) }
    }
}

/// What this process took from the heap during some work.
#[derive(Debug)]
pub struct Usage {
    pub allocations: usize,
    /// Bytes above what it held before: at most, and at the end.
    pub peak: usize,
    pub kept: usize,
}

/// Calls `start` and awaits the work that it returns.
pub async fn measure<F: Future>(start: impl FnOnce() -> F) -> (F::Output, Usage) {
    let (allocations, before) = (ALLOCATIONS.load(Relaxed), LIVE.load(Relaxed));
    PEAK.store(before, Relaxed);
    let output = start().await;
    let [peak, kept] = [&PEAK, &LIVE].map(|bytes| bytes.load(Relaxed).saturating_sub(before));
    (output, Usage { allocations: ALLOCATIONS.load(Relaxed) - allocations, peak, kept })
}
