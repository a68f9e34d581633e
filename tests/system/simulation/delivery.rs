//! Messages arrive intact, once and in order, whichever packets are damaged or lost.

use std::collections::HashSet;
use std::sync::Mutex;

use twinrail::simulation::{Fault, now};
use twinrail::{Any, Cancellation, Comm};

use super::*;

/// Damages the first copy of each piece that `picks` returns `true` for.
fn damage_once(picks: impl Fn(&Piece<'_>) -> bool + Send + Sync + 'static) -> Fault {
    let seen = Mutex::new(HashSet::new());
    Fault::corruption(1.0).only(move |packet| {
        let is_new = |piece: &Piece<'_>| seen.lock().unwrap().insert((packet.from, piece.transfer, piece.offset));
        piece(packet.bytes).is_some_and(|piece| picks(&piece) && is_new(&piece))
    })
}

#[test]
fn a_damaged_fragment_is_sent_again_though_all_others_arrived() {
    const LEN: usize = 200 * KIB;
    for byte in (16 * KIB..LEN).step_by(5000).chain([LEN - 1]) {
        let fault = damage_once(move |piece| piece.transfer.is_some() && piece.range().contains(&(byte as u64)));
        let report = job(2).fault(fault.from(0)).run(|world: Comm| async move { circulate(&world, 1, LEN).await });
        let report = succeeded(report);
        let dropped: u64 = report.stats[1].rails.iter().map(|rail| rail.crc_failures + rail.foreign).sum();
        assert_eq!((report.network.corrupted, dropped), (1, 1), "at byte {byte}");
        assert!((1..=3).contains(&report.stats[0].resends()), "{} resends", report.stats[0].resends());
    }
}

#[test]
fn the_resend_of_a_damaged_message_is_not_taken_for_a_duplicate() {
    for len in [0, 8, 5000, 300 * KIB] {
        let report =
            job(2).fault(damage_once(|_| true)).run(move |world: Comm| async move { circulate(&world, 5, len).await });
        let report = succeeded(report);
        assert!(report.network.corrupted >= 10 && report.stats[0].crc_failures() > 0);
    }
}

#[test]
fn a_damaged_message_keeps_its_place_in_the_matching_order() {
    let first = damage_once(|piece| piece.bytes.windows(5).any(|bytes| bytes == b"first"));
    let report = job(2).fault(first).run(|world: Comm| async move {
        world.barrier().await?;
        let texts = ["first", "second", "third"];
        if world.rank() == 0 {
            for text in texts {
                drop(world.send(1, 0, text.as_bytes()));
                world.sleep(us(2)).await?;
            }
        } else {
            for (receive, text) in texts.map(|text| (world.recv::<u8>(Any, Any), text)) {
                assert_eq!(receive.await?.0, text.as_bytes());
            }
        }
        Ok(())
    });
    assert_eq!(succeeded(report).network.corrupted, 1);
}

#[test]
fn a_receive_is_cancelled_before_it_matches_and_never_after() {
    let run = |wait| {
        let report = job(2).run(move |world: Comm| async move {
            world.barrier().await?;
            if world.rank() == 0 {
                world.sleep(us(100)).await?;
                return world.send(1, 0, contents(1, MIB)).await.map(|_| None);
            }
            let mut receive = world.recv::<u8>(0, 0);
            world.sleep(us(wait)).await?;
            let (has_matched, is_whole) = (world.stats().peers[0].bytes_received >= MIB as u64, receive.test());
            let received = receive.cancel().await?;
            assert_eq!(matches!(received, Cancellation::Completed(_)), has_matched);
            let (bytes, _) = match received {
                Cancellation::Completed(received) => received,
                Cancellation::Cancelled(()) => world.recv::<u8>(0, 0).await?,
            };
            assert!(bytes == contents(1, MIB));
            Ok(Some((has_matched, is_whole)))
        });
        report.into_result().unwrap()[1].unwrap()
    };
    let stages: HashSet<_> = (0..1500).step_by(50).map(run).collect();
    assert_eq!(stages, [(false, false), (true, false), (true, true)].into());
}

#[test]
fn a_receiver_that_comes_minutes_late_does_not_look_like_a_dead_link() {
    let report = job(2).run(|world: Comm| async move {
        if world.rank() == 1 {
            world.sleep(seconds(180)).await?;
        }
        circulate(&world, 1, MIB).await
    });
    let report = succeeded(report);
    assert!(report.elapsed > seconds(180));
    assert!(report.stats.iter().all(|stats| stats.failovers() == 0 && stats.paths().all(|path| path.healthy)));
    assert!(report.stats[0].rails.iter().map(|rail| rail.bytes_sent).sum::<u64>() < (MIB + 200 * KIB) as u64);
}

#[test]
fn order_holds_past_65536_packets_and_messages() {
    const COUNT: u32 = 70_000;
    let report = job(2).rails(1).faults(Fault::messy()).run(|world: Comm| async move {
        for number in 0..COUNT {
            if world.rank() == 0 {
                world.send(1, 0, vec![number; 400]).await?;
            } else {
                assert!(world.recv::<u32>(0, 0).await?.0 == [number; 400]);
            }
        }
        Ok(())
    });
    let report = succeeded(report);
    assert!(report.stats[0].rails[0].packets_sent > 1 << 16);
    assert!(report.stats[0].resends() > 0 && report.stats[1].paths().any(|path| path.duplicates > 0));
}

#[test]
fn a_wildcard_receive_starves_no_sender() {
    let report = job(5).run(|world: Comm| async move {
        world.barrier().await?;
        let mut served = [0; 5];
        if world.rank() > 0 {
            for _ in 0..100 {
                world.send(0, 0, vec![0u8]).await?;
                world.sleep(us(10)).await?;
            }
            return Ok(());
        }
        world.sleep(ms(10)).await?;
        for _ in 0..400 {
            served[world.recv::<u8>(Any, 0).await?.1.source] += 1;
            let (fewest, most) = (served[1..].iter().min().unwrap(), served[1..].iter().max().unwrap());
            assert!(most - fewest <= 20, "{served:?}");
        }
        Ok(())
    });
    _ = succeeded(report);
}

#[test]
fn unexpected_messages_stay_within_the_budget_and_their_senders_wait() {
    let report = job(4).settings(settings(&[("unexpected_budget", "1MiB")])).run(|world: Comm| async move {
        if world.rank() > 0 {
            for number in 0..2000 {
                world.send(0, 0, contents(number, KIB)).await?;
            }
            assert!(now() > seconds(1));
            return Ok(());
        }
        world.sleep(seconds(1)).await?;
        let held: u64 = world.stats().peers.iter().map(|peer| peer.bytes_received).sum();
        assert!((200 * KIB..=MIB).contains(&(held as usize)), "{held} bytes are held");
        for number in 0..2000 {
            for source in 1..4 {
                assert!(world.recv::<u8>(source, 0).await?.0 == contents(number, KIB));
            }
        }
        Ok(())
    });
    _ = succeeded(report);
}

#[test]
fn every_rank_finishes_though_the_last_acks_are_lost() {
    let mut lost = 0;
    for seed in 0..1000 {
        let job = job(2 + seed as usize % 4).seed(seed).fault(Fault::loss(0.1));
        let report = succeeded(job.run(|world: Comm| async move { world.barrier().await }));
        assert!(report.elapsed < seconds(5), "seed {seed} took {:?}", report.elapsed);
        lost += report.network.lost;
    }
    assert!(lost > 1000);
}

#[test]
fn a_transfer_finishes_while_nobody_waits_for_it() {
    let report = job(2).run(|world: Comm| async move {
        let other = 1 - world.rank();
        let (mut receive, mut send) = (world.recv::<u8>(other, 0), world.send(other, 0, contents(1, 4 * MIB)));
        world.sleep(seconds(100)).await?;
        assert!(receive.test() && send.test() && world.failures().is_empty());
        assert!(receive.await?.0 == contents(1, 4 * MIB));
        Ok::<_, Error>(())
    });
    _ = succeeded(report);
}
