//! Storing a checkpoint so that each of its answers is written once.
//!
//! A store keeps a job's head, which is small and is replaced at every save, and a row of pieces. Each piece holds the
//! answers that one save added.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Answer, Checkpoint, CheckpointError};

/// What a store holds of one job's answers. The default is for a store that may hold anything.
#[derive(Clone, Default)]
pub struct StoredAnswers {
    pieces: usize,
    count: usize,
    last: Option<Arc<Answer>>,
}

/// What one save writes.
#[derive(Debug)]
pub struct CheckpointUpdate {
    pub head: String,
    /// `None` if the pieces stay as they are.
    pub answers: Option<AnswersUpdate>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct AnswersUpdate {
    /// So many pieces stay, and any later ones go.
    pub kept: usize,
    /// The piece to add after them.
    pub piece: Option<String>,
}

impl StoredAnswers {
    /// What makes the store hold `checkpoint`. From here on it is taken to hold it.
    pub fn update_to(&mut self, checkpoint: &Checkpoint) -> CheckpointUpdate {
        let head = if checkpoint.answers.is_empty() {
            checkpoint.to_json()
        } else {
            Checkpoint { answers: Vec::new(), ..checkpoint.clone() }.to_json()
        };
        // Answers are only ever added, or all dropped together.
        let is_continued = match (&self.last, checkpoint.answers.get(self.count.wrapping_sub(1))) {
            (None, _) => true,
            (Some(stored), known) => known.is_some_and(|known| Arc::ptr_eq(stored, known)),
        };
        if is_continued && self.count == checkpoint.answers.len() {
            return CheckpointUpdate { head, answers: None };
        }
        if !is_continued {
            *self = Self::default();
        }
        let added = &checkpoint.answers[self.count..];
        let piece = (!added.is_empty()).then(|| serde_json::to_string(added).expect("an answer has only string keys"));
        let kept = self.pieces;
        *self = Self::of(checkpoint, kept + usize::from(piece.is_some()));
        CheckpointUpdate { head, answers: Some(AnswersUpdate { kept, piece }) }
    }

    fn of(checkpoint: &Checkpoint, pieces: usize) -> Self {
        Self { pieces, count: checkpoint.answers.len(), last: checkpoint.answers.last().cloned() }
    }
}

impl Checkpoint {
    /// Puts together what a store holds of one job.
    pub fn from_stored(head: &str, pieces: &[String]) -> Result<(Self, StoredAnswers), CheckpointError> {
        let mut checkpoint = Self::from_json(head)?;
        // A head of format 1 brings its answers with it, and the next save moves them into a piece.
        if !checkpoint.answers.is_empty() {
            return Ok((checkpoint, StoredAnswers::default()));
        }
        for piece in pieces {
            checkpoint.answers.extend(serde_json::from_str::<Vec<Arc<Answer>>>(piece)?);
        }
        let stored = StoredAnswers::of(&checkpoint, pieces.len());
        Ok((checkpoint, stored))
    }
}
