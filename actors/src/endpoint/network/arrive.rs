//! What a verified packet changes: its piece is stored, its number recorded, and its acks applied.

use std::borrow::Cow;
use std::time::Duration;

use actix::Handler;
use twinrail_transports::Channel;

use super::lane::{Fate, Load};
use super::path::{Health, Path};
use super::receipts::Novelty;
use super::{Network, PathId};
use crate::endpoint::landing::Coverage;
use crate::endpoint::{Endpoint, Link};
use crate::node::{Flow, letter};
use crate::observer::{Mark, MarkKind};
use crate::wire::{Ack, Header, Packet, Piece, Seal, spread};
use crate::{Node, Time, supervisor, vfrag};

/// The batches that are kept while the sender's card is being fetched. Later ones are sent again.
const EARLY_BATCHES: usize = 16;

/// Verified packets of `segment` bytes each, and the sender's share of the socket buffer that they came through.
pub(crate) struct Datagrams<'a> {
    pub bytes: Cow<'a, [u8]>,
    pub segment: usize,
    pub share: u32,
}
letter!(Datagrams<'_>, owned: Datagrams::keep);

impl Datagrams<'_> {
    fn keep(self) -> Datagrams<'static> {
        Datagrams { bytes: self.bytes.into_owned().into(), segment: self.segment, share: self.share }
    }
}

impl Handler<Datagrams<'_>> for Endpoint {
    type Result = ();

    fn handle(&mut self, datagrams: Datagrams<'_>, node: &mut Node) {
        if let Link::Connecting(early) = &mut self.link {
            return early.datagrams.extend((early.datagrams.len() < EARLY_BATCHES).then(|| datagrams.keep()));
        }
        let now = node.now();
        for sealed in datagrams.bytes.chunks(datagrams.segment) {
            if self.take_packet(sealed, datagrams.share, now, node).is_none() {
                self.stats.malformed += 1;
            }
        }
        match &self.link {
            Link::Network(network) if self.sending.transfers > 0 || network.has_work(now) => {
                node.flush_endpoint(self.id)
            }
            Link::Network(network) => network.set_alarm(node),
            _ => {}
        }
    }
}

impl Endpoint {
    /// Returns `None` for a packet that makes no sense. It is then not acknowledged.
    #[inline]
    fn take_packet(&mut self, sealed: &[u8], share: u32, now: Time, node: &mut Node) -> Option<()> {
        let Link::Network(network) = &mut self.link else { return Some(()) };
        let packet = Packet::parse(&sealed[..sealed.len() - Seal::len(Header::parse(sealed)?.encrypted)])?;
        let index = network.path_of(&packet.header, node)?;
        if !network.paths[index].is_new(&packet.header) {
            return Some(());
        }
        let mut urgent = packet.header.urgent;
        match packet.piece {
            Some(piece @ Piece { transfer: Some(id), bytes, .. }) => {
                match self.cover(id, piece.range(), Some(bytes), node) {
                    Coverage::Partial => {}
                    Coverage::Whole => urgent = true,
                    Coverage::OutOfBounds => return None,
                }
            }
            Some(Piece { transfer: None, offset, bytes }) => {
                let mut inflow = network.inflow.take().unwrap_or_default();
                inflow.accept(offset, bytes, |frames| self.read_frames(frames, None, node));
                if let Link::Network(network) = &mut self.link {
                    network.inflow = Some(inflow);
                }
            }
            None => {}
        }
        let Link::Network(network) = &mut self.link else { return Some(()) };
        let delay = if urgent { Some(Duration::ZERO) } else { packet.piece.map(|_| node.settings.ack_delay) };
        network.paths[index].record(&packet, delay, share, now);
        for ack in packet.acks() {
            if network.acknowledge(&ack, now, node)? {
                self.silent_beats = 0;
            }
        }
        Some(())
    }
}

impl Path {
    #[inline]
    fn is_new(&mut self, header: &Header) -> bool {
        let novelty = self.receipts[header.lane.channel as usize].novelty(header.number);
        self.stats.duplicates += u64::from(novelty == Novelty::Duplicate);
        self.stats.out_of_window += u64::from(novelty == Novelty::TooOld);
        novelty == Novelty::New
    }

    #[inline]
    fn record(&mut self, packet: &Packet<'_>, ack_within: Option<Duration>, share: u32, now: Time) {
        let (header, counts) = (&packet.header, &mut self.stats.received);
        *match packet.piece {
            Some(Piece { transfer: Some(_), .. }) => &mut counts.fragments,
            Some(_) => &mut counts.messages,
            None if header.urgent => &mut counts.probes,
            None => &mut counts.acks,
        } += 1;
        self.granted = share;
        let receipts = &mut self.receipts[header.lane.channel as usize];
        receipts.record(header.number, ack_within, now);
        if header.everywhere && ack_within.is_some() {
            receipts.everywhere = true;
            // Our acks may be what is getting lost, and only a packet of our own can show that.
            let ours = &mut self.lanes[Channel::Priority as usize];
            ours.ping_due |= self.health == Health::Up && !ours.is_waiting();
        }
    }
}

impl Network {
    /// The path that a packet came by. The peer may have paired the rails otherwise than we have.
    #[inline]
    fn path_of(&mut self, header: &Header, node: &Node) -> Option<usize> {
        let (local, remote) = (header.lane.to, header.lane.from);
        let index = self.find_path(local, remote).or_else(|| {
            self.paths.push(Path::new((local, remote), self.rails.get(usize::from(remote))?, self.peer, node));
            Some(self.paths.len() - 1)
        })?;
        (self.paths[index].encrypted == header.encrypted).then_some(index)
    }

    /// Whether anything should leave now.
    #[inline]
    fn has_work(&self, now: Time) -> bool {
        let due = |path: &Path| {
            path.receipts.iter().any(|it| it.due <= now)
                || path.lanes.iter().any(|it| it.ping_due)
                || path.mtu.due <= now
        };
        self.outflow.next_run().is_some() || self.paths.iter().any(due)
    }

    /// Returns whether the ack is news, or `None` if it is for packets that were never sent.
    #[inline]
    fn acknowledge(&mut self, ack: &Ack<'_>, now: Time, node: &mut Node) -> Option<bool> {
        let index = self.find_path(ack.lane.from, ack.lane.to)?;
        let path = &mut self.paths[index];
        let (in_flight, lane) = (path.in_flight(), &mut path.lanes[ack.lane.channel as usize]);
        let probed = lane.probes > 0;
        let answer = lane.acknowledge(ack, now, &mut self.fates)?;
        let settled = answer.round_trip.is_some_and(|sample| path.round_trip.sample(sample));
        lane.detect_losses(path.round_trip.longest(), now, &mut self.fates);
        if answer.spurious > 0 {
            path.stats.spurious_resends += u64::from(answer.spurious);
            path.window.undo(answer.spurious);
        }
        if answer.fresh {
            (path.answered_at, path.window.share) = (now, ack.window as usize);
            if let (Health::Probing { small }, Channel::Priority) = (&mut path.health, ack.lane.channel) {
                *small = true;
            }
        }
        self.settle_fates(index, in_flight, probed, now, node);
        if settled {
            self.choose_preferred();
        }
        Some(answer.fresh)
    }

    /// Tells the owners of a path's packets what became of them, and lets the path learn from it.
    #[inline]
    pub(super) fn settle_fates(&mut self, index: usize, in_flight: usize, timed_out: bool, now: Time, node: &mut Node) {
        let path = &mut self.paths[index];
        let (mtu, queueing) = (path.mtu.proven, path.round_trip.is_queueing());
        let (mut longest_acked, mut longest_lost, mut resends, mut shrunk) = (0, 0, 0, false);
        for Fate { flight, acked, lost } in self.fates.drain(..) {
            let bytes = acked.count_ones() as usize * flight.len;
            match flight.load {
                Load::Ping => continue,
                Load::MtuProbe => {
                    shrunk |= path.mtu.resolve(flight.len, acked != 0, now);
                    continue;
                }
                Load::Stream(cut) => {
                    cut.runs(acked).for_each(|run| self.outflow.acknowledge(run));
                    cut.runs(lost).for_each(|run| self.outflow.lose(run));
                }
                Load::Fragments { number, vfrag, mask } => {
                    if acked != 0 {
                        path.rate.record(bytes, flight.sent, now);
                    }
                    let flow = Flow { source: node.identity.rank, destination: self.peer, number };
                    node.tell(vfrag, vfrag::Verdict { flow, acked: spread(acked, mask), lost: spread(lost, mask) });
                }
            }
            if lost == 0 {
                path.stats.bytes_acked += bytes as u64;
                path.window.grow(
                    acked.count_ones(),
                    acked.count_ones() as usize * flight.cost(),
                    in_flight,
                    mtu,
                    queueing,
                );
                // The last of several packets may be short, so it proves no length.
                if flight.count == 1 || acked.trailing_zeros() + 1 < flight.count {
                    longest_acked = longest_acked.max(flight.len);
                }
            } else {
                path.window.shrink(lost.count_ones(), flight.sent, mtu, queueing, now);
                let flow = match flight.load {
                    Load::Fragments { number, .. } => {
                        Some(Flow { source: node.identity.rank, destination: self.peer, number })
                    }
                    Load::Stream(cut) => self.labels.within(cut.range(lost.trailing_zeros())).next(),
                    Load::Ping | Load::MtuProbe => None,
                };
                let mark = MarkKind::Resend.on(path.rail(&node.peers), Some(self.peer));
                let packets = lost.count_ones();
                node.mark(Mark { flow, lasted: now - flight.sent, ..mark }, format_args!("packets lost: {packets}"));
                (resends, longest_lost) = (resends + u64::from(lost.count_ones()), longest_lost.max(flight.len));
            }
        }
        path.mtu.observe(longest_acked, longest_lost, now);
        if resends > 0 {
            *if timed_out { &mut path.stats.timeout_resends } else { &mut path.stats.fast_resends } += resends;
        }
        if shrunk {
            let (peer, rail, len) = (self.peer, path.rail(&node.peers), path.mtu.proven);
            let text = format_args!("{rail} now carries packets of only {len} bytes to rank {peer}");
            node.mark(MarkKind::Mtu.on(rail, Some(peer)), text);
            self.evacuate(index, node);
        }
        if resends > 0 || !self.paths[index].is_up() {
            self.review(index, now, node);
        }
    }

    /// Has the supervisor take back what was cut for a path.
    pub(super) fn evacuate(&mut self, index: usize, node: &mut Node) {
        self.paths[index].offers.clear();
        let supervisor = node.supervisor();
        node.tell(supervisor, supervisor::Evacuate { endpoint: self.endpoint, path: Some(PathId(index as u16)) });
    }
}
