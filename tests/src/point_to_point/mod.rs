//! Rank programs that check point-to-point messaging. Each runs unchanged on tasks, the simulator and processes.

mod bad_input;
mod buffers;
mod cancel;
mod matching;
mod modes;
mod probes;
mod scenarios;
mod sizes;
mod values;

use std::fmt::Debug;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use futures::future::BoxFuture;
use twinrail::{Comm, Error};

/// A program that fails or panics if a rank sees something wrong.
pub struct Case {
    /// The name of its function.
    pub name: &'static str,
    /// The size of its world.
    pub ranks: usize,
    /// What each rank runs.
    pub program: fn(Comm) -> BoxFuture<'static, Result<()>>,
}

/// Lists a module's cases, each with its number of ranks.
macro_rules! cases {
    ($($name:ident: $ranks:literal,)+) => {
        pub(super) const CASES: &[super::Case] =
            &[$(super::Case { name: stringify!($name), ranks: $ranks, program: |world| Box::pin($name(world)) }),+];
    };
}
use cases;

/// Every case.
pub fn all() -> impl Iterator<Item = &'static Case> {
    let topics = [
        matching::CASES,
        sizes::CASES,
        bad_input::CASES,
        modes::CASES,
        cancel::CASES,
        probes::CASES,
        values::CASES,
        buffers::CASES,
        scenarios::CASES,
    ];
    topics.into_iter().flatten()
}

/// A length that is sent at once on every transport.
const SMALL: usize = 100;
/// A length that waits for its receive on every transport.
const LARGE: usize = 300_000;
/// Long enough for a message that is on its way to arrive.
const MOMENT: Duration = Duration::from_millis(10);
const SIGNAL: u32 = 999;

/// Up to 8 MiB that differ from those of nearby seeds.
pub fn pattern(seed: usize, len: usize) -> &'static [u8] {
    const SEEDS: usize = 100_003;
    static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let mut noise = vec![0; (8 << 20) + SEEDS];
        fastrand::Rng::with_seed(1).fill(&mut noise);
        noise
    });
    &NOISE[seed % SEEDS..][..len]
}

/// Returns once the other of two ranks has got here too. Whatever it sent before has then arrived or been announced.
async fn meet(world: &Comm) -> Result<()> {
    let other = 1 - world.rank();
    world.send_receive(other, SIGNAL, Vec::<u8>::new(), other, SIGNAL).await?;
    Ok(())
}

/// Checks that an operation failed with a message that holds all these phrases.
#[track_caller]
fn refused<T: Debug>(result: twinrail::Result<T>, phrases: &[&str]) -> Error {
    let error = result.expect_err("the operation should fail");
    let message = error.to_string();
    assert!(phrases.iter().all(|phrase| message.contains(phrase)), "`{message}` lacks one of {phrases:?}");
    error
}
