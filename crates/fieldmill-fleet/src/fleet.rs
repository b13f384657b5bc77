//! A process's connections to the fleet's two services.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use fieldmill_core::lock;

use crate::FleetSettings;
use crate::broker::{Broker, Outgoing, Queue};
use crate::error::{FleetError, Result};
use crate::message::{Change, JournalEntry, persistent_json, seal};
use crate::store::Store;

/// A command rides out a service's restart, and gives up on anything longer.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);
const RETRY_DELAY: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(1));
const WARNING_SPACING: Duration = Duration::from_secs(10);

/// Clones share the connections.
#[derive(Clone)]
pub struct Fleet(Arc<Services>);

pub struct Services {
    pub(crate) broker: Broker,
    pub(crate) store: Store,
    pub(crate) max_batches: u32,
    pub(crate) recovering: tokio::sync::Mutex<()>,
    /// How long to keep trying a service that is down. A worker never gives up.
    timeout: Option<Duration>,
    last_warning: Mutex<Option<Instant>>,
}

impl std::ops::Deref for Fleet {
    type Target = Services;

    fn deref(&self) -> &Services {
        &self.0
    }
}

/// The Redis settings that decide whether it can lose data. Each is `None` where the server does not tell.
#[derive(Debug)]
pub struct RedisFacts {
    pub version: Option<String>,
    pub eviction_policy: Option<String>,
    pub has_append_only_file: Option<bool>,
}

impl Fleet {
    /// Connects for a command, and fails at once if Redis cannot be reached. The broker is dialled when it is first
    /// needed.
    pub async fn connect(settings: &FleetSettings) -> Result<Self> {
        let fleet = Self::new(settings, Some(COMMAND_TIMEOUT))?;
        fleet.recover().await?;
        Ok(fleet)
    }

    /// Connects to nothing yet. `timeout` is how long a request waits for a service that is down; `None` is for ever.
    pub fn new(settings: &FleetSettings, timeout: Option<Duration>) -> Result<Self> {
        Ok(Self(Arc::new(Services {
            broker: Broker::new(settings)?,
            store: Store::new(settings)?,
            max_batches: settings.broker.max_batches.get(),
            recovering: tokio::sync::Mutex::new(()),
            timeout,
            last_warning: Mutex::new(None),
        })))
    }

    /// Declares the exchanges and the intake queue, which shows that the broker is there and lets Fieldmill work.
    pub async fn check_broker(settings: &FleetSettings) -> Result<()> {
        let broker = Broker::new(settings)?;
        broker.declare_namespace().await?;
        broker.read(Queue::Journal, crate::broker::StreamStart::Offset(0), None).await?;
        broker.close().await;
        Ok(())
    }

    pub async fn check_redis(settings: &FleetSettings) -> Result<RedisFacts> {
        let info: redis::InfoDict = Store::new(settings)?.query(&redis::cmd("INFO")).await?;
        Ok(RedisFacts {
            version: info.get("redis_version"),
            eviction_policy: info.get("maxmemory_policy"),
            has_append_only_file: info.get("aof_enabled"),
        })
    }

    pub async fn workers(&self) -> Result<u64> {
        self.retry(|| self.store.workers()).await
    }

    pub async fn close(&self) {
        self.broker.close().await;
    }

    /// Repeats `attempt` through outages, and brings Redis up to date when it asks for that.
    pub(crate) async fn retry<T, F: Future<Output = Result<T>>>(&self, mut attempt: impl FnMut() -> F) -> Result<T> {
        let mut delay = RETRY_DELAY.0;
        let mut failing_since = None;
        loop {
            let error = match attempt().await {
                Err(FleetError::Recovering) => match Box::pin(self.recover()).await {
                    Ok(()) => continue,
                    Err(error) => error,
                },
                Err(error) => error,
                done => return done,
            };
            let failing_for = failing_since.get_or_insert_with(Instant::now).elapsed();
            if !error.is_transient() || self.timeout.is_some_and(|timeout| failing_for > timeout) {
                return Err(error);
            }
            self.warn(&error);
            tokio::time::sleep(delay.mul_f64(0.5 + fastrand::f64())).await;
            delay = (delay * 2).min(RETRY_DELAY.1);
        }
    }

    /// Every job in flight meets the same outage, so only some of them report it.
    pub(crate) fn warn(&self, error: &FleetError) {
        let mut last = lock(&self.last_warning);
        if last.is_none_or(|last| last.elapsed() > WARNING_SPACING) {
            *last = Some(Instant::now());
            tracing::warn!("trying again: {error}");
        }
    }

    /// Records a change in the broker, where it outlives Redis.
    pub(crate) async fn journal(&self, change: Change) -> Result<()> {
        let body = seal(&JournalEntry { change }).into_bytes();
        let sent = self
            .broker
            .publish_soon(Outgoing::to_queue(self.broker.names.queue(Queue::Journal), persistent_json(), body))
            .await;
        if let Err(FleetError::Unroutable(_)) = sent {
            self.broker.declare_namespace().await?;
        }
        sent
    }
}
