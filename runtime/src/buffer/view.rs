//! A buffer seen through a layout, on either side of a message.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use twinrail_actors::{Payload, Target};
use twinrail_transports::memory::{Block, Data, Layout};

use super::{Buffer, RecvBuffer, Returned, SendBuffer};
use crate::Comm;

/// Shorter data is packed without an allocation.
const PACKED_ON_THE_STACK: usize = 1024;

/// The elements that a [`Layout`](crate::Layout) picks from a buffer. It dereferences to the whole buffer.
///
/// | Buffer | A send packs it | and gives | A receive stores the message |
/// |---|---|---|---|
/// | `Vec<T>`, [`Buffer<T>`] | while the message travels | the buffer | in place |
/// | A reference to elements | during the call | nothing | through a copy |
pub struct View<B> {
    pub(super) buffer: B,
    /// It fits the buffer.
    pub(super) layout: Arc<Layout>,
}

impl<B> View<B> {
    /// The whole buffer.
    pub fn into_inner(self) -> B {
        self.buffer
    }
}

impl<B: Deref> Deref for View<B> {
    type Target = B::Target;

    fn deref(&self) -> &B::Target {
        &self.buffer
    }
}

impl<T, B: DerefMut<Target = [T]>> DerefMut for View<B> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.buffer
    }
}

impl<B: fmt::Debug> fmt::Debug for View<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("View").field("buffer", &self.buffer).finish_non_exhaustive()
    }
}

/// The bytes that a layout picks from a block that it is known to fit.
#[inline]
pub(super) fn through(layout: Arc<Layout>, block: Block) -> Data {
    Data::with_layout(block, layout).expect("the layout fits its buffer")
}

/// Posts the `len` bytes that `pack` writes. A long message is aligned, so that a rank in this process can keep it.
#[inline]
pub(crate) fn post_packed<T, R>(len: usize, pack: impl FnOnce(&mut [u8]), post: impl FnOnce(Payload<'_>) -> R) -> R {
    if len < PACKED_ON_THE_STACK {
        let packed = &mut [0; PACKED_ON_THE_STACK][..len];
        pack(packed);
        return post(Payload::Borrowed(packed));
    }
    let mut packed = Block::zeroed(len, align_of::<T>()).expect("out of memory");
    pack(&mut packed);
    post(Payload::Given(packed))
}

impl<T: Pod + Send + Unpin> Returned for Vec<T> {
    #[inline]
    fn from_block(block: Option<Block>) -> Self {
        <Buffer<T> as Returned>::from_block(block).into()
    }
}

macro_rules! owned {
    ($($type:ty),+) => {$(
        impl<T: Pod + Send + Unpin> SendBuffer for View<$type> {
            type Element = T;
            type Returned = $type;

            #[inline]
            fn lend<R>(self, _: bool, post: impl FnOnce(Payload<'_>) -> R) -> (R, Option<$type>) {
                (post(Payload::Lent(through(self.layout, Buffer::<T>::from(self.buffer).into_block()))), None)
            }
        }

        impl<T: Pod> RecvBuffer for View<$type> {
            type Element = T;
            type Kept = Arc<Layout>;

            #[inline]
            fn into_target(self, _: &Comm) -> (Arc<Layout>, Target) {
                (self.layout.clone(), Target::Into(through(self.layout, Buffer::<T>::from(self.buffer).into_block())))
            }

            #[inline]
            fn from_data(layout: Arc<Layout>, data: Data, _: usize, _: &Comm) -> Self {
                Self { buffer: Buffer::<T>::from_block(data.into_block()).into(), layout }
            }
        }
    )+};
}

owned!(Vec<T>, Buffer<T>);

macro_rules! borrowed {
    ($($type:ty $(where const $n:ident)?),+) => {$(
        impl<T: Pod $(, const $n: usize)?> SendBuffer for View<&$type> {
            type Element = T;
            type Returned = ();

            #[inline]
            fn lend<R>(self, _: bool, post: impl FnOnce(Payload<'_>) -> R) -> (R, Option<()>) {
                let pack = |packed: &mut [u8]| self.layout.pack(cast_slice(&self.buffer[..]), 0, packed);
                (post_packed::<T, R>(self.layout.packed_len(), pack, post), Some(()))
            }
        }

        impl<T: Pod + Send $(, const $n: usize)?> RecvBuffer for View<&mut $type> {
            type Element = T;
            type Kept = Self;

            #[inline]
            fn into_target(self, comm: &Comm) -> (Self, Target) {
                let scratch = comm.scratch(self.layout.packed_len());
                (self, Target::Into(scratch.into()))
            }

            #[inline]
            fn from_data(view: Self, data: Data, len: usize, comm: &Comm) -> Self {
                let scratch = data.into_block();
                view.layout.unpack(cast_slice_mut(&mut view.buffer[..]), 0, &scratch[..len]);
                comm.recycle(scratch);
                view
            }
        }
    )+};
}

borrowed!([T], Vec<T>, Buffer<T>, [T; N] where const N);
