//! The Transport on a local medium: frames travel as they are, and the kernel may copy large messages directly.

use std::borrow::Borrow;
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use actix::{Handler, Message};
use twinrail_transports::memory::Data;
use twinrail_transports::{Address, Batch, Channel};

use super::{Fragments, Transport};
use crate::node::{Flow, letter};
use crate::stats::RailStats;
use crate::wire::{Frame, Head, bits};
use crate::{Node, endpoint};

/// A longer eager message leaves in pieces, so that its receiver copies one out while its sender copies the next in.
const LONGEST_WHOLE: usize = 16 << 10;
/// From this length on, half a copy saves more than the extra frame and system call cost.
const SHARE_FROM: u64 = 64 << 10;

#[inline(always)]
pub(super) fn deliver(from: u32, bytes: &[u8], attachment: Option<Arc<Data>>, stats: &mut RailStats, node: &mut Node) {
    stats.packets_received += 1;
    stats.bytes_received += bytes.len() as u64;
    if from < node.identity.size {
        let endpoint = node.endpoint(from);
        node.tell(endpoint, endpoint::Frames { bytes, attachment });
    } else {
        stats.foreign += 1;
    }
}

#[cold]
pub(super) fn hang_up(from: u32, node: &mut Node) {
    if from < node.identity.size {
        let endpoint = node.endpoint(from);
        node.tell(endpoint, endpoint::Hangup);
    }
}

/// One frame for a local peer: its head and its body.
pub(crate) struct Record<H, B> {
    pub to: u32,
    pub flow: Option<Flow>,
    pub head: H,
    pub body: B,
    pub attachment: Option<Arc<Data>>,
}
letter!(for Record: Record<Head, Vec<u8>> => Self, owned: |record| record);
letter!(
    for Record: Record<&Head, &[u8]> => Record<Head, Vec<u8>>,
    owned: |Record { to, flow, head, body, attachment }| Record { to, flow, head: *head, body: body.to_vec(), attachment },
    flow: |record, _| record.flow
);

impl<H: Borrow<Head>, B: AsRef<[u8]>> Handler<Record<H, B>> for Transport
where
    Record<H, B>: Message<Result = ()>,
{
    type Result = ();

    #[inline(always)]
    fn handle(&mut self, Record { to, head, body, attachment, .. }: Record<H, B>, node: &mut Node) {
        let (head, body) = (head.borrow(), body.as_ref());
        if body.len() > LONGEST_WHOLE && head.is_eager() {
            return self.send_in_pieces(to, head, body, node);
        }
        let len = head.len() + body.len();
        let batch = Batch { to: &Address::Rank(to), channel: Channel::Priority, len, segment: len, attachment };
        self.send(batch, 1, &mut |room| head.write(room).copy_from_slice(body), node);
    }
}

/// Copy the first `len` bytes of a matched message from its sender's memory.
pub(crate) struct Fetch {
    pub flow: Flow,
    pub address: u64,
    pub target: Data,
    pub len: u64,
    /// Whether the sender may be asked to copy half.
    pub may_share: bool,
}
letter!(Fetch, flow: |fetch, _| Some(fetch.flow));

impl Handler<Fetch> for Transport {
    type Result = ();

    fn handle(&mut self, Fetch { flow, address, mut target, len, may_share }: Fetch, node: &mut Node) {
        let (mut ours, mut copied) = (len, false);
        if let Some(bytes) = target.contiguous_mut() {
            if may_share && len >= SHARE_FROM && self.medium.is_waiting(flow.source) {
                ours = (len / 2).next_multiple_of(64);
                let address = bytes.as_mut_ptr().expose_provenance() as u64;
                let (head, _) = Frame::Accept { id: flow.number, range: ours..len, address, more: true }.encode();
                self.handle(Record { to: flow.source, flow: None, head, body: Vec::new(), attachment: None }, node);
                self.flush(node);
            }
            copied = self.medium.get(flow.source, address, &mut bytes[..ours as usize]);
        }
        node.time_has_passed();
        let endpoint = node.endpoint(flow.source);
        node.tell(endpoint, endpoint::Fetched { flow, target, range: 0..ours, copied, shared: ours < len });
    }
}

/// Copy part of a matched message into its receiver's buffer, which starts at `address`.
pub(crate) struct Put {
    pub flow: Flow,
    pub address: u64,
    pub data: Arc<Data>,
    pub range: Range<u64>,
}
letter!(Put, flow: |put, _| Some(put.flow));

impl Handler<Put> for Transport {
    type Result = ();

    fn handle(&mut self, Put { flow, address, data, range }: Put, node: &mut Node) {
        // Answers to earlier frames must not wait behind a long copy.
        self.flush(node);
        let part = data.contiguous().map(|bytes| &bytes[range.start as usize..range.end as usize]);
        let copied =
            part.is_some_and(|part| self.medium.put(flow.destination, address.wrapping_add(range.start), part));
        drop(data);
        node.time_has_passed();
        let endpoint = node.endpoint(flow.destination);
        node.tell(endpoint, endpoint::PutDone { flow, range, copied });
    }
}

/// A local peer has failed, so nothing that waits for room in its ring is worth waiting for.
pub(crate) struct Forsake(pub u32);
letter!(Forsake);

impl Handler<Forsake> for Transport {
    type Result = ();

    fn handle(&mut self, Forsake(rank): Forsake, node: &mut Node) {
        self.medium.forsake(rank);
        node.flush_transport(self.id);
    }
}

impl Transport {
    #[inline(never)]
    fn send_in_pieces(&mut self, to: u32, head: &[u8], body: &[u8], node: &mut Node) {
        let (mut head, pieces) = (head, body.len().div_ceil(LONGEST_WHOLE));
        for piece in body.chunks(body.len().div_ceil(pieces).next_multiple_of(64)) {
            let len = head.len() + piece.len();
            let batch =
                Batch { to: &Address::Rank(to), channel: Channel::Priority, len, segment: len, attachment: None };
            let mut fill = |room: &mut [u8]| {
                let (start, rest) = room.split_at_mut(head.len());
                start.copy_from_slice(mem::take(&mut head));
                rest.copy_from_slice(piece);
            };
            self.send(batch, 1, &mut fill, node);
        }
    }

    pub(super) fn send_fragment_records(&mut self, fragments: &Fragments, node: &mut Node) {
        for range in bits(fragments.mask).map(|index| fragments.cut.range(index)) {
            let head = Frame::fragment_head(fragments.flow.number, range.start, (range.end - range.start) as u32);
            let len = head.len() + (range.end - range.start) as usize;
            let batch =
                Batch { to: &fragments.route.address, channel: Channel::Data, len, segment: len, attachment: None };
            self.send(batch, 1, &mut |room| fragments.data.read(range.start as usize, head.write(room)), node);
        }
    }
}
