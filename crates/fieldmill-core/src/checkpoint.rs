//! The state of one job's loop. It holds neither the document nor the schema.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::{is_default, present};
use crate::{Details, Digest, EventKind, Failure, Repair, Status, Usage};

const CHECKPOINT_FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Checkpoint {
    format: u32,
    pub(crate) turns: u32,
    pub(crate) usage: Usage,
    pub(crate) elapsed_ms: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) model: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) rejected: Vec<RejectedReply>,
    /// Set once a reply has been cut off at the usual cap.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) raised_cap: Option<u32>,
    /// Calls in a row that brought no reply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) failed_calls: u32,
    /// Those of the failed calls that came although the model was answering others.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) strikes: u32,
    /// The model being asked, by its place in the cascade.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) stage: usize,
    /// The answers for a long document so far.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) parts: Vec<PartAnswer>,
    /// Why the record merged from an earlier reading of all parts could not be used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) complaint: Option<String>,
    /// The turns that went on earlier parts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) turns_before: u32,
    /// Set once a part has been too large.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) part_bytes: Option<usize>,
    /// Of the text that `parts` are from, which may be different when it is fetched again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) read: Option<Digest>,
    /// Of the fetched text that a call in a provider's batch has all of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) ordered: Option<Digest>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) rereads: u32,
    /// When fetching the document first failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) unreachable_since: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) outcome: Option<Outcome>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PartAnswer {
    /// Bytes of the document's text.
    pub start: usize,
    pub end: usize,
    pub output: Value,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub repairs: Vec<Repair>,
}

impl PartAnswer {
    pub fn text(&self) -> std::ops::Range<usize> {
        self.start..self.end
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
    pub finished_at: Timestamp,
}

impl Outcome {
    pub fn at(finished_at: Timestamp) -> Self {
        Self { output: None, error: None, repairs: Vec::new(), details: Details::default(), finished_at }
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
            format: CHECKPOINT_FORMAT,
            turns: 0,
            usage: Usage::default(),
            elapsed_ms: 0,
            model: None,
            rejected: Vec::new(),
            raised_cap: None,
            failed_calls: 0,
            strikes: 0,
            stage: 0,
            parts: Vec::new(),
            complaint: None,
            turns_before: 0,
            part_bytes: None,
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
        match serde_json::from_str::<Versioned>(json)?.format {
            format if format > CHECKPOINT_FORMAT => Err(CheckpointError::Newer(format)),
            _ => Ok(serde_json::from_str(json)?),
        }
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

    pub fn rejected_replies(&self) -> &[RejectedReply] {
        &self.rejected
    }

    /// Ends the job, unless it has ended already: an outcome, once fixed, stays.
    pub fn fail(&mut self, failure: Failure, now: Timestamp) {
        self.outcome.get_or_insert(Outcome { error: Some(failure), ..Outcome::at(now) });
    }

    /// Turns and corrections count afresh for each part of a document.
    pub(crate) fn start_part(&mut self) {
        self.turns_before = self.turns;
        self.rejected.clear();
    }

    /// The events that close a finished job.
    pub fn closing_events(&self) -> Vec<EventKind> {
        let Some(outcome) = &self.outcome else { return Vec::new() };
        let error = outcome.error.clone().map(|Failure { tag, message }| EventKind::Error { tag, message });
        let end = EventKind::RunEnd { status: outcome.status(), turns: self.turns, usage: self.usage };
        error.into_iter().chain([end]).collect()
    }
}
