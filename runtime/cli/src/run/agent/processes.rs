//! The ranks' processes, and everything that they start.

use std::collections::HashMap;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};

use rustix::process::{Pid, Signal, WaitOptions, WaitStatus, kill_process_group, wait, waitpid};

use crate::run::signals;
use crate::run::wire::News;

/// Each rank leads a process group, so a signal also reaches the program behind a wrapper script. On Linux, whatever
/// leaves its group is adopted by the agent when its parent dies. Dropping this kills them all.
pub struct Processes {
    running: HashMap<Pid, usize>,
}

impl Processes {
    pub fn new() -> Self {
        #[cfg(target_os = "linux")]
        let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
        Self { running: HashMap::new() }
    }

    pub fn start(&mut self, rank: usize, mut command: Command) -> io::Result<Child> {
        let prepare = || {
            signals::RELAYED.into_iter().for_each(signals::reset);
            #[cfg(target_os = "linux")]
            rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
            Ok(())
        };
        // SAFETY: The closure makes only async-signal-safe calls.
        let child = unsafe { command.process_group(0).pre_exec(prepare) }.spawn()?;
        self.running.insert(Pid::from_child(&child), rank);
        Ok(child)
    }

    pub fn any_running(&self) -> bool {
        !self.running.is_empty()
    }

    /// Signals one rank, or all.
    pub fn signal(&self, number: i32, only: Option<usize>) {
        let Some(signal) = Signal::from_named_raw(number) else { return };
        for (&leader, _) in self.running.iter().filter(|(_, rank)| only.is_none_or(|only| only == **rank)) {
            _ = kill_process_group(leader, signal);
        }
    }

    /// The ranks that have exited since the last call. Those that a signal killed come first, as the likely cause.
    pub fn reap(&mut self) -> Vec<(usize, News)> {
        let mut exits: Vec<_> = std::iter::from_fn(|| wait(WaitOptions::NOHANG).ok()?).collect();
        exits.sort_by_key(|(_, status)| !status.signaled());
        exits.into_iter().filter_map(|(pid, status)| Some((self.running.remove(&pid)?, exit(status)))).collect()
    }

    /// Kills every descendant of this process, and returns the ranks among them.
    pub fn kill_all(&mut self) -> Vec<(usize, News)> {
        self.signal(libc::SIGKILL, None);
        let wait_for = |(leader, rank)| {
            _ = rustix::process::kill_process(leader, Signal::KILL);
            Some((rank, exit(waitpid(Some(leader), WaitOptions::empty()).ok()??.1)))
        };
        let exits = self.running.drain().filter_map(wait_for).collect();
        #[cfg(target_os = "linux")]
        kill_adopted();
        exits
    }
}

impl Drop for Processes {
    fn drop(&mut self) {
        self.kill_all();
    }
}

/// Kills this process's children, and then theirs, which have become its own, until none is left that it may kill.
#[cfg(target_os = "linux")]
fn kill_adopted() {
    let parent = format!("\nPPid:\t{}\n", std::process::id());
    let child = |entry: io::Result<std::fs::DirEntry>| {
        let entry = entry.ok()?;
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        String::from_utf8_lossy(&std::fs::read(entry.path().join("status")).ok()?).contains(&parent).then_some(pid)
    };
    while wait(WaitOptions::NOHANG).is_ok() {
        let children = std::fs::read_dir("/proc").into_iter().flatten().filter_map(child);
        let killed: Vec<_> = children.filter(|&pid| rustix::process::kill_process(pid, Signal::KILL).is_ok()).collect();
        if killed.is_empty() {
            return;
        }
        killed.into_iter().for_each(|pid| _ = waitpid(Some(pid), WaitOptions::empty()));
    }
}

fn exit(status: WaitStatus) -> News {
    let (code, cause) = describe(ExitStatus::from_raw(status.as_raw()));
    News::Exited { code, cause }
}

/// The exit code that a shell would give, and the rest of a sentence that begins with the process.
pub fn describe(status: ExitStatus) -> (i32, String) {
    match status.code() {
        Some(code) => (code, format!("exited with code {code}")),
        None => (128 + status.signal().unwrap_or(0), format!("was killed by {}", status.to_string().replace(':', ""))),
    }
}
