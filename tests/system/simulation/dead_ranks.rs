//! Every rank hears of one that exits or falls silent, and nobody is declared dead early.

use twinrail::simulation::{Fault, now};
use twinrail::{Any, Comm, ErrorKind, Result, op};

use super::*;

/// Checks that all ranks but `dead` succeeded.
#[track_caller]
fn survived<T>(report: Report<T, Error>, dead: &[usize]) -> Vec<T> {
    let values = report.outcomes.into_iter().enumerate().filter_map(|(rank, outcome)| match outcome {
        Ok(value) if !dead.contains(&rank) => Some(value),
        Err(_) if dead.contains(&rank) => None,
        Ok(_) => panic!("rank {rank} should have died, with seed {}", report.seed),
        Err(error) => panic!("rank {rank} failed with seed {}: {error}", report.seed),
    });
    values.collect()
}

#[test]
fn an_exit_is_known_within_a_second_and_silence_at_the_timeout_even_to_strangers() {
    for (fault, when) in [(Fault::kill(11), ms(5)..seconds(1)), (Fault::pause(11), seconds(29)..seconds(35))] {
        for hosts in [16, 4, 1] {
            let job = job(16).hosts(hosts).keep_going().faults(Fault::messy()).fault(fault.clone().after(ms(5)));
            let report = job.run(|world: Comm| async move {
                assert_eq!(failure(world.recv::<u8>(Any, Any).await).0, 11);
                assert_eq!(world.failures().iter().map(|failure| failure.rank).collect::<Vec<_>>(), [11]);
                Ok::<_, Error>(now())
            });
            let times = survived(report, &[11]);
            assert!(times.iter().all(|time| when.contains(time)), "{fault:?} on {hosts} hosts: {times:?}");
        }
    }
}

#[test]
fn whatever_waits_for_a_dead_rank_fails_after_the_messages_that_had_arrived() {
    for (fault, hosts) in [(Fault::kill(1), 3), (Fault::kill(1), 1), (Fault::pause(1), 3), (Fault::pause(1), 1)] {
        let report = job(3).hosts(hosts).keep_going().fault(fault.after(ms(10))).run(|world: Comm| async move {
            if world.rank() == 1 {
                for to in [0, 2] {
                    world.send(to, 0, contents(1, 100)).await?;
                    drop(world.send(to, 1, contents(2, MIB)));
                }
                return world.sleep(seconds(100)).await;
            }
            let (large, small) = (world.send(1, 0, vec![0u8; MIB]), world.send_synchronous(1, 0, vec![0u8]));
            let (named, wildcard, barrier) = (world.recv::<u8>(1, 7), world.recv::<u8>(Any, 7), world.barrier());
            let failures = [failure(large.await), failure(small.await), failure(named.await), failure(wildcard.await)];
            assert!(failures.iter().all(|(rank, _)| *rank == 1) && failure(barrier.await).0 == 1);

            assert!(world.recv::<u8>(1, 0).await?.0 == contents(1, 100));
            assert_eq!(failure(world.recv::<u8>(1, 1).await).0, 1, "a message that was only announced is lost");
            assert_eq!(failure(world.send(1, 0, vec![0u8]).await).0, 1);

            let other = 2 - world.rank();
            let send = world.send(other, 0, contents(3, MIB));
            assert!(world.recv::<u8>(other, 0).await?.0 == contents(3, MIB));
            send.await.map(drop)
        });
        survived(report, &[1]);
    }
}

#[test]
fn by_default_a_death_ends_the_job_and_is_what_the_user_sees() {
    for fault in [Fault::kill(2), Fault::pause(2)] {
        let report =
            job(4).fault(fault.after(ms(1))).run(|world: Comm| async move { circulate(&world, 1 << 30, 100).await });
        assert!(report.outcomes.iter().all(Result::is_err));
        assert_eq!(failure(report.into_result()).0, 2);
    }
}

#[test]
fn survivors_agree_on_who_is_left_though_another_rank_dies_meanwhile() {
    let mut sizes_seen = [false; 2];
    for seed in 0..200 {
        let (first, second) = (seed as usize % 6, (seed as usize % 6 + 1 + seed as usize / 6 % 5) % 6);
        let kills = [Fault::kill(first).after(ms(1)), Fault::kill(second).after(ms(1) + us(seed * 3))];
        let report =
            job(6).seed(seed).keep_going().fault(Fault::loss(0.02)).faults(kills).run(|world: Comm| async move {
                failure(world.recv::<u8>(Any, Any).await);
                let first_try = world.shrink().await?;
                world.sleep(ms(100)).await?;
                let members = first_try.shrink().await?.all_reduce(vec![1u32 << world.rank()], op::Sum).await?[0];
                Ok::<_, Error>((first_try.size(), members))
            });
        let views = survived(report, &[first, second]);
        assert!(
            views.iter().all(|view| *view == (views[0].0, 0b11_1111 ^ 1 << first ^ 1 << second)),
            "{seed}: {views:?}"
        );
        sizes_seen[views[0].0 - 4] = true;
    }
    assert_eq!(sizes_seen, [true; 2], "the second death came now before the agreement, now after");
}

#[test]
fn a_stopped_or_starved_rank_is_not_dead_before_the_timeout() {
    let stopped = Fault::pause(1).after(us(100)).lasting(seconds(28));
    let starved = Fault::pause(1).after(us(100)).lasting(seconds(5)).repeated(20, seconds(5) + us(30));
    for (fault, hosts) in [(stopped.clone(), 3), (stopped, 1), (starved.clone(), 3), (starved, 1)] {
        let job = job(3).hosts(hosts).fault(fault);
        let report = succeeded(job.run(|world: Comm| async move { circulate(&world, 100, 200 * KIB).await }));
        assert!(report.elapsed > seconds(28));
    }
}

#[test]
fn a_job_that_is_suspended_for_an_hour_carries_on() {
    for hosts in [4, 2] {
        let pauses =
            (0..4).map(|rank| Fault::pause(rank).after(ms(1 + rank as u64 % 2)).lasting(seconds(3600 + rank as u64)));
        let job = job(4).hosts(hosts).faults(pauses);
        let report = succeeded(job.run(|world: Comm| async move { circulate(&world, 50, 200 * KIB).await }));
        assert!(report.elapsed > seconds(3600));
    }
}

#[test]
fn a_rank_that_returns_after_it_was_declared_dead_stays_out_and_harms_nobody() {
    let report =
        job(4).keep_going().fault(Fault::pause(2).after(ms(1)).lasting(seconds(50))).run(|world: Comm| async move {
            let error = loop {
                if let Err(error) = world.barrier().await {
                    break error;
                }
            };
            assert!(world.rank() == 2 || matches!(error.kind(), ErrorKind::PeerFailed { rank: 2, .. }), "{error}");
            let rest = world.shrink().await?;
            world.sleep(seconds(100)).await?;
            circulate(&rest, 2, MIB).await.map(|()| rest.size())
        });
    assert_eq!(survived(report, &[2]), [3; 3]);
}

#[test]
fn a_rank_that_is_cut_off_does_not_take_the_others_with_it() {
    for seed in 0..20 {
        let report =
            job(5).seed(seed).keep_going().fault(Fault::cut().at(3).after(ms(1))).run(|world: Comm| async move {
                while world.barrier().await.is_ok() {}
                world.shrink().await.map(|rest| rest.size())
            });
        assert_eq!(survived(report, &[3]), [4; 4]);
    }
}
