use serde_json::Value;

use super::*;

fn log(filter: &str) -> String {
    let ended = Ended::of(job(&format!("-n 3 {TWO_HOSTS}"), "relay").env("TWINRAIL_LOG", filter));
    assert_eq!(ended.code, Some(0), "{ended:?}");
    ended.errors
}

#[test]
fn one_id_follows_a_message_through_the_actors_of_both_ranks() {
    let log = log("trace");
    let steps = |id: &str| log.lines().filter(|line| line.ends_with(id)).collect::<Vec<_>>().join("\n");
    assert_has(
        &steps("source=1 destination=2 number=3"),
        &[
            r#"rank=1 from="Endpoint" from_id=2 to="Transport" to_id=0 kind="Packets""#,
            r#"rank=2 from="Endpoint" from_id=1 to="Matcher""#,
        ],
    );
    assert_has(
        &steps("source=1 destination=2 number=19"),
        &[r#"to="VfragSupervisor""#, r#"kind="Fragments""#, "Landed"],
    );
}

#[test]
fn the_log_is_filtered_by_rank_actor_and_level() {
    let chosen = log("rank=1,actor=vfrag");
    let deliveries: Vec<_> = chosen.lines().filter(|line| line.contains("twinrail::delivery")).collect();
    assert!(!deliveries.is_empty() && deliveries.iter().all(|it| it.contains("rank=1 ") && it.contains(r#""Vfrag""#)));
    assert!(!log("debug").contains("TRACE"));
    let ended = Ended::of(job("-n 2", "relay").env("TWINRAIL_LOG", "debgu"));
    ended.assert_failed(1, "TWINRAIL_LOG: `debgu` is not a level");
}

#[test]
fn warnings_show_by_default_and_a_quiet_job_prints_nothing() {
    assert_eq!(Ended::of(&mut job("-n 3", "relay")).errors, "");
    let errors = Ended::of(&mut job("-n 4 --keep-going", "relay 2")).errors;
    assert_has(&errors, &["WARN", "rank 2 failed"]);
}

#[test]
fn a_subscriber_that_is_installed_after_joining_gets_everything() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("trace.json");
    let ended = Ended::of(job("-n 1", "own-subscriber").env("TWINRAIL_LOG", "warn").env("TWINRAIL_TRACE", &file));
    assert_eq!((ended.code, &*ended.errors), (Some(0), ""));
    assert_has(&ended.output, &["greeting: twinrail::delivery", "never received 1 of its messages"]);
    let trace = super::traces::read(&file);
    assert_eq!(trace.spans.iter().map(|span| trace.name(span.name)).collect::<Vec<_>>(), ["greeting"]);
}

#[test]
fn counters_are_printed_at_the_end_as_a_table_or_as_json() {
    let print = |options: &str, format| Ended::of(job(options, "relay").env("TWINRAIL_STATS", format)).errors;
    assert_has(&print(&format!("-n 2 {TWO_HOSTS}"), "table"), &["rank 1's totals at its end", "round trip", "too old"]);
    for options in ["-n 2", "-n 2 --tasks"] {
        let lines: Vec<Value> = print(options, "json").lines().map(|line| line.parse().unwrap()).collect();
        let sent =
            |line: &Value| ["eager_sent", "rendezvous_sent"].map(|name| line["peers"][0][name].as_u64().unwrap());
        assert_eq!(lines.iter().map(sent).collect::<Vec<_>>(), [[19, 1]; 2]);
    }
}

#[test]
fn periodic_differences_add_up_to_the_total() {
    let directory = tempfile::tempdir().unwrap();
    let go = directory.path().join("go");
    let options = "-n 2 -x TWINRAIL_STATS=json -x TWINRAIL_STATS_INTERVAL=10ms -x TWINRAIL_STATS_DIFFERENCES=on";
    let mut running = Running::start(&mut job(options, &format!("lag 100 {}", go.display())));
    running.line();
    std::thread::sleep(std::time::Duration::from_millis(300));
    std::fs::File::create(go).unwrap();
    let lines: Vec<Value> = running.end().errors.lines().map(|line| line.parse().unwrap()).collect();
    let sent = lines.iter().filter(|line| line["rank"] == 0).filter_map(|line| line["peers"][0]["eager_sent"].as_u64());
    let sent: Vec<_> = sent.collect();
    assert!(sent.len() > 1 && sent.iter().sum::<u64>() == 200, "{sent:?}");
}
