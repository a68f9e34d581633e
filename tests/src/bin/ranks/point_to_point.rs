//! Point-to-point messaging between processes, and the memory and CPU time that it takes.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use futures::future::try_join_all;
use rustix::time::{ClockId, clock_gettime};
use twinrail::{Any, Buffer, Comm, Layout, SendArena};
use twinrail_tests::point_to_point::{all, pattern};

use crate::Program;
use crate::heap::measure;

pub const PROGRAMS: &[(&str, Program)] = &[
    ("point-to-point", case),
    ("steady-flow", |_| twinrail::run(steady_flow)),
    ("flooded-sleeper", |arguments| with_number(arguments, flooded_sleeper)),
    ("long-send", |arguments| with_number(arguments, long_send)),
    ("idle-receives", |_| idle_receives()),
];

/// `point-to-point CASE`
fn case(arguments: &[String]) -> Result<()> {
    twinrail::run(all().find(|case| arguments == [case.name]).context("there is no such case")?.program)
}

fn with_number<F: Future<Output = Result<()>> + 'static>(
    arguments: &[String],
    rank: fn(Comm, usize) -> F,
) -> Result<()> {
    let number = arguments.first().context("a number must follow the program's name")?.parse()?;
    twinrail::run(move |world| rank(world, number))
}

/// Once its queues have grown, no way of passing small messages allocates more than what it hands to the program.
async fn steady_flow(world: Comm) -> Result<()> {
    let (other, arena) = (1 - world.rank(), SendArena::new(1 << 20));
    let (mut row, mut grid, column) = ([0u64; 4], [0u64; 16], Layout::strided(1, 4, 1, 4)?);
    let (mut owned, mut incoming) = (Some((vec![0u64; 4], Buffer::<u64>::zeroed(4))), world.incoming::<u64>(other, 1));
    let mut persistent = Some((world.persistent_send(other, 0, &row[..]), world.persistent_recv(other, 0, &row[..])));

    allocates(&world, "slices", 0, async || {
        world.send_receive_into(other, 0, [1u64; 4], other, 0, &mut row).await?;
        Ok(())
    })
    .await?;
    allocates(&world, "owned buffers", 0, async || {
        let (vector, buffer) = owned.take().context("they came back")?;
        let (vector, (buffer, _)) =
            futures::try_join!(world.send(other, 0, vector), world.recv_into(other, 0, buffer))?;
        owned = vector.map(|vector| (vector, buffer));
        Ok(())
    })
    .await?;
    allocates(&world, "persistent requests", 0, async || {
        let (send, receive) = persistent.take().context("they came back")?;
        let (send, (receive, _)) = futures::try_join!(send.start(), receive.start())?;
        persistent = Some((send, receive));
        Ok(())
    })
    .await?;
    allocates(&world, "buffered bursts of columns", 0, async || {
        for _ in 0..10 {
            world.send_buffered(&arena, other, 0, column.of(&grid)?)?;
        }
        for _ in 0..10 {
            world.matched_probe(Any, Any).await?.recv_into(column.of(&mut grid)?).await?;
        }
        Ok(())
    })
    .await?;
    allocates(&world, "new vectors", 2, async || {
        world.send_receive(other, 0, [1u64; 4], other, 0).await?;
        world.send(other, 1, [1u64; 4]).await?;
        incoming.try_next().await?;
        Ok(())
    })
    .await
}

async fn allocates(world: &Comm, way: &str, each: usize, mut round: impl AsyncFnMut() -> Result<()>) -> Result<()> {
    const ROUNDS: usize = 2000;
    let mut rounds = async || {
        for _ in 0..ROUNDS {
            round().await?;
        }
        anyhow::Ok(())
    };
    rounds().await?;
    let (result, usage) = measure(|| rounds()).await;
    // Tasks share the counters. A queue may still grow now and then.
    let ranks_here = if world.stats().rails.iter().all(|rail| rail.name == "tasks") { 2 } else { 1 };
    ensure!(usage.allocations <= ranks_here * each * ROUNDS + ROUNDS / 50, "{ROUNDS} rounds of {way}: {usage:?}");
    result
}

/// `flooded-sleeper MESSAGES`: every other rank sends that many to rank 0, which sleeps until they are held up.
async fn flooded_sleeper(world: Comm, messages: usize) -> Result<()> {
    let message = |source: usize, number: usize| pattern(source * 1000 + number, 1024);
    if world.rank() != 0 {
        for number in 0..messages {
            world.send(0, 0, message(world.rank(), number)).await?;
        }
        ensure!(world.stats().peers[0].credit_stalls > 0, "rank {} never had to wait", world.rank());
        return Ok(());
    }
    message(0, 0);
    let (result, usage) = measure(|| async {
        let arrived = || Vec::from_iter(world.stats().peers.iter().map(|peer| peer.messages_received));
        let mut before = Vec::new();
        while before.iter().filter(|&&count| count > 500).count() < world.size() - 1 || before != arrived() {
            before = arrived();
            world.sleep(Duration::from_millis(100)).await?;
        }
        ensure!(before.iter().all(|&count| count < messages as u64), "a sender finished: {before:?}");

        let (mut counts, mut room) = (vec![0; world.size()], [0; 1024]);
        for _ in 0..messages * (world.size() - 1) {
            let (bytes, status) = world.recv_into(Any, 0, &mut room).await?;
            ensure!(bytes == message(status.source, counts[status.source]));
            counts[status.source] += 1;
        }
        Ok(())
    })
    .await;
    ensure!(usage.peak < world.settings().unexpected_budget, "{usage:?}");
    result
}

/// `long-send BYTES`: a buffer goes to rank 1 and comes back, and neither rank makes a second copy.
async fn long_send(world: Comm, len: usize) -> Result<()> {
    // Its length is prime, so bytes that land a power of two away from their place show.
    let period = pattern(0, 65_537);
    let (result, usage) = measure(|| async {
        let bytes: Buffer<u8> = if world.rank() == 0 {
            let mut bytes = Buffer::zeroed(len);
            bytes.chunks_mut(period.len()).for_each(|chunk| chunk.copy_from_slice(&period[..chunk.len()]));
            bytes = world.send(1, 0, bytes).await?;
            bytes.fill(0);
            world.recv_into(1, 0, bytes).await?.0
        } else {
            world.send(0, 0, Buffer::from(world.recv(0, 0).await?.0)).await?
        };
        ensure!(bytes.len() == len && bytes.chunks(period.len()).all(|chunk| period.starts_with(chunk)));
        Ok(())
    })
    .await;
    ensure!(usage.peak < len + len / 16, "{len} bytes: {usage:?}");
    result
}

/// 1,000 receives wait for five seconds beside a timer, on tokio's single-threaded runtime.
fn idle_receives() -> Result<()> {
    const TICK: Duration = Duration::from_millis(100);
    let cpu_time = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime));
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let world = twinrail::init().await?;
        let next = (world.rank() + 1) % world.size();
        world.barrier().await?;
        let receives = tokio::spawn(try_join_all((0..1000).map(|tag| world.recv::<u32>(Any, tag))));

        let (before, mut delays) = (cpu_time()?, Vec::new());
        for _ in 0..50 {
            let due = Instant::now() + TICK;
            tokio::time::sleep_until(due.into()).await;
            delays.push(due.elapsed());
        }
        let used = cpu_time()? - before;
        delays.sort();
        println!("CPU time {used:.1?}; the timer's median delay {:.1?}, longest {:.1?}", delays[25], delays[49]);
        ensure!(used < 50 * TICK / 50 && delays[25] < TICK / 10);

        try_join_all((0..1000).map(|tag| world.send(next, tag, [tag]))).await?;
        ensure!(receives.await??.into_iter().all(|(tags, status)| tags == [status.tag]));
        Ok(world.finalize().await?)
    })
}
