//! Groups: ordered sets of the world's ranks.

use std::collections::HashMap;
use std::ffi::c_int;
use std::mem;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;

use crate::arguments::{self, Pointer, natural};
use crate::environment;
use crate::error::{Class, Result};
use crate::handle::{Handle, Kind, Shared, Table};
use crate::point_to_point::PROC_NULL;

const EMPTY: Handle<Group> = Handle::new(0x109);

/// The result of comparing groups or communicators.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Likeness {
    Identical = 201,
    Congruent,
    Similar,
    Unequal,
}

#[derive(Default)]
pub struct Group {
    /// Each member's rank in the world.
    members: Vec<usize>,
    /// The other way round.
    ranks: HashMap<usize, usize>,
}

impl Kind for Group {
    const NULL: usize = 0x108;
    const CLASS: Class = Class::GROUP;
    const NAME: &str = "group";
}

impl Shared for Group {
    fn table() -> &'static Mutex<Table<Self, Arc<Self>>> {
        static TABLE: Mutex<Table<Group, Arc<Group>>> = Mutex::new(Table::new());
        &TABLE
    }

    fn predefined(handle: usize) -> Option<&'static Arc<Self>> {
        static NOBODY: LazyLock<Arc<Group>> = LazyLock::new(Arc::default);
        (handle == EMPTY.0).then(|| &*NOBODY)
    }
}

impl FromIterator<usize> for Group {
    fn from_iter<I: IntoIterator<Item = usize>>(members: I) -> Self {
        let members = Vec::from_iter(members);
        Self { ranks: members.iter().copied().zip(0..).collect(), members }
    }
}

impl Group {
    /// Each member's rank in the world.
    pub fn members(&self) -> impl ExactSizeIterator<Item = usize> {
        self.members.iter().copied()
    }

    /// The rank in this group of a rank of the world.
    pub fn rank_of(&self, member: usize) -> Option<usize> {
        self.ranks.get(&member).copied()
    }

    /// This process's rank.
    pub fn own_rank(&self) -> Option<usize> {
        self.rank_of(environment::world()?.rank())
    }

    pub fn compare(&self, other: &Self) -> Likeness {
        if self.members == other.members {
            Likeness::Identical
        } else if self.members.len() == other.members.len() && self.members_outside(other).next().is_none() {
            Likeness::Similar
        } else {
            Likeness::Unequal
        }
    }

    fn members_outside(&self, other: &Self) -> impl Iterator<Item = usize> {
        self.members().filter(|&member| other.rank_of(member).is_none())
    }

    /// The members at `ranks`, which must all differ.
    fn select(&self, ranks: impl IntoIterator<Item = c_int>) -> Result<Self> {
        let mut taken = vec![false; self.members.len()];
        let take = |rank| {
            let rank = arguments::rank(rank, self.members.len())?;
            ensure!(!mem::replace(&mut taken[rank], true), RANK, "rank {rank} is named twice");
            Ok(self.members[rank])
        };
        ranks.into_iter().map(take).collect()
    }

    fn select_listed(&self, count: c_int, ranks: Pointer<c_int>) -> Result<Self> {
        self.select(ranks.slice(natural(count, "the number of ranks")?)?.iter().copied())
    }

    fn select_ranges(&self, count: c_int, ranges: Pointer<[c_int; 3]>) -> Result<Self> {
        let ranges = ranges.slice(natural(count, "the number of ranges")?)?;
        for &[first, last, stride] in ranges {
            let leads_there = stride != 0 && (first == last || (first < last) == (stride > 0));
            ensure!(leads_there, ARG, "a stride of {stride} does not lead from {first} to {last}");
        }
        self.select(ranges.iter().flat_map(|range| {
            let [first, last, stride] = range.map(i64::from);
            (0..=(last - first) / stride).map(move |step| (first + step * stride) as c_int)
        }))
    }
}

impl Pointer<Handle<Group>> {
    /// Stores a handle for the group of these ranks of the world.
    pub fn create_of(self, members: impl Iterator<Item = usize>) -> Result<()> {
        let group: Group = members.collect();
        if group.members.is_empty() { self.set(EMPTY) } else { self.create(group) }
    }
}

export!(
    fn Group_size(group: Handle<Group>, size: Pointer<c_int>) {
        size.set_number(group.get()?.members.len())
    }

    fn Group_rank(group: Handle<Group>, rank: Pointer<c_int>) {
        rank.set_or_undefined(group.get()?.own_rank())
    }

    fn Group_translate_ranks(
        from: Handle<Group>,
        count: c_int,
        ranks: Pointer<c_int>,
        to: Handle<Group>,
        results: Pointer<c_int>,
    ) {
        let (from, to) = (from.get()?, to.get()?);
        (0..natural(count, "the number of ranks")?).try_for_each(|index| match ranks.at(index).get()? {
            PROC_NULL => results.at(index).set(PROC_NULL),
            rank => {
                let member = from.members[arguments::rank(rank, from.members.len())?];
                results.at(index).set_or_undefined(to.rank_of(member))
            }
        })
    }

    fn Group_compare(first: Handle<Group>, second: Handle<Group>, result: Pointer<c_int>) {
        result.set(first.get()?.compare(&*second.get()?) as c_int)
    }

    fn Group_union(first: Handle<Group>, second: Handle<Group>, result: Pointer<Handle<Group>>) {
        let (first, second) = (first.get()?, second.get()?);
        result.create_of(first.members().chain(second.members_outside(&first)))
    }

    fn Group_intersection(first: Handle<Group>, second: Handle<Group>, result: Pointer<Handle<Group>>) {
        let (first, second) = (first.get()?, second.get()?);
        result.create_of(first.members().filter(|&member| second.rank_of(member).is_some()))
    }

    fn Group_difference(first: Handle<Group>, second: Handle<Group>, result: Pointer<Handle<Group>>) {
        result.create_of(first.get()?.members_outside(&*second.get()?))
    }

    fn Group_incl(group: Handle<Group>, count: c_int, ranks: Pointer<c_int>, result: Pointer<Handle<Group>>) {
        result.create_of(group.get()?.select_listed(count, ranks)?.members())
    }

    fn Group_excl(group: Handle<Group>, count: c_int, ranks: Pointer<c_int>, result: Pointer<Handle<Group>>) {
        let group = group.get()?;
        result.create_of(group.members_outside(&group.select_listed(count, ranks)?))
    }

    fn Group_range_incl(group: Handle<Group>, count: c_int, ranges: Pointer<[c_int; 3]>, new: Pointer<Handle<Group>>) {
        new.create_of(group.get()?.select_ranges(count, ranges)?.members())
    }

    fn Group_range_excl(group: Handle<Group>, count: c_int, ranges: Pointer<[c_int; 3]>, new: Pointer<Handle<Group>>) {
        let group = group.get()?;
        new.create_of(group.members_outside(&group.select_ranges(count, ranges)?))
    }

    fn Group_free(group: Pointer<Handle<Group>>) {
        if group.get()? == EMPTY { group.set(Handle::NULL) } else { group.free() }
    }
);
