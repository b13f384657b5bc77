//! Extractors compiled once for each version, however many jobs use them.

use fieldmill_core::{Extractor, ExtractorChoice, Submission};
use fieldmill_engine::Prepared;
use quick_cache::sync::Cache;

use super::Context;
use crate::error::{FleetError, Result};
use crate::message::Task;

/// Messages can bring any number of inline extractors.
pub(super) const MAX_CACHED: usize = 512;

/// A prepared extractor, or the reason why this worker cannot run it, such as a missing key.
type Readiness = std::result::Result<Prepared, String>;

pub(super) struct Extractors(Cache<String, Readiness>);

impl Default for Extractors {
    fn default() -> Self {
        Self(Cache::new(MAX_CACHED))
    }
}

impl Extractors {
    pub async fn prepare(&self, context: &Context, task: &Task, submission: &Submission) -> Result<Readiness> {
        let reference = task.extractor().ok_or_else(|| FleetError::Refused("the job has no extractor".into()))?;
        if let Some(ready) = self.0.get(&reference.version) {
            return Ok(ready);
        }
        let compile = async {
            let extractor = match (task, &submission.extractor) {
                (Task::Inline(_), Some(ExtractorChoice::Inline(definition))) => {
                    Extractor::from_value(definition.clone(), None)?
                }
                _ => context.fleet.stored_extractor(reference).await?,
            };
            Ok(context.engine.prepare(extractor).map_err(|error| format!("a worker cannot run {reference}: {error}")))
        };
        Box::pin(self.0.get_or_insert_async(&reference.version, compile)).await
    }
}
