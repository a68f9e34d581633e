//! Learning of a message before receiving it.

use std::fmt;
use std::task::{Context, Poll, ready};

use bytemuck::Pod;
use serde::de::DeserializeOwned;
use twinrail_actors::{Call, Element, Outcome, Receive, Selector, Summary, Target};

use super::receive::nothing;
use super::value::VALUE;
use super::{RecvIntoRequest, RecvRequest, ValueRequest};
use crate::driver::{Posted, request};
use crate::{Comm, RecvBuffer, Result, Source, Status, Tag};

impl Comm {
    /// Waits for the message that [`Comm::recv`] would take, describes it, and leaves it queued.
    ///
    /// Another task of this rank may then receive it first. [`Comm::matched_probe`] rules that out.
    #[track_caller]
    pub fn probe(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> ProbeRequest {
        ProbeRequest { posted: self.look(Call::here("probe"), from.into(), tag.into(), Target::Peek) }
    }

    /// Like [`Comm::probe`], but gives `None` instead of waiting.
    #[track_caller]
    pub fn try_probe(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Result<Option<Status>> {
        let mut probe =
            ProbeRequest { posted: self.look(Call::here("try_probe"), from.into(), tag.into(), Target::Peek) };
        probe.test().then(|| probe.wait()).transpose()
    }

    /// Waits for the message that [`Comm::recv`] would take, and sets it aside so that no other receive can.
    ///
    /// ```
    /// # twinrail::run(|world: twinrail::Comm| async move {
    /// world.send(world.rank(), 3, [1.5, 2.5]).await?;
    /// let message = world.matched_probe(twinrail::Any, twinrail::Any).await?;
    /// let room = vec![0.0; message.status().count::<f64>()];
    /// assert_eq!(message.recv_into(room).await?.0, [1.5, 2.5]);
    /// # Ok::<_, twinrail::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn matched_probe(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> MatchedProbeRequest {
        MatchedProbeRequest { posted: self.look(Call::here("matched_probe"), from.into(), tag.into(), Target::Claim) }
    }

    /// Like [`Comm::matched_probe`], but gives `None` instead of waiting.
    #[track_caller]
    pub fn try_matched_probe(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Result<Option<Message>> {
        let posted = self.look(Call::here("try_matched_probe"), from.into(), tag.into(), Target::Claim);
        let mut probe = MatchedProbeRequest { posted };
        probe.test().then(|| probe.wait()).transpose()
    }

    fn look(&self, call: Call, from: Source, tag: Tag, target: Target) -> Posted {
        self.receive_as(call, from, tag, Element::BYTES, target)
    }
}

/// A probe that has been posted. Awaiting it gives the message's [`Status`].
#[must_use = "a dropped probe finds nothing"]
pub struct ProbeRequest {
    posted: Posted,
}

request!(impl[] ProbeRequest => Status);

impl ProbeRequest {
    fn poll_result(&mut self, cx: &mut Context<'_>) -> Poll<Result<Status>> {
        Poll::Ready(match ready!(self.posted.poll_outcome(cx)) {
            Outcome::Probed(summary) => Ok(self.posted.comm().status(&summary)),
            failed => Err(self.posted.failure(failed)),
        })
    }
}

/// A matched probe that has been posted. Awaiting it gives the [`Message`].
#[must_use = "a dropped probe finds nothing"]
pub struct MatchedProbeRequest {
    posted: Posted,
}

request!(impl[] MatchedProbeRequest => Message);

impl MatchedProbeRequest {
    fn poll_result(&mut self, cx: &mut Context<'_>) -> Poll<Result<Message>> {
        let (summary, claim) = match ready!(self.posted.poll_outcome(cx)) {
            Outcome::Claimed(summary, claim) => (summary, Some(claim)),
            Outcome::Probed(from_no_rank) => (from_no_rank, None),
            failed => return Poll::Ready(Err(self.posted.failure(failed))),
        };
        Poll::Ready(Ok(Message { comm: self.posted.comm().clone(), summary, claim }))
    }
}

/// A message that a matched probe has set aside.
///
/// If it is dropped, or its receive fails or is dropped, it waits in line again ahead of later messages.
#[must_use = "a dropped message waits for another receive"]
pub struct Message {
    comm: Comm,
    summary: Summary,
    /// `None` if it is from `NoRank`, or once it has a receive.
    claim: Option<usize>,
}

impl Message {
    /// Its source, tag and length.
    pub fn status(&self) -> Status {
        self.comm.status(&self.summary)
    }

    /// Receives it, as [`Comm::recv`] does.
    #[track_caller]
    pub fn recv<T: Pod>(self) -> RecvRequest<T> {
        RecvRequest::new(self.receive(Call::here("recv"), Element::of::<T>(), Target::New))
    }

    /// Receives it, as [`Comm::recv_into`] does.
    #[track_caller]
    pub fn recv_into<B: RecvBuffer>(self, buffer: B) -> RecvIntoRequest<B> {
        let (kept, target) = buffer.into_target(&self.comm);
        RecvIntoRequest::new(self.receive(Call::here("recv_into"), Element::of::<B::Element>(), target), kept)
    }

    /// Receives it, as [`Comm::recv_value`] does.
    #[track_caller]
    pub fn recv_value<T: DeserializeOwned>(self) -> ValueRequest<T> {
        ValueRequest::new(self.receive(Call::here("recv_value"), VALUE, Target::New))
    }

    fn receive(mut self, call: Call, element: Element, target: Target) -> Posted {
        let Some(claim) = self.claim.take() else { return Posted::ready(&self.comm, call, nothing(target)) };
        self.comm
            .post_receive(call, Receive { selector: Selector::Claimed(claim), element, target, tolerates: u32::MAX })
    }
}

impl Drop for Message {
    fn drop(&mut self) {
        if let Some(claim) = self.claim {
            self.comm.with_node(|node| node.restore(self.comm.context(), Outcome::Claimed(self.summary, claim)));
        }
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Message").field(&self.status()).finish()
    }
}
