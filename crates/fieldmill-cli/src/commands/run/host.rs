//! A job's surroundings in `run`: the journal, the budget and the events file.

use std::fs::{File, OpenOptions};
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use fieldmill_core::{Checkpoint, Digest, Event, EventKind, Job, Subject, Usage, Usd, budget_reason, lock};
use fieldmill_engine::{Host, Reservation};
use fieldmill_tables::{FileError, Journal};
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

/// What all jobs of a run share.
pub struct Shared {
    pub stop: CancellationToken,
    stop_reason: OnceLock<String>,
    journal: Option<Journal>,
    events: Option<Mutex<BufWriter<File>>>,
    budget: Option<Usd>,
    /// Earlier runs into the same file count against the budget too.
    spent_before: Usd,
    ledger: Mutex<Ledger>,
    budget_line: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Default)]
struct Ledger {
    spent: Usage,
    reserved: Usd,
}

impl Shared {
    pub fn new(
        stop: CancellationToken,
        journal: Option<Journal>,
        events: Option<&Path>,
        budget: Option<Usd>,
        before: Usage,
    ) -> Result<Self, FileError> {
        // A run that goes on from an earlier one adds to its events too.
        let goes_on = before != Usage::default();
        let open = |path| {
            OpenOptions::new()
                .create(true)
                .write(true)
                .append(goes_on)
                .truncate(!goes_on)
                .open(path)
                .map_err(FileError::at(path))
        };
        Ok(Self {
            stop,
            stop_reason: OnceLock::new(),
            journal,
            events: events.map(open).transpose()?.map(|file| Mutex::new(BufWriter::new(file))),
            budget,
            spent_before: before.exposure(),
            ledger: Mutex::default(),
            budget_line: Arc::default(),
        })
    }

    /// Calls in flight finish, and no more start. The first reason stands.
    pub fn stop_for(&self, reason: String) {
        let _ = self.stop_reason.set(reason);
        self.stop.cancel();
    }

    pub fn has_budget(&self) -> bool {
        self.budget.is_some()
    }

    pub fn stop_reason(&self) -> Option<String> {
        self.stop_reason.get().cloned()
    }

    /// By this run alone.
    pub fn spent(&self) -> Usage {
        lock(&self.ledger).spent
    }

    pub fn flush_events(&self) -> io::Result<()> {
        self.events.as_ref().map_or(Ok(()), |events| lock(events).flush())
    }

    pub fn remove_journal(&self) -> io::Result<()> {
        self.journal.as_ref().map_or(Ok(()), Journal::remove)
    }

    fn note(&self, write: impl FnOnce(&Journal) -> io::Result<()>) -> Result<(), ()> {
        self.journal
            .as_ref()
            .map_or(Ok(()), write)
            .map_err(|error| self.stop_for(format!("cannot write a checkpoint: {error}")))
    }
}

pub struct RunHost<'a> {
    shared: &'a Shared,
    subject: &'a Subject,
    key: Digest,
    digest: Digest,
    reserved: Usd,
}

impl<'a> RunHost<'a> {
    pub fn new(shared: &'a Shared, job: &'a Job, digest: Digest) -> Self {
        Self { shared, subject: &job.subject, key: job.subject.key(), digest, reserved: Usd::default() }
    }
}

impl Host for RunHost<'_> {
    type Interrupt = ();

    async fn reserve(&mut self, bound: Usd) -> Result<Reservation, ()> {
        let shared = self.shared;
        {
            let mut ledger = lock(&shared.ledger);
            match shared
                .budget
                .filter(|cap| shared.spent_before + ledger.spent.exposure() + ledger.reserved + bound > *cap)
            {
                None => ledger.reserved = ledger.reserved + bound,
                Some(_) if ledger.reserved.nanos > 0 => return Ok(Reservation::Wait(shared.budget_line.clone())),
                Some(cap) => {
                    shared.stop_for(budget_reason(cap, bound, false));
                    return Err(());
                }
            }
        }
        self.reserved = bound;
        shared.note(|journal| journal.note_call(self.key, self.digest, bound)).map(|()| Reservation::Granted)
    }

    async fn save(&mut self, checkpoint: &Checkpoint, spent: Usage, _: &str) -> Result<(), ()> {
        {
            let mut ledger = lock(&self.shared.ledger);
            ledger.reserved.nanos -= std::mem::take(&mut self.reserved).nanos;
            ledger.spent += spent;
        }
        // A final checkpoint is about to be written as the result.
        if checkpoint.is_final() {
            Ok(())
        } else {
            self.shared.note(|journal| journal.note_checkpoint(self.key, self.digest, checkpoint))
        }
    }

    async fn interrupted(&mut self) {
        self.shared.stop.cancelled().await;
    }

    fn emit(&mut self, kind: EventKind) {
        if let Some(events) = &self.shared.events {
            let mut line = serde_json::to_vec(&Event::about(self.subject, kind, Timestamp::now())).unwrap_or_default();
            line.push(b'\n');
            // A failure shows at the next flush.
            let _ = lock(events).write_all(&line);
        }
    }
}
