//! A large simulation, in a process of its own so that its memory can be measured.

use anyhow::{Context, Result};
use futures::future::{ready, try_join_all};
use twinrail::{Comm, Job, block_on, op};

use crate::{Program, heap};

pub const PROGRAMS: &[(&str, Program)] = &[("simulated-halo", simulated_halo)];

/// `simulated-halo SIDE`: a square torus of ranks on `SIDE` hosts exchanges halos and all-reduces. Prints the most peers
/// of any rank, and the bytes of memory for each peer of each rank.
fn simulated_halo(arguments: &[String]) -> Result<()> {
    let side: usize = arguments.first().context("usage: simulated-halo SIDE")?.parse()?;
    let program = |world: Comm| async move {
        let (row, column) = (world.rank() / side, world.rank() % side);
        let steps = [(0, 1), (0, side - 1), (1, 0), (side - 1, 0)];
        let neighbours = steps.map(|(down, right)| (row + down) % side * side + (column + right) % side);
        let sends = neighbours.map(|to| world.send(to, 0, vec![world.rank(); 128]));
        for from in neighbours {
            assert_eq!(world.recv::<usize>(from, 0).await?.0, [from; 128]);
        }
        try_join_all(sends).await?;
        assert_eq!(world.all_reduce(world.rank() as u64, op::Sum).await?, (0..world.size() as u64).sum::<u64>());
        Ok::<_, twinrail::Error>(())
    };
    let job = Job::builder().ranks(side * side).seed(1).hosts(side);
    let (report, usage) = block_on(heap::measure(|| ready(job.run(program))));
    let peers: Vec<_> = report.stats.iter().map(|stats| stats.peers.len()).collect();
    report.into_result()?;
    let bytes = usage.peak / peers.iter().sum::<usize>();
    println!("[{}, {bytes}]", peers.iter().max().unwrap_or(&0));
    Ok(())
}
