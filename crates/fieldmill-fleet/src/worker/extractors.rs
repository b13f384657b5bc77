//! Extractors compiled once for each version, however many jobs use them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use fieldmill_core::{Extractor, ExtractorChoice, Submission, lock};
use fieldmill_engine::Prepared;
use tokio::sync::OnceCell;

use super::Context;
use crate::error::{FleetError, Result};
use crate::message::Task;

/// Messages can bring any number of inline extractors. When the cache is full it starts again.
pub(super) const MAX_CACHED: usize = 512;

/// `Err` says why this worker cannot run the extractor, such as a missing key.
type Readiness = std::result::Result<Prepared, String>;

#[derive(Default)]
pub(super) struct Extractors(Mutex<HashMap<String, Arc<OnceCell<Readiness>>>>);

impl Extractors {
    pub async fn prepare(&self, context: &Context, task: &Task, submission: &Submission) -> Result<Readiness> {
        let reference = task.extractor().ok_or_else(|| FleetError::Refused("the job has no extractor".into()))?;
        let cell = {
            let mut cells = lock(&self.0);
            if let Some(ready) = cells.get(&reference.version).and_then(|cell| cell.get()) {
                return Ok(ready.clone());
            }
            if cells.len() >= MAX_CACHED {
                cells.clear();
            }
            cells.entry(reference.version.clone()).or_default().clone()
        };
        let compile = || async {
            let extractor = match (task, &submission.extractor) {
                (Task::Inline(_), Some(ExtractorChoice::Inline(definition))) => {
                    Extractor::from_value(definition.clone(), None)?
                }
                _ => context.fleet.stored_extractor(reference).await?,
            };
            Ok(context.engine.prepare(extractor).map_err(|error| format!("a worker cannot run {reference}: {error}")))
        };
        Box::pin(cell.get_or_try_init(compile)).await.cloned()
    }
}
