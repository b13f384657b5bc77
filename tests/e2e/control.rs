//! Pausing, cancelling, deleting, budgets and the other brakes.

use std::thread::sleep;
use std::time::Duration;

use fieldmill_tests::{Act, Addresses, Project, TICKET_EXTRACTOR};
use serde_json::{Value, json};

use crate::producers::Producer;
use crate::{column, tenth_invalid};

fn paused(project: &Project, batch: &str) -> Value {
    let status = project.status_when(batch, |status| status["state"] == "paused");
    project.fake.bill_when(|bill| bill.in_flight == 0);
    status
}

fn submitted(tickets: usize, flags: &str) -> Project {
    let project = Project::fleet();
    project.tickets("in.jsonl", tickets, 50);
    project.run(format!("submit ticket.yaml in.jsonl --batch b {flags}").trim()).exits(0);
    project
}

#[test]
fn a_pause_keeps_replies_and_another_worker_goes_on_from_them() {
    let mut project = submitted(50, "");
    project.set("FIELDMILL_WORKER__CONCURRENCY", "10").fake.play(vec![Act::invalid().held(), Act::Valid]);
    let (producer, first) = (Producer::of(&project), project.worker());
    let events = producer.listen(&project, "events", "b.paused");
    project.fake.bill_when(|bill| bill.in_flight == 10);
    project.run("pause b").exits(0);
    project.fake.release();
    assert_eq!(producer.amqp.receive(&events).body["reason"], "paused by hand");

    // The same worker serves another batch meanwhile, so the paused one holds none of its slots.
    project.write("other.txt", "other work");
    project.run("submit ticket.yaml other.txt --batch other --wait").exits(0);
    first.drain();
    assert_eq!((&project.status("b")["finished"], project.fake.bill().calls), (&json!(0), 12));

    let _second = project.worker();
    project.run("resume b").exits(0);
    let status = project.until_finished("b", 50);
    assert_eq!(project.fake.bill().calls, 102);
    project.fake.bill().assert_equals([&status["usage"], &project.status("other")["usage"]]);
}

#[test]
fn thirty_pauses_and_thirty_restarts_drop_nothing() {
    let mut project = submitted(40, "");
    // One call at a time, all refused, so the same waiting jobs are handed back every round.
    project.settings("max_concurrency = 1");
    project.fake.play(vec![Act::Http {
        status: 429,
        headers: vec![("retry-after-ms", "20".into())],
        body: String::new(),
    }]);
    project.set("FIELDMILL_WORKER__CONCURRENCY", "40");
    let next_request = |project: &Project| {
        let before = project.fake.bill().requests;
        project.fake.bill_when(|bill| bill.requests > before);
    };
    for _ in 0..30 {
        let worker = project.spawn_worker();
        next_request(&project);
        project.run("pause b").exits(0);
        sleep(Duration::from_millis(150));
        project.run("resume b").exits(0);
        next_request(&project);
        worker.drain();
    }
    project.fake.behave(tenth_invalid);
    let _worker = project.worker();
    assert_eq!(project.until_finished("b", 40)["succeeded"], 40);
    assert_eq!(project.fake.bill().calls, 44);
}

#[test]
fn one_job_can_be_paused_resumed_or_cancelled() {
    let project = submitted(10, "");
    project.run("pause b --job t1").exits(0);
    project.run("pause b --job t2").exits(0);
    project.run("cancel b --job t3").exits(0);
    let _worker = project.worker();
    assert_eq!(project.status_when("b", |status| status["finished"] == 8)["pausedJobs"], json!(["t1", "t2"]));
    assert_eq!(project.fake.bill().calls, 7);

    project.run("resume b --job t1").exits(0);
    project.run("cancel b --job t2").exits(0);
    project.until_finished("b", 10);
    assert_eq!(
        column(&project.whole_results("b", 10)[..4], "/status"),
        ["success", "success", "cancelled", "cancelled"]
    );
}

#[test]
fn a_cancelled_job_still_gets_its_result_with_what_it_spent() {
    let mut project = submitted(300, "");
    project.set("FIELDMILL_WORKER__CONCURRENCY", "10").fake.behave(|call| tenth_invalid(call).held());
    let _worker = project.worker();
    project.fake.bill_when(|bill| bill.in_flight == 10);
    project.run("cancel b").exits(0);
    project.run("resume b").exits(2).says("cancelled");
    project.run("submit ticket.yaml in.jsonl --batch b").exits(2).says("cancelled");
    project.fake.release();

    let (status, rows) = (project.until_finished("b", 300), project.whole_results("b", 300));
    assert_eq!(json!([status["state"], status["succeeded"], status["cancelled"]]), json!(["cancelled", 9, 291]));
    assert_eq!((&rows[0]["error"]["tag"], &rows[0]["turns"]), (&json!("CancelledError"), &json!(1)));
    project.fake.bill().assert_equals(crate::usages(&rows));
    assert_eq!(project.run("dlq list --json").json(), json!([]));

    project.tickets("in.jsonl", 305, 50);
    project.run("resume b").exits(0);
    project.run("submit ticket.yaml in.jsonl --batch b");
    assert_eq!(project.until_finished("b", 305)["cancelled"], 291);
}

#[test]
fn delete_frees_everything_even_under_a_running_worker() {
    let project = submitted(300, "");
    project.fake.behave(|call| if call.ticket() == Some(0) { Act::invalid() } else { Act::Valid.held() });
    let (producer, _worker) = (Producer::of(&project), project.worker());
    project.status_when("b", |status| status["failed"] == 1);
    project.run("delete b").exits(0);
    project.fake.release();
    project.fake.bill_when(|bill| bill.in_flight == 0);

    project.tickets("in.jsonl", 2, 90);
    project.run("submit ticket.yaml in.jsonl --batch kept --wait").exits(1);
    let mut redis = redis::Client::open(Addresses::shared().redis).unwrap();
    for keys in ["batch:b*", "calls:*"] {
        let left = redis::cmd("KEYS").arg(format!("{}:{keys}", project.namespace)).query::<Vec<String>>(&mut redis);
        assert_eq!(left.unwrap(), [""; 0]);
    }
    assert!(
        !["batch.b.0", "results.b.0", "dead.b"]
            .iter()
            .any(|queue| producer.amqp.has_queue(&format!("{}.{queue}", project.namespace)))
    );
    project.run("submit ticket.yaml in.jsonl --batch b --wait").exits(1).says("2 new");
    project.whole_results("b", 2);
}

#[test]
fn spend_reaches_most_of_the_budget_and_never_passes_it() {
    let project = Project::fleet();
    project.fake.behave(|call| tenth_invalid(call).after_millis(20));
    project.tickets("in.jsonl", 1000, 2000);
    let _workers = [project.worker(), project.worker()];
    project.run("submit ticket.yaml in.jsonl --batch b --budget 0.1 --wait").exits(2).says("budget of $0.1000");
    let status = paused(&project, "b");
    assert!((90_000_000..=100_000_000).contains(&project.fake.bill().nanos()), "{status}");
    project.fake.bill().assert_equals([&status["usage"]]);

    project.run("resume b --budget 1").exits(0);
    assert_eq!((&project.until_finished("b", 1000)["succeeded"], project.fake.bill().calls), (&json!(1000), 1100));
}

#[test]
fn a_dead_workers_reservations_count_against_the_budget() {
    let mut project = submitted(100, "--budget 0.1");
    project.set("FIELDMILL_WORKER__LEASE_SECONDS", "2").fake.play(vec![Act::Valid.held()]);
    let mut first = project.worker();
    // Each call reserves about $0.0064, so 15 fill the budget.
    project.fake.bill_when(|bill| bill.calls == 15);
    first.process.kill();
    let _second = project.worker();
    assert_eq!((&paused(&project, "b")["usage"]["unconfirmedCalls"], project.fake.bill().calls), (&json!(15), 15));
}

#[test]
fn a_budget_on_an_unpriced_model_is_refused() {
    let project = submitted(1, "--model fake-openai:unlisted");
    project
        .run("submit ticket.yaml in.jsonl --batch c --model fake-openai:unlisted --budget 1")
        .exits(2)
        .says("needs prices");
    project.run("resume b --budget 1").exits(2).says("needs prices");

    project.run("batch set stream --daily-budget 1").exits(0);
    let (producer, _worker) = (Producer::of(&project), project.worker());
    producer.send([
        json!({"batch": "stream", "extractor": {"prompt": "x", "model": "fake-openai:unlisted"}, "content": "x"}),
    ]);
    assert!(paused(&project, "stream")["reason"].as_str().unwrap().contains("needs prices"));
}

#[test]
fn a_bad_prompt_pauses_the_batch_and_shows_the_top_cause() {
    let mut project = Project::fleet();
    project.set("FIELDMILL_WORKER__CONCURRENCY", "16").write("ticket.yaml", format!("{TICKET_EXTRACTOR}maxRetries: 0"));
    project.fake.behave(|call| if call.ticket().unwrap() % 10 < 7 { Act::invalid() } else { Act::Valid });
    project.tickets("in.jsonl", 800, 50);
    let _worker = project.worker();
    project.run("submit ticket.yaml in.jsonl --batch b --wait").exits(2).says("OutputValidationError").says("/topic");
    assert!((200..400).contains(&paused(&project, "b")["finished"].as_u64().unwrap()));
    project.run("resume b --max-failure-rate 0.9").exits(0);
    assert_eq!(project.until_finished("b", 800)["failed"], 560);
}

#[test]
fn spent_credit_a_bad_key_and_a_retired_model_pause_and_dead_letter_nothing() {
    let project = submitted(500, "");
    let causes = [
        (429, "insufficient_quota", "credit"),
        (401, "invalid_api_key", "key"),
        (404, "model_not_found", "no such model"),
    ];
    let mut worker = None;
    for (status, code, reason) in causes {
        project.fake.play(vec![Act::error(status, json!({"code": code}))]);
        project.run("resume b").exits(0);
        worker.get_or_insert_with(|| project.worker());
        let status = paused(&project, "b");
        assert!(status["reason"].as_str().unwrap().contains(reason) && status["pending"] == 500, "{status}");
        sleep(Duration::from_millis(300));
    }
    project.fake.play(vec![Act::Valid]);
    project.run("resume b").exits(0);
    assert_eq!(project.until_finished("b", 500)["succeeded"], 500);
}

#[test]
fn a_worker_without_the_key_pauses_the_batch_and_names_the_variable() {
    let project = submitted(3, "--model sonnet");
    let _worker = project.worker();
    assert!(paused(&project, "b")["reason"].as_str().unwrap().contains("set OPENROUTER_API_KEY"));
}
