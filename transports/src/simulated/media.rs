//! The two media that a simulated rank holds: a NIC, and its host's shared memory.

use std::collections::{BTreeSet, VecDeque};
use std::os::fd::BorrowedFd;
use std::{io, panic};

use super::fabric::{Parcel, Record};
use super::{Effect, Network, Nic};
use crate::{Address, Arrival, Batch, Kind, Medium, Profile, Sweep};

/// The most arrivals that one call hands over.
const BURST: usize = 32;

fn filled(len: usize, fill: &mut dyn FnMut(&mut [u8])) -> Vec<u8> {
    // Real buffers hold old bytes, so a sender must not count on zeros.
    let mut bytes = vec![0xa5; len];
    fill(&mut bytes);
    bytes
}

/// A rank's sockets on one rail of a [`Network`].
pub struct SimulatedNic {
    network: Network,
    profile: Profile,
    socket: usize,
    outbox: Vec<(Address, Parcel)>,
}

impl SimulatedNic {
    pub(super) fn open(network: Network, nic: Nic) -> Self {
        let (socket, address) = network.0.lock().bind(nic.clone());
        let profile = Profile {
            name: nic.name(),
            kind: Kind::Network,
            address,
            prefix: nic.prefix,
            max_packet: nic.mtu.saturating_sub(nic.overhead()).min(Batch::MAX_BYTES),
            receive_capacity: nic.socket_buffer,
            far: nic.far,
        };
        Self { network, profile, socket, outbox: Vec::new() }
    }

    /// Returns an error or panics, if a rule says so.
    fn take_a_chance(&self) -> io::Result<()> {
        let fabric = &mut *self.network.0.lock();
        let mut random = fabric.random.fork();
        let strikes = |effect: &Effect| matches!(*effect, Effect::Errors(it) | Effect::Panics(it) if random.f64() < it);
        let struck = fabric.effects_on(self.socket).find(strikes);
        match struck {
            None => Ok(()),
            Some(Effect::Errors(_)) => {
                fabric.counts.errors += 1;
                Err(io::Error::other("a simulated error"))
            }
            Some(_) => {
                fabric.counts.panics += 1;
                panic::resume_unwind(Box::new("a simulated panic"))
            }
        }
    }
}

impl Medium for SimulatedNic {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn send(&mut self, batch: Batch<'_>, fill: &mut dyn FnMut(&mut [u8])) -> io::Result<()> {
        let Batch { to, channel, len, segment, .. } = batch;
        if !(1..=Batch::MAX_BYTES).contains(&len) || len.div_ceil(segment) > Batch::MAX_PACKETS {
            return Err(io::Error::other(format!("no kernel sends {len} bytes in packets of {segment}")));
        }
        self.take_a_chance()?;
        self.outbox.push((*to, Parcel { channel, bytes: filled(len, fill), segment }));
        Ok(())
    }

    fn flush(&mut self) -> io::Result<usize> {
        self.take_a_chance()?;
        let mut fabric = self.network.0.lock();
        if fabric.effects_on(self.socket).any(|effect| effect == Effect::Stall) {
            fabric.counts.stalls += u64::from(!self.outbox.is_empty());
        } else {
            self.outbox.drain(..).for_each(|(to, parcel)| fabric.transmit(self.socket, &to, parcel));
        }
        Ok(self.outbox.len())
    }

    fn receive(&mut self, _: Sweep, sink: &mut dyn FnMut(Arrival<'_>)) -> io::Result<bool> {
        for taken in 0..BURST {
            let parcel = self.network.0.lock().sockets[self.socket].pop();
            let Some(Parcel { mut bytes, segment, .. }) = parcel else { return Ok(taken > 0) };
            self.take_a_chance()?;
            sink(Arrival::Datagrams { bytes: &mut bytes, segment });
        }
        Ok(true)
    }

    fn park(&mut self, _: &mut dyn FnMut(BorrowedFd<'_>)) -> bool {
        self.network.0.lock().sockets[self.socket].is_empty()
    }

    fn reopen(&mut self) -> io::Result<()> {
        self.outbox.clear();
        self.network.0.lock().sockets[self.socket].clear();
        self.take_a_chance()
    }
}

impl Drop for SimulatedNic {
    fn drop(&mut self) {
        let socket = &mut self.network.0.lock().sockets[self.socket];
        socket.clear();
        socket.is_open = false;
    }
}

/// A rank's rings to the other ranks of its host, on a kernel that refuses direct copies.
pub struct SimulatedMemory {
    network: Network,
    profile: Profile,
    rank: u32,
    /// The ranks that notice when this one ends.
    connected: BTreeSet<u32>,
}

impl SimulatedMemory {
    pub(super) fn open(network: Network, rank: u32) -> Self {
        network.0.lock().records.insert(rank, VecDeque::new());
        let profile = Profile {
            name: "shm".into(),
            kind: Kind::SharedMemory,
            address: Address::Rank(rank),
            prefix: 0,
            max_packet: 40 << 10,
            receive_capacity: 256 << 10,
            far: false,
        };
        Self { network, profile, rank, connected: BTreeSet::new() }
    }
}

impl Medium for SimulatedMemory {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn send(&mut self, batch: Batch<'_>, fill: &mut dyn FnMut(&mut [u8])) -> io::Result<()> {
        let (&Address::Rank(to), true) = (batch.to, batch.len <= self.profile.max_packet) else {
            return Err(io::Error::other(format!("no ring takes {} bytes for {:?}", batch.len, batch.to)));
        };
        let record = Record { from: self.rank, bytes: Some(filled(batch.len, fill)) };
        self.network.0.lock().send_record(to, record);
        self.connected.insert(to);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<usize> {
        Ok(0)
    }

    fn receive(&mut self, _: Sweep, sink: &mut dyn FnMut(Arrival<'_>)) -> io::Result<bool> {
        for taken in 0..BURST {
            let record = self.network.0.lock().records.get_mut(&self.rank).and_then(VecDeque::pop_front);
            let Some(Record { from, bytes }) = record else { return Ok(taken > 0) };
            self.connected.insert(from);
            sink(match &bytes {
                Some(bytes) => Arrival::Record { from, bytes, attachment: None },
                None => Arrival::Hangup { from },
            });
        }
        Ok(true)
    }

    fn park(&mut self, _: &mut dyn FnMut(BorrowedFd<'_>)) -> bool {
        self.network.0.lock().records[&self.rank].is_empty()
    }
}

impl Drop for SimulatedMemory {
    fn drop(&mut self) {
        let mut fabric = self.network.0.lock();
        fabric.records.remove(&self.rank);
        self.connected.iter().for_each(|&to| fabric.send_record(to, Record { from: self.rank, bytes: None }));
    }
}
