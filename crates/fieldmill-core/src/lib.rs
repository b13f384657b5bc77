//! What Fieldmill decides, apart from how it talks to the world.
//!
//! This crate has no I/O and no clock. A [`Run`] takes replies and the time as arguments and says what to do next;
//! its [`Checkpoint`] is all that another process needs to carry on.

mod call_id;
mod checkpoint;
mod chunk;
mod decode;
mod details;
mod digest;
mod duration;
mod event;
mod extractor;
mod failure;
mod flag;
mod ground;
mod handle;
mod input;
mod job;
mod json;
mod lock;
mod page;
mod parsed;
pub mod policy;
mod prompt;
mod published;
mod result;
mod row;
mod run;
mod schema;
pub mod spelling;
mod tally;
mod timestamp;
mod usage;

#[cfg(test)]
mod testing;

pub use call_id::CallId;
pub use checkpoint::{AnswersUpdate, Checkpoint, CheckpointError, CheckpointUpdate, RejectedReply, StoredAnswers};
pub use chunk::Excerpt;
pub use decode::{Decoded, Repair, RepairKind, decode, read_sloppy_json};
pub use details::{Conflict, Details};
pub use digest::Digest;
pub use duration::parse_duration;
pub use event::{Event, EventKind, EventLevel};
pub use extractor::{
    BYTES_PER_TOKEN, CacheRetention, Definition, Effort, Example, Extractor, ExtractorError, ExtractorRef,
    MAX_DEFINITION_BYTES, ModelChoice, Models, Question, Quota, Rule, Tier, closest,
};
pub use failure::{ErrorTag, Failure, Status};
pub use flag::{Flag, FlagKind};
pub use ground::Span;
pub use handle::{OutputHandle, OutputPage, PageFormat, PageRequest};
pub use input::{Alias, InputCounts, InputRow};
pub use job::{BatchName, Document, File, InvalidBatchName, Job, MAX_DOCUMENT_BYTES, MAX_JOB_BYTES, Subject};
pub use json::{ExactJson, excerpt, pointer_step};
pub use lock::lock;
pub use page::{Answerer, Mode, OutputMode, PageOptions, Strategy};
pub use parsed::{Chunk, ContentStats, Draft, FieldSource, ParsedDocument, Reading, Scan, WordBox};
pub use prompt::{Message, Prompt, Role};
pub use published::{NamedOrWritten, WrittenExtractor, WrittenJob};
pub use result::{JobResult, Verdict};
pub use row::{ExtractorChoice, MAX_ID_BYTES, Members, Refusal, Submission};
pub use run::{Action, ActionOutcome, Call, CallContent, CallSpec, Finish, OutputCap, Reply, Run};
pub use schema::{Dialect, Framing, Problem, Schema, SchemaError, Untranslatable, shape};
pub use tally::Tally;
pub use timestamp::TimestampSchema;
pub use usage::{Usage, Usd};
