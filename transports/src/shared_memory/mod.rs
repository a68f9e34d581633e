//! Records between the processes of one host, through rings in anonymous shared memory.
//!
//! The first send to a peer makes a `ring` and hands it over a Unix `socket`. The peer adds it to its `inbox` and
//! answers with its `board`, on which writers say which rings have news. After that no system call is made unless the
//! peer sleeps. Large messages bypass the rings by `direct` copy.
//!
//! Peers must be processes of one user in one network namespace. Each active peer takes up to three descriptors, and
//! the process's soft limit on them is raised as needed.
//!
//! The same rings join ranks that are `threads` of one process.

mod board;
mod comings;
mod direct;
mod fence;
mod inbox;
mod outgoing;
mod outlet;
mod peer;
mod poller;
mod region;
mod ring;
mod socket;
#[cfg(test)]
mod tests;
mod threads;

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::{io, mem};

use self::board::Board;
use self::direct::{Badge, Identity, Remote};
use self::fence::Lopsided;
use self::inbox::Inbox;
use self::outgoing::Outgoing;
use self::peer::Peer;
use self::poller::{Event, Poller, Registered};
use self::region::Region;
use self::socket::{Attempt, Connection, Greeting, JobKey};
pub use self::threads::{BetweenThreads, Threads};
use crate::{Address, Arrival, Batch, Directory, Kind, Medium, Profile, Sweep};

/// The longest record: under a third of the smallest ring.
const MAX_PACKET: usize = 40 << 10;

/// The quiet sweeps between looks at the sockets while no records arrive.
const IDLE_PATIENCE: u32 = 16;
/// The same after a record. While records keep coming, only [`Sweep::All`] looks.
const BUSY_PATIENCE: u32 = 256;

/// The settings of a [`SharedMemory`] medium.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    /// The bytes to which the ring to one peer can grow, from 4 KiB. It is rounded up to a power of two.
    pub ring_size: usize,
    /// Whether this rank takes part in [`Medium::get`] and [`Medium::put`], at either end.
    pub direct_copy: bool,
}

impl Options {
    /// The least `ring_size`.
    pub const MIN_RING_SIZE: usize = 128 << 10;
    /// The greatest `ring_size`.
    pub const MAX_RING_SIZE: usize = ring::MAX_TRACK;
}

impl Default for Options {
    fn default() -> Self {
        Self { ring_size: 512 << 10, direct_copy: true }
    }
}

/// What a rank's dealings with all of its peers share.
struct Local {
    key: JobKey,
    rank: u32,
    /// The memory of our board.
    board: OwnedFd,
    /// `None` if direct copies are off.
    identity: Option<Identity>,
    fences: Lopsided,
    poller: Poller,
}

impl Local {
    fn greeting(&self, to: u32, slot: usize) -> Greeting {
        let badge = self.identity.as_ref().map_or_else(Badge::default, Identity::badge);
        Greeting { proof: self.key.proof(self.rank, to), rank: self.rank, slot: slot as u32, badge }
    }
}

/// One rank's end of the shared-memory medium.
///
/// A peer that drops its medium counts as ended: it can no longer touch this rank's memory.
pub struct SharedMemory {
    profile: Profile,
    local: Local,
    inbox: Inbox,
    peers: Vec<Peer>,
    by_rank: Directory<u32, usize>,
    /// The peers that the next flush must visit.
    unflushed: Vec<usize>,
    /// The peers that are gone, but whose last connection may still be waiting to be accepted.
    departed: Vec<usize>,
    listener: Registered<OwnedFd>,
    /// Connections whose greeting has not come yet.
    callers: Vec<Registered<Connection>>,
    /// The quiet sweeps since the last look at the sockets, and how many there may be.
    quiet_sweeps: u32,
    patience: u32,
    /// An error that `park` met, for the next `receive` to return.
    unreported: Option<io::Error>,
    /// The first error, after which records may be missing.
    fault: Option<String>,
}

impl SharedMemory {
    /// Opens the medium of `rank` in the job whose random token is `job`. Every rank must do so before any sends to it.
    pub fn open(job: u64, rank: u32, options: &Options) -> io::Result<Self> {
        let (size, sizes) = (options.ring_size, Options::MIN_RING_SIZE..=Options::MAX_RING_SIZE);
        if !sizes.contains(&size) {
            let text = format!("a shared-memory ring cannot have {size} bytes; choose a size in {sizes:?}");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, text));
        }
        Self::assemble(JobKey(job), rank, options).map_err(|error| explain(rank, "opening it", &error))
    }

    fn assemble(key: JobKey, rank: u32, options: &Options) -> io::Result<Self> {
        let (poller, fences) = (Poller::new()?, Lopsided::enrol());
        let (memory, board) = Region::create(Board::SIZE)?;
        Ok(Self {
            profile: Profile {
                name: "shared-memory".into(),
                kind: Kind::SharedMemory,
                address: Address::Rank(rank),
                prefix: 0,
                max_packet: MAX_PACKET,
                receive_capacity: options.ring_size.next_power_of_two(),
                far: false,
            },
            listener: poller.register(socket::listen(&key.address(rank)?)?, Event::Caller)?,
            local: Local { key, rank, board, identity: options.direct_copy.then(Identity::new), fences, poller },
            inbox: Inbox::new(Board::new(memory), fences),
            peers: Vec::new(),
            by_rank: Directory::default(),
            unflushed: Vec::new(),
            departed: Vec::new(),
            callers: Vec::new(),
            quiet_sweeps: 0,
            patience: IDLE_PATIENCE,
            unreported: None,
            fault: None,
        })
    }

    /// The index of the peer `rank`, which is made on first use.
    #[inline]
    fn index(&mut self, rank: u32) -> usize {
        self.by_rank.get(rank).unwrap_or_else(|| self.add_peer(rank))
    }

    #[cold]
    fn add_peer(&mut self, rank: u32) -> usize {
        let index = self.peers.len();
        self.peers.push(Peer::new(rank, index));
        self.by_rank.insert(rank, index);
        index
    }

    /// Sends to a peer that has no ring: it is new, or gone.
    #[cold]
    fn send_without_ring(&mut self, index: usize, len: usize, fill: &mut dyn FnMut(&mut [u8])) -> io::Result<()> {
        let peer = &mut self.peers[index];
        if peer.gone {
            fill(&mut vec![0; len]);
        } else {
            peer.outgoing.insert(Outgoing::new(self.profile.receive_capacity)?).outlet.push(len, fill);
        }
        Ok(())
    }

    /// Acts on how a dealing with a peer went.
    #[inline]
    fn note(&mut self, index: usize, outcome: &Attempt) {
        if matches!(outcome, Attempt::Gone) && !self.peers[index].gone {
            self.peers[index].depart();
            self.departed.push(index);
        }
    }

    fn remote(&mut self, rank: u32) -> Option<&mut Remote> {
        self.local.identity.as_ref()?;
        self.peers[self.by_rank.get(rank)?].remote.as_mut()
    }

    /// Explains and remembers an error in sending to the peer at `index`, or else in receiving.
    #[cold]
    fn fail(&mut self, index: Option<usize>, error: &io::Error) -> io::Error {
        let doing = index.map_or("receiving".into(), |index| format!("sending to rank {}", self.peers[index].rank));
        let error = explain(self.local.rank, &doing, error);
        self.fault.get_or_insert_with(|| error.to_string());
        error
    }
}

impl Medium for SharedMemory {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn send(&mut self, batch: Batch<'_>, fill: &mut dyn FnMut(&mut [u8])) -> io::Result<()> {
        let (&Address::Rank(rank), ..=MAX_PACKET, None) = (batch.to, batch.len, &batch.attachment) else {
            return Err(unsendable(&batch));
        };
        self.inbox.expect_answer();
        let index = self.index(rank);
        let peer = &mut self.peers[index];
        let settled = match &mut peer.outgoing {
            Some(Outgoing { outlet, .. }) => {
                outlet.push(batch.len, fill);
                outlet.settle(self.local.fences)
            }
            None => {
                self.send_without_ring(index, batch.len, fill).map_err(|error| self.fail(Some(index), &error))?;
                false
            }
        };
        if !settled && !mem::replace(&mut self.peers[index].listed, true) {
            self.unflushed.push(index);
        }
        Ok(())
    }

    fn is_flushed(&self) -> bool {
        self.unflushed.is_empty()
    }

    fn flush(&mut self) -> io::Result<usize> {
        let (mut place, mut waiting) = (0, 0);
        while let Some(&index) = self.unflushed.get(place) {
            let outcome = self.peers[index].flush(&self.local).map_err(|error| self.fail(Some(index), &error))?;
            if let Attempt::Later = outcome {
                waiting += self.peers[index].waiting();
                place += 1;
            } else {
                self.peers[index].listed = false;
                self.unflushed.swap_remove(place);
                self.note(index, &outcome);
            }
        }
        Ok(waiting)
    }

    fn receive(&mut self, sweep: Sweep, sink: &mut dyn FnMut(Arrival<'_>)) -> io::Result<bool> {
        let slept = self.inbox.wake();
        let look = match sweep {
            Sweep::Busy => false,
            Sweep::Quiet => {
                self.quiet_sweeps += 1;
                self.quiet_sweeps >= self.patience
            }
            Sweep::All => {
                self.inbox.tick();
                true
            }
        };
        let hung_up = (look || slept) && self.look_around(sink).map_err(|error| self.fail(None, &error))?;
        let any = self.inbox.sweep(sink).map_err(|error| self.fail(None, &error))?;
        if any {
            (self.quiet_sweeps, self.patience) = (0, BUSY_PATIENCE);
        }
        Ok(any || hung_up)
    }

    fn park(&mut self, watch: &mut dyn FnMut(BorrowedFd<'_>)) -> bool {
        watch(self.local.poller.as_fd());
        // An unread answer or a stale ring of the doorbell would end the sleep for nothing.
        self.unreported = self.serve_sockets().err();
        self.inbox.park() && self.departed.is_empty() && self.unreported.is_none()
    }

    /// A panic in `fill` or `sink` leaves the rings in order. An error may have lost records, so it is final.
    fn reopen(&mut self) -> io::Result<()> {
        self.fault.as_deref().map_or(Ok(()), |fault| Err(io::Error::other(fault)))
    }

    fn forsake(&mut self, rank: u32) {
        if let Some(outgoing) = self.by_rank.get(rank).and_then(|index| self.peers[index].outgoing.as_mut()) {
            outgoing.outlet.forsake();
        }
    }

    fn is_waiting(&self, rank: u32) -> bool {
        let outgoing = self.by_rank.get(rank).and_then(|index| self.peers[index].outgoing.as_ref());
        outgoing.is_some_and(Outgoing::is_polled)
    }

    fn get(&mut self, rank: u32, address: u64, into: &mut [u8]) -> bool {
        self.remote(rank).is_some_and(|remote| remote.get(address, into))
    }

    fn put(&mut self, rank: u32, address: u64, from: &[u8]) -> bool {
        self.remote(rank).is_some_and(|remote| remote.put(address, from))
    }
}

fn explain(rank: u32, doing: &str, error: &io::Error) -> io::Error {
    let advice = match error.raw_os_error() {
        Some(libc::EMFILE) => "; each peer on this host needs three descriptors, so raise `ulimit -Hn`",
        Some(libc::EADDRINUSE) => "; another process of this job has the same rank",
        _ => "",
    };
    io::Error::new(error.kind(), format!("rank {rank}'s shared memory failed while {doing}: {error}{advice}"))
}

#[cold]
fn unsendable(batch: &Batch<'_>) -> io::Error {
    let text = format!(
        "shared memory cannot send {} bytes to {:?}: it takes a rank, at most {MAX_PACKET} bytes and no attachment",
        batch.len, batch.to
    );
    io::Error::new(io::ErrorKind::InvalidInput, text)
}
