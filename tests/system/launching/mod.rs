//! `twinrail run`, and joining a job, with real processes.

mod ending;
pub mod hosts;
mod joining;
mod streams;
mod surroundings;

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, test_kill_process};

pub const TWINRAIL: &str = env!("CARGO_BIN_EXE_twinrail-command");

/// Far longer than anything here takes on a loaded machine, and far shorter than the `sleep 600` of a stuck rank.
const DEADLINE: Duration = Duration::from_secs(60);

/// `twinrail run` with these options, which are split at spaces.
pub fn run(options: &str) -> Command {
    let mut command = Command::new(TWINRAIL);
    command.arg("run").args(options.split_whitespace()).stdin(Stdio::null());
    command
}

/// The same with a shell script as the program.
fn script(options: &str, script: &str) -> Command {
    let mut command = run(options);
    command.args(["sh", "-c", script]);
    command
}

/// A command that is running. It is killed if the test fails.
pub struct Running {
    child: Child,
    output: BufReader<ChildStdout>,
}

#[derive(Debug)]
pub struct Ended {
    pub code: Option<i32>,
    pub output: String,
    pub errors: String,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self { output: BufReader::new(child.stdout.take().unwrap()), child }
    }

    pub fn line(&mut self) -> String {
        (&mut self.output).lines().next().expect("another line of output").unwrap()
    }

    /// The process ids on the next `count` lines.
    fn pids(&mut self, count: usize) -> Vec<Pid> {
        (0..count).map(|_| Pid::from_raw(self.line().parse().unwrap()).unwrap()).collect()
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn end(mut self) -> Ended {
        let read = |stream: &mut dyn Read| std::io::read_to_string(stream).unwrap();
        let (mut errors, Self { child, output }) = (self.child.stderr.take().unwrap(), &mut self);
        thread::scope(|scope| {
            let (output, errors) = (scope.spawn(move || read(output)), scope.spawn(move || read(&mut errors)));
            let in_time = eventually(|| child.try_wait().unwrap().is_some());
            child.kill().unwrap();
            let code = child.wait().unwrap().code();
            let ended = Ended { code, output: output.join().unwrap(), errors: errors.join().unwrap() };
            assert!(in_time, "it did not end: {ended:?}");
            ended
        })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
    }
}

impl Ended {
    pub fn of(command: &mut Command) -> Self {
        Running::start(command).end()
    }

    /// The sorted lines of a job that succeeded.
    #[track_caller]
    fn lines(&self) -> Vec<&str> {
        assert_eq!(self.code, Some(0), "{self:?}");
        let mut lines: Vec<_> = self.output.lines().collect();
        lines.sort();
        lines
    }

    #[track_caller]
    pub fn assert_failed(&self, code: i32, message: &str) {
        assert!(self.code == Some(code) && self.errors.contains(message), "{self:?}");
    }
}

pub fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > DEADLINE {
            return false;
        }
        thread::sleep(Duration::from_millis(5));
    }
    true
}

fn are_gone(pids: &[Pid]) -> bool {
    pids.iter().all(|&pid| test_kill_process(pid).is_err())
}
