//! The arithmetic, bitwise and logical operators.

use super::{Operator, bf16, f16, pairwise};

macro_rules! implement {
    ($operator:ident, $function:expr, $($type:ty),+) => {$(
        impl Operator<$type> for $operator {
            #[inline]
            fn combine(&self, left: &[$type], right: &mut [$type]) {
                pairwise::<$type>(left, right, $function);
            }

            #[inline]
            fn is_commutative(&self) -> bool {
                true
            }

            #[inline]
            fn name(&self) -> &'static str {
                stringify!($operator)
            }
        }
    )+};
}
pub(super) use implement;

macro_rules! operators {
    ($($(#[$doc:meta])+ $operator:ident { integers: $integers:expr $(, floats: $floats:expr)? })+) => {$(
        $(#[$doc])+
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct $operator;

        implement!($operator, $integers, u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);
        $(implement!($operator, $floats, f32, f64, f16, bf16);)?
    )+};
}

operators! {
    /// Adds. Integers wrap around.
    Sum { integers: |a, b| a.wrapping_add(b), floats: |a, b| a + b }
    /// Multiplies. Integers wrap around.
    Product { integers: |a, b| a.wrapping_mul(b), floats: |a, b| a * b }
    /// The least value, or NaN if any is NaN.
    Min { integers: |a, b| a.min(b), floats: |a, b| if a <= b || a.is_nan() { a } else { b } }
    /// The greatest value, or NaN if any is NaN.
    Max { integers: |a, b| a.max(b), floats: |a, b| if a >= b || a.is_nan() { a } else { b } }
    /// The bits that are set in every value.
    BitAnd { integers: |a, b| a & b }
    /// The bits that are set in any value.
    BitOr { integers: |a, b| a | b }
    /// The bits that are set in an odd number of values.
    BitXor { integers: |a, b| a ^ b }
    /// Non-zero if no value is zero.
    LogicalAnd { integers: |a, b| (a != 0 && b != 0).into() }
    /// Non-zero if any value is.
    LogicalOr { integers: |a, b| (a != 0 || b != 0).into() }
    /// Non-zero if an odd number of values are.
    LogicalXor { integers: |a, b| ((a != 0) != (b != 0)).into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn combined<T: Copy, const N: usize>(operator: impl Operator<T>, left: [T; N], mut right: [T; N]) -> [T; N] {
        operator.combine(&left, &mut right);
        right
    }

    #[test]
    fn integers_wrap_and_logic_treats_any_non_zero_as_true() {
        let (left, right) = ([200u8, 6, 0, 0], [100, 3, 4, 0]);
        assert_eq!(combined(Sum, left, right), [44, 9, 4, 0]);
        assert_eq!(combined(Product, left, right), [32, 18, 0, 0]);
        assert_eq!(combined(Min, left, right), [100, 3, 0, 0]);
        assert_eq!(combined(Max, left, right), [200, 6, 4, 0]);
        assert_eq!(combined(BitAnd, left, right), [64, 2, 0, 0]);
        assert_eq!(combined(BitOr, left, right), [236, 7, 4, 0]);
        assert_eq!(combined(BitXor, left, right), [172, 5, 4, 0]);
        assert_eq!(combined(LogicalAnd, left, right), [1, 1, 0, 0]);
        assert_eq!(combined(LogicalOr, left, right), [1, 1, 1, 0]);
        assert_eq!(combined(LogicalXor, left, right), [0, 0, 1, 0]);
    }

    #[test]
    fn a_nan_on_either_side_survives_min_and_max() {
        let (left, right) = ([f64::NAN, 1.0, 1.0], [1.0, f64::NAN, 2.0]);
        assert_eq!(format!("{:?}", combined(Min, left, right)), "[NaN, NaN, 1.0]");
        assert_eq!(format!("{:?}", combined(Max, left, right)), "[NaN, NaN, 2.0]");
    }

    #[test]
    fn half_precision_rounds_to_its_own_format() {
        assert_eq!(combined(Sum, [f16::from_f32(256.0)], [f16::ONE]), [f16::from_f32(257.0)]);
        assert_eq!(combined(Sum, [bf16::from_f32(256.0)], [bf16::ONE]), [bf16::from_f32(256.0)]);
    }
}
