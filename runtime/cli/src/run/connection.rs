//! Starting one host's agent, and talking to it.

use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, ensure};
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures::{StreamExt, future};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::codec::{FramedRead, FramedWrite};

use super::signals;
use super::wire::{GREETING, Order, RELEASE, Report, codec};

/// How long ssh has to say why it ended, and to exit, once the agent's pipe has closed.
const LAST_WORDS: Duration = Duration::from_millis(500);

/// What comes from a host.
pub enum Event {
    /// The agent is running.
    Ready,
    Report(Report),
    /// A line from ssh, a login script or the agent itself.
    Remark(String),
    /// The agent is gone, for this reason. It is the last event.
    Closed(String),
}

/// The way to one host's agent. Dropping it kills the process that was started here.
pub struct Connection {
    pub orders: UnboundedSender<Order>,
    task: JoinHandle<()>,
}

impl Connection {
    /// Runs `command`, and gives `announce` everything that comes of it. Orders wait until the agent is ready.
    pub fn open(mut command: Command, announce: impl Fn(Event) + Send + Sync + 'static) -> anyhow::Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // ssh stays in this process group, where it can ask for a password, but must outlive a Ctrl-C to pass it on.
        let deafen = || {
            _ = signals::RELAYED.map(signals::ignore);
            Ok(())
        };
        // SAFETY: The closure makes only async-signal-safe calls.
        let spawned = unsafe { command.pre_exec(deafen) }.spawn();
        let name = command.get_program().display().to_string();
        let mut process = Process(spawned.with_context(|| format!("cannot run `{name}`"))?);
        let input = Sender::from_owned_fd(piped(&mut process.0.stdin))?;
        let output = BufReader::new(Receiver::from_owned_fd(piped(&mut process.0.stdout))?);
        let mut errors = BufReader::new(Receiver::from_owned_fd(piped(&mut process.0.stderr))?);
        let (orders, queued) = unbounded();
        let task = tokio::spawn(async move {
            let remarks = async {
                while let Some(line) = line(&mut errors).await {
                    announce(Event::Remark(line));
                }
            };
            let mut remarks = std::pin::pin!(future::maybe_done(remarks));
            let outcome = tokio::select! {
                outcome = converse(input, output, queued, &announce) => outcome,
                never = async { remarks.as_mut().await; future::pending().await } => never,
            };
            let status = timeout(LAST_WORDS, async { future::join(remarks, process.wait()).await.1 }).await;
            announce(Event::Closed(match (outcome, status) {
                (Err(error), _) => format!("{error:#}"),
                (Ok(()), Ok(Some(status))) => format!("`{name}` {}", super::agent::describe(status).1),
                (Ok(()), _) => format!("`{name}` hung up"),
            }));
        });
        Ok(Self { orders, task })
    }

    pub fn send(&self, order: Order) {
        _ = self.orders.unbounded_send(order);
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn converse(
    input: Sender,
    mut output: BufReader<Receiver>,
    orders: UnboundedReceiver<Order>,
    announce: &impl Fn(Event),
) -> anyhow::Result<()> {
    loop {
        let Some(line) = line(&mut output).await else { return Ok(()) };
        if let Some(release) = line.strip_prefix(GREETING) {
            ensure!(release == RELEASE, "its twinrail is version {release}, and this one is {RELEASE}");
            break;
        }
        announce(Event::Remark(line));
    }
    announce(Event::Ready);
    let write = async {
        _ = orders.map(Ok).forward(FramedWrite::new(input, codec::<()>())).await;
        future::pending().await
    };
    let read = async {
        let mut reports = FramedRead::new(output, codec());
        while let Some(report) = reports.next().await {
            announce(Event::Report(report.context("its agent's messages are garbled")?));
        }
        Ok(())
    };
    tokio::select!(never = write => never, outcome = read => outcome)
}

/// The next line that is not blank. A very long one comes in pieces.
async fn line(pipe: &mut BufReader<Receiver>) -> Option<String> {
    let mut line = Vec::new();
    while line.trim_ascii().is_empty() {
        line.clear();
        (&mut *pipe).take(4096).read_until(b'\n', &mut line).await.ok().filter(|&length| length > 0)?;
    }
    Some(String::from_utf8_lossy(line.trim_ascii_end()).into())
}

/// Takes the pipe that a process was started with.
pub fn piped(pipe: &mut Option<impl Into<OwnedFd>>) -> OwnedFd {
    pipe.take().expect("the stream is piped").into()
}

struct Process(Child);

impl Process {
    /// Waits for a process that has closed its pipes, and so is about to exit.
    async fn wait(&mut self) -> Option<ExitStatus> {
        loop {
            match self.0.try_wait() {
                Ok(None) => sleep(Duration::from_millis(1)).await,
                outcome => return outcome.ok()?,
            }
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
    }
}
