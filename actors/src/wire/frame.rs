//! What two Endpoints say to each other. A frame is a kind (1 byte), a flag (1), an element type (2), the length of its
//! body (4), as many 8-byte words as its kind has, and the body.

use std::ops::{Deref, Range};

use crate::Envelope;

/// One frame. A message's `id` is its place among the messages from its sender to its receiver.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant's summary explains its fields")]
pub enum Frame<'a> {
    /// A whole message. Between tasks its bytes may be attached instead.
    Eager { envelope: Envelope, element: u16, bytes: &'a [u8] },
    /// A message that waits at its sender, with its `first` bytes. A `starved` one would have been eager, given credit.
    /// On shared memory, `address` is where the kernel may copy it from, and a sender that `helps` may be asked
    /// to copy half; elsewhere both are ignored.
    Announce { envelope: Envelope, element: u16, len: u64, address: u64, starved: bool, helps: bool, first: &'a [u8] },
    /// A receive has matched: send `range`, to `address` if the kernel can. With `more`, another `Accept` will follow.
    Accept { id: u64, range: Range<u64>, address: u64, more: bool },
    /// The sender has put `range` straight into the receive buffer.
    Placed { id: u64, range: Range<u64> },
    /// Part of a large message, on a local medium.
    Fragment { id: u64, offset: u64, bytes: &'a [u8] },
    /// Answers one `Fragment`.
    Got,
    /// The sender wants an announced message back.
    Cancel { id: u64, context: u64 },
    /// An announced message will never be matched.
    Withdrawn { id: u64, why: Withdrawal },
    /// The sender may use this many more eager bytes, and announcements.
    Credit { bytes: u64, announcements: u64 },
    /// The sender is out of announcements, and its sends wait.
    Blocked,
    /// Names the next element type. Type 0 is bytes.
    Define { name: &'a str },
    /// Asks for a sign of life on a local medium, or gives one.
    Heartbeat { answer: bool },
    /// News of a rank that fell silent.
    Failed { rank: u32, cause: &'a str },
}

/// Why an announced message will never be matched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Withdrawal {
    /// Its sender asked.
    Cancelled,
    /// The receiver has finished with the communicator.
    Unwanted,
    /// It belongs to a collective, and this member has failed.
    MemberFailed(u32),
}

/// Bytes that are not a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed;

/// A frame's encoding, up to its body.
#[derive(Clone, Copy, Debug)]
pub struct Head {
    words: [[u8; 8]; Self::MAX / 8],
    count: usize,
}

impl Head {
    /// The longest head.
    pub const MAX: usize = 48;

    #[inline(always)]
    fn new<const N: usize>(kind: u8, flag: u8, element: u16, words: [u64; N], body: &[u8]) -> (Self, &[u8]) {
        let prefix = u64::from(kind) | u64::from(flag) << 8 | u64::from(element) << 16 | (body.len() as u64) << 32;
        let word = |index: usize| if index == 0 { prefix } else { words.get(index - 1).copied().unwrap_or(0) };
        let words = [word(0), word(1), word(2), word(3), word(4), word(5)].map(u64::to_le_bytes);
        (Self { words, count: 1 + N }, body)
    }

    /// Whether it is that of a [`Frame::Eager`].
    #[inline]
    pub(crate) fn is_eager(&self) -> bool {
        self.words[0][0] == 0
    }

    /// Writes the head at the start of `into`, and returns the rest.
    #[inline]
    pub(crate) fn write<'a>(&self, into: &'a mut [u8]) -> &'a mut [u8] {
        let (head, rest) = into.split_at_mut(self.len());
        // An eager message's head has a fixed length, which compiles to moves instead of a call.
        match <&mut [u8; 32]>::try_from(&mut *head) {
            Ok(head) => head.copy_from_slice(self.words[..4].as_flattened()),
            Err(_) => head.copy_from_slice(self),
        }
        rest
    }
}

impl Deref for Head {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.words[..self.count].as_flattened()
    }
}

/// The words in each kind of frame.
const WORDS: [usize; 13] = [3, 5, 4, 3, 2, 0, 2, 2, 2, 0, 0, 0, 1];

impl<'a> Frame<'a> {
    /// The longest body.
    pub const MAX_BODY: usize = 4 << 20;

    /// The frame's head and its body.
    #[inline(always)]
    pub fn encode(&self) -> (Head, &'a [u8]) {
        match *self {
            Self::Eager { envelope: Envelope { context, tag, stamp }, element, bytes } => {
                Head::new(0, 0, element, [context, tag, stamp], bytes)
            }
            Self::Announce { envelope, element, len, address, starved, helps, first } => {
                let Envelope { context, tag, stamp } = envelope;
                Head::new(
                    1,
                    u8::from(starved) | u8::from(helps) << 1,
                    element,
                    [context, tag, stamp, len, address],
                    first,
                )
            }
            Self::Accept { id, ref range, address, more } => {
                Head::new(2, more.into(), 0, [id, range.start, range.end, address], &[])
            }
            Self::Placed { id, ref range } => Head::new(3, 0, 0, [id, range.start, range.end], &[]),
            Self::Fragment { id, offset, bytes } => Head::new(4, 0, 0, [id, offset], bytes),
            Self::Got => Head::new(5, 0, 0, [], &[]),
            Self::Cancel { id, context } => Head::new(6, 0, 0, [id, context], &[]),
            Self::Withdrawn { id, why: Withdrawal::Cancelled } => Head::new(7, 0, 0, [id, 0], &[]),
            Self::Withdrawn { id, why: Withdrawal::Unwanted } => Head::new(7, 1, 0, [id, 0], &[]),
            Self::Withdrawn { id, why: Withdrawal::MemberFailed(rank) } => Head::new(7, 2, 0, [id, rank.into()], &[]),
            Self::Credit { bytes, announcements } => Head::new(8, 0, 0, [bytes, announcements], &[]),
            Self::Blocked => Head::new(9, 0, 0, [], &[]),
            Self::Define { name } => Head::new(10, 0, 0, [], name.as_bytes()),
            Self::Heartbeat { answer } => Head::new(11, answer.into(), 0, [], &[]),
            Self::Failed { rank, cause } => Head::new(12, 0, 0, [rank.into()], cause.as_bytes()),
        }
    }

    /// The head of a [`Frame::Fragment`] whose `len` bytes the caller appends.
    pub(crate) fn fragment_head(id: u64, offset: u64, len: u32) -> Head {
        let (mut head, _) = Frame::Fragment { id, offset, bytes: &[] }.encode();
        head.words[0][4..].copy_from_slice(&len.to_le_bytes());
        head
    }

    /// Takes the head of a [`Frame::Eager`] from the start of `input`, if one is there, and returns its envelope, its
    /// element type and the length of its body.
    pub fn parse_eager_head(input: &mut &[u8]) -> Option<(Envelope, u16, usize)> {
        let (&head, rest) = input.split_first_chunk::<32>()?;
        let mut bodiless = head;
        let len = u32::from_le_bytes(std::mem::take(&mut bodiless.as_chunks_mut().0[1])) as usize;
        let Ok(Some(Frame::Eager { envelope, element, .. })) = Frame::parse(&mut &bodiless[..]) else { return None };
        (len <= Self::MAX_BODY).then(|| *input = rest).map(|()| (envelope, element, len))
    }

    /// Takes a frame from the start of `input`, or returns `None` and takes nothing if it is not all there yet.
    #[inline(always)]
    pub fn parse(input: &mut &'a [u8]) -> Result<Option<Self>, Malformed> {
        let Some((&prefix, rest)) = input.split_first_chunk() else { return Ok(None) };
        let prefix = u64::from_le_bytes(prefix);
        let (kind, flag, element, len) = (prefix as u8, (prefix >> 8) as u8, (prefix >> 16) as u16, prefix >> 32);
        let &count = WORDS.get(usize::from(kind)).filter(|_| len <= Self::MAX_BODY as u64).ok_or(Malformed)?;
        let Some((words, rest)) = rest.split_at_checked(8 * count) else { return Ok(None) };
        let Some((body, rest)) = rest.split_at_checked(len as usize) else { return Ok(None) };

        let word = |index: usize| u64::from_le_bytes(words.as_chunks().0[index]);
        let envelope = || Envelope { context: word(0), tag: word(1), stamp: word(2) };
        let range = || Some(word(1)..word(2)).filter(|range| range.start <= range.end).ok_or(Malformed);
        let rank = |index| u32::try_from(word(index)).map_err(|_| Malformed);
        let text = || str::from_utf8(body).map_err(|_| Malformed);
        let frame = match (kind, flag) {
            (0, _) => Self::Eager { envelope: envelope(), element, bytes: body },
            (1, _) if len <= word(3) => {
                let (len, address, starved, helps) = (word(3), word(4), flag & 1 != 0, flag & 2 != 0);
                Self::Announce { envelope: envelope(), element, len, address, starved, helps, first: body }
            }
            (2, _) => Self::Accept { id: word(0), range: range()?, address: word(3), more: flag != 0 },
            (3, _) => Self::Placed { id: word(0), range: range()? },
            (4, _) => Self::Fragment { id: word(0), offset: word(1), bytes: body },
            (5, _) => Self::Got,
            (6, _) => Self::Cancel { id: word(0), context: word(1) },
            (7, 0) => Self::Withdrawn { id: word(0), why: Withdrawal::Cancelled },
            (7, 1) => Self::Withdrawn { id: word(0), why: Withdrawal::Unwanted },
            (7, 2) => Self::Withdrawn { id: word(0), why: Withdrawal::MemberFailed(rank(1)?) },
            (8, _) => Self::Credit { bytes: word(0), announcements: word(1) },
            (9, _) => Self::Blocked,
            (10, _) => Self::Define { name: text()? },
            (11, _) => Self::Heartbeat { answer: flag != 0 },
            (12, _) => Self::Failed { rank: rank(0)?, cause: text()? },
            _ => return Err(Malformed),
        };
        *input = rest;
        Ok(Some(frame))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_frame_survives_encoding_and_no_prefix_of_it_parses() {
        let envelope = Envelope { context: u64::MAX, tag: 1 << 63, stamp: 3 };
        let (id, range) = (1 << 40, 1 << 33..1 << 34);
        for frame in [
            Frame::Eager { envelope, element: 7, bytes: b"hello" },
            Frame::Announce {
                envelope,
                element: 1,
                len: 1 << 33,
                address: 9,
                starved: true,
                helps: false,
                first: b"he",
            },
            Frame::Accept { id, range: range.clone(), address: 5, more: true },
            Frame::Placed { id, range },
            Frame::Fragment { id, offset: 1 << 32, bytes: b"abc" },
            Frame::Got,
            Frame::Cancel { id, context: 4 },
            Frame::Withdrawn { id, why: Withdrawal::Cancelled },
            Frame::Withdrawn { id, why: Withdrawal::Unwanted },
            Frame::Withdrawn { id, why: Withdrawal::MemberFailed(3) },
            Frame::Credit { bytes: 1, announcements: 2 },
            Frame::Blocked,
            Frame::Define { name: "f64" },
            Frame::Heartbeat { answer: true },
            Frame::Failed { rank: 2, cause: "silent" },
        ] {
            let (head, body) = frame.encode();
            let bytes = [&head, body].concat();
            for len in 0..bytes.len() {
                assert_eq!(Frame::parse(&mut &bytes[..len]), Ok(None), "{frame:?}");
            }
            let eager = matches!(frame, Frame::Eager { .. }).then_some((envelope, 7, 5));
            assert_eq!(Frame::parse_eager_head(&mut &bytes[..bytes.len() - 1]), eager);
            let mut input = &bytes[..];
            assert_eq!((Frame::parse(&mut input), input.len()), (Ok(Some(frame)), 0));
        }
    }

    #[test]
    fn unknown_kinds_huge_bodies_and_backward_ranges_are_malformed() {
        assert_eq!(Frame::parse(&mut &[99, 0, 0, 0, 0, 0, 0, 0][..]), Err(Malformed));
        assert_eq!(Frame::parse(&mut &[0, 0, 0, 0, 255, 255, 255, 255][..]), Err(Malformed));
        let (head, _) = Frame::Placed { id: 0, range: Range { start: 2, end: 1 } }.encode();
        assert_eq!(Frame::parse(&mut &*head), Err(Malformed));
    }
}
