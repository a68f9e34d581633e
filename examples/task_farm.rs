//! A task farm that survives a dead worker. Rank 0 hands out tasks, and gives a lost one to another worker.
//!
//! ```text
//! cargo run --release --example task_farm
//! twinrail run -n 4 --keep-going -- target/release/examples/task_farm
//! ```
//!
//! The last worker dies on its first task. If no worker is left, rank 0 does the rest itself.

use std::collections::VecDeque;
use std::ops::Range;

use anyhow::{Result, bail, ensure};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde::{Deserialize, Serialize};
use twinrail::{Comm, ErrorKind, Job};

#[derive(Clone, Serialize, Deserialize)]
enum Task {
    CountPrimes(Range<u32>),
    CountWords(String),
}

impl Task {
    fn run(&self) -> usize {
        match self {
            Self::CountPrimes(range) => {
                range.clone().filter(|&n| n >= 2 && (2..=n.isqrt()).all(|divisor| n % divisor != 0)).count()
            }
            Self::CountWords(text) => text.split_whitespace().count(),
        }
    }
}

const TASK: u32 = 0;
const ANSWER: u32 = 1;

fn main() -> Result<()> {
    // Without `keep_going`, the first failure would end the job.
    Job::builder()
        .keep_going()
        .run(|world: Comm| async move { if world.rank() == 0 { manage(&world).await } else { work(&world).await } })
}

async fn work(world: &Comm) -> Result<()> {
    while let (Some(task), _) = world.recv_value::<Option<Task>>(0, TASK).await? {
        if world.rank() == world.size() - 1 {
            bail!("its power supply gave out");
        }
        world.send_value(0, ANSWER, &task.run()).await?;
    }
    Ok(())
}

async fn manage(world: &Comm) -> Result<()> {
    let primes = (0..100).map(|part| Task::CountPrimes(part * 1000..(part + 1) * 1000));
    let mut tasks: VecDeque<Task> = primes.chain([Task::CountWords("one rank may fail".into())]).collect();
    let (mut idle, mut busy) = (Vec::from_iter(1..world.size()), FuturesUnordered::new());
    let mut total = 0;

    loop {
        while !idle.is_empty() && !tasks.is_empty() {
            let (worker, task) = (idle.pop().unwrap(), tasks.pop_front().unwrap());
            busy.push(async move { (worker, ask(world, worker, &task).await, task) });
        }
        match busy.next().await {
            Some((worker, Ok(answer), _)) => {
                total += answer;
                idle.push(worker);
            }
            Some((_, Err(error), task)) if matches!(error.kind(), ErrorKind::PeerFailed { .. }) => {
                println!("{}; its task goes back in the queue", error.kind());
                tasks.push_back(task);
            }
            Some((_, Err(error), _)) => return Err(error.into()),
            None => break,
        }
    }
    for worker in idle {
        world.send_value(worker, TASK, &None::<Task>).await?;
    }
    total += tasks.iter().map(Task::run).sum::<usize>();

    ensure!(total == 9592 + 4, "there are 9592 primes below 100,000 and 4 words, not {total} in all");
    println!("all answers are right; workers lost: {}", world.failures().len());
    Ok(())
}

async fn ask(world: &Comm, worker: usize, task: &Task) -> twinrail::Result<usize> {
    world.send_value(worker, TASK, &Some(task)).await?;
    Ok(world.recv_value(worker, ANSWER).await?.0)
}
