//! `twinrail completions`.

use std::process::ExitCode;

use clap::{Args, Command, CommandFactory};
use clap_complete::Shell;

/// Print a script that makes a shell complete this command
#[derive(Args)]
#[command(after_help = "Examples:
  twinrail completions bash > ~/.local/share/bash-completion/completions/twinrail
  twinrail completions zsh > ~/.zfunc/_twinrail
  twinrail completions fish > ~/.config/fish/completions/twinrail.fish")]
pub struct Options {
    /// The shell that will read the script
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn main(options: &Options) -> anyhow::Result<ExitCode> {
    // The generators would offer hidden subcommands too.
    let cli = crate::Cli::command();
    let visible = cli.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut offered = Command::new("twinrail").version(env!("CARGO_PKG_VERSION")).subcommands(visible);
    let mut script = Vec::new();
    clap_complete::generate(options.shell, &mut offered, "twinrail", &mut script);
    crate::answer(script)
}
