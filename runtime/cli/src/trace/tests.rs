use twinrail::trace::{Ending, Mark, MarkKind, Message, Operation, Rank, Role, Trace};

use super::summary::Summary;

/// Three ranks that ran for 1,000 ns.
fn job() -> Trace {
    let ranks = (0..3).map(|rank| Rank { rank, end: 1000, finished: true, ..Rank::default() }).collect();
    Trace { size: 3, ranks, names: vec!["call".into(), "a.rs:1".into()], ..Trace::default() }
}

/// Adds a message, with the rank, start and end of its send and of its receive. Both are awaited throughout.
fn add(trace: &mut Trace, send: (u32, u64, u64), receive: (u32, u64, u64)) {
    let (source, destination, number) = (send.0, receive.0, trace.messages.len() as u64);
    for ((rank, start, end), role, peer) in [(send, Role::Send, destination), (receive, Role::Receive, source)] {
        let (peer, message, awaited, ending) = (Some(peer), Some(number as u32), Some(start), Ending::Done);
        trace.operations.push(Operation { rank, name: 0, line: 1, role, peer, message, start, awaited, end, ending });
    }
    let (send, arrived, receive) = (None, None, None);
    trace.messages.push(Message { source, destination, number, tag: Some(0), bytes: 8, send, arrived, receive });
    trace.operations.sort_by_key(|it| (it.rank, it.start));
    for (index, it) in (0..).zip(&trace.operations) {
        let message = &mut trace.messages[it.message.unwrap() as usize];
        *if it.role == Role::Send { &mut message.send } else { &mut message.receive } = Some(index);
    }
}

fn mark(kind: MarkKind, time: u64, lasted: u64) -> Mark {
    Mark { rank: 0, time, kind, peer: Some(1), rail: None, message: Some(0), lasted }
}

#[test]
fn a_wait_is_cut_into_lateness_failover_loss_and_transfer() {
    let mut trace = job();
    add(&mut trace, (0, 100, 100), (1, 0, 1000));
    trace.marks = vec![mark(MarkKind::Resend, 350, 200), mark(MarkKind::Failover, 900, 600)];
    let summary = Summary::of(&trace);
    assert_eq!(
        summary.pairs.iter().map(|(pair, split)| (&**pair, split.0)).collect::<Vec<_>>(),
        [("rank 1 for rank 0", [100, 0, 150, 600, 150])]
    );
    assert!(summary.verdict.contains("60% of that was due to a failover"), "{}", summary.verdict);
}

#[test]
fn a_send_waits_for_a_late_receiver_or_for_credit() {
    let mut trace = job();
    add(&mut trace, (0, 0, 510), (1, 500, 500));
    assert_eq!(Summary::of(&trace).totals[0].1.0, [500, 0, 0, 0, 10]);
    trace.marks.push(mark(MarkKind::CreditStall, 0, 0));
    assert_eq!(Summary::of(&trace).totals[0].1.0, [0, 510, 0, 0, 0]);
}

#[test]
fn time_in_which_two_receives_wait_counts_once() {
    let mut trace = job();
    add(&mut trace, (1, 900, 900), (0, 0, 900));
    add(&mut trace, (2, 300, 300), (0, 200, 300));
    let totals: Vec<_> = Summary::of(&trace).pairs.into_iter().map(|(pair, split)| (pair, split.total())).collect();
    assert_eq!(totals, [("rank 0 for rank 1".into(), 800), ("rank 0 for rank 2".into(), 100)]);
}

#[test]
fn a_rank_that_only_passes_a_delay_on_is_not_blamed() {
    let mut trace = job();
    add(&mut trace, (2, 900, 900), (1, 0, 900));
    add(&mut trace, (1, 950, 950), (0, 0, 950));
    let verdict = Summary::of(&trace).verdict;
    assert!(verdict.contains("a late peer: above all rank 2, which cost the others 1.80 µs"), "{verdict}");
}

#[test]
fn lateness_that_comes_from_loss_is_traced_back_to_it() {
    let mut trace = job();
    add(&mut trace, (0, 0, 0), (1, 0, 800));
    add(&mut trace, (1, 900, 900), (2, 400, 900));
    trace.marks.push(mark(MarkKind::Resend, 800, 800));
    assert_eq!(Summary::of(&trace).totals.map(|(_, split)| split.0), [[500, 0, 800, 0, 0], [100, 0, 1200, 0, 0]]);
}

#[test]
fn names_stay_text_in_the_page_and_the_terminal() {
    let mut trace = job();
    trace.names[0] = "</script><!--\x1b[2J".into();
    add(&mut trace, (0, 100, 100), (1, 0, 1000));
    let (summary, mut page) = (Summary::of(&trace), Vec::new());
    super::page::write("</script>", &trace, &summary, &mut page).unwrap();
    let page = String::from_utf8(page).unwrap();
    assert_eq!((page.matches("<script").count(), page.matches("</script>").count()), (3, 3));
    assert!(!page.contains("<!--") && !summary.to_string().contains('\x1b'));
}
