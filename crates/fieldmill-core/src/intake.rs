//! An input's rows, and the count of what became of them.

use crate::{Job, Refusal};

/// So many problems are quoted; the rest are only counted.
const MAX_EXAMPLES: usize = 5;

#[derive(Clone, Debug, PartialEq)]
pub enum InputRow {
    /// `place` is the file and line, for messages.
    Job {
        job: Job,
        place: String,
    },
    Bad {
        refusal: Box<Refusal>,
        bytes: Vec<u8>,
    },
}

impl InputRow {
    /// Roughly the bytes that it holds.
    pub fn size(&self) -> usize {
        match self {
            Self::Job { job, .. } => job.document.size(),
            Self::Bad { bytes, .. } => bytes.len(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Intake {
    pub new: u64,
    pub done: u64,
    /// Submitted earlier and not finished.
    pub queued: u64,
    /// The same id and content as an earlier row of this input.
    pub repeated: u64,
    pub conflicts: u64,
    pub bad_rows: u64,
    pub examples: Vec<String>,
}

impl Intake {
    pub fn note_bad_row(&mut self, refusal: &Refusal) {
        self.bad_rows += 1;
        self.quote(refusal);
    }

    pub fn note_conflict(&mut self, refusal: &Refusal) {
        self.conflicts += 1;
        self.quote(refusal);
    }

    fn quote(&mut self, refusal: &Refusal) {
        self.examples.extend((self.examples.len() < MAX_EXAMPLES).then(|| refusal.failure.to_string()));
    }
}
