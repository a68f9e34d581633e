//! What leaves, and on which path: frames first, then acks that found nothing to ride on, probes, and bulk.

use std::borrow::Cow;
use std::time::Duration;

use twinrail_transports::Channel;

use super::lane::{Flight, Load};
use super::path::Path;
use super::receipts::LONGEST_ACK;
use super::{Network, PathId};
use crate::endpoint::Offer;
use crate::transport::{Filling, Packets};
use crate::wire::Cut;
use crate::{Node, Time, supervisor};

/// Sends that follow each other this closely, with no wait between them, are a burst.
const BURST_GAP: Duration = Duration::from_micros(20);
/// A burst leaves once it has this many bytes.
const BURST_BYTES: u64 = 32 << 10;
/// Frames up to this length take the priority channel.
const TINY: u64 = 1200;
/// Acks ride along only while they leave the shortest packet room for some data.
const ACK_ROOM: usize = 440;

impl Network {
    /// A message has been pushed: sends it now if it is alone, or holds it for more to share its packet.
    #[inline]
    pub fn pace(&mut self, urgent: bool, node: &mut Node) {
        let mut leaves = urgent || self.outflow.unsent() >= BURST_BYTES;
        if !self.holding {
            let (now, (turn, time)) = (node.now(), self.last_send);
            self.last_send = (node.turns, now);
            leaves |= turn != node.turns || now - time > BURST_GAP;
        }
        if leaves {
            node.flush_endpoint(self.endpoint);
        } else if !std::mem::replace(&mut self.holding, true) {
            node.flush_at_next_wait(self.endpoint);
        }
    }

    /// Keeps a Vfrag's fragments until their path has room. If the path cannot carry them, the Vfrag is being stopped.
    pub fn offer(&mut self, offer: Offer) {
        let path = &mut self.paths[usize::from(offer.path.0)];
        if path.is_up() && offer.cut.piece as usize <= path.piece(true) {
            if offer.resend { path.offers.push_front(offer) } else { path.offers.push_back(offer) }
        }
    }

    /// Sends all that is due and has room. With `bulk`, the supervisor has transfers to this peer.
    pub fn transmit(&mut self, bulk: bool, node: &mut Node) {
        let now = node.now();
        self.holding = false;
        self.send_frames(now, node);
        for index in 0..self.paths.len() {
            if self.paths[index].receipts.iter().any(|receipts| receipts.due <= now) {
                self.send_acks(index, now, node);
            }
            self.paths[index].send_probes(now, node);
        }
        if bulk {
            self.send_bulk(node);
        }
        self.set_alarm(node);
    }

    #[inline]
    fn send_frames(&mut self, now: Time, node: &mut Node) {
        let Some(preferred) = self.preferred else { return };
        while let Some((len, resend)) = self.outflow.next_run() {
            let channel = if len <= TINY { Channel::Priority } else { Channel::Data };
            let room = |index: usize| {
                let path = Some(&self.paths[index]).filter(|path| path.is_up())?;
                // One more than the frames need, in case the acks push them into another packet.
                let packets = path.allowance(channel, len as usize / path.piece(false) + 2);
                (packets > 0).then_some((index, packets))
            };
            let others = || (0..self.paths.len()).filter(|_| channel == Channel::Data).find_map(room);
            let Some((index, packets)) = room(preferred).or_else(others) else { return };

            self.acks.clear();
            for path in &mut self.paths {
                if self.acks.len() + 2 * LONGEST_ACK <= ACK_ROOM && path.receipts.iter().all(|it| !it.everywhere) {
                    path.write_acks(&mut self.acks, now);
                }
            }
            let path = &mut self.paths[index];
            let (piece, lead) = (path.piece(false), self.acks.len());
            let (start, bytes) = self.outflow.take((packets * piece - lead) as u64);
            let cut = Cut { start, len: bytes.len() as u32, piece: piece as u32, lead: lead as u32 };
            let (count, len) = (cut.count(), path.overhead(false) + piece.min(lead + bytes.len()));
            path.stats.sent.messages += u64::from(count);
            let route = path.launch(channel, Flight { load: Load::Stream(cut), count, len, sent: now }, resend);
            if node.is_traced() {
                node.carried.extend(self.labels.within(start..start + bytes.len() as u64));
            }
            let filling = Filling::Stream(cut, Cow::Borrowed(bytes));
            node.tell(route.transport, Packets { route, acks: Cow::Borrowed(&self.acks), filling });
        }
    }

    /// Acks return the way that the packets came, unless that is known not to work or the peer asks for every way.
    fn send_acks(&mut self, index: usize, now: Time, node: &mut Node) {
        let path = &mut self.paths[index];
        let everywhere = path.receipts.iter().any(|receipts| receipts.everywhere);
        let way = self.preferred.filter(|_| !path.is_up()).unwrap_or(index);
        self.acks.clear();
        path.write_acks(&mut self.acks, now);
        for (_, path) in self.paths.iter_mut().enumerate().filter(|&(other, _)| everywhere || other == way) {
            path.send_acks(&self.acks, node);
        }
    }

    /// Each path sends the fragments that wait for it, and then asks for another vfrag if it still has room.
    fn send_bulk(&mut self, node: &mut Node) {
        for index in 0..self.paths.len() {
            self.paths[index].send_offers(node);
            let path = &self.paths[index];
            if path.is_up() && path.offers.is_empty() && path.allowance(Channel::Data, usize::MAX) > 0 {
                let room = supervisor::Room {
                    endpoint: self.endpoint,
                    path: PathId(index as u16),
                    fragment: path.piece(true) as u32,
                    count: path.batch() as u32,
                    patience: path.round_trip.patience(node.settings.ack_delay),
                    unless_under: self.head_start_over(path, node.now()),
                };
                let supervisor = node.supervisor();
                node.tell(supervisor, room);
            }
        }
    }

    /// The bytes that quicker paths would deliver before `path` delivered one more vfrag.
    fn head_start_over(&self, path: &Path, now: Time) -> u64 {
        let finish = |path: &Path| {
            let rate = path.rate.get(now).filter(|_| path.is_up())?;
            Some((rate, (path.in_flight() + path.batch() * path.mtu.proven) as f64 / rate))
        };
        let Some((_, ours)) = finish(path) else { return 0 };
        // A path that has stopped answering must not keep the work from one that has not.
        let others = self.paths.iter().filter(|other| other.lanes.iter().all(|lane| lane.probes < 2));
        others.filter_map(finish).map(|(rate, theirs)| (rate * (ours - theirs)) as u64).sum()
    }
}
