//! Checks that both the test binary and the rank programs run.

pub mod collectives;
pub mod point_to_point;
