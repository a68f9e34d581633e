//! Who waits for whom.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use twinrail_actors::tags;

use super::snapshot::{Snapshot, Want};

/// The ranks that each rank waits for.
pub(super) struct WaitGraph {
    edges: Vec<BTreeSet<u32>>,
    /// Senders and receivers whose operations match, so that only the transfer keeps them waiting.
    pub in_transit: BTreeSet<(u32, u32)>,
}

impl WaitGraph {
    /// `ranks` has one entry for each rank of the job.
    pub fn new(ranks: &[Option<&Snapshot>]) -> Self {
        let snapshots = || ranks.iter().flatten();
        let posted: HashSet<(u32, Want)> =
            snapshots().flat_map(|it| it.operations.iter().map(|operation| (it.rank, operation.want))).collect();
        let (mut moving, mut in_transit) = (HashSet::new(), BTreeSet::new());
        for &(rank, send) in &posted {
            let Want::Send { to, context, tag } = send else { continue };
            let tags = [Some(tag), (!tags::is_user(tag)).then_some(tag)];
            for (source, tag) in [Some(rank), None].into_iter().flat_map(|source| tags.map(|tag| (source, tag))) {
                let receive = (to, Want::Receive { source, context, tag });
                if posted.contains(&receive) {
                    moving.extend([(rank, send), receive]);
                    in_transit.insert((rank, to));
                }
            }
        }
        let peers = |it: &Snapshot| {
            let stuck = it.awaited().filter(|operation| !moving.contains(&(it.rank, operation.want)));
            stuck.filter_map(|operation| operation.want.peer()).filter(|&peer| (peer as usize) < ranks.len()).collect()
        };
        Self { edges: ranks.iter().map(|snapshot| snapshot.map(peers).unwrap_or_default()).collect(), in_transit }
    }

    /// Each rank that is waited for, with the ranks that wait for it directly.
    pub fn waiters(&self) -> BTreeMap<u32, Vec<u32>> {
        let mut waiters = BTreeMap::<_, Vec<_>>::new();
        for (rank, peers) in (0..).zip(&self.edges) {
            peers.iter().for_each(|&peer| waiters.entry(peer).or_default().push(rank));
        }
        waiters
    }

    /// Ranks of which each waits for the next, and the last for the first.
    pub fn cycle(&self) -> Option<Vec<u32>> {
        // Peel off the ranks whose waits all lead to an end. Every rank that remains waits for another that remains.
        let waiters = self.waiters();
        let mut open: Vec<usize> = self.edges.iter().map(BTreeSet::len).collect();
        let mut peeled: Vec<u32> = (0..).zip(&open).filter(|&(_, &count)| count == 0).map(|(rank, _)| rank).collect();
        while let Some(rank) = peeled.pop() {
            for &waiter in waiters.get(&rank).into_iter().flatten() {
                open[waiter as usize] -= 1;
                peeled.extend((open[waiter as usize] == 0).then_some(waiter));
            }
        }
        let mut rank = open.iter().position(|&count| count > 0)? as u32;
        let (mut walk, mut seen) = (Vec::new(), HashSet::new());
        while seen.insert(rank) {
            walk.push(rank);
            rank = *self.edges[rank as usize].iter().find(|&&peer| open[peer as usize] > 0)?;
        }
        Some(walk.split_off(walk.iter().position(|&step| step == rank)?))
    }
}
