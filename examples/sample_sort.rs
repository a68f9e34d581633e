//! A distributed sample sort: afterwards each rank's keys are in order, and below those of the next rank.
//!
//! ```text
//! cargo run --release --example sample_sort -- [KEYS]
//! ```

use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Parser;
use twinrail::{Comm, op};

/// Sorts random keys across the ranks, and checks the result.
#[derive(Parser)]
struct Arguments {
    /// The keys that each rank starts with.
    #[arg(default_value_t = 1_000_000)]
    keys: usize,
}

/// More samples make the ranks' shares more even.
const SAMPLES: usize = 64;

fn main() -> Result<()> {
    let Arguments { keys } = Arguments::parse();
    twinrail::run(move |world: Comm| async move {
        let mut random = fastrand::Rng::with_seed(world.rank() as u64);
        let unsorted: Vec<u64> = (0..keys).map(|_| random.u64(..)).collect();
        let before = world.all_reduce(fingerprint(&unsorted), op::Sum).await?;

        let started = Instant::now();
        let sorted = sort(&world, unsorted).await?;
        let elapsed = started.elapsed();

        let after = world.all_reduce(fingerprint(&sorted), op::Sum).await?;
        let largest_below = world.exclusive_scan(sorted.last().copied().unwrap_or(0), op::Max).await?;
        ensure!(before == after, "keys were lost or changed");
        ensure!(largest_below.iter().chain(&sorted).is_sorted(), "rank {}'s keys are out of order", world.rank());
        if world.rank() == 0 {
            println!("{} ranks sorted {} keys in {elapsed:.1?}", world.size(), after[0]);
        }
        Ok(())
    })
}

async fn sort(world: &Comm, mut keys: Vec<u64>) -> Result<Vec<u64>> {
    keys.sort_unstable();

    // Every rank picks the same splitters from the same samples.
    let samples: Vec<u64> =
        (0..SAMPLES).filter_map(|sample| keys.get(sample * keys.len() / SAMPLES)).copied().collect();
    let mut samples = world.all_gather_varying(samples).await?.concat();
    samples.sort_unstable();
    let mut parts = vec![Vec::new(); world.size()];
    for rank in (1..world.size()).rev() {
        if let Some(splitter) = samples.get(rank * samples.len() / world.size()) {
            parts[rank] = keys.split_off(keys.partition_point(|key| key < splitter));
        }
    }
    parts[0] = keys;

    // The parts arrive sorted, and the stable sort merges such runs.
    let mut keys = world.all_to_all_varying(parts).await?.concat();
    keys.sort();
    Ok(keys)
}

/// The number of keys and their sum, which no reordering changes.
fn fingerprint(keys: &[u64]) -> [u64; 2] {
    [keys.len() as u64, keys.iter().fold(0, |sum, key| key.wrapping_add(sum))]
}
