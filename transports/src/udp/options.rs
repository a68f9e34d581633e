//! What a UDP medium is asked for, and what it got.

use std::fmt;

/// The system calls that carry batches. A lone packet always takes a plain call, which is faster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Backend {
    /// io_uring for as long as the kernel allows it, otherwise plain sockets.
    #[default]
    Auto,
    /// io_uring, or an error.
    IoUring,
    /// `sendmmsg` and `recvmmsg` on Linux, and one call for each packet elsewhere.
    Sockets,
}

impl fmt::Display for Backend {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Auto => "auto",
            Self::IoUring => "io_uring",
            Self::Sockets => "sockets",
        })
    }
}

/// How to open a [`Udp`](super::Udp).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    /// The system calls that carry batches.
    pub backend: Backend,
    /// The bytes to ask for as each socket's send and receive buffer. The kernel may grant fewer.
    pub socket_buffer: usize,
    /// Whether to let the kernel cut up and join runs of packets (GSO and GRO).
    pub offload: bool,
    /// The batches that each channel holds while its socket is full. Further ones are dropped.
    pub queue_depth: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self { backend: Backend::Auto, socket_buffer: 4 << 20, offload: true, queue_depth: 256 }
    }
}

/// The state of a [`Udp`](super::Udp), for people to read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Details {
    /// The back end in use: never [`Backend::Auto`].
    pub backend: Backend,
    /// Why it is that one.
    pub reason: String,
    /// Whether the kernel cuts batches into packets. A driver that cannot is found out by the first batch.
    pub gso: bool,
    /// Whether the kernel may join arriving packets.
    pub gro: bool,
    /// Each socket's send buffer as the kernel reports it. Linux doubles the request, to allow for its overhead.
    pub send_buffer: usize,
    /// Each socket's receive buffer, likewise.
    pub receive_buffer: usize,
    /// The sockets now connected to busy peers: at most [`MAX_CONNECTED`](super::MAX_CONNECTED).
    pub connected: usize,
    /// The sends that the kernel refused, and the batches that overflowed [`Options::queue_depth`].
    pub dropped: u64,
}
