//! Operators for reductions and scans.
//!
//! | Operators | Elements |
//! |---|---|
//! | [`Sum`], [`Product`], [`Min`], [`Max`] | Integers, `f32`, `f64`, [`f16`](struct@f16), [`bf16`] |
//! | [`BitAnd`], [`BitOr`], [`BitXor`], [`LogicalAnd`], [`LogicalOr`], [`LogicalXor`] | Integers |
//! | [`MinLoc`], [`MaxLoc`] | [`Located`] |
//! | [`commutative`], [`ordered`] | Any, with a function of your own |
//! | [`Untyped`] | Bytes that hold elements whose size is known only at run time |

mod built_in;
mod located;
mod untyped;

pub use built_in::{BitAnd, BitOr, BitXor, LogicalAnd, LogicalOr, LogicalXor, Max, Min, Product, Sum};
pub use half::{bf16, f16};
pub use located::{Located, MaxLoc, MinLoc};
pub use untyped::Untyped;

/// An associative way to combine elements of type `T`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot combine elements of type `{T}`",
    note = "`op::commutative(|a, b| ..)` and `op::ordered(|a, b| ..)` make an operator for any element type"
)]
pub trait Operator<T>: Send + Sync + 'static {
    /// Sets each `right[i]` to `left[i] op right[i]`. The slices are equally long, and may be any piece of the data.
    ///
    /// Unless the operator is commutative, `left` comes from lower ranks than `right`.
    fn combine(&self, left: &[T], right: &mut [T]);

    /// Whether the operands may be swapped, which allows faster algorithms.
    fn is_commutative(&self) -> bool;

    /// What errors call it. All ranks of a reduction must pass operators of the same name.
    fn name(&self) -> &'static str {
        "a custom operator"
    }

    /// How many consecutive `T`s make one value. Data is only cut between values.
    fn width(&self) -> usize {
        1
    }
}

/// An operator made by [`commutative`] or [`ordered`].
#[derive(Clone, Copy, Debug)]
pub struct Custom<F> {
    function: F,
    commutative: bool,
}

/// An operator from an associative function whose operands may be swapped.
///
/// ```
/// # twinrail::run(|world: twinrail::Comm| async move {
/// let widest = twinrail::op::commutative(|a: [i32; 2], b: [i32; 2]| [a[0].min(b[0]), a[1].max(b[1])]);
/// let rank = world.rank() as i32;
/// let bounds = world.all_reduce(vec![[-rank, rank]], widest).await?;
/// assert_eq!(bounds[0][1], world.size() as i32 - 1);
/// # Ok::<_, twinrail::Error>(()) }).unwrap();
/// ```
pub fn commutative<T, F: Fn(T, T) -> T>(function: F) -> Custom<F> {
    Custom { function, commutative: true }
}

/// An operator from an associative function whose first operand must come from the lower ranks.
pub fn ordered<T, F: Fn(T, T) -> T>(function: F) -> Custom<F> {
    Custom { function, commutative: false }
}

impl<T: Copy, F: Fn(T, T) -> T + Send + Sync + 'static> Operator<T> for Custom<F> {
    fn combine(&self, left: &[T], right: &mut [T]) {
        pairwise(left, right, &self.function);
    }

    fn is_commutative(&self) -> bool {
        self.commutative
    }
}

#[inline(always)]
fn pairwise<T: Copy>(left: &[T], right: &mut [T], function: impl Fn(T, T) -> T) {
    for (left, right) in left.iter().zip(right) {
        *right = function(*left, *right);
    }
}
