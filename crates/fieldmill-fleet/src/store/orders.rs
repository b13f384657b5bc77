//! Orders: the calls that go to a provider as one batch. Any worker can take one over from what Redis holds of it.

use std::time::Duration;

use fieldmill_core::{CacheRetention, Digest, Usage, Usd};
use fieldmill_engine::Deferred;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::jobs::step;
use super::{Lease, Store, ledger, script};
use crate::control::BatchId;
use crate::error::{FleetError, Result, to_json};
use crate::message::{FORMAT, seal, unseal};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Order {
    /// It also tags the provider's batch, and starts the id of each request.
    pub id: String,
    /// As extractors call it.
    pub model: String,
    pub cache: CacheRetention,
    pub sent_at: Timestamp,
    /// `None` until the provider has been seen to take it.
    pub provider_id: Option<String>,
    pub is_cancelled: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredAnswer {
    format: u32,
    pub answer: Deferred,
}

impl Store {
    /// Stores a new order, which nobody else looks at for `delay`.
    pub async fn open_order(&self, batch: &BatchId, order: &Order, delay: Duration) -> Result<()> {
        self.write_order(batch, &order.id, seal(order), delay, true).await
    }

    pub async fn update_order(&self, batch: &BatchId, order: &Order, delay: Duration) -> Result<()> {
        self.write_order(batch, &order.id, seal(order), delay, false).await
    }

    pub async fn close_order(&self, batch: &BatchId, order: &Order) -> Result<()> {
        self.write_order(batch, &order.id, String::new(), Duration::ZERO, false).await
    }

    async fn write_order(&self, batch: &BatchId, id: &str, json: String, delay: Duration, is_new: bool) -> Result<()> {
        let mut write = step("order");
        write.arg(id).arg(json).arg(delay.as_millis() as u64).arg(u8::from(is_new));
        self.step(batch.into(), write).await
    }

    /// False if the batch has stopped, or the job is no longer this worker's.
    pub async fn defer(&self, lease: &Lease<'_>, (call, bound): (u64, Usd), order: &Order) -> Result<bool> {
        let mut defer = lease.step("defer");
        defer.arg(lease.worker).arg(call).arg(bound.nanos).arg(&order.id);
        Ok(self.step::<String>(lease.batch.into(), defer).await? == "taken")
    }

    pub async fn answer(
        &self,
        batch: &BatchId,
        job: Digest,
        order: &Order,
        answer: &Deferred,
        model: &str,
    ) -> Result<()> {
        let spent = if let Deferred::Replied { usage, .. } = answer { *usage } else { Usage::default() };
        let mut settle = step("answer");
        settle
            .arg(&job.as_bytes()[..])
            .arg(&order.id)
            .arg(to_json(&StoredAnswer { format: FORMAT, answer: answer.clone() }))
            .arg(if matches!(answer, Deferred::Lost) { ledger::today() } else { String::new() });
        ledger::add_changes(&mut settle, &spent, model);
        self.step(batch.into(), settle).await
    }

    /// An order that is due, with its jobs' keys. It is the caller's for `time`.
    pub async fn take_due_order(&self, time: Duration) -> Result<Option<(BatchId, Order, Vec<Digest>)>> {
        let due: Option<(String, u64, Vec<u8>, Vec<u8>)> =
            self.run(self.script(script!("due_order")).arg(time.as_millis() as u64), None).await?;
        let Some((name, generation, json, keys)) = due else { return Ok(None) };
        let name = name.parse().map_err(|_| FleetError::Redis(format!("{name:?} is no batch")))?;
        let keys = keys.as_chunks().0.iter().map(|key| Digest::from(*key)).collect();
        Ok(Some((BatchId { name, generation }, unseal("an order", &json)?, keys)))
    }
}
