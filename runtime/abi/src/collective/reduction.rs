//! The collectives that combine data.

use std::ffi::c_int;

use twinrail::RawBuffer;

use super::{Access, Call, distinct, nothing};
use crate::arguments::{self, Pointer};
use crate::datatype::{Address, Datatype, Region};
use crate::error::Result;
use crate::handle::Handle;
use crate::op::{Op, Reducer};

impl Call<'_> {
    /// The operator, whose needs the buffers lent from now on meet.
    #[inline]
    fn reducer(&mut self, op: Handle<Op>, datatype: Handle<Datatype>) -> Result<Reducer> {
        let reducer = Reducer::new(op, datatype)?;
        self.align = reducer.align;
        Ok(reducer)
    }

    /// The input, unless it is in place, and the output.
    #[inline]
    fn operands(
        &mut self,
        (input, output): (Address, Address),
        count: impl Copy + Into<i64>,
        datatype: Handle<Datatype>,
    ) -> Result<(Option<RawBuffer>, RawBuffer)> {
        let output = Region::new(output, count, datatype)?;
        if input.is_in_place() {
            return Ok((None, self.lend(output, Access::Update)?));
        }
        let input = Region::new(input, count, datatype)?;
        distinct(&input, &output)?;
        Ok((Some(self.lend(input, Access::Read)?), self.lend(output, Access::Write)?))
    }

    fn reduce_scatter(
        mut self,
        (input, output): (Address, Address),
        counts: Vec<usize>,
        datatype: Handle<Datatype>,
        op: Handle<Op>,
    ) -> Result<()> {
        let (reducer, size) = (self.reducer(op, datatype)?, datatype.get()?.map.size());
        let total = counts.iter().fold(0, |total: i64, &count| total.saturating_add(count as i64));
        let (input, output) = if input.is_in_place() {
            (None, self.lend(Region::new(output, total, datatype)?, Access::Update)?)
        } else {
            let input = Region::new(input, total, datatype)?;
            let output = Region::new(output, counts[self.runtime.rank()] as i64, datatype)?;
            distinct(&input, &output)?;
            (Some(self.lend(input, Access::Read)?), self.lend(output, Access::Write)?)
        };
        let lens: Vec<_> = counts.iter().map(|count| count * size).collect();
        let runtime = self.runtime;
        self.finish(runtime.reduce_scatter_into(input, output, &lens, reducer))
    }
}

/// The reductions that give every rank a result, by the runtime's methods in place and into another buffer.
macro_rules! everywhere {
    ($($name:ident $immediate:ident: $in_place:ident $into:ident;)*) => {
        collectives!($(
            #[nonblocking($immediate)]
            fn $name<Count>(
                call: Call, input: Address, output: Address, count: Count, datatype: Handle<Datatype>, op: Handle<Op>
            ) {
                let (runtime, reducer) = (call.runtime, call.reducer(op, datatype)?);
                match call.operands((input, output), count, datatype)? {
                    (None, data) => call.finish(runtime.$in_place(data, reducer)),
                    (Some(input), output) => call.finish(runtime.$into(input, output, reducer)),
                }
            }
        )*);
    };
}

everywhere! {
    Allreduce Iallreduce: all_reduce all_reduce_into;
    Scan Iscan: scan scan_into;
}

collectives!(
    #[nonblocking(Iexscan)]
    fn Exscan<Count>(
        call: Call,
        input: Address,
        output: Address,
        count: Count,
        datatype: Handle<Datatype>,
        op: Handle<Op>,
    ) {
        let (runtime, reducer) = (call.runtime, call.reducer(op, datatype)?);
        if runtime.rank() == 0 {
            // It gets no result, so its output need not exist.
            let input = Region::new(if input.is_in_place() { output } else { input }, count, datatype)?;
            let input = call.lend(input, Access::Read)?;
            return call.finish(runtime.exclusive_scan(input, reducer));
        }
        match call.operands((input, output), count, datatype)? {
            (None, data) => call.finish(runtime.exclusive_scan(data, reducer)),
            (Some(input), output) => call.finish(runtime.exclusive_scan_into(input, output, reducer)),
        }
    }

    #[nonblocking(Ireduce)]
    fn Reduce<Count>(
        call: Call,
        input: Address,
        output: Address,
        count: Count,
        datatype: Handle<Datatype>,
        op: Handle<Op>,
        root: c_int,
    ) {
        let (runtime, reducer, (root, is_root)) = (call.runtime, call.reducer(op, datatype)?, call.root(root)?);
        let operands = if is_root {
            call.operands((input, output), count, datatype)?
        } else {
            (Some(call.lend(Region::new(input, count, datatype)?, Access::Read)?), nothing())
        };
        match operands {
            (None, data) => call.finish(runtime.reduce(root, data, reducer)),
            (Some(input), output) => call.finish(runtime.reduce_into(root, input, output, reducer)),
        }
    }

    #[nonblocking(Ireduce_scatter)]
    fn Reduce_scatter<Count>(
        call: Call,
        input: Address,
        output: Address,
        counts: Pointer<Count>,
        datatype: Handle<Datatype>,
        op: Handle<Op>,
    ) {
        let counts = counts.slice(call.runtime.size())?.iter().copied().map(arguments::count).collect::<Result<_>>()?;
        call.reduce_scatter((input, output), counts, datatype, op)
    }

    #[nonblocking(Ireduce_scatter_block)]
    fn Reduce_scatter_block<Count>(
        call: Call,
        input: Address,
        output: Address,
        count: Count,
        datatype: Handle<Datatype>,
        op: Handle<Op>,
    ) {
        let counts = vec![arguments::count(count)?; call.runtime.size()];
        call.reduce_scatter((input, output), counts, datatype, op)
    }
);
