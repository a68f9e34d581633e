//! The promise, proved on simulated networks. Each fault test also checks that its faults happened.

mod dead_ranks;
mod delivery;
mod droughts;
mod packets;
mod pieces;
mod queues;
mod rails;
mod random;
mod scale;
mod simulator;
mod strangers;

use std::time::Duration;

use twinrail::settings::Settings;
use twinrail::simulation::{Report, Simulation};
use twinrail::stats::PathStats;
use twinrail::{Comm, Error, ErrorKind, Job, Result};
use twinrail_actors::wire::{Header, Packet, Piece, Seal};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

const fn us(count: u64) -> Duration {
    Duration::from_micros(count)
}

const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn job(ranks: usize) -> Simulation {
    Job::builder().ranks(ranks).seed(1)
}

fn settings(changes: &[(&str, &str)]) -> Settings {
    let mut settings = Settings::default();
    changes.iter().for_each(|(name, value)| settings.set(name, value).unwrap());
    settings
}

/// The bytes of message `id`. No other message has them, at any offset.
fn contents(id: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(id.wrapping_mul(0x9e37_79b9_7f4a_7c15)).fill(&mut bytes);
    bytes
}

/// Passes `count` checked messages round a ring of all ranks.
async fn circulate(world: &Comm, count: u64, len: usize) -> Result<()> {
    let (next, previous) = ((world.rank() + 1) % world.size(), (world.rank() + world.size() - 1) % world.size());
    for number in 0..count {
        let sending = world.send(next, 0, contents(number << 16 | world.rank() as u64, len));
        let (bytes, _) = world.recv::<u8>(previous, 0).await?;
        assert!(bytes == contents(number << 16 | previous as u64, len), "message {number} is wrong");
        sending.await?;
    }
    Ok(())
}

/// Checks that every rank succeeded.
#[track_caller]
fn succeeded<T>(report: Report<T, Error>) -> Report<T, Error> {
    for (rank, outcome) in report.outcomes.iter().enumerate() {
        if let Err(error) = outcome {
            panic!("rank {rank} failed with seed {}: {error}", report.seed);
        }
    }
    report
}

/// The rank whose failure `result` reports, and the cause.
#[track_caller]
fn failure<T>(result: Result<T>) -> (usize, String) {
    match result.map(drop).expect_err("the operation needs a rank that has failed").kind() {
        ErrorKind::PeerFailed { rank, cause } => (*rank, cause.to_string()),
        other => panic!("not a rank's failure: {other}"),
    }
}

fn path(world: &Comm, peer: usize, rail: u8) -> PathStats {
    let peer = world.stats().peers.into_iter().find(|stats| stats.rank == peer).expect("the ranks have talked");
    peer.paths.into_iter().find(|path| path.rail == format!("rail{rail}")).expect("the rail joins them")
}

/// What an unencrypted packet carries.
fn piece(bytes: &[u8]) -> Option<Piece<'_>> {
    assert!(!Header::parse(bytes)?.encrypted);
    Packet::parse(&bytes[..bytes.len() - Seal::len(false)])?.piece
}
