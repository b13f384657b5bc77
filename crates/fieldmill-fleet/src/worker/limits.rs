//! The models' limits, shared through Redis.

use std::sync::Arc;
use std::time::Duration;

use fieldmill_engine::{LimitRequest, SharedLimits};
use futures_util::future::BoxFuture;

use crate::Fleet;

pub(super) struct FleetLimits {
    pub fleet: Fleet,
    pub worker: Arc<str>,
}

impl SharedLimits for FleetLimits {
    fn take<'a>(&'a self, model: &'a str, ask: LimitRequest) -> BoxFuture<'a, Result<(), Duration>> {
        Box::pin(async move {
            let wait = self.fleet.retry(|| self.fleet.store.take(&self.worker, model, ask)).await;
            wait.unwrap_or(Some(Duration::from_secs(1))).map_or(Ok(()), Err)
        })
    }

    fn release(&self, model: &str, ticket: u64) {
        let fleet = self.fleet.clone();
        let worker = self.worker.clone();
        let model = model.to_owned();
        tokio::spawn(async move { fleet.retry(|| fleet.store.give_back(&worker, &model, ticket)).await });
    }

    fn cool_down(&self, model: &str, wait: Duration) {
        let fleet = self.fleet.clone();
        let model = model.to_owned();
        tokio::spawn(async move { fleet.store.cool_down(&model, wait).await });
    }
}
