//! What arrives from the network and from shared memory.

use std::time::Duration;

use twinrail_actors::Envelope;
use twinrail_actors::wire::{Ack, Frame, Header, LaneId, Packet, Piece, Seal};
use twinrail_transports::Channel;

use crate::Target;

pub const HEADER: Target = Target {
    name: "header",
    run: |input| {
        if let Some(header) = Header::parse(input) {
            let mut bytes = [0; Header::LEN];
            header.write(&mut bytes);
            assert_eq!(Header::parse(&bytes), Some(header));
        }
    },
    seeds: packets,
};

pub const PACKET: Target = Target {
    name: "packet",
    run: |input| {
        let Some(packet) = Packet::parse(input) else { return };
        let mut length = Header::LEN;
        for ack in packet.acks() {
            assert!(ack.runs().all(|run| run.start <= run.end && run.end <= ack.end));
            length += Ack::len(ack.runs().count());
        }
        if let Some(piece) = packet.piece {
            assert_eq!(piece.range().end - piece.offset, piece.bytes.len() as u64);
            assert_eq!(length + Piece::overhead(piece.transfer.is_some()) + piece.bytes.len(), input.len());
        }
    },
    seeds: packets,
};

/// Opens the input as it is. Then seals it, and checks that it opens only while no bit is changed.
pub const SEAL: Target = Target {
    name: "seal",
    run: |input| {
        let seal = Seal::new([7; 16], true);
        let opens = |packet: &mut [u8]| Header::parse(packet).is_some_and(|header| seal.open(&header, packet));
        opens(&mut input.to_vec());
        let Some(header) = Header::parse(input) else { return };
        let mut packet = [input, &vec![0; Seal::len(header.encrypted)]].concat();
        seal.close(&header, &mut packet);
        let (mut damaged, bit) = (packet.clone(), header.job as usize % (8 * packet.len()));
        damaged[bit / 8] ^= 1 << (bit % 8);
        // Damage to this flag has the tag read as a checksum, which matches once in 2^32 tries.
        let same_kind = Header::parse(&damaged).is_none_or(|read| read.encrypted == header.encrypted);
        assert!(!(opens(&mut damaged) && same_kind), "bit {bit} can change unnoticed");
        assert!(opens(&mut packet) && packet.starts_with(input));
    },
    seeds: packets,
};

pub const FRAME: Target = Target {
    name: "frame",
    run: |mut input| {
        loop {
            let (before, begun) = (input.len(), Frame::parse_eager_head(&mut &*input));
            let Ok(Some(frame)) = Frame::parse(&mut input) else {
                assert!(begun.is_none_or(|(.., len)| len <= Frame::MAX_BODY && 32 + len > before));
                return assert_eq!(input.len(), before);
            };
            match frame {
                Frame::Eager { envelope, element, bytes } => assert_eq!(begun, Some((envelope, element, bytes.len()))),
                _ => assert_eq!(begun, None),
            }
            let (head, body) = frame.encode();
            assert!(head.len() + body.len() <= before - input.len());
            assert_eq!(Frame::parse(&mut &[&head, body].concat()[..]), Ok(Some(frame)));
        }
    },
    seeds: || {
        let envelope = Envelope { context: 1, tag: 2, stamp: 3 };
        let frames = [
            Frame::Eager { envelope, element: 1, bytes: b"hello" },
            Frame::Announce {
                envelope,
                element: 0,
                len: 1 << 33,
                address: 0,
                starved: true,
                helps: true,
                first: b"he",
            },
            Frame::Accept { id: 1, range: 2..9, address: 0, more: false },
            Frame::Failed { rank: 2, cause: "silent" },
        ];
        frames.iter().map(Frame::encode).map(|(head, body)| [&head, body].concat()).collect()
    },
};

fn packets() -> Vec<Vec<u8>> {
    let lane = LaneId { from: 0, to: 1, channel: Channel::Data };
    let packet = |(encrypted, transfer): (bool, Option<u64>)| {
        let mut bytes = vec![0; Header::LEN];
        Header { job: 9, source: 1, destination: 2, lane, number: 3, urgent: true, everywhere: false, encrypted }
            .write(&mut bytes);
        Ack::write(&mut bytes, lane, &[0..2, 5..9], Duration::from_micros(50), 4096);
        let start = bytes.len();
        bytes.resize(start + Piece::overhead(transfer.is_some()) + 3, 0);
        Piece::write(&mut bytes[start..], transfer, 64).copy_from_slice(b"abc");
        bytes
    };
    [(false, None), (true, Some(4))].map(packet).into()
}
