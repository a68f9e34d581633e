//! Idle buffers in size classes, so that a steady flow of messages allocates nothing.

use twinrail_transports::memory::Block;

const SMALLEST: usize = 64;
const ALIGN: usize = 16;

/// Blocks whose capacities are powers of two.
pub struct Pool {
    classes: Vec<Vec<Block>>,
    /// The bytes that it may still keep.
    room: usize,
}

impl Pool {
    pub(crate) fn new(limit: usize) -> Self {
        Self { classes: Vec::new(), room: limit }
    }

    #[inline]
    fn class(capacity: usize) -> usize {
        (capacity / SMALLEST).ilog2() as usize
    }

    /// An idle block with room for `len` bytes, if there is one, and the capacity of such blocks.
    #[inline]
    fn reuse(&mut self, len: usize) -> (Option<Block>, usize) {
        let capacity = len.max(SMALLEST).next_power_of_two();
        let block = self.classes.get_mut(Self::class(capacity)).and_then(Vec::pop);
        self.room += block.as_ref().map_or(0, Block::capacity);
        (block, capacity)
    }

    /// An empty block with room for `len` bytes.
    #[inline]
    pub(crate) fn with_room(&mut self, len: usize) -> Block {
        let (block, capacity) = self.reuse(len);
        let mut block = block.unwrap_or_else(|| Block::with_capacity(capacity, ALIGN));
        block.resize(0);
        block
    }

    /// A block that holds a copy of `bytes`.
    #[inline]
    pub(crate) fn copy_of(&mut self, bytes: &[u8]) -> Block {
        let mut block = self.with_room(bytes.len());
        block.append(bytes);
        block
    }

    /// A block of `len` bytes with any contents, aligned to 16. Panics if there is no memory for it.
    #[inline]
    pub fn scratch(&mut self, len: usize) -> Block {
        let (block, capacity) = self.reuse(len);
        let mut block = block.or_else(|| Block::zeroed(capacity, ALIGN)).expect("out of memory");
        block.resize(len);
        block
    }

    /// Keeps a block that came from this pool, if there is room.
    #[inline]
    pub fn recycle(&mut self, block: Block) {
        let capacity = block.capacity();
        if (SMALLEST..=self.room).contains(&capacity) && capacity.is_power_of_two() {
            let class = Self::class(capacity);
            if self.classes.len() <= class {
                self.classes.resize_with(class + 1, Vec::new);
            }
            self.room -= capacity;
            self.classes[class].push(block);
        }
    }
}
