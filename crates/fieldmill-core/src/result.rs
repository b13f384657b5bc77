//! What became of a job.

use crate::{Details, ErrorTag, Failure, Status};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::{is_default, present};
use crate::{
    BatchName, Checkpoint, Digest, ExactJson, ExtractorRef, Flag, OutputHandle, Refusal, Repair, Subject, Usage,
};

const RESULT_FORMAT: u32 = 1;

/// A row of an export, or a message on the results exchange.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobResult {
    pub id: String,
    pub batch: BatchName,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    pub status: Status,
    /// Present only on success.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
    /// It stands in place of `output` or `chunk`, where `output_mode` asks for that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub handle: Option<OutputHandle>,
    /// The output is the extractor's `defaultValue`, and `error` says why.
    #[serde(default, skip_serializing_if = "is_default")]
    pub defaulted: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub repairs: Vec<Repair>,
    /// Why a person should look at the record.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub flags: Vec<Flag>,
    #[serde(flatten)]
    pub details: Details,
    pub turns: u32,
    pub model: Option<String>,
    pub usage: Usage,
    /// Time in answered calls. Waiting does not count.
    pub duration_ms: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metadata: Option<ExactJson>,
    pub extractor: Option<ExtractorRef>,
    #[schemars(with = "crate::TimestampSchema")]
    pub finished_at: Timestamp,
    /// 1 for a job's first result, raised by each replay; 0 for a document that never became a job.
    pub revision: u32,
    /// The document's digest, which tells a repeat from other content under the same id.
    #[schemars(with = "String")]
    pub digest: Digest,
    pub format: u32,
}

impl JobResult {
    /// Returns `None` until the checkpoint holds an outcome. Nothing here reads a clock, so repeats are identical.
    pub fn new(
        subject: &Subject,
        digest: Digest,
        extractor: Option<&ExtractorRef>,
        revision: u32,
        checkpoint: &Checkpoint,
    ) -> Option<Self> {
        let outcome = checkpoint.outcome.clone()?;
        let default_cause = outcome.error.as_ref().filter(|_| outcome.output.is_some());
        let mut flags = Flag::all_of(&outcome.details, default_cause);
        flags.extend(outcome.flags.iter().cloned());
        Some(Self {
            flags,
            id: subject.id.clone(),
            batch: subject.batch.clone(),
            version: subject.version.clone(),
            status: outcome.status(),
            defaulted: outcome.output.is_some() && outcome.error.is_some(),
            output: outcome.output,
            handle: None,
            details: outcome.details,
            error: outcome.error,
            repairs: outcome.repairs,
            turns: checkpoint.turns,
            model: checkpoint.model.clone(),
            usage: checkpoint.usage,
            duration_ms: checkpoint.elapsed_ms,
            metadata: subject.metadata.clone(),
            extractor: extractor.cloned(),
            finished_at: outcome.finished_at,
            revision,
            digest,
            format: RESULT_FORMAT,
        })
    }

    pub fn refused(refusal: &Refusal, extractor: Option<&ExtractorRef>, now: Timestamp) -> Self {
        let mut checkpoint = Checkpoint::default();
        checkpoint.fail(refusal.failure.clone(), now);
        Self::new(&refusal.subject, refusal.digest, extractor, 0, &checkpoint).expect("it has just failed")
    }

    pub fn refuse_as_too_large(&mut self, limit: usize) {
        let message = format!(
            "the result takes more than {limit} bytes: split the document, or turn off `spans` and `includeText`"
        );
        self.status = Status::Error;
        self.error = Some(Failure::new(ErrorTag::DocumentTooLargeError, message));
        self.output = None;
        self.handle = None;
        self.defaulted = false;
        self.details = Details::default();
        self.repairs.clear();
        self.flags.clear();
    }

    /// Reads a stored result. A result written by release 0.1 gets the flags that follow from its other keys.
    pub fn from_json(json: &[u8]) -> Result<Self, serde_json::Error> {
        let mut result: Self = serde_json::from_slice(json)?;
        if result.flags.is_empty() {
            result.flags = Flag::all_of(&result.details, result.error.as_ref().filter(|_| result.defaulted));
        }
        Ok(result)
    }

    pub fn verdict(&self) -> Verdict {
        match self.status {
            Status::Success if self.defaulted => Verdict::Defaulted,
            Status::Success => Verdict::Succeeded,
            Status::Cancelled => Verdict::Cancelled,
            Status::Quota | Status::Error | Status::Paused => Verdict::Failed,
        }
    }

    /// The error that counts towards the failure rate: that of a job which was run, defaulted or not.
    pub fn extraction_failure(&self) -> Option<&Failure> {
        self.error.as_ref().filter(|_| self.revision > 0 && self.status != Status::Cancelled)
    }

    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a result has only string keys")
    }

    /// The key of the job or refusal that this accounts for.
    pub fn key(&self) -> Digest {
        let job_key = crate::job::key(&self.id, self.version.as_deref());
        if self.revision == 0 { crate::row::refusal_key(job_key, self.digest) } else { job_key }
    }

    /// Returns the output as a `T`, or the failure.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        let mismatch = |cause: String| Failure::new(ErrorTag::OutputValidationError, cause);
        match (&self.output, &self.error) {
            (Some(output), _) => T::deserialize(output).map_err(|error| mismatch(error.to_string())),
            (None, Some(failure)) => Err(failure.clone()),
            (None, None) => Err(mismatch("the result has no output".into())),
        }
    }
}

/// Which count a result goes under.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Succeeded,
    /// The default value stood in for a record.
    Defaulted,
    Failed,
    Cancelled,
}

impl Verdict {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Defaulted => "defaulted",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }
}
