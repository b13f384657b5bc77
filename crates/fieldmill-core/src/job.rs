//! One document to extract from, and how it is identified.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::json::base64;
use crate::{Digest, EventLevel, ExactJson, PageOptions};

/// This is half of RabbitMQ 4's default message size limit.
pub const MAX_JOB_BYTES: usize = 8 * 1024 * 1024;
/// The size limit for a document that does not travel in a message.
pub const MAX_DOCUMENT_BYTES: usize = 100 * 1024 * 1024;

/// A batch's name. It is safe inside queue names, routing keys and Redis keys.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct BatchName(Arc<str>);

impl JsonSchema for BatchName {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "BatchName".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": "string", "pattern": "^[A-Za-z0-9_-]{1,64}$"})
    }
}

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

/// What to extract from.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Document {
    /// Text or HTML.
    Content(String),
    /// A JSON value, which is checked against the extractor's `inputSchema`.
    Input(ExactJson),
    File(File),
    Url(String),
    /// An object in one of the stores that the settings name.
    Source(String),
    /// A tab of the browser that the settings name.
    TabId(String),
}

/// A document's own bytes, such as a PDF or an image.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct File {
    /// Its ending tells the format where the bytes do not.
    pub name: String,
    /// The file's bytes, in Base64.
    #[serde(with = "base64")]
    #[schemars(with = "String")]
    pub data: Vec<u8>,
}

impl Document {
    /// Returns the name of the document's kind, and its bytes.
    fn parts(&self) -> (&'static str, &[u8]) {
        match self {
            Self::Content(text) => ("content", text.as_bytes()),
            Self::Input(json) => ("input", json.text().as_bytes()),
            Self::File(file) => ("file", &file.data),
            Self::Url(url) => ("url", url.as_bytes()),
            Self::Source(url) => ("source", url.as_bytes()),
            Self::TabId(id) => ("tab", id.as_bytes()),
        }
    }

    pub fn size(&self) -> usize {
        self.parts().1.len()
    }

    fn digest(&self) -> Digest {
        match (self, self.parts()) {
            (Self::Input(json), (kind, _)) => Digest::of(&[kind.as_bytes(), json.canonical().as_bytes()]),
            (_, (kind, bytes)) => Digest::of(&[kind.as_bytes(), bytes]),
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

/// A job serialises to the message that [`Submission::from_message`](crate::Submission::from_message) reads.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Job {
    #[serde(flatten)]
    pub subject: Subject,
    #[serde(flatten)]
    pub document: Document,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub events: Option<EventLevel>,
    /// The address of a page that came as `content` or a `file`.
    #[serde(rename = "url", skip_serializing_if = "Option::is_none")]
    pub base_url: Option<String>,
    /// Page options that override the extractor's.
    #[serde(flatten)]
    pub page: Option<Box<PageOptions>>,
}

impl Job {
    /// Without an `id`, the job is named after a digest of its document and metadata.
    pub fn new(id: Option<String>, document: Document, metadata: Option<ExactJson>) -> Self {
        let id = id.unwrap_or_else(|| {
            let metadata = metadata.as_ref().map(ExactJson::canonical).unwrap_or_default();
            Digest::of(&[document.digest().as_bytes(), metadata.as_bytes()]).to_string()
        });
        let subject = Subject { id, batch: BatchName::default(), version: None, metadata };
        Self { subject, document, events: None, base_url: None, page: None }
    }

    /// Returns a digest of the document and of how the job wants it read.
    pub fn digest(&self) -> Digest {
        let document = self.document.digest();
        if self.page.is_none() && self.base_url.is_none() {
            return document;
        }
        let options = serde_json::to_vec(&(&self.page, &self.base_url)).expect("options have only string keys");
        Digest::of(&[document.as_bytes(), &options])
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

impl From<Document> for Job {
    fn from(document: Document) -> Self {
        Self::new(None, document, None)
    }
}

impl From<serde_json::Value> for Job {
    fn from(input: serde_json::Value) -> Self {
        Self::new(None, Document::Input(input.into()), None)
    }
}
