//! What a rank starts with: its directory, variables, streams and cores.

use std::ffi::OsString;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, io, thread};

use anyhow::Context;
use tempfile::TempDir;
use twinrail::launch::variable::{LAUNCHER, LOCAL_CORES, LOCAL_RANK, LOCAL_SIZE, NO_LAUNCHER, RANK, SIZE, TRACE_PARTS};

use super::cores::Cores;
use super::library;
use crate::run::wire::{Assignment, News};

/// The longest temporary directory that leaves room for our names in a Unix socket's address of about 100 bytes.
const MAX_TEMPORARY: usize = 70;

pub struct Surroundings<'a> {
    assignment: &'a Assignment,
    /// A directory that only this user can enter. Being able to reach the socket in it is what admits a rank.
    private: TempDir,
    library_path: Option<OsString>,
    cores: Cores,
    core_count: usize,
}

impl<'a> Surroundings<'a> {
    pub fn prepare(assignment: &'a Assignment) -> anyhow::Result<Self> {
        if let Some(directory) = assignment.directory.as_ref().map(Path::new)
            && let Err(error) = env::set_current_dir(directory)
        {
            let here = env::current_dir()?;
            eprintln!("cannot enter {}: {error}; the ranks run in {}", directory.display(), here.display());
        }
        let temporary = std::path::absolute(env::temp_dir()).ok();
        let temporary = temporary.filter(|path| path.as_os_str().len() <= MAX_TEMPORARY).unwrap_or("/tmp".into());
        let private = tempfile::Builder::new()
            .prefix("twinrail-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(temporary)
            .context("cannot make a temporary directory; set TMPDIR to one that can be written")?;
        let given = assignment.variables.iter().rfind(|(name, _)| name == library::PATH).map(|(_, path)| path.clone());
        let library_path = library::offer(private.path(), given.or_else(|| env::var_os(library::PATH)))?;
        let cores = Cores::new(assignment.binding, assignment.ranks.len()).context("cannot bind ranks to cores")?;
        Ok(Self { assignment, private, library_path, cores, core_count: thread::available_parallelism()?.get() })
    }

    pub fn socket(&self) -> PathBuf {
        self.private.path().join("socket")
    }

    pub fn trace_parts(&self) -> &Path {
        self.private.path()
    }

    /// The command for the rank at `place` among this host's.
    pub fn command(&self, place: usize) -> Command {
        let Assignment { size, ranks, tasks, program, variables, .. } = self.assignment;
        let mut command = Command::new(&program[0]);
        command.args(&program[1..]).envs(variables.iter().cloned());
        command.envs(self.library_path.iter().map(|path| (library::PATH, path)));
        command.envs(self.assignment.traced.then(|| (TRACE_PARTS, self.trace_parts())));
        let numbers = [
            (RANK, ranks[place]),
            (SIZE, *size),
            (LOCAL_RANK, place),
            (LOCAL_SIZE, ranks.len()),
            (LOCAL_CORES, self.core_count),
        ];
        if let Some(tasks) = tasks {
            command.env(LAUNCHER, NO_LAUNCHER).env(twinrail::settings::variable("ranks"), tasks.to_string());
            numbers.iter().for_each(|(name, _)| _ = command.env_remove(name));
        } else {
            command.env(LAUNCHER, self.socket()).envs(numbers.map(|(name, number)| (name, number.to_string())));
        }
        let input = if ranks[place] == 0 { Stdio::piped() } else { Stdio::null() };
        command.stdin(input).stdout(Stdio::piped()).stderr(Stdio::piped());
        self.cores.bind(&mut command, place);
        command
    }

    /// The news of a rank that could not be started, with the exit code that a shell would give.
    pub fn explain(&self, error: &io::Error) -> News {
        let program = Path::new(&self.assignment.program[0]);
        let missing = error.kind() == io::ErrorKind::NotFound;
        let hint = match program.is_file() {
            true if missing && program.components().count() == 1 => format!("; try ./{}", program.display()),
            true if missing => "; the file exists, so its interpreter or loader does not".into(),
            _ => String::new(),
        };
        let cause = format!("could not start `{}`: {error}{hint}", program.display());
        News::Exited { code: if missing { 127 } else { 126 }, cause }
    }
}
