//! UDP on systems other than Linux: one system call for each packet.

use std::io;
use std::os::fd::BorrowedFd;

use rustix::net::{RecvFlags, recv};
use socket2::Socket;

use super::inbox::SLOT;
use super::sockets::Sockets;
use super::{Backend, Outgoing, io_uring_refused};
use crate::Channel;
use crate::interfaces::Interface;

const NO_IO_URING: &str = "it needs Linux";

/// Ties `socket` to the device and forbids fragments.
#[cfg(target_vendor = "apple")]
pub(super) fn configure(socket: &Socket, interface: &Interface, _channel: Channel) -> io::Result<()> {
    let index = std::num::NonZeroU32::new(interface.index);
    if interface.ip.is_ipv4() {
        socket.bind_device_by_index_v4(index)?;
        super::sockets::set_option(socket, libc::IPPROTO_IP, libc::IP_DONTFRAG, 1)
    } else {
        socket.bind_device_by_index_v6(index)?;
        super::sockets::set_option(socket, libc::IPPROTO_IPV6, libc::IPV6_DONTFRAG, 1)
    }
}

/// Forbids fragments where there is a standard way to. The routing table chooses the device.
#[cfg(not(target_vendor = "apple"))]
pub(super) fn configure(socket: &Socket, interface: &Interface, _channel: Channel) -> io::Result<()> {
    if interface.ip.is_ipv6() {
        super::sockets::set_option(socket, libc::IPPROTO_IPV6, libc::IPV6_DONTFRAG, 1)?;
    }
    Ok(())
}

pub(super) fn can_segment(_socket: &Socket) -> bool {
    false
}

pub(super) fn join_arrivals(_socket: &Socket) -> bool {
    false
}

/// Refuses, because systems differ in which of two sockets on one port gets a packet.
pub(super) fn share_port(_owner: &Socket, _guest: &Socket) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(super) struct Calls;

impl Calls {
    pub fn open(backend: Backend) -> io::Result<Self> {
        match backend {
            Backend::IoUring => Err(io_uring_refused(&io::Error::new(io::ErrorKind::Unsupported, NO_IO_URING))),
            Backend::Auto | Backend::Sockets => Ok(Self),
        }
    }

    pub fn backend(&self) -> Backend {
        Backend::Sockets
    }

    pub fn refusal(&self) -> Option<&str> {
        Some(NO_IO_URING)
    }

    /// Sends the first message, and returns how many that is.
    pub fn send<'a>(&mut self, mut messages: impl Iterator<Item = Outgoing<'a>>) -> io::Result<usize> {
        messages.next().map_or(Ok(0), |message| message.send_alone().map(|()| 1))
    }

    /// Delivers at most one packet for each slot.
    pub fn receive(
        &mut self,
        socket: BorrowedFd<'_>,
        slots: &mut [u8],
        deliver: &mut impl FnMut(&mut [u8], usize),
    ) -> io::Result<()> {
        for _ in 0..slots.len() / SLOT {
            let (len, _) = recv(socket, &mut *slots, RecvFlags::empty())?;
            deliver(&mut slots[..len], len);
        }
        Ok(())
    }
}

/// Names the sockets themselves, so there is nothing to arm.
pub(super) struct Doorbell;

impl Doorbell {
    pub fn open() -> io::Result<Self> {
        Ok(Self)
    }

    pub fn arm(&mut self, sockets: &Sockets, watch: &mut dyn FnMut(BorrowedFd<'_>)) {
        sockets.inputs().for_each(watch);
    }

    pub fn refresh(&mut self, _sockets: &Sockets) -> io::Result<()> {
        Ok(())
    }

    pub fn note_arrival(&mut self, _sockets: &Sockets) {}

    pub fn disarm(&mut self, _sockets: &Sockets) {}
}
