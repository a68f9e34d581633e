//! The cases among any number of ranks. As in MPI, results go to memory of their own and the input stays as it was.

use std::mem::take;
use std::time::Duration;

use twinrail::op::Sum;
use twinrail::{Comm, Result};

use super::Case;
use super::measure::{self, Timing, Workload};

const ROOT: usize = 0;

pub(super) async fn measure(world: &Comm, case: Case, n: usize, time: Duration) -> Result<String> {
    let (ranks, is_root) = (world.size(), world.rank() == ROOT);
    let at_root = |count: usize| if is_root { count } else { 0 };
    // How many times N the input and the output hold.
    let (inputs, outputs) = match case {
        Case::Barrier => (0, 0),
        Case::Bcast => (0, 1),
        Case::Reduce => (1, at_root(1)),
        Case::Gather => (1, at_root(ranks)),
        Case::Scatter => (at_root(ranks), 1),
        Case::AllGather => (1, ranks),
        Case::AllToAll => (ranks, ranks),
        Case::ReduceScatter => (ranks, 1),
        _ => (1, 1),
    };
    match case {
        Case::Reduce | Case::AllReduce | Case::ReduceScatter | Case::Scan | Case::ExScan => {
            let [input, output] = [inputs, outputs].map(|count| vec![1.0; n / 8 * count]);
            measure::measure(world, Reduction { case, input, output, counts: vec![n / 8; ranks] }, time).await
        }
        Case::GatherV | Case::ScatterV | Case::AllGatherV | Case::AllToAllV => {
            let shares = (0..ranks).map(|rank| vec![1; if rank % 2 == 0 { n } else { n / 2 }]).collect();
            measure::measure(world, Varying { case, shares }, time).await
        }
        _ => {
            let [input, output] = [inputs, outputs].map(|count| vec![1; n * count]);
            measure::measure(world, Movement { case, input, output }, time).await
        }
    }
}

/// Keeps repetitions from overlapping, after an operation that MPI lets some ranks leave early.
async fn settle(world: &Comm, case: Case) -> Result<()> {
    use Case::*;
    match case {
        Barrier | Bcast | Reduce | Scan | ExScan | Gather | GatherV | Scatter | ScatterV => world.barrier().await,
        _ => Ok(()),
    }
}

fn microseconds(timing: Timing) -> String {
    format!("{:.3} us", timing.each * 1e6)
}

struct Reduction {
    case: Case,
    input: Vec<f64>,
    output: Vec<f64>,
    counts: Vec<usize>,
}

impl Workload for Reduction {
    async fn step(&mut self, world: &Comm) -> Result<()> {
        let (input, output) = (take(&mut self.input), take(&mut self.output));
        (self.input, self.output) = match self.case {
            Case::AllReduce => world.all_reduce_into(input, output, Sum).await?,
            Case::Reduce => world.reduce_into(ROOT, input, output, Sum).await?,
            Case::Scan => world.scan_into(input, output, Sum).await?,
            Case::ExScan => world.exclusive_scan_into(input, output, Sum).await?,
            _ => {
                let (input, output) = world.reduce_scatter_into(Some(input), output, &self.counts, Sum).await?;
                (input.unwrap_or_default(), output)
            }
        };
        settle(world, self.case).await
    }

    fn figure(self, timing: Timing) -> String {
        microseconds(timing)
    }
}

struct Movement {
    case: Case,
    input: Vec<u8>,
    output: Vec<u8>,
}

impl Workload for Movement {
    async fn step(&mut self, world: &Comm) -> Result<()> {
        let (input, output) = (take(&mut self.input), take(&mut self.output));
        let both = |(input, output): (Option<_>, _)| (input.unwrap_or_default(), output);
        (self.input, self.output) = match self.case {
            Case::Bcast => (input, world.broadcast(ROOT, output).await?),
            Case::AllToAll => world.all_to_all_into(input, output).await?,
            Case::Gather => both(world.gather_into(ROOT, Some(input), output).await?),
            Case::AllGather => both(world.all_gather_into(Some(input), output).await?),
            Case::Scatter => {
                let (input, output) = world.scatter_into(ROOT, input, Some(output)).await?;
                (input, output.unwrap_or_default())
            }
            _ => (input, output),
        };
        settle(world, self.case).await
    }

    fn figure(self, timing: Timing) -> String {
        microseconds(timing)
    }
}

/// The forms that find the counts themselves. They consume their input and allocate their output.
struct Varying {
    case: Case,
    /// What each rank gives or gets.
    shares: Vec<Vec<u8>>,
}

impl Workload for Varying {
    async fn step(&mut self, world: &Comm) -> Result<()> {
        let own = &self.shares[world.rank()][..];
        match self.case {
            Case::GatherV => drop(world.gather_varying(ROOT, own).await?),
            Case::AllGatherV => drop(world.all_gather_varying(own).await?),
            Case::AllToAllV => drop(world.all_to_all_varying(self.shares.clone()).await?),
            _ => {
                let shares = if world.rank() == ROOT { self.shares.clone() } else { Vec::new() };
                drop(world.scatter_varying(ROOT, shares).await?);
            }
        }
        settle(world, self.case).await
    }

    fn figure(self, timing: Timing) -> String {
        microseconds(timing)
    }
}
