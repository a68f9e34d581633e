//! `MPI_Pack` and `MPI_Unpack`. The packed form is what a send carries: the picked bytes, with no header.

use super::{Address, Datatype, Region, scaled};
use crate::arguments::{self, Pointer, natural};
use crate::comm::Communicator;
use crate::error::Result;
use crate::handle::Handle;

/// Has `action` use the next `len` bytes of a buffer of `size`, and moves `position` past them.
pub fn advance<C: Copy + Into<i64> + TryFrom<usize>>(
    (buffer, size): (Address, C),
    position: Pointer<C>,
    len: usize,
    action: impl FnOnce(Region) -> Result<()>,
) -> Result<()> {
    let (size, at) = (natural(size, "the buffer's size")?, natural(position.get()?, "the position")?);
    let fits = at.checked_add(len).is_some_and(|end| end <= size);
    ensure!(fits, TRUNCATE, "{len} bytes at position {at} reach past the buffer's {size}");
    Region::bytes(buffer, size.min(len))?;
    action(Region::bytes(buffer.offset(at as i64), len)?)?;
    position.set_number(at + len)
}

export!(
    fn Pack<Count>(
        input: Address,
        count: Count,
        datatype: Handle<Datatype>,
        packed: Address,
        size: Count,
        position: Pointer<Count>,
        comm: Handle<Communicator>,
    ) {
        let input = comm.get().and_then(|_| Region::new(input, count, datatype))?;
        advance((packed, size), position, input.len(), |packed| packed.with_memory(|packed| input.pack(packed)))
    }

    fn Unpack<Count>(
        packed: Address,
        size: Count,
        position: Pointer<Count>,
        output: Address,
        count: Count,
        datatype: Handle<Datatype>,
        comm: Handle<Communicator>,
    ) {
        let output = comm.get().and_then(|_| Region::new(output, count, datatype))?;
        advance((packed, size), position, output.len(), |packed| output.unpack(packed.memory()))
    }

    fn Pack_size<Count>(count: Count, datatype: Handle<Datatype>, comm: Handle<Communicator>, size: Pointer<Count>) {
        comm.get()?;
        let bytes = scaled(arguments::count(count)? as u64, datatype.get()?.map.size() as i64)?;
        size.set_or_undefined(Some(bytes))
    }
);
