//! The runtime's requests behind one type, so that the wait and test family treats them alike.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use twinrail::{ErrorKind, RawBuffer, RecvIntoRequest, SendRequest};

use super::Completion;
use crate::datatype::Scratch;
use crate::error::Result;

/// One look at some operations.
pub struct Waiter<'a> {
    /// Woken when a pending operation completes. A test has none.
    pub waker: Option<&'a Waker>,
    /// Whether the next pending operation makes progress. Once is enough for all of them.
    pub drives: bool,
}

/// What the runtime's request types have in common.
pub trait Posted<T>: Future<Output = twinrail::Result<T>> + Unpin + Send + 'static {
    fn test(&mut self) -> bool;
    fn watch(&mut self, waker: Option<&Waker>) -> bool;

    /// Its result, if it has completed.
    #[inline(always)]
    fn result(&mut self, waiter: &mut Waiter) -> Option<twinrail::Result<T>> {
        let worth_a_poll = match waiter {
            Waiter { drives: false, waker } => self.watch(*waker),
            Waiter { waker: None, .. } => self.test(),
            Waiter { waker: Some(_), .. } => true,
        };
        let mut context = Context::from_waker(waiter.waker.unwrap_or(Waker::noop()));
        if worth_a_poll && let Poll::Ready(result) = Pin::new(self).poll(&mut context) {
            return Some(result);
        }
        waiter.drives = false;
        None
    }
}

macro_rules! posted {
    ($(impl[$($generics:tt)*] $type:ty => $output:ty;)*) => {$(
        impl<$($generics)*> Posted<$output> for $type {
            #[inline]
            fn test(&mut self) -> bool {
                self.test()
            }

            #[inline]
            fn watch(&mut self, waker: Option<&Waker>) -> bool {
                self.watch(waker)
            }
        }
    )*};
}

posted! {
    impl[] SendRequest<()> => ();
    impl[] RecvIntoRequest<RawBuffer> => (RawBuffer, twinrail::Status);
    impl[] twinrail::Flush => ();
    impl[T: Send + 'static] twinrail::Request<T> => T;
}

type Advance = dyn FnMut(&mut Waiter) -> Option<Completion> + Send;

/// An operation that has started. It must not be dropped before it is complete, as the runtime may hold its buffer.
pub enum Operation {
    Send(SendRequest<()>),
    Receive(RecvIntoRequest<RawBuffer>),
    /// One that cannot be cancelled.
    Other(Box<Advance>),
    Complete(Completion),
}

impl Operation {
    /// A request of the runtime's, and what to do with its result.
    pub fn then<T>(mut request: impl Posted<T>, finish: impl FnOnce(T) -> Result<()> + Send + 'static) -> Self {
        let mut finish = Some(finish);
        Self::Other(Box::new(move |waiter| {
            let (result, finish) = (request.result(waiter)?, finish.take()?);
            Some(result.map_err(Into::into).and_then(finish).into())
        }))
    }

    /// A receive and a send together, with the copy that the send reads.
    pub fn exchange([mut receive, mut send]: [Self; 2], copy: Option<Scratch>) -> Self {
        Self::Other(Box::new(move |waiter| {
            let _kept = &copy;
            let sent = send.advance(waiter)?;
            if sent.error.is_some() {
                receive.cancel();
            }
            let received = receive.advance(waiter)?;
            Some(if sent.error.is_some() { sent } else { received }.clone())
        }))
    }

    /// How it ended, once it has.
    #[inline(always)]
    pub fn advance(&mut self, waiter: &mut Waiter) -> Option<&Completion> {
        if !matches!(self, Self::Complete(_)) {
            *self = Self::Complete(self.completion(waiter)?);
        }
        if let Self::Complete(completion) = self { Some(completion) } else { None }
    }

    /// The same, for the last time if it has.
    #[inline(always)]
    pub fn completion(&mut self, waiter: &mut Waiter) -> Option<Completion> {
        match self {
            Self::Send(request) => Some(match request.result(waiter)? {
                Ok(()) => Completion::EMPTY,
                Err(error) => error.into(),
            }),
            Self::Receive(request) => received(request, waiter),
            Self::Other(advance) => advance(waiter),
            Self::Complete(completion) => Some(completion.clone()),
        }
    }

    /// Blocks until it is complete.
    #[inline(always)]
    pub fn wait(&mut self) -> Completion {
        Waiter::block(|waiter| self.completion(waiter))
    }

    /// Asks that it not take place.
    pub fn cancel(&mut self) {
        match self {
            Self::Send(request) => request.request_cancel(),
            Self::Receive(request) => request.request_cancel(),
            Self::Other(_) | Self::Complete(_) => {}
        }
    }
}

/// How a receive ended, once it has. As the only caller of the runtime's poll, it has that inlined, which spares
/// copies of the buffer.
#[inline(never)]
fn received(request: &mut RecvIntoRequest<RawBuffer>, waiter: &mut Waiter) -> Option<Completion> {
    Some(match request.result(waiter)? {
        Ok((ref buffer, status)) => Completion::received(status, buffer.len()),
        Err(error) => error.into(),
    })
}

impl Waiter<'_> {
    /// Blocks until `attempt` gives a value.
    #[inline(always)]
    pub fn block<T>(mut attempt: impl FnMut(&mut Waiter) -> Option<T>) -> T {
        twinrail::block_on(std::future::poll_fn(|context| {
            attempt(&mut Waiter { waker: Some(context.waker()), drives: true }).map_or(Poll::Pending, Poll::Ready)
        }))
    }
}

impl From<twinrail::Error> for Completion {
    #[cold]
    fn from(error: twinrail::Error) -> Self {
        if *error.kind() == ErrorKind::Cancelled { Self::CANCELLED } else { Result::<()>::Err(error.into()).into() }
    }
}
