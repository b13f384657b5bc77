//! Making, changing and deleting batches.

use fieldmill_core::{BatchName, Event, EventKind};
use jiff::Timestamp;

use crate::broker::{Outgoing, Promise, Queue};
use crate::control::{BatchId, BatchMode, Control};
use crate::error::{FleetError, Result, to_json};
use crate::message::{Change, persistent_json};
use crate::store::{Scope, Written};
use crate::{BatchOptions, Fleet, JobHold};

/// Holds travel with the batch's control, which every worker reads at each change.
const MAX_HOLDS: usize = 10_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IfMissing {
    Create,
    Fail,
}

impl Fleet {
    /// Changes a batch's options, making the batch if there is none.
    pub async fn set_options(&self, batch: &BatchName, change: impl Fn(&mut BatchOptions) + Sync) -> Result<()> {
        self.broker.declare_namespace().await?;
        self.change(batch, IfMissing::Create, |control| {
            change(&mut control.options);
            Ok(())
        })
        .await
        .map(drop)
    }

    /// No new call starts; calls in flight finish and are checkpointed.
    pub async fn pause(&self, batch: &BatchName) -> Result<()> {
        let pause = |control: &mut Control| {
            control.pause("paused by hand", None);
            if control.mode == BatchMode::Cancelled { Err(FleetError::Cancelled(batch.clone())) } else { Ok(()) }
        };
        self.change(batch, IfMissing::Fail, pause).await.map(drop)
    }

    /// Resumes the batch. A cancelled batch reopens only once it has drained, so that a cancellation is never half
    /// undone.
    pub async fn resume(&self, batch: &BatchName, options: BatchOptions) -> Result<()> {
        let has_pending = self.status(batch).await?.pending > 0;
        let resume = |control: &mut Control| {
            if control.mode == BatchMode::Cancelled && has_pending {
                return Err(FleetError::Cancelled(batch.clone()));
            }
            control.options.apply(options);
            control.mode = BatchMode::Running;
            Ok(())
        };
        self.change(batch, IfMissing::Fail, resume).await.map(drop)
    }

    /// Workers give every job that is left a `cancelled` result.
    pub async fn cancel(&self, batch: &BatchName) -> Result<()> {
        let cancel = |control: &mut Control| {
            control.mode = BatchMode::Cancelled;
            Ok(())
        };
        self.change(batch, IfMissing::Fail, cancel).await.map(drop)
    }

    /// Pauses or cancels one job, in all its versions. Passing `None` lifts the hold.
    pub async fn hold_job(&self, batch: &BatchName, job_id: &str, hold: Option<JobHold>) -> Result<()> {
        let change = |control: &mut Control| {
            match hold {
                Some(_) if control.holds.len() >= MAX_HOLDS => {
                    return Err(FleetError::Refused(format!(
                        "{MAX_HOLDS} jobs of batch {batch} are held already: resume some"
                    )));
                }
                Some(hold) => control.holds.insert(job_id.to_owned(), hold),
                None if !control.holds.contains_key(job_id) => {
                    return Err(FleetError::Refused(format!("job {job_id:?} of batch {batch} is not paused")));
                }
                None => control.holds.remove(job_id),
            };
            Ok(())
        };
        self.change(batch, IfMissing::Fail, change).await?;
        match hold {
            Some(JobHold::Paused) => {
                self.announce(batch, Some(job_id), EventKind::Paused { reason: "paused by hand".into() }).await
            }
            None => self.announce(batch, Some(job_id), EventKind::Resumed).await,
            Some(JobHold::Cancelled) => {}
        }
        Ok(())
    }

    /// Removes the batch with its queued jobs, results, dead letters and ledger.
    pub async fn delete(&self, batch: &BatchName) -> Result<()> {
        // The batch is stopped first and forgotten last, so that an interrupted deletion can be repeated.
        let stop = |control: &mut Control| {
            control.mode = BatchMode::Deleting;
            Ok(())
        };
        let control = match self.change(batch, IfMissing::Fail, stop).await {
            // A disk alarm holds the journal up, and deleting the queues is what ends it.
            Err(FleetError::BrokerBlocked) => self.status(batch).await?.control,
            changed => changed?,
        };
        let lanes = control.lane_numbers().map(|lane| Queue::Lane(batch, lane));
        let segments = control.segments.iter().map(|segment| Queue::Results(batch, segment.number));
        for queue in lanes.chain(segments).chain([Queue::Dead(batch)]).collect::<Vec<_>>() {
            self.retry(|| self.broker.delete(queue)).await?;
        }
        let forget = |control: &mut Control| {
            control.mode = BatchMode::Deleted;
            Ok(())
        };
        self.change(batch, IfMissing::Fail, forget).await.map(drop)
    }

    /// Pauses the batch on the fleet's own decision. `still_applies` guards against a change made since the decision.
    pub(crate) async fn pause_for(
        &self,
        batch: &BatchId,
        reason: &str,
        until: Option<Timestamp>,
        still_applies: impl Fn(&Control) -> bool + Sync,
    ) -> Result<()> {
        let pause = |control: &mut Control| {
            if control.id == *batch && control.mode == BatchMode::Running && still_applies(control) {
                control.pause(reason, until);
            }
            Ok(())
        };
        self.change(&batch.name, IfMissing::Fail, pause).await.map(drop)
    }

    /// Applies `edit` to the batch's latest control, declares the queues that it adds, and journals the outcome.
    pub(crate) async fn change(
        &self,
        batch: &BatchName,
        if_missing: IfMissing,
        edit: impl Fn(&mut Control) -> Result<()> + Sync,
    ) -> Result<Control> {
        let (before, after) = loop {
            if let Some(changed) = self.retry(|| self.try_change(batch, if_missing, &edit)).await? {
                break changed;
            }
        };
        // Whoever made the batch may have died before journalling it, so the first to add jobs journal it again.
        if before.as_ref() != Some(&after)
            || (if_missing == IfMissing::Create && self.status(batch).await?.submitted == 0)
        {
            self.retry(|| self.journal(Change::Batch(Box::new(after.clone())))).await?;
        }
        match (before.map(|control| control.mode), &after.mode) {
            (Some(BatchMode::Running), BatchMode::Paused { reason, .. }) => {
                tracing::debug!(%batch, "paused: {reason}");
                self.announce(batch, None, EventKind::Paused { reason: reason.clone() }).await;
            }
            (Some(BatchMode::Paused { .. }), BatchMode::Running) => {
                self.announce(batch, None, EventKind::Resumed).await
            }
            _ => {}
        }
        Ok(after)
    }

    /// Returns the control before and after the change, or `None` if someone else changed it first.
    async fn try_change(
        &self,
        batch: &BatchName,
        if_missing: IfMissing,
        edit: &(impl Fn(&mut Control) -> Result<()> + Sync),
    ) -> Result<Option<(Option<Control>, Control)>> {
        let before = self.find_status(batch).await?.map(|status| status.control);
        let now = Timestamp::now();
        let mut after = match (&before, if_missing) {
            (Some(control), _) => control.clone(),
            (None, IfMissing::Create) => Control::new(batch.clone(), now),
            (None, IfMissing::Fail) => return Err(FleetError::UnknownBatch(batch.clone())),
        };
        edit(&mut after)?;
        if before.as_ref().is_some_and(Control::is_being_deleted)
            && (if_missing == IfMissing::Create || !after.is_being_deleted())
        {
            return Err(FleetError::BeingDeleted(batch.clone()));
        }
        if before.as_ref() == Some(&after) {
            return Ok(Some((before, after)));
        }
        // Messages that cannot have a batch of their own are refused into the default one.
        let most_batches = if *batch == BatchName::default() { u32::MAX } else { self.max_batches };
        if before.is_none() {
            if self.store.batch_count().await? >= most_batches {
                return Err(FleetError::TooManyBatches(most_batches));
            }
            self.broker.declare(Queue::Results(batch, 0)).await?;
        }
        let is_new = |lane: &usize| !before.iter().flat_map(Control::lane_numbers).any(|known| known == *lane);
        for lane in after.lane_numbers().filter(is_new).collect::<Vec<_>>() {
            self.broker.declare(Queue::Lane(batch, lane)).await?;
        }
        after.sequence = (after.sequence + 1).max(now.as_microsecond() as u64);
        let expected = before.as_ref().map(|control| control.sequence);
        let written = self.store.write_control(Scope::Live(&after.id), &after, expected).await?;
        Ok((written == Written::Yes).then_some((before, after)))
    }

    /// Events are best effort, so a failure here fails nothing.
    async fn announce(&self, batch: &BatchName, job_id: Option<&str>, kind: EventKind) {
        let routing_key = format!("{batch}.{}", kind.name()).into();
        let event =
            Event { kind, id: job_id.map(str::to_owned), batch: batch.clone(), ts: Timestamp::now().as_millisecond() };
        let exchange = self.broker.names.events.clone();
        let body = to_json(&event).into_bytes().into();
        let _ = self
            .broker
            .publish_soon(Outgoing {
                exchange,
                routing_key,
                properties: persistent_json(),
                body,
                promise: Promise::None,
            })
            .await;
    }
}
