//! The pieces of a long document that one call shows.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{ParsedDocument, Scan};

/// It stands where text is left out between two pieces.
const GAP_MARK: &str = "[…]\n";

/// One chunk, and the earlier text that is shown before it. All places are bytes of the document's text.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Excerpt {
    /// Lines from before the overlap, in order, which the chunk may stand under.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) headings: Vec<Range<usize>>,
    /// Where the overlap with the chunk before begins. It ends at `start`.
    pub(crate) overlap: usize,
    pub(crate) start: usize,
    pub(crate) end: usize,
}

impl Excerpt {
    /// Puts `headings` in order, joins those that touch, and leaves out what the overlap has of them.
    pub(super) fn new(text: &str, mut headings: Vec<Range<usize>>, mut overlap: usize, chunk: Range<usize>) -> Self {
        let touches = |end: usize, start: usize| end >= start || text[end..start].trim().is_empty();
        headings.sort_by_key(|heading| heading.start);
        let mut joined: Vec<Range<usize>> = Vec::new();
        for heading in headings {
            match joined.last_mut() {
                Some(last) if touches(last.end, heading.start) => last.end = last.end.max(heading.end),
                _ => joined.push(heading),
            }
        }
        while let Some(last) = joined.pop_if(|last| touches(last.end, overlap)) {
            overlap = overlap.min(last.start);
        }
        Self { headings: joined, overlap, start: chunk.start, end: chunk.end }
    }

    /// The headings and the overlap, as the model reads them.
    pub(crate) fn context(&self, text: &str) -> String {
        self.up_to(text, self.start)
    }

    /// The context and then the chunk.
    pub(crate) fn shown(&self, text: &str) -> String {
        self.up_to(text, self.end)
    }

    fn up_to(&self, text: &str, end: usize) -> String {
        let mut shown = String::new();
        for heading in &self.headings {
            shown.push_str(text[heading.clone()].trim_end());
            shown.push('\n');
            shown.push_str(GAP_MARK);
        }
        shown + &text[self.overlap..end]
    }

    /// The headings, and then the overlap and the chunk as one piece.
    pub(super) fn pieces(&self) -> impl Iterator<Item = Range<usize>> {
        self.headings.iter().cloned().chain(std::iter::once(self.overlap..self.end))
    }

    /// The chunk's own scans. The context never has any.
    pub(crate) fn scans<'a>(&self, document: &'a ParsedDocument<'_>) -> &'a [Scan] {
        document.scans_in(self.start..self.end)
    }
}
