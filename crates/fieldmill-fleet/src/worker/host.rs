//! One job's surroundings in the fleet: its lease, its batch's controls and budget, and its events.

use std::time::Duration;

use fieldmill_core::{Checkpoint, Digest, EventKind, EventLevel, Subject, Usage, Usd, budget_reason, lock};
use fieldmill_engine::{Deferred, Host, Lookup, Reservation};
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
use crate::store::{CacheState, Claim, Lease, Reserved, Saved, Saving};

/// However much progress it makes, a job is handed back after this many holds, inside the consumer timeout.
const HOLDS_PER_DELIVERY: u32 = 10;

/// Why a job stops short of its outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Interrupt {
    /// It goes back to the front of its queue.
    HandBack,
    /// It goes to the end of its queue, so that the jobs behind it can run.
    Park,
    /// It goes to the waiting lane, until a provider's batch has ended.
    Wait,
    Cancel,
}

pub(super) struct FleetHost<'a> {
    pub context: &'a std::sync::Arc<Context>,
    pub source: &'a Source,
    pub lease: &'a Lease<'a>,
    pub subject: &'a Subject,
    pub address: &'a ReturnAddress,
    pub level: EventLevel,
    pub clock: HoldClock,
    /// What was last saved, in case Redis loses it.
    pub saved: Checkpoint,
    pub reservation: Option<(u64, Usd)>,
    /// From a provider's batch, and not yet taken in.
    pub answer: Option<Box<Deferred>>,
    pub has_used_answer: bool,
    /// Whether the job's calls go into providers' batches.
    pub is_deferred: bool,
    /// Held by a job that workers have died with, until it has come through a call.
    pub quarantine: Option<SemaphorePermit<'a>>,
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
    /// After Redis has lost the lease: takes it again, and puts back `checkpoint` with all that it has spent.
    async fn regain(&self, checkpoint: &Checkpoint) -> Result<bool> {
        let fleet = &self.context.fleet;
        let Claim::Claimed { checkpoint: stored, .. } = fleet.retry(|| fleet.store.claim(self.lease, u32::MAX)).await?
        else {
            return Ok(false);
        };
        // An outcome that someone else has fixed may be published already.
        if stored.is_final() {
            return Ok(false);
        }
        let saving =
            Saving { spent: checkpoint.usage().beyond(stored.usage()), model: checkpoint.model(), ..Saving::default() };
        Ok(fleet.retry(|| fleet.store.save(self.lease, checkpoint, saving)).await? == Saved::Stored)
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

    async fn try_reserve(&mut self, bound: Usd) -> Result<Option<Reservation>> {
        let (fleet, call) = (&self.context.fleet, self.context.next_number());
        let options = self.source.batch.control.borrow().options;
        let (cap, until) = match fleet.retry(|| fleet.store.reserve(self.lease, call, bound, self.is_deferred)).await? {
            Reserved::Granted => {
                self.reservation = Some((call, bound));
                return Ok(Some(Reservation::Granted));
            }
            Reserved::LeaseLost if !Box::pin(self.regain(&self.saved)).await? => return Ok(None),
            // For a stop, the next heartbeat brings the control that interrupts this job.
            Reserved::Wait | Reserved::Stopped | Reserved::LeaseLost => return Ok(Some(self.wait())),
            Reserved::BudgetSpent => (options.budget, None),
            Reserved::DailyBudgetSpent => (
                options.daily_budget,
                Timestamp::from_second((Timestamp::now().as_second() / 86_400 + 1) * 86_400).ok(),
            ),
        };
        let reason = budget_reason(cap.unwrap_or_default(), bound, until.is_some());
        let is_same_cap = |control: &Control| {
            (control.options.budget, control.options.daily_budget) == (options.budget, options.daily_budget)
        };
        Box::pin(fleet.pause_for(self.lease.batch, &reason, until, is_same_cap)).await?;
        Ok(Some(self.wait()))
    }

    fn wait(&self) -> Reservation {
        Reservation::Wait(self.source.batch.budget_line.clone())
    }
}

impl Host for FleetHost<'_> {
    type Interrupt = Interrupt;

    async fn reserve(&mut self, bound: Usd) -> std::result::Result<Reservation, Interrupt> {
        self.context
            .unless_stuck(self.try_reserve(bound))
            .await
            .and_then(Result::ok)
            .flatten()
            .ok_or(Interrupt::HandBack)
    }

    /// A reply has been paid for, so this waits for Redis even while the worker is stopping.
    async fn save(&mut self, checkpoint: &Checkpoint, spent: Usage, model: &str) -> std::result::Result<(), Interrupt> {
        let (fleet, uses_answer) = (&self.context.fleet, std::mem::take(&mut self.has_used_answer));
        let saving = Saving { reservation: self.reservation.take(), spent, model, uses_answer };
        let is_saved = match fleet.retry(|| fleet.store.save(self.lease, checkpoint, saving)).await {
            Ok(Saved::Stored) => true,
            Ok(Saved::LeaseLost) => Box::pin(self.regain(checkpoint)).await.unwrap_or(false),
            Ok(Saved::Fenced) => false,
            Err(_) => {
                if let Some((call, _)) = saving.reservation {
                    let _ = Box::pin(fleet.store.forget_call(self.lease.worker, call)).await;
                }
                false
            }
        };
        self.quarantine.take_if(|_| saving.reservation.is_some());
        if spent.total_tokens() > 0 {
            self.clock.progressed_at = Instant::now();
        }
        if !checkpoint.is_final() {
            self.saved = checkpoint.clone();
        }
        if is_saved { Ok(()) } else { Err(Interrupt::HandBack) }
    }

    async fn interrupted(&mut self) -> Interrupt {
        let (mut controls, mut interrupt) = (self.source.batch.control.subscribe(), None);
        let held = controls.wait_for(|control| {
            interrupt = interrupt_for(control, &self.subject.id);
            interrupt.is_some()
        });
        tokio::select! {
            biased;
            _ = held => {}
            () = self.clock.expired(self.source) => {}
        }
        interrupt.unwrap_or(Interrupt::HandBack)
    }

    fn note_limited(&mut self) {
        lock(&self.context.board.limited).insert(self.lease.batch.name.clone());
    }

    async fn look_up(&mut self, key: Digest) -> std::result::Result<Option<Lookup>, Interrupt> {
        let fleet = &self.context.fleet;
        match self.context.unless_stuck(fleet.retry(|| fleet.store.look_up(self.lease, key, self.is_deferred))).await {
            Some(Ok(CacheState::Known(lookup))) => Ok(Some(lookup)),
            Some(Ok(CacheState::Deferred)) if self.has_waiting_lane().await => Err(Interrupt::Wait),
            Some(Ok(CacheState::Deferred)) => Err(Interrupt::Park),
            _ => Err(Interrupt::HandBack),
        }
    }

    async fn keep(&mut self, key: Digest, json: String, life: Duration) {
        let kept = self.context.fleet.store.keep(key, &json, life).await;
        kept.unwrap_or_else(|error| self.context.fleet.warn(&error));
    }

    async fn defer(&mut self, model: &str, request: Encoded) -> Option<Interrupt> {
        let reservation = self.reservation.filter(|_| !self.source.retired.is_cancelled())?;
        let is_taken = self.has_waiting_lane().await
            && super::orders::defer(self.context, self.lease, reservation, model, request).await;
        is_taken.then_some(Interrupt::Wait)
    }

    fn take_deferred(&mut self) -> Option<Deferred> {
        self.has_used_answer |= self.answer.is_some();
        self.answer.take().map(|answer| *answer)
    }

    fn emit(&mut self, event: EventKind) {
        if self.level.includes(&event) {
            self.context.events.send(self.subject, self.address, event);
        }
    }
}
