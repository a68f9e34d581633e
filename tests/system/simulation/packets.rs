//! Which packets cross, on which channel and rail, and how they are counted.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use twinrail::simulation::{Datagram, Fault, now};
use twinrail::stats::PacketCounts;
use twinrail_transports::Channel;

use super::*;

/// After a barrier and a pause, sends one message from rank 0 to rank 1, and lets its acks return.
async fn pass(world: Comm, len: usize) -> Result<()> {
    world.barrier().await?;
    world.sleep(ms(10) - now()).await?;
    if world.rank() == 0 {
        world.send(1, 0, contents(1, len)).await?;
    } else {
        assert!(world.recv::<u8>(0, 0).await?.0 == contents(1, len));
    }
    world.sleep(ms(1)).await
}

/// Drops the first packet that `picks` returns `true` for.
fn lose_one(picks: impl Fn(Datagram<'_>) -> bool + Send + Sync + 'static) -> Fault {
    let lost = AtomicBool::new(false);
    Fault::cut().only(move |packet| picks(packet) && !lost.swap(true, Relaxed))
}

#[test]
fn acks_and_tiny_messages_take_the_priority_channel_and_pass_waiting_bulk() {
    let seen = Arc::new(Mutex::new(HashSet::new()));
    let record = seen.clone();
    let job = job(2).rails(1).fault(Fault::rate(1_000_000_000)).watch(move |packet| {
        let kind = match piece(packet.bytes) {
            Some(piece) if piece.transfer.is_some() => "fragment",
            Some(piece) if piece.bytes.ends_with(b"tiny") => "tiny",
            None if !Header::parse(packet.bytes).unwrap().urgent => "ack",
            _ => return,
        };
        record.lock().unwrap().insert((kind, Header::parse(packet.bytes).unwrap().lane.channel));
    });
    _ = succeeded(job.run(|world: Comm| async move {
        if world.rank() == 0 {
            let bulk = world.send(1, 0, vec![0u8; 8 * MIB]);
            world.sleep(ms(10)).await?;
            return world.send(1, 1, &b"tiny"[..]).await.and(bulk.await).map(drop);
        }
        let mut bulk = world.recv::<u8>(0, 0);
        world.recv::<u8>(0, 1).await?;
        assert!(now() < ms(13) && !bulk.test(), "it came after {:?}", now());
        bulk.await.map(drop)
    }));
    let expected = [("ack", Channel::Priority), ("tiny", Channel::Priority), ("fragment", Channel::Data)];
    assert_eq!(*seen.lock().unwrap(), expected.into());
}

#[test]
fn small_messages_take_the_near_nic_and_large_ones_both() {
    for far in [0, 1] {
        _ = succeeded(job(2).nics(move |nic| nic.far = nic.rail == far).run(move |world: Comm| async move {
            let sent = |rail| path(&world, 1 - world.rank(), rail).sent;
            circulate(&world, 5, 8).await?;
            let before = sent(far).messages;
            circulate(&world, 100, 8).await?;
            assert!(sent(far).messages == before && sent(1 - far).messages >= 50);
            circulate(&world, 1, 4 * MIB).await?;
            assert!(sent(0).fragments > 500 && sent(1).fragments > 500);
            Ok(())
        }));
    }
}

#[test]
fn a_gap_is_filled_at_once_and_a_lost_tail_after_a_probe() {
    let resends = |len, fault: Fault| {
        let job = job(2).rails(1).fault(fault.from(0).after(ms(5)));
        let report = succeeded(job.run(move |world: Comm| pass(world, len)));
        assert!(report.elapsed < ms(13), "it took {:?}", report.elapsed);
        let path = report.stats[0].paths().next().unwrap();
        (path.fast_resends, path.timeout_resends)
    };
    let first_piece = || lose_one(|packet| piece(packet.bytes).is_some());
    assert_eq!(resends(20 * KIB, first_piece()), (1, 0));
    assert_eq!(resends(8, first_piece()), (0, 1));
}

#[test]
fn an_unanswered_announcement_is_probed_ever_more_rarely_and_without_its_bytes() {
    let deaf = Fault::cut().from(1).after(ms(5)).lasting(seconds(10));
    let report = succeeded(job(2).rails(1).fault(deaf).run(|world: Comm| pass(world, MIB)));
    let (sender, receiver) = (report.stats[0].paths().next().unwrap(), report.stats[1].paths().next().unwrap());
    assert!(report.elapsed > seconds(10));
    assert_eq!((report.stats[0].resends(), receiver.duplicates), (0, 0));
    assert!((40..200).contains(&sender.sent.probes), "{} probes", sender.sent.probes);
}

#[test]
fn both_ends_count_the_same_packets_of_each_kind() {
    let report = succeeded(job(2).rails(1).run(|world: Comm| pass(world, MIB)));
    let [sender, receiver] = [0, 1].map(|rank| report.stats[rank].paths().next().unwrap());
    let kinds = |counts: PacketCounts| [counts.messages, counts.fragments, counts.acks, counts.probes];
    assert_eq!(kinds(sender.sent), kinds(receiver.received));
    assert_eq!(kinds(receiver.sent), kinds(sender.received));
    assert!(sender.sent.fragments > (MIB / 1500) as u64 && receiver.sent.fragments == 0 && receiver.sent.acks > 0);
    assert!(sender.peak_in_flight > 64 * KIB && receiver.peak_in_flight < 2 * KIB);
}
