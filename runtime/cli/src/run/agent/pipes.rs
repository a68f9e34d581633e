//! The ranks' standard streams.

use std::collections::BTreeMap;
use std::io;
use std::process::Child;
use std::sync::Arc;

use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe::{Receiver, Sender};

use super::Reports;
use crate::run::connection::piped;
use crate::run::wire::{CHUNK, News, Report, Stream};

/// The most output that waits to be printed before ranks that print are held up. It is also the most that a pipe holds.
const WINDOW: usize = 1 << 20;

/// Reports output, no faster than it is printed, and passes input to rank 0.
pub struct Pipes {
    reports: Reports,
    open: BTreeMap<(usize, Stream), Arc<Receiver>>,
    readable: FuturesUnordered<BoxFuture<'static, (usize, Stream)>>,
    /// Bytes that were reported and are not printed yet.
    unprinted: usize,
    buffer: Vec<u8>,
    input: Option<UnboundedSender<Vec<u8>>>,
}

impl Pipes {
    pub fn new(reports: Reports) -> Self {
        let (open, readable) = Default::default();
        Self { reports, open, readable, unprinted: 0, buffer: vec![0; CHUNK], input: None }
    }

    /// Takes over a new process's pipes.
    pub fn attach(&mut self, rank: usize, mut child: Child) -> io::Result<()> {
        for (stream, pipe) in [(Stream::Out, piped(&mut child.stdout)), (Stream::Err, piped(&mut child.stderr))] {
            self.open.insert((rank, stream), Arc::new(Receiver::from_owned_fd(pipe)?));
            self.watch(rank, stream);
        }
        if let Some(pipe) = child.stdin {
            let (mut pipe, reports) = (Sender::from_owned_fd(pipe.into())?, self.reports.clone());
            let (input, mut chunks) = unbounded::<Vec<u8>>();
            self.input = Some(input);
            tokio::spawn(async move {
                while let Some(chunk) = chunks.next().await.filter(|chunk| !chunk.is_empty())
                    && pipe.write_all(&chunk).await.is_ok()
                {
                    reports.send(Report::InputTaken);
                }
            });
        }
        Ok(())
    }

    pub fn feed(&self, bytes: Vec<u8>) {
        _ = self.input.as_ref().map(|input| input.unbounded_send(bytes));
    }

    pub fn grant(&mut self, bytes: usize) {
        self.unprinted = self.unprinted.saturating_sub(bytes);
    }

    pub fn has_credit(&self) -> bool {
        self.unprinted < WINDOW
    }

    pub fn any_open(&self) -> bool {
        !self.open.is_empty()
    }

    /// Waits for credit and for output, and reports some. It is cancel-safe.
    pub async fn forward(&mut self) {
        let ready = if self.has_credit() { self.readable.next().await } else { None };
        let Some((rank, stream)) = ready else { return std::future::pending().await };
        if let Some(pipe) = self.open.get(&(rank, stream)) {
            let outcome = pipe.try_read(&mut self.buffer);
            self.report(rank, stream, outcome);
            self.watch(rank, stream);
        }
    }

    /// Reports everything that `rank` has printed so far, with credit or without.
    pub fn drain(&mut self, rank: usize) {
        for stream in [Stream::Out, Stream::Err] {
            for _ in 0..=WINDOW / CHUNK {
                let Some(pipe) = self.open.get(&(rank, stream)) else { break };
                let outcome = rustix::io::read(pipe, &mut self.buffer[..]).map_err(io::Error::from);
                if !self.report(rank, stream, outcome) {
                    break;
                }
            }
        }
    }

    /// Reports the outcome of a read, and says whether there may be more.
    fn report(&mut self, rank: usize, stream: Stream, outcome: io::Result<usize>) -> bool {
        let length = match outcome {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return false,
            outcome => outcome.unwrap_or(0),
        };
        if length == 0 {
            self.open.remove(&(rank, stream));
        }
        self.unprinted += length;
        self.reports.news(rank, News::Output(stream, self.buffer[..length].into()));
        length > 0
    }

    fn watch(&mut self, rank: usize, stream: Stream) {
        if let Some(pipe) = self.open.get(&(rank, stream)).cloned() {
            self.readable.push(async move { pipe.readable().map(|_| (rank, stream)).await }.boxed());
        }
    }
}
