//! The VfragSupervisor: cuts large messages into vfrags, times them, and restarts them from their masks.

mod timer;
mod transfers;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use actix::{Actor, Handler};
use rustc_hash::FxHashMap;
use timer::{Kind, Timer};
use transfers::Transfers;
use twinrail_transports::memory::Data;

use crate::endpoint::{self, Endpoint, PathId};
use crate::node::{Flow, Id, Recover, Tick, letter};
use crate::observer::MarkKind;
use crate::transport::{self, Transport};
use crate::vfrag::{self, Vfrag};
use crate::wire::Cut;
use crate::{ErrorKind, Node, Time};

pub(crate) struct VfragSupervisor {
    id: Id<Self>,
    /// By the index of each peer's Endpoint.
    transfers: FxHashMap<u32, Transfers>,
    /// A crashed Vfrag's slot may be taken again before we hear of the crash, so the key is its whole id.
    children: FxHashMap<Id<Vfrag>, Child>,
    pub restarts: u64,
}

/// What it takes to time one Vfrag and to restart it.
struct Child {
    endpoint: Id<Endpoint>,
    transfer: u64,
    path: PathId,
    cut: Cut,
    acked: u64,
    transport: Option<Id<Transport>>,
    ack_timeout: Duration,
    timer: Timer,
}

impl Actor for VfragSupervisor {
    type Context = Node;
}

impl Recover for VfragSupervisor {}

/// A receive has matched, and wants these bytes.
pub(crate) struct Start {
    pub flow: Flow,
    pub endpoint: Id<Endpoint>,
    pub data: Arc<Data>,
    pub range: Range<u64>,
}
letter!(Start, flow: |start, _| Some(start.flow));

impl Handler<Start> for VfragSupervisor {
    type Result = ();

    fn handle(&mut self, Start { flow, endpoint, data, range }: Start, node: &mut Node) {
        self.transfers.entry(endpoint.index).or_default().add(flow, data, range);
        node.flush_endpoint(endpoint);
    }
}

/// A path has room for another vfrag of `count` fragments of `fragment` bytes.
pub(crate) struct Room {
    pub endpoint: Id<Endpoint>,
    pub path: PathId,
    pub fragment: u32,
    pub count: u32,
    /// How long an answer on this path may take.
    pub patience: Duration,
    /// Other paths would deliver this many bytes before this one delivered the vfrag, so with less left it gets none.
    pub unless_under: u64,
}
letter!(Room);

impl Handler<Room> for VfragSupervisor {
    type Result = ();

    fn handle(&mut self, Room { endpoint, path, fragment, count, patience, unless_under }: Room, node: &mut Node) {
        let transfers = self.transfers.get_mut(&endpoint.index).filter(|it| it.unassigned >= unless_under);
        let Some((transfer, cut)) = transfers.and_then(|it| it.assign(path, fragment, count, &node.settings)) else {
            return;
        };
        let (flow, data) = (transfer.flow, transfer.data.clone());
        let vfrag = node.start(|id, _| Vfrag { id, flow, data, cut, endpoint, path, acked: 0 });
        let (transfer, ack_timeout) = (transfer.serial, patience.max(node.settings.ack_timeout));
        let child =
            Child { endpoint, transfer, path, cut, acked: 0, transport: None, ack_timeout, timer: Timer::STOPPED };
        self.children.insert(vfrag, child);
    }
}

/// A Vfrag hands fragments to a Transport.
pub(crate) struct Sending {
    pub vfrag: Id<Vfrag>,
    pub transport: Id<Transport>,
}
letter!(Sending);

impl Handler<Sending> for VfragSupervisor {
    type Result = ();

    fn handle(&mut self, Sending { vfrag, transport }: Sending, node: &mut Node) {
        if let Some(child) = self.children.get_mut(&vfrag) {
            child.transport = Some(transport);
            child.timer = Timer::start(Kind::Watchdog, node.settings.watchdog_timeout, node.now());
            node.wake_at(self.id, child.timer.deadline);
        }
    }
}

/// The Transport has sent them.
pub(crate) struct Sent(pub Id<Vfrag>);
letter!(Sent);

impl Handler<Sent> for VfragSupervisor {
    type Result = ();

    fn handle(&mut self, Sent(vfrag): Sent, node: &mut Node) {
        if let Some(child) = self.children.get_mut(&vfrag) {
            child.timer = Timer::start(Kind::Ack, child.ack_timeout, node.now());
            node.wake_at(self.id, child.timer.deadline);
        }
    }
}

/// A Vfrag's mask has grown. With a full mask it has stopped.
pub(crate) struct Progress {
    pub flow: Flow,
    pub vfrag: Id<Vfrag>,
    pub acked: u64,
}
letter!(Progress, flow: |progress, _| Some(progress.flow));

impl Handler<Progress> for VfragSupervisor {
    type Result = ();

    fn handle(&mut self, Progress { vfrag, acked, .. }: Progress, node: &mut Node) {
        let Some(child) = self.children.get_mut(&vfrag) else { return };
        child.acked = acked;
        if acked == child.cut.mask() {
            self.release(vfrag, node);
        } else if child.timer.kind == Kind::Ack {
            self.handle(Sent(vfrag), node);
        }
    }
}

/// A Vfrag panicked and has stopped.
pub(crate) struct Crashed(pub Id<Vfrag>);
letter!(Crashed);

impl Handler<Crashed> for VfragSupervisor {
    type Result = ();

    fn handle(&mut self, Crashed(vfrag): Crashed, node: &mut Node) {
        let Some(child) = self.children.get(&vfrag) else { return };
        let transfer = self.transfers.entry(child.endpoint.index).or_default().get(child.transfer);
        transfer.crashes += 1;
        if transfer.crashes > node.settings.restart_limit {
            let problem = format!("a message's vfrags crashed {} times, past TWINRAIL_RESTART_LIMIT", transfer.crashes);
            return node.fail(ErrorKind::Broken(problem.into()));
        }
        node.mark(MarkKind::Restart.about(Some(transfer.flow)), format_args!("a vfrag restarted"));
        self.restarts += 1;
        self.release(vfrag, node);
    }
}

/// A path can carry no more of what was cut for it. Without a path, the peer has failed.
pub(crate) struct Evacuate {
    pub endpoint: Id<Endpoint>,
    pub path: Option<PathId>,
}
letter!(Evacuate);

impl Handler<Evacuate> for VfragSupervisor {
    type Result = ();

    fn handle(&mut self, Evacuate { endpoint, path }: Evacuate, node: &mut Node) {
        if path.is_none() {
            self.transfers.remove(&endpoint.index);
        }
        let on_path = |child: &Child| child.endpoint == endpoint && path.is_none_or(|path| path == child.path);
        for vfrag in self.children.iter().filter(|(_, child)| on_path(child)).map(|(&id, _)| id).collect::<Vec<_>>() {
            node.tell(vfrag, vfrag::Stop);
            self.restarts += u64::from(path.is_some());
            self.release(vfrag, node);
        }
    }
}

impl Handler<Tick> for VfragSupervisor {
    type Result = ();

    fn handle(&mut self, _: Tick, node: &mut Node) {
        let (now, mut next) = (node.now(), Time::NEVER);
        for child in self.children.values_mut() {
            if child.timer.deadline <= now {
                let exhausted = child.timer.expire(&node.settings, now);
                match (child.timer.kind, child.transport) {
                    (Kind::Watchdog, Some(transport)) if exhausted => node.tell(transport, transport::Unstick),
                    (Kind::Watchdog, _) => {}
                    (Kind::Ack, _) => node.tell(child.endpoint, endpoint::Overdue { path: child.path, exhausted }),
                }
            }
            next = next.min(child.timer.deadline);
        }
        node.wake_at(self.id, next);
    }
}

impl VfragSupervisor {
    pub fn new(id: Id<Self>) -> Self {
        Self { id, transfers: FxHashMap::default(), children: FxHashMap::default(), restarts: 0 }
    }

    /// Forgets a stopped Vfrag. What it has not had acked goes to the next path with room, cut to that path's MTU.
    fn release(&mut self, vfrag: Id<Vfrag>, node: &mut Node) {
        let Some(Child { endpoint, transfer, path, cut, acked, .. }) = self.children.remove(&vfrag) else { return };
        let Some(transfers) = self.transfers.get_mut(&endpoint.index) else { return };
        match transfers.release(transfer, path, cut, acked) {
            Some(flow) => node.tell(endpoint, endpoint::Delivered(flow)),
            None => node.flush_endpoint(endpoint),
        }
    }
}
