//! How a job ended, and why it has no record.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Success,
    Quota,
    Cancelled,
    Error,
    /// Not final: the job can go on from its checkpoint.
    Paused,
}

impl Status {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Success => "success",
            Self::Quota => "quota",
            Self::Cancelled => "cancelled",
            Self::Error => "error",
            Self::Paused => "paused",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum ErrorTag {
    /// The row or message could not be read, or its input breaks `inputSchema`.
    InputValidationError,
    /// No reply could be read as a record that fits the schema.
    OutputValidationError,
    QuotaExceededError,
    CancelledError,
    /// The provider will not serve this job.
    ModelError,
    /// The model or the provider's filter declined the document.
    RefusalError,
    /// The document does not fit the model's context or its token limit.
    DocumentTooLargeError,
    /// The page, object or tab could not be had.
    FetchError,
    /// The file is damaged, or not of a kind that can be read.
    DocumentError,
    IdConflictError,
    /// The job's extractor is missing, unknown or invalid.
    ExtractorError,
    /// Workers kept dying while they held this job alone.
    WorkerCrashError,
    PausedError,
}

impl fmt::Display for ErrorTag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{tag}: {message}")]
pub struct Failure {
    pub tag: ErrorTag,
    pub message: String,
}

impl Failure {
    pub fn new(tag: ErrorTag, message: impl Into<String>) -> Self {
        Self { tag, message: message.into() }
    }

    pub(crate) fn status(&self) -> Status {
        match self.tag {
            ErrorTag::QuotaExceededError => Status::Quota,
            ErrorTag::CancelledError => Status::Cancelled,
            ErrorTag::PausedError => Status::Paused,
            _ => Status::Error,
        }
    }
}
