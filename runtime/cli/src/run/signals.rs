//! The signals that are passed on to the ranks.

use std::io;

use futures::stream::{self, Stream, StreamExt};
use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2};
use tokio::signal::unix::{SignalKind, signal};

/// Signals that ask the job to end.
pub const ENDING: [i32; 3] = [SIGINT, SIGTERM, SIGHUP];
/// Every signal that is passed on. A terminal sends some to its whole process group, and agents and ssh ignore them
/// all, so that they reach the ranks by one route only.
pub const RELAYED: [i32; 7] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP];

/// Catches these signals from now on.
pub fn catch(numbers: &[i32]) -> io::Result<impl Stream<Item = i32> + Unpin + use<>> {
    let streams = numbers.iter().map(|&number| {
        let mut caught = signal(SignalKind::from_raw(number))?;
        Ok(stream::poll_fn(move |context| caught.poll_recv(context)).map(move |()| number))
    });
    streams.collect::<io::Result<Vec<_>>>().map(stream::select_all)
}

/// Makes this process ignore a signal, and says whether it already did. It is async-signal-safe.
pub fn ignore(number: i32) -> bool {
    // SAFETY: No handler is installed.
    unsafe { libc::signal(number, libc::SIG_IGN) == libc::SIG_IGN }
}

/// Gives a signal its default effect. It is async-signal-safe.
pub fn reset(number: i32) {
    // SAFETY: No handler is installed.
    unsafe { libc::signal(number, libc::SIG_DFL) };
}
