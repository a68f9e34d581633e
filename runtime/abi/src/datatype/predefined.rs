//! The standard's own datatypes, as a 64-bit Linux with a default Fortran compiler lays them out.

use Float::{Double, Extended, Half, Quad, Single};
use Scalar::{Byte, Character, Complex, Logical, Real, Signed, Unsigned};

/// The first datatype handle, `MPI_DATATYPE_NULL`. The predefined ones follow it.
pub const FIRST: usize = 0x200;
/// The ABI keeps the predefined handles within this many of the first.
pub const SPAN: usize = 0x100;

/// A format of floating-point numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Float {
    Half,
    Single,
    Double,
    /// The x87's 80 bits, stored in 16 bytes.
    Extended,
    Quad,
}

/// One basic element. A number is its size in bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scalar {
    Signed(usize),
    Unsigned(usize),
    Real(Float),
    Complex(Float),
    Logical(usize),
    Character(usize),
    Byte,
}

/// A datatype of one element.
pub struct Basic {
    pub handle: usize,
    pub name: &'static str,
    pub scalar: Scalar,
}

/// A C struct of a value and its index, for `MPI_MINLOC` and `MPI_MAXLOC`.
pub struct Pair {
    pub handle: usize,
    pub name: &'static str,
    pub members: [usize; 2],
}

impl Float {
    pub const fn size(self) -> usize {
        match self {
            Self::Half => 2,
            Self::Single => 4,
            Self::Double => 8,
            Self::Extended | Self::Quad => 16,
        }
    }
}

impl Scalar {
    pub const fn size(self) -> usize {
        match self {
            Complex(_) => 2 * self.word(),
            _ => self.word(),
        }
    }

    /// The size of each number in it, and so its alignment.
    pub const fn word(self) -> usize {
        match self {
            Signed(size) | Unsigned(size) | Logical(size) | Character(size) => size,
            Real(float) | Complex(float) => float.size(),
            Byte => 1,
        }
    }
}

const LONG_DOUBLE_FORMAT: Float = if cfg!(target_arch = "x86_64") { Extended } else { Quad };
const CHAR_FORMAT: Scalar = if std::ffi::c_char::MIN == 0 { Unsigned(1) } else { Signed(1) };

macro_rules! basics {
    ($($handle:literal $name:ident $scalar:expr;)*) => {
        $(#[allow(dead_code, reason = "the standard's list")] pub const $name: usize = $handle;)*

        pub const BASICS: &[Basic] =
            &[$(Basic { handle: $handle, name: concat!("MPI_", stringify!($name)), scalar: $scalar }),*];
    };
}

basics! {
    0x201 AINT Signed(8);
    0x202 COUNT Signed(8);
    0x203 OFFSET Signed(8);
    0x207 PACKED Character(1);
    0x208 SHORT Signed(2);
    0x209 INT Signed(4);
    0x20a LONG Signed(8);
    0x20b LONG_LONG_INT Signed(8);
    0x20c UNSIGNED_SHORT Unsigned(2);
    0x20d UNSIGNED Unsigned(4);
    0x20e UNSIGNED_LONG Unsigned(8);
    0x20f UNSIGNED_LONG_LONG Unsigned(8);
    0x210 FLOAT Real(Single);
    0x212 C_COMPLEX Complex(Single);
    0x213 CXX_FLOAT_COMPLEX Complex(Single);
    0x214 DOUBLE Real(Double);
    0x216 C_DOUBLE_COMPLEX Complex(Double);
    0x217 CXX_DOUBLE_COMPLEX Complex(Double);
    0x218 LOGICAL Logical(4);
    0x219 INTEGER Signed(4);
    0x21a REAL Real(Single);
    0x21b COMPLEX Complex(Single);
    0x21c DOUBLE_PRECISION Real(Double);
    0x21d DOUBLE_COMPLEX Complex(Double);
    0x21e CHARACTER Character(1);
    0x220 LONG_DOUBLE Real(LONG_DOUBLE_FORMAT);
    0x224 C_LONG_DOUBLE_COMPLEX Complex(LONG_DOUBLE_FORMAT);
    0x225 CXX_LONG_DOUBLE_COMPLEX Complex(LONG_DOUBLE_FORMAT);
    0x238 C_BOOL Logical(1);
    0x239 CXX_BOOL Logical(1);
    0x23c WCHAR Character(4);
    0x240 INT8_T Signed(1);
    0x241 UINT8_T Unsigned(1);
    0x243 CHAR CHAR_FORMAT;
    0x244 SIGNED_CHAR Signed(1);
    0x245 UNSIGNED_CHAR Unsigned(1);
    0x247 BYTE Byte;
    0x248 INT16_T Signed(2);
    0x249 UINT16_T Unsigned(2);
    0x250 INT32_T Signed(4);
    0x251 UINT32_T Unsigned(4);
    0x258 INT64_T Signed(8);
    0x259 UINT64_T Unsigned(8);
    0x2c0 LOGICAL1 Logical(1);
    0x2c1 INTEGER1 Signed(1);
    0x2c8 LOGICAL2 Logical(2);
    0x2c9 INTEGER2 Signed(2);
    0x2ca REAL2 Real(Half);
    0x2d0 LOGICAL4 Logical(4);
    0x2d1 INTEGER4 Signed(4);
    0x2d2 REAL4 Real(Single);
    0x2d3 COMPLEX4 Complex(Half);
    0x2d8 LOGICAL8 Logical(8);
    0x2d9 INTEGER8 Signed(8);
    0x2da REAL8 Real(Double);
    0x2db COMPLEX8 Complex(Single);
    0x2e0 LOGICAL16 Logical(16);
    0x2e1 INTEGER16 Signed(16);
    0x2e2 REAL16 Real(Quad);
    0x2e3 COMPLEX16 Complex(Double);
    0x2eb COMPLEX32 Complex(Quad);
}

pub const PAIRS: &[Pair] = &[
    pair(0x228, "MPI_FLOAT_INT", FLOAT, INT),
    pair(0x229, "MPI_DOUBLE_INT", DOUBLE, INT),
    pair(0x22a, "MPI_LONG_INT", LONG, INT),
    pair(0x22b, "MPI_2INT", INT, INT),
    pair(0x22c, "MPI_SHORT_INT", SHORT, INT),
    pair(0x22d, "MPI_LONG_DOUBLE_INT", LONG_DOUBLE, INT),
    pair(0x230, "MPI_2REAL", REAL, REAL),
    pair(0x231, "MPI_2DOUBLE_PRECISION", DOUBLE_PRECISION, DOUBLE_PRECISION),
    pair(0x232, "MPI_2INTEGER", INTEGER, INTEGER),
];

const fn pair(handle: usize, name: &'static str, value: usize, index: usize) -> Pair {
    Pair { handle, name, members: [value, index] }
}

/// The size of the basic datatype with this handle, in one load: all that most calls need to know.
#[inline]
pub fn basic_size(handle: usize) -> Option<usize> {
    static SIZES: [u8; SPAN] = {
        let (mut sizes, mut rest) = ([0; SPAN], BASICS);
        while let [basic, others @ ..] = rest {
            (sizes[basic.handle - FIRST], rest) = (basic.scalar.size() as u8, others);
        }
        sizes
    };
    SIZES.get(handle.wrapping_sub(FIRST)).map(|&size| size.into()).filter(|&size| size != 0)
}
