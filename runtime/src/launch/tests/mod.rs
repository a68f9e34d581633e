mod coordinator;
mod detect;
mod meeting;
mod pmi;

use std::time::Duration;

use super::{Environment, LaunchError, Launcher};

const KEY: &str = "TWINRAIL_JOB_KEY=0123456789abcdef";
/// Longer than any test takes.
const PATIENT: Duration = Duration::from_secs(60);

/// What a process makes of these `NAME=VALUE` words.
fn detect_in(variables: &str) -> Result<Option<Launcher>, LaunchError> {
    let value = |name: &str| variables.split(' ').find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
    Environment(&|name| value(name).map(Into::into)).launcher()
}

#[track_caller]
fn assert_error<T>(outcome: Result<T, LaunchError>, part: &str) {
    let message = outcome.err().expect("an error").to_string();
    assert!(message.contains(part), "{message}");
}
