use twinrail_actors::tags;

use super::report;
use super::snapshot::{Operation, Snapshot, Unexpected, Want};

fn waiting(rank: u32, call: &str, want: Want) -> Snapshot {
    let operations = vec![Operation { call: call.into(), want, awaited: true, count: 1 }];
    Snapshot { rank, operations, ..Snapshot::default() }
}

fn receive(rank: u32, source: u32, tag: u64) -> Snapshot {
    waiting(rank, "recv at a.rs:1", Want::Receive { source: Some(source), context: 0, tag: Some(tag) })
}

fn send(rank: u32, to: u32, tag: u64) -> Snapshot {
    waiting(rank, "send at a.rs:2", Want::Send { to, context: 0, tag })
}

#[test]
fn a_cycle_is_told_from_the_ranks_that_only_hang_on_it() {
    let expected = "\
Who holds up whom:
  a cycle, in which each waits for the next: rank 1 -> rank 2 -> rank 1; each awaits a send, so post the receive first or use send_receive
Pending operations:
  recv at a.rs:1 on rank 0
    rank 0 waits for a message from rank 1 with tag 9
  send at a.rs:2 on ranks 1-2
    rank 1 waits for rank 2 to receive a message with tag 5
    rank 2 waits for rank 1 to receive a message with tag 5";
    assert_eq!(report(3, &[receive(0, 1, 9), send(1, 2, 5), send(2, 1, 5)]), expected);
}

#[test]
fn a_slow_transfer_is_no_cycle() {
    let any = waiting(1, "recv at a.rs:1", Want::Receive { source: None, context: 0, tag: None });
    for receiver in [receive(1, 0, 5), any] {
        let text = report(2, &[send(0, 1, 5), receiver]);
        assert!(text.contains("from rank 0 to rank 1 has its receive") && !text.contains("cycle"), "{text}");
    }
}

#[test]
fn each_way_of_not_waiting_is_named() {
    let busy = Snapshot { rank: 4, last_call: Some("barrier at a.rs:7".into()), ..Snapshot::default() };
    let finished = Snapshot { rank: 5, finished: true, failures: vec![(6, "killed".into())], ..Snapshot::default() };
    let text = report(8, &[receive(0, 4, 0), receive(1, 5, 0), receive(2, 6, 0), receive(3, 7, 0), busy, finished]);
    for line in [
        "rank 4: lagging, busy or stalled outside Twinrail since barrier at a.rs:7; awaited by rank 0",
        "rank 5: finished; awaited by rank 1",
        "rank 6: failed (killed); awaited by rank 2",
        "rank 7: not answering (stopped, or cut off from the network); awaited by rank 3",
    ] {
        assert!(text.contains(line), "{line} in {text}");
    }
}

#[test]
fn a_message_that_differs_in_one_way_is_a_near_miss() {
    for (source, context, tag, miss) in [
        (1, 0, 8, Some("but one from rank 1 has tag 8")),
        (2, 0, 7, Some("but one with tag 7 came from rank 2")),
        (1, 3, 7, Some("but one like that came on another communicator")),
        (2, 0, 8, None),
    ] {
        let unexpected = vec![Unexpected { source, context, tag, count: 1 }];
        let text = report(3, &[Snapshot { unexpected, ..receive(0, 1, 7) }]);
        assert!(miss.map_or(!text.contains("Near misses"), |miss| text.contains(miss)), "{text}");
        assert!(text.contains(&format!("rank 0 holds 1 from rank {source} with tag {tag}")), "{text}");
    }
}

#[test]
fn ten_thousand_ranks_fit_on_a_screen() {
    let mut ring: Vec<_> = (0..10_000).map(|rank| receive(rank, (rank + 1) % 10_000, tags::COLLECTIVE)).collect();
    let text = report(10_000, &ring);
    assert!(text.contains("rank 15 -> 9984 more -> rank 0") && text.lines().count() < 25, "{text}");

    ring[7000].operations.clear();
    let text = report(10_000, &ring);
    assert!(text.contains("rank 7000: lagging") && text.contains("on ranks 0-6999, 7001-9999\n    rank 6999 waits"));
    assert!(!text.contains("cycle") && text.lines().count() < 25, "{text}");
}
