//! A message's bytes: a block, whole or seen through a layout.

use std::sync::Arc;

use super::{Access, Block, Layout, prefetch};

/// The bytes of one message, or the room for them. Offsets and lengths count in the packed form.
#[derive(Debug, Default)]
pub struct Data {
    block: Block,
    layout: Option<Arc<Layout>>,
}

impl From<Block> for Data {
    #[inline]
    fn from(block: Block) -> Self {
        Self { block, layout: None }
    }
}

impl Data {
    /// The bytes of `block` that `layout` picks. Gives the block back if the layout reaches past its end.
    pub fn with_layout(block: Block, layout: Arc<Layout>) -> Result<Self, Block> {
        if layout.extent() > block.len() { Err(block) } else { Ok(Self { block, layout: Some(layout) }) }
    }

    /// The message's length in bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.layout.as_ref().map_or(self.block.len(), |layout| layout.packed_len())
    }

    /// Whether the message has no bytes.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The message as one slice, unless it has a layout.
    #[inline]
    pub fn contiguous(&self) -> Option<&[u8]> {
        self.layout.is_none().then_some(&self.block)
    }

    /// The message as one writable slice, unless it has a layout.
    #[inline]
    pub fn contiguous_mut(&mut self) -> Option<&mut [u8]> {
        self.layout.is_none().then_some(&mut self.block)
    }

    /// Fills `into` from `offset` on. Panics if that reaches past the end.
    #[inline]
    pub fn read(&self, offset: usize, into: &mut [u8]) {
        match &self.layout {
            None => into.copy_from_slice(&self.block[offset..][..into.len()]),
            Some(layout) => layout.pack(&self.block, offset, into),
        }
    }

    /// Starts to bring `len` bytes from `offset` on into the cache, as far as they exist and have no layout.
    #[inline]
    pub fn prefetch(&self, offset: usize, len: usize) {
        let bytes = self.contiguous().and_then(|bytes| bytes.get(offset..)).unwrap_or_default();
        bytes.iter().take(len).step_by(64).for_each(|byte| prefetch(byte, Access::Read));
    }

    /// Stores `bytes` at `offset`. Panics if they reach past the end.
    #[inline]
    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        match &self.layout {
            None => self.block[offset..][..bytes.len()].copy_from_slice(bytes),
            Some(layout) => layout.unpack(&mut self.block, offset, bytes),
        }
    }

    /// Copies the first `len` bytes of `source`.
    pub fn copy_from(&mut self, source: &Self, len: usize) {
        if let Some(bytes) = source.contiguous() {
            self.write(0, &bytes[..len]);
        } else if let Some(bytes) = self.contiguous_mut() {
            source.read(0, &mut bytes[..len]);
        } else {
            let mut window = [0; 4096];
            for offset in (0..len).step_by(window.len()) {
                let window = &mut window[..(len - offset).min(4096)];
                source.read(offset, window);
                self.write(offset, window);
            }
        }
    }

    /// The whole block, without the layout.
    #[inline]
    pub fn into_block(self) -> Block {
        self.block
    }
}
