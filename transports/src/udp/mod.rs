//! UDP on one NIC: a priority and a data socket, driven through io_uring or plain system calls.
//!
//! Every call into the kernel has ended by the time it returns, so the kernel never holds one of our buffers and any
//! thread may make the next call.

mod inbox;
mod options;
mod outbox;
mod sockets;

#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(not(target_os = "linux"), path = "portable.rs")]
mod os;

use std::io;
use std::net::SocketAddr;
use std::os::fd::BorrowedFd;

use rustix::io::Errno;

use self::inbox::Inbox;
pub use self::options::{Backend, Details, Options};
use self::os::{Calls, Doorbell};
use self::outbox::Outbox;
pub use self::sockets::MAX_CONNECTED;
use self::sockets::{Destination, Sockets};
use crate::interfaces::Interface;
use crate::{Address, Arrival, Batch, Kind, Medium, Profile, Sweep};

/// The most datagrams, or offloaded runs of them, that one system call moves.
const MAX_MESSAGES: usize = 32;

/// The UDP medium of one NIC.
pub struct Udp {
    profile: Profile,
    interface: Interface,
    options: Options,
    ports: [u16; 2],
    /// `None` after a failed [`Medium::reopen`].
    sockets: Option<Sockets>,
    calls: Calls,
    outbox: Outbox,
    inbox: Inbox,
    doorbell: Doorbell,
}

impl Udp {
    /// Binds two free ports on `interface`.
    pub fn open(interface: &Interface, options: &Options) -> io::Result<Self> {
        let sockets = Sockets::bind(interface, options, [0, 0])?;
        let ports = sockets.ports;
        let headers = if interface.ip.is_ipv4() { 20 + 8 } else { 40 + 8 };
        let profile = Profile {
            name: interface.name.clone(),
            kind: Kind::Network,
            address: Address::Udp { ip: interface.ip, ports },
            prefix: interface.prefix,
            max_packet: interface.mtu.saturating_sub(headers).min(Batch::MAX_BYTES),
            // Linux charges 2,304 bytes or more for a packet of 1,472, and is up to a quarter of the buffer late in
            // giving back what has been read.
            receive_capacity: sockets.receive_buffer / 8 * 3,
            far: interface.far,
        };
        Ok(Self {
            profile,
            interface: interface.clone(),
            options: options.clone(),
            ports,
            calls: Calls::open(options.backend)?,
            outbox: Outbox::new(options.queue_depth, sockets.gso),
            inbox: Inbox::default(),
            doorbell: Doorbell::open()?,
            sockets: Some(sockets),
        })
    }

    /// What the kernel granted, as of now.
    pub fn details(&self) -> Details {
        let sockets = self.sockets.as_ref();
        let backend = self.calls.backend();
        let reason = match (self.options.backend, self.calls.refusal()) {
            (Backend::Auto, None) => "the kernel allows it".to_owned(),
            (Backend::Auto, Some(refusal)) => format!("io_uring is unavailable: {refusal}"),
            _ => "the settings ask for it".to_owned(),
        };
        Details {
            backend,
            reason,
            gso: self.outbox.gso(),
            gro: sockets.is_some_and(|sockets| sockets.gro),
            send_buffer: sockets.map_or(0, |sockets| sockets.send_buffer),
            receive_buffer: sockets.map_or(0, |sockets| sockets.receive_buffer),
            connected: sockets.map_or(0, Sockets::connected),
            dropped: self.outbox.dropped(),
        }
    }
}

impl Medium for Udp {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn send(&mut self, batch: Batch<'_>, fill: &mut dyn FnMut(&mut [u8])) -> io::Result<()> {
        let sockets = self.sockets.as_mut().ok_or_else(closed)?;
        let &Address::Udp { ip, ports } = batch.to else {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, format!("UDP cannot reach {:?}", batch.to)));
        };
        let to = Destination { address: SocketAddr::new(ip, ports[batch.channel as usize]), channel: batch.channel };
        sockets.count(to);
        self.outbox.push(to, batch.len, batch.segment, fill);
        if self.outbox.is_due() {
            self.flush()?;
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<usize> {
        let sockets = self.sockets.as_mut().ok_or_else(closed)?;
        let remaining = self.outbox.flush(sockets, &mut self.calls)?;
        if sockets.review(&self.interface, &self.options) {
            self.inbox.expect_partner();
            self.doorbell.refresh(sockets)?;
        }
        Ok(remaining)
    }

    fn receive(&mut self, sweep: Sweep, sink: &mut dyn FnMut(Arrival<'_>)) -> io::Result<bool> {
        let sockets = self.sockets.as_ref().ok_or_else(closed)?;
        let arrived = self.inbox.receive(sweep, sockets, &mut self.calls, sink)?;
        if arrived {
            self.doorbell.note_arrival(sockets);
        }
        Ok(arrived)
    }

    fn park(&mut self, watch: &mut dyn FnMut(BorrowedFd<'_>)) -> bool {
        if let Some(sockets) = &self.sockets {
            self.doorbell.arm(sockets, watch);
        }
        true
    }

    fn reopen(&mut self) -> io::Result<()> {
        // The old sockets must let go of the ports first.
        if let Some(old) = self.sockets.take() {
            self.doorbell.disarm(&old);
        }
        let sockets = Sockets::bind(&self.interface, &self.options, self.ports)?;
        self.calls = Calls::open(self.options.backend)?;
        self.outbox.reset(sockets.gso);
        self.inbox = Inbox::default();
        self.sockets = Some(sockets);
        Ok(())
    }
}

/// One datagram to send, or a run of them for the kernel to cut up.
#[derive(Clone, Copy)]
struct Outgoing<'a> {
    socket: BorrowedFd<'a>,
    /// `None` on a connected socket.
    to: Option<&'a SocketAddr>,
    bytes: &'a [u8],
    /// The length of each datagram; no less than all the bytes, if there is only one.
    segment: usize,
}

impl Outgoing<'_> {
    fn is_run(&self) -> bool {
        self.segment < self.bytes.len()
    }

    /// Sends a single datagram by the cheapest call there is.
    fn send_alone(&self) -> io::Result<()> {
        let flags = rustix::net::SendFlags::empty();
        match self.to {
            None => rustix::net::send(self.socket, self.bytes, flags)?,
            Some(to) => rustix::net::sendto(self.socket, self.bytes, flags, to)?,
        };
        Ok(())
    }
}

/// Whether `error` concerns the socket or its device, and not just one packet or one destination.
fn is_fatal(error: &io::Error) -> bool {
    Errno::from_io_error(error)
        .is_none_or(|errno| matches!(errno, Errno::BADF | Errno::NOTSOCK | Errno::FAULT | Errno::NODEV | Errno::PIPE))
}

fn closed() -> io::Error {
    io::Error::new(io::ErrorKind::NotConnected, "the UDP sockets are closed, because reopening them failed")
}

/// The error for a refusal when [`Backend::IoUring`] was asked for.
fn io_uring_refused(cause: &io::Error) -> io::Error {
    let advice = "choose the back end `auto` or `sockets`";
    io::Error::new(cause.kind(), format!("io_uring was asked for but is unavailable: {cause}; {advice}"))
}
