//! Extracting one document while the caller waits.

use fieldmill_core::{Checkpoint, Digest, Extractor, Job, JobResult};
use fieldmill_engine::{Engine, Prepared};
use quick_cache::sync::Cache;
use serde_json::Value;

use crate::error::Result;

const MAX_PREPARED: usize = 256;

/// Callers send the same extractor again and again, and it is compiled once.
pub struct Extraction {
    pub engine: Engine,
    prepared: Cache<Digest, Prepared>,
}

impl Extraction {
    pub fn new(engine: Engine) -> Self {
        Self { engine, prepared: Cache::new(MAX_PREPARED) }
    }

    pub async fn run(&self, definition: Value, job: Job, traceparent: Option<&str>) -> Result<JobResult> {
        let key = Digest::of(&[definition.to_string().as_bytes()]);
        let prepare = || -> Result<Prepared> { Ok(self.engine.prepare(Extractor::from_value(definition, None)?)?) };
        let prepared = self.prepared.get_or_insert_with(&key, prepare)?;
        Ok(prepared.resume_in_trace(job, Checkpoint::default(), traceparent).result().await)
    }
}
