//! Carrying out the actions of one job's state machine, from reading its document to saving its outcome.

use std::panic::AssertUnwindSafe;
use std::sync::Mutex;
use std::time::Duration;

use fieldmill_core::{Action, ActionOutcome, Checkpoint, Digest, ErrorTag, Failure, Job, Reading, Run, Usage, lock};
use fieldmill_sources::SourceError;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use jiff::Timestamp;
use tokio::sync::OwnedMutexGuard;
use tokio_util::sync::CancellationToken;

use crate::call::Caller;
use crate::prepared::Plan;
use crate::{Deferred, Host, JobControl, JobTrace, Lookup, Prepared, Reservation, Settlement, Stop, reasons};

const FIRST_BACKOFF: Duration = Duration::from_millis(200);
/// During an outage the breaker spaces calls further; this is for a job that fails alone.
const LONGEST_BACKOFF: Duration = Duration::from_secs(4);
const CACHE_POLL: Duration = Duration::from_millis(50);

impl Prepared {
    /// Takes a job from `checkpoint` to its outcome, or to where it had to stop. A final checkpoint has been saved.
    pub async fn drive<H: Host>(
        &self,
        job: &Job,
        checkpoint: Checkpoint,
        host: &H,
        trace: &JobTrace,
    ) -> (Checkpoint, Option<Stop<H::Interrupt>>) {
        if checkpoint.is_final() {
            return (checkpoint, None);
        }
        if host.has_budget()
            && let Some(model) = self.unpriced_model(job)
        {
            return (checkpoint, Some(Stop::Blocked(reasons::unpriced(&model))));
        }
        let mut reading = None;
        let plan = self.plan_for(job);
        let usable = *plan.as_ref().unwrap_or(&&*self.0);
        let mut run = Run::new(&usable.extractor, job, checkpoint, Timestamp::now());
        if let Err(failure) = plan {
            run.handle(ActionOutcome::Failed(failure), Timestamp::now());
        }
        let driver = Driver {
            plan: usable,
            run: tokio::sync::Mutex::new(run),
            host,
            trace,
            halted: CancellationToken::new(),
            unsettled: Mutex::default(),
        };
        let ending = match AssertUnwindSafe(driver.finish(job, &mut reading)).catch_unwind().await {
            Ok(ending) => ending,
            Err(_) => Box::pin(driver.fail_after_panic()).await,
        };
        (driver.run.into_inner().into_checkpoint(), ending.err().and_then(Exit::into_stop))
    }
}

pub(crate) struct Driver<'a, H> {
    pub plan: &'a Plan,
    /// It stays locked from an outcome until that is saved, so that nothing follows from an unsaved state.
    pub run: tokio::sync::Mutex<Run<'a>>,
    pub host: &'a H,
    pub trace: &'a JobTrace,
    /// Set once the job has ended or must stop. Its other calls then stop waiting, and those in flight finish.
    pub halted: CancellationToken,
    /// The calls whose reservations no save has settled yet.
    pub unsettled: Mutex<Vec<Unsettled>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Unsettled {
    pub reservation: Reservation,
    /// What the call has cost, once the checkpoint counts that.
    pub counted: Option<Usage>,
}

/// Why a step of a job did not come to its end.
pub(crate) enum Exit<I> {
    Stop(Stop<I>),
    /// Another of the job's calls has ended or stopped it.
    Halted,
}

impl<I> Exit<I> {
    pub fn interrupted(interrupt: I) -> Self {
        Self::Stop(Stop::Interrupted(interrupt))
    }

    fn into_stop(self) -> Option<Stop<I>> {
        match self {
            Self::Stop(stop) => Some(stop),
            Self::Halted => None,
        }
    }
}

pub(crate) type Step<T, H> = Result<T, Exit<<H as JobControl>::Interrupt>>;

/// A job's right to fill one entry of the cache. Jobs with the same work wait for it.
struct CacheClaim {
    key: Digest,
    is_shared: bool,
    _single_flight: OwnedMutexGuard<()>,
}

pub(crate) fn jittered_backoff(failures: u32) -> Duration {
    let ceiling = FIRST_BACKOFF.saturating_mul(1 << failures.saturating_sub(1).min(16)).min(LONGEST_BACKOFF);
    ceiling.mul_f64(0.5 + fastrand::f64() / 2.0)
}

impl<'a, H: Host> Driver<'a, H> {
    async fn finish(&self, job: &'a Job, reading: &'a mut Option<Reading<'a>>) -> Step<(), H> {
        let mut run = self.run.lock().await;
        if !run.checkpoint().is_final() {
            self.emit_events(&mut run);
            if let Some(read) = self.read(&mut run, job).await? {
                run.handle_reading(reading.insert(read), Timestamp::now());
            }
        }
        if run.checkpoint().is_final() {
            return self.save_unbilled(&mut run).await;
        }
        drop(run);
        self.carry_out_actions().await
    }

    /// `None` if the job has failed for want of its document.
    async fn read(&self, run: &mut Run<'a>, job: &'a Job) -> Step<Option<Reading<'a>>, H> {
        let mut failures = 0;
        let failure = loop {
            // A document that is in the job is ready at once, so the host is asked only if there is a wait.
            let read = tokio::select! {
                biased;
                read = self.plan.engine.read(job, &self.plan.extractor) => read,
                interrupt = self.host.interrupted() => return Err(Exit::interrupted(interrupt)),
            };
            let (cause, retry_after, timeout) = match read {
                Ok(reading) => return Ok(Some(reading)),
                Err(SourceError::Failed(failure)) => break failure,
                Err(SourceError::Unreachable { cause, retry_after, timeout }) => (cause, retry_after, timeout),
            };
            failures += 1;
            let pause = retry_after.unwrap_or_default().max(jittered_backoff(failures + 1));
            let waited = run.handle_unreachable(Timestamp::now());
            if timeout.is_some_and(|timeout| waited.saturating_add(pause) >= timeout) {
                break Failure::new(ErrorTag::FetchError, format!("gave up after {} s: {cause}", waited.as_secs()));
            }
            if failures == 1 && timeout.is_none() {
                tracing::warn!("waiting for a document: {cause}");
            }
            self.save_unbilled(run).await?;
            self.wait(tokio::time::sleep(pause)).await?;
        };
        run.handle(ActionOutcome::Failed(failure), Timestamp::now());
        Ok(None)
    }

    async fn carry_out_actions(&self) -> Step<(), H> {
        let mut calls = FuturesUnordered::new();
        let mut cache_claim = None;
        let mut stop = None;
        loop {
            // A call may hold the lock while it saves, so the calls must go on while this waits for it.
            let ended = tokio::select! {
                biased;
                Some(ended) = calls.next() => ended,
                mut run = self.run.lock() => {
                    let action = if self.halted.is_cancelled() { None } else { run.poll_action() };
                    match action {
                        Some(Action::Lookup) => {
                            cache_claim = Box::pin(self.look_up(&mut run)).await?;
                            continue;
                        }
                        Some(Action::Call(call)) => {
                            calls.push(Caller::new(self, call).make());
                            continue;
                        }
                        Some(Action::Done) | None => drop(run),
                    }
                    match calls.next().await {
                        Some(ended) => ended,
                        None => break,
                    }
                }
            };
            if let Err(Exit::Stop(reason)) = ended {
                self.halted.cancel();
                stop = Some(reason);
            }
        }
        if let Some(stop) = stop {
            return Err(Exit::Stop(stop));
        }
        if let Some(claim) = cache_claim {
            Box::pin(self.fill_cache(claim)).await;
        }
        Ok(())
    }

    /// Waits while another job does the same work. Gives a claim if the work is this job's to do.
    async fn look_up(&self, run: &mut Run<'a>) -> Step<Option<CacheClaim>, H> {
        let engine = &self.plan.engine.0;
        let key = run.cache_key(&self.plan.model_identity());
        let single_flight = self.wait(engine.single_flight.lock_for(key).lock_owned()).await?;
        let (known, is_shared) = loop {
            match self.host.look_up(key).await.map_err(Exit::interrupted)? {
                None => break (engine.cache.get(&key.to_string()).await, false),
                Some(Lookup::Hit(json)) => break (Some(json), true),
                Some(Lookup::Miss) => break (None, true),
                Some(Lookup::Busy) => self.wait(tokio::time::sleep(CACHE_POLL)).await?,
            }
        };
        if let Some(cached) = known.and_then(|json| Checkpoint::from_json(&json).ok()).filter(Checkpoint::is_final) {
            run.handle(ActionOutcome::CacheHit(Box::new(cached)), Timestamp::now());
            self.save_unbilled(run).await?;
            return Ok(None);
        }
        run.handle(ActionOutcome::CacheMiss, Timestamp::now());
        Ok(Some(CacheClaim { key, is_shared, _single_flight: single_flight }))
    }

    async fn fill_cache(&self, claim: CacheClaim) {
        let Some(cached) = self.run.lock().await.for_cache() else { return };
        let Some(ttl) = self.plan.extractor.definition().cache_time() else { return };
        if claim.is_shared {
            self.host.keep(claim.key, cached.to_json(), ttl).await;
        } else {
            self.plan.engine.0.cache.put(&claim.key.to_string(), cached.to_json(), Some(ttl)).await;
        }
    }

    /// A panic fails its job alone, in every host. The calls that it dropped count as unconfirmed.
    async fn fail_after_panic(&self) -> Step<(), H> {
        let mut run = self.run.lock().await;
        let unsettled = lock(&self.unsettled).clone();
        let model = run.checkpoint().model().to_owned();
        for Unsettled { reservation, counted } in unsettled {
            let spent = counted.unwrap_or(Usage::unconfirmed(reservation.bound));
            if counted.is_none() {
                run.handle(ActionOutcome::Spent(spent), Timestamp::now());
            }
            self.save(&mut run, Settlement { reservation: Some(reservation), spent, model: &model }).await?;
        }
        let failure =
            Failure::new(ErrorTag::WorkerCrashError, "a fault in Fieldmill ended this job; its log has the cause");
        run.handle(ActionOutcome::Failed(failure), Timestamp::now());
        self.save_unbilled(&mut run).await
    }

    /// Waits for `future`, unless the job has ended or the host says to stop waiting.
    pub async fn wait<T>(&self, future: impl Future<Output = T>) -> Step<T, H> {
        if self.halted.is_cancelled() {
            return Err(Exit::Halted);
        }
        tokio::select! {
            biased;
            interrupt = self.host.interrupted() => Err(Exit::interrupted(interrupt)),
            value = future => Ok(value),
            () = self.halted.cancelled() => Err(Exit::Halted),
        }
    }

    /// Takes in an outcome that has cost nothing, and saves it.
    pub async fn report(&self, outcome: ActionOutcome<'_>) -> Step<(), H> {
        let mut run = self.run.lock().await;
        run.handle(outcome, Timestamp::now());
        self.save_unbilled(&mut run).await
    }

    /// It is boxed, as it is on no job's usual way.
    pub fn save_unbilled(&self, run: &mut Run<'a>) -> impl Future<Output = Step<(), H>> {
        Box::pin(self.save(run, Settlement::default()))
    }

    pub async fn save(&self, run: &mut Run<'a>, settlement: Settlement<'_>) -> Step<(), H> {
        if run.checkpoint().is_final() {
            self.halted.cancel();
            // A job can end without needing an answer that a provider's batch has billed it for.
            if let Some(Deferred::Replied { usage, .. }) = self.host.take_deferred() {
                run.handle(ActionOutcome::Spent(usage), Timestamp::now());
            }
        }
        self.forget_reservation(settlement.reservation);
        self.host.save(run.checkpoint(), settlement).await.map_err(Exit::interrupted)?;
        self.emit_events(run);
        Ok(())
    }

    /// Notes that the checkpoint is about to count a call's spend.
    pub fn note_counted(&self, settlement: Settlement<'_>) {
        if let Some(open) =
            lock(&self.unsettled).iter_mut().find(|open| Some(open.reservation) == settlement.reservation)
        {
            open.counted = Some(settlement.spent);
        }
    }

    pub fn forget_reservation(&self, settled: Option<Reservation>) {
        if let Some(settled) = settled {
            lock(&self.unsettled).retain(|open| open.reservation != settled);
        }
    }

    fn emit_events(&self, run: &mut Run<'a>) {
        for event in run.take_events() {
            self.host.emit(event);
        }
    }
}
