//! The Unix socket through which this host's ranks reach the coordinator.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::future::{self, BoxFuture};
use futures::stream::{self, BoxStream, FuturesUnordered, SelectAll};
use futures::{FutureExt, StreamExt};
use tokio::net::{UnixListener, UnixStream};
use tokio_util::codec::Framed;
use twinrail::launch::protocol::{Codec, MAX_FRAME, Notice, Request};

use crate::run::wire::{Assignment, News};

type Caller = Framed<UnixStream, Codec<Request>>;

pub struct Door {
    listener: UnixListener,
    size: usize,
    /// This host's ranks, and the way to each that has connected.
    seats: HashMap<usize, Option<UnboundedSender<Notice>>>,
    greetings: FuturesUnordered<BoxFuture<'static, (Option<io::Result<Request>>, Caller)>>,
    news: SelectAll<BoxStream<'static, (usize, News)>>,
}

impl Door {
    pub fn open(path: &Path, assignment: &Assignment) -> io::Result<Self> {
        Ok(Self {
            listener: UnixListener::bind(path)?,
            size: assignment.size,
            seats: assignment.ranks.iter().map(|&rank| (rank, None)).collect(),
            greetings: FuturesUnordered::new(),
            news: SelectAll::new(),
        })
    }

    /// The next request or disconnection of a rank. It is cancel-safe.
    pub async fn next(&mut self) -> (usize, News) {
        loop {
            tokio::select! {
                biased;
                Some(news) = self.news.next() => return news,
                Some((greeting, caller)) = self.greetings.next() => if let Some(Ok(greeting)) = greeting {
                    self.admit(greeting, caller);
                },
                accepted = self.listener.accept() => match accepted {
                    Ok((socket, _)) => self.greetings.push(Framed::new(socket, Codec::new(MAX_FRAME)).into_future().boxed()),
                    // Out of files, the caller stays in the backlog until something else has happened.
                    Err(_) => future::pending().await,
                },
            }
        }
    }

    pub fn tell(&self, rank: usize, notice: Notice) {
        if let Some(Some(notices)) = self.seats.get(&rank) {
            _ = notices.unbounded_send(notice);
        }
    }

    fn admit(&mut self, greeting: Request, caller: Caller) {
        let ((sink, requests), (notices, queued)) = (caller.split(), unbounded());
        tokio::spawn(queued.map(Ok).forward(sink));
        let admitted = greeting.admit(self.size, |rank| matches!(self.seats.get(&rank), Some(Some(_))));
        let seat = admitted.and_then(|rank| match self.seats.get_mut(&rank) {
            Some(seat) => Ok((rank, seat)),
            None => Err(format!("this process claims to be rank {rank}, which runs on another host")),
        });
        match seat {
            Ok((rank, seat)) => {
                *seat = Some(notices);
                let requests =
                    stream::iter([Ok(greeting)]).chain(requests).scan((), |(), request| future::ready(request.ok()));
                let news = requests.map(News::Request).chain(stream::iter([News::Disconnected]));
                self.news.push(news.map(move |news| (rank, news)).boxed());
            }
            Err(reason) => _ = notices.unbounded_send(Notice::Refused(reason)),
        }
    }
}
