//! Putting documents into a batch's queues: record, publish, confirm. Shared by `submit`, the intake and replays.

use std::sync::Arc;

use fieldmill_core::policy::Registration;
use fieldmill_core::{Digest, Refusal};

use crate::Fleet;
use crate::batches::IfMissing;
use crate::broker::{Outgoing, Queue};
use crate::control::{BatchId, Control};
use crate::error::{FleetError, Result};
use crate::message::{Envelope, JobKey, ReturnAddress, Task, with_header};

/// The lane of jobs that need no model, so that they fail at once even behind a backlog.
const NO_MODEL: &str = "";

/// A document on its way into a queue.
pub(crate) struct Entry {
    pub envelope: Envelope,
    /// The extractor's name for its model, which picks the lane.
    pub model: Arc<str>,
    pub body: Arc<[u8]>,
    pub address: ReturnAddress,
}

impl Entry {
    pub fn job(key: Digest, digest: Digest, task: Task, model: Option<Arc<str>>, body: Arc<[u8]>) -> Self {
        let job = JobKey { key, digest, revision: 1 };
        let model = model.unwrap_or_else(|| NO_MODEL.into());
        Self { envelope: Envelope { job, task, spent_before: None }, model, body, address: ReturnAddress::default() }
    }

    pub fn refused(refusal: Box<Refusal>, body: Arc<[u8]>) -> Self {
        let job = JobKey { key: refusal.key(), digest: refusal.digest, revision: 0 };
        let envelope = Envelope { job, task: Task::refuse(refusal), spent_before: None };
        Self { envelope, model: NO_MODEL.into(), body, address: ReturnAddress::default() }
    }
}

impl Fleet {
    /// Returns what the batch already knew of each entry, and records the new ones as unconfirmed.
    pub(crate) async fn record(&self, batch: &BatchId, submit: u32, entries: &[Entry]) -> Result<Vec<Registration>> {
        if entries.is_empty() {
            return Ok(Vec::new());
        }
        let jobs = keys(entries);
        let mut is_retry = false;
        self.retry(|| self.store.register(batch, submit, std::mem::replace(&mut is_retry, true), &jobs)).await
    }

    /// Records `entries` and keeps only those that are new.
    pub(crate) async fn record_new(&self, batch: &BatchId, submit: u32, entries: Vec<Entry>) -> Result<Vec<Entry>> {
        let registrations = self.record(batch, submit, &entries).await?;
        Ok(entries
            .into_iter()
            .zip(registrations)
            .filter_map(|(entry, registration)| (registration == Registration::New).then_some(entry))
            .collect())
    }

    /// Gives `control` a lane for each of the entries' models.
    pub(crate) async fn add_lanes(&self, control: &mut Control, entries: &[Entry]) -> Result<()> {
        if entries.iter().any(|entry| control.lane(&entry.model).is_none()) {
            let add = |control: &mut Control| {
                for entry in entries.iter() {
                    control.add_lane(&entry.model);
                }
                Ok(())
            };
            *control = self.change(&control.id.name, IfMissing::Fail, add).await?;
        }
        Ok(())
    }

    /// Publishes entries that have their lanes, and counts them as submitted once the broker has confirmed them.
    pub(crate) async fn enqueue(&self, control: &Control, entries: &[Entry]) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        let batch = &control.id;
        let lanes: Vec<Queue<'_>> = (0..control.lanes.len()).map(|lane| Queue::Lane(&batch.name, lane)).collect();
        let message = |entry: &Entry| {
            let queue = self.broker.names.queue(Queue::Lane(&batch.name, control.lane(&entry.model).unwrap_or(0)));
            Outgoing::to_queue(queue, with_header(entry.address.properties(), &entry.envelope), entry.body.clone())
        };
        self.publish_for(batch, entries.iter().map(message).collect(), &lanes).await?;
        let jobs = keys(entries);
        self.retry(|| self.store.confirm(batch, &jobs)).await
    }

    /// Publishes until the broker confirms. If a queue is missing and the batch is not, `queues` are declared.
    pub(crate) async fn publish_for(
        &self,
        batch: &BatchId,
        messages: Arc<[Outgoing]>,
        queues: &[Queue<'_>],
    ) -> Result<()> {
        let publish = || async {
            let mut sent = self.broker.publisher.publish(messages.clone()).await;
            if let Err(FleetError::Unroutable(_)) = sent {
                Box::pin(self.redeclare(batch, queues)).await?;
                sent = self.broker.publisher.publish(messages.clone()).await;
            }
            sent
        };
        self.retry(publish).await
    }

    async fn redeclare(&self, batch: &BatchId, queues: &[Queue<'_>]) -> Result<()> {
        let control = self.find_status(&batch.name).await?.map(|status| status.control);
        let control = control.filter(|control| control.id == *batch && !control.is_being_deleted());
        let control = control.ok_or_else(|| FleetError::UnknownBatch(batch.name.clone()))?;
        for queue in queues {
            if matches!(queue, Queue::Results(..)) && *queue != control.newest_results() {
                return Err(FleetError::Refused("a retention has removed the stream that a result was for".into()));
            }
            self.broker.declare(*queue).await?;
        }
        Ok(())
    }
}

fn keys(entries: &[Entry]) -> Vec<JobKey> {
    entries.iter().map(|entry| entry.envelope.job).collect()
}
