//! Operators over elements whose size is known only at run time.

use std::fmt;
use std::sync::Arc;

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::Operator;

type Function = dyn Fn(&[u8], &mut [u8]) + Send + Sync;

/// An operator over bytes that hold elements of some size, for bindings to other languages.
///
/// It is handed whole elements, in pieces of the call's buffers or in memory aligned to 16, on any thread.
#[derive(Clone)]
pub struct Untyped {
    function: Arc<Function>,
    name: &'static str,
    element_size: usize,
    commutative: bool,
}

impl Untyped {
    /// An operator that calls `combine` as [`Operator::combine`] is called.
    pub fn new(
        element_size: usize,
        commutative: bool,
        combine: impl Fn(&[u8], &mut [u8]) + Send + Sync + 'static,
    ) -> Self {
        Self { function: Arc::new(combine), name: "a custom operator", element_size, commutative }
    }

    /// `operator`, over the bytes of its elements. It panics on a buffer that is not aligned for `T`.
    pub fn of<T: Pod>(operator: impl Operator<T>) -> Self {
        Self {
            name: operator.name(),
            element_size: size_of::<T>() * operator.width(),
            commutative: operator.is_commutative(),
            function: Arc::new(move |left, right| operator.combine(cast_slice(left), cast_slice_mut(right))),
        }
    }
}

impl Operator<u8> for Untyped {
    fn combine(&self, left: &[u8], right: &mut [u8]) {
        if !left.is_empty() {
            (self.function)(left, right);
        }
    }

    fn is_commutative(&self) -> bool {
        self.commutative
    }

    fn name(&self) -> &'static str {
        self.name
    }

    fn width(&self) -> usize {
        self.element_size.max(1)
    }
}

impl fmt::Debug for Untyped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Untyped({} over elements of {} bytes)", self.name, self.element_size)
    }
}
