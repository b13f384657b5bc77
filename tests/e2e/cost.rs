//! The cache, cascades, `estimate` and `eval`.

use fieldmill_tests::{Act, Project, TICKET_EXTRACTOR};
use serde_json::json;

use crate::{column, tenth_invalid, usages};

fn with_duplicates(project: &Project) {
    project.write("cached.yaml", format!("{TICKET_EXTRACTOR}cache: 7d\n"));
    project.write(
        "in.jsonl",
        (0..60)
            .map(|id| format!("{}\n", json!({"id": id, "content": format!("ticket {} text", id % 3)})))
            .collect::<String>(),
    );
}

#[test]
fn duplicates_in_flight_on_two_workers_are_paid_for_once() {
    let mut project = Project::fleet();
    project.set("FIELDMILL_WORKER__CONCURRENCY", "8");
    project.fake.play(vec![Act::Valid.after_millis(200)]);
    with_duplicates(&project);
    let _workers = [project.worker(), project.worker()];
    project.run("submit cached.yaml in.jsonl --batch a --wait").exits(0);
    project.run("submit cached.yaml in.jsonl --batch b --wait").exits(0);
    assert_eq!(
        (project.fake.bill().calls, &project.status("a")["cached"], &project.status("b")["usage"]["costUsd"]),
        (3, &json!(57), &json!(0.0))
    );
    project.fake.bill().assert_equals(usages(&project.whole_results("a", 60)));
}

#[test]
fn duplicates_that_were_handed_back_never_wait_for_each_other() {
    let mut project = Project::fleet();
    // The hold would break a deadlock, and hide it.
    project
        .set("FIELDMILL_WORKER__HOLD_SECONDS", "1000")
        .fake
        .behave(|call| if call.turn == 1 { Act::invalid().held() } else { Act::Valid });
    with_duplicates(&project);
    let _workers = [project.worker(), project.worker()];
    project.run("submit cached.yaml in.jsonl --batch b").exits(0);
    project.fake.bill_when(|bill| bill.in_flight == 3);
    project.run("pause b").exits(0);
    project.fake.release();
    project.status_when("b", |status| status["usage"]["outputTokens"] == project.fake.bill().output_tokens);
    project.run("resume b").exits(0);
    assert_eq!(project.until_finished("b", 60)["succeeded"], 60);
}

#[test]
fn the_cache_lasts_across_runs_and_misses_when_anything_that_shapes_the_answer_changes() {
    let project = Project::standalone();
    with_duplicates(&project);
    let (written, mut calls) = (project.read("cached.yaml"), 0);
    let mut new_calls = |extractor: String| {
        project.write("cached.yaml", extractor);
        project.run("run cached.yaml in.jsonl");
        project.fake.bill().calls - std::mem::replace(&mut calls, project.fake.bill().calls)
    };
    assert_eq!([new_calls(written.clone()), new_calls(written.clone())], [3, 0]);
    for (old, new) in
        [("200", "100"), ("You sort", "Sort"), ("cheap", "other"), ("cheap", "{name: cheap, temperature: 0.5}")]
    {
        assert_eq!(new_calls(written.replace(old, new)), 3, "{new}");
    }
    project.fake.play(vec![Act::invalid()]);
    assert_eq!(
        new_calls(written.replace("You sort", "Rank") + "maxRetries: 0\ndefaultValue: {topic: other, summary: ''}"),
        60
    );
}

#[test]
fn a_cascade_moves_up_only_what_the_first_model_cannot_do() {
    let project = Project::fleet();
    project.write("ticket.yaml", TICKET_EXTRACTOR.replace("cheap", "[cheap, other]") + "maxRetries: 1\n");
    project
        .fake
        .behave(|call| if call.model == "m" && call.ticket().unwrap() < 4 { Act::invalid() } else { Act::Valid });
    project.tickets("in.jsonl", 10, 100);
    let _worker = project.worker();
    project.run("submit ticket.yaml in.jsonl --batch b --wait").exits(0);
    let (rows, status) = (project.whole_results("b", 10), project.status("b"));
    assert_eq!([column(&rows[3..5], "/model"), column(&rows[3..5], "/turns")], [["other", "m"], ["3", "1"]]);
    assert_eq!((&status["byModel"]["m"]["records"], &status["byModel"]["other"]["records"]), (&json!(6), &json!(4)));
    project.fake.bill().assert_equals([&status["usage"]]);
    assert!(project.run("status b").stdout.contains("other gave 4 (40%)"));
}

#[test]
fn an_estimate_makes_no_call_and_with_a_sample_foretells_the_bill() {
    let project = Project::standalone();
    project.settings("requests_per_minute = 60000");
    project.fake.behave(tenth_invalid);
    project.tickets("in.jsonl", 1200, 700);
    let guess = project
        .run("estimate ticket.yaml in.jsonl --json --model cheap --model anthropic:claude-haiku-4-5")
        .exits(0)
        .json();
    assert_eq!(
        (&guess[0]["documents"], &guess[0]["hours"], project.fake.bill().requests),
        (&json!(1200), &json!(1200.0 / 60000.0 / 60.0), 0)
    );
    assert!(guess[1]["costUsd"].as_f64() > guess[0]["costUsd"].as_f64());

    let sampled = project.run("estimate ticket.yaml in.jsonl --json --sample 100").exits(0).json();
    let before = project.fake.bill().nanos();
    project.run("run ticket.yaml in.jsonl").exits(0);
    let bill = (project.fake.bill().nanos() - before) as f64 / 1e9;
    let [cost, low, high] = ["/0/costUsd", "/0/costUsdRange/0", "/0/costUsdRange/1"]
        .map(|pointer| sampled.pointer(pointer).unwrap().as_f64().unwrap());
    assert!((cost / bill - 1.0).abs() < 0.1 && low < cost && cost < high, "{sampled} {bill}");
}

#[test]
fn eval_scores_each_model_and_gates_on_accuracy() {
    let project = Project::standalone();
    project.fake.behave(|call| Act::text(json!({"topic": if call.model == "other" && call.ticket() == Some(0) { "bug" } else { "billing" }, "summary": "s"}).to_string()));
    let row = |number| {
        format!(
            "{}\n",
            json!({"id": number, "content": format!("ticket {number} "), "gold": {"topic": if number == 0 { "bug" } else { "billing" }}})
        )
    };
    project.write("gold.jsonl", (0..4).map(row).collect::<String>());
    let reports = project
        .run("eval ticket.yaml gold.jsonl --model cheap --model other --json --min-accuracy 0.9")
        .exits(1)
        .says("cheap is below")
        .json();
    assert_eq!(column(reports.as_array().unwrap(), "/fields/topic/precision"), ["0.75", "1.0"]);
    assert_eq!(
        reports[0]["worst"],
        json!([{"id": "0", "misses": [{"field": "topic", "wanted": "\"bug\"", "given": "\"billing\""}]}])
    );
    assert_eq!(
        reports[1]["costPerThousandCorrectUsd"].as_f64(),
        reports[1]["usage"]["costUsd"].as_f64().map(|cost| 1000.0 * cost / 4.0)
    );
    assert!(project.fake.calls().iter().all(|call| !call.document.contains("gold")));
}

#[test]
fn eval_and_estimate_never_report_on_nothing_and_keep_each_model_s_effort_apart() {
    let project = Project::standalone();
    project.write("gold.jsonl", r#"{"content": "ticket 1 ", "gold": {"Topic": "bug"}}"#);
    project.run("eval ticket.yaml gold.jsonl --min-accuracy 0.9").exits(2).says("no `gold` has a field");
    project.write("gold.jsonl", r#"{"content": "ticket 1 ", "gold": {"topic": "bug"}}"#);
    let reports = project.run("eval ticket.yaml gold.jsonl --json --model cheap:high --model cheap").json();
    let bodies: Vec<_> = project.fake.calls().into_iter().map(|call| call.body).collect();
    assert_eq!(
        [column(reports.as_array().unwrap(), "/model"), column(&bodies, "/reasoning_effort")],
        [["cheap:high", "cheap"], ["high", ""]]
    );

    project.fake.play(vec![Act::error(400, json!({"message": "No"}))]);
    project.tickets("in.jsonl", 9, 50);
    project.run("estimate ticket.yaml in.jsonl --sample 3").exits(2).says("3 of the 3 sampled documents failed");
}
