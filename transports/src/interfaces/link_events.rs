//! The kernel's news of links that go down and come up.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};

use getifs::Flags;
use netlink_packet_core::NetlinkBuffer;
use netlink_packet_route::AddressFamily;
use netlink_packet_route::link::{LinkFlags, LinkHeader};
use netlink_sys::{Socket, SocketAddr, protocols::NETLINK_ROUTE};

/// A link's state after a change. The change may have been to something else, so the same state can come twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinkEvent {
    /// The NIC's [`Interface::index`](super::Interface::index).
    pub index: u32,
    /// Whether it is switched on and has a carrier.
    pub up: bool,
}

/// A subscription to link events, whose descriptor is readable while there are any.
#[derive(Debug)]
pub struct LinkEvents {
    socket: Socket,
}

impl LinkEvents {
    /// Subscribes, which needs no privilege.
    pub fn open() -> io::Result<Self> {
        let mut socket = Socket::new(NETLINK_ROUTE)?;
        socket.bind(&SocketAddr::new(0, libc::RTMGRP_LINK as u32))?;
        socket.set_non_blocking(true)?;
        Ok(Self { socket })
    }

    /// Returns the events so far, oldest first, without blocking.
    ///
    /// If the kernel had to drop some, the list ends with the present state of every link.
    pub fn read(&mut self) -> io::Result<Vec<LinkEvent>> {
        let (mut events, mut overrun) = (Vec::new(), false);
        loop {
            match self.socket.recv_from_full() {
                Ok((datagram, _)) => events.extend(parse(&datagram)),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error) if error.raw_os_error() == Some(libc::ENOBUFS) => overrun = true,
                Err(error) => return Err(error),
            }
        }
        if overrun {
            let links = super::list(getifs::interfaces)?;
            let up = Flags::UP | Flags::RUNNING;
            events.extend(links.iter().map(|link| LinkEvent { index: link.index(), up: link.flags().contains(up) }));
        }
        Ok(events)
    }
}

/// Reads a notification, which the kernel sends in a datagram of its own.
fn parse(datagram: &[u8]) -> Option<LinkEvent> {
    let message = NetlinkBuffer::new_checked(datagram).ok()?;
    let exists = match message.message_type() {
        libc::RTM_NEWLINK => true,
        libc::RTM_DELLINK => false,
        _ => return None,
    };
    // A bridge reports ports that join and leave it in the same form, under its own family.
    let link =
        LinkHeader::parse(message.payload()).ok().filter(|link| link.interface_family == AddressFamily::Unspec)?;
    Some(LinkEvent { index: link.index, up: exists && link.flags.contains(LinkFlags::Up | LinkFlags::Running) })
}

impl AsFd for LinkEvents {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl AsRawFd for LinkEvents {
    fn as_raw_fd(&self) -> RawFd {
        self.socket.as_raw_fd()
    }
}
