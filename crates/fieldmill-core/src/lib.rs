//! What Fieldmill decides, apart from how it talks to the world.
//!
//! This crate has no I/O and no clock. A [`Run`] takes replies and the time as arguments and says what to do next;
//! its [`Checkpoint`] is all that another process needs to carry on.

mod brakes;
mod checkpoint;
mod decode;
mod digest;
mod duration;
mod event;
mod extractor;
mod ground;
mod handle;
mod intake;
mod job;
mod json;
mod lock;
mod material;
mod page;
mod prompt;
mod published;
mod result;
mod row;
mod run;
mod sample;
mod schema;
mod score;
pub mod spelling;
mod tally;
mod timestamp;
mod usage;

#[cfg(test)]
mod testing;

pub use brakes::{
    FAILURE_WINDOW, MAX_FAILURE_RATE, budget_reason, failure_rate_reason, most_failures, unpriced_reason,
};
pub use checkpoint::{Checkpoint, CheckpointError, RejectedReply};
pub use decode::{Decoded, Repair, RepairKind, decode, read_sloppy_json};
pub use digest::Digest;
pub use duration::parse_duration;
pub use event::{Event, EventKind, EventLevel};
pub use extractor::{
    BYTES_PER_TOKEN, CacheRetention, Definition, Effort, Example, Extractor, ExtractorError, ExtractorRef,
    MAX_DEFINITION_BYTES, ModelChoice, Models, Question, Quota, Rule, Tier, closest,
};
pub use ground::Span;
pub use handle::{OutputHandle, OutputPage, PageFormat, PageRequest};
pub use intake::{Alias, InputRow, Intake};
pub use job::{BatchName, Document, File, InvalidBatchName, Job, MAX_DOCUMENT_BYTES, MAX_JOB_BYTES, Subject};
pub use json::{ExactJson, excerpt, pointer_step};
pub use lock::lock;
pub use material::{Chunk, ContentStats, FieldSource, Findings, Material, Reading, Scan, WordBox};
pub use page::{Mode, OutputMode, PageOptions};
pub use prompt::{Message, Prompt, Role};
pub use published::{NamedOrWritten, WrittenExtractor, WrittenJob};
pub use result::{Conflict, Details, ErrorTag, Failure, JobResult, Status};
pub use row::{ExtractorChoice, MAX_ID_BYTES, Members, Refusal, Submission};
pub use run::{Asking, Call, Finish, OutputCap, Reply, Run};
pub use sample::{Reservoir, Total, scale_up};
pub use schema::{Dialect, Framing, Problem, Schema, SchemaError, Untranslatable, shape};
pub use score::{FieldScore, Miss, score};
pub use tally::{Tally, Verdict};
pub use timestamp::TimestampSchema;
pub use usage::{Usage, Usd};
