//! The groups of arguments with which C describes a collective's buffers. Nothing is checked until one is used, because
//! those that matter only on the root may be anything elsewhere.

use crate::arguments::{self, Pointer};
use crate::datatype::{Address, Datatype, Region, scaled};
use crate::error::Result;
use crate::handle::Handle;

pub type Type = Handle<Datatype>;

/// An array of one datatype.
#[derive(Clone, Copy)]
pub struct Elements {
    pub start: Address,
    pub count: i64,
    pub datatype: Type,
}

/// Parts of one datatype, whose places count in elements.
pub struct Varying<Count> {
    pub start: Address,
    pub counts: Pointer<Count>,
    pub places: Pointer<Count>,
    pub datatype: Type,
}

/// Parts that each have a datatype, and a place in bytes.
pub struct Mixed<Count> {
    pub start: Address,
    pub counts: Pointer<Count>,
    pub places: Pointer<Count>,
    pub datatypes: Pointer<Type>,
}

impl Elements {
    #[inline]
    pub fn region(self) -> Result<Region> {
        Region::new(self.start, self.count, self.datatype)
    }

    /// A like array elsewhere.
    #[inline]
    pub fn at(self, start: Address) -> Self {
        Self { start, ..self }
    }

    /// So many such arrays in a row.
    pub fn repeated(self, times: usize) -> Result<Region> {
        Self { count: scaled(arguments::count(self.count)? as u64, times as i64)?, ..self }.region()
    }
}

/// A buffer with another part for each rank.
pub trait Parted {
    fn parts(self, ranks: usize) -> Result<Vec<Region>>;
}

impl<Count: Copy + Into<i64>> Parted for Varying<Count> {
    fn parts(self, ranks: usize) -> Result<Vec<Region>> {
        let Self { start, counts, places, datatype } = self;
        let extent = datatype.get()?.map.extent;
        let parts = counts.slice(ranks)?.iter().zip(places.slice(ranks)?);
        parts.map(|(&count, &at)| Region::within(start, scaled(at.into(), extent)?, count, datatype)).collect()
    }
}

impl<Count: Copy + Into<i64>> Parted for Mixed<Count> {
    fn parts(self, ranks: usize) -> Result<Vec<Region>> {
        let Self { start, counts, places, datatypes } = self;
        let part = |rank| match counts.at(rank).get()?.into() {
            // Programs leave the datatype of an empty part null.
            0 => Ok(Region::default()),
            count => Region::within(start, places.at(rank).get()?.into(), count, datatypes.at(rank).get()?),
        };
        (0..ranks).map(part).collect()
    }
}
