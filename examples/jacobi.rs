//! Heat spreading through a plate, by Jacobi iteration with a halo exchange.
//!
//! ```text
//! cargo run --release --example jacobi -- [ROWS] [COLUMNS] [STEPS]
//! ```
//!
//! Each rank owns a band of rows. In every step it trades its outer rows with its neighbours, and updates the inner
//! ones while those are on their way. At the end rank 0 solves the whole plate alone, and the two must be equal.

use std::ops::Range;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Parser;
use twinrail::Comm;

/// Solves the heat equation on a plate, and checks the answer against a serial solve.
#[derive(Clone, Copy, Parser)]
struct Plate {
    /// Rows of cells.
    #[arg(default_value_t = 512)]
    rows: usize,
    /// Columns of cells.
    #[arg(default_value_t = 512)]
    columns: usize,
    /// Iterations.
    #[arg(default_value_t = 1000)]
    steps: usize,
}

const UPWARD: u32 = 0;
const DOWNWARD: u32 = 1;
const RESULT: u32 = 2;

fn main() -> Result<()> {
    let plate = Plate::parse();
    twinrail::run(move |world| solve(world, plate))
}

async fn solve(world: Comm, plate: Plate) -> Result<()> {
    let (Plate { rows, columns, steps }, rank, size) = (plate, world.rank(), world.size());
    ensure!(rows >= size, "{size} ranks need at least {size} rows, not {rows}");
    let above = rank.checked_sub(1);
    let below = (rank + 1 < size).then_some(rank + 1);
    let mut band = Band::new(plate, rows * rank / size..rows * (rank + 1) / size);
    let last = band.height;

    let started = Instant::now();
    for _ in 0..steps {
        // These are under way as soon as they are called. With `None` for a neighbour, they do nothing.
        let sent = [world.send(above, UPWARD, band.row(1)), world.send(below, DOWNWARD, band.row(last))];
        band.relax(2..last);
        world.recv_into(above, DOWNWARD, band.row_mut(0)).await?;
        world.recv_into(below, UPWARD, band.row_mut(last + 1)).await?;
        band.relax([1, last]);
        band.advance();
        for send in sent {
            send.await?;
        }
    }

    if rank != 0 {
        return Ok(world.send(0, RESULT, band.interior()).await?);
    }
    let mut cells = band.interior().to_vec();
    for other in 1..size {
        cells.extend(world.recv::<f64>(other, RESULT).await?.0);
    }
    let parallel = started.elapsed();

    let started = Instant::now();
    let mut whole = Band::new(plate, 0..rows);
    for _ in 0..steps {
        whole.relax(1..=rows);
        whole.advance();
    }
    let serial = started.elapsed();
    ensure!(cells == whole.interior(), "the ranks' answer differs from the serial one");
    println!("{rows} x {columns} cells, {steps} steps: {size} ranks took {parallel:.1?}, one took {serial:.1?}");
    println!(
        "the answer equals the serial one; mean temperature {:.6}",
        cells.iter().sum::<f64>() / cells.len() as f64
    );
    Ok(())
}

/// Rows 1 to `height` of temperatures, framed by cells that are either the plate's fixed edge or a neighbour's.
struct Band {
    height: usize,
    width: usize,
    cells: Vec<f64>,
    next: Vec<f64>,
}

impl Band {
    /// A cold plate whose left edge is held at 100 degrees at the top, falling to 0 at the bottom.
    fn new(plate: Plate, rows: Range<usize>) -> Self {
        let (height, width) = (rows.len(), plate.columns + 2);
        let mut cells = vec![0.0; (height + 2) * width];
        for (cells, row) in cells.chunks_mut(width).zip(rows.start..) {
            cells[0] = 100.0 * (1.0 - row as f64 / (plate.rows + 1) as f64);
        }
        Self { height, width, next: cells.clone(), cells }
    }

    fn row(&self, row: usize) -> &[f64] {
        &self.cells[row * self.width..][..self.width]
    }

    fn row_mut(&mut self, row: usize) -> &mut [f64] {
        &mut self.cells[row * self.width..][..self.width]
    }

    fn interior(&self) -> &[f64] {
        &self.cells[self.width..][..self.height * self.width]
    }

    /// Sets the next temperature of each cell in these rows to the mean of its four neighbours.
    fn relax(&mut self, rows: impl IntoIterator<Item = usize>) {
        let inner = self.width - 2;
        for row in rows {
            let first = row * self.width + 1;
            let [up, left, right, down] =
                [first - self.width, first - 1, first + 1, first + self.width].map(|at| &self.cells[at..][..inner]);
            for (column, cell) in self.next[first..][..inner].iter_mut().enumerate() {
                *cell = 0.25 * (up[column] + left[column] + right[column] + down[column]);
            }
        }
    }

    fn advance(&mut self) {
        std::mem::swap(&mut self.cells, &mut self.next);
    }
}
