//! A network on a virtual clock, whose every fault follows from one seed.
//!
//! Each rail is a switch of its own. A packet waits its turn at the sender's NIC and again at the receiver's, each
//! with a bounded queue, and then in the receiver's socket buffer. [`Rule`]s lose, damage or delay it on the way.

mod fabric;
mod media;
mod rules;

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use fabric::Fabric;
pub use media::{SimulatedMemory, SimulatedNic};
use parking_lot::Mutex;
pub use rules::{Counts, Datagram, Effect, Filter, Rule};

/// One rank's view of one of its host's NICs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Nic {
    /// The rank.
    pub rank: u32,
    /// Its host. The ranks of a host share the NIC's bandwidth.
    pub host: u32,
    /// The switch that it is plugged into.
    pub rail: u8,
    /// Its address. One that several hosts have leads each of them back to itself.
    pub ip: IpAddr,
    /// The length of its subnet's prefix.
    pub prefix: u8,
    /// The longest IP packet that it sends or takes.
    pub mtu: usize,
    /// The bytes that each channel's socket holds unread.
    pub socket_buffer: usize,
    /// Whether it sits on another NUMA node than the rank.
    pub far: bool,
}

impl Nic {
    /// An Ethernet NIC with a private address in its rail's subnet. `host` is below 65,534.
    pub fn new(rank: u32, host: u32, rail: u8) -> Self {
        let ip = Ipv4Addr::from_bits(10 << 24 | u32::from(rail) << 16 | (host + 1)).into();
        Self { rank, host, rail, ip, prefix: 16, mtu: 1500, socket_buffer: 3 << 20, far: false }
    }

    /// Its name, such as `rail0`.
    pub fn name(&self) -> String {
        format!("rail{}", self.rail)
    }

    /// The bytes of IP and UDP header on each packet.
    fn overhead(&self) -> usize {
        if self.ip.is_ipv4() { 28 } else { 48 }
    }
}

/// All rails and hosts. Times are nanoseconds on the clock that it was given, which its owner advances.
#[derive(Clone)]
pub struct Network(Arc<Mutex<Fabric>>);

impl Network {
    /// A network of 25 Gbit/s and 10 µs each way, with no faults yet.
    pub fn new(seed: u64, clock: Arc<AtomicU64>) -> Self {
        Self(Arc::new(Mutex::new(Fabric::new(seed, clock))))
    }

    /// Plugs in a NIC.
    pub fn open(&self, nic: Nic) -> SimulatedNic {
        SimulatedNic::open(self.clone(), nic)
    }

    /// The medium between `rank` and the others of its host. No rule touches it.
    pub fn open_memory(&self, rank: u32) -> SimulatedMemory {
        SimulatedMemory::open(self.clone(), rank)
    }

    /// Applies `rule` to what is sent from now on, until it is lifted under the same `name`.
    pub fn impose(&self, name: usize, rule: Rule) {
        self.0.lock().rules.push((name, rule));
    }

    /// Ends a rule.
    pub fn lift(&self, name: usize) {
        self.0.lock().rules.retain(|(known, _)| *known != name);
    }

    /// Has a packet from outside the job arrive now at a rank's NIC, if it has one on that rail.
    pub fn inject(&self, rank: u32, rail: u8, bytes: &[u8]) {
        self.0.lock().inject(rank, rail, bytes);
    }

    /// When the next packet or record arrives, if any is on its way.
    pub fn next_arrival(&self) -> Option<u64> {
        self.0.lock().next_arrival()
    }

    /// Puts what is due where its medium will find it, and adds each receiving rank to `receivers`.
    pub fn deliver(&self, receivers: &mut Vec<u32>) {
        self.0.lock().deliver(receivers);
    }

    /// What has happened to packets so far.
    pub fn counts(&self) -> Counts {
        self.0.lock().counts
    }
}
