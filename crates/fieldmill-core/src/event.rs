//! What happens to a job on its way.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{BatchName, ErrorTag, ExtractorRef, Status, Subject, Usage};

/// Which events the fleet publishes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum EventLevel {
    None,
    #[default]
    Summary,
    All,
}

impl EventLevel {
    pub fn includes(self, kind: &EventKind) -> bool {
        use EventKind::{Error, OutputRetry, Paused, Resumed, RunEnd};
        match self {
            Self::None => false,
            Self::Summary => {
                matches!(kind, OutputRetry { .. } | Paused { .. } | Resumed | Error { .. } | RunEnd { .. })
            }
            Self::All => true,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    #[serde(flatten)]
    pub kind: EventKind,
    /// The job's id; `None` when a whole batch pauses or resumes.
    pub id: Option<String>,
    pub batch: BatchName,
    /// Milliseconds since the Unix epoch.
    pub ts: i64,
}

impl Event {
    pub fn about(subject: &Subject, kind: EventKind, now: Timestamp) -> Self {
        Self { kind, id: Some(subject.id.clone()), batch: subject.batch.clone(), ts: now.as_millisecond() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum EventKind {
    RunStart { extractor: ExtractorRef },
    InputValidated,
    TurnStart { turn: u32 },
    LlmCall { turn: u32, model: String },
    AssistantText { turn: u32, text: String },
    Thinking { turn: u32, text: String },
    Usage { turn: u32, usage: Usage },
    OutputRetry { attempt: u32, reason: String },
    OutputValidated,
    Paused { reason: String },
    Resumed,
    Error { tag: ErrorTag, message: String },
    RunEnd { status: Status, turns: u32, usage: Usage },
}

impl EventKind {
    pub fn name(&self) -> &'static str {
        match self {
            Self::RunStart { .. } => "run_start",
            Self::InputValidated => "input_validated",
            Self::TurnStart { .. } => "turn_start",
            Self::LlmCall { .. } => "llm_call",
            Self::AssistantText { .. } => "assistant_text",
            Self::Thinking { .. } => "thinking",
            Self::Usage { .. } => "usage",
            Self::OutputRetry { .. } => "output_retry",
            Self::OutputValidated => "output_validated",
            Self::Paused { .. } => "paused",
            Self::Resumed => "resumed",
            Self::Error { .. } => "error",
            Self::RunEnd { .. } => "run_end",
        }
    }
}
