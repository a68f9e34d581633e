//! Tests of the medium, and what they share. The interleavings are in `tests/shared_memory_loom.rs`.

mod delivery;
mod guards;
mod processes;
mod rings;

use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};

use super::*;
use crate::Channel;

/// An [`Arrival`] that owns its bytes.
#[derive(Debug, PartialEq, Eq)]
enum Heard {
    Record(u32, Vec<u8>),
    Hangup(u32),
}

fn open(job: u64, rank: u32) -> SharedMemory {
    SharedMemory::open(job, rank, &Options::default()).unwrap()
}

/// The ranks of a new job.
fn job<const N: usize>() -> [SharedMemory; N] {
    let job = fastrand::u64(..);
    std::array::from_fn(|rank| open(job, rank as u32))
}

/// Two ranks, of which the first has sent to the second and been answered.
fn connected() -> [SharedMemory; 2] {
    let [mut a, mut b] = job();
    post(&mut a, 1, b"hello");
    assert_eq!(take(&mut b, 1), [Heard::Record(0, b"hello".into())]);
    assert_eq!(sweep(&mut a, Sweep::All), []);
    [a, b]
}

/// The `number`th record of a stream: its length and bytes follow from the number.
fn numbered(number: u64) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(number);
    let longest = [56, 56, 300, 5000, MAX_PACKET][random.usize(..5)];
    let mut bytes = vec![0; random.usize(1..=longest)];
    random.fill(&mut bytes);
    bytes
}

fn batch(to: &Address, len: usize) -> Batch<'_> {
    Batch { to, channel: Channel::Priority, len, segment: len, attachment: None }
}

fn send(medium: &mut SharedMemory, to: u32, bytes: &[u8]) {
    medium.send(batch(&Address::Rank(to), bytes.len()), &mut |room| room.copy_from_slice(bytes)).unwrap();
}

/// Sends, and flushes until nothing waits.
fn post(medium: &mut SharedMemory, to: u32, bytes: &[u8]) {
    send(medium, to, bytes);
    until(|| medium.flush().unwrap() == 0);
}

fn sweep(medium: &mut SharedMemory, sweep: Sweep) -> Vec<Heard> {
    let mut heard = Vec::new();
    let mut sink = |arrival: Arrival<'_>| match arrival {
        Arrival::Record { from, bytes, .. } => heard.push(Heard::Record(from, bytes.into())),
        Arrival::Hangup { from } => heard.push(Heard::Hangup(from)),
        Arrival::Datagrams { .. } => panic!("datagrams from shared memory"),
    };
    assert_eq!(medium.receive(sweep, &mut sink).unwrap(), !heard.is_empty());
    heard
}

/// Waits for at least `count` arrivals, asleep whenever the medium allows it.
fn take(medium: &mut SharedMemory, count: usize) -> Vec<Heard> {
    let mut heard = Vec::new();
    until(|| {
        heard.extend(sweep(medium, Sweep::All));
        if heard.len() < count && medium.park(&mut |_| {}) {
            assert!(is_rung(medium, PATIENCE), "no wake-up after {} of {count} arrivals", heard.len());
        }
        heard.len() >= count
    });
    heard
}

/// Whether the descriptor that `park` names becomes readable within `time`.
fn is_rung(medium: &SharedMemory, time: Duration) -> bool {
    let watched = &mut [PollFd::new(&medium.local.poller, PollFlags::IN)];
    rustix::event::poll(watched, Some(&Timespec::try_from(time).unwrap())).unwrap() == 1
}

const PATIENCE: Duration = Duration::from_secs(60);

fn until(mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting");
        std::thread::yield_now();
    }
}
