//! What release 0.1.0 stored goes on under this build, with nothing lost or paid twice.

use fieldmill_tests::stored::{self, LONG_ITEMS, Recording};
use fieldmill_tests::{Addresses, Project, ledger};
use serde_json::Value;

use crate::column;

fn recording() -> Recording {
    serde_json::from_str(include_str!("../fixtures/stored-by-0.1.0.json")).unwrap()
}

fn assert_long_is_whole(rows: &[Value]) {
    let long = rows.iter().find(|row| row["id"] == "long").unwrap();
    assert_eq!(column(long["output"]["lines"].as_array().unwrap(), "/code"), ledger::codes(LONG_ITEMS));
    assert_eq!(long["flags"], Value::Null);
}

/// The finished jobs, the first reply for `corrected` and the first two chunks of `long` were paid for before.
fn assert_nothing_is_asked_again(project: &Project) {
    for call in project.fake.calls() {
        let is_paid_for = ["done", "bad", "ITEM-0050", "ITEM-0200"].iter().any(|mark| call.document.contains(mark));
        assert!(!is_paid_for, "{}", call.document);
        assert_eq!(call.turn, if call.document.contains("corrected") { 2 } else { 1 });
    }
}

#[test]
fn a_run_goes_on_from_its_files() {
    let project = stored::project(&Addresses::shared());
    recording().restore_files(&project);
    project.run("run ledger.yaml in.jsonl -o out.jsonl").exits(1).says("2 already done");
    let rows = project.read_rows("out.jsonl");
    assert_eq!(column(&rows, "/status"), ["error", "success", "success", "success"]);
    assert_long_is_whole(&rows);
    assert_nothing_is_asked_again(&project);
}

#[test]
fn batches_go_on_from_their_queues_checkpoints_answers_and_journal() {
    let addresses = Addresses::shared();
    let project = stored::project(&addresses);
    recording().restore_fleet(&project, &addresses);
    let _worker = project.worker();
    let cost = || {
        let of = |batch| project.status(batch)["usage"]["costUsd"].as_f64().unwrap();
        ((of("direct") + of("deferred")) * 1e9).round() as u64
    };
    let spent_before = cost();
    for (batch, jobs) in [("direct", 5), ("deferred", 1)] {
        project.run(&format!("resume {batch}")).exits(0);
        project.until_finished(batch, jobs);
        assert_long_is_whole(&project.whole_results(batch, jobs));
    }
    assert_eq!(column(&project.results("direct"), "/status"), ["error", "success", "success", "success", "success"]);
    assert_nothing_is_asked_again(&project);
    let bill = project.fake.bill();
    assert!(spent_before > 0 && cost() == spent_before + bill.nanos(), "{spent_before} {} {bill:?}", cost());

    project.fake.behave(ledger::read);
    project.run("dlq replay --batch direct").exits(0);
    project.status_when("direct", |status| status["succeeded"] == 5);
}
