//! `libmpi_abi.so`: the MPI 5.0 standard ABI as a thin layer on Twinrail's public API.
//!
//! Modules follow the standard's chapters. Each defines its C functions in an `export!` block, whose argument types
//! (`arguments`, `handle`) check what can be checked and hold nearly all of the `unsafe`.
#![cfg(all(target_os = "linux", target_pointer_width = "64", target_endian = "little"))]

#[macro_use]
mod export;
#[macro_use]
mod error;

mod arguments;
mod attribute;
mod collective;
mod comm;
mod datatype;
mod environment;
mod group;
mod handle;
mod info;
mod op;
mod point_to_point;
mod request;
mod unsupported;
