//! Consuming the queues that have work. Pausing a batch just means not consuming its queues.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::future::join_all;
use lapin::Consumer;
use lapin::options::{BasicCancelOptions, BasicConsumeOptions, BasicQosOptions};
use lapin::types::FieldTable;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::acknowledgements::Acknowledgements;
use super::batch_cache::Batch;
use super::provider_batches::MAX_CALLS;
use super::shares::{Candidate, allot};
use super::{Context, delivery};
use crate::broker::{Queue, Session};
use crate::control::{BatchId, WAITING_LANE};
use crate::error::Result;

/// A subscription is busy if it has held at least `1 / BUSY_FRACTION` of its prefetch within `BUSY_MEMORY`.
const BUSY_FRACTION: usize = 8;
const BUSY_MEMORY: Duration = Duration::from_secs(2);

type LaneKey = (BatchId, usize);

/// The queue that a delivery came from.
pub(super) struct Source {
    pub id: BatchId,
    pub lane: usize,
    pub queue: lapin::types::ShortString,
    pub batch: Batch,
    /// This is cancelled once the consumer has stopped. Jobs that are only waiting are then requeued.
    pub retired: CancellationToken,
}

struct Subscription {
    since: Instant,
    prefetch: u16,
    source: Arc<Source>,
    /// The deliveries that the subscription holds.
    jobs: TaskTracker,
    busy_at: Instant,
    _stop: DropGuard,
}

impl Subscription {
    fn is_busy(&mut self, now: Instant) -> bool {
        if self.jobs.len() * BUSY_FRACTION >= self.prefetch.into() {
            self.busy_at = now;
        }
        now - self.busy_at < BUSY_MEMORY
    }
}

/// Returns when the worker is stopping and every job has been finished or requeued.
pub(super) async fn run(context: &Arc<Context>) {
    let consumers = TaskTracker::new();
    context.stopping.run_until_cancelled(follow_batches(context, &consumers)).await;
    consumers.close();
    consumers.wait().await;
}

async fn follow_batches(context: &Arc<Context>, consumers: &TaskTracker) {
    let mut open: HashMap<LaneKey, Subscription> = HashMap::new();
    let mut last_served: HashMap<LaneKey, Instant> = HashMap::new();
    loop {
        context.batch_cache.updated.notified().await;
        open.retain(|_, subscription| !subscription.source.retired.is_cancelled());
        let now = Instant::now();
        let mut candidates = Vec::new();
        let batches = context.batch_cache.batches();
        let has_ranks = batches.iter().any(|batch| batch.is_active && batch.control().options.priority() != 0);
        for batch in batches {
            let control = batch.control();
            for lane in control
                .lane_numbers()
                .filter(|lane| control.is_consumed() && !(batch.is_waiting && *lane == WAITING_LANE))
            {
                let key = (control.id.clone(), lane);
                let alias = control.lanes.get(lane).cloned().unwrap_or_default();
                candidates.push(Candidate {
                    priority: control.options.priority(),
                    // Only ranking by priority needs the resolved model, and most batches have no priority.
                    model: if has_ranks && batch.is_active {
                        context.engine.catalog().resolve(&alias).map_or(alias, |model| model.key())
                    } else {
                        alias
                    },
                    // A provider batch is only as large as the number of jobs that a worker holds at once.
                    width: context.settings.concurrency.get().max(if control.defers { MAX_CALLS } else { 0 }),
                    is_active: batch.is_active,
                    is_busy: !control.defers && open.get_mut(&key).is_none_or(|subscription| subscription.is_busy(now)),
                    subscription: open.get(&key).map(|subscription| (subscription.since, subscription.prefetch)),
                    last_served: last_served.get(&key).copied(),
                    key: (key, batch.clone()),
                });
            }
        }
        let still_waiting = candidates.iter().filter(|candidate| candidate.is_active);
        last_served = still_waiting
            .filter_map(|queue| Some((queue.key.0.clone(), queue.subscription.map(|_| now).or(queue.last_served)?)))
            .collect();

        let mut wanted = allot(candidates, now);
        open.retain(|key, subscription| {
            wanted.iter().any(|((wanted, _), prefetch)| wanted == key && *prefetch == subscription.prefetch)
        });
        wanted.retain(|((key, _), _)| !open.contains_key(key));
        let attempts =
            wanted.into_iter().map(|((key, batch), prefetch)| subscribe(context, consumers, key, batch, prefetch));
        let mut has_queues = true;
        for attempt in join_all(attempts.collect::<Vec<_>>()).await {
            match attempt {
                Ok(subscription) => {
                    drop(open.insert((subscription.source.id.clone(), subscription.source.lane), subscription))
                }
                Err(error) => {
                    context.fleet.warn(&error);
                    has_queues = false;
                }
            }
        }
        context.readiness.0.has_queues.store(has_queues, Ordering::Relaxed);
    }
}

/// Starts consuming `queue` on a channel of its own, so that losing one channel loses one queue.
pub(super) async fn consume(context: &Context, queue: Queue<'_>, prefetch: u16) -> Result<(Session, Consumer)> {
    let broker = &context.fleet.broker;
    let session = broker.inbound.session().await?;
    session.basic_qos(prefetch, BasicQosOptions::default()).await?;
    let consumer = session
        .basic_consume(broker.names.queue(queue), "".into(), BasicConsumeOptions::default(), FieldTable::default())
        .await?;
    Ok((session, consumer))
}

async fn subscribe(
    context: &Arc<Context>,
    consumers: &TaskTracker,
    (id, lane): LaneKey,
    batch: Batch,
    prefetch: u16,
) -> Result<Subscription> {
    let (session, consumer) = consume(context, Queue::Lane(&id.name, lane), prefetch).await?;
    let source = Arc::new(Source {
        queue: context.fleet.broker.names.queue(Queue::Lane(&id.name, lane)),
        id,
        lane,
        batch,
        retired: CancellationToken::new(),
    });
    let stop = CancellationToken::new();
    let jobs = TaskTracker::new();
    let since = Instant::now();
    consumers.spawn(receive(context.clone(), source.clone(), session, consumer, jobs.clone(), stop.clone()));
    Ok(Subscription { since, prefetch, source, jobs, busy_at: since, _stop: stop.drop_guard() })
}

async fn receive(
    context: Arc<Context>,
    source: Arc<Source>,
    session: Session,
    mut consumer: Consumer,
    jobs: TaskTracker,
    stop: CancellationToken,
) {
    let (acknowledgements, settling) = Acknowledgements::new(session.clone());
    let settling = tokio::spawn(settling);
    let start_jobs = async {
        while let Some(Ok(message)) = consumer.next().await {
            let guard = acknowledgements.open(message.delivery_tag);
            jobs.spawn(delivery::handle(context.clone(), source.clone(), message, guard));
        }
    };
    if stop.run_until_cancelled(start_jobs).await.is_none() {
        // The consumer is cancelled first, or requeued jobs would come straight back to it.
        context.unless_stuck(session.basic_cancel(consumer.tag(), BasicCancelOptions::default())).await;
        while let Some(Some(Ok(message))) = context.unless_stuck(consumer.next()).await {
            drop(acknowledgements.open(message.delivery_tag));
        }
    }
    source.retired.cancel();
    jobs.close();
    jobs.wait().await;
    drop(acknowledgements);
    context.unless_stuck(settling).await;
    context.unless_stuck(session.close(200, "".into())).await;
}
