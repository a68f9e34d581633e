//! A solver that saves checkpoints, and after a crash goes on from the last one, even with another number of ranks.
//!
//! ```text
//! cargo run --release --example checkpoint -- rod.checkpoint --crash-at 550
//! cargo run --release --example checkpoint -- rod.checkpoint
//! ```

use std::io::ErrorKind::NotFound;
use std::path::{Path, PathBuf};
use std::{fs, iter};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use serde::{Deserialize, Serialize};
use twinrail::Comm;

/// Lets heat spread round a circular rod, and checks the answer against an uninterrupted serial solve.
#[derive(Clone, Parser)]
struct Arguments {
    /// Where the checkpoint is kept.
    file: PathBuf,
    /// Abort the job at this step.
    #[arg(long)]
    crash_at: Option<usize>,
}

#[derive(Serialize, Deserialize)]
struct Checkpoint {
    step: usize,
    cells: Vec<f64>,
}

const CELLS: usize = 1000;
const STEPS: usize = 1000;
const STEPS_PER_CHECKPOINT: usize = 100;

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    twinrail::run(move |world| solve(world, arguments))
}

async fn solve(world: Comm, Arguments { file, crash_at }: Arguments) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    ensure!(size <= CELLS, "{CELLS} cells cannot be shared among {size} ranks");
    let (left, right) = ((rank + size - 1) % size, (rank + 1) % size);
    let saved = (rank == 0).then(|| load(&file)).transpose()?;
    let start = world.broadcast_value(0, saved.as_ref()).await?;
    let mut cells = start.cells[CELLS * rank / size..CELLS * (rank + 1) / size].to_vec();

    for step in start.step + 1..=STEPS {
        if rank == 0 && crash_at == Some(step) {
            println!("crashing at step {step}");
            return Err(world.abort(3).into());
        }
        let (before, _) = world.send_receive(right, 0, &cells[cells.len() - 1..], left, 0).await?;
        let (after, _) = world.send_receive(left, 1, &cells[..1], right, 1).await?;
        cells = diffuse(before[0], &cells, after[0]);

        if step % STEPS_PER_CHECKPOINT == 0 {
            // With no message in flight or unreceived, the ranks' cells are the whole state of the job.
            ensure!(world.quiesce().await?.unreceived == 0, "a checkpoint now would lose messages");
            if let Some(parts) = world.gather_varying(0, &cells).await? {
                save(&file, &Checkpoint { step, cells: parts.concat() })?;
            }
        }
    }

    if let Some(parts) = world.gather_varying(0, cells).await? {
        let serial = (0..STEPS).fold(first_cells(), |cells, _| diffuse(cells[CELLS - 1], &cells, cells[0]));
        ensure!(parts.concat() == serial, "the ranks' answer differs from the serial one");
        println!("went from step {} to step {STEPS}; the answer equals the serial one", start.step);
    }
    Ok(())
}

fn first_cells() -> Vec<f64> {
    (0..CELLS).map(|cell| (cell * cell % 97) as f64).collect()
}

fn diffuse(before: f64, cells: &[f64], after: f64) -> Vec<f64> {
    let padded: Vec<f64> = iter::once(before).chain(cells.iter().copied()).chain([after]).collect();
    padded.windows(3).map(|near| 0.25 * near[0] + 0.5 * near[1] + 0.25 * near[2]).collect()
}

fn load(file: &Path) -> Result<Checkpoint> {
    let bytes = match fs::read(file) {
        Err(error) if error.kind() == NotFound => return Ok(Checkpoint { step: 0, cells: first_cells() }),
        bytes => bytes.with_context(|| format!("cannot read {}", file.display()))?,
    };
    let checkpoint = rmp_serde::from_slice(&bytes).ok().filter(|saved: &Checkpoint| saved.cells.len() == CELLS);
    checkpoint.with_context(|| format!("{} is not a checkpoint of this solver", file.display()))
}

/// Writes and then renames, so that a crash leaves either the old checkpoint or the new one.
fn save(file: &Path, checkpoint: &Checkpoint) -> Result<()> {
    let draft = file.with_added_extension("draft");
    let written = fs::write(&draft, rmp_serde::to_vec(checkpoint)?).and_then(|()| fs::rename(&draft, file));
    written.with_context(|| format!("cannot write {}", file.display()))
}
