//! Batches on their way to the kernel, and what each refusal means for them.

use std::collections::VecDeque;
use std::io;

use rustix::io::Errno;

use super::os::Calls;
use super::sockets::{Destination, Sockets};
use super::{MAX_MESSAGES, Outgoing, is_fatal};

/// The staged bytes that leave without waiting for a flush: the receiver works on them while the next are staged.
const DUE_BYTES: usize = 16 << 10;

struct Staged {
    to: Destination,
    /// At least `len` long. It never shrinks, so that reuse needs no zeroing.
    buffer: Vec<u8>,
    len: usize,
    segment: usize,
    /// The bytes that have left.
    sent: usize,
}

impl Staged {
    /// The most bytes in one message to the kernel.
    fn step(&self, gso: bool) -> usize {
        if gso { self.len } else { self.segment }
    }

    fn messages<'a>(&'a self, sockets: &'a Sockets, gso: bool) -> impl Iterator<Item = Outgoing<'a>> {
        let (socket, to) = sockets.route(&self.to);
        let segment = self.segment;
        self.buffer[self.sent..self.len].chunks(self.step(gso)).map(move |bytes| Outgoing {
            socket,
            to,
            bytes,
            segment,
        })
    }
}

/// One channel's batches, oldest first.
#[derive(Default)]
struct Queue {
    batches: VecDeque<Staged>,
    /// A stack, so that the buffer used last is used next.
    spare: Vec<Vec<u8>>,
}

impl Queue {
    /// Forgets the first `messages` messages.
    fn advance(&mut self, messages: usize, gso: bool) {
        for _ in 0..messages {
            let front = &mut self.batches[0];
            front.sent += front.step(gso);
            if front.sent >= front.len {
                self.spare.extend(self.batches.pop_front().map(|batch| batch.buffer));
            }
        }
    }
}

pub(super) struct Outbox {
    queues: [Queue; 2],
    depth: usize,
    gso: bool,
    /// What has been staged since the last flush.
    fresh_bytes: usize,
    fresh_batches: usize,
    dropped: u64,
}

impl Outbox {
    pub fn new(depth: usize, gso: bool) -> Self {
        Self { queues: Default::default(), depth, gso, fresh_bytes: 0, fresh_batches: 0, dropped: 0 }
    }

    /// Drops what is queued.
    pub fn reset(&mut self, gso: bool) {
        *self = Self { dropped: self.dropped, ..Self::new(self.depth, gso) };
    }

    pub fn gso(&self) -> bool {
        self.gso
    }

    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    pub fn push(&mut self, to: Destination, len: usize, segment: usize, fill: &mut dyn FnMut(&mut [u8])) {
        assert!(len > 0 && segment > 0, "a batch of {len} bytes in packets of {segment}");
        let queue = &mut self.queues[to.channel as usize];
        let mut buffer = queue.spare.pop().unwrap_or_default();
        if buffer.len() < len {
            buffer = vec![0; len.next_power_of_two()];
        }
        fill(&mut buffer[..len]);
        queue.batches.push_back(Staged { to, buffer, len, segment, sent: 0 });
        self.fresh_bytes += len;
        self.fresh_batches += 1;
    }

    /// Whether waiting for more would gain nothing.
    pub fn is_due(&self) -> bool {
        self.fresh_bytes >= DUE_BYTES || self.fresh_batches >= MAX_MESSAGES
    }

    /// Sends until each channel is empty or its socket full, and returns how many batches remain.
    pub fn flush(&mut self, sockets: &Sockets, calls: &mut Calls) -> io::Result<usize> {
        (self.fresh_bytes, self.fresh_batches) = (0, 0);
        let mut remaining = 0;
        for channel in 0..self.queues.len() {
            self.drain(channel, sockets, calls)?;
            let batches = &mut self.queues[channel].batches;
            if batches.len() > self.depth {
                self.dropped += (batches.len() - self.depth) as u64;
                batches.truncate(self.depth);
            }
            remaining += batches.len();
        }
        Ok(remaining)
    }

    fn drain(&mut self, channel: usize, sockets: &Sockets, calls: &mut Calls) -> io::Result<()> {
        let queue = &mut self.queues[channel];
        let mut retried = false;
        while let Some(front) = queue.batches.front() {
            let gso = self.gso;
            let first = front.messages(sockets, gso).next().expect("a queued batch has bytes left");
            let outcome = if queue.batches.len() == 1 && front.len - front.sent <= front.segment {
                first.send_alone().map(|()| 1)
            } else {
                calls.send(queue.batches.iter().flat_map(|batch| batch.messages(sockets, gso)))
            };
            let done = match outcome {
                Ok(sent) => sent,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error) if is_fatal(&error) => return Err(error),
                Err(error) if first.is_run() && Errno::from_io_error(&error) == Some(Errno::IO) => {
                    self.gso = false;
                    continue;
                }
                // Some drivers say this instead, but so do older kernels of packets that are too long for the device.
                Err(error)
                    if first.is_run()
                        && Errno::from_io_error(&error) == Some(Errno::INVAL)
                        && Outgoing { bytes: &first.bytes[..first.segment], ..first }.send_alone().is_ok() =>
                {
                    self.gso = false;
                    queue.advance(1, false);
                    continue;
                }
                // A connected socket answers an earlier packet's ICMP error in place of sending this one.
                Err(_) if first.to.is_none() && !retried => {
                    retried = true;
                    continue;
                }
                Err(_) => {
                    self.dropped += 1;
                    1
                }
            };
            queue.advance(done, gso);
            retried = false;
        }
        Ok(())
    }
}
