//! Collectives between processes, and the memory that they take.

use anyhow::{Context, Result, ensure};
use twinrail::{Comm, op};
use twinrail_tests::collectives::check_all;

use crate::Program;
use crate::heap::measure;

pub const PROGRAMS: &[(&str, Program)] = &[
    ("collectives", |_| twinrail::run(|world| async move { Ok(check_all(&world, 1, &[0, 3, 900, 60_000]).await?) })),
    ("barriers", |_| twinrail::run(barriers)),
    ("all-reduce-memory", |_| twinrail::run(all_reduce_memory)),
    ("communicator-churn", |_| on_one_thread(communicator_churn())),
    ("many-tasks", |_| on_one_thread(many_tasks())),
    ("long-broadcast", long_broadcast),
];

fn on_one_thread(work: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}

async fn barriers(world: Comm) -> Result<()> {
    for _ in 0..1000 {
        world.barrier().await?;
    }
    Ok(())
}

async fn all_reduce_memory(world: Comm) -> Result<()> {
    const SMALL_CALLS: usize = 1000;
    let mut small = world.all_reduce(vec![0.0], op::Sum).await?;
    let (result, usage) = measure(|| async {
        for _ in 0..SMALL_CALLS {
            small = world.all_reduce(small, op::Sum).await?;
        }
        anyhow::Ok(())
    })
    .await;
    result?;
    ensure!(usage.allocations <= 6 * SMALL_CALLS, "{SMALL_CALLS} small all-reduces: {usage:?}");

    for (len, commutative) in [(2 << 20, true), (32 << 20, true), (32 << 20, false)] {
        let data = vec![1u8; len];
        let operator =
            if commutative { op::Untyped::of::<u8>(op::Sum) } else { op::Untyped::of(op::ordered(u8::wrapping_add)) };
        let (total, usage) = measure(|| world.all_reduce(data, operator)).await;
        ensure!(total? == vec![world.size() as u8; len]);
        ensure!(usage.peak <= len / 4, "an all-reduce of {len} bytes: {usage:?}");
    }
    Ok(())
}

async fn communicator_churn() -> Result<()> {
    let churn = async |world: &Comm, rounds: usize| {
        for round in 0..rounds {
            let comm = world.duplicate().await?;
            if let Some(alone) = comm.split_by_color_with_key((round % 2 == world.rank()).then_some(0), 0).await? {
                alone.barrier().await?;
            }
        }
        world.barrier().await
    };
    let program = move |world: Comm| async move {
        churn(&world, 100).await?;
        if world.rank() > 0 {
            return Ok(churn(&world, 50_000).await?);
        }
        let (result, usage) = measure(|| churn(&world, 50_000)).await;
        ensure!(usage.kept < 50_000, "100,000 communicators: {usage:?}");
        Ok(result?)
    };
    twinrail::spawn(2, program).await.map(drop)
}

/// Ten times the ranks must take about ten times the memory and the messages.
async fn many_tasks() -> Result<()> {
    let mut costs = Vec::new();
    for size in [1000, 10_000] {
        let program = move |world: Comm| async move {
            ensure!(world.all_reduce(world.rank(), op::Sum).await? == size * (size - 1) / 2);
            Ok(world.stats().peers.iter().map(|peer| peer.messages_received as usize).sum::<usize>())
        };
        let (messages, usage) = measure(|| twinrail::spawn(size, program)).await;
        costs.push((usage.peak, messages?.into_iter().sum::<usize>()));
    }
    let [(memory, messages), (more_memory, more_messages)] = costs[..] else { unreachable!() };
    ensure!(more_memory < (11 * memory).min(400_000_000) && more_messages < 11 * messages, "{costs:?}");
    Ok(())
}

/// `long-broadcast BYTES`
fn long_broadcast(arguments: &[String]) -> Result<()> {
    let len: usize = arguments.first().context("usage: long-broadcast BYTES")?.parse()?;
    twinrail::run(move |world: Comm| async move {
        // Its length is prime, so bytes that land a power of two away from their place show.
        let mut pattern = vec![0u8; 65_537];
        fastrand::Rng::with_seed(1).fill(&mut pattern);
        let mut data = vec![0u8; len];
        if world.rank() == 1 {
            data.chunks_mut(pattern.len()).for_each(|chunk| chunk.copy_from_slice(&pattern[..chunk.len()]));
        }
        let (data, usage) = measure(|| world.broadcast(1, data)).await;
        let data = data?;
        ensure!(data.len() == len && data.chunks(pattern.len()).all(|chunk| pattern.starts_with(chunk)));
        ensure!(usage.peak < len / 16, "a broadcast of {len} bytes: {usage:?}");
        Ok(())
    })
}
