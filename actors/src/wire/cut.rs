//! How a run of bytes is cut into up to 64 pieces, so that a mask can name any of them.

use std::ops::Range;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Cut {
    pub start: u64,
    pub len: u32,
    /// Bytes in a whole piece.
    pub piece: u32,
    /// Bytes that the first piece gives up to the acks that ride with it.
    pub lead: u32,
}

impl Cut {
    #[inline]
    pub fn count(&self) -> u32 {
        if self.len + self.lead <= self.piece { 1 } else { (self.len + self.lead).div_ceil(self.piece) }
    }

    /// The mask of all pieces.
    #[inline]
    pub fn mask(&self) -> u64 {
        low_bits(self.count())
    }

    #[inline]
    pub fn range(&self, index: u32) -> Range<u64> {
        let edge = |index: u32| self.start + u64::from((index * self.piece).saturating_sub(self.lead).min(self.len));
        edge(index)..edge(index + 1)
    }

    /// The bytes of each run of neighbouring pieces in `mask`.
    #[inline]
    pub fn runs(self, mask: u64) -> impl Iterator<Item = Range<u64>> {
        let (firsts, lasts) = (bits(mask & !(mask << 1)), bits(mask & !(mask >> 1)));
        firsts.zip(lasts).map(move |(first, last)| self.range(first).start..self.range(last).end)
    }

    /// Bytes in the last piece of `mask`, which is not empty.
    #[inline]
    pub fn last_len(&self, mask: u64) -> usize {
        let last = self.range(mask.ilog2());
        (last.end - last.start) as usize
    }
}

/// A mask of the lowest `count` bits, or of all 64.
#[inline]
pub(crate) fn low_bits(count: u32) -> u64 {
    !u64::MAX.unbounded_shl(count)
}

/// The places of a mask's bits, ascending.
#[inline]
pub(crate) fn bits(mut mask: u64) -> impl Iterator<Item = u32> {
    std::iter::from_fn(move || {
        let place = (mask != 0).then(|| mask.trailing_zeros())?;
        mask &= mask - 1;
        Some(place)
    })
}

/// The lowest `count` of a mask's bits.
#[inline]
pub(crate) fn first_bits(mask: u64, count: u32) -> u64 {
    spread(low_bits(count), mask)
}

/// Moves the n-th bit of `picks` to the place of the n-th set bit of `mask`.
#[inline]
pub(crate) fn spread(picks: u64, mask: u64) -> u64 {
    let start = mask.trailing_zeros();
    if mask.unbounded_shr(start) == low_bits(mask.count_ones()) {
        return picks.unbounded_shl(start) & mask;
    }
    bits(mask).enumerate().fold(0, |spread, (nth, place)| spread | (picks >> nth & 1) << place)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn picks_spread_over_a_mask() {
        assert_eq!([spread(0b101, 0b111_0000), spread(0b110, 0b1001_0010), spread(1, 0)], [0b101_0000, 0b1001_0000, 0]);
        assert_eq!([first_bits(u64::MAX, 64), first_bits(0b1011_0000, 2)], [u64::MAX, 0b11_0000]);
    }

    #[test]
    fn the_pieces_tile_the_run() {
        let cut = Cut { start: 1 << 40, len: 25, piece: 10, lead: 7 };
        let lens: Vec<u64> = bits(cut.mask()).map(|index| cut.range(index).count() as u64).collect();
        assert_eq!(lens, [3, 10, 10, 2]);
        assert_eq!(Vec::from_iter(Cut { start: 0, ..cut }.runs(0b1101)), [0..3, 13..25]);
        assert_eq!((cut.range(0).start, cut.range(3).end), (1 << 40, (1 << 40) + 25));
        assert_eq!(Cut { start: 0, len: 640, piece: 10, lead: 0 }.mask(), u64::MAX);
    }
}
