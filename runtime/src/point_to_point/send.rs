//! Standard, synchronous and ready sends.

use std::future::poll_fn;
use std::task::{Context, Poll, ready};

use twinrail_actors::{Call, Element, Envelope, ErrorKind, Outcome, Payload, Send};

use super::Cancellation;
use crate::driver::{Posted, request};
use crate::{Comm, Destination, Result, Returned, SendBuffer};

impl Comm {
    /// Sends a message. Completion means that the buffer is free; a long message first waits for its receive.
    ///
    /// Messages to one rank match in the order of these calls. A dropped send still goes.
    ///
    /// ```
    /// # twinrail::run(|world: twinrail::Comm| async move {
    /// let (next, previous) = ((world.rank() + 1) % world.size(), (world.rank() + world.size() - 1) % world.size());
    /// world.send(next, 7, vec![1.5, 2.5]).await?;
    /// assert_eq!(world.recv::<f64>(previous, 7).await?.0, [1.5, 2.5]);
    /// # Ok::<_, twinrail::Error>(()) }).unwrap();
    /// ```
    #[inline]
    #[track_caller]
    pub fn send<B: SendBuffer>(&self, to: impl Into<Destination>, tag: u32, buffer: B) -> SendRequest<B::Returned> {
        self.send_as(Call::here("send"), to.into(), tag, buffer, false)
    }

    /// Like [`Comm::send`], but completes only once a receive has matched the message.
    #[inline]
    #[track_caller]
    pub fn send_synchronous<B: SendBuffer>(
        &self,
        to: impl Into<Destination>,
        tag: u32,
        buffer: B,
    ) -> SendRequest<B::Returned> {
        self.send_as(Call::here("send_synchronous"), to.into(), tag, buffer, true)
    }

    /// MPI's ready send, for a message whose receive is known to be posted. Here it is the same as [`Comm::send`], so
    /// the message is not lost if the receive is late after all.
    #[inline]
    #[track_caller]
    pub fn send_ready<B: SendBuffer>(
        &self,
        to: impl Into<Destination>,
        tag: u32,
        buffer: B,
    ) -> SendRequest<B::Returned> {
        self.send_as(Call::here("send_ready"), to.into(), tag, buffer, false)
    }

    #[inline(always)]
    pub(crate) fn send_as<B: SendBuffer>(
        &self,
        call: Call,
        to: Destination,
        tag: u32,
        buffer: B,
        synchronous: bool,
    ) -> SendRequest<B::Returned> {
        let element = Element::of::<B::Element>().name;
        let post = |payload: Payload<'_>| self.send_payload(call, to, tag, element, payload, synchronous);
        let (posted, returned) = buffer.lend(self.driver().is_task(), post);
        SendRequest::new(posted, returned)
    }

    #[inline(always)]
    pub(crate) fn send_payload(
        &self,
        call: Call,
        to: Destination,
        tag: u32,
        element: &'static str,
        payload: Payload<'_>,
        synchronous: bool,
    ) -> Posted {
        let Destination::Rank(to) = to else {
            return Posted::ready(self, call, Outcome::Sent(payload.into_returned()));
        };
        let envelope = Envelope { context: self.context(), tag: tag.into(), stamp: 0 };
        let synchronous = synchronous || self.settings().strict;
        self.post_send(call, to, Send { envelope, element, payload, synchronous, urgent: false })
    }
}

/// A send that has been posted. Awaiting it gives the buffer back, as [`SendBuffer`] describes.
pub struct SendRequest<R> {
    posted: Posted,
    /// The buffer, if the runtime only borrowed it.
    returned: Option<R>,
}

request!(impl[R: Returned] SendRequest<R> => R);

impl<R: Returned> SendRequest<R> {
    #[inline]
    pub(super) fn new(posted: Posted, returned: Option<R>) -> Self {
        Self { posted, returned }
    }

    #[inline]
    fn poll_result(&mut self, cx: &mut Context<'_>) -> Poll<Result<R>> {
        Poll::Ready(match ready!(self.poll_cancellation(cx))? {
            Cancellation::Completed(buffer) => Ok(buffer),
            Cancellation::Cancelled(_) => Err(self.posted.error(ErrorKind::Cancelled)),
        })
    }

    #[inline(always)]
    fn poll_cancellation(&mut self, cx: &mut Context<'_>) -> Poll<Result<Cancellation<R, R>>> {
        if self.posted.has_been_sent()
            && let Some(buffer) = self.returned.take()
        {
            return Poll::Ready(Ok(Cancellation::Completed(buffer)));
        }
        let (payload, way): (_, fn(R) -> _) = match ready!(self.posted.poll_outcome(cx)) {
            Outcome::Sent(payload) => (payload, Cancellation::Completed),
            Outcome::Cancelled(payload) => (payload, Cancellation::Cancelled),
            failed => return Poll::Ready(Err(self.posted.failure(failed))),
        };
        Poll::Ready(Ok(way(self
            .returned
            .take()
            .unwrap_or_else(|| R::from_block(payload.and_then(Payload::into_block))))))
    }

    /// Takes the message back if no receive has matched it. A short message has left at once, so it cannot be.
    pub fn cancel(mut self) -> impl Future<Output = Result<Cancellation<R, R>>> + Unpin {
        self.request_cancel();
        poll_fn(move |cx| self.poll_cancellation(cx))
    }

    /// Asks for the same without waiting. The request then ends with [`ErrorKind::Cancelled`], or as it would have.
    pub fn request_cancel(&mut self) {
        self.posted.cancel();
    }
}
