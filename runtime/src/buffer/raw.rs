//! Memory that the caller owns, for bindings to other languages.

use std::sync::Arc;

use twinrail_actors::{Payload, Target};
use twinrail_transports::memory::{self, Block, Data};

use super::view::through;
use super::{COPY_BELOW, Layout, RecvBuffer, SendBuffer};
use crate::Comm;
use crate::collective::Operand;

/// Bytes that the runtime reads or writes in place without owning them. They match a message of any type.
///
/// Rust programs get the same speed safely from [`Buffer`](crate::Buffer).
#[derive(Debug)]
pub struct RawBuffer {
    start: *mut u8,
    /// The bytes from `start` on that belong to the buffer.
    extent: usize,
    layout: Option<Arc<memory::Layout>>,
    truncating: bool,
}

// SAFETY: whoever made the buffer keeps its memory valid, for any thread.
unsafe impl Send for RawBuffer {}
// SAFETY: a shared buffer gives no access to its memory.
unsafe impl Sync for RawBuffer {}

impl RawBuffer {
    /// The `len` bytes at `start`, which may be null if `len` is 0. A send never writes them.
    ///
    /// # Safety
    ///
    /// While an operation has the buffer, the bytes must stay allocated and nothing else may write them; if it
    /// receives, nothing else may read them either. It has the buffer until its request gives a result. If the request
    /// is dropped or forgotten instead, or is a [`Comm::send_receive`] that fails, it has the buffer until
    /// [`Comm::finalize`] returns.
    #[inline]
    pub unsafe fn new(start: *mut u8, len: usize) -> Self {
        Self { start, extent: len, layout: None, truncating: false }
    }

    /// The bytes that `layout` picks, counting from `start`.
    ///
    /// # Safety
    ///
    /// As for [`RawBuffer::new`], for the picked bytes. The layout's whole extent must lie in one allocation.
    #[inline]
    pub unsafe fn with_layout(start: *mut u8, layout: &Layout<u8>) -> Self {
        let scattered = (!layout.is_contiguous()).then(|| layout.bytes.clone());
        Self { start, extent: layout.extent(), layout: scattered, truncating: false }
    }

    /// Makes a receive take a message that is too long, and keep what fits. Its [`Status`](crate::Status) still has the
    /// length that was sent.
    ///
    /// The rest of the message is then gone, so end such a receive by cancelling it and not by dropping it.
    #[inline]
    #[must_use]
    pub fn truncating(self) -> Self {
        Self { truncating: true, ..self }
    }

    /// The bytes that it sends, or has room for.
    #[inline]
    pub fn len(&self) -> usize {
        self.layout.as_ref().map_or(self.extent, |layout| layout.packed_len())
    }

    /// Whether it has none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline(always)]
    fn data(&self) -> Data {
        // SAFETY: whoever made the buffer keeps these bytes for the operation that has it.
        let block = unsafe { Block::from_raw(self.start, self.extent) };
        match &self.layout {
            None => block.into(),
            Some(layout) => through(layout.clone(), block),
        }
    }
}

impl SendBuffer for RawBuffer {
    type Element = u8;
    type Returned = ();

    #[inline(always)]
    fn lend<R>(self, _: bool, post: impl FnOnce(Payload<'_>) -> R) -> (R, Option<()>) {
        let mut data = self.data();
        let posted = post(match data.contiguous() {
            Some(bytes) if bytes.len() < COPY_BELOW => Payload::Borrowed(bytes),
            _ => Payload::Lent(std::mem::take(&mut data)),
        });
        (posted, Some(()))
    }
}

/// Collectives take contiguous memory, so this panics if the buffer has a layout.
impl Operand for RawBuffer {
    type Element = u8;
    type Owned = Self;

    fn into_block(self) -> Block {
        assert!(self.layout.is_none(), "a collective cannot take a raw buffer with a layout; pack it first");
        self.data().into_block()
    }

    fn from_block(mut block: Block) -> Self {
        Self { start: block.as_mut_ptr(), extent: block.len(), layout: None, truncating: false }
    }
}

impl RecvBuffer for RawBuffer {
    type Element = u8;
    type Kept = Self;

    #[inline(always)]
    fn into_target(self, _: &Comm) -> (Self, Target) {
        let target = if self.truncating { Target::Truncate(self.data()) } else { Target::Into(self.data()) };
        (self, target)
    }

    #[inline]
    fn from_data(buffer: Self, _: Data, _: usize, _: &Comm) -> Self {
        buffer
    }
}
