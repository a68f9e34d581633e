//! Receives, into a new vector or into the caller's buffer.

use std::future::poll_fn;
use std::marker::PhantomData;
use std::task::{Context, Poll, ready};

use bytemuck::Pod;
use twinrail_actors::{Call, Element, Outcome, Payload, Receive, Selector, Summary, Target};
use twinrail_transports::memory::Data;

use super::Cancellation;
use crate::driver::{Posted, request};
use crate::{Comm, Error, RecvBuffer, Result, Source, Status, Tag};

impl Comm {
    /// Receives the earliest message that fits `from` and `tag`, whatever its length.
    ///
    /// The message is consumed only when the request returns it, so the request may be dropped at any time. If it was
    /// sent as another type than `T`, and neither is `u8`, that is an error and the message stays queued.
    #[inline]
    #[track_caller]
    pub fn recv<T: Pod>(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> RecvRequest<T> {
        RecvRequest::new(self.receive_as(Call::here("recv"), from.into(), tag.into(), Element::of::<T>(), Target::New))
    }

    /// Like [`Comm::recv`], but into the start of `buffer`, which comes back with its length unchanged.
    ///
    /// A message that is too long for it is an error, and stays queued.
    ///
    /// ```
    /// # twinrail::run(|world: twinrail::Comm| async move {
    /// world.send(world.rank(), 0, [1u32, 2]).await?;
    /// let (buffer, status) = world.recv_into(twinrail::Any, 0, vec![0u32; 3]).await?;
    /// assert_eq!((buffer, status.count::<u32>()), (vec![1, 2, 0], 2));
    /// # Ok::<_, twinrail::Error>(()) }).unwrap();
    /// ```
    #[inline]
    #[track_caller]
    pub fn recv_into<B: RecvBuffer>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
        buffer: B,
    ) -> RecvIntoRequest<B> {
        let (kept, target) = buffer.into_target(self);
        let element = Element::of::<B::Element>();
        RecvIntoRequest::new(self.receive_as(Call::here("recv_into"), from.into(), tag.into(), element, target), kept)
    }

    /// Posts a user's receive or probe. One from `NoRank` completes at once, with a summary whose status is empty.
    #[inline(always)]
    pub(crate) fn receive_as(&self, call: Call, from: Source, tag: Tag, element: Element, target: Target) -> Posted {
        self.receive_tolerating(self.acknowledged_failures(), call, from, tag, element, target)
    }

    /// The same, for a caller that knows of this many failed members.
    #[inline(always)]
    pub(super) fn receive_tolerating(
        &self,
        failures: u32,
        call: Call,
        from: Source,
        tag: Tag,
        element: Element,
        target: Target,
    ) -> Posted {
        let (source, tolerates) = match from {
            Source::Rank(rank) => match self.to_world(rank) {
                Ok(rank) => (Some(rank), u32::MAX),
                Err(kind) => return Posted::ready(self, call, kind.into()),
            },
            Source::Any => (None, failures),
            Source::NoRank => return Posted::ready(self, call, nothing(target)),
        };
        let tag = if let Tag::Is(tag) = tag { Some(tag.into()) } else { None };
        self.post_receive(call, Receive { selector: Selector::Matching { source, tag }, element, target, tolerates })
    }

    #[inline]
    pub(crate) fn status(&self, summary: &Summary) -> Status {
        Status { source: self.from_world(summary.source), tag: summary.tag as u32, len: summary.len }
    }
}

#[cold]
pub(super) fn nothing(target: Target) -> Outcome {
    let summary = Summary { source: Comm::NOBODY, tag: 0, stamp: 0, len: 0, element: "u8", number: 0, arrival: 0 };
    match target {
        Target::New => Outcome::Received(summary, Data::default()),
        Target::Into(data) | Target::Truncate(data) => Outcome::Received(summary, data),
        Target::Peek | Target::Claim => Outcome::Probed(summary),
    }
}

/// Waits for a receive, and returns the data that holds its message or else the buffer that it did not use.
fn poll_data(posted: &mut Posted, cx: &mut Context<'_>) -> Poll<Result<Cancellation<(Data, Status), Data>>> {
    Poll::Ready(match ready!(posted.poll_outcome(cx)) {
        Outcome::Received(summary, data) => Ok(Cancellation::Completed((data, posted.comm().status(&summary)))),
        Outcome::Cancelled(Some(Payload::Lent(data))) => Ok(Cancellation::Cancelled(data)),
        Outcome::Cancelled(_) => Ok(Cancellation::Cancelled(Data::default())),
        failed => Err(posted.failure(failed)),
    })
}

/// Waits for a receive, and moves the data that holds its message to `into`.
#[inline(always)]
pub(super) fn poll_message(posted: &mut Posted, cx: &mut Context<'_>, into: &mut Data) -> Poll<Result<Status>> {
    match ready!(posted.poll_received(cx, into, Comm::status)) {
        Some(status) => Poll::Ready(Ok(status)),
        None => poll_failure(posted, cx).map(Err),
    }
}

#[cold]
fn poll_failure(posted: &mut Posted, cx: &mut Context<'_>) -> Poll<Error> {
    posted.poll_outcome(cx).map(|outcome| posted.failure(outcome))
}

#[inline]
pub(super) fn poll_vec<T: Pod>(posted: &mut Posted, cx: &mut Context<'_>) -> Poll<Result<(Vec<T>, Status)>> {
    let mut data = Data::default();
    let status = ready!(poll_message(posted, cx, &mut data))?;
    Poll::Ready(Ok((data.into_block().into_vec(), status)))
}

/// A receive that has been posted. Awaiting it gives the message and its [`Status`].
#[must_use = "a dropped receive takes no message"]
pub struct RecvRequest<T> {
    pub(super) posted: Posted,
    element: PhantomData<fn() -> T>,
}

request!(impl[T: Pod] RecvRequest<T> => (Vec<T>, Status));

impl<T: Pod> RecvRequest<T> {
    #[inline]
    pub(crate) fn new(posted: Posted) -> Self {
        Self { posted, element: PhantomData }
    }

    #[inline]
    fn poll_result(&mut self, cx: &mut Context<'_>) -> Poll<Result<(Vec<T>, Status)>> {
        poll_vec(&mut self.posted, cx)
    }

    /// Withdraws the receive, unless it has matched a message.
    pub fn cancel(mut self) -> impl Future<Output = Result<Cancellation<(Vec<T>, Status)>>> + Unpin {
        self.request_cancel();
        poll_fn(move |cx| {
            poll_data(&mut self.posted, cx).map_ok(|way| match way {
                Cancellation::Completed((data, status)) => {
                    Cancellation::Completed((data.into_block().into_vec(), status))
                }
                Cancellation::Cancelled(_) => Cancellation::Cancelled(()),
            })
        })
    }

    /// Asks for the same without waiting. The request then ends with [`Cancelled`](crate::ErrorKind::Cancelled), or as it would have.
    pub fn request_cancel(&mut self) {
        self.posted.cancel();
    }
}

/// A receive into a buffer that has been posted. Awaiting it gives the buffer and the message's [`Status`].
#[must_use = "a dropped receive takes no message"]
pub struct RecvIntoRequest<B: RecvBuffer> {
    pub(super) posted: Posted,
    kept: Option<B::Kept>,
}

request!(impl[B: RecvBuffer] RecvIntoRequest<B> => (B, Status));

impl<B: RecvBuffer> RecvIntoRequest<B> {
    #[inline]
    pub(crate) fn new(posted: Posted, kept: B::Kept) -> Self {
        Self { posted, kept: Some(kept) }
    }

    #[inline(always)]
    fn buffer(&mut self, data: Data, len: usize) -> B {
        B::from_data(self.kept.take().expect("a request gives its result once"), data, len, self.posted.comm())
    }

    #[inline]
    fn poll_result(&mut self, cx: &mut Context<'_>) -> Poll<Result<(B, Status)>> {
        let mut data = Data::default();
        let status = ready!(poll_message(&mut self.posted, cx, &mut data))?;
        Poll::Ready(Ok((self.buffer(data, status.len), status)))
    }

    /// Withdraws the receive, unless it has matched a message. The buffer comes back either way.
    pub fn cancel(mut self) -> impl Future<Output = Result<Cancellation<(B, Status), B>>> + Unpin {
        self.request_cancel();
        poll_fn(move |cx| {
            poll_data(&mut self.posted, cx).map_ok(|way| match way {
                Cancellation::Completed((data, status)) => {
                    Cancellation::Completed((self.buffer(data, status.len), status))
                }
                Cancellation::Cancelled(data) => Cancellation::Cancelled(self.buffer(data, 0)),
            })
        })
    }

    /// Asks for the same without waiting. The request then ends with [`Cancelled`](crate::ErrorKind::Cancelled), or as it would have.
    pub fn request_cancel(&mut self) {
        self.posted.cancel();
    }
}
