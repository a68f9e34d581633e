//! Two ranks do a little of everything, and rank 0 prints what it could see of their settings, as `NAME VALUE` lines.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Wake, Waker};
use std::time::Duration;
use std::{fs, thread};

use anyhow::Result;
use futures::FutureExt;
use twinrail::Comm;

use crate::{Program, heap};

pub const PROGRAMS: &[(&str, Program)] =
    &[("effects", |_| twinrail::run(effects)), ("polling", |_| twinrail::run(polling))];

async fn effects(world: Comm) -> Result<()> {
    let trade = async |other: usize, rounds: usize, len: usize| {
        let (mut outgoing, mut incoming) = (vec![1_u8; len], vec![0; len]);
        for _ in 0..rounds {
            let send = world.send(other, 0, &outgoing);
            world.recv_into(other, 0, &mut incoming).await?;
            send.await?;
            std::mem::swap(&mut outgoing, &mut incoming);
        }
        anyhow::Ok(())
    };
    trade(1 - world.rank(), 4, 4 << 20).await?;
    let stats = world.stats();
    // With itself, so that the count does not depend on how often it must sleep.
    trade(world.rank(), 100, 4096).await?;
    let (traded, usage) = heap::measure(|| trade(world.rank(), 100, 4096)).await;
    traded?;

    if world.rank() == 0 {
        println!("rail {}", stats.rails[0].name);
        println!("bytes_through_rail {}", stats.rails[0].bytes_sent);
        println!("peak_in_flight {}", stats.paths().map(|path| path.peak_in_flight).sum::<usize>());
        println!("allocations {}", usage.allocations);
        let files = fs::read_dir("/proc/self/fd")?.filter_map(|file| fs::read_link(file.ok()?.path()).ok());
        println!("io_uring {}", files.into_iter().any(|file| file.ends_with("anon_inode:[io_uring]")));
    }
    Ok(world.barrier().await?)
}

/// Says whether a receive for which nothing has come asks to be polled again, on each of a few polls.
async fn polling(world: Comm) -> Result<()> {
    struct Flag(AtomicBool);
    impl Wake for Flag {
        fn wake(self: Arc<Self>) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let mut receive = world.recv::<u8>(1 - world.rank(), 1);
    let polled_again = |_| {
        // Long enough for the runtime to forget that other threads wanted this core.
        thread::sleep(Duration::from_millis(150));
        let flag = Arc::new(Flag(AtomicBool::new(false)));
        assert!(receive.poll_unpin(&mut Context::from_waker(&Waker::from(flag.clone()))).is_pending());
        flag.0.load(Ordering::Relaxed)
    };
    if world.rank() == 0 {
        println!("keeps_polling {}", (0..3).all(polled_again));
    }
    Ok(world.barrier().await?)
}
