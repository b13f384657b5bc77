//! What identifies a job's work in a cache, and what of its outcome goes there.

use jiff::Timestamp;

use super::Run;
use super::reading::Change;
use crate::checkpoint::Outcome;
use crate::{Checkpoint, Digest};

impl Run<'_> {
    /// Identifies the work, given what identifies the models. It covers everything that shapes the answer.
    pub fn cache_key(&self, models: &str) -> Digest {
        let mut definition = self.extractor.definition().clone();
        (definition.id, definition.description, definition.cache) = (None, None, None);
        (definition.tier, definition.quota) = Default::default();
        // Reading has applied these, and the material shows what came of them.
        definition.page = crate::PageOptions { multiple: definition.page.multiple, ..Default::default() };
        let metadata = self.job.subject.metadata.as_ref().filter(|_| self.extractor.rules_read_job());
        Digest::of(&[
            definition.to_value().to_string().as_bytes(),
            models.as_bytes(),
            self.instructions.as_bytes(),
            self.material.digest().as_bytes(),
            metadata.map_or("", |metadata| metadata.text()).as_bytes(),
        ])
    }

    /// Ends the job with what [`for_cache`](Self::for_cache) gave for the same work.
    pub fn handle_cache_hit(&mut self, cached: Checkpoint, now: Timestamp) {
        self.state.model = cached.model;
        self.state.outcome = cached.outcome.map(|outcome| Outcome { finished_at: now, ..outcome });
    }

    /// What a later job with the same work may take over: only a real success, and none of its spend.
    pub fn for_cache(&self) -> Option<Checkpoint> {
        let outcome = self.state.outcome.clone().filter(|outcome| outcome.error.is_none());
        let mut outcome = outcome.filter(|_| self.change != Change::SinceOrdered)?;
        outcome.details.cached = true;
        let mut cached = Checkpoint::default();
        (cached.model, cached.outcome) = (self.state.model.clone(), Some(outcome));
        Some(cached)
    }
}
