//! The `twinrail` command, with one module for each subcommand.

mod bench;
mod completions;
mod info;
pub mod run;
pub mod trace;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Launches, measures and inspects Twinrail jobs.
#[derive(Parser)]
#[command(name = "twinrail", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Options),
    Bench(bench::Options),
    Info(info::Options),
    Trace(trace::Options),
    Completions(completions::Options),
    /// Looks after one host's ranks for `twinrail run`.
    #[command(hide = true)]
    Agent,
}

/// Runs the command that this process's arguments name.
pub fn main() -> ExitCode {
    let outcome = match Cli::parse_from(run::respell(std::env::args_os().collect())).command {
        Command::Run(options) => run::main(options),
        Command::Bench(options) => bench::main(options),
        Command::Info(options) => info::main(&options),
        Command::Trace(options) => trace::main(&options),
        Command::Completions(options) => completions::main(&options),
        Command::Agent => run::agent::main(),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("twinrail: {error:#}");
        ExitCode::FAILURE
    })
}

/// Ends a subcommand by printing its answer. A reader that stops early, as `head` does, is not an error.
fn answer(text: impl AsRef<[u8]>) -> anyhow::Result<ExitCode> {
    match io::stdout().write_all(text.as_ref()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}
