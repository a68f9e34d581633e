//! Which ranks run where, and with what.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::net::IpAddr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, thread};

use anyhow::{Context, ensure};
use twinrail::launch::MAX_PROCESSES;
use twinrail::settings::{self, Loaded};

use super::Options;
use super::hosts::{self, Entry};
use super::wire::Assignment;

/// The most processes on one host. More than this is surely a slip, and one that could bring the host down.
const MAX_ON_HOST: usize = 4096;
const THIS_HOST: &str = "localhost";

pub struct Plan {
    /// The number of processes.
    pub size: usize,
    /// The hosts that have ranks. The first has rank 0.
    pub hosts: Vec<Host>,
    /// A process may fail without ending the job.
    pub keep_going: bool,
    /// Where the trace goes.
    pub trace: Option<PathBuf>,
}

pub struct Host {
    pub name: String,
    /// Starts the host's agent.
    pub command: Command,
    pub assignment: Assignment,
}

impl Plan {
    pub fn new(options: &Options) -> anyhow::Result<Self> {
        let entries = entries(options)?;
        let ranks = options.ranks.map_or_else(|| entries.iter().map(|entry| entry.slots).sum(), usize::from);
        let size = if options.tasks { 1 } else { ranks };
        ensure!(size > 0, "the hosts have no slots");
        ensure!(size <= MAX_PROCESSES, "a job has at most {MAX_PROCESSES} processes, not {size}; try --tasks");
        let variables = variables(options)?;
        // Mistaken settings are for the ranks to report: a program that never joins has no use for them.
        let settings = Loaded::from_variables(variables.clone()).ok().map(|loaded| loaded.settings);
        let keep_going = !options.tasks && settings.as_ref().map_or(options.keep_going, |it| it.keep_going);
        let trace = settings.map_or(options.trace.clone(), |it| it.trace);
        let common = Assignment {
            size,
            ranks: Vec::new(),
            tasks: options.tasks.then_some(ranks),
            program: options.program.clone(),
            directory: None,
            variables,
            traced: trace.is_some(),
            binding: options.bind_to,
        };
        let host = |(name, ranks): (&str, Vec<usize>)| {
            let count = ranks.len();
            ensure!(count <= MAX_ON_HOST, "a host runs at most {MAX_ON_HOST} processes, not {count}; try --tasks");
            let (command, directory) = if is_this_host(name) {
                (local_agent()?, None)
            } else {
                (remote_agent(name, options)?, Some(env::current_dir().context("the working directory")?.into()))
            };
            Ok(Host { name: name.into(), command, assignment: Assignment { ranks, directory, ..common.clone() } })
        };
        Ok(Self {
            size,
            keep_going,
            trace,
            hosts: deal(&entries, size)?.into_iter().map(host).collect::<anyhow::Result<_>>()?,
        })
    }
}

fn entries(options: &Options) -> anyhow::Result<Vec<Entry>> {
    if let Some(path) = &options.hostfile {
        let read = || hosts::parse_file(&fs::read_to_string(path)?);
        read().with_context(|| format!("host file {}", path.display()))
    } else if options.hosts.is_empty() {
        Ok(vec![Entry { name: THIS_HOST.into(), slots: thread::available_parallelism()?.get(), max_slots: None }])
    } else {
        hosts::parse_list(&options.hosts.join(",")).context("--hosts")
    }
}

/// Gives each entry in turn as many ranks as it has slots, round and round. Entries for one host are merged.
fn deal(entries: &[Entry], size: usize) -> anyhow::Result<Vec<(&str, Vec<usize>)>> {
    let mut hosts: Vec<(&str, Vec<usize>)> = Vec::new();
    let mut places = HashMap::new();
    let mut open: Vec<_> = entries.iter().map(|entry| (entry, entry.max_slots.unwrap_or(usize::MAX))).collect();
    let mut dealt = 0;
    while dealt < size {
        open.retain(|(entry, room)| entry.slots > 0 && *room > 0);
        ensure!(!open.is_empty(), "the hosts' slots and max_slots allow {dealt} ranks, not {size}");
        for (entry, room) in &mut open {
            let share = entry.slots.min(*room).min(size - dealt);
            if share > 0 {
                let identity = if is_this_host(&entry.name) { THIS_HOST.into() } else { entry.name.to_lowercase() };
                let place = *places.entry(identity).or_insert_with(|| {
                    hosts.push((&entry.name, Vec::new()));
                    hosts.len() - 1
                });
                hosts[place].1.extend(dealt..dealt + share);
                (dealt, *room) = (dealt + share, *room - share);
            }
        }
    }
    Ok(hosts)
}

fn is_this_host(name: &str) -> bool {
    let system = rustix::system::uname();
    let own = system.nodename().to_string_lossy();
    [THIS_HOST, &own, own.split('.').next().unwrap_or_default()].iter().any(|own| own.eq_ignore_ascii_case(name))
        || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

fn local_agent() -> anyhow::Result<Command> {
    let mut command = Command::new(env::current_exe().context("the path of this command")?);
    command.arg("agent");
    Ok(command)
}

fn remote_agent(host: &str, options: &Options) -> anyhow::Result<Command> {
    let words = shlex::split(&options.ssh).context("--ssh has an unclosed quote")?;
    let (ssh, arguments) = words.split_first().context("--ssh is empty")?;
    let path = options.remote_path.clone().map_or_else(env::current_exe, Ok).context("the path of this command")?;
    let agent = shlex::bytes::try_join([b"exec", path.as_os_str().as_bytes(), b"agent"])?;
    let mut command = Command::new(ssh);
    command.args(arguments).arg(host).arg(OsStr::from_bytes(&agent));
    Ok(command)
}

/// The variables that ranks get on every host. Of two with one name, the later counts.
fn variables(options: &Options) -> anyhow::Result<Vec<(OsString, OsString)>> {
    let mut variables: Vec<_> =
        env::vars_os().filter(|(name, _)| name.as_bytes().starts_with(settings::PREFIX.as_bytes())).collect();
    for word in &options.env {
        let mut parts = word.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
        let name = parts.next().filter(|name| !name.is_empty()).context("-x needs NAME or NAME=VALUE")?;
        let value = parts.next().map(OsString::from).or_else(|| env::var_os(name));
        variables.push((name.into(), value.with_context(|| format!("-x {}: it is not set", name.display()))?));
    }
    if options.keep_going {
        variables.push((settings::variable("keep_going").into(), "on".into()));
    }
    if let Some(file) = &options.trace {
        variables.push((settings::variable("trace").into(), std::path::absolute(file).context("--trace")?.into()));
    }
    Ok(variables)
}

#[cfg(test)]
mod tests {
    use super::super::options::tests::parse;
    use super::*;

    fn plan(line: &str) -> anyhow::Result<Plan> {
        Plan::new(&parse(line).unwrap())
    }

    fn placement(line: &str) -> String {
        let hosts = plan(&format!("{line} a.out")).unwrap().hosts.into_iter();
        hosts.map(|host| format!("{} {:?}", host.name, host.assignment.ranks)).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn ranks_are_dealt_in_turn() {
        assert_eq!(placement("-n 5 --hosts a,b"), "a [0, 2, 4] b [1, 3]");
        assert_eq!(placement("--hosts a:2,b:3"), "a [0, 1] b [2, 3, 4]");
        assert_eq!(placement("-n 7 --hosts a:2,b:3"), "a [0, 1, 5, 6] b [2, 3, 4]");
        assert_eq!(placement("-n 2 --hosts a:0,b:2,c"), "b [0, 1]");
        assert_eq!(placement("--hosts a,A,b -H a"), "a [0, 1, 3] b [2]");
        assert_eq!(placement("--hosts localhost,127.0.0.1"), "localhost [0, 1]");
        assert_eq!(placement("-n 4 --hosts 'a max_slots=1,b'"), "a [0] b [1, 2, 3]");
        assert_eq!(placement("-n 100000 --tasks"), "localhost [0]");
    }

    #[test]
    fn impossible_jobs_are_refused_before_anything_starts() {
        for (line, cause) in [
            ("-n 3 --hosts 'a max_slots=2'", "allow 2 ranks, not 3"),
            ("--hosts a:0", "no slots"),
            ("-n 5000", "at most 4096 processes"),
            ("-n 99999999999", "at most 1048576 processes"),
            ("--hostfile /no/such/file", "host file /no/such/file"),
            ("--hosts a --ssh '\"'", "unclosed quote"),
            ("-x NO_SUCH_VARIABLE", "it is not set"),
        ] {
            let error = format!("{:#}", plan(&format!("{line} a.out")).err().unwrap());
            assert!(error.contains(cause), "{line}: {error}");
        }
    }

    #[test]
    fn ssh_is_told_nothing_about_the_job() {
        let plan = plan("--hosts me@a --ssh 'ssh -i \"my key\"' --remote-path '/my bin/twinrail' -x K=secret a.out");
        let command = &plan.unwrap().hosts[0].command;
        assert_eq!(command.get_args().collect::<Vec<_>>(), ["-i", "my key", "me@a", "exec '/my bin/twinrail' agent"]);
    }
}
