//! The simulator itself, as a program's tests use it.

use std::panic::catch_unwind;

use twinrail::simulation::{Fault, now};
use twinrail::{Any, Comm, ErrorKind, Result};

use super::*;

#[test]
fn a_seed_repeats_its_run_exactly_and_another_seed_does_not() {
    let run = |seed| {
        let report = job(5).hosts(3).seed(seed).faults(Fault::messy()).run(|world: Comm| async move {
            circulate(&world, 3, 100 * KIB).await?;
            (0..5).for_each(|to| drop(world.send(to, 1, vec![0u8])));
            let mut history = Vec::new();
            for _ in 0..5 {
                history.push((world.recv::<u8>(Any, 1).await?.1.source, now()));
            }
            Ok::<_, Error>(history)
        });
        (report.network, report.elapsed, format!("{:?}", report.stats), report.into_result().unwrap())
    };
    for seed in 0..10 {
        assert!(run(seed) == run(seed) && run(seed).3 != run(seed + 1).3);
    }
}

#[test]
fn a_deadlock_is_reported_at_once_with_its_source_line() {
    for faults in [vec![], Fault::messy().into()] {
        let (is_calm, line) = (faults.is_empty(), line!() + 1);
        let report = job(3).faults(faults).run(|world: Comm| world.recv::<u8>((world.rank() + 1) % 3, 9));
        assert!(!is_calm || report.elapsed < ms(10), "it took {:?}", report.elapsed);
        for error in report.outcomes.into_iter().map(Result::unwrap_err) {
            let ErrorKind::Deadlock { report, .. } = error.kind() else { panic!("{error}") };
            assert!(report.contains(&format!("simulator.rs:{line}")) && report.contains("rank 2"), "{report}");
        }
    }
}

#[test]
fn a_wait_for_something_outside_the_job_is_a_deadlock_too() {
    let report = job(2).run(|_: Comm| std::future::pending::<Result<()>>());
    assert!(matches!(report.into_result().unwrap_err().kind(), ErrorKind::Deadlock { .. }));
}

#[test]
fn a_job_that_never_ends_stops_at_the_time_limit() {
    let report = job(2).time_limit(ms(20)).run(|world: Comm| async move { circulate(&world, u64::MAX, 8).await });
    assert!(report.into_result().unwrap_err().to_string().contains("time limit"));
}

#[test]
fn a_ranks_own_error_comes_before_the_failures_that_it_causes() {
    let report = job(4).run(|world: Comm| async move {
        anyhow::ensure!(world.rank() != 2, "no input file");
        Ok(world.barrier().await?)
    });
    assert!(report.outcomes.iter().all(|outcome| outcome.is_err()));
    assert_eq!(report.into_result().unwrap_err().to_string(), "no input file");
}

#[test]
fn a_ranks_panic_fails_the_test_and_names_the_rank_and_the_seed() {
    let panic = catch_unwind(|| {
        job(4).seed(77).run(|world: Comm| async move {
            assert!(world.rank() != 2, "a false claim");
            world.barrier().await
        })
    });
    let text = *panic.map(drop).unwrap_err().downcast::<String>().unwrap();
    assert!(["rank 2", "seed 77", "a false claim"].iter().all(|part| text.contains(part)), "{text}");
}

#[test]
fn a_loop_that_only_tests_a_request_lets_time_pass() {
    let report = job(2).run(|world: Comm| async move {
        let (mut receive, send) = (world.recv::<u8>(1 - world.rank(), 0), world.send(1 - world.rank(), 0, vec![1u8]));
        while !receive.test() {
            tokio::task::yield_now().await;
        }
        send.await.map(drop)
    });
    _ = succeeded(report);
}

#[test]
#[should_panic = "await the request instead"]
fn a_rank_that_blocks_its_thread_is_told_why_it_cannot() {
    _ = job(2).run(|world: Comm| async move { world.barrier().wait() });
}

#[test]
#[should_panic = "the watcher's claim"]
fn a_watchers_panic_is_not_taken_for_a_transports() {
    _ = job(2).watch(|packet| assert!(packet.from == 0, "the watcher's claim")).run(|world: Comm| world.barrier());
}

#[test]
fn a_job_that_makes_no_sense_is_refused_with_the_reason() {
    for (job, reason) in [
        (job(2).fault(Fault::kill(2)), "no rank 2"),
        (job(2).fault(Fault::cut().rail(2)), "no rail 2"),
        (job(2).fault(Fault::loss(5.0)), "not a probability"),
        (job(2).fault(Fault::cut().repeated(3, ms(1))), "must end"),
        (job(2).hosts(0), "hosts"),
        (job(0), "one rank"),
    ] {
        let error = job.run(|world: Comm| async move { world.barrier().await }).into_result().unwrap_err();
        assert!(error.to_string().contains(reason), "{error}");
    }
}
