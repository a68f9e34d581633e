//! The collectives that combine data. One count and datatype follow the output, and describe the input too.

use std::ffi::c_int;

use twinrail::RawBuffer;

use super::buffers::{Elements, Type};
use super::{Access, Call, distinct, nothing};
use crate::arguments::{self, Pointer};
use crate::datatype::Address;
use crate::error::Result;
use crate::handle::Handle;
use crate::op::{Op, Reducer};

type Operator = Handle<Op>;

impl Call<'_> {
    /// The operator, whose needs the buffers lent from now on meet.
    #[inline]
    fn reducer(&mut self, op: Operator, datatype: Type) -> Result<Reducer> {
        let reducer = Reducer::new(op, datatype)?;
        self.align = reducer.align;
        Ok(reducer)
    }

    /// The input, unless it is in place, and the output. An input that is in place fills the output's memory.
    #[inline]
    fn operands(&mut self, input: Elements, output: Elements) -> Result<(Option<RawBuffer>, RawBuffer)> {
        if input.start.is_in_place() {
            return Ok((None, self.lend(input.at(output.start).region()?, Access::Update)?));
        }
        let (input, output) = (input.region()?, output.region()?);
        distinct(&input, &output)?;
        Ok((Some(self.lend(input, Access::Read)?), self.lend(output, Access::Write)?))
    }

    fn reduce_scatter(mut self, [input, output]: [Address; 2], counts: &[usize], of: Type, op: Operator) -> Result<()> {
        let (runtime, reducer, size) = (self.runtime, self.reducer(op, of)?, of.get()?.map.size());
        let total = counts.iter().fold(0, |total: i64, &count| total.saturating_add(count as i64));
        let (input, output) = self.operands(
            Elements { start: input, count: total, datatype: of },
            Elements { start: output, count: counts[runtime.rank()] as i64, datatype: of },
        )?;
        let lens: Vec<_> = counts.iter().map(|count| count * size).collect();
        self.finish(runtime.reduce_scatter_into(input, output, &lens, reducer))
    }
}

/// The reductions that give every rank a result, by the runtime's methods in place and into another buffer.
macro_rules! everywhere {
    ($($name:ident $immediate:ident: $in_place:ident $into:ident;)*) => {
        collectives!($(
            #[nonblocking($immediate)]
            fn $name<Count>(call: Call, input: Address, output: Elements, op: Operator) {
                let (runtime, reducer) = (call.runtime, call.reducer(op, output.datatype)?);
                match call.operands(output.at(input), output)? {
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
    fn Exscan<Count>(call: Call, input: Address, output: Elements, op: Operator) {
        let (runtime, reducer) = (call.runtime, call.reducer(op, output.datatype)?);
        let operands = if runtime.rank() == 0 {
            // It gets no result, so its output need not exist.
            let input = if input.is_in_place() { output } else { output.at(input) };
            (None, call.lend(input.region()?, Access::Read)?)
        } else {
            call.operands(output.at(input), output)?
        };
        match operands {
            (None, data) => call.finish(runtime.exclusive_scan(data, reducer)),
            (Some(input), output) => call.finish(runtime.exclusive_scan_into(input, output, reducer)),
        }
    }

    #[nonblocking(Ireduce)]
    fn Reduce<Count>(call: Call, input: Address, output: Elements, op: Operator, root: c_int) {
        let (runtime, reducer, (root, is_root)) = (call.runtime, call.reducer(op, output.datatype)?, call.root(root)?);
        let operands = if is_root {
            call.operands(output.at(input), output)?
        } else {
            (Some(call.lend(output.at(input).region()?, Access::Read)?), nothing())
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
        of: Type,
        op: Operator,
    ) {
        let counts = counts.slice(call.runtime.size())?.iter().copied().map(arguments::count);
        call.reduce_scatter([input, output], &counts.collect::<Result<Vec<_>>>()?, of, op)
    }

    #[nonblocking(Ireduce_scatter_block)]
    fn Reduce_scatter_block<Count>(call: Call, input: Address, output: Elements, op: Operator) {
        let counts = vec![arguments::count(output.count)?; call.runtime.size()];
        call.reduce_scatter([input, output.start], &counts, output.datatype, op)
    }
);
