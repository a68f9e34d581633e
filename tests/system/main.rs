//! Whole-system tests, one module for each topic. They share one binary so that it is linked once.
//!
//! A test that needs real processes runs a program of `env!("CARGO_BIN_EXE_ranks")`.

mod bench;
mod collectives;
mod hosts;
mod launching;
mod matching_model;
mod observing;
mod point_to_point;
mod settings;
mod simulation;
