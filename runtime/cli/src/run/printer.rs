//! The thread that prints the job's output, so that a slow reader holds up nothing but the ranks that print.

use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use futures::channel::mpsc::UnboundedSender;
use futures::channel::oneshot;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use super::lines::{Lines, PROMPT_DELAY, Source, Style};
use super::wire::{Order, Stream};

enum Item {
    Output { source: Source, bytes: Vec<u8>, agent: UnboundedSender<Order> },
    Note(String),
}

/// Prints in the order of the calls. The thread ends once this is dropped and everything is printed.
pub struct Printer(Sender<Item>);

impl Printer {
    /// Also returns the thread's outcome, which comes early if it cannot write.
    pub fn start(size: usize, label: bool) -> (Self, oneshot::Receiver<io::Result<()>>) {
        let (out, err) = (io::stdout(), io::stderr());
        let identity = |file| rustix::fs::fstat(file).map(|status| (status.st_dev, status.st_ino));
        let lines = Lines::new(Style { size, label, one_file: identity(out.as_fd()) == identity(err.as_fd()) });
        let ((items, queued), (finish, outcome)) = (channel(), oneshot::channel());
        thread::spawn(move || finish.send(print(lines, &queued)));
        (Self(items), outcome)
    }

    /// Prints a rank's output, and then lets its `agent` send as much again.
    pub fn output(&self, source: Source, bytes: Vec<u8>, agent: UnboundedSender<Order>) {
        _ = self.0.send(Item::Output { source, bytes, agent });
    }

    /// Prints a line on standard error.
    pub fn note(&self, line: String) {
        _ = self.0.send(Item::Note(line));
    }
}

fn print(mut lines: Lines, queued: &Receiver<Item>) -> io::Result<()> {
    let terminal = [io::stdout().is_terminal(), io::stderr().is_terminal()];
    loop {
        let watching = terminal.contains(&true) && lines.holds_any();
        match queued.recv_timeout(if watching { PROMPT_DELAY / 2 } else { Duration::MAX }) {
            Ok(Item::Output { source, bytes, agent }) => {
                write(source.1, &lines.push(source, &bytes, Instant::now()))?;
                _ = agent.unbounded_send(Order::Credit(bytes.len()));
            }
            Ok(Item::Note(line)) => write(Stream::Err, &lines.note(&line))?,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
        let now = Instant::now();
        if watching {
            for source in lines.held_since(now - PROMPT_DELAY).into_iter().filter(|source| terminal[source.1 as usize])
            {
                write(source.1, &lines.push(source, &[], now))?;
            }
        }
    }
    for source in lines.held_since(Instant::now()) {
        write(source.1, &lines.push(source, &[], Instant::now()))?;
    }
    [Stream::Out, Stream::Err].into_iter().try_for_each(|stream| write(stream, lines.end(stream)))
}

/// Writes all of `bytes`, even to a file that another program has made non-blocking.
fn write(stream: Stream, mut bytes: &[u8]) -> io::Result<()> {
    let (out, err) = (io::stdout(), io::stderr());
    let file = if stream == Stream::Out { out.as_fd() } else { err.as_fd() };
    while !bytes.is_empty() {
        match rustix::io::write(file, bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(Errno::AGAIN | Errno::INTR) => _ = poll(&mut [PollFd::new(&file, PollFlags::OUT)], None),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}
