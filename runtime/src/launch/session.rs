//! A rank's side of the launch protocol.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{Mutex, watch};

use super::error::{LaunchError, launch_error};
use super::link::{Link, Patience, RankEnd};
use super::protocol::{Membership, Notice, Request, VERSION};

/// How long a launcher has to answer a request that waits for no other rank.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
/// The longest failure message, in bytes. It must fit in a frame.
const MAX_MESSAGE: usize = 32 * 1024;

/// What the launcher has said so far.
#[derive(Default)]
struct Heard {
    joined: bool,
    cards: HashMap<usize, Vec<u8>>,
    finished: bool,
    noted: bool,
    refusal: Option<String>,
}

/// A rank's membership of a running job. Every method is cancel-safe.
#[derive(Clone)]
pub struct Session(Arc<Shared>);

struct Shared {
    membership: Membership,
    patience: Patience,
    requests: UnboundedSender<Request>,
    heard: watch::Receiver<Heard>,
    news: Mutex<UnboundedReceiver<Option<Notice>>>,
}

impl Session {
    /// Greets the launcher across `link`, and waits to be let in. With `at_rank_zero`, the link leads to that
    /// rank's process, so its end is that rank's end.
    pub(super) async fn open(
        link: RankEnd,
        rank: usize,
        size: usize,
        mut patience: Patience,
        at_rank_zero: bool,
    ) -> Result<Self, LaunchError> {
        let Link { outgoing: requests, incoming: mut notices } = link;
        _ = requests.send(Request::Hello { version: VERSION, rank, size });
        let membership = match patience.wait(notices.recv()).await {
            Some(Some(Notice::Welcome(membership))) => membership,
            Some(Some(Notice::Refused(reason))) => return Err(LaunchError(reason)),
            Some(_) => return Err(launch_error!("rank {rank} lost its launcher before it could join")),
            None => return Err(too_late(rank, size, patience)),
        };
        let ((record, heard), (announce, news)) = (watch::channel(Heard::default()), unbounded_channel());
        tokio::spawn(listen(notices, record, announce, at_rank_zero));
        Ok(Self(Arc::new(Shared { membership, patience, requests, heard, news: Mutex::new(news) })))
    }

    /// This rank's place in the job, and the run's secrets.
    pub fn membership(&self) -> &Membership {
        &self.0.membership
    }

    /// Publishes this rank's card and returns once every rank has. At the deadline the error names who is missing.
    pub async fn publish(&self, card: Vec<u8>) -> Result<(), LaunchError> {
        let joined = || self.until(|heard| heard.joined.then_some(()));
        let mut patience = self.0.patience;
        self.send(Request::Publish(card));
        if let Some(outcome) = patience.wait(joined()).await {
            return outcome;
        }
        self.send(Request::GiveUp(patience.total));
        let &Membership { rank, size, .. } = self.membership();
        Patience::new(ANSWER_TIMEOUT).wait(joined()).await.unwrap_or_else(|| Err(too_late(rank, size, patience)))
    }

    /// A peer's card, fetched on first use. It may be called once `publish` has returned, also while `finish` waits.
    pub async fn lookup(&self, rank: usize) -> Result<Vec<u8>, LaunchError> {
        let size = self.membership().size;
        if rank >= size {
            return Err(launch_error!("there is no rank {rank} in a job of {size}"));
        }
        if !self.0.heard.borrow().cards.contains_key(&rank) {
            self.send(Request::Lookup(rank));
        }
        self.until(|heard| heard.cards.get(&rank).cloned()).await
    }

    /// The next [`Notice::Exited`] or [`Notice::Aborted`], or `None` once the launcher is gone or has put this rank out of
    /// the job. After the last of these, it never returns.
    pub async fn news(&self) -> Option<Notice> {
        let news = self.0.news.lock().await.recv().await;
        match news {
            Some(news) => news,
            None => std::future::pending().await,
        }
    }

    /// Tells the launcher that a rank has been silent past the peer timeout, so that nobody waits for it.
    pub fn report_silent(&self, failure: &crate::Failure) {
        self.send(Request::silent(failure));
    }

    /// This rank has drained. Returns once every rank has finished or is gone.
    pub async fn finish(&self) -> Result<(), LaunchError> {
        self.send(Request::Finish);
        self.until(|heard| heard.finished.then_some(())).await
    }

    /// This rank fails, or with `abort` ends the whole job even under `--keep-going`. Returns once the launcher has it.
    pub async fn fail(&self, code: i32, mut message: String, abort: bool) {
        message.truncate(message.floor_char_boundary(MAX_MESSAGE));
        self.send(Request::Fail { code, message, abort });
        let mut heard = self.0.heard.clone();
        Patience::new(ANSWER_TIMEOUT).wait(async { heard.wait_for(|heard| heard.noted).await.is_ok() }).await;
    }

    /// A closed connection shows up in whatever waits for the answer.
    fn send(&self, request: Request) {
        _ = self.0.requests.send(request);
    }

    async fn until<T>(&self, answer: impl Fn(&Heard) -> Option<T>) -> Result<T, LaunchError> {
        let mut outcome = None;
        let mut heard = self.0.heard.clone();
        let settled = heard.wait_for(|heard| {
            outcome = answer(heard).map(Ok).or_else(|| heard.refusal.clone().map(|reason| Err(LaunchError(reason))));
            outcome.is_some()
        });
        drop(settled.await);
        outcome.unwrap_or_else(|| Err(launch_error!("rank {} lost its launcher", self.membership().rank)))
    }
}

async fn listen(
    mut notices: UnboundedReceiver<Notice>,
    heard: watch::Sender<Heard>,
    news: UnboundedSender<Option<Notice>>,
    at_rank_zero: bool,
) {
    // A rank hears of a job that failed to start, or that has finished, from the call that was waiting for it.
    let mut in_job = true;
    while let Some(notice) = notices.recv().await {
        heard.send_modify(|heard| match notice {
            Notice::Welcome(_) => {}
            Notice::Joined => heard.joined = true,
            Notice::Card(rank, card) => _ = heard.cards.insert(rank, card),
            Notice::Exited { .. } | Notice::Aborted { .. } => _ = news.send(Some(notice)),
            Notice::Noted => heard.noted = true,
            Notice::Finished => (heard.finished, in_job) = (true, false),
            Notice::Refused(reason) => {
                if std::mem::take(&mut in_job) && heard.joined {
                    _ = news.send(None);
                }
                heard.refusal.get_or_insert(reason);
            }
        });
    }
    if in_job {
        if at_rank_zero {
            let cause = "went away without calling finalize";
            heard.send_modify(|heard| heard.refusal = Some(format!("rank 0, where the ranks meet, {cause}")));
            _ = news.send(Some(Notice::Exited { rank: 0, cause: cause.into() }));
        }
        _ = news.send(None);
    }
}

fn too_late(rank: usize, size: usize, patience: Patience) -> LaunchError {
    launch_error!(
        "rank {rank} waited {:?} for a job of {size} ranks to form, and its launcher does not say who is missing; \
         check that every rank starts, or raise TWINRAIL_JOIN_TIMEOUT",
        patience.total
    )
}
