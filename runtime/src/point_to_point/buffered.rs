//! Sends that never wait, because an arena of bounded size holds their messages.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};

use parking_lot::Mutex;
use twinrail_actors::{Call, Element, ErrorKind, Payload};

use crate::buffer::post_packed;
use crate::driver::{Posted, request};
use crate::{Comm, Destination, Error, Result, SendBuffer};

/// The least that a message takes of its arena, so that the number of messages is bounded too.
const LEAST_ROOM: usize = 64;

/// A limit on the memory that [buffered sends](Comm::send_buffered) may hold, and a way to wait for them.
///
/// Memory is taken only while messages need it. Any number of tasks and communicators may share an arena. If it is
/// dropped, its messages still go.
///
/// ```
/// # twinrail::run(|world: twinrail::Comm| async move {
/// let arena = twinrail::SendArena::new(1 << 20);
/// world.send_buffered(&arena, world.rank(), 0, &vec![7u8; 500_000])?;
/// assert_eq!(world.recv::<u8>(world.rank(), 0).await?.1.len, 500_000);
/// arena.detach().await?;
/// # Ok::<_, twinrail::Error>(()) }).unwrap();
/// ```
pub struct SendArena {
    capacity: usize,
    held: Arc<Mutex<Held>>,
}

#[derive(Default)]
struct Held {
    /// The sends not yet seen to end, oldest first, each with the room that it takes.
    sends: VecDeque<(Posted, usize)>,
    used: usize,
    /// The first failure that no flush has reported.
    failure: Option<Error>,
}

impl Comm {
    /// Sends a message without waiting: the buffer is free on return, and `arena` holds the message until it has gone.
    ///
    /// It takes its length of the arena, and at least 64 bytes. If they are not free, the error is
    /// [`ErrorKind::ArenaFull`] and nothing is sent. A failure that comes later is reported by [`SendArena::flush`].
    #[track_caller]
    pub fn send_buffered<B: SendBuffer>(
        &self,
        arena: &SendArena,
        to: impl Into<Destination>,
        tag: u32,
        buffer: B,
    ) -> Result<()> {
        let (call, to, element) = (Call::here("send_buffered"), to.into(), Element::of::<B::Element>().name);
        if to == Destination::NoRank {
            return Ok(());
        }
        let send = |payload: Payload<'_>| self.send_payload(call, to, tag, element, payload, false);
        let hold = |payload: Payload<'_>| {
            arena.hold(self, call, payload.len().max(LEAST_ROOM), || match payload {
                // It may be the caller's memory.
                Payload::Lent(data) => match data.contiguous() {
                    Some(bytes) => send(Payload::Borrowed(bytes)),
                    None => post_packed::<B::Element, _>(data.len(), |packed| data.read(0, packed), send),
                },
                payload => send(payload),
            })
        };
        buffer.lend(true, hold).0
    }
}

impl SendArena {
    /// An arena of `capacity` bytes.
    pub fn new(capacity: usize) -> Self {
        Self { capacity, held: Arc::default() }
    }

    /// Its size in bytes.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// The bytes that messages take of it now.
    pub fn used(&self) -> usize {
        let mut held = self.held.lock();
        held.shrink_to(0);
        held.used
    }

    /// Waits until the arena is empty. Fails if one of its sends has failed since the last flush.
    pub fn flush(&self) -> Flush {
        Flush { held: self.held.clone() }
    }

    /// [Flushes](Self::flush) the arena for the last time.
    pub fn detach(self) -> Flush {
        self.flush()
    }

    /// Posts a send that takes `needed` bytes, if there is room.
    fn hold(&self, comm: &Comm, call: Call, needed: usize, post: impl FnOnce() -> Posted) -> Result<()> {
        let (mut held, capacity) = (self.held.lock(), self.capacity);
        held.drain(|send| send.ended().is_some());
        if needed > capacity - held.used {
            comm.driver().progress();
            held.shrink_to(capacity.saturating_sub(needed));
        }
        if needed > capacity - held.used {
            return Err(comm.error(call, ErrorKind::ArenaFull { needed, used: held.used, capacity }));
        }
        let send = post();
        if let Some(result) = send.ended() {
            return result;
        }
        held.sends.push_back((send, needed));
        held.used += needed;
        Ok(())
    }
}

impl Held {
    /// Frees a send's room if it has ended, and otherwise gives it back.
    fn release(&mut self, (send, room): (Posted, usize)) -> Option<(Posted, usize)> {
        let Some(result) = send.ended() else { return Some((send, room)) };
        self.used -= room;
        self.failure = self.failure.take().or(result.err());
        None
    }

    /// Releases the oldest sends for as long as `ended` holds of them. Returns whether that was all.
    fn drain(&mut self, mut ended: impl FnMut(&mut Posted) -> bool) -> bool {
        while let Some(oldest) = self.sends.pop_front_if(|(send, _)| ended(send)) {
            self.release(oldest);
        }
        self.sends.is_empty()
    }

    /// Releases sends that have ended until at most `limit` bytes are used. It starts with the newest, so that old ones
    /// that wait for a late receiver are not looked at again for every message.
    fn shrink_to(&mut self, limit: usize) {
        let mut waiting = Vec::new();
        while self.used > limit
            && let Some(newest) = self.sends.pop_back()
        {
            waiting.extend(self.release(newest));
        }
        self.sends.extend(waiting.into_iter().rev());
    }
}

impl fmt::Debug for SendArena {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SendArena").field("capacity", &self.capacity).finish_non_exhaustive()
    }
}

/// The wait of [`SendArena::flush`].
#[must_use = "the sends go on if this is dropped, but nothing waits for them"]
pub struct Flush {
    held: Arc<Mutex<Held>>,
}

request!(impl[] Flush => (), |it| it.held.lock().drain(Posted::test));

impl Flush {
    /// As [`SendRequest::watch`](crate::SendRequest::watch).
    pub fn watch(&mut self, waker: Option<&std::task::Waker>) -> bool {
        self.held.lock().drain(|send| send.watch(waker))
    }

    fn poll_result(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        let mut held = self.held.lock();
        if !held.drain(|send| send.poll_ended(cx).is_ready()) {
            return Poll::Pending;
        }
        Poll::Ready(held.failure.take().map_or(Ok(()), Err))
    }
}
