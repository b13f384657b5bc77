//! What identifies a job's work in a cache, and what of its outcome goes there.

use jiff::Timestamp;

use super::Run;
use super::reading::Change;
use crate::checkpoint::Outcome;
use crate::{Checkpoint, Digest, Extractor};

/// How far a job is with looking in the cache.
#[derive(Clone, Copy)]
pub(super) enum CacheStep {
    Due,
    Asked,
    Passed,
}

impl CacheStep {
    pub fn first_for(extractor: &Extractor) -> Self {
        if extractor.definition().cache_time().is_some() { Self::Due } else { Self::Passed }
    }
}

impl Run<'_> {
    /// Identifies the work, given what identifies the models. It covers everything that shapes the answer.
    pub fn cache_key(&self, models: &str) -> Digest {
        let mut definition = self.extractor.definition().clone();
        definition.id = None;
        definition.description = None;
        definition.cache = None;
        definition.tier = Default::default();
        definition.quota = Default::default();
        // Reading has applied these, and the document's text shows what came of them.
        definition.page = crate::PageOptions { multiple: definition.page.multiple, ..Default::default() };
        let metadata = self.job.subject.metadata.as_ref().filter(|_| self.extractor.rules_read_job());
        Digest::of(&[
            definition.to_value().to_string().as_bytes(),
            models.as_bytes(),
            self.instructions.as_bytes(),
            self.digest().as_bytes(),
            metadata.map_or("", |metadata| metadata.text()).as_bytes(),
        ])
    }

    pub(super) fn take_from_cache(&mut self, cached: Checkpoint, now: Timestamp) {
        self.cache = CacheStep::Passed;
        if let Some(outcome) = cached.outcome {
            self.state.model = cached.model;
            self.state.end(Outcome { finished_at: now, ..outcome });
        }
    }

    /// What a later job with the same work may take over: only a real success, and none of its spend.
    pub fn for_cache(&self) -> Option<Checkpoint> {
        let outcome = self.state.outcome.clone().filter(|outcome| outcome.error.is_none());
        let mut outcome = outcome.filter(|_| self.change != Change::SinceDeferred)?;
        outcome.details.cached = true;
        let mut cached = Checkpoint::default();
        cached.model = self.state.model.clone();
        cached.outcome = Some(outcome);
        Some(cached)
    }
}
