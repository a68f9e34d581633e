//! Datatypes, and the memory that a buffer, a count and a datatype describe together.

mod arrays;
mod construct;
mod external;
mod pack;
pub mod predefined;
mod recipe;
mod region;
mod signature;
mod typemap;

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;

use self::predefined::{BASICS, FIRST, PAIRS, SPAN};
use self::recipe::Recipe;
pub use self::region::{Address, Region, Scratch};
pub use self::signature::UnitKind;
pub use self::typemap::{Typemap, scaled};
use crate::arguments::{Aint, Pointer};
use crate::attribute::{Labelled, Labels};
use crate::error::{Class, Result};
use crate::handle::{Handle, Kind, Ref, Shared, Table};

pub struct Datatype {
    pub map: Typemap,
    origin: Origin,
    committed: AtomicBool,
    labels: Labels,
}

#[derive(Clone)]
enum Origin {
    Predefined(Handle<Datatype>),
    Derived(Arc<Recipe>),
}

impl Kind for Datatype {
    const NULL: usize = FIRST;
    const CLASS: Class = Class::TYPE;
    const NAME: &str = "datatype";
}

impl Shared for Datatype {
    fn table() -> &'static Mutex<Table<Self, Arc<Self>>> {
        static TABLE: Mutex<Table<Datatype, Arc<Datatype>>> = Mutex::new(Table::new());
        &TABLE
    }

    fn predefined(handle: usize) -> Option<&'static Arc<Self>> {
        static ALL: LazyLock<[Option<Arc<Datatype>>; SPAN]> = LazyLock::new(|| {
            let basic = |handle| BASICS.iter().find(|basic| basic.handle == handle).expect("a pair is of basics");
            let basics = BASICS.iter().map(|basic| (basic.handle, basic.name, Typemap::basic(basic)));
            let pairs = PAIRS.iter().map(|pair| (pair.handle, pair.name, Typemap::pair(pair.members.map(basic))));
            let mut all = [const { None }; SPAN];
            for (handle, name, map) in basics.chain(pairs) {
                all[handle - FIRST] = Some(Arc::new(Datatype {
                    map: map.expect("a predefined datatype is small"),
                    origin: Origin::Predefined(Handle::new(handle)),
                    committed: true.into(),
                    labels: Labels::named(name),
                }));
            }
            all
        });
        ALL.get(handle.wrapping_sub(FIRST))?.as_ref()
    }
}

impl Labelled for Datatype {
    fn labels(&self) -> &Labels {
        &self.labels
    }
}

impl Datatype {
    fn new(map: Typemap, origin: Origin) -> Self {
        Self { map, origin, committed: false.into(), labels: Labels::default() }
    }

    fn is_committed(&self) -> bool {
        self.committed.load(Ordering::Relaxed)
    }
}

impl Handle<Datatype> {
    /// The datatype, which must be ready to describe a buffer.
    pub fn committed(self) -> Result<Ref<Datatype>> {
        let datatype = self.get()?;
        ensure!(datatype.is_committed(), TYPE, "the datatype is not committed; call MPI_Type_commit");
        Ok(datatype)
    }
}

/// The queries that have a deprecated `_x` form beside the large-count one.
macro_rules! measures {
    ($size:ident $extent:ident $true_extent:ident $(<$count:ident>)?, $number:ty) => {
        export!(
            fn $size$(<$count>)?(datatype: Handle<Datatype>, size: Pointer<$number>) {
                size.set_or_undefined(Some(datatype.get()?.map.size()))
            }

            fn $extent$(<$count>)?(datatype: Handle<Datatype>, lower: Pointer<Aint>, extent: Pointer<Aint>) {
                let map = &datatype.get()?.map;
                lower.set(map.lower).and(extent.set(map.extent))
            }

            fn $true_extent$(<$count>)?(datatype: Handle<Datatype>, lower: Pointer<Aint>, extent: Pointer<Aint>) {
                let map = &datatype.get()?.map;
                lower.set(map.true_lower).and(extent.set_number(map.layout.extent()))
            }
        );
    };
}

measures!(Type_size Type_get_extent Type_get_true_extent<Count>, Count);
measures!(Type_size_x Type_get_extent_x Type_get_true_extent_x, i64);

export!(
    fn Type_commit(datatype: Pointer<Handle<Datatype>>) {
        datatype.get()?.get()?.committed.store(true, Ordering::Relaxed);
        Ok(())
    }

    fn Type_free(datatype: Pointer<Handle<Datatype>>) {
        let handle = datatype.get()?;
        handle.owned()?.labels.clear(handle)?;
        datatype.free()
    }

    fn Type_match_size(class: c_int, size: c_int, datatype: Pointer<Handle<Datatype>>) {
        let name = match class {
            191 => format!("MPI_LOGICAL{size}"),
            192 => format!("MPI_INTEGER{size}"),
            193 => format!("MPI_REAL{size}"),
            194 => format!("MPI_COMPLEX{size}"),
            _ => return Err(error!(ARG, "{class} is not a type class")),
        };
        let basic = BASICS.iter().find(|basic| basic.name == name);
        datatype.set(Handle::new(basic.ok_or_else(|| error!(ARG, "there is no {name}"))?.handle))
    }

    fn Type_get_value_index(value: Handle<Datatype>, index: Handle<Datatype>, result: Pointer<Handle<Datatype>>) {
        value.get().and(index.get())?;
        let pair = PAIRS.iter().find(|pair| pair.members == [value.0, index.0]);
        result.set(pair.map_or(Handle::NULL, |pair| Handle::new(pair.handle)))
    }

    fn Get_address(location: Aint, address: Pointer<Aint>) {
        address.set(location)
    }
);

symbols!("Aint_add", fn(base: Aint, displacement: Aint) -> Aint { base.wrapping_add(displacement) });
symbols!("Aint_diff", fn(first: Aint, second: Aint) -> Aint { first.wrapping_sub(second) });
