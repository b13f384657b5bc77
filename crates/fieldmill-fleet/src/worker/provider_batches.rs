//! Providers' batch APIs: gathering calls into provider batches, sending them, and collecting their answers.
//!
//! A provider batch is stored in Redis, with its jobs, before it is sent. If sending is interrupted, it is looked for
//! at the provider, and its jobs go into another only when it is certainly not there.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fieldmill_core::{Digest, lock};
use fieldmill_engine::{Deferred, Endpoint, Reservation};
use fieldmill_models::{BatchProgress, BatchReply, Bill, CallError, Encoded, Fault, ProviderBatches};
use futures_util::future::{join_all, try_join_all};
use jiff::Timestamp;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::TaskTracker;

use super::Context;
use crate::control::{BatchId, BatchMode};
use crate::error::{FleetError, Result};
use crate::message::JobKey;
use crate::store::{Lease, ProviderBatch};

/// The most messages that a quorum queue hands one consumer.
pub(super) const MAX_CALLS: u16 = 2000;
/// Gemini takes 20 MB inline.
const MAX_BYTES: usize = 10 * 1024 * 1024;
const ROUND: Duration = Duration::from_millis(500);

struct Call {
    job: JobKey,
    holder: String,
    reservation: Reservation,
    request: Encoded,
    taken: oneshot::Sender<bool>,
}

#[derive(Default)]
pub(super) struct Gatherers {
    /// The key is the batch and the model.
    gathering: Mutex<HashMap<(BatchId, String), mpsc::UnboundedSender<Call>>>,
    /// A stopping worker waits for these, so that no provider batch is left in doubt.
    pub sending: TaskTracker,
}

/// Returns true once the call is in a provider batch.
pub(super) async fn defer(
    context: &Arc<Context>,
    lease: &Lease<'_>,
    reservation: Reservation,
    model: &str,
    request: Encoded,
) -> bool {
    let (taken, verdict) = oneshot::channel();
    let mut call = Call { job: lease.job, holder: lease.holder.clone(), reservation, request, taken };
    {
        let key = (lease.batch.clone(), model.to_owned());
        let mut gathering = lock(&context.gatherers.gathering);
        gathering.retain(|_, calls| !calls.is_closed());
        loop {
            let start = || {
                let (sender, calls) = mpsc::unbounded_channel();
                context.gatherers.sending.spawn(gather(context.clone(), key.0.clone(), key.1.clone(), calls));
                sender
            };
            let Err(refused) = gathering.entry(key.clone()).or_insert_with(start).send(call) else { break };
            call = refused.0;
            gathering.remove(&key);
        }
    }
    verdict.await.unwrap_or(false)
}

async fn gather(context: Arc<Context>, batch: BatchId, model: String, mut calls: mpsc::UnboundedReceiver<Call>) {
    let mut gathered = Vec::new();
    let mut bytes = 0;
    let fill = async {
        while gathered.len() < MAX_CALLS.into()
            && bytes < MAX_BYTES
            && let Some(call) = calls.recv().await
        {
            bytes += call.request.body.len();
            gathered.push(call);
        }
    };
    let time = Duration::from_secs(context.settings.gather_seconds.get().into());
    // Calls that are dropped here go back to their jobs.
    let is_stopping = context.stopping.run_until_cancelled(tokio::time::timeout(time, fill)).await.is_none();
    drop(calls);
    if !is_stopping && let Err(error) = send(&context, &batch, model, gathered).await {
        context.fleet.warn(&error);
    }
}

async fn send(context: &Context, batch: &BatchId, model: String, calls: Vec<Call>) -> Result<()> {
    let fleet = &context.fleet;
    let endpoint = endpoint(context, &model)?;
    let Some(cache) = calls.first().map(|call| call.request.cache) else { return Ok(()) };
    let id = format!("fm{:016x}", fastrand::u64(..));
    let mut provider_batch =
        ProviderBatch { id, model, cache, sent_at: Timestamp::now(), provider_id: None, is_cancelled: false };
    fleet.retry(|| fleet.store.open_provider_batch(batch, &provider_batch, context.provider_batch_lease())).await?;

    let join = async |Call { job, holder, reservation, request, taken }| {
        let lease = Lease { batch, job, worker: &context.id, holder };
        let is_taken = fleet.retry(|| fleet.store.defer(&lease, reservation, &provider_batch)).await.unwrap_or(false);
        let _ = taken.send(is_taken);
        is_taken.then(|| (job.key, (request_id(&provider_batch, job.key), request.body)))
    };
    let joined =
        holding(context, batch, &provider_batch, join_all(calls.into_iter().map(join).collect::<Vec<_>>())).await;
    let (jobs, requests): (Vec<_>, Vec<_>) = joined.into_iter().flatten().unzip();
    if jobs.is_empty() {
        return fleet.retry(|| fleet.store.close_provider_batch(batch, &provider_batch)).await;
    }
    match holding(context, batch, &provider_batch, api(&endpoint)?.create(&provider_batch.id, &requests)).await {
        Ok(provider_id) => provider_batch.provider_id = Some(provider_id),
        Err(CallError { fault, bill: Bill::Unknown }) => {
            tracing::warn!("a provider's batch may not have arrived, and will be looked for: {fault:?}")
        }
        Err(CallError { fault, .. }) => return give_up(context, batch, &provider_batch, &jobs, fault).await,
    }
    let delay = if provider_batch.provider_id.is_some() { context.poll_time() } else { context.provider_batch_lease() };
    fleet.retry(|| fleet.store.update_provider_batch(batch, &provider_batch, delay)).await
}

impl Context {
    /// The lease is long enough for a request that a dead worker sent to have arrived.
    fn provider_batch_lease(&self) -> Duration {
        3 * self.lease()
    }

    fn poll_time(&self) -> Duration {
        Duration::from_secs(self.settings.poll_seconds.get().into())
    }
}

/// Keeps other workers off `provider_batch` for as long as `work` takes.
async fn holding<T>(
    context: &Context,
    batch: &BatchId,
    provider_batch: &ProviderBatch,
    work: impl Future<Output = T>,
) -> T {
    let renew = async {
        loop {
            tokio::time::sleep(context.provider_batch_lease() / 6).await;
            let _ =
                context.fleet.store.update_provider_batch(batch, provider_batch, context.provider_batch_lease()).await;
        }
    };
    tokio::select! {
        value = work => value,
        never = renew => never,
    }
}

fn request_id(provider_batch: &ProviderBatch, job: Digest) -> String {
    format!("{}-{job}", provider_batch.id)
}

fn endpoint(context: &Context, model: &str) -> Result<Arc<Endpoint>> {
    context
        .engine
        .endpoint(model)
        .map_err(|error| FleetError::Refused(format!("cannot reach a provider's batch: {error}")))
}

fn api(endpoint: &Endpoint) -> Result<ProviderBatches<'_>> {
    endpoint.client.batches().ok_or_else(|| FleetError::Refused(format!("{} has no batch API", endpoint.name)))
}

/// Gives up on a provider batch that the provider has certainly not run.
async fn give_up(
    context: &Context,
    batch: &BatchId,
    provider_batch: &ProviderBatch,
    jobs: &[Digest],
    fault: Fault,
) -> Result<()> {
    if let Fault::Blocked(reason) = fault {
        pause(context, batch, provider_batch, &reason).await?;
    } else {
        tracing::warn!(batch = %batch.name, "the provider cannot take a batch just now: {fault:?}");
        let rest = context.stopping.run_until_cancelled(tokio::time::sleep(context.poll_time()));
        holding(context, batch, provider_batch, rest).await;
    }
    settle_alike(context, batch, provider_batch, jobs, &Deferred::NotRun).await
}

async fn pause(context: &Context, batch: &BatchId, provider_batch: &ProviderBatch, reason: &str) -> Result<()> {
    context.fleet.pause_for(batch, &format!("{}: {reason}", provider_batch.model), None, |_| true).await
}

async fn settle_alike(
    context: &Context,
    batch: &BatchId,
    provider_batch: &ProviderBatch,
    jobs: &[Digest],
    answer: &Deferred,
) -> Result<()> {
    settle(context, batch, provider_batch, jobs.iter().map(|job| (*job, answer.clone())).collect(), "").await
}

async fn settle(
    context: &Context,
    batch: &BatchId,
    provider_batch: &ProviderBatch,
    answers: Vec<(Digest, Deferred)>,
    model: &str,
) -> Result<()> {
    let fleet = &context.fleet;
    let store = answers
        .iter()
        .map(|(job, answer)| fleet.retry(move || fleet.store.answer(batch, *job, provider_batch, answer, model)));
    try_join_all(store.collect::<Vec<_>>()).await?;
    fleet.retry(|| fleet.store.close_provider_batch(batch, provider_batch)).await
}

/// Looks after the provider batches of every worker.
pub(super) async fn collect(context: Arc<Context>) {
    loop {
        let collected = async {
            while let Some((batch, provider_batch, jobs)) =
                context.fleet.store.take_due_provider_batch(context.provider_batch_lease()).await?
            {
                check(&context, &batch, provider_batch, &jobs).await?;
            }
            Ok(())
        };
        // The heartbeat already reports outages of the services.
        if let Err(error @ FleetError::Refused(_)) = collected.await {
            context.fleet.warn(&error);
        }
        tokio::time::sleep(ROUND).await;
    }
}

async fn check(context: &Context, batch: &BatchId, mut provider_batch: ProviderBatch, jobs: &[Digest]) -> Result<()> {
    let fleet = &context.fleet;
    let endpoint = endpoint(context, &provider_batch.model)?;
    let api = api(&endpoint)?;
    let held = provider_batch.clone();
    let is_cancelled = fleet.status(&batch.name).await?.control.mode == BatchMode::Cancelled;
    let progress = holding(context, batch, &held, progress(&api, &mut provider_batch, jobs.len(), is_cancelled)).await;
    match progress {
        Ok(BatchProgress::Ended(replies)) => {
            let mut replies: HashMap<String, BatchReply> = replies.into_iter().collect();
            let were_others_answered = replies.values().any(|reply| reply.status == 200);
            let replied = |reply| Deferred::Replied {
                usage: endpoint.client.batch_bill(&reply, provider_batch.cache),
                reply,
                were_others_answered,
            };
            let answer = |job: &Digest| {
                (*job, replies.remove(&request_id(&provider_batch, *job)).map_or(Deferred::NotRun, replied))
            };
            settle(context, batch, &provider_batch, jobs.iter().map(answer).collect(), &endpoint.model.name).await
        }
        Ok(BatchProgress::Failed(fault)) => give_up(context, batch, &provider_batch, jobs, fault).await,
        Ok(BatchProgress::Unknown) => settle_alike(context, batch, &provider_batch, jobs, &Deferred::Lost).await,
        Err(CallError { fault: Fault::Blocked(_), .. }) if is_cancelled => {
            settle_alike(context, batch, &provider_batch, jobs, &Deferred::Lost).await
        }
        unfinished => {
            match unfinished.map_err(|error| error.fault) {
                Ok(_) => {}
                Err(Fault::Blocked(reason)) => pause(context, batch, &provider_batch, &reason).await?,
                Err(fault) => fleet.warn(&FleetError::Refused(format!(
                    "cannot ask after the provider's batch {}: {fault:?}",
                    provider_batch.id
                ))),
            }
            fleet.store.update_provider_batch(batch, &provider_batch, context.poll_time()).await
        }
    }
}

/// Asks how a provider batch is doing. One that never arrived counts as ended with no replies.
async fn progress(
    api: &ProviderBatches<'_>,
    provider_batch: &mut ProviderBatch,
    size: usize,
    is_cancelled: bool,
) -> std::result::Result<BatchProgress, CallError> {
    if provider_batch.provider_id.is_none() {
        let candidates =
            if size == 0 { Vec::new() } else { api.find(&provider_batch.id, size, provider_batch.sent_at).await? };
        if !api.keeps_tags() || candidates.is_empty() {
            let mut verdict = BatchProgress::Ended(Vec::new());
            for candidate in candidates {
                match api.poll(&candidate).await? {
                    BatchProgress::Ended(replies)
                        if replies.iter().any(|(id, _)| id.starts_with(&provider_batch.id)) =>
                    {
                        return Ok(BatchProgress::Ended(replies));
                    }
                    BatchProgress::Running => verdict = BatchProgress::Running,
                    _ => {}
                }
            }
            return Ok(verdict);
        }
        provider_batch.provider_id = candidates.into_iter().next();
    }
    let id = provider_batch.provider_id.clone().unwrap_or_default();
    let progress = api.poll(&id).await?;
    if is_cancelled && !provider_batch.is_cancelled && matches!(progress, BatchProgress::Running) {
        api.cancel(&id).await?;
        provider_batch.is_cancelled = true;
    }
    Ok(progress)
}
