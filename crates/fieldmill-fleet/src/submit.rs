//! Feeding one input into one batch. It is safe to repeat: only what the broker never confirmed is sent again.

use std::sync::Arc;
use std::time::Duration;

use fieldmill_core::policy::Registration;
use fieldmill_core::{
    Alias, BatchName, Digest, Extractor, ExtractorRef, InputCounts, InputRow, Job, MAX_JOB_BYTES, Refusal,
};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::batches::IfMissing;
use crate::control::{BatchMode, Control};
use crate::enqueue::Entry;
use crate::error::{FleetError, Result};
use crate::message::Task;
use crate::{BatchOptions, Fleet};

/// After a submit dies, its batch can be `done` this much later.
const OPEN_FOR: Duration = Duration::from_secs(10);
/// This many pages may await their confirms while the next is read.
const PAGES_IN_FLIGHT: usize = 4;

pub struct Submitter {
    fleet: Fleet,
    control: Control,
    extractor: ExtractorRef,
    model: Arc<str>,
    /// This number tells the documents of this input from those of earlier ones.
    number: u32,
    pages: JoinSet<Result<()>>,
    keep_open: AbortOnDropHandle<()>,
    intake: InputCounts,
}

impl Fleet {
    /// Makes the batch if there is none, and pins `extractor`'s version for it.
    pub async fn submitter(
        &self,
        batch: &BatchName,
        extractor: &Extractor,
        options: BatchOptions,
    ) -> Result<Submitter> {
        self.broker.declare_namespace().await?;
        self.keep_definition(extractor).await?;
        let offered = extractor.reference();
        let model = extractor.definition().model.first().name.as_str();
        let pin = |control: &mut Control| match control.extractor.get_or_insert_with(|| offered.clone()) {
            pinned if pinned != offered => Err(FleetError::ExtractorChanged {
                batch: batch.clone(),
                pinned: pinned.clone(),
                offered: offered.clone(),
            }),
            _ if control.mode == BatchMode::Cancelled => Err(FleetError::Cancelled(batch.clone())),
            _ => {
                control.options.apply(options);
                control.add_lane(model);
                Ok(())
            }
        };
        let control = self.change(batch, IfMissing::Create, pin).await?;

        let fleet = self.clone();
        let id = control.id.clone();
        let number = fastrand::u32(1..);
        self.retry(|| self.store.hold_submit(&id, number, Some(OPEN_FOR))).await?;
        let keep_open = AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                tokio::time::sleep(OPEN_FOR / 5).await;
                let _ = fleet.store.hold_submit(&id, number, Some(OPEN_FOR)).await;
                if fleet.broker.outbound.is_blocked() {
                    fleet.warn(&FleetError::BrokerBlocked);
                }
            }
        }));
        let extractor = offered.clone();
        let model = model.into();
        Ok(Submitter {
            fleet: self.clone(),
            control,
            extractor,
            model,
            number,
            pages: JoinSet::new(),
            keep_open,
            intake: InputCounts::default(),
        })
    }
}

impl Submitter {
    /// Sends one page of the input. Its confirms are awaited later.
    pub async fn send(&mut self, mut rows: Vec<InputRow>) -> Result<()> {
        for row in &mut rows {
            let InputRow::Job { job: Job { subject, .. }, .. } = row else { continue };
            subject.batch = self.control.id.name.clone();
        }
        let digests = self.adopt_aliases(&mut rows).await?;
        let entries: Vec<Entry> = rows.iter().zip(digests).map(|(row, digest)| self.entry(row, digest)).collect();
        let registrations = self.fleet.record(&self.control.id, self.number, &entries).await?;
        let mut fresh = Vec::new();
        let mut conflicts = Vec::new();
        for ((row, entry), registration) in rows.iter().zip(entries).zip(registrations) {
            match (row, &entry.envelope.task) {
                (_, Task::Refuse(refusal)) | (InputRow::Bad { refusal, .. }, _) => {
                    self.intake.add_bad_row(registration, refusal);
                }
                (InputRow::Job { job, place, .. }, _) => {
                    if let Some(refusal) = self.intake.add_job(registration, job, place) {
                        conflicts.push(Entry::refused(refusal, entry.body.clone()));
                    }
                }
            }
            if registration == Registration::New {
                fresh.push(entry);
            }
        }
        fresh.extend(self.fleet.record_new(&self.control.id, self.number, conflicts).await?);

        self.fleet.add_lanes(&mut self.control, &fresh).await?;
        self.await_pages(PAGES_IN_FLIGHT - 1).await?;
        let fleet = self.fleet.clone();
        let control = self.control.clone();
        self.pages.spawn(async move { fleet.enqueue(&control, &fresh).await });
        Ok(())
    }

    /// Waits until the broker has confirmed everything sent. Unless the input `is_whole`, `status` will report the
    /// submit as interrupted.
    pub async fn close(mut self, is_whole: bool) -> Result<InputCounts> {
        self.await_pages(0).await?;
        drop(self.keep_open);
        let left_open = (!is_whole).then_some(Duration::from_millis(1));
        self.fleet.retry(|| self.fleet.store.hold_submit(&self.control.id, self.number, left_open)).await?;
        Ok(self.intake)
    }

    async fn await_pages(&mut self, at_most: usize) -> Result<()> {
        while self.pages.len() > at_most
            && let Some(page) = self.pages.join_next().await
        {
            page.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))?;
        }
        Ok(())
    }

    /// Returns each row's digest. A row takes its alias's digest if the batch already holds the document under that
    /// alias.
    async fn adopt_aliases(&self, rows: &mut [InputRow]) -> Result<Vec<Digest>> {
        let key = |row: &InputRow| match row {
            InputRow::Job { alias, .. } => alias.as_ref().map(Alias::key),
            InputRow::Bad { .. } => None,
        };
        let keys: Vec<Digest> = rows.iter().filter_map(key).collect();
        let mut known = self.fleet.retry(|| self.fleet.store.digests(&self.control.id, &keys)).await?.into_iter();
        let digest = |row: &mut InputRow| match row {
            InputRow::Job { job, alias, .. } => {
                let mut digest = job.digest();
                if let Some(alias) = alias.take() {
                    alias.adopt_if_known(known.next().flatten(), job, &mut digest);
                }
                digest
            }
            InputRow::Bad { refusal, .. } => refusal.digest,
        };
        Ok(rows.iter_mut().map(digest).collect())
    }

    fn entry(&self, row: &InputRow, digest: Digest) -> Entry {
        let (mut refusal, bytes) = match row {
            InputRow::Job { job, place, .. } => {
                let body = serde_json::to_vec(job).expect("a job has only string keys");
                if body.len() <= MAX_JOB_BYTES {
                    return Entry::job(
                        job.subject.key(),
                        digest,
                        Task::Stored(self.extractor.clone()),
                        Some(self.model.clone()),
                        body.into(),
                    );
                }
                let mut refusal = Refusal::too_large_to_send(place, &body);
                refusal.subject = job.subject.clone();
                (refusal, Arc::from([]))
            }
            InputRow::Bad { refusal, bytes } => (refusal.clone(), bytes.as_slice().into()),
        };
        refusal.subject.batch = self.control.id.name.clone();
        Entry::refused(refusal, bytes)
    }
}
