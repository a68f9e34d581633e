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

/// Something that the launcher has to say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// A rank left without finishing.
    Exited {
        /// Who left.
        rank: usize,
        /// How, as the rest of a sentence that begins with the rank.
        cause: String,
    },
    /// A rank ended the whole job.
    Aborted {
        /// Who did.
        rank: usize,
        /// The job's exit code.
        code: i32,
    },
    /// The launcher is gone, or has put this rank out of the job.
    LauncherLost,
}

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
    events: Mutex<UnboundedReceiver<Event>>,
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
        let ((record, heard), (announce, events)) = (watch::channel(Heard::default()), unbounded_channel());
        tokio::spawn(listen(notices, record, announce, at_rank_zero));
        Ok(Self(Arc::new(Shared { membership, patience, requests, heard, events: Mutex::new(events) })))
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

    /// The next thing that the launcher has to say. After the last, it never returns.
    pub async fn event(&self) -> Event {
        let event = self.0.events.lock().await.recv().await;
        match event {
            Some(event) => event,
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
    events: UnboundedSender<Event>,
    at_rank_zero: bool,
) {
    // A rank hears of a job that failed to start, or that has finished, from the call that was waiting for it.
    let mut in_job = true;
    while let Some(notice) = notices.recv().await {
        heard.send_modify(|heard| match notice {
            Notice::Welcome(_) => {}
            Notice::Joined => heard.joined = true,
            Notice::Card(rank, card) => _ = heard.cards.insert(rank, card),
            Notice::Exited { rank, cause } => _ = events.send(Event::Exited { rank, cause }),
            Notice::Aborted { rank, code } => _ = events.send(Event::Aborted { rank, code }),
            Notice::Noted => heard.noted = true,
            Notice::Finished => (heard.finished, in_job) = (true, false),
            Notice::Refused(reason) => {
                if std::mem::take(&mut in_job) && heard.joined {
                    _ = events.send(Event::LauncherLost);
                }
                heard.refusal.get_or_insert(reason);
            }
        });
    }
    if in_job {
        if at_rank_zero {
            let cause = "went away without calling finalize";
            heard.send_modify(|heard| heard.refusal = Some(format!("rank 0, where the ranks meet, {cause}")));
            _ = events.send(Event::Exited { rank: 0, cause: cause.into() });
        }
        _ = events.send(Event::LauncherLost);
    }
}

fn too_late(rank: usize, size: usize, patience: Patience) -> LaunchError {
    launch_error!(
        "rank {rank} waited {:?} for a job of {size} ranks to form, and its launcher does not say who is missing; \
         check that every rank starts, or raise TWINRAIL_JOIN_TIMEOUT",
        patience.total
    )
}
