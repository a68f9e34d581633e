//! The standby's timer elsewhere than on Linux: the runtime's own, which rounds up to a millisecond.

use std::io;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

pub(super) struct Alarm(watch::Sender<Option<Instant>>);

impl Alarm {
    pub fn new() -> io::Result<Self> {
        Ok(Self(watch::Sender::new(None)))
    }

    /// Rings after `span`, or never, instead of when it would have.
    pub fn set(&self, span: Option<Duration>) {
        self.0.send_replace(span.and_then(|span| Instant::now().checked_add(span)));
    }

    /// Calls `ring` each time that the alarm rings. It must set the alarm again.
    pub async fn listen(&self, mut ring: impl FnMut()) -> io::Result<()> {
        let mut times = self.0.subscribe();
        loop {
            let time = *times.borrow_and_update();
            match time {
                Some(time) if timeout_at(time, times.changed()).await.is_err() => ring(),
                Some(_) => {}
                None => _ = times.changed().await,
            }
        }
    }
}
