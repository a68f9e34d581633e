//! One pair of NICs: its two lanes each way, its window, and the packets that it is asked to send.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::time::Duration;

use twinrail_transports::{Batch, Channel};

use super::lane::{Flight, Lane, Load};
use super::mtu::Mtu;
use super::receipts::Receipts;
use super::round_trip::RoundTrip;
use super::window::{Rate, Window};
use crate::endpoint::Offer;
use crate::node::Peers;
use crate::settings::Encryption;
use crate::stats::PathStats;
use crate::transport::{Filling, Packets, Route};
use crate::wire::{Header, LaneId, Piece, Seal, first_bits};
use crate::{Node, Rail, Time, vfrag};

/// The longest pause between probes, and the same on a path that has ignored very many.
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
const HOPELESS_PAUSE: Duration = Duration::from_secs(1);
const HOPELESS_PROBES: u32 = 100;
/// The pause while another path answers and this one does not.
const SUSPECT_PAUSE: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Health {
    /// It has failed, and rests until then.
    Held(Time),
    /// It is trusted once a `small` probe and a long one have crossed.
    Probing {
        small: bool,
    },
    Up,
}

pub(super) struct Path {
    /// The two rails, by their places on the cards.
    pub local: u8,
    pub remote: u8,
    pub far: bool,
    pub encrypted: bool,
    route: Route,
    header: Header,

    pub lanes: [Lane; 2],
    pub round_trip: RoundTrip,
    pub window: Window,
    pub rate: Rate,
    pub mtu: Mtu,
    /// Fragments that wait for room, resends first.
    pub offers: VecDeque<Offer>,
    /// The bytes sent since an ack was last asked for.
    unasked: usize,

    pub receipts: [Receipts; 2],
    /// The peer's share of our socket buffer.
    pub granted: u32,

    pub health: Health,
    pub answered_at: Time,
    /// Why it last failed, when, and how many failures came shortly before.
    pub trouble: Option<&'static str>,
    pub failed_at: Time,
    pub flaps: u32,
    pub stats: PathStats,
}

impl Path {
    pub fn new((local, remote): (u8, u8), theirs: &Rail, peer: u32, node: &Node) -> Self {
        let (ours, nic) = (&node.peers.card.rails[usize::from(local)], &node.peers.nics[usize::from(local)]);
        let encrypted = match node.settings.encryption {
            Encryption::Auto => ours.is_public() || theirs.is_public(),
            mode => mode == Encryption::Always,
        };
        let header = Header {
            job: node.identity.job,
            source: node.identity.rank,
            destination: peer,
            lane: LaneId { from: local, to: remote, channel: Channel::Priority },
            number: 0,
            urgent: false,
            everywhere: false,
            encrypted,
        };
        let mut path = Self {
            local,
            remote,
            far: nic.far,
            encrypted,
            route: Route { transport: nic.transport, address: theirs.address(), header: None },
            header,
            lanes: Default::default(),
            round_trip: RoundTrip::default(),
            window: Window::default(),
            rate: Rate::default(),
            mtu: Mtu::new(ours.max_packet.min(theirs.max_packet), ours.ip.is_ipv4()),
            offers: VecDeque::new(),
            unasked: 0,
            receipts: Default::default(),
            granted: 0,
            health: Health::Up,
            answered_at: Time::default(),
            trouble: None,
            failed_at: Time::default(),
            flaps: 0,
            stats: PathStats { remote: theirs.ip.to_string(), encrypted, ..PathStats::default() },
        };
        path.start_probing();
        path
    }

    #[inline]
    pub fn is_up(&self) -> bool {
        self.health == Health::Up
    }

    pub fn start_probing(&mut self) {
        self.health = Health::Probing { small: false };
        self.lanes[Channel::Priority as usize].ping_due = true;
        self.mtu.reset(Time::default());
    }

    pub fn rail<'a>(&self, peers: &'a Peers) -> &'a str {
        &peers.nics[usize::from(self.local)].name
    }

    #[inline]
    pub fn in_flight(&self) -> usize {
        self.lanes[0].in_flight + self.lanes[1].in_flight
    }

    /// The bytes of the stream, or of a transfer, that fit one packet.
    #[inline]
    pub fn piece(&self, of_transfer: bool) -> usize {
        self.mtu.proven - self.overhead(of_transfer)
    }

    #[inline]
    pub fn overhead(&self, of_transfer: bool) -> usize {
        Header::LEN + Piece::overhead(of_transfer) + Seal::len(self.encrypted)
    }

    /// The most packets that leave in one system call.
    #[inline]
    pub fn batch(&self) -> usize {
        (Batch::MAX_BYTES / self.mtu.proven).min(Batch::MAX_PACKETS)
    }

    /// How many of `wanted` packets may leave now. Bulk does not keep small messages out, and does not leave in dribbles.
    #[inline]
    pub fn allowance(&self, channel: Channel, wanted: usize) -> usize {
        let (limit, mtu) = (self.window.limit(), self.mtu.proven);
        match channel {
            _ if !self.is_up() || self.lanes[channel as usize].drought.is_resting() => 0,
            Channel::Priority => usize::from(self.lanes[channel as usize].in_flight < limit),
            Channel::Data => {
                let (wanted, room) = (wanted.min(self.batch()), limit.saturating_sub(self.in_flight()) / mtu);
                if room >= wanted.min(limit / mtu / 4) && room > 0 {
                    room.min(wanted)
                } else {
                    usize::from(self.lanes[channel as usize].in_flight == 0)
                }
            }
        }
    }

    /// Numbers a flight and returns its route. It asks for a prompt ack if the window would otherwise run dry.
    #[inline]
    pub fn launch(&mut self, channel: Channel, flight: Flight, urgent: bool) -> Route {
        let lane = &mut self.lanes[channel as usize];
        let (number, everywhere) = (lane.launch(flight), lane.probes >= 2);
        self.stats.peak_in_flight = self.stats.peak_in_flight.max(self.in_flight());
        self.unasked = self.in_flight().min(self.unasked + flight.count as usize * flight.cost());
        let limit = self.window.limit();
        let urgent = urgent || 4 * self.unasked >= limit || self.in_flight() + self.mtu.proven > limit;
        if urgent {
            self.unasked = 0;
        }
        let header = Header { lane: LaneId { channel, ..self.header.lane }, number, urgent, everywhere, ..self.header };
        Route { header: Some(header), ..self.route }
    }

    /// Appends the acks that are owed for the peer's lanes.
    #[inline]
    pub fn write_acks(&mut self, into: &mut Vec<u8>, now: Time) {
        for (channel, receipts) in Channel::ALL.into_iter().zip(&mut self.receipts) {
            receipts.write(into, LaneId { from: self.remote, to: self.local, channel }, self.granted, now);
        }
    }

    pub fn send_acks(&mut self, acks: &[u8], node: &mut Node) {
        self.stats.sent.acks += 1;
        let header = Header { number: self.lanes[Channel::Priority as usize].skip(), ..self.header };
        let route = Route { header: Some(header), ..self.route };
        node.tell(route.transport, Packets { route, acks: Cow::Borrowed(acks), filling: Filling::Padding(0) });
    }

    #[inline]
    pub fn send_probes(&mut self, now: Time, node: &mut Node) {
        for channel in Channel::ALL {
            if std::mem::take(&mut self.lanes[channel as usize].ping_due) {
                self.send_probe(channel, Load::Ping, 0, now, node);
            }
        }
        if self.mtu.due <= now {
            for len in self.mtu.start_round() {
                self.send_probe(Channel::Data, Load::MtuProbe, len, now, node);
            }
        }
    }

    #[inline(never)]
    fn send_probe(&mut self, channel: Channel, load: Load, len: usize, now: Time, node: &mut Node) {
        self.stats.sent.probes += 1;
        let route = self.launch(channel, Flight { load, count: 1, len, sent: now }, true);
        node.tell(route.transport, Packets { route, acks: Cow::default(), filling: Filling::Padding(len) });
    }

    /// Lets the waiting fragments go, as far as there is room.
    pub fn send_offers(&mut self, node: &mut Node) {
        while let Some(&Offer { flow, vfrag, cut, mask: offered, resend, .. }) = self.offers.front() {
            let count = self.allowance(Channel::Data, offered.count_ones() as usize) as u32;
            if count == 0 {
                return;
            }
            let mask = first_bits(offered, count);
            self.offers[0].mask &= !mask;
            self.offers.pop_front_if(|offer| offer.mask == 0);
            self.stats.sent.fragments += u64::from(count);
            let len = self.overhead(true) + if count == 1 { cut.last_len(mask) } else { cut.piece as usize };
            let load = Load::Fragments { number: flow.number, vfrag, mask };
            let route = self.launch(Channel::Data, Flight { load, count, len, sent: node.now() }, resend);
            node.tell(vfrag, vfrag::Go { flow, route, mask });
        }
    }

    /// When a lane that stays silent is probed next.
    #[inline]
    pub fn probe_at(&self, channel: Channel, ack_delay: Duration) -> Time {
        let lane = &self.lanes[channel as usize];
        if !lane.is_waiting() {
            return Time::NEVER;
        }
        let patience = self.round_trip.patience(ack_delay);
        let longest = match lane.probes {
            0 => return lane.asked_at + patience,
            _ if self.is_up() && lane.outpaced > 0 => SUSPECT_PAUSE,
            1..HOPELESS_PROBES => LONGEST_PAUSE,
            _ => HOPELESS_PAUSE,
        };
        lane.asked_at + patience.saturating_mul(1 << lane.probes.min(16)).min(longest.max(patience))
    }

    /// When it next has something to do.
    #[inline]
    pub fn deadline(&self, ack_delay: Duration) -> Time {
        let of = |channel: Channel| {
            let at = channel as usize;
            let lane = self.lanes[at].loss_at.min(self.lanes[at].drought.rest_ends);
            self.probe_at(channel, ack_delay).min(lane).min(self.receipts[at].due)
        };
        let held = if let Health::Held(until) = self.health { until } else { Time::NEVER };
        of(Channel::Priority).min(of(Channel::Data)).min(self.mtu.due).min(held)
    }

    pub fn stats(&self, peers: &Peers) -> PathStats {
        PathStats {
            rail: self.rail(peers).into(),
            healthy: self.is_up(),
            max_packet: self.mtu.proven,
            round_trip: self.round_trip.smoothed(),
            window: self.window.limit(),
            ..self.stats.clone()
        }
    }
}
