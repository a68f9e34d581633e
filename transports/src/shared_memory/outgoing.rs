//! The ring to one peer: its hand-over, and telling the peer of new records.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use super::Local;
use super::board::Board;
use super::outlet::Outlet;
use super::poller::{Event, Registered};
use super::region::Region;
use super::ring;
use super::socket::{Attempt, Connection, Greeting};

/// Everything that a rank needs to send to one peer.
pub struct Outgoing {
    pub outlet: Outlet,
    /// The ring's memory, until the peer has been sent it.
    file: Option<OwnedFd>,
    connection: Option<Registered<Connection>>,
    /// The peer's board and our slot on it, once it has answered. Until then every announcement rings the doorbell.
    board: Option<(Board, usize)>,
}

impl Outgoing {
    /// Makes a ring that can grow to `capacity` bytes. It takes records at once, before the peer knows of it.
    pub fn new(capacity: usize) -> io::Result<Self> {
        let (memory, file) = Region::create(ring::footprint(capacity))?;
        Ok(Self { outlet: Outlet::new(memory), file: Some(file), connection: None, board: None })
    }

    /// The records in the backlog, and one more while the peer has not been sent the ring.
    #[inline]
    pub fn waiting(&self) -> usize {
        self.outlet.waiting() + usize::from(self.file.is_some())
    }

    /// Whether the peer has the ring, but we have not read its answer.
    pub fn awaits_answer(&self) -> bool {
        self.file.is_none() && self.board.is_none()
    }

    /// Makes sure that `rank` will read the ring. A connection that this opens reports `event`.
    pub fn announce(&mut self, local: &Local, rank: u32, event: Event) -> io::Result<Attempt> {
        match (&self.connection, &self.file, &self.board) {
            _ if !self.outlet.unannounced => {}
            (None, ..) => match Connection::open(&local.key.address(rank)?)? {
                Attempt::Done(connection) => {
                    self.connection = Some(local.poller.register(connection, event)?);
                    return self.announce(local, rank, event);
                }
                Attempt::Later => return Ok(Attempt::Later),
                Attempt::Gone => return Ok(Attempt::Gone),
            },
            (Some(connection), Some(file), _) => match connection.greet(&local.greeting(rank, 0), file.as_fd())? {
                Attempt::Done(()) => self.file = None,
                failed => return Ok(failed),
            },
            (Some(connection), None, None) => connection.ring_doorbell()?,
            (Some(connection), None, Some((board, slot))) => board.post(*slot, || connection.ring_doorbell())?,
        }
        self.outlet.unannounced = false;
        Ok(Attempt::Done(()))
    }

    /// Reads from the connection, which brings the peer's answer and later only its departure.
    pub fn hear(&mut self, local: &Local) -> io::Result<Attempt<(Greeting, &Connection)>> {
        let Some(connection) = &self.connection else { return Ok(Attempt::Later) };
        connection.greeting(local.key, local.rank)?.and_then(|(greeting, file)| {
            let slot = greeting.slot as usize;
            if slot >= Board::SLOTS {
                return Err(io::Error::new(io::ErrorKind::InvalidData, format!("its board has no slot {slot}")));
            }
            self.board = Some((Board::new(Region::attach(file.as_fd(), Board::SIZE)?), slot));
            Ok(Attempt::Done((greeting, &**connection)))
        })
    }

    /// Whether the peer has polled its medium since it last fell asleep.
    pub fn is_polled(&self) -> bool {
        self.board.as_ref().is_some_and(|(board, _)| board.is_polling())
    }
}
