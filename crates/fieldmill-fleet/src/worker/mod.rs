//! The worker: takes jobs from the broker until told to stop.

mod acknowledgements;
mod batch_cache;
mod delivery;
mod events;
mod extractors;
mod host;
mod intake;
mod janitor;
mod limits;
mod provider_batches;
mod publish;
mod requeue;
mod shares;
mod subscriptions;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use batch_cache::BatchCache;
use events::EventSender;
use extractors::Extractors;
use fieldmill_engine::{Engine, EngineOptions};
use fieldmill_models::Catalog;
use limits::FleetLimits;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::error::Result;
use crate::{Fleet, FleetSettings, WorkerSettings};

/// How long a stopping worker waits for writes that the services can do without.
const GOODBYE_TIME: Duration = Duration::from_secs(2);

pub struct Worker(Arc<Context>);

/// What all of a worker's tasks share.
struct Context {
    fleet: Fleet,
    settings: WorkerSettings,
    id: Arc<str>,
    engine: Engine,
    extractors: Extractors,
    batch_cache: BatchCache,
    events: EventSender,
    gatherers: provider_batches::Gatherers,
    /// A job that workers have died with takes more of these permits after each death, until it runs alone.
    quarantine: Semaphore,
    stopping: CancellationToken,
    readiness: Readiness,
    counter: AtomicU64,
}

/// Whether the worker is taking work. Clones share the state.
#[derive(Clone)]
pub struct Readiness(Arc<Signs>);

struct Signs {
    fleet: Fleet,
    has_redis: AtomicBool,
    has_intake: AtomicBool,
    has_queues: AtomicBool,
    stopping: CancellationToken,
}

impl Readiness {
    /// `Err` says what is missing.
    pub fn check(&self) -> std::result::Result<(), &'static str> {
        let Signs { fleet, has_redis, has_intake, has_queues, stopping } = &*self.0;
        let lacks = |sign: &AtomicBool| !sign.load(Ordering::Relaxed);
        let faults = [
            (stopping.is_cancelled(), "draining"),
            (lacks(has_intake), "not connected to RabbitMQ"),
            (lacks(has_redis), "not connected to Redis"),
            (lacks(has_queues), "not consuming every active batch"),
            (fleet.broker.outbound.is_blocked(), "RabbitMQ is blocking publishers"),
        ];
        faults.into_iter().find(|(is_so, _)| *is_so).map_or(Ok(()), |(_, fault)| Err(fault))
    }
}

impl Worker {
    /// Connects to nothing yet. Once `stopping` is cancelled, calls in flight finish and all other jobs are requeued.
    pub fn new(
        fleet: &FleetSettings,
        settings: WorkerSettings,
        catalog: Catalog,
        options: EngineOptions,
        stopping: CancellationToken,
    ) -> Result<Self> {
        let fleet = Fleet::new(fleet, None)?;
        let id: Arc<str> = format!("{:016x}", fastrand::u64(..)).into();
        let options = EngineOptions {
            concurrency: settings.concurrency.get().into(),
            shared_limits: Some(Arc::new(FleetLimits { fleet: fleet.clone(), worker: id.clone() })),
            first_answer_timeout: None,
            can_defer: true,
            ..options
        };
        let unset = || AtomicBool::new(false);
        let signs = Signs {
            fleet: fleet.clone(),
            has_redis: unset(),
            has_intake: unset(),
            has_queues: unset(),
            stopping: stopping.clone(),
        };
        Ok(Self(Arc::new(Context {
            engine: Engine::with_options(catalog, options)
                .map_err(|error| crate::FleetError::Refused(error.to_string()))?,
            extractors: Extractors::default(),
            batch_cache: BatchCache::default(),
            gatherers: Default::default(),
            events: EventSender::new(fleet.clone()),
            quarantine: Semaphore::new(delivery::QUARANTINE_PLACES as usize),
            readiness: Readiness(Arc::new(signs)),
            counter: AtomicU64::new(0),
            fleet,
            settings,
            id,
            stopping,
        })))
    }

    pub fn fleet(&self) -> &Fleet {
        &self.0.fleet
    }

    pub fn readiness(&self) -> Readiness {
        self.0.readiness.clone()
    }

    /// Waits for the services for as long as it takes, and returns once drained.
    pub async fn run(self) {
        let context = &self.0;
        tracing::info!(id = &*context.id, concurrency = context.settings.concurrency, "worker started");
        // The heartbeat has a task of its own, and outlasts the drain: the leases of calls in flight depend on it.
        let heartbeat = tokio::spawn(batch_cache::keep_up_to_date(context.clone()));
        let janitor = tokio::spawn(janitor::run(context.clone()));
        let intake = tokio::spawn(intake::run(context.clone()));
        let collector = tokio::spawn(provider_batches::collect(context.clone()));
        subscriptions::run(context).await;
        let _ = intake.await;
        context.gatherers.sending.close();
        context.gatherers.sending.wait().await;
        for task in [heartbeat, janitor, collector] {
            task.abort();
        }

        let leave = context.fleet.store.heartbeat(&context.id, Duration::ZERO, &[]);
        let _ = tokio::time::timeout(GOODBYE_TIME, async { tokio::join!(context.events.flush(), leave) }).await;
        context.fleet.close().await;
        tracing::info!("worker drained");
    }
}

impl Context {
    /// A number unique in this worker.
    fn next_number(&self) -> u64 {
        self.counter.fetch_add(1, Ordering::Relaxed)
    }

    /// Awaits `work`, but gives up if the worker is stopping and it does not finish soon. Use this for steps that
    /// another worker can redo.
    fn unless_stuck<T>(&self, work: impl Future<Output = T>) -> impl Future<Output = Option<T>> {
        // An `async fn` would hold the future twice, and a job's task would be tens of kilobytes to copy.
        let mut work = Box::pin(work);
        async move {
            match self.stopping.run_until_cancelled(&mut work).await {
                None => tokio::time::timeout(2 * GOODBYE_TIME, work).await.ok(),
                done => done,
            }
        }
    }
}
