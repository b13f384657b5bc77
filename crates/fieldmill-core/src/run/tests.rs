use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Finish, OutputCap, Reply, Run, Step};
use crate::testing::{extractor, prompted};
use crate::{Checkpoint, CheckpointError, ErrorTag, Extractor, Job, JobResult, Status, Usage};

const CAP: OutputCap = OutputCap { first: 100, highest: 300 };
const NOW: Timestamp = Timestamp::UNIX_EPOCH;
const VALID: &str = r#"{"n": 1}"#;
const INVALID: &str = r#"{"n": "one"}"#;

fn counter(mut keys: Value) -> Extractor {
    keys["schema"] = json!({"n": {"type": "integer"}});
    extractor(keys)
}

fn reply(text: &str, finish: Finish) -> Reply {
    let usage = Usage { input_tokens: 10, output_tokens: 5, cost_usd: Some(0.001.into()), ..Usage::default() };
    Reply { text: text.into(), thinking: None, finish, usage, model: "m".into(), elapsed: Duration::from_millis(40) }
}

fn complete(texts: &[&str]) -> Vec<Reply> {
    texts.iter().map(|text| reply(text, Finish::Complete)).collect()
}

struct Trace {
    result: JobResult,
    /// Each call's cap and last message.
    calls: Vec<(u32, String)>,
    events: Vec<&'static str>,
}

/// Plays `replies`, repeating the last. `restart` says whether to go through a stored checkpoint before a step.
fn play_with(extractor: &Extractor, job: &Job, replies: &[Reply], mut restart: impl FnMut() -> bool) -> Trace {
    let (framing, mut calls, mut events) = (prompted(extractor), Vec::new(), Vec::new());
    let mut run = Run::new(extractor, job, Checkpoint::default(), NOW);
    while let Step::Call(call) = run.poll(&framing, CAP) {
        calls.push((call.max_output_tokens, call.prompt.messages.last().unwrap().text.to_string()));
        run.handle_reply(replies[(calls.len() - 1).min(replies.len() - 1)].clone(), &framing, CAP, NOW);
        events.extend(run.take_events());
        if restart() {
            run = Run::new(extractor, job, Checkpoint::from_json(&run.checkpoint().to_json()).unwrap(), NOW);
        }
    }
    events.extend(run.take_events().into_iter().chain(run.checkpoint().closing_events()));
    let result = JobResult::new(&job.subject, job.document.digest(), None, 1, run.checkpoint()).unwrap();
    Trace { result, calls, events: events.iter().map(|event| event.name()).collect() }
}

fn play(keys: Value, replies: &[Reply]) -> Trace {
    play_with(&counter(keys), &"one".into(), replies, || false)
}

fn tag(trace: &Trace) -> Option<ErrorTag> {
    trace.result.error.as_ref().map(|failure| failure.tag)
}

#[test]
fn a_correction_carries_the_failed_path_and_every_call_is_billed() {
    let Trace { result, calls, events } = play(json!({}), &complete(&[INVALID, VALID]));
    assert!(calls[1].1.contains("/n: \"one\" is not of type \"integer\""), "{}", calls[1].1);
    assert_eq!(
        (result.status, result.output, result.turns, result.duration_ms),
        (Status::Success, Some(json!({"n": 1})), 2, 80)
    );
    assert_eq!((result.usage.total_tokens(), result.usage.cost_usd), (30, Some(0.002.into())));
    let expected =
        "run_start input_validated assistant_text usage output_retry assistant_text usage output_validated run_end";
    assert_eq!(events.join(" "), expected);
}

#[test]
fn max_retries_counts_corrections_after_the_first_call() {
    for (keys, calls) in [(json!({}), 4), (json!({"maxRetries": 0}), 1)] {
        let trace = play(keys, &complete(&[INVALID]));
        assert_eq!(
            (trace.calls.len(), tag(&trace), trace.result.output),
            (calls, Some(ErrorTag::OutputValidationError), None)
        );
    }
}

#[test]
fn each_quota_stops_the_next_call_and_never_discards_a_valid_reply() {
    for quota in
        [json!({"maxTurns": 2}), json!({"maxCostUsd": 0.002}), json!({"maxTokens": 30}), json!({"maxDurationMs": 80})]
    {
        let stopped = play(json!({"quota": quota}), &complete(&[INVALID]));
        assert_eq!((stopped.result.status, stopped.calls.len()), (Status::Quota, 2), "{quota}");
        assert_eq!(play(json!({"quota": quota}), &complete(&[INVALID, VALID])).result.status, Status::Success);
    }
}

#[test]
fn the_default_value_is_used_only_when_corrections_or_turns_run_out() {
    let with_default =
        |quota: Value, replies: &[Reply]| play(json!({"defaultValue": {"n": 0}, "quota": quota}), replies).result;
    for quota in [json!({}), json!({"maxTurns": 1})] {
        let result = with_default(quota, &complete(&[INVALID]));
        assert_eq!(
            (result.status, result.defaulted, result.output, result.error.is_some()),
            (Status::Success, true, Some(json!({"n": 0})), true)
        );
    }
    assert_eq!(with_default(json!({"maxTokens": 1}), &complete(&[INVALID])).output, None);
    assert_eq!(
        with_default(json!({}), &[reply("", Finish::Refused("no".into()))]).error.unwrap().tag,
        ErrorTag::RefusalError
    );
}

#[test]
fn a_cut_off_reply_raises_the_cap_unless_it_was_white_space() {
    let caps = |text: &str| {
        play(json!({}), &[reply(text, Finish::CutOff)]).calls.iter().map(|call| call.0).collect::<Vec<_>>()
    };
    assert_eq!(caps(VALID), [100, 200, 300, 300]);
    assert_eq!(caps(&format!("{{\"n\": {}", "\n ".repeat(200))), [100; 4]);
}

#[test]
fn bad_input_costs_no_call() {
    let extractor = counter(json!({"inputSchema": {"type": "object", "required": ["ticket"]}}));
    for job in [json!({"tiket": "x"}).into(), " \n".into()] {
        let trace = play_with(&extractor, &job, &[], || false);
        assert_eq!((trace.calls.len(), tag(&trace)), (0, Some(ErrorTag::InputValidationError)));
    }
}

#[test]
fn failed_calls_end_a_job_only_while_the_model_answers_others() {
    let (extractor, job) = (counter(json!({})), "one".into());
    let mut run = Run::new(&extractor, &job, Checkpoint::default(), NOW);
    (0..1000).for_each(|_| run.handle_failed_call("503", false, NOW));
    assert!(!run.checkpoint().is_final());
    (0..3).for_each(|_| run.handle_failed_call("503", true, NOW));
    assert!(run.checkpoint().is_final());
}

#[test]
fn stopping_and_restoring_at_any_step_changes_nothing() {
    let mut rng = Rng::with_seed(11);
    let mut pool = complete(&[VALID, INVALID, INVALID, "", "```json\n{n: '2'}\n```"]);
    pool.extend(
        [Finish::CutOff, Finish::CutOff, Finish::Abnormal("tool".into()), Finish::Refused("no".into())]
            .map(|finish| reply("{", finish)),
    );
    for _ in 0..300 {
        let quota = json!({"maxTurns": rng.u32(1..7), "maxTokens": rng.u32(1..200), "maxDurationMs": rng.u32(1..400)});
        let extractor = counter(json!({"maxRetries": rng.u32(..6), "quota": quota, "defaultValue": {"n": 0}}));
        let replies: Vec<Reply> = (0..6).map(|_| pool[rng.usize(..pool.len())].clone()).collect();
        let straight = play_with(&extractor, &"one".into(), &replies, || false);
        let restarted = play_with(&extractor, &"one".into(), &replies, || rng.bool());
        assert_eq!(
            (restarted.result, restarted.calls, restarted.events),
            (straight.result, straight.calls, straight.events)
        );
    }
}

#[test]
fn a_checkpoint_of_format_1_opens_and_a_newer_one_is_refused() {
    let stored = r#"{"format":1,"turns":1,"usage":{"inputTokens":10,"outputTokens":5,"costUsd":0.001},"elapsedMs":40,"model":"m","rejected":[{"reply":"x","reason":"it holds no JSON"}],"raisedCap":200}"#;
    assert_eq!(Checkpoint::from_json(stored).unwrap().to_json(), stored);
    assert!(matches!(Checkpoint::from_json(r#"{"format":2}"#), Err(CheckpointError::Newer(2))));
}
