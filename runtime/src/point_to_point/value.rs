//! Anything that serde can carry, as MessagePack with the fields' names. Serde never runs under the node's lock.

use std::any::type_name;
use std::marker::PhantomData;
use std::task::{Context, Poll, ready};

use futures::FutureExt;
use rmp_serde::decode;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use twinrail_actors::{Call, Element, ErrorKind, Payload, Target};
use twinrail_transports::memory::Block;

use super::receive::poll_message;
use super::{Cancellation, SendRequest};
use crate::buffer::COPY_BELOW;
use crate::driver::{Posted, request};
use crate::{Comm, Destination, Result, Source, Status, Tag};

/// All values are one element type, because the encoding describes itself: `&str` may be received as `String`.
pub(super) const VALUE: Element = Element { name: "serde value", size: 1, align: 1 };

/// MessagePack's `None`.
const NIL: &[u8] = &[0xc0];

impl Comm {
    /// Sends anything that serde can serialize. It is encoded during the call; otherwise this is [`Comm::send`].
    ///
    /// As in JSON, `Some(x)` is encoded as `x`, so `Some(None)` and `Some(())` arrive as `None`.
    ///
    /// ```
    /// # twinrail::run(|world: twinrail::Comm| async move {
    /// world.send_value(world.rank(), 0, &("pi", [3, 1, 4])).await?;
    /// let ((name, digits), _) = world.recv_value::<(String, Vec<u8>)>(twinrail::Any, 0).await?;
    /// assert_eq!((&name[..], digits), ("pi", vec![3, 1, 4]));
    /// # Ok::<_, twinrail::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn send_value<T: Serialize + ?Sized>(
        &self,
        to: impl Into<Destination>,
        tag: u32,
        value: &T,
    ) -> SendRequest<()> {
        let (call, to) = (Call::here("send_value"), to.into());
        let send = |payload: Payload<'_>| self.send_payload(call, to, tag, VALUE.name, payload, false);
        let posted = match encode(value) {
            Ok(bytes) if bytes.len() < COPY_BELOW => send(Payload::Borrowed(&bytes)),
            Ok(bytes) => send(Payload::Given(Block::from_vec(bytes))),
            Err(kind) => Posted::ready(self, call, kind.into()),
        };
        SendRequest::new(posted, Some(()))
    }

    /// Receives what [`Comm::send_value`] sent, as any type that fits the data. Otherwise this is [`Comm::recv`].
    ///
    /// A message that does not decode as `T` is consumed. The error is [`ErrorKind::Undecodable`], and has the message's
    /// [status](crate::Error::status) and [bytes](crate::Error::bytes). From [`NoRank`](crate::NoRank) comes `None`, so
    /// receive an `Option` from a neighbour that may be absent.
    #[track_caller]
    pub fn recv_value<T: DeserializeOwned>(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> ValueRequest<T> {
        ValueRequest::new(self.receive_as(Call::here("recv_value"), from.into(), tag.into(), VALUE, Target::New))
    }
}

pub(crate) fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>, ErrorKind> {
    // Most values fit, and so cost one allocation. An encoder that owns its vector is faster than one that borrows it.
    let mut encoder = rmp_serde::Serializer::new(Vec::with_capacity(256)).with_struct_map();
    match value.serialize(&mut encoder) {
        Ok(()) => Ok(encoder.into_inner()),
        Err(why) => Err(ErrorKind::InvalidArgument(format!("cannot encode `{}`: {why}", type_name::<T>()).into())),
    }
}

/// The one value that `bytes` hold, or why they do not.
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    let mut decoder = decode::Deserializer::from_read_ref(bytes);
    let value = T::deserialize(&mut decoder).map_err(|why| why.to_string())?;
    match IgnoredAny::deserialize(&mut decoder) {
        Err(decode::Error::InvalidMarkerRead(_)) => Ok(value),
        _ => Err("more bytes follow the value".into()),
    }
}

/// Waits for a receive of a value, and decodes it.
pub(super) fn poll_value<T: DeserializeOwned>(posted: &mut Posted, cx: &mut Context<'_>) -> Poll<Result<(T, Status)>> {
    let mut data = twinrail_transports::memory::Data::default();
    let status = ready!(poll_message(posted, cx, &mut data))?;
    let (bytes, wanted) = (data.into_block(), type_name::<T>());
    let value = if status == Status::EMPTY {
        let advice = || format!("`NoRank` sends no `{wanted}`; receive an `Option` of it");
        decode(NIL).map_err(|_| posted.error(ErrorKind::InvalidArgument(advice().into())))
    } else {
        decode(&bytes).map_err(|reason| {
            let sender = posted.comm().world_rank(status.source).expect("the sender is a member");
            let kind = ErrorKind::Undecodable { sender, tag: status.tag.into(), wanted, reason: reason.into() };
            posted.error(kind).with_message(status, bytes.into_bytes())
        })
    };
    Poll::Ready(value.map(|value| (value, status)))
}

/// A receive of a value that has been posted. Awaiting it gives the value and the message's [`Status`].
#[must_use = "a dropped receive takes no message"]
pub struct ValueRequest<T> {
    posted: Posted,
    value: PhantomData<fn() -> T>,
}

request!(impl[T: DeserializeOwned] ValueRequest<T> => (T, Status));

impl<T: DeserializeOwned> ValueRequest<T> {
    pub(super) fn new(posted: Posted) -> Self {
        Self { posted, value: PhantomData }
    }

    fn poll_result(&mut self, cx: &mut Context<'_>) -> Poll<Result<(T, Status)>> {
        poll_value(&mut self.posted, cx)
    }

    /// Withdraws the receive, unless it has matched a message.
    pub fn cancel(mut self) -> impl Future<Output = Result<Cancellation<(T, Status)>>> + Unpin {
        self.posted.cancel();
        self.map(|result| match result {
            Err(error) if *error.kind() == ErrorKind::Cancelled => Ok(Cancellation::Cancelled(())),
            result => result.map(Cancellation::Completed),
        })
    }
}
