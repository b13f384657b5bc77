//! Each provider's API, through `run`: schemas, replies, usage and errors.

use fieldmill_tests::{Act, Api, Finish, Project, TICKET_EXTRACTOR};
use serde_json::{Map, Value, json};

use crate::{column, usages};

fn project_with(tickets: usize) -> Project {
    let project = Project::standalone();
    project.tickets("in.jsonl", tickets, 60);
    project
}

fn run_one(project: &Project, model: &str) -> Value {
    project.run(&format!("run ticket.yaml in.jsonl --model {model}")).rows().remove(0)
}

#[test]
fn failed_tries_cached_and_reasoning_tokens_are_all_in_the_totals() {
    for api in Api::ALL {
        let project = project_with(5);
        project.fake.bill_details();
        project.fake.play(vec![Act::text(""), Act::invalid(), Act::Valid]);
        let rows = project.run(&format!("run ticket.yaml in.jsonl --model {}", api.kind())).exits(0).rows();
        let bill = project.fake.bill();
        bill.assert_equals(usages(&rows));
        assert_eq!((bill.calls, bill.refused, project.fake.calls()[0].api), (15, 0, api));
        assert_eq!(
            (&rows[0]["usage"]["reasoningTokens"], &rows[0]["output"]["topic"]),
            (&json!(33), &json!("billing"))
        );
        assert_eq!(
            usages(&rows).map(|usage| usage["cacheReadTokens"].as_u64().unwrap()).sum::<u64>(),
            bill.cached_tokens
        );
    }
}

#[test]
fn an_awkward_schema_is_translated_for_each_provider_and_the_answer_back() {
    let pet = |kind: &str| json!({"type": "object", "required": ["kind"], "properties": {"kind": {"const": kind}}});
    let schema = json!({
        "$defs": {"age": {"type": "integer", "minimum": 1, "maximum": 30}},
        "type": "array", "maxItems": 3,
        "items": {"type": "object", "required": ["age", "pet", "weights"], "properties": {
            "age": {"$ref": "#/$defs/age", "description": "In years"},
            "pet": {"oneOf": [pet("cat"), pet("dog")]},
            "weights": {"type": "object", "additionalProperties": {"type": "number"}},
            "name": {"type": "string", "minLength": 2},
        }},
    });
    for api in Api::ALL {
        let project = project_with(1);
        project.write("ticket.yaml", json!({"schema": schema}).to_string());
        let row = run_one(&project, api.kind());
        let weights = if api == Api::Gemini { json!({}) } else { json!({"ticket 0": 1}) };
        assert_eq!(
            row["output"],
            json!([{"age": 1, "pet": {"kind": "cat"}, "weights": weights, "name": "ticket 0"}]),
            "{api:?} {row}"
        );
        assert!(
            project.fake.calls()[0].schema().is_some() && project.fake.bill().requests == 1 && row["repairs"].is_null()
        );
    }
}

#[test]
fn too_many_optional_fields_go_in_the_prompt_without_a_refusal() {
    let project = project_with(3);
    let fields: Map<_, _> =
        (0..30).map(|n| (format!("field{n}"), json!({"type": "string", "required": false}))).collect();
    project.write("ticket.yaml", json!({"schema": fields}).to_string());
    project.fake.always(r#"{"field7": "x"}"#);
    project.run("run ticket.yaml in.jsonl --model anthropic").exits(0);
    let call = &project.fake.calls()[0];
    assert!(call.schema().is_none() && call.body["system"][0]["text"].as_str().unwrap().contains("field29"));
    assert_eq!(project.fake.bill().requests, 3);
}

#[test]
fn a_refused_schema_changes_the_mode_once_for_the_extractor() {
    let mut project = project_with(40);
    project.set("FIELDMILL_WORKER__CONCURRENCY", "4");
    project.fake.behave(|call| {
        if call.schema().is_some() {
            Act::error(400, json!({"message": "Schema is too complex for compilation"}))
        } else {
            Act::Valid
        }
    });
    let rows = project.run("run ticket.yaml in.jsonl --model anthropic").exits(0).rows();
    assert!(column(&rows, "/turns").iter().all(|turns| turns == "1"));
    assert!((41..=44).contains(&project.fake.bill().requests), "{:?}", project.fake.bill());
}

#[test]
fn effort_and_temperature_are_sent_as_each_provider_takes_them() {
    let project = project_with(1);
    project.write("ticket.yaml", TICKET_EXTRACTOR.replace("cheap", "{name: cheap, temperature: 0}"));
    for (model, pointer, expected) in [
        ("openai", "/temperature", json!(0.0)),
        ("fake-openai:reasoner:high", "/max_completion_tokens", json!(16384)),
        ("fake-azure:reasoner:low", "/reasoning_effort", json!("low")),
        ("openrouter:xhigh", "/reasoning/effort", json!("xhigh")),
        ("openrouter", "/provider/require_parameters", json!(true)),
        ("fake-anthropic:reasoner", "/system/0/cache_control/type", json!("ephemeral")),
        ("anthropic:minimal", "/output_config/effort", json!("low")),
        ("fake-anthropic:haiku-4:low", "/thinking/budget_tokens", json!(1024)),
        ("gemini:medium", "/generationConfig/thinkingConfig/thinkingLevel", json!("MEDIUM")),
    ] {
        assert_eq!(column(&[run_one(&project, model)], "/turns"), ["1"], "{model}");
        assert_eq!(project.fake.calls().last().unwrap().body.pointer(pointer), Some(&expected), "{model}");
    }
}

#[test]
fn a_cut_off_reply_raises_the_cap_and_a_refusal_is_its_own_error() {
    for api in Api::ALL {
        let project = project_with(2);
        project.fake.behave(|call| match (call.ticket(), call.turn) {
            (Some(0), 1) => Act::Reply(r#"{"topic": "bug", "summary": "It"#.into(), Finish::CutOff),
            (Some(0), 2) => Act::Reply(format!("{{{}", " ".repeat(500)), Finish::CutOff),
            (Some(0), _) => Act::Valid,
            _ => Act::Reply("I cannot help with that.".into(), Finish::Refused),
        });
        let rows = project.run(&format!("run ticket.yaml in.jsonl --model {}", api.kind())).exits(1).rows();
        assert_eq!(
            (column(&rows, "/error/tag"), column(&rows, "/turns")),
            (vec!["".into(), "RefusalError".into()], vec!["3".into(), "1".into()])
        );
        let caps: Vec<_> = project
            .fake
            .calls()
            .iter()
            .filter(|call| call.ticket() == Some(0))
            .map(|call| call.output_cap().unwrap())
            .collect();
        assert_eq!(caps, [4096, 8192, 8192]);
        project.fake.bill().assert_equals(usages(&rows));
    }
}

#[test]
fn repairs_are_recorded_and_each_correction_says_what_failed() {
    let project = project_with(1);
    project.fake.play(vec![Act::invalid(), Act::invalid(), Act::text("```json\n{topic: 'Bug', summary: 'x',}\n```")]);
    let row = run_one(&project, "cheap");
    assert_eq!(row["output"], json!({"topic": "bug", "summary": "x"}));
    assert_eq!(row["repairs"][4], json!({"kind": "enum_spelling", "path": "/topic"}));
    let calls = project.fake.calls();
    assert!(calls[1].body["messages"][3]["content"].as_str().unwrap().contains(r#"/topic: "weather" is not one of"#));
    assert_ne!(calls[1].body, calls[2].body);
}

#[test]
fn an_error_or_white_space_inside_http_200_is_waited_out_and_uses_no_retry() {
    let project = project_with(1);
    project.write("ticket.yaml", format!("{TICKET_EXTRACTOR}maxRetries: 0"));
    let ok = |body: String| Act::Http { status: 200, headers: vec![], body };
    let partial = json!({"choices": [{"message": {"content": r#"{"topic":"bug","summary":""}"#}, "finish_reason": "error", "error": {"code": 502}}]});
    let throttled = Act::Http { status: 429, headers: vec![("retry-after-ms", "50".into())], body: "{}".into() };
    project.fake.play(vec![
        ok("\n \n".into()),
        ok(partial.to_string()),
        Act::error(200, json!({"code": 503, "message": "Busy"})),
        throttled,
        Act::Valid,
    ]);
    let row = run_one(&project, "openrouter");
    assert_eq!(
        (&row["output"]["topic"], &row["turns"], &row["usage"]["unconfirmedCalls"]),
        (&json!("billing"), &json!(1), &json!(3))
    );
}

#[test]
fn a_call_past_its_deadline_is_repeated_and_shown_as_unconfirmed() {
    let mut project = project_with(1);
    project
        .set("FIELDMILL_PROVIDERS__FAKE-OPENAI__TIMEOUT_SECONDS", "2")
        .fake
        .play(vec![Act::Valid.held(), Act::Valid]);
    let usage = run_one(&project, "cheap")["usage"].take();
    assert_eq!(usage["unconfirmedCalls"], 1);
    assert!(usage["unconfirmedCostUsd"].as_f64() > usage["costUsd"].as_f64());
}

#[test]
fn max_duration_ends_a_slow_call_and_does_not_count_waiting() {
    let project = project_with(2);
    project.write("ticket.yaml", format!("{TICKET_EXTRACTOR}quota: {{maxDurationMs: 1500}}"));
    let wait = Act::Http { status: 503, headers: vec![("retry-after", "2".into())], body: String::new() };
    project.fake.behave(move |call| {
        if call.ticket() == Some(0) {
            Act::Valid.held()
        } else if call.seen == 0 {
            wait.clone()
        } else {
            Act::Valid
        }
    });
    assert_eq!(column(&project.run("run ticket.yaml in.jsonl").exits(1).rows(), "/status"), ["quota", "success"]);
}

#[test]
fn a_job_that_always_fails_while_the_model_works_ends_as_a_model_error() {
    let project = project_with(3);
    project.fake.behave(|call| match call.ticket() {
        Some(1) => Act::error(500, json!({"message": "The server choked"})),
        Some(2) => Act::error(400, json!({"message": "Too long", "code": "context_length_exceeded"})),
        _ => Act::Valid,
    });
    let rows = project.run("run ticket.yaml in.jsonl").exits(1).rows();
    assert_eq!(column(&rows, "/error/tag"), ["", "ModelError", "DocumentTooLargeError"]);
    project.fake.bill().assert_equals(usages(&rows));
}

#[test]
fn a_bad_key_or_a_retired_model_stops_the_run_resumably_and_the_key_is_never_shown() {
    for api in Api::ALL {
        let mut project = project_with(20);
        project.fake.require_key("right-key-1234");
        project
            .set(&format!("FIELDMILL_PROVIDERS__FAKE-{}__API_KEY_ENV", api.kind().to_uppercase()), "MY_KEY")
            .set("MY_KEY", "wrong-key-5678");
        let command = format!("run ticket.yaml in.jsonl -o out.jsonl --model {}", api.kind());
        let stopped = project.run(&command).exits(2).says("check MY_KEY");
        assert!(!stopped.stderr.contains("wrong-key") && project.read("out.jsonl").is_empty(), "{}", stopped.stderr);

        project.set("MY_KEY", "right-key-1234\n").fake.play(vec![Act::error(404, json!({"code": "model_not_found"}))]);
        project.run(&command).exits(2).says("no such model");
        project.fake.play(vec![Act::Valid]);
        project.run(&command).exits(0).says("20 succeeded");
    }
}

#[test]
fn an_unknown_price_is_null_unless_the_provider_reports_the_cost() {
    let project = project_with(1);
    assert_eq!(run_one(&project, "fake-openai:unlisted")["usage"]["costUsd"], Value::Null);
    assert!(run_one(&project, "fake-openrouter:unlisted")["usage"]["costUsd"].as_f64() > Some(0.0));
}

#[test]
fn templates_examples_and_defaults_work_end_to_end() {
    let project = Project::standalone();
    let extractor = "model: cheap\nprompt: 'Answer in {{ metadata.language }}.'\nexamples: [{input: Moi, output: {greeting: hej}}]\ndefaultValue: {greeting: none}\nmaxRetries: 0";
    project.write("free.yaml", extractor);
    project.write("in.jsonl", "{\"id\":1,\"content\":\"{{ metadata.language }}\",\"metadata\":{\"language\":\"Swedish\"}}\n{\"id\":2,\"content\":\"Hi\",\"metadata\":{\"language\":\"x\"}}");
    project.fake.behave(|call| Act::text(if call.document == "Hi" { "Hello!" } else { r#"{"any": ["shape"]}"# }));
    let rows = project.run("run free.yaml in.jsonl").exits(0).says("1 succeeded, 1 defaulted").rows();
    assert_eq!(column(&rows, "/output"), [r#"{"any":["shape"]}"#, r#"{"greeting":"none"}"#]);
    assert_eq!((&rows[1]["defaulted"], &rows[1]["error"]["tag"]), (&json!(true), &json!("OutputValidationError")));
    let call = project.fake.calls().into_iter().find(|call| call.document == "{{ metadata.language }}").unwrap();
    let system = call.body["messages"][0]["content"].as_str().unwrap();
    assert!(system.starts_with("Answer in Swedish.") && system.ends_with(r#"{"greeting":"hej"}"#), "{system}");
}
