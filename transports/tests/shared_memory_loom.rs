//! The shared-memory ring, board and inbox in every interleaving, over loom's memory in place of a mapping.
#![cfg(target_os = "linux")]
#![expect(dead_code, reason = "the modules under test have other callers")]

#[path = "../src/shared_memory/board.rs"]
mod board;
#[path = "../src/shared_memory/inbox.rs"]
mod inbox;
#[path = "../src/shared_memory/ring.rs"]
mod ring;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use loom::sync::atomic::AtomicBool;
use loom::thread;
use twinrail_transports::Arrival;

use self::board::Board;
use self::fence::Lopsided;
use self::inbox::Inbox;
use self::region::Region;
use self::ring::{FIRST_TRACK, Reader, Writer};

/// Memory in which loom sees every access.
mod region {
    use std::sync::{Arc, Mutex};

    use loom::cell::UnsafeCell;
    use loom::sync::atomic::AtomicU64;

    const LINE: usize = 64;

    /// The first word of a cache line, and a cell whose accesses stand for those of the other bytes.
    struct Line(AtomicU64, UnsafeCell<()>);

    #[derive(Clone)]
    pub struct Region(Arc<[Line]>, Arc<Mutex<Vec<u8>>>);

    impl Region {
        pub fn new(len: usize) -> Self {
            let lines = (0..len / LINE).map(|_| Line(AtomicU64::new(0), UnsafeCell::new(())));
            Self(lines.collect(), Arc::new(Mutex::new(vec![0; len])))
        }

        pub fn fetch(&self, _: usize) {}

        pub fn claim(&self, _: usize) {}

        pub fn len(&self) -> usize {
            self.0.len() * LINE
        }

        pub fn word(&self, offset: usize) -> &AtomicU64 {
            assert!(offset.is_multiple_of(LINE));
            &self.0[offset / LINE].0
        }

        pub unsafe fn read(&self, offset: usize, len: usize, look: impl FnOnce(&[u8])) {
            self.lines(offset, len).for_each(|line| line.1.with(|_| ()));
            look(&self.1.lock().unwrap()[offset..][..len]);
        }

        pub unsafe fn write(&self, offset: usize, len: usize, fill: impl FnOnce(&mut [u8])) {
            self.lines(offset, len).for_each(|line| line.1.with_mut(|_| ()));
            fill(&mut self.1.lock().unwrap()[offset..][..len]);
        }

        fn lines(&self, offset: usize, len: usize) -> impl Iterator<Item = &Line> {
            self.0[offset / LINE..(offset + len).div_ceil(LINE)].iter()
        }
    }
}

/// Each half of the lopsided pair is the full fence that membarrier makes of it.
mod fence {
    pub fn full() {
        loom::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
    }

    #[derive(Clone, Copy)]
    pub struct Lopsided;

    impl Lopsided {
        pub fn light(self) {
            full();
        }

        pub fn has_heavy(self) -> bool {
            true
        }

        pub fn heavy(self) {
            full();
        }
    }
}

fn model(test: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.max_branches = 10_000;
    builder.preemption_bound = Some(3);
    builder.check(test);
}

fn ring(capacity: usize) -> (Writer, Reader) {
    let memory = Region::new(ring::footprint(capacity));
    (Writer::new(memory.clone()), Reader::new(memory, capacity))
}

/// Four records, of which the first track holds two.
fn pass_four_records(capacity: usize) {
    const LEN: usize = 1400;
    let (mut writer, mut reader) = ring(capacity);
    let writing = thread::spawn(move || {
        for number in 1..=4 {
            while !writer.push(LEN, |room| room.fill(number)) {
                thread::yield_now();
            }
        }
    });
    for number in 1..=4 {
        while reader.drain(1, |bytes| assert_eq!(bytes, [number; LEN])) == Ok(0) {
            thread::yield_now();
        }
    }
    writing.join().unwrap();
    assert!(!reader.has_news());
}

#[test]
fn records_arrive_whole_while_the_ring_wraps() {
    model(|| pass_four_records(FIRST_TRACK));
}

#[test]
fn records_arrive_whole_while_the_ring_grows() {
    model(|| pass_four_records(2 * FIRST_TRACK));
}

/// A receiving rank. Its doorbell stands for a socket, which stays readable until it is read.
struct Receiver {
    inbox: Inbox,
    board: Region,
    doorbell: Arc<AtomicBool>,
    records: usize,
}

impl Receiver {
    fn new() -> Self {
        let board = Region::new(Board::SIZE);
        let inbox = Inbox::new(Board::new(board.clone()), Lopsided);
        Self { inbox, board, doorbell: Arc::new(AtomicBool::new(false)), records: 0 }
    }

    fn connect(&mut self) -> Sender {
        let (ring, reader) = ring(2 * FIRST_TRACK);
        let slot = self.inbox.add(0, reader).unwrap();
        Sender { ring, slot, board: Board::new(self.board.clone()), doorbell: Arc::clone(&self.doorbell) }
    }

    /// Connects a sender that has been busy enough to be watched.
    fn connect_busy(&mut self) -> Sender {
        let mut sender = self.connect();
        (0..inbox::BUSY).for_each(|_| assert!(sender.ring.push(1, |_| {})));
        self.receive();
        assert!(sender.ring.is_watched());
        self.records = 0;
        sender
    }

    fn receive(&mut self) {
        self.inbox.wake();
        self.doorbell.swap(false, Acquire);
        self.inbox.sweep(&mut |_| self.records += 1).unwrap();
    }

    /// Tries to sleep `naps` times while each sender sends a record. A last sleep must not outlast any of them.
    fn race(mut self, senders: Vec<Sender>, naps: usize) {
        let expected = senders.len();
        let threads: Vec<_> = senders.into_iter().map(|mut sender| thread::spawn(move || sender.send())).collect();
        let mut asleep = false;
        for _ in 0..naps {
            self.receive();
            asleep = self.inbox.park();
        }
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        if !asleep || self.doorbell.load(Relaxed) {
            self.receive();
        }
        assert_eq!(self.records, expected);
    }
}

struct Sender {
    ring: Writer,
    slot: usize,
    board: Board,
    doorbell: Arc<AtomicBool>,
}

impl Sender {
    fn send(&mut self) {
        assert!(self.ring.push(1, |room| room[0] = 1));
        if !inbox::will_be_found(&self.ring, Lopsided) {
            let ring_doorbell = || {
                self.doorbell.swap(true, Release);
                Ok::<_, ()>(())
            };
            self.board.post(self.slot, ring_doorbell).unwrap();
        }
    }
}

#[test]
fn no_wake_up_is_lost_when_the_ring_is_not_watched() {
    model(|| {
        let mut receiver = Receiver::new();
        let sender = receiver.connect();
        receiver.race(vec![sender], 2);
    });
}

#[test]
fn no_wake_up_is_lost_when_a_sleep_ends_the_watch() {
    model(|| {
        let mut receiver = Receiver::new();
        let sender = receiver.connect_busy();
        receiver.race(vec![sender], 1);
    });
}

#[test]
fn a_ring_of_the_doorbell_is_not_credited_to_a_later_sleep() {
    model(|| {
        let mut receiver = Receiver::new();
        let senders = vec![receiver.connect(), receiver.connect()];
        receiver.race(senders, 2);
    });
}

#[test]
fn no_record_is_missed_when_idleness_ends_the_watch() {
    model(|| {
        let mut receiver = Receiver::new();
        let mut sender = receiver.connect_busy();
        let sending = thread::spawn(move || {
            sender.send();
            sender
        });
        (0..2 * inbox::PERIOD).for_each(|_| receiver.inbox.tick());
        receiver.receive();
        assert!(!sending.join().unwrap().ring.is_watched());
        receiver.receive();
        assert_eq!(receiver.records, 1);
    });
}
