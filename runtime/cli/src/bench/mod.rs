//! `twinrail bench`: a rank program that measures one case through the public API.
//!
//! `benches/peers/mpi_bench.c` does the same work in plain MPI and prints the same line.

mod collectives;
mod measure;
mod pairs;
mod ways;

use std::io;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::{Parser, ValueEnum};
use twinrail::Comm;

use self::measure::measure;
use self::pairs::{Exchange, Match, OneWay, Overlap, PingPong, Stream};
use self::ways::Side;

/// Measure latency, bandwidth or a collective
///
/// This is a rank program, to be started by `twinrail run` or another launcher. It prints one line: CASE N VALUE UNIT.
#[derive(clap::Args, Clone, Debug)]
#[command(after_help = "Examples:
  twinrail run -n 2 -- twinrail bench latency 8
  twinrail run -n 2 --hosts node0,node1 -- twinrail bench bandwidth 1MiB 5
  twinrail run -n 64 --tasks -- twinrail bench allreduce 8")]
pub struct Options {
    #[command(flatten)]
    measurement: Measurement,
    /// How the program starts its ranks
    #[arg(long, value_enum, default_value = "run")]
    entry: Entry,
}

// One measurement, from the command line or a line of standard input.
#[derive(Parser, Clone, Copy, Debug)]
struct Measurement {
    /// What to measure
    #[arg(value_enum, default_value = "latency")]
    case: Case,
    /// Bytes in a message, or receives for `match`
    #[arg(default_value = "8", value_parser = size)]
    n: usize,
    /// How long to measure, after a fifth as long of warming up
    #[arg(default_value = "1", value_parser = seconds)]
    seconds: Duration,
    /// How data enters and leaves, in the cases from `latency` to `exchange`
    #[arg(long, value_enum, default_value = "owned")]
    way: Way,
    /// Messages in flight, in `bandwidth`, `rate` and `exchange`
    #[arg(long, default_value_t = 64, value_parser = clap::value_parser!(u16).range(1..))]
    window: u16,
}

#[derive(ValueEnum, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[value(rename_all = "lower")]
enum Case {
    /// Half a round trip between ranks 0 and 1: the mean
    Latency,
    /// The same: the 99.9th percentile
    Tail,
    /// The longest whole round trip
    Stall,
    /// Windows of sends, each window answered by an empty message
    Bandwidth,
    /// The same, counted in messages
    Rate,
    /// Windows of sends in both directions at once
    Exchange,
    /// N receives with distinct tags, their messages sent in reverse order
    Match,
    /// A transfer is started and both sides compute for 20 ms: the time left to wait
    Overlap,
    /// Windows of 8 sends, every byte checked; also the longest stall and the bad messages
    Stream,
    /// Among any number of ranks, as are all below
    Barrier,
    /// From rank 0, a barrier after each
    Bcast,
    /// A sum of doubles, to rank 0, a barrier after each
    Reduce,
    /// A sum of doubles
    AllReduce,
    /// A sum of doubles, of which each rank gets N bytes
    ReduceScatter,
    /// Running sums of doubles, a barrier after each
    Scan,
    /// The same, without each rank's own
    ExScan,
    /// N bytes from each rank to rank 0, a barrier after each
    Gather,
    /// The same, with half as many for odd ranks and the counts unknown
    GatherV,
    /// N bytes from rank 0 to each rank, a barrier after each
    Scatter,
    /// The same, with half as many for odd ranks and the counts unknown
    ScatterV,
    /// The same N bytes from each rank to all
    AllGather,
    /// The same, with half as many for odd ranks and the counts unknown
    AllGatherV,
    /// N bytes from each rank to each
    AllToAll,
    /// The same, with half as many for odd ranks and the counts unknown
    AllToAllV,
    /// Many measurements in one job: `CASE N SECONDS [OPTIONS]` on each line of standard input
    #[value(name = "-")]
    FromInput,
}

#[derive(ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
enum Way {
    /// Buffers that are lent to the runtime and come back
    Owned,
    /// Borrowed slices
    Slices,
    /// A list of 16-byte records, through serde
    Values,
    /// Runs of 64 bytes, one every 128, described by a layout
    Strided,
    /// The same runs, packed and unpacked by the program
    Packed,
    /// Owned buffers, received from a stream
    Incoming,
}

#[derive(ValueEnum, Clone, Copy, Debug)]
enum Entry {
    /// `twinrail::run`
    Run,
    /// `twinrail::init`, on the runtime that `#[tokio::main]` makes
    Tokio,
    /// `twinrail::init`, on the runtime that `#[actix_rt::main]` makes
    Actix,
}

fn size(text: &str) -> Result<usize> {
    let size: bytesize::ByteSize = text.parse().ok().context("expected a size such as 4096 or 1MiB")?;
    ensure!(size.as_u64() <= 1 << 40, "expected at most 1TiB");
    Ok(size.as_u64().try_into()?)
}

fn seconds(text: &str) -> Result<Duration> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero()).context("expected a positive number of seconds")
}

pub(crate) fn main(Options { measurement, entry }: Options) -> Result<ExitCode> {
    let own_main = async {
        let world = twinrail::init().await?;
        rank(world.clone(), measurement).await?;
        Ok(world.finalize().await?)
    };
    match entry {
        Entry::Run => twinrail::run(move |world| rank(world, measurement)),
        Entry::Tokio => tokio::runtime::Runtime::new()?.block_on(own_main),
        Entry::Actix => actix_rt::System::new().block_on(own_main),
    }
    .map(|()| ExitCode::SUCCESS)
}

async fn rank(world: Comm, measurement: Measurement) -> Result<()> {
    if measurement.case != Case::FromInput {
        return measurement.take(&world).await;
    }
    while let Some(line) = next_line(&world).await? {
        if !line.trim().is_empty() {
            let measurement = Measurement::try_parse_from(["bench"].into_iter().chain(line.split_whitespace()));
            measurement.with_context(|| format!("cannot read the line {line:?}"))?.take(&world).await?;
        }
    }
    Ok(())
}

/// The next line of rank 0's standard input. No rank has anything else to do, so reading may block.
async fn next_line(world: &Comm) -> Result<Option<String>> {
    let mut line = String::new();
    if world.rank() == 0 {
        io::stdin().read_line(&mut line)?;
    }
    let line = String::from_utf8(world.broadcast_varying(0, line.into_bytes()).await?)?;
    Ok(Some(line).filter(|line| !line.is_empty()))
}

impl Measurement {
    /// Measures, and prints the line on the rank that has the figure.
    async fn take(self, world: &Comm) -> Result<()> {
        let Self { case, n, seconds, way, .. } = self;
        let name = case.to_possible_value().expect("every case has a name");
        let (name, ranks) = (name.get_name(), world.size());
        ensure!(
            case > Case::Stream || ranks == 2,
            "`{name}` needs exactly 2 ranks, not {ranks}: try `twinrail run -n 2 -- twinrail bench {name}`"
        );
        ensure!(case <= Case::Exchange || way == Way::Owned, "`{name}` has no other way than `owned`");
        ensure!(case != Case::Match || (1..u32::MAX as usize).contains(&n), "`match` needs a count of receives");
        let slots = if case <= Case::Stall { 1 } else { self.window.into() };
        ensure!(self.fits(slots, ranks), "`{name} {n}` needs more memory than this host has");
        let figure = match (case, way) {
            (Case::FromInput, _) => bail!("standard input is being read already"),
            (Case::Match, _) => measure(world, Match::new(n), seconds).await?,
            (Case::Overlap, _) => measure(world, Overlap::new(n), seconds).await?,
            (Case::Stream, _) => measure(world, Stream::new(n), seconds).await?,
            _ if case > Case::Stream => collectives::measure(world, case, n, seconds).await?,
            (_, Way::Owned) => self.between(world, ways::owned(n, slots)).await?,
            (_, Way::Slices) => self.between(world, ways::slices(n, slots)).await?,
            (_, Way::Values) => self.between(world, ways::values(n, slots)).await?,
            (_, Way::Strided) => self.between(world, ways::strided(n, slots)?).await?,
            (_, Way::Packed) => self.between(world, ways::packed(n, slots)).await?,
            (_, Way::Incoming) => self.between(world, ways::incoming(world, n, slots)).await?,
        };
        if world.rank() == usize::from(case == Case::Stream) {
            println!("{name} {n} {figure}");
        }
        Ok(())
    }

    /// Whether the system would grant about what this rank's buffers take. Nothing is touched.
    fn fits(self, slots: usize, ranks: usize) -> bool {
        let buffers = match self.case {
            Case::Match => size_of::<Vec<u8>>() + 8,
            Case::Stream => Stream::WINDOW,
            Case::Overlap
            | Case::Barrier
            | Case::Bcast
            | Case::Reduce
            | Case::AllReduce
            | Case::Scan
            | Case::ExScan => 1,
            case if case > Case::Stream => ranks,
            _ => slots,
        };
        let mut trial = Vec::<u8>::new();
        let granted = trial.try_reserve_exact(self.n.saturating_mul(2 * buffers)).is_ok();
        std::hint::black_box(trial);
        granted
    }

    async fn between(self, world: &Comm, (sends, receives): (impl Side, impl Side)) -> twinrail::Result<String> {
        let Self { case, n, seconds, window, .. } = self;
        let window = f64::from(window);
        match case {
            Case::Bandwidth | Case::Rate => measure(world, OneWay { sends, receives, case, n, window }, seconds).await,
            Case::Exchange => measure(world, Exchange { sends, receives, n, window }, seconds).await,
            _ => measure(world, PingPong { sends, receives, case, times: Default::default() }, seconds).await,
        }
    }
}
