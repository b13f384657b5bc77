//! What a job would send, found without a key or a call.

use fieldmill_core::shape::{Kind, Shape, Shapes};
use fieldmill_core::{
    Action, ActionOutcome, BYTES_PER_TOKEN, CallSpec, Checkpoint, Extractor, Framing, Job, Reading, Run,
};
use fieldmill_models::{Client, Model};
use jiff::Timestamp;

use crate::request_for;

const TOKENS_PER_VALUE: u64 = 8;
const ITEMS_PER_LIST: u64 = 5;
const TOKENS_WITHOUT_SCHEMA: u64 = 200;

/// One job's first attempt, with no corrections.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Forecast {
    pub calls: f64,
    pub input_tokens: f64,
}

impl Forecast {
    /// A job that needs no call, or fails before one, gives zeros.
    pub fn of(extractor: &Extractor, model: &Model, framing: &Framing, job: &Job, reading: &Reading<'_>) -> Self {
        let mut run = Run::new(extractor, job, Checkpoint::default(), Timestamp::UNIX_EPOCH);
        if !run.checkpoint().is_final() {
            run.handle_reading(reading, Timestamp::UNIX_EPOCH);
        }
        let mut action = run.poll_action();
        if action == Some(Action::Lookup) {
            run.handle(ActionOutcome::CacheMiss, Timestamp::UNIX_EPOCH);
            action = run.poll_action();
        }
        let (Some(Action::Call(call)), Reading::ForModel { parsed, .. }) = (action, reading) else {
            return Self::default();
        };
        let cap = model.output_cap(extractor.definition().model.first());
        let Some(content) = run.content(&call, CallSpec { extractor, framing, cap }) else { return Self::default() };
        let first_bytes = Client::weigh(model, &request_for(extractor, 0, model, framing, &content.prompt, cap.first));

        // The later chunks of a long document are taken to be like its first.
        let chunks = (parsed.text.len() as f64 / extractor.chunk_bytes() as f64).max(1.0);
        let mut calls = chunks.ceil();
        let mut bytes = chunks * first_bytes as f64;
        if let Some(context_bytes) = extractor.usual_context_bytes() {
            // At each cut there is one more call, and both it and the chunk's own call show the context.
            let cuts = calls - 1.0;
            let prompt_bytes = first_bytes.saturating_sub(content.prompt.messages[0].text.len());
            calls += cuts;
            bytes += cuts * (prompt_bytes + 2 * context_bytes) as f64;
        }
        Self { calls, input_tokens: bytes / BYTES_PER_TOKEN as f64 }
    }
}

/// A guess from the schema alone.
pub fn likely_output_tokens(extractor: &Extractor) -> u64 {
    fn count(shapes: &Shapes, shape: &Shape, depth: u32) -> u64 {
        match shapes.kind(shapes.sole(shape).unwrap_or(shape)) {
            Kind::Record(record) if depth < 6 => {
                record.fields.iter().map(|field| count(shapes, &field.shape, depth + 1)).sum()
            }
            Kind::List(item) | Kind::Map(item) if depth < 6 => ITEMS_PER_LIST * count(shapes, item, depth + 1),
            _ => TOKENS_PER_VALUE,
        }
    }
    extractor.output_schema().map_or(TOKENS_WITHOUT_SCHEMA, |schema| count(schema.shapes(), &schema.shapes().root, 0))
}
