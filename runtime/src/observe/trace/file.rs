//! The trace file, and the directory of parts from which it is made.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::{Trace, TraceError, VERSION, chrome};

const FORMAT: &str = "twinrail-trace";
const PART_EXTENSION: &str = "part";

/// What a trace or a part says that it is.
#[derive(Serialize, Deserialize)]
pub(super) struct Identity {
    format: String,
    version: u32,
}

impl Identity {
    /// Refuses any but this release's version of the format `wanted`.
    pub fn check(&self, wanted: &str) -> Result<(), TraceError> {
        match self {
            Self { format, .. } if format != wanted => Err(TraceError::Foreign(format!("its format is {format:?}"))),
            Self { version: VERSION, .. } => Ok(()),
            Self { version, .. } => Err(TraceError::Version(*version)),
        }
    }
}

/// The members of the file's object, in the order in which they are written.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document<T> {
    other_data: Identity,
    #[serde(rename = "traceEvents")]
    _drawing: IgnoredAny,
    twinrail: T,
}

impl Trace {
    /// Writes the trace in the Chrome JSON format.
    pub fn write(&self, out: impl Write) -> io::Result<()> {
        let mut out = BufWriter::with_capacity(1 << 20, out);
        out.write_all(br#"{"otherData":"#)?;
        serde_json::to_writer(&mut out, &Identity { format: FORMAT.into(), version: VERSION })?;
        out.write_all(br#","displayTimeUnit":"ns","traceEvents":"#)?;
        chrome::draw(self, &mut out)?;
        out.write_all(b",\n\"twinrail\":")?;
        serde_json::to_writer(&mut out, self)?;
        out.write_all(b"}\n")?;
        out.flush()
    }

    /// Reads what [`Trace::write`] wrote.
    pub fn parse(bytes: &[u8]) -> Result<Self, TraceError> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        match serde_json::from_slice::<Document<Self>>(bytes) {
            Ok(Document { other_data, twinrail: mut trace, .. }) => {
                other_data.check(FORMAT)?;
                trace.check().map_err(|table| TraceError::Damaged(format!("its {table} do not fit together")))?;
                Ok(trace)
            }
            Err(error) => {
                identify(bytes).ok_or_else(|| TraceError::Foreign(what_else(bytes).into()))?.check(FORMAT)?;
                Err(TraceError::Damaged(if error.is_eof() { "it is cut short".into() } else { error.to_string() }))
            }
        }
    }

    /// Writes the trace to `path`, which never holds half of it.
    pub fn save(&self, path: &Path) -> io::Result<()> {
        let directory = parts_directory(path);
        let draft = directory.join(format!("merging-{:x}", fastrand::u64(..)));
        fs::create_dir_all(&directory)?;
        let saved = File::create(&draft).and_then(|file| self.write(file)).and_then(|()| fs::rename(&draft, path));
        _ = fs::remove_file(draft);
        // This fails while parts are left in it.
        _ = fs::remove_dir(directory);
        saved
    }
}

/// What a file that cannot be read as a whole says that it is.
fn identify(bytes: &[u8]) -> Option<Identity> {
    const KEY: &[u8] = br#""otherData""#;
    let key = bytes.windows(KEY.len()).position(|window| window == KEY)?;
    let value = bytes[key + KEY.len()..].trim_ascii_start().strip_prefix(b":")?;
    serde_json::Deserializer::from_slice(value).into_iter().next()?.ok()
}

fn what_else(bytes: &[u8]) -> &'static str {
    match bytes.trim_ascii_start() {
        [] => "it is empty",
        [0x1f, 0x8b, ..] => "it is compressed; unpack it with gunzip",
        [b'{' | b'[', ..] => "it looks like JSON, but does not name Twinrail's format",
        _ => "it is not JSON",
    }
}

/// Where the processes of a run record, each on its own host, until their parts are merged into `file`.
pub fn parts_directory(file: &Path) -> PathBuf {
    file.with_added_extension("parts")
}

/// The parts in a directory.
pub fn list_parts(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let paths = fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    Ok(paths.into_iter().filter(|path| path.extension().is_some_and(|it| it == PART_EXTENSION)).collect())
}

/// Makes way for a new trace, so that a bad path shows before the job runs and no earlier run is taken for this one.
pub fn make_way(file: &Path) -> io::Result<()> {
    let ignore_missing = |error: io::Error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) };
    match fs::metadata(file) {
        Ok(metadata) if metadata.is_file() => fs::remove_file(file).or_else(ignore_missing),
        Ok(_) => Err(io::Error::other("it exists and is not a regular file")),
        Err(error) => ignore_missing(error),
    }
}

/// Creates the part whose first rank is `rank`, and removes the parts of other runs.
pub(super) fn create_part(directory: &Path, run: u64, rank: u32) -> io::Result<(File, PathBuf)> {
    fs::create_dir_all(directory)?;
    for stale in list_parts(directory)?.into_iter().filter(|path| !is_part_of(path, run)) {
        _ = fs::remove_file(stale);
    }
    let path = directory.join(part_name(run, rank));
    Ok((File::create_new(&path)?, path))
}

pub(super) fn part_name(run: u64, rank: u32) -> String {
    format!("{run:016x}-{rank}.{PART_EXTENSION}")
}

pub(super) fn is_part_of(path: &Path, run: u64) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&format!("{run:016x}-")))
}
