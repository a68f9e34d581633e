//! Carrying on without the ranks that have failed.
//!
//! Each rank first tells those below it which failures it knows of. Then the ranks speak in turn, from rank 0 up: each
//! tells all above it the last proposal that it heard, or its own if all below it have failed. A receive waits until
//! its message comes or its sender is known to have failed. So the lowest rank that stays alive is heard by all the
//! others, everyone after it repeats what it said, and no rank has to stay behind to help a slower one.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use bytemuck::{cast_slice, pod_collect_to_vec};
use twinrail_actors::{Call, tags};

use crate::collective::engine::{Lane, Run, Sends, Step};
use crate::{Comm, ErrorKind, Request};

impl Comm {
    /// A communicator of the ranks that are still alive, in their present order. All of them call it.
    ///
    /// The survivors get the same ranks, whoever fails meanwhile. Every rank that failed before it made this call is left
    /// out. One that fails during the call may still be in; operations then fail as usual, and `shrink` removes it.
    #[track_caller]
    pub fn shrink(&self) -> Request<Self> {
        let number = self.collectives().shrinks.fetch_add(1, Ordering::Relaxed);
        self.apart(Call::here("shrink"), move |run| async move {
            let (context, failed) = agree(&run, run.tagged(tags::RECOVERY | number)).await?;
            let own = run.in_world(run.rank());
            if failed.contains(&own) {
                let cause = "the other ranks went on without it".into();
                return Err(Box::new(ErrorKind::PeerFailed { rank: own as usize, cause }));
            }
            let alive = (0..run.size()).map(|rank| run.in_world(rank)).filter(|rank| !failed.contains(rank));
            Ok(run.comm.derive(context, Some(alive.collect())))
        })
    }
}

/// The new context, and the ranks of the world to leave out. A message carries the first as its stamp.
async fn agree(run: &Run, lane: Lane<'_>) -> Step<(u64, BTreeSet<u32>)> {
    let (below, above) = (0..run.rank(), run.rank() + 1..run.size());
    let known = || run.comm.with_node(|node| Vec::from_iter(node.failures().iter().map(|it| it.rank as u32)));
    // A send fails if its destination has, which is no news here.
    let mut sends = Sends::new();

    let mut failed = known();
    below.clone().for_each(|rank| lane.send_copy(rank, 0, cast_slice(&failed), &mut sends));
    let mut reported = BTreeSet::new();
    for rank in above.clone() {
        reported.extend(hear(lane, rank).await?.into_iter().flat_map(|(_, failed)| failed));
    }

    let mut heard = None;
    for rank in below {
        heard = hear(lane, rank).await?.or(heard);
    }
    let context;
    (context, failed) = match heard {
        Some(proposal) => proposal,
        None => (run.comm.next_context()?, reported.into_iter().chain(known()).collect()),
    };
    above.for_each(|rank| lane.send_copy(rank, context, cast_slice(&failed), &mut sends));
    _ = lane.finish(sends).await;
    Ok((context, failed.into_iter().collect()))
}

/// A rank's next message, or `None` if it has failed.
async fn hear(lane: Lane<'_>, from: usize) -> Step<Option<(u64, Vec<u32>)>> {
    match lane.receive_new(from).await {
        Ok((stamp, ranks)) => Ok(Some((stamp, pod_collect_to_vec(&ranks)))),
        Err(error) => match *error {
            ErrorKind::PeerFailed { rank, .. } if rank == lane.run.in_world(from) as usize => Ok(None),
            _ => Err(error),
        },
    }
}
