//! A rank's connection to whoever answers its requests, as a pair of queues.

use std::io;
use std::time::Duration;

use futures::{Sink, SinkExt, Stream, StreamExt};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::protocol::{Notice, Request};

/// One end of a connection. When either end is dropped, the other's queue closes.
pub(super) struct Link<Out, In> {
    /// To the other end.
    pub outgoing: UnboundedSender<Out>,
    /// From the other end.
    pub incoming: UnboundedReceiver<In>,
}

/// The end that a rank holds.
pub(super) type RankEnd = Link<Request, Notice>;
/// The end that answers it.
pub(super) type LauncherEnd = Link<Notice, Request>;

impl<Out: Send + 'static, In: Send + 'static> Link<Out, In> {
    /// Both ends of a connection within this process.
    pub fn pair() -> (Self, Link<In, Out>) {
        let ((outgoing, far_incoming), (far_outgoing, incoming)) = (unbounded_channel(), unbounded_channel());
        (Self { outgoing, incoming }, Link { outgoing: far_outgoing, incoming: far_incoming })
    }

    /// An end whose other end is across `framed`. Dropping the sender sends what is queued and then hangs up, and a
    /// side that is hung up on hangs up too.
    pub fn over(framed: impl Stream<Item = io::Result<In>> + Sink<Out> + Send + 'static) -> Self {
        let (near, Link { outgoing: arrived, incoming: mut queued }) = Self::pair();
        let (mut sink, mut stream) = framed.split();
        let write = async move {
            while let Some(message) = queued.recv().await
                && sink.send(message).await.is_ok()
            {}
            _ = sink.close().await;
            std::future::pending().await
        };
        let read = async move {
            while let Some(Ok(message)) = stream.next().await {
                _ = arrived.send(message);
            }
        };
        tokio::spawn(async { tokio::select!(() = write => {}, () = read => {}) });
        near
    }
}

/// Raises this process's limit on open files by `files`, as far as that is allowed.
pub fn make_room_for_files(files: usize) {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let current = current.map(|limit| limit.saturating_add(files as u64).min(maximum.unwrap_or(u64::MAX)));
    _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
}

/// Time to wait for others. It passes only while this process runs, so a job that is suspended loses none of it.
#[derive(Clone, Copy)]
pub(super) struct Patience {
    pub total: Duration,
    left: Duration,
}

impl Patience {
    const STEP: Duration = Duration::from_millis(100);

    pub fn new(total: Duration) -> Self {
        Self { total, left: total }
    }

    /// The output of `future`, or `None` if patience runs out first.
    pub async fn wait<T>(&mut self, future: impl Future<Output = T>) -> Option<T> {
        let mut future = std::pin::pin!(future);
        loop {
            if let Ok(output) = tokio::time::timeout(Self::STEP, &mut future).await {
                return Some(output);
            }
            self.left = self.left.saturating_sub(Self::STEP);
            if self.left.is_zero() {
                return None;
            }
        }
    }
}
