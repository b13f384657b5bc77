use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Action, ActionOutcome, Call, CallSpec, Finish, OutputCap, Reply, Run};
use crate::testing::{extractor, prompted};
use crate::{
    Checkpoint, CheckpointError, Document, ErrorTag, Extractor, Failure, Job, JobResult, ParsedDocument, Reading,
    Status, StoredAnswers, Usage,
};

const CAP: OutputCap = OutputCap { first: 100, highest: 300 };
const NOW: Timestamp = Timestamp::UNIX_EPOCH;
const VALID: &str = r#"{"n": 1}"#;
const INVALID: &str = r#"{"n": "one"}"#;

fn counter(mut keys: Value) -> Extractor {
    keys["schema"] = json!({"n": {"type": "integer"}});
    extractor(keys)
}

pub(super) fn reply(text: &str, finish: Finish) -> Reply {
    let usage = Usage { input_tokens: 10, output_tokens: 5, cost_usd: Some(0.001.into()), ..Usage::default() };
    Reply { text: text.into(), thinking: None, finish, usage, model: "m".into(), elapsed: Duration::from_millis(40) }
}

fn complete(texts: &[&str]) -> Vec<Reply> {
    texts.iter().map(|text| reply(text, Finish::Complete)).collect()
}

pub(super) struct Trace {
    pub result: JobResult,
    /// Each call's cap and last message.
    pub calls: Vec<(u32, String)>,
    pub stored_bytes: usize,
    events: Vec<&'static str>,
}

/// Plays `replies`, repeating the last.
fn play_with(extractor: &Extractor, job: &Job, replies: &[Reply], restart: impl FnMut() -> bool) -> Trace {
    let mut replies = replies.iter().chain(replies.last().into_iter().cycle()).cloned();
    converse(extractor, job, |_, _| replies.next(), restart)
}

/// `model` gets its place in the cascade and the document; with no reply, that was too long for it.
/// `restart` says whether to go through a stored checkpoint before a step.
pub(super) fn converse(
    extractor: &Extractor,
    job: &Job,
    mut model: impl FnMut(usize, &str) -> Option<Reply>,
    mut restart: impl FnMut() -> bool,
) -> Trace {
    let reading = Reading::from(match &job.document {
        Document::Content(text) => ParsedDocument::of(text),
        other => ParsedDocument::of(format!("{other:?}")),
    });
    let start = |checkpoint| {
        let mut run = Run::new(extractor, job, checkpoint, NOW);
        run.handle_reading(&reading, NOW);
        run
    };
    let (mut run, mut calls, mut events) = (start(Checkpoint::default()), Vec::new(), Vec::new());
    let mut store = Store::default();
    let mut narrowed = std::collections::HashMap::new();
    let mut in_flight: Vec<Call> = Vec::new();
    let mut order = Rng::with_seed(1);
    loop {
        while let Some(Action::Call(call)) = run.poll_action() {
            in_flight.push(call);
        }
        if run.checkpoint().is_final() {
            break;
        }
        // Replies come in any order.
        let call = in_flight.swap_remove(order.usize(..in_flight.len()));
        let asked = narrowed.entry(call.question.clone()).or_insert_with_key(|question| extractor.narrowed(question));
        let spec = CallSpec { extractor: asked, framing: &prompted(asked), cap: CAP };
        let content = run.content(&call, spec).unwrap();
        calls.push((content.max_output_tokens, content.prompt.messages.last().unwrap().text.to_string()));
        let outcome = match model(call.stage, &content.prompt.messages[0].text) {
            Some(reply) => ActionOutcome::Replied { call: &call, reply, spec },
            None => ActionOutcome::Overflowed {
                call: &call,
                failure: Failure::new(ErrorTag::DocumentTooLargeError, "too long"),
            },
        };
        run.handle(outcome, NOW);
        events.extend(run.take_events());
        store.save(run.checkpoint());
        if restart() {
            assert_eq!(serde_json::from_value::<Checkpoint>(json!(run.checkpoint())).unwrap(), *run.checkpoint());
            run = start(store.load());
            in_flight.clear();
        }
    }
    events.extend(run.take_events().into_iter().chain(run.checkpoint().closing_events()));
    let result = JobResult::new(&job.subject, job.digest(), None, 1, run.checkpoint()).unwrap();
    Trace { result, calls, stored_bytes: store.written, events: events.iter().map(|event| event.name()).collect() }
}

/// Keeps a checkpoint as Redis and the journal do.
#[derive(Default)]
struct Store {
    head: String,
    pieces: Vec<String>,
    answers: StoredAnswers,
    written: usize,
}

impl Store {
    fn save(&mut self, checkpoint: &Checkpoint) {
        let update = self.answers.update_to(checkpoint);
        self.written += update.head.len();
        self.head = update.head;
        if let Some(answers) = update.answers {
            self.written += answers.piece.as_ref().map_or(0, String::len);
            self.pieces.truncate(answers.kept);
            self.pieces.extend(answers.piece);
        }
    }

    fn load(&mut self) -> Checkpoint {
        let (checkpoint, answers) = Checkpoint::from_stored(&self.head, &self.pieces).unwrap();
        self.answers = answers;
        checkpoint
    }
}

fn play(keys: Value, replies: &[Reply]) -> Trace {
    play_with(&counter(keys), &"one".into(), replies, || false)
}

fn tag(trace: &Trace) -> Option<ErrorTag> {
    trace.result.error.as_ref().map(|failure| failure.tag)
}

#[test]
fn a_correction_carries_the_failed_path_and_every_call_is_billed() {
    let Trace { result, calls, events, .. } = play(json!({}), &complete(&[INVALID, VALID]));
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
    let reading = Reading::from(ParsedDocument::of("one"));
    run.handle_reading(&reading, NOW);
    let Some(Action::Call(call)) = run.poll_action() else { panic!("the job needs a call") };
    for were_others_answered in [false; 1000].into_iter().chain([true; 3]) {
        assert!(!run.checkpoint().is_final());
        run.handle(ActionOutcome::Unanswered { call: &call, cause: "503", were_others_answered }, NOW);
    }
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
    let (extractor, job, reading) = (counter(json!({})), "one".into(), Reading::from(ParsedDocument::of("one")));
    let mut run = Run::new(&extractor, &job, Checkpoint::from_json(stored).unwrap(), NOW);
    run.handle_reading(&reading, NOW);
    let Some(Action::Call(call)) = run.poll_action() else { panic!("the job needs a call") };
    let spec = CallSpec { extractor: &extractor, framing: &prompted(&extractor), cap: CAP };
    let content = run.content(&call, spec).unwrap();
    assert_eq!((call.turn, content.max_output_tokens, run.checkpoint().usage().total_tokens()), (2, 200, 15));
    assert!(content.prompt.messages[2].text.contains("it holds no JSON"));
    assert!(matches!(Checkpoint::from_json(r#"{"format":3}"#), Err(CheckpointError::Newer(3))));
}

#[test]
fn a_cascade_gives_each_model_its_corrections_under_one_quota() {
    let run = |quota: Value| {
        let extractor = counter(json!({"model": ["small", "large"], "maxRetries": 1, "quota": quota}));
        let model = |stage: usize, _: &str| {
            Some(Reply { model: stage.to_string(), ..reply([INVALID, VALID][stage], Finish::Complete) })
        };
        converse(&extractor, &"one".into(), model, || true)
    };
    let Trace { result, calls, .. } = run(json!({}));
    assert_eq!((result.turns, result.model.as_deref(), calls[2].1.as_str()), (3, Some("1"), "one"));
    assert_eq!(run(json!({"maxTurns": 2})).result.status, Status::Quota);
}

#[test]
fn a_broken_rule_and_an_unsupported_value_are_fed_back() {
    let extractor = extractor(json!({
        "schema": {"total": {"type": "number", "x-grounded": true}, "lines": {"type": "array", "items": "number"}},
        "rules": [{"rule": "near(sum(lines), total)", "message": "The lines must add up"}, "lines.all(n, n > 0)"],
    }));
    let replies = [
        r#"{"total": 3, "lines": [1, 1]}"#,
        r#"{"total": 2, "lines": [1, 1]}"#,
        r#"{"total": 3, "lines": [1.1, 1.9]}"#,
    ];
    let Trace { result, calls, .. } = play_with(&extractor, &"Total: 3,00".into(), &complete(&replies), || false);
    assert!(calls[1].1.contains("The lines must add up") && calls[2].1.contains("/total: 2 is not in the document"));
    assert_eq!((result.status, result.turns), (Status::Success, 3));

    let refusal = |rule: &str| {
        Extractor::from_value(json!({"schema": {"total": "number"}, "rules": [rule]}), None).unwrap_err().to_string()
    };
    assert!(refusal("totl > 0").contains("did you mean `total`") && refusal("total >").contains("not valid CEL"));
    assert!(refusal(&format!("['a']{}.size() > 0", ".map(x, x + x)".repeat(40))).contains("loops"));
}

#[test]
fn the_cache_key_changes_with_all_that_shapes_the_answer_and_nothing_else() {
    let key = |keys: Value, text: &str, models: &str| {
        let (extractor, job, reading) = (counter(keys), Job::from(text), Reading::from(ParsedDocument::of(text)));
        let mut run = Run::new(&extractor, &job, Checkpoint::default(), NOW);
        run.handle_reading(&reading, NOW);
        run.cache_key(models)
    };
    let usual = key(json!({}), "one", "m");
    assert_eq!(usual, key(json!({"id": "other", "description": "x", "cache": "1d", "tier": "flex"}), "one", "m"));
    let changes = [
        json!({"prompt": "Count."}),
        json!({"model": {"temperature": 1}}),
        json!({"instruction": "in words"}),
        json!({"rules": ["n > 0"]}),
        json!({"multiple": true}),
        json!({"examples": [{"input": "a"}]}),
        json!({"strictMode": false}),
    ];
    let others = changes.map(|keys| key(keys, "one", "m"));
    assert!(!others.contains(&usual) && usual != key(json!({}), "two", "m") && usual != key(json!({}), "one", "n"));
}
