//! Paths that answer every probe and still drop messages, as a broken offload or a filter makes them do.

use twinrail::simulation::{Fault, now};

use super::*;

fn no_fragments() -> Fault {
    Fault::cut().only(|packet| piece(packet.bytes).is_some_and(|piece| piece.transfer.is_some()))
}

fn no_messages() -> Fault {
    Fault::cut().only(|packet| piece(packet.bytes).is_some())
}

/// Each fault, with a length of message that it stops.
fn droughts() -> [(Fault, usize); 6] {
    let (mtu, long) = (Fault::mtu(300), 300 * KIB);
    [
        (no_fragments(), MIB),
        (no_fragments(), long),
        (no_messages(), 8),
        (no_messages(), MIB),
        (mtu.clone(), 400),
        (mtu, MIB),
    ]
}

/// Gives the paths a good record, and passes one message round when the fault of 10 ms has begun.
async fn talk(world: Comm, len: usize) -> Result<()> {
    circulate(&world, 2, MIB).await?;
    world.sleep(ms(11) - now()).await?;
    circulate(&world, 1, len).await
}

#[test]
fn resends_back_off_and_the_peer_fails_at_the_timeout() {
    for rails in [1, 2] {
        for (fault, len) in droughts() {
            let case = format!("{len} bytes on {rails} rails, {fault:?}");
            let job = job(2).settings(settings(&[("peer_timeout", "5s")])).rails(rails).time_limit(seconds(7));
            let report = job.fault(fault.after(ms(10))).run(move |world: Comm| talk(world, len));
            let dropped = report.network.cut + report.network.oversized;
            assert!((1..5000 * u64::from(rails)).contains(&dropped), "{case}: {dropped} packets were dropped");
            assert!((seconds(5)..seconds(6)).contains(&report.elapsed), "{case}: it took {:?}", report.elapsed);
            let (_, cause) = failure(report.into_result());
            assert!(cause.contains("rail0") && cause.contains("it drops messages"), "{case}: {cause}");
        }
    }
}

#[test]
fn messages_go_on_soon_after_the_path_heals_and_a_long_quiet_follows() {
    for rails in [1, 2] {
        for (fault, len) in droughts() {
            let case = format!("{len} bytes on {rails} rails, {fault:?}");
            let job = job(2).rails(rails).fault(fault.after(ms(10)).lasting(seconds(20)));
            let report = job.run(move |world: Comm| async move {
                talk(world.clone(), len).await?;
                let done = now();
                world.sleep(seconds(100)).await?;
                circulate(&world, 1, len).await.map(|()| done)
            });
            for done in report.into_result().expect(&case) {
                assert!((seconds(20)..seconds(21)).contains(&done), "{case}: it took {done:?}");
            }
        }
    }
}

#[test]
fn messages_move_to_a_rail_that_carries_them() {
    for rail in [0, 1] {
        for (fault, len) in droughts() {
            let case = format!("{len} bytes, {fault:?} on rail {rail}");
            let job = job(2).fault(fault.rail(rail).after(ms(10))).time_limit(seconds(1));
            let report = succeeded(job.run(move |world: Comm| talk(world, len)));
            assert!(report.elapsed < ms(100), "{case}: it took {:?}", report.elapsed);
            assert!(rail == 1 || report.network.cut + report.network.oversized > 0, "{case}");
        }
    }
}
