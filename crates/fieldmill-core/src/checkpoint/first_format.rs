//! Opening a checkpoint of format 1, which had one call at a time and kept its chunks' answers in itself.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::{Answer, Checkpoint, FORMAT, OpenCall};
use crate::{CallId, Excerpt, RejectedReply, Repair};

/// The keys that format 2 has no more. The others are the same in both.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct OldKeys {
    rejected: Vec<RejectedReply>,
    failed_calls: u32,
    strikes: u32,
    parts: Vec<Part>,
    turns_before: u32,
    part_bytes: Option<usize>,
}

#[derive(Deserialize)]
struct Part {
    /// Where its overlap began.
    start: usize,
    end: usize,
    output: Value,
    #[serde(default)]
    repairs: Vec<Repair>,
}

/// `checkpoint` is what format 2 makes of `json`.
pub(super) fn upgrade(mut checkpoint: Checkpoint, json: &str) -> Result<Checkpoint, serde_json::Error> {
    let old: OldKeys = serde_json::from_str(json)?;
    checkpoint.format = FORMAT;
    if let Some(outcome) = &mut checkpoint.outcome {
        outcome.rejected = old.rejected;
        return Ok(checkpoint);
    }
    let mut start = 0;
    for Part { start: overlap, end, output, repairs } in old.parts {
        let call = CallId::Chunk(Excerpt { headings: Vec::new(), overlap, start, end });
        checkpoint.answers.push(Arc::new(Answer { call, output, repairs, is_missing: false }));
        start = end;
    }
    checkpoint.chunk_bytes = old.part_bytes;
    // What the open call is about follows from the text, so `Run` gives it its id when the document has been read.
    checkpoint.calls.push(OpenCall {
        id: CallId::Whole,
        turns: checkpoint.turns.saturating_sub(old.turns_before),
        stage: checkpoint.stage,
        rejected: old.rejected,
        raised_cap: checkpoint.raised_cap,
        failed_calls: old.failed_calls,
        strikes: old.strikes,
    });
    Ok(checkpoint)
}
