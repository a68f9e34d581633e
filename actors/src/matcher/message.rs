//! A message in the Matcher's hands, and how its bytes get into a receive's target.

use std::sync::Arc;

use twinrail_transports::memory::{Block, Data};

use crate::node::{Charge, Pool};
use crate::{Element, ErrorKind, Receive, Summary, Target};

pub(crate) struct Message<'a> {
    pub summary: Summary,
    /// `None` once its credit has gone back.
    pub charge: Option<Charge>,
    pub body: Body<'a>,
}

pub(crate) enum Body<'a> {
    /// Still in the medium's buffer.
    Borrowed(&'a [u8]),
    /// Copied into a block of the node's pool.
    Pooled(Block),
    /// At the start of memory that a receiver may keep.
    Owned(Box<Data>),
    /// Still with its sender.
    Announced(Box<Announcement>),
    /// On its way into the buffer of a receive that was dropped.
    Landing(u32),
}

pub(crate) struct Announcement {
    pub first: Block,
    /// Where the kernel may copy it from, or 0.
    pub address: u64,
    /// The message itself, if its sender is a task of this process.
    pub attached: Option<Arc<Data>>,
}

impl Message<'_> {
    /// Ends the borrow, with `copy` if the bytes need one.
    #[inline]
    pub fn keep(self, copy: impl FnOnce(&[u8]) -> Body<'static>) -> Message<'static> {
        let body = match self.body {
            Body::Borrowed(bytes) => copy(bytes),
            Body::Pooled(block) => Body::Pooled(block),
            Body::Owned(data) => Body::Owned(data),
            Body::Announced(announcement) => Body::Announced(announcement),
            Body::Landing(key) => Body::Landing(key),
        };
        Message { summary: self.summary, charge: self.charge, body }
    }
}

impl Receive {
    /// Whether it is a receive, and not a probe.
    #[inline(always)]
    pub(super) fn stores(&self) -> bool {
        !matches!(self.target, Target::Peek | Target::Claim)
    }

    #[inline(always)]
    pub(super) fn suits(&self, summary: &Summary) -> bool {
        let (size, sent) = (self.element.size as usize, summary.element);
        // Only bytes can end in the middle of an element.
        let readable = self.element.accepts(sent)
            && (size == 1 || sent != Element::BYTES.name || summary.len.is_multiple_of(size));
        readable && !matches!(&self.target, Target::Into(data) if summary.len > data.len())
    }

    /// Checks that the message suits this receive, and allocates what a large one needs. On an error, nothing is lost.
    #[inline]
    pub(super) fn prepare(&mut self, message: &Message<'_>) -> Result<(), Box<ErrorKind>> {
        let summary = &message.summary;
        if self.stores() && !self.suits(summary) {
            return Err(self.explain(summary));
        }
        if let (Target::New, Body::Announced(announcement)) = (&self.target, &message.body)
            && announcement.attached.is_none()
        {
            let no_memory = || ErrorKind::OutOfMemory { sender: summary.source as usize, len: summary.len };
            let block = Block::zeroed(summary.len, self.element.align as usize).ok_or_else(no_memory)?;
            self.target = Target::Into(block.into());
        }
        Ok(())
    }

    #[cold]
    fn explain(&self, &Summary { source, tag, len, element: sent, .. }: &Summary) -> Box<ErrorKind> {
        let (sender, wanted, size) = (source as usize, self.element.name, self.element.size as usize);
        Box::new(match &self.target {
            _ if !self.element.accepts(sent) => ErrorKind::TypeMismatch { sender, tag, sent, wanted },
            Target::Into(data) if len > data.len() => {
                ErrorKind::BufferTooSmall { sender, tag, len, capacity: data.len() }
            }
            _ => ErrorKind::PartialElement { sender, tag, len, wanted, size },
        })
    }

    /// The receive's own buffer, if it has one.
    #[inline(always)]
    pub(super) fn into_buffer(self) -> Option<Data> {
        match self.target {
            Target::Into(data) | Target::Truncate(data) => Some(data),
            Target::New | Target::Peek | Target::Claim => None,
        }
    }

    /// Copies what fits of a message to the receive's buffer, or gives it a new buffer that holds the message.
    #[inline(always)]
    pub(super) fn store(&mut self, bytes: &[u8]) {
        match &mut self.target {
            Target::Into(data) | Target::Truncate(data) => data.write(0, &bytes[..bytes.len().min(data.len())]),
            target => *target = Target::Into(Block::copy_of(bytes, self.element.align as usize).into()),
        }
    }

    /// The buffer that [`Receive::store`] has filled.
    #[inline(always)]
    pub(super) fn take_data(&mut self) -> Data {
        self.take().into_buffer().unwrap_or_default()
    }

    #[inline]
    pub(super) fn fill(mut self, bytes: &[u8]) -> Data {
        self.store(bytes);
        self.take_data()
    }

    #[inline]
    pub(super) fn fill_from_pool(self, block: Block, pool: &mut Pool) -> Data {
        let data = self.fill(&block);
        pool.recycle(block);
        data
    }

    /// Copies the first `len` bytes of `source`.
    pub(super) fn fill_from(self, source: &Data, len: usize) -> Data {
        let len = len.min(source.len());
        if let Some(bytes) = source.contiguous() {
            return self.fill(&bytes[..len]);
        }
        let align = self.element.align as usize;
        let mut data = self.into_buffer().unwrap_or_else(|| Block::zeroed(len, align).expect("out of memory").into());
        data.copy_from(source, len.min(data.len()));
        data
    }

    /// Like [`Receive::fill_from`], but without a copy if the receive has no buffer of its own.
    pub(super) fn adopt(self, source: Data, len: usize) -> Data {
        if matches!(self.target, Target::New) && source.contiguous().is_some() {
            let mut block = source.into_block();
            block.resize(len.min(block.len()));
            return block.into();
        }
        self.fill_from(&source, len)
    }
}
