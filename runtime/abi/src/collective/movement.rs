//! The collectives that move data without combining it.

use std::ffi::c_int;

use super::Access::{self, Read, Write};
use super::{Call, distinct, nothing};
use crate::arguments::Pointer;
use crate::datatype::{Address, Datatype, Region};
use crate::error::Result;
use crate::handle::Handle;

type Type = Handle<Datatype>;

/// Refuses `MPI_IN_PLACE` on a rank other than the root.
fn in_place_only_on_root(buffer: Address, is_root: bool) -> Result<()> {
    ensure!(is_root || !buffer.is_in_place(), BUFFER, "only the root may pass MPI_IN_PLACE");
    Ok(())
}

collectives!(
    #[nonblocking(Ibarrier)]
    fn Barrier(call: Call) {
        let runtime = call.runtime;
        call.finish(runtime.barrier())
    }

    #[nonblocking(Ibcast)]
    fn Bcast<Count>(call: Call, buffer: Address, count: Count, datatype: Type, root: c_int) {
        let (runtime, (root, is_root)) = (call.runtime, call.root(root)?);
        let data = call.lend(Region::new(buffer, count, datatype)?, if is_root { Read } else { Write })?;
        call.finish(runtime.broadcast(root, data))
    }

    #[nonblocking(Igather)]
    fn Gather<Count>(
        call: Call,
        own: Address,
        own_count: Count,
        own_type: Type,
        all: Address,
        count: Count,
        datatype: Type,
        root: c_int,
    ) {
        let (runtime, (root, is_root)) = (call.runtime, call.root(root)?);
        in_place_only_on_root(own, is_root)?;
        let input = call.lend_unless_in_place((own, own_count, own_type), Read)?;
        let output =
            if is_root { call.lend(call.equal_parts(all, count, datatype)?, Access::beside(own))? } else { nothing() };
        call.finish(runtime.gather_into(root, input, output))
    }

    #[nonblocking(Igatherv)]
    fn Gatherv<Count>(
        call: Call,
        own: Address,
        own_count: Count,
        own_type: Type,
        all: Address,
        counts: Pointer<Count>,
        displacements: Pointer<Count>,
        datatype: Type,
        root: c_int,
    ) {
        let (runtime, (root, is_root)) = (call.runtime, call.root(root)?);
        in_place_only_on_root(own, is_root)?;
        let input = call.lend_unless_in_place((own, own_count, own_type), Read)?;
        let parts = if is_root { call.parts(all, counts, displacements, datatype)? } else { Vec::new() };
        let output = call.lend_parts(parts, Access::beside(own))?;
        call.finish(runtime.gather_varying_into(root, input, output))
    }

    #[nonblocking(Iscatter)]
    fn Scatter<Count>(
        call: Call,
        all: Address,
        count: Count,
        datatype: Type,
        own: Address,
        own_count: Count,
        own_type: Type,
        root: c_int,
    ) {
        let (runtime, (root, is_root)) = (call.runtime, call.root(root)?);
        in_place_only_on_root(own, is_root)?;
        let input = if is_root { call.lend(call.equal_parts(all, count, datatype)?, Read)? } else { nothing() };
        let output = call.lend_unless_in_place((own, own_count, own_type), Write)?;
        call.finish(runtime.scatter_into(root, input, output))
    }

    #[nonblocking(Iscatterv)]
    fn Scatterv<Count>(
        call: Call,
        all: Address,
        counts: Pointer<Count>,
        displacements: Pointer<Count>,
        datatype: Type,
        own: Address,
        own_count: Count,
        own_type: Type,
        root: c_int,
    ) {
        let (runtime, (root, is_root)) = (call.runtime, call.root(root)?);
        in_place_only_on_root(own, is_root)?;
        let parts = if is_root { call.parts(all, counts, displacements, datatype)? } else { Vec::new() };
        let input = call.lend_parts(parts, Read)?;
        let output = call.lend_unless_in_place((own, own_count, own_type), Write)?;
        call.finish(runtime.scatter_varying_into(root, input, output))
    }

    #[nonblocking(Iallgather)]
    fn Allgather<Count>(
        call: Call,
        own: Address,
        own_count: Count,
        own_type: Type,
        all: Address,
        count: Count,
        datatype: Type,
    ) {
        let (runtime, input) = (call.runtime, call.lend_unless_in_place((own, own_count, own_type), Read)?);
        let output = call.lend(call.equal_parts(all, count, datatype)?, Access::beside(own))?;
        call.finish(runtime.all_gather_into(input, output))
    }

    #[nonblocking(Iallgatherv)]
    fn Allgatherv<Count>(
        call: Call,
        own: Address,
        own_count: Count,
        own_type: Type,
        all: Address,
        counts: Pointer<Count>,
        displacements: Pointer<Count>,
        datatype: Type,
    ) {
        let (runtime, input) = (call.runtime, call.lend_unless_in_place((own, own_count, own_type), Read)?);
        let output = call.lend_parts(call.parts(all, counts, displacements, datatype)?, Access::beside(own))?;
        call.finish(runtime.all_gather_varying_into(input, output))
    }

    #[nonblocking(Ialltoall)]
    fn Alltoall<Count>(
        call: Call,
        input: Address,
        input_count: Count,
        input_type: Type,
        output: Address,
        output_count: Count,
        output_type: Type,
    ) {
        let runtime = call.runtime;
        let output = call.equal_parts(output, output_count, output_type)?;
        if input.is_in_place() {
            let data = call.lend(output, Access::Update)?;
            return call.finish(runtime.all_to_all(data));
        }
        let input = call.equal_parts(input, input_count, input_type)?;
        distinct(&input, &output)?;
        let (input, output) = (call.lend(input, Read)?, call.lend(output, Write)?);
        call.finish(runtime.all_to_all_into(input, output))
    }
);

/// The exchanges of differing parts, by the argument for their datatypes and the method that reads it.
macro_rules! exchanges {
    ($($name:ident $immediate:ident: $types:ty, $parts:ident;)*) => {
        collectives!($(
            #[nonblocking($immediate)]
            fn $name<Count>(
                call: Call,
                input: Address, input_counts: Pointer<Count>, input_places: Pointer<Count>, input_types: $types,
                output: Address, output_counts: Pointer<Count>, output_places: Pointer<Count>, output_types: $types
            ) {
                let (runtime, access) = (call.runtime, Access::beside(input));
                let output = call.lend_parts(call.$parts(output, output_counts, output_places, output_types)?, access)?;
                let input = (!input.is_in_place())
                    .then(|| call.lend_parts(call.$parts(input, input_counts, input_places, input_types)?, Read))
                    .transpose()?;
                call.finish(runtime.all_to_all_varying_into(input, output))
            }
        )*);
    };
}

exchanges! {
    Alltoallv Ialltoallv: Type, parts;
    Alltoallw Ialltoallw: Pointer<Type>, typed_parts;
}
