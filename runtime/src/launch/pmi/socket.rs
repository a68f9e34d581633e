//! Keeping requests apart on the PMI socket.
//!
//! PMI expects each request to follow the answer to the last, and Slurm relies on it: of two requests that it finds in
//! one read, it drops the second. So a request that is made during a barrier waits until the barrier's has been read.

use std::time::Duration;

use tokio::net::UnixStream;

/// Returns once the launcher has read all that was written, or has hung up.
pub async fn until_read(socket: &UnixStream) {
    while has_unread(socket) {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

#[cfg(target_os = "linux")]
fn has_unread(socket: &UnixStream) -> bool {
    let (descriptor, mut bytes) = (std::os::fd::AsRawFd::as_raw_fd(socket), 0 as libc::c_int);
    // SAFETY: this request writes one `int`, which is `bytes`.
    unsafe { libc::ioctl(descriptor, libc::TIOCOUTQ, &raw mut bytes) == 0 && bytes > 0 }
}

/// Slurm runs only on Linux.
#[cfg(not(target_os = "linux"))]
fn has_unread(_: &UnixStream) -> bool {
    false
}
