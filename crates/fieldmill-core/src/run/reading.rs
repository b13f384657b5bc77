//! Taking in a job's document, which may have changed since an earlier reading.

use jiff::Timestamp;

use super::{CallId, Run};
use crate::checkpoint::Outcome;
use crate::chunk::{Chunks, Excerpt, cut};
use crate::{Details, Document, Draft, ErrorTag, Failure, ParsedDocument, Reading, excerpt};

/// A page that is different at each reading would be started for ever.
const MAX_REREADS: u32 = 2;

/// How a document that was fetched again differs from what the model was last asked about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Change {
    None,
    /// An answer still holds for the document as it was.
    SinceDeferred,
    /// An answer for one of its old chunks fits none of the new ones.
    BetweenChunks,
}

impl<'a> Run<'a> {
    /// Takes the job's document, once it has been read. That alone may end the job.
    pub fn handle_reading(&mut self, reading: &'a Reading<'a>, now: Timestamp) {
        match reading {
            _ if self.state.is_final() => {}
            Reading::Passages(chunk) => {
                let details = Details { chunk: Some(chunk.clone()), ..Details::default() };
                self.state.end(Outcome { details, ..Outcome::at(now) });
            }
            Reading::Found(found) => {
                let concluded = if found.sources.is_empty() {
                    Err("none of the schema's fields is on it; it may be a block page, or built by scripts".into())
                } else {
                    self.conclude_found(found, now)
                };
                if let Err(reason) = concluded {
                    let shown = excerpt(&found.output.to_string(), 1500).into_owned();
                    let message = format!("the page gives no valid record: {reason}\nFound: {shown}");
                    self.fail(Failure::new(ErrorTag::OutputValidationError, message), now);
                }
            }
            Reading::ForModel { parsed, draft } => self.handle_document(parsed, draft.as_ref(), now),
        }
    }

    fn handle_document(&mut self, parsed: &'a ParsedDocument<'a>, draft: Option<&'a Draft>, now: Timestamp) {
        self.parsed = parsed;
        self.draft = draft;
        self.state.unreachable_since = None;
        let is_complete =
            |draft: &&Draft| draft.missing_fields(self.extractor).is_none_or(|missing| missing.is_empty());
        if let Some(draft) = draft.filter(is_complete)
            && self.conclude_found(draft, now).is_ok()
        {
            return;
        }
        // A model given nothing makes a record up.
        if parsed.text.trim().is_empty() {
            return self.fail(Failure::new(ErrorTag::InputValidationError, "the document is empty"), now);
        }
        if self.state.read.is_some_and(|read| read != self.digest()) {
            self.state.read = None;
            self.state.forget_calls();
            self.state.rereads += 1;
            self.change = Change::BetweenChunks;
            if self.state.rereads > MAX_REREADS {
                return self
                    .fail(Failure::new(ErrorTag::FetchError, "the document keeps changing while it is read"), now);
            }
        }
        let length = parsed.text.len();
        let is_long = !self.state.answers.is_empty() || cut::chunk_end(parsed, 0..length, self.chunk_bytes()) < length;
        if is_long {
            self.place_unplaced_call();
            self.plan_chunks();
        }
        if self.state.ordered.take().is_some_and(|ordered| ordered != self.digest()) {
            self.change = if is_long { Change::BetweenChunks } else { Change::SinceDeferred };
        }
        self.merge_if_complete(now);
        // If a store has lost answers, the calls that came after all of them have nothing to be about yet.
        if self.merged.is_none() {
            self.state.close_call(&CallId::Disputes);
        }
        if self.chunks.as_ref().is_some_and(|chunks| !chunks.is_joined()) {
            self.state.close_call(&CallId::Repeats);
        }
    }

    /// Starts on the document's chunks, from what the checkpoint has of them.
    pub(super) fn plan_chunks(&mut self) {
        self.state.read = Some(self.digest());
        let open = self.state.calls.iter().map(|open| &open.id);
        self.chunks = Some(Box::new(Chunks::new(self.parsed, self.extractor, &self.state.answers, open)));
        self.merged = None;
    }

    /// A checkpoint of format 1 does not say what its open call is about. It is the chunk after the last answer.
    fn place_unplaced_call(&mut self) {
        let text = &*self.parsed.text;
        let size = self.chunk_bytes();
        let start = match self.state.answers.last().map(|answer| &answer.call) {
            Some(CallId::Chunk(excerpt)) => excerpt.end,
            _ => 0,
        };
        let Some(open) = self.state.call_mut(&CallId::Whole) else { return };
        if start < text.len() {
            let end = cut::chunk_end(self.parsed, start..text.len(), size);
            let overlap = cut::first_format_overlap_start(text, start, size);
            open.id = CallId::Chunk(Excerpt { headings: Vec::new(), overlap, start, end });
        } else {
            // It was about disputes, which may be others once the chunks are joined anew.
            self.state.close_call(&CallId::Whole);
            self.change = Change::BetweenChunks;
        }
    }

    /// Identifies all that the model may be given.
    pub(super) fn digest(&self) -> crate::Digest {
        self.parsed.digest(self.draft)
    }

    /// What the page declared, unless that was everything and it did not hold: then the model reads it all.
    pub(super) fn declared(&self) -> Option<&'a Draft> {
        self.draft.filter(|draft| draft.missing_fields(self.extractor).is_some_and(|missing| !missing.is_empty()))
    }

    /// Before a call goes into a provider's batch, notes what it is about. True if the checkpoint must be saved for that.
    pub fn note_deferral(&mut self) -> bool {
        if self.chunks.is_some() {
            return true;
        }
        let is_fetched = !matches!(self.job.document, Document::Content(_) | Document::Input(_) | Document::File(_));
        is_fetched && self.state.ordered.replace(self.digest()).is_none()
    }

    /// Whether an answer to a call from before this reading is of no use.
    pub fn has_started_over(&self) -> bool {
        self.change == Change::BetweenChunks
    }
}
