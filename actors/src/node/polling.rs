//! Telling a program that only polls, and so waits, from one that tests a request in between its other operations.

use super::{Node, RequestId, Subject};
use crate::Target;

/// A run of tests that found nothing, with no other operation between them.
#[derive(Default)]
pub(crate) struct Polling {
    /// The operations posted since the last such test, but for sleeps.
    pub posts: u64,
    /// Whether there was one since the last look, and between the two looks before.
    tested: [bool; 2],
    /// The looks that have found one.
    looks: u8,
    reported: bool,
}

impl Polling {
    /// Its part of [`Node::age_waits`].
    pub fn age(&mut self) -> u8 {
        self.tested = [false, self.tested[0]];
        self.looks = self.looks.saturating_add(self.tested[1].into());
        if self.is_waiting() && !self.reported { self.looks } else { 0 }
    }

    /// Its part of [`Node::excuse_waits`].
    pub fn excuse(&mut self) {
        self.reported |= self.is_waiting();
    }

    /// Whether the program is at it now, and has been for a whole look. One post may be a probe that is not yet tested.
    pub fn is_waiting(&self) -> bool {
        self.looks > 1 && self.tested.contains(&true) && self.posts <= 1
    }
}

impl Node {
    /// The program has tested a request, and found it pending.
    pub fn note_tested(&mut self, request: RequestId) {
        let request = self.requests.get(request);
        let own_posts = match request.subject {
            Subject::Sleep { .. } => return,
            // Polling for a message posts a new probe each time.
            Subject::Receive { .. } => matches!(request.receive.target, Target::Peek | Target::Claim).into(),
            Subject::Send { .. } | Subject::External => 0,
        };
        let polling = &mut self.requests.polling;
        if std::mem::take(&mut polling.posts) > own_posts {
            *polling = Polling::default();
        }
        polling.tested[0] = true;
    }
}
