//! The Transport on a network: it seals the packets that leave, and lets in only those that verify.

use std::borrow::Cow;
use std::mem;
use std::time::Duration;

use actix::Handler;
use rustc_hash::FxHashSet;
use twinrail_transports::{Address, Batch, Channel, Profile};

use super::{Fragments, Route, Transport};
use crate::node::letter;
use crate::observer::MarkKind;
use crate::stats::RailStats;
use crate::wire::{Cut, Header, Piece, Seal, bits};
use crate::{Node, Time, endpoint};

/// The most bytes of a later fragment that are asked for ahead. The processor finds the rest of a longer one itself.
const PREFETCHED: u32 = 2048;
/// A sender counts as active for one or two of these after its last bulk packet.
const EPOCH: Duration = Duration::from_millis(10);

/// Checks arriving packets, and shares the socket buffer among their senders.
pub(super) struct Gate {
    pub rail: u8,
    seal: Seal,
    capacity: usize,
    senders: FxHashSet<u32>,
    senders_last_epoch: usize,
    epoch_end: Time,
}

impl Gate {
    pub fn new(profile: &Profile, node: &Node) -> Self {
        Self {
            rail: node.peers.nics.len() as u8,
            seal: Seal::new(node.identity.key, node.settings.checksums),
            capacity: profile.receive_capacity,
            senders: FxHashSet::default(),
            senders_last_epoch: 0,
            epoch_end: Time::default(),
        }
    }

    /// Verifies each packet, and hands every unbroken run of good ones to its sender's Endpoint.
    pub fn admit(&mut self, mut bytes: &mut [u8], segment: usize, stats: &mut RailStats, node: &mut Node) {
        stats.bytes_received += bytes.len() as u64;
        let mut run: Option<(Header, usize)> = None;
        loop {
            let start = run.map_or(0, |(_, len)| len);
            let end = bytes.len().min(start + segment);
            let header = if start < end { self.verify(&mut bytes[start..end], stats, node) } else { None };
            match (&mut run, header) {
                (Some((first, len)), Some(header)) if first.source == header.source => *len = end,
                _ => {
                    if let Some((first, len)) = run {
                        self.deliver(&first, &bytes[..len], segment, node);
                    }
                    if start == end {
                        return;
                    }
                    run = header.map(|header| (header, end - start));
                    bytes = &mut mem::take(&mut bytes)[if run.is_some() { start } else { end }..];
                }
            }
        }
    }

    #[inline]
    fn verify(&self, packet: &mut [u8], stats: &mut RailStats, node: &Node) -> Option<Header> {
        stats.packets_received += 1;
        let us = &node.identity;
        let ours = |header: &Header| {
            (header.job, header.destination, header.lane.to) == (us.job, us.rank, self.rail)
                && header.source < us.size
                && packet.len() >= Header::LEN + Seal::len(header.encrypted)
        };
        let Some(header) = Header::parse(packet).filter(ours) else {
            stats.foreign += 1;
            return None;
        };
        if !self.seal.open(&header, packet) {
            stats.crc_failures += 1;
            node.mark(MarkKind::CrcFailure.on(&stats.name, None), format_args!("a damaged packet was dropped"));
            return None;
        }
        Some(header)
    }

    fn deliver(&mut self, first: &Header, bytes: &[u8], segment: usize, node: &mut Node) {
        if first.lane.channel == Channel::Data {
            let now = node.now();
            if now >= self.epoch_end {
                self.senders_last_epoch = if now < self.epoch_end + EPOCH { self.senders.len() } else { 0 };
                self.senders.clear();
                self.epoch_end = now + EPOCH;
            }
            self.senders.insert(first.source);
        }
        let senders = self.senders.len().max(self.senders_last_epoch).max(1);
        let share = (self.capacity / senders).min(node.settings.receive_window) as u32;
        let endpoint = node.endpoint(first.source);
        node.tell(endpoint, endpoint::Datagrams { bytes: Cow::Borrowed(bytes), segment, share });
    }
}

/// What follows the acks in an Endpoint's own packets.
pub(crate) enum Filling<'a> {
    /// One packet, padded with zeros to at least this length.
    Padding(usize),
    /// Bytes of the frame stream, cut into one packet or more.
    Stream(Cut, Cow<'a, [u8]>),
}

/// Packets from an Endpoint.
pub(crate) struct Packets<'a> {
    pub route: Route,
    /// Encoded acks, for the first packet.
    pub acks: Cow<'a, [u8]>,
    pub filling: Filling<'a>,
}
letter!(Packets<'_>, owned: |Packets { route, acks, filling }| {
    let filling = match filling {
        Filling::Padding(len) => Filling::Padding(len),
        Filling::Stream(cut, bytes) => Filling::Stream(cut, bytes.into_owned().into()),
    };
    Packets { route, acks: acks.into_owned().into(), filling }
});

impl Handler<Packets<'_>> for Transport {
    type Result = ();

    fn handle(&mut self, Packets { route, acks, filling }: Packets<'_>, node: &mut Node) {
        let Some(header) = route.header else { return };
        let wrapping = Header::LEN + Seal::len(header.encrypted);
        match filling {
            Filling::Padding(len) => {
                let len = len.max(wrapping + acks.len());
                self.send_sealed(&route.address, header, (1, len, len), node, |body| {
                    let (start, padding) = body.split_at_mut(acks.len());
                    start.copy_from_slice(&acks);
                    padding.fill(0);
                });
            }
            Filling::Stream(cut, bytes) => {
                let (count, overhead) = (cut.count(), wrapping + Piece::overhead(false));
                let len = count as usize * overhead + acks.len() + bytes.len();
                let (mut acks, mut offset) = (&*acks, 0);
                self.send_sealed(&route.address, header, (count, overhead + cut.piece as usize, len), node, |body| {
                    let (start, rest) = body.split_at_mut(acks.len());
                    start.copy_from_slice(mem::take(&mut acks));
                    let room = Piece::write(rest, None, cut.start + offset as u64);
                    room.copy_from_slice(&bytes[offset..][..room.len()]);
                    offset += room.len();
                });
            }
        }
    }
}

impl Transport {
    pub(super) fn send_fragment_packets(&mut self, fragments: &Fragments, header: Header, node: &mut Node) {
        let Fragments { flow, route, ref data, cut, mask, .. } = *fragments;
        let overhead = Header::LEN + Seal::len(header.encrypted) + Piece::overhead(true);
        let (count, segment) = (mask.count_ones(), overhead + cut.piece as usize);
        let len = (count as usize - 1) * segment + overhead + cut.last_len(mask);
        let mut offsets = bits(mask).map(|index| cut.range(index).start);
        self.send_sealed(&route.address, header, (count, segment, len), node, |body| {
            let offset = offsets.next().expect("one fragment for each packet");
            data.read(offset as usize, Piece::write(body, Some(flow.number), offset));
            // Memory then works while a packet is sealed.
            data.prefetch(offset as usize + 2 * cut.piece as usize, cut.piece.min(PREFETCHED) as usize);
        });
    }

    /// Sends `count` packets of `segment` bytes, `len` in all, whose bodies `write` fills in turn.
    #[inline]
    fn send_sealed(
        &mut self,
        to: &Address,
        mut header: Header,
        (count, segment, len): (u32, usize, usize),
        node: &mut Node,
        mut write: impl FnMut(&mut [u8]),
    ) {
        let (segment, seal) = (segment.min(len), self.gate.seal.clone());
        let batch = Batch { to, channel: header.lane.channel, len, segment, attachment: None };
        let close = |(header, packet): (Header, &mut [u8])| seal.close(&header, packet);
        let mut fill = |room: &mut [u8]| {
            // Each is sealed after the next is written, because reading what has only just been stored stalls.
            let mut unsealed = None;
            for packet in room.chunks_mut(segment) {
                header.write(packet);
                let end = packet.len() - Seal::len(header.encrypted);
                write(&mut packet[Header::LEN..end]);
                unsealed.replace((header, packet)).into_iter().for_each(close);
                header.number += 1;
            }
            unsealed.into_iter().for_each(close);
        };
        self.send(batch, count, &mut fill, node);
    }
}
