//! The ranks of `benches/soak`: rounds of mixed traffic, with every message and result checked.
//!
//! ```text
//! soak DURATION PAUSE SEED
//! ```
//!
//! All ranks derive a round's plan from the seed, so each knows what it must receive. They rest for `PAUSE` after each
//! round, and each prints its counters as a line of JSON about once a second.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use twinrail::{Any, Comm, op};

/// The longest message is about 2 to the power of this many words: 4 MiB.
const LONGEST: u32 = 19;
const TAGS: u32 = 3;

fn main() -> Result<()> {
    let [_, duration, pause, seed] = &std::env::args().collect::<Vec<_>>()[..] else {
        bail!("usage: soak DURATION PAUSE SEED");
    };
    let (duration, pause) = (humantime::parse_duration(duration)?, humantime::parse_duration(pause)?);
    let seed = seed.parse()?;
    twinrail::run(move |world| soak(world, duration, pause, seed))
}

async fn soak(world: Comm, duration: Duration, pause: Duration, seed: u64) -> Result<()> {
    let (mut plans, mut tally) = (Rng::with_seed(seed), Tally::default());
    let (started, mut reported) = (Instant::now(), Instant::now());
    loop {
        let round = Instant::now();
        let comm = if plans.u8(..8) == 0 { world.duplicate().await? } else { world.clone() };
        let work = async {
            exchange(&comm, &mut plans, &mut tally).await?;
            collective(&comm, &mut plans).await
        };
        work.await.with_context(|| format!("rank {} in round {} of seed {seed}", world.rank(), tally.rounds))?;
        let done = world.all_reduce(u8::from(started.elapsed() >= duration), op::Max).await? == 1;
        tally.rounds += 1;
        tally.slowest = tally.slowest.max(round.elapsed());
        if done || reported.elapsed() >= Duration::from_secs(1) {
            tally.report(&world, started.elapsed(), done);
            reported = Instant::now();
        }
        if done {
            return Ok(());
        }
        world.sleep(pause).await?;
    }
}

/// One message of a round.
#[derive(Clone, Copy, Debug)]
struct Message {
    from: usize,
    to: usize,
    tag: u32,
    words: usize,
    contents: u64,
}

impl Message {
    fn draw(plans: &mut Rng, ranks: usize) -> Self {
        let (from, to, tag) = (plans.usize(..ranks), plans.usize(..ranks), plans.u32(..TAGS));
        Self { from, to, tag, words: length(plans, LONGEST), contents: plans.u64(..) }
    }

    fn words(&self) -> impl Iterator<Item = u64> + use<> {
        words(self.contents, self.words)
    }
}

/// Short lengths are the likeliest, and every order of magnitude occurs.
fn length(plans: &mut Rng, longest: u32) -> usize {
    let bits = plans.u32(..=longest).min(plans.u32(..=longest));
    plans.usize(..=1 << bits)
}

fn words(seed: u64, count: usize) -> impl Iterator<Item = u64> + use<> {
    (0..count as u64).map(move |index| (seed ^ index).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

/// Every rank sends its share of a burst of messages, and takes the others' in one of three ways.
async fn exchange(comm: &Comm, plans: &mut Rng, tally: &mut Tally) -> Result<()> {
    let plan: Vec<_> = (0..plans.usize(1..=64)).map(|_| Message::draw(plans, comm.size())).collect();
    let (synchronous, way) = (plans.u8(..4) == 0, plans.u8(..3));
    let send = |message: &Message| {
        let data: Vec<_> = message.words().collect();
        if synchronous {
            comm.send_synchronous(message.to, message.tag, data)
        } else {
            comm.send(message.to, message.tag, data)
        }
    };
    let sends: Vec<_> = plan.iter().filter(|message| message.from == comm.rank()).map(send).collect();

    let mut expected: Vec<_> = plan.into_iter().filter(|message| message.to == comm.rank()).collect();
    let mut received = Vec::new();
    match way {
        // Wildcards: each sender's messages must come in the order of sending.
        0 => {
            for _ in 0..expected.len() {
                received.push(comm.recv::<u64>(Any, Any).await?);
            }
            received.sort_by_key(|(_, status)| status.source);
            expected.sort_by_key(|message| message.from);
        }
        // One at a time and the highest tag first, so that messages wait and overtake.
        1 => {
            expected.sort_by_key(|message| TAGS - message.tag);
            for message in &expected {
                received.push(comm.recv::<u64>(message.from, message.tag).await?);
            }
        }
        // All posted at once, into buffers of ours.
        _ => {
            let post = |message: &Message| comm.recv_into(message.from, message.tag, vec![0_u64; message.words]);
            for request in expected.iter().map(post).collect::<Vec<_>>() {
                received.push(request.await?);
            }
        }
    }
    for (message, (data, status)) in expected.iter().zip(received) {
        let described = (status.source, status.tag, status.len) == (message.from, message.tag, 8 * message.words);
        ensure!(described && data.into_iter().eq(message.words()), "{status:?} does not hold {message:?}");
        tally.messages += 1;
        tally.bytes += status.len as u64;
    }
    for send in sends {
        send.await?;
    }
    Ok(())
}

/// One collective, checked against what every rank is known to have put in.
async fn collective(comm: &Comm, plans: &mut Rng) -> Result<()> {
    let (rank, ranks, seed, count) = (comm.rank(), comm.size(), plans.u64(..), length(plans, LONGEST - 2));
    let part = |from: usize, to: usize| words(seed.wrapping_add((from * ranks + to) as u64), count);
    let (name, got, expected): (_, Vec<u64>, Vec<u64>) = match plans.u8(..4) {
        0 => {
            let add = |sums: Vec<u64>, from| sums.iter().zip(part(from, 0)).map(|(a, b)| a.wrapping_add(b)).collect();
            let sums = comm.all_reduce(part(rank, 0).collect::<Vec<_>>(), op::Sum).await?;
            ("all_reduce", sums, (0..ranks).fold(vec![0; count], add))
        }
        1 => {
            let root = plans.usize(..ranks);
            ("broadcast", comm.broadcast(root, part(rank, 0).collect::<Vec<_>>()).await?, part(root, 0).collect())
        }
        2 => {
            let got = comm.all_to_all((0..ranks).flat_map(|to| part(rank, to)).collect::<Vec<_>>()).await?;
            ("all_to_all", got, (0..ranks).flat_map(|from| part(from, rank)).collect())
        }
        _ => {
            let got = comm.all_gather(part(rank, 0).collect::<Vec<_>>()).await?;
            ("all_gather", got, (0..ranks).flat_map(|from| part(from, 0)).collect())
        }
    };
    ensure!(got == expected, "{name} of {count} words gave a wrong result");
    Ok(())
}

#[derive(Default)]
struct Tally {
    rounds: u64,
    messages: u64,
    bytes: u64,
    slowest: Duration,
}

impl Tally {
    fn report(&self, world: &Comm, elapsed: Duration, done: bool) {
        let stats = world.stats();
        let line = serde_json::json!({
            "rank": world.rank(), "pid": std::process::id(), "seconds": elapsed.as_secs_f64(), "done": done,
            "rounds": self.rounds, "messages": self.messages, "bytes": self.bytes,
            "slowest": self.slowest.as_secs_f64(),
            "resends": stats.resends(), "crc_failures": stats.crc_failures(), "failovers": stats.failovers(),
        });
        println!("{line}");
    }
}
