//! Traces on the virtual clock, where the true cause of each wait is known.

use std::time::Duration;

use twinrail::simulation::{Fault, Report};
use twinrail::trace::{ActorKind, MarkKind, Trace};
use twinrail::{Comm, Error, Job, Result, Settings, op};

use super::assert_has;
use super::traces::{place, read, summarise};

/// Simulates a traced job, and returns its trace, its summary and its report.
fn explain(
    ranks: usize,
    faults: impl IntoIterator<Item = Fault>,
    rank: impl AsyncFnOnce(Comm) -> Result<()> + Clone,
) -> (Trace, String, Report<(), Error>) {
    let ((_directory, file), mut settings) = (place(), Settings::default());
    (settings.trace, settings.unexpected_budget) = (Some(file.clone()), 1 << 20);
    let report = Job::builder().ranks(ranks).settings(settings).seed(1).faults(faults).run(|world| rank(world));
    (read(&file), summarise(&file).output, report)
}

async fn ping_pong(world: Comm) -> Result<()> {
    for round in 0..400 {
        match round % 2 == world.rank() {
            true => _ = world.send(1 - world.rank(), 0, vec![0_u64]).await?,
            false => _ = world.recv::<u64>(1 - world.rank(), 0).await?,
        }
    }
    Ok(())
}

fn count(trace: &Trace, kind: MarkKind) -> u64 {
    trace.marks.iter().filter(|mark| mark.kind == kind).count() as u64
}

#[test]
fn a_rank_that_is_late_for_a_collective_is_blamed_in_virtual_time() {
    let (trace, summary, report) = explain(8, [], async |world: Comm| {
        world.sleep(Duration::from_secs(if world.rank() == 5 { 100 } else { 0 })).await?;
        world.all_reduce(vec![1.0], op::Sum).await.map(drop)
    });
    report.into_result().unwrap();
    assert_eq!(trace.duration() / 1_000_000_000, 100);
    assert_has(&summary, &["100% of that was due to a late peer: above all rank 5", "all_reduce at tests/system"]);
}

#[test]
fn loss_is_told_from_a_late_peer_and_a_resent_message_keeps_its_id() {
    let (trace, summary, report) = explain(2, [Fault::loss(0.1), Fault::corruption(0.1)], ping_pong);
    assert_has(&summary, &["due to loss", "resend: ", "crc_failure: "]);
    assert!((1..=report.stats.iter().map(|it| it.crc_failures()).sum()).contains(&count(&trace, MarkKind::CrcFailure)));
    let resent: Vec<_> = trace.marks.iter().filter(|it| it.kind == MarkKind::Resend && it.message.is_some()).collect();
    let left_again = |mark: &&twinrail::trace::Mark| {
        let later = trace.deliveries.iter().filter(|it| it.message == mark.message && it.time > mark.time);
        later.filter(|it| it.rank == mark.rank).any(|it| it.to == ActorKind::Transport)
    };
    assert!(resent.len() > 10 && resent.iter().all(left_again));
}

#[test]
fn a_failover_is_blamed_and_the_traffic_moves_to_the_other_rail() {
    let (trace, summary, report) = explain(2, [Fault::cut().rail(0).after(Duration::from_micros(500))], ping_pong);
    assert_has(&summary, &["due to a failover", "on rail0"]);
    assert_eq!(count(&trace, MarkKind::Failover), report.stats.iter().map(|it| it.failovers()).sum::<u64>());
    assert_eq!(trace.traffic.iter().max_by_key(|it| it.time).map(|it| trace.name(it.rail)), Some("rail1"));
}

#[test]
fn a_sender_that_outruns_its_receiver_waits_for_credits() {
    let (trace, summary, report) = explain(2, [], async |world: Comm| {
        for _ in 0..200 {
            if world.rank() == 0 {
                world.send(1, 0, vec![0_u8; 20_000]).await?;
            } else {
                world.sleep(Duration::from_millis(1)).await?;
                world.recv::<u8>(0, 0).await?;
            }
        }
        Ok(())
    });
    assert_has(&summary, &["due to credits"]);
    assert_eq!(count(&trace, MarkKind::CreditStall), report.stats[0].peers[0].credit_stalls);
}

#[test]
fn restarts_and_a_kill_are_recorded() {
    let faults = [Fault::transport_errors(0.02), Fault::kill(1).after(Duration::from_millis(5))];
    let (trace, summary, _) = explain(2, faults, async |world: Comm| {
        loop {
            ping_pong(world.clone()).await?;
        }
    });
    assert!(count(&trace, MarkKind::Restart) > 0 && !trace.ranks[1].finished);
    assert_has(&summary, &["the first to stop was rank 1"]);
}
