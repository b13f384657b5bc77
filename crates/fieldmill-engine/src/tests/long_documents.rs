//! Several calls of one job in flight.

use std::collections::HashSet;
use std::time::Duration;

use fieldmill_core::{ErrorTag, EventKind, Job, Status, lock};
use serde_json::{Value, json};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::support::{CALL_TIME, CALL_TOKENS, MemoryHost, Scripted, ScriptedModel};
use crate::Stop;

pub const LISTER: &str = "chunkTokens: 250\nschema: {numbers: {type: array, items: integer}}";

/// It makes 35 chunks.
pub fn long_text() -> String {
    (0..3500).map(|number| format!("{number:>9}\n")).collect()
}

pub fn listed(text: &str) -> Value {
    json!({"numbers": text.lines().filter_map(|line| line.trim().parse::<u32>().ok()).collect::<Vec<_>>()})
}

#[tokio::test(start_paused = true)]
async fn thirty_five_chunks_take_a_few_calls_time_and_each_call_has_its_own_turn() {
    let model = ScriptedModel::new(|shown, _| Scripted::Reply(listed(shown)));
    let host = MemoryHost::default();
    let started = Instant::now();
    let result = host.drive(&model.prepare(LISTER, ""), &long_text().into()).await.0.unwrap();
    assert!(started.elapsed() < 5 * CALL_TIME, "{:?}", started.elapsed());
    assert_eq!((result.details.parts, result.turns, result.output), (35, 69, Some(listed(&long_text()))));

    let mut turns = Vec::new();
    for event in &lock(&host.books).events {
        if let EventKind::Usage { turn, .. } = event {
            turns.push(*turn);
        }
    }
    turns.sort_unstable();
    assert_eq!(turns, (1..=69).collect::<Vec<_>>());
}

#[tokio::test(start_paused = true)]
async fn a_pause_lets_the_calls_in_flight_finish_and_none_is_made_again() {
    let model = ScriptedModel::new(|shown, _| Scripted::Reply(listed(shown)));
    let prepared = model.prepare(LISTER, "");
    let job = Job::from(long_text());
    let mut host = MemoryHost::default();
    let pause = async {
        tokio::time::sleep(Duration::from_millis(1500)).await;
        host.pause.cancel();
    };
    let (paused, ()) = tokio::join!(host.drive(&prepared, &job), pause);
    assert_eq!((paused, model.calls().len()), ((None, Some(Stop::Interrupted(()))), 33));

    host.pause = CancellationToken::new();
    let result = host.drive(&prepared, &job).await.0.unwrap();
    let asked: HashSet<String> = model.calls().into_iter().map(|(shown, _)| shown).collect();
    assert_eq!((asked.len(), model.calls().len(), result.output), (69, 69, Some(listed(&long_text()))));
}

#[tokio::test(start_paused = true)]
async fn a_chunk_that_ends_the_job_leaves_the_calls_in_flight_in_its_bill() {
    let model = ScriptedModel::new(
        |shown, number| if number == 1 { Scripted::Refusal } else { Scripted::Reply(listed(shown)) },
    );
    let result = MemoryHost::default().drive(&model.prepare(LISTER, ""), &long_text().into()).await.0.unwrap();
    assert_eq!(result.error.unwrap().tag, ErrorTag::RefusalError);
    assert_eq!((model.calls().len(), result.usage.total_tokens()), (33, 33 * CALL_TOKENS));
}

#[tokio::test(start_paused = true)]
async fn a_quota_is_passed_by_one_call_at_most() {
    // The quota on time drops the fifth call halfway, so only four have a bill.
    for (quota, billed) in [("maxTokens: 500", 5), ("maxDurationMs: 4500", 4)] {
        let model = ScriptedModel::new(|shown, _| Scripted::Reply(listed(shown)));
        let prepared = model.prepare(&format!("quota: {{{quota}}}\n{LISTER}"), "");
        let result = MemoryHost::default().drive(&prepared, &long_text().into()).await.0.unwrap();
        assert_eq!((result.status, model.calls().len()), (Status::Quota, 5), "{quota}");
        assert_eq!(result.usage.total_tokens(), billed * CALL_TOKENS, "{quota}");
        assert_eq!(result.usage.unconfirmed_calls, 5 - billed, "{quota}");
    }
}

#[tokio::test(start_paused = true)]
async fn no_call_goes_out_once_the_job_has_ended() {
    let model = ScriptedModel::new(
        |shown, number| if number == 1 { Scripted::Refusal } else { Scripted::Reply(listed(shown)) },
    );
    let prepared = model.prepare(LISTER, "max_concurrency = 1");
    let result = MemoryHost::default().drive(&prepared, &long_text().into()).await.0.unwrap();
    assert_eq!((result.status, model.calls().len()), (Status::Error, 2));
}

#[tokio::test(start_paused = true)]
async fn a_context_that_the_provider_rejects_costs_no_record() {
    let is_context = |shown: &str| shown.len() < 1000;
    let model =
        ScriptedModel::new(
            move |shown, _| if is_context(shown) { Scripted::Error(400) } else { Scripted::Reply(listed(shown)) },
        );
    let result = MemoryHost::default().drive(&model.prepare(LISTER, ""), &long_text().into()).await.0.unwrap();
    assert_eq!((result.output, result.flags), (Some(listed(&long_text())), Vec::new()));
}
