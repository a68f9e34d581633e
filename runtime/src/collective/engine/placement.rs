//! Where a communicator's ranks are: their order by host, and the route that its sweeps take.

use std::ops::Range;

use bytemuck::{bytes_of, pod_collect_to_vec};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use twinrail_transports::memory::Block;

use super::sweep::{Fold, IMPARTIAL, Share};
use super::{Append, Run, Step};
use crate::ErrorKind;
use crate::job::first_rank;

/// What one rank keeps. It grows with the number of hosts at most, if ranks are dealt to them in turn or in blocks.
pub(crate) struct Placement {
    pub order: Order,
    pub route: Route,
    /// Whether all ranks are known to share a host.
    pub local: bool,
    pub hosts: usize,
}

/// The ranks in a row, with those of a host side by side. A rank's place in the row is its *position*.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Order {
    /// None if each rank's position is its rank.
    stretches: Vec<Stretch>,
}

/// Positions whose ranks are evenly spaced.
#[derive(Serialize, Deserialize)]
struct Stretch {
    position: usize,
    len: usize,
    first: usize,
    step: usize,
}

/// The ranks in their own order.
pub(crate) static BY_RANK: Order = Order { stretches: Vec::new() };

impl Order {
    fn new(ranks: impl Iterator<Item = usize>) -> Self {
        let mut stretches = Vec::<Stretch>::new();
        for (position, rank) in ranks.enumerate() {
            match stretches.last_mut() {
                Some(last) if last.len == 1 && rank > last.first => (last.step, last.len) = (rank - last.first, 2),
                Some(last) if rank == last.first + last.len * last.step => last.len += 1,
                _ => stretches.push(Stretch { position, len: 1, first: rank, step: 1 }),
            }
        }
        if stretches.len() == 1 { Self::default() } else { Self { stretches } }
    }

    #[inline]
    pub fn is_by_rank(&self) -> bool {
        self.stretches.is_empty()
    }

    #[inline]
    pub fn rank_at(&self, position: usize) -> usize {
        let before = &self.stretches[..self.stretches.partition_point(|stretch| stretch.position <= position)];
        before.last().map_or(position, |stretch| stretch.first + (position - stretch.position) * stretch.step)
    }

    pub fn position_of(&self, rank: usize) -> usize {
        let within = |stretch: &Stretch| {
            let offset = rank.checked_sub(stretch.first).filter(|offset| offset.is_multiple_of(stretch.step))?;
            (offset / stretch.step < stretch.len).then_some(stretch.position + offset / stretch.step)
        };
        self.stretches.iter().find_map(within).unwrap_or(rank)
    }
}

/// Consecutive positions.
pub(crate) type Span = Range<usize>;

/// A rank in a sweep, and the positions that it stands for: its own, and those of all ranks below it.
pub(crate) struct Branch {
    pub rank: usize,
    pub span: Span,
}

/// One rank's neighbours in a sweep. Each child stands for the positions that follow those of the one before.
#[derive(Default)]
pub(crate) struct Route {
    pub span: Span,
    pub children: Vec<Branch>,
    pub parent: Option<usize>,
    /// Without a parent: the ranks, this one too, that all exchange with each other.
    pub top: Vec<Branch>,
}

/// The shape of a tree: how many join at each level, and how many may be left at the top.
#[derive(Clone, Copy)]
struct Shape {
    radix: usize,
    top: usize,
}

/// Within a host a message costs less than a hop, above all when ranks share cores and each hop is a wake-up.
const ONE_HOST: Shape = Shape { radix: Route::WIDEST, top: 3 };
/// One rank of each host speaks for it.
const WITHIN_A_HOST: Shape = Shape { top: 1, ..ONE_HOST };
/// Sending a packet costs about a third of a hop.
const BETWEEN_HOSTS: Shape = Shape { radix: 4, top: 4 };

impl Route {
    pub const WIDEST: usize = 16;

    /// Adds the levels of a tree over `count` members, in which this rank is number `index`. `start` gives a member's
    /// first position, and for `count` the end of the last.
    fn climb(
        mut self,
        (index, count): (usize, usize),
        shape: Shape,
        order: &Order,
        start: impl Fn(usize) -> usize,
    ) -> Self {
        if self.parent.is_some() {
            return self;
        }
        let branch = |first: usize, members: usize| Branch {
            rank: order.rank_at(start(first)),
            span: start(first)..start(count.min(first + members)),
        };
        let mut stride = 1;
        while count.div_ceil(stride) > shape.top {
            let wider = stride * shape.radix;
            if !index.is_multiple_of(wider) {
                let parent = Some(branch(index - index % wider, wider).rank);
                return Self { span: branch(index, stride).span, parent, top: Vec::new(), ..self };
            }
            let below = (index + stride..count.min(index + wider)).step_by(stride);
            self.children.extend(below.map(|first| branch(first, stride)));
            stride = wider;
        }
        let top = (0..count).step_by(stride).map(|first| branch(first, stride)).collect();
        Self { span: branch(index, stride).span, top, ..self }
    }

    fn by_rank(rank: usize, size: usize, shape: Shape) -> Self {
        Self::default().climb((rank, size), shape, &BY_RANK, |rank| rank)
    }
}

/// What the top of a sweep makes of every rank's host.
#[derive(Serialize, Deserialize)]
struct Hosts {
    order: Order,
    /// The first position of each host, then the number of ranks.
    bounds: Vec<usize>,
}

impl Hosts {
    fn new(host_of_each_rank: &[u64]) -> Self {
        let mut first_ranks = FxHashMap::default();
        let numbered = host_of_each_rank.iter().enumerate();
        let mut ranks: Vec<_> = numbered.map(|(rank, host)| (*first_ranks.entry(host).or_insert(rank), rank)).collect();
        ranks.sort_unstable();
        let bounds = (0..=ranks.len()).filter(|&at| ranks.get(at).is_none_or(|(first, rank)| first == rank)).collect();
        Self { order: Order::new(ranks.iter().map(|&(_, rank)| rank)), bounds }
    }

    fn placement(self, rank: usize) -> Placement {
        let Self { order, bounds } = self;
        if let [_, size] = bounds[..] {
            return Placement::one_host(rank, size);
        }
        let position = order.position_of(rank);
        let host = bounds.partition_point(|&start| start <= position) - 1;
        let (start, end) = (bounds[host], bounds[host + 1]);
        let route = Route::default()
            .climb((position - start, end - start), WITHIN_A_HOST, &order, |index| start + index)
            .climb((host, bounds.len() - 1), BETWEEN_HOSTS, &order, |host| bounds[host]);
        Placement { order, route, local: false, hosts: bounds.len() - 1 }
    }
}

struct Survey;

impl Fold for Survey {
    fn merge<'a>(&self, left: Share<'a>, right: Share<'a>) -> Share<'a> {
        Append.merge(left, right)
    }

    fn finish(&self, all: &mut Share<'_>) {
        let hosts = Hosts::new(&pod_collect_to_vec(all));
        *all = Share::Merged(Block::from_vec(postcard::to_stdvec(&hosts).expect("numbers can be encoded")));
    }
}

impl Placement {
    fn one_host(rank: usize, size: usize) -> Self {
        Self { order: Order::default(), route: Route::by_rank(rank, size, ONE_HOST), local: true, hosts: 1 }
    }

    /// A message to another core costs several within one, so each thread of a job of tasks counts as a host.
    pub(super) fn on_threads(rank: usize, size: usize, threads: usize) -> Self {
        let bounds = (0..=threads).map(|thread| first_rank(thread, threads, size)).collect();
        Hosts { order: Order::default(), bounds }.placement(rank)
    }

    /// Asks every rank for its host.
    pub(super) async fn survey(run: &Run, host: u64) -> Step<Self> {
        let route = Route::by_rank(run.rank(), run.size(), BETWEEN_HOSTS);
        let answer = run.sweep_along(&route, Ok(IMPARTIAL), bytes_of(&host), &Survey).await?;
        let hosts: Option<Hosts> = postcard::from_bytes(&answer).ok();
        let garbled = || ErrorKind::Broken("the ranks could not agree on their hosts".into());
        Ok(hosts.ok_or_else(garbled)?.placement(run.rank()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn placements(hosts: &[u64]) -> Vec<Placement> {
        (0..hosts.len()).map(|rank| Hosts::new(hosts).placement(rank)).collect()
    }

    /// The ranks below one, in the order in which their shares are merged.
    fn visit(placements: &[Placement], &Branch { rank, ref span }: &Branch, visited: &mut Vec<usize>) {
        let (route, start) = (&placements[rank].route, visited.len());
        visited.push(rank);
        for child in &route.children {
            assert_eq!(placements[child.rank].route.parent, Some(rank));
            visit(placements, child, visited);
        }
        assert_eq!([span, &route.span], [&(start..visited.len()); 2]);
    }

    #[test]
    fn a_sweep_merges_the_ranks_in_order_and_leaves_each_host_from_one_rank() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let host_count = random.u64(1..30);
            let hosts: Vec<_> = (0..random.usize(1..80)).map(|_| random.u64(..host_count)).collect();
            let placements = placements(&hosts);
            let mut visited = Vec::new();
            placements[0].route.top.iter().for_each(|top| visit(&placements, top, &mut visited));
            assert_eq!(visited.len(), hosts.len());
            for (position, &rank) in visited.iter().enumerate() {
                let Placement { order, route, .. } = &placements[rank];
                assert_eq!((order.rank_at(position), order.position_of(rank)), (rank, position));
                let first_of_its_host = !hosts[..rank].contains(&hosts[rank]);
                assert!(first_of_its_host || route.parent.is_none_or(|parent| hosts[parent] == hosts[rank]));
            }
        }
    }

    #[test]
    fn regular_placements_take_little_memory() {
        let stretches = |host_of: fn(u64) -> u64| Hosts::new(&Vec::from_iter((0..4096).map(host_of))).order.stretches;
        assert_eq!(stretches(|rank| rank / 64).len(), 0);
        assert_eq!(stretches(|rank| rank % 64).len(), 64);
    }
}
