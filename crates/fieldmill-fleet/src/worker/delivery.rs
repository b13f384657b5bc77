//! One delivery, from the broker's hands and back: claim, run, publish, mark finished, and only then acknowledge.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fieldmill_core::{Checkpoint, ErrorTag, Failure, Job, JobResult, Submission, Tier};
use fieldmill_engine::{BatchQueue, Deferred, EventSink, JobStore, JobTrace, Settlement, Stop};
use futures_util::FutureExt;
use jiff::Timestamp;
use lapin::message::Delivery;
use tokio::sync::SemaphorePermit;

use super::Context;
use super::acknowledgements::AckGuard;
use super::host::{FleetHost, HoldClock, Interrupt, interrupt_for};
use super::requeue::{move_to, park};
use super::subscriptions::Source;
use crate::broker::Queue;
use crate::control::WAITING_LANE;
use crate::error::{FleetError, Result};
use crate::message::{Envelope, ReturnAddress, Task, read_header};
use crate::store::{Claim, Deferral, Lease, StoredJob};

pub(super) const QUARANTINE_PLACES: u32 = 64;
/// One death is ordinary. From the second a job shares the worker with 63 other suspects, then with 7, then none.
const INNOCENT_CRASHES: u32 = 1;
/// Three deaths as the worker's only suspect.
const FATAL_CRASHES: u32 = 7;
/// A duplicate's twin usually finishes within this; else the duplicate is parked.
const DUPLICATE_WAITS: [Duration; 3] =
    [Duration::from_millis(20), Duration::from_millis(100), Duration::from_millis(400)];

/// What is left to do with a delivery.
enum Disposition {
    Acknowledge,
    Requeue,
    /// To the end of this lane.
    Park(usize),
}

pub(super) async fn handle(context: Arc<Context>, source: Arc<Source>, message: Delivery, guard: AckGuard) {
    let fleet = &context.fleet;
    let address = ReturnAddress::of(&message.properties);
    let envelope = match read_header::<Envelope>("a queued job", &message.properties) {
        Some(Ok(envelope)) => envelope,
        // A producer has published straight to the batch's queue.
        None => {
            return Box::pin(move_to(&context, &source, &message, guard, Queue::Intake, address.properties())).await;
        }
        Some(Err(error)) => {
            fleet.warn(&error);
            return Box::pin(park(&context, &source, &message, guard, source.lane)).await;
        }
    };
    let holder = format!("{} {}", context.id, context.next_number());
    let lease = Lease { batch: &source.id, job: envelope.job, worker: &context.id, holder };
    let work = Work {
        context: &context,
        source: &source,
        lease: &lease,
        envelope: &envelope,
        address: &address,
        body: &message.data,
    };

    let outcome = AssertUnwindSafe(work.run()).catch_unwind().await;
    let has_panicked = outcome.is_err();
    let disposition = match outcome {
        Ok(Ok(disposition)) => disposition,
        // The batch is gone, and its queue with it.
        Ok(Err(FleetError::UnknownBatch(_))) | Err(_) => Disposition::Requeue,
        Ok(Err(error)) => {
            fleet.warn(&error);
            Disposition::Park(source.lane)
        }
    };
    if !matches!(disposition, Disposition::Acknowledge) {
        context.unless_stuck(fleet.retry(|| fleet.store.release(&lease, has_panicked))).await;
    }
    match disposition {
        Disposition::Acknowledge => guard.acknowledge(),
        Disposition::Requeue => drop(guard),
        Disposition::Park(lane) => Box::pin(park(&context, &source, &message, guard, lane)).await,
    }
}

pub(super) struct Work<'a> {
    pub context: &'a Arc<Context>,
    pub source: &'a Source,
    pub lease: &'a Lease<'a>,
    pub envelope: &'a Envelope,
    pub address: &'a ReturnAddress,
    pub body: &'a [u8],
}

/// A claimed job's starting point.
struct Claimed<'a> {
    stored: StoredJob,
    crashes: u32,
    answer: Option<Box<Deferred>>,
    quarantine: Option<SemaphorePermit<'a>>,
}

impl<'a> Work<'a> {
    async fn run(&self) -> Result<Disposition> {
        let clock = HoldClock::start(self.context);
        let claimed = match self.context.unless_stuck(self.claim(clock)).await.transpose()? {
            Some(Ok(claimed)) => claimed,
            Some(Err(disposition)) => return Ok(disposition),
            None => return Ok(Disposition::Requeue),
        };
        let submission = match &self.envelope.task {
            Task::Refuse(refusal) => Err(refusal.clone()),
            _ => Submission::from_message(self.body),
        };
        let subject = submission.as_ref().map_or_else(|refusal| &refusal.subject, |submission| &submission.job.subject);
        let asked_level = submission.as_ref().ok().and_then(|submission| submission.job.events);
        let trace = JobTrace::start(subject, self.address.traceparent.as_deref(), Some(self.source.queue.as_str()));
        let address = ReturnAddress { traceparent: trace.traceparent(), ..self.address.clone() };
        let checkpoint = claimed.stored.checkpoint.clone();
        let mut host = FleetHost {
            context: self.context,
            source: self.source,
            lease: self.lease,
            subject,
            address: &address,
            level: asked_level
                .or(self.source.batch.control.borrow().options.events)
                .unwrap_or(self.context.settings.events),
            clock: Mutex::new(clock),
            saved: tokio::sync::Mutex::new(claimed.stored.into()),
            answer: Mutex::new(claimed.answer),
            has_used_answer: false.into(),
            is_deferred: false,
            quarantine: Mutex::new(claimed.quarantine),
        };

        let ending = match (&submission, &self.envelope.task) {
            _ if checkpoint.is_final() => Ok(checkpoint),
            (Err(refusal), _) => fail(&host, checkpoint, refusal.failure.clone()).await,
            (_, Task::Fail(failure)) => fail(&host, checkpoint, failure.clone()).await,
            _ if claimed.crashes >= FATAL_CRASHES => {
                let message = format!(
                    "{} workers died while they held this job, the last three with no other suspect",
                    claimed.crashes
                );
                fail(&host, checkpoint, Failure::new(ErrorTag::WorkerCrashError, message)).await
            }
            (Ok(submission), _) => self.extract(submission, checkpoint, &mut host, &trace).await?,
        };
        let checkpoint = match ending {
            Ok(checkpoint) => checkpoint,
            Err(disposition) => return Ok(disposition),
        };
        let envelope = self.envelope;
        let result =
            JobResult::new(subject, envelope.job.digest, envelope.task.extractor(), envelope.job.revision, &checkpoint);
        let mut result = result.expect("the checkpoint is final");
        if let Some(submission) = submission.as_ref().ok().filter(|_| result.error.is_none() || result.defaulted)
            && let Ok(prepared) = self.context.extractors.prepare(self.context, &envelope.task, submission).await?
        {
            result.add_handle(&prepared.extractor().page_options(&submission.job), None);
        }
        // The outcome is saved, so if the services are away any worker can publish it later.
        let Some(delivered) = self.context.unless_stuck(self.deliver(&mut result, &checkpoint, &address)).await else {
            return Ok(Disposition::Requeue);
        };
        if delivered? {
            trace.finish(&result);
        }
        for event in checkpoint.closing_events() {
            host.emit(event);
        }
        Ok(Disposition::Acknowledge)
    }

    async fn claim(&self, clock: HoldClock) -> Result<std::result::Result<Claimed<'a>, Disposition>> {
        let fleet = &self.context.fleet;
        let mut most_crashes = INNOCENT_CRASHES;
        let mut quarantine = None;
        let mut waits = DUPLICATE_WAITS.into_iter();
        loop {
            match fleet.retry(|| fleet.store.claim(self.lease, most_crashes)).await? {
                Claim::Claimed { crashes, stored, deferral } => {
                    let answer = match deferral.map(|deferral| *deferral) {
                        // Even a cancelled job waits, so that its result shows what the provider bills for it.
                        Some(Deferral::Waiting) => return Ok(Err(Disposition::Park(WAITING_LANE))),
                        Some(Deferral::Ended(answer)) => Some(Box::new(answer)),
                        None => None,
                    };
                    return Ok(Ok(Claimed { stored: *stored, crashes, answer, quarantine }));
                }
                Claim::Finished => return Ok(Err(Disposition::Acknowledge)),
                Claim::Held => match waits.next() {
                    Some(wait) => tokio::time::sleep(wait).await,
                    None => return Ok(Err(Disposition::Park(self.source.lane))),
                },
                Claim::Suspect { crashes } => {
                    drop(quarantine.take());
                    let places = 8u32.saturating_pow(crashes - INNOCENT_CRASHES - 1).min(QUARANTINE_PLACES);
                    tokio::select! {
                        permit = self.context.quarantine.acquire_many(places) => quarantine = permit.ok(),
                        () = clock.expired(self.source) => return Ok(Err(Disposition::Requeue)),
                    }
                    most_crashes = crashes;
                }
            }
        }
    }

    /// The final checkpoint, saved; or what to do with a job that has none yet.
    async fn extract(
        &self,
        submission: &Submission,
        checkpoint: Checkpoint,
        host: &mut FleetHost<'_>,
        trace: &JobTrace,
    ) -> Result<std::result::Result<Checkpoint, Disposition>> {
        let job: &Job = &submission.job;
        let control = self.source.batch.control();
        let (checkpoint, stop) = match interrupt_for(&control, &job.subject.id) {
            Some(interrupt) => (checkpoint, Some(Stop::Interrupted(interrupt))),
            None => match self.context.extractors.prepare(self.context, &self.envelope.task, submission).await? {
                Err(reason) => (checkpoint, Some(Stop::Blocked(reason))),
                Ok(prepared) => {
                    host.is_deferred = prepared.extractor().definition().tier == Tier::Batch;
                    prepared.drive(job, checkpoint, host, trace).await
                }
            },
        };
        Ok(match stop {
            None => Ok(checkpoint),
            Some(Stop::Interrupted(Interrupt::Requeue)) => Err(Disposition::Requeue),
            Some(Stop::Interrupted(Interrupt::Park)) => Err(Disposition::Park(self.source.lane)),
            Some(Stop::Interrupted(Interrupt::Wait)) => Err(Disposition::Park(WAITING_LANE)),
            Some(Stop::Interrupted(Interrupt::Cancel)) => {
                // The job may have been submitted after a `resume` that this worker has yet to hear of.
                let fleet = &self.context.fleet;
                let control = self.source.batch.control();
                let is_current = self.context.unless_stuck(fleet.retry(|| fleet.store.is_current(&control))).await;
                if is_current.transpose()? != Some(true)
                    || interrupt_for(&control, &job.subject.id) != Some(Interrupt::Cancel)
                {
                    self.context.batch_cache.stale.notify_one();
                    return Ok(Err(Disposition::Requeue));
                }
                fail(host, checkpoint, Failure::new(ErrorTag::CancelledError, "the job was cancelled")).await
            }
            Some(Stop::Blocked(reason)) => {
                // A refusal from before the last resume says nothing about now.
                let pause = self
                    .context
                    .fleet
                    .pause_for(self.lease.batch, &reason, None, |now| now.sequence == control.sequence);
                self.context.unless_stuck(pause).await.transpose()?;
                Err(Disposition::Requeue)
            }
        })
    }
}

async fn fail(
    host: &FleetHost<'_>,
    mut checkpoint: Checkpoint,
    failure: Failure,
) -> std::result::Result<Checkpoint, Disposition> {
    if let Some(Deferred::Replied { usage, .. }) = host.take_deferred() {
        checkpoint.add_spend(usage);
    }
    checkpoint.fail(failure, Timestamp::now());
    Box::pin(host.save(&checkpoint, Settlement::default())).await.map(|()| checkpoint).map_err(|_| Disposition::Requeue)
}
