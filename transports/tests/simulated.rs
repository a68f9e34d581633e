//! The simulated network does what its rules say, and counts it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use twinrail_transports::simulated::{Effect, Network, Nic, Rule, SimulatedNic};
use twinrail_transports::{Arrival, Batch, Channel, Medium, Sweep};

const LEN: usize = 1000;

struct Hosts {
    clock: Arc<AtomicU64>,
    network: Network,
    nics: Vec<SimulatedNic>,
}

fn packet(number: usize) -> Vec<u8> {
    (number as u32).to_be_bytes().repeat(LEN / 4)
}

fn packets(count: usize) -> Vec<Vec<u8>> {
    (0..count).map(packet).collect()
}

impl Hosts {
    fn new(seed: u64, rule: Rule) -> Self {
        let clock = Arc::new(AtomicU64::new(0));
        let network = Network::new(seed, clock.clone());
        network.impose(0, rule);
        let nics = (0..3).map(|rank| network.open(Nic::new(rank, rank, 0))).collect();
        Self { clock, network, nics }
    }

    /// Sends `count` packets at once, in batches of ten, and returns how many batches stay behind.
    fn send(&mut self, from: usize, to: usize, count: usize) -> usize {
        let to = &self.nics[to].profile().address.clone();
        for bytes in packets(count).chunks(10).map(<[_]>::concat) {
            let batch = Batch { to, channel: Channel::Data, len: bytes.len(), segment: LEN, attachment: None };
            self.nics[from].send(batch, &mut |room| room.copy_from_slice(&bytes)).unwrap();
        }
        self.nics[from].flush().unwrap()
    }

    /// Lets everything arrive, and then reads it.
    fn receive(&mut self, at: usize) -> Vec<Vec<u8>> {
        while let Some(arrival) = self.network.next_arrival() {
            self.clock.store(arrival, Relaxed);
            self.network.deliver(&mut Vec::new());
        }
        let mut arrived = Vec::new();
        let mut sink = |arrival: Arrival<'_>| match arrival {
            Arrival::Datagrams { bytes, segment } => arrived.extend(bytes.chunks(segment).map(Vec::from)),
            other => panic!("unexpected {other:?}"),
        };
        while self.nics[at].receive(Sweep::All, &mut sink).unwrap() {}
        arrived
    }
}

fn cross(seed: u64, effect: Effect, count: usize) -> (Vec<Vec<u8>>, Hosts) {
    let mut hosts = Hosts::new(seed, Rule::new(effect));
    hosts.send(0, 1, count);
    (hosts.receive(1), hosts)
}

#[test]
fn chance_faults_strike_at_their_rate_and_are_counted() {
    let about_a_tenth = |count: u64| {
        assert!((60..140).contains(&count), "{count}");
        count as usize
    };
    let (arrived, hosts) = cross(1, Effect::Loss(0.1), 1000);
    assert!(arrived.is_sorted());
    assert_eq!(arrived.len(), 1000 - about_a_tenth(hosts.network.counts().lost));

    let (arrived, hosts) = cross(1, Effect::Replay(0.1, Duration::from_secs(1)), 1000);
    assert!(arrived[..1000] == packets(1000));
    assert_eq!(arrived.len(), 1000 + about_a_tenth(hosts.network.counts().duplicated));

    let (arrived, hosts) = cross(1, Effect::Corruption(0.1), 1000);
    let damaged = arrived.iter().enumerate().filter(|&(number, bytes)| *bytes != packet(number)).count();
    assert_eq!(damaged, about_a_tenth(hosts.network.counts().corrupted));

    let (mut arrived, hosts) = cross(1, Effect::Reordering(0.1), 1000);
    about_a_tenth(hosts.network.counts().reordered);
    assert!(!arrived.is_sorted());
    arrived.sort();
    assert!(arrived == packets(1000));
}

#[test]
fn the_seed_decides_everything() {
    let run = |seed| cross(seed, Effect::Loss(0.5), 100).0;
    assert!(run(1) == run(1) && run(1) != run(2));
}

#[test]
fn a_cut_can_be_one_way_and_can_heal() {
    let mut hosts = Hosts::new(1, Rule { from: Some(0), ..Rule::new(Effect::Cut) });
    hosts.send(0, 1, 5);
    hosts.send(1, 0, 5);
    assert_eq!((hosts.receive(1).len(), hosts.receive(0).len(), hosts.network.counts().cut), (0, 5, 5));
    hosts.network.lift(0);
    hosts.send(0, 1, 5);
    assert_eq!(hosts.receive(1).len(), 5);
}

#[test]
fn the_mtu_counts_the_ip_and_udp_headers() {
    assert_eq!(cross(1, Effect::Mtu(LEN + 28), 5).0.len(), 5);
    assert_eq!(cross(1, Effect::Mtu(LEN + 27), 5).1.network.counts().oversized, 5);
}

#[test]
fn senders_share_the_receivers_rate_and_overflow_its_queue() {
    let mut hosts = Hosts::new(1, Rule::new(Effect::Rate(8 * (LEN as u64 + 28) * 1000)));
    hosts.send(0, 2, 100);
    hosts.send(1, 2, 100);
    let arrived = hosts.receive(2).len() as u64;
    assert_eq!((arrived, hosts.network.counts().overflowed), (128, 72));
    assert_eq!(hosts.clock.load(Relaxed) / 1_000_000, arrived, "a packet takes a millisecond");
}

#[test]
fn an_unread_socket_overruns() {
    let mut hosts = Hosts::new(1, Rule::new(Effect::Delay(Duration::from_secs(1))));
    for _ in 0..2 {
        hosts.send(0, 1, 2000);
        hosts.receive(0);
    }
    assert_eq!((hosts.receive(1).len(), hosts.network.counts().overrun), (3150, 850));
}

#[test]
fn a_medium_can_stall_fail_and_panic() {
    let mut hosts = Hosts::new(1, Rule { at: Some(0), ..Rule::new(Effect::Stall) });
    assert_eq!((hosts.send(0, 1, 20), hosts.send(1, 0, 20), hosts.receive(1).len()), (2, 0, 0));
    hosts.network.lift(0);
    assert_eq!((hosts.send(0, 1, 0), hosts.receive(1).len()), (0, 20));

    hosts.network.impose(0, Rule::new(Effect::Errors(1.0)));
    assert!(hosts.nics[0].flush().is_err() && hosts.nics[0].reopen().is_err());
    hosts.network.lift(0);
    hosts.network.impose(0, Rule::new(Effect::Panics(1.0)));
    assert!(catch_unwind(AssertUnwindSafe(|| hosts.nics[0].flush())).is_err());
    let counts = hosts.network.counts();
    assert_eq!((counts.stalls, counts.errors, counts.panics), (1, 2, 1));
}
