//! Reduction operators, applied to the packed form of their operands.

mod predefined;

use std::ffi::c_int;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use twinrail::op::Operator;

use self::predefined::{Kernel, Predefined};
use crate::arguments::{self, Aint, Pointer};
use crate::datatype::{Address, Datatype, Region, Scratch, Typemap, UnitKind};
use crate::error::{Class, Result};
use crate::handle::{Handle, Kind, Ref, Shared, Table};

type Function<Count> = unsafe extern "C" fn(Address, Address, *mut Count, *mut Handle<Datatype>);

#[derive(Clone, Copy)]
pub enum Op {
    Predefined(Predefined),
    Custom { function: AnyFunction, commutative: bool },
}

#[derive(Clone, Copy)]
pub enum AnyFunction {
    Small(Function<c_int>),
    Large(Function<i64>),
}

impl Kind for Op {
    const NULL: usize = 0x20;
    const CLASS: Class = Class::OP;
    const NAME: &str = "operator";
}

impl Shared for Op {
    fn table() -> &'static Mutex<Table<Self, Arc<Self>>> {
        static TABLE: Mutex<Table<Op, Arc<Op>>> = Mutex::new(Table::new());
        &TABLE
    }

    fn predefined(handle: usize) -> Option<&'static Arc<Self>> {
        static ALL: LazyLock<[Option<Arc<Op>>; 0x20]> = LazyLock::new(|| {
            std::array::from_fn(|index| Predefined::with_handle(Op::NULL + index).map(Op::Predefined).map(Arc::new))
        });
        ALL.get(handle.wrapping_sub(Self::NULL))?.as_ref()
    }
}

/// An operator for one datatype.
pub struct Reducer {
    name: &'static str,
    commutative: bool,
    /// The packed bytes of the smallest piece that it combines.
    width: usize,
    /// What the address of a piece must be a multiple of.
    pub align: usize,
    action: Action,
}

enum Action {
    Kernel(Kernel),
    Custom(AnyFunction, Handle<Datatype>, Ref<Datatype>),
}

impl Reducer {
    #[inline]
    pub fn new(op: Handle<Op>, handle: Handle<Datatype>) -> Result<Self> {
        let datatype = handle.committed()?;
        let unit = &*datatype.map.signature.unit;
        Ok(match **op.get()? {
            Op::Predefined(op) => {
                let (kernel, align) = match unit.kind {
                    UnitKind::Basic(basic) => (op.kernel(basic.scalar), basic.scalar.word()),
                    UnitKind::Pair([value, index], _) => (op.pair_kernel(value.scalar, index.scalar), 1),
                    UnitKind::Sequence(_) => (None, 1),
                };
                let kernel = kernel.ok_or_else(|| error!(OP, "{} is not defined for this datatype", op.name()))?;
                Self { name: op.name(), commutative: true, width: unit.size, align, action: Action::Kernel(kernel) }
            }
            Op::Custom { function, commutative } => {
                let (name, width) = ("a user's operator", datatype.map.size().max(1));
                Self { name, commutative, width, align: 1, action: Action::Custom(function, handle, datatype) }
            }
        })
    }
}

impl Operator<u8> for Reducer {
    #[inline]
    fn combine(&self, left: &[u8], right: &mut [u8]) {
        match &self.action {
            Action::Kernel(kernel) => kernel(left, right),
            Action::Custom(function, handle, datatype) => {
                // In pieces whose count fits an `int`, and whose unpacked form stays small.
                let map = &datatype.map;
                let piece = ((1 << 24) / self.width.max(map.extent.unsigned_abs() as usize)).max(1) * self.width;
                for (left, right) in left.chunks(piece).zip(right.chunks_mut(piece)) {
                    function.call_on_packed(left, right, *handle, map).expect("the operands can be unpacked");
                }
            }
        }
    }

    fn is_commutative(&self) -> bool {
        self.commutative
    }

    fn name(&self) -> &'static str {
        self.name
    }

    fn width(&self) -> usize {
        self.width
    }
}

impl AnyFunction {
    /// Calls the function with the operands as the program lays them out.
    fn call_on_packed(self, left: &[u8], right: &mut [u8], datatype: Handle<Datatype>, map: &Typemap) -> Result<()> {
        let count = left.len() / map.size();
        if map.is_dense() && map.true_lower == 0 {
            self.call(Address::of(left), Address::of_mut(right), count, datatype);
            return Ok(());
        }
        // The function may copy whole structs, so there must be room for their padding too.
        let array = map.array(count)?;
        let reach = array.layout.extent() as Aint;
        let lowest = array.true_lower.min(array.lower).div_euclid(16) * 16;
        let len = ((array.true_lower + reach).max(array.lower + array.extent) - lowest) as usize;
        let mut scratch = [Scratch::new(len)?, Scratch::new(len)?];
        let [input, output] = scratch.each_mut().map(|scratch| scratch.address().offset(-lowest));
        let result = Region::of(output, count, map)?;
        Region::of(input, count, map)?.unpack(left)?;
        result.unpack(right)?;
        self.call(input, output, count, datatype);
        result.pack(right)
    }

    fn call(self, left: Address, right: Address, count: usize, mut datatype: Handle<Datatype>) {
        // SAFETY: the program gave this function for the purpose, and each operand holds `count` of the datatype.
        unsafe {
            match self {
                Self::Small(function) => function(left, right, &mut (count as c_int), &raw mut datatype),
                Self::Large(function) => function(left, right, &mut (count as i64), &raw mut datatype),
            }
        }
    }
}

fn create(function: Option<AnyFunction>, commutative: c_int, op: Pointer<Handle<Op>>) -> Result<()> {
    let function = function.ok_or_else(|| error!(ARG, "the function is null"))?;
    op.create(Op::Custom { function, commutative: commutative != 0 })
}

export!(
    fn Op_create(function: Option<Function<c_int>>, commutative: c_int, op: Pointer<Handle<Op>>) {
        create(function.map(AnyFunction::Small), commutative, op)
    }

    fn Op_create_c(function: Option<Function<i64>>, commutative: c_int, op: Pointer<Handle<Op>>) {
        create(function.map(AnyFunction::Large), commutative, op)
    }

    fn Op_free(op: Pointer<Handle<Op>>) {
        op.free()
    }

    fn Op_commutative(op: Handle<Op>, result: Pointer<c_int>) {
        result.set_flag(match **op.get()? {
            Op::Predefined(op) => !matches!(op, Predefined::REPLACE | Predefined::NO_OP),
            Op::Custom { commutative, .. } => commutative,
        })
    }

    fn Reduce_local<Count>(input: Address, output: Address, count: Count, datatype: Handle<Datatype>, op: Handle<Op>) {
        let (count, reducer) = (arguments::count(count)? as i64, Reducer::new(op, datatype)?);
        ensure!(input != output || count == 0, BUFFER, "the two buffers are the same");
        let (input, output) = (Region::new(input, count, datatype)?, Region::new(output, count, datatype)?);
        if input.is_run_aligned_to(reducer.align) && output.is_run_aligned_to(reducer.align) {
            output.with_memory(|right| reducer.combine(input.memory(), right));
            return Ok(());
        }
        let mut right = output.packed()?;
        reducer.combine(&input.packed()?, &mut right);
        output.unpack(&right)
    }
);
