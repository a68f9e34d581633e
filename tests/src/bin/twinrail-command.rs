//! The `twinrail` command, built where tests can find it: `env!("CARGO_BIN_EXE_twinrail-command")`.

fn main() -> std::process::ExitCode {
    twinrail_cli::main()
}
