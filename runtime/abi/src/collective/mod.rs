//! Collectives: the runtime's own, on the program's memory where that is contiguous and on a packed copy elsewhere.

/// Exports each collective in its blocking and non-blocking forms, which add `comm` and `request` to its arguments.
macro_rules! collectives {
    ($(
        #[nonblocking($immediate:ident)]
        fn $name:ident $(<$count:ident>)? ($call:ident: Call $(, $argument:ident: $type:ty)* $(,)?) $body:block
    )*) => {$(
        const _: () = {
            use $crate::comm::Communicator;
            use $crate::handle::Handle;
            use $crate::request::{Ending, Request};

            #[allow(unused_mut, clippy::too_many_arguments, reason = "the standard fixes the arguments")]
            fn run$(<$count: Copy + Into<i64>>)?(mut $call: Call<'_>, $($argument: $type),*) -> Result<()> $body

            export!(
                fn $name$(<$count>)?($($argument: $type,)* comm: Handle<Communicator>) {
                    run(Call::new(&comm.get()?, Ending::WAIT)?, $($argument),*)
                }

                fn $immediate$(<$count>)?(
                    $($argument: $type,)* comm: Handle<Communicator>, request: Pointer<Handle<Request>>
                ) {
                    run(Call::new(&comm.get()?, Ending::request(request)?)?, $($argument),*)
                }
            );
        };
    )*};
}

mod movement;
mod reduction;

use std::ffi::c_int;

use twinrail::collective::Parts;
use twinrail::{Comm, RawBuffer};

use crate::arguments::{self, Pointer};
use crate::comm::Communicator;
use crate::datatype::{Address, Datatype, Region, Scratch, scaled};
use crate::error::Result;
use crate::handle::{Handle, Ref};
use crate::request::Ending;

/// What a collective does with a buffer.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    Read,
    Write,
    Update,
}

impl Access {
    /// Of an output, which also holds the input if that is `MPI_IN_PLACE`.
    fn beside(input: Address) -> Self {
        if input.is_in_place() { Self::Update } else { Self::Write }
    }
}

/// One call of a collective, while its buffers are made ready.
struct Call<'a> {
    comm: &'a Ref<Communicator>,
    runtime: &'a Comm,
    ending: Ending,
    /// What its buffers must be aligned to.
    align: usize,
    /// Each packed copy, and where it goes at the end.
    copies: Vec<(Scratch, Vec<Region>)>,
}

impl<'a> Call<'a> {
    #[inline]
    fn new(comm: &'a Ref<Communicator>, ending: Ending) -> Result<Self> {
        Ok(Self { comm, runtime: comm.runtime()?, ending, align: 1, copies: Vec::new() })
    }

    /// The root, and whether it is this rank.
    fn root(&self, root: c_int) -> Result<(usize, bool)> {
        let size = self.runtime.size();
        ensure!((root as usize) < size, ROOT, "there is no rank {root} among {size} to be the root");
        Ok((root as usize, root as usize == self.runtime.rank()))
    }

    /// The region as one run.
    #[inline]
    fn lend(&mut self, region: Region, access: Access) -> Result<RawBuffer> {
        if region.is_run_aligned_to(self.align) { Ok(region.raw()) } else { self.copy(vec![region], access) }
    }

    /// The same for a buffer that may be `MPI_IN_PLACE`, which gives `None`.
    #[inline]
    fn lend_unless_in_place(
        &mut self,
        (buffer, count, datatype): (Address, impl Into<i64>, Handle<Datatype>),
        access: Access,
    ) -> Result<Option<RawBuffer>> {
        (!buffer.is_in_place()).then(|| self.lend(Region::new(buffer, count, datatype)?, access)).transpose()
    }

    /// A buffer with `count` elements for each rank.
    fn equal_parts(&self, buffer: Address, count: impl Into<i64>, datatype: Handle<Datatype>) -> Result<Region> {
        Region::new(buffer, scaled(arguments::count(count)? as u64, self.runtime.size() as i64)?, datatype)
    }

    /// Lends a buffer with a part for each rank.
    fn lend_parts(&mut self, parts: Vec<Region>, access: Access) -> Result<Parts<RawBuffer>> {
        let lens = parts.iter().map(Region::len).collect();
        Ok(match Region::spanning(&parts) {
            Some((whole, offsets)) => Parts::new(whole.raw(), lens, offsets),
            None => Parts::packed(self.copy(parts, access)?, lens),
        })
    }

    /// The parts of a buffer whose displacements count in elements of one datatype.
    fn parts<C: Copy + Into<i64>>(
        &self,
        buffer: Address,
        counts: Pointer<C>,
        displacements: Pointer<C>,
        datatype: Handle<Datatype>,
    ) -> Result<Vec<Region>> {
        let (extent, size) = (datatype.get()?.map.extent, self.runtime.size());
        let places = counts.slice(size)?.iter().zip(displacements.slice(size)?);
        places.map(|(&count, &at)| Region::within(buffer, scaled(at.into(), extent)?, count, datatype)).collect()
    }

    /// The parts of a buffer that each have a datatype, and a displacement in bytes.
    fn typed_parts<C: Copy + Into<i64>>(
        &self,
        buffer: Address,
        counts: Pointer<C>,
        displacements: Pointer<C>,
        datatypes: Pointer<Handle<Datatype>>,
    ) -> Result<Vec<Region>> {
        let part = |rank| match counts.at(rank).get()?.into() {
            // Programs leave the datatype of an empty part null.
            0 => Ok(Region::default()),
            count => Region::within(buffer, displacements.at(rank).get()?.into(), count, datatypes.at(rank).get()?),
        };
        (0..self.runtime.size()).map(part).collect()
    }

    #[cold]
    fn copy(&mut self, mut regions: Vec<Region>, access: Access) -> Result<RawBuffer> {
        let mut scratch = Scratch::new(regions.iter().map(Region::len).fold(0, usize::saturating_add))?;
        if access != Access::Write {
            for_each_packed(&mut scratch, &regions, Region::pack)?;
        }
        if access == Access::Read {
            regions.clear();
        }
        let buffer = scratch.region().raw();
        self.copies.push((scratch, regions));
        Ok(buffer)
    }

    /// Waits for the collective or hands it to the program, and has the copies unpacked when it completes.
    #[inline]
    fn finish<T: Send + 'static>(self, collective: twinrail::Request<T>) -> Result<()> {
        let copies = self.copies;
        self.ending.after(self.comm, collective, move |_| {
            copies.into_iter().try_for_each(|(mut scratch, regions)| {
                for_each_packed(&mut scratch, &regions, |region, packed| region.unpack(packed))
            })
        })
    }
}

/// Calls `action` with each region and its share of their packed form.
fn for_each_packed(
    mut packed: &mut [u8],
    regions: &[Region],
    action: fn(&Region, &mut [u8]) -> Result<()>,
) -> Result<()> {
    regions.iter().try_for_each(|region| action(region, packed.split_off_mut(..region.len()).expect("it holds all")))
}

/// For a buffer that matters only on the root.
fn nothing() -> RawBuffer {
    Region::default().raw()
}

/// Refuses an input and output that are one buffer, which the standard forbids.
#[inline]
fn distinct(input: &Region, output: &Region) -> Result<()> {
    ensure!(!input.is_same_run_as(output), BUFFER, "the input and the output are the same buffer; pass MPI_IN_PLACE");
    Ok(())
}
