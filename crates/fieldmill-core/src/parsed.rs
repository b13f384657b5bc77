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
    /// A model fills the fields that `draft` lacks.
    ForModel {
        parsed: ParsedDocument<'a>,
        draft: Option<Draft>,
    },
    /// A record from the page alone, not yet validated.
    Found(Draft),
    Passages(Chunk),
}

/// A document as the model gets it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ParsedDocument<'a> {
    pub text: Cow<'a, str>,
    /// The byte at which each page starts, if it has pages.
    pub page_starts: Vec<usize>,
    /// The scans, in the order of the text.
    pub scans: Vec<Scan>,
    /// Where each word of a PDF's text stands on its page, in the order of the text.
    pub words: Vec<WordBox>,
    /// What the document holds and the model is not given, such as a damaged attachment.
    pub unread: Vec<String>,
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

/// The fields of a record that were found without a model.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Draft {
    pub output: Value,
    /// Where each value came from, by its JSON Pointer into the output.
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
    /// The characters of all the passages that match.
    pub filtered_chars: usize,
    pub chunk_chars: usize,
    pub max_chars: usize,
    pub start_from_char: usize,
    pub redactions: usize,
}

impl<'a> From<ParsedDocument<'a>> for Reading<'a> {
    fn from(parsed: ParsedDocument<'a>) -> Self {
        Self::ForModel { parsed, draft: None }
    }
}

impl<'a> ParsedDocument<'a> {
    pub fn of(text: impl Into<Cow<'a, str>>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// The scans that stand in these bytes of the text.
    pub(crate) fn scans_in(&self, text: Range<usize>) -> &[Scan] {
        let index = |at: usize| self.scans.partition_point(|scan| scan.at < at);
        &self.scans[index(text.start)..index(text.end)]
    }

    pub(crate) fn digest(&self, draft: Option<&Draft>) -> Digest {
        let declared = serde_json::to_vec(&draft).expect("a draft has only string keys");
        let scans = self.scans.iter().map(|scan| scan.bytes.as_slice());
        Digest::of(&[self.text.as_bytes(), &declared].into_iter().chain(scans).collect::<Vec<_>>())
    }
}
