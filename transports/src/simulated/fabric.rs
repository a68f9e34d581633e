//! The fate of each packet, from its sender's NIC to its receiver's socket.

use std::collections::{BTreeMap, VecDeque};
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use fastrand::Rng;
use rustc_hash::FxHashMap;

use super::{Counts, Datagram, Effect, Nic, Rule};
use crate::{Address, Channel};

const BITS_PER_SECOND: u64 = 25_000_000_000;
/// Nanoseconds across a rail, and between two ranks of one host.
const DELAY: u64 = 10_000;
const LOCAL_DELAY: u64 = 500;
/// A NIC's queue holds what it can pass on in this many nanoseconds, and at least this many bytes.
const QUEUE_TIME: u64 = 1_000_000;
const QUEUE_BYTES: usize = 128 << 10;
/// Packets of a batch that arrive within this many nanoseconds of the first are handed over together, as by GRO.
const COALESCING: u64 = 20_000;

/// Packets of one batch, laid end to end.
pub struct Parcel {
    pub channel: Channel,
    pub bytes: Vec<u8>,
    pub segment: usize,
}

/// What one rank says to another of its host. Without bytes, that it has ended.
pub struct Record {
    pub from: u32,
    pub bytes: Option<Vec<u8>>,
}

enum Cargo {
    Parcel { socket: usize, parcel: Parcel },
    Record { to: u32, record: Record },
}

pub struct Socket {
    nic: Nic,
    /// Its place in `Fabric::ports`.
    port: usize,
    /// By channel.
    unread: [VecDeque<Parcel>; 2],
    unread_bytes: [usize; 2],
    pub is_open: bool,
}

impl Socket {
    pub fn pop(&mut self) -> Option<Parcel> {
        let parcel = self.unread.iter_mut().find_map(VecDeque::pop_front)?;
        self.unread_bytes[parcel.channel as usize] -= parcel.bytes.len();
        Some(parcel)
    }

    pub fn is_empty(&self) -> bool {
        self.unread_bytes == [0; 2]
    }

    pub fn clear(&mut self) {
        (self.unread, self.unread_bytes) = Default::default();
    }
}

/// One host's NIC on one rail.
#[derive(Default)]
struct Port {
    /// When it will have sent, and received, all that it holds.
    sending_until: u64,
    receiving_until: u64,
    /// The sockets of the host's ranks. Their UDP port numbers are their places here.
    sockets: Vec<usize>,
}

/// What the rules make of one packet.
#[derive(Default)]
struct Verdict {
    rate: u64,
    delay: u64,
    held_back: u64,
    replay_after: Option<u64>,
    damaged: bool,
}

pub struct Fabric {
    clock: Arc<AtomicU64>,
    pub random: Rng,
    pub rules: Vec<(usize, Rule)>,
    pub counts: Counts,
    pub sockets: Vec<Socket>,
    ports: Vec<Port>,
    port_of_host: FxHashMap<(u8, u32), usize>,
    port_of_ip: FxHashMap<(u8, IpAddr), usize>,
    /// What each rank has been sent from its own host, until it ends.
    pub records: FxHashMap<u32, VecDeque<Record>>,
    /// By time of arrival, then in order of sending.
    in_flight: BTreeMap<(u64, u64), Cargo>,
    launched: u64,
}

impl Fabric {
    pub fn new(seed: u64, clock: Arc<AtomicU64>) -> Self {
        let (rules, counts, sockets, ports, port_of_host, port_of_ip, records, in_flight) = Default::default();
        let random = Rng::with_seed(seed);
        Self { clock, random, rules, counts, sockets, ports, port_of_host, port_of_ip, records, in_flight, launched: 0 }
    }

    fn now(&self) -> u64 {
        self.clock.load(Ordering::Relaxed)
    }

    /// Adds a socket, and returns its index and address.
    pub fn bind(&mut self, nic: Nic) -> (usize, Address) {
        let port = *self.port_of_host.entry((nic.rail, nic.host)).or_insert_with(|| {
            self.ports.push(Port::default());
            self.ports.len() - 1
        });
        self.port_of_ip.insert((nic.rail, nic.ip), port);
        let number = u16::try_from(self.ports[port].sockets.len()).expect("a host has at most 65,536 ranks");
        let (socket, address) = (self.sockets.len(), Address::Udp { ip: nic.ip, ports: [number; 2] });
        self.ports[port].sockets.push(socket);
        self.sockets.push(Socket { nic, port, unread: Default::default(), unread_bytes: [0; 2], is_open: true });
        (socket, address)
    }

    /// The effects of the rules that reach a socket's NIC.
    pub fn effects_on(&self, socket: usize) -> impl Iterator<Item = Effect> {
        let Nic { rank, rail, .. } = self.sockets[socket].nic;
        self.rules.iter().filter(move |(_, rule)| rule.covers_nic(rank, rail)).map(|(_, rule)| rule.effect)
    }

    fn route(&self, from: usize, to: &Address) -> Option<usize> {
        let (Socket { nic, port, .. }, Address::Udp { ip, ports }) = (&self.sockets[from], to) else { return None };
        let port = if *ip == nic.ip { port } else { self.port_of_ip.get(&(nic.rail, *ip))? };
        self.ports[*port].sockets.get(usize::from(ports[0])).copied()
    }

    /// Sends a batch from a socket.
    pub fn transmit(&mut self, from: usize, to: &Address, Parcel { channel, mut bytes, segment }: Parcel) {
        self.counts.sent += bytes.len().div_ceil(segment) as u64;
        let Some(socket) = self.route(from, to) else { return };
        let cargo = |bytes: Vec<u8>| Cargo::Parcel { socket, parcel: Parcel { channel, bytes, segment } };
        // The bytes that arrive together, and the arrival times of their first and last packets.
        let mut run: Option<(Vec<u8>, u64, u64)> = None;
        for packet in bytes.chunks_mut(segment) {
            let Some(verdict) = self.judge(from, socket, packet) else { continue };
            let Some(arrival) = self.queue(from, socket, packet.len(), &verdict) else { continue };
            if let Some(later) = verdict.replay_after {
                self.counts.duplicated += 1;
                self.launch(arrival + later, cargo(packet.to_vec()));
            }
            let packet = if verdict.damaged { self.damage(packet) } else { packet };
            if verdict.held_back > 0 {
                self.counts.reordered += 1;
                self.launch(arrival + verdict.held_back, cargo(packet.to_vec()));
                continue;
            }
            let is_over = |(bytes, first, _): &mut (Vec<u8>, u64, u64)| {
                !(*first..*first + COALESCING).contains(&arrival) || !bytes.len().is_multiple_of(segment)
            };
            if let Some((bytes, _, last)) = run.take_if(is_over) {
                self.launch(last, cargo(bytes));
            }
            let (bytes, _, last) = run.get_or_insert((Vec::new(), arrival, arrival));
            bytes.extend_from_slice(packet);
            *last = arrival;
        }
        if let Some((bytes, _, last)) = run {
            self.launch(last, cargo(bytes));
        }
    }

    /// Applies the rules to a packet. `None` if one of them drops it; every rule sees it even so.
    fn judge(&mut self, from: usize, to: usize, bytes: &[u8]) -> Option<Verdict> {
        let (sender, receiver) = (&self.sockets[from].nic, &self.sockets[to].nic);
        let packet = Datagram { from: sender.rank, to: receiver.rank, rail: sender.rail, bytes };
        let mut verdict = Verdict { rate: BITS_PER_SECOND, delay: DELAY, ..Verdict::default() };
        let (mut mtu, mut cut, mut lost) = (sender.mtu.min(receiver.mtu), false, false);
        for (_, rule) in self.rules.iter().filter(|(_, rule)| rule.covers(packet)) {
            match rule.effect {
                Effect::Loss(chance) => lost |= self.random.f64() < chance,
                Effect::Corruption(chance) => verdict.damaged |= self.random.f64() < chance,
                Effect::Replay(chance, after) if self.random.f64() < chance => {
                    verdict.replay_after = Some(after.as_nanos() as u64);
                }
                Effect::Reordering(chance) if self.random.f64() < chance => {
                    verdict.held_back = self.random.u64(1..=10 * DELAY);
                }
                Effect::Delay(delay) => verdict.delay += delay.as_nanos() as u64,
                Effect::Rate(rate) => verdict.rate = verdict.rate.min(rate.max(1)),
                Effect::Mtu(limit) => mtu = mtu.min(limit),
                Effect::Cut => cut = true,
                Effect::Replay(..) | Effect::Reordering(_) | Effect::Errors(_) | Effect::Panics(_) | Effect::Stall => {}
            }
        }
        let count = match () {
            () if cut => &mut self.counts.cut,
            () if bytes.len() + sender.overhead() > mtu => &mut self.counts.oversized,
            () if lost => &mut self.counts.lost,
            () => return Some(verdict),
        };
        *count += 1;
        None
    }

    /// Passes a packet through the queues of both NICs, and returns when it arrives. `None` if either is full.
    fn queue(&mut self, from: usize, to: usize, len: usize, verdict: &Verdict) -> Option<u64> {
        let (now, out, into) = (self.now(), self.sockets[from].port, self.sockets[to].port);
        if out == into {
            return Some(now + LOCAL_DELAY);
        }
        let time_for = |bytes: usize| bytes as u64 * 8_000_000_000 / verdict.rate;
        let (span, longest_wait) = (time_for(len + self.sockets[from].nic.overhead()), time_for(QUEUE_BYTES));
        let mut pass = |busy_until: &mut u64| {
            let has_room = *busy_until <= now + longest_wait.max(QUEUE_TIME);
            self.counts.overflowed += u64::from(!has_room);
            has_room.then(|| {
                *busy_until = now.max(*busy_until) + span;
                *busy_until
            })
        };
        let sent = pass(&mut self.ports[out].sending_until)?;
        Some(sent.max(pass(&mut self.ports[into].receiving_until)?) + verdict.delay)
    }

    fn damage<'a>(&mut self, packet: &'a mut [u8]) -> &'a mut [u8] {
        self.counts.corrupted += 1;
        let place = self.random.usize(..packet.len());
        if place > 0 && self.random.u8(..8) == 0 {
            return &mut packet[..place];
        }
        packet[place] ^= 1 << self.random.u8(..8);
        packet
    }

    pub fn send_record(&mut self, to: u32, record: Record) {
        self.launch(self.now() + LOCAL_DELAY, Cargo::Record { to, record });
    }

    pub fn inject(&mut self, rank: u32, rail: u8, bytes: &[u8]) {
        let found = self.sockets.iter().position(|socket| (socket.nic.rank, socket.nic.rail) == (rank, rail));
        if let Some(socket) = found.filter(|_| !bytes.is_empty()) {
            let parcel = Parcel { channel: Channel::Priority, bytes: bytes.to_vec(), segment: bytes.len() };
            self.launch(self.now(), Cargo::Parcel { socket, parcel });
        }
    }

    fn launch(&mut self, arrival: u64, cargo: Cargo) {
        self.launched += 1;
        self.in_flight.insert((arrival, self.launched), cargo);
    }

    pub fn next_arrival(&self) -> Option<u64> {
        self.in_flight.first_key_value().map(|(&(arrival, _), _)| arrival)
    }

    pub fn deliver(&mut self, receivers: &mut Vec<u32>) {
        let now = self.now();
        while let Some(entry) = self.in_flight.first_entry().filter(|entry| entry.key().0 <= now) {
            match entry.remove() {
                Cargo::Record { to, record } => {
                    if let Some(records) = self.records.get_mut(&to) {
                        records.push_back(record);
                        receivers.push(to);
                    }
                }
                Cargo::Parcel { socket, parcel } => {
                    let (socket, channel) = (&mut self.sockets[socket], parcel.channel as usize);
                    if socket.unread_bytes[channel] >= socket.nic.socket_buffer {
                        self.counts.overrun += parcel.bytes.len().div_ceil(parcel.segment) as u64;
                    } else if socket.is_open {
                        socket.unread_bytes[channel] += parcel.bytes.len();
                        socket.unread[channel].push_back(parcel);
                        receivers.push(socket.nic.rank);
                    }
                }
            }
        }
    }
}
