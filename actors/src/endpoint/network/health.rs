//! When a path fails and when it returns.
//!
//! Silence alone fails no path, because the peer may only be busy. A path fails when another one answers and it does
//! not, when it drops messages while another is up, or when its NIC says so.

use std::time::Duration;

use actix::Handler;
use twinrail_transports::Channel;

use super::lane::{Lane, Load};
use super::path::{Health, Path};
use super::window::Window;
use super::{Network, PathId};
use crate::endpoint::{Endpoint, Link};
use crate::node::{Peers, letter};
use crate::observer::{Mark, MarkKind};
use crate::wire::bits;
use crate::{Node, Time};

/// A silent path fails once other paths have answered in this many rounds of probes, and this long has passed.
const OUTPACED_ROUNDS: u32 = 4;
const OUTPACED_FOR: Duration = Duration::from_millis(20);
/// How long one lane may be silent while the path's other lane answers.
const LANE_SILENCE: Duration = Duration::from_secs(1);
/// A path fails if it loses more than this share even of a small window, and another loses under a quarter of that.
const TOO_LOSSY: f32 = 0.2;
/// A failed path rests this long, doubled up to three times for failures that follow within `FLAP_MEMORY`.
const REST: Duration = Duration::from_millis(100);
const FLAP_MEMORY: Duration = Duration::from_secs(10);
/// Round trips that differ by less than a factor of two and this much count as equal.
const NOISE: Duration = Duration::from_micros(200);
/// The trouble of a path in a severe drought.
const DROPS_MESSAGES: &str = "it drops messages";

/// A vfrag's ack timer has expired. If it is `exhausted`, the supervisor wants the vfrag on another rail.
pub(crate) struct Overdue {
    pub path: PathId,
    pub exhausted: bool,
}
letter!(Overdue);

impl Handler<Overdue> for Endpoint {
    type Result = ();

    fn handle(&mut self, Overdue { path, exhausted }: Overdue, node: &mut Node) {
        let Link::Network(network) = &mut self.link else { return };
        let (index, now) = (usize::from(path.0), node.now());
        let data = &mut network.paths[index].lanes[Channel::Data as usize];
        data.ping_due |= data.is_waiting();
        if exhausted && data.outpaced > 0 && data.is_waiting() {
            network.fail_path(index, "a vfrag's ack timer ran out", now, node);
        }
        node.flush_endpoint(self.id);
    }
}

/// One of our NICs is in trouble, or is out of it.
pub(crate) struct RailChanged {
    pub rail: u8,
    pub trouble: Option<&'static str>,
}
letter!(RailChanged);

impl Handler<RailChanged> for Endpoint {
    type Result = ();

    fn handle(&mut self, RailChanged { rail, trouble }: RailChanged, node: &mut Node) {
        let Link::Network(network) = &mut self.link else { return };
        let now = node.now();
        for index in 0..network.paths.len() {
            let path = &mut network.paths[index];
            match trouble {
                _ if path.local != rail => {}
                Some(why) => network.fail_path(index, why, now, node),
                None if matches!(path.health, Health::Probing { .. }) => {
                    path.lanes.iter_mut().for_each(|lane| lane.restart_wait(now));
                }
                None => {}
            }
        }
        node.flush_endpoint(self.id);
    }
}

impl Path {
    fn is_in_drought(&self) -> bool {
        self.lanes.iter().any(|lane| lane.drought.is_severe())
    }
}

impl Network {
    /// Acts on the paths' timers.
    pub fn expire(&mut self, now: Time, node: &mut Node) {
        for index in 0..self.paths.len() {
            if matches!(self.paths[index].health, Health::Held(until) if until <= now) {
                self.paths[index].start_probing();
            }
            for channel in Channel::ALL {
                let path = &mut self.paths[index];
                let (in_flight, lane) = (path.in_flight(), &mut path.lanes[channel as usize]);
                if lane.drought.rest_ends <= now {
                    lane.drought.rest_ends = Time::NEVER;
                }
                if lane.loss_at <= now {
                    lane.detect_losses(path.round_trip.longest(), now, &mut self.fates);
                    self.settle_fates(index, in_flight, false, now, node);
                }
                if self.paths[index].probe_at(channel, node.settings.ack_delay) <= now {
                    self.question(index, channel, now, node);
                }
            }
        }
    }

    /// Probes a lane whose answer is late. The ack of the probe shows what was lost.
    fn question(&mut self, index: usize, channel: Channel, now: Time, node: &mut Node) {
        let path = &self.paths[index];
        let lane = &path.lanes[channel as usize];
        let silent = path.answered_at <= lane.asked_at || now - lane.silent_since >= LANE_SILENCE;
        let outpaced = silent && self.others(index).any(|other| other.answered_at > lane.asked_at);

        let lane = &mut self.paths[index].lanes[channel as usize];
        (lane.asked_at, lane.probes, lane.ping_due) = (now, lane.probes.saturating_add(1), true);
        lane.outpaced += u32::from(outpaced);
        let (doubted, failed) =
            (lane.probes >= 2, lane.outpaced >= OUTPACED_ROUNDS && now - lane.silent_since >= OUTPACED_FOR);
        if failed {
            self.fail_path(index, "it stopped answering", now, node);
        } else if doubted && self.paths[index].is_up() {
            for (_, other) in self.paths.iter_mut().enumerate().filter(|(other, path)| *other != index && path.is_up())
            {
                let lane = &mut other.lanes[Channel::Priority as usize];
                lane.ping_due |= !lane.is_waiting();
            }
        }
    }

    /// The paths that are up, but for this one.
    fn others(&self, index: usize) -> impl Iterator<Item = &Path> {
        self.paths.iter().enumerate().filter(move |(other, path)| *other != index && path.is_up()).map(|(_, path)| path)
    }

    /// Probes the paths that have not answered for a heartbeat's `period`.
    pub fn beat(&mut self, now: Time, period: Duration) {
        self.outflow.trim();
        for path in self.paths.iter_mut().filter(|path| !matches!(path.health, Health::Held(_))) {
            path.lanes[Channel::Priority as usize].ping_due |= path.answered_at + period <= now;
        }
        self.choose_preferred();
    }

    /// Whether no path can carry messages: each is down, passes no long packet, has owed acks of bulk for a `period`, or
    /// dropped what it was last given.
    pub fn is_blocked(&self, now: Time, period: Duration) -> bool {
        // Only a delivery ends a drought, so an old one says nothing while no message is being lost.
        let is_failing = self.paths.iter().flat_map(|path| &path.lanes).any(Lane::is_failing);
        self.paths.iter().all(|path| {
            let data = &path.lanes[Channel::Data as usize];
            let is_stalled = data.in_flight > 0 && now - data.silent_since > period;
            !path.is_up() || path.mtu.is_doubted() || is_stalled || is_failing && path.is_in_drought()
        })
    }

    /// Trusts a path that is proven, or fails one that loses too much.
    #[cold]
    pub(super) fn review(&mut self, index: usize, now: Time, node: &mut Node) {
        let path = &mut self.paths[index];
        if path.health == (Health::Probing { small: true }) && path.mtu.proven > 0 {
            path.health = Health::Up;
            if path.trouble.take().is_some() {
                let (peer, rail) = (self.peer, path.rail(&node.peers));
                let lasted = if self.preferred.is_none() { now - path.failed_at } else { Duration::ZERO };
                let mark = Mark { lasted, ..MarkKind::RailUp.on(rail, Some(peer)) };
                node.mark(mark, format_args!("{rail} to rank {peer} is back in use"));
            }
            self.choose_preferred();
        } else if path.lanes.iter().any(|lane| lane.drought.is_resting()) {
            if self.others(index).next().is_some() {
                self.fail_path(index, DROPS_MESSAGES, now, node);
            }
        } else if path.window.loss() > TOO_LOSSY
            && path.window.limit() <= 8 * path.mtu.proven
            && self.others(index).any(|other| other.window.loss() < TOO_LOSSY / 4.0)
        {
            self.fail_path(index, "it loses too many packets", now, node);
        }
    }

    /// Stops using a path, and gives everything on it back to its owner.
    fn fail_path(&mut self, index: usize, why: &'static str, now: Time, node: &mut Node) {
        let path = &mut self.paths[index];
        if !path.is_up() {
            return;
        }
        path.lanes.iter_mut().for_each(|lane| lane.abandon(&mut self.fates));
        let lasted = self.fates.iter().map(|fate| now - fate.flight.sent).max().unwrap_or_default();
        for fate in self.fates.drain(..).filter(|fate| fate.flight.cost() > 0) {
            path.stats.timeout_resends += u64::from(fate.lost.count_ones());
            if let Load::Stream(cut) = fate.flight.load {
                bits(fate.lost).for_each(|piece| self.outflow.lose(cut.range(piece)));
            }
        }
        path.flaps = if path.stats.failovers > 0 && now - path.failed_at < FLAP_MEMORY { path.flaps + 1 } else { 0 };
        path.health = Health::Held(now + REST * (1 << path.flaps.min(3)));
        (path.trouble, path.failed_at, path.window) = (Some(why), now, Window::default());
        path.mtu.reset(Time::NEVER);
        path.stats.failovers += 1;
        self.evacuate(index, node);
        self.choose_preferred();

        let (peer, rail) = (self.peer, self.paths[index].rail(&node.peers));
        let sequel = match self.preferred {
            Some(other) => format!("its traffic moves to {}", self.paths[other].rail(&node.peers)),
            None => "no other rail is up, so messages wait".into(),
        };
        let mark = Mark { lasted, ..MarkKind::Failover.on(rail, Some(peer)) };
        node.mark(mark, format_args!("{rail} to rank {peer} failed: {why}; {sequel}"));
        if self.preferred.is_none() {
            self.paths.iter_mut().filter(|path| matches!(path.health, Health::Held(_))).for_each(Path::start_probing);
        }
    }

    /// Small messages take the first near NIC among those whose round trip is about the shortest.
    pub(super) fn choose_preferred(&mut self) {
        let up = || self.paths.iter().enumerate().filter(|(_, path)| path.is_up());
        let best = up().map(|(_, path)| path.round_trip.least()).min().unwrap_or_default();
        let quick =
            up().filter(|(_, path)| !path.round_trip.is_settled() || path.round_trip.least() <= 2 * best + NOISE);
        self.preferred = quick.min_by_key(|(_, path)| path.far).map(|(index, _)| index);
    }

    /// What was tried on each path, for the error that ends the link.
    pub fn describe(&self, peers: &Peers) -> String {
        let describe = |path: &Path| {
            let state = match (path.trouble, path.health) {
                _ if path.is_in_drought() => DROPS_MESSAGES,
                (Some(why), _) => why,
                (None, Health::Up) => "it stopped answering",
                (None, _) => "it never answered",
            };
            let probes = path.stats.sent.probes;
            format!("{} to {} ({state}; {probes} probes sent)", path.rail(peers), path.stats.remote)
        };
        self.paths.iter().map(describe).collect::<Vec<_>>().join(" or ")
    }
}
