//! Random jobs under random faults: every message is checked, and every job must finish once its faults have healed.
//!
//! `SEEDS=5000..6000` runs other seeds than the first 2,000.

mod plan;
mod program;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Mutex;

use plan::Plan;
use rustc_hash::FxHashSet;
use twinrail::stats::{PathStats, Stats};

use super::*;

fn seeds() -> Range<u64> {
    let text = std::env::var("SEEDS").unwrap_or("0..2000".into());
    let ends = text.split_once("..").and_then(|(start, end)| start.parse().ok().zip(end.parse().ok()));
    ends.map(|(start, end)| start..end).expect("SEEDS is a range such as 0..2000")
}

fn run(plan: Rc<Plan>) -> Report<(), Error> {
    let nonces = Mutex::new(FxHashSet::default());
    let job = plan.simulation().watch(move |packet| {
        let Header { source, destination, lane, number, .. } = Header::parse(packet.bytes).unwrap();
        let is_new = nonces.lock().unwrap().insert((source, destination, lane.from, lane.to, lane.channel, number));
        assert!(is_new, "packet {number} of {lane:?} was sent twice");
    });
    let victim = plan.victim;
    let report = job.run(move |world| program::run(world, plan));
    for (rank, outcome) in report.outcomes.iter().enumerate() {
        match outcome {
            Err(error) if victim != Some(rank) => panic!("rank {rank}: {error}"),
            Err(error) => assert!(matches!(error.kind(), ErrorKind::PeerFailed { .. }), "the victim: {error}"),
            Ok(()) => {}
        }
    }
    let malformed = report.stats.iter().flat_map(|stats| &stats.peers).any(|peer| peer.malformed > 0);
    assert!(!malformed, "a rank could not understand its peer");
    report
}

/// What a job went through.
fn events(report: &Report<(), Error>) -> [(&'static str, u64); 20] {
    let ranks = |count: fn(&Stats) -> u64| report.stats.iter().map(count).sum();
    let paths = |count: fn(&PathStats) -> u64| report.stats.iter().flat_map(Stats::paths).map(count).sum();
    let network = &report.network;
    [
        ("losses", network.lost),
        ("duplicates", network.duplicated),
        ("reorderings", network.reordered),
        ("damage", network.corrupted),
        ("cuts", network.cut),
        ("oversized packets", network.oversized),
        ("full queues or sockets", network.overflowed + network.overrun),
        ("Transport errors", network.errors),
        ("Transport panics", network.panics),
        ("Transport stalls", network.stalls),
        ("deaths", report.outcomes.iter().filter(|outcome| outcome.is_err()).count() as u64),
        ("checksum failures", ranks(Stats::crc_failures)),
        ("failovers", ranks(Stats::failovers)),
        ("vfrag restarts", ranks(|stats| stats.vfrag_restarts)),
        ("Transport restarts", ranks(|stats| stats.rails.iter().map(|rail| rail.restarts).sum())),
        ("credit stalls", ranks(|stats| stats.peers.iter().map(|peer| peer.credit_stalls).sum())),
        ("fast resends", paths(|path| path.fast_resends)),
        ("timeout resends", paths(|path| path.timeout_resends)),
        ("duplicates dropped", paths(|path| path.duplicates)),
        ("encryption", paths(|path| path.encrypted.into())),
    ]
}

#[test]
fn random_jobs_keep_the_promise() {
    let (mut jobs_with, mut failed) = (BTreeMap::<_, u64>::new(), Vec::new());
    for seed in seeds() {
        let plan = Rc::new(Plan::new(seed));
        match catch_unwind(AssertUnwindSafe(|| run(plan.clone()))) {
            Ok(report) => {
                events(&report).iter().for_each(|&(name, count)| *jobs_with.entry(name).or_default() += count.min(1))
            }
            Err(_) => {
                println!("SEEDS={seed}..{} fails: {plan:?}\n", seed + 1);
                failed.push(seed);
            }
        }
        assert!(failed.len() < 10, "these seeds fail, and more may: {failed:?}");
    }
    assert!(failed.is_empty(), "these seeds fail: {failed:?}");
    println!("the jobs that met each event: {jobs_with:#?}");
    let enough = seeds().count() as u64 / 500;
    assert!(jobs_with.values().all(|&jobs| jobs >= enough), "some fault hardly ever happens");
}
