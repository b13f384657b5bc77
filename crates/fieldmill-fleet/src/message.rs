//! The formats of what the fleet stores in the broker.
//!
//! A queued job's body is the job itself, or the refused bytes. What Fieldmill knows about it travels in one header,
//! so a body never grows past what the broker has already accepted.

use fieldmill_core::{Digest, ExtractorRef, Failure, JobResult, Refusal, RejectedReply, Usage, excerpt};
use lapin::BasicProperties;
use lapin::types::{AMQPValue, ShortString};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::control::Control;
use crate::error::{FleetError, Result, from_json, to_json};

pub(crate) const FORMAT: u32 = 1;
const HEADER: &str = "fieldmill";
const TRACEPARENT: &str = "traceparent";
/// All of a message's headers must fit in one frame of 128 KiB, even if every byte needs a six-byte escape.
const HEADER_TEXT_BYTES: usize = 3000;
const KEPT_REPLIES: usize = 3;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

/// Serialises `content` as a JSON object with this release's `format`.
pub(crate) fn seal(content: &impl Serialize) -> String {
    to_json(&Versioned { format: FORMAT, content })
}

pub(crate) fn unseal<T: DeserializeOwned>(what: &'static str, json: &[u8]) -> Result<T> {
    #[derive(Deserialize)]
    struct Format {
        format: u32,
    }
    match from_json::<Format>(what, json)?.format {
        FORMAT => from_json(what, json),
        format => Err(FleetError::Unreadable { what, cause: format!("it has format {format}") }),
    }
}

pub(crate) fn header<'a>(properties: &'a BasicProperties, name: &str) -> Option<&'a AMQPValue> {
    properties.headers().as_ref()?.inner().get(name)
}

/// Returns `None` if the message has no Fieldmill header.
pub(crate) fn read_header<T: DeserializeOwned>(what: &'static str, properties: &BasicProperties) -> Option<Result<T>> {
    Some(unseal(what, header(properties, HEADER)?.as_long_string()?.as_bytes()))
}

pub(crate) fn with_header(properties: BasicProperties, content: &impl Serialize) -> BasicProperties {
    add_header(properties, HEADER, AMQPValue::LongString(seal(content).into()))
}

pub(crate) fn add_header(properties: BasicProperties, name: &str, value: AMQPValue) -> BasicProperties {
    let mut headers = properties.headers().clone().unwrap_or_default();
    headers.insert(name.into(), value);
    properties.with_headers(headers)
}

pub(crate) fn persistent_json() -> BasicProperties {
    BasicProperties::default().with_delivery_mode(2).with_content_type("application/json".into())
}

/// Where a producer wants its answer. It follows the job through every queue.
#[derive(Clone, Debug, Default)]
pub(crate) struct ReturnAddress {
    pub reply_to: Option<ShortString>,
    pub correlation_id: Option<ShortString>,
    pub traceparent: Option<String>,
}

impl ReturnAddress {
    pub fn of(properties: &BasicProperties) -> Self {
        let traceparent =
            header(properties, TRACEPARENT).and_then(AMQPValue::as_long_string).filter(|text| text.len() < 256);
        Self {
            reply_to: properties.reply_to().clone(),
            correlation_id: properties.correlation_id().clone(),
            traceparent: traceparent.map(ToString::to_string),
        }
    }

    /// Adds the correlation id and the trace parent to the properties of a result or an event.
    pub fn correlate(&self, properties: BasicProperties) -> BasicProperties {
        let trace = |properties, parent: &String| {
            add_header(properties, TRACEPARENT, AMQPValue::LongString(parent.as_str().into()))
        };
        let properties = self.traceparent.iter().fold(properties, trace);
        self.correlation_id.clone().into_iter().fold(properties, BasicProperties::with_correlation_id)
    }

    /// Returns the properties for the job's own message, which include `reply_to`.
    pub fn properties(&self) -> BasicProperties {
        self.reply_to.clone().into_iter().fold(self.correlate(persistent_json()), BasicProperties::with_reply_to)
    }
}

/// What identifies one attempt at one document in Redis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct JobKey {
    pub key: Digest,
    pub digest: Digest,
    pub revision: u32,
}

impl JobKey {
    pub fn of(result: &JobResult) -> Self {
        Self { key: result.key(), digest: result.digest, revision: result.revision }
    }
}

/// The header of a queued job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Envelope {
    pub job: JobKey,
    pub task: Task,
    /// What earlier revisions spent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spent_before: Option<Usage>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Task {
    /// Run the job with the stored extractor of this version.
    Stored(ExtractorRef),
    /// Run the job with the extractor that it holds, which has this version.
    Inline(ExtractorRef),
    /// The job is readable, and its extractor is not.
    Fail(Failure),
    Refuse(Box<Refusal>),
}

impl Task {
    pub fn refuse(mut refusal: Box<Refusal>) -> Self {
        refusal.subject.metadata.take_if(|metadata| metadata.text().len() > 10 * HEADER_TEXT_BYTES);
        refusal.failure = shortened(refusal.failure);
        Self::Refuse(refusal)
    }

    pub fn fail(failure: Failure) -> Self {
        Self::Fail(shortened(failure))
    }

    pub fn extractor(&self) -> Option<&ExtractorRef> {
        match self {
            Self::Stored(extractor) | Self::Inline(extractor) => Some(extractor),
            Self::Fail(_) | Self::Refuse(_) => None,
        }
    }
}

fn shortened(failure: Failure) -> Failure {
    Failure::new(failure.tag, excerpt(&failure.message, HEADER_TEXT_BYTES))
}

/// The header of a replayed job's result, for rebuilding the ledger without counting earlier revisions twice.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ResultNote {
    pub spent_before: Usage,
}

/// The header of a dead letter, whose body is the job as it was queued.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Letter {
    pub result: JobResult,
    pub replies: Vec<RejectedReply>,
    pub has_inline_extractor: bool,
}

impl Letter {
    pub fn new(result: &JobResult, replies: &[RejectedReply], task: &Task) -> Self {
        let shorten = |rejected: &RejectedReply| RejectedReply {
            reply: excerpt(&rejected.reply, HEADER_TEXT_BYTES).into_owned(),
            reason: excerpt(&rejected.reason, HEADER_TEXT_BYTES / 4).into_owned(),
        };
        Self {
            result: JobResult {
                output: None,
                metadata: None,
                handle: None,
                details: Default::default(),
                error: result.error.clone().map(shortened),
                ..result.clone()
            },
            replies: replies[replies.len().saturating_sub(KEPT_REPLIES)..].iter().map(shorten).collect(),
            has_inline_extractor: matches!(task, Task::Inline(_)),
        }
    }
}

/// An entry of the journal stream, from which Redis is rebuilt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct JournalEntry {
    pub change: Change,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Change {
    Batch(Box<Control>),
    Definition { version: String, definition: Value },
    Registered(crate::RegisteredExtractor),
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The samples are messages of format 1, exactly as they were first written.
    #[test]
    fn stored_messages_of_format_1_open_whole() {
        fn reopens<T: Serialize + DeserializeOwned>(stored: &str) {
            assert_eq!(seal(&unseal::<T>("a sample", stored.as_bytes()).unwrap()), stored);
        }
        let digest = "000102030405060708090a0b0c0d0e0f";
        let job = format!(r#""job":{{"key":"{digest}","digest":"{digest}","revision":2}}"#);
        let usage = r#"{"inputTokens":9,"outputTokens":2,"costUsd":0.25}"#;
        let failure = r#"{"tag":"ModelError","message":"no"}"#;
        reopens::<Envelope>(&format!(
            r#"{{"format":1,{job},"task":{{"stored":{{"id":"a","version":"b"}}}},"spentBefore":{usage}}}"#
        ));
        reopens::<Envelope>(&format!(
            r#"{{"format":1,{job},"task":{{"refuse":{{"subject":{{"id":"x","batch":"b","metadata":{{"n":123456789012345678901}}}},"failure":{failure},"digest":"{digest}"}}}}}}"#
        ));
        reopens::<Letter>(&format!(
            r#"{{"format":1,"result":{{"id":"x","batch":"b","status":"error","error":{failure},"turns":1,"model":"m","usage":{usage},"durationMs":5,"extractor":{{"id":"a","version":"b"}},"finishedAt":"2027-01-02T10:00:00Z","revision":1,"digest":"{digest}","format":1}},"replies":[{{"reply":"r","reason":"why"}}],"hasInlineExtractor":false}}"#
        ));
        reopens::<JournalEntry>(concat!(
            r#"{"format":1,"change":{"batch":{"id":{"name":"b","generation":7},"sequence":9,"createdAt":"2027-01-02T10:00:00Z","#,
            r#""mode":{"paused":{"reason":"by hand","until":null}},"extractor":null,"options":{"priority":1,"budgetUsd":2.5,"#,
            r#""dailyBudgetUsd":null,"retentionSeconds":null,"maxFailureRate":null,"events":null},"lanes":["cheap"],"#,
            r#""segments":[{"number":0,"openedAt":"2027-01-02T10:00:00Z","resultsBefore":0}],"holds":{"x":"cancelled"}}}}"#
        ));
        assert!(unseal::<Envelope>("a job", br#"{"format":2}"#).unwrap_err().to_string().contains("format 2"));
    }
}
