//! Driving one job's state machine: reading its document, asking the cache, and calling until there is an outcome.

use std::time::Duration;

use fieldmill_core::{Checkpoint, ErrorTag, Failure, Job, Reading, Run, Usage};
use fieldmill_sources::SourceError;
use jiff::Timestamp;

use crate::prepared::Plan;
use crate::{Deferred, Host, JobTrace, Lookup, Prepared, Stop};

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
        host: &mut H,
        trace: &JobTrace,
    ) -> (Checkpoint, Option<Stop<H::Interrupt>>) {
        if checkpoint.is_final() {
            return (checkpoint, None);
        }
        let (plan, mut reading) = (self.plan_for(job), None);
        let usable = *plan.as_ref().unwrap_or(&&*self.0);
        let mut run = Run::new(&usable.extractor, job, checkpoint, Timestamp::now());
        plan.err().into_iter().for_each(|failure| run.fail(failure, Timestamp::now()));
        let mut driver = Driver { plan: usable, run, host, trace, answers_at_last_failure: None };
        let stop = driver.finish(job, &mut reading).await.err();
        (driver.run.into_checkpoint(), stop)
    }
}

pub(crate) struct Driver<'a, H> {
    pub plan: &'a Plan,
    pub run: Run<'a>,
    pub host: &'a mut H,
    pub trace: &'a JobTrace,
    /// How many answers the model had given anyone when this job's last call failed.
    pub answers_at_last_failure: Option<u64>,
}

pub(crate) type Outcome<T, H> = Result<T, Stop<<H as Host>::Interrupt>>;

/// Waits for `future`, unless the host says to stop waiting.
pub(crate) async fn wait<T, H: Host>(host: &mut H, future: impl Future<Output = T>) -> Outcome<T, H> {
    tokio::select! {
        biased;
        interrupt = host.interrupted() => Err(Stop::Interrupted(interrupt)),
        value = future => Ok(value),
    }
}

pub(crate) fn jittered_backoff(failures: u32) -> Duration {
    let ceiling = FIRST_BACKOFF.saturating_mul(1 << failures.saturating_sub(1).min(16)).min(LONGEST_BACKOFF);
    ceiling.mul_f64(0.5 + fastrand::f64() / 2.0)
}

impl<'a, H: Host> Driver<'a, H> {
    async fn finish(&mut self, job: &'a Job, reading: &'a mut Option<Reading<'a>>) -> Outcome<(), H> {
        if !self.run.checkpoint().is_final() {
            self.emit_events();
            if let Some(read) = self.read(job).await? {
                self.run.handle_reading(reading.insert(read), Timestamp::now());
            }
        }
        match self.plan.extractor.definition().cache_time() {
            _ if self.run.checkpoint().is_final() => self.save_unbilled().await,
            Some(life) => Box::pin(self.converse_once(life)).await,
            None => self.converse().await,
        }
    }

    /// `None` if the job has failed for want of its document.
    async fn read(&mut self, job: &'a Job) -> Outcome<Option<Reading<'a>>, H> {
        let plan = self.plan;
        for failures in 1.. {
            // A document that is in the job is ready at once, so the host is asked only if there is a wait.
            let read = tokio::select! {
                biased;
                read = plan.engine.sources().read(job, &plan.extractor) => read,
                interrupt = self.host.interrupted() => return Err(Stop::Interrupted(interrupt)),
            };
            let now = Timestamp::now();
            let failure = match read {
                Ok(reading) => return Ok(Some(reading)),
                Err(SourceError::Failed(failure)) => failure,
                Err(SourceError::Unreachable { cause, retry_after, patience }) => {
                    let pause = retry_after.unwrap_or_default().max(jittered_backoff(failures + 1));
                    let waited = self.run.handle_unreachable(now);
                    if patience.is_none_or(|patience| waited.saturating_add(pause) < patience) {
                        (failures == 1 && patience.is_none())
                            .then(|| tracing::warn!("waiting for a document: {cause}"));
                        Box::pin(self.save_unbilled()).await?;
                        wait(self.host, tokio::time::sleep(pause)).await?;
                        continue;
                    }
                    Failure::new(ErrorTag::FetchError, format!("gave up after {} s: {cause}", waited.as_secs()))
                }
            };
            self.run.fail(failure, now);
            break;
        }
        Ok(None)
    }

    /// Does the work unless the cache has it, or another job is about to put it there.
    async fn converse_once(&mut self, life: Duration) -> Outcome<(), H> {
        let (engine, key) = (&self.plan.engine.0, self.run.cache_key(&self.plan.model_identity()));
        let _turn = wait(self.host, engine.turns.line(key).lock_owned()).await?;
        let (known, is_shared) = loop {
            match self.host.look_up(key).await.map_err(Stop::Interrupted)? {
                None => break (engine.cache.get(&key.to_string()).await, false),
                Some(Lookup::Hit(json)) => break (Some(json), true),
                Some(Lookup::Miss) => break (None, true),
                Some(Lookup::Busy) => wait(self.host, tokio::time::sleep(CACHE_POLL)).await?,
            }
        };
        if let Some(cached) = known.and_then(|json| Checkpoint::from_json(&json).ok()).filter(Checkpoint::is_final) {
            self.run.handle_cache_hit(cached, Timestamp::now());
            return self.save_unbilled().await;
        }
        self.converse().await?;
        match self.run.for_cache().map(|cached| cached.to_json()) {
            Some(json) if is_shared => self.host.keep(key, json, life).await,
            Some(json) => _ = engine.cache.put(&key.to_string(), json, Some(life)).await,
            None => {}
        }
        Ok(())
    }

    async fn converse(&mut self) -> Outcome<(), H> {
        while let Some((stage, question)) = self.run.question() {
            match self.plan.routes(stage, question) {
                Ok(routes) => {
                    let mut turns = [(&routes.primary, routes.fallback.is_some())]
                        .into_iter()
                        .chain(routes.fallback.iter().zip([false]));
                    while let Some((route, may_divert)) = turns.next()
                        && !self.attempt(route, may_divert).await?
                    {}
                }
                Err(failure) => self.fail(failure).await?,
            }
        }
        Ok(())
    }

    pub async fn fail(&mut self, failure: Failure) -> Outcome<(), H> {
        self.run.fail(failure, Timestamp::now());
        self.save_unbilled().await
    }

    /// Boxed, as it is on no job's usual way.
    pub fn save_unbilled(&mut self) -> impl Future<Output = Outcome<(), H>> {
        Box::pin(self.save(Usage::default(), ""))
    }

    pub async fn save(&mut self, spent: Usage, model: &str) -> Outcome<(), H> {
        // A job can end without needing an answer that a provider's batch has billed it for.
        if self.run.checkpoint().is_final()
            && let Some(Deferred::Replied { usage, .. }) = self.host.take_deferred()
        {
            self.run.handle_spend(usage);
        }
        self.host.save(self.run.checkpoint(), spent, model).await.map_err(Stop::Interrupted)?;
        self.emit_events();
        Ok(())
    }

    fn emit_events(&mut self) {
        self.run.take_events().into_iter().for_each(|event| self.host.emit(event));
    }
}
