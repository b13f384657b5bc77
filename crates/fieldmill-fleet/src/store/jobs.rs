//! A job's way through Redis: recorded, confirmed, claimed, checkpointed and finished.

use fieldmill_core::policy::{FAILURE_WINDOW, Registration};
use fieldmill_core::{
    Checkpoint, CheckpointUpdate, Digest, Failure, JobResult, StoredAnswers, Usage, Verdict, excerpt,
};
use fieldmill_engine::{Deferred, Reservation, Settlement};
use redis::{Cmd, RedisWrite, ToRedisArgs};

use super::provider_batches::StoredAnswer;
use super::{Scope, Store, ledger, script, verdicts};
use crate::control::BatchId;
use crate::error::{FleetError, Result, to_json};
use crate::message::{JobKey, unseal};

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
        stored: Box<StoredJob>,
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

/// A job's checkpoint, and what Redis holds of its answers.
#[derive(Default)]
pub(crate) struct StoredJob {
    pub checkpoint: Checkpoint,
    pub answers: StoredAnswers,
}

/// A job's call in a provider's batch.
pub(crate) enum Deferral {
    Waiting,
    Ended(Deferred),
}

/// What a save settles beside the checkpoint.
#[derive(Clone, Copy, Default)]
pub(crate) struct Saving<'a> {
    pub settlement: Settlement<'a>,
    /// Whether the checkpoint has taken in the answer from a provider's batch.
    pub uses_answer: bool,
}

verdicts! {
    Reserved {
        "granted" => Granted,
        /// The budget has no room until calls in flight settle.
        "wait" => Wait,
        "budget" => BudgetSpent,
        "daily" => DailyBudgetSpent,
        /// The batch is paused or cancelled.
        "stopped" => Stopped,
        "lost" => LeaseLost,
    }
}

verdicts! {
    Saved {
        "saved" => Stored,
        /// Redis has lost earlier saves, as it can in a failover. Only the reservation is given back.
        "incomplete" => AnswersLost,
        /// The spend is recorded, but the job is someone else's now.
        "fenced" => Fenced,
        /// Redis knows neither the lease nor the call, so nothing is recorded.
        "lost" => LeaseLost,
    }
}

verdicts! {
    ClaimWord {
        "claimed" => Claimed,
        "finished" => Finished,
        "held" => Held,
        "suspect" => Suspect,
    }
}

verdicts! {
    FinishWord {
        "finished" => Now,
        "repeat" => Already,
        "failing" => Failing,
        "lost" => CheckpointLost,
    }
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

fn parse_stored(head: Option<String>, pieces: &[String]) -> Result<StoredJob> {
    let Some(head) = head else { return Ok(StoredJob::default()) };
    match Checkpoint::from_stored(&head, pieces) {
        Ok((checkpoint, answers)) => Ok(StoredJob { checkpoint, answers }),
        Err(error) => Err(FleetError::Unreadable { what: "a checkpoint", cause: error.to_string() }),
    }
}

impl Store {
    /// `submit` tells one input from another. `is_retry` says that an earlier try may have been applied.
    pub async fn register(
        &self,
        batch: &BatchId,
        submit: u32,
        is_retry: bool,
        jobs: &[JobKey],
    ) -> Result<Vec<Registration>> {
        let mut script = self.batch_script(script!("batch", "register"), batch.into());
        script.arg(submit).arg(u8::from(is_retry));
        script.arg(jobs);
        let letters: String = self.run(&script, Some(batch)).await?;
        let registration = |letter| match letter {
            'N' => Ok(Registration::New),
            'Q' => Ok(Registration::Queued),
            'D' => Ok(Registration::Done),
            'R' => Ok(Registration::Repeated),
            'X' => Ok(Registration::Conflict),
            other => Err(FleetError::Redis(format!("a script answered {other:?}, which is no registration"))),
        };
        letters.chars().map(registration).collect()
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
        let (word, crashes, head, deferred, pieces): (ClaimWord, u32, Option<String>, Option<Vec<u8>>, Vec<String>) =
            self.step(lease.batch.into(), claim).await?;
        let deferral = deferred.map(|stored| match stored.strip_prefix(b"A") {
            Some(json) => {
                unseal::<StoredAnswer>("a provider batch's answer", json).map(|stored| Deferral::Ended(stored.answer))
            }
            None => Ok(Deferral::Waiting),
        });
        Ok(match word {
            ClaimWord::Claimed => Claim::Claimed {
                crashes,
                stored: Box::new(parse_stored(head, &pieces)?),
                deferral: deferral.transpose()?.map(Box::new),
            },
            ClaimWord::Finished => Claim::Finished,
            ClaimWord::Suspect => Claim::Suspect { crashes },
            ClaimWord::Held => Claim::Held,
        })
    }

    /// The reservation's id is unique in the worker.
    pub async fn reserve(&self, lease: &Lease<'_>, wanted: Reservation, is_deferred: bool) -> Result<Reserved> {
        let mut reserve = lease.step("reserve");
        reserve
            .arg(lease.worker)
            .arg(wanted.id)
            .arg(wanted.bound.nanos)
            .arg(ledger::today())
            .arg(u8::from(is_deferred));
        self.step(lease.batch.into(), reserve).await
    }

    pub async fn save(&self, lease: &Lease<'_>, update: &CheckpointUpdate, saving: Saving<'_>) -> Result<Saved> {
        let Settlement { reservation, spent, model } = saving.settlement;
        let mut save = lease.step("save");
        save.arg(lease.worker);
        match reservation {
            Some(Reservation { id, bound }) => save.arg(id).arg(bound.nanos),
            None => save.arg("").arg(0),
        };
        save.arg(&update.head);
        match &update.answers {
            Some(answers) => save.arg(answers.kept).arg(answers.piece.as_deref().unwrap_or_default()),
            None => save.arg("").arg(""),
        };
        ledger::add_changes(save.arg(u8::from(saving.uses_answer)), &spent, model);
        self.step(lease.batch.into(), save).await
    }

    /// Drops the reservation of a call whose batch has been deleted meanwhile.
    pub async fn forget_call(&self, worker: &str, call: u64) -> Result<()> {
        self.query(redis::cmd("HDEL").arg(self.key(&format!("calls:{worker}"))).arg(call)).await
    }

    pub async fn release(&self, lease: &Lease<'_>, has_crashed: bool) -> Result<()> {
        let mut release = lease.step("release");
        release.arg(u8::from(has_crashed));
        self.step(lease.batch.into(), release).await
    }

    /// Marks a job as finished. Its spend has been saved with its checkpoint.
    pub async fn finish(&self, batch: &BatchId, job: &JobKey, result: &JobResult) -> Result<Finished> {
        self.finish_with(batch.into(), job, result, None).await
    }

    /// Records a result that Redis may know nothing about. True if some of `spent` was missing from the ledger.
    pub async fn restore_result(&self, scope: Scope<'_>, result: &JobResult, spent: Usage) -> Result<bool> {
        let job = JobKey::of(result);
        let key = self.batch_key(scope.batch(), ":checkpoints");
        let head = self.query(redis::cmd("HGET").arg(key).arg(&job.key.as_bytes()[..])).await?;
        let checkpoint = parse_stored(head, &[])?.checkpoint;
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
        if result.verdict() == Verdict::Succeeded {
            if result.details.cached {
                finish.arg("cached").arg(1);
            } else if let Some(model) = &result.model {
                finish.arg(format!("{}{model}", ledger::MODEL_RECORDS)).arg(1);
            }
            if !result.flags.is_empty() {
                finish.arg("flagged").arg(1);
            }
        }
        let (word, failures): (FinishWord, Vec<String>) = self.step(scope, finish).await?;
        let failure = |entry: &String| serde_json::from_str(entry.split_once(' ')?.1).ok();
        Ok(match word {
            FinishWord::Now => Finished::Now,
            FinishWord::Already => Finished::Already,
            FinishWord::Failing => Finished::Failing(failures.iter().filter_map(failure).collect()),
            FinishWord::CheckpointLost => Finished::CheckpointLost,
        })
    }
}
