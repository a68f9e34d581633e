//! Moves a batch through io_uring, or through `sendmmsg` and `recvmmsg`.

use std::io;
use std::os::fd::BorrowedFd;

use super::headers::{Headers, Prepared};
use super::ring::Ring;
use crate::udp::inbox::SLOT;
use crate::udp::{Backend, Outgoing, io_uring_refused};

#[derive(Clone, Copy)]
pub(super) enum Direction {
    Send,
    Receive,
}

pub(in crate::udp) struct Calls {
    headers: Box<Headers>,
    engine: Engine,
}

impl Calls {
    pub fn open(backend: Backend) -> io::Result<Self> {
        let mut engine = Engine { wanted: backend, ring: None, refusal: None };
        if backend != Backend::Sockets {
            match Ring::open() {
                Ok(ring) => engine.ring = Some(ring),
                Err(error) => engine.give_up_ring(&error)?,
            }
        }
        Ok(Self { headers: Headers::new(), engine })
    }

    pub fn backend(&self) -> Backend {
        if self.engine.ring.is_some() { Backend::IoUring } else { Backend::Sockets }
    }

    /// Why io_uring is not in use, if it was wanted.
    pub fn refusal(&self) -> Option<&str> {
        self.engine.refusal.as_deref()
    }

    /// Sends some of `messages` from the front, and returns how many, or else the first one's error.
    pub fn send<'a>(&mut self, messages: impl Iterator<Item = Outgoing<'a>>) -> io::Result<usize> {
        // SAFETY: the batch is prepared for this direction.
        unsafe { self.engine.run(Direction::Send, self.headers.for_sending(messages)) }
    }

    /// Delivers at most one message for each slot, with the length of its packets.
    pub fn receive(
        &mut self,
        socket: BorrowedFd<'_>,
        slots: &mut [u8],
        deliver: &mut impl FnMut(&mut [u8], usize),
    ) -> io::Result<()> {
        // SAFETY: the batch is prepared for this direction.
        let count = unsafe { self.engine.run(Direction::Receive, self.headers.for_receiving(socket, slots)) }?;
        for (index, slot) in slots.chunks_exact_mut(SLOT).take(count).enumerate() {
            let (len, segment) = self.headers.received(index);
            deliver(&mut slot[..len], segment);
        }
        Ok(())
    }
}

/// The choice of back end.
struct Engine {
    wanted: Backend,
    ring: Option<Ring>,
    refusal: Option<String>,
}

impl Engine {
    /// Moves messages from the front of `batch`, and returns how many, or else the first one's error.
    ///
    /// # Safety
    ///
    /// `batch` must have been prepared for `direction`.
    unsafe fn run(&mut self, direction: Direction, mut batch: Prepared<'_>) -> io::Result<usize> {
        if let Some(ring) = self.ring.as_mut().filter(|_| batch.headers.len() > 1) {
            // SAFETY: the caller vouches for the batch, and a ring that fails is dropped.
            match unsafe { ring.run(direction, &mut batch) } {
                Ok(outcome) => return outcome,
                Err(error) => self.give_up_ring(&error)?,
            }
        }
        let socket = batch.sockets[0];
        let count = batch.sockets.iter().take_while(|&&other| other == socket).count() as _;
        let headers = batch.headers.as_mut_ptr();
        // SAFETY: the batch has `count` headers or more, and keeps what they point to valid for this direction.
        let moved = unsafe {
            match direction {
                Direction::Send => libc::sendmmsg(socket, headers, count, 0),
                Direction::Receive => libc::recvmmsg(socket, headers, count, 0, std::ptr::null_mut()),
            }
        };
        usize::try_from(moved).map_err(|_| io::Error::last_os_error())
    }

    /// Falls back to plain sockets, which is an error unless the choice was left to us.
    fn give_up_ring(&mut self, cause: &io::Error) -> io::Result<()> {
        (self.ring, self.refusal) = (None, Some(cause.to_string()));
        if self.wanted == Backend::Auto { Ok(()) } else { Err(io_uring_refused(cause)) }
    }
}
