//! Order, backlogs, doorbells and many peers, within one process.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use super::*;

#[test]
fn a_backlog_keeps_its_order() {
    let [mut a, mut b] = connected();
    for number in 0..500 {
        send(&mut a, 1, &numbered(number));
    }
    assert!(a.flush().unwrap() > 0);
    let mut heard = sweep(&mut b, Sweep::Busy);
    // The ring has room again, but these must not overtake.
    for number in 500..1000 {
        send(&mut a, 1, &numbered(number));
    }
    until(|| {
        let waiting = a.flush().unwrap();
        heard.extend(sweep(&mut b, Sweep::Busy));
        waiting == 0 && heard.len() >= 1000
    });
    assert!(heard.into_iter().eq((0..1000).map(|number| Heard::Record(0, numbered(number)))));
}

#[test]
fn the_default_ring_holds_a_window_of_fragments() {
    let [mut a, _b] = connected();
    for _ in 0..12 {
        send(&mut a, 1, &[7; 33 << 10]);
    }
    assert_eq!(a.flush().unwrap(), 0);
}

#[test]
fn a_sleeper_is_woken_whether_or_not_its_ring_was_watched() {
    for records in [0, 2 * inbox::BUSY] {
        let [mut a, mut b] = connected();
        for _ in 0..records {
            post(&mut a, 1, b"busy");
            assert_eq!(sweep(&mut b, Sweep::Busy).len(), 1);
        }
        assert!(a.is_waiting(1));
        assert!(b.park(&mut |_| {}));
        assert!(!a.is_waiting(1) && !is_rung(&b, Duration::ZERO));
        post(&mut a, 1, b"wake");
        assert!(is_rung(&b, Duration::ZERO) && !a.is_waiting(1));
        assert_eq!(sweep(&mut b, Sweep::All), [Heard::Record(0, b"wake".into())]);
        post(&mut a, 1, b"early");
        assert!(!b.park(&mut |_| {}));
    }
}

#[test]
fn a_ring_that_falls_idle_is_still_heard() {
    let [mut a, mut b] = connected();
    for _ in 0..3 {
        for _ in 0..2 * inbox::BUSY {
            post(&mut a, 1, b"busy");
            assert_eq!(sweep(&mut b, Sweep::Busy).len(), 1);
        }
        assert!((0..100).all(|_| sweep(&mut b, Sweep::All).is_empty()));
    }
}

#[test]
fn two_threads_that_keep_falling_asleep_lose_no_wake_up() {
    thread::scope(|scope| {
        for (rank, mut medium) in (0..).zip(job::<2>()) {
            scope.spawn(move || {
                let mut due = 0;
                for round in 0..300 {
                    let count = if round % 4 == 0 { 2 * inbox::BUSY } else { 1 };
                    (0..count).for_each(|_| post(&mut medium, 1 - rank, b"tick"));
                    due += count as isize;
                    let heard = take(&mut medium, due.max(0) as usize);
                    due -= heard.iter().filter(|heard| matches!(heard, Heard::Record(..))).count() as isize;
                }
                assert_eq!(due, 0);
            });
        }
    });
}

#[test]
fn two_hundred_peers_are_heard_and_answered() {
    let [mut hub, spokes @ ..] = job::<201>();
    let mut spokes: Vec<_> = (1..).zip(spokes).collect();
    for round in 0..3 {
        for (rank, spoke) in &mut spokes {
            post(spoke, 0, &numbered(u64::from(*rank + round)));
        }
        // Once the peers are known, one sweep of the cheapest kind finds them all.
        let heard = if round == 0 { take(&mut hub, 200) } else { sweep(&mut hub, Sweep::Busy) };
        assert!(heard.into_iter().eq((1..=200).map(|rank| Heard::Record(rank, numbered(u64::from(rank + round))))));
        for (rank, spoke) in &mut spokes {
            post(&mut hub, *rank, b"answer");
            assert_eq!(take(spoke, 1), [Heard::Record(0, b"answer".into())]);
        }
    }
}

#[test]
fn quiet_sweeps_notice_a_new_peer() {
    let [mut a, mut b] = job();
    assert_eq!(sweep(&mut b, Sweep::All), []);
    post(&mut a, 1, b"new");
    assert_eq!((0..IDLE_PATIENCE).flat_map(|_| sweep(&mut b, Sweep::Quiet)).count(), 1);
}

#[test]
fn a_rank_can_send_to_itself() {
    let [mut a] = job();
    post(&mut a, 0, b"me");
    assert_eq!(take(&mut a, 1), [Heard::Record(0, b"me".into())]);
}

#[test]
fn a_peer_that_left_before_it_was_accepted_is_heard_out() {
    let [mut a, mut b] = job();
    (0..200).for_each(|number| post(&mut a, 1, &[number]));
    drop(a);
    post(&mut b, 0, b"too late");
    let records = (0..200).map(|number| Heard::Record(0, vec![number]));
    assert!(take(&mut b, 201).into_iter().eq(records.chain([Heard::Hangup(0)])));
    post(&mut b, 0, b"dropped");
    assert_eq!(sweep(&mut b, Sweep::All), []);
    assert!(b.park(&mut |_| {}) && !is_rung(&b, Duration::ZERO));
}

#[test]
fn the_backlog_of_a_peer_that_left_is_dropped() {
    let [mut a, b] = connected();
    (0..100).for_each(|_| send(&mut a, 1, &[0; MAX_PACKET]));
    assert!(a.flush().unwrap() > 0);
    drop(b);
    until(|| a.flush().unwrap() == 0);
    assert!(!a.park(&mut |_| {}));
    assert_eq!(take(&mut a, 1), [Heard::Hangup(1)]);
}

#[test]
fn a_full_listen_queue_is_a_backlog() {
    let [mut a, mut b, mut c] = job();
    rustix::net::listen(&c.listener as &OwnedFd, 0).unwrap();
    post(&mut a, 2, b"first");
    send(&mut b, 2, b"second");
    assert_eq!(b.flush().unwrap(), 1);
    assert_eq!(take(&mut c, 1), [Heard::Record(0, b"first".into())]);
    until(|| b.flush().unwrap() == 0);
    assert_eq!(take(&mut c, 1), [Heard::Record(1, b"second".into())]);
}

#[test]
fn panics_in_fill_and_sink_spoil_no_other_record() {
    let [mut a, mut b] = connected();
    assert!(catch_unwind(AssertUnwindSafe(|| a.send(batch(&Address::Rank(1), 9000), &mut |_| panic!()))).is_err());
    a.reopen().unwrap();
    post(&mut a, 1, b"poison");
    post(&mut a, 1, b"sound");
    assert!(catch_unwind(AssertUnwindSafe(|| b.receive(Sweep::All, &mut |_| panic!()))).is_err());
    b.reopen().unwrap();
    assert_eq!(sweep(&mut b, Sweep::Busy), [Heard::Record(0, b"sound".into())]);
}
