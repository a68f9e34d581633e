//! What can be sent, and what can be received into.

mod layout;
mod owned;
mod raw;
mod view;

use bytemuck::Pod;
use bytes::Bytes;
pub use layout::Layout;
pub use owned::Buffer;
pub use raw::RawBuffer;
use twinrail_actors::{Payload, Target};
use twinrail_transports::memory::{Block, Data};
pub use view::View;
pub(crate) use view::post_packed;

use crate::Comm;

/// Below this many bytes a send only borrows a buffer. It nearly always leaves at once, and the copy that is needed
/// otherwise costs less than lending every one.
pub(crate) const COPY_BELOW: usize = 16 << 10;
/// Below this many bytes, moving a vector to another task costs more than copying it.
const MOVE_FROM: usize = 1024;

/// Elements that can be sent.
///
/// | Buffer | Copied first | What awaiting the send gives |
/// |---|---|---|
/// | `Vec<T>` | no | The vector, or `None` if it moved to a rank in this process |
/// | [`Buffer<T>`], `Bytes` | no | The buffer |
/// | Slices and arrays | yes | Nothing |
/// | [`View`] | only of a slice | The whole buffer, if it was owned |
/// | [`RawBuffer`] | no | Nothing |
#[diagnostic::on_unimplemented(
    note = "send a `Vec`, `Buffer`, slice or array of plain data; `send_value` takes the rest"
)]
pub trait SendBuffer: Sized {
    /// The type of its elements.
    type Element: Pod;
    /// What awaiting the send gives back.
    type Returned: Returned;

    /// Calls `post` with the bytes. If they were only borrowed, also returns what the send gives back.
    /// `among_tasks`, a vector may move to its receiver.
    #[doc(hidden)]
    fn lend<R>(self, among_tasks: bool, post: impl FnOnce(Payload<'_>) -> R) -> (R, Option<Self::Returned>);
}

/// What a completed send gives back.
pub trait Returned: Send + Unpin + 'static {
    #[doc(hidden)]
    fn from_block(block: Option<Block>) -> Self;
}

/// Room for a message: a `Vec<T>`, a [`Buffer<T>`], a `&mut [T]`, or a [`View`] of one. The message goes at its start,
/// and its length does not change.
///
/// A slice costs a copy, because the runtime never keeps a pointer to borrowed memory.
pub trait RecvBuffer: Sized {
    /// The type of its elements.
    type Element: Pod;
    /// What the request holds meanwhile.
    #[doc(hidden)]
    type Kept: Send + Unpin;

    #[doc(hidden)]
    fn into_target(self, comm: &Comm) -> (Self::Kept, Target);

    /// Puts the buffer together again, once a message of `len` bytes is at the start of `data`.
    #[doc(hidden)]
    fn from_data(kept: Self::Kept, data: Data, len: usize, comm: &Comm) -> Self;
}

impl Returned for () {
    #[inline]
    fn from_block(_: Option<Block>) {}
}

impl<T: Pod + Send + Unpin> Returned for Option<Vec<T>> {
    #[inline]
    fn from_block(block: Option<Block>) -> Self {
        block.map(Block::into_vec)
    }
}

impl Returned for Bytes {
    fn from_block(block: Option<Block>) -> Self {
        block.unwrap_or_default().into_bytes()
    }
}

impl<T: Pod + Send + Unpin> SendBuffer for Vec<T> {
    type Element = T;
    type Returned = Option<Self>;

    #[inline]
    fn lend<R>(mut self, among_tasks: bool, post: impl FnOnce(Payload<'_>) -> R) -> (R, Option<Self::Returned>) {
        let short = size_of_val(&*self) < if among_tasks { MOVE_FROM } else { COPY_BELOW };
        let posted = post(match short {
            true => Payload::Borrowed(bytemuck::cast_slice(&self)),
            false => Payload::Given(Block::from_vec(std::mem::take(&mut self))),
        });
        (posted, short.then_some(Some(self)))
    }
}

impl SendBuffer for Bytes {
    type Element = u8;
    type Returned = Self;

    #[inline]
    fn lend<R>(self, _: bool, post: impl FnOnce(Payload<'_>) -> R) -> (R, Option<Self>) {
        if self.len() < COPY_BELOW {
            return (post(Payload::Borrowed(&self)), Some(self));
        }
        (post(Payload::Lent(Block::from_bytes(self).into())), None)
    }
}

macro_rules! copied {
    ($($type:ty $(where const $n:ident)?),+) => {$(
        impl<T: Pod $(, const $n: usize)?> SendBuffer for $type {
            type Element = T;
            type Returned = ();

            #[inline]
            fn lend<R>(self, _: bool, post: impl FnOnce(Payload<'_>) -> R) -> (R, Option<()>) {
                (post(Payload::Borrowed(bytemuck::cast_slice(&self[..]))), Some(()))
            }
        }
    )+};
}

copied!(&[T], &mut [T], &Vec<T>, &Buffer<T>, [T; N] where const N, &[T; N] where const N);

impl<T: Pod> RecvBuffer for Vec<T> {
    type Element = T;
    type Kept = ();

    #[inline]
    fn into_target(self, _: &Comm) -> ((), Target) {
        ((), Target::Into(Block::from_vec(self).into()))
    }

    #[inline]
    fn from_data((): (), data: Data, _: usize, _: &Comm) -> Self {
        data.into_block().into_vec()
    }
}

macro_rules! filled {
    ($($type:ty $(where const $n:ident)?),+) => {$(
        impl<T: Pod + Send $(, const $n: usize)?> RecvBuffer for $type {
            type Element = T;
            type Kept = Self;

            #[inline]
            fn into_target(self, comm: &Comm) -> (Self, Target) {
                let scratch = comm.scratch(size_of_val(&self[..]));
                (self, Target::Into(scratch.into()))
            }

            #[inline]
            fn from_data(kept: Self, data: Data, len: usize, comm: &Comm) -> Self {
                data.read(0, &mut bytemuck::cast_slice_mut(&mut kept[..])[..len]);
                comm.recycle(data.into_block());
                kept
            }
        }
    )+};
}

filled!(&mut [T], &mut Vec<T>, &mut Buffer<T>, &mut [T; N] where const N);
