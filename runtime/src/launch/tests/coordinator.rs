use super::super::protocol::{Notice, Request, VERSION};
use super::super::{Action, Coordinator, Failure};
use super::*;

fn actions(coordinator: &mut Coordinator) -> Vec<Action> {
    std::iter::from_fn(|| coordinator.next_action()).collect()
}

/// A job of `size` in which `ranks` have published their cards.
fn job(size: usize, ranks: impl IntoIterator<Item = usize>, keep_going: bool) -> Coordinator {
    let mut coordinator = Coordinator::new(size, true, keep_going);
    for rank in ranks {
        coordinator.handle(rank, Request::Hello { version: VERSION, rank, size });
        coordinator.handle(rank, Request::Publish(vec![rank as u8]));
    }
    actions(&mut coordinator);
    coordinator
}

#[test]
fn a_failure_is_reported_once_and_before_anyone_is_told() {
    let mut coordinator = job(3, 0..3, false);
    coordinator.handle(1, Request::Fail { code: 101, message: "oops".into(), abort: false });
    coordinator.exited(1, 101, "exited with code 101");
    let (cause, tell) = (String::from("failed: oops"), Action::Tell);
    let news = Notice::Exited { rank: 1, cause: cause.clone() };
    let report = Action::Report(Failure { rank: Some(1), code: 101, cause, fatal: true });
    assert_eq!(actions(&mut coordinator), [report, tell(0, news.clone()), tell(2, news), tell(1, Notice::Noted)]);
}

#[test]
fn a_cascade_of_failures_costs_a_bounded_number_of_notices_for_each_rank() {
    let mut coordinator = job(1000, 0..1000, false);
    (0..999).for_each(|rank| coordinator.exited(rank, 1, "exited with code 1"));
    let told: Vec<_> = actions(&mut coordinator).into_iter().filter(|it| matches!(it, Action::Tell(999, _))).collect();
    assert_eq!((told.len(), &told[32]), (33, &Action::Tell(999, Notice::Aborted { rank: 32, code: 1 })));
}

#[test]
fn survivors_finish_without_the_dead_and_the_silent() {
    let mut coordinator = job(3, 0..3, true);
    coordinator.handle(0, Request::Finish);
    coordinator.exited(1, 0, "exited with code 0");
    assert!(matches!(actions(&mut coordinator)[0], Action::Report(Failure { code: 1, fatal: false, .. })));
    coordinator.handle(0, Request::Silent(2, "did not answer".into()));
    assert!(actions(&mut coordinator).ends_with(&[Action::Tell(0, Notice::Finished), Action::Expel(2)]));
}

#[test]
fn a_rank_that_never_joins_matters_only_to_those_that_do() {
    let mut coordinator = job(2, [], false);
    coordinator.exited(1, 0, "exited with code 0");
    assert_eq!(actions(&mut coordinator), []);
    coordinator.handle(0, Request::Hello { version: VERSION, rank: 0, size: 2 });
    coordinator.handle(0, Request::Publish(Vec::new()));
    let refusal = Action::Tell(0, Notice::Refused("rank 1 exited without joining the job".into()));
    assert_eq!(actions(&mut coordinator).last(), Some(&refusal));
}

#[test]
fn giving_up_names_the_missing_ranks() {
    let mut coordinator = job(8, [0, 2, 3], false);
    coordinator.handle(2, Request::GiveUp(PATIENT));
    let Action::Report(failure) = &actions(&mut coordinator)[0] else { panic!("a report comes first") };
    assert!(failure.cause.starts_with("ranks 1, 4-7 of 8 did not join within 60s"), "{failure:?}");
}

#[test]
fn a_greeting_must_fit_the_job() {
    let admit = |version, rank, size| Request::Hello { version, rank, size }.admit(4, |rank| rank == 0);
    assert_eq!(admit(VERSION, 1, 4), Ok(1));
    assert!(admit(VERSION + 1, 1, 4).unwrap_err().contains("same release"));
    assert!(admit(VERSION, 1, 5).unwrap_err().contains("the job has 4 ranks"));
    assert!(admit(VERSION, 4, 4).unwrap_err().contains("the job has 4 ranks"));
    assert!(admit(VERSION, 0, 4).unwrap_err().contains("already joined"));
}
