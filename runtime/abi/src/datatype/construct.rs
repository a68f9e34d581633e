//! The constructors of derived datatypes, but for those of multi-dimensional arrays.

use std::ffi::c_int;
use std::iter;

use super::recipe::{Combiner, Recipe};
use super::{Datatype, Typemap, scaled};
use crate::arguments::{self, Aint, Pointer, natural};
use crate::error::Result;
use crate::handle::Handle;

/// Where a constructor stores its datatype.
pub type New = Pointer<Handle<Datatype>>;

fn block(old: &Typemap, len: i64) -> Result<Typemap> {
    old.array(natural(len, "a block's length")?)
}

/// Blocks of `old` at displacements that count in units of `scale` bytes.
fn blocks(old: &Typemap, lens: impl IntoIterator<Item = i64>, displacements: Vec<i64>, scale: Aint) -> Result<Typemap> {
    // Blocks of one length share a typemap.
    let lens: Vec<i64> = lens.into_iter().take(displacements.len()).collect();
    let mut distinct = lens.clone();
    distinct.sort_unstable();
    distinct.dedup();
    let maps = distinct.iter().map(|&len| block(old, len)).collect::<Result<Vec<_>>>()?;
    let place = |(len, at)| Ok((scaled(at, scale)?, &maps[distinct.partition_point(|&other| other < len)]));
    Typemap::concat::<&Typemap>(&lens.into_iter().zip(displacements).map(place).collect::<Result<Vec<_>>>()?)
}

export!(
    fn Type_dup(old: Handle<Datatype>, new: New) {
        let mut recipe = Recipe::new::<c_int>(Combiner::Dup);
        let (map, original) = (recipe.datatype(old)?, old.get()?);
        let (committed, labels) = (original.is_committed().into(), original.labels.duplicate(old)?);
        new.create(Datatype { committed, labels, ..recipe.finish(map) })
    }

    fn Type_contiguous<Count>(count: Count, old: Handle<Datatype>, new: New) {
        let mut recipe = Recipe::new::<Count>(Combiner::Contiguous);
        let map = recipe.datatype(old)?.array(arguments::count(recipe.count(count))?)?;
        new.create(recipe.finish(map))
    }

    fn Type_vector<Count>(count: Count, len: Count, stride: Count, old: Handle<Datatype>, new: New) {
        let mut recipe = Recipe::new::<Count>(Combiner::Vector);
        let (count, old) = (arguments::count(recipe.count(count))?, recipe.datatype(old)?);
        let map = block(&old, recipe.count(len))?.repeat(count, scaled(recipe.count(stride), old.extent)?)?;
        new.create(recipe.finish(map))
    }

    fn Type_create_hvector<Count>(count: Count, len: Count, stride: Aint, old: Handle<Datatype>, new: New) {
        let mut recipe = Recipe::new::<Count>(Combiner::Hvector);
        let (count, old) = (arguments::count(recipe.count(count))?, recipe.datatype(old)?);
        let map = block(&old, recipe.count(len))?.repeat(count, recipe.address(stride))?;
        new.create(recipe.finish(map))
    }

    fn Type_indexed<Count>(count: Count, lens: Pointer<Count>, at: Pointer<Count>, old: Handle<Datatype>, new: New) {
        let mut recipe = Recipe::new::<Count>(Combiner::Indexed);
        let (count, old) = (arguments::count(recipe.count(count))?, recipe.datatype(old)?);
        let lens = recipe.each(lens, count, Recipe::count)?;
        let map = blocks(&old, lens, recipe.each(at, count, Recipe::count)?, old.extent)?;
        new.create(recipe.finish(map))
    }

    fn Type_create_hindexed<Count>(
        count: Count,
        lens: Pointer<Count>,
        at: Pointer<Aint>,
        old: Handle<Datatype>,
        new: New,
    ) {
        let mut recipe = Recipe::new::<Count>(Combiner::Hindexed);
        let (count, old) = (arguments::count(recipe.count(count))?, recipe.datatype(old)?);
        let lens = recipe.each(lens, count, Recipe::count)?;
        let map = blocks(&old, lens, recipe.each(at, count, Recipe::address)?, 1)?;
        new.create(recipe.finish(map))
    }

    fn Type_create_indexed_block<Count>(count: Count, len: Count, at: Pointer<Count>, old: Handle<Datatype>, new: New) {
        let mut recipe = Recipe::new::<Count>(Combiner::IndexedBlock);
        let (count, old) = (arguments::count(recipe.count(count))?, recipe.datatype(old)?);
        let lens = iter::repeat(recipe.count(len));
        let map = blocks(&old, lens, recipe.each(at, count, Recipe::count)?, old.extent)?;
        new.create(recipe.finish(map))
    }

    fn Type_create_hindexed_block<Count>(count: Count, len: Count, at: Pointer<Aint>, old: Handle<Datatype>, new: New) {
        let mut recipe = Recipe::new::<Count>(Combiner::HindexedBlock);
        let (count, old) = (arguments::count(recipe.count(count))?, recipe.datatype(old)?);
        let lens = iter::repeat(recipe.count(len));
        let map = blocks(&old, lens, recipe.each(at, count, Recipe::address)?, 1)?;
        new.create(recipe.finish(map))
    }

    fn Type_create_struct<Count>(
        count: Count,
        lens: Pointer<Count>,
        at: Pointer<Aint>,
        members: Pointer<Handle<Datatype>>,
        new: New,
    ) {
        let mut recipe = Recipe::new::<Count>(Combiner::Struct);
        let count = arguments::count(recipe.count(count))?;
        let (lens, at) = (recipe.each(lens, count, Recipe::count)?, recipe.each(at, count, Recipe::address)?);
        let members = recipe.each(members, count, Recipe::datatype)?.into_iter().zip(lens).zip(at);
        let parts = members.map(|((member, len), at)| Ok((at, block(&member?, len)?))).collect::<Result<Vec<_>>>()?;
        new.create(recipe.finish(Typemap::concat(&parts)?.padded()?))
    }

    fn Type_create_resized<Count>(old: Handle<Datatype>, lower: Aint, extent: Aint, new: New) {
        let mut recipe = Recipe::new::<Count>(Combiner::Resized);
        let map = recipe.datatype(old)?.resized(recipe.address(lower), recipe.address(extent));
        new.create(recipe.finish(map))
    }
);
