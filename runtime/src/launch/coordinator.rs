//! Who is in the job: a state machine that is told what ranks say and do, and does no I/O.

use std::collections::VecDeque;
use std::time::Duration;

use super::protocol::{Membership, Notice, Request};
use crate::observe::name_ranks;

/// The longest cause, in bytes, that is sent to every rank. The user reads the whole message.
const MAX_CAUSE: usize = 1024;
/// How many failures of a doomed job every rank is told of. One failure usually causes all the others, and telling
/// everyone of each would take time in the square of the ranks, so the next is announced as an abort.
const MAX_EXITS: usize = 32;

/// Something that a [`Coordinator`] wants done.
#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    /// Send this rank a notice.
    Tell(usize, Notice),
    /// Show the user a failure. It comes before the notices that tell other ranks of it.
    Report(Failure),
    /// This rank is silent, and nobody waits for it any more: kill it if it can be reached.
    Expel(usize),
}

/// A rank's failure.
#[derive(Debug, PartialEq, Eq)]
pub struct Failure {
    /// The rank that failed, or `None` if the job as a whole could not start.
    pub rank: Option<usize>,
    /// The exit code that it gives the job.
    pub code: i32,
    /// What happened. If there is a rank, this is the rest of a sentence that begins with it.
    pub cause: String,
    /// The job must end.
    pub fatal: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Absent,
    Connected,
    Published,
    Drained,
    Gone,
}

#[derive(Clone, Debug, Default)]
struct Seat {
    stage: Stage,
    card: Option<Vec<u8>>,
}

/// Admits ranks to a job, holds their cards, tells them of each other's exits, and lets them finish together.
///
/// After each input, take its [`Action`]s from [`next_action`](Self::next_action) and carry them out in order.
#[derive(Debug)]
pub struct Coordinator {
    job: Membership,
    seats: Vec<Seat>,
    published: usize,
    /// How many ranks have neither drained nor gone.
    working: usize,
    /// Why the job can never start, once that is so.
    obstacle: Option<String>,
    /// The ranks have been told of the obstacle.
    refused: bool,
    /// Exits and aborts so far, for ranks that connect later.
    news: Vec<Notice>,
    actions: VecDeque<Action>,
}

impl Coordinator {
    /// Starts a run of `size` ranks, with a token and key of its own.
    pub fn new(size: usize, one_host: bool, keep_going: bool) -> Self {
        Self {
            job: Membership::found(size, one_host, keep_going),
            seats: vec![Seat::default(); size],
            published: 0,
            working: size,
            obstacle: None,
            refused: false,
            news: Vec::new(),
            actions: VecDeque::new(),
        }
    }

    /// The next thing to do.
    pub fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// Whether `rank` has no more use for the coordinator: it is gone, or the job has finished or cannot start.
    pub fn is_done_with(&self, rank: usize) -> bool {
        self.working == 0 || self.refused || self.seats[rank].stage == Stage::Gone
    }

    /// Takes a request from a rank that [`Request::admit`] has let in. Requests that are out of turn are ignored.
    pub fn handle(&mut self, rank: usize, request: Request) {
        match (self.seats[rank].stage, request) {
            (Stage::Absent, Request::Hello { .. }) => self.welcome(rank),
            (_, Request::Hello { .. }) => self.tell(rank, Notice::Refused(format!("rank {rank} has left the job"))),
            (Stage::Connected, Request::Publish(card)) => self.publish(rank, card),
            (Stage::Published, Request::GiveUp(waited)) => self.give_up(waited),
            (_, Request::Lookup(peer)) => {
                if let Some(card) = self.seats.get(peer).and_then(|seat| seat.card.clone()) {
                    self.tell(rank, Notice::Card(peer, card));
                }
            }
            (Stage::Published | Stage::Drained, Request::Silent(peer, cause)) => self.expel(peer, cause),
            (Stage::Published, Request::Finish) => self.advance(rank, Stage::Drained),
            (_, Request::Fail { code, message, abort }) => {
                if abort {
                    self.abort(rank, code);
                } else {
                    self.fail(rank, if code == 0 { 1 } else { code }, format!("failed: {message}"));
                }
                self.tell(rank, Notice::Noted);
            }
            _ => {}
        }
    }

    /// A rank's process ended with `code`. The `cause` is the rest of a sentence that begins with the rank.
    pub fn exited(&mut self, rank: usize, code: i32, cause: &str) {
        match self.seats[rank].stage {
            _ if code != 0 => self.fail(rank, code, cause.into()),
            Stage::Absent | Stage::Connected => {
                self.advance(rank, Stage::Gone);
                self.obstruct(format!("rank {rank} exited without joining the job"));
            }
            _ if self.working > 0 => self.fail(rank, 1, "exited without calling finalize".into()),
            _ => {}
        }
    }

    /// A rank's connection closed, and nothing is known of its process.
    pub fn disconnected(&mut self, rank: usize) {
        if self.working > 0 {
            self.fail(rank, 1, "went away without calling finalize".into());
        }
    }

    fn welcome(&mut self, rank: usize) {
        self.seats[rank].stage = Stage::Connected;
        self.tell(rank, Notice::Welcome(Membership { rank, ..self.job.clone() }));
        self.actions.extend(self.news.iter().map(|notice| Action::Tell(rank, notice.clone())));
    }

    fn publish(&mut self, rank: usize, card: Vec<u8>) {
        self.seats[rank] = Seat { stage: Stage::Published, card: Some(card) };
        self.published += 1;
        match self.obstacle.clone() {
            Some(reason) if self.refused => self.tell(rank, Notice::Refused(reason)),
            Some(reason) => self.obstruct(reason),
            None if self.published == self.job.size => self.tell_all(&Notice::Joined),
            None => {}
        }
    }

    fn give_up(&mut self, waited: Duration) {
        let missing: Vec<usize> = (0..self.job.size).filter(|&rank| self.seats[rank].card.is_none()).collect();
        if !missing.is_empty() {
            self.obstruct(format!(
                "{} of {} did not join within {waited:?}; check that every rank starts, or raise TWINRAIL_JOIN_TIMEOUT",
                name_ranks(missing.iter().map(|&rank| rank as u32)),
                self.job.size
            ));
        }
    }

    /// The job can never start. That is a failure only once a rank wants it to: programs need not join at all.
    fn obstruct(&mut self, reason: String) {
        let reason = self.obstacle.get_or_insert(reason).clone();
        if self.published > 0 && !self.refused {
            self.refused = true;
            self.actions.push_back(Action::Report(Failure { rank: None, code: 1, cause: reason.clone(), fatal: true }));
            self.tell_all(&Notice::Refused(reason));
        }
    }

    fn expel(&mut self, rank: usize, cause: String) {
        if self.working > 0 && self.seats.get(rank).is_some_and(|seat| seat.stage != Stage::Gone) {
            self.tell(rank, Notice::Refused(format!("rank {rank} {cause}, so the job went on without it")));
            self.fail(rank, 1, cause);
            self.actions.push_back(Action::Expel(rank));
        }
    }

    fn fail(&mut self, rank: usize, code: i32, cause: String) {
        if self.seats[rank].stage != Stage::Gone {
            let brief = cause[..cause.floor_char_boundary(MAX_CAUSE)].to_owned();
            let failure = Failure { rank: Some(rank), code, cause, fatal: !self.job.keep_going };
            let cascade = failure.fatal && self.news.len() >= MAX_EXITS;
            let news = if cascade { Notice::Aborted { rank, code } } else { Notice::Exited { rank, cause: brief } };
            self.remove(rank, failure, news);
        }
    }

    fn abort(&mut self, rank: usize, code: i32) {
        if self.seats[rank].stage != Stage::Gone {
            let cause = format!("aborted the job with code {code}");
            self.remove(rank, Failure { rank: Some(rank), code, cause, fatal: true }, Notice::Aborted { rank, code });
        }
    }

    fn remove(&mut self, rank: usize, failure: Failure, news: Notice) {
        let cause = &failure.cause[..failure.cause.floor_char_boundary(MAX_CAUSE)];
        let obstacle = self.seats[rank].card.is_none().then(|| format!("the job cannot start: rank {rank} {cause}"));
        self.actions.push_back(Action::Report(failure));
        if self.working > 0 && !matches!(self.news.last(), Some(Notice::Aborted { .. })) {
            let others = self.listeners().filter(|&other| other != rank);
            self.actions.extend(others.map(|other| Action::Tell(other, news.clone())).collect::<Vec<_>>());
            self.news.push(news);
        }
        self.advance(rank, Stage::Gone);
        if let Some(reason) = obstacle {
            self.obstruct(reason);
        }
    }

    /// Moves a rank to one of the two stages in which nobody waits for it.
    fn advance(&mut self, rank: usize, stage: Stage) {
        let before = std::mem::replace(&mut self.seats[rank].stage, stage);
        if !matches!(before, Stage::Drained | Stage::Gone) {
            self.working -= 1;
            if self.working == 0 {
                self.tell_all(&Notice::Finished);
            }
        }
    }

    fn listeners(&self) -> impl Iterator<Item = usize> {
        (0..self.job.size).filter(|&rank| !matches!(self.seats[rank].stage, Stage::Absent | Stage::Gone))
    }

    fn tell(&mut self, rank: usize, notice: Notice) {
        self.actions.push_back(Action::Tell(rank, notice));
    }

    fn tell_all(&mut self, notice: &Notice) {
        let actions: Vec<_> = self.listeners().map(|rank| Action::Tell(rank, notice.clone())).collect();
        self.actions.extend(actions);
    }
}
