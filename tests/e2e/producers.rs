//! Users' own AMQP clients.

use fieldmill_tests::{Act, Addresses, Amqp, Project};
use lapin::BasicProperties;
use serde_json::{Value, json};

use crate::column;

pub struct Producer {
    pub amqp: Amqp,
    exchange: String,
}

impl Producer {
    /// Registers the ticket extractor, which also declares the exchanges.
    pub fn of(project: &Project) -> Self {
        project.run("extractors add ticket.yaml").exits(0);
        Self { amqp: Amqp::connect(&Addresses::shared().amqp), exchange: format!("{}.jobs", project.namespace) }
    }

    pub fn send(&self, jobs: impl IntoIterator<Item = Value>) {
        self.amqp.publish(
            &self.exchange,
            "any.key",
            jobs.into_iter().map(|job| job.to_string()),
            &BasicProperties::default(),
        );
    }

    pub fn listen(&self, project: &Project, exchange: &str, pattern: &str) -> String {
        self.amqp.queue(Some((&format!("{}.{exchange}", project.namespace), pattern)))
    }
}

#[test]
fn a_plain_client_gets_its_result_its_events_and_its_reply() {
    let project = Project::fleet();
    project.fake.play(vec![Act::invalid(), Act::Valid]);
    let producer = Producer::of(&project);
    let (results, events, replies) = (
        producer.listen(&project, "results", "june.*"),
        producer.listen(&project, "events", "june.#"),
        producer.amqp.queue(None),
    );
    let job =
        json!({"id": 7, "batch": "june", "extractor": "ticket", "content": "charged twice", "metadata": {"any": 1}});
    let properties =
        BasicProperties::default().with_reply_to(replies.as_str().into()).with_correlation_id("call-9".into());
    producer.amqp.publish(&producer.exchange, "", [job.to_string()], &properties);
    let _worker = project.worker();

    let (result, reply) = (producer.amqp.receive(&results), producer.amqp.receive(&replies));
    assert_eq!(
        (result.routing_key.as_str(), reply.correlation_id.as_deref(), &reply.body),
        ("june.success", Some("call-9"), &result.body)
    );
    assert_eq!(
        json!([result.body["id"], result.body["output"]["summary"], result.body["metadata"]]),
        json!(["7", "charged twice", {"any": 1}])
    );
    let [retry, end] = [(); 2].map(|()| producer.amqp.receive(&events));
    assert_eq!((retry.routing_key.as_str(), end.routing_key.as_str()), ("june.output_retry", "june.run_end"));
    assert_eq!(
        json!([end.body["kind"], end.body["id"], end.body["batch"], end.body["status"]]),
        json!(["run_end", "7", "june", "success"])
    );
    assert_eq!(project.results("june"), [result.body]);

    producer.send([json!({"id": 8, "batch": "june", "extractor": "ticket", "content": "more", "events": "all"})]);
    assert_eq!(producer.amqp.receive(&events).routing_key, "june.run_start");
}

#[test]
fn repeats_are_dropped_and_a_conflict_never_replaces_the_first_result() {
    let project = Project::fleet();
    let (producer, _worker) = (Producer::of(&project), project.worker());
    let job = |content: &str, version: Value| json!({"id": "a", "extractor": "ticket", "content": content, "version": version});
    producer.send([job("first text", Value::Null), job("first text", Value::Null)]);
    project.until_finished("default", 1);
    producer.send([job("first text", Value::Null), job("other text", Value::Null), job("other text", 2.into())]);
    project.until_finished("default", 3);

    let mut rows = project.results("default");
    rows.sort_by_key(|row| (row["revision"].as_u64(), row["version"].is_string()));
    assert_eq!(column(&rows, "/output/summary"), ["", "first text", "other text"]);
    assert_eq!((&rows[0]["error"]["tag"], project.fake.bill().calls), (&json!("IdConflictError"), 2));
}

#[test]
fn a_message_may_bring_its_extractor_but_not_an_address_or_a_fetch() {
    let project = Project::fleet();
    let (producer, _worker) = (Producer::of(&project), project.worker());
    let own_fake = format!("http://127.0.0.1:{}/schema.json", project.fake.port);
    let extractors = [
        json!({"schema": {"city": {"type": "string"}}}),
        json!({"schema": {"$ref": own_fake}}),
        json!({"prompt": "x", "model": {"name": "cheap", "base_url": own_fake}}),
        json!({"prompt": "x", "model": "nowhere:m"}),
        json!("unregistered"),
        Value::Null,
    ];
    producer.send(
        extractors
            .into_iter()
            .enumerate()
            .map(|(id, extractor)| json!({"id": id, "extractor": extractor, "content": "in Oslo"})),
    );
    project.until_finished("default", 6);
    let rows = project.results("default");
    assert_eq!((&rows[0]["output"], project.fake.bill().requests), (&json!({"city": "in Oslo"}), 1));
    assert_eq!(column(&rows[1..], "/error/tag"), ["ExtractorError"; 5]);
}

#[test]
fn a_reply_to_cannot_reach_the_fleets_own_queues() {
    let project = Project::fleet();
    let (producer, _worker) = (Producer::of(&project), project.worker());
    let properties = BasicProperties::default().with_reply_to(format!("{}.intake", project.namespace).into());
    producer.amqp.publish(&producer.exchange, "", [r#"{"id": 1, "extractor": "ticket", "content": "x"}"#], &properties);
    project.until_finished("default", 1);
    producer.send([json!({"id": 2, "extractor": "ticket", "content": "y"})]);
    assert_eq!(project.until_finished("default", 2)["succeeded"], 2);
}

#[test]
fn unreadable_messages_are_dead_lettered_with_their_cause_even_behind_a_backlog() {
    let project = Project::fleet();
    project.fake.play(vec![Act::Valid.held()]);
    let (producer, _worker) = (Producer::of(&project), project.worker());
    producer.send((0..400).map(|id| json!({"id": id, "extractor": "ticket", "content": "waits"})));
    let deep =
        format!(r#"{{"id": "deep", "extractor": "ticket", "input": {}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
    let large = json!({"id": "large", "extractor": "ticket", "content": "x".repeat(9 << 20)}).to_string();
    producer.amqp.publish(
        &producer.exchange,
        "",
        [&b"\xff\xfe not json"[..], deep.as_bytes(), large.as_bytes()],
        &BasicProperties::default(),
    );

    project.status_when("default", |status| status["failed"] == 3 && status["submitted"] == 403);
    let letters = project.run("dlq show").rows();
    for cause in ["not a JSON object", "recursion limit", "larger than the limit of 8388608 bytes"] {
        assert!(column(&letters, "/error/message").iter().any(|message| message.contains(cause)), "{cause}");
    }
    assert!(
        letters.iter().any(|letter| letter["job"]["content"].as_str().is_some_and(|content| content.len() == 9 << 20))
    );
}

#[test]
fn messages_past_the_most_batches_are_refused_into_the_default_one() {
    let mut project = Project::fleet();
    project.set("FIELDMILL_BROKER__MAX_BATCHES", "1").run("batch set one").exits(0);
    project.run("batch set two").exits(2).says("broker.max_batches");
    let (producer, _worker) = (Producer::of(&project), project.worker());
    producer.send([json!({"id": 1, "batch": "two", "extractor": "ticket", "content": "x"})]);
    project.until_finished("default", 1);
    assert_eq!(project.run("dlq show").json()["job"]["batch"], "two");
}

#[test]
fn a_full_consumer_gets_every_result_in_the_end_and_the_stream_each_only_once() {
    let project = Project::fleet();
    let (producer, worker) = (Producer::of(&project), project.worker());
    let full = producer.amqp.narrow_queue(&format!("{}.results", project.namespace));
    producer.send((0..2).map(|id| json!({"id": id, "extractor": "ticket", "content": "text"})));
    fieldmill_tests::eventually("a refusal", || worker.process.log().contains("refuses results").then_some(()));
    let mut ids = std::collections::HashSet::new();
    while ids.len() < 2 || project.status("default")["finished"] != 2 {
        ids.extend(producer.amqp.try_receive(&full).map(|result| result.body["id"].to_string()));
    }
    // The cursor counts the stream's messages, and the export's own marker.
    assert!(project.run("results default").exits(0).stderr.trim().ends_with("-0.3"));
}
