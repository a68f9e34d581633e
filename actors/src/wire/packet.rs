//! A datagram: a [`Header`], any number of [`Ack`]s, at most one [`Piece`], and a [seal](super::Seal).

use std::ops::Range;
use std::time::Duration;

use bytes::{Buf, BufMut};
use twinrail_transports::Channel;

use super::VERSION;

/// One direction of one channel of one path. Each lane numbers its packets from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaneId {
    /// The sender's rail.
    pub from: u8,
    /// The receiver's rail.
    pub to: u8,
    /// The channel.
    pub channel: Channel,
}

fn channel(bits: u8) -> Channel {
    Channel::ALL[usize::from(bits & 1)]
}

/// The start of every packet. It is never encrypted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// The job's random token.
    pub job: u64,
    /// The sender's rank.
    pub source: u32,
    /// The receiver's rank.
    pub destination: u32,
    /// Its lane.
    pub lane: LaneId,
    /// Its number on that lane.
    pub number: u64,
    /// It asks for an ack without delay, even if it carries nothing.
    pub urgent: bool,
    /// It asks for that ack on every path, because earlier ones did not get back.
    pub everywhere: bool,
    /// The rest is encrypted.
    pub encrypted: bool,
}

impl Header {
    /// Its encoded length.
    pub const LEN: usize = 28;

    /// Encodes it at the start of `packet`.
    #[inline]
    pub fn write(&self, packet: &mut [u8]) {
        let flags = self.lane.channel as u8
            | u8::from(self.urgent) << 1
            | u8::from(self.everywhere) << 2
            | u8::from(self.encrypted) << 3;
        let packet = &mut packet[..Self::LEN];
        packet[..4].copy_from_slice(&[VERSION, flags, self.lane.from, self.lane.to]);
        packet[4..12].copy_from_slice(&self.job.to_le_bytes());
        packet[12..16].copy_from_slice(&self.source.to_le_bytes());
        packet[16..20].copy_from_slice(&self.destination.to_le_bytes());
        packet[20..].copy_from_slice(&self.number.to_le_bytes());
    }

    /// The header of `packet`, unless it is too short or of another version.
    #[inline]
    pub fn parse(packet: &[u8]) -> Option<Self> {
        let (&[version, flags, from, to], mut rest) = packet.first_chunk::<{ Self::LEN }>()?.split_first_chunk()?;
        let header = Self {
            job: rest.get_u64_le(),
            source: rest.get_u32_le(),
            destination: rest.get_u32_le(),
            number: rest.get_u64_le(),
            lane: LaneId { from, to, channel: channel(flags) },
            urgent: flags & 2 != 0,
            everywhere: flags & 4 != 0,
            encrypted: flags & 8 != 0,
        };
        (version == VERSION && header.number < u64::MAX).then_some(header)
    }
}

const PADDING: u8 = 0;
const ACK: u8 = 1;
const STREAM: u8 = 2;
const FRAGMENT: u8 = 3;

/// Which packets of one lane have arrived. It may travel on any path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ack<'a> {
    /// The lane that it answers.
    pub lane: LaneId,
    /// One more than the highest number that arrived.
    pub end: u64,
    /// How long the receiver held the ack back.
    pub delay: Duration,
    /// The sender's share of the receiver's socket buffer, in bytes.
    pub window: u32,
    /// Runs of numbers, each as its distance back from `end` and its length.
    runs: &'a [[u8; 8]],
}

impl<'a> Ack<'a> {
    /// The encoded length of an ack with `runs` runs.
    pub const fn len(runs: usize) -> usize {
        21 + 8 * runs
    }

    /// Appends an ack of `runs`, which ascend and number from 1 to 255.
    pub fn write(into: &mut impl BufMut, lane: LaneId, runs: &[Range<u64>], delay: Duration, window: u32) {
        let end = runs[runs.len() - 1].end;
        let short = |number: u64| u32::try_from(number).unwrap_or(u32::MAX);
        let runs = &runs[runs.partition_point(|run| end - run.end > u32::MAX.into())..];
        into.put_slice(&[ACK, lane.from, lane.to, lane.channel as u8, runs.len() as u8]);
        into.put_u64_le(end);
        into.put_u32_le(short(delay.as_micros() as u64));
        into.put_u32_le(window);
        for run in runs {
            into.put_u64_le((end - run.end) | u64::from(short(run.end - run.start)) << 32);
        }
    }

    #[inline]
    fn parse(input: &mut &'a [u8]) -> Option<Self> {
        let (fixed, rest) = input.split_first_chunk::<{ Ack::len(0) }>()?;
        let (&[ACK, from, to, bits, count], mut fixed) = fixed.split_first_chunk()? else { return None };
        let (runs, rest) = rest.split_at_checked(8 * usize::from(count))?;
        *input = rest;
        Some(Self {
            lane: LaneId { from, to, channel: channel(bits) },
            end: fixed.get_u64_le(),
            delay: Duration::from_micros(fixed.get_u32_le().into()),
            window: fixed.get_u32_le(),
            runs: runs.as_chunks().0,
        })
    }

    /// The numbers that arrived.
    #[inline]
    pub fn runs(&self) -> impl Iterator<Item = Range<u64>> {
        self.runs.iter().map(|&run| {
            let run = u64::from_le_bytes(run);
            let end = self.end.saturating_sub(run & u64::from(u32::MAX));
            end.saturating_sub(run >> 32)..end
        })
    }
}

/// Bytes of the frame stream, or of one large message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece<'a> {
    /// The large message's id; `None` for the stream.
    pub transfer: Option<u64>,
    /// Where the bytes belong. Adding their length does not overflow.
    pub offset: u64,
    /// The bytes.
    pub bytes: &'a [u8],
}

impl<'a> Piece<'a> {
    /// The bytes that precede a piece's own.
    pub const fn overhead(of_transfer: bool) -> usize {
        if of_transfer { 19 } else { 11 }
    }

    /// Encodes a piece that fills `into`, and returns the room for its bytes.
    #[inline]
    pub fn write(into: &mut [u8], transfer: Option<u64>, offset: u64) -> &mut [u8] {
        let (head, bytes) = into.split_at_mut(Self::overhead(transfer.is_some()));
        head[0] = if transfer.is_some() { FRAGMENT } else { STREAM };
        head[1..3].copy_from_slice(&(bytes.len() as u16).to_le_bytes());
        head[3..11].copy_from_slice(&offset.to_le_bytes());
        if let Some(id) = transfer {
            head[11..].copy_from_slice(&id.to_le_bytes());
        }
        bytes
    }

    #[inline]
    fn parse(mut input: &'a [u8]) -> Option<Self> {
        let (kind, len, offset) =
            (input.try_get_u8().ok()?, input.try_get_u16_le().ok()?, input.try_get_u64_le().ok()?);
        let transfer = match kind {
            STREAM => None,
            FRAGMENT => Some(input.try_get_u64_le().ok()?),
            _ => return None,
        };
        offset.checked_add(len.into())?;
        (input.len() == usize::from(len)).then_some(Self { transfer, offset, bytes: input })
    }

    /// Where the bytes belong.
    #[inline]
    pub fn range(&self) -> Range<u64> {
        self.offset..self.offset + self.bytes.len() as u64
    }
}

/// A packet whose every length has been checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Packet<'a> {
    /// Its header.
    pub header: Header,
    acks: &'a [u8],
    /// What it carries. An MTU probe carries zeros instead.
    pub piece: Option<Piece<'a>>,
}

impl<'a> Packet<'a> {
    /// Parses an opened packet, without its seal.
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let header = Header::parse(bytes)?;
        let body = &bytes[Header::LEN..];
        let mut rest = body;
        while rest.first() == Some(&ACK) {
            Ack::parse(&mut rest)?;
        }
        let piece = if matches!(rest.first(), None | Some(&PADDING)) { None } else { Some(Piece::parse(rest)?) };
        Some(Self { header, acks: &body[..body.len() - rest.len()], piece })
    }

    /// The acks that ride on it.
    #[inline]
    pub fn acks(&self) -> impl Iterator<Item = Ack<'a>> + use<'a> {
        let mut rest = self.acks;
        std::iter::from_fn(move || Ack::parse(&mut rest))
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub const HEADER: Header = Header {
        job: 0xfeed_0000_0000_beef,
        source: 3,
        destination: 70_000,
        lane: LaneId { from: 1, to: 2, channel: Channel::Data },
        number: 1 << 40,
        urgent: true,
        everywhere: false,
        encrypted: false,
    };

    fn sample() -> Vec<u8> {
        let mut bytes = vec![0; Header::LEN];
        HEADER.write(&mut bytes);
        let runs = [0..1, (1 << 33) - 9..(1 << 33) - 4, 1 << 33..(1 << 33) + 2];
        Ack::write(&mut bytes, HEADER.lane, &runs, Duration::from_micros(50), 4096);
        let start = bytes.len();
        bytes.resize(start + Piece::overhead(true) + 3, 0);
        Piece::write(&mut bytes[start..], Some(9), 1 << 32).copy_from_slice(b"abc");
        bytes
    }

    #[test]
    fn numbers_past_32_bits_survive_encoding() {
        let bytes = sample();
        let packet = Packet::parse(&bytes).unwrap();
        assert_eq!(packet.header, HEADER);
        assert_eq!(packet.piece, Some(Piece { transfer: Some(9), offset: 1 << 32, bytes: b"abc" }));
        let [ack] = packet.acks().collect::<Vec<_>>()[..] else { panic!("one ack") };
        assert_eq!((ack.lane, ack.delay.as_micros(), ack.window), (HEADER.lane, 50, 4096));
        assert_eq!(ack.runs().collect::<Vec<_>>(), [(1 << 33) - 9..(1 << 33) - 4, 1 << 33..(1 << 33) + 2]);
    }

    #[test]
    fn a_truncated_packet_never_yields_a_piece() {
        let bytes = sample();
        assert!((0..bytes.len()).all(|len| Packet::parse(&bytes[..len]).is_none_or(|packet| packet.piece.is_none())));
    }

    #[test]
    fn an_offset_that_overflows_is_refused() {
        let mut bytes = vec![0; Header::LEN + Piece::overhead(false) + 2];
        HEADER.write(&mut bytes);
        Piece::write(&mut bytes[Header::LEN..], None, u64::MAX - 1);
        assert_eq!(Packet::parse(&bytes), None);
    }
}
