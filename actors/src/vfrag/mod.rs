//! The Vfrag: up to 64 fragments of one large message, on one path, and the mask of those acknowledged.

use std::sync::Arc;

use actix::{Actor, ActorContext, Handler, Supervised};
use twinrail_transports::memory::Data;

use crate::endpoint::{self, Endpoint, PathId};
use crate::node::{Flow, Id, Recover, letter};
use crate::transport::{self, Route};
use crate::wire::Cut;
use crate::{Node, supervisor};

pub(crate) struct Vfrag {
    pub id: Id<Self>,
    pub flow: Flow,
    pub data: Arc<Data>,
    pub cut: Cut,
    pub endpoint: Id<Endpoint>,
    pub path: PathId,
    pub acked: u64,
}

impl Vfrag {
    /// Asks the Endpoint for room on the path.
    fn offer(&self, mask: u64, resend: bool, node: &mut Node) {
        let Self { id: vfrag, flow, cut, path, .. } = *self;
        node.tell(self.endpoint, endpoint::Offer { flow, vfrag, path, cut, mask, resend });
    }
}

impl Actor for Vfrag {
    type Context = Node;

    fn started(&mut self, node: &mut Node) {
        self.offer(self.cut.mask(), false, node);
    }
}

/// The supervisor keeps what a restart needs, so a crashed Vfrag only has to make way.
impl Supervised for Vfrag {
    fn restarting(&mut self, node: &mut Node) {
        let supervisor = node.supervisor();
        node.tell(supervisor, supervisor::Crashed(self.id));
        node.stop();
    }
}

impl Recover for Vfrag {
    fn recover(&mut self, node: &mut Node) -> bool {
        self.restarting(node);
        true
    }
}

/// The path has room for these fragments, and has numbered them.
pub(crate) struct Go {
    pub flow: Flow,
    pub route: Route,
    pub mask: u64,
}
letter!(Go, flow: |go, _| Some(go.flow));

impl Handler<Go> for Vfrag {
    type Result = ();

    fn handle(&mut self, Go { route, mask, .. }: Go, node: &mut Node) {
        let Self { id: vfrag, flow, cut, .. } = *self;
        let supervisor = node.supervisor();
        node.tell(supervisor, supervisor::Sending { vfrag, transport: route.transport });
        node.tell(route.transport, transport::Fragments { flow, vfrag, route, data: self.data.clone(), cut, mask });
    }
}

/// What became of some fragments.
pub(crate) struct Verdict {
    pub flow: Flow,
    pub acked: u64,
    pub lost: u64,
}
letter!(Verdict, flow: |verdict, _| Some(verdict.flow));

impl Handler<Verdict> for Vfrag {
    type Result = ();

    fn handle(&mut self, Verdict { acked, lost, .. }: Verdict, node: &mut Node) {
        self.acked |= acked;
        if lost & !self.acked != 0 {
            self.offer(lost & !self.acked, true, node);
        }
        if acked != 0 {
            let supervisor = node.supervisor();
            node.tell(supervisor, supervisor::Progress { flow: self.flow, vfrag: self.id, acked: self.acked });
        }
        if self.acked == self.cut.mask() {
            node.stop();
        }
    }
}

/// The supervisor has taken its fragments back.
pub(crate) struct Stop;
letter!(Stop);

impl Handler<Stop> for Vfrag {
    type Result = ();

    fn handle(&mut self, _: Stop, node: &mut Node) {
        node.stop();
    }
}
