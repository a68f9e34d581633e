//! Ways in which programs have come to grief with other libraries.

use std::mem;
use std::time::Duration;

use anyhow::Result;
use futures::FutureExt;
use twinrail::{Comm, Layout};

use super::{cases, meet, pattern};

cases! {
    forgotten_requests_leave_borrowed_memory_alone: 2,
    receives_race_a_timer: 2,
}

/// The memory is used again instead of freed, so that a late read or write shows.
async fn forgotten_requests_leave_borrowed_memory_alone(world: Comm) -> Result<()> {
    const LEN: usize = 1 << 20;
    let layout = Layout::strided(0, LEN / 8, 8, 8)?;
    if world.rank() == 0 {
        let mut memory = pattern(0, LEN).to_vec();
        poll_and_forget(world.send(1, 0, &memory[..]));
        poll_and_forget(world.send(1, 0, layout.of(&memory[..])?));
        memory.fill(0);
        meet(&world).await?;
        for _ in 0..2 {
            world.send_synchronous(1, 1, pattern(1, LEN)).await?;
        }
        return meet(&world).await;
    }
    let mut memory = vec![0u8; LEN];
    poll_and_forget(world.recv_into(0, 1, &mut memory[..]));
    poll_and_forget(world.recv_into(0, 1, layout.of(&mut memory[..])?));
    memory.fill(7);
    meet(&world).await?;
    for _ in 0..2 {
        assert!(world.recv::<u8>(0, 0).await?.0 == pattern(0, LEN));
    }
    meet(&world).await?;
    assert!(memory == vec![7; LEN]);
    Ok(())
}

fn poll_and_forget(mut request: impl Future + Unpin) {
    assert!((&mut request).now_or_never().is_none());
    mem::forget(request);
}

async fn receives_race_a_timer(world: Comm) -> Result<()> {
    const MESSAGES: usize = 100_000;
    let message = |number: usize| {
        let len = if number % 500 == 499 { 512 << (number / 500 % 12) } else { 8 + number % 64 };
        pattern(number, len)
    };
    if world.rank() == 0 {
        for number in 0..MESSAGES {
            if number % 1000 == 0 {
                world.sleep(Duration::from_micros(200)).await?;
            }
            world.send(1, 0, message(number)).await?;
        }
        return Ok(());
    }
    let (mut received, mut interrupted, mut random) = (0, 0, fastrand::Rng::with_seed(2));
    while received < MESSAGES {
        // A timer of zero is due at once, and so drops receives that have completed too.
        let patience = Duration::from_micros(random.u64(..30));
        tokio::select! {
            biased;
            slept = world.sleep(patience) => {
                slept?;
                interrupted += 1;
            }
            result = world.recv::<u8>(0, 0) => {
                assert!(result?.0 == message(received), "message {received}");
                received += 1;
            }
        }
    }
    assert!(interrupted > 0);
    Ok(())
}
