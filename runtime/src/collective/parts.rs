//! A buffer with a part for each rank.

use std::mem;
use std::ops::Range;

use twinrail_transports::memory::Block;

use super::Operand;
use super::engine::{Step, invalid};

/// A buffer with one part for each rank, of any length and at any place. Both are counted in elements.
///
/// What lies between the parts is left alone. Parts that are read may overlap; parts that are written may not.
#[derive(Clone, Debug)]
pub struct Parts<B> {
    buffer: B,
    counts: Vec<usize>,
    displacements: Option<Vec<usize>>,
}

impl<B: Operand> Parts<B> {
    /// Rank `r`'s part is the `counts[r]` elements from `displacements[r]` on.
    pub fn new(buffer: B, counts: Vec<usize>, displacements: Vec<usize>) -> Self {
        Self { buffer, counts, displacements: Some(displacements) }
    }

    /// The parts follow one another from the start of the buffer.
    pub fn packed(buffer: B, counts: Vec<usize>) -> Self {
        Self { buffer, counts, displacements: None }
    }

    pub(super) fn counts(&self) -> &[usize] {
        &self.counts
    }

    pub(super) fn erase(self) -> Divided {
        let element_size = size_of::<B::Element>();
        let spans = Spans::listed(&self.counts, self.displacements.as_deref(), element_size);
        Divided { block: self.buffer.into_block(), spans }
    }
}

/// Where each rank's part lies, in bytes.
#[derive(Clone)]
pub(crate) enum Spans {
    /// They follow one another, and have this length.
    Equal(usize),
    Listed(Vec<Range<usize>>),
    /// They cannot be told, for this reason.
    Invalid(String),
}

impl Spans {
    pub fn listed(counts: &[usize], displacements: Option<&[usize]>, element_size: usize) -> Self {
        if let Some(displacements) = displacements.filter(|it| it.len() != counts.len()) {
            return Self::Invalid(format!(
                "there are {} counts but {} displacements",
                counts.len(),
                displacements.len()
            ));
        }
        let mut end = 0usize;
        let span = |(rank, &count): (usize, &usize)| {
            let start = displacements.map_or(end, |displacements| displacements[rank].saturating_mul(element_size));
            end = start.saturating_add(count.saturating_mul(element_size));
            if count == 0 { 0..0 } else { start..end }
        };
        Self::Listed(counts.iter().enumerate().map(span).collect())
    }

    /// Equal parts of `len` bytes in all.
    pub fn dividing(len: usize, ranks: usize, element_size: usize) -> Self {
        match len / element_size {
            count if count.is_multiple_of(ranks) => Self::Equal(len / ranks),
            count => Self::Invalid(format!("{count} elements do not divide equally among {ranks} ranks")),
        }
    }

    /// Parts as long as this rank's `own` or, if that is in place, equal parts of `all`.
    pub fn like(own: Option<&Block>, all: &Block, ranks: usize, element_size: usize) -> Self {
        own.map_or_else(|| Self::dividing(all.len(), ranks, element_size), |own| Self::Equal(own.len()))
    }

    #[inline]
    pub fn of(&self, rank: usize) -> Range<usize> {
        match self {
            Self::Equal(len) => rank * len..(rank + 1) * len,
            Self::Listed(spans) => spans.get(rank).cloned().unwrap_or_default(),
            Self::Invalid(_) => 0..0,
        }
    }

    /// The bytes in all parts.
    pub fn total(&self, ranks: usize) -> usize {
        match self {
            Self::Equal(len) => len.saturating_mul(ranks),
            Self::Listed(spans) => spans.iter().fold(0, |total, span| total.saturating_add(span.len())),
            Self::Invalid(_) => 0,
        }
    }
}

/// Whether a collective only reads a buffer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
}

/// [`Parts`] without the element type.
pub(crate) struct Divided {
    pub block: Block,
    pub spans: Spans,
}

impl Divided {
    /// Checks that there is a part for each rank, within the block.
    pub fn check(&self, ranks: usize, access: Access) -> Step<()> {
        let (len, name) = (self.block.len(), if access == Access::Read { "input" } else { "output" });
        match &self.spans {
            Spans::Invalid(why) => Err(invalid(why)),
            Spans::Equal(each) if each.checked_mul(ranks) == Some(len) => Ok(()),
            Spans::Equal(each) => {
                Err(invalid(format!("the {name} has {len} bytes, but must have {each} for each of {ranks} ranks")))
            }
            Spans::Listed(spans) if spans.len() != ranks => {
                Err(invalid(format!("the {name} has {} counts, but there are {ranks} ranks", spans.len())))
            }
            Spans::Listed(spans) => {
                if let Some(rank) = spans.iter().position(|span| span.end > len) {
                    let end = spans[rank].end;
                    return Err(invalid(format!("rank {rank}'s part ends at byte {end}, but the {name} has {len}")));
                }
                let order = if access == Access::Write { self.by_address(ranks) } else { Vec::new() };
                match order.windows(2).find(|pair| spans[pair[0]].end > spans[pair[1]].start) {
                    Some(&[a, b]) => Err(invalid(format!("the parts of ranks {a} and {b} overlap in the output"))),
                    _ => Ok(()),
                }
            }
        }
    }

    /// The ranks whose parts are not empty, from the start of the block to its end.
    fn by_address(&self, ranks: usize) -> Vec<usize> {
        let mut order: Vec<_> = (0..ranks).filter(|&rank| !self.spans.of(rank).is_empty()).collect();
        order.sort_unstable_by_key(|&rank| self.spans.of(rank).start);
        order
    }

    /// Moves the block out, and leaves an empty one.
    pub fn take(&mut self) -> Self {
        Self { block: mem::take(&mut self.block), spans: self.spans.clone() }
    }

    /// Cuts a [checked](Self::check) block into its parts. Only one that overlaps another is copied.
    pub fn cut(self, ranks: usize) -> Pieces {
        let mut parts: Vec<_> = (0..ranks).map(|_| Block::default()).collect();
        let (mut order, mut end) = (self.by_address(ranks), 0);
        let Self { block: mut head, spans } = self;
        order.retain(|&rank| {
            let span = spans.of(rank);
            let apart = span.start >= end;
            if apart {
                end = span.end;
            } else {
                parts[rank] = Block::copy_of(&head[span], 1);
            }
            apart
        });
        let mut gaps = Vec::new();
        for &rank in order.iter().rev() {
            let span = spans.of(rank);
            if span.end < head.len() {
                gaps.push((rank, head.split_off(span.end)));
            }
            parts[rank] = head.split_off(span.start);
        }
        Pieces { parts, head, order, gaps }
    }
}

/// A block in pieces, each of which can be lent to a send or a receive.
pub(crate) struct Pieces {
    /// By rank.
    pub parts: Vec<Block>,
    /// What comes before the first part.
    head: Block,
    /// The ranks whose parts were cut out, first to last.
    order: Vec<usize>,
    /// What follows a rank's part and belongs to no other, last to first.
    gaps: Vec<(usize, Block)>,
}

impl Pieces {
    /// The block again, once every part is back in its place.
    pub fn join(self) -> Block {
        let Self { mut parts, mut head, order, mut gaps } = self;
        for rank in order {
            rejoin(&mut head, mem::take(&mut parts[rank]));
            if let Some((_, gap)) = gaps.pop_if(|(after, _)| *after == rank) {
                rejoin(&mut head, gap);
            }
        }
        head
    }
}

/// Undoes [`Block::split_off`].
pub(super) fn rejoin(front: &mut Block, back: Block) {
    front.join(back).expect("a lent piece comes back as it was");
}

/// Checks that there is a part for each rank.
pub(super) fn one_each(parts: &[Block], ranks: usize) -> Step<()> {
    if parts.len() == ranks {
        Ok(())
    } else {
        Err(invalid(format!("there are {} parts for {ranks} ranks", parts.len())))
    }
}

/// Copies this rank's own part, which no message carries.
pub(super) fn copy_own(from: &[u8], to: &mut [u8]) -> Step<()> {
    if from.len() != to.len() {
        let (sent, room) = (from.len(), to.len());
        return Err(invalid(format!("this rank's own part has {sent} bytes in the input but {room} in the output")));
    }
    to.copy_from_slice(from);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn divided(counts: &[usize], displacements: &[usize]) -> Divided {
        Parts::new(b"abcdefghij".to_vec(), counts.to_vec(), displacements.to_vec()).erase()
    }

    #[test]
    fn parts_in_any_order_with_gaps_and_overlaps_are_cut_and_joined() {
        let divided = divided(&[2, 0, 3, 2], &[7, 99, 1, 3]);
        let address = divided.block.as_ptr();
        divided.check(4, Access::Read).unwrap();
        let pieces = divided.cut(4);
        assert_eq!(pieces.parts.iter().map(|part| &part[..]).collect::<Vec<_>>(), [&b"hi"[..], b"", b"bcd", b"de"]);
        let joined = pieces.join().into_vec::<u8>();
        assert_eq!((joined.as_ptr(), &joined[..]), (address, &b"abcdefghij"[..]));
    }

    #[test]
    fn impossible_parts_are_explained() {
        let problem = |counts: &[usize], at: &[usize]| divided(counts, at).check(2, Access::Write).unwrap_err();
        assert_eq!(problem(&[3, 3], &[2, 0]).to_string(), "the parts of ranks 1 and 0 overlap in the output");
        assert_eq!(problem(&[1, 3], &[0, 8]).to_string(), "rank 1's part ends at byte 11, but the output has 10");
        assert!(problem(&[usize::MAX, 1], &[5, 0]).to_string().starts_with("rank 0's part ends at byte"));
        assert_eq!(problem(&[1], &[0]).to_string(), "the output has 1 counts, but there are 2 ranks");
        assert_eq!(problem(&[1, 1], &[0]).to_string(), "there are 2 counts but 1 displacements");
    }
}
