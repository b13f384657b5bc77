//! What reading a document gives: something for the model, or the answer itself.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Digest;
use crate::json::base64;

#[derive(Clone, Debug, PartialEq)]
pub enum Reading<'a> {
    ForModel(Material<'a>),
    /// A record from the page alone, not yet validated.
    Found(Findings),
    Passages(Chunk),
}

/// A document as the model gets it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Material<'a> {
    pub text: Cow<'a, str>,
    /// The byte at which each page starts, if it has pages.
    pub page_starts: Vec<usize>,
    /// In the order of the text.
    pub scans: Vec<Scan>,
    /// Where each word of a PDF's text stands on its page, in the order of the text.
    pub words: Vec<WordBox>,
    /// What the document holds and the model is not given, such as a damaged attachment.
    pub unread: Vec<String>,
    /// The fields that the page declares, which the model need not be asked for.
    #[serde(skip)]
    pub declared: Option<Findings>,
}

/// One word of a page, and the box around it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WordBox {
    /// The word's bytes in the text. The page is the one that they are on.
    pub bytes: Range<u32>,
    /// The edges are shares of the page's width and height, measured from its top left corner as it is shown.
    pub left: f32,
    pub top: f32,
    pub right: f32,
    pub bottom: f32,
}

/// An image, or one page of a PDF, that only a vision model can read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scan {
    /// The byte of the text at which it stands.
    pub at: usize,
    pub media_type: String,
    #[serde(with = "base64")]
    pub bytes: Vec<u8>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Findings {
    pub output: Value,
    /// By JSON Pointer into the output.
    pub sources: BTreeMap<String, FieldSource>,
}

/// Where a field of a page's record came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum FieldSource {
    /// The field's own `x-selector`.
    Selector,
    JsonLd,
    Microdata,
    Rdfa,
    Opengraph,
    Meta,
    Table,
    /// A label and value pair.
    StandardDom,
    CssHeuristic,
    Model,
}

/// A bounded piece of the passages that match a query.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Chunk {
    /// Markdown.
    pub text: String,
    pub chunk_index: usize,
    pub total_chunks: usize,
    /// The `startFromChar` of the next chunk; `null` after the last.
    pub next_start_char: Option<usize>,
    pub content_stats: ContentStats,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ContentStats {
    pub raw_chars: usize,
    /// Of all the passages that match.
    pub filtered_chars: usize,
    pub chunk_chars: usize,
    pub max_chars: usize,
    pub start_from_char: usize,
    pub redactions: usize,
}

impl<'a> Material<'a> {
    pub fn of(text: impl Into<Cow<'a, str>>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn digest(&self) -> Digest {
        let declared = serde_json::to_vec(&self.declared).expect("findings have only string keys");
        let scans = self.scans.iter().map(|scan| scan.bytes.as_slice());
        Digest::of(&[self.text.as_bytes(), &declared].into_iter().chain(scans).collect::<Vec<_>>())
    }
}
