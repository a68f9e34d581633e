//! Datatypes for a part of a multi-dimensional array.

use std::ffi::c_int;

use super::construct::New;
use super::recipe::{Combiner, Recipe};
use super::{Datatype, Typemap, scaled};
use crate::arguments::{self, Pointer, natural};
use crate::error::Result;
use crate::handle::Handle;

const ORDER_C: c_int = 0xC;
const ORDER_FORTRAN: c_int = 0xF;
const DISTRIBUTE_NONE: c_int = 16;
const DISTRIBUTE_BLOCK: c_int = 17;
const DISTRIBUTE_CYCLIC: c_int = 18;
const DISTRIBUTE_DFLT_DARG: c_int = 19;

/// The indices taken along one dimension: a block of `len` at `first`, and again every `period` until the end.
struct Axis {
    size: usize,
    first: usize,
    len: usize,
    period: usize,
}

impl Axis {
    fn of_subarray(size: i64, len: i64, first: i64) -> Result<Self> {
        let (size, len, first) = (natural(size, "a size")?, natural(len, "a subsize")?, natural(first, "a start")?);
        ensure!(first + len <= size, ARG, "{len} elements from {first} on do not fit in {size}");
        Ok(Self { size, first, len, period: size.max(1) })
    }

    /// The share of the process at `place` among `processes`.
    fn of_darray(size: i64, distribution: c_int, argument: c_int, processes: usize, place: usize) -> Result<Self> {
        let size = natural(size, "a size")?;
        let len = match (distribution, argument) {
            (DISTRIBUTE_NONE, _) => size,
            (DISTRIBUTE_BLOCK, DISTRIBUTE_DFLT_DARG) => size.div_ceil(processes),
            (DISTRIBUTE_CYCLIC, DISTRIBUTE_DFLT_DARG) => 1,
            (DISTRIBUTE_BLOCK | DISTRIBUTE_CYCLIC, 1..) => argument as usize,
            _ => return Err(error!(ARG, "{distribution} with the argument {argument} is not a distribution")),
        };
        let period = len.saturating_mul(processes);
        let covers = distribution == DISTRIBUTE_CYCLIC || period >= size;
        ensure!(covers, ARG, "{processes} blocks of {len} do not cover {size} elements");
        Ok(Self { size, first: len.saturating_mul(place).min(size), len, period: period.clamp(1, size.max(1)) })
    }

    /// The taken ones of a row of `element`s, with the bounds of the whole row.
    fn take(&self, element: &Typemap) -> Result<Typemap> {
        let bytes = |elements: usize| scaled(elements as u64, element.extent);
        let (whole, rest) = ((self.size - self.first) / self.period, (self.size - self.first) % self.period);
        let blocks = element.array(self.len.min(self.size))?.repeat(whole, bytes(self.period)?)?;
        let last = (bytes(self.size - rest)?, element.array(self.len.min(rest))?);
        Ok(Typemap::concat(&[(bytes(self.first)?, blocks), last])?.resized(0, bytes(self.size)?))
    }
}

fn part_of_array(mut axes: Vec<Axis>, order: c_int, element: Typemap) -> Result<Typemap> {
    ensure!(!axes.is_empty(), ARG, "the array has no dimensions");
    ensure!(matches!(order, ORDER_C | ORDER_FORTRAN), ARG, "{order} is not an order");
    if order == ORDER_C {
        axes.reverse();
    }
    axes.iter().try_fold(element, |element, axis| axis.take(&element))
}

export!(
    fn Type_create_subarray<Count>(
        dimensions: c_int,
        sizes: Pointer<Count>,
        subsizes: Pointer<Count>,
        starts: Pointer<Count>,
        order: c_int,
        old: Handle<Datatype>,
        new: New,
    ) {
        let mut recipe = Recipe::new::<Count>(Combiner::Subarray);
        let dimensions = natural(recipe.integer(dimensions), "the number of dimensions")?;
        let mut read = |array| recipe.each(array, dimensions, Recipe::count);
        let (sizes, subsizes, starts) = (read(sizes)?, read(subsizes)?, read(starts)?);
        let axes = (0..dimensions).map(|axis| Axis::of_subarray(sizes[axis], subsizes[axis], starts[axis]));
        let map = part_of_array(axes.collect::<Result<_>>()?, recipe.integer(order), recipe.datatype(old)?)?;
        new.create(recipe.finish(map))
    }

    fn Type_create_darray<Count>(
        size: c_int,
        rank: c_int,
        dimensions: c_int,
        sizes: Pointer<Count>,
        distributions: Pointer<c_int>,
        block_lens: Pointer<c_int>,
        grid: Pointer<c_int>,
        order: c_int,
        old: Handle<Datatype>,
        new: New,
    ) {
        let mut recipe = Recipe::new::<Count>(Combiner::Darray);
        let mut remaining = natural(recipe.integer(size), "the number of processes")?;
        let rank = arguments::rank(recipe.integer(rank), remaining)?;
        let dimensions = natural(recipe.integer(dimensions), "the number of dimensions")?;
        let sizes = recipe.each(sizes, dimensions, Recipe::count)?;
        let mut read = |array| recipe.each(array, dimensions, Recipe::integer);
        let (distributions, block_lens, grid) = (read(distributions)?, read(block_lens)?, read(grid)?);
        let product = grid.iter().try_fold(1, |product: c_int, &side| product.checked_mul(side.max(0)));
        ensure!(product == Some(size), ARG, "a grid of {grid:?} does not have {size} processes");
        let axes = (0..dimensions).map(|axis| {
            // The processes are in row-major order, whatever the order of the array.
            let side = grid[axis] as usize;
            remaining /= side;
            Axis::of_darray(sizes[axis], distributions[axis], block_lens[axis], side, rank / remaining % side)
        });
        let map = part_of_array(axes.collect::<Result<_>>()?, recipe.integer(order), recipe.datatype(old)?)?;
        new.create(recipe.finish(map))
    }
);
