/// A process could not join its job, or lost touch with it. The message says what to set or which ranks are missing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct LaunchError(pub(super) String);

/// Builds a [`LaunchError`] as `format!` builds a string.
macro_rules! launch_error {
    ($($message:tt)*) => { $crate::launch::LaunchError(format!($($message)*)) };
}
pub(super) use launch_error;
