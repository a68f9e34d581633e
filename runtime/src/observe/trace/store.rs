//! Writing a part. Its pages are mapped into memory, so what a process has recorded outlives it even if it is killed.

use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{Ordering, compiler_fence};

use memmap2::{MmapOptions, MmapRaw};
use parking_lot::Mutex;
use serde::Serialize;

use super::model::Name;
use super::part::{Header, Note, PAGE, PageHeader, Stream};

/// The pages by which the file grows at a time.
const GROWTH: usize = 64;
/// The longest text in a trace, in bytes.
const MAX_TEXT: usize = 1024;

/// A part that is being written.
pub(super) struct Store {
    pages: Mutex<Pages>,
    notes: Mutex<Notes>,
}

struct Pages {
    file: File,
    len: usize,
    /// What the file grows by.
    zeros: Vec<u8>,
    unused: Vec<Page>,
    /// For events and for deliveries: the full pages, oldest first, and how many may be kept.
    full: [(VecDeque<Page>, usize); 2],
    /// The file could not grow.
    exhausted: bool,
}

struct Notes {
    writer: Writer,
    names: HashMap<Vec<String>, Name>,
    next: Name,
}

impl Store {
    /// Keeps at most `limit` bytes of full pages, an eighth of them for deliveries.
    pub fn new(file: File, header: &Header, limit: usize) -> io::Result<Self> {
        file.write_all_at(header.page().as_bytes(), 0)?;
        let full = [(VecDeque::new(), limit / 8 * 7 / PAGE), (VecDeque::new(), limit / 8 / PAGE)];
        let mut pages =
            Pages { file, len: PAGE, zeros: vec![0; GROWTH * PAGE], unused: Vec::new(), full, exhausted: false };
        pages.grow()?;
        let notes = Notes { writer: Writer::new(0, Stream::Notes), names: HashMap::new(), next: 0 };
        Ok(Self { pages: Mutex::new(pages), notes: Mutex::new(notes) })
    }

    /// Names the texts with consecutive numbers, and returns the first.
    pub fn name(&self, texts: &[&str]) -> Name {
        let Notes { writer, names, next } = &mut *self.notes.lock();
        *names.entry(texts.iter().map(|&text| text.to_owned()).collect()).or_insert_with(|| {
            texts.iter().for_each(|text| writer.write(self, 0, &Note::Name(shorten(text))));
            *next += texts.len() as Name;
            *next - texts.len() as Name
        })
    }

    pub fn note(&self, note: &Note<'_>) {
        self.notes.lock().writer.write(self, 0, note);
    }

    /// The whole part.
    pub fn read(&self) -> io::Result<Vec<u8>> {
        let pages = self.pages.lock();
        let mut bytes = vec![0; pages.len];
        pages.file.read_exact_at(&mut bytes, 0).map(|()| bytes)
    }
}

pub(super) fn shorten(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT)]
}

impl Pages {
    /// Takes a full page and gives an empty one. At the limit, or when the disk is full, that is the oldest one.
    fn exchange(&mut self, stream: Stream, full: Option<Page>) -> Option<Page> {
        if let Some((pages, limit)) = self.full.get_mut(stream as usize) {
            pages.extend(full);
            if pages.len() > *limit {
                return pages.pop_front();
            }
        }
        if self.unused.is_empty()
            && !self.exhausted
            && let Err(error) = self.grow()
        {
            self.exhausted = true;
            twinrail_actors::log!(WARN, "the trace cannot grow, so it keeps only its newest events: {error}");
        }
        self.unused.pop().or_else(|| self.full.iter_mut().rev().find_map(|(pages, _)| pages.pop_front()))
    }

    fn grow(&mut self) -> io::Result<()> {
        // Writing the zeros makes a full disk an error here, and not a SIGBUS when a page is first touched.
        self.file.write_all_at(&self.zeros, self.len as u64)?;
        let map = Arc::new(MmapOptions::new().offset(self.len as u64).len(GROWTH * PAGE).map_raw(&self.file)?);
        // One call is cheaper than a fault on each page. Kernels before 5.14 refuse it, and take the faults.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::PopulateWrite);
        self.unused.extend((0..GROWTH).rev().map(|index| Page { map: map.clone(), offset: index * PAGE }));
        self.len += GROWTH * PAGE;
        Ok(())
    }
}

/// The sole right to write one page.
struct Page {
    map: Arc<MmapRaw>,
    offset: usize,
}

impl Page {
    #[inline]
    fn bytes(&mut self) -> &mut [u8; PAGE] {
        // SAFETY: `grow` makes one `Page` for each page of the mapping, which `map` keeps alive, so this is the only
        // reference to these bytes. The file was created by this process, and no other process writes to it.
        unsafe { &mut *self.map.as_mut_ptr().add(self.offset).cast() }
    }

    /// A process is killed between two instructions, so only the compiler could put this out of order.
    #[inline]
    fn set_used(&mut self, used: usize) {
        compiler_fence(Ordering::SeqCst);
        self.bytes()[..2].copy_from_slice(&(used as u16).to_le_bytes());
        compiler_fence(Ordering::SeqCst);
    }
}

/// Appends to one stream of one rank.
pub(super) struct Writer {
    rank: u32,
    stream: Stream,
    page: Option<Page>,
    used: usize,
    written: u64,
    time: u64,
}

impl Writer {
    pub fn new(rank: u32, stream: Stream) -> Self {
        Self { rank, stream, page: None, used: 0, written: 0, time: 0 }
    }

    /// Times must not decrease.
    #[inline]
    pub fn write(&mut self, store: &Store, time: u64, entry: &impl Serialize) {
        if !self.append(time, entry) {
            self.turn_page(store);
            self.append(time, entry);
        }
        self.written += 1;
    }

    #[inline]
    fn append(&mut self, time: u64, entry: &impl Serialize) -> bool {
        let Some(page) = &mut self.page else { return false };
        let room = &mut page.bytes()[PageHeader::LEN + self.used..];
        let Ok(encoded) = postcard::to_slice(&(time - self.time, entry), room) else { return false };
        (self.used, self.time) = (self.used + encoded.len(), time);
        page.set_used(self.used);
        true
    }

    #[cold]
    fn turn_page(&mut self, store: &Store) {
        (self.page, self.used) = (store.pages.lock().exchange(self.stream, self.page.take()), 0);
        if let Some(page) = &mut self.page {
            let Self { rank, stream, written, time, .. } = *self;
            let head = PageHeader { used: 0, stream: stream as u16, rank, before: written, time };
            page.set_used(0);
            head.write(page.bytes());
        }
    }
}
