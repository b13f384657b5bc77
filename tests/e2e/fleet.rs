//! `submit`, `worker`, `status` and `results`.

use fieldmill_tests::{Act, Project, TICKET_EXTRACTOR, http_get};
use serde_json::json;

use crate::{column, tenth_invalid, usages};

#[test]
fn two_workers_account_for_every_ticket_and_every_token() {
    let project = Project::fleet();
    project.fake.behave(|call| tenth_invalid(call).after_millis(30));
    project.tickets("in.jsonl", 1000, 200);
    project.run("submit ticket.yaml in.jsonl --batch june").exits(0).says("1,000 new").says("No worker is running");
    let queued = project.status("june");
    assert_eq!(
        json!([queued["state"], queued["submitted"], queued["finished"], queued["pending"]]),
        json!(["running", 1000, 0, 1000])
    );

    let _workers = [project.spawn_worker(), project.spawn_worker()];
    project.run("submit ticket.yaml in.jsonl --batch june --wait").exits(0).says("0 new").says("1,000 succeeded");
    let (status, rows, bill) = (project.status("june"), project.whole_results("june", 1000), project.fake.bill());
    assert_eq!((&status["state"], bill.calls), (&json!("done"), 1100));
    bill.assert_equals([&status["usage"]]);
    bill.assert_equals(usages(&rows));
    assert!(rows.iter().all(|row| row["batch"] == "june"
        && row["output"]["summary"] == format!("ticket {}", &row["id"].as_str().unwrap()[1..])));

    project
        .run("submit ticket.yaml in.jsonl --batch june")
        .exits(0)
        .says("0 new, 1,000 already done")
        .says("To start afresh");
    project.run("results june -o out.jsonl").exits(0);
    assert_eq!(
        (project.status("june"), project.read_rows("out.jsonl"), project.fake.bill().calls),
        (status, rows, 1100)
    );
    assert!(project.run("status").stdout.contains("june   done   1,000"));
}

#[test]
fn a_trial_is_continued_and_a_batch_keeps_its_extractor() {
    let project = Project::fleet();
    project.tickets("in.jsonl", 10, 50);
    let first_version = project.run("extractors add ticket.yaml").exits(0).stdout.trim().to_owned();
    project.run("submit ticket in.jsonl --batch b --limit 3").exits(0).says("3 new");
    project.write("ticket.yaml", TICKET_EXTRACTOR.replace("sort", "file"));
    project.run("extractors add ticket.yaml").exits(0);
    project.run("submit ticket in.jsonl --batch b").exits(2).says("new --batch");

    let _worker = project.worker();
    project.run(&format!("submit {first_version} in.jsonl --batch b --wait")).exits(0).says("7 new");
    assert!(
        column(&project.whole_results("b", 10), "/extractor/version")
            .iter()
            .all(|version| first_version.ends_with(version))
    );
    assert!(project.fake.calls().iter().all(|call| call.body.to_string().contains("You sort")));
    assert_eq!(project.run("extractors show ticket").json()["systemPrompt"], "You file support tickets.");
    assert_eq!(project.run("extractors list --json").json()[0]["id"], "ticket");
}

#[test]
fn bad_rows_and_conflicts_are_accounted_for() {
    let project = Project::fleet();
    let _worker = project.worker();
    project.write(
        "in.jsonl",
        "{\"id\":\"a\",\"content\":\"first text\"}\n{broken\n{\"id\":\"a\",\"content\":\"other\"}\n",
    );
    for _ in 0..2 {
        project.run("submit ticket.yaml in.jsonl --batch b --wait").exits(1).says("1 in conflict");
    }
    project.write("in.jsonl", "{\"id\":\"a\",\"content\":\"changed later\"}");
    project.run("submit ticket.yaml in.jsonl --batch b --wait").exits(1).says("in.jsonl:1").says("1 in conflict");

    let mut rows = project.run("results b").exits(1).rows();
    rows.sort_by_key(|row| row["error"]["tag"].as_str().map(str::to_owned));
    assert_eq!(column(&rows, "/error/tag"), ["", "IdConflictError", "IdConflictError", "InputValidationError"]);
    assert_eq!(
        (column(&rows, "/revision").join(""), &rows[0]["output"]["summary"]),
        ("1000".into(), &json!("first text"))
    );
    assert!(column(&rows, "/error/message")[3].starts_with("in.jsonl:2"));
    assert_eq!((&project.status("b")["submitted"], project.fake.bill().calls), (&json!(4), 1));
    assert_eq!(project.run("dlq show --tag InputValidationError").json()["raw"], "{broken");
}

#[test]
fn a_killed_submit_is_completed_by_repeating_it() {
    let project = Project::fleet();
    project.tickets("in.jsonl", 6000, 100);
    let mut first = project.spawn("submit ticket.yaml in.jsonl --batch b");
    project.status_when("b", |status| status["submitted"].as_u64() > Some(0));
    first.kill();
    project.run("submit ticket.yaml in.jsonl --batch b").exits(0);
    let _worker = project.worker();
    project.until_finished("b", 6000);
    project.whole_results("b", 6000);
    assert_eq!(project.fake.bill().calls, 6000);
}

#[test]
fn a_batch_is_not_done_while_a_submit_is_open_and_follow_waits_for_it() {
    use std::io::Write;
    let project = Project::fleet();
    let _worker = project.worker();
    let mut submit = project
        .command("submit ticket.yaml - --batch b")
        .stdin(std::process::Stdio::piped())
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    let mut pipe = submit.stdin.take().unwrap();
    writeln!(pipe, r#"{{"id": 1, "content": "one"}}"#).unwrap();
    assert_eq!(project.status_when("b", |status| status["finished"] == 1)["state"], "running");

    let mut follow = project.spawn("results b --follow -o out.jsonl");
    fieldmill_tests::eventually("the first row", || (project.read_rows("out.jsonl").len() == 1).then_some(()));
    writeln!(pipe, r#"{{"id": 2, "content": "two"}}"#).unwrap();
    drop(pipe);
    assert!(submit.wait().unwrap().success());
    assert_eq!(
        (follow.wait(), column(&project.read_rows("out.jsonl"), "/id")),
        (Some(0), vec!["1".into(), "2".into()])
    );
}

#[test]
fn sigterm_finishes_calls_in_flight_and_repeats_none() {
    let mut project = Project::fleet();
    project.set("FIELDMILL_WORKER__CONCURRENCY", "20").fake.behave(|call| tenth_invalid(call).held());
    project.tickets("in.jsonl", 100, 50);
    project.run("submit ticket.yaml in.jsonl --batch b").exits(0);
    let mut worker = project.worker();
    project.fake.bill_when(|bill| bill.in_flight == 20);
    worker.process.signal("TERM");
    fieldmill_tests::eventually("the worker to drain", || (!worker.is_ready()).then_some(()));
    assert_eq!(http_get(worker.port, "/healthz").unwrap().0, 200);
    project.fake.release();
    assert_eq!(worker.process.wait(), Some(0));
    assert!(project.status("b")["finished"].as_u64() >= Some(18));

    let _next = project.worker();
    let status = project.until_finished("b", 100);
    assert_eq!(project.fake.bill().calls, 110);
    project.fake.bill().assert_equals([&status["usage"]]);
}

#[test]
fn a_killed_workers_checkpoints_are_used_and_its_calls_are_unconfirmed() {
    let mut project = Project::fleet();
    project.set("FIELDMILL_WORKER__LEASE_SECONDS", "2").fake.play(vec![Act::invalid(), Act::Valid.held(), Act::Valid]);
    project.tickets("in.jsonl", 10, 50);
    project.run("submit ticket.yaml in.jsonl --batch b").exits(0);
    let mut first = project.worker();
    project.fake.bill_when(|bill| bill.calls == 20);
    first.process.kill();

    let _second = project.worker();
    let status = project.until_finished("b", 10);
    assert_eq!((project.fake.bill().calls, &status["usage"]["unconfirmedCalls"]), (30, &json!(10)));
    assert!(column(&project.whole_results("b", 10), "/turns").iter().all(|turns| turns == "2"));
}

#[test]
fn commands_say_what_is_missing() {
    let project = Project::fleet();
    for command in ["status nope", "results nope", "pause nope", "delete nope", "dlq list --batch nope"] {
        project.run(command).exits(2).says("there is no batch nope");
    }
    project.run("submit nope.yaml - --batch b").exits(2).says("neither a file nor");
    project.run("submit ticket.yaml - --batch a.b").exits(2).says("not a batch name");
    Project::standalone().run("status").exits(2).says("cannot connect to Redis at 127.0.0.1:1");
}
