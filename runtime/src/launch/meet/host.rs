//! Rank 0's side of a meeting: it admits the other ranks and drives the coordinator.

use std::collections::{HashMap, HashSet};
use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures::stream::{self, BoxStream, SelectAll};
use futures::{SinkExt, StreamExt};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{sleep, timeout};
use tokio_util::codec::Framed;

use super::place::{Connection, Listener};
use super::{HANDSHAKE_TIMEOUT, Meeting, SLOWEST_RETRY};
use crate::launch::error::{LaunchError, launch_error};
use crate::launch::link::{LauncherEnd, Link, Patience, RankEnd, make_room_for_files};
use crate::launch::noise::{JobKey, SealedCodec};
use crate::launch::protocol::{MAX_FRAME, Notice, Request, frames};
use crate::launch::variable::MEET;
use crate::launch::{Action, Coordinator};

/// How long rank 0 stays for the other ranks to read their last notices.
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(1);

/// A caller that holds the key, and the first thing that it said.
type Arrival = (Request, LauncherEnd);

/// Opens the meeting of a job of `size` ranks, and returns rank 0's own link to it. A job of one needs no meeting.
pub fn host(meeting: Option<&Meeting>, size: usize) -> Result<RankEnd, LaunchError> {
    let (arrive, arrivals) = unbounded_channel();
    if let Some(Meeting { place, key }) = meeting {
        let listener = place.listen().map_err(|error| {
            launch_error!("rank 0 cannot listen at {place}: {error}; set {MEET} to rank 0's host and a free port")
        })?;
        make_room_for_files(size);
        tokio::spawn(keep_door(listener, key.clone(), arrive));
    }
    let (near, far) = Link::pair();
    let coordinator = Coordinator::new(size, meeting.is_none_or(|meeting| meeting.place.is_local()), false);
    let mut room =
        Room { coordinator, size, notices: HashMap::new(), present: HashSet::new(), requests: SelectAll::new() };
    room.seat(0, far);
    tokio::spawn(room.serve(arrivals));
    Ok(near)
}

async fn keep_door(listener: Listener, key: JobKey, arrive: UnboundedSender<Arrival>) {
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            () = arrive.closed() => return,
        };
        let Ok(connection) = accepted else {
            sleep(SLOWEST_RETRY).await;
            continue;
        };
        let (key, arrive) = (key.clone(), arrive.clone());
        tokio::spawn(async move {
            match Patience::new(HANDSHAKE_TIMEOUT).wait(screen(connection, &key)).await {
                Some(Ok(arrival)) => _ = arrive.send(arrival),
                Some(Err(error)) => twinrail_actors::log!(DEBUG, %error, "turned a stranger away from the meeting"),
                None => twinrail_actors::log!(DEBUG, "turned a silent stranger away from the meeting"),
            }
        });
    }
}

async fn screen(connection: Connection, key: &JobKey) -> io::Result<Arrival> {
    let mut framed = Framed::new(connection, frames(MAX_FRAME));
    let challenge = framed.next().await.ok_or(io::ErrorKind::UnexpectedEof)??;
    let (cipher, response) = match key.respond(&challenge, &[]) {
        Ok(accepted) => accepted,
        Err(error) => {
            // An empty response lets a rank with the wrong key stop trying.
            framed.send(Bytes::new()).await?;
            return Err(error);
        }
    };
    framed.send(Bytes::from(response)).await?;
    // A challenge can be replayed. The greeting, sealed with this connection's keys, cannot.
    let mut framed = framed.map_codec(|_| SealedCodec::new(cipher));
    let greeting = framed.next().await.ok_or(io::ErrorKind::UnexpectedEof)??;
    Ok((greeting, Link::over(framed)))
}

struct Room {
    coordinator: Coordinator,
    size: usize,
    notices: HashMap<usize, UnboundedSender<Notice>>,
    /// The ranks whose connections are open.
    present: HashSet<usize>,
    /// Each rank's requests, and then `None` when its connection closes.
    requests: SelectAll<BoxStream<'static, (usize, Option<Request>)>>,
}

impl Room {
    async fn serve(mut self, mut arrivals: UnboundedReceiver<Arrival>) {
        let mut last_words = Vec::new();
        while !self.coordinator.is_done_with(0) {
            tokio::select! {
                Some((greeting, link)) = arrivals.recv() => self.admit(greeting, link),
                Some((rank, request)) = self.requests.next() => match request {
                    Some(request) => self.coordinator.handle(rank, request),
                    None => {
                        self.present.remove(&rank);
                        self.coordinator.disconnected(rank);
                    }
                },
            }
            while let Some(action) = self.coordinator.next_action() {
                match action {
                    Action::Tell(0, notice) if self.coordinator.is_done_with(0) => last_words.push(notice),
                    Action::Tell(rank, notice) => _ = self.notices.get(&rank).map(|queue| queue.send(notice)),
                    // The launcher owns the processes and their output.
                    Action::Report(_) | Action::Expel(_) => {}
                }
            }
        }
        drop(arrivals);
        self.adjourn(last_words).await;
    }

    fn admit(&mut self, greeting: Request, link: LauncherEnd) {
        match greeting.admit(self.size, |rank| self.notices.contains_key(&rank)) {
            Ok(rank) => {
                self.seat(rank, link);
                self.coordinator.handle(rank, greeting);
            }
            Err(reason) => _ = link.outgoing.send(Notice::Refused(reason)),
        }
    }

    fn seat(&mut self, rank: usize, Link { outgoing, mut incoming }: LauncherEnd) {
        self.notices.insert(rank, outgoing);
        self.present.insert(rank);
        let requests = stream::poll_fn(move |context| incoming.poll_recv(context)).map(Some);
        self.requests.push(requests.chain(stream::iter([None])).map(move |request| (rank, request)).boxed());
    }

    /// Rank 0's process may exit as soon as it hears its last notices, so it hears them after the others hang up.
    async fn adjourn(mut self, last_words: Vec<Notice>) {
        let own = self.notices.remove(&0).expect("rank 0 is seated first");
        self.notices.clear();
        self.present.remove(&0);
        let others_leave = async {
            while !self.present.is_empty()
                && let Some((rank, request)) = self.requests.next().await
            {
                if request.is_none() {
                    self.present.remove(&rank);
                }
            }
        };
        _ = timeout(FAREWELL_TIMEOUT, others_leave).await;
        last_words.into_iter().for_each(|notice| _ = own.send(notice));
    }
}
