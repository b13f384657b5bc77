//! Dead letters as people look at them: grouped by cause, or one at a time.

use std::collections::BTreeMap;

use fieldmill_core::{BatchName, ErrorTag, ExactJson, JobResult, RejectedReply};
use schemars::JsonSchema;
use serde::Serialize;

use crate::error::Result;
use crate::{DeadLetter, Fleet, LetterFilter};

/// Past this many causes, further letters are grouped by their tag alone.
const MAX_CAUSES: usize = 200;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cause {
    pub batch: BatchName,
    pub tag: ErrorTag,
    pub count: u64,
    pub example_id: String,
    pub message: String,
}

#[derive(Serialize, JsonSchema)]
pub struct OpenedLetter {
    #[serde(flatten)]
    result: JobResult,
    replies: Vec<RejectedReply>,
    #[serde(skip_serializing_if = "Option::is_none")]
    job: Option<ExactJson>,
    /// It stands in place of `job` if the bytes are not JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    raw: Option<String>,
}

impl From<DeadLetter> for OpenedLetter {
    fn from(DeadLetter { result, replies, body, .. }: DeadLetter) -> Self {
        let text = String::from_utf8_lossy(&body);
        let job = ExactJson::parse(&text).ok();
        Self { result, replies, raw: job.is_none().then(|| text.into_owned()), job }
    }
}

impl Fleet {
    /// Groups the dead letters by cause, with the commonest cause first.
    pub async fn causes(&self, filter: &LetterFilter) -> Result<Vec<Cause>> {
        let mut causes: BTreeMap<(BatchName, ErrorTag, String), Cause> = BTreeMap::new();
        let count = |DeadLetter { result: JobResult { id, batch, error, .. }, .. }| {
            if let Some(failure) = error {
                let mut key = (batch.clone(), failure.tag, gist(&failure.message));
                if causes.len() >= MAX_CAUSES && !causes.contains_key(&key) {
                    key.2.clear();
                }
                causes
                    .entry(key)
                    .or_insert(Cause { batch, tag: failure.tag, count: 0, example_id: id, message: failure.message })
                    .count += 1;
            }
            Ok(())
        };
        self.dead_letters(filter, count).await?;
        let mut causes: Vec<Cause> = causes.into_values().collect();
        causes.sort_by_key(|cause| std::cmp::Reverse(cause.count));
        Ok(causes)
    }
}

/// The message without what differs from job to job: quoted values and numbers.
fn gist(message: &str) -> String {
    message.split('"').step_by(2).flat_map(str::chars).filter(|c| !c.is_ascii_digit()).take(160).collect()
}
