//! Waiting until nothing is in flight.

use std::time::Duration;

use bytemuck::{bytes_of, pod_read_unaligned};
use twinrail_actors::{Call, Node, Subject, Traffic};

use super::engine::{Reducer, Run, Signature, Step};
use crate::{Comm, Request, op};

const QUIESCE: &str = "quiesce";
/// How long ranks pause between counts while something is still moving: at first, and at most.
const PAUSES: [Duration; 2] = [Duration::from_micros(50), Duration::from_millis(10)];

/// What [`Comm::quiesce`] found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Quiet {
    /// The messages that wait for a receive, on all ranks together. If there are none, the ranks' own state is all that
    /// a checkpoint needs.
    pub unreceived: u64,
    /// Those of them that wait on this rank.
    pub unreceived_here: u64,
}

impl Comm {
    /// Completes once nothing is in flight between this communicator's ranks, on it or on any other.
    ///
    /// Every message that they have sent each other has then been received or waits for a receive, and every other
    /// collective that they have started has finished. It does not stop them from sending more.
    #[track_caller]
    pub fn quiesce(&self) -> Request<Quiet> {
        self.collective(Call::here(QUIESCE), Signature::new(QUIESCE), |run| async move { quiesce(&run).await })
    }
}

/// Ranks count at different moments, so one balanced total can hide a message. Two equal ones in a row cannot.
async fn quiesce(run: &Run) -> Step<Quiet> {
    let mut members: Vec<_> = (0..run.size()).map(|rank| run.in_world(rank)).collect();
    members.sort_unstable();
    let (sum, mut previous, mut pause) = (Reducer::new::<u64>(op::Sum), None, PAUSES[0]);
    loop {
        let own = run.comm.with_node(|node| count(node, &members));
        let total: [u64; 4] = pod_read_unaligned(&run.sweep(bytes_of(&own), &sum).await?);
        let [sent, arrived, moving, unreceived] = total;
        if sent != arrived || moving > 0 {
            run.pause(pause).await?;
            pause = PAUSES[1].min(2 * pause);
        } else if previous == Some(total) {
            return Ok(Quiet { unreceived, unreceived_here: own[3] });
        }
        previous = Some(total);
    }
}

fn count(node: &Node, members: &[u32]) -> [u64; 4] {
    let Traffic { sent, arrived, landing, waiting } = node.traffic(|rank| members.binary_search(&rank).is_ok());
    let collectives = node.pending().filter(|it| it.subject == Subject::External && it.call.operation != QUIESCE);
    [sent, arrived, landing + collectives.count() as u64, waiting]
}
