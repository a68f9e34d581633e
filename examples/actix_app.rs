//! An ordinary actix actor on rank 0 counts the words that all ranks send it.
//!
//! ```text
//! cargo run --release --example actix_app
//! ```
//!
//! The actor takes its messages from a stream, so the senders are held back if it falls behind.

use std::collections::BTreeMap;

use actix::{Actor, ActorContext, AsyncContext, Context, StreamHandler};
use anyhow::{Result, ensure};
use futures::channel::oneshot;
use serde::{Deserialize, Serialize};
use twinrail::{Any, Comm, Status};

#[derive(Serialize, Deserialize)]
enum Report {
    Line(String),
    Finished,
}

type Counts = BTreeMap<String, usize>;

const REPORTS: u32 = 0;
const LINES: usize = 1000;

struct Counter {
    counts: Counts,
    unfinished: usize,
    result: Option<oneshot::Sender<twinrail::Result<Counts>>>,
}

impl Actor for Counter {
    type Context = Context<Self>;
}

impl StreamHandler<twinrail::Result<(Report, Status)>> for Counter {
    fn handle(&mut self, report: twinrail::Result<(Report, Status)>, context: &mut Context<Self>) {
        match report {
            Ok((Report::Line(line), _)) => {
                line.split(' ').for_each(|word| *self.counts.entry(word.into()).or_default() += 1);
            }
            Ok((Report::Finished, _)) => self.unfinished -= 1,
            Err(error) => return self.finish(Err(error), context),
        }
        if self.unfinished == 0 {
            self.finish(Ok(self.counts.clone()), context);
        }
    }
}

impl Counter {
    fn finish(&mut self, counts: twinrail::Result<Counts>, context: &mut Context<Self>) {
        if let Some(result) = self.result.take() {
            _ = result.send(counts);
        }
        context.stop();
    }
}

fn main() -> Result<()> {
    twinrail::run(count_words)
}

async fn count_words(world: Comm) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let counted = (rank == 0).then(|| start_counter(&world));

    for line in 0..LINES {
        let parity = if line % 2 == 0 { "even" } else { "odd" };
        world.send_value(0, REPORTS, &Report::Line(format!("rank{rank} {parity}"))).await?;
    }
    world.send_value(0, REPORTS, &Report::Finished).await?;

    if let Some(counted) = counted {
        let counts = counted.await??;
        let mut expected: Counts = (0..size).map(|rank| (format!("rank{rank}"), LINES)).collect();
        expected.extend(["even", "odd"].map(|word| (word.into(), size * LINES / 2)));
        ensure!(counts == expected, "the actor counted {counts:?}");
        println!("the actor counted {counts:?}");
    }
    Ok(())
}

/// Runs the actor in an actix system on a thread of its own. A program that is all actix can instead call
/// `twinrail::init` from `#[actix::main]`.
fn start_counter(world: &Comm) -> oneshot::Receiver<twinrail::Result<Counts>> {
    let (result, counted) = oneshot::channel();
    let (reports, unfinished) = (world.incoming_values::<Report>(Any, REPORTS), world.size());
    std::thread::spawn(move || {
        let system = actix::System::new();
        system.block_on(async {
            Counter::create(|context| {
                context.add_stream(reports);
                Counter { counts: Counts::new(), unfinished, result: Some(result) }
            })
        });
        system.run()
    });
    counted
}
