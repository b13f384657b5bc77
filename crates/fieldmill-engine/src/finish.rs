//! Turning a final checkpoint into the job's result, for jobs that run in this process.

use std::time::Duration;

use fieldmill_core::{Checkpoint, Digest, Job, JobResult};
use jiff::Timestamp;

use crate::{EventSink, JobTrace, Prepared};

/// What becomes of an output for which `output_mode` asks for a handle.
#[derive(Clone, Copy)]
pub(crate) enum Handles {
    /// It stays in the result all the same, as a table needs.
    Never,
    /// It goes to this machine's disk, for this long or for good.
    Kept(Option<Duration>),
}

impl Prepared {
    /// Sends the closing events, and notes the result in the metrics and the trace. `None` without an outcome.
    pub(crate) async fn finish(
        &self,
        job: &Job,
        digest: Digest,
        checkpoint: &Checkpoint,
        events: &impl EventSink,
        trace: &JobTrace,
        handles: Handles,
    ) -> Option<JobResult> {
        let mut result = JobResult::new(&job.subject, digest, Some(self.extractor().reference()), 1, checkpoint)?;
        if let Handles::Kept(ttl) = handles {
            self.set_aside(job, &mut result, ttl).await;
        }
        trace.finish(&result);
        for event in checkpoint.closing_events() {
            events.emit(event);
        }
        Some(result)
    }

    /// An output that cannot be stored stays in the result.
    async fn set_aside(&self, job: &Job, result: &mut JobResult, ttl: Option<Duration>) {
        let expires_at = ttl.and_then(|ttl| Timestamp::now().checked_add(ttl).ok());
        let Some(json) = result.add_handle(&self.extractor().page_options(job), expires_at) else { return };
        let Some(handle) = &result.handle else { return };
        if self.0.engine.0.handles.put(&handle.output_handle, json, ttl).await {
            result.drop_payload();
        } else {
            result.handle = None;
        }
    }
}
