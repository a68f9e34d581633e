//! Making communicators out of the ranks of another.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytemuck::{bytes_of, pod_read_unaligned};
use twinrail_actors::{Call, tags};

use crate::collective::engine::{Append, Run, Sends, Signature, Step, digest, invalid};
use crate::collective::{Operand, collect};
use crate::{Comm, Request};

/// Sets the tags of [`Comm::subgroup`] apart from those of [`Comm::shrink`].
const SUBGROUP: u64 = tags::RECOVERY | 1 << 61;

impl Comm {
    /// A communicator with the same ranks, whose messages never mix with this one's. Libraries should make their own.
    #[track_caller]
    pub fn duplicate(&self) -> Request<Self> {
        self.collective(
            Call::here("duplicate"),
            Signature::new("duplicate"),
            |run| async move { duplicate(&run).await },
        )
    }

    /// A communicator of the ranks that pass the same `color`, in their present order.
    ///
    /// ```
    /// # twinrail::run(|world: twinrail::Comm| async move {
    /// let pair = world.split_by_color(world.rank() / 2).await?;
    /// assert_eq!(pair.rank(), world.rank() % 2);
    /// # Ok::<_, twinrail::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn split_by_color(&self, color: usize) -> Request<Self> {
        self.collective(Call::here("split_by_color"), Signature::new("split_by_color"), move |run| async move {
            Ok(split(&run, Some(color as u64), 0).await?.expect("a rank with a color is in a group"))
        })
    }

    /// Like [`split_by_color`](Self::split_by_color), in the order of the keys. A rank without a color gets `None`.
    #[track_caller]
    pub fn split_by_color_with_key(&self, color: Option<usize>, key: i64) -> Request<Option<Self>> {
        self.collective(
            Call::here("split_by_color_with_key"),
            Signature::new("split_by_color"),
            move |run| async move { split(&run, color.map(|color| color as u64), key).await },
        )
    }

    /// A communicator of the ranks on this host, in their present order.
    #[track_caller]
    pub fn split_shared(&self) -> Request<Self> {
        self.collective(Call::here("split_shared"), Signature::new("split_shared"), |run| async move {
            Ok(split(&run, Some(run.host()), 0).await?.expect("a rank with a color is in a group"))
        })
    }

    /// A communicator of these ranks, in this order. Every rank passes the same list; those not in it get `None`.
    #[track_caller]
    pub fn split_by_ranks(&self, ranks: &[usize]) -> Request<Option<Self>> {
        let members = self.translate(ranks);
        let (listed, signature) = (ranks.contains(&self.rank()), Signature::new("split_by_ranks").list("ranks", ranks));
        self.collective(Call::here("split_by_ranks"), signature, move |run| async move {
            let members = run.require(members).await?;
            Ok(enter(&run, new_context(&run).await?, listed.then_some(members)))
        })
    }

    /// A communicator of these ranks, in this order. Only they call it, so it works while others are busy or dead.
    ///
    /// Calls that may run at the same time need different tags. These never match the tags of messages.
    #[track_caller]
    pub fn subgroup(&self, ranks: &[usize], tag: u32) -> Request<Self> {
        let ranks = ranks.to_vec();
        self.apart(Call::here("subgroup"), move |run| async move {
            let members = run.comm.translate(&ranks)?;
            if !ranks.contains(&run.rank()) {
                return Err(invalid("only the listed ranks may call `subgroup`; all ranks call `split_by_ranks`"));
            }
            let (lane, stamp, leader) = (run.tagged(SUBGROUP | u64::from(tag)), digest(&ranks), ranks[0]);
            if run.rank() == leader {
                let (context, mut sends) = (run.comm.next_context()?, Sends::new());
                ranks[1..].iter().for_each(|&rank| lane.send_copy(rank, stamp, bytes_of(&context), &mut sends));
                return lane.finish(sends).await.map(|()| run.comm.derive(context, Some(members)));
            }
            match lane.receive_new(leader).await? {
                (theirs, context) if theirs == stamp => {
                    Ok(run.comm.derive(pod_read_unaligned(&context), Some(members)))
                }
                _ => Err(invalid(format!("rank {leader} called `subgroup` with tag {tag} and another list of ranks"))),
            }
        })
    }

    /// The world's names for a list of distinct ranks.
    fn translate(&self, ranks: &[usize]) -> Step<Arc<[u32]>> {
        let members = ranks.iter().map(|&rank| self.to_world(rank)).collect::<Result<_, _>>()?;
        let mut sorted = ranks.to_vec();
        sorted.sort_unstable();
        match sorted.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => Err(invalid(format!("rank {} is in the list twice", pair[0]))),
            None => Ok(members),
        }
    }

    /// An id that no other communicator has: this rank's place in the world, then a count.
    pub(super) fn next_context(&self) -> Step<u64> {
        let driver = self.driver();
        let count = driver.contexts.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |count| count.checked_add(1));
        let count =
            count.map_err(|count| invalid(format!("this rank has made {count} communicators, which is the limit")))?;
        Ok((driver.rank as u64) << 32 | u64::from(count + 1))
    }
}

/// An id from rank 0. Communicators that share no rank can share it.
pub(super) async fn new_context(run: &Run) -> Step<u64> {
    let own = run.require((run.rank() == 0).then(|| run.comm.next_context()).transpose()).await?;
    Ok(pod_read_unaligned(&run.sweep(own.as_ref().map_or(&[], bytes_of), &Append).await?))
}

pub(super) async fn duplicate(run: &Run) -> Step<Comm> {
    Ok(run.comm.derive(new_context(run).await?, run.comm.world_ranks().cloned()))
}

/// A rank that stays out releases the id at once. Nodes remember released ids as ranges, which gaps would multiply.
fn enter(run: &Run, context: u64, members: Option<Arc<[u32]>>) -> Option<Comm> {
    if members.is_none() {
        run.comm.with_node(|node| node.release(context));
    }
    Some(run.comm.derive(context, Some(members?)))
}

async fn split(run: &Run, color: Option<u64>, key: i64) -> Step<Option<Comm>> {
    let context = new_context(run).await?;
    let own = [color.is_some().into(), color.unwrap_or(0), key as u64];
    let all = collect(run, own.into_block()).await?;
    let members = color.map(|_| {
        let entries = all.chunks(size_of_val(&own)).map(pod_read_unaligned::<[u64; 3]>).enumerate();
        let alike = entries.filter(|(_, entry)| entry[..2] == own[..2]);
        let mut group: Vec<_> = alike.map(|(rank, [.., key])| (key as i64, rank)).collect();
        group.sort_unstable();
        group.into_iter().map(|(_, rank)| run.in_world(rank)).collect()
    });
    Ok(enter(run, context, members))
}
