//! The cases between two ranks.

use std::mem;
use std::time::{Duration, Instant};

use twinrail::{Comm, Result};

use super::Case;
use super::measure::{Timing, Workload};
use super::ways::{self, OwnedReceive, OwnedSend, Side};

/// An empty message from rank 1 to rank 0.
async fn signal(world: &Comm) -> Result<()> {
    if world.rank() == 1 {
        world.send(0, 0, Vec::<u8>::new()).await.map(drop)
    } else {
        world.recv::<u8>(1, 0).await.map(drop)
    }
}

fn megabytes_per_second(bytes: f64, Timing { each, .. }: Timing) -> String {
    let speed = bytes / each / 1e6;
    format!("{speed:.*} MB/s", if speed < 100.0 { 3 } else { 1 })
}

/// `latency`, `tail` and `stall`.
pub(super) struct PingPong<S, R> {
    pub sends: S,
    pub receives: R,
    pub case: Case,
    pub times: RoundTrips,
}

#[derive(Default)]
pub(super) struct RoundTrips {
    first: Vec<Duration>,
    longest: Duration,
}

impl RoundTrips {
    const KEPT: usize = 1 << 22;
}

impl<S: Side, R: Side> Workload for PingPong<S, R> {
    async fn step(&mut self, world: &Comm) -> Result<()> {
        let start = (self.case != Case::Latency).then(Instant::now);
        if world.rank() == 0 {
            self.sends.one(world).await?;
        }
        self.receives.one(world).await?;
        if world.rank() == 1 {
            self.sends.one(world).await?;
        }
        if let Some(time) = start.map(|start| start.elapsed()) {
            self.times.longest = self.times.longest.max(time);
            if self.case == Case::Tail && self.times.first.len() < RoundTrips::KEPT {
                self.times.first.push(time);
            }
        }
        Ok(())
    }

    fn warmed_up(&mut self) {
        // The memory is written beforehand, or its page faults would be the tail.
        let mut first = vec![Duration::MAX; if self.case == Case::Tail { RoundTrips::KEPT } else { 0 }];
        first.clear();
        self.times = RoundTrips { first, longest: Duration::ZERO };
    }

    fn figure(self, timing: Timing) -> String {
        let RoundTrips { mut first, longest } = self.times;
        let round_trip = match self.case {
            Case::Stall => return format!("{:.3} ms", longest.as_secs_f64() * 1e3),
            Case::Tail => {
                let place = (first.len() as f64 * 0.999) as usize;
                first.select_nth_unstable(place).1.as_secs_f64()
            }
            _ => timing.each,
        };
        format!("{:.3} us", round_trip / 2.0 * 1e6)
    }
}

/// `bandwidth` and `rate`.
pub(super) struct OneWay<S, R> {
    pub sends: S,
    pub receives: R,
    pub case: Case,
    pub n: usize,
    pub window: f64,
}

impl<S: Side, R: Side> Workload for OneWay<S, R> {
    async fn step(&mut self, world: &Comm) -> Result<()> {
        if world.rank() == 0 {
            self.sends.all(world).await?;
        } else {
            self.receives.all(world).await?;
        }
        signal(world).await
    }

    fn figure(self, timing: Timing) -> String {
        match self.case {
            Case::Rate => format!("{:.3} Mmsg/s", self.window / timing.each / 1e6),
            _ => megabytes_per_second(self.window * self.n as f64, timing),
        }
    }
}

/// `exchange`.
pub(super) struct Exchange<S, R> {
    pub sends: S,
    pub receives: R,
    pub n: usize,
    pub window: f64,
}

impl<S: Side, R: Side> Workload for Exchange<S, R> {
    async fn step(&mut self, world: &Comm) -> Result<()> {
        let (received, sent) = (self.receives.all(world), self.sends.all(world));
        received.await?;
        sent.await
    }

    fn figure(self, timing: Timing) -> String {
        megabytes_per_second(2.0 * self.window * self.n as f64, timing)
    }
}

/// `match`.
pub(super) struct Match {
    buffers: Vec<Vec<u8>>,
}

impl Match {
    pub fn new(depth: usize) -> Self {
        Self { buffers: vec![vec![1; 8]; depth] }
    }
}

impl Workload for Match {
    async fn step(&mut self, world: &Comm) -> Result<()> {
        let tags = 1..self.buffers.len() as u32 + 1;
        if world.rank() == 0 {
            signal(world).await?;
            let sends: Vec<_> = tags.rev().map(|tag| world.send(1, tag, &self.buffers[0][..])).collect();
            for send in sends {
                send.await?;
            }
        } else {
            let post = |(buffer, tag)| world.recv_into(0, tag, buffer);
            let receives: Vec<_> = self.buffers.drain(..).zip(tags).map(post).collect();
            signal(world).await?;
            for receive in receives {
                self.buffers.push(receive.await?.0);
            }
        }
        Ok(())
    }

    fn figure(self, timing: Timing) -> String {
        format!("{:.3} us/msg", timing.each / self.buffers.len() as f64 * 1e6)
    }
}

/// `overlap`. It computes by the clock, so it shows that a transfer advances unattended, not that it costs no CPU.
pub(super) struct Overlap {
    sides: (Vec<OwnedSend>, Vec<OwnedReceive>),
    waited: Duration,
}

impl Overlap {
    pub fn new(n: usize) -> Self {
        Self { sides: ways::owned(n, 1), waited: Duration::ZERO }
    }

    /// Computes while a transfer that has been posted goes on. Gives the time at which computing ended.
    async fn compute_during(transfer: impl Future<Output = Result<()>>) -> Result<Instant> {
        let until = Instant::now() + Duration::from_millis(20);
        while Instant::now() < until {}
        transfer.await.map(|()| until)
    }
}

impl Workload for Overlap {
    async fn step(&mut self, world: &Comm) -> Result<()> {
        world.barrier().await?;
        let computed = match world.rank() {
            0 => Self::compute_during(self.sides.0.one(world)).await?,
            _ => Self::compute_during(self.sides.1.one(world)).await?,
        };
        signal(world).await?;
        self.waited += computed.elapsed();
        Ok(())
    }

    fn warmed_up(&mut self) {
        self.waited = Duration::ZERO;
    }

    fn figure(self, timing: Timing) -> String {
        format!("{:.1} us", self.waited.as_secs_f64() / timing.steps as f64 * 1e6)
    }
}

/// `stream`.
pub(super) struct Stream {
    n: usize,
    sends: Vec<OwnedSend>,
    receives: Vec<OwnedReceive>,
    streamed: u64,
    bad: u64,
    longest_stall: Duration,
}

impl Stream {
    pub const WINDOW: usize = 8;

    pub fn new(n: usize) -> Self {
        let (sends, receives) = ways::owned(n, Self::WINDOW);
        Self { n, sends, receives, streamed: 0, bad: 0, longest_stall: Duration::ZERO }
    }

    /// The first word of a message. Each later word is one more.
    fn first_word(message: u64) -> u64 {
        (message + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }

    fn fill(bytes: &mut [u8], message: u64) {
        let first = Self::first_word(message);
        for (index, word) in bytes.as_chunks_mut().0.iter_mut().enumerate() {
            *word = first.wrapping_add(index as u64).to_ne_bytes();
        }
    }

    fn is_intact(bytes: &[u8], message: u64) -> bool {
        let first = Self::first_word(message);
        let words = bytes.as_chunks().0.iter().enumerate();
        words.fold(0, |wrong, (index, &word)| wrong | u64::from_ne_bytes(word) ^ first.wrapping_add(index as u64)) == 0
    }
}

impl Workload for Stream {
    async fn step(&mut self, world: &Comm) -> Result<()> {
        let next = self.streamed + Self::WINDOW as u64;
        let messages = mem::replace(&mut self.streamed, next)..next;
        if world.rank() == 0 {
            self.sends.iter_mut().zip(messages).for_each(|(send, message)| Self::fill(&mut send.0, message));
            return self.sends.all(world).await;
        }
        let start = Instant::now();
        self.receives.all(world).await?;
        self.longest_stall = self.longest_stall.max(start.elapsed());
        for (OwnedReceive(bytes), message) in self.receives.iter().zip(messages) {
            self.bad += u64::from(bytes.len() != self.n || !Self::is_intact(bytes, message));
        }
        Ok(())
    }

    fn warmed_up(&mut self) {
        self.longest_stall = Duration::ZERO;
    }

    fn figure(self, timing: Timing) -> String {
        let speed = megabytes_per_second((Self::WINDOW * self.n) as f64, timing);
        let stall = self.longest_stall.as_secs_f64() * 1e3;
        format!("{speed} stall {stall:.1} ms bad {} of {}", self.bad, self.streamed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_notices_a_wrong_bit_or_a_stale_message() {
        let mut bytes = vec![0; 4096];
        Stream::fill(&mut bytes, 7);
        assert!(Stream::is_intact(&bytes, 7) && !Stream::is_intact(&bytes, 15));
        bytes[4095] ^= 0x10;
        assert!(!Stream::is_intact(&bytes, 7));
    }
}
