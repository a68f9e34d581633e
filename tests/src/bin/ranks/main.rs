//! The rank programs that tests launch as real processes: `ranks PROGRAM [ARGUMENTS]`.

mod collectives;
mod heap;
mod hosts;
mod launching;
mod observing;
mod point_to_point;
mod scale;
mod settings;

use anyhow::{Context, Result};

/// A rank's `main`, which is given the arguments after its name.
type Program = fn(&[String]) -> Result<()>;

/// Each topic's module lists its programs by name.
const TOPICS: &[&[(&str, Program)]] = &[
    collectives::PROGRAMS,
    hosts::PROGRAMS,
    launching::PROGRAMS,
    observing::PROGRAMS,
    point_to_point::PROGRAMS,
    settings::PROGRAMS,
    scale::PROGRAMS,
];

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (name, arguments) = arguments.split_first().context("usage: ranks PROGRAM [ARGUMENTS]")?;
    let found = TOPICS.iter().copied().flatten().find(|(known, _)| known == name);
    let (_, program) = found.with_context(|| format!("there is no rank program `{name}`"))?;
    program(arguments)
}
