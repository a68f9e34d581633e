//! The comings and goings of peers, as the sockets tell of them.

use std::os::fd::AsFd;
use std::{io, mem};

use super::poller::{Event, Registered};
use super::region::Region;
use super::ring::{self, Reader};
use super::socket::{self, Attempt, Connection};
use super::{IDLE_PATIENCE, MAX_PACKET, SharedMemory};
use crate::Arrival;

impl SharedMemory {
    /// Takes in new rings, answers, rings of the doorbell and departures.
    pub(super) fn serve_sockets(&mut self) -> io::Result<()> {
        self.unreported.take().map_or(Ok(()), Err)?;
        (self.quiet_sweeps, self.patience) = (0, IDLE_PATIENCE);
        let mut called = false;
        for event in self.local.poller.events()? {
            let (index, outcome) = match event {
                Event::Caller => {
                    called = true;
                    continue;
                }
                Event::Incoming(index) => {
                    if let Some(slot) = self.peers[index].slot {
                        self.inbox.prompt(slot);
                    }
                    (index, self.peers[index].hear_incoming(&self.local)?)
                }
                Event::Outgoing(index) => (index, self.peers[index].hear_outgoing(&self.local)?),
                Event::Exit(index) => (index, Attempt::Gone),
            };
            self.note(index, &outcome);
        }
        if called || !self.departed.is_empty() {
            self.admit_callers()?;
        }
        Ok(())
    }

    /// Serves the sockets, and returns whether `sink` was given the hangup of a peer that never sent to us.
    #[inline(never)]
    pub(super) fn look_around(&mut self, sink: &mut dyn FnMut(Arrival<'_>)) -> io::Result<bool> {
        self.serve_sockets()?;
        let mut hung_up = false;
        while let Some(index) = self.departed.pop() {
            match self.peers[index].slot {
                Some(slot) => self.inbox.end(slot),
                None => {
                    hung_up = true;
                    sink(Arrival::Hangup { from: self.peers[index].rank });
                }
            }
        }
        Ok(hung_up)
    }

    /// Takes on every ring that had been sent when the call began.
    fn admit_callers(&mut self) -> io::Result<()> {
        for caller in mem::take(&mut self.callers) {
            self.admit(caller)?;
        }
        for _ in 0..=socket::LISTEN_QUEUE {
            match Connection::accept(self.listener.as_fd())? {
                Attempt::Done(caller) => self.admit(self.local.poller.register(caller, Event::Caller)?)?,
                Attempt::Later => break,
                Attempt::Gone => {}
            }
        }
        Ok(())
    }

    fn admit(&mut self, caller: Registered<Connection>) -> io::Result<()> {
        match caller.greeting(self.local.key, self.local.rank)? {
            Attempt::Done((greeting, file)) => {
                let index = self.index(greeting.rank);
                let peer = &mut self.peers[index];
                // A rank has one ring to us, and nothing follows its hangup.
                if peer.slot.is_none() && (!peer.gone || self.departed.contains(&index)) {
                    let memory = Region::attach(file.as_fd(), ring::footprint(ring::FIRST_TRACK))?;
                    let slot = self.inbox.add(peer.rank, Reader::new(memory, MAX_PACKET))?;
                    let outcome = peer.admit(&self.local, caller, slot, greeting.badge)?;
                    self.note(index, &outcome);
                }
            }
            Attempt::Later => self.callers.push(caller),
            Attempt::Gone => {}
        }
        Ok(())
    }
}
