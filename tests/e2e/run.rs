//! `fieldmill run` and `check`, with no broker and no Redis.

use fieldmill_tests::{Act, Project, TICKET_EXTRACTOR};
use serde_json::json;

use crate::{column, tenth_invalid, usages};

#[test]
fn every_document_gets_a_record_and_the_usage_equals_the_bill() {
    let project = Project::standalone();
    project.fake.behave(tenth_invalid);
    project.tickets("in.jsonl", 50, 100);
    let rows = project
        .run("run ticket.yaml in.jsonl --events events.jsonl")
        .exits(0)
        .says("50 new")
        .says("50 succeeded")
        .rows();
    assert_eq!((rows.len(), project.fake.bill().calls), (50, 55));
    assert_eq!(rows[0]["output"], json!({"topic": "billing", "summary": "ticket 0"}));
    assert_eq!(column(&rows[..2], "/turns"), ["2", "1"]);
    assert_eq!(
        (&rows[0]["model"], &rows[0]["extractor"]["id"], &rows[0]["revision"]),
        (&json!("m"), &json!("ticket"), &json!(1))
    );
    project.fake.bill().assert_equals(usages(&rows));

    let of_first: Vec<_> = project.read_rows("events.jsonl").into_iter().filter(|event| event["id"] == "t0").collect();
    let turn = "turn_start llm_call assistant_text usage";
    assert_eq!(
        column(&of_first, "/kind").join(" "),
        format!("run_start input_validated {turn} output_retry {turn} output_validated run_end")
    );
}

#[test]
fn files_directories_and_standard_input_are_all_read() {
    let project = Project::standalone();
    project.write("mail/2027/a.txt", "first letter");
    project.write("b.md", "second letter");
    let rows = project
        .run_with_input(
            "run ticket.yaml mail ./b.md -",
            "{\"id\": 3, \"content\": \"third letter\", \"metadata\": {\"n\": [1]}}\n",
        )
        .exits(0)
        .rows();
    assert_eq!(column(&rows, "/id"), ["2027/a.txt", "3", "b.md"]);
    assert_eq!(column(&rows, "/output/summary"), ["first letter", "third letter", "second letter"]);
    assert_eq!(rows[1]["metadata"], json!({"n": [1]}));
    assert_eq!(
        column(&project.run_with_input("run ticket.yaml -", "piped prose\nover two lines").exits(0).rows(), "/id"),
        ["stdin"]
    );
    project.run("run ticket.yaml missing.jsonl").exits(2).says("missing.jsonl");
}

#[test]
fn a_bad_row_is_an_error_result_that_names_its_line() {
    let project = Project::standalone();
    project.write("in.jsonl", "{\"id\":\"a\",\"content\":\"x\"}\n{broken\n{\"id\":\"a\",\"content\":\"y\"}\n{\"id\":\"a\",\"content\":\"x\"}\n{\"id\":\"z\",\"content\":\"z\"}\n");
    let finished = project.run("run ticket.yaml in.jsonl -o out.jsonl").exits(1);
    finished.says("2 new, 0 already done, 1 in conflict, 1 repeated in the input, 1 unreadable");
    let mut rows = project.read_rows("out.jsonl");
    rows.sort_by_key(|row| row["error"]["tag"].as_str().map(str::to_owned));
    assert_eq!(column(&rows, "/error/tag"), ["", "", "IdConflictError", "InputValidationError"]);
    assert!(
        column(&rows, "/error/message")[2].starts_with("in.jsonl:3")
            && column(&rows, "/error/message")[3].starts_with("in.jsonl:2")
    );

    let before = project.read("out.jsonl");
    project.run("run ticket.yaml in.jsonl -o out.jsonl").exits(1).says("Nothing is new");
    assert_eq!((project.read("out.jsonl"), project.fake.bill().calls), (before, 2));
}

#[test]
fn a_trial_is_continued_by_the_full_command_and_changes_are_refused() {
    let project = Project::standalone();
    project.tickets("in.jsonl", 20, 50);
    project.run("run ticket.yaml in.jsonl -o out.jsonl --limit 5").exits(0);
    assert_eq!(project.read_rows("out.jsonl").len(), 5);
    project.run("run ticket.yaml in.jsonl -o out.jsonl").exits(0).says("15 new, 5 already done");
    project.run("run ticket.yaml in.jsonl -o out.jsonl").exits(0).says("To start afresh, delete out.jsonl");
    let whole = project.read("out.jsonl");

    project.tickets("in.jsonl", 20, 90);
    for _ in 0..2 {
        project.run("run ticket.yaml in.jsonl -o out.jsonl").exits(1).says("20 in conflict");
    }
    let with_refusals = project.read("out.jsonl");
    assert!(with_refusals.starts_with(&whole));
    assert_eq!(column(&project.read_rows("out.jsonl"), "/error/tag"), ["", "IdConflictError"].repeat(20));
    project.write("ticket.yaml", format!("{TICKET_EXTRACTOR}maxRetries: 1"));
    project.run("run ticket.yaml in.jsonl -o out.jsonl").exits(2).says("the extractor is now");
    assert_eq!((project.read("out.jsonl"), project.fake.bill().calls), (with_refusals, 20));
    assert!(!project.path("out.jsonl.checkpoints").exists());
}

#[test]
fn a_file_that_is_not_results_is_left_alone() {
    let project = Project::standalone();
    project.tickets("in.jsonl", 1, 50);
    for content in ["my notes\n", "{\"id\":\"a\",\"content\":\"data\"}"] {
        project.write("mine.jsonl", content);
        project.run("run ticket.yaml in.jsonl -o mine.jsonl").exits(2).says("not a Fieldmill result");
        assert_eq!(project.read("mine.jsonl"), content);
    }
    project.run("run ticket.yaml in.jsonl -o in.jsonl").exits(2).says("also an input");
}

#[test]
fn a_killed_run_repeats_only_the_calls_in_flight() {
    let project = Project::standalone();
    project.fake.behave(|call| match (call.ticket().unwrap() < 5, call.turn) {
        (true, 1) => Act::invalid(),
        (true, _) => Act::Valid.held(),
        (false, _) => Act::Valid,
    });
    project.tickets("in.jsonl", 30, 50);
    let mut first = project.spawn("run ticket.yaml in.jsonl -o out.jsonl");
    project.fake.bill_when(|bill| bill.calls == 35 && project.read("out.jsonl").lines().count() == 25);
    project.run("run ticket.yaml in.jsonl -o out.jsonl").exits(2).says("another run");
    first.kill();
    project.write("out.jsonl", project.read("out.jsonl") + "{\"id\":\"t3\",\"bat");

    project.fake.release();
    project.run("run ticket.yaml in.jsonl -o out.jsonl").exits(0).says("5 new, 25 already done");
    let rows = project.read_rows("out.jsonl");
    assert_eq!((rows.len(), project.fake.bill().calls), (30, 40));
    assert_eq!((&rows[0]["turns"], &rows[0]["usage"]["unconfirmedCalls"]), (&json!(2), &json!(1)));
}

#[test]
fn sigterm_lets_calls_finish_and_nothing_is_paid_for_twice() {
    let mut project = Project::standalone();
    project.set("FIELDMILL_WORKER__CONCURRENCY", "8").fake.behave(|call| tenth_invalid(call).held());
    project.tickets("in.jsonl", 40, 50);
    let mut first = project.spawn("run ticket.yaml in.jsonl -o out.jsonl");
    project.fake.bill_when(|bill| bill.in_flight == 8);
    first.signal("INT");
    fieldmill_tests::eventually("the run to stop", || first.log().contains("Stopping").then_some(()));
    project.fake.release();
    assert_eq!(first.wait(), Some(2));

    project.run("run ticket.yaml in.jsonl -o out.jsonl").exits(0).says("33 new, 7 already done");
    assert_eq!(project.fake.bill().calls, 44);
    project.fake.bill().assert_equals(usages(&project.read_rows("out.jsonl")));
}

#[test]
fn a_budget_is_a_hard_cap_over_all_runs_into_one_file() {
    let project = Project::standalone();
    project.write("ticket.yaml", TICKET_EXTRACTOR.replace("cheap", "{name: cheap, maxTokens: 50}"));
    project.tickets("in.jsonl", 200, 400);
    for _ in 0..2 {
        project.run("run ticket.yaml in.jsonl -o out.jsonl --budget 0.01").exits(2).says("budget");
        assert!((9_000_000..=10_000_000).contains(&project.fake.bill().nanos()), "{:?}", project.fake.bill());
    }
    project.run("run ticket.yaml in.jsonl -o out.jsonl --budget 1").exits(0);
    assert_eq!(project.fake.bill().calls, 200);
    project
        .run("run ticket.yaml in.jsonl --budget 1 --model fake-openai:unlisted")
        .exits(2)
        .says("a budget needs prices");
}

#[test]
fn a_bad_prompt_stops_a_run_early() {
    let mut project = Project::standalone();
    project.set("FIELDMILL_WORKER__CONCURRENCY", "16").fake.play(vec![Act::invalid()]);
    project.write("ticket.yaml", format!("{TICKET_EXTRACTOR}maxRetries: 0"));
    project.tickets("in.jsonl", 400, 50);
    assert!(
        project
            .run("run ticket.yaml in.jsonl")
            .exits(2)
            .says("of the last 200 jobs failed")
            .says("/topic")
            .rows()
            .len()
            < 220
    );
    assert_eq!(project.run("run ticket.yaml in.jsonl --max-failure-rate 1").exits(1).rows().len(), 400);
}

#[test]
fn a_missing_key_names_the_variable_and_the_embedded_model() {
    let mut project = Project::standalone();
    project.write("settings.toml", "");
    project.tickets("in.jsonl", 1, 50);
    project.run("run ticket.yaml in.jsonl").exits(2).says("set OPENROUTER_API_KEY").says("`model: local`");
    project
        .set("GEMINI_API_KEY", "unused")
        .run("run ticket.yaml in.jsonl")
        .exits(2)
        .says("`gemini:gemini-3.1-flash-lite` would work");
}

#[test]
fn a_bad_extractor_or_setting_is_refused_before_any_call() {
    let project = Project::standalone();
    project.tickets("in.jsonl", 1, 50);
    project.write("bad.yaml", format!("{TICKET_EXTRACTOR}maxRetrys: 2"));
    project
        .run("run bad.yaml in.jsonl")
        .exits(2)
        .says("bad.yaml: `maxRetrys`: unknown key; did you mean `maxRetries`?");
    project.run("run ticket.yaml in.jsonl --model chaep").exits(2).says("did you mean `cheap`");
    project.settings("[worker]\nconcurency = 2");
    project.run("run ticket.yaml in.jsonl").exits(2).says("concurency");
    project.settings("[redis]\nurl = redis://:hunter2@cache");
    assert!(!project.run("run ticket.yaml in.jsonl").exits(2).says("line").stderr.contains("hunter2"));
    assert_eq!(project.fake.bill().requests, 0);
}

#[test]
fn check_shows_each_providers_request_and_finds_bad_input() {
    let project = Project::standalone();
    let checked = project.run("check ticket.yaml --json").exits(0).json();
    let requests = checked["requests"].as_array().unwrap();
    let providers: Vec<_> =
        column(requests, "/model").iter().map(|model| model.split(':').next().unwrap().to_owned()).collect();
    assert_eq!(providers, ["fake-openai", "anthropic", "azure", "gemini", "openai", "openrouter"]);
    assert_eq!(requests[1]["body"]["output_config"]["format"]["schema"]["required"], json!(["topic", "summary"]));

    project.write("in.jsonl", "{\"content\": \"fine\"}\n{\"content\": \" \"}\n");
    project.run("check ticket.yaml in.jsonl").exits(1).says("in.jsonl:2: the document is empty");
    assert_eq!(project.fake.bill().requests, 0);
}

#[test]
fn the_examples_are_valid() {
    let (project, examples) = (Project::standalone(), concat!(env!("CARGO_MANIFEST_DIR"), "/../examples"));
    for name in ["contacts.yaml", "triage.yaml", "messages.jsonl"] {
        project.write(name, std::fs::read(format!("{examples}/{name}")).unwrap());
    }
    project.run("check contacts.yaml messages.jsonl").exits(0);
    project.run("run triage.yaml messages.jsonl").exits(0);
}
