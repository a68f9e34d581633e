//! The format of a *part*: the file in which one process records its ranks.
//!
//! A part is a row of pages. The first holds a [`Header`] as a line of JSON. Each of the others is unused, or holds one
//! [`Stream`] of one rank: a [`PageHeader`], then entries in `postcard`'s encoding. An entry counts once the page's
//! `used` covers it, so a part is whole wherever its writer is killed.

use std::borrow::Cow;
use std::collections::BTreeMap;

use bytes::{Buf, BufMut};
use serde::{Deserialize, Serialize};

use super::file::Identity;
use super::model::{ActorKind, Ending, MarkKind, Name, Role};
use super::{TraceError, VERSION};

pub(super) const PAGE: usize = 4096;
const FORMAT: &str = "twinrail-part";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Header {
    format: String,
    version: u32,
    /// The same in all parts of one run.
    pub run: u64,
    pub size: u32,
    /// The host's wall clock, in nanoseconds since 1970, when the part's own clock read zero.
    pub origin: u64,
}

impl Header {
    pub fn new(run: u64, size: u32, origin: u64) -> Self {
        Self { format: FORMAT.into(), version: VERSION, run, size, origin }
    }

    pub fn page(&self) -> String {
        format!("{:1$}\n", serde_json::to_string(self).expect("a header is plain data"), PAGE - 1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stream {
    /// [`Record`]s other than deliveries.
    Events,
    /// Deliveries, which are many, and so have a limit of their own.
    Deliveries,
    /// [`Note`]s, which are never dropped.
    Notes,
}

/// Its numbers are little-endian.
#[derive(Clone, Copy, Debug)]
pub(super) struct PageHeader {
    /// The bytes of entries that follow.
    pub used: u16,
    pub stream: u16,
    pub rank: u32,
    /// The entries of this rank and stream that came before this page.
    pub before: u64,
    /// Each entry starts with the nanoseconds since the one before, and the first with those since this time.
    pub time: u64,
}

/// What records refer to.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Note<'a> {
    /// The next [`Name`].
    Name(&'a str),
    Rank {
        rank: u32,
        host: Name,
        rails: Cow<'a, [Name]>,
    },
}

/// A message's source, destination and number.
pub(super) type MessageId = (u32, u32, u64);

/// Something that happened on a rank. A `request` names an operation from its `Post` to its `End`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Record<'a> {
    /// The operation's source line is the name after `call`.
    Post {
        request: u32,
        call: Name,
        role: Role,
        peer: Option<u32>,
    },
    Await {
        request: u32,
    },
    /// A send has become a message.
    Send {
        request: u32,
        number: u64,
        tag: Option<u32>,
        bytes: u64,
    },
    Arrive {
        source: u32,
        number: u64,
        tag: Option<u32>,
        bytes: u64,
    },
    /// A receive or a probe says which message it `found`, by source and number.
    End {
        request: u32,
        ending: Ending,
        found: Option<(u32, u64)>,
        consumed: bool,
    },
    /// One of the runtime's own messages left or arrived. They only serve to align clocks.
    Signal {
        message: MessageId,
        arrived: bool,
    },
    Delivery {
        from: (ActorKind, u32),
        to: (ActorKind, u32),
        kind: Name,
        message: Option<MessageId>,
    },
    Mark {
        kind: MarkKind,
        peer: Option<u32>,
        rail: Option<Name>,
        message: Option<MessageId>,
        lasted: u64,
    },
    Traffic {
        transport: u32,
        bytes: u64,
        ago: u64,
    },
    /// The span's source line is the name after `call`.
    Open {
        span: u64,
        call: Name,
        fields: &'a str,
    },
    Close {
        span: u64,
    },
    Finish,
}

type Page<'a> = (PageHeader, &'a [u8]);

/// A part, cut into its pages.
pub(super) struct Part<'a> {
    pub header: Header,
    /// By rank and stream, in order.
    pages: BTreeMap<(u32, u16), Vec<Page<'a>>>,
}

impl<'a> Part<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, TraceError> {
        let first = &bytes[..bytes.len().min(PAGE)];
        let foreign = |_| TraceError::Foreign("a part does not begin with its header".into());
        serde_json::from_slice::<Identity>(first).map_err(foreign)?.check(FORMAT)?;
        let header = serde_json::from_slice(first).map_err(|error| damaged(&error.to_string()))?;
        let mut pages = BTreeMap::<_, Vec<_>>::new();
        for page in bytes.chunks(PAGE).skip(1).filter(|page| page.iter().take(2).any(|&used| used != 0)) {
            let (head, body) = page.split_at_checked(PageHeader::LEN).ok_or_else(|| damaged("it is cut short"))?;
            let head = PageHeader::read(head);
            let body = body.get(..head.used.into()).ok_or_else(|| damaged("a page is cut short"))?;
            pages.entry((head.rank, head.stream)).or_default().push((head, body));
        }
        pages.values_mut().for_each(|pages| pages.sort_by_key(|(head, _)| head.before));
        Ok(Self { header, pages })
    }

    fn pages(&self, rank: u32, stream: Stream) -> &[Page<'a>] {
        self.pages.get(&(rank, stream as u16)).map_or(&[], Vec::as_slice)
    }

    /// Hands over each entry of a stream with its time, and returns how many earlier ones were dropped.
    pub fn read<T: Deserialize<'a>>(
        &self,
        rank: u32,
        stream: Stream,
        mut visit: impl FnMut(u64, T) -> Result<(), TraceError>,
    ) -> Result<u64, TraceError> {
        let (mut time, mut kept, mut written) = (0, 0, 0);
        for &(head, mut body) in self.pages(rank, stream) {
            if head.time < time || head.before < written {
                return Err(damaged("its pages are out of order"));
            }
            (time, written) = (head.time, head.before);
            while !body.is_empty() {
                let ((gap, entry), rest): ((u64, T), _) =
                    postcard::take_from_bytes(body).map_err(|_| damaged("an entry is unreadable"))?;
                time = time.saturating_add(gap);
                (body, kept, written) = (rest, kept + 1, written.saturating_add(1));
                visit(time, entry)?;
            }
        }
        Ok(written.saturating_sub(kept))
    }
}

impl PageHeader {
    pub const LEN: usize = 24;

    fn read(mut bytes: &[u8]) -> Self {
        let (used, stream, rank) = (bytes.get_u16_le(), bytes.get_u16_le(), bytes.get_u32_le());
        Self { used, stream, rank, before: bytes.get_u64_le(), time: bytes.get_u64_le() }
    }

    pub fn write(&self, mut bytes: &mut [u8]) {
        bytes.put_u16_le(self.used);
        bytes.put_u16_le(self.stream);
        bytes.put_u32_le(self.rank);
        bytes.put_u64_le(self.before);
        bytes.put_u64_le(self.time);
    }
}

pub(super) fn damaged(how: &str) -> TraceError {
    TraceError::Damaged(format!("in a part, {how}"))
}
