//! Two media that reach each other, and ways to pass packets between them.

use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use twinrail_transports::{Address, Arrival, Batch, Channel, Kind, Medium, Sweep};

/// How long something that must happen may take on a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// A sender `a` and a receiver `b`.
pub struct Pair {
    pub a: Box<dyn Medium>,
    pub b: Box<dyn Medium>,
}

impl Pair {
    pub fn new(a: impl Medium + 'static, b: impl Medium + 'static) -> Self {
        Self { a: Box::new(a), b: Box::new(b) }
    }

    /// Swaps sender and receiver.
    pub fn turn(&mut self) {
        std::mem::swap(&mut self.a, &mut self.b);
    }

    /// Sends one batch, and checks that just that arrives.
    pub fn transfer(&mut self, channel: Channel, batch: &[Vec<u8>]) {
        post(&mut *self.a, &self.b.profile().address, channel, batch);
        self.expect(Sweep::All, batch);
    }

    pub fn expect(&mut self, sweep: Sweep, expected: &[Vec<u8>]) {
        expect(&mut *self.a, &mut *self.b, sweep, expected);
    }
}

/// A packet whose bytes depend on `seed`.
pub fn packet(seed: usize, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed as u64).fill(&mut bytes);
    bytes
}

pub fn packets(count: usize, len: usize) -> Vec<Vec<u8>> {
    (0..count).map(|seed| packet(seed, len)).collect()
}

/// Queues `packets`: as one batch on a network medium, and one by one on a local medium.
pub fn post(medium: &mut dyn Medium, to: &Address, channel: Channel, packets: &[Vec<u8>]) {
    let together = if medium.profile().kind == Kind::Network { packets.len() } else { 1 };
    for packets in packets.chunks(together) {
        let bytes = packets.concat();
        let batch = Batch { to, channel, len: bytes.len(), segment: packets[0].len(), attachment: None };
        medium.send(batch, &mut |space| space.copy_from_slice(&bytes)).unwrap();
    }
}

/// Flushes `sender` and sweeps `receiver` until `expected` has arrived, and checks that nothing else has. A local
/// medium must also keep the order and name the sender.
pub fn expect(sender: &mut dyn Medium, receiver: &mut dyn Medium, sweep: Sweep, expected: &[Vec<u8>]) {
    let (deadline, origin) = (Instant::now() + PATIENCE, sender.profile().address);
    let is_network = receiver.profile().kind == Kind::Network;
    let mut arrived = Vec::new();
    while arrived.len() < expected.len() {
        assert!(Instant::now() < deadline, "only {} of {} packets arrived", arrived.len(), expected.len());
        sender.flush().unwrap();
        let before = arrived.len();
        let any = receiver.receive(sweep, &mut |arrival| match arrival {
            Arrival::Datagrams { bytes, segment } if is_network => arrived.extend(bytes.chunks(segment).map(Vec::from)),
            Arrival::Record { from, bytes, attachment: None } if !is_network => {
                assert_eq!(Address::Rank(from), origin);
                arrived.push(bytes.to_vec());
            }
            other => panic!("unexpected {other:?}"),
        });
        assert_eq!(any.unwrap(), arrived.len() > before);
    }
    assert_eq!(sender.flush().unwrap(), 0);
    assert!(!receiver.receive(Sweep::All, &mut |_| {}).unwrap(), "more arrived than was sent");
    let mut expected = expected.to_vec();
    if is_network {
        arrived.sort();
        expected.sort();
    }
    assert!(arrived == expected, "the {} packets that arrived are not the {} sent", arrived.len(), expected.len());
}

/// Parks the receiver and sends it `batch`, `early` meaning before it parks. Returns once it would have woken.
pub fn sleep_until_arrival(pair: &mut Pair, channel: Channel, batch: &[Vec<u8>], early: bool) {
    let to = pair.b.profile().address;
    let mut send = || {
        post(&mut *pair.a, &to, channel, batch);
        pair.a.flush().unwrap();
    };
    if early {
        send();
    }
    let mut watched = Vec::new();
    let may_sleep = pair.b.park(&mut |descriptor| watched.push(descriptor.try_clone_to_owned().unwrap()));
    if !early {
        assert!(may_sleep && !becomes_readable(&watched, Duration::ZERO), "an idle medium does not sleep");
        send();
    }
    assert!(!may_sleep || becomes_readable(&watched, PATIENCE), "the sleeper was not woken");
}

pub fn becomes_readable(descriptors: &[OwnedFd], within: Duration) -> bool {
    let mut polled: Vec<_> = descriptors.iter().map(|descriptor| PollFd::new(descriptor, PollFlags::IN)).collect();
    rustix::io::retry_on_intr(|| poll(&mut polled, Some(&within.try_into().unwrap()))).unwrap() > 0
}
