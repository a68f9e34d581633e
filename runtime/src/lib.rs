//! Twinrail.

#[doc(hidden)]
pub mod launch;
mod observe;

pub use observe::trace;
