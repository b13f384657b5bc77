//! One call of a job, and what can come between it and its reply.

use std::time::Duration;

use fieldmill_core::{ErrorTag, Status};
use futures_util::future::join_all;
use serde_json::json;
use tokio::time::Instant;

use super::support::{COUNTER, MemoryHost, Scripted, ScriptedModel};
use crate::Stop;

fn valid() -> Scripted {
    Scripted::Reply(json!({"n": 1}))
}

#[tokio::test(start_paused = true)]
async fn an_outage_of_an_hour_uses_no_retries() {
    let back_at = Instant::now() + Duration::from_secs(3600);
    let model = ScriptedModel::new(move |_, _| if Instant::now() < back_at { Scripted::Error(503) } else { valid() });
    let prepared = model.prepare(&format!("maxRetries: 0\n{COUNTER}"), "");
    let result = MemoryHost::default().drive(&prepared, &"one".into()).await.0.unwrap();
    assert_eq!((result.status, result.turns), (Status::Success, 1));
}

#[tokio::test(start_paused = true)]
async fn a_job_that_fails_while_the_model_answers_others_ends() {
    let model = ScriptedModel::new(|document, _| if document == "poison" { Scripted::Error(500) } else { valid() });
    let result = MemoryHost::default().drive(&model.prepare(COUNTER, ""), &"poison".into()).await.0.unwrap();
    assert_eq!(result.error.unwrap().tag, ErrorTag::ModelError);
}

#[tokio::test(start_paused = true)]
async fn a_refused_key_stops_the_job_without_failing_it() {
    let model = ScriptedModel::new(|_, number| if number == 0 { Scripted::Error(401) } else { valid() });
    let prepared = model.prepare(COUNTER, "");
    let host = MemoryHost::default();
    assert!(matches!(host.drive(&prepared, &"one".into()).await, (None, Some(Stop::Blocked(_)))));
    assert_eq!(host.drive(&prepared, &"one".into()).await.0.unwrap().status, Status::Success);
}

#[tokio::test(start_paused = true)]
async fn calls_keep_to_a_limit_for_each_minute() {
    let model = ScriptedModel::new(|_, _| valid());
    let prepared = model.prepare(COUNTER, "requests_per_minute = 60");
    let started = Instant::now();
    join_all((0..120).map(|number| prepared.run(format!("ticket {number}")))).await;
    let in_first_minute = model.calls().iter().filter(|(_, at)| *at < started + Duration::from_secs(60)).count();
    assert!((58..=62).contains(&in_first_minute), "{in_first_minute}");
}

#[tokio::test(start_paused = true)]
async fn a_panic_fails_its_job_alone_and_leaves_the_call_unconfirmed() {
    let model =
        ScriptedModel::new(|document, _| if document == "poison" { panic!("a planted fault") } else { valid() });
    let prepared = model.prepare(COUNTER, "");
    let result = MemoryHost::default().drive(&prepared, &"poison".into()).await.0.unwrap();
    assert_eq!((result.error.unwrap().tag, result.usage.unconfirmed_calls), (ErrorTag::WorkerCrashError, 1));
    assert_eq!(prepared.run("one").await.status, Status::Success);
}
