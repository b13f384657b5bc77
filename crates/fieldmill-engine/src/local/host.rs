//! A job's surroundings in a local run: the checkpoint file, the budget and the events file.

use std::fs::{File, OpenOptions};
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use fieldmill_core::policy::{BudgetVerdict, check_budget};
use fieldmill_core::{Checkpoint, Digest, Event, EventKind, StoredAnswers, Subject, Usage, Usd, lock};
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::checkpoint_file::CheckpointFile;
use crate::{
    Admission, BatchQueue, EventSink, FileError, JobControl, JobStore, Reservation, Settlement, SharedCache, reasons,
};

/// What all jobs of a run share.
pub(super) struct Shared {
    pub stop: CancellationToken,
    stop_reason: OnceLock<String>,
    checkpoints: Option<CheckpointFile>,
    events: Option<Mutex<BufWriter<File>>>,
    budget: Option<Usd>,
    /// Earlier runs into the same file count against the budget too.
    spent_before: Usd,
    ledger: Mutex<Ledger>,
    budget_queue: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Default)]
struct Ledger {
    spent: Usage,
    reserved: Usd,
    calls: u64,
}

impl Shared {
    pub fn new(
        stop: CancellationToken,
        checkpoints: Option<CheckpointFile>,
        events: Option<&Path>,
        budget: Option<Usd>,
        spent_before: Usage,
    ) -> Result<Self, FileError> {
        // A run that goes on from an earlier one adds to its events too.
        let goes_on = spent_before != Usage::default();
        let mut options = OpenOptions::new();
        options.create(true).write(true).append(goes_on).truncate(!goes_on);
        let events = events.map(|path| options.open(path).map_err(FileError::at(path))).transpose()?;
        Ok(Self {
            stop,
            stop_reason: OnceLock::new(),
            checkpoints,
            events: events.map(|file| Mutex::new(BufWriter::new(file))),
            budget,
            spent_before: spent_before.exposure(),
            ledger: Mutex::default(),
            budget_queue: Arc::default(),
        })
    }

    /// Calls in flight finish, and no more start. The first reason stands.
    pub fn stop_for(&self, reason: String) {
        let _ = self.stop_reason.set(reason);
        self.stop.cancel();
    }

    pub fn stop_reason(&self) -> Option<String> {
        self.stop_reason.get().cloned()
    }

    /// What this run alone has spent.
    pub fn spent(&self) -> Usage {
        lock(&self.ledger).spent
    }

    pub fn flush_events(&self) -> io::Result<()> {
        self.events.as_ref().map_or(Ok(()), |events| lock(events).flush())
    }

    pub fn remove_checkpoints(&self) -> io::Result<()> {
        self.checkpoints.as_ref().map_or(Ok(()), CheckpointFile::remove)
    }

    fn write(&self, write: impl FnOnce(&CheckpointFile) -> io::Result<()>) -> Result<(), Stopped> {
        if let Some(file) = &self.checkpoints
            && let Err(error) = write(file)
        {
            self.stop_for(format!("cannot write a checkpoint: {error}"));
            return Err(Stopped);
        }
        Ok(())
    }
}

/// The whole run is stopping.
pub(super) struct Stopped;

pub(super) struct LocalHost<'a> {
    pub shared: &'a Shared,
    pub subject: &'a Subject,
    pub key: Digest,
    pub digest: Digest,
    pub stored: Mutex<StoredAnswers>,
    /// The job's calls in flight.
    pub reservations: Mutex<Vec<Reservation>>,
}

impl JobControl for LocalHost<'_> {
    type Interrupt = Stopped;

    async fn interrupted(&self) -> Stopped {
        self.shared.stop.cancelled().await;
        Stopped
    }
}

impl JobStore for LocalHost<'_> {
    fn has_budget(&self) -> bool {
        self.shared.budget.is_some()
    }

    async fn reserve(&self, bound: Usd) -> Result<Admission, Stopped> {
        let shared = self.shared;
        let mut ledger = lock(&shared.ledger);
        if let Some(cap) = shared.budget {
            match check_budget(cap, shared.spent_before + ledger.spent.exposure(), ledger.reserved, bound) {
                BudgetVerdict::Fits => {}
                BudgetVerdict::Wait => return Ok(Admission::Wait(shared.budget_queue.clone())),
                BudgetVerdict::Spent => {
                    shared.stop_for(reasons::budget(cap, bound));
                    return Err(Stopped);
                }
            }
        }
        ledger.reserved = ledger.reserved + bound;
        ledger.calls += 1;
        let reservation = Reservation { id: ledger.calls, bound };
        drop(ledger);
        lock(&self.reservations).push(reservation);
        shared.write(|file| file.note_call(self.key, self.digest, bound))?;
        Ok(Admission::Granted(reservation))
    }

    async fn save(&self, checkpoint: &Checkpoint, settlement: Settlement<'_>) -> Result<(), Stopped> {
        let mut ledger = lock(&self.shared.ledger);
        ledger.reserved.nanos -= settlement.reservation.map_or(0, |settled| settled.bound.nanos);
        ledger.spent += settlement.spent;
        drop(ledger);
        let mut reservations = lock(&self.reservations);
        reservations.retain(|open| Some(*open) != settlement.reservation);
        // A final checkpoint is about to be written as the result, unless other calls have yet to finish.
        if checkpoint.is_final() && reservations.is_empty() {
            return Ok(());
        }
        self.shared.write(|file| {
            let in_flight = reservations.iter().map(|open| open.bound).collect();
            file.note_checkpoint(self.key, self.digest, lock(&self.stored).update_to(checkpoint), in_flight)
        })
    }
}

impl EventSink for LocalHost<'_> {
    fn emit(&self, kind: EventKind) {
        if let Some(events) = &self.shared.events {
            let mut line = serde_json::to_vec(&Event::about(self.subject, kind, Timestamp::now())).unwrap_or_default();
            line.push(b'\n');
            // A failure shows at the next flush.
            let _ = lock(events).write_all(&line);
        }
    }
}

impl SharedCache for LocalHost<'_> {}

impl BatchQueue for LocalHost<'_> {}
