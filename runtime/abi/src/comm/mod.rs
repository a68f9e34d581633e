//! Communicators. All are intra-communicators.

mod cartesian;
mod create;

use std::ffi::c_int;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use twinrail::{Comm, Grid};

use crate::arguments::Pointer;
use crate::attribute::{Labelled, Labels};
use crate::error::{Class, Errhandler, Error, Result};
use crate::group::{Group, Likeness};
use crate::handle::{Handle, Kind, Shared, Table};
use crate::info::Info;
use crate::point_to_point::SendBuffer;

/// `MPI_COMM_WORLD` and `MPI_COMM_SELF`, from `MPI_Init` on.
static PREDEFINED: OnceLock<[Arc<Communicator>; 2]> = OnceLock::new();

#[derive(Default)]
pub struct Communicator {
    /// Unset until the `MPI_Comm_idup` that makes it completes.
    runtime: OnceLock<Comm>,
    handle: OnceLock<Handle<Self>>,
    /// `None` until the program sets one.
    pub errhandler: Mutex<Option<Handle<Errhandler>>>,
    pub send_buffer: SendBuffer,
    grid: Option<Grid>,
    labels: Labels,
}

impl Kind for Communicator {
    const NULL: usize = 0x100;
    const CLASS: Class = Class::COMM;
    const NAME: &str = "communicator";

    fn unknown(handle: Handle<Self>) -> Option<Error> {
        (handle == Handle::WORLD || handle == Handle::SELF).then(|| error!(OTHER, "MPI_Init has not been called"))
    }
}

impl Shared for Communicator {
    fn table() -> &'static Mutex<Table<Self, Arc<Self>>> {
        static TABLE: Mutex<Table<Communicator, Arc<Communicator>>> = Mutex::new(Table::new());
        &TABLE
    }

    #[inline]
    fn predefined(handle: usize) -> Option<&'static Arc<Self>> {
        PREDEFINED.get()?.get(handle.wrapping_sub(Handle::WORLD.0))
    }
}

impl Labelled for Communicator {
    fn labels(&self) -> &Labels {
        &self.labels
    }
}

impl Handle<Communicator> {
    pub const WORLD: Self = Self::new(0x101);
    pub const SELF: Self = Self::new(0x102);
}

impl Communicator {
    /// Makes the predefined communicators.
    pub fn predefine(world: Comm) -> Result<()> {
        let own = world.subgroup(&[world.rank()], 0).wait()?;
        let both = [(world, Handle::WORLD, "MPI_COMM_WORLD"), (own, Handle::SELF, "MPI_COMM_SELF")];
        PREDEFINED.get_or_init(|| {
            both.map(|(runtime, handle, name)| {
                let labels = Labels::named(name);
                Arc::new(Self { runtime: runtime.into(), handle: handle.into(), labels, ..Self::default() })
            })
        });
        Ok(())
    }

    #[inline]
    pub fn runtime(&self) -> Result<&Comm> {
        self.runtime.get().ok_or_else(|| error!(COMM, "the MPI_Comm_idup that makes the communicator is not complete"))
    }

    pub fn handle(&self) -> Handle<Self> {
        self.handle.get().copied().unwrap_or(Handle::NULL)
    }

    fn group(&self) -> Result<Group> {
        let runtime = self.runtime()?;
        Ok((0..runtime.size()).filter_map(|rank| runtime.world_rank(rank)).collect())
    }
}

export!(
    fn Comm_rank(comm: Handle<Communicator>, rank: Pointer<c_int>) {
        rank.set_number(comm.get()?.runtime()?.rank())
    }

    fn Comm_size(comm: Handle<Communicator>, size: Pointer<c_int>) {
        size.set_number(comm.get()?.runtime()?.size())
    }

    fn Comm_group(comm: Handle<Communicator>, group: Pointer<Handle<Group>>) {
        group.create(comm.get()?.group()?)
    }

    fn Comm_compare(comm: Handle<Communicator>, other: Handle<Communicator>, result: Pointer<c_int>) {
        result.set(match comm.get()?.group()?.compare(&other.get()?.group()?) {
            Likeness::Identical if comm != other => Likeness::Congruent,
            likeness => likeness,
        } as c_int)
    }

    fn Comm_test_inter(comm: Handle<Communicator>, result: Pointer<c_int>) {
        comm.get()?;
        result.set_flag(false)
    }

    fn Comm_get_parent(parent: Pointer<Handle<Communicator>>) {
        parent.set(Handle::NULL)
    }

    fn Comm_set_info(comm: Handle<Communicator>, hints: Handle<Info>) {
        comm.get()?;
        hints.ignore_hints()
    }

    fn Comm_get_info(comm: Handle<Communicator>, hints: Pointer<Handle<Info>>) {
        comm.get()?;
        hints.create(Info::from_iter([("mpi_memory_alloc_kinds", "mpi,system")]))
    }

    fn Comm_free(place: Pointer<Handle<Communicator>>) {
        let (handle, comm) = (place.get()?, place.get()?.get()?);
        let free = || {
            handle.owned()?.labels.clear(handle)?;
            comm.send_buffer.release()?;
            place.free()
        };
        free().map_err(|error| error.on(&comm))
    }
);
