//! Cartesian topologies. Ranks are never reordered.

use std::ffi::c_int;

use twinrail::Grid;

use super::Communicator;
use super::create::New;
use crate::arguments::{self, Pointer};
use crate::error::Result;
use crate::handle::Handle;
use crate::point_to_point::PROC_NULL;

/// `MPI_CART`.
const CARTESIAN: c_int = 211;

impl Communicator {
    fn grid(&self) -> Result<&Grid> {
        self.grid.as_ref().ok_or_else(|| error!(TOPOLOGY, "the communicator has no Cartesian topology"))
    }

    /// A grid that fits in this communicator, and this process's rank in it.
    fn place(&self, count: c_int, sides: Pointer<c_int>, periodic: Pointer<c_int>) -> Result<(Grid, Option<usize>)> {
        let (runtime, sides) = (self.runtime()?, read_sides(count, sides)?);
        let grid = Grid::new(&sides, &read_flags(sides.len(), periodic)?).map_err(as_bad_dimensions)?;
        let (needed, size) = (grid.size(), runtime.size());
        ensure!(needed <= size, ARG, "a grid of {sides:?} needs {needed} ranks, but the communicator has {size}");
        Ok((grid, Some(runtime.rank()).filter(|&rank| rank < needed)))
    }
}

fn as_bad_dimensions(error: twinrail::Error) -> crate::error::Error {
    error!(DIMS, "{}", error.kind())
}

fn read_sides(count: c_int, sides: Pointer<c_int>) -> Result<Vec<usize>> {
    let natural = |number: c_int| usize::try_from(number).map_err(|_| error!(DIMS, "{number} is negative"));
    sides.slice(natural(count)?)?.iter().copied().map(natural).collect()
}

fn read_flags(count: usize, flags: Pointer<c_int>) -> Result<Vec<bool>> {
    Ok(flags.slice(count)?.iter().map(|&flag| flag != 0).collect())
}

/// Stores one number for each dimension in an array of `room`.
fn store(array: Pointer<c_int>, room: c_int, numbers: &[usize]) -> Result<()> {
    ensure!(i64::from(room) >= numbers.len() as i64, ARG, "an array of {room} is too short for {}", numbers.len());
    array.fill(numbers.iter().map(|&number| number as c_int))
}

export!(
    fn Dims_create(size: c_int, count: c_int, sides: Pointer<c_int>) {
        let (size, given) = (arguments::natural(size, "the number of ranks")?, read_sides(count, sides)?);
        let grid = Grid::balanced(size, &given, &vec![false; given.len()]).map_err(as_bad_dimensions)?;
        store(sides, count, grid.dimensions())
    }

    fn Cart_create(
        comm: Handle<Communicator>,
        count: c_int,
        sides: Pointer<c_int>,
        periodic: Pointer<c_int>,
        _reorder: c_int,
        new: New,
    ) {
        let (comm, new) = (comm.get()?, new.required()?);
        let (grid, rank) = comm.place(count, sides, periodic)?;
        comm.create(comm.split(rank.map(|_| 0), 0)?, Some(grid), new)
    }

    fn Cart_map(
        comm: Handle<Communicator>,
        count: c_int,
        sides: Pointer<c_int>,
        periodic: Pointer<c_int>,
        rank: Pointer<c_int>,
    ) {
        rank.set_or_undefined(comm.get()?.place(count, sides, periodic)?.1)
    }

    fn Cart_sub(comm: Handle<Communicator>, kept: Pointer<c_int>, new: New) {
        let (comm, new) = (comm.get()?, new.required()?);
        let grid = comm.grid()?;
        let kept = read_flags(grid.dimensions().len(), kept)?;
        let axes = (0..kept.len()).filter(|&axis| kept[axis]);
        let (sides, periodic): (Vec<_>, Vec<_>) = axes.map(|at| (grid.dimensions()[at], grid.periodic()[at])).unzip();
        let own = grid.coordinates(comm.runtime()?.rank());
        let corner: Vec<_> = own.iter().zip(&kept).map(|(&at, &kept)| if kept { 0 } else { at as isize }).collect();
        comm.create(comm.split(grid.rank_at(&corner), 0)?, Some(Grid::new(&sides, &periodic)?), new)
    }

    fn Topo_test(comm: Handle<Communicator>, kind: Pointer<c_int>) {
        kind.set_or_undefined(comm.get()?.grid.as_ref().map(|_| CARTESIAN))
    }

    fn Cartdim_get(comm: Handle<Communicator>, count: Pointer<c_int>) {
        count.set_number(comm.get()?.grid()?.dimensions().len())
    }

    fn Cart_get(
        comm: Handle<Communicator>,
        room: c_int,
        sides: Pointer<c_int>,
        periodic: Pointer<c_int>,
        coordinates: Pointer<c_int>,
    ) {
        let comm = comm.get()?;
        let grid = comm.grid()?;
        store(sides, room, grid.dimensions())?;
        periodic.fill(grid.periodic().iter().map(|&flag| flag.into()))?;
        store(coordinates, room, &grid.coordinates(comm.runtime()?.rank()))
    }

    fn Cart_coords(comm: Handle<Communicator>, rank: c_int, room: c_int, coordinates: Pointer<c_int>) {
        let comm = comm.get()?;
        let grid = comm.grid()?;
        store(coordinates, room, &grid.coordinates(arguments::rank(rank, grid.size())?))
    }

    fn Cart_rank(comm: Handle<Communicator>, coordinates: Pointer<c_int>, rank: Pointer<c_int>) {
        let comm = comm.get()?;
        let (grid, sides) = (comm.grid()?, comm.grid()?.dimensions());
        let at: Vec<_> = coordinates.slice(sides.len())?.iter().map(|&at| at as isize).collect();
        rank.set_number(grid.rank_at(&at).ok_or_else(|| error!(ARG, "{at:?} is outside a grid of {sides:?}"))?)
    }

    fn Cart_shift(comm: Handle<Communicator>, axis: c_int, distance: c_int, from: Pointer<c_int>, to: Pointer<c_int>) {
        let comm = comm.get()?;
        let (grid, rank, count) = (comm.grid()?, comm.runtime()?.rank(), comm.grid()?.dimensions().len());
        ensure!((axis as usize) < count, ARG, "there is no direction {axis} among {count}");
        let neighbour = |distance| grid.neighbour(rank, axis as usize, distance).map_or(PROC_NULL, |it| it as c_int);
        from.set(neighbour(-(distance as isize)))?;
        to.set(neighbour(distance as isize))
    }
);
