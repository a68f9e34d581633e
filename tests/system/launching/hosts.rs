//! Several hosts, with a stand-in for ssh. tests/launchers has the real one.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::*;

/// `twinrail run` with an ssh that first runs `login`, and then its command here, with a bare environment and in `/`.
pub fn remote(options: &str, login: &str) -> Command {
    let mut command = run(options);
    let ssh = format!(r#"sh -c '{login}; cd / && exec env -i PATH="$PATH" HOST="$1" sh -c "$2"' ssh"#);
    command.args(["--ssh", &ssh]);
    command
}

#[test]
fn arguments_variables_and_the_directory_arrive_intact() {
    let arguments = ["a b", "", "it's \"so\"", "$HOME `date` ; * \\", "-np", "two\nlines"];
    let mut command = remote("--hosts far -x PASSED -x SET=1=2 --trace out.json", ":");
    let program =
        r#"printf '<%s>' "$@" "$TWINRAIL_LOG" "$PASSED" "$SET" "${OTHER-unset}" "$TWINRAIL_TRACE" "$(pwd -P)""#;
    command.args(["sh", "-c", program, "sh"]).args(arguments).arg(OsStr::from_bytes(b"\xff"));
    let output = command.envs([("TWINRAIL_LOG", "a 'b'"), ("PASSED", "yes"), ("OTHER", "no")]).output().unwrap();
    let here = std::env::current_dir().unwrap().display().to_string();
    let rest = format!("><a 'b'><yes><1=2><unset><{here}/out.json><{here}>");
    let expected = [format!("<{}><", arguments.join("><")).as_bytes(), b"\xff", rest.as_bytes()].concat();
    assert_eq!(output.stdout.escape_ascii().to_string(), expected.escape_ascii().to_string());
}

#[test]
fn a_host_file_from_windows_places_the_ranks() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "\u{feff}# ours\r\nnode-a slots=2\r\n\r\nnode-b:1 # slow\r\n").unwrap();
    let mut command = remote("-np 4", ":");
    command.arg("-machinefile").arg(file.path()).args(["sh", "-c", "echo $TWINRAIL_RANK $HOST $TWINRAIL_LOCAL_RANK"]);
    assert_eq!(Ended::of(&mut command).lines(), ["0 node-a 0", "1 node-a 1", "2 node-b 0", "3 node-a 2"]);
}

#[test]
fn a_talkative_login_script_does_no_harm() {
    let ended = Ended::of(remote("--hosts far", "printf Welcome").args(["echo", "hello"]));
    assert_eq!((ended.lines(), &*ended.errors), (vec!["hello"], "far: Welcome\n"));
}

#[test]
fn a_host_that_cannot_be_used_is_named_and_ends_the_job() {
    let on = |options, login| Ended::of(remote(options, login).args(["sleep", "600"]));
    let ended = on("--hosts near,far", "[ $1 = near ] || { echo no route >&2; exit 255; }");
    ended.assert_failed(1, "far: no route\ntwinrail: rank 1 on far could not be started: `sh` exited with code 255");
    on("--hosts far --remote-path /no/twinrail", ":").assert_failed(1, "/no/twinrail");
    on("--hosts far", "echo twinrail agent 0.0.0").assert_failed(1, "its twinrail is version 0.0.0");
    Ended::of(&mut run("--hosts far --ssh no-such-ssh true")).assert_failed(1, "cannot run `no-such-ssh`");
}

#[test]
fn a_host_that_never_answers_does_not_outlast_a_failure() {
    let ended = Ended::of(remote("--hosts near,far", "[ $1 = near ] || exec sleep 600").arg("false"));
    ended.assert_failed(1, "rank 0 on near exited with code 1");
}

#[test]
fn a_lost_host_ends_the_job() {
    let program = "[ $HOST = near ] || kill -KILL $PPID; exec sleep 600";
    let temporary = tempfile::tempdir().unwrap();
    let ssh = format!(r#"sh -c 'exec env TMPDIR={} HOST="$1" sh -c "$2"' ssh"#, temporary.path().display());
    let ended = Ended::of(run("--hosts near,far").args(["--ssh", &ssh, "sh", "-c", program]));
    ended.assert_failed(1, "rank 1 on far was lost");
}
