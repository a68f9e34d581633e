//! What a rank starts with.

use super::*;

#[test]
fn ranks_know_their_places() {
    let program = "echo $TWINRAIL_RANK/$TWINRAIL_SIZE $TWINRAIL_LOCAL_RANK/$TWINRAIL_LOCAL_SIZE";
    assert_eq!(Ended::of(script("-n 2", program).env("TWINRAIL_RANK", "9")).lines(), ["0/2 0/2", "1/2 1/2"]);
}

#[test]
fn tasks_share_one_process_that_ignores_outer_launchers() {
    let mut command = script("-n 500 --tasks", "echo $TWINRAIL_RANKS $TWINRAIL_LAUNCHER ${TWINRAIL_RANK-unset}");
    assert_eq!(Ended::of(command.env("TWINRAIL_RANK", "9")).lines(), ["500 none unset"]);
}

#[test]
fn a_long_temporary_directory_and_a_low_file_limit_are_no_obstacle() {
    let temporary = tempfile::Builder::new().prefix(&"x".repeat(120)).tempdir().unwrap();
    let mut command = Command::new("sh");
    command.args(["-c", "ulimit -Sn 40 && exec \"$0\" run -n 64 echo", TWINRAIL]).stdin(Stdio::null());
    assert_eq!(Ended::of(command.env("TMPDIR", temporary.path())).lines().len(), 64);
}

#[test]
fn the_c_library_beside_the_command_is_on_the_library_path() {
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let copy = directory.path().join("twinrail");
    std::fs::hard_link(TWINRAIL, &copy).unwrap();
    std::fs::write(directory.path().join("libmpi_abi.so"), "ours\n").unwrap();
    let program = r#"cat "${LD_LIBRARY_PATH%%:*}/libmpi_abi.so.1"; echo "${LD_LIBRARY_PATH#*:}""#;
    let mut command = Command::new(copy);
    command.args(["run", "-n", "1", "-x", "LD_LIBRARY_PATH=/mine", "sh", "-c", program]).stdin(Stdio::null());
    assert_eq!(Ended::of(&mut command).lines(), ["/mine", "ours"]);
}

#[cfg(target_os = "linux")]
#[test]
fn bound_ranks_get_a_processor_each() {
    let processors = |options: &str| {
        let ended = Ended::of(&mut script(options, "nproc; grep Cpus_allowed_list /proc/self/status"));
        let mut lines: Vec<String> = ended.lines().into_iter().map(Into::into).collect();
        lines.dedup();
        lines
    };
    let count: usize = processors("-n 1")[0].parse().unwrap();
    let bound = processors(&format!("-n {count} --bind-to core"));
    assert_eq!((&*bound[0], bound.len()), ("1", 1 + count), "{bound:?}");
    assert_eq!(processors("-n 1 --bind-to share"), processors("-n 1"));
}

#[test]
fn completions_offer_the_options_and_hide_the_agent() {
    for shell in ["bash", "zsh", "fish"] {
        let ended = Ended::of(Command::new(TWINRAIL).args(["completions", shell]));
        assert!(ended.code == Some(0) && ended.output.contains("keep-going") && !ended.output.contains("agent"));
    }
}

#[test]
fn a_reader_that_stops_early_is_not_an_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let ended = Command::new(TWINRAIL).args(["completions", "bash"]).stdout(writer).output().unwrap();
    assert!(ended.status.success() && ended.stderr.is_empty(), "{ended:?}");
}
