//! One descriptor that stands for all of a medium's others.

use std::io;
use std::mem::MaybeUninit;
use std::ops::Deref;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use smallvec::SmallVec;

/// What a readable descriptor means. The numbers are indices of peers.
#[derive(Clone, Copy)]
pub enum Event {
    /// A new connection, or the greeting on one.
    Caller,
    /// The connection of the ring from a peer.
    Incoming(usize),
    /// The connection of the ring to a peer.
    Outgoing(usize),
    /// A peer's process has ended.
    Exit(usize),
}

impl Event {
    fn pack(self) -> EventData {
        let (index, kind) = match self {
            Self::Caller => (0, 0),
            Self::Incoming(index) => (index, 1),
            Self::Outgoing(index) => (index, 2),
            Self::Exit(index) => (index, 3),
        };
        EventData::new_u64((index as u64) << 2 | kind)
    }

    fn unpack(data: EventData) -> Self {
        let index = (data.u64() >> 2) as usize;
        [Self::Caller, Self::Incoming(index), Self::Outgoing(index), Self::Exit(index)][data.u64() as usize & 3]
    }
}

/// Readable while any registered descriptor is.
pub struct Poller(Arc<OwnedFd>);

impl Poller {
    /// A poller of nothing.
    pub fn new() -> io::Result<Self> {
        Ok(Self(Arc::new(epoll::create(CreateFlags::CLOEXEC)?)))
    }

    /// Reports `event` whenever `source` is readable.
    pub fn register<T: AsFd>(&self, source: T, event: Event) -> io::Result<Registered<T>> {
        epoll::add(&self.0, &source, event.pack(), EventFlags::IN)?;
        Ok(Registered { source, poller: Arc::clone(&self.0) })
    }

    /// The events of this moment, or a good many of them.
    pub fn events(&self) -> io::Result<SmallVec<[Event; 16]>> {
        let mut space = [MaybeUninit::uninit(); 256];
        let (events, _) = epoll::wait(&self.0, &mut space, Some(&Timespec::default()))?;
        Ok(events.iter().map(|event| Event::unpack(event.data)).collect())
    }
}

impl AsFd for Poller {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// A descriptor that leaves its poller when dropped. Closing it is not enough while a forked child holds a copy.
pub struct Registered<T: AsFd> {
    source: T,
    poller: Arc<OwnedFd>,
}

impl<T: AsFd> Registered<T> {
    /// Reports `event` from now on.
    pub fn relabel(&self, event: Event) -> io::Result<()> {
        Ok(epoll::modify(&self.poller, &self.source, event.pack(), EventFlags::IN)?)
    }
}

impl<T: AsFd> Deref for Registered<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.source
    }
}

impl<T: AsFd> Drop for Registered<T> {
    fn drop(&mut self) {
        let _ = epoll::delete(&self.poller, &self.source);
    }
}
