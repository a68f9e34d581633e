//! Finding where the least or greatest value is.

use std::cmp::Ordering;

use bytemuck::{Pod, Zeroable};

use super::built_in::implement;
use super::{Operator, pairwise};

/// A value and where it was found, such as a rank. An 8-byte value takes a `u64` index, and a 4-byte one a `u32`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Located<V, I> {
    /// What is compared.
    pub value: V,
    /// What comes along with it.
    pub index: I,
}

/// The least [`Located`] value, or a NaN if there is one. Of equal values, the lowest index wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MinLoc;

/// The greatest [`Located`] value, or a NaN if there is one. Of equal values, the lowest index wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MaxLoc;

impl<V: PartialOrd, I: Ord> Located<V, I> {
    /// Whichever of the two compares to the other as `wanted`.
    #[inline]
    fn pick(self, other: Self, wanted: Ordering) -> Self {
        let is_nan = |value: &V| value.partial_cmp(value).is_none();
        let preference = match self.value.partial_cmp(&other.value) {
            Some(order) => (order == wanted).cmp(&(order == wanted.reverse())),
            None => is_nan(&self.value).cmp(&is_nan(&other.value)),
        };
        if preference.then(other.index.cmp(&self.index)).is_ge() { self } else { other }
    }
}

macro_rules! located {
    ($($value:ty: $index:ty),+) => {$(
        // SAFETY: both fields are numbers, for which zero is valid.
        unsafe impl Zeroable for Located<$value, $index> {}
        // SAFETY: the fields are numbers of one size in a `repr(C)` struct, so there is no padding.
        unsafe impl Pod for Located<$value, $index> {}

        implement!(MinLoc, |a, b| a.pick(b, Ordering::Less), Located<$value, $index>);
        implement!(MaxLoc, |a, b| a.pick(b, Ordering::Greater), Located<$value, $index>);
    )+};
}

located!(f64: u64, i64: u64, u64: u64, f32: u32, i32: u32, u32: u32);

#[cfg(test)]
mod tests {
    use super::*;

    fn winner(operator: impl Operator<Located<f32, u32>>, values: [f32; 2]) -> u32 {
        let [first, second] = [0, 1].map(|index| [Located { value: values[index], index: index as u32 }]);
        let (mut one_way, mut other_way) = (second, first);
        operator.combine(&first, &mut one_way);
        operator.combine(&second, &mut other_way);
        assert_eq!(one_way[0].index, other_way[0].index, "the order of the operands matters");
        one_way[0].index
    }

    #[test]
    fn the_extreme_value_wins_then_the_lowest_index() {
        let cases = [[1.0, 2.0], [2.0, 1.0], [1.0, 1.0], [1.0, f32::NAN], [f32::NAN, f32::NAN]];
        assert_eq!(cases.map(|values| winner(MinLoc, values)), [0, 1, 0, 1, 0]);
        assert_eq!(cases.map(|values| winner(MaxLoc, values)), [1, 0, 0, 1, 0]);
    }
}
