//! Settings whose effect shows in a simulated job. Each test runs the same job with and without the change.

use std::time::Duration;

use twinrail::simulation::{Fault, Report, Simulation, now};
use twinrail::stats::{PathStats, PeerStats};
use twinrail::{Comm, Error, ErrorKind, Job, Layout, Settings};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Two ranks on two hosts with one rail, and settings such as `"strict=on spin=0s"`.
fn job(changes: &str) -> Simulation {
    let mut settings = Settings::default();
    for (name, value) in changes.split_whitespace().map(|change| change.split_once('=').unwrap()) {
        settings.set(name, value).unwrap();
    }
    Job::builder().ranks(2).settings(settings).seed(1).rails(1)
}

/// What came of rank 0 sending to rank 1. Each rank gives the time that it took, from 10 ms into the job.
struct Sent(Report<Duration, Error>);

impl Sent {
    /// Sends `count` messages of `len` bytes at once, which rank 1 asks for `late`.
    fn many(job: Simulation, count: usize, len: usize, late: Duration) -> Self {
        Self(job.run(move |world: Comm| async move {
            world.barrier().await?;
            world.sleep(ms(10).saturating_sub(now())).await?;
            let start = now();
            if world.rank() == 0 {
                futures::future::try_join_all((0..count).map(|_| world.send(1, 0, vec![7_u8; len]))).await?;
            } else {
                world.sleep(late).await?;
                for _ in 0..count {
                    assert!(world.recv::<u8>(0, 0).await?.0 == vec![7; len]);
                }
            }
            Ok(now() - start)
        }))
    }

    fn one(job: Simulation, len: usize) -> Self {
        Self::many(job, 1, len, Duration::ZERO)
    }

    #[track_caller]
    fn took(&self, rank: usize) -> Duration {
        *self.0.outcomes[rank].as_ref().unwrap()
    }

    fn peer(&self) -> &PeerStats {
        &self.0.stats[0].peers[0]
    }

    fn path(&self) -> &PathStats {
        &self.peer().paths[0]
    }

    fn restarts(&self) -> u64 {
        self.0.stats[0].rails.iter().map(|rail| rail.restarts).sum()
    }
}

fn waits_for_its_receive(job: Simulation, len: usize) -> bool {
    Sent::many(job, 1, len, ms(50)).took(0) >= ms(50)
}

#[test]
fn the_eager_limits_are_the_longest_sends_that_do_not_wait() {
    for (change, hosts, rails, limit) in
        [("eager_limit=2000", 2, 1, 2000), ("eager_limit=8000", 2, 2, 2000), ("local_eager_limit=2000", 1, 1, 2000)]
    {
        let waits = |change, len| waits_for_its_receive(job(change).hosts(hosts).rails(rails), len);
        assert_eq!([waits(change, limit), waits(change, limit + 1), waits("", limit + 1)], [false, true, false]);
    }
}

#[test]
fn strict_makes_even_an_empty_send_wait() {
    assert_eq!(["", "strict=on"].map(|change| waits_for_its_receive(job(change), 0)), [false, true]);
}

#[test]
fn the_head_of_a_rendezvous_arrives_before_its_receive() {
    let early = |change| {
        let report = job(change).run(|world: Comm| async move {
            let send = (world.rank() == 0).then(|| world.send(1, 0, vec![0_u8; MIB]));
            world.sleep(ms(10)).await?;
            let arrived = world.stats().rails.iter().map(|rail| rail.bytes_received as usize).sum::<usize>();
            match send {
                Some(send) => drop(send.await?),
                None => drop(world.recv::<u8>(0, 0).await?),
            }
            Ok::<_, Error>(arrived)
        });
        report.into_result().unwrap()[1]
    };
    let head = early("rendezvous_head=100KiB") - early("rendezvous_head=0");
    assert!((100 * KIB..110 * KIB).contains(&head), "{head}");
}

#[test]
fn strided_data_over_the_pack_threshold_is_not_packed_beforehand() {
    let announced = |change| {
        let report = job(change).run(|world: Comm| async move {
            match world.rank() {
                0 => drop(world.send(1, 0, Layout::strided(0, 64, 64, 128)?.of(vec![0_u8; 8 * KIB])?).await?),
                _ => drop(world.recv::<u8>(0, 0).await?),
            }
            Ok::<_, Error>(world.stats().peers[0].rendezvous_sent)
        });
        report.into_result().unwrap()[0]
    };
    assert_eq!(["pack_threshold=4096", "pack_threshold=4095"].map(announced), [0, 1]);
}

#[test]
fn the_unexpected_budget_makes_senders_wait() {
    let waits = |change| Sent::many(job(change), 100, 4 * KIB, ms(50)).took(0) >= ms(50);
    assert_eq!(["", "unexpected_budget=256KiB"].map(waits), [false, true]);
}

#[test]
fn a_receive_behind_the_pending_limit_is_told_so() {
    let last_first = |change| {
        let report = job(change).run(|world: Comm| async move {
            if world.rank() == 0 {
                futures::future::try_join_all((0..300).map(|tag| world.send_synchronous(1, tag, [0_u8]))).await?;
            } else {
                for tag in (0..300).rev() {
                    world.recv::<u8>(0, tag).await?;
                }
            }
            Ok::<_, Error>(())
        });
        report.into_result().err().map(|error| error.kind().clone())
    };
    assert_eq!(
        ["", "pending_limit=512"].map(last_first),
        [None, Some(ErrorKind::TooManyPending { sender: 0, limit: 256 })]
    );
}

#[test]
fn the_pipeline_depth_and_the_receive_window_bound_what_is_in_flight() {
    let peak = |change| Sent::one(job(change).fault(Fault::delay(ms(1))), 8 * MIB).path().peak_in_flight;
    assert!(peak("") > MIB);
    assert!((64 * KIB..2 * 64 * 1500).contains(&peak("send_pipeline_depth=2")));
    assert!((32 * KIB..=66 * KIB).contains(&peak("receive_window=64KiB")));
}

#[test]
fn one_rail_for_each_message_forgoes_striping() {
    let took = |change| Sent::one(job(change).rails(2).fault(Fault::rate(1_000_000_000)), 4 * MIB).took(1);
    assert!(took("rails_per_message=1") > took("").mul_f64(1.8));
}

#[test]
fn the_first_transport_that_works_carries_the_messages() {
    let over_udp = |change| !Sent::one(job(change).hosts(1), 8).peer().paths.is_empty();
    assert_eq!(["", "transports=udp,shm", "transports=udp"].map(over_udp), [false, true, true]);
}

#[test]
fn encryption_follows_the_address_unless_it_is_told() {
    let encrypted = |change, first: u8| {
        let job = job(change).nics(move |nic| nic.ip = [first, 0, 2, nic.host as u8 + 1].into());
        Sent::one(job, 8).path().encrypted
    };
    let (private, public) = (10, 192);
    assert_eq!([encrypted("", private), encrypted("encryption=always", private)], [false, true]);
    assert_eq!([encrypted("", public), encrypted("encryption=never", public)], [true, false]);
}

#[test]
fn without_checksums_damage_is_delivered() {
    let intact = |change| {
        let damage = Fault::corruption(0.01).from(0).after(ms(1)).lasting(Duration::from_micros(500));
        let report = job(change).fault(damage).run(|world: Comm| async move {
            match world.rank() {
                0 => world.send(1, 0, vec![7_u8; 8 * MIB]).await.map(|_| true),
                _ => world.recv::<u8>(0, 0).await.map(|(bytes, _)| bytes == vec![7; 8 * MIB]),
            }
        });
        assert!(report.network.corrupted > 0);
        report.into_result().unwrap()[1]
    };
    assert_eq!(["", "checksums=off"].map(intact), [true, false]);
}

#[test]
fn a_silent_rank_fails_at_the_peer_timeout() {
    for (change, seconds) in [("", 30), ("peer_timeout=2s", 2)] {
        let Sent(report) = Sent::one(job(change).fault(Fault::pause(1).after(ms(5))), MIB);
        assert!(matches!(report.outcomes[0].as_ref().unwrap_err().kind(), ErrorKind::PeerFailed { rank: 1, .. }));
        assert!((seconds as f64..seconds as f64 * 1.3).contains(&report.elapsed.as_secs_f64()), "{:?}", report.elapsed);
    }
}

#[test]
fn an_ack_waits_for_the_ack_delay() {
    let lone_acks = |change| {
        let report = job(change).run(|world: Comm| async move {
            for _ in 0..100 {
                world.sleep(Duration::from_micros(200)).await?;
                world.barrier().await?;
            }
            Ok::<_, Error>(())
        });
        report.stats[0].paths().map(|path| path.sent.acks).sum::<u64>()
    };
    assert!(lone_acks("") >= 90);
    assert!(lone_acks("ack_delay=5ms") < 20);
}

#[test]
fn the_ack_timer_moves_a_vfrag_off_a_silent_rail() {
    let took = |change| {
        let cut = Fault::cut().rail(1).after(ms(10) + Duration::from_micros(500));
        Sent::one(job(change).rails(2).fault(cut), 8 * MIB).took(0)
    };
    assert!(took("ack_timeout=2ms ack_retries=1") < ms(10));
    for slower in
        ["ack_retries=1", "ack_timeout=2ms ack_retries=10", "ack_timeout=2ms ack_retries=2 timer_multiplier=50"]
    {
        assert!(took(slower) > ms(15), "{slower}");
    }
}

#[test]
fn the_watchdog_restarts_a_transport_that_sends_nothing() {
    let restarts = |change| {
        let stall = Fault::transport_stall().at(0).after(ms(10) + Duration::from_micros(500)).lasting(ms(300));
        Sent::one(job(change).fault(stall), 8 * MIB).restarts() > 0
    };
    assert!(restarts("watchdog_timeout=10ms"));
    for patient in ["", "watchdog_timeout=10ms watchdog_retries=8", "watchdog_timeout=10ms timer_multiplier=50"] {
        assert!(!restarts(patient), "{patient}");
    }
}

#[test]
fn a_transport_that_keeps_failing_is_given_up_at_the_restart_limit() {
    for (change, limit) in [("", 16), ("restart_limit=3", 3)] {
        let failing = Fault::transport_errors(1.0).at(0).rail(0).after(ms(5));
        let sent = Sent::many(job(change).rails(2).fault(failing), 1, MIB, Duration::from_secs(100));
        assert_eq!(sent.restarts(), limit);
        assert!(sent.took(0) >= Duration::from_secs(100));
    }
}
