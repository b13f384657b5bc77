//! The records of finished jobs: which are dead letters, which are superseded, and when they may go.

use fieldmill_core::Digest;
use jiff::Timestamp;

use super::{Store, script};
use crate::control::BatchId;
use crate::error::Result;
use crate::message::JobKey;

impl Store {
    /// Returns, for each job, whether this revision is its latest, has failed or defaulted, and has not been purged.
    pub async fn are_dead(&self, batch: &BatchId, jobs: &[JobKey]) -> Result<Vec<bool>> {
        self.judge(batch, jobs, |state, latest, own| matches!(state, b'D' | b'F') && latest == own).await
    }

    /// Returns, for each job, whether a later revision has finished.
    pub async fn are_superseded(&self, batch: &BatchId, jobs: &[JobKey]) -> Result<Vec<bool>> {
        self.judge(batch, jobs, |state, latest, own| latest > own + u32::from(state == b'Q')).await
    }

    /// `test` gets each job's state, its latest revision and the one that was asked about.
    async fn judge(&self, batch: &BatchId, jobs: &[JobKey], test: impl Fn(u8, u32, u32) -> bool) -> Result<Vec<bool>> {
        let keys: Vec<&[u8]> = jobs.iter().map(|job| &job.key.as_bytes()[..]).collect();
        let records: Vec<Option<Vec<u8>>> =
            self.query(redis::cmd("HMGET").arg(self.batch_key(batch, ":jobs")).arg(keys)).await?;
        let judge = |(record, job): (&Option<Vec<u8>>, &JobKey)| match record.as_deref() {
            Some([state, high, low, ..]) => test(*state, u16::from_be_bytes([*high, *low]).into(), job.revision),
            _ => false,
        };
        Ok(records.iter().zip(jobs).map(judge).collect())
    }

    pub async fn mark_purged(&self, batch: &BatchId, keys: &[Digest]) -> Result<()> {
        let mut script = self.batch_script(script!("batch", "purge"), batch.into());
        for key in keys.iter() {
            script.arg(&key.as_bytes()[..]);
        }
        self.run(&script, Some(batch)).await
    }

    /// Frees the records of jobs that finished before `cutoff`, a page at a time.
    pub async fn forget_before(&self, batch: &BatchId, cutoff: Timestamp) -> Result<()> {
        let mut cursor = 0u64;
        loop {
            let mut script = self.batch_script(script!("batch", "forget"), batch.into());
            cursor = self.run(script.arg(cursor).arg(cutoff.as_second()), Some(batch)).await?;
            if cursor == 0 {
                return Ok(());
            }
        }
    }
}
