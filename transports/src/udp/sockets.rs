//! A rail's sockets: the two that peers know, and a few that are connected to the busiest peers.
//!
//! Connecting saves the route look-up of every send. Most connected sockets only send, from a port of their own, so
//! that they need no polling. One, the *partner*, shares the priority port and so also receives what its peer sends
//! from that peer's priority port, which saves the look-up on arrival too.

use std::ffi::c_int;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use rustc_hash::FxHashMap;
use socket2::{Domain, Protocol, Socket, Type};

use super::{Options, os};
use crate::Channel;
use crate::interfaces::Interface;

/// The most connected sockets that a rail opens, beside its priority and data sockets.
pub const MAX_CONNECTED: usize = 9;

/// The batches between two reviews of who is busiest.
const REVIEW_PERIOD: u32 = 128;

/// The batches in one period that make a destination busy.
const BUSY: u32 = 8;

/// One channel of one peer.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Destination {
    pub address: SocketAddr,
    pub channel: Channel,
}

/// A socket that receives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Input {
    Priority,
    Partner,
    Data,
}

impl Input {
    pub const ALL: [Self; 3] = [Self::Priority, Self::Partner, Self::Data];
}

struct Connected {
    to: Destination,
    socket: Socket,
}

pub(super) struct Sockets {
    published: [Socket; 2],
    partner: Option<Connected>,
    senders: Vec<Connected>,
    /// The batches for each destination since the last review, and their sum.
    tally: FxHashMap<Destination, u32>,
    counted: u32,
    pub ports: [u16; 2],
    pub gso: bool,
    pub gro: bool,
    pub send_buffer: usize,
    pub receive_buffer: usize,
}

impl Sockets {
    /// Binds a port for each channel; 0 takes a free one.
    pub fn bind(interface: &Interface, options: &Options, ports: [u16; 2]) -> io::Result<Self> {
        let bind = |channel: Channel| {
            let address = SocketAddr::new(interface.ip, ports[channel as usize]);
            let attempt = || {
                let socket = unbound(interface, options, channel)?;
                socket.bind(&address.into())?;
                let port = socket.local_addr()?.as_socket().ok_or(io::ErrorKind::AddrNotAvailable)?.port();
                Ok((socket, port))
            };
            attempt().map_err(|error: io::Error| {
                io::Error::new(error.kind(), format!("cannot bind UDP to {address} on {}: {error}", interface.name))
            })
        };
        let (priority, priority_port) = bind(Channel::Priority)?;
        let (data, data_port) = bind(Channel::Data)?;
        Ok(Self {
            ports: [priority_port, data_port],
            gso: options.offload && os::can_segment(&data),
            // Only here, because joined packets need `recvmsg`, which is slower than `recv`.
            gro: options.offload && os::join_arrivals(&data),
            send_buffer: data.send_buffer_size()?,
            receive_buffer: data.recv_buffer_size()?,
            published: [priority, data],
            partner: None,
            senders: Vec::new(),
            tally: FxHashMap::default(),
            counted: 0,
        })
    }

    pub fn input(&self, input: Input) -> Option<BorrowedFd<'_>> {
        match input {
            Input::Priority => Some(self.published[Channel::Priority as usize].as_fd()),
            Input::Partner => self.partner.as_ref().map(|partner| partner.socket.as_fd()),
            Input::Data => Some(self.published[Channel::Data as usize].as_fd()),
        }
    }

    pub fn inputs(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        Input::ALL.into_iter().filter_map(|input| self.input(input))
    }

    /// The socket that sends to `to`, and the address to name unless that socket is connected.
    pub fn route<'a>(&'a self, to: &'a Destination) -> (BorrowedFd<'a>, Option<&'a SocketAddr>) {
        match self.partner.iter().chain(&self.senders).find(|connected| connected.to == *to) {
            Some(connected) => (connected.socket.as_fd(), None),
            None => (self.published[to.channel as usize].as_fd(), Some(&to.address)),
        }
    }

    pub fn connected(&self) -> usize {
        self.senders.len() + usize::from(self.partner.is_some())
    }

    /// Notes a batch for `to`.
    pub fn count(&mut self, to: Destination) {
        *self.tally.entry(to).or_default() += 1;
        self.counted += 1;
    }

    /// Once a period, connects to the destinations that have become busy. Returns whether the partner changed.
    ///
    /// A socket that cannot be had (no descriptors left, no route) costs only speed, and the next review tries again.
    pub fn review(&mut self, interface: &Interface, options: &Options) -> bool {
        if self.counted < REVIEW_PERIOD {
            return false;
        }
        let mut tally = std::mem::take(&mut self.tally);
        let priority: u32 = tally.iter().filter(|(to, _)| to.channel == Channel::Priority).map(|(_, n)| n).sum();
        let mut changed = false;
        for (&to, &batches) in tally.iter().filter(|&(_, &batches)| batches >= BUSY) {
            if self.partner.as_ref().is_some_and(|partner| partner.to == to) {
                continue;
            }
            // A second socket to poll pays only if it takes over nearly all of the first one's packets.
            let dominant = to.channel == Channel::Priority && batches * 4 >= priority * 3;
            if dominant && self.connect_partner(to, interface, options).is_ok() {
                self.senders.retain(|sender| sender.to != to);
                changed = true;
            } else if self.senders.iter().all(|sender| sender.to != to) {
                self.connect_sender(to, &tally, interface, options).ok();
            }
        }
        tally.clear();
        (self.tally, self.counted) = (tally, 0);
        changed
    }

    fn connect_partner(&mut self, to: Destination, interface: &Interface, options: &Options) -> io::Result<()> {
        // The socket moves from peer to peer and is never closed, which would lose what it holds.
        if let Some(partner) = &mut self.partner {
            partner.socket.connect(&to.address.into())?;
            partner.to = to;
            return Ok(());
        }
        let socket = unbound(interface, options, Channel::Priority)?;
        os::share_port(&self.published[Channel::Priority as usize], &socket)?;
        socket.connect(&to.address.into())?;
        self.partner = Some(Connected { to, socket });
        Ok(())
    }

    fn connect_sender(
        &mut self,
        to: Destination,
        tally: &FxHashMap<Destination, u32>,
        interface: &Interface,
        options: &Options,
    ) -> io::Result<()> {
        if self.senders.len() == MAX_CONNECTED - 1 {
            // The margin keeps equally busy peers from taking turns.
            let is_idle = |sender: &Connected| tally.get(&sender.to).is_none_or(|&batches| batches * 4 < tally[&to]);
            let Some(idle) = self.senders.iter().position(is_idle) else { return Ok(()) };
            self.senders.swap_remove(idle);
        }
        let socket = unbound(interface, options, to.channel)?;
        socket.set_recv_buffer_size(1)?;
        socket.bind(&SocketAddr::new(interface.ip, 0).into())?;
        socket.connect(&to.address.into())?;
        self.senders.push(Connected { to, socket });
        Ok(())
    }
}

fn unbound(interface: &Interface, options: &Options, channel: Channel) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(SocketAddr::new(interface.ip, 0)), Type::DGRAM, Some(Protocol::UDP))?;
    socket.set_nonblocking(true)?;
    for set in [Socket::set_send_buffer_size, Socket::set_recv_buffer_size] {
        // Linux grants what it can, but the BSDs refuse a request beyond their limit.
        let mut size = options.socket_buffer.min(i32::MAX as usize / 2);
        while set(&socket, size).is_err() && size > 0 {
            size /= 2;
        }
    }
    os::configure(&socket, interface, channel)?;
    Ok(socket)
}

/// Sets an integer option that `socket2` does not offer.
pub(super) fn set_option(socket: &Socket, level: c_int, name: c_int, value: c_int) -> io::Result<()> {
    let len = size_of_val(&value) as libc::socklen_t;
    // SAFETY: the kernel reads `len` bytes at the pointer, which are `value`.
    match unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, (&raw const value).cast(), len) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
