//! The engine as a Rust program embeds it.

use std::collections::BTreeMap;

use fieldmill_engine::{
    Checkpoint, Engine, ErrorTag, ExtractError, Extractor, Handle, ModelSettings, Prepared, Status,
};
use fieldmill_tests::{Act, Fake, TICKET_EXTRACTOR};
use serde_json::json;

fn engine(fake: &Fake) -> Engine {
    Engine::new(&ModelSettings::from_toml(&fake.settings()).unwrap()).unwrap()
}

fn tickets(fake: &Fake) -> Prepared {
    engine(fake).prepare(Extractor::parse(TICKET_EXTRACTOR, None).unwrap()).unwrap()
}

async fn until_called(handle: &mut Handle) {
    while handle.next_event().await.unwrap().kind.name() != "llm_call" {}
}

#[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
struct Order {
    count: u32,
    payment: Payment,
    extras: BTreeMap<String, f64>,
    gift_for: Option<Box<Order>>,
}

#[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
enum Payment {
    Cash,
    Card { digits: String },
}

#[tokio::test]
async fn a_type_with_enums_maps_and_recursion_is_extracted() {
    let fake = Fake::start();
    let inner = json!({"count": 1, "payment": "Cash", "extras": [], "gift_for": null});
    fake.always(&json!({"count": 2.0, "payment": {"Card": {"digits": "0042"}}, "extras": [{"key": "tip", "value": 1.5}], "gift_for": inner}).to_string());
    let order: Order = engine(&fake).extract("Two, by card").await.unwrap();
    let gift_for = Some(Box::new(Order { count: 1, payment: Payment::Cash, extras: BTreeMap::new(), gift_for: None }));
    assert_eq!(
        order,
        Order {
            count: 2,
            payment: Payment::Card { digits: "0042".into() },
            extras: [("tip".into(), 1.5)].into(),
            gift_for
        }
    );
    assert!(fake.calls()[0].schema().is_some() && fake.bill().requests == 1);

    fake.always("No order here.");
    let failed = engine(&fake).extract::<Order>("Hello").await;
    assert!(matches!(failed, Err(ExtractError::Failed(failure)) if failure.tag == ErrorTag::OutputValidationError));
}

#[tokio::test]
async fn abort_drops_the_call_in_flight() {
    let fake = Fake::start();
    fake.play(vec![Act::Valid.held()]);
    let mut handle = tickets(&fake).start("ticket 1");
    until_called(&mut handle).await;
    handle.abort();
    let result = handle.result().await;
    assert_eq!((result.status, result.usage.unconfirmed_calls, result.output), (Status::Cancelled, 1, None));
}

#[tokio::test]
async fn a_paused_job_resumes_with_its_turns_and_cost() {
    let fake = Fake::start();
    fake.play(vec![Act::invalid().held(), Act::Valid]);
    let mut handle = tickets(&fake).start("ticket 1");
    until_called(&mut handle).await;
    handle.pause();
    fake.release();
    let (paused, checkpoint) = handle.finish().await;
    assert_eq!((paused.status, paused.turns, fake.bill().calls), (Status::Paused, 1, 1));

    let result =
        tickets(&fake).resume("ticket 1", Checkpoint::from_json(&checkpoint.to_json()).unwrap()).result().await;
    assert_eq!((result.status, result.turns), (Status::Success, 2));
    fake.bill().assert_equals([json!(result.usage)]);
}

#[tokio::test]
async fn spent_credit_is_a_paused_result_and_not_a_panic() {
    let fake = Fake::start();
    fake.play(vec![Act::error(429, json!({"code": "insufficient_quota"}))]);
    let result = tickets(&fake).run("ticket 1").await;
    assert!(result.status == Status::Paused && result.error.unwrap().message.contains("credit"));
}
