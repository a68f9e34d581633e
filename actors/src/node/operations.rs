//! What a program does with its node: post operations, collect them, and end.

use std::mem;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use twinrail_transports::memory::Data;

use super::{Alarm, Call, INTERNAL_CONTEXT, Node, Outcome, Place, RequestId, Subject};
use crate::{ErrorKind, Receive, Send, Summary, endpoint, matcher};

impl Node {
    /// Adds a request, and fails it at once if the node takes no more work.
    #[inline(always)]
    fn post_request(&mut self, call: Call, subject: Subject, start: impl FnOnce(&mut Self, RequestId)) -> RequestId {
        let request = self.requests.add(call, subject);
        if !(self.closed && self.refuses(request)) {
            self.time_has_passed();
            start(self, request);
            self.settle();
        }
        request
    }

    #[cold]
    fn refuses(&mut self, request: RequestId) -> bool {
        let refused = self.fatal.is_some() || !self.requests.get(request).subject.is_internal();
        if refused {
            self.requests.complete(request, self.fatal.clone().unwrap_or(ErrorKind::Finalized).into());
        }
        refused
    }

    /// Posts a send to a rank of the world, and takes its payload unless the node refuses it.
    #[inline(always)]
    pub fn send(&mut self, call: Call, to: u32, send: &mut Send<'_>) -> RequestId {
        let subject = Subject::Send { context: send.envelope.context, to, tag: send.envelope.tag };
        self.post_request(
            call,
            subject,
            #[inline(always)]
            |node, request| {
                let endpoint = node.endpoint(to);
                node.tell(endpoint, endpoint::Posting { request, send });
            },
        )
    }

    /// Posts a receive or a probe, and takes its buffer unless the node refuses it.
    #[inline(always)]
    pub fn receive(&mut self, call: Call, context: u64, receive: &mut Receive) -> RequestId {
        self.post_request(
            call,
            Subject::Receive { context, selector: receive.selector },
            #[inline(always)]
            |node, request| {
                let matcher = node.matcher(context);
                mem::swap(&mut node.requests.get(request).receive, receive);
                node.tell(matcher, matcher::Post(request));
            },
        )
    }

    /// Posts a request that completes after `span`, on the node's clock.
    pub fn sleep(&mut self, call: Call, span: Duration) -> RequestId {
        let until = self.clock.now() + span;
        self.post_request(call, Subject::Sleep { until }, |node, request| {
            node.alarms.insert((until, Alarm::Sleeper(request)));
        })
    }

    /// Posts a request that completes at [`Node::end_external`], or when the rank fails.
    #[inline]
    pub fn begin_external(&mut self, call: Call) -> RequestId {
        self.post_request(call, Subject::External, |_, _| {})
    }

    /// Completes a request that [`Node::begin_external`] left pending.
    #[inline]
    pub fn end_external(&mut self, request: RequestId) {
        if self.fatal.is_none() {
            self.requests.complete(request, Outcome::Done);
        }
    }

    /// Makes a request of an operation that ended before it reached the actors.
    pub fn completed(&mut self, call: Call, outcome: Outcome) -> RequestId {
        let request = self.requests.add(call, Subject::External);
        self.requests.complete(request, outcome);
        request
    }

    /// The outcome of a request, if it has completed.
    #[inline(always)]
    pub fn outcome(&self, request: RequestId) -> Option<&Outcome> {
        self.requests.outcome(request)
    }

    /// Whether the request has completed.
    #[inline]
    pub fn is_done(&self, request: RequestId) -> bool {
        self.requests.is_done(request)
    }

    /// Whether a task waits for the pending request.
    #[inline]
    pub fn is_awaited(&self, request: RequestId) -> bool {
        self.requests.is_awaited(request)
    }

    /// The outcome of a request that has completed. Its id is then void.
    #[inline(always)]
    pub fn take(&mut self, request: RequestId) -> Option<Outcome> {
        self.requests.take(request)
    }

    /// The same for a request that has received a message: moves its data to `into`, which is empty, and reads its
    /// summary. Any other outcome stays.
    #[inline(always)]
    pub fn take_received<R>(&mut self, id: RequestId, into: &mut Data, read: impl FnOnce(&Summary) -> R) -> Option<R> {
        let Some(Outcome::Received(summary, data)) = &mut self.requests.get(id).outcome else { return None };
        debug_assert!(into.is_empty());
        let read = read(summary);
        mem::swap(data, into);
        self.forget(id);
        Some(read)
    }

    /// Frees a completed request whose outcome owns nothing.
    #[inline(always)]
    pub fn forget(&mut self, request: RequestId) {
        mem::forget(self.requests.vacate(request).take());
    }

    /// Has `waker` woken when the pending request completes. A waiter that `drives` would run the node if woken.
    #[inline]
    pub fn wait(&mut self, request: RequestId, waker: &Waker, drives: bool) {
        self.requests.wait(request, waker, drives);
    }

    /// Has the running routine resumed when the pending request completes.
    #[inline]
    pub fn wait_in_routine(&mut self, request: RequestId) {
        self.requests.wait_in_routine(request);
    }

    /// Asks that a request not take place. It then completes as cancelled, or as it would have anyway.
    pub fn cancel(&mut self, request: RequestId) {
        self.retract(request, false);
    }

    fn retract(&mut self, request: RequestId, even_if_matched: bool) {
        if self.requests.is_done(request) {
            return;
        }
        self.time_has_passed();
        let (subject, place) = (self.requests.get(request).subject, self.requests.get(request).place);
        match subject {
            Subject::Send { to, context, .. } => {
                let endpoint = self.endpoint(to);
                self.tell(endpoint, endpoint::Recall { request, place, context });
            }
            Subject::Receive { context, .. } if even_if_matched || matches!(place, Place::Posted(_)) => {
                let matcher = self.matcher(context);
                self.tell(matcher, matcher::Retract { request, place });
            }
            Subject::Sleep { until } => {
                self.alarms.remove(&(until, Alarm::Sleeper(request)));
                self.requests.complete(request, Outcome::Cancelled(None));
            }
            Subject::Receive { .. } | Subject::External => {}
        }
        self.settle();
    }

    /// Gives up on a request, whose id is then void. A send goes on; a receive's message waits for another receive.
    pub fn abandon(&mut self, request: RequestId) {
        let subject = self.requests.get(request).subject;
        if matches!(subject, Subject::Receive { .. } | Subject::Sleep { .. }) {
            self.retract(request, true);
        }
        match (self.requests.take(request), subject) {
            (None, _) => self.requests.abandon(request),
            (Some(outcome), Subject::Receive { context, .. }) => self.restore(context, outcome),
            // These own no buffer, so dropping them need not wait for the lock's release.
            (Some(Outcome::Sent(None) | Outcome::Cancelled(None) | Outcome::Done), _) => {}
            (Some(outcome), _) => self.requests.garbage.push(outcome),
        }
    }

    /// Puts a message that was received or claimed, but not used, back in its place in line.
    pub fn restore(&mut self, context: u64, outcome: Outcome) {
        if self.fatal.is_none() && matches!(outcome, Outcome::Received(..) | Outcome::Claimed(..)) {
            let matcher = self.matcher(context);
            self.tell(matcher, matcher::Restore(outcome));
            self.settle();
        }
    }

    /// Declares a communicator with these ranks of the world; `None` is all of them.
    pub fn open(&mut self, context: u64, members: Option<Arc<[u32]>>) {
        let matcher = self.matcher(context);
        self.tell(matcher, matcher::Open { members });
        self.settle();
    }

    /// Frees a communicator on which no more receives will be posted.
    pub fn release(&mut self, context: u64) {
        if self.fatal.is_none() {
            let matcher = self.matcher(context);
            self.tell(matcher, matcher::Close);
            self.settle();
        }
    }

    /// Takes no more work, and refuses the messages that no receive has matched. The request completes once everything
    /// that this rank sent has arrived or failed. The node must be kept running until its peers have got that far too.
    pub fn close(&mut self, call: Call) -> RequestId {
        self.post_request(call, Subject::External, |node, request| {
            (node.closed, node.draining) = (true, Some(request));
            let internal = node.existing_matcher(INTERNAL_CONTEXT);
            for matcher in node.matchers().into_iter().filter(|&matcher| Some(matcher) != internal) {
                node.tell(matcher, matcher::Close);
            }
            node.release_bursts();
        })
    }

    /// Fails the whole rank: every pending and later operation returns this error.
    pub fn fail(&mut self, kind: ErrorKind) {
        self.closed = true;
        self.fatal.get_or_insert(kind);
        // Inside a handler, the actors may still complete requests; `settle` fails what they leave.
        if matches!(self.current, super::AnyId::Program) {
            self.settle();
        }
    }

    /// Why the whole rank has failed, if it has.
    pub fn fatal(&self) -> Option<&ErrorKind> {
        self.fatal.as_ref()
    }

    /// Ends the requests that wait for the node as a whole.
    #[cold]
    pub(super) fn wind_down(&mut self) {
        if let Some(kind) = self.fatal.clone() {
            for request in self.requests.pending().map(|(id, _)| id).collect::<Vec<_>>() {
                self.requests.complete(request, kind.clone().into());
            }
            self.alarms.clear();
            self.holding.clear();
            self.draining = None;
        }
        let drained = |residents: &super::Residents| {
            residents.endpoints.idle().all(|endpoint| endpoint.is_drained())
                && residents.transports.idle().all(|transport| transport.is_drained())
        };
        if let Some(request) = self.draining.take_if(|_| drained(&self.residents)) {
            self.requests.complete(request, Outcome::Done);
        }
    }
}
