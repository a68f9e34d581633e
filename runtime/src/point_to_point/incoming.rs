//! Messages as a stream.

use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytemuck::Pod;
use futures::stream::{FusedStream, Stream};
use serde::de::DeserializeOwned;
use twinrail_actors::{Call, Element, ErrorKind, Target};

use super::receive::poll_vec;
use super::value::{VALUE, poll_value};
use crate::driver::Posted;
use crate::{Comm, Result, Source, Status, Tag};

impl Comm {
    /// The messages that fit `from` and `tag`, as a stream that any task or actix actor can own.
    ///
    /// It posts a receive only when it is asked for an item, so senders are held back by a slow consumer, and dropping
    /// it loses nothing. It ends when this rank finalizes, or after an error that would only repeat, such as a message
    /// of another type. A stream from [`Any`](crate::Any) reports each failed rank once, and goes on.
    ///
    /// ```
    /// use futures::{StreamExt, TryStreamExt};
    ///
    /// # twinrail::run(|world: twinrail::Comm| async move {
    /// world.send(0, 7, [world.rank()]).await?;
    /// if world.rank() == 0 {
    ///     let mut greetings = world.incoming::<usize>(twinrail::Any, 7).take(world.size());
    ///     while let Some((ranks, status)) = greetings.try_next().await? {
    ///         assert_eq!(ranks, [status.source]);
    ///     }
    /// }
    /// # Ok::<_, twinrail::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn incoming<T: Pod>(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Incoming<T> {
        let receives = Receives::new(self, Call::here("incoming"), from.into(), tag.into(), Element::of::<T>());
        Incoming { receives, item: PhantomData }
    }

    /// Like [`Comm::incoming`], for what [`Comm::send_value`] sends. A value that does not decode is an error item, and
    /// the stream goes on.
    #[track_caller]
    pub fn incoming_values<T: DeserializeOwned>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> IncomingValues<T> {
        let receives = Receives::new(self, Call::here("incoming_values"), from.into(), tag.into(), VALUE);
        IncomingValues { receives, item: PhantomData }
    }
}

/// One receive after another.
struct Receives {
    comm: Comm,
    call: Call,
    from: Source,
    tag: Tag,
    element: Element,
    /// How many failed ranks the program knows of, from this stream or otherwise.
    failures: u32,
    posted: Option<Posted>,
    ended: bool,
}

impl Receives {
    fn new(comm: &Comm, call: Call, from: Source, tag: Tag, element: Element) -> Self {
        Self { comm: comm.clone(), call, from, tag, element, failures: 0, posted: None, ended: from == Source::NoRank }
    }

    #[inline]
    fn poll_next<T>(&mut self, poll: impl FnOnce(&mut Posted) -> Poll<Result<T>>) -> Poll<Option<Result<T>>> {
        if self.ended {
            return Poll::Ready(None);
        }
        let item = ready!(poll(self.posted.get_or_insert_with(|| {
            self.failures = self.failures.max(self.comm.acknowledged_failures());
            self.comm.receive_tolerating(self.failures, self.call, self.from, self.tag, self.element, Target::New)
        })));
        self.posted = None;
        match item.as_ref().err().map(|error| error.kind()) {
            None | Some(ErrorKind::Undecodable { .. }) => {}
            Some(ErrorKind::PeerFailed { .. }) if self.outlives_failures() => self.failures += 1,
            Some(ErrorKind::Finalized) => {
                self.ended = true;
                return Poll::Ready(None);
            }
            Some(_) => self.ended = true,
        }
        Poll::Ready(Some(item))
    }

    fn outlives_failures(&self) -> bool {
        self.from == Source::Any && self.comm.with_node(|node| node.fatal().is_none())
    }
}

macro_rules! stream {
    ($(#[doc = $doc:literal])+ $name:ident<T: $bound:ident> => $item:ty, $poll:ident) => {
        $(#[doc = $doc])+
        #[must_use = "a stream receives nothing unless it is polled"]
        pub struct $name<T> {
            receives: Receives,
            item: PhantomData<fn() -> T>,
        }

        impl<T: $bound> Stream for $name<T> {
            type Item = Result<($item, Status)>;

            fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
                self.receives.poll_next(|posted| $poll(posted, cx))
            }
        }

        impl<T: $bound> FusedStream for $name<T> {
            fn is_terminated(&self) -> bool {
                self.receives.ended
            }
        }

        impl<T> fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let Receives { from, tag, .. } = &self.receives;
                f.debug_struct(stringify!($name)).field("from", from).field("tag", tag).finish_non_exhaustive()
            }
        }
    };
}

stream! {
    /// The stream of [`Comm::incoming`].
    Incoming<T: Pod> => Vec<T>, poll_vec
}

stream! {
    /// The stream of [`Comm::incoming_values`].
    IncomingValues<T: DeserializeOwned> => T, poll_value
}
