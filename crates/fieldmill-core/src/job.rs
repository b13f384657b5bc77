//! One document to extract from, and how it is identified.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Digest, EventLevel, ExactJson};

/// Half of RabbitMQ 4's default message limit.
pub const MAX_JOB_BYTES: usize = 8 * 1024 * 1024;

/// A batch's name. It is safe inside queue names, routing keys and Redis keys.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct BatchName(Arc<str>);

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a batch name: use 1 to 64 letters, digits, `_` or `-`")]
pub struct InvalidBatchName(String);

impl BatchName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Default for BatchName {
    fn default() -> Self {
        Self("default".into())
    }
}

impl FromStr for BatchName {
    type Err = InvalidBatchName;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-';
        if (1..=64).contains(&name.len()) && name.bytes().all(allowed) {
            Ok(Self(name.into()))
        } else {
            Err(InvalidBatchName(crate::excerpt(name, 80).into_owned()))
        }
    }
}

impl TryFrom<String> for BatchName {
    type Error = InvalidBatchName;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        name.parse()
    }
}

impl fmt::Display for BatchName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// What the model reads.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Document {
    Content(String),
    /// Checked against the extractor's `inputSchema`.
    Input(ExactJson),
}

impl Document {
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Content(text) => Cow::Borrowed(text),
            Self::Input(json) => json.plain_text(),
        }
    }

    pub fn digest(&self) -> Digest {
        match self {
            Self::Content(text) => Digest::of(&[b"content", text.as_bytes()]),
            Self::Input(json) => Digest::of(&[b"input", json.canonical().as_bytes()]),
        }
    }
}

/// The part of a job that its result repeats.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    pub id: String,
    pub batch: BatchName,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metadata: Option<ExactJson>,
}

impl Subject {
    /// The idempotency key within the batch.
    pub fn key(&self) -> Digest {
        key(&self.id, self.version.as_deref())
    }
}

pub(crate) fn key(id: &str, version: Option<&str>) -> Digest {
    Digest::of(&[id.as_bytes(), version.unwrap_or_default().as_bytes()])
}

/// It serialises to the message that [`Submission::from_message`](crate::Submission::from_message) reads.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Job {
    #[serde(flatten)]
    pub subject: Subject,
    #[serde(flatten)]
    pub document: Document,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub events: Option<EventLevel>,
}

impl Job {
    /// Without an `id`, the job is named after a digest of its document and metadata.
    pub fn new(id: Option<String>, document: Document, metadata: Option<ExactJson>) -> Self {
        let id = id.unwrap_or_else(|| {
            let metadata = metadata.as_ref().map(ExactJson::canonical).unwrap_or_default();
            Digest::of(&[document.digest().as_bytes(), metadata.as_bytes()]).to_string()
        });
        Self { subject: Subject { id, batch: BatchName::default(), version: None, metadata }, document, events: None }
    }
}

impl From<&str> for Job {
    fn from(content: &str) -> Self {
        content.to_owned().into()
    }
}

impl From<String> for Job {
    fn from(content: String) -> Self {
        Self::new(None, Document::Content(content), None)
    }
}

impl From<serde_json::Value> for Job {
    fn from(input: serde_json::Value) -> Self {
        Self::new(None, Document::Input(input.into()), None)
    }
}
