//! Collectives: the runtime's own, on the program's memory where that is contiguous and on a packed copy elsewhere.

/// Exports each collective in its blocking and non-blocking forms, which add `comm` and `request` to its arguments.
///
/// An argument of one of the types in [`buffers`] stands for the several that C passes: one for each of its fields.
macro_rules! collectives {
    ($(
        #[nonblocking($immediate:ident)]
        fn $name:ident $(<$count:ident>)? ($call:ident: Call $(, $argument:ident: $type:ident $(<$of:ident>)?)* $(,)?) $body:block
    )*) => {$(
        collectives!(@spread ($name $immediate [$($count)?] $call $body) [] [] $($argument: $type $(<$of>)?,)*);
    )*};
    // These gather C's parameters, and the statements that make each argument of them.
    (@spread $head:tt [$($c:tt)*] [$($made:tt)*] $argument:ident: Elements, $($rest:tt)*) => {
        collectives!(@spread $head
            [$($c)* start: Address, count: Count, datatype: Type,]
            [$($made)* let $argument = Elements { start, count: count.into(), datatype };] $($rest)*);
    };
    (@spread $head:tt [$($c:tt)*] [$($made:tt)*] $argument:ident: Varying, $($rest:tt)*) => {
        collectives!(@spread $head
            [$($c)* start: Address, counts: Pointer<Count>, places: Pointer<Count>, datatype: Type,]
            [$($made)* let $argument = Varying { start, counts, places, datatype };] $($rest)*);
    };
    (@spread $head:tt [$($c:tt)*] [$($made:tt)*] $argument:ident: Mixed, $($rest:tt)*) => {
        collectives!(@spread $head
            [$($c)* start: Address, counts: Pointer<Count>, places: Pointer<Count>, datatypes: Pointer<Type>,]
            [$($made)* let $argument = Mixed { start, counts, places, datatypes };] $($rest)*);
    };
    (@spread $head:tt [$($c:tt)*] $made:tt $argument:ident: $type:ty, $($rest:tt)*) => {
        collectives!(@spread $head [$($c)* $argument: $type,] $made $($rest)*);
    };
    (
        @spread ($name:ident $immediate:ident [$($count:ident)?] $call:ident $body:block)
        [$($parameter:ident: $type:ty,)*] [$($made:tt)*]
    ) => {
        const _: () = {
            use $crate::comm::Communicator;
            use $crate::handle::Handle;
            use $crate::request::{Ending, Request};

            #[allow(unused_mut, clippy::too_many_arguments, reason = "the standard fixes the arguments")]
            fn run$(<$count: Copy + Into<i64>>)?(mut $call: Call<'_>, $($parameter: $type),*) -> Result<()> {
                $($made)*
                $body
            }

            export!(
                fn $name$(<$count>)?($($parameter: $type,)* comm: Handle<Communicator>) {
                    run(Call::new(&comm.get()?, Ending::WAIT)?, $($parameter),*)
                }

                fn $immediate$(<$count>)?(
                    $($parameter: $type,)* comm: Handle<Communicator>, request: Pointer<Handle<Request>>
                ) {
                    run(Call::new(&comm.get()?, Ending::request(request)?)?, $($parameter),*)
                }
            );
        };
    };
}

mod buffers;
mod movement;
mod reduction;

use std::ffi::c_int;

use twinrail::collective::Parts;
use twinrail::{Comm, RawBuffer};

use self::buffers::{Elements, Parted};
use crate::comm::Communicator;
use crate::datatype::{Address, Region, Scratch};
use crate::error::Result;
use crate::handle::Ref;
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

    /// This rank's own part, or `None` if that is `MPI_IN_PLACE`.
    #[inline]
    fn lend_own(&mut self, own: Elements, access: Access) -> Result<Option<RawBuffer>> {
        (!own.start.is_in_place()).then(|| self.lend(own.region()?, access)).transpose()
    }

    /// A buffer that has as many elements for each rank.
    fn lend_equal_parts(&mut self, each: Elements, access: Access) -> Result<RawBuffer> {
        self.lend(each.repeated(self.runtime.size())?, access)
    }

    /// A buffer that has another part for each rank.
    fn lend_parts(&mut self, all: impl Parted, access: Access) -> Result<Parts<RawBuffer>> {
        let parts = all.parts(self.runtime.size())?;
        let lens = parts.iter().map(Region::len).collect();
        Ok(match Region::spanning(&parts) {
            Some((whole, offsets)) => Parts::new(whole.raw(), lens, offsets),
            None => Parts::packed(self.copy(parts, access)?, lens),
        })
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

/// The same for a buffer that has parts.
fn no_parts() -> Parts<RawBuffer> {
    Parts::new(nothing(), Vec::new(), Vec::new())
}

/// Refuses an input and output that are one buffer, which the standard forbids.
#[inline]
fn distinct(input: &Region, output: &Region) -> Result<()> {
    ensure!(!input.is_same_run_as(output), BUFFER, "the input and the output are the same buffer; pass MPI_IN_PLACE");
    Ok(())
}
