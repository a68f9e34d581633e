//! The medium between ranks that are tasks with a thread each, and so can poll rings as processes do.
//!
//! What sockets do between processes, a [`Door`] does here: it takes in new rings and attachments, and has the bell.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::Waker;

use parking_lot::Mutex;

use super::board::Board;
use super::fence::Lopsided;
use super::inbox::Inbox;
use super::outlet::Outlet;
use super::region::Region;
use super::ring::{self, Reader};
use super::{MAX_PACKET, Options};
use crate::memory::Data;
use crate::{Address, Arrival, Batch, Kind, Medium, Profile, Sweep};

type Attachments = Mutex<VecDeque<Arc<Data>>>;

/// The way to one rank.
#[repr(align(128))]
struct Door {
    board: Region,
    /// Each ring's writer and memory, by slot, and how many there are.
    rings: Mutex<Vec<(u32, Region)>>,
    ring_count: AtomicUsize,
    /// By sender. The last byte of a record says whether the next one is its.
    attachments: Box<[Attachments]>,
    bell: OnceLock<Waker>,
}

/// The doors of all ranks of one job.
#[derive(Clone)]
pub struct Threads(Arc<[Door]>);

impl Threads {
    /// Doors for `size` ranks.
    pub fn new(size: usize) -> io::Result<Self> {
        let door = |_| {
            let (rings, ring_count, bell) = Default::default();
            let attachments = (0..size).map(|_| Attachments::default()).collect();
            Ok(Door { board: Region::private(Board::SIZE)?, rings, ring_count, attachments, bell })
        };
        (0..size).map(door).collect::<io::Result<_>>().map(Self)
    }

    /// The medium of one rank.
    pub fn medium(&self, rank: u32) -> BetweenThreads {
        let profile = Profile {
            name: "tasks".into(),
            kind: Kind::InProcess,
            address: Address::Rank(rank),
            prefix: 0,
            max_packet: MAX_PACKET,
            receive_capacity: Options::default().ring_size,
            far: false,
        };
        let fences = Lopsided::enrol();
        let inbox = Inbox::new(Board::new(self.0[rank as usize].board.clone()), fences);
        let (ways, unflushed, rung) = (self.0.iter().map(|_| None).collect(), Vec::new(), Vec::new());
        BetweenThreads { profile, rank, doors: self.0.clone(), fences, inbox, rings: 0, ways, unflushed, rung }
    }

    /// Has `bell` woken when something comes for `rank` while its medium is parked. Only the first bell counts.
    pub fn set_bell(&self, rank: u32, bell: Waker) {
        self.0[rank as usize].bell.get_or_init(|| bell);
    }
}

/// Our ring to one peer, and its slot on the peer's board.
struct Way {
    outlet: Outlet,
    board: Board,
    slot: usize,
}

/// One rank's end of the [`Threads`].
pub struct BetweenThreads {
    profile: Profile,
    rank: u32,
    doors: Arc<[Door]>,
    fences: Lopsided,
    inbox: Inbox,
    /// The rings at our door that the inbox has.
    rings: usize,
    /// By rank.
    ways: Box<[Option<Way>]>,
    /// The ranks that the next flush must visit, and the bells that it has made due.
    unflushed: Vec<usize>,
    rung: Vec<Waker>,
}

impl BetweenThreads {
    #[cold]
    fn open_way(&mut self, to: usize) -> io::Result<&mut Way> {
        let (door, memory) = (&self.doors[to], Region::private(ring::footprint(self.profile.receive_capacity))?);
        let mut rings = door.rings.lock();
        let way = Way { outlet: Outlet::new(memory.clone()), board: Board::new(door.board.clone()), slot: rings.len() };
        rings.push((self.rank, memory));
        door.ring_count.store(rings.len(), Ordering::Release);
        Ok(self.ways[to].insert(way))
    }

    #[inline]
    fn has_new_rings(&self) -> bool {
        self.doors[self.rank as usize].ring_count.load(Ordering::Acquire) > self.rings
    }

    #[cold]
    fn take_new_rings(&mut self) -> io::Result<()> {
        for (from, memory) in &self.doors[self.rank as usize].rings.lock()[self.rings..] {
            self.rings = 1 + self.inbox.add(*from, Reader::new(memory.clone(), MAX_PACKET + 1))?;
        }
        Ok(())
    }
}

impl Medium for BetweenThreads {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn send(&mut self, batch: Batch<'_>, fill: &mut dyn FnMut(&mut [u8])) -> io::Result<()> {
        let (&Address::Rank(to), len @ ..=MAX_PACKET) = (batch.to, batch.len) else {
            return Err(io::ErrorKind::InvalidInput.into());
        };
        let (to, fences, attached) = (to as usize, self.fences, batch.attachment.is_some());
        if let Some(attachment) = batch.attachment {
            self.doors[to].attachments[self.rank as usize].lock().push_back(attachment);
        }
        self.inbox.expect_answer();
        let way = match &mut self.ways[to] {
            Some(way) => way,
            None => self.open_way(to)?,
        };
        way.outlet.push(len + 1, &mut |room: &mut [u8]| {
            fill(&mut room[..len]);
            room[len] = attached.into();
        });
        if !way.outlet.settle(fences) && !self.unflushed.contains(&to) {
            self.unflushed.push(to);
        }
        Ok(())
    }

    fn is_flushed(&self) -> bool {
        self.unflushed.is_empty()
    }

    fn flush(&mut self) -> io::Result<usize> {
        let mut waiting = 0;
        self.unflushed.retain(|&to| {
            let Some(Way { outlet, board, slot }) = &mut self.ways[to] else { return false };
            outlet.settle(self.fences);
            if std::mem::take(&mut outlet.unannounced) {
                let Ok(()) = board.post(*slot, || {
                    self.rung.extend(self.doors[to].bell.get().cloned());
                    Ok::<_, Infallible>(())
                });
            }
            waiting += outlet.waiting();
            outlet.waiting() > 0
        });
        Ok(waiting)
    }

    fn forsake(&mut self, rank: u32) {
        self.ways[rank as usize].iter_mut().for_each(|way| way.outlet.forsake());
    }

    fn take_waker(&mut self) -> Option<Waker> {
        self.rung.pop()
    }

    fn receive(&mut self, sweep: Sweep, sink: &mut dyn FnMut(Arrival<'_>)) -> io::Result<bool> {
        self.inbox.wake();
        if sweep == Sweep::All {
            self.inbox.tick();
        }
        if self.has_new_rings() {
            self.take_new_rings()?;
        }
        let attachments = &self.doors[self.rank as usize].attachments;
        self.inbox.sweep(&mut |arrival: Arrival<'_>| {
            if let Arrival::Record { from, bytes: [bytes @ .., attached], .. } = arrival {
                let attachment = (*attached != 0).then(|| attachments[from as usize].lock().pop_front()).flatten();
                sink(Arrival::Record { from, bytes, attachment });
            }
        })
    }

    fn park(&mut self, _: &mut dyn FnMut(BorrowedFd<'_>)) -> bool {
        // The inbox falls asleep first: a ring that comes too late for the second look rings the bell.
        self.inbox.park() && !self.has_new_rings()
    }
}
