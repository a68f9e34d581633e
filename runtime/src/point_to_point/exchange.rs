//! A send and a receive in one call.

use std::task::{Context, Poll, ready};

use bytemuck::Pod;
use futures::FutureExt;
use twinrail_actors::{Call, Element, Target};

use super::{RecvIntoRequest, RecvRequest};
use crate::driver::{Posted, request};
use crate::{Comm, Destination, RecvBuffer, Result, SendBuffer, Source, Status, Tag};

impl Comm {
    /// Sends `buffer` and receives a message of the same element type. Ranks that all call this cannot deadlock.
    ///
    /// If either half fails, the other is dropped: a send goes on, and a receive takes no message. The sent buffer does
    /// not come back; to reuse it, call [`Comm::send`] and [`Comm::recv`] and then await both.
    ///
    /// ```
    /// # twinrail::run(|world: twinrail::Comm| async move {
    /// let (next, previous) = ((world.rank() + 1) % world.size(), (world.rank() + world.size() - 1) % world.size());
    /// let (ranks, _) = world.send_receive(next, 0, [world.rank()], previous, 0).await?;
    /// assert_eq!(ranks, [previous]);
    /// # Ok::<_, twinrail::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn send_receive<S: SendBuffer>(
        &self,
        to: impl Into<Destination>,
        send_tag: u32,
        buffer: S,
        from: impl Into<Source>,
        receive_tag: impl Into<Tag>,
    ) -> SendReceiveRequest<S::Element> {
        let (call, from, element) = (Call::here("send_receive"), from.into(), Element::of::<S::Element>());
        let receive = RecvRequest::new(self.receive_as(call, from, receive_tag.into(), element, Target::New));
        SendReceiveRequest { send: self.send_half(call, to.into(), send_tag, buffer, from), receive }
    }

    /// Like [`Comm::send_receive`], but receives into `into`, as [`Comm::recv_into`] does.
    #[track_caller]
    pub fn send_receive_into<S: SendBuffer, B: RecvBuffer>(
        &self,
        to: impl Into<Destination>,
        send_tag: u32,
        buffer: S,
        from: impl Into<Source>,
        receive_tag: impl Into<Tag>,
        into: B,
    ) -> SendReceiveIntoRequest<B> {
        let (call, from, element) = (Call::here("send_receive_into"), from.into(), Element::of::<B::Element>());
        let (kept, target) = into.into_target(self);
        let receive = RecvIntoRequest::new(self.receive_as(call, from, receive_tag.into(), element, target), kept);
        SendReceiveIntoRequest { send: self.send_half(call, to.into(), send_tag, buffer, from), receive }
    }

    /// Sends nothing if the call names a source that does not exist.
    fn send_half<S: SendBuffer>(&self, call: Call, to: Destination, tag: u32, buffer: S, from: Source) -> Posted {
        let to = if matches!(from, Source::Rank(from) if from >= self.size()) { Destination::NoRank } else { to };
        buffer
            .lend(self.driver().is_task(), |payload| {
                self.send_payload(call, to, tag, Element::of::<S::Element>().name, payload, false)
            })
            .0
    }
}

/// Waits until both halves have ended or one has failed, and leaves the receive's outcome with it. So a message is not
/// consumed while the exchange can still be dropped, and an error does not wait for a send that nobody will receive.
fn poll_halves(send: &mut Posted, receive: &mut Posted, cx: &mut Context<'_>) -> Poll<Result<()>> {
    let sent = send.poll_ended(cx)?.is_ready();
    if ready!(receive.poll_ended(cx)).is_err() || sent { Poll::Ready(Ok(())) } else { Poll::Pending }
}

/// Makes progress, and returns whether [`poll_halves`] would be ready.
fn test_halves(send: &mut Posted, receive: &mut Posted) -> bool {
    let failed = |half: &mut Posted| matches!(half.ended(), Some(Err(_)));
    send.test() & receive.test() || failed(send) || failed(receive)
}

/// A [`Comm::send_receive`] that has been posted. Awaiting it gives the received message and its [`Status`].
#[must_use = "a dropped receive takes no message"]
pub struct SendReceiveRequest<T> {
    send: Posted,
    receive: RecvRequest<T>,
}

request!(impl[T: Pod] SendReceiveRequest<T> => (Vec<T>, Status), |it| test_halves(&mut it.send, &mut it.receive.posted));

impl<T: Pod> SendReceiveRequest<T> {
    fn poll_result(&mut self, cx: &mut Context<'_>) -> Poll<Result<(Vec<T>, Status)>> {
        ready!(poll_halves(&mut self.send, &mut self.receive.posted, cx))?;
        self.receive.poll_unpin(cx)
    }
}

/// A [`Comm::send_receive_into`] that has been posted. Awaiting it gives the receive's buffer and the [`Status`].
#[must_use = "a dropped receive takes no message"]
pub struct SendReceiveIntoRequest<B: RecvBuffer> {
    send: Posted,
    receive: RecvIntoRequest<B>,
}

request!(impl[B: RecvBuffer] SendReceiveIntoRequest<B> => (B, Status), |it| test_halves(&mut it.send, &mut it.receive.posted));

impl<B: RecvBuffer> SendReceiveIntoRequest<B> {
    fn poll_result(&mut self, cx: &mut Context<'_>) -> Poll<Result<(B, Status)>> {
        ready!(poll_halves(&mut self.send, &mut self.receive.posted, cx))?;
        self.receive.poll_unpin(cx)
    }
}
