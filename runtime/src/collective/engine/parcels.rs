//! Short parts that ride on a sweep, each to the rank that it is for.

use super::{Append, Fold, Share, Span};

/// The bytes that a parcel takes besides its contents, at most.
pub(super) const WRAPPING: usize = 12;

pub(super) struct Parcel<'a> {
    /// Its sender's rank, and its receiver's position.
    pub from: usize,
    pub to: usize,
    pub contents: &'a [u8],
}

impl<'a> Parcel<'a> {
    pub fn add_to(&self, mut load: Vec<u8>) -> Vec<u8> {
        load.reserve(WRAPPING + self.contents.len());
        let label = (self.from, self.to, self.contents.len());
        let mut load = postcard::to_extend(&label, load).expect("numbers can be encoded");
        load.extend_from_slice(self.contents);
        load
    }

    /// Each parcel in a load, and its bytes with their wrapping.
    pub fn all_in(mut load: &'a [u8]) -> impl Iterator<Item = (Self, &'a [u8])> {
        std::iter::from_fn(move || {
            let ((from, to, contents), rest) = postcard::take_from_bytes(load).ok()?;
            Some((Self { from, to, contents }, load.split_off(..load.len() - rest.len())?))
        })
    }
}

/// Collects the parcels on the way up, and sends each down its own branch.
pub(super) struct Sorting;

impl Fold for Sorting {
    fn merge<'a>(&self, left: Share<'a>, right: Share<'a>) -> Share<'a> {
        Append.merge(left, right)
    }

    fn part<'a>(&self, load: &'a [u8], _: &Span, wanted: &Span) -> Share<'a> {
        let theirs = Parcel::all_in(load).filter(|(parcel, _)| wanted.contains(&parcel.to));
        theirs.fold(Share::EMPTY, |picked, (_, bytes)| Append.merge(picked, Share::Own(bytes)))
    }
}
