//! What is known of a record beside its values.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::is_default;
use crate::{Chunk, FieldSource, Span};

/// What is known of a record beside its values. Paths are JSON Pointers into the output.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Details {
    /// The passages, which `semantic` mode gives in place of `output`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chunk: Option<Chunk>,
    /// Where each field of a page's record came from.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub sources: BTreeMap<String, FieldSource>,
    /// The values that should have been copied from the document, and are not in its text.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ungrounded: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub spans: BTreeMap<String, Span>,
    /// The attachments that the model did not get.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unread: Vec<String>,
    /// How many chunks a long document was read in.
    #[serde(skip_serializing_if = "is_default")]
    pub parts: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conflicts: Vec<Conflict>,
    /// The record is from the cache.
    #[serde(skip_serializing_if = "is_default")]
    pub cached: bool,
    /// What the model read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
}

/// The different values that a document's chunks gave for one place, which the model then settled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Conflict {
    pub path: String,
    pub values: Vec<Value>,
}
