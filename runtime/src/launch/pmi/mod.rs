//! Jobs under a PMI-1 launcher: a task answers the rank's requests from the launcher's key-value store.
//!
//! PMI has no news of exits. A rank that fails asks the launcher to end the whole job. If it is killed, the launcher
//! does that unasked, or a [`Sentinel`] asks.

mod line;
mod sentinel;
mod socket;
mod store;

use std::collections::HashSet;
use std::io::{self, Write};
use std::os::fd::{AsFd, FromRawFd, RawFd};
use std::os::unix::fs::FileTypeExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::io::{FdFlags, fcntl_setfd};
use tokio::net::UnixStream;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::error::{LaunchError, launch_error};
use super::link::{LauncherEnd, Link, RankEnd};
use super::noise::JobKey;
use super::protocol::{Membership, Notice, Request, decode, encode};
use super::variable::JOB_KEY;
pub use line::Line;
use sentinel::Sentinel;
use store::Store;

/// An abort kills the job with its output unread, so a failing rank's last words get this head start.
const LAST_WORDS: Duration = Duration::from_millis(100);

/// Takes over the socket that the launcher left open as `PMI_FD`.
pub(super) fn inherit(descriptor: RawFd) -> Result<UnixStream, LaunchError> {
    static TAKEN: AtomicBool = AtomicBool::new(false);
    if TAKEN.swap(true, Ordering::Relaxed) {
        return Err(launch_error!("this process has already joined its job, and PMI lets it join only once"));
    }
    let adopt = || {
        if !std::fs::metadata(format!("/dev/fd/{descriptor}"))?.file_type().is_socket() {
            return Err(io::Error::other("it is not a socket"));
        }
        // SAFETY: The descriptor is open, and the launcher left it for this process's PMI client to own. `TAKEN` makes
        // this the only such client.
        let socket = unsafe { std::os::unix::net::UnixStream::from_raw_fd(descriptor) };
        fcntl_setfd(&socket, FdFlags::CLOEXEC)?;
        socket.set_nonblocking(true)?;
        UnixStream::from_std(socket)
    };
    adopt().map_err(|error| {
        launch_error!(
            "cannot use PMI_FD={descriptor}: {error}; a wrapper between the launcher and this program must leave \
             that descriptor open, and a program that is not a rank needs TWINRAIL_LAUNCHER=none"
        )
    })
}

/// Starts the task that answers a rank's requests through `socket`, with a sentinel for the rank `to_watch`.
pub(super) fn translate(socket: UnixStream, key: JobKey, one_host: bool, to_watch: Option<usize>) -> RankEnd {
    let (near, far) = Link::pair();
    let unwatched =
        |error: &io::Error| twinrail_actors::log!(WARN, %error, "cannot run /bin/sh; give srun --kill-on-bad-exit");
    let sentinel = to_watch.and_then(|rank| Sentinel::post(socket.as_fd(), rank).inspect_err(unwatched).ok());
    tokio::spawn(serve(Store::new(socket), sentinel, key, one_host, far));
    near
}

async fn serve(store: Store, sentinel: Option<Sentinel>, key: JobKey, one_host: bool, link: LauncherEnd) {
    let Link { outgoing: notices, incoming: mut requests } = link;
    let Some(Request::Hello { rank, size, .. }) = requests.recv().await else { return };
    let mut translator = Translator { store, sentinel, rank, size, fetched: HashSet::new(), notices };
    // Failures are picked out of the requests, so that they are heard even during a barrier.
    let (queue, queued) = unbounded_channel();
    let failure = async {
        loop {
            match requests.recv().await? {
                Request::Fail { code, message, .. } => return Some((code, format!("rank {rank} failed: {message}"))),
                Request::Silent(peer, cause) => {
                    return Some((1, format!("rank {peer} {cause}")));
                }
                request => _ = queue.send(request),
            }
        }
    };
    tokio::select! {
        outcome = translator.answer(&key, one_host, queued) => if let Err(LaunchError(reason)) = outcome {
            translator.tell(Notice::Refused(format!("rank {rank}: {reason}")));
        },
        failure = failure => if let Some((code, message)) = failure {
            _ = io::stderr().write_all(format!("twinrail: {message}\n").as_bytes());
            tokio::time::sleep(LAST_WORDS).await;
            translator.dismiss_sentinel();
            translator.store.abort(code).await;
            translator.tell(Notice::Noted);
        },
    }
}

struct Translator {
    store: Store,
    sentinel: Option<Sentinel>,
    rank: usize,
    size: usize,
    /// The ranks whose cards this rank has been sent.
    fetched: HashSet<usize>,
    notices: UnboundedSender<Notice>,
}

impl Translator {
    async fn answer(
        &mut self,
        key: &JobKey,
        one_host: bool,
        mut requests: UnboundedReceiver<Request>,
    ) -> Result<(), LaunchError> {
        self.store.init().await?;
        let job = if self.rank == 0 { self.found_job(key, one_host).await? } else { self.learn_job(key).await? };
        self.tell(Notice::Welcome(Membership { rank: self.rank, ..job }));
        loop {
            let request = tokio::select! {
                request = requests.recv() => request,
                error = self.store.broken() => return Err(error),
            };
            match request {
                Some(Request::Publish(card)) => {
                    self.store.put(&format!("card-{}", self.rank), &card).await?;
                    self.store.barrier().await?;
                    self.tell(Notice::Joined);
                }
                Some(Request::Lookup(peer)) => self.fetch(peer).await?,
                Some(Request::Finish) => return self.finish(requests).await,
                Some(_) => {}
                None => return Ok(()),
            }
        }
    }

    /// Launchers copy the store between hosts in clear, so rank 0 hands each rank the run's key inside a handshake.
    async fn found_job(&mut self, key: &JobKey, one_host: bool) -> Result<Membership, LaunchError> {
        let job = Membership::found(self.size, one_host, false);
        self.store.barrier().await?;
        for peer in 1..self.size {
            let challenge = self.store.get(&format!("challenge-{peer}")).await?;
            let response = encode(&job).and_then(|secret| key.respond(&challenge, &secret));
            // A rank with another key finds an empty response, and reports that itself.
            let response = response.map(|(_, response)| response).unwrap_or_default();
            self.store.put(&format!("response-{peer}"), &response).await?;
        }
        self.store.barrier().await?;
        Ok(job)
    }

    async fn learn_job(&mut self, key: &JobKey) -> Result<Membership, LaunchError> {
        let (challenger, challenge) = key.challenge().map_err(|error| launch_error!("cannot make a key: {error}"))?;
        self.store.put(&format!("challenge-{}", self.rank), &challenge).await?;
        self.store.barrier().await?;
        self.store.barrier().await?;
        let response = self.store.get(&format!("response-{}", self.rank)).await?;
        let job = challenger.conclude(&response).and_then(|(_, secret)| decode(&secret));
        job.map_err(|_| launch_error!("rank 0 holds a different key; give every rank the same {JOB_KEY}, or none"))
    }

    async fn fetch(&mut self, peer: usize) -> Result<(), LaunchError> {
        if self.fetched.insert(peer) {
            let card = self.store.get(&format!("card-{peer}")).await?;
            self.tell(Notice::Card(peer, card));
        }
        Ok(())
    }

    /// A peer may still make first contact while this rank waits for the others, so cards are fetched meanwhile.
    async fn finish(&mut self, mut requests: UnboundedReceiver<Request>) -> Result<(), LaunchError> {
        self.store.enter_barrier().await?;
        loop {
            tokio::select! {
                left = self.store.leave_barrier() => break left?,
                Some(request) = requests.recv() => if let Request::Lookup(peer) = request {
                    self.fetch(peer).await?;
                },
            }
        }
        self.dismiss_sentinel();
        self.store.finalize().await?;
        self.tell(Notice::Finished);
        Ok(())
    }

    fn dismiss_sentinel(&mut self) {
        self.sentinel.take().into_iter().for_each(Sentinel::dismiss);
    }

    fn tell(&self, notice: Notice) {
        _ = self.notices.send(notice);
    }
}
