//! Bringing Redis up to date from the broker, after a restart, a failover or a loss of data.
//!
//! The journal gives each batch's control, and the result streams what has finished and what it cost. Until this is
//! done, Redis refuses every script about a batch, so nothing runs on a forgotten pause or cap.

use std::collections::HashMap;
use std::time::Duration;

use fieldmill_core::{BatchName, JobResult};
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;

use crate::Fleet;
use crate::broker::{Queue, StreamStart};
use crate::control::{BatchMode, Control};
use crate::error::{FleetError, Result, from_json};
use crate::message::{Change, JournalEntry, ResultNote, read_header, unseal};
use crate::store::{RecoveryLock, Scope};

const LOCK_TIME: Duration = Duration::from_secs(5);
/// This margin covers a result that was published a while before it was marked, and the clock skew between the two
/// services.
const SCAN_MARGIN: Duration = Duration::from_secs(60);
const BATCHES_AT_ONCE: usize = 8;
const RESULTS_AT_ONCE: usize = 500;
const LOSS_REASON: &str =
    "Redis lost data, so the ledger may lack the calls that were in flight: check the spend, then resume";

impl Fleet {
    /// Returns once Redis is up to date, which takes one round trip if it already is.
    pub(crate) async fn recover(&self) -> Result<()> {
        let _one_in_this_process = self.recovering.lock().await;
        let holder = fastrand::u64(..);
        loop {
            match self.store.lock_recovery(holder, LOCK_TIME, false).await? {
                RecoveryLock::Recovered => return Ok(()),
                RecoveryLock::Busy => tokio::time::sleep(Duration::from_millis(100)).await,
                RecoveryLock::Held => tokio::select! {
                    rebuilt = self.rebuild() => {
                        if rebuilt.is_err() {
                            // Releasing the lock saves the next process from waiting for it to expire.
                            let _ = self.store.lock_recovery(holder, Duration::from_millis(1), true).await;
                        }
                        rebuilt?;
                        self.store.mark_recovered(holder).await?;
                    }
                    lost = self.keep_recovery_lock(holder) => lost?,
                },
            }
        }
    }

    async fn keep_recovery_lock(&self, holder: u64) -> Result<()> {
        loop {
            tokio::time::sleep(LOCK_TIME / 5).await;
            if self.store.lock_recovery(holder, LOCK_TIME, true).await? != RecoveryLock::Held {
                return Ok(());
            }
        }
    }

    async fn rebuild(&self) -> Result<()> {
        self.broker.declare_namespace().await?;
        let mut controls: HashMap<BatchName, Control> = HashMap::new();
        let mut journal = self.broker.read(Queue::Journal, StreamStart::Offset(0), None).await?;
        while let Some(message) = journal.next().await? {
            match unseal::<JournalEntry>("the journal", &message.data)?.change {
                Change::Batch(control)
                    if controls.get(&control.id.name).is_some_and(|known| known.sequence > control.sequence) => {}
                Change::Batch(control) => drop(controls.insert(control.id.name.clone(), *control)),
                change => self.store_extractor_change(&change).await?,
            }
        }
        if !controls.is_empty() {
            tracing::info!(batches = controls.len(), "checking Redis against the broker");
        }
        let sound_at = self.store.last_sound_at().await?;
        let rebuilds: Vec<_> = controls.into_values().map(|control| self.rebuild_batch(control, sound_at)).collect();
        stream::iter(rebuilds).buffer_unordered(BATCHES_AT_ONCE).try_collect().await
    }

    async fn rebuild_batch(&self, journalled: Control, sound_at: Option<Timestamp>) -> Result<()> {
        let mut stored = self.store.control(&journalled.id.name).await?;
        if let Some(old) = stored.take_if(|old| old.sequence < journalled.sequence && old.id != journalled.id) {
            // The batch was deleted and made again since Redis last knew of it.
            self.restore_control(
                Control { mode: BatchMode::Deleted, sequence: old.sequence + 1, ..old.clone() },
                Some(&old),
            )
            .await?;
        }
        let is_stale = stored.as_ref().is_none_or(|stored| stored.sequence < journalled.sequence);
        let mut control = match stored {
            Some(stored) if !is_stale => stored,
            _ => self.restore_control(journalled, stored.as_ref()).await?,
        };
        if control.is_being_deleted() {
            return Ok(());
        }
        if is_stale {
            control = self.pause_if_budgeted(control).await?;
        }
        let start = sound_at
            .and_then(|time| time.checked_sub(SCAN_MARGIN).ok())
            .map_or(StreamStart::Offset(0), StreamStart::Time);
        for segment in control.segments.clone() {
            if self.restore_results(&control, segment.number, start).await? {
                control = self.pause_if_budgeted(control).await?;
            }
        }
        // A queue that is being consumed may have jobs out with workers, who then decide when every job is known.
        let (queued, is_consumed) = self.queued(&control).await?;
        self.store.set_untracked(Scope::Recovering(&control.id), (queued > 0 || is_consumed).then_some(queued)).await
    }

    /// The batch's jobs that are in the broker and not out with a worker, and whether any worker consumes them.
    pub(crate) async fn queued(&self, control: &Control) -> Result<(u64, bool)> {
        let mut queued = 0;
        let mut is_consumed = false;
        for lane in control.lane_numbers() {
            let (ready, consumers) = self.broker.depth(Queue::Lane(&control.id.name, lane)).await?.unwrap_or_default();
            queued += u64::from(ready);
            is_consumed |= consumers > 0;
        }
        Ok((queued, is_consumed))
    }

    async fn restore_control(&self, control: Control, stored: Option<&Control>) -> Result<Control> {
        self.store
            .write_control(Scope::Recovering(&control.id), &control, stored.map(|stored| stored.sequence))
            .await?;
        Ok(control)
    }

    async fn pause_if_budgeted(&self, control: Control) -> Result<Control> {
        if !control.options.has_budget() || control.mode != BatchMode::Running {
            return Ok(control);
        }
        tracing::warn!(batch = %control.id.name, "paused: {LOSS_REASON}");
        let mut paused = Control { sequence: control.sequence + 1, ..control.clone() };
        paused.pause(LOSS_REASON, None);
        self.journal(Change::Batch(Box::new(paused.clone()))).await?;
        self.restore_control(paused, Some(&control)).await
    }

    /// Restores the results of one segment. Returns true if Redis had lost some job's spend.
    async fn restore_results(&self, control: &Control, segment: u32, start: StreamStart) -> Result<bool> {
        let mut reader = match self.broker.read(Queue::Results(&control.id.name, segment), start, None).await {
            // The retention removed the stream and was then interrupted.
            Err(FleetError::Unroutable(_)) => return Ok(false),
            reader => reader?,
        };
        let mut has_loss = false;
        let mut page = Vec::new();
        loop {
            while page.len() < RESULTS_AT_ONCE
                && let Some(message) = reader.next().await?
            {
                // A message that is not a result has nothing to restore.
                let Ok(result) = from_json::<JobResult>("a result", &message.data) else { continue };
                let note = read_header::<ResultNote>("a result's header", &message.properties).transpose()?;
                let spent = note.map_or(result.usage, |note| result.usage.beyond(note.spent_before));
                page.push((result, spent));
            }
            if page.is_empty() {
                return Ok(has_loss);
            }
            // A job's revisions must be restored in order, or the earlier ones' spend would be passed over.
            page.sort_by_key(|(result, _)| result.revision);
            for same_revision in page.chunk_by(|a, b| a.0.revision == b.0.revision) {
                let restores = same_revision
                    .iter()
                    .map(|(result, spent)| self.store.restore_result(Scope::Recovering(&control.id), result, *spent));
                has_loss |= try_join_all(restores.collect::<Vec<_>>()).await?.contains(&true);
            }
            page.clear();
        }
    }
}
