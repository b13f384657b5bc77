//! Taking in a job's document, which may have changed since an earlier reading.

use jiff::Timestamp;

use super::Run;
use crate::checkpoint::Outcome;
use crate::{Details, Document, ErrorTag, Failure, Findings, Material, Reading, excerpt};

/// A page that is different at each reading would be started for ever.
const MAX_REREADS: u32 = 2;

/// How a document that was fetched again differs from what the model was last asked about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Change {
    None,
    /// An answer still holds for the document as it was.
    SinceOrdered,
    /// An answer for one of its old parts fits none of the new ones.
    BetweenParts,
}

impl<'a> Run<'a> {
    /// Takes the job's document, once it has been read. That alone may end the job.
    pub fn handle_reading(&mut self, reading: &'a Reading<'a>, now: Timestamp) {
        match reading {
            _ if self.state.is_final() => {}
            Reading::Passages(chunk) => {
                let details = Details { chunk: Some(chunk.clone()), ..Details::default() };
                self.state.outcome = Some(Outcome { details, ..Outcome::at(now) });
            }
            Reading::Found(found) => {
                let concluded = match found.sources.is_empty() {
                    true => {
                        Err("none of the schema's fields is on it; it may be a block page, or built by scripts".into())
                    }
                    false => self.conclude_found(found, now),
                };
                if let Err(reason) = concluded {
                    let shown = excerpt(&found.output.to_string(), 1500).into_owned();
                    let message = format!("the page gives no valid record: {reason}\nFound: {shown}");
                    self.fail(Failure::new(ErrorTag::OutputValidationError, message), now);
                }
            }
            Reading::ForModel(material) => self.handle_material(material, now),
        }
    }

    fn handle_material(&mut self, material: &'a Material<'a>, now: Timestamp) {
        self.material = material;
        self.state.unreachable_since = None;
        let is_complete =
            |declared: &&Findings| declared.missing_fields(self.extractor).is_none_or(|missing| missing.is_empty());
        if let Some(declared) = material.declared.as_ref().filter(is_complete)
            && self.conclude_found(declared, now).is_ok()
        {
            return;
        }
        // A model given nothing makes a record up.
        if material.text.trim().is_empty() {
            return self.fail(Failure::new(ErrorTag::InputValidationError, "the document is empty"), now);
        }
        if self.state.read.take_if(|read| *read != material.digest()).is_some() {
            self.state.parts.clear();
            self.state.start_part();
            self.state.rereads += 1;
            self.change = Change::BetweenParts;
            if self.state.rereads > MAX_REREADS {
                return self
                    .fail(Failure::new(ErrorTag::FetchError, "the document keeps changing while it is read"), now);
            }
        }
        self.advance(now);
        if self.state.ordered.take().is_some_and(|ordered| ordered != material.digest()) {
            self.change = if self.part.is_whole(material) { Change::SinceOrdered } else { Change::BetweenParts };
        }
    }

    /// Before a call goes into a provider's batch, notes which text it is about. True if the checkpoint has changed.
    pub fn note_deferral(&mut self) -> bool {
        if matches!(self.job.document, Document::Content(_) | Document::Input(_) | Document::File(_)) {
            return false;
        }
        let noted = if self.part.is_whole(self.material) { &mut self.state.ordered } else { &mut self.state.read };
        noted.replace(self.material.digest()).is_none()
    }

    /// Whether an answer to a call from before this reading is of no use.
    pub fn has_started_over(&self) -> bool {
        self.change == Change::BetweenParts
    }
}
