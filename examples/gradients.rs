//! Data-parallel training: each bucket of the gradient is all-reduced while the next one is being computed.
//!
//! ```text
//! cargo run --release --example gradients -- [WEIGHTS] [BUCKET]
//! ```
//!
//! Each rank has its own sample, and the loss is the squared distance to it. So training must end at the samples' mean.

use std::num::NonZero;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Parser;
use futures::future::try_join_all;
use twinrail::{Buffer, Comm, op};

/// Trains a model on every rank's sample, and checks where it ends.
#[derive(Clone, Copy, Parser)]
struct Model {
    /// Weights in the model.
    #[arg(default_value_t = 4_000_000)]
    weights: usize,
    /// Weights in one all-reduce.
    #[arg(default_value = "250000")]
    bucket: NonZero<usize>,
}

const STEPS: usize = 20;
const LEARNING_RATE: f32 = 0.5;

fn main() -> Result<()> {
    let model = Model::parse();
    twinrail::run(move |world| train(world, model))
}

async fn train(world: Comm, model: Model) -> Result<()> {
    let (rank, size, bucket) = (world.rank(), world.size(), model.bucket.get());
    let mut weights = vec![0.0f32; model.weights];
    let mut gradient = Buffer::<f32>::zeroed(model.weights);

    let started = Instant::now();
    for _ in 0..STEPS {
        // The buckets are owned pieces of one allocation. Each all-reduce advances without being polled.
        let mut sums = Vec::new();
        for (mut slopes, first) in gradient.into_chunks(bucket).into_iter().zip((0..).step_by(bucket)) {
            for (slope, index) in slopes.iter_mut().zip(first..) {
                *slope = weights[index] - sample(rank, index);
            }
            sums.push(world.all_reduce(slopes, op::Sum));
        }
        gradient = Buffer::concat(try_join_all(sums).await?);
        for (weight, slope) in weights.iter_mut().zip(&gradient) {
            *weight -= LEARNING_RATE * slope / size as f32;
        }
    }
    let elapsed = started.elapsed();

    for (index, weight) in weights.iter().enumerate() {
        let mean = (0..size).map(|rank| sample(rank, index)).sum::<f32>() / size as f32;
        ensure!((weight - mean).abs() < 1e-4, "weight {index} is {weight} on rank {rank}, not {mean}");
    }
    if rank == 0 {
        println!("{size} ranks trained {} weights to the samples' mean in {elapsed:.1?}", model.weights);
    }
    Ok(())
}

fn sample(rank: usize, index: usize) -> f32 {
    ((index + 37 * rank) % 101) as f32 / 101.0
}
