//! Which chunks a long document has so far. Each is cut when it is about to be read, so a smaller size applies at once.

use std::collections::BTreeMap;

use super::headings::Headings;
use super::{Excerpt, cut};
use crate::ParsedDocument;

/// Headings may take this share of a chunk's size, and at least the room of a few lines.
const HEADINGS_SHARE: usize = 8;
const LEAST_HEADING_BYTES: usize = 400;

pub(super) struct Plan<'a> {
    document: &'a ParsedDocument<'a>,
    headings: Headings<'a>,
    /// Each chunk is kept under its start.
    chunks: BTreeMap<usize, Excerpt>,
    /// All the text before this byte is in some chunk.
    planned_to: usize,
}

impl<'a> Plan<'a> {
    /// Only items stand under headings, so a record without lists needs none.
    pub fn new(document: &'a ParsedDocument<'a>, has_lists: bool) -> Self {
        let headings = if has_lists { Headings::of(document) } else { Headings::default() };
        Self { document, headings, chunks: BTreeMap::new(), planned_to: 0 }
    }

    /// Takes in a chunk that was cut earlier, unless it is known already with a narrower context.
    pub fn restore(&mut self, chunk: &Excerpt) {
        self.chunks.entry(chunk.start).or_insert_with(|| chunk.clone());
    }

    /// Cuts a chunk of about `size` bytes from the first text that is in none.
    pub fn cut_next(&mut self, size: usize) -> Option<Excerpt> {
        while let Some(chunk) = self.chunks.get(&self.planned_to) {
            self.planned_to = chunk.end;
        }
        let text = &*self.document.text;
        let start = self.planned_to;
        if start == text.len() {
            return None;
        }
        let limit = self.chunks.range(start..).next().map_or(text.len(), |(next, _)| *next);
        let end = cut::chunk_end(self.document, start..limit, size);
        let overlap = cut::overlap_start(self.document, start, size);
        let headings = self.headings.before(overlap..start, (size / HEADINGS_SHARE).max(LEAST_HEADING_BYTES));
        let chunk = Excerpt::new(text, headings, overlap, start..end);
        self.chunks.insert(start, chunk.clone());
        Some(chunk)
    }

    /// Gives up a chunk that was too large, so that its text is cut again.
    pub fn remove(&mut self, chunk: &Excerpt) {
        self.chunks.remove(&chunk.start);
        self.planned_to = self.planned_to.min(chunk.start);
    }

    /// Notes that a heading states a value at the byte `at`, for the chunks that are still to be cut.
    pub fn learn_heading(&mut self, at: usize) {
        self.headings.learn(at);
    }

    pub fn starting_at(&self, start: usize) -> Option<&Excerpt> {
        self.chunks.get(&start)
    }
}
