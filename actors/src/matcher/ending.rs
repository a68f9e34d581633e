//! How receives and messages end without meeting: failed ranks, cancelled sends, and the end of the communicator.

use std::sync::Arc;

use actix::{ActorContext, Handler};

use super::{Body, Fate, Matcher, Message};
use crate::node::{Flow, letter};
use crate::wire::Withdrawal;
use crate::{ErrorKind, Failure, Node, Receive, Selector, endpoint, tags};

/// The program declares the communicator.
pub(crate) struct Open {
    pub members: Option<Arc<[u32]>>,
}
letter!(Open);

impl Handler<Open> for Matcher {
    type Result = ();

    fn handle(&mut self, Open { members }: Open, node: &mut Node) {
        (self.members, self.opened) = (members, true);
        for failure in node.peers.failures.clone() {
            self.handle(PeerFailed(failure), node);
        }
    }
}

/// A rank of the world has failed.
pub(crate) struct PeerFailed(pub Failure);
letter!(PeerFailed);

impl Handler<PeerFailed> for Matcher {
    type Result = ();

    fn handle(&mut self, PeerFailed(failure): PeerFailed, node: &mut Node) {
        let member = self.members.as_ref().is_none_or(|members| members.contains(&(failure.rank as u32)));
        if self.opened && member && !self.failed.contains(&failure) {
            self.failed.push(failure);
            self.fail_posted(node, |matcher, receive, _| matcher.failure_for(receive).cloned().map(Into::into));
            self.discard_refused(node);
        }
    }
}

/// A peer's sends have waited a while behind its limit of announcements, and no receive has made room.
pub(crate) struct Stuck {
    pub source: u32,
}
letter!(Stuck);

impl Handler<Stuck> for Matcher {
    type Result = ();

    fn handle(&mut self, Stuck { source: sender }: Stuck, node: &mut Node) {
        let member = self.members.as_ref().is_none_or(|members| members.contains(&sender));
        let limit = node.budget.initial.announcements as usize;
        self.fail_posted(node, |_, receive, awaited| {
            let Selector::Matching { source, .. } = receive.selector else { return None };
            let stuck = source.map_or(member, |source| source == sender) && awaited;
            stuck.then_some(ErrorKind::TooManyPending { sender: sender as usize, limit })
        });
    }
}

/// A sender wants its announced message back.
pub(crate) struct Withdraw(pub Flow);
letter!(Withdraw, flow: |withdraw, _| Some(withdraw.0));

impl Handler<Withdraw> for Matcher {
    type Result = ();

    fn handle(&mut self, Withdraw(flow): Withdraw, node: &mut Node) {
        let found = self.unexpected.iter().find(|(_, message)| {
            (message.summary.source, message.summary.number) == (flow.source, flow.number)
                && matches!(message.body, Body::Announced(_))
        });
        if let Some((entry, _)) = found {
            let message = self.unexpected.remove(entry);
            self.discard(message, Withdrawal::Cancelled, node);
        }
    }
}

/// No more receives will be posted.
pub(crate) struct Close;
letter!(Close);

impl Handler<Close> for Matcher {
    type Result = ();

    fn handle(&mut self, _: Close, node: &mut Node) {
        self.closed = true;
        self.fail_posted(node, |_, _, _| Some(ErrorKind::Finalized));
        self.discard_refused(node);
        for (_, message) in std::mem::take(&mut self.claimed) {
            self.discard(message, Withdrawal::Unwanted, node);
        }
        self.stop_if_done(node);
    }
}

impl Matcher {
    /// The failure that keeps a receive from waiting, if there is one.
    #[inline]
    pub(super) fn failure_for(&self, receive: &Receive) -> Option<&Failure> {
        self.failed.first()?;
        let Selector::Matching { source, .. } = receive.selector else { return None };
        let own = self.failed.iter().find(|failure| source == Some(failure.rank as u32));
        own.or(self.failed.get(receive.tolerates as usize))
    }

    /// Fails the posted receives for which `verdict`, which is also told whether a task awaits them, has an error.
    fn fail_posted(&mut self, node: &mut Node, verdict: impl Fn(&Self, &Receive, bool) -> Option<ErrorKind>) {
        for (entry, request) in self.posted.iter().collect::<Vec<_>>() {
            let awaited = node.requests.is_awaited(request);
            if let Some(kind) = verdict(self, &node.requests.get(request).receive, awaited) {
                Self::end_unmatched(self.posted.remove(entry), kind.into(), node);
            }
        }
    }

    /// Why an unmatched message cannot wait for a receive, if it cannot.
    #[inline]
    pub(super) fn refusal(&self, message: &Message<'_>) -> Option<Withdrawal> {
        match self.failed.first() {
            Some(failure)
                if message.summary.tag & tags::COLLECTIVE != 0 && matches!(message.body, Body::Announced(_)) =>
            {
                Some(Withdrawal::MemberFailed(failure.rank as u32))
            }
            _ => self.closed.then_some(Withdrawal::Unwanted),
        }
    }

    fn discard_refused(&mut self, node: &mut Node) {
        for entry in self.unexpected.in_order(|message| self.refusal(message).is_some()) {
            let message = self.unexpected.remove(entry);
            if let Some(why) = self.refusal(&message) {
                self.discard(message, why, node);
            }
        }
    }

    #[cold]
    pub(super) fn discard(&mut self, Message { summary, charge, body }: Message<'_>, why: Withdrawal, node: &mut Node) {
        if why == Withdrawal::Unwanted && tags::is_user(summary.tag) {
            node.unreceived.add(summary);
        }
        if let Some(charge) = charge {
            node.refund(charge);
        }
        match body {
            Body::Announced(announcement) => {
                let flow = Flow { source: summary.source, destination: node.identity.rank, number: summary.number };
                let endpoint = node.endpoint(summary.source);
                node.tell(endpoint, endpoint::Refused { flow, why, attached: announcement.attached });
            }
            Body::Landing(key) => match &mut self.landings[key as usize].fate {
                fate @ Fate::Orphan => *fate = Fate::Unwanted,
                _ => _ = self.landings.remove(key as usize),
            },
            Body::Borrowed(_) | Body::Pooled(_) | Body::Owned(_) => {}
        }
    }

    /// Frees the Matcher of a dropped communicator once nothing refers to it. Call it last in a handler.
    pub(super) fn stop_if_done(&mut self, node: &mut Node) {
        if self.closed && !node.closed && self.landings.is_empty() && !node.has_mail(self.id) {
            node.stop();
        }
    }
}
