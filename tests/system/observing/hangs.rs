use std::fs::{self, File};
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::*;
use crate::launching::eventually;

/// Processes whose two outputs go to one file, which is read while they run. They are killed when it is dropped.
struct Watched {
    children: Vec<std::process::Child>,
    directory: TempDir,
}

impl Watched {
    /// `commands` is given the path of a file that [`Watched::release`] creates.
    fn start(timeout: &str, commands: impl FnOnce(&str) -> Vec<Command>) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let log = File::options().create(true).append(true).open(directory.path().join("log")).unwrap();
        let start = |mut command: Command| {
            command.env("TWINRAIL_HANG_TIMEOUT", timeout).stdin(Stdio::null());
            command.stdout(log.try_clone().unwrap()).stderr(log.try_clone().unwrap()).spawn().unwrap()
        };
        let children = commands(directory.path().join("go").to_str().unwrap()).into_iter().map(start).collect();
        Self { children, directory }
    }

    fn text(&self) -> String {
        fs::read_to_string(self.directory.path().join("log")).unwrap()
    }

    #[track_caller]
    fn expect(&self, parts: &[&str]) {
        eventually(|| parts.iter().all(|part| self.text().contains(part)));
        assert_has(&self.text(), parts);
    }

    /// The process id that follows `word`, once a rank has printed it.
    fn pid(&self, word: &str) -> Pid {
        self.expect(&[word, "\n"]);
        Pid::from_raw(self.text().split(word).nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap())
            .unwrap()
    }

    /// Lets a lagging rank go on, and returns all that the job printed before it succeeded.
    fn release(mut self) -> String {
        File::create(self.directory.path().join("go")).unwrap();
        let succeeded = self.children.iter_mut().all(|child| child.wait().unwrap().success());
        assert!(succeeded, "{}", self.text());
        self.text()
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        self.children.iter_mut().for_each(|child| _ = child.kill().and_then(|()| child.wait()));
    }
}

#[test]
fn a_rank_that_stalls_before_a_collective_is_named_in_one_report_and_the_job_goes_on() {
    let (mut unlaunched, _port) = numbered(8, "lag 183");
    let launched = |options: String| Watched::start("1s", |go| vec![job(&options, &format!("lag 183 {go}"))]);
    let mut jobs = Vec::from(["-n 8".into(), "-n 8 --tasks".into(), format!("-n 8 {TWO_HOSTS}")].map(launched));
    jobs.push(Watched::start("1s", |go| {
        unlaunched.iter_mut().for_each(|command| _ = command.arg(go));
        unlaunched
    }));
    let call = format!("all_reduce at {}", line_of("world.all_reduce"));
    let lagging = format!("rank 7: lagging, busy or stalled outside Twinrail since {call}");
    for job in &jobs {
        job.expect(&[&lagging, &format!("{call} on ranks 0-6"), "from rank 7 of collective number 183"]);
    }
    std::thread::sleep(Duration::from_millis(1500));
    for job in jobs {
        let text = job.release();
        assert_eq!(text.matches(&lagging).count(), 1, "{text}");
    }
}

#[test]
fn sends_that_wait_for_each_other_complete_or_are_reported_as_a_cycle() {
    let cycle = ["a cycle, in which each waits for the next: rank 0 -> rank 1 -> rank 0", "send_receive"];
    let send = format!("send at {} on ranks 0-1", line_of("vec![0_u8; len]"));
    for options in ["-n 2".into(), "-n 2 --tasks".into(), format!("-n 2 {TWO_HOSTS}")] {
        let swap = |strict: &str, len: usize| {
            Watched::start("200ms", |_| {
                vec![job(&format!("{options} -x TWINRAIL_STRICT={strict}"), &format!("swap {len}"))]
            })
        };
        let stuck = [swap("off", 64 << 20), swap("on", 0), swap("on", 1), swap("on", 20_000), swap("on", 1 << 20)];
        assert_eq!(swap("off", 1).release().matches("received 1\n").count(), 2);
        stuck.iter().for_each(|job| job.expect(&[cycle[0], cycle[1], &send]));
    }
}

#[test]
fn a_wrong_tag_is_a_near_miss_even_once_its_sender_has_finished() {
    for options in ["-n 2", "-n 2 --tasks"] {
        Watched::start("200ms", |_| vec![job(options, "mistag")]).expect(&[
            "rank 0: finished; awaited by rank 1",
            "wants a message from rank 0 with tag 4, but one from rank 0 has tag 3",
        ]);
    }
}

#[test]
fn a_loop_that_only_polls_is_reported_once_and_one_that_also_communicates_is_not() {
    let start = |options, how| Watched::start("1s", |go| vec![job(options, &format!("poll {how} {go}"))]);
    let working = start("-n 2", "working");
    let stuck = [start("-n 2", "testing"), start("-n 2 --tasks", "testing"), start("-n 2", "probing")];
    let receive = format!("recv at {} on ranks 0-1", line_of("let mut never"));
    stuck.iter().for_each(|job| job.expect(&["rank 0 -> rank 1 -> rank 0", &receive]));
    std::thread::sleep(Duration::from_millis(1500));
    for text in stuck.map(Watched::release) {
        assert_eq!(text.matches("TWINRAIL_HANG_TIMEOUT").count(), 1, "{text}");
    }
    assert_eq!(working.release(), "");
}

#[test]
fn waiting_in_finalize_is_reported_too() {
    let job = Watched::start("200ms", |go| vec![job("-n 3", &format!("lag 201 {go}"))]);
    job.expect(&["ranks 0-1: finished", "rank 2: lagging"]);
    job.release();
}

#[test]
fn another_rank_reports_when_the_lowest_is_stopped() {
    let job = Watched::start("1s", |_| vec![job("-n 3", "mistag")]);
    kill_process(job.pid("finished"), Signal::STOP).unwrap();
    job.expect(&["rank 0: not answering (stopped, or cut off from the network); awaited by ranks 1-2"]);
}

#[test]
fn a_signal_to_the_launcher_or_to_one_rank_asks_for_a_report() {
    for (options, to_launcher) in [("-n 4", true), ("-n 4", false), ("-n 4 --tasks", true)] {
        let job = Watched::start("0s", |go| vec![job(options, &format!("lag 5 {go}"))]);
        let (rank, launcher) = (job.pid("stalled"), Pid::from_child(&job.children[0]));
        kill_process(if to_launcher { launcher } else { rank }, Signal::USR1).unwrap();
        job.expect(&["as SIGUSR1 asked", "rank 3: lagging"]);
        let text = job.release();
        assert_eq!(text.matches("SIGUSR1").count(), 1, "{text}");
    }
}
