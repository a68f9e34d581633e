//! The media that move Twinrail's packets, and the memory that they move.
//!
//! Every medium implements [`Medium`] and knows nothing of what its packets mean. This crate makes the system calls and
//! holds the `unsafe` that they need.

mod directory;
pub mod in_process;
pub mod interfaces;
mod medium;
pub mod memory;
#[cfg(target_os = "linux")]
pub mod shared_memory;
pub mod simulated;
pub mod udp;

pub use directory::Directory;
pub use medium::{Address, Arrival, Batch, Channel, Kind, Medium, Profile, Sweep};
