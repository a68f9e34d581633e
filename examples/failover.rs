//! Watch a rail die and return in the middle of a stream of messages. It needs no root and no second NIC.
//!
//! ```text
//! cargo run --release --example failover
//! ```
//!
//! Two real ranks run on a simulated network with two rails. One rail goes silent for a while, as if its switch had
//! hung. Neither rank has a line of code about that.

use std::time::Duration;

use anyhow::{Result, ensure};
use twinrail::simulation::{Fault, now};
use twinrail::{Comm, Job};

const CUT: Duration = Duration::from_millis(300);
const REPAIR: Duration = Duration::from_millis(700);
const END: Duration = Duration::from_millis(2000);
const TICK: Duration = Duration::from_millis(100);
const BITS_PER_SECOND: u64 = 200_000_000;
/// The numbers in one message: 1 MiB.
const LEN: u64 = 1 << 17;

fn main() -> Result<()> {
    println!("Two rails of 25 MB/s each. rail0 is cut at {CUT:?} and repaired at {REPAIR:?}.\n");
    let job = Job::builder().ranks(2).seed(1).rails(2);
    let job = job.fault(Fault::rate(BITS_PER_SECOND)).fault(Fault::cut().rail(0).after(CUT).lasting(REPAIR - CUT));
    let report = job.run(|world: Comm| async move {
        match world.rank() {
            0 => futures::try_join!(send(&world), watch(&world)).map(|(sent, ())| sent),
            _ => receive(&world).await,
        }
    });

    let (lost, failovers) = (report.network.cut, report.stats[0].failovers());
    let messages = report.into_result()?;
    ensure!(messages[0] == messages[1], "{} messages were sent, but {} arrived", messages[0], messages[1]);
    ensure!(lost > 0 && failovers > 0, "the cut had no effect");
    println!("\nThe cut swallowed {lost} packets. All {} messages arrived intact, once and in order.", messages[1]);
    Ok(())
}

fn message(number: u64) -> Vec<u64> {
    (number * LEN..(number + 1) * LEN).collect()
}

/// Sends messages until the time is up, and then an empty one.
async fn send(world: &Comm) -> Result<u64> {
    let mut sent = 0;
    while now() < END {
        world.send(1, 0, message(sent)).await?;
        sent += 1;
    }
    world.send(1, 0, Vec::<u64>::new()).await?;
    Ok(sent)
}

async fn receive(world: &Comm) -> Result<u64> {
    let mut received = 0;
    loop {
        let (numbers, _) = world.recv::<u64>(0, 0).await?;
        if numbers.is_empty() {
            return Ok(received);
        }
        ensure!(numbers == message(received), "message {received} is wrong");
        received += 1;
    }
}

/// Draws what each rail has carried since the last tick, from the sender's own counters.
async fn watch(world: &Comm) -> Result<()> {
    println!("{:>7}  {:<32}rail1", "time", "rail0");
    let (mut acked, mut speeds) = ([0; 2], [0.0; 2]);
    while now() < END {
        world.sleep(TICK).await?;
        let mut line = format!("{:>5.1} s  ", now().as_secs_f64());
        for (rail, path) in world.stats().paths().enumerate() {
            speeds[rail] = (path.bytes_acked - acked[rail]) as f64 / 1e6 / TICK.as_secs_f64();
            acked[rail] = path.bytes_acked;
            let bar = "#".repeat((speeds[rail] / 2.0).round() as usize);
            line += &format!("{:>2.0} MB/s {:<24}", speeds[rail], bar + if path.healthy { "" } else { "down" });
        }
        println!("{}", line.trim_end());
    }
    ensure!(speeds.iter().all(|&speed| speed > 0.0), "a rail is still idle");
    Ok(())
}
