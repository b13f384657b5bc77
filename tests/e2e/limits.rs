//! Limits that hold for the whole fleet, fairness, outages and fallbacks.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::Duration;

use fieldmill_tests::{Act, Limits, Project, WorkerProcess};
use serde_json::json;

use crate::column;
use crate::producers::Producer;

fn workers(project: &Project, count: usize) -> Vec<WorkerProcess> {
    (0..count).map(|_| project.worker()).collect()
}

#[test]
fn request_and_token_limits_hold_across_workers() {
    for (limits, setting) in [
        (Limits { requests_per_minute: 6000, ..Limits::default() }, "requests_per_minute = 6000"),
        (Limits { tokens_per_minute: 3_000_000, ..Limits::default() }, "tokens_per_minute = 3000000"),
        (Limits { requests_per_minute: 6000, is_in_headers: true, ..Limits::default() }, ""),
    ] {
        let project = Project::fleet();
        project.settings(setting);
        project.fake.limit(limits);
        project.tickets("in.jsonl", 500, 1500);
        let _workers = workers(&project, 3);
        project.run("submit ticket.yaml in.jsonl --batch b --wait").exits(0);
        assert!(project.fake.bill().throttled <= 5, "{setting}: {:?}", project.fake.bill());
    }
}

#[test]
fn a_run_keeps_to_a_limit_and_learns_one_that_is_not_stated() {
    for (setting, most_throttled) in [("requests_per_minute = 6000", 4), ("", 300)] {
        let project = Project::standalone();
        project.settings(setting);
        project.fake.limit(Limits { requests_per_minute: 6000, ..Limits::default() });
        project.tickets("in.jsonl", 600, 50);
        project.run("run ticket.yaml in.jsonl").exits(0);
        assert!(project.fake.bill().throttled <= most_throttled, "{setting}: {:?}", project.fake.bill());
    }
}

#[test]
fn concurrency_holds_across_workers_and_survives_a_kill() {
    let mut project = Project::fleet();
    project.set("FIELDMILL_WORKER__LEASE_SECONDS", "3").settings("max_concurrency = 5");
    project.fake.play(vec![Act::Valid.after_millis(20).held()]);
    project.tickets("in.jsonl", 300, 50);
    project.run("submit ticket.yaml in.jsonl --batch b").exits(0);
    let mut first = project.worker();
    project.fake.bill_when(|bill| bill.in_flight == 5);
    let _others = workers(&project, 2);
    first.process.kill();
    project.fake.release();
    project.until_finished("b", 300);
    assert_eq!(project.fake.bill().most_in_flight, 5);
}

#[test]
fn a_throttle_that_mentions_billing_cools_every_worker_down_and_pauses_nothing() {
    let project = Project::fleet();
    let throttle = json!({"code": 429, "message": "Over your quota; check your plan and billing", "details": [{"retryDelay": "120s"}]});
    project.tickets("in.jsonl", 40, 50);
    let _workers = workers(&project, 2);
    project.run("submit ticket.yaml in.jsonl --batch warm --model gemini --wait").exits(0);

    project
        .fake
        .behave(move |call| if call.document == "unlucky" { Act::error(429, throttle.clone()) } else { Act::Valid });
    project.write("one.txt", "unlucky");
    project.run("submit ticket.yaml one.txt --batch b --model gemini").exits(0);
    project.fake.bill_when(|bill| bill.requests == 41);
    let _late_worker = project.worker();
    project.run("submit ticket.yaml in.jsonl --batch b --model gemini").exits(0);
    sleep(Duration::from_secs(2));
    assert_eq!((project.fake.bill().requests, &project.status("b")["state"]), (41, &json!("running")));
}

#[test]
fn a_job_too_large_ever_to_fit_fails_with_that_cause() {
    let project = Project::standalone();
    project.settings("tokens_per_minute = 10000");
    project.tickets("in.jsonl", 1, 100_000);
    let row = project.run("run ticket.yaml in.jsonl").exits(1).json();
    assert!(
        row["error"]["tag"] == "DocumentTooLargeError"
            && row["error"]["message"].as_str().unwrap().contains("tokens_per_minute")
    );
    assert_eq!(project.fake.bill().requests, 0);
}

#[test]
fn a_throttled_model_holds_up_no_other_even_in_its_own_batch() {
    let mut project = Project::fleet();
    project.set("FIELDMILL_WORKER__CONCURRENCY", "4").settings("requests_per_minute = 1");
    let (producer, _worker) = (Producer::of(&project), project.worker());
    producer.send((0..200).map(|id| json!({"id": id, "extractor": "ticket", "content": "slow"})));
    producer.send(
        (200..300).map(|id| json!({"id": id, "extractor": {"prompt": "x", "model": "other"}, "content": "fast"})),
    );
    project.status_when("default", |status| status["finished"].as_u64() >= Some(101));
    assert!(project.fake.calls().iter().filter(|call| call.model == "m").count() <= 2);
}

#[test]
fn batches_share_the_fleet_by_priority() {
    let mut project = Project::fleet();
    project.set("FIELDMILL_WORKER__CONCURRENCY", "16").fake.play(vec![Act::Valid.after_millis(50)]);
    project.tickets("in.jsonl", 400, 50);
    project.run("submit ticket.yaml in.jsonl --batch low").exits(0);
    project.run("submit ticket.yaml in.jsonl --batch high --priority 2").exits(0);
    let _worker = project.worker();
    project.until_finished("high", 400);
    let last_of_high = column(&project.results("high"), "/finishedAt").into_iter().max().unwrap();
    let low_meanwhile =
        column(&project.results("low"), "/finishedAt").iter().filter(|time| **time < last_of_high).count();
    assert!((40..200).contains(&low_meanwhile), "{low_meanwhile}");
}

#[test]
fn an_outage_opens_the_breaker_and_fails_nothing() {
    let mut project = Project::fleet();
    project
        .set("FIELDMILL_WORKER__CONCURRENCY", "30")
        .set("FIELDMILL_WORKER__HOLD_SECONDS", "2")
        .fake
        .play(vec![Act::down()]);
    project.tickets("in.jsonl", 100, 50);
    let _worker = project.worker();
    project.run("submit ticket.yaml in.jsonl --batch b").exits(0);
    sleep(Duration::from_secs(8));
    assert!(project.fake.bill().requests < 80, "{:?}", project.fake.bill());
    project.fake.play(vec![Act::Valid]);
    let status = project.until_finished("b", 100);
    assert_eq!(status["succeeded"], 100);
    project.fake.bill().assert_equals([&status["usage"]]);
}

#[test]
fn an_outage_moves_to_the_fallback_and_back() {
    let (project, is_down) = (Project::fleet(), Arc::new(AtomicBool::new(true)));
    project.settings("fallback = 'other'");
    let seen_as_down = is_down.clone();
    project.fake.behave(move |call| {
        if call.model == "m" && seen_as_down.load(Ordering::Relaxed) { Act::down() } else { Act::Valid }
    });
    project.tickets("in.jsonl", 50, 50);
    let _worker = project.worker();
    project.run("submit ticket.yaml in.jsonl --batch during --wait").exits(0);
    assert_eq!(column(&project.results("during"), "/model"), ["other"; 50]);

    is_down.store(false, Ordering::Relaxed);
    let mut batches = (0..).map(|number| format!("after{number}"));
    fieldmill_tests::eventually("the first model to be used again", || {
        let batch = batches.next()?;
        project.run(&format!("submit ticket.yaml in.jsonl --batch {batch} --wait")).exits(0);
        (column(&project.results(&batch), "/model") == ["m"; 50]).then_some(())
    });
}
