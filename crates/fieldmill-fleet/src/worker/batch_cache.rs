//! The worker's view of every batch, kept fresh by the heartbeat that also renews its leases.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use fieldmill_core::{BatchName, lock};
use futures_util::future::try_join_all;
use tokio::sync::{Notify, watch};

use super::Context;
use crate::control::{BatchMode, Control};
use crate::error::{FleetError, Result};

const HEARTBEAT: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct BatchCache {
    batches: Mutex<HashMap<BatchName, Batch>>,
    /// This is notified after each heartbeat.
    pub updated: Notify,
    /// Notify this to ask for the next heartbeat now.
    pub stale: Notify,
    /// The batches whose calls have had to wait for a model's limits since the last heartbeat.
    pub limited: Mutex<HashSet<BatchName>>,
}

#[derive(Clone)]
pub(super) struct Batch {
    pub control: watch::Sender<Arc<Control>>,
    /// Whether jobs are pending.
    pub is_active: bool,
    /// Whether the batch's waiting lane holds only jobs that have no answer yet.
    pub is_waiting: bool,
    /// Where this worker's jobs queue for room in the budget.
    pub budget_line: Arc<tokio::sync::Mutex<()>>,
}

impl Batch {
    pub fn control(&self) -> Arc<Control> {
        self.control.borrow().clone()
    }
}

impl BatchCache {
    fn lock(&self) -> MutexGuard<'_, HashMap<BatchName, Batch>> {
        lock(&self.batches)
    }

    pub fn batches(&self) -> Vec<Batch> {
        self.lock().values().cloned().collect()
    }

    async fn refresh(&self, context: &Context) -> Result<()> {
        let store = &context.fleet.store;
        let (sequences, active, waiting) =
            tokio::try_join!(store.batches(), store.active_batches(), store.waiting_batches())?;
        let is_known = |name: &BatchName, sequence: u64| {
            self.lock().get(name).is_some_and(|batch| batch.control.borrow().sequence == sequence)
        };
        let changed: Vec<_> = sequences
            .iter()
            .filter(|(name, sequence)| !is_known(name, **sequence))
            .map(|(name, _)| store.control(name))
            .collect();
        let controls = try_join_all(changed).await?;
        // A heartbeat checks that Redis has not lost its data meanwhile, which would make every batch look deleted.
        store.heartbeat(&context.id, context.lease(), &[]).await?;
        self.apply(controls.into_iter().flatten().collect(), |name| sequences.contains_key(name));
        for (name, batch) in self.lock().iter_mut() {
            (batch.is_active, batch.is_waiting) = (active.contains(name), waiting.contains(name));
        }
        Ok(())
    }

    fn apply(&self, changed: Vec<Control>, exists: impl Fn(&BatchName) -> bool) {
        let mut batches = self.lock();
        let is_replaced = |old: &Control| changed.iter().any(|new| new.id.name == old.id.name && new.id != old.id);
        for (_, gone) in batches.extract_if(|name, batch| !exists(name) || is_replaced(&batch.control.borrow())) {
            gone.control.send_modify(|control| Arc::make_mut(control).mode = BatchMode::Deleted);
        }
        for control in changed.into_iter().map(Arc::new) {
            let new = || Batch {
                control: watch::Sender::new(control.clone()),
                is_active: false,
                is_waiting: false,
                budget_line: Arc::default(),
            };
            let batch = batches.entry(control.id.name.clone()).or_insert_with(new);
            let before = batch.control.send_replace(control.clone());
            if let (BatchMode::Running, BatchMode::Paused { reason, .. }) = (&before.mode, &control.mode) {
                tracing::warn!(batch = %control.id.name, "paused: {reason}");
            }
        }
    }
}

impl Context {
    pub fn lease(&self) -> Duration {
        Duration::from_secs(self.settings.lease_seconds.get().into())
    }
}

pub(super) async fn keep_up_to_date(context: Arc<Context>) {
    let fleet = &context.fleet;
    let batch_cache = &context.batch_cache;
    let mut seen = None;
    let mut recovery = None;
    loop {
        let beat = async {
            let limited: Vec<String> = lock(&batch_cache.limited).drain().map(|batch| batch.to_string()).collect();
            let pulse = fleet.store.heartbeat(&context.id, context.lease(), &limited).await?;
            for (model, wait) in pulse.cool_downs.iter() {
                context.engine.cool_down(model, *wait);
            }
            if seen.as_ref() != Some(&pulse.changes) {
                batch_cache.refresh(&context).await?;
                seen = Some(pulse.changes);
            }
            Ok(())
        };
        let beat: Result<()> = beat.await;
        context.readiness.0.has_redis.store(beat.is_ok(), Ordering::Relaxed);
        match beat {
            Ok(()) => batch_cache.updated.notify_one(),
            // Recovery runs in its own task, because the heartbeat must go on however long recovery takes.
            Err(FleetError::Recovering) if recovery.as_ref().is_none_or(tokio::task::JoinHandle::is_finished) => {
                let fleet = fleet.clone();
                recovery =
                    Some(tokio::spawn(async move { fleet.recover().await.unwrap_or_else(|error| fleet.warn(&error)) }));
            }
            Err(FleetError::Recovering) => {}
            Err(error) => fleet.warn(&error),
        }
        let _ = tokio::time::timeout(HEARTBEAT, batch_cache.stale.notified()).await;
    }
}
