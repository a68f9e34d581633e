//! Ending the job when this process dies.
//!
//! By default Slurm lets the other ranks run on after one is killed, and PMI cannot tell them, so they would wait for
//! it. A process cannot report its own death, so a small shell does: it holds the PMI socket and reads a pipe from us.

use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::os::fd::BorrowedFd;
use std::process::{Child, Command, Stdio};

/// It pauses because Slurm drops the output that it has not yet passed on when a job is aborted.
const SCRIPT: &str = r#"trap '' HUP INT QUIT TERM USR1 USR2 PIPE
read -r _ || { echo "twinrail: rank $1 went away without calling finalize" >&2; sleep 0.3; echo cmd=abort exitcode=1; }"#;

/// Unless it is dismissed, its pipe stays open until this process ends, so that the process has its last word first.
pub struct Sentinel(ManuallyDrop<Child>);

impl Sentinel {
    pub fn post(socket: BorrowedFd, rank: usize) -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", SCRIPT, "twinrail-sentinel", &rank.to_string()]).env_clear();
        Ok(Self(ManuallyDrop::new(shell.stdin(Stdio::piped()).stdout(socket.try_clone_to_owned()?).spawn()?)))
    }

    pub fn dismiss(self) {
        let mut shell = ManuallyDrop::into_inner(self.0);
        _ = shell.stdin.take().map(|mut pipe| pipe.write_all(b"\n"));
        _ = shell.wait();
    }
}
