//! The calls that go to a provider as one batch. Any worker can take one over, using what Redis holds.

use std::time::Duration;

use fieldmill_core::{CacheRetention, Digest, Usage};
use fieldmill_engine::{Deferred, Reservation};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::jobs::step;
use super::{Lease, Store, ledger, script, verdicts};
use crate::control::BatchId;
use crate::error::{FleetError, Result, to_json};
use crate::message::{FORMAT, seal, unseal};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ProviderBatch {
    /// The id also tags the batch at the provider, and is the prefix of each request's id.
    pub id: String,
    /// The name by which extractors refer to the model.
    pub model: String,
    pub cache: CacheRetention,
    pub sent_at: Timestamp,
    /// The provider's own id, or `None` until the provider is known to have accepted the batch.
    pub provider_id: Option<String>,
    pub is_cancelled: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredAnswer {
    format: u32,
    pub answer: Deferred,
}

verdicts! {
    Handover {
        "taken" => Taken,
        "refused" => Refused,
    }
}

impl Store {
    /// Stores a new provider batch, which nobody else looks at for `delay`.
    pub async fn open_provider_batch(
        &self,
        batch: &BatchId,
        provider_batch: &ProviderBatch,
        delay: Duration,
    ) -> Result<()> {
        self.write_provider_batch(batch, &provider_batch.id, seal(provider_batch), delay, true).await
    }

    pub async fn update_provider_batch(
        &self,
        batch: &BatchId,
        provider_batch: &ProviderBatch,
        delay: Duration,
    ) -> Result<()> {
        self.write_provider_batch(batch, &provider_batch.id, seal(provider_batch), delay, false).await
    }

    pub async fn close_provider_batch(&self, batch: &BatchId, provider_batch: &ProviderBatch) -> Result<()> {
        self.write_provider_batch(batch, &provider_batch.id, String::new(), Duration::ZERO, false).await
    }

    async fn write_provider_batch(
        &self,
        batch: &BatchId,
        id: &str,
        json: String,
        delay: Duration,
        is_new: bool,
    ) -> Result<()> {
        let mut write = step("order");
        write.arg(id).arg(json).arg(delay.as_millis() as u64).arg(u8::from(is_new));
        self.step(batch.into(), write).await
    }

    /// Adds a job's call to the provider batch. Returns false if the batch has stopped, or the job is no longer this
    /// worker's.
    pub async fn defer(
        &self,
        lease: &Lease<'_>,
        reservation: Reservation,
        provider_batch: &ProviderBatch,
    ) -> Result<bool> {
        let mut defer = lease.step("defer");
        defer.arg(lease.worker).arg(reservation.id).arg(reservation.bound.nanos).arg(&provider_batch.id);
        Ok(self.step::<Handover>(lease.batch.into(), defer).await? == Handover::Taken)
    }

    pub async fn answer(
        &self,
        batch: &BatchId,
        job: Digest,
        provider_batch: &ProviderBatch,
        answer: &Deferred,
        model: &str,
    ) -> Result<()> {
        let spent = if let Deferred::Replied { usage, .. } = answer { *usage } else { Usage::default() };
        let mut settle = step("answer");
        settle
            .arg(&job.as_bytes()[..])
            .arg(&provider_batch.id)
            .arg(to_json(&StoredAnswer { format: FORMAT, answer: answer.clone() }))
            .arg(if matches!(answer, Deferred::Lost) { ledger::today() } else { String::new() });
        ledger::add_changes(&mut settle, &spent, model);
        self.step(batch.into(), settle).await
    }

    /// Takes a provider batch that is due, with its jobs' keys. The caller holds it for `time`.
    pub async fn take_due_provider_batch(
        &self,
        time: Duration,
    ) -> Result<Option<(BatchId, ProviderBatch, Vec<Digest>)>> {
        let due: Option<(String, u64, Vec<u8>, Vec<u8>)> =
            self.run(self.script(script!("due_order")).arg(time.as_millis() as u64), None).await?;
        let Some((name, generation, json, keys)) = due else { return Ok(None) };
        let name = name.parse().map_err(|_| FleetError::Redis(format!("{name:?} is no batch")))?;
        let keys = keys.as_chunks().0.iter().map(|key| Digest::from(*key)).collect();
        Ok(Some((BatchId { name, generation }, unseal("a provider batch", &json)?, keys)))
    }
}
