//! The programs of the suite on two hosts.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{process, thread};

use anyhow::{Result, bail, ensure};
use serde_json::json;
use twinrail::{Comm, ErrorKind, op};

use crate::Program;

pub const PROGRAMS: &[(&str, Program)] = &[
    ("soak", soak),
    #[cfg(target_os = "linux")]
    ("soak-without-direct-copies", soak_without_direct_copies),
    ("compute", compute),
    ("tcp-source", tcp_source),
    ("tcp-sink", tcp_sink),
];

/// No program runs for longer.
const LIMIT: Duration = Duration::from_secs(90);

fn word(round: u64, from: usize, to: usize, index: usize) -> u64 {
    (round << 48 | (from as u64) << 40 | (to as u64) << 32 | index as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// Sends `len` words from every rank to every rank, and checks them.
async fn exchange(comm: &Comm, round: u64, len: usize) -> twinrail::Result<()> {
    let rank = comm.rank();
    let words: Vec<u64> = (0..comm.size()).flat_map(|to| (0..len).map(move |at| word(round, rank, to, at))).collect();
    for (from, part) in comm.all_to_all(words).await?.chunks(len).enumerate() {
        let is_intact = part.iter().enumerate().all(|(at, &got)| got == word(round, from, rank, at));
        assert!(is_intact, "round {round} from rank {from} is damaged");
    }
    Ok(())
}

/// `soak BYTES FILE`: exchanges checked messages until the file exists, going on without any rank that fails. Each rank
/// prints its progress as lines of JSON.
fn soak(arguments: &[String]) -> Result<()> {
    let [bytes, stop] = arguments else { bail!("usage: soak BYTES FILE") };
    let (len, stop) = (bytes.parse::<usize>()? / 8, PathBuf::from(stop));
    twinrail::run(move |world: Comm| async move {
        let (start, mut comm, mut round) = (Instant::now(), world.clone(), 0);
        let (mut next_report, mut longest) = (Duration::ZERO, Duration::ZERO);
        loop {
            let began = start.elapsed();
            ensure!(began < LIMIT, "nobody stopped the soak");
            let step = async {
                exchange(&comm, round, 1).await?;
                exchange(&comm, round, len).await?;
                comm.all_reduce(vec![u8::from(stop.exists())], op::Max).await
            };
            match step.await {
                Ok(stops) if stops == [1] => return Ok(()),
                Ok(_) => round += 1,
                Err(error) if matches!(error.kind(), ErrorKind::PeerFailed { .. }) => {
                    comm = comm.shrink().await?;
                    round = comm.all_reduce(vec![round], op::Max).await?[0];
                }
                Err(error) => return Err(error.into()),
            }
            longest = longest.max(start.elapsed() - began);
            if start.elapsed() >= next_report {
                next_report = start.elapsed() + Duration::from_millis(50);
                let (rank, size, longest) = (world.rank(), comm.size(), longest.as_secs_f64());
                let (pid, stats) = (process::id(), world.stats());
                println!(
                    "{}",
                    json!({"rank": rank, "pid": pid, "size": size, "round": round, "longest": longest, "stats": stats})
                );
            }
        }
    })
}

/// The soak, in a process that may not call `process_vm_readv` or `process_vm_writev`, as in a container.
#[cfg(target_os = "linux")]
fn soak_without_direct_copies(arguments: &[String]) -> Result<()> {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
    let calls = [libc::SYS_process_vm_readv, libc::SYS_process_vm_writev].map(|call| (call, Vec::new())).into();
    let refusal = SeccompAction::Errno(libc::EPERM as u32);
    let filter = SeccompFilter::new(calls, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?;
    seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?;
    soak(arguments)
}

/// Two ranks start a 256 MiB transfer and then hold their threads for eight seconds.
fn compute(_: &[String]) -> Result<()> {
    const LEN: usize = 32 << 20;
    twinrail::run(|world: Comm| async move {
        let words = || (0..LEN).map(|at| word(1, 0, 1, at));
        let hold = || thread::sleep(Duration::from_secs(8));
        world.barrier().await?;
        if world.rank() == 0 {
            let mut send = world.send(1, 0, words().collect::<Vec<_>>());
            hold();
            ensure!(send.test(), "the send did not finish meanwhile");
            send.await?;
        } else {
            let mut receive = world.recv::<u64>(0, 0);
            hold();
            ensure!(receive.test(), "the receive did not finish meanwhile");
            ensure!(receive.await?.0.into_iter().eq(words()), "the message is damaged");
        }
        Ok(world.barrier().await?)
    })
}

/// `tcp-source ADDRESS`: prints a line once it listens, then sends to its first client until that leaves.
fn tcp_source(arguments: &[String]) -> Result<()> {
    let [address] = arguments else { bail!("usage: tcp-source ADDRESS") };
    let listener = TcpListener::bind(address)?;
    println!("listening");
    let (mut stream, start) = (listener.accept()?.0, Instant::now());
    while start.elapsed() < LIMIT && stream.write_all(&[0; 1 << 16]).is_ok() {}
    Ok(())
}

/// `tcp-sink ADDRESS SECONDS`: reads for that long, and prints how many bytes came.
fn tcp_sink(arguments: &[String]) -> Result<()> {
    let [address, seconds] = arguments else { bail!("usage: tcp-sink ADDRESS SECONDS") };
    let (mut stream, start, span) =
        (TcpStream::connect(address)?, Instant::now(), Duration::from_secs(seconds.parse()?));
    let (mut buffer, mut bytes) = (vec![0; 1 << 16], 0);
    while start.elapsed() < span {
        bytes += stream.read(&mut buffer)?;
    }
    println!("{bytes}");
    Ok(())
}
