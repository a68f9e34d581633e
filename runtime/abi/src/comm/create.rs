//! Making communicators from others.

use std::ffi::c_int;
use std::sync::Arc;

use parking_lot::Mutex;
use twinrail::{Comm, Grid};

use super::Communicator;
use crate::arguments::{self, Pointer, UNDEFINED, natural};
use crate::error::Result;
use crate::group::Group;
use crate::handle::Handle;
use crate::info::Info;
use crate::request::{Ending, Request};

/// Where a constructor stores its communicator.
pub type New = Pointer<Handle<Communicator>>;

const TYPE_SHARED: c_int = 221;
/// The other split types, which ask for hardware that the library does not tell apart.
const TYPES_OF_HARDWARE: std::ops::RangeInclusive<c_int> = 222..=224;

impl Communicator {
    /// Stores a handle for `child`, which inherits the error handler.
    fn adopt(&self, child: Self, new: New) -> Result<Arc<Self>> {
        let child = Arc::new(Self { errhandler: Mutex::new(*self.errhandler.lock()), ..child });
        new.create(child.clone())?;
        let handle = new.get()?;
        child.handle.get_or_init(|| handle);
        Ok(child)
    }

    /// Stores a handle for a communicator made from this one, or null for a rank that is not in it.
    pub(super) fn create(&self, runtime: Option<Comm>, grid: Option<Grid>, new: New) -> Result<()> {
        let Some(runtime) = runtime else { return new.set(Handle::NULL) };
        self.adopt(Self { runtime: runtime.into(), grid, ..Self::default() }, new).map(drop)
    }

    pub(super) fn split(&self, color: Option<usize>, key: i64) -> Result<Option<Comm>> {
        Ok(self.runtime()?.split_by_color_with_key(color, key).wait()?)
    }

    /// The rank here of each member of the group.
    fn ranks_of(&self, group: &Group) -> Result<Vec<usize>> {
        let own = self.group()?;
        let ranks = group.members().map(|member| own.rank_of(member)).collect::<Option<_>>();
        ranks.ok_or_else(|| error!(GROUP, "the group has a member that the communicator lacks"))
    }
}

fn duplicate(handle: Handle<Communicator>, hints: Handle<Info>, new: New, ending: Ending) -> Result<()> {
    let comm = handle.get()?;
    hints.ignore_hints()?;
    new.set(Handle::NULL)?;
    // Posted first, so that the others are not left waiting if an attribute cannot be copied here.
    let duplicating = comm.runtime()?.duplicate();
    let child = Communicator { labels: comm.labels.duplicate(handle)?, grid: comm.grid.clone(), ..Default::default() };
    let child = comm.adopt(child, new)?;
    ending.after(&comm, duplicating, move |runtime| {
        child.runtime.get_or_init(|| runtime);
        Ok(())
    })
}

export!(
    fn Comm_dup(comm: Handle<Communicator>, new: New) {
        duplicate(comm, Handle::NULL, new, Ending::WAIT)
    }

    fn Comm_dup_with_info(comm: Handle<Communicator>, hints: Handle<Info>, new: New) {
        duplicate(comm, hints, new, Ending::WAIT)
    }

    fn Comm_idup(comm: Handle<Communicator>, new: New, request: Pointer<Handle<Request>>) {
        duplicate(comm, Handle::NULL, new, Ending::request(request)?)
    }

    fn Comm_idup_with_info(
        comm: Handle<Communicator>,
        hints: Handle<Info>,
        new: New,
        request: Pointer<Handle<Request>>,
    ) {
        duplicate(comm, hints, new, Ending::request(request)?)
    }

    fn Comm_split(comm: Handle<Communicator>, color: c_int, key: c_int, new: New) {
        let (comm, new) = (comm.get()?, new.required()?);
        let color = (color != UNDEFINED).then(|| natural(color, "the color")).transpose()?;
        comm.create(comm.split(color, key.into())?, None, new)
    }

    fn Comm_split_type(comm: Handle<Communicator>, kind: c_int, key: c_int, hints: Handle<Info>, new: New) {
        let (comm, new) = (comm.get()?, new.required()?);
        ensure!(matches!(kind, TYPE_SHARED | UNDEFINED) || TYPES_OF_HARDWARE.contains(&kind), ARG, "{kind} is no type");
        let shared = kind == TYPE_SHARED
            || (kind != UNDEFINED && hints.hint("mpi_hw_resource_type")?.is_some_and(|it| it == b"mpi_shared_memory"));
        let ordered = comm.split(shared.then_some(0), key.into())?;
        comm.create(ordered.map(|ordered| ordered.split_shared().wait()).transpose()?, None, new)
    }

    fn Comm_create(comm: Handle<Communicator>, group: Handle<Group>, new: New) {
        let (comm, group, new) = (comm.get()?, group.get()?, new.required()?);
        // Ranks may pass different groups, which are then disjoint: the first member tells them apart.
        let (ranks, own) = (comm.ranks_of(&group)?, group.own_rank());
        comm.create(comm.split(own.map(|_| ranks[0]), own.unwrap_or(0) as i64)?, None, new)
    }

    fn Comm_create_group(comm: Handle<Communicator>, group: Handle<Group>, tag: c_int, new: New) {
        let (comm, group, tag, new) = (comm.get()?, group.get()?, arguments::tag(tag)?, new.required()?);
        let (runtime, ranks) = (comm.runtime()?, comm.ranks_of(&group)?);
        comm.create(group.own_rank().map(|_| runtime.subgroup(&ranks, tag).wait()).transpose()?, None, new)
    }
);
