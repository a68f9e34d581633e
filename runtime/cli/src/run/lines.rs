//! Merging many ranks' output so that no line holds text from two of them.

use std::collections::BTreeMap;
use std::io::Write;
use std::time::{Duration, Instant};

use super::wire::Stream;

/// The longest line that is held back until it is whole. A longer one is printed in pieces.
const MAX_LINE: usize = 4 << 20;
/// How long a terminal waits for the rest of a line, which may be a prompt or a progress bar.
pub const PROMPT_DELAY: Duration = Duration::from_millis(200);

/// A rank and one of its streams.
pub type Source = (usize, Stream);

/// How output is shown.
#[derive(Clone, Copy, Default)]
pub struct Style {
    /// The number of processes.
    pub size: usize,
    pub label: bool,
    /// Standard output and standard error lead to the same place.
    pub one_file: bool,
}

/// Takes output in any pieces, and says what to print.
#[derive(Default)]
pub struct Lines {
    style: Style,
    /// The starts of lines, and when each began.
    held: BTreeMap<Source, (Vec<u8>, Instant)>,
    files: [File; 2],
}

#[derive(Default)]
struct File {
    /// Who printed last.
    writer: Option<Source>,
    /// That left a line unfinished.
    open: bool,
    /// It holds the output of more than one source.
    mixed: bool,
}

impl Lines {
    pub fn new(style: Style) -> Self {
        Self { style, ..Self::default() }
    }

    /// What to print now that `source` has written `bytes`, or has closed if there are none.
    pub fn push(&mut self, source: Source, bytes: &[u8], now: Instant) -> Vec<u8> {
        let (mut text, mut since) = self.held.remove(&source).unwrap_or((Vec::new(), now));
        let newline = bytes.iter().rposition(|&byte| byte == b'\n').map(|at| text.len() + at + 1);
        text.extend(bytes);
        let hold = !bytes.is_empty() && self.style.size > 1 && text.len() - newline.unwrap_or(0) <= MAX_LINE;
        let rest = match newline {
            _ if !hold => Vec::new(),
            Some(end) => {
                since = now;
                text.split_off(end)
            }
            None => std::mem::take(&mut text),
        };
        if !rest.is_empty() {
            self.held.insert(source, (rest, since));
        }
        self.show(source, &text)
    }

    /// The sources whose unfinished lines began before `time`.
    pub fn held_since(&self, time: Instant) -> Vec<Source> {
        self.held.iter().filter(|(_, (_, since))| *since <= time).map(|(source, _)| *source).collect()
    }

    pub fn holds_any(&self) -> bool {
        !self.held.is_empty()
    }

    /// What to print on standard error for a line of the command's own.
    pub fn note(&mut self, line: &str) -> Vec<u8> {
        let open = std::mem::take(&mut self.file(Stream::Err).open);
        format!("{}{line}\n", if open { "\n" } else { "" }).into()
    }

    /// What to print last on `stream`. The output of a single source stays as it was, since it may not be text.
    pub fn end(&mut self, stream: Stream) -> &'static [u8] {
        let label = self.style.label;
        let file = self.file(stream);
        if std::mem::take(&mut file.open) && (file.mixed || label) { b"\n" } else { b"" }
    }

    fn show(&mut self, source: Source, text: &[u8]) -> Vec<u8> {
        let Style { size, label, .. } = self.style;
        let mut shown = Vec::with_capacity(text.len());
        let file = self.file(source.1);
        for line in text.split_inclusive(|&byte| byte == b'\n') {
            if file.writer.replace(source).is_some_and(|writer| writer != source) && size > 1 {
                file.mixed = true;
                shown.extend(std::mem::take(&mut file.open).then_some(b'\n'));
            }
            if label && !file.open {
                _ = write!(shown, "[{}] ", source.0);
            }
            shown.extend(line);
            file.open = !line.ends_with(b"\n");
        }
        shown
    }

    fn file(&mut self, stream: Stream) -> &mut File {
        &mut self.files[if self.style.one_file { 0 } else { stream as usize }]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merge(style: Style, writes: &[(usize, Stream, &str)]) -> String {
        let mut lines = Lines::new(style);
        let shown =
            writes.iter().map(|&(rank, stream, text)| lines.push((rank, stream), text.as_bytes(), Instant::now()));
        let mut shown = shown.collect::<Vec<_>>().concat();
        shown.extend(lines.end(Stream::Out));
        String::from_utf8(shown).unwrap()
    }

    const TWO: Style = Style { size: 2, label: false, one_file: true };
    use Stream::{Err, Out};

    #[test]
    fn split_writes_come_out_as_whole_lines() {
        let writes = [(0, Out, "a"), (1, Out, "b\nc"), (0, Err, "!\n"), (0, Out, "a\nd"), (1, Out, ""), (0, Out, "")];
        assert_eq!(merge(TWO, &writes), "b\n!\naa\nc\nd\n");
        assert_eq!(merge(Style { label: true, ..TWO }, &writes), "[1] b\n[0] !\n[0] aa\n[1] c\n[0] d\n");
    }

    #[test]
    fn the_output_of_one_rank_is_not_changed() {
        assert_eq!(merge(TWO, &[(0, Out, "a\r\n\0"), (1, Out, ""), (0, Out, "b"), (0, Out, "")]), "a\r\n\0b");
        assert_eq!(merge(Style { size: 1, ..TWO }, &[(0, Out, "name? ")]), "name? ");
    }

    #[test]
    fn an_endless_line_is_not_hoarded() {
        let (mut lines, piece) = (Lines::new(TWO), vec![b'x'; 1 << 20]);
        let shown: usize = (0..10).map(|_| lines.push((0, Out), &piece, Instant::now()).len()).sum();
        assert_eq!(shown, 10 << 20);
    }

    #[test]
    fn a_prompt_can_be_shown_early_and_a_note_starts_its_own_line() {
        let (mut lines, start) = (Lines::new(TWO), Instant::now());
        assert_eq!(lines.push((0, Out), b"name? ", start), b"");
        assert_eq!(lines.push((1, Out), b"x", start + PROMPT_DELAY), b"");
        assert_eq!(lines.held_since(start), [(0, Out)]);
        assert_eq!(lines.push((0, Out), b"", start), b"name? ");
        assert_eq!(lines.note("failed"), b"\nfailed\n");
    }
}
