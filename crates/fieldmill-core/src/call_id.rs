//! What one call of a job is about.

use serde::{Deserialize, Serialize};

use crate::Excerpt;

/// What a call is about. A correction has the id of the call that it corrects.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum CallId {
    Whole,
    /// One chunk of a long document, after its context.
    Chunk(Excerpt),
    /// That context alone.
    Overlap(Excerpt),
    /// The items that several chunks gave.
    Repeats,
    /// The single values on which the chunks disagree.
    Disputes,
}
