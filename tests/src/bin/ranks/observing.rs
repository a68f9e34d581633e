//! Programs that hang, or that are worth tracing.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use rustix::process::{Signal, getpid, kill_process};
use tracing::{Instrument, info_span};
use tracing_subscriber::prelude::*;
use twinrail::simulation::Fault;
use twinrail::{Comm, Job, op};

use crate::Program;

pub const PROGRAMS: &[(&str, Program)] = &[
    ("halo", halo),
    ("lag", lag),
    ("swap", swap),
    ("mistag", mistag),
    ("poll", poll),
    ("relay", relay),
    ("own-subscriber", own_subscriber),
];

/// `lag STEP FILE`: of 200 all-reduces, the last rank holds back the one with that number until the file exists.
fn lag(arguments: &[String]) -> Result<()> {
    let (stall, file) = (arguments[0].parse::<usize>()?, PathBuf::from(&arguments[1]));
    twinrail::run(move |world: Comm| async move {
        for step in 1..=201 {
            if step == stall && world.rank() == world.size() - 1 {
                println!("stalled {}", getpid().as_raw_nonzero());
                while !file.exists() {
                    // A process blocks its thread, as computing would. Tasks share theirs.
                    match std::env::var_os("TWINRAIL_RANK") {
                        Some(_) => std::thread::sleep(Duration::from_millis(5)),
                        None => tokio::time::sleep(Duration::from_millis(5)).await,
                    }
                }
            }
            if step <= 200 {
                world.all_reduce(vec![1_u64], op::Sum).await?;
            }
        }
        Ok(())
    })
}

/// `swap BYTES`: two ranks each await a send to the other before they receive.
fn swap(arguments: &[String]) -> Result<()> {
    let len = arguments[0].parse()?;
    twinrail::run(move |world: Comm| async move {
        world.send(1 - world.rank(), 0, vec![0_u8; len]).await?;
        println!("received {}", world.recv::<u8>(1 - world.rank(), 0).await?.0.len());
        Ok(())
    })
}

/// Rank 0 sends tag 3 to the others and finishes. They wait for tag 4.
fn mistag(_: &[String]) -> Result<()> {
    twinrail::run(|world: Comm| async move {
        if world.rank() > 0 {
            world.recv::<u8>(0, 4).await?;
        }
        for rank in 1..world.size() {
            world.send(rank, 3, vec![0_u8]).await?;
        }
        println!("finished {}", getpid().as_raw_nonzero());
        Ok(())
    })
}

/// `poll HOW FILE`: until the file exists, two ranks look for a message that neither sends.
fn poll(arguments: &[String]) -> Result<()> {
    let (how, file) = (arguments[0].clone(), PathBuf::from(&arguments[1]));
    twinrail::run(move |world: Comm| async move {
        let other = 1 - world.rank();
        let mut never = world.recv::<u8>(other, 5);
        let mut stop = false;
        while !stop {
            assert!(if how == "probing" { world.try_probe(other, 6)?.is_none() } else { !never.test() });
            world.sleep(Duration::from_millis(2)).await?;
            stop = file.exists();
            if how == "working" {
                stop = world.all_reduce(u8::from(stop), op::Max).await? == 1;
            }
        }
        Ok(())
    })
}

/// `relay [VICTIM]`: 20 rounds of a ring, whose last is large. The victim is killed after ten.
fn relay(arguments: &[String]) -> Result<()> {
    let victim = arguments.first().map(|rank| rank.parse::<usize>()).transpose()?;
    twinrail::run(move |world: Comm| async move {
        let (rank, size) = (world.rank(), world.size());
        for round in 0..20 {
            if round == 10 && victim == Some(rank) {
                kill_process(getpid(), Signal::KILL)?;
            }
            let payload = "a secret".repeat(if round == 19 { 50_000 } else { 1 });
            let span = info_span!("round", round, ?payload);
            let step = async {
                let incoming = world.recv::<u8>((rank + size - 1) % size, round);
                world.send((rank + 1) % size, round, payload.into_bytes()).await?;
                incoming.await
            };
            step.instrument(span).await?;
        }
        Ok(())
    })
}

/// Installs a subscriber after it has joined, and leaves a message unreceived, which is worth a warning.
fn own_subscriber(_: &[String]) -> Result<()> {
    twinrail::block_on(async {
        let world = twinrail::init().await?;
        let lines = tracing_subscriber::fmt::layer().with_ansi(false);
        tracing_subscriber::registry().with(lines).with(twinrail::trace::layer()).try_init()?;
        async { world.send(0, 0, vec![1_u8]).await }.instrument(info_span!("greeting")).await?;
        Ok(world.finalize().await?)
    })
}

/// A simulated halo exchange with a slow rank, some loss, and a rail that fails and returns.
fn halo(_: &[String]) -> Result<()> {
    let cut = Fault::cut().rail(1).after(Duration::from_millis(80)).lasting(Duration::from_millis(60));
    let job = Job::builder().ranks(8).seed(1).faults([Fault::rate(2_000_000_000), Fault::loss(0.002), cut]);
    let report = job.run(|world: Comm| async move {
        let (rank, size) = (world.rank(), world.size());
        for step in 0..120 {
            let work = async {
                world.sleep(Duration::from_micros(if rank == 5 { 2500 } else { 500 })).await?;
                let halo = world.recv::<f64>((rank + size - 1) % size, 0);
                world.send((rank + 1) % size, 0, vec![0.0_f64; 10_000 + 2_000 * rank]).await?;
                halo.await?;
                world.all_reduce(vec![0.0_f64], op::Max).await
            };
            work.instrument(info_span!("step", step)).await?;
        }
        anyhow::Ok(())
    });
    report.into_result().map(drop)
}
