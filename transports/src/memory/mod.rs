//! Memory that the runtime owns while a message is in flight.

mod block;
mod data;
mod layout;
mod prefetch;

pub use block::Block;
pub use data::Data;
pub use layout::Layout;
pub use prefetch::{Access, prefetch};
