//! Typemaps: where a datatype's bytes lie. Every constructor is made of `repeat`, `concat` and `resized`.

use std::borrow::Borrow;

use twinrail::Layout;

use super::predefined::Basic;
use super::signature::Signature;
use crate::arguments::Aint;
use crate::error::Result;

#[derive(Clone)]
pub struct Typemap {
    /// Its bytes, counted from `true_lower`.
    pub layout: Layout<u8>,
    /// The displacement of its lowest byte.
    pub true_lower: Aint,
    pub lower: Aint,
    pub extent: Aint,
    /// Whether the program chose the bounds, which then outrank those that come from data.
    resized: bool,
    align: usize,
    pub signature: Signature,
}

/// A size or displacement that was worked out without overflow.
pub fn fits(number: impl TryInto<Aint>) -> Result<Aint> {
    number.try_into().map_err(|_| error!(VALUE_TOO_LARGE, "the datatype reaches past the address space"))
}

/// `count` times `stride` bytes.
pub fn scaled(count: impl Into<i128>, stride: Aint) -> Result<Aint> {
    fits(count.into() * i128::from(stride))
}

fn sum(first: Aint, second: Aint) -> Result<Aint> {
    fits(i128::from(first) + i128::from(second))
}

fn distance(from: Aint, to: Aint) -> Result<Aint> {
    fits(i128::from(to) - i128::from(from))
}

impl Typemap {
    pub fn basic(basic: &'static Basic) -> Result<Self> {
        let (size, align) = (basic.scalar.size(), basic.scalar.word());
        let (layout, signature) = (Layout::indexed(Some(0..size))?, Signature::basic(basic));
        Ok(Self { layout, true_lower: 0, lower: 0, extent: fits(size)?, resized: false, align, signature })
    }

    pub fn pair(members: [&'static Basic; 2]) -> Result<Self> {
        let [value, index] = members;
        let offset = value.scalar.size().next_multiple_of(index.scalar.word());
        let both = Self::concat(&[(0, Self::basic(value)?), (fits(offset)?, Self::basic(index)?)])?;
        Self { signature: Signature::pair(members), ..both }.padded()
    }

    /// Its packed bytes.
    pub fn size(&self) -> usize {
        self.layout.len()
    }

    /// Whether an array of it is one run of bytes.
    pub fn is_dense(&self) -> bool {
        self.layout.is_contiguous() && self.extent == self.size() as Aint
    }

    fn has_bounds(&self) -> bool {
        self.size() > 0 || self.resized
    }

    /// An array of `count`.
    pub fn array(&self, count: usize) -> Result<Self> {
        self.repeat(count, self.extent)
    }

    /// `count` copies, each `stride` bytes after the last.
    pub fn repeat(&self, count: usize, stride: Aint) -> Result<Self> {
        if count == 1 {
            return Ok(self.clone());
        } else if count == 0 || !self.has_bounds() {
            return Self::concat::<Self>(&[]);
        }
        scaled(count as u64, self.size() as Aint)?;
        let span = scaled(count as u64 - 1, stride)?;
        let widened = |extent| sum(extent, fits(span.unsigned_abs())?);
        widened(self.layout.extent() as Aint)?;
        Ok(Self {
            layout: self.layout.repeat(count, stride as isize)?,
            true_lower: if self.size() == 0 { 0 } else { sum(self.true_lower, span.min(0))? },
            lower: sum(self.lower, span.min(0))?,
            extent: widened(self.extent)?,
            signature: Signature { unit: self.signature.unit.clone(), repeats: self.signature.repeats * count },
            ..*self
        })
    }

    /// The parts in order, each at its displacement.
    pub fn concat<P: Borrow<Self>>(parts: &[(Aint, P)]) -> Result<Self> {
        let parts = || parts.iter().map(|(at, part)| (i128::from(*at), part.borrow()));
        let resized = parts().any(|(_, part)| part.resized);
        let bounded = || parts().filter(|(_, part)| part.has_bounds() && part.resized == resized);
        let lowers = || bounded().map(|(at, part)| (at + i128::from(part.lower), i128::from(part.extent)));
        let lower = fits(lowers().map(|(lower, _)| lower).min().unwrap_or(0))?;
        let upper = fits(lowers().map(|(lower, extent)| lower + extent).max().unwrap_or(0))?;

        let filled = || parts().filter(|(_, part)| part.size() > 0);
        let starts = || filled().map(|(at, part)| (at + i128::from(part.true_lower), &part.layout));
        let true_lower = starts().map(|(start, _)| start).min().unwrap_or(0);
        fits(starts().map(|(start, layout)| start - true_lower + layout.extent() as i128).max().unwrap_or(0))?;
        fits(filled().map(|(_, part)| part.size() as i128).sum::<i128>())?;
        Ok(Self {
            layout: Layout::concat(starts().map(|(start, layout)| ((start - true_lower) as usize, layout)))?,
            true_lower: fits(true_lower)?,
            lower,
            extent: distance(lower, upper)?,
            resized,
            align: filled().map(|(_, part)| part.align).max().unwrap_or(1),
            signature: Signature::concat(filled().map(|(_, part)| &part.signature)),
        })
    }

    /// With its extent rounded up as a C compiler pads a struct, unless the program chose the bounds.
    pub fn padded(self) -> Result<Self> {
        let padding = if self.resized { 0 } else { (-self.extent).rem_euclid(self.align as Aint) };
        Ok(Self { extent: sum(self.extent, padding)?, ..self })
    }

    pub fn resized(self, lower: Aint, extent: Aint) -> Self {
        Self { lower, extent, resized: true, ..self }
    }
}
