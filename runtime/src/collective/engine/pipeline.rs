//! Large data goes through an algorithm in segments, a few at a time, so that copying overlaps with combining.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::Poll;

use futures::FutureExt;
use futures::future::maybe_done;
use twinrail_transports::memory::Block;

use super::{Lane, Run, Step};
use crate::collective::parts::rejoin;

/// The most segments in flight.
pub(crate) const DEPTH: usize = 4;

/// How long the segments are, which all ranks agree on, and how many of them this rank has in flight.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    pub segment: usize,
    pub depth: usize,
}

impl Window {
    pub fn of(segment: usize) -> Self {
        Self { segment, depth: DEPTH }
    }
}

/// A collective's memory, or matching pieces of it.
pub(crate) struct Buffers {
    /// Never written. `None` if the output holds this rank's contribution.
    pub input: Option<Block>,
    /// Empty on a rank that has an input and gets no result.
    pub output: Block,
}

impl Buffers {
    #[inline]
    pub fn in_place(data: Block) -> Self {
        Self { input: None, output: data }
    }

    /// What this rank contributes.
    #[inline]
    pub fn own(&self) -> &[u8] {
        self.input.as_ref().unwrap_or(&self.output)
    }

    /// Makes this rank's contribution the result.
    pub fn copy_input(&mut self) {
        if let Some(input) = &self.input {
            self.output.copy_from_slice(input);
        }
    }

    pub fn split_off(&mut self, at: usize) -> Self {
        let input = self.input.as_mut().map(|input| input.split_off(at));
        Self { input, output: self.output.split_off(at.min(self.output.len())) }
    }

    pub fn join(&mut self, next: Self) {
        if let (Some(input), Some(next)) = (&mut self.input, next.input) {
            rejoin(input, next);
        }
        rejoin(&mut self.output, next.output);
    }
}

impl Run {
    /// Has `work` done on each segment, in a lane of its own. After an error it still waits for the segments in flight,
    /// so that nothing refers to the caller's memory when it returns.
    pub async fn pipeline<'a, F: Future<Output = Step<Buffers>>>(
        &'a self,
        mut done: Buffers,
        Window { segment, depth }: Window,
        work: impl Fn(Lane<'a>, Buffers) -> F,
    ) -> Step<Buffers> {
        if done.own().len() <= segment {
            return work(self.lane(Lane::segment(0)), done).await;
        }
        let (mut rest, mut started, mut error) = (done.split_off(0), 0, None);
        let mut running = VecDeque::new();
        loop {
            while running.len() < depth && error.is_none() && !rest.own().is_empty() {
                let later = rest.split_off(segment.min(rest.own().len()));
                running.push_back(Box::pin(maybe_done(work(self.lane(Lane::segment(started)), rest))));
                (rest, started) = (later, started + 1);
            }
            // A routine has no waker to tell it which segment can go on, so it tries them all.
            let oldest = poll_fn(|cx| {
                running.iter_mut().for_each(|segment| _ = segment.poll_unpin(cx));
                let Some(oldest) = running.front_mut() else { return Poll::Ready(None) };
                oldest.as_mut().take_output().map_or(Poll::Pending, |result| Poll::Ready(Some(result)))
            });
            let oldest = oldest.await;
            running.pop_front();
            match oldest {
                Some(Ok(next)) if error.is_none() => done.join(next),
                Some(result) => error = error.or(result.err()),
                None => return error.map_or(Ok(done), Err),
            }
        }
    }
}
