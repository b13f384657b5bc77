//! A job's way through Redis: recorded, confirmed, claimed, checkpointed and finished.

use fieldmill_core::{Checkpoint, Digest, FAILURE_WINDOW, Failure, JobResult, Usage, Usd, Verdict, excerpt};
use fieldmill_engine::Deferred;
use redis::{Cmd, RedisWrite, ToRedisArgs};

use super::orders::StoredAnswer;
use super::{Scope, Store, ledger, script};
use crate::control::BatchId;
use crate::error::{FleetError, Result, to_json};
use crate::message::{JobKey, unseal};

/// What a batch already knew of a document.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sighting {
    /// Never seen, or never confirmed: publish it.
    New,
    Queued,
    Done,
    /// This same submit has brought it already.
    Repeated,
    /// Its id belongs to other content.
    Conflict,
}

/// One worker's hold on one job. It lasts while the worker's heartbeat does, and `holder` fences its writes.
pub(crate) struct Lease<'a> {
    pub batch: &'a BatchId,
    pub job: JobKey,
    pub worker: &'a str,
    /// The worker, then a number unique in it.
    pub holder: String,
}

pub(crate) enum Claim {
    Claimed {
        crashes: u32,
        checkpoint: Box<Checkpoint>,
        deferral: Option<Box<Deferral>>,
    },
    Finished,
    /// A live worker has it.
    Held,
    /// More workers have died with it than the claim allowed.
    Suspect {
        crashes: u32,
    },
}

/// A job's call in a provider's batch.
pub(crate) enum Deferral {
    Waiting,
    Ended(Deferred),
}

/// What a save settles beside the checkpoint.
#[derive(Clone, Copy, Default)]
pub(crate) struct Saving<'a> {
    /// The call, and its bound.
    pub reservation: Option<(u64, Usd)>,
    pub spent: Usage,
    pub model: &'a str,
    /// Whether the checkpoint has taken in the answer from a provider's batch.
    pub uses_answer: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reserved {
    Granted,
    /// The budget has no room until calls in flight settle.
    Wait,
    BudgetSpent,
    DailyBudgetSpent,
    /// The batch is paused or cancelled.
    Stopped,
    LeaseLost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Saved {
    Stored,
    /// The spend is recorded, but the job is someone else's now.
    Fenced,
    /// Redis knows neither the lease nor the call, so nothing is recorded.
    LeaseLost,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Finished {
    Now,
    Already,
    /// Too many of the latest jobs have failed, for these causes.
    Failing(Vec<Failure>),
    /// Redis has lost the checkpoint, and with it the job's spend.
    CheckpointLost,
}

impl ToRedisArgs for JobKey {
    fn write_redis_args<W: ?Sized + RedisWrite>(&self, out: &mut W) {
        (&self.key.as_bytes()[..], self.revision, &self.digest.as_bytes()[..]).write_redis_args(out);
    }
}

pub(super) fn step(name: &str) -> Cmd {
    let mut step = Cmd::with_capacity(20, 256);
    step.arg(name);
    step
}

impl Lease<'_> {
    pub(super) fn step(&self, name: &str) -> Cmd {
        let mut step = step(name);
        step.arg(&self.job.key.as_bytes()[..]).arg(&self.holder);
        step
    }
}

fn parse_checkpoint(json: Option<String>) -> Result<Checkpoint> {
    let parsed = json.as_deref().map(Checkpoint::from_json).transpose();
    Ok(parsed
        .map_err(|error| FleetError::Unreadable { what: "a checkpoint", cause: error.to_string() })?
        .unwrap_or_default())
}

impl Store {
    /// `submit` tells one input from another. `is_retry` says that an earlier try may have been applied.
    pub async fn register(
        &self,
        batch: &BatchId,
        submit: u32,
        is_retry: bool,
        jobs: &[JobKey],
    ) -> Result<Vec<Sighting>> {
        let mut script = self.batch_script(script!("batch", "register"), batch.into());
        script.arg(submit).arg(u8::from(is_retry));
        script.arg(jobs);
        let letters: String = self.run(&script, Some(batch)).await?;
        let sighting = |letter| match letter {
            'N' => Sighting::New,
            'Q' => Sighting::Queued,
            'D' => Sighting::Done,
            'R' => Sighting::Repeated,
            _ => Sighting::Conflict,
        };
        Ok(letters.chars().map(sighting).collect())
    }

    /// The digest of the document that the batch holds under each key, if it holds one.
    pub async fn digests(&self, batch: &BatchId, keys: &[Digest]) -> Result<Vec<Option<Digest>>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let mut script = self.batch_script(script!("batch", "digests"), batch.into());
        for key in keys {
            script.arg(key.as_bytes());
        }
        let digests: Vec<Vec<u8>> = self.run(&script, Some(batch)).await?;
        Ok(digests.into_iter().map(|bytes| <[u8; 16]>::try_from(bytes).ok().map(Digest::from)).collect())
    }

    pub async fn confirm(&self, batch: &BatchId, jobs: &[JobKey]) -> Result<()> {
        let mut script = self.batch_script(script!("batch", "confirm"), batch.into());
        script.arg(jobs);
        self.run(&script, Some(batch)).await
    }

    pub async fn claim(&self, lease: &Lease<'_>, most_crashes: u32) -> Result<Claim> {
        let mut claim = step("claim");
        claim.arg(lease.job).arg(&lease.holder).arg(most_crashes);
        let (verdict, crashes, checkpoint, deferred): (String, u32, Option<String>, Option<Vec<u8>>) =
            self.step(lease.batch.into(), claim).await?;
        let deferral = deferred.map(|stored| match stored.strip_prefix(b"A") {
            Some(json) => {
                unseal::<StoredAnswer>("a provider batch's answer", json).map(|stored| Deferral::Ended(stored.answer))
            }
            None => Ok(Deferral::Waiting),
        });
        Ok(match verdict.as_str() {
            "claimed" => Claim::Claimed {
                crashes,
                checkpoint: Box::new(parse_checkpoint(checkpoint)?),
                deferral: deferral.transpose()?.map(Box::new),
            },
            "finished" => Claim::Finished,
            "suspect" => Claim::Suspect { crashes },
            _ => Claim::Held,
        })
    }

    /// `call` is a number unique in the worker.
    pub async fn reserve(&self, lease: &Lease<'_>, call: u64, bound: Usd, is_deferred: bool) -> Result<Reserved> {
        let mut reserve = lease.step("reserve");
        reserve.arg(lease.worker).arg(call).arg(bound.nanos).arg(ledger::today()).arg(u8::from(is_deferred));
        Ok(match self.step::<String>(lease.batch.into(), reserve).await?.as_str() {
            "granted" => Reserved::Granted,
            "wait" => Reserved::Wait,
            "budget" => Reserved::BudgetSpent,
            "daily" => Reserved::DailyBudgetSpent,
            "stopped" => Reserved::Stopped,
            _ => Reserved::LeaseLost,
        })
    }

    pub async fn save(&self, lease: &Lease<'_>, checkpoint: &Checkpoint, saving: Saving<'_>) -> Result<Saved> {
        let Saving { reservation, spent, model, uses_answer } = saving;
        let mut save = lease.step("save");
        save.arg(lease.worker);
        match reservation {
            Some((call, bound)) => save.arg(call).arg(bound.nanos),
            None => save.arg("").arg(0),
        };
        ledger::add_changes(save.arg(checkpoint.to_json()).arg(u8::from(uses_answer)), &spent, model);
        Ok(match self.step::<String>(lease.batch.into(), save).await?.as_str() {
            "saved" => Saved::Stored,
            "fenced" => Saved::Fenced,
            _ => Saved::LeaseLost,
        })
    }

    /// For a call whose batch has been deleted meanwhile.
    pub async fn forget_call(&self, worker: &str, call: u64) -> Result<()> {
        self.query(redis::cmd("HDEL").arg(self.key(&format!("calls:{worker}"))).arg(call)).await
    }

    pub async fn release(&self, lease: &Lease<'_>, has_crashed: bool) -> Result<()> {
        let mut release = lease.step("release");
        release.arg(u8::from(has_crashed));
        self.step(lease.batch.into(), release).await
    }

    /// For a job whose spend has been saved with its checkpoint.
    pub async fn finish(&self, batch: &BatchId, job: &JobKey, result: &JobResult) -> Result<Finished> {
        self.finish_with(batch.into(), job, result, None).await
    }

    /// For a result that Redis may know nothing about. True if some of `spent` was missing from the ledger.
    pub async fn restore_result(&self, scope: Scope<'_>, result: &JobResult, spent: Usage) -> Result<bool> {
        let (job, key) = (JobKey::of(result), self.batch_key(scope.batch(), ":checkpoints"));
        let checkpoint = parse_checkpoint(self.query(redis::cmd("HGET").arg(key).arg(&job.key.as_bytes()[..])).await?)?;
        let finished = self.finish_with(scope, &job, result, Some(spent.beyond(checkpoint.usage()))).await?;
        Ok(finished != Finished::Already && !checkpoint.is_final())
    }

    async fn finish_with(
        &self,
        scope: Scope<'_>,
        job: &JobKey,
        result: &JobResult,
        unrecorded: Option<Usage>,
    ) -> Result<Finished> {
        let state = match result.verdict() {
            Verdict::Succeeded => "S",
            Verdict::Defaulted => "D",
            Verdict::Failed => "F",
            Verdict::Cancelled => "C",
        };
        let cause = result
            .extraction_failure()
            .map(|failure| to_json(&Failure::new(failure.tag, excerpt(&failure.message, 300))));
        let mut finish = step("finish");
        finish
            .arg(job)
            .arg(state)
            .arg(result.finished_at.as_second())
            .arg(cause.unwrap_or_default())
            .arg(FAILURE_WINDOW);
        finish
            .arg(result.handle.as_ref().map_or("", |handle| &handle.output_handle))
            .arg(u8::from(unrecorded.is_none()));
        let model = result.model.as_deref().unwrap_or_default();
        ledger::add_changes(&mut finish, &unrecorded.unwrap_or_default(), model);
        match result.verdict() {
            Verdict::Succeeded if result.details.cached => _ = finish.arg("cached").arg(1),
            Verdict::Succeeded if !model.is_empty() => {
                _ = finish.arg(format!("{}{model}", ledger::MODEL_RECORDS)).arg(1)
            }
            _ => {}
        }
        let reply: Vec<String> = self.step(scope, finish).await?;
        let failure = |entry: &String| serde_json::from_str(entry.split_once(' ')?.1).ok();
        Ok(match reply.first().map(String::as_str) {
            Some("finished") => Finished::Now,
            Some("failing") => Finished::Failing(reply.iter().filter_map(failure).collect()),
            Some("lost") => Finished::CheckpointLost,
            _ => Finished::Already,
        })
    }
}
