//! Programs for the tests of launchers.

use std::time::Duration;

use anyhow::{Result, bail};
use rustix::process::{Signal, getpid, kill_process};
use twinrail::{Any, Comm};

use crate::Program;

pub const PROGRAMS: &[(&str, Program)] =
    &[("ring", ring), ("late", late), ("fall", fall), ("survive", survive), ("hold", hold)];

/// Each rank passes its number to the next, and prints what it heard.
fn ring(_: &[String]) -> Result<()> {
    twinrail::run(|world: Comm| async move {
        let (rank, size) = (world.rank(), world.size());
        world.send((rank + 1) % size, 0, vec![rank as u64]).await?;
        let (heard, _) = world.recv::<u64>(Any, 0).await?;
        println!(
            "rank {rank} of {size} heard {} on {}",
            heard[0],
            rustix::system::uname().nodename().to_string_lossy()
        );
        Ok(())
    })
}

/// Rank 0 first turns to the others when they are already finalizing.
fn late(_: &[String]) -> Result<()> {
    twinrail::run(|world: Comm| async move {
        if world.rank() == 0 {
            world.sleep(Duration::from_millis(300)).await?;
            for peer in 1..world.size() {
                world.send(peer, 0, vec![1u8]).await?;
            }
        }
        Ok(())
    })
}

/// `fall RANK HOW`: one rank ends badly while the others wait in a barrier.
fn fall(arguments: &[String]) -> Result<()> {
    let (victim, how) = (arguments[0].parse::<usize>()?, arguments[1].clone());
    twinrail::run(move |world: Comm| async move {
        if world.rank() == victim {
            end_badly(&world, &how).await?;
        }
        Ok(world.barrier().await?)
    })
}

/// `survive RANK HOW`: the others, which never talked to that rank, print what they learn of it and finish.
fn survive(arguments: &[String]) -> Result<()> {
    let (victim, how) = (arguments[0].parse::<usize>()?, arguments[1].clone());
    twinrail::run(move |world: Comm| async move {
        if world.rank() == victim {
            return end_badly(&world, &how).await;
        }
        println!("{}", world.recv::<u8>(victim, 0).await.expect_err("it never sends"));
        Ok(())
    })
}

/// Prints each process's id once the ranks have talked, and ends when rank 0's input does.
fn hold(_: &[String]) -> Result<()> {
    twinrail::run(|world: Comm| async move {
        world.barrier().await?;
        println!("{}", std::process::id());
        std::io::read_to_string(std::io::stdin())?;
        Ok(world.barrier().await?)
    })
}

async fn end_badly(world: &Comm, how: &str) -> Result<()> {
    match how {
        "panic" => panic!("on purpose"),
        "error" => bail!("on purpose"),
        "exit" => std::process::exit(0),
        "kill" => kill_process(getpid(), Signal::KILL)?,
        "stop" => kill_process(getpid(), Signal::STOP)?,
        "abort" => _ = world.abort(42),
        "wait" => {
            println!("waiting");
            world.sleep(Duration::from_secs(600)).await?;
        }
        _ => bail!("there is no way to end called `{how}`"),
    }
    Ok(())
}
