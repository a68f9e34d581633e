//! Packets that are not the job's own, or not new, change nothing; encryption hides the rest.

use std::collections::HashSet;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};

use twinrail::simulation::Fault;
use twinrail::{Comm, ErrorKind};

use super::*;

/// Every packet of a run, with its receiver and rail.
type Tape = Vec<(usize, u8, Vec<u8>)>;

fn record<F: Future<Output = Result<()>> + 'static>(
    job: Simulation,
    program: impl FnOnce(Comm) -> F + Clone + 'static,
) -> (Report<(), Error>, Tape) {
    let tape = Arc::new(Mutex::new(Tape::new()));
    let recorder = tape.clone();
    let job =
        job.watch(move |packet| recorder.lock().unwrap().push((packet.to as usize, packet.rail, packet.bytes.into())));
    (succeeded(job.run(program)), std::mem::take(&mut tape.lock().unwrap()))
}

async fn talk(world: Comm) -> Result<()> {
    circulate(&world, 10, 100).await?;
    world.sleep(ms(1)).await?;
    circulate(&world, 1, 200 * KIB).await
}

fn play(tape: &Tape, after: Duration) -> impl Iterator<Item = Fault> {
    tape.iter().map(move |(to, rail, bytes)| Fault::stray(bytes).to(*to).rail(*rail).after(after))
}

fn encryption(mode: &str) -> Settings {
    settings(&[("encryption", mode)])
}

#[test]
fn the_packets_of_an_earlier_run_on_the_same_ports_are_counted_and_ignored() {
    for mode in ["never", "always"] {
        let (_, tape) = record(job(2).seed(2).settings(encryption(mode)), talk);
        let strays = play(&tape, us(0)).chain(play(&tape, us(100)));
        let report = succeeded(job(2).settings(encryption(mode)).faults(strays).run(talk));
        let foreign: u64 = report.stats.iter().flat_map(|stats| &stats.rails).map(|rail| rail.foreign).sum();
        assert_eq!(foreign, 2 * tape.len() as u64);
    }
}

#[test]
fn without_the_key_the_right_token_and_checksum_do_not_get_a_packet_in() {
    let always = || job(2).settings(encryption("always"));
    // The same seed gives the same token, so this run's packets are what an eavesdropper could forge.
    let forge = |world: Comm| async move {
        let other = 1 - world.rank();
        (0..20).for_each(|_| drop(world.send(other, 0, vec![0u8; 100])));
        for _ in 0..20 {
            world.recv::<u8>(other, 0).await?;
        }
        Ok(())
    };
    let (_, mut tape) = record(job(2).settings(encryption("never")), forge);
    let sealed_with_another_key = tape.clone().into_iter().map(|(to, rail, mut bytes)| {
        let header = Header { encrypted: true, ..Header::parse(&bytes).unwrap() };
        bytes.resize(bytes.len() - Seal::len(false) + Seal::len(true), 0);
        header.write(&mut bytes);
        Seal::new([1; 16], true).close(&header, &mut bytes);
        (to, rail, bytes)
    });
    tape.extend(sealed_with_another_key);
    let report = succeeded(always().faults(play(&tape, us(0)).chain(play(&tape, us(200)))).run(talk));
    assert!(report.stats.iter().all(|stats| stats.crc_failures() > 0));
}

#[test]
fn replays_are_dropped_however_late_they_come() {
    for (mode, later) in [("always", us(5)), ("always", ms(3)), ("always", seconds(10)), ("never", ms(3))] {
        let job = job(2).settings(encryption(mode)).fault(Fault::replay(1.0, later));
        let report = job.run(|world: Comm| async move {
            talk(world.clone()).await?;
            world.sleep(seconds(11)).await?;
            talk(world).await
        });
        for stats in succeeded(report).stats {
            assert_eq!(stats.peers[0].messages_received, 22);
            assert!(stats.paths().map(|path| path.duplicates + path.out_of_window).sum::<u64>() > 100);
        }
    }
}

#[test]
fn replays_do_not_keep_a_dead_rank_alive() {
    let replays = (1..=20).map(|count| Fault::replay(1.0, seconds(5 * count)).lasting(ms(5)));
    let job = job(2).settings(encryption("always")).faults(replays).fault(Fault::pause(1).after(ms(5)));
    let report = job.run(|world: Comm| async move { circulate(&world, 1 << 30, 8).await });
    assert!(report.elapsed < seconds(35), "it took {:?}", report.elapsed);
    assert_eq!(failure(report.into_result()).0, 1);
}

#[test]
fn no_nonce_repeats_through_resends_failovers_and_restarts() {
    let faults = [Fault::cut().rail(0).after(ms(1)).lasting(ms(200)), Fault::transport_panics(0.01).lasting(ms(50))];
    let job = job(3).settings(encryption("always")).faults(Fault::messy()).faults(faults);
    let (report, tape) = record(job, |world: Comm| async move {
        circulate(&world, 10, 300 * KIB).await?;
        world.sleep(seconds(5)).await?;
        talk(world).await
    });
    assert!(report.network.panics > 0 && report.stats[0].resends() > 0 && report.stats[0].failovers() > 0);
    let nonce = |(_, _, bytes): &(_, _, Vec<u8>)| {
        let Header { source, destination, lane, number, encrypted, .. } = Header::parse(bytes).unwrap();
        assert!(encrypted);
        (source, destination, lane.from, lane.to, lane.channel, number)
    };
    assert_eq!(tape.iter().map(nonce).collect::<HashSet<_>>().len(), tape.len());
}

#[test]
fn by_default_only_the_rail_with_public_addresses_is_encrypted() {
    let job = job(2).nics(|nic| {
        if nic.rail == 1 {
            (nic.ip, nic.prefix) = (Ipv4Addr::new(203, 0, 113, 1 + nic.host as u8).into(), 24);
        }
    });
    let (_, tape) = record(job, |world: Comm| async move {
        let send = world.send(1 - world.rank(), 0, b"secret".repeat(200_000));
        world.recv::<u8>(1 - world.rank(), 0).await.and(send.await).map(drop)
    });
    let on = |rail| tape.iter().filter(move |packet| packet.1 == rail).map(|packet| &packet.2);
    let shows_the_text = |bytes: &Vec<u8>| bytes.windows(12).any(|bytes| bytes == b"secretsecret");
    assert!(on(0).any(shows_the_text) && !on(1).any(shows_the_text));
    assert!(on(1).map(Vec::len).sum::<usize>() > 500 * KIB);
}

/// A peer with a fault of its own can send nonsense under a good checksum. It may spoil messages, but not the runtime.
#[test]
fn wild_numbers_under_a_good_checksum_crash_nothing() {
    let program = |world: Comm| async move {
        let other = 1 - world.rank();
        for len in [10, 3000, 40 * KIB, 10] {
            let send = world.send(other, 0, vec![0u8; len]);
            world.recv_into(other, 0, vec![0u8; len]).await.and(send.await)?;
        }
        Ok(())
    };
    let small =
        || job(2).settings(settings(&[("eager_limit", "8KiB"), ("rendezvous_head", "100"), ("peer_timeout", "1s")]));
    let (clean, tape) = record(small(), program);
    let (mut random, mut malformed) = (fastrand::Rng::with_seed(1), 0);
    for round in 0..1000 {
        let (to, rail, mut bytes) = tape[random.usize(..tape.len())].clone();
        // Past the job and the ranks lie the packet's number, acks, offsets, lengths and ids.
        let place = random.usize(20..bytes.len().min(120));
        let wild = [0, 1, 1 << 31, 1 << 32, 1 << 63, u64::MAX - 1, u64::MAX, random.u64(..)][random.usize(..8)];
        let len = [1, 4, 8][random.usize(..3)].min(bytes.len() - place);
        bytes[place..][..len].copy_from_slice(&wild.to_le_bytes()[..len]);
        let Some(header) = Header::parse(&bytes) else { continue };
        Seal::new([0; 16], true).close(&header, &mut bytes);
        let stray = Fault::stray(&bytes).to(to).rail(rail).after(clean.elapsed.mul_f64(random.f64()));
        let report = small().fault(stray).time_limit(seconds(20)).run(program);
        for error in report.outcomes.iter().filter_map(|outcome| outcome.as_ref().err()) {
            assert!(!matches!(error.kind(), ErrorKind::Broken(_)), "round {round}: {error}");
        }
        malformed += report.stats.iter().flat_map(|stats| &stats.peers).map(|peer| peer.malformed).sum::<u64>();
    }
    assert!(malformed > 0);
}
