//! Work that waits: for its communicator, for credit, for a receive of its own, or for the end of the job.

use futures::future::try_join_all;
use twinrail::simulation::Fault;
use twinrail::{Any, op};

use super::*;

#[test]
fn messages_wait_for_a_communicator_that_their_receiver_has_not_made_yet() {
    const LENS: [usize; 3] = [8, MIB, 3000];
    // One slow direction makes a rank finish the split long after the others.
    let reports = (0..3).map(|slow| {
        let delayed = Fault::delay(ms(50)).from(slow).to((slow + 1) % 3);
        succeeded(job(3).fault(delayed).run(|world: Comm| async move {
            let others = || (0..3).filter(|&rank| rank != world.rank());
            let comm = world.split_by_color(0).await?;
            let early = world.stats().peers.iter().any(|peer| peer.bytes_received >= MIB as u64);
            let sends = others().flat_map(|to| LENS.map(|len| comm.send(to, 0, contents(len as u64, len))));
            let sends = Vec::from_iter(sends);
            for (from, len) in others().flat_map(|from| LENS.map(|len| (from, len))) {
                assert!(comm.recv::<u8>(from, 0).await?.0 == contents(len as u64, len));
            }
            try_join_all(sends).await.map(|_| early)
        }))
    });
    let early = Vec::from_iter(reports.flat_map(|report| report.into_result().unwrap()));
    assert!(early.contains(&true), "no message came before its communicator");
}

#[test]
fn wildcards_take_no_message_of_a_collective() {
    _ = succeeded(job(3).run(|world: Comm| async move {
        let (mut receive, mut probe) = (world.recv::<u8>(Any, Any), world.probe(Any, Any));
        // The last rank comes late, so the others' messages wait there unmatched.
        world.sleep(ms(world.rank() as u64)).await?;
        assert_eq!(world.try_probe(Any, Any)?, None);
        assert_eq!(world.all_reduce(vec![1u32; 100_000], op::Sum).await?, [3; 100_000]);
        assert!(!receive.test() && !probe.test());
        world.barrier().await?;
        world.send((world.rank() + 1) % 3, 7, vec![9u8]).await?;
        assert_eq!(receive.await?.0, [9]);
        Ok(())
    }));
}

#[test]
fn a_rail_fails_while_sends_wait_for_credit_for_a_match_and_for_room() {
    let len = |number: u64| [8, 20 * KIB, 300 * KIB][number as usize % 3];
    for rail in [0, 1] {
        let job = job(2).settings(settings(&[("unexpected_budget", "1MiB")]));
        let job = job.faults([Fault::rate(1_000_000_000), Fault::cut().rail(rail).after(ms(10))]);
        let report = succeeded(job.run(move |world: Comm| async move {
            if world.rank() == 0 {
                return try_join_all((0..150).map(|number| world.send(1, 0, contents(number, len(number)))))
                    .await
                    .map(drop);
            }
            for first in [0, 75] {
                let receives = Vec::from_iter((0..75).map(|_| world.recv::<u8>(0, 0)));
                for (number, receive) in (first..).zip(receives) {
                    assert!(receive.await?.0 == contents(number, len(number)), "message {number} is wrong");
                }
            }
            Ok(())
        }));
        let sender = &report.stats[0];
        assert!(sender.peers[0].credit_stalls > 0 && sender.failovers() > 0 && sender.vfrag_restarts > 0);
    }
}

#[test]
fn finalizing_with_sends_to_a_silent_rank_ends_at_the_peer_timeout() {
    let report = job(2).keep_going().fault(Fault::pause(1).after(ms(1))).run(|world: Comm| async move {
        world.barrier().await?;
        world.sleep(ms(2)).await?;
        [8, MIB].into_iter().for_each(|len| drop(world.send(1, 0, vec![0u8; len])));
        Ok::<_, Error>(())
    });
    assert!((seconds(30)..seconds(36)).contains(&report.elapsed), "it took {:?}", report.elapsed);
    assert!(report.outcomes[1].is_err());
}
