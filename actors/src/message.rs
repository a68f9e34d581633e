//! How a program's sends and receives are described to the actors.

use std::any::type_name;
use std::mem;
use std::sync::Arc;

use twinrail_transports::memory::{Block, Data};

/// A tag is 64 bits. Programs use the lowest 32; only those match the wildcard.
pub mod tags {
    /// Marks the messages of collectives. Once a member has failed, large ones are refused so that no sender waits on.
    pub const COLLECTIVE: u64 = 1 << 63;
    /// Marks the runtime's messages that must still flow once a member has failed.
    pub const RECOVERY: u64 = 1 << 62;

    /// Whether a program chose this tag.
    pub const fn is_user(tag: u64) -> bool {
        tag <= u32::MAX as u64
    }
}

/// The type of a message's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Element {
    /// What sender and receiver must agree on.
    pub name: &'static str,
    /// Bytes in one element.
    pub size: u32,
    /// Its alignment.
    pub align: u32,
}

impl Element {
    /// Matches every type, in both directions.
    pub const BYTES: Self = Self { name: "u8", size: 1, align: 1 };

    /// The element type `T`.
    #[inline]
    pub fn of<T>() -> Self {
        const { assert!(size_of::<T>() != 0, "a zero-sized type cannot be an element; send an empty `Vec<u8>`") };
        Self { name: type_name::<T>(), size: size_of::<T>() as u32, align: align_of::<T>() as u32 }
    }

    #[inline]
    pub(crate) fn accepts(&self, sent: &str) -> bool {
        self.name == Self::BYTES.name || sent == Self::BYTES.name || self.name == sent
    }
}

/// What a message says about itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Envelope {
    /// Its communicator.
    pub context: u64,
    /// See [`tags`].
    pub tag: u64,
    /// Carried to the receiver and not matched. A collective describes its call here.
    pub stamp: u64,
}

/// The bytes to send, and who owns them meanwhile.
#[derive(Debug)]
pub enum Payload<'a> {
    /// Copied before the call returns.
    Borrowed(&'a [u8]),
    /// Given back when the send completes.
    Lent(Data),
    /// Given back, unless it moves to a receiver in this process.
    Given(Block),
    /// Read by several sends at once, and given back.
    Shared(Arc<Data>),
}

impl Payload<'_> {
    /// The message's length in bytes.
    #[inline]
    #[expect(clippy::len_without_is_empty, reason = "nothing treats an empty message apart")]
    pub fn len(&self) -> usize {
        match self {
            Self::Borrowed(bytes) => bytes.len(),
            Self::Lent(data) => data.len(),
            Self::Given(block) => block.len(),
            Self::Shared(data) => data.len(),
        }
    }

    #[inline]
    pub(crate) fn contiguous(&self) -> Option<&[u8]> {
        match self {
            Self::Borrowed(bytes) => Some(bytes),
            Self::Lent(data) => data.contiguous(),
            Self::Given(block) => Some(block),
            Self::Shared(data) => data.contiguous(),
        }
    }

    /// Fills `into` with the first bytes.
    pub(crate) fn read(&self, into: &mut [u8]) {
        match self {
            Self::Borrowed(bytes) => into.copy_from_slice(&bytes[..into.len()]),
            Self::Given(block) => into.copy_from_slice(&block[..into.len()]),
            Self::Lent(data) => data.read(0, into),
            Self::Shared(data) => data.read(0, into),
        }
    }

    /// What the sender gets back once the bytes are copied out.
    #[inline]
    pub fn into_returned(self) -> Option<Payload<'static>> {
        (!matches!(self, Self::Borrowed(_))).then(|| self.into_owned())
    }

    #[inline]
    pub(crate) fn into_owned(self) -> Payload<'static> {
        match self {
            Self::Borrowed(bytes) => Payload::Given(Block::copy_of(bytes, 1)),
            Self::Lent(data) => Payload::Lent(data),
            Self::Given(block) => Payload::Given(block),
            Self::Shared(data) => Payload::Shared(data),
        }
    }

    pub(crate) fn into_shared(self) -> Arc<Data> {
        match self {
            Self::Borrowed(bytes) => Arc::new(Block::copy_of(bytes, 1).into()),
            Self::Lent(data) => Arc::new(data),
            Self::Given(block) => Arc::new(block.into()),
            Self::Shared(data) => data,
        }
    }

    /// The block that was sent, unless it was borrowed or is still shared.
    #[inline]
    pub fn into_block(self) -> Option<Block> {
        match self {
            Self::Borrowed(_) => None,
            Self::Lent(data) => Some(data.into_block()),
            Self::Given(block) => Some(block),
            Self::Shared(data) => Arc::into_inner(data).map(Data::into_block),
        }
    }
}

/// A send.
#[derive(Debug)]
pub struct Send<'a> {
    /// Where it matches.
    pub envelope: Envelope,
    /// The name of its element type.
    pub element: &'static str,
    /// Its bytes.
    pub payload: Payload<'a>,
    /// Whether it completes only once a receive has matched it.
    pub synchronous: bool,
    /// Whether it leaves at once even in the middle of a burst.
    pub urgent: bool,
}

impl<'a> Send<'a> {
    /// Moves the send out, and leaves it empty.
    #[inline]
    pub(crate) fn take(&mut self) -> Send<'a> {
        Send { payload: mem::replace(&mut self.payload, Payload::Borrowed(&[])), ..*self }
    }

    pub(crate) fn into_owned(self) -> Send<'static> {
        let Self { envelope, element, payload, synchronous, urgent } = self;
        Send { envelope, element, payload: payload.into_owned(), synchronous, urgent }
    }
}

/// Which messages a receive takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Selector {
    /// The earliest message that fits; `None` is the wildcard.
    Matching {
        /// The sender's rank in the world.
        source: Option<u32>,
        /// Its tag.
        tag: Option<u64>,
    },
    /// The message that a [`Target::Claim`] set aside.
    Claimed(usize),
}

/// What a receive does with its message.
#[derive(Debug)]
pub enum Target {
    /// Stores it in a new block of its length.
    New,
    /// Stores it here, or fails if it is too long.
    Into(Data),
    /// Stores here as much of it as fits, and discards the rest.
    Truncate(Data),
    /// Describes it and leaves it queued.
    Peek,
    /// Describes it and sets it aside for a [`Selector::Claimed`].
    Claim,
}

/// A receive or a probe.
#[derive(Debug)]
pub struct Receive {
    /// Which messages it takes.
    pub selector: Selector,
    /// The element type that it expects.
    pub element: Element,
    /// What it does with the message.
    pub target: Target,
    /// It fails once more members of the communicator than this have failed, or its own source has.
    pub tolerates: u32,
}

impl Receive {
    /// What a request that is no receive holds.
    pub(crate) const NONE: Self =
        Self { selector: Selector::Claimed(0), element: Element::BYTES, target: Target::New, tolerates: 0 };

    /// Moves the receive out, and leaves it without a buffer.
    #[inline]
    pub(crate) fn take(&mut self) -> Self {
        Self { target: mem::replace(&mut self.target, Target::New), ..*self }
    }
}

/// A message, without its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Summary {
    /// The sender's rank in the world.
    pub source: u32,
    /// Its tag.
    pub tag: u64,
    /// See [`Envelope::stamp`].
    pub stamp: u64,
    /// Its length in bytes, as sent.
    pub len: usize,
    /// The name of its element type.
    pub element: &'static str,
    /// Its place among the messages from that sender to this rank.
    pub number: u64,
    /// Its place among all messages that reached this rank.
    pub arrival: u64,
}
