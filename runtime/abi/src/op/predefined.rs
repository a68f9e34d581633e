//! The standard's operators: the runtime's own, and those for the numbers that only C and Fortran have.

use std::ops::{Add, Mul, Sub};

use bytemuck::{Pod, cast_slice, cast_slice_mut, pod_read_unaligned};
use rustc_apfloat::Float as _;
use rustc_apfloat::ieee::{Quad, X87DoubleExtended};
use twinrail::op::{self, Operator, f16};

use crate::datatype::predefined::{Float, Scalar};

/// Sets each element of the right operand to `left op right`. Both are aligned to their scalar's word.
pub type Kernel = fn(&[u8], &mut [u8]);

macro_rules! operators {
    ($($name:ident = $handle:literal),*) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms, reason = "the standard's names")]
        #[derive(Clone, Copy)]
        pub enum Predefined {
            $($name),*
        }

        impl Predefined {
            pub fn with_handle(handle: usize) -> Option<Self> {
                match handle {
                    $($handle => Some(Self::$name),)*
                    _ => None,
                }
            }

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$name => concat!("MPI_", stringify!($name))),*
                }
            }
        }
    };
}

operators! {
    SUM = 0x21, MIN = 0x22, MAX = 0x23, PROD = 0x24, BAND = 0x28, BOR = 0x29, BXOR = 0x2a, LAND = 0x30, LOR = 0x31,
    LXOR = 0x32, MINLOC = 0x38, MAXLOC = 0x39, REPLACE = 0x3c, NO_OP = 0x3d
}

/// Evaluates `$body` with `$alias` as the type that `$value` selects.
macro_rules! with_type {
    ($value:expr, $alias:ident = { $($pattern:pat => $type:ty),* }, $body:expr) => {
        match $value {
            $($pattern => {
                type $alias = $type;
                $body
            })*
            #[allow(unreachable_patterns, reason = "some lists are complete")]
            _ => None,
        }
    };
}

/// The kernel of the runtime's operator that `$op` selects.
macro_rules! native {
    ($op:expr, $type:ty, $($name:ident => $operator:ident),*) => {
        with_type!($op, O = { $(Predefined::$name => op::$operator),* }, Some(native::<$type, O> as Kernel))
    };
}

impl Predefined {
    /// `None` where the standard does not define the operator.
    pub fn kernel(self, scalar: Scalar) -> Option<Kernel> {
        use {Float::*, Predefined::*, Scalar::*};
        match (self, scalar) {
            (BAND | BOR | BXOR, Signed(_) | Unsigned(_) | Byte) => {
                native!(self, u8, BAND => BitAnd, BOR => BitOr, BXOR => BitXor)
            }
            (LAND | LOR | LXOR, Signed(size) | Unsigned(size) | Logical(size)) => with_type!(
                size,
                T = { 1 => u8, 2 => u16, 4 => u32, 8 => u64, 16 => u128 },
                native!(self, T, LAND => LogicalAnd, LOR => LogicalOr, LXOR => LogicalXor)
            ),
            (_, Real(format @ (Extended | Quad))) => {
                with_type!(format, T = { Extended => X87, Quad => Binary128 }, self.emulated::<T>())
            }
            (_, Complex(format)) => with_type!(
                format,
                T = { Half => f16, Single => f32, Double => f64, Extended => X87, Quad => Binary128 },
                self.complex::<T>()
            ),
            _ => with_type!(
                scalar,
                T = {
                    Signed(1) => i8, Signed(2) => i16, Signed(4) => i32, Signed(8) => i64, Signed(16) => i128,
                    Unsigned(1) => u8, Unsigned(2) => u16, Unsigned(4) => u32, Unsigned(8) => u64,
                    Real(Half) => f16, Real(Single) => f32, Real(Double) => f64
                },
                native!(self, T, SUM => Sum, PROD => Product, MIN => Min, MAX => Max)
            ),
        }
    }

    /// The kernel for packed pairs, which need no alignment.
    pub fn pair_kernel(self, value: Scalar, index: Scalar) -> Option<Kernel> {
        use {Float::*, Scalar::*};
        with_type!(
            (value, index),
            P = {
                (Signed(2), _) => (i16, i32), (Signed(4), _) => (i32, i32), (Signed(8), _) => (i64, i32),
                (Real(Single), Real(_)) => (f32, f32), (Real(Double), Real(_)) => (f64, f64),
                (Real(Single), _) => (f32, i32), (Real(Double), _) => (f64, i32),
                (Real(Extended), _) => (X87, i32), (Real(Quad), _) => (Binary128, i32)
            },
            match self {
                Self::MINLOC => Some(P::locate::<false> as Kernel),
                Self::MAXLOC => Some(P::locate::<true> as Kernel),
                _ => None,
            }
        )
    }

    fn emulated<T: Arithmetic>(self) -> Option<Kernel> {
        Some(match self {
            Self::SUM => |left, right| each(left, right, T::add),
            Self::PROD => |left, right| each(left, right, T::mul),
            Self::MIN => |left, right| each(left, right, |a: T, b| if a <= b || is_nan(&a) { a } else { b }),
            Self::MAX => |left, right| each(left, right, |a: T, b| if a >= b || is_nan(&a) { a } else { b }),
            _ => return None,
        })
    }

    fn complex<T: Arithmetic>(self) -> Option<Kernel> {
        Some(match self {
            Self::SUM => |left, right| each(left, right, T::add),
            Self::PROD => |left, right| each(left, right, |[a, b]: [T; 2], [c, d]| [a * c - b * d, a * d + b * c]),
            _ => return None,
        })
    }
}

/// A NaN equals nothing. It wins every comparison here, as it does in the runtime's operators.
fn is_nan<T: PartialOrd>(number: &T) -> bool {
    number.partial_cmp(number).is_none()
}

fn native<T: Pod, O: Operator<T> + Default>(left: &[u8], right: &mut [u8]) {
    O::default().combine(cast_slice(left), cast_slice_mut(right));
}

fn each<T: Pod>(left: &[u8], right: &mut [u8], function: impl Fn(T, T) -> T + Send + Sync + 'static) {
    op::commutative(function).combine(cast_slice(left), cast_slice_mut(right));
}

trait Located {
    /// Keeps the pair with the least or the greatest value, and of equal values the one with the lower index.
    fn locate<const GREATEST: bool>(left: &[u8], right: &mut [u8]);
}

impl<V: Pod + PartialOrd, I: Pod + PartialOrd> Located for (V, I) {
    fn locate<const GREATEST: bool>(left: &[u8], right: &mut [u8]) {
        let read = |pair: &[u8]| -> Self {
            (pod_read_unaligned(&pair[..size_of::<V>()]), pod_read_unaligned(&pair[size_of::<V>()..]))
        };
        let size = size_of::<V>() + size_of::<I>();
        for (left, right) in left.chunks_exact(size).zip(right.chunks_exact_mut(size)) {
            let ((a, i), (b, j)) = (read(left), read(right));
            let left_wins = match (is_nan(&a), is_nan(&b)) {
                (false, false) if a != b => (a > b) == GREATEST,
                (false, false) | (true, true) => i < j,
                (left_is_nan, _) => left_is_nan,
            };
            if left_wins {
                right.copy_from_slice(left);
            }
        }
    }
}

trait Arithmetic: Pod + PartialOrd + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {}

impl<T: Pod + PartialOrd + Add<Output = T> + Sub<Output = T> + Mul<Output = T>> Arithmetic for T {}

/// Floating-point formats that Rust lacks, in 16 bytes of which the lowest `BITS` count.
macro_rules! emulated {
    ($($name:ident: $format:ty),*) => {$(
        #[derive(Clone, Copy, Pod, bytemuck::Zeroable)]
        #[repr(transparent)]
        struct $name(u128);

        impl $name {
            fn value(self) -> $format {
                <$format>::from_bits(self.0 & u128::MAX >> (128 - <$format>::BITS))
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.value() == other.value()
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
                self.value().partial_cmp(&other.value())
            }
        }

        emulated!(@arithmetic $name: Add add, Sub sub, Mul mul);
    )*};
    (@arithmetic $name:ident: $($trait:ident $method:ident),*) => {$(
        impl $trait for $name {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                Self(self.value().$method(other.value()).value.to_bits())
            }
        }
    )*};
}

emulated!(X87: X87DoubleExtended, Binary128: Quad);
