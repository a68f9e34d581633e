//! The trees along which large data is broadcast and reduced.

use super::placement::{Order, Route};

/// One rank's neighbours. Every subtree covers consecutive positions, so a reduction keeps its operands in order.
#[derive(Default)]
pub(crate) struct Tree {
    pub parent: Option<usize>,
    /// Farthest first.
    pub children: Vec<usize>,
}

/// Whether so many segments get through a chain of ranks sooner than through a tree, whose root handles each of them
/// once for every level.
pub(crate) fn suits_a_chain(segments: usize, ranks: usize) -> bool {
    segments + ranks - 2 <= segments * ranks.next_power_of_two().ilog2() as usize
}

impl Tree {
    pub fn new(order: &Order, rank: usize, root: usize, ranks: usize, segments: usize) -> Self {
        let shape = if suits_a_chain(segments, ranks) { Self::chain } else { Self::halving };
        let Self { parent, mut children } = shape(order.position_of(rank), order.position_of(root), ranks);
        children.iter_mut().for_each(|child| *child = order.rank_at(*child));
        Self { parent: parent.map(|parent| order.rank_at(parent)), children }
    }

    /// A sweep's route, hung from the rank at position `root`. It is wide within a host and enters each host once, but
    /// its subtrees are in no order.
    pub fn along(route: &Route, rank: usize, root: usize) -> Self {
        let peers = route.top.iter().filter(|peer| peer.rank != rank);
        let towards_root = route.children.iter().chain(peers.clone()).find(|branch| branch.span.contains(&root));
        let below = route.span.contains(&root);
        let parent = towards_root.map(|branch| branch.rank).or(route.parent.filter(|_| !below));
        let outside = route.parent.into_iter().chain(peers.map(|peer| peer.rank)).filter(|_| below);
        let neighbours = outside.chain(route.children.iter().rev().map(|child| child.rank));
        Self { parent, children: neighbours.filter(|&neighbour| Some(neighbour) != parent).collect() }
    }

    /// A chain on each side of the root.
    fn chain(position: usize, root: usize, count: usize) -> Self {
        let below = position.checked_sub(1).filter(|_| position <= root);
        let above = Some(position + 1).filter(|&next| position >= root && next < count);
        let parent = (position != root).then(|| if position < root { position + 1 } else { position - 1 });
        Self { parent, children: below.into_iter().chain(above).collect() }
    }

    /// The leader of a range hands the half that it is not in to that half's first position, and so on.
    fn halving(position: usize, root: usize, count: usize) -> Self {
        let (mut tree, mut range, mut leader) = (Self::default(), 0..count, root);
        while range.len() > 1 {
            let middle = range.start + range.len() / 2;
            let (lower, upper) = (range.start..middle, middle..range.end);
            let (kept, handed) = if leader < middle { (lower, upper) } else { (upper, lower) };
            if position == leader {
                tree.children.push(handed.start);
            } else if position == handed.start {
                tree.parent = Some(leader);
            }
            (leader, range) = if kept.contains(&position) { (leader, kept) } else { (handed.start, handed) };
        }
        tree
    }
}
