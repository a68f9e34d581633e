//! An async, actor-based message-passing runtime with MPI's semantics.
//!
//! Every message arrives intact, once and in matching order, or an operation returns an error that names the cause.
//!
//! ```
//! use twinrail::{Comm, Result};
//!
//! fn main() -> Result<()> {
//!     twinrail::run(|world: Comm| async move {
//!         let (rank, size) = (world.rank(), world.size());
//!         let incoming = world.recv::<f64>((rank + size - 1) % size, 0);
//!         world.send((rank + 1) % size, 0, vec![rank as f64; 1000]).await?;
//!         let (values, status) = incoming.await?;
//!         assert_eq!(values[0], status.source as f64);
//!         Ok(())
//!     })
//! }
//! ```
//!
//! [`run`], [`spawn`], [`init`] and [`Job`] start ranks, and each rank talks through a [`Comm`]. An operation is posted
//! when it is called and advances whether or not it is polled; awaiting it only waits.

mod addressing;
mod buffer;
pub mod collective;
mod comm;
mod driver;
mod error;
mod job;
#[doc(hidden)]
pub mod launch;
mod observe;
pub mod op;
mod point_to_point;
pub mod settings;
pub mod simulation;

pub use addressing::{Any, Destination, NoRank, Source, Status, Tag};
pub use buffer::{Buffer, Layout, RawBuffer, RecvBuffer, Returned, SendBuffer, View};
#[doc(no_inline)]
pub use bytes::Bytes;
pub use collective::Quiet;
pub use comm::{Cartesian, Comm, Grid};
pub use driver::{Request, block_on};
pub use error::{Error, Result};
pub use job::{Job, JobBuilder, Report, init, run, spawn};
pub use observe::trace;
pub use point_to_point::*;
pub use settings::Settings;
pub use twinrail_actors::{ErrorKind, Failure, stats};

#[cfg(doctest)]
#[doc = include_str!("../../docs/guide.md")]
struct Guide;
