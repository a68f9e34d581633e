//! A testbed of one test's own, and a job on it whose progress the test follows.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Lines};
use std::process::{self, Child, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use serde_json::Value;
use tempfile::TempDir;

const TESTBED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/testbed");
const TWINRAIL: &str = env!("CARGO_BIN_EXE_twinrail-command");
pub const RANKS: &str = env!("CARGO_BIN_EXE_ranks");

/// Runs a command that must succeed, and returns what it printed.
#[track_caller]
pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let (printed, complaints) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{command:?} failed:\n{printed}{complaints}");
    printed.into()
}

/// The hosts h0 and h1. Dropping them ends whatever still runs there.
pub struct Hosts {
    pub name: String,
}

impl Hosts {
    pub fn up(mtu: usize) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let hosts = Self { name: format!("hosts{}-{}", process::id(), COUNT.fetch_add(1, Relaxed)) };
        hosts.testbed(&format!("up {mtu}"));
        hosts
    }

    fn command(&self) -> Command {
        let mut command = Command::new(TESTBED);
        command.env("TESTBED", &self.name).stdin(Stdio::null());
        command
    }

    #[track_caller]
    pub fn testbed(&self, words: &str) -> String {
        output(self.command().args(words.split(' ')))
    }

    /// Runs a shell command on one host.
    #[track_caller]
    pub fn shell(&self, host: usize, script: &str) -> String {
        output(self.program(host, "sh").args(["-ec", script]))
    }

    pub fn program(&self, host: usize, program: &str) -> Command {
        let mut command = self.command();
        command.args(["exec", &format!("h{host}"), program]);
        command
    }

    /// `twinrail run` with these options and settings, up to the program. Ranks are on both hosts by default.
    pub fn launch(&self, options: &str, settings: &[(&str, &str)]) -> Command {
        let mut command = self.program(0, "timeout");
        command.args(["100", TWINRAIL, "run"]).args(options.split(' ')).env("TWINRAIL_RAILS", "rail0,rail1");
        if !options.contains("--hosts") {
            command.args(["--hosts", "h0,h1"]);
        }
        command.args(["--ssh", &format!("'{TESTBED}' ssh"), "--"]);
        command.envs(settings.iter().map(|(name, value)| (format!("TWINRAIL_{}", name.to_uppercase()), value)));
        command
    }

    /// Starts two ranks that exchange checked messages of up to 1 MiB, and waits for their first reports.
    pub fn soak(&self, settings: &[(&str, &str)]) -> Soak {
        Soak::start(self.launch("-n 2", settings), "soak", 1 << 20, 2)
    }

    /// The IP fragments that the hosts have made.
    pub fn fragments(&self) -> u64 {
        let counters = [0, 1].map(|host| self.shell(host, "nstat -asz IpFragCreates Ip6FragCreates")).concat();
        let counts: Vec<u64> =
            counters.lines().filter_map(|line| line.split_whitespace().nth(1)?.parse().ok()).collect();
        assert_eq!(counts.len(), 4, "{counters}");
        counts.iter().sum()
    }
}

impl Drop for Hosts {
    fn drop(&mut self) {
        _ = self.command().arg("down").status();
    }
}

/// A running `soak`, and each rank's latest report.
pub struct Soak {
    launcher: Child,
    lines: Lines<BufReader<ChildStdout>>,
    folder: TempDir,
    pub reports: BTreeMap<u64, Value>,
}

impl Soak {
    pub fn start(mut launch: Command, program: &str, bytes: usize, ranks: usize) -> Self {
        let folder = TempDir::new().unwrap();
        launch.args([RANKS, program, &bytes.to_string()]).arg(folder.path().join("stop"));
        launch.stdout(Stdio::piped()).stderr(File::create(folder.path().join("log")).unwrap());
        let mut launcher = launch.spawn().unwrap();
        let lines = BufReader::new(launcher.stdout.take().unwrap()).lines();
        let mut soak = Self { launcher, lines, folder, reports: BTreeMap::new() };
        soak.until("every rank has reported", |soak| soak.reports.len() == ranks);
        soak
    }

    /// Reads reports until `holds`. The job's own time limit ends the wait.
    #[track_caller]
    pub fn until(&mut self, what: &str, holds: impl Fn(&Self) -> bool) {
        while !holds(self) {
            let Some(line) = self.lines.next() else {
                panic!(
                    "the job ended before {what}:\n{}\n{:#}",
                    self.log(),
                    self.reports.get(&0).unwrap_or(&Value::Null)
                )
            };
            let report: Value = serde_json::from_str(&line.unwrap()).unwrap();
            self.reports.insert(report["rank"].as_u64().unwrap(), report);
        }
    }

    pub fn number(&self, rank: u64, name: &str) -> u64 {
        self.reports[&rank][name].as_u64().unwrap()
    }

    #[track_caller]
    pub fn go_on(&mut self, rounds: u64) {
        let goal = self.number(0, "round") + rounds;
        self.until("it had gone on", |soak| soak.number(0, "round") >= goal);
    }

    /// The counters of rank 0's paths.
    pub fn paths(&self) -> impl Iterator<Item = &Value> {
        let peers = self.reports[&0]["stats"]["peers"].as_array().unwrap();
        peers.iter().flat_map(|peer| peer["paths"].as_array().unwrap())
    }

    /// A counter, summed over rank 0's paths on the rails whose names start with `rail`.
    pub fn count(&self, rail: &str, name: &str) -> u64 {
        let on_rail = self.paths().filter(|path| path["rail"].as_str().unwrap().starts_with(rail));
        on_rail.map(|path| path[name].as_u64().unwrap()).sum()
    }

    pub fn resends(&self) -> u64 {
        self.count("", "fast_resends") + self.count("", "timeout_resends")
    }

    pub fn crc_failures(&self) -> u64 {
        let rails = self.reports[&0]["stats"]["rails"].as_array().unwrap();
        rails.iter().map(|rail| rail["crc_failures"].as_u64().unwrap()).sum()
    }

    /// Waits until `rail` has carried another 4 MiB.
    #[track_caller]
    pub fn see_in_use(&mut self, rail: &str) {
        let goal = self.count(rail, "bytes_acked") + (4 << 20);
        self.until(&format!("{rail} was in use"), |soak| soak.count(rail, "bytes_acked") >= goal);
    }

    pub fn signal(&self, signal: &str, ranks: &[u64]) {
        let pids: Vec<_> = ranks.iter().map(|&rank| self.number(rank, "pid").to_string()).collect();
        output(Command::new("sh").args(["-c", &format!("kill -s {signal} {}", pids.join(" "))]));
    }

    fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    /// Waits for the job to end by itself, and returns what it logged.
    pub fn end(mut self) -> (ExitStatus, String) {
        self.lines.by_ref().for_each(drop);
        (self.launcher.wait().unwrap(), self.log())
    }

    pub fn stop(self) -> (ExitStatus, String) {
        File::create(self.folder.path().join("stop")).unwrap();
        self.end()
    }

    /// Stops a job that must succeed, and returns what it logged.
    #[track_caller]
    pub fn finish(self) -> String {
        let longest = self.reports[&0]["longest"].as_f64().unwrap();
        let (status, log) = self.stop();
        println!("the longest round took {longest:.3} s\n{log}");
        assert!(status.success());
        log
    }
}
