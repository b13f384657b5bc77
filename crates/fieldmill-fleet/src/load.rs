//! How much work the fleet can really do, for autoscalers and dashboards.

use std::time::Duration;

use opentelemetry::KeyValue;
use schemars::JsonSchema;
use serde::Serialize;

use crate::broker::Queue;
use crate::error::Result;
use crate::{BatchState, BatchStatus, Fleet};

/// Only the largest batches get series of their own.
const LABELLED_BATCHES: usize = 50;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Load {
    pub workers: u64,
    pub calls_in_flight: u64,
    /// Jobs that more workers would finish sooner, those in flight included.
    pub runnable: u64,
    /// Jobs that a model's limits hold back.
    pub limited: u64,
    /// Jobs of batches that wait for a provider's batch.
    pub deferred: u64,
    pub paused: u64,
    pub desired_workers: u64,
}

impl Load {
    fn with_desired_workers(self, concurrency: u64) -> Self {
        // At a model's limit, only enough workers to hold its calls are needed, with room for slower replies.
        let at_limit =
            if self.limited > 0 { (self.calls_in_flight * 5 / 4).div_ceil(concurrency).min(self.workers) } else { 0 };
        let at_least = u64::from(self.limited + self.deferred > 0);
        Self { desired_workers: (self.runnable.div_ceil(concurrency) + at_limit).max(at_least), ..self }
    }
}

impl Fleet {
    /// Measures the fleet's load. `concurrency` is that of each worker.
    pub async fn load(&self, concurrency: u16) -> Result<Load> {
        self.load_of(&self.statuses().await?, concurrency).await
    }

    async fn load_of(&self, statuses: &[BatchStatus], concurrency: u16) -> Result<Load> {
        let (workers, calls_in_flight, limited, waiting) = self.store.load().await?;
        let intake = self.broker.depth(Queue::Intake).await?.unwrap_or_default().0;
        let mut load = Load { workers, calls_in_flight, runnable: intake.into(), ..Load::default() };
        for status in statuses {
            let is_among = |names: &[String]| names.iter().any(|name| name == status.batch.as_str());
            // A daily budget's pause is lifted by a worker.
            let is_due = matches!(status.control.mode, crate::control::BatchMode::Paused { until: Some(until), .. } if until <= jiff::Timestamp::now());
            *match status.state {
                BatchState::Paused if !is_due && status.provider_batches == 0 => &mut load.paused,
                _ if status.provider_batches > 0 && (is_among(&waiting) || status.state == BatchState::Paused) => {
                    &mut load.deferred
                }
                _ if is_among(&limited) && workers > 0 => &mut load.limited,
                _ => &mut load.runnable,
            } += status.pending.max(status.untracked.is_some().into());
        }
        Ok(load.with_desired_workers(concurrency.into()))
    }

    /// Keeps the gauges of the whole fleet up to date. Every process reports the same values.
    pub async fn report_gauges(self, concurrency: u16, spacing: Duration) {
        let latest = std::sync::Arc::new(std::sync::Mutex::new(Vec::<(&str, Option<KeyValue>, f64)>::new()));
        let meter = opentelemetry::global::meter("fieldmill");
        for (name, about) in [
            ("fieldmill.backlog", "Jobs without a result, by what they wait for"),
            ("fieldmill.workers", "Live workers, and how many the work needs"),
            ("fieldmill.calls_in_flight", "Calls in flight"),
            ("fieldmill.batch.pending", "A batch's jobs without a result"),
            ("fieldmill.batch.dead_letters", "A batch's failed jobs that have not been replayed"),
            ("fieldmill.batch.cost.usd", "A batch's ledger"),
            ("fieldmill.batch.budget_left.usd", "What a batch may still spend"),
        ] {
            let latest = latest.clone();
            let observe = move |gauge: &dyn opentelemetry::metrics::AsyncInstrument<f64>| {
                for (_, label, value) in fieldmill_core::lock(&latest).iter().filter(|(of, ..)| *of == name) {
                    gauge.observe(*value, label.as_slice());
                }
            };
            meter.f64_observable_gauge(name).with_description(about).with_callback(observe).build();
        }
        loop {
            // A value that is out of date would hide the outage.
            let readings = tokio::time::timeout(spacing.max(Duration::from_secs(10)), self.readings(concurrency)).await;
            *fieldmill_core::lock(&latest) = readings.ok().and_then(Result::ok).unwrap_or_default();
            tokio::time::sleep(spacing).await;
        }
    }

    async fn readings(&self, concurrency: u16) -> Result<Vec<(&'static str, Option<KeyValue>, f64)>> {
        let mut statuses = self.statuses().await?;
        let load = self.load_of(&statuses, concurrency).await?;
        let state =
            |name, state: &'static str, count: u64| (name, Some(KeyValue::new("fieldmill.state", state)), count as f64);
        let backlog = [
            ("runnable", load.runnable),
            ("limited", load.limited),
            ("deferred", load.deferred),
            ("paused", load.paused),
        ];
        let mut readings = Vec::from(backlog.map(|(name, count)| state("fieldmill.backlog", name, count)));
        readings.extend(
            [("live", load.workers), ("desired", load.desired_workers)]
                .map(|(name, count)| state("fieldmill.workers", name, count)),
        );
        readings.push(("fieldmill.calls_in_flight", None, load.calls_in_flight as f64));

        statuses.sort_by_key(|status| std::cmp::Reverse((status.pending > 0, status.usage.exposure())));
        let (own, others) = statuses.split_at(statuses.len().min(LABELLED_BATCHES));
        let groups = own.iter().map(|status| (status.batch.to_string(), std::slice::from_ref(status)));
        for (batch, group) in groups.chain((!others.is_empty()).then(|| ("(other)".into(), others))) {
            let sum = |value: fn(&BatchStatus) -> f64| Some(group.iter().map(value).sum());
            let left = |status: &BatchStatus| {
                let caps = [
                    (status.options.budget, status.usage.exposure()),
                    (status.options.daily_budget, status.spent_today_usd),
                ];
                caps.into_iter().filter_map(|(cap, spent)| Some(f64::from(cap?) - f64::from(spent))).reduce(f64::min)
            };
            let values = [
                ("fieldmill.batch.pending", sum(|status| status.pending as f64)),
                ("fieldmill.batch.dead_letters", sum(|status| status.tally.failed as f64)),
                ("fieldmill.batch.cost.usd", sum(|status| status.usage.cost_usd.unwrap_or_default().into())),
                ("fieldmill.batch.budget_left.usd", if let [status] = group { left(status) } else { None }),
            ];
            readings.extend(values.into_iter().filter_map(|(name, value)| {
                Some((name, Some(KeyValue::new("fieldmill.batch", batch.clone())), value?))
            }));
        }
        Ok(readings)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn workers_are_wanted_only_for_work_that_can_be_done() {
        let desired = |load: Load| load.with_desired_workers(100).desired_workers;
        assert_eq!(desired(Load { paused: 1_000_000, workers: 3, ..Load::default() }), 0);
        assert_eq!(desired(Load { runnable: 250, ..Load::default() }), 3);
        assert_eq!(desired(Load { deferred: 1_000_000, ..Load::default() }), 1);
        assert_eq!(desired(Load { limited: 1_000_000, workers: 4, calls_in_flight: 400, ..Load::default() }), 4);
        assert_eq!(desired(Load { limited: 1_000_000, workers: 9, calls_in_flight: 90, ..Load::default() }), 2);
    }
}
