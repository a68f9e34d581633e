//! One hang report from many processes.
//!
//! A rank that wants a report asks the lowest rank that answers to lead. The leader queries every rank, prints what it
//! has got within a short time, and tells them that it has. The standby does all this, so busy ranks take part too.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep_until};

use super::{LOOKS, Prompts, Reason, Snapshot, announce, report};
use crate::Comm;
use crate::observe::channel::{Channel, Topic};

/// How long a rank has to answer.
const PATIENCE: Duration = Duration::from_secs(2);
/// A launcher's signal reaches the ranks one by one. For this long after a report, it is taken to be the same signal.
const ECHO: Duration = Duration::from_millis(500);

#[derive(Serialize, Deserialize)]
enum Note {
    Lead,
    Query,
    Answer(Option<Reason>, Snapshot),
    Reported(Reason),
}

struct Gatherer {
    world: Comm,
    channel: Channel,
    /// Why this rank wants a report, whom it has asked to lead, and until when it relies on that rank.
    wish: Option<(Reason, u32, Instant)>,
    leading: Option<Round>,
    /// The looks since this rank closed its node, which does not see it wait for the others. `None` once reported.
    finalizing: Option<u8>,
    deaf_until: Instant,
}

struct Round {
    deadline: Instant,
    expected: usize,
    answers: BTreeMap<u32, (Option<Reason>, Snapshot)>,
}

/// It must be called on the standby, where it catches the signal at once.
pub(in crate::observe) fn watch_process(world: &Comm) -> impl Future<Output = ()> + use<> {
    let mut prompts = Prompts::new(world.settings().hang_timeout);
    let [inbox, channel] = [(); 2].map(|()| Channel::new(world.passive(), Topic::Hangs));
    let (world, deaf_until) = (world.passive(), Instant::now());
    let mut gatherer = Gatherer { world, channel, wish: None, leading: None, finalizing: Some(0), deaf_until };
    async move {
        loop {
            let mut next = std::pin::pin!(inbox.receive(None));
            let message = loop {
                let deadline = gatherer.deadline();
                tokio::select! {
                    biased;
                    message = &mut next => break message,
                    reason = prompts.next() => gatherer.prompted(reason),
                    () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => gatherer.expire(),
                }
            };
            let Some((from, bytes)) = message else { return };
            postcard::from_bytes(&bytes).into_iter().for_each(|note| gatherer.hear(from, note));
        }
    }
}

impl Gatherer {
    fn deadline(&self) -> Option<Instant> {
        self.wish.iter().map(|wish| wish.2).chain(self.leading.iter().map(|round| round.deadline)).min()
    }

    /// The ranks that are not known to have failed.
    fn living(&self) -> impl Iterator<Item = u32> + use<> {
        let failures = self.world.driver().inspect(|node| node.failures().to_vec());
        (0..self.world.size()).filter(move |&rank| failures.iter().all(|it| it.rank != rank)).map(|rank| rank as u32)
    }

    fn tell(&self, ranks: impl IntoIterator<Item = u32>, note: &Note) -> usize {
        let bytes = postcard::to_stdvec(note).expect("a note can be encoded");
        ranks.into_iter().map(|rank| drop(self.channel.send(rank, &bytes))).count()
    }

    fn prompted(&mut self, reason: Reason) {
        let wanted = match reason {
            Reason::Signal => self.deaf_until <= Instant::now(),
            Reason::Overdue => self.world.driver().inspect(|node| {
                self.finalizing = self.finalizing.map(|looks| looks.saturating_add(node.is_closed().into()));
                node.age_waits().max(self.finalizing.unwrap_or(0)) > LOOKS
            }),
        };
        if wanted && self.wish.is_none() {
            self.ask(reason, 0);
        }
    }

    fn ask(&mut self, reason: Reason, lowest: u32) {
        let us = self.world.rank() as u32;
        let leader = self.living().find(|&rank| rank >= lowest).map_or(us, |rank| rank.min(us));
        self.wish = Some((reason, leader, Instant::now() + PATIENCE));
        self.tell([leader], &Note::Lead);
    }

    fn hear(&mut self, from: u32, note: Note) {
        match note {
            Note::Lead if self.leading.is_none() => {
                let expected = self.tell(self.living(), &Note::Query);
                self.leading = Some(Round { deadline: Instant::now() + PATIENCE, expected, answers: BTreeMap::new() });
            }
            Note::Lead => {}
            Note::Query => {
                self.wish.iter_mut().for_each(|wish| wish.2 = Instant::now() + 2 * PATIENCE);
                let snapshot = self.world.driver().inspect(|node| Snapshot::of(node));
                self.tell([from], &Note::Answer(self.wish.map(|wish| wish.0), snapshot));
            }
            Note::Answer(reason, snapshot) => {
                let Some(round) = &mut self.leading else { return };
                round.answers.insert(from, (reason, snapshot));
                if round.answers.len() >= round.expected {
                    self.conclude();
                }
            }
            Note::Reported(reason) => {
                self.wish = None;
                match reason {
                    Reason::Signal => self.deaf_until = Instant::now() + ECHO,
                    Reason::Overdue => self.world.driver().inspect(|node| {
                        self.finalizing.take_if(|_| node.is_closed());
                        node.excuse_waits();
                    }),
                }
            }
        }
    }

    fn expire(&mut self) {
        match (&self.leading, self.wish) {
            (Some(round), _) if round.deadline <= Instant::now() => self.conclude(),
            (_, Some((reason, leader, _))) => self.ask(reason, leader + 1),
            _ => {}
        }
    }

    /// Prints the report, unless another leader has already satisfied every rank that wanted one.
    fn conclude(&mut self) {
        let Some(round) = self.leading.take() else { return };
        let (reasons, snapshots): (Vec<_>, Vec<_>) = round.answers.into_values().unzip();
        if let Some(reason) = reasons.into_iter().flatten().max() {
            announce(reason, self.world.settings().hang_timeout, &report(self.world.size(), &snapshots));
            self.tell(self.living(), &Note::Reported(reason));
        }
    }
}
