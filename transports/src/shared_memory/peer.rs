//! What a rank holds for one peer, from first contact to departure.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::io::Errno;
use rustix::process::{self, Pid, PidfdFlags};

use super::Local;
use super::direct::{Badge, Remote};
use super::outgoing::Outgoing;
use super::poller::{Event, Registered};
use super::socket::{Attempt, Connection};

/// The flushes with a backlog between checks that the peer is still there to take it.
const STALLS_PER_CHECK: u32 = 64;

/// The connection of the ring from a peer.
struct Incoming {
    connection: Registered<Connection>,
    /// Whether the peer has been sent our board.
    answered: bool,
}

/// One peer. A method that finds it gone says so, and leaves the rest to the caller.
pub struct Peer {
    /// Its rank.
    pub rank: u32,
    /// Whether it is on the medium's list for the next flush.
    pub listed: bool,
    /// Whether it has ended or closed its medium.
    pub gone: bool,
    /// The ring to it, from the first send until it is gone.
    pub outgoing: Option<Outgoing>,
    /// The inbox's slot for the ring from it.
    pub slot: Option<usize>,
    /// Its memory, from its first greeting until it is gone.
    pub remote: Option<Remote>,
    /// Its place among the medium's peers.
    index: usize,
    incoming: Option<Incoming>,
    /// Readable when its process ends, even if a child that it forked keeps its sockets open.
    exit: Option<Registered<OwnedFd>>,
    stalls: u32,
}

impl Peer {
    /// A peer with which nothing has been exchanged.
    pub fn new(rank: u32, index: usize) -> Self {
        let (outgoing, slot, remote, incoming, exit) = Default::default();
        Self { rank, listed: false, gone: false, outgoing, slot, remote, index, incoming, exit, stalls: 0 }
    }

    /// Sends what it can. `Later` means that records are still waiting.
    #[inline]
    pub fn flush(&mut self, local: &Local) -> io::Result<Attempt> {
        if self.outgoing.as_mut().is_none_or(|outgoing| outgoing.outlet.settle(local.fences)) {
            return Ok(Attempt::Done(()));
        }
        self.announce(local)
    }

    fn announce(&mut self, local: &Local) -> io::Result<Attempt> {
        self.stalls = if self.waiting() == 0 { 0 } else { self.stalls.wrapping_add(1) };
        let stuck = self.stalls % STALLS_PER_CHECK == STALLS_PER_CHECK - 1;
        let listen = stuck || self.outgoing.as_ref().is_some_and(Outgoing::awaits_answer);
        if listen && let Attempt::Gone = self.hear_outgoing(local)? {
            return Ok(Attempt::Gone);
        }
        let Some(outgoing) = &mut self.outgoing else { return Ok(Attempt::Done(())) };
        let announced = outgoing.announce(local, self.rank, Event::Outgoing(self.index))?;
        announced.and_then(|()| Ok(if outgoing.waiting() == 0 { Attempt::Done(()) } else { Attempt::Later }))
    }

    /// How many records are waiting to be sent.
    pub fn waiting(&self) -> usize {
        self.outgoing.as_ref().map_or(0, Outgoing::waiting)
    }

    /// Takes on the `connection` of the ring from this peer, which is in the inbox's `slot`.
    pub fn admit(
        &mut self,
        local: &Local,
        connection: Registered<Connection>,
        slot: usize,
        badge: Badge,
    ) -> io::Result<Attempt> {
        self.slot = Some(slot);
        if self.gone {
            return Ok(Attempt::Gone);
        }
        connection.relabel(Event::Incoming(self.index))?;
        let pid = connection.pid;
        self.incoming = Some(Incoming { connection, answered: false });
        self.answer(local)?;
        self.identify(local, pid, badge)
    }

    /// Reads from the connection of the ring from this peer.
    pub fn hear_incoming(&mut self, local: &Local) -> io::Result<Attempt> {
        self.answer(local)?;
        self.incoming.as_ref().map_or(Ok(Attempt::Later), |incoming| incoming.connection.silence())
    }

    /// Reads from the connection of the ring to this peer.
    pub fn hear_outgoing(&mut self, local: &Local) -> io::Result<Attempt> {
        let Some(outgoing) = &mut self.outgoing else { return Ok(Attempt::Later) };
        let heard = outgoing.hear(local)?;
        let heard = heard.and_then(|(greeting, connection)| Ok(Attempt::Done((connection.pid, greeting.badge))))?;
        heard.and_then(|(pid, badge)| self.identify(local, pid, badge))
    }

    /// Lets go of all but the ring from it, which may still hold records.
    pub fn depart(&mut self) {
        *self = Self { gone: true, slot: self.slot, listed: self.listed, ..Self::new(self.rank, self.index) };
    }

    /// Sends our board. If the kernel has no room for it now, the peer's next ring of the doorbell brings us back.
    fn answer(&mut self, local: &Local) -> io::Result<()> {
        if let (Some(Incoming { connection, answered: answered @ false }), Some(slot)) = (&mut self.incoming, self.slot)
        {
            let sent = connection.greet(&local.greeting(self.rank, slot), local.board.as_fd())?;
            *answered = !matches!(sent, Attempt::Later);
        }
        Ok(())
    }

    fn identify(&mut self, local: &Local, pid: Option<Pid>, badge: Badge) -> io::Result<Attempt> {
        if let (None, Some(pid)) = (&self.remote, pid) {
            self.remote = Some(Remote::new(pid, badge));
            if pid != process::getpid() {
                match process::pidfd_open(pid, PidfdFlags::empty()) {
                    Ok(exit) => self.exit = Some(local.poller.register(exit, Event::Exit(self.index))?),
                    Err(Errno::SRCH) => return Ok(Attempt::Gone),
                    // Old kernels and some containers refuse. The sockets still close when their last holder ends.
                    Err(_) => {}
                }
            }
        }
        Ok(Attempt::Done(()))
    }
}
