//! Decides which sockets to read, and how many packets to ask each for.

use std::io;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};

use super::os::Calls;
use super::sockets::{Input, Sockets};
use super::{MAX_MESSAGES, is_fatal};
use crate::{Arrival, Sweep};

/// The room for one message: the longest that UDP delivers, and an odd number of cache lines more, so that the starts
/// of the slots do not compete for the same cache sets.
pub(super) const SLOT: usize = (64 << 10) + 25 * 64;

/// The empty reads for which one arrival keeps its socket busy: a few round trips, so that a stray probe costs little.
const HEAT_PER_ARRIVAL: u32 = 256;
const MAX_HEAT: u32 = 4 * HEAT_PER_ARRIVAL;

/// The quiet sweeps for each look at the quiet sockets: on a rail with a busy socket, and on one with none.
const PATIENCE_BUSY: u32 = 4;
const PATIENCE_IDLE: u32 = 16;

/// The reads in a row that must find a packet before batches begin. A batch that finds only one costs 300 ns extra.
const BACKLOG_STREAK: u32 = 3;

/// The length from which messages are read singly: the call no longer counts, and one slot stays in the cache.
const LONG_MESSAGE: usize = 16 << 10;

/// One socket's recent past.
#[derive(Clone, Copy, Default)]
struct Activity {
    /// The empty reads left until it counts as quiet.
    heat: u32,
    /// The latest reads in a row that found as many short messages as they asked for.
    streak: u32,
}

impl Activity {
    /// How many messages to ask for: one, then twice as many each time while there are that many.
    fn appetite(self) -> usize {
        match self.streak.checked_sub(BACKLOG_STREAK) {
            None => 1,
            Some(doublings) => (4 << doublings.min(8)).min(MAX_MESSAGES),
        }
    }

    fn record(&mut self, asked: usize, found: usize, longest: usize) {
        self.heat = if found == 0 { self.heat.saturating_sub(1) } else { MAX_HEAT.min(self.heat + HEAT_PER_ARRIVAL) };
        self.streak = if found == asked && longest < LONG_MESSAGE { self.streak.saturating_add(1) } else { 0 };
    }
}

#[derive(Default)]
pub(super) struct Inbox {
    activity: [Activity; Input::ALL.len()],
    /// The input to try first: the one after the last to deliver, so that none starves.
    next: usize,
    /// The quiet sweeps since the last look at every socket.
    put_off: u32,
    /// Slots, as many as were ever needed. Only the pages that packets reach take up memory.
    buffer: Vec<u8>,
}

impl Inbox {
    /// Starts reading the partner socket, where a busy peer's packets are about to turn up.
    pub fn expect_partner(&mut self) {
        self.activity[Input::Partner as usize].heat = HEAT_PER_ARRIVAL;
    }

    pub fn receive(
        &mut self,
        sweep: Sweep,
        sockets: &Sockets,
        calls: &mut Calls,
        sink: &mut dyn FnMut(Arrival<'_>),
    ) -> io::Result<bool> {
        if sweep == Sweep::Quiet {
            self.put_off += 1;
        }
        let is_busy = self.activity.iter().any(|activity| activity.heat > 0);
        let patience = if is_busy { PATIENCE_BUSY } else { PATIENCE_IDLE };
        if sweep == Sweep::All || (sweep == Sweep::Quiet && self.put_off >= patience) {
            self.put_off = 0;
            return self.read_ready(sockets, calls, sink);
        }
        for index in (self.next..Input::ALL.len()).chain(0..self.next) {
            if self.activity[index].heat > 0 && self.read(Input::ALL[index], sockets, calls, sink)? {
                self.next = (index + 1) % Input::ALL.len();
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Asks about every socket in one call, and reads those that have something.
    fn read_ready(
        &mut self,
        sockets: &Sockets,
        calls: &mut Calls,
        sink: &mut dyn FnMut(Arrival<'_>),
    ) -> io::Result<bool> {
        let mut inputs = sockets.inputs().map(|socket| PollFd::from_borrowed_fd(socket, PollFlags::IN));
        let first = inputs.next().expect("a rail has a priority socket");
        let mut polled = Input::ALL.map(|_| first.clone());
        let count = 1 + polled[1..].iter_mut().zip(inputs).map(|(slot, input)| *slot = input).count();
        rustix::io::retry_on_intr(|| poll(&mut polled[..count], Some(&Timespec::default())))?;

        let mut arrived = false;
        for (input, polled) in Input::ALL.into_iter().filter(|&input| sockets.input(input).is_some()).zip(&polled) {
            if polled.revents().contains(PollFlags::ERR) {
                // The first read only collects the ICMP error.
                arrived |= self.read(input, sockets, calls, sink)?;
            }
            if !polled.revents().is_empty() {
                arrived |= self.read(input, sockets, calls, sink)?;
            }
        }
        Ok(arrived)
    }

    /// Reads one socket with one system call.
    fn read(
        &mut self,
        input: Input,
        sockets: &Sockets,
        calls: &mut Calls,
        sink: &mut dyn FnMut(Arrival<'_>),
    ) -> io::Result<bool> {
        let Some(socket) = sockets.input(input) else { return Ok(false) };
        let activity = &mut self.activity[input as usize];
        let asked = activity.appetite();
        if self.buffer.len() < asked * SLOT {
            self.buffer = vec![0; asked * SLOT];
        }
        let slots = &mut self.buffer[..asked * SLOT];
        let (mut found, mut longest) = (0, 0);
        let mut deliver = |bytes: &mut [u8], segment: usize| {
            (found, longest) = (found + 1, longest.max(bytes.len()));
            sink(Arrival::Datagrams { bytes, segment: segment.max(1) });
        };
        let outcome = if asked == 1 && !(input == Input::Data && sockets.gro) {
            match recv(socket, &mut *slots, RecvFlags::empty()) {
                Ok((len, _)) => {
                    deliver(&mut slots[..len], len);
                    Ok(())
                }
                Err(Errno::AGAIN) => Ok(()),
                Err(errno) => Err(errno.into()),
            }
        } else {
            calls.receive(socket, slots, &mut deliver)
        };
        activity.record(asked, found, longest);
        match outcome {
            Err(error) if is_fatal(&error) => Err(error),
            _ => Ok(found > 0),
        }
    }
}
