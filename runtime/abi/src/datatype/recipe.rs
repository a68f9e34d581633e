//! The call that made a derived datatype, as `MPI_Type_get_contents` gives it back.

use std::ffi::c_int;
use std::sync::Arc;

use super::{Datatype, Origin, Typemap};
use crate::arguments::{Aint, Pointer, natural};
use crate::error::Result;
use crate::handle::{Handle, Ref};

/// `MPI_COMBINER_*`.
#[derive(Clone, Copy)]
pub enum Combiner {
    Named = 101,
    Dup,
    Contiguous,
    Vector,
    Hvector,
    Indexed,
    Hindexed,
    IndexedBlock,
    HindexedBlock,
    Struct,
    Subarray,
    Darray,
    Resized = 116,
}

/// A constructor's arguments. Reading them through it, in order, records them.
pub struct Recipe {
    combiner: Combiner,
    /// Whether the constructor was a large-count form, which files counts and addresses together.
    large: bool,
    integers: Vec<c_int>,
    addresses: Vec<Aint>,
    large_counts: Vec<i64>,
    datatypes: Vec<Ref<Datatype>>,
}

impl Recipe {
    /// For a constructor whose counts have the type `C`.
    pub fn new<C>(combiner: Combiner) -> Self {
        let large = size_of::<C>() > size_of::<c_int>();
        Self { combiner, large, integers: vec![], addresses: vec![], large_counts: vec![], datatypes: vec![] }
    }

    pub fn integer(&mut self, integer: c_int) -> c_int {
        self.integers.push(integer);
        integer
    }

    pub fn count(&mut self, count: impl Into<i64>) -> i64 {
        let count = count.into();
        if self.large {
            self.large_counts.push(count)
        } else {
            self.integers.push(count as c_int)
        }
        count
    }

    pub fn address(&mut self, address: Aint) -> Aint {
        if self.large { &mut self.large_counts } else { &mut self.addresses }.push(address);
        address
    }

    pub fn datatype(&mut self, datatype: Handle<Datatype>) -> Result<Typemap> {
        let datatype = datatype.get()?;
        self.datatypes.push(datatype.clone());
        Ok(datatype.map.clone())
    }

    /// Reads an array with one of the methods above.
    pub fn each<T: Copy, R>(&mut self, array: Pointer<T>, len: usize, read: fn(&mut Self, T) -> R) -> Result<Vec<R>> {
        Ok(array.slice(len)?.iter().map(|&value| read(self, value)).collect())
    }

    pub fn finish(self, map: Typemap) -> Datatype {
        Datatype::new(map, Origin::Derived(Arc::new(self)))
    }

    fn of(datatype: Handle<Datatype>, large_form: bool) -> Result<Arc<Self>> {
        let Origin::Derived(recipe) = datatype.get()?.origin.clone() else {
            return Ok(Arc::new(Self::new::<c_int>(Combiner::Named)));
        };
        ensure!(large_form || !recipe.large, TYPE, "a large-count constructor made the datatype; use the _c form");
        Ok(recipe)
    }

    fn lengths(&self) -> [usize; 4] {
        [self.integers.len(), self.addresses.len(), self.large_counts.len(), self.datatypes.len()]
    }

    fn store(
        &self,
        room: [i64; 4],
        integers: Pointer<c_int>,
        addresses: Pointer<Aint>,
        datatypes: Pointer<Handle<Datatype>>,
    ) -> Result<()> {
        ensure!(!matches!(self.combiner, Combiner::Named), TYPE, "a predefined datatype has no contents");
        for (room, len) in room.into_iter().zip(self.lengths()) {
            ensure!(natural(room, "an array's length")? >= len, ARG, "an array of {room} is too short for {len}");
        }
        integers.fill(self.integers.iter().copied())?;
        addresses.fill(self.addresses.iter().copied())?;
        self.datatypes.iter().enumerate().try_for_each(|(index, datatype)| match &datatype.origin {
            Origin::Predefined(handle) => datatypes.at(index).set(*handle),
            origin => {
                let copy = Datatype::new(datatype.map.clone(), origin.clone());
                datatypes.at(index).create(Datatype { committed: datatype.is_committed().into(), ..copy })
            }
        })
    }
}

export!(
    fn Type_get_envelope(
        datatype: Handle<Datatype>,
        integers: Pointer<c_int>,
        addresses: Pointer<c_int>,
        datatypes: Pointer<c_int>,
        combiner: Pointer<c_int>,
    ) {
        let recipe = Recipe::of(datatype, false)?;
        integers.set_number(recipe.integers.len())?;
        addresses.set_number(recipe.addresses.len())?;
        datatypes.set_number(recipe.datatypes.len())?;
        combiner.set(recipe.combiner as c_int)
    }

    fn Type_get_envelope_c(
        datatype: Handle<Datatype>,
        integers: Pointer<i64>,
        addresses: Pointer<i64>,
        large_counts: Pointer<i64>,
        datatypes: Pointer<i64>,
        combiner: Pointer<c_int>,
    ) {
        let recipe = Recipe::of(datatype, true)?;
        let mut lengths = [integers, addresses, large_counts, datatypes].into_iter().zip(recipe.lengths());
        lengths.try_for_each(|(result, len)| result.set_number(len))?;
        combiner.set(recipe.combiner as c_int)
    }

    fn Type_get_contents(
        datatype: Handle<Datatype>,
        max_integers: c_int,
        max_addresses: c_int,
        max_datatypes: c_int,
        integers: Pointer<c_int>,
        addresses: Pointer<Aint>,
        datatypes: Pointer<Handle<Datatype>>,
    ) {
        let room = [max_integers, max_addresses, 0, max_datatypes].map(i64::from);
        Recipe::of(datatype, false)?.store(room, integers, addresses, datatypes)
    }

    fn Type_get_contents_c(
        datatype: Handle<Datatype>,
        max_integers: i64,
        max_addresses: i64,
        max_large_counts: i64,
        max_datatypes: i64,
        integers: Pointer<c_int>,
        addresses: Pointer<Aint>,
        large_counts: Pointer<i64>,
        datatypes: Pointer<Handle<Datatype>>,
    ) {
        let recipe = Recipe::of(datatype, true)?;
        recipe.store([max_integers, max_addresses, max_large_counts, max_datatypes], integers, addresses, datatypes)?;
        large_counts.fill(recipe.large_counts.iter().copied())
    }
);
