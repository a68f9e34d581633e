//! UDP on Linux: its socket options, its two ways to move a batch, and a doorbell.

mod calls;
mod doorbell;
mod headers;
mod ring;

use std::io;

use socket2::Socket;

pub(super) use self::calls::Calls;
pub(super) use self::doorbell::Doorbell;
use super::sockets::set_option;
use crate::Channel;
use crate::interfaces::Interface;

/// The highest queueing priority that needs no privilege.
const INTERACTIVE: i32 = 6;

/// Ties `socket` to the device, forbids fragments, and lets the priority channel overtake in the device's queue.
pub(super) fn configure(socket: &Socket, interface: &Interface, channel: Channel) -> io::Result<()> {
    // "Probe" limits packets by the device's MTU alone, whatever the kernel believes about the path.
    let (level, outgoing_device) = if interface.ip.is_ipv4() {
        set_option(socket, libc::IPPROTO_IP, libc::IP_MTU_DISCOVER, libc::IP_PMTUDISC_PROBE)?;
        (libc::IPPROTO_IP, libc::IP_UNICAST_IF)
    } else {
        set_option(socket, libc::IPPROTO_IPV6, libc::IPV6_MTU_DISCOVER, libc::IPV6_PMTUDISC_PROBE)?;
        set_option(socket, libc::IPPROTO_IPV6, libc::IPV6_DONTFRAG, 1)?;
        // An address is tentative, and cannot otherwise be bound, until its link has had a carrier for a second or so.
        set_option(socket, libc::IPPROTO_IP, libc::IP_FREEBIND, 1)?;
        (libc::IPPROTO_IPV6, libc::IPV6_UNICAST_IF)
    };
    if channel == Channel::Priority {
        set_option(socket, libc::SOL_SOCKET, libc::SO_PRIORITY, INTERACTIVE)?;
    }
    match socket.bind_device(Some(interface.name.as_bytes())) {
        // Before Linux 5.7 that needs a privilege, but choosing the device for sends does not.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            set_option(socket, level, outgoing_device, interface.index.to_be().cast_signed())
        }
        outcome => outcome,
    }
}

/// Whether the kernel has GSO for UDP.
pub(super) fn can_segment(socket: &Socket) -> bool {
    set_option(socket, libc::SOL_UDP, libc::UDP_SEGMENT, 0).is_ok()
}

/// Turns GRO on, and returns whether the kernel has it.
pub(super) fn join_arrivals(socket: &Socket) -> bool {
    set_option(socket, libc::SOL_UDP, libc::UDP_GRO, 1).is_ok()
}

/// Binds `guest` to the address of `owner`.
///
/// The port is open to sharing only during this call. Otherwise the kernel could hand it to another program of the same
/// user that asks for any free port, and split our packets with that program.
pub(super) fn share_port(owner: &Socket, guest: &Socket) -> io::Result<()> {
    let address = owner.local_addr()?;
    guest.set_reuse_port(true)?;
    owner.set_reuse_port(true)?;
    let bound = guest.bind(&address);
    owner.set_reuse_port(false)?;
    guest.set_reuse_port(false)?;
    bound
}
