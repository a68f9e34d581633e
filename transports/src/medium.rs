//! What the Transport actor asks of every medium.

use std::io;
use std::net::IpAddr;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::task::Waker;

use crate::memory::Data;

/// One of a network medium's two queues. Local media have one queue and ignore it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Channel {
    /// Acks and tiny messages, which must not wait behind bulk.
    Priority = 0,
    /// Bulk.
    Data = 1,
}

impl Channel {
    /// Both channels, in the order of their indices.
    pub const ALL: [Self; 2] = [Self::Priority, Self::Data];
}

/// Where a medium sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Address {
    /// A rank of this job, on a local medium.
    Rank(u32),
    /// One rail of a rank, on a network medium.
    Udp {
        /// The NIC's address.
        ip: IpAddr,
        /// A port for each [`Channel`].
        ports: [u16; 2],
    },
}

/// What a medium guarantees and can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Between tasks of one process: reliable, ordered, and carries attachments.
    InProcess,
    /// Between processes of one host: reliable, ordered, and may offer [`Medium::get`] and [`Medium::put`].
    SharedMemory,
    /// Datagrams that may be lost, repeated, reordered or damaged.
    Network,
}

/// The fixed facts about a medium.
#[derive(Clone, Debug)]
pub struct Profile {
    /// The NIC's name, or the local medium's.
    pub name: String,
    /// What it guarantees.
    pub kind: Kind,
    /// Where peers reach it.
    pub address: Address,
    /// The length in bits of its subnet's prefix; 0 on a local medium.
    pub prefix: u8,
    /// The longest packet that it sends.
    pub max_packet: usize,
    /// The payload bytes that one channel can hold unread before it drops any.
    pub receive_capacity: usize,
    /// Whether the NIC sits on another NUMA node than this rank.
    pub far: bool,
}

/// Packets for one destination, laid end to end.
#[derive(Debug)]
pub struct Batch<'a> {
    /// The destination.
    pub to: &'a Address,
    /// The queue.
    pub channel: Channel,
    /// The bytes in all packets together: at least 1, and on a network medium at most [`Batch::MAX_BYTES`].
    pub len: usize,
    /// The length of every packet but the last, which may be shorter. Equal to `len` on a local medium.
    pub segment: usize,
    /// Memory that travels by pointer, on [`Kind::InProcess`] only.
    pub attachment: Option<Arc<Data>>,
}

impl Batch<'_> {
    /// The most bytes that the kernel segments in one call.
    pub const MAX_BYTES: usize = 65_507;
    /// The most packets that the kernel segments in one call.
    pub const MAX_PACKETS: usize = 64;
}

/// Packets from one sender, laid end to end.
#[derive(Debug)]
pub enum Arrival<'a> {
    /// From a network medium: nothing about them is verified.
    Datagrams {
        /// The packets, writable so that they can be decrypted in place.
        bytes: &'a mut [u8],
        /// The length of every packet but the last; at least 1.
        segment: usize,
    },
    /// From a local medium: one whole packet.
    Record {
        /// The sender's rank.
        from: u32,
        /// The packet.
        bytes: &'a [u8],
        /// What [`Batch::attachment`] held.
        attachment: Option<Arc<Data>>,
    },
    /// From a local medium, after the last record of a rank whose process has provably ended.
    Hangup {
        /// That rank.
        from: u32,
    },
}

/// How hard [`Medium::receive`] looks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sweep {
    /// Only where packets arrived lately. A spinning waiter asks this most of the time, so it must be cheap.
    Busy,
    /// Everywhere. A medium whose quiet inputs cost a system call to check may put that off for some tens of calls.
    Quiet,
    /// Everywhere, now: after a sleep, and about once a millisecond.
    All,
}

/// Moves packets. No call blocks, and any thread may make the next one.
///
/// An error means that the medium is broken until [`Medium::reopen`] succeeds. A network medium reports no error for a
/// packet that it cannot deliver (no route, link down, too long, refused): it drops the packet.
pub trait Medium: Send {
    /// The fixed facts.
    fn profile(&self) -> &Profile;

    /// Queues a batch, whose `len` bytes `fill` writes in place. It leaves at the next [`Medium::flush`] at the latest.
    ///
    /// A local medium accepts every batch, and holds in its backlog what the peer has no room for yet.
    fn send(&mut self, batch: Batch<'_>, fill: &mut dyn FnMut(&mut [u8])) -> io::Result<()>;

    /// Sends what it can of the queued batches, and returns how many remain.
    fn flush(&mut self) -> io::Result<usize>;

    /// Whether it is certain that [`Medium::flush`] has nothing to do.
    fn is_flushed(&self) -> bool {
        false
    }

    /// A waker that sending has made due. The caller wakes it once it holds no lock.
    fn take_waker(&mut self) -> Option<Waker> {
        None
    }

    /// Hands a bounded number of arrivals to `sink`, and returns whether there were any.
    fn receive(&mut self, sweep: Sweep, sink: &mut dyn FnMut(Arrival<'_>)) -> io::Result<bool>;

    /// Prepares for a sleep: arms the doorbells and names each descriptor that becomes readable when something arrives.
    ///
    /// Returns `false` if something has arrived that no descriptor would report. The next `receive` ends the sleep.
    fn park(&mut self, watch: &mut dyn FnMut(BorrowedFd<'_>)) -> bool;

    /// Starts afresh at the same address, after an error or a panic. A network medium may drop what it had queued.
    fn reopen(&mut self) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Drops the backlog for `rank`, which has failed and may never make room for it.
    fn forsake(&mut self, _rank: u32) {}

    /// Whether `rank` is polling its medium right now, and so would take on half of a copy at once.
    fn is_waiting(&self, _rank: u32) -> bool {
        false
    }

    /// Copies from `address` in the memory of `rank`, which offered it. Returns `false` if that is not possible.
    fn get(&mut self, _rank: u32, _address: u64, _into: &mut [u8]) -> bool {
        false
    }

    /// Copies to `address` in the memory of `rank`, which offered it. Returns `false` if that is not possible.
    fn put(&mut self, _rank: u32, _address: u64, _from: &[u8]) -> bool {
        false
    }
}
