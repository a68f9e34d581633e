//! `--trace`: ranks record into their agent's directory, and once they have ended, in whatever way, the agents send the
//! parts here to be merged. So the hosts need no shared file system.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::Context;
use twinrail::trace::{Trace, list_parts, make_way, parts_directory};

use super::wire::{CHUNK, Report};

/// Cuts the parts in an agent's directory into reports.
pub fn send_parts(directory: &Path, mut send: impl FnMut(Report)) -> io::Result<()> {
    for path in list_parts(directory)? {
        let part = fs::read(path)?;
        part.chunks(CHUNK).chain([&[][..]]).for_each(|piece| send(Report::TracePart(piece.into())));
    }
    Ok(())
}

/// The parts that have come.
pub struct Collector {
    file: PathBuf,
    /// What each host has sent of its next part.
    arriving: HashMap<usize, Vec<u8>>,
    parts: Vec<Vec<u8>>,
}

impl Collector {
    /// Fails if the trace could not be written, so that no job runs in vain.
    pub fn new(file: PathBuf) -> anyhow::Result<Self> {
        let directory = parts_directory(&file);
        make_way(&file).and_then(|()| fs::create_dir_all(&directory)).with_context(|| cannot_write(&file))?;
        _ = fs::remove_dir(directory);
        Ok(Self { file, arriving: HashMap::new(), parts: Vec::new() })
    }

    pub fn add(&mut self, host: usize, piece: &[u8]) {
        match piece {
            [] => self.parts.extend(self.arriving.remove(&host)),
            _ => self.arriving.entry(host).or_default().extend_from_slice(piece),
        }
    }

    pub fn save(self) -> anyhow::Result<()> {
        let trace = Trace::merge(&self.parts).with_context(|| cannot_write(&self.file))?;
        drop(self.parts);
        trace.save(&self.file).with_context(|| cannot_write(&self.file))
    }
}

fn cannot_write(file: &Path) -> String {
    format!("cannot write the trace {}", file.display())
}
