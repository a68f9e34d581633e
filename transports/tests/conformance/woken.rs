//! The media that wake a task instead of making a descriptor readable: those of tasks, and the simulated ones.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Wake, Waker};

use twinrail_transports::in_process::Inboxes;
use twinrail_transports::simulated::{Network, Nic};
use twinrail_transports::{Arrival, Batch, Medium, Profile, Sweep};

use crate::harness::Pair;

/// Turns wakes into a readable descriptor.
struct Bell {
    clapper: UnixStream,
    sound: UnixStream,
}

impl Bell {
    fn new() -> Arc<Self> {
        let (clapper, sound) = UnixStream::pair().unwrap();
        clapper.set_nonblocking(true).unwrap();
        sound.set_nonblocking(true).unwrap();
        Arc::new(Self { clapper, sound })
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        // A full socket is readable already.
        _ = (&self.clapper).write(&[0]);
    }
}

/// A medium, and the part that its driver plays in waking the peer.
struct Driven<M, F> {
    medium: M,
    bell: Arc<Bell>,
    after_flush: F,
}

impl<M: Medium, F: FnMut() + Send> Medium for Driven<M, F> {
    fn profile(&self) -> &Profile {
        self.medium.profile()
    }

    fn send(&mut self, batch: Batch<'_>, fill: &mut dyn FnMut(&mut [u8])) -> io::Result<()> {
        self.medium.send(batch, fill)
    }

    fn flush(&mut self) -> io::Result<usize> {
        let remaining = self.medium.flush();
        std::iter::from_fn(|| self.medium.take_waker()).for_each(Waker::wake);
        (self.after_flush)();
        remaining
    }

    fn receive(&mut self, sweep: Sweep, sink: &mut dyn FnMut(Arrival<'_>)) -> io::Result<bool> {
        while (&self.bell.sound).read(&mut [0; 256]).is_ok() {}
        self.medium.receive(sweep, sink)
    }

    fn forsake(&mut self, rank: u32) {
        self.medium.forsake(rank);
    }

    fn park(&mut self, watch: &mut dyn FnMut(BorrowedFd<'_>)) -> bool {
        watch(self.bell.sound.as_fd());
        self.medium.park(watch)
    }
}

pub fn in_process() -> Pair {
    let inboxes = Inboxes::new(2);
    let end = |rank| {
        let bell = Bell::new();
        inboxes.set_bell(rank, bell.clone().into());
        Driven { medium: inboxes.medium(rank), bell, after_flush: || {} }
    };
    Pair::new(end(0), end(1))
}

#[cfg(target_os = "linux")]
pub fn between_threads() -> Pair {
    let threads = twinrail_transports::shared_memory::Threads::new(2).unwrap();
    let end = |rank| {
        let bell = Bell::new();
        threads.set_bell(rank, bell.clone().into());
        Driven { medium: threads.medium(rank), bell, after_flush: || {} }
    };
    Pair::new(end(0), end(1))
}

fn simulated<M: Medium + 'static>(open: impl Fn(&Network, u32) -> M) -> Pair {
    let (clock, bells) = (Arc::new(AtomicU64::new(0)), [Bell::new(), Bell::new()]);
    let network = Network::new(1, clock.clone());
    let end = |rank: u32| {
        let (medium, bell) = (open(&network, rank), bells[rank as usize].clone());
        let (network, clock, bells) = (network.clone(), clock.clone(), bells.clone());
        let after_flush = move || {
            let mut receivers = Vec::new();
            while let Some(arrival) = network.next_arrival() {
                clock.store(arrival, Relaxed);
                network.deliver(&mut receivers);
            }
            receivers.into_iter().for_each(|rank| bells[rank as usize].wake_by_ref());
        };
        Driven { medium, bell, after_flush }
    };
    Pair::new(end(0), end(1))
}

pub fn simulated_nics() -> Pair {
    simulated(|network, rank| {
        let mut nic = Nic::new(rank, rank, 0);
        nic.socket_buffer = 2 << 20;
        network.open(nic)
    })
}

pub fn simulated_memory() -> Pair {
    simulated(Network::open_memory)
}
