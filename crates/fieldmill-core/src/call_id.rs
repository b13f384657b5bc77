//! What one call of a job is about.

use serde::{Deserialize, Serialize};

use crate::Excerpt;

/// What a call is about. A correction has the id of the call that it corrects.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum CallId {
    Whole,
    /// The call reads one chunk of a long document, preceded by its context.
    Chunk(Excerpt),
    /// The call reads only the context of a chunk.
    Overlap(Excerpt),
    /// The call is about the items that several chunks gave.
    Repeats,
    /// The call is about the single values on which the chunks disagree.
    Disputes,
}
