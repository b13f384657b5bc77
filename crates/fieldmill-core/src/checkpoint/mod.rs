//! The state of one job's loop. It holds neither the document nor the schema.

mod first_format;
mod stored;

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use stored::{AnswersUpdate, CheckpointUpdate, StoredAnswers};

use crate::json::{is_default, present};
use crate::{CallId, Details, Digest, EventKind, Failure, Flag, Repair, Status, Usage};

const FORMAT: u32 = 2;

/// All that another process needs to go on with a job.
// `remote` makes the derived code plain functions, so that `Deserialize` can open an older format first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", rename_all = "camelCase")]
pub struct Checkpoint {
    format: u32,
    pub(crate) turns: u32,
    pub(crate) usage: Usage,
    pub(crate) elapsed_ms: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) model: Option<String>,
    /// The calls that have begun and have no usable reply yet.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) calls: Vec<OpenCall>,
    /// The answers for a long document so far.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) answers: Vec<Arc<Answer>>,
    /// The model that a new call goes to, by its place in the cascade.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) stage: usize,
    /// The cap that a new call starts with, once a reply has been cut off at the usual one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) raised_cap: Option<u32>,
    /// The size of a new chunk, once one has been too large.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) chunk_bytes: Option<usize>,
    /// Why the record merged from an earlier reading of all chunks could not be used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) complaint: Option<String>,
    /// The digest of the text that the chunks are cut from, which may be different when it is fetched again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) read: Option<Digest>,
    /// The digest of a fetched text that has gone into a provider's batch whole.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) ordered: Option<Digest>,
    /// How often the document has changed while it was being read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) rereads: u32,
    /// When fetching the document first failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) unreachable_since: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) outcome: Option<Outcome>,
}

impl Serialize for Checkpoint {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Checkpoint {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_json(&Value::deserialize(deserializer)?.to_string()).map_err(serde::de::Error::custom)
    }
}

/// How far one call has come in its own loop of corrections.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct OpenCall {
    pub id: CallId,
    /// Its replies so far, from every model.
    #[serde(default, skip_serializing_if = "is_default")]
    pub turns: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub stage: usize,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rejected: Vec<RejectedReply>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub raised_cap: Option<u32>,
    /// Its tries in a row that brought no reply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed_calls: u32,
    /// Those of the failed tries that came although the model was answering others.
    #[serde(default, skip_serializing_if = "is_default")]
    pub strikes: u32,
}

/// What came of one call about a long document.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Answer {
    pub call: CallId,
    pub output: Value,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub repairs: Vec<Repair>,
    /// The model gave no usable reply to a call that only checks a join.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_missing: bool,
}

impl Answer {
    pub fn missing(call: &CallId) -> Self {
        Self { call: call.clone(), output: Value::Null, repairs: Vec::new(), is_missing: true }
    }
}

/// A reply that was not a valid record, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct RejectedReply {
    pub reply: String,
    pub reason: String,
}

/// With both an output and an error, the output is the default value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Outcome {
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub repairs: Vec<Repair>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub details: Details,
    /// The flags that do not follow from `details`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub flags: Vec<Flag>,
    /// The replies that led to the error.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rejected: Vec<RejectedReply>,
    pub finished_at: Timestamp,
}

impl Outcome {
    pub fn at(finished_at: Timestamp) -> Self {
        Self {
            output: None,
            error: None,
            repairs: Vec::new(),
            details: Details::default(),
            flags: Vec::new(),
            rejected: Vec::new(),
            finished_at,
        }
    }

    pub fn status(&self) -> Status {
        match (&self.output, &self.error) {
            (None, Some(failure)) => failure.status(),
            _ => Status::Success,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum CheckpointError {
    #[error("the checkpoint has format {0}, which a newer Fieldmill wrote: upgrade this one")]
    Newer(u32),
    #[error("the checkpoint is damaged: {0}")]
    Damaged(#[from] serde_json::Error),
}

impl Default for Checkpoint {
    fn default() -> Self {
        Self {
            format: FORMAT,
            turns: 0,
            usage: Usage::default(),
            elapsed_ms: 0,
            model: None,
            calls: Vec::new(),
            answers: Vec::new(),
            stage: 0,
            raised_cap: None,
            chunk_bytes: None,
            complaint: None,
            read: None,
            ordered: None,
            rereads: 0,
            unreachable_since: None,
            outcome: None,
        }
    }
}

impl Checkpoint {
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a checkpoint has only string keys")
    }

    pub fn from_json(json: &str) -> Result<Self, CheckpointError> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let format = serde_json::from_str::<Versioned>(json)?.format;
        if format > FORMAT {
            return Err(CheckpointError::Newer(format));
        }
        let checkpoint = Self::deserialize(&mut serde_json::Deserializer::from_str(json))?;
        if format < FORMAT { Ok(first_format::upgrade(checkpoint, json)?) } else { Ok(checkpoint) }
    }

    pub fn is_final(&self) -> bool {
        self.outcome.is_some()
    }

    /// Why the job has ended without a record of its own.
    pub fn failure(&self) -> Option<&Failure> {
        self.outcome.as_ref()?.error.as_ref()
    }

    /// The model that replied last, if any has.
    pub fn model(&self) -> &str {
        self.model.as_deref().unwrap_or_default()
    }

    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// Spend that brought no reply: a billed error, a lost call or a probe.
    pub fn add_spend(&mut self, usage: Usage) {
        self.usage += usage;
    }

    /// The replies that led to the job's failure.
    pub fn rejected_replies(&self) -> &[RejectedReply] {
        self.outcome.as_ref().map_or(&[], |outcome| &outcome.rejected)
    }

    /// Ends the job, unless it has ended already.
    pub fn fail(&mut self, failure: Failure, now: Timestamp) {
        let rejected = self.calls.iter().map(|open| &open.rejected).find(|rejected| !rejected.is_empty());
        let rejected = rejected.cloned().unwrap_or_default();
        self.end(Outcome { error: Some(failure), rejected, ..Outcome::at(now) });
    }

    /// An outcome, once fixed, stays.
    pub(crate) fn end(&mut self, outcome: Outcome) {
        self.outcome.get_or_insert(outcome);
        self.forget_calls();
    }

    pub(crate) fn forget_calls(&mut self) {
        self.calls.clear();
        self.answers.clear();
    }

    pub(crate) fn open_call(&mut self, id: CallId) {
        self.calls.push(OpenCall {
            id,
            turns: 0,
            stage: self.stage,
            rejected: Vec::new(),
            raised_cap: self.raised_cap,
            failed_calls: 0,
            strikes: 0,
        });
    }

    pub(crate) fn close_call(&mut self, id: &CallId) {
        self.calls.retain(|open| open.id != *id);
    }

    pub(crate) fn call(&self, id: &CallId) -> Option<&OpenCall> {
        self.calls.iter().find(|open| open.id == *id)
    }

    pub(crate) fn call_mut(&mut self, id: &CallId) -> Option<&mut OpenCall> {
        self.calls.iter_mut().find(|open| open.id == *id)
    }

    /// The events that close a finished job.
    pub fn closing_events(&self) -> Vec<EventKind> {
        let Some(outcome) = &self.outcome else { return Vec::new() };
        let error = outcome.error.clone().map(|Failure { tag, message }| EventKind::Error { tag, message });
        let end = EventKind::RunEnd { status: outcome.status(), turns: self.turns, usage: self.usage };
        error.into_iter().chain([end]).collect()
    }
}
