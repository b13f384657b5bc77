//! Extracting one document while the caller waits.

use std::collections::HashMap;
use std::sync::Mutex;

use fieldmill_core::{Checkpoint, Digest, Extractor, Job, JobResult, lock};
use fieldmill_engine::{Engine, Prepared};
use serde_json::Value;

use crate::error::Result;

const MAX_PREPARED: usize = 256;

/// Callers send the same extractor again and again, and it is compiled once.
pub struct Extraction {
    pub engine: Engine,
    prepared: Mutex<HashMap<Digest, Prepared>>,
}

impl Extraction {
    pub fn new(engine: Engine) -> Self {
        Self { engine, prepared: Mutex::default() }
    }

    pub async fn run(&self, definition: Value, job: Job, traceparent: Option<&str>) -> Result<JobResult> {
        let key = Digest::of(&[definition.to_string().as_bytes()]);
        let known = lock(&self.prepared).get(&key).cloned();
        let prepared = match known {
            Some(prepared) => prepared,
            None => {
                let prepared = self.engine.prepare(Extractor::from_value(definition, None)?)?;
                let mut all = lock(&self.prepared);
                if all.len() >= MAX_PREPARED {
                    all.clear();
                }
                all.entry(key).or_insert(prepared).clone()
            }
        };
        Ok(prepared.resume_in_trace(job, Checkpoint::default(), traceparent).result().await)
    }
}
