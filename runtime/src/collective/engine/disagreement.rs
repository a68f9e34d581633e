//! Finding out who called what, once a sweep has shown that the ranks disagree.

use std::fmt;

use futures::FutureExt;
use futures::future::{self, BoxFuture, Either};
use serde::{Deserialize, Serialize};
use twinrail_transports::memory::Block;

use super::sweep::{Fold, IMPARTIAL, Share};
use super::{Append, Run, Step};
use crate::ErrorKind;

/// The most calls, and the most ranks of one call, that an error lists.
const LISTED: usize = 6;

/// One call and the ranks that made it.
#[derive(Serialize, Deserialize)]
struct Party {
    call: String,
    /// Where the first of them made it.
    place: String,
    ranks: Vec<usize>,
    count: usize,
}

fn encode(parties: &[Party]) -> Vec<u8> {
    postcard::to_stdvec(parties).expect("strings and numbers can be encoded")
}

fn decode(bytes: &[u8]) -> Vec<Party> {
    postcard::from_bytes(bytes).unwrap_or_default()
}

struct Census;

impl Fold for Census {
    fn merge<'a>(&self, left: Share<'a>, right: Share<'a>) -> Share<'a> {
        let mut parties = decode(&left);
        for party in decode(&right) {
            match parties.iter_mut().find(|known| known.call == party.call) {
                Some(known) => {
                    known.count += party.count;
                    known.ranks.extend(party.ranks);
                    known.ranks.sort_unstable();
                    known.ranks.truncate(LISTED);
                }
                None => parties.push(party),
            }
        }
        parties.truncate(LISTED);
        Share::Merged(Block::from_vec(encode(&parties)))
    }
}

impl fmt::Display for Party {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ranks = self.ranks.iter().map(usize::to_string).collect::<Vec<_>>().join(", ");
        write!(f, "{} {ranks}", if self.count == 1 { "rank" } else { "ranks" })?;
        if self.count > self.ranks.len() {
            write!(f, " and {} more", self.count - self.ranks.len())?;
        }
        write!(f, " called {} at {}", self.call, self.place)
    }
}

impl Run {
    /// Passes on what was made of this rank's arguments. If that is an error, the other ranks get one too.
    ///
    /// It takes the place of a sweep, so it must come before one.
    #[inline]
    pub fn require<T>(&self, checked: Step<T>) -> impl Future<Output = Step<T>> {
        match checked {
            Ok(value) => Either::Left(future::ok(value)),
            Err(problem) => Either::Right(self.refuse(problem).map(Err)),
        }
    }

    #[cold]
    fn refuse(&self, problem: Box<ErrorKind>) -> BoxFuture<'_, Box<ErrorKind>> {
        Box::pin(async {
            _ = self.sweep_along(&self.placement().route, Err(&problem), &[], &Append).await;
            problem
        })
    }

    /// Sweeps again, to collect every rank's call.
    #[cold]
    pub(super) fn explain_disagreement(&self, problem: Option<&ErrorKind>) -> BoxFuture<'_, Box<ErrorKind>> {
        let call = match problem {
            Some(problem) => format!("{} with a bad argument ({problem})", self.signature),
            None => self.signature.to_string(),
        };
        let place = format!("{}:{}", self.call.location.file(), self.call.location.line());
        let own = encode(&[Party { call, place, ranks: vec![self.rank()], count: 1 }]);
        Box::pin(async move {
            match self.sweep_along(&self.placement().route, Ok(IMPARTIAL), &own, &Census).await {
                Ok(all) => {
                    let calls = decode(&all).iter().map(Party::to_string).collect::<Vec<_>>().join("; ");
                    Box::new(ErrorKind::CollectiveMismatch { number: self.number, calls: calls.into() })
                }
                Err(failure) => failure,
            }
        })
    }
}
