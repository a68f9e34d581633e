//! The collectives that move data without combining it.

use std::ffi::c_int;

use super::Access::{self, Read, Write};
use super::buffers::{Elements, Mixed, Type, Varying};
use super::{Call, distinct, no_parts, nothing};
use crate::arguments::Pointer;
use crate::datatype::Address;
use crate::error::Result;

impl Call<'_> {
    /// The [root](Self::root) of a gather or scatter, which alone may have its `own` part in place.
    fn root_beside(&self, own: Elements, root: c_int) -> Result<(usize, bool)> {
        let (root, is_root) = self.root(root)?;
        ensure!(is_root || !own.start.is_in_place(), BUFFER, "only the root may pass MPI_IN_PLACE");
        Ok((root, is_root))
    }
}

collectives!(
    #[nonblocking(Ibarrier)]
    fn Barrier(call: Call) {
        let runtime = call.runtime;
        call.finish(runtime.barrier())
    }

    #[nonblocking(Ibcast)]
    fn Bcast<Count>(call: Call, data: Elements, root: c_int) {
        let (runtime, (root, is_root)) = (call.runtime, call.root(root)?);
        let data = call.lend(data.region()?, if is_root { Read } else { Write })?;
        call.finish(runtime.broadcast(root, data))
    }

    #[nonblocking(Igather)]
    fn Gather<Count>(call: Call, own: Elements, each: Elements, root: c_int) {
        let (runtime, (root, is_root)) = (call.runtime, call.root_beside(own, root)?);
        let input = call.lend_own(own, Read)?;
        let output = if is_root { call.lend_equal_parts(each, Access::beside(own.start))? } else { nothing() };
        call.finish(runtime.gather_into(root, input, output))
    }

    #[nonblocking(Igatherv)]
    fn Gatherv<Count>(call: Call, own: Elements, all: Varying, root: c_int) {
        let (runtime, (root, is_root)) = (call.runtime, call.root_beside(own, root)?);
        let input = call.lend_own(own, Read)?;
        let output = if is_root { call.lend_parts(all, Access::beside(own.start))? } else { no_parts() };
        call.finish(runtime.gather_varying_into(root, input, output))
    }

    #[nonblocking(Iscatter)]
    fn Scatter<Count>(call: Call, each: Elements, own: Elements, root: c_int) {
        let (runtime, (root, is_root)) = (call.runtime, call.root_beside(own, root)?);
        let input = if is_root { call.lend_equal_parts(each, Read)? } else { nothing() };
        let output = call.lend_own(own, Write)?;
        call.finish(runtime.scatter_into(root, input, output))
    }

    #[nonblocking(Iscatterv)]
    fn Scatterv<Count>(call: Call, all: Varying, own: Elements, root: c_int) {
        let (runtime, (root, is_root)) = (call.runtime, call.root_beside(own, root)?);
        let input = if is_root { call.lend_parts(all, Read)? } else { no_parts() };
        let output = call.lend_own(own, Write)?;
        call.finish(runtime.scatter_varying_into(root, input, output))
    }

    #[nonblocking(Iallgather)]
    fn Allgather<Count>(call: Call, own: Elements, each: Elements) {
        let (runtime, input) = (call.runtime, call.lend_own(own, Read)?);
        let output = call.lend_equal_parts(each, Access::beside(own.start))?;
        call.finish(runtime.all_gather_into(input, output))
    }

    #[nonblocking(Iallgatherv)]
    fn Allgatherv<Count>(call: Call, own: Elements, all: Varying) {
        let (runtime, input) = (call.runtime, call.lend_own(own, Read)?);
        let output = call.lend_parts(all, Access::beside(own.start))?;
        call.finish(runtime.all_gather_varying_into(input, output))
    }

    #[nonblocking(Ialltoall)]
    fn Alltoall<Count>(call: Call, input: Elements, output: Elements) {
        let runtime = call.runtime;
        let output = output.repeated(runtime.size())?;
        if input.start.is_in_place() {
            let data = call.lend(output, Access::Update)?;
            return call.finish(runtime.all_to_all(data));
        }
        let input = input.repeated(runtime.size())?;
        distinct(&input, &output)?;
        let (input, output) = (call.lend(input, Read)?, call.lend(output, Write)?);
        call.finish(runtime.all_to_all_into(input, output))
    }
);

/// The exchanges of differing parts, by the type of their buffers.
macro_rules! exchanges {
    ($($name:ident $immediate:ident: $parted:ident;)*) => {
        collectives!($(
            #[nonblocking($immediate)]
            fn $name<Count>(call: Call, input: $parted, output: $parted) {
                let (runtime, output) = (call.runtime, call.lend_parts(output, Access::beside(input.start))?);
                let input = (!input.start.is_in_place()).then(|| call.lend_parts(input, Read)).transpose()?;
                call.finish(runtime.all_to_all_varying_into(input, output))
            }
        )*);
    };
}

exchanges! {
    Alltoallv Ialltoallv: Varying;
    Alltoallw Ialltoallw: Mixed;
}
