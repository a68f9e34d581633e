//! Twinrail.

#[doc(hidden)]
pub mod launch;
