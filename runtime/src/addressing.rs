//! Whom a message goes to or comes from, and what a receive learns of it.

/// The wildcard: any source, or any tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Any;

/// The absent neighbour. A send to it and a receive from it succeed at once and move nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NoRank;

/// Where a send goes. Made from a rank, an `Option` of one, or [`NoRank`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Destination {
    /// A rank of the communicator.
    Rank(usize),
    /// See [`NoRank`].
    NoRank,
}

/// Whose messages a receive takes. Made from a rank, an `Option` of one, [`Any`] or [`NoRank`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// A rank of the communicator.
    Rank(usize),
    /// Every rank of the communicator.
    Any,
    /// See [`NoRank`].
    NoRank,
}

/// Which tag a receive takes. Made from a `u32` or [`Any`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tag {
    /// This one.
    Is(u32),
    /// Every tag.
    Any,
}

macro_rules! conversions {
    ($($from:ty => $to:ty: $convert:expr;)+) => {$(
        impl From<$from> for $to {
            #[inline]
            fn from(value: $from) -> Self {
                let convert: fn($from) -> Self = $convert;
                convert(value)
            }
        }
    )+};
}

conversions! {
    usize => Destination: Self::Rank;
    Option<usize> => Destination: |rank| rank.map_or(Self::NoRank, Self::Rank);
    NoRank => Destination: |_| Self::NoRank;
    usize => Source: Self::Rank;
    Option<usize> => Source: |rank| rank.map_or(Self::NoRank, Self::Rank);
    NoRank => Source: |_| Self::NoRank;
    Any => Source: |_| Self::Any;
    u32 => Tag: Self::Is;
    Any => Tag: |_| Self::Any;
}

/// What a receive or a probe learns about its message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The sender's rank in the communicator.
    pub source: usize,
    /// The message's tag.
    pub tag: u32,
    /// The message's length in bytes.
    pub len: usize,
}

impl Status {
    /// The status of a receive from [`NoRank`]. Its source is no rank of any communicator.
    pub const EMPTY: Self = Self { source: usize::MAX, tag: 0, len: 0 };

    /// The message's length in elements of type `T`.
    pub fn count<T>(&self) -> usize {
        self.len / size_of::<T>()
    }
}
