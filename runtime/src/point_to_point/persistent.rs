//! Operations that are described once and started many times.

use std::mem;
use std::ops::{Deref, DerefMut};
use std::task::{Context, Poll};

use bytemuck::Pod;
use futures::FutureExt;
use twinrail_actors::{Call, Element, Target};
use twinrail_transports::memory::Data;

use super::{Cancellation, RecvIntoRequest, SendRequest};
use crate::driver::request;
use crate::{Buffer, Comm, Destination, RecvBuffer, Result, Source, Tag};

impl Comm {
    /// A send that owns its buffer, and can be started again and again without allocating.
    ///
    /// Starting it moves it into its request, and awaiting that gives it back. So the buffer cannot be touched while it
    /// is in flight.
    ///
    /// ```
    /// # twinrail::run(|world: twinrail::Comm| async move {
    /// let mut send = world.persistent_send(world.rank(), 0, vec![0u32; 4]);
    /// let mut receive = world.persistent_recv(world.rank(), 0, vec![0u32; 4]);
    /// for round in 0..3 {
    ///     send.fill(round);
    ///     (send, (receive, _)) = futures::try_join!(send.start(), receive.start())?;
    ///     assert_eq!(receive[..], [round; 4]);
    /// }
    /// # Ok::<_, twinrail::Error>(()) }).unwrap();
    /// ```
    pub fn persistent_send<T: Pod>(
        &self,
        to: impl Into<Destination>,
        tag: u32,
        buffer: impl Into<Buffer<T>>,
    ) -> PersistentSend<T> {
        PersistentSend { comm: self.clone(), to: to.into(), tag, synchronous: false, buffer: buffer.into() }
    }

    /// The receive that goes with [`Comm::persistent_send`]. It matches any other kind of send too.
    pub fn persistent_recv<T: Pod>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
        buffer: impl Into<Buffer<T>>,
    ) -> PersistentRecv<T> {
        PersistentRecv { comm: self.clone(), from: from.into(), tag: tag.into(), buffer: buffer.into() }
    }
}

/// The send of [`Comm::persistent_send`], between its rounds. It dereferences to its elements.
#[derive(Debug)]
pub struct PersistentSend<T: Pod> {
    comm: Comm,
    to: Destination,
    tag: u32,
    synchronous: bool,
    buffer: Buffer<T>,
}

impl<T: Pod> PersistentSend<T> {
    /// Makes each round a [synchronous send](Comm::send_synchronous).
    pub fn synchronous(self) -> Self {
        Self { synchronous: true, ..self }
    }

    /// Sends the buffer as it is now.
    #[track_caller]
    pub fn start(mut self) -> StartedSend<T> {
        let (call, buffer) = (Call::here("persistent_send"), mem::take(&mut self.buffer));
        StartedSend { send: self.comm.send_as(call, self.to, self.tag, buffer, self.synchronous), empty: Some(self) }
    }
}

/// A round of a [`PersistentSend`]. Awaiting it gives that back.
pub struct StartedSend<T: Pod> {
    send: SendRequest<Buffer<T>>,
    /// What the buffer goes back into.
    empty: Option<PersistentSend<T>>,
}

request!(impl[T: Pod] StartedSend<T> => PersistentSend<T>, |it| it.send.test());

impl<T: Pod> StartedSend<T> {
    fn refill(empty: &mut Option<PersistentSend<T>>, buffer: Buffer<T>) -> PersistentSend<T> {
        PersistentSend { buffer, ..empty.take().expect("a request gives its result once") }
    }

    fn poll_result(&mut self, cx: &mut Context<'_>) -> Poll<Result<PersistentSend<T>>> {
        self.send.poll_unpin(cx).map_ok(|buffer| Self::refill(&mut self.empty, buffer))
    }

    /// As [`SendRequest::cancel`].
    pub fn cancel(self) -> impl Future<Output = Result<Cancellation<PersistentSend<T>, PersistentSend<T>>>> + Unpin {
        let Self { send, mut empty } = self;
        send.cancel().map(move |way| {
            Ok(match way? {
                Cancellation::Cancelled(buffer) => Cancellation::Cancelled(Self::refill(&mut empty, buffer)),
                Cancellation::Completed(buffer) => Cancellation::Completed(Self::refill(&mut empty, buffer)),
            })
        })
    }
}

/// The receive of [`Comm::persistent_recv`], between its rounds. It dereferences to its elements.
#[derive(Debug)]
pub struct PersistentRecv<T: Pod> {
    comm: Comm,
    from: Source,
    tag: Tag,
    buffer: Buffer<T>,
}

impl<T: Pod> PersistentRecv<T> {
    /// Receives the next message into the buffer.
    #[track_caller]
    pub fn start(self) -> RecvIntoRequest<Self> {
        let Self { comm, from, tag, buffer } = self;
        let ((), target) = buffer.into_target(&comm);
        let posted = comm.receive_as(Call::here("persistent_recv"), from, tag, Element::of::<T>(), target);
        RecvIntoRequest::new(posted, (comm, from, tag))
    }
}

impl<T: Pod> RecvBuffer for PersistentRecv<T> {
    type Element = T;
    type Kept = (Comm, Source, Tag);

    fn into_target(self, comm: &Comm) -> (Self::Kept, Target) {
        ((self.comm, self.from, self.tag), self.buffer.into_target(comm).1)
    }

    fn from_data((comm, from, tag): Self::Kept, data: Data, _: usize, _: &Comm) -> Self {
        Self { comm, from, tag, buffer: Buffer::from_block(data.into_block()) }
    }
}

macro_rules! holds_a_buffer {
    ($($type:ident),+) => {$(
        impl<T: Pod> $type<T> {
            /// Gives up the operation, and returns its buffer.
            pub fn into_buffer(self) -> Buffer<T> {
                self.buffer
            }
        }

        impl<T: Pod> Deref for $type<T> {
            type Target = [T];

            fn deref(&self) -> &[T] {
                &self.buffer
            }
        }

        impl<T: Pod> DerefMut for $type<T> {
            fn deref_mut(&mut self) -> &mut [T] {
                &mut self.buffer
            }
        }
    )+};
}

holds_a_buffer!(PersistentSend, PersistentRecv);
