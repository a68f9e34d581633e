//! The `twinrail` command.

fn main() -> std::process::ExitCode {
    twinrail_cli::main()
}
