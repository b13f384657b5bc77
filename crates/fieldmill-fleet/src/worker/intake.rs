//! Sorting producers' messages into their batches. A message counts as submitted from here.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use fieldmill_core::policy::Registration;
use fieldmill_core::{
    BatchName, Digest, ErrorTag, Extractor, ExtractorChoice, ExtractorRef, Failure, Job, Refusal, Submission,
};
use fieldmill_engine::resolve_models;
use futures_util::StreamExt;
use lapin::message::Delivery;
use lapin::options::BasicAckOptions;
use quick_cache::sync::Cache;
use serde_json::Value;

use super::Context;
use super::extractors::MAX_CACHED;
use super::subscriptions::consume;
use crate::batches::IfMissing;
use crate::broker::Queue;
use crate::control::Control;
use crate::enqueue::Entry;
use crate::error::{FleetError, Result};
use crate::message::{ReturnAddress, Task};

const PAGE: usize = 256;
const RECONNECT_DELAY: Duration = Duration::from_millis(500);

/// A job's task and its model's name, if it has a usable extractor.
type Resolution = (Task, Option<Arc<str>>);

struct Message {
    parsed: std::result::Result<Submission, Box<Refusal>>,
    body: Arc<[u8]>,
    address: ReturnAddress,
}

struct IntakeSorter {
    context: Arc<Context>,
    /// Only the ids, lanes and pinned extractors of these controls are used.
    batches: HashMap<BatchName, Control>,
    /// The key is a stored extractor's version, or the digest of an inline one.
    resolutions: Cache<String, Resolution>,
}

pub(super) async fn run(context: Arc<Context>) {
    let mut intake =
        IntakeSorter { context: context.clone(), batches: HashMap::new(), resolutions: Cache::new(MAX_CACHED) };
    while !context.stopping.is_cancelled() {
        if let Some(Err(error)) = context.unless_stuck(intake.consume()).await {
            context.readiness.0.has_intake.store(false, Ordering::Relaxed);
            context.fleet.warn(&error);
            intake.batches.clear();
            context.stopping.run_until_cancelled(tokio::time::sleep(RECONNECT_DELAY)).await;
        }
    }
}

impl IntakeSorter {
    /// Consumes until the worker stops or something fails. Whatever is not acknowledged by then goes back to the queue.
    async fn consume(&mut self) -> Result<()> {
        let context = self.context.clone();
        context.fleet.broker.declare_namespace().await?;
        let (session, consumer) = consume(&context, Queue::Intake, 2 * PAGE as u16).await?;
        context.readiness.0.has_intake.store(true, Ordering::Relaxed);
        let mut pages = consumer.ready_chunks(PAGE);
        while let Some(page) = context.stopping.run_until_cancelled(pages.next()).await {
            let page = page.ok_or_else(|| FleetError::Broker("the intake's consumer was closed".into()))?;
            let deliveries = page.into_iter().collect::<lapin::Result<Vec<Delivery>>>()?;
            let Some(last) = deliveries.last().map(|delivery| delivery.delivery_tag) else { continue };
            self.sort(deliveries).await?;
            session.basic_ack(last, BasicAckOptions { multiple: true }).await?;
        }
        Ok(())
    }

    async fn sort(&mut self, deliveries: Vec<Delivery>) -> Result<()> {
        let mut by_batch: HashMap<BatchName, Vec<Message>> = HashMap::new();
        for Delivery { data, properties, .. } in deliveries {
            let message = Message {
                parsed: Submission::from_message(&data),
                address: ReturnAddress::of(&properties),
                body: data.into(),
            };
            let subject =
                message.parsed.as_ref().map_or_else(|refusal| &refusal.subject, |submission| &submission.job.subject);
            by_batch.entry(subject.batch.clone()).or_default().push(message);
        }
        for (batch, mut messages) in by_batch {
            let mut outcome = self.forward(&batch, &messages).await;
            if let Err(FleetError::UnknownBatch(_)) = outcome {
                // The batch was deleted since its last message, and these open it again.
                outcome = self.forward(&batch, &messages).await;
            }
            match outcome {
                Err(error @ (FleetError::TooManyBatches(_) | FleetError::BeingDeleted(_)))
                    if batch != BatchName::default() =>
                {
                    for message in messages.iter_mut() {
                        message.refuse_into_default_batch(&error);
                    }
                    self.forward(&BatchName::default(), &messages).await?;
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }

    async fn forward(&mut self, batch: &BatchName, messages: &[Message]) -> Result<()> {
        let context = self.context.clone();
        let fleet = &context.fleet;
        let (mut control, is_first) = match self.batches.remove(batch) {
            Some(control) => (control, false),
            None => (fleet.change(batch, IfMissing::Create, |_| Ok(())).await?, true),
        };
        let mut entries = Vec::new();
        let mut current = HashMap::new();
        for message in messages {
            let entry = match &message.parsed {
                Ok(Submission { job, extractor }) => {
                    let (task, model) = self.resolve(extractor.as_ref(), &mut control, &mut current).await?;
                    Entry::job(job.subject.key(), job.digest(), task, model, message.body.clone())
                }
                Err(refusal) => Entry::refused(refusal.clone(), message.body.clone()),
            };
            entries.push(Entry { address: message.address.clone(), ..entry });
        }

        let page_number = fastrand::u32(1..);
        let registrations = fleet.record(&control.id, page_number, &entries).await?;
        let mut fresh = Vec::new();
        let mut conflicts = Vec::new();
        for ((message, entry), registration) in messages.iter().zip(entries).zip(registrations) {
            match (registration, &message.parsed) {
                (Registration::New, _) => fresh.push(entry),
                (Registration::Conflict, Ok(Submission { job, .. })) => {
                    conflicts.push(Entry {
                        address: entry.address,
                        ..Entry::refused(Refusal::conflict(job, "message"), entry.body)
                    });
                }
                _ => {}
            }
        }
        fresh.extend(fleet.record_new(&control.id, page_number, conflicts).await?);
        fleet.add_lanes(&mut control, &fresh).await?;
        fleet.enqueue(&control, &fresh).await?;
        if is_first {
            context.batch_cache.stale.notify_one();
        }
        self.batches.insert(batch.clone(), control);
        Ok(())
    }

    /// `current` remembers, for one page, the version that each name stands for.
    async fn resolve(
        &mut self,
        choice: Option<&ExtractorChoice>,
        control: &mut Control,
        current: &mut HashMap<Option<String>, Option<ExtractorRef>>,
    ) -> Result<Resolution> {
        let name = match choice {
            Some(ExtractorChoice::Inline(definition)) => return Ok(self.resolve_inline(definition).await),
            Some(ExtractorChoice::Registered(id)) => Some(id.clone()),
            None => None,
        };
        if !current.contains_key(&name) {
            current.insert(name.clone(), self.version_of(name.as_deref(), control).await?);
        }
        let Some(reference) = &current[&name] else {
            let missing =
                name.map(|id| FleetError::UnknownExtractor(fieldmill_core::excerpt(&id, 200).into_owned()).to_string());
            return Ok(unusable(
                missing.unwrap_or_else(|| "the job names no `extractor`, and its batch has none".into()),
            ));
        };
        if let Some(known) = self.resolutions.get(&reference.version) {
            return Ok(known);
        }
        let extractor = self.context.fleet.stored_extractor(reference).await?;
        let resolution =
            (Task::Stored(reference.clone()), Some(extractor.definition().model.first().name.as_str().into()));
        Ok(self.remember(reference.version.clone(), resolution))
    }

    /// Returns the registered version of `id`, or else the batch's own extractor if `id` names it or is `None`.
    async fn version_of(&self, id: Option<&str>, control: &mut Control) -> Result<Option<ExtractorRef>> {
        let fleet = &self.context.fleet;
        if let Some(id) = id
            && let Some(registration) = fleet.registration(id).await?
        {
            return Ok(Some(registration.extractor));
        }
        if control.extractor.is_none() {
            control.extractor = fleet.status(&control.id.name).await?.extractor;
        }
        Ok(control.extractor.clone().filter(|pinned| id.is_none_or(|id| id == pinned.id)))
    }

    async fn resolve_inline(&mut self, definition: &Value) -> Resolution {
        let key = Digest::of(&[definition.to_string().as_bytes()]).to_string();
        if let Some(known) = self.resolutions.get(&key) {
            return known;
        }
        let definition = definition.clone();
        let engine = self.context.engine.clone();
        let compile = move || {
            let extractor = Extractor::from_value(definition, None)?;
            resolve_models(engine.catalog(), &extractor).map(|_| extractor)
        };
        let resolution = match tokio::task::spawn_blocking(compile).await {
            Ok(Ok(extractor)) => (
                Task::Inline(extractor.reference().clone()),
                Some(extractor.definition().model.first().name.as_str().into()),
            ),
            Ok(Err(error)) => unusable(format!("the job's extractor is not valid: {error}")),
            Err(error) => unusable(format!("the job's extractor could not be compiled: {error}")),
        };
        self.remember(key, resolution)
    }

    fn remember(&mut self, key: String, resolution: Resolution) -> Resolution {
        self.resolutions.insert(key, resolution.clone());
        resolution
    }
}

fn unusable(cause: String) -> Resolution {
    (Task::fail(Failure::new(ErrorTag::ExtractorError, cause)), None)
}

impl Message {
    fn refuse_into_default_batch(&mut self, cause: &FleetError) {
        let refuse = |job: &Job| Refusal::of(job, Failure::new(ErrorTag::InputValidationError, cause.to_string()));
        let mut refusal = self.parsed.as_ref().map_or_else(Clone::clone, |submission| refuse(&submission.job));
        // The whole message tells apart equal jobs that were meant for different batches.
        (refusal.subject.batch, refusal.digest) = (BatchName::default(), Digest::of(&[&self.body]));
        self.parsed = Err(refusal);
    }
}
