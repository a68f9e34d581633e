//! Putting a cause before its effects.
//!
//! When a rank dies, its connection closes a moment before its exit status is known, and in that moment its peers may
//! notice and fail too. So once a rank has disconnected without a word, everything else waits for its exit status. A
//! wrapper script may outlive the rank, so that wait is short.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

const WAIT_FOR_STATUS: Duration = Duration::from_millis(250);

/// An event, when it came, and the rank that it is about, if there is one.
pub struct Stamped<T> {
    pub event: T,
    pub time: Instant,
    pub rank: Option<usize>,
}

/// A queue that lets only one rank's events through while that rank is a suspect.
pub struct Inquest<T> {
    /// The rank, and until when it is waited for.
    suspect: Option<(usize, Instant)>,
    /// Events that have not been looked at since the suspect was named.
    fresh: VecDeque<Stamped<T>>,
    held: VecDeque<Stamped<T>>,
}

impl<T> Inquest<T> {
    pub fn new() -> Self {
        Self { suspect: None, fresh: VecDeque::new(), held: VecDeque::new() }
    }

    pub fn push(&mut self, event: T, rank: Option<usize>) {
        self.fresh.push_back(Stamped { event, time: Instant::now(), rank });
    }

    pub fn pop(&mut self) -> Option<Stamped<T>> {
        loop {
            let next = self.fresh.pop_front()?;
            if self.suspect.is_none_or(|(rank, _)| next.rank == Some(rank)) {
                return Some(next);
            }
            self.held.push_back(next);
        }
    }

    /// `rank` disconnected at `time`.
    pub fn open(&mut self, rank: usize, time: Instant) {
        self.suspect = Some((rank, time + WAIT_FOR_STATUS));
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.suspect.map(|(_, deadline)| deadline)
    }

    /// Lets everything through again, and returns the suspect.
    pub fn close(&mut self) -> Option<usize> {
        while let Some(event) = self.held.pop_back() {
            self.fresh.push_front(event);
        }
        self.suspect.take().map(|(rank, _)| rank)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suspects_events_overtake_the_others_which_keep_their_order() {
        let mut inquest = Inquest::new();
        inquest.open(2, Instant::now());
        for (event, rank) in [("peer fails", Some(0)), ("host closes", None), ("exit", Some(2)), ("late", Some(1))] {
            inquest.push(event, rank);
        }
        assert_eq!(inquest.pop().unwrap().event, "exit");
        assert_eq!(inquest.close(), Some(2));
        let rest: Vec<_> = std::iter::from_fn(|| inquest.pop()).map(|stamped| stamped.event).collect();
        assert_eq!(rest, ["peer fails", "host closes", "late"]);
    }
}
