//! The kinds of memory that collectives take.

use bytemuck::{Pod, cast_slice};
use twinrail_transports::memory::Block;

use super::engine::Buffers;
use crate::op::{Located, bf16, f16};

/// Contiguous elements that a collective reads, or fills and gives back.
///
/// | Operand | Comes back as | Copied |
/// |---|---|---|
/// | `Vec<T>`, `Buffer<T>`, `RawBuffer` | itself | no |
/// | `[T; N]`, a number, a [`Located`] | itself | yes |
/// | `&[T]`, `&[T; N]`, `&Vec<T>` | `Vec<T>` | yes |
#[diagnostic::on_unimplemented(note = "collectives take a `Vec`, `Buffer`, slice or array of plain data, or a number")]
pub trait Operand {
    /// The type of its elements.
    type Element: Pod + Send;
    /// What it comes back as.
    type Owned: Send + 'static;

    #[doc(hidden)]
    fn into_block(self) -> Block;

    /// Undoes `into_block`.
    #[doc(hidden)]
    fn from_block(block: Block) -> Self::Owned;
}

impl<T: Pod + Send> Operand for Vec<T> {
    type Element = T;
    type Owned = Self;

    fn into_block(self) -> Block {
        Block::from_vec(self)
    }

    fn from_block(block: Block) -> Self {
        block.into_vec()
    }
}

impl<T: Pod + Send, const N: usize> Operand for [T; N] {
    type Element = T;
    type Owned = Self;

    fn into_block(self) -> Block {
        self.as_slice().into_block()
    }

    fn from_block(block: Block) -> Self {
        std::array::from_fn(|index| cast_slice(&block)[index])
    }
}

macro_rules! borrowed {
    ($([$($generics:tt)*] $type:ty),+) => {$(
        impl<T: Pod + Send, $($generics)*> Operand for &$type {
            type Element = T;
            type Owned = Vec<T>;

            fn into_block(self) -> Block {
                Block::copy_of(cast_slice::<T, u8>(self), align_of::<T>())
            }

            fn from_block(block: Block) -> Vec<T> {
                block.into_vec()
            }
        }
    )+};
}

borrowed!([] [T], [] Vec<T>, [const N: usize] [T; N]);

/// An element that is an operand by itself. One implementation for all of them lets the type of a literal be inferred.
pub trait Single: Pod + Send {}

macro_rules! single {
    ($($type:ty),+) => {$(impl Single for $type {})+};
}

single!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize, f32, f64, f16, bf16);
impl<V: Send, I: Send> Single for Located<V, I> where Self: Pod {}

impl<T: Single> Operand for T {
    type Element = Self;
    type Owned = Self;

    fn into_block(self) -> Block {
        [self].into_block()
    }

    fn from_block(block: Block) -> Self {
        bytemuck::pod_read_unaligned(&block)
    }
}

/// The buffers of a call that has both an input and an output.
pub(super) fn apart(input: impl Operand, output: impl Operand) -> Buffers {
    Buffers { input: Some(input.into_block()), output: output.into_block() }
}

/// Undoes [`apart`].
pub(super) fn both<I: Operand, O: Operand>(buffers: Buffers) -> (I::Owned, O::Owned) {
    (I::from_block(buffers.input.unwrap_or_default()), O::from_block(buffers.output))
}

/// Gives back an output, and the input unless the call was in place.
pub(super) fn either<I: Operand, O: Operand>(buffers: Buffers) -> (Option<I::Owned>, O::Owned) {
    (buffers.input.map(I::from_block), O::from_block(buffers.output))
}
