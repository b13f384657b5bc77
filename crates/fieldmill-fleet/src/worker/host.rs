//! One job's surroundings in the fleet: its lease, its batch's controls and budget, and its events.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fieldmill_core::{Checkpoint, Digest, EventKind, EventLevel, StoredAnswers, Subject, Usd, lock};
use fieldmill_engine::{
    Admission, BatchQueue, Deferred, EventSink, JobControl, JobStore, Lookup, Reservation, Settlement, SharedCache,
    reasons,
};
use fieldmill_models::Encoded;
use jiff::Timestamp;
use tokio::sync::SemaphorePermit;
use tokio::time::Instant;

use super::Context;
use super::subscriptions::Source;
use crate::JobHold;
use crate::batches::IfMissing;
use crate::control::Control;
use crate::error::Result;
use crate::message::ReturnAddress;
use crate::store::{CacheState, Claim, Lease, Reserved, Saved, Saving, StoredJob};

const DAY_SECONDS: i64 = 86_400;
/// However much progress it makes, a job is handed back after this many holds, inside the consumer timeout.
const HOLDS_PER_DELIVERY: u32 = 10;

/// Why a job stops short of its outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Interrupt {
    /// It goes back to the front of its queue.
    Requeue,
    /// It goes to the end of its queue, so that the jobs behind it can run.
    Park,
    /// It goes to the waiting lane, until a provider's batch has ended.
    Wait,
    Cancel,
}

pub(super) struct FleetHost<'a> {
    pub context: &'a Arc<Context>,
    pub source: &'a Source,
    pub lease: &'a Lease<'a>,
    pub subject: &'a Subject,
    pub address: &'a ReturnAddress,
    pub level: EventLevel,
    pub clock: Mutex<HoldClock>,
    pub saved: tokio::sync::Mutex<LastSave>,
    /// What a provider's batch gave for the job, until the engine takes it.
    pub answer: Mutex<Option<Box<Deferred>>>,
    pub has_used_answer: AtomicBool,
    /// Whether the job's calls go into providers' batches.
    pub is_deferred: bool,
    /// A job that workers have died with holds this until it has come through a call.
    pub quarantine: Mutex<Option<SemaphorePermit<'a>>>,
}

/// What was last saved, in case Redis loses it.
pub(super) struct LastSave {
    /// It is `None` once the job has its outcome, and so needs no further call.
    checkpoint: Option<Checkpoint>,
    answers: StoredAnswers,
    /// Another worker has had the job since, so nothing of this one's may be put back.
    is_fenced: bool,
}

impl From<StoredJob> for LastSave {
    fn from(StoredJob { checkpoint, answers }: StoredJob) -> Self {
        Self { checkpoint: Some(checkpoint), answers, is_fenced: false }
    }
}

/// When a delivery that is waiting must go back to the broker.
#[derive(Clone, Copy)]
pub(super) struct HoldClock {
    hold: Duration,
    delivered_at: Instant,
    progressed_at: Instant,
}

impl HoldClock {
    pub fn start(context: &Context) -> Self {
        let now = Instant::now();
        Self {
            hold: Duration::from_secs(context.settings.hold_seconds.get().into()),
            delivered_at: now,
            progressed_at: now,
        }
    }

    fn deadline(&self) -> Instant {
        (self.progressed_at + self.hold).min(self.delivered_at + self.hold * HOLDS_PER_DELIVERY)
    }

    /// Completes when a job of `source` has waited long enough, or its queue is no longer consumed.
    pub async fn expired(&self, source: &Source) {
        let _ = tokio::time::timeout_at(self.deadline(), source.retired.cancelled()).await;
    }
}

pub(super) fn interrupt_for(control: &Control, job_id: &str) -> Option<Interrupt> {
    match control.hold_on(job_id)? {
        JobHold::Cancelled => Some(Interrupt::Cancel),
        JobHold::Paused => Some(Interrupt::Park),
    }
}

impl FleetHost<'_> {
    /// Stores `checkpoint` and notes that in `saved`. False if the job is someone else's now.
    async fn store(&self, checkpoint: &Checkpoint, saved: &mut LastSave, saving: Saving<'_>) -> Result<bool> {
        let fleet = &self.context.fleet;
        let update = saved.answers.update_to(checkpoint);
        match fleet.retry(|| fleet.store.save(self.lease, &update, saving)).await? {
            Saved::Stored => Ok(true),
            Saved::LeaseLost | Saved::AnswersLost => Box::pin(self.restore(checkpoint, saved)).await,
            Saved::Fenced => {
                saved.is_fenced = true;
                Ok(false)
            }
        }
    }

    /// After Redis has lost data: takes the lease again, and puts back `checkpoint` with all that it has spent.
    async fn restore(&self, checkpoint: &Checkpoint, saved: &mut LastSave) -> Result<bool> {
        let fleet = &self.context.fleet;
        if saved.is_fenced {
            return Ok(false);
        }
        let Claim::Claimed { stored, .. } = fleet.retry(|| fleet.store.claim(self.lease, u32::MAX)).await? else {
            return Ok(false);
        };
        // An outcome that someone else has fixed may be published already.
        if stored.checkpoint.is_final() {
            return Ok(false);
        }
        let spent = checkpoint.usage().beyond(stored.checkpoint.usage());
        let settlement = Settlement { reservation: None, spent, model: checkpoint.model() };
        saved.answers = stored.answers;
        let update = saved.answers.update_to(checkpoint);
        let saving = Saving { settlement, uses_answer: false };
        Ok(fleet.retry(|| fleet.store.save(self.lease, &update, saving)).await? == Saved::Stored)
    }

    /// Gives the batch its waiting lane. False if it had none: the workers then take more of its jobs at once.
    async fn has_waiting_lane(&self) -> bool {
        let has_lane = self.source.batch.control.borrow().defers;
        if !has_lane {
            let add_lane = |control: &mut Control| {
                control.defers = true;
                Ok(())
            };
            self.context
                .unless_stuck(self.context.fleet.change(&self.lease.batch.name, IfMissing::Fail, add_lane))
                .await;
        }
        has_lane
    }

    /// `None` if the job is someone else's now.
    async fn try_reserve(&self, bound: Usd) -> Result<Option<Admission>> {
        let fleet = &self.context.fleet;
        let wanted = Reservation { id: self.context.next_number(), bound };
        let options = self.source.batch.control.borrow().options;
        let wait = || Some(Admission::Wait(self.source.batch.budget_line.clone()));
        let (reason, until) = match fleet.retry(|| fleet.store.reserve(self.lease, wanted, self.is_deferred)).await? {
            Reserved::Granted => return Ok(Some(Admission::Granted(wanted))),
            // For a stop, the next heartbeat brings the control that interrupts this job.
            Reserved::Wait | Reserved::Stopped => return Ok(wait()),
            Reserved::LeaseLost => {
                let mut saved = self.saved.lock().await;
                let Some(checkpoint) = saved.checkpoint.clone() else { return Ok(None) };
                return Ok(if Box::pin(self.restore(&checkpoint, &mut saved)).await? { wait() } else { None });
            }
            Reserved::BudgetSpent => (reasons::budget(options.budget.unwrap_or_default(), bound), None),
            Reserved::DailyBudgetSpent => {
                let midnight = Timestamp::from_second((Timestamp::now().as_second() / DAY_SECONDS + 1) * DAY_SECONDS);
                (reasons::daily_budget(options.daily_budget.unwrap_or_default(), bound), midnight.ok())
            }
        };
        let is_same_cap = |control: &Control| {
            (control.options.budget, control.options.daily_budget) == (options.budget, options.daily_budget)
        };
        Box::pin(fleet.pause_for(self.lease.batch, &reason, until, is_same_cap)).await?;
        Ok(wait())
    }

    /// Completes once none of the job's calls has had a reply for too long, or its queue is no longer consumed.
    async fn held_too_long(&self) {
        loop {
            let clock = *lock(&self.clock);
            clock.expired(self.source).await;
            if self.source.retired.is_cancelled() || lock(&self.clock).deadline() <= Instant::now() {
                return;
            }
        }
    }
}

impl JobControl for FleetHost<'_> {
    type Interrupt = Interrupt;

    async fn interrupted(&self) -> Interrupt {
        let mut controls = self.source.batch.control.subscribe();
        let mut interrupt = None;
        let held = controls.wait_for(|control| {
            interrupt = interrupt_for(control, &self.subject.id);
            interrupt.is_some()
        });
        tokio::select! {
            biased;
            _ = held => {}
            () = self.held_too_long() => {}
        }
        interrupt.unwrap_or(Interrupt::Requeue)
    }

    fn note_limited(&self) {
        lock(&self.context.batch_cache.limited).insert(self.lease.batch.name.clone());
    }
}

impl JobStore for FleetHost<'_> {
    fn has_budget(&self) -> bool {
        self.source.batch.control.borrow().options.has_budget()
    }

    async fn reserve(&self, bound: Usd) -> std::result::Result<Admission, Interrupt> {
        match self.context.unless_stuck(self.try_reserve(bound)).await {
            Some(Ok(Some(admission))) => Ok(admission),
            Some(Ok(None) | Err(_)) | None => Err(Interrupt::Requeue),
        }
    }

    /// A reply has been paid for, so this waits for Redis even while the worker is stopping.
    async fn save(&self, checkpoint: &Checkpoint, settlement: Settlement<'_>) -> std::result::Result<(), Interrupt> {
        let saving = Saving { settlement, uses_answer: self.has_used_answer.swap(false, Ordering::Relaxed) };
        let mut saved = self.saved.lock().await;
        let stored = self.store(checkpoint, &mut saved, saving).await;
        if let Some(reservation) = settlement.reservation {
            lock(&self.quarantine).take();
            if stored.is_err() {
                let _ = Box::pin(self.context.fleet.store.forget_call(self.lease.worker, reservation.id)).await;
            }
        }
        if settlement.spent.total_tokens() > 0 {
            lock(&self.clock).progressed_at = Instant::now();
        }
        saved.checkpoint = (!checkpoint.is_final()).then(|| checkpoint.clone());
        if matches!(stored, Ok(true)) { Ok(()) } else { Err(Interrupt::Requeue) }
    }
}

impl EventSink for FleetHost<'_> {
    fn emit(&self, event: EventKind) {
        if self.level.includes(&event) {
            self.context.events.send(self.subject, self.address, event);
        }
    }
}

impl SharedCache for FleetHost<'_> {
    async fn look_up(&self, key: Digest) -> std::result::Result<Option<Lookup>, Interrupt> {
        let fleet = &self.context.fleet;
        match self.context.unless_stuck(fleet.retry(|| fleet.store.look_up(self.lease, key, self.is_deferred))).await {
            Some(Ok(CacheState::Known(lookup))) => Ok(Some(lookup)),
            Some(Ok(CacheState::Deferred)) if self.has_waiting_lane().await => Err(Interrupt::Wait),
            Some(Ok(CacheState::Deferred)) => Err(Interrupt::Park),
            Some(Err(_)) | None => Err(Interrupt::Requeue),
        }
    }

    async fn keep(&self, key: Digest, json: String, ttl: Duration) {
        if let Err(error) = self.context.fleet.store.keep(key, &json, ttl).await {
            self.context.fleet.warn(&error);
        }
    }
}

impl BatchQueue for FleetHost<'_> {
    async fn defer(&self, reservation: Reservation, model: &str, request: Encoded) -> Option<Interrupt> {
        let is_taken = !self.source.retired.is_cancelled()
            && self.has_waiting_lane().await
            && super::provider_batches::defer(self.context, self.lease, reservation, model, request).await;
        is_taken.then_some(Interrupt::Wait)
    }

    fn take_deferred(&self) -> Option<Deferred> {
        let answer = lock(&self.answer).take()?;
        self.has_used_answer.store(true, Ordering::Relaxed);
        Some(*answer)
    }
}
