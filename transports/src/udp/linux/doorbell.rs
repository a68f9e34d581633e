//! One descriptor that stands for all of a rail's sockets while the rank sleeps.
//!
//! Each packet of a socket that is in an epoll set takes 250 ns longer, even if nobody waits. So sleepers watch this
//! set, which never changes its descriptor, and the sockets leave it while the rank is awake and busy.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::epoll;
use rustix::io::Errno;

use crate::udp::sockets::Sockets;

/// The arrivals without a sleep that pay for leaving the set and joining it again.
const AWAKE_ARRIVALS: u32 = 16;

pub(in crate::udp) struct Doorbell {
    set: OwnedFd,
    /// The arrivals left until the sockets leave the set; 0 while they are out of it.
    armed_for: u32,
}

impl Doorbell {
    pub fn open() -> io::Result<Self> {
        Ok(Self { set: epoll::create(epoll::CreateFlags::CLOEXEC)?, armed_for: 0 })
    }

    /// Names the set, or the sockets themselves if the kernel has no room for them in it.
    pub fn arm(&mut self, sockets: &Sockets, watch: &mut dyn FnMut(BorrowedFd<'_>)) {
        if self.armed_for > 0 || self.add(sockets).is_ok() {
            self.armed_for = AWAKE_ARRIVALS;
            watch(self.set.as_fd());
        } else {
            sockets.inputs().for_each(watch);
        }
    }

    /// Takes in a socket that was opened while the doorbell was armed.
    pub fn refresh(&mut self, sockets: &Sockets) -> io::Result<()> {
        if self.armed_for > 0 { self.add(sockets) } else { Ok(()) }
    }

    pub fn note_arrival(&mut self, sockets: &Sockets) {
        match self.armed_for {
            0 => {}
            1 => self.disarm(sockets),
            _ => self.armed_for -= 1,
        }
    }

    pub fn disarm(&mut self, sockets: &Sockets) {
        self.armed_for = 0;
        for socket in sockets.inputs() {
            // This fails only for a socket that is not in the set.
            epoll::delete(&self.set, socket).ok();
        }
    }

    fn add(&self, sockets: &Sockets) -> io::Result<()> {
        sockets.inputs().try_for_each(|socket| {
            match epoll::add(&self.set, socket, epoll::EventData::new_u64(0), epoll::EventFlags::IN) {
                Err(Errno::EXIST) => Ok(()),
                outcome => Ok(outcome?),
            }
        })
    }
}
