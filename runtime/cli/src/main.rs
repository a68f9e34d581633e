//! The `twinrail` command.

fn main() {}
