//! Timing a workload.

use std::time::{Duration, Instant};

use twinrail::{Comm, Result, op};

/// Something that all ranks do over and over.
pub(super) trait Workload: Send {
    /// Does it once.
    fn step(&mut self, world: &Comm) -> impl Future<Output = Result<()>> + Send;

    /// Forgets the times that were noted while warming up.
    fn warmed_up(&mut self) {}

    /// The value and its unit.
    fn figure(self, timing: Timing) -> String;
}

/// How a workload ran.
#[derive(Clone, Copy)]
pub(super) struct Timing {
    pub steps: u64,
    /// The mean seconds of one step, on the slowest rank.
    pub each: f64,
}

/// Warms a workload up, runs it for about `time`, and gives its figure.
pub(super) async fn measure(world: &Comm, mut workload: impl Workload, time: Duration) -> Result<String> {
    repeat(world, &mut workload, time.as_secs_f64() / 5.0).await?;
    workload.warmed_up();
    let timing = repeat(world, &mut workload, time.as_secs_f64()).await?;
    Ok(workload.figure(timing))
}

/// Takes steps in doubling batches, so that the ranks seldom stop to agree on whether the time is up.
async fn repeat(world: &Comm, workload: &mut impl Workload, seconds: f64) -> Result<Timing> {
    let (mut elapsed, mut steps, mut batch) = (0.0, 0, 1);
    while elapsed < seconds {
        world.barrier().await?;
        let start = Instant::now();
        for _ in 0..batch {
            workload.step(world).await?;
        }
        let slowest = world.all_reduce(start.elapsed().as_secs_f64(), op::Max).await?;
        elapsed += slowest;
        steps += batch;
        if slowest < seconds / 10.0 {
            batch *= 2;
        }
    }
    Ok(Timing { steps, each: elapsed / steps as f64 })
}
