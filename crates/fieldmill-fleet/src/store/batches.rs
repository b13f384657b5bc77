//! Batches in Redis: their controls and their counts.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use fieldmill_core::policy::most_failures;
use fieldmill_core::{BatchName, Usd};

use super::{Scope, Store, script, verdicts};
use crate::control::{BatchId, BatchMode, Control};
use crate::error::Result;
use crate::message::{seal, unseal};

verdicts! {
    Written {
        "written" => Yes,
        /// Someone else changed the batch first.
        "changed" => Changed,
    }
}

/// A batch's hash, and how many of its submits are open and how many broke off.
pub(crate) type RawStatus = (HashMap<String, String>, u64, u64);

impl Store {
    /// Each batch, with the sequence of its control.
    pub async fn batches(&self) -> Result<BTreeMap<BatchName, u64>> {
        let listed: Vec<(String, u64)> = self.query(redis::cmd("HGETALL").arg(self.key("batches"))).await?;
        Ok(listed.into_iter().filter_map(|(name, sequence)| Some((name.parse().ok()?, sequence))).collect())
    }

    /// Whether nothing about the batch has been decided since `control`.
    pub async fn is_current(&self, control: &Control) -> Result<bool> {
        let sequence: Option<u64> =
            self.query(redis::cmd("HGET").arg(self.key("batches")).arg(control.id.name.as_str())).await?;
        Ok(sequence == Some(control.sequence))
    }

    pub async fn batch_count(&self) -> Result<u32> {
        self.query(redis::cmd("HLEN").arg(self.key("batches"))).await
    }

    /// The batches that have jobs pending.
    pub async fn active_batches(&self) -> Result<HashSet<BatchName>> {
        self.batch_set("active").await
    }

    /// The batches that have calls in provider batches, and no answers to process.
    pub async fn waiting_batches(&self) -> Result<HashSet<BatchName>> {
        self.batch_set("waiting").await
    }

    /// When the result behind `handle` was made, if it is this batch's.
    pub async fn handle_time(&self, batch: &BatchName, handle: &str) -> Result<Option<i64>> {
        self.query(redis::cmd("HGET").arg(self.key(&format!("batch:{batch}:handles"))).arg(handle)).await
    }

    async fn batch_set(&self, name: &str) -> Result<HashSet<BatchName>> {
        let names: Vec<String> = self.query(redis::cmd("SMEMBERS").arg(self.key(name))).await?;
        Ok(names.iter().filter_map(|name| name.parse().ok()).collect())
    }

    pub async fn control(&self, batch: &BatchName) -> Result<Option<Control>> {
        let json: Option<Vec<u8>> =
            self.query(redis::cmd("HGET").arg(self.key(&format!("batch:{batch}"))).arg("control")).await?;
        json.map(|json| unseal("a batch's settings", &json)).transpose()
    }

    /// Stores `control` if the stored one has the sequence `expected`, or there is none and none is expected.
    pub async fn write_control(&self, scope: Scope<'_>, control: &Control, expected: Option<u64>) -> Result<Written> {
        let text = |number: Option<u64>| number.map(|number| number.to_string()).unwrap_or_default();
        let cap = |cap: Option<Usd>| text(cap.map(|cap| cap.nanos));
        let mut script = self.script(script!("control"));
        script.arg(control.id.name.as_str()).arg(text(expected)).arg(u8::from(matches!(scope, Scope::Recovering(_))));
        script.arg(control.sequence);
        if control.mode != BatchMode::Deleted {
            // Scripts read these without parsing the control.
            script.arg(
                &[
                    ("control", seal(control)),
                    ("generation", control.id.generation.to_string()),
                    ("running", u8::from(control.mode == BatchMode::Running).to_string()),
                    ("budget", cap(control.options.budget)),
                    ("dailyBudget", cap(control.options.daily_budget)),
                    ("maxFailures", most_failures(control.options.max_failure_rate()).to_string()),
                ][..],
            );
        }
        self.run(&script, None).await
    }

    pub async fn raw_status(&self, batch: &BatchName) -> Result<RawStatus> {
        self.run(self.script(script!("status")).arg(batch.as_str()), None).await
    }

    /// Keeps a submit open for `time` longer, or closes it if `time` is `None`.
    pub async fn hold_submit(&self, batch: &BatchId, submit: u32, time: Option<Duration>) -> Result<()> {
        let mut script = self.batch_script(script!("batch", "submitting"), batch.into());
        self.run(script.arg(submit).arg(time.unwrap_or_default().as_millis() as u64), Some(batch)).await
    }

    /// Notes that the broker holds about `queued` jobs that Redis may not know. `None` means that Redis knows them all.
    pub async fn set_untracked(&self, scope: Scope<'_>, queued: Option<u64>) -> Result<()> {
        let mut script = self.batch_script(script!("batch", "untracked"), scope);
        self.run(script.arg(queued.map(|count| count.to_string()).unwrap_or_default()), Some(scope.batch())).await
    }
}
