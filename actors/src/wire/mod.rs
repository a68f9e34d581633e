//! The wire format, in two layers. All numbers are little-endian.
//!
//! [`Frame`]s are what two Endpoints say to each other, reliably and in order. A local medium carries them as they are.
//! On a network they form a byte stream, whose pieces travel in numbered, [sealed](Seal) [`Packet`]s beside acks and
//! the fragments of large messages.

mod cut;
mod frame;
mod packet;
mod seal;

pub(crate) use cut::{Cut, bits, first_bits, low_bits, spread};
pub use frame::{Frame, Head, Malformed, Withdrawal};
pub use packet::{Ack, Header, LaneId, Packet, Piece};
pub use seal::Seal;

/// Ranks with different versions cannot talk.
pub const VERSION: u8 = 2;
