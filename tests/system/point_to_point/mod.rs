//! Point-to-point messaging, on tasks, on the simulator and between processes.

mod failures;
mod processes;
mod requests;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result};
use twinrail::Job;
use twinrail::simulation::{Fault, Simulation};
use twinrail_tests::point_to_point::{Case, all};

/// Far longer than anything here takes on a loaded machine.
const DEADLINE: Duration = Duration::from_secs(120);

/// Runs every case, and then names all that failed.
fn every_case(run: impl Fn(&'static Case) -> Result<()>) {
    let fails = |case: &&'static Case| {
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| run(case)));
        !outcome.is_ok_and(|result| result.inspect_err(|error| println!("{}: {error:#}", case.name)).is_ok())
    };
    let failed: Vec<_> = all().filter(fails).map(|case| case.name).collect();
    assert!(failed.is_empty(), "these cases failed: {failed:?}");
}

fn on_tasks(runtime: &mut tokio::runtime::Builder) {
    let runtime = runtime.enable_time().build().unwrap();
    every_case(|case| {
        let job = async { tokio::time::timeout(DEADLINE, twinrail::spawn(case.ranks, case.program)).await };
        runtime.block_on(job).context("it did not end")?.map(drop)
    });
}

#[test]
fn every_case_on_tasks_of_one_thread() {
    on_tasks(&mut tokio::runtime::Builder::new_current_thread());
}

#[test]
fn every_case_on_tasks_of_several_threads() {
    on_tasks(tokio::runtime::Builder::new_multi_thread().worker_threads(3));
}

/// Two ranks have a thread each, and so poll rings, on any machine with two cores.
#[test]
fn every_case_on_the_threads_of_run() {
    every_case(|case| Job::builder().ranks(case.ranks).run(case.program));
}

/// Returns how many packets were resent.
fn simulated(network: impl Fn(Simulation) -> Simulation) -> u64 {
    let resends = AtomicU64::new(0);
    every_case(|case| {
        let report = network(Job::builder().ranks(case.ranks).seed(case.name.len() as u64)).run(case.program);
        resends.fetch_add(report.stats.iter().map(|stats| stats.resends()).sum(), Relaxed);
        report.into_result().map(drop)
    });
    resends.into_inner()
}

#[test]
fn every_case_on_one_simulated_rail() {
    simulated(|job| job.rails(1));
}

#[test]
fn every_case_on_two_simulated_rails_that_damage_packets() {
    assert!(simulated(|job| job.faults(Fault::messy())) > 0);
}
