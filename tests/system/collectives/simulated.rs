//! Collectives on several hosts, over a bad network, and among ranks that die.

use std::time::Duration;

use fastrand::Rng;
use twinrail::simulation::Fault;
use twinrail::{Comm, ErrorKind, Job, Result, op};
use twinrail_tests::collectives::{Case, check_all};

use super::communicators::members;

#[test]
fn every_collective_is_right_on_several_hosts_over_a_bad_network() {
    for (size, hosts) in [(2, 2), (3, 2), (5, 5), (8, 3), (13, 6)] {
        let job = Job::builder().ranks(size).seed(size as u64).hosts(hosts).faults(Fault::messy());
        let report = job.run(|world: Comm| async move { check_all(&world, 5, &[0, 2, 40, 700, 15_000]).await });
        assert!(report.network.lost > 0 && report.network.corrupted > 0);
        report.into_result().unwrap();
    }
}

#[test]
fn what_follows_the_route_of_the_sweep_is_right_from_every_root() {
    for (size, hosts) in [(3, 1), (3, 2), (7, 2), (9, 4), (11, 7), (19, 1)] {
        let report = Job::builder().ranks(size).seed(1).hosts(hosts).run(move |world: Comm| async move {
            for root in 0..size {
                let case = Case { len: 5, root, commutative: root % 2 == 0, seed: root as u64 };
                case.check(&world).await?;
                Case { len: 4000, ..case }.check_broadcasts(&world).await?;
            }
            Result::<()>::Ok(())
        });
        report.into_result().unwrap();
    }
}

#[test]
fn a_large_all_reduce_crosses_between_two_hosts_no_more_than_it_must() {
    const BYTES: u64 = 1 << 20;
    let report = Job::builder().ranks(8).seed(1).hosts(2).run(|world: Comm| async move {
        assert_eq!(
            members(&world.split_shared().await?, &world).await?,
            Vec::from_iter((world.rank() % 2..8).step_by(2))
        );
        world.all_reduce(vec![1u8; BYTES as usize], op::Sum).await.map(|total| assert_eq!(total[0], 8))
    });
    let sent = report.stats.iter().enumerate().flat_map(|(rank, stats)| {
        stats.peers.iter().filter(move |peer| peer.rank % 2 != rank % 2).map(|peer| peer.bytes_sent)
    });
    // A ring in rank order would cross with all of its 14 MiB.
    assert!(sent.sum::<u64>() < 4 * BYTES);
    report.into_result().unwrap();
}

#[test]
fn quiesce_waits_for_a_transfer_that_nobody_awaits() {
    let job = Job::builder().ranks(3).seed(1).faults(Fault::messy());
    let report = job.run(|world: Comm| async move {
        let incoming = world.recv::<u8>((world.rank() + 2) % 3, 0);
        drop(world.send((world.rank() + 1) % 3, 0, vec![1u8; 2 << 20]));
        assert_eq!(world.quiesce().await?.unreceived, 0);
        futures::FutureExt::now_or_never(incoming).expect("the message is still on its way").map(drop)
    });
    report.into_result().unwrap();
}

/// Runs collectives of every size, and shrinks whenever one fails. Gives the members of each new communicator.
async fn survive(world: Comm, seed: u64, survivors: usize) -> Result<Vec<Vec<usize>>> {
    let (mut comm, mut history) = (world.clone(), Vec::new());
    while comm.size() > survivors {
        // Each attempt has a communicator of its own, which is dropped while others may still be sending on it.
        let attempt = async { check_all(&comm.duplicate().await?, seed, &[[3, 15_000][seed as usize % 2]]).await };
        if let Err(error) = attempt.await {
            assert!(matches!(error.kind(), ErrorKind::PeerFailed { .. }), "{error}");
            comm = comm.shrink().await?;
            history.push((0..comm.size()).filter_map(|rank| comm.world_rank(rank)).collect());
        }
    }
    assert_eq!(Some(&members(&comm, &world).await?), history.last());
    Ok(history)
}

#[test]
fn survivors_agree_on_who_is_left_whoever_dies_meanwhile() {
    let mut died_during_a_shrink = 0;
    for seed in 0..150 {
        let mut random = Rng::with_seed(seed);
        let size = random.usize(3..8);
        // The lowest ranks lead the agreement, so they are the worst to lose.
        let mut doomed: Vec<_> = (0..size).collect();
        random.shuffle(&mut doomed[..if seed % 3 == 0 { size } else { 3 }]);
        doomed.truncate(random.usize(1..size.min(4)));

        let job = Job::builder().ranks(size).seed(seed).hosts(random.usize(2..=size)).fault(Fault::loss(0.03));
        let (mut job, mut time) = (job.keep_going(), random.u64(..1500));
        for &rank in &doomed {
            job = job.fault(Fault::kill(rank).after(Duration::from_micros(time)));
            time += random.u64(..400);
        }
        let alive: Vec<_> = (0..size).filter(|rank| !doomed.contains(rank)).collect();
        let survivors = alive.len();
        let report = job.run(move |world: Comm| survive(world, seed, survivors));

        let history =
            |rank: usize| report.outcomes[rank].as_ref().unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert!(alive.iter().all(|&rank| history(rank) == history(alive[0])), "seed {seed}");
        assert_eq!(history(alive[0]).last(), Some(&alive), "seed {seed}");
        died_during_a_shrink += usize::from(history(alive[0]).len() < doomed.len());
    }
    assert!(died_during_a_shrink > 10);
}
