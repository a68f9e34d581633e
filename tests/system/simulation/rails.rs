//! A job survives its rails: cuts, flaps, shrinking MTUs and crashing Transports.

use std::net::{Ipv4Addr, Ipv6Addr};

use twinrail::simulation::{Datagram, Fault, now};
use twinrail::{Comm, Result, op};
use twinrail_transports::Channel;

use super::*;

const GBIT: u64 = 1_000_000_000;

/// Circulates messages until `end`, and returns the longest time that one took.
async fn circulate_until(world: &Comm, end: Duration, len: usize) -> Result<Duration> {
    let mut longest = Duration::ZERO;
    loop {
        let start = now();
        circulate(world, 1, len).await?;
        let is_over = world.all_reduce(vec![u8::from(now() > end)], op::Max).await?[0] == 1;
        longest = longest.max(now() - start);
        if is_over {
            return Ok(longest);
        }
    }
}

/// Checks that `rail` carries a fair part of a large message from rank 0 to rank 1.
async fn check_in_use(world: &Comm, rail: u8) -> Result<()> {
    let peer = (world.rank() + 1) % world.size();
    let before = path(world, peer, rail).bytes_acked;
    circulate(world, 2, 2 * MIB).await?;
    let path = path(world, peer, rail);
    assert!(path.healthy && path.bytes_acked - before > MIB as u64, "rail{rail} is not in use: {path:#?}");
    Ok(())
}

fn ways_to_lose(rail: u8) -> [Fault; 7] {
    let faults = [
        Fault::cut(),
        Fault::cut().from(0),
        Fault::cut().to(0),
        Fault::link_down().at(0),
        Fault::transport_errors(1.0).at(0),
        Fault::transport_panics(1.0).at(1),
        Fault::transport_stall().at(0),
    ];
    faults.map(|fault| fault.rail(rail))
}

#[test]
fn losing_either_rail_stalls_messages_briefly_and_it_returns_once_healed() {
    for (len, rate) in [(8, GBIT / 100), (256 * KIB, GBIT / 2)] {
        for (rail, fault) in [0, 1].into_iter().flat_map(|rail| ways_to_lose(rail).map(|fault| (rail, fault))) {
            println!("{len} bytes, {fault:?}");
            let slow = Fault::rate(rate).lasting(ms(150));
            let report =
                job(2).faults([slow, fault.after(ms(20)).lasting(ms(130))]).run(move |world: Comm| async move {
                    let longest = circulate_until(&world, ms(130), len).await?;
                    assert!(longest < ms(100), "a stall of {longest:?}");
                    world.sleep(seconds(2)).await?;
                    check_in_use(&world, rail).await
                });
            let report = succeeded(report);
            let struck = report.network.cut + report.network.errors + report.network.panics + report.network.stalls;
            assert!(len == 8 || struck > 0 && report.stats.iter().any(|stats| stats.failovers() > 0));
        }
    }
}

#[test]
fn a_large_all_reduce_survives_a_cut_a_one_way_cut_and_twenty_flaps() {
    const COUNT: usize = 64 * MIB / 8;
    let cut = || Fault::cut().rail(0).after(ms(20));
    for fault in
        [cut().lasting(seconds(3)), cut().from(1).lasting(seconds(3)), cut().lasting(ms(60)).repeated(20, ms(120))]
    {
        let slow = Fault::rate(GBIT / 5).lasting(seconds(3));
        let report = job(2).faults([slow, fault]).run(|world: Comm| async move {
            let rank = world.rank() as u64;
            let sum =
                world.all_reduce((0..COUNT as u64).map(|index| index << rank).collect::<Vec<_>>(), op::Sum).await?;
            assert!(sum.len() == COUNT && sum.iter().zip(0..).all(|(&sum, index)| sum == 3 * index));
            world.sleep(seconds(30)).await?;
            check_in_use(&world, 0).await
        });
        let report = succeeded(report);
        assert!(report.network.cut > 0 && report.stats.iter().any(|stats| stats.vfrag_restarts > 0));
        let sent: u64 = report.stats[0].rails.iter().map(|rail| rail.bytes_sent).sum();
        assert!(sent < 76 * MIB as u64, "acked bytes were sent again: {sent} in all");
    }
}

#[test]
fn a_path_fails_for_one_peer_and_not_for_the_others() {
    let report = job(3).fault(Fault::cut().rail(0).from(0).to(1).after(ms(1))).run(|world: Comm| async move {
        circulate(&world, 20, MIB).await?;
        world.sleep(seconds(1)).await?;
        match world.rank() {
            0 => {
                world.send(2, 1, contents(1, 4 * MIB)).await?;
                assert!(!path(&world, 1, 0).healthy && path(&world, 2, 0).bytes_acked > MIB as u64);
            }
            2 => assert!(world.recv::<u8>(0, 1).await?.0 == contents(1, 4 * MIB)),
            _ => {}
        }
        Ok(())
    });
    assert!(succeeded(report).network.cut > 0);
}

#[test]
fn a_job_continues_after_every_rail_was_down_for_less_than_the_timeout() {
    for fault in [Fault::cut(), Fault::cut().from(1), Fault::link_down(), Fault::transport_stall()] {
        for start in [us(0), us(200), us(700)] {
            println!("{fault:?} after {start:?}");
            let job = job(3).fault(fault.clone().after(start).lasting(seconds(25)));
            let report = succeeded(job.run(|world: Comm| async move { circulate(&world, 10, 300 * KIB).await }));
            assert!((seconds(25)..seconds(28)).contains(&report.elapsed), "it took {:?}", report.elapsed);
        }
    }
}

#[test]
fn with_no_path_left_every_kind_of_operation_fails_and_names_each_rail() {
    let report = job(2).keep_going().fault(Fault::cut().after(ms(1))).run(|world: Comm| async move {
        if world.rank() == 1 {
            drop(world.recv::<u8>(0, 0).await);
            return world.sleep(seconds(60)).await;
        }
        let under_way = world.send(1, 0, vec![0u8; 32 * MIB]);
        world.sleep(ms(2)).await?;
        let (announced, small) = (world.send(1, 1, vec![0u8; MIB]), world.send_synchronous(1, 1, vec![0u8]));
        let receive = world.recv::<u8>(1, 0);
        for (rank, cause) in
            [failure(under_way.await), failure(announced.await), failure(small.await), failure(receive.await)]
        {
            assert!(rank == 1 && cause.contains("rail0") && cause.contains("rail1"), "rank {rank}: {cause}");
        }
        assert!((seconds(29)..seconds(33)).contains(&now()), "it failed after {:?}", now());
        Ok::<_, Error>(())
    });
    assert!(report.outcomes.iter().filter(|outcome| outcome.is_ok()).count() == 1, "one side of a split goes on");
}

#[test]
fn a_path_that_passes_only_short_probes_ends_in_an_error_and_not_a_hang() {
    let is_bulk = |packet: Datagram<'_>| Header::parse(packet.bytes).unwrap().lane.channel == Channel::Data;
    for fault in [Fault::mtu(300), Fault::cut().only(is_bulk)] {
        for (rails, start) in [(1, us(0)), (1, ms(1)), (2, us(0)), (2, ms(1))] {
            let job = job(2).settings(settings(&[("peer_timeout", "1s")])).rails(rails).time_limit(seconds(2));
            let job = job.fault(fault.clone().after(start));
            let report = job.run(|world: Comm| async move { circulate(&world, 20, MIB).await });
            assert!(report.network.oversized + report.network.cut > 0);
            let error = report.outcomes.into_iter().find_map(|outcome| outcome.err().filter(|it| it.rank().is_some()));
            let (_, cause) = failure::<()>(Err(error.unwrap()));
            assert!(cause.contains("short probes") && cause.contains("rail0"), "{fault:?}: {cause}");
        }
    }
}

#[test]
fn unequal_rails_add_up() {
    for slow in [0, 1] {
        let report =
            job(2).faults([Fault::rate(2 * GBIT), Fault::rate(GBIT / 2).rail(slow)]).run(|world: Comm| async move {
                if world.rank() == 0 {
                    world.send(1, 0, vec![0u8; 32 * MIB]).await.map(drop)
                } else {
                    world.recv::<u8>(0, 0).await.map(drop)
                }
            });
        let rate = (8 * 32 * MIB) as f64 / succeeded(report).elapsed.as_secs_f64() / GBIT as f64;
        assert!(rate > 2.15, "{rate} Gbit/s");
    }
}

#[test]
fn any_mtu_at_either_end_works_untuned_with_small_buffers_and_loss() {
    for mtus in [1280, 1500, 9000].into_iter().flat_map(|ours| [1280, 1500, 9000].map(|theirs| [ours, theirs])) {
        for ipv6 in [false, true] {
            let job = job(2).fault(Fault::loss(0.01)).nics(move |nic| {
                (nic.mtu, nic.socket_buffer) = (mtus[nic.rank as usize], 212_992 * 3 / 4);
                if ipv6 {
                    (nic.ip, nic.prefix) =
                        (Ipv6Addr::new(0xfd00, nic.rail.into(), 0, 0, 0, 0, 0, 1 + nic.host as u16).into(), 64);
                }
            });
            let report = succeeded(job.run(|world: Comm| async move { circulate(&world, 3, MIB).await }));
            let longest = mtus[0].min(mtus[1]) - if ipv6 { 48 } else { 28 };
            assert!(report.network.lost > 0);
            assert!(report.stats.iter().flat_map(|stats| stats.paths()).all(|path| path.max_packet == longest));
        }
    }
}

#[test]
fn an_mtu_that_shrinks_unannounced_is_noticed() {
    for (rails, mtu, len) in [(1, 1500, MIB), (1, 1280, MIB), (1, 1280, 4000), (2, 1400, MIB)] {
        for start in [us(0), us(400)] {
            let job = job(2).rails(rails).nics(|nic| nic.mtu = 9000).fault(Fault::mtu(mtu).after(start));
            let report =
                succeeded(job.run(move |world: Comm| async move {
                    circulate(&world, (MIB / len).clamp(4, 40) as u64, len).await
                }));
            assert!(report.network.oversized > 0 && report.elapsed < seconds(1), "it took {:?}", report.elapsed);
        }
    }
}

#[test]
fn a_bridge_with_the_same_address_on_both_hosts_is_passed_over() {
    for bridge in [0, 1] {
        let job = job(4).hosts(2).nics(move |nic| {
            if nic.rail == bridge {
                nic.ip = Ipv4Addr::new(172, 17, 0, 1).into();
            }
        });
        let report = succeeded(job.run(|world: Comm| async move { circulate(&world, 2, MIB).await }));
        assert!(report.elapsed < ms(10));
        assert!(report.stats.iter().flat_map(|stats| stats.paths()).all(|path| path.rail != format!("rail{bridge}")));
    }
}

#[test]
fn a_rail_that_never_worked_delays_nothing() {
    for dead in [0, 1] {
        let job = job(2).fault(Fault::cut().rail(dead));
        let report = succeeded(job.run(|world: Comm| async move { circulate(&world, 2, MIB).await }));
        assert!(report.network.cut > 0 && report.elapsed < ms(10), "it took {:?}", report.elapsed);
    }
}

#[test]
fn the_only_transport_is_restarted_after_it_crashes() {
    for fault in [Fault::transport_errors(0.02), Fault::transport_panics(0.02)] {
        let job = job(2).rails(1).fault(fault.lasting(ms(100)));
        let report = succeeded(job.run(|world: Comm| async move { circulate(&world, 20, MIB).await }));
        let restarts: u64 = report.stats.iter().map(|stats| stats.rails[0].restarts).sum();
        assert!(restarts > 1 && restarts == report.network.errors + report.network.panics);
    }
}

#[test]
fn a_very_lossy_rail_does_not_slow_the_good_one() {
    let time = |fault: Fault| {
        let job = job(2).faults([Fault::rate(GBIT), fault.rail(0)]);
        succeeded(job.run(|world: Comm| async move { circulate(&world, 20, MIB).await })).elapsed
    };
    let (lossy, dead) = (time(Fault::loss(0.4)), time(Fault::cut()));
    assert!(lossy < dead.mul_f64(1.5), "{lossy:?} beside a lossy rail, {dead:?} beside a dead one");
}
