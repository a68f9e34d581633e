//! The Unix sockets over which ranks hand each other memory, ring doorbells and notice departures.
//!
//! Each ring has one connection, made by its writer. Each end sends a [`Greeting`] with a descriptor: the writer its
//! ring, the reader its board. Any later byte is a ring of the reader's doorbell.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use bytemuck::{Pod, Zeroable};
use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};
use rustix::process::{self, Pid, Resource, Rlimit};
use siphasher::sip::SipHasher24;

use super::direct::Badge;

/// The most connections that wait to be accepted.
pub const LISTEN_QUEUE: usize = 4096;

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

/// Derives public values from a job's token, which cannot be worked out from them.
#[derive(Clone, Copy)]
pub struct JobKey(pub u64);

impl JobKey {
    /// Changes with the layout of greetings, rings or boards, so that builds that disagree never meet.
    const VERSION: u64 = 1;

    /// Where `rank` listens.
    pub fn address(self, rank: u32) -> io::Result<SocketAddrUnix> {
        let name = format!("twinrail-{:016x}", self.digest(&[rank]));
        Ok(SocketAddrUnix::new_abstract_name(name.as_bytes())?)
    }

    /// What shows that a greeting between these ranks comes from this job.
    pub fn proof(self, from: u32, to: u32) -> u64 {
        self.digest(&[from, to])
    }

    fn digest(self, ranks: &[u32]) -> u64 {
        SipHasher24::new_with_keys(self.0, Self::VERSION).hash(bytemuck::cast_slice(ranks))
    }
}

/// The first bytes in each direction.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Greeting {
    /// See [`JobKey::proof`].
    pub proof: u64,
    /// The sender.
    pub rank: u32,
    /// From a reader: the ring's slot on its board.
    pub slot: u32,
    /// How to recognise the sender's process.
    pub badge: Badge,
}

/// How a call that cannot block went.
pub enum Attempt<T = ()> {
    /// It worked.
    Done(T),
    /// It may work later.
    Later,
    /// No rank of this job is at the other end.
    Gone,
}

impl<T> Attempt<T> {
    fn of(result: Result<T, Errno>) -> io::Result<Self> {
        match result {
            Ok(value) => Ok(Self::Done(value)),
            // The last says that this user has too many descriptors in transit.
            Err(Errno::AGAIN | Errno::INTR | Errno::TOOMANYREFS) => Ok(Self::Later),
            Err(Errno::CONNREFUSED | Errno::CONNRESET | Errno::PIPE) => Ok(Self::Gone),
            Err(error) => Err(error.into()),
        }
    }

    /// Goes on to `next` if this worked.
    pub fn and_then<U>(self, next: impl FnOnce(T) -> io::Result<Attempt<U>>) -> io::Result<Attempt<U>> {
        match self {
            Self::Done(value) => next(value),
            Self::Later => Ok(Attempt::Later),
            Self::Gone => Ok(Attempt::Gone),
        }
    }
}

/// Starts listening at `address`.
pub fn listen(address: &SocketAddrUnix) -> io::Result<OwnedFd> {
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, FLAGS, None)?;
    net::bind(&socket, address)?;
    net::listen(&socket, LISTEN_QUEUE as i32)?;
    Ok(socket)
}

/// A connection to a process of the same user.
pub struct Connection {
    socket: OwnedFd,
    /// That process, unless it is outside our pid namespace.
    pub pid: Option<Pid>,
}

impl Connection {
    /// Connects to `address`.
    pub fn open(address: &SocketAddrUnix) -> io::Result<Attempt<Self>> {
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, FLAGS, None)?;
        Attempt::of(net::connect(&socket, address))?.and_then(|()| Self::vet(socket))
    }

    /// Takes the next connection from `listener`.
    pub fn accept(listener: BorrowedFd<'_>) -> io::Result<Attempt<Self>> {
        Attempt::of(net::accept_with(listener, FLAGS))?.and_then(Self::vet)
    }

    /// Closes `socket` if another user is at its other end.
    fn vet(socket: OwnedFd) -> io::Result<Attempt<Self>> {
        keep_descriptors_spare(socket.as_fd());
        // rustix's type for this cannot hold the pid 0 that stands for a process outside our namespace.
        let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
        let mut len = size_of_val(&peer) as libc::socklen_t;
        let (fd, value) = (socket.as_raw_fd(), (&raw mut peer).cast());
        // SAFETY: `value` points to `len` writable bytes.
        if unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERCRED, value, &mut len) } != 0 {
            return Err(io::Error::last_os_error());
        }
        if peer.uid != process::geteuid().as_raw() {
            return Ok(Attempt::Gone);
        }
        Ok(Attempt::Done(Self { socket, pid: Pid::from_raw(peer.pid) }))
    }

    /// Sends `greeting` and `memory`. So short a message is sent whole or not at all.
    pub fn greet(&self, greeting: &Greeting, memory: BorrowedFd<'_>) -> io::Result<Attempt> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        let descriptors = [memory];
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        let bytes = [IoSlice::new(bytemuck::bytes_of(greeting))];
        Attempt::of(net::sendmsg(&self.socket, &bytes, &mut control, SendFlags::NOSIGNAL).map(drop))
    }

    /// Receives the greeting for `rank`, and its memory. Whoever sends anything else is no rank of this job.
    pub fn greeting(&self, key: JobKey, rank: u32) -> io::Result<Attempt<(Greeting, OwnedFd)>> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let mut greeting = Greeting::zeroed();
        let bytes = &mut [IoSliceMut::new(bytemuck::bytes_of_mut(&mut greeting))];
        Attempt::of(net::recvmsg(&self.socket, bytes, &mut control, RecvFlags::CMSG_CLOEXEC))?.and_then(|message| {
            if message.bytes != size_of::<Greeting>() || greeting.proof != key.proof(greeting.rank, rank) {
                return Ok(Attempt::Gone);
            }
            let memory = control.drain().find_map(|message| match message {
                RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
                _ => None,
            });
            match memory {
                Some(memory) => Ok(Attempt::Done((greeting, memory))),
                None if message.flags.contains(ReturnFlags::CTRUNC) => Err(Errno::MFILE.into()),
                None => Ok(Attempt::Gone),
            }
        })
    }

    /// Makes the other end readable. A full socket is readable already, and a closed one is reported by `silence`.
    pub fn ring_doorbell(&self) -> io::Result<()> {
        Attempt::of(net::send(&self.socket, &[0], SendFlags::NOSIGNAL)).map(drop)
    }

    /// Discards rings of the doorbell.
    pub fn silence(&self) -> io::Result<Attempt> {
        Attempt::of(net::recv(&self.socket, &mut [0; 512], RecvFlags::empty()))?
            .and_then(|(len, _)| Ok(if len == 0 { Attempt::Gone } else { Attempt::Done(()) }))
    }
}

impl AsFd for Connection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// Doubles the soft limit on descriptors, as far as the hard limit allows, once `newest` shows that half are in use.
fn keep_descriptors_spare(newest: BorrowedFd<'_>) {
    let Rlimit { current: Some(soft), maximum } = process::getrlimit(Resource::Nofile) else { return };
    let raised = soft.saturating_mul(2).min(maximum.unwrap_or(u64::MAX));
    if newest.as_raw_fd() as u64 >= soft / 2 && raised > soft {
        // If this is refused, the call that does run out of descriptors says so.
        let _ = process::setrlimit(Resource::Nofile, Rlimit { current: Some(raised), maximum });
    }
}
