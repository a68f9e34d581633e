//! Lists of structs travel round a ring of ranks, and no rank is told how long they are.
//!
//! ```text
//! cargo run --release --example ring
//! ```

use anyhow::{Result, ensure};
use bytemuck::{Pod, Zeroable};
use twinrail::Comm;

/// Any plain data can be an element.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
struct Particle {
    position: [f32; 3],
    hops: u32,
}

fn main() -> Result<()> {
    twinrail::run(circulate)
}

async fn circulate(world: Comm) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
    let mut particles = particles_of(rank, 0);
    for _ in 0..size {
        // Sending and receiving in one call cannot deadlock, however long the lists are.
        (particles, _) = world.send_receive(next, 0, particles, previous, 0).await?;
        particles.iter_mut().for_each(|particle| particle.hops += 1);
    }
    ensure!(particles == particles_of(rank, size as u32), "rank {rank} did not get its own particles back");
    println!("rank {rank}: {} particles came home after {size} hops", particles.len());
    Ok(())
}

/// Between 0 and 50,000 particles, depending on the rank.
fn particles_of(rank: usize, hops: u32) -> Vec<Particle> {
    let count = [50_000, 0, 1, 700][rank % 4];
    (0..count).map(|index| Particle { position: [rank as f32, index as f32, 0.5], hops }).collect()
}
