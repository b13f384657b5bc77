//! Endless batches that users' own producers feed.

use fieldmill_tests::{Project, eventually};
use serde_json::{Value, json};

use crate::column;
use crate::producers::Producer;

fn job(id: usize, version: Option<&str>) -> Value {
    json!({"id": id, "version": version, "batch": "feed", "extractor": "ticket", "content": format!("v{}", version.unwrap_or("0"))})
}

#[test]
fn a_cursor_exports_only_what_is_new_and_latest_only_the_highest_version() {
    let project = Project::fleet();
    let (producer, _worker) = (Producer::of(&project), project.worker());
    producer.send([job(1, Some("10")), job(2, None)]);
    project.until_finished("feed", 2);
    let first = project.run("results feed --cursor-file cursor").exits(0);
    let cursor = first.stderr.rsplit("cursor: ").next().unwrap().trim();
    assert_eq!((first.rows().len(), project.read("cursor").trim()), (2, cursor));

    producer.send([job(1, Some("9")), job(2, Some("1")), job(3, None)]);
    project.until_finished("feed", 5);
    assert_eq!(
        column(&project.run(&format!("results feed --after {cursor}")).rows(), "/output/summary"),
        ["v9", "v1", "v0"]
    );
    assert_eq!([(); 2].map(|()| project.run("results feed --cursor-file cursor").rows().len()), [3, 0]);
    project.write("new.jsonl", &first.stdout);
    project.run("results feed --cursor-file cursor -o new.jsonl").exits(2).says("move it away");
    project.write("ran.jsonl", project.run_with_input("run ticket.yaml -", "paid for").stdout);
    project.run("results feed -o ran.jsonl").exits(0).says("which are now in ran.jsonl.before-");
    assert_eq!(column(&project.run("results feed --latest").rows(), "/output/summary"), ["v10", "v1", "v0"]);

    project.run("delete feed").exits(0);
    producer.send([job(4, None)]);
    project.until_finished("feed", 1);
    project.run(&format!("results feed --after {cursor}")).exits(2).says("cursor");
}

#[test]
fn a_daily_budget_set_before_any_job_pauses_until_the_next_day() {
    let project = Project::fleet();
    project.run("batch set feed --daily-budget 0.007 --priority 3").exits(0);
    let (producer, _worker) = (Producer::of(&project), project.worker());
    producer.send((0..50).map(|id| job(id, None)));
    let status = project.status_when("feed", |status| status["state"] == "paused");
    assert!(status["reason"].as_str().unwrap().contains("midnight UTC") && status["priority"] == 3, "{status}");
    assert!((1..50).contains(&project.fake.bill().calls) && status["spentTodayUsd"] == status["usage"]["costUsd"]);

    project.run("batch set feed --clear daily-budget").exits(0);
    project.run("resume feed").exits(0);
    project.until_finished("feed", 50);
}

#[test]
fn a_retention_removes_old_results_and_their_records_and_keeps_the_counts() {
    let project = Project::fleet();
    let (producer, _worker) = (Producer::of(&project), project.worker());
    producer.send([job(1, None)]);
    project.until_finished("feed", 1);
    assert_eq!(project.run("results feed --cursor-file cursor").rows().len(), 1);
    project.run("batch set feed --retention 3s").exits(0);
    eventually("the first stream to go", || {
        (!producer.amqp.has_queue(&format!("{}.results.feed.0", project.namespace))).then_some(())
    });
    project.run("batch set feed --retention 30d").exits(0);
    assert_eq!(project.results("feed").len(), 0);

    // Its id is free again, since nothing remembers it.
    eventually("the id to be taken as new", || {
        producer.send([job(1, None)]);
        (project.status("feed")["finished"] == 2).then_some(())
    });
    assert_eq!(project.run("results feed --cursor-file cursor").rows().len(), 1);
}
