//! A client for PMI-1.1: a key-value store with a barrier. It makes one request at a time, except that it may
//! read values while it waits in a barrier.

use futures::{SinkExt, StreamExt};
use tokio::net::UnixStream;
use tokio_util::codec::{Framed, LinesCodec};

use super::line::Line;
use super::socket::until_read;
use crate::launch::error::{LaunchError, launch_error};

/// Servers allow lines of 1,024 bytes, which must also hold a command, the store's name (256) and a key (64).
const MAX_VALUE: usize = 640;
/// The longest reply that is read. Ours are far shorter.
const MAX_REPLY: usize = 4096;
/// Ends every piece of a value but the last, and the last.
const MORE: char = '+';
const END: char = '.';

pub struct Store {
    lines: Framed<UnixStream, LinesCodec>,
    name: String,
    /// How many bytes one stored piece holds.
    piece: usize,
    in_barrier: bool,
}

impl Store {
    pub fn new(socket: UnixStream) -> Self {
        Self {
            lines: Framed::new(socket, LinesCodec::new_with_max_length(MAX_REPLY)),
            name: String::new(),
            piece: 1,
            in_barrier: false,
        }
    }

    pub async fn init(&mut self) -> Result<(), LaunchError> {
        self.call("cmd=init pmi_version=1 pmi_subversion=1", "response_to_init").await?;
        let maxes = self.call("cmd=get_maxes", "maxes").await?;
        let max_value = maxes.field("vallen_max").and_then(|max| max.parse().ok()).unwrap_or(MAX_VALUE);
        // Two digits a byte, after the mark and the server's terminating NUL.
        self.piece = (max_value.clamp(4, MAX_VALUE) - 2) / 2;
        let reply = self.call("cmd=get_my_kvsname", "my_kvsname").await?;
        self.name = reply.field("kvsname").ok_or_else(|| nonsense(&reply))?.into();
        Ok(())
    }

    /// Stores a value of any length. Other ranks can read it after the next barrier.
    pub async fn put(&mut self, key: &str, value: &[u8]) -> Result<(), LaunchError> {
        let pieces = value.len().div_ceil(self.piece).max(1);
        for index in 0..pieces {
            let digits = hex::encode(value.chunks(self.piece).nth(index).unwrap_or_default());
            let mark = if index + 1 < pieces { MORE } else { END };
            let request = format!("cmd=put kvsname={} key=twinrail-{key}-{index} value={digits}{mark}", self.name);
            self.call(&request, "put_result").await?;
        }
        Ok(())
    }

    pub async fn get(&mut self, key: &str) -> Result<Vec<u8>, LaunchError> {
        let mut value = Vec::new();
        for index in 0.. {
            let request = format!("cmd=get kvsname={} key=twinrail-{key}-{index}", self.name);
            let reply = self.call(&request, "get_result").await?;
            let piece = reply.field("value").unwrap_or_default();
            let bytes = piece.strip_suffix([MORE, END]).and_then(|digits| hex::decode(digits).ok());
            value.extend(bytes.ok_or_else(|| nonsense(&reply))?);
            if piece.ends_with(END) {
                break;
            }
        }
        Ok(value)
    }

    pub async fn barrier(&mut self) -> Result<(), LaunchError> {
        self.enter_barrier().await?;
        self.leave_barrier().await
    }

    pub async fn enter_barrier(&mut self) -> Result<(), LaunchError> {
        self.in_barrier = true;
        self.send("cmd=barrier_in").await
    }

    /// Returns once every rank has entered. It is cancel-safe.
    pub async fn leave_barrier(&mut self) -> Result<(), LaunchError> {
        if self.in_barrier {
            let reply = self.reply().await?;
            if !self.ends_barrier(&reply) {
                return Err(nonsense(&reply));
            }
        }
        Ok(())
    }

    fn ends_barrier(&mut self, reply: &Line) -> bool {
        reply.confirms("barrier_out") && std::mem::take(&mut self.in_barrier)
    }

    pub async fn finalize(&mut self) -> Result<(), LaunchError> {
        self.call("cmd=finalize", "finalize_ack").await.map(drop)
    }

    /// Asks the launcher to kill the job. It has no reply, so it may follow a request that is still unanswered.
    pub async fn abort(&mut self, code: i32) {
        _ = self.send(&format!("cmd=abort exitcode={code}")).await;
    }

    /// Returns when the launcher hangs up, or says something unasked. It is cancel-safe.
    pub async fn broken(&mut self) -> LaunchError {
        self.reply().await.map_or_else(|error| error, |line| nonsense(&line))
    }

    async fn call(&mut self, request: &str, expected: &str) -> Result<Line, LaunchError> {
        self.send(request).await?;
        let mut reply = self.reply().await?;
        if self.ends_barrier(&reply) {
            reply = self.reply().await?;
        }
        if !reply.confirms(expected) {
            let request = request.split(" value=").next().unwrap_or(request);
            return Err(launch_error!("the PMI launcher answered `{request}` with `{}`", reply.0));
        }
        Ok(reply)
    }

    async fn send(&mut self, request: &str) -> Result<(), LaunchError> {
        until_read(self.lines.get_ref()).await;
        self.lines.send(request).await.map_err(|error| launch_error!("cannot write to the PMI launcher: {error}"))
    }

    async fn reply(&mut self) -> Result<Line, LaunchError> {
        let line = self.lines.next().await.ok_or_else(|| launch_error!("the PMI launcher hung up"))?;
        line.map(Line).map_err(|error| launch_error!("cannot read from the PMI launcher: {error}"))
    }
}

fn nonsense(line: &Line) -> LaunchError {
    launch_error!("the PMI launcher said `{}`, which makes no sense here", line.0)
}
