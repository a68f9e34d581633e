//! Packing in `external32`, the standard's portable representation: big-endian, with fixed sizes.

use rustc_apfloat::ieee::{Quad, X87DoubleExtended};
use rustc_apfloat::{Float as _, FloatConvert};

use super::pack::advance;
use super::predefined::{Basic, Float, LONG, Scalar, UNSIGNED_LONG, WCHAR};
use super::signature::{Signature, UnitKind};
use super::{Address, Datatype, Region, Scratch, scaled};
use crate::arguments::{self, Aint, Pointer, Text};
use crate::error::Result;
use crate::handle::Handle;

/// The size in `external32` of each number in an element.
fn external_word(basic: &Basic) -> usize {
    match basic.handle {
        LONG | UNSIGNED_LONG => 4,
        WCHAR => 2,
        _ => basic.scalar.word(),
    }
}

fn external_size(signature: &Signature) -> usize {
    signature.repeats
        * match signature.unit.kind {
            UnitKind::Basic(basic) => basic.scalar.size() / basic.scalar.word() * external_word(basic),
            _ => signature.unit.parts().iter().map(external_size).sum(),
        }
}

/// An array of a datatype, and its two packed forms.
struct Array {
    signature: Signature,
    count: usize,
    external_len: usize,
}

impl Array {
    fn new(representation: Text, count: impl Into<i64>, datatype: Handle<Datatype>) -> Result<Self> {
        let name = representation.text()?;
        ensure!(name == b"external32", UNSUPPORTED_DATAREP, "\"{}\" is not \"external32\"", name.escape_ascii());
        let (signature, count) = (datatype.get()?.map.signature.clone(), arguments::count(count)?);
        let external_len = scaled(count as u64, external_size(&signature) as Aint)? as usize;
        Ok(Self { signature, count, external_len })
    }

    /// Calls `convert` with each number's native and external bytes.
    fn convert(&self, mut native: &mut [u8], mut external: &mut [u8], convert: fn(Scalar, &mut [u8], &mut [u8])) {
        self.signature.for_each_run(self.count, &mut |basic, count| {
            for _ in 0..count * basic.scalar.size() / basic.scalar.word() {
                let words =
                    native.split_off_mut(..basic.scalar.word()).zip(external.split_off_mut(..external_word(basic)));
                let (native, external) = words.expect("both forms have the signature's length");
                convert(basic.scalar, native, external);
            }
        });
    }
}

fn is_extended(scalar: Scalar) -> bool {
    matches!(scalar, Scalar::Real(Float::Extended) | Scalar::Complex(Float::Extended))
}

fn from_big_endian<'a>(bytes: impl Iterator<Item = &'a u8>, fill: u128) -> u128 {
    bytes.fold(fill, |bits, &byte| bits << 8 | u128::from(byte))
}

fn encode(scalar: Scalar, native: &mut [u8], external: &mut [u8]) {
    let mut bits = from_big_endian(native.iter().rev(), 0);
    if is_extended(scalar) {
        let wide: Quad = X87DoubleExtended::from_bits(bits % (1 << 80)).convert(&mut false).value;
        bits = wide.to_bits();
    }
    external.copy_from_slice(&bits.to_be_bytes()[16 - external.len()..]);
}

fn decode(scalar: Scalar, native: &mut [u8], external: &mut [u8]) {
    let negative = matches!(scalar, Scalar::Signed(_)) && external[0] >= 0x80;
    let mut bits = from_big_endian(external.iter(), if negative { u128::MAX } else { 0 });
    if is_extended(scalar) {
        let narrow: X87DoubleExtended = Quad::from_bits(bits).convert(&mut false).value;
        bits = narrow.to_bits();
    }
    native.copy_from_slice(&bits.to_le_bytes()[..native.len()]);
}

export!(
    fn Pack_external<Count>(
        representation: Text,
        input: Address,
        count: Count,
        datatype: Handle<Datatype>,
        packed: Address,
        size: Aint,
        position: Pointer<Aint>,
    ) {
        let (array, input) = (Array::new(representation, count, datatype)?, Region::new(input, count, datatype)?);
        advance((packed, size), position, array.external_len, |packed| {
            let mut native = input.packed()?;
            packed.with_memory(|external| array.convert(&mut native, external, encode));
            Ok(())
        })
    }

    fn Unpack_external<Count>(
        representation: Text,
        packed: Address,
        size: Aint,
        position: Pointer<Aint>,
        output: Address,
        count: Count,
        datatype: Handle<Datatype>,
    ) {
        let (array, output) = (Array::new(representation, count, datatype)?, Region::new(output, count, datatype)?);
        advance((packed, size), position, array.external_len, |packed| {
            let mut native = Scratch::new(output.len())?;
            array.convert(&mut native, &mut packed.packed()?, decode);
            output.unpack(&native)
        })
    }

    fn Pack_external_size<Count>(representation: Text, count: Count, datatype: Handle<Datatype>, size: Pointer<Aint>) {
        size.set_number(Array::new(representation, count, datatype)?.external_len)
    }
);
