//! Operations in which all ranks of a communicator take part. They are methods of [`Comm`](crate::Comm).
//!
//! Every rank must call the same collectives in the same order. Any number may be in flight. Each starts by comparing
//! the ranks' calls, so none finishes before all ranks have made it, and ranks that disagree all get an error.
//!
//! Each file here holds one operation: its typed methods, which are thin, and its algorithm, which works on bytes.
//! `engine` holds what the algorithms share.

mod all_gather;
mod all_reduce;
mod all_to_all;
mod barrier;
mod broadcast;
pub(crate) mod engine;
mod gather;
mod operand;
mod parts;
mod quiesce;
mod reduce;
mod reduce_scatter;
mod scan;
mod scatter;

pub(crate) use all_gather::collect;
pub use operand::Operand;
pub use parts::Parts;
pub use quiesce::Quiet;
