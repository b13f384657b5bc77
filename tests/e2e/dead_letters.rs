//! `fieldmill dlq`.

use fieldmill_tests::{Act, Finish, Project, TICKET_EXTRACTOR, WorkerProcess};
use serde_json::json;

use crate::producers::Producer;
use crate::{column, usages};

/// On the model `m`, tickets 0 to 5 never validate and 6 and 7 are refused.
fn with_failures(extractor_keys: &str) -> (Project, WorkerProcess) {
    let project = Project::fleet();
    project.fake.behave(|call| match (call.model.as_str(), call.ticket()) {
        ("m", Some(0..=5)) => Act::invalid(),
        ("m", Some(6 | 7)) => Act::Reply("No.".into(), Finish::Refused),
        _ => Act::Valid,
    });
    project.write("ticket.yaml", format!("{TICKET_EXTRACTOR}maxRetries: 1\n{extractor_keys}"));
    project.tickets("in.jsonl", 10, 50);
    let worker = project.worker();
    project.run("submit ticket.yaml in.jsonl --batch b --wait").exits(1);
    (project, worker)
}

fn counts(project: &Project, flags: &str) -> Vec<String> {
    let groups = project.run(&format!("dlq list --json{flags}")).exits(0).json();
    groups
        .as_array()
        .unwrap()
        .iter()
        .map(|group| format!("{} {}", group["count"], group["tag"].as_str().unwrap()))
        .collect()
}

#[test]
fn letters_keep_the_job_the_cause_and_the_replies_and_looking_loses_nothing() {
    let (project, _worker) = with_failures("");
    for _ in 0..2 {
        assert_eq!(counts(&project, ""), ["6 OutputValidationError", "2 RefusalError"]);
        let letter = project.run("dlq show t3").json();
        assert!(
            letter["job"]["content"].as_str().unwrap().starts_with("ticket 3")
                && letter["error"]["message"].as_str().unwrap().contains("/topic")
        );
        assert_eq!(
            column(letter["replies"].as_array().unwrap(), "/reply"),
            [r#"{"topic": "weather", "summary": "Rain."}"#; 2]
        );
    }
    project.run("dlq purge --tag RefusalError").says("Purged 2");
    assert_eq!(counts(&project, ""), ["6 OutputValidationError"]);
    project.run("dlq purge --batch b").says("Purged 6");
    assert_eq!((counts(&project, ""), &project.status("b")["failed"]), (vec![], &json!(8)));
}

#[test]
fn a_replay_supersedes_the_failure_and_its_spend_adds_up() {
    let (project, _worker) = with_failures("");
    project.run("dlq replay --dry-run").exits(0).says("Would replay 8");
    assert_eq!(project.status("b")["failed"], 8);

    project.run("dlq replay --tag OutputValidationError").exits(0).says("Replayed 6");
    project.until_finished("b", 10);
    assert_eq!((project.fake.bill().calls, counts(&project, "").len()), (28, 2));
    project.run("dlq replay --batch b --model other").exits(0).says("Replayed 8");

    let (status, rows) = (project.until_finished("b", 10), project.whole_results("b", 10));
    assert_eq!(json!([status["submitted"], status["succeeded"], status["failed"]]), json!([10, 10, 0]));
    assert_eq!(
        (column(&rows, "/revision").join(""), &rows[0]["model"], &rows[0]["turns"]),
        ("3333332211".into(), &json!("other"), &json!(1))
    );
    project.fake.bill().assert_equals([&status["usage"]]);
    project.fake.bill().assert_equals(usages(&rows));
    project.run("dlq replay").says("Replayed 0");
}

#[test]
fn defaulted_jobs_are_replayed_on_request_with_another_extractor() {
    let (project, _worker) = with_failures("defaultValue: {topic: other, summary: unknown}");
    assert_eq!(
        (counts(&project, ""), counts(&project, " --defaulted")),
        (vec!["2 RefusalError".into()], vec!["6 OutputValidationError".into()])
    );
    project.write("wider.yaml", TICKET_EXTRACTOR.replace("other]", "other, weather]"));
    project.run("dlq replay --defaulted --extractor wider.yaml").exits(0).says("Replayed 6");
    let status = project.until_finished("b", 10);
    assert_eq!(json!([status["succeeded"], status["defaulted"], status["failed"]]), json!([8, 0, 2]));
    assert_eq!(project.results("b")[0]["extractor"]["id"], "wider");
}

#[test]
fn an_interrupted_replay_is_completed_by_repeating_it() {
    let project = Project::fleet();
    project.fake.behave(|call| if call.model == "m" { Act::Reply("No.".into(), Finish::Refused) } else { Act::Valid });
    project.tickets("in.jsonl", 1500, 50);
    let _worker = project.worker();
    project.run("submit ticket.yaml in.jsonl --batch b --max-failure-rate 1 --wait").exits(1);
    let mut first = project.spawn("dlq replay --model other");
    project.fake.bill_when(|bill| bill.calls > 1500);
    first.kill();
    project.run("dlq replay --model other").exits(0);
    assert_eq!((&project.until_finished("b", 1500)["succeeded"], project.fake.bill().calls), (&json!(1500), 3000));
    project.whole_results("b", 1500);
}

#[test]
fn a_job_for_an_unknown_extractor_is_replayed_once_that_is_registered() {
    let project = Project::fleet();
    let (producer, _worker) = (Producer::of(&project), project.worker());
    producer.send([json!({"id": 1, "extractor": "late", "content": "early"}), json!(["not a job"])]);
    project.until_finished("default", 2);
    project.run("dlq replay").exits(1).says("no usable extractor").says("1 that never were jobs");
    project.write("late.yaml", TICKET_EXTRACTOR);
    project.run("extractors add late.yaml").exits(0);
    project.run("dlq replay").exits(0).says("Replayed 1");
    assert_eq!(project.until_finished("default", 2)["succeeded"], 1);
}
