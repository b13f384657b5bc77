//! Where a batch stands.

use std::collections::BTreeMap;

use fieldmill_core::{BatchName, ExtractorRef, Tally, Usage, Usd};
use futures_util::future::try_join_all;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use crate::control::{BatchMode, Control};
use crate::error::{FleetError, Result};
use crate::message::unseal;
use crate::store::{MODEL_COST, MODEL_RECORDS, RawStatus, read_ledger, read_spent_today};
use crate::{BatchOptions, Fleet, JobHold};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum BatchState {
    Running,
    Paused,
    Cancelled,
    Done,
}

impl BatchState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Paused => "paused",
            Self::Cancelled => "cancelled",
            Self::Done => "done",
        }
    }
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BatchStatus {
    pub batch: BatchName,
    pub state: BatchState,
    /// Why it is paused.
    pub reason: Option<String>,
    pub submitted: u64,
    pub finished: u64,
    pub pending: u64,
    #[serde(flatten)]
    pub tally: Tally,
    pub usage: Usage,
    pub spent_today_usd: Usd,
    /// Each model's share, under the model's own name.
    pub by_model: BTreeMap<String, ModelShare>,
    /// The successes that came from the cache.
    pub cached: u64,
    /// The providers' batches that have not ended.
    pub provider_batches: u64,
    /// Whether a `submit` is still reading its input.
    pub submitting: bool,
    /// Whether a `submit` broke off, so that running it again may add jobs.
    pub submit_interrupted: bool,
    pub paused_jobs: Vec<String>,
    pub extractor: Option<ExtractorRef>,
    pub models: Vec<String>,
    #[serde(flatten)]
    pub options: BatchOptions,
    #[schemars(with = "fieldmill_core::TimestampSchema")]
    pub created_at: Timestamp,
    #[serde(skip)]
    pub(crate) control: Control,
    /// Results published, each revision counted.
    #[serde(skip)]
    pub(crate) results: u64,
    #[serde(skip)]
    pub(crate) has_replays: bool,
    /// After Redis has lost data: about how many queued jobs it has not met again.
    #[serde(skip)]
    pub(crate) untracked: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ModelShare {
    /// The successes that it gave.
    pub records: u64,
    /// `null` when some price in the batch is unknown.
    pub cost_usd: Option<Usd>,
}

impl BatchStatus {
    fn from_raw((fields, open_submits, broken_submits): RawStatus) -> Result<Option<Self>> {
        let Some(control) = fields.get("control") else { return Ok(None) };
        let control: Control = unseal("a batch's settings", control.as_bytes())?;
        let number = |name: &str| fields.get(name).and_then(|text| text.parse::<u64>().ok());
        let count = |name: &str| number(name).unwrap_or(0);
        let tally = Tally {
            succeeded: count("succeeded"),
            defaulted: count("defaulted"),
            failed: count("failed"),
            cancelled: count("cancelled"),
            // A defaulted result always has a flag, and can be replayed, so it is not in the other count.
            flagged: count("flagged") + count("defaulted"),
        };
        let pending = count("pending") + count("untracked");
        let (state, reason) = match &control.mode {
            BatchMode::Paused { reason, .. } => (BatchState::Paused, Some(reason.clone())),
            BatchMode::Cancelled => (BatchState::Cancelled, None),
            BatchMode::Deleting | BatchMode::Deleted => {
                (BatchState::Cancelled, Some(FleetError::BeingDeleted(control.id.name.clone()).to_string()))
            }
            BatchMode::Running if pending > 0 || open_submits > 0 || number("untracked").is_some() => {
                (BatchState::Running, None)
            }
            BatchMode::Running => (BatchState::Done, None),
        };
        let usage = read_ledger(count);
        let models =
            fields.keys().filter_map(|field| field.strip_prefix(MODEL_COST).or(field.strip_prefix(MODEL_RECORDS)));
        let share = |model: &str| {
            let cost_usd = usage.cost_usd.map(|_| Usd { nanos: count(&format!("{MODEL_COST}{model}")) });
            (model.to_owned(), ModelShare { records: count(&format!("{MODEL_RECORDS}{model}")), cost_usd })
        };
        Ok(Some(Self {
            by_model: models.map(share).collect(),
            cached: count("cached"),
            provider_batches: count("orders"),
            batch: control.id.name.clone(),
            state,
            reason,
            submitted: tally.finished() + pending,
            finished: tally.finished(),
            pending,
            tally,
            usage,
            spent_today_usd: read_spent_today(count),
            submitting: open_submits > 0,
            submit_interrupted: broken_submits > 0,
            paused_jobs: control
                .holds
                .iter()
                .filter(|(_, hold)| **hold == JobHold::Paused)
                .map(|(id, _)| id.clone())
                .collect(),
            extractor: control.extractor.clone(),
            models: control.lanes.iter().filter(|model| !model.is_empty()).cloned().collect(),
            options: control.options,
            created_at: control.created_at,
            results: count("results"),
            has_replays: count("replayed") > 0,
            untracked: number("untracked"),
            control,
        }))
    }

    /// Whether every job has its result and no more are on their way, whatever the state.
    pub fn is_drained(&self) -> bool {
        self.pending == 0 && !self.submitting && self.untracked.is_none()
    }
}

impl Fleet {
    pub async fn status(&self, batch: &BatchName) -> Result<BatchStatus> {
        self.retry(|| self.find_status(batch)).await?.ok_or_else(|| FleetError::UnknownBatch(batch.clone()))
    }

    /// Returns the status of every batch, sorted by name.
    pub async fn statuses(&self) -> Result<Vec<BatchStatus>> {
        let all = || async {
            let names = self.store.batches().await?;
            try_join_all(names.keys().map(|name| self.find_status(name))).await
        };
        Ok(self.retry(all).await?.into_iter().flatten().collect())
    }

    pub(crate) async fn find_status(&self, batch: &BatchName) -> Result<Option<BatchStatus>> {
        BatchStatus::from_raw(self.store.raw_status(batch).await?)
    }
}
