//! The life of this process's part: where it is written, and how it becomes part of a trace.

use std::path::{self, Path, PathBuf};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};
use std::{env, fs, io};

use blake2::{Blake2s256, Digest};
use parking_lot::Mutex;
use twinrail_actors::{Clock, Node, log};

use super::part::Header;
use super::store::Store;
use super::{Recorder, Trace, file, list_parts, make_way, parts_directory};
use crate::Comm;
use crate::launch::variable::TRACE_PARTS;
use crate::observe::Habitat;
use crate::observe::channel::{Channel, Topic};

/// The messages between a rank and its parent from which their clocks are compared.
const CLOCK_MESSAGES: u8 = 16;

/// The part that the ranks of this process record into.
pub(crate) struct Recording {
    store: Arc<Store>,
    clock: Clock,
    run: u64,
    path: PathBuf,
    /// Whether it holds every rank of the job.
    whole: bool,
    /// The trace that is still to be written. `None` from the start if `twinrail run` does that.
    file: Mutex<Option<PathBuf>>,
}

impl Recording {
    /// Starts the part of these ranks, if the job is traced.
    pub fn start(worlds: &[Comm], habitat: Habitat<'_>) -> Result<Option<Self>, String> {
        let (file, directory) = match (env::var_os(TRACE_PARTS), &worlds[0].settings().trace) {
            (Some(directory), _) => (None, directory.into()),
            (None, Some(file)) => (Some(file.as_path()), parts_directory(file)),
            (None, None) => return Ok(None),
        };
        let explain = |error| format!("cannot write {}: {error}", file.unwrap_or(&directory).display());
        Self::create(worlds, habitat, file, &directory).map(Some).map_err(explain)
    }

    fn create(worlds: &[Comm], habitat: Habitat<'_>, file: Option<&Path>, directory: &Path) -> io::Result<Self> {
        let (rank, size) = (worlds[0].rank(), worlds[0].size());
        let run = match habitat {
            // A trace is passed around, so it gives nothing of the job's secrets away.
            Habitat::Process(member) => {
                bytemuck::pod_read_unaligned(&Blake2s256::digest(member.token.to_le_bytes())[..8])
            }
            Habitat::Tasks | Habitat::Simulation(_) => {
                getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?
            }
        };
        file.filter(|_| rank == 0).map(make_way).transpose()?;
        let (part, path) = file::create_part(&path::absolute(directory)?, run, rank as u32)?;

        let clock = habitat.clock();
        // The first reading starts the clock, which takes longer than reading it.
        clock.now();
        let wall = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
        let header = Header::new(run, size as u32, wall.saturating_sub(clock.now().0));
        let store = Arc::new(Store::new(part, &header, worlds[0].settings().trace_limit / size * worlds.len())?);
        let file = Mutex::new(file.map(path::absolute).transpose()?);
        Ok(Self { store, clock, run, path, whole: worlds.len() == size, file })
    }

    /// Records what a node does from now on.
    pub fn attach(&self, node: &mut Node) -> Recorder {
        let host = match self.clock {
            Clock::Real => rustix::system::uname().nodename().to_string_lossy().into(),
            Clock::Virtual(_) => node.card().host.clone(),
        };
        Recorder::attach(node, &host, self.store.clone(), self.clock.clone())
    }

    /// A rank has finished and its recorder has stopped. Processes now send their parts to rank 0, which saves them.
    pub async fn rank_finished(&self, comm: &Comm) {
        let (rank, size) = (comm.driver().rank, comm.driver().size as u32);
        let Some(file) = self.file.lock().take_if(|_| !self.whole || size == 1) else { return };
        let channel = Channel::new(comm.clone(), Topic::Parts);
        if rank == 0 {
            let mut parts = Vec::new();
            for rank in 1..size {
                let sent = channel.receive(Some(rank)).await.map(|(_, part)| part.to_vec());
                parts.extend(sent.or_else(|| self.left_by(rank)).filter(|part| !part.is_empty()));
            }
            let saved = self.save(parts, &file);
            for rank in 1..size {
                channel.send(rank, &[saved.into()]).await;
            }
        } else {
            channel.send(0, &self.store.read().unwrap_or_default()).await;
            match channel.receive(Some(0)).await {
                Some((_, saved)) if *saved == [1] => self.remove_parts(),
                _ => leave_parts(&file),
            }
        }
    }

    /// The job has ended in this process, and every recorder has stopped.
    pub fn job_ended(&self) {
        match self.file.lock().take() {
            Some(file) if self.whole => _ = self.save(Vec::new(), &file),
            Some(file) => leave_parts(&file),
            None => {}
        }
    }

    /// The part of a rank that has failed, if it can be seen from here.
    fn left_by(&self, rank: u32) -> Option<Vec<u8>> {
        fs::read(self.path.with_file_name(file::part_name(self.run, rank))).ok()
    }

    /// Merges this part with others, and returns whether the trace was written.
    fn save(&self, mut parts: Vec<Vec<u8>>, file: &Path) -> bool {
        let merged = self.store.read().and_then(|ours| {
            parts.push(ours);
            Trace::merge(&std::mem::take(&mut parts)).map_err(io::Error::other)
        });
        let saved = merged.and_then(|trace| trace.save(file));
        match &saved {
            Ok(()) => self.remove_parts(),
            Err(error) => log!(ERROR, "cannot write the trace {}: {error}; its parts are kept", file.display()),
        }
        saved.is_ok()
    }

    fn remove_parts(&self) {
        let Some(directory) = self.path.parent() else { return };
        let ours = list_parts(directory).into_iter().flatten().filter(|path| file::is_part_of(path, self.run));
        ours.for_each(|path| _ = fs::remove_file(path));
        _ = fs::remove_dir(directory);
    }
}

fn leave_parts(file: &Path) {
    let (file, parts) = (file.display(), parts_directory(file));
    log!(WARN, "this rank's part of the trace is in {}; `twinrail trace {file}` merges the parts", parts.display());
}

/// Passes a message to and fro between each rank and its parent in a tree. Their recorded times bound the difference
/// between any two clocks from both sides, whichever way the program's own messages flow.
pub(crate) fn compare_clocks(world: &Comm) -> impl Future<Output = ()> + use<> {
    let (channel, rank) = (Channel::new(world.passive(), Topic::Clocks), world.rank() as u32);
    async move {
        if rank > 0 {
            channel.send((rank - 1) / 2, &[CLOCK_MESSAGES - 1]);
        }
        while let Some((from, left)) = channel.receive(None).await {
            if let [left @ 1..=u8::MAX] = *left {
                channel.send(from, &[left - 1]);
            }
        }
    }
}
