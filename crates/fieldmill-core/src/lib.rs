//! What Fieldmill decides, apart from how it talks to the world.
//!
//! This crate has no I/O and no clock. A [`Run`] takes replies and the time as arguments and says what to do next;
//! its [`Checkpoint`] is all that another process needs to carry on.

mod brakes;
mod checkpoint;
mod decode;
mod digest;
mod event;
mod extractor;
mod intake;
mod job;
mod json;
mod lock;
mod prompt;
mod result;
mod row;
mod run;
mod schema;
mod tally;
mod usage;

#[cfg(test)]
mod testing;

pub use brakes::{
    FAILURE_WINDOW, MAX_FAILURE_RATE, budget_reason, failure_rate_reason, most_failures, unpriced_reason,
};
pub use checkpoint::{Checkpoint, CheckpointError, RejectedReply};
pub use decode::{Decoded, Repair, RepairKind, decode};
pub use digest::Digest;
pub use event::{Event, EventKind, EventLevel};
pub use extractor::{
    CacheRetention, Definition, Effort, Example, Extractor, ExtractorError, ExtractorRef, MAX_DEFINITION_BYTES,
    ModelChoice, Quota, closest,
};
pub use intake::{InputRow, Intake};
pub use job::{BatchName, Document, InvalidBatchName, Job, MAX_JOB_BYTES, Subject};
pub use json::{ExactJson, excerpt};
pub use lock::lock;
pub use prompt::{Message, Prompt, Role};
pub use result::{ErrorTag, Failure, JobResult, Status};
pub use row::{ExtractorChoice, Refusal, Submission};
pub use run::{Call, Finish, OutputCap, Reply, Run, Step};
pub use schema::{Dialect, Framing, Problem, Schema, SchemaError, Untranslatable};
pub use tally::{Tally, Verdict};
pub use usage::{Usage, Usd};
