//! The command line of `twinrail run`.

use std::ffi::OsString;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Command, ValueEnum, ValueHint};

/// Start a program as the ranks of a job, on this host or on several
///
/// Each rank gets TWINRAIL_RANK, TWINRAIL_SIZE and every TWINRAIL_* variable that is set here. Rank 0 reads standard
/// input, output arrives in whole lines, and signals are passed on. The first rank to fail ends the job and gives it
/// its exit code.
#[derive(Args, Debug)]
#[command(after_help = "Examples:
  twinrail run -n 4 -- ./solver input.dat
  twinrail run -n 10000 --tasks -- ./solver
  twinrail run -n 8 --hosts node0,node1 --label -- ./solver
  twinrail run --hostfile hosts.txt --ssh 'ssh -p 2222' -- ./solver")]
pub struct Options {
    /// The number of ranks; also -np [default: the hosts' slots, or this host's cores]
    #[arg(short = 'n', long, alias = "np", value_name = "N", allow_negative_numbers = true)]
    pub ranks: Option<NonZero<usize>>,

    /// Run the ranks as tasks in one process
    #[arg(long, conflicts_with_all = ["hosts", "hostfile", "label", "bind_to"])]
    pub tasks: bool,

    /// Let the other ranks carry on when one fails, and exit with 0 if they finish
    #[arg(long)]
    pub keep_going: bool,

    /// Record the job's message flows in FILE, for `twinrail trace` and Perfetto
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,

    /// Begin each line of output with its rank
    #[arg(short, long, aliases = ["tag-output", "prepend-rank"])]
    pub label: bool,

    /// Give the ranks this variable, on every host
    #[arg(short = 'x', long, value_name = "NAME[=VALUE]", value_hint = ValueHint::Other)]
    pub env: Vec<OsString>,

    /// What each rank is bound to
    #[arg(long, value_name = "WHAT", default_value = "none", ignore_case = true)]
    pub bind_to: Binding,

    /// How long the ranks have to end after SIGINT, SIGTERM or SIGHUP
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = grace, value_hint = ValueHint::Other)]
    pub grace: Duration,

    /// Deal the ranks to these hosts in turn; HOST:4 takes four at a time
    #[arg(short = 'H', long, alias = "host", value_name = "A,B", value_hint = ValueHint::Hostname, help_heading = HOSTS)]
    pub hosts: Vec<String>,

    /// Read the hosts from a file, with lines such as `node0`, `node0:4` or `node0 slots=4`
    #[arg(short = 'f', long, alias = "machinefile", value_name = "FILE", conflicts_with = "hosts", help_heading = HOSTS)]
    pub hostfile: Option<PathBuf>,

    /// How to reach another host; it is called as COMMAND HOST SHELL-COMMAND
    #[arg(long, value_name = "COMMAND", default_value = "ssh", value_hint = ValueHint::CommandString, help_heading = HOSTS)]
    pub ssh: String,

    /// Where this command is on the other hosts [default: the same path as here]
    #[arg(long, value_name = "PATH", help_heading = HOSTS)]
    pub remote_path: Option<PathBuf>,

    /// Accepted for scripts written for mpirun. More ranks than cores needs no flag, and nor does root.
    #[arg(long, alias = "allow-run-as-root", hide = true, action = clap::ArgAction::Count)]
    oversubscribe: u8,

    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM", value_hint = ValueHint::CommandWithArguments)]
    pub program: Vec<OsString>,
}

const HOSTS: &str = "Several hosts";

/// Which of its host's processors a rank may run on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, serde::Serialize, serde::Deserialize)]
pub enum Binding {
    /// The kernel places the ranks
    None,
    /// A core for each rank
    Core,
    /// An equal share of the cores for each rank, for ranks with threads
    Share,
}

fn grace(text: &str) -> Result<Duration, String> {
    const LONGEST: Duration = Duration::from_secs(86_400);
    let time = humantime::parse_duration(&text.to_lowercase()).ok().filter(|time| *time <= LONGEST);
    time.ok_or("expected a time with its unit, such as 500ms or 30s, of at most a day".into())
}

/// Gives a second dash to the long options of `run` that MPI's launchers write with one, as in `-np 4`.
pub fn respell(mut arguments: Vec<OsString>) -> Vec<OsString> {
    if arguments.get(1).is_none_or(|subcommand| subcommand != "run") {
        return arguments;
    }
    let run = Options::augment_args(Command::new("run"));
    let mut words = arguments[2..].iter_mut();
    // The first word that is neither an option nor an option's value begins the program, whose words are its own.
    while let Some(word) = words.next()
        && let Some(text) = word.to_str().filter(|text| text.starts_with('-') && *text != "--")
    {
        let name = text.trim_start_matches('-');
        let (name, has_value) = name.split_once('=').map_or((name, false), |(name, _)| (name, true));
        let long = run.get_arguments().find(|option| {
            option.get_long() == Some(name) || option.get_all_aliases().is_some_and(|names| names.contains(&name))
        });
        let short = || run.get_arguments().find(|option| name.parse().is_ok_and(|c| option.get_short() == Some(c)));
        let value_follows = !has_value && long.or_else(short).is_some_and(|option| option.get_action().takes_values());
        if long.is_some() && !text.starts_with("--") {
            *word = format!("-{text}").into();
        }
        if value_follows {
            words.next();
        }
    }
    arguments
}

#[cfg(test)]
pub(super) mod tests {
    use clap::{CommandFactory, Parser};

    use super::*;
    use crate::{Cli, Command};

    pub fn parse(line: &str) -> Result<Options, clap::Error> {
        let words = shlex::split(&format!("twinrail run {line}")).unwrap().into_iter().map(OsString::from);
        match Cli::try_parse_from(respell(words.collect()))?.command {
            Command::Run(options) => Ok(options),
            _ => unreachable!(),
        }
    }

    #[test]
    fn the_command_line_is_well_formed() {
        Cli::command().debug_assert();
    }

    #[test]
    fn options_read_as_mpi_users_write_them() {
        for line in ["-n 4", "-n4", "-np 4", "--np 4", "-np=4", "--allow-run-as-root --oversubscribe -np 4"] {
            assert_eq!(parse(&format!("{line} a.out")).unwrap().ranks, NonZero::new(4), "{line}");
        }
        let options = parse("-x A=1 -machinefile -f -bind-to CORE -prepend-rank -np 2 a.out");
        assert!(options.is_err(), "an option is not a file name");
        let options = parse("-x A=1 -machinefile nodes -bind-to CORE -prepend-rank -np 2 a.out").unwrap();
        assert_eq!((options.hostfile, options.bind_to, options.label), (Some("nodes".into()), Binding::Core, true));
    }

    #[test]
    fn the_programs_words_are_left_alone() {
        for line in ["-np 2 a.out -np 3 -- --label", "-np 2 -- a.out -np 3 -- --label"] {
            let options = parse(line).unwrap();
            assert_eq!(options.program, ["a.out", "-np", "3", "--", "--label"]);
            assert!(!options.label);
        }
    }

    #[test]
    fn senseless_options_are_refused() {
        for line in ["-n 0 a", "-n -1 a", "-n four a", "-n 2", "--tasks --hosts a,b a", "--grace 5 a", "--lable a"] {
            assert!(parse(line).is_err(), "{line}");
        }
    }
}
