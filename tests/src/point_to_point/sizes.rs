//! Both sides of every length at which a message is handled differently.

use anyhow::Result;
use futures::future::try_join_all;
use twinrail::{Buffer, Comm, Layout, Settings};

use super::{cases, meet, pattern};

cases! {
    every_length_up_to_two_packets: 2,
    lengths_around_each_setting: 2,
    lengths_around_the_longest_datagram: 2,
    lengths_around_a_full_vfrag: 2,
    lengths_around_powers_of_two: 2,
    layouts_around_each_setting: 2,
}

fn around(limits: impl IntoIterator<Item = usize>) -> Vec<usize> {
    limits.into_iter().flat_map(|limit| limit - 1..=limit + 1).collect()
}

fn around_each_setting() -> Vec<usize> {
    let Settings { eager_limit, local_eager_limit, rendezvous_head, pack_threshold, .. } = Settings::default();
    around([eager_limit, eager_limit / 4, local_eager_limit, rendezvous_head, pack_threshold])
}

/// Passes a message of each length to receives that were posted first, and again to receives that come late.
async fn pass(world: Comm, lengths: Vec<usize>) -> Result<()> {
    if world.rank() == 0 {
        meet(&world).await?;
        for &len in &lengths {
            world.send(1, 0, pattern(len, len)).await?;
        }
        let sends: Vec<_> = lengths.iter().map(|&len| world.send(1, 1, pattern(len, len).to_vec())).collect();
        meet(&world).await?;
        try_join_all(sends).await?;
        return Ok(());
    }
    let early: Vec<_> = lengths.iter().map(|&len| world.recv_into(0, 0, Buffer::<u8>::zeroed(len + 1))).collect();
    meet(&world).await?;
    for (&len, receive) in lengths.iter().zip(early) {
        let (buffer, status) = receive.await?;
        assert!(status.len == len && buffer[..len] == *pattern(len, len) && buffer[len] == 0, "{len} bytes, early");
    }
    meet(&world).await?;
    for len in lengths {
        assert!(world.recv::<u8>(0, 1).await?.0 == pattern(len, len), "{len} bytes, late");
    }
    Ok(())
}

async fn every_length_up_to_two_packets(world: Comm) -> Result<()> {
    pass(world, (0..3000).collect()).await
}

async fn lengths_around_each_setting(world: Comm) -> Result<()> {
    pass(world, around_each_setting()).await
}

async fn lengths_around_the_longest_datagram(world: Comm) -> Result<()> {
    pass(world, (65_400..65_540).collect()).await
}

/// A vfrag is 64 fragments, each an MTU of 1500 less some headers, and the first bytes may have gone ahead.
async fn lengths_around_a_full_vfrag(world: Comm) -> Result<()> {
    let head = Settings::default().rendezvous_head;
    pass(world, around((1400..1460).map(|fragment| head + 64 * fragment))).await
}

async fn lengths_around_powers_of_two(world: Comm) -> Result<()> {
    pass(world, around((12..=22).map(|power| 1 << power))).await
}

async fn layouts_around_each_setting(world: Comm) -> Result<()> {
    for len in around_each_setting() {
        let (every_other, every_third) = (Layout::strided(0, len, 1, 2)?, Layout::strided(1, len, 1, 3)?);
        let memory = pattern(len, 2 * len);
        if world.rank() == 0 {
            world.send(1, 0, every_other.of(memory.to_vec())?).await?;
        } else {
            let (view, _) = world.recv_into(0, 0, every_third.of(vec![0u8; 3 * len])?).await?;
            let expected = memory.iter().step_by(2).flat_map(|&byte| [0, byte, 0]);
            assert!(view.into_inner().into_iter().eq(expected), "{len} bytes");
        }
    }
    Ok(())
}
