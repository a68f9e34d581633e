//! The ranks of one thread, as a single task.
//!
//! A rank that wakes itself, or is woken from another core while this one still polls, then costs neither a trip
//! through the runtime nor a system call.

use std::future::poll_fn;
use std::num::NonZero;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};
use std::{hint, thread};

use futures::task::AtomicWaker;

/// The polls, and the idle looks at the flag, between two returns to the runtime. Either take some microseconds.
const POLLS: u32 = 8;
const LOOKS: u32 = 128;

pub(super) fn cores() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get)
}

/// The threads over which `run` spreads so many ranks.
pub(super) fn count(ranks: usize) -> usize {
    cores().min(ranks)
}

/// Whether the ranks poll rings for themselves, instead of their threads waiting for wakes.
pub(super) fn has_a_thread_each(ranks: usize, threads: usize) -> bool {
    cfg!(target_os = "linux") && ranks == threads && ranks > 1
}

/// The first of a thread's ranks, which are consecutive.
pub(crate) fn first_rank(thread: usize, threads: usize, ranks: usize) -> usize {
    thread * ranks / threads
}

pub(super) fn ranks_of(thread: usize, threads: usize, ranks: usize) -> Range<usize> {
    first_rank(thread, threads, ranks)..first_rank(thread + 1, threads, ranks)
}

const RUNNING: u8 = 0;
const WOKEN: u8 = 1;
const ASLEEP: u8 = 2;

#[derive(Default)]
struct Flag {
    state: AtomicU8,
    task: AtomicWaker,
}

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.state.swap(WOKEN, Ordering::AcqRel) == ASLEEP {
            self.task.wake();
        }
    }
}

/// Runs `work` as a task of the current arbiter. When it waits, the thread looks for a wake for `spin` before it sleeps.
pub(super) async fn work<T: 'static>(work: impl Future<Output = T> + 'static, spin: Duration) -> T {
    let (mut work, flag) = (Box::pin(work), Arc::new(Flag { state: WOKEN.into(), ..Flag::default() }));
    let (waker, mut idle_since) = (Waker::from(flag.clone()), None);
    let task = poll_fn(move |cx| {
        let looks = if spin.is_zero() { 1 } else { LOOKS };
        for _ in 0..POLLS {
            let woken = |_| flag.state.load(Ordering::Relaxed) == WOKEN || (hint::spin_loop(), false).1;
            if !(0..looks).any(woken) {
                if idle_since.get_or_insert_with(Instant::now).elapsed() < spin {
                    thread::yield_now();
                    break;
                }
                flag.task.register(cx.waker());
                if flag.state.compare_exchange(RUNNING, ASLEEP, Ordering::AcqRel, Ordering::Acquire) != Err(WOKEN) {
                    return Poll::Pending;
                }
            }
            flag.state.swap(RUNNING, Ordering::AcqRel);
            idle_since = None;
            if let ready @ Poll::Ready(_) = work.as_mut().poll(&mut Context::from_waker(&waker)) {
                return ready;
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    });
    actix_rt::spawn(task).await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
