//! Publishing a finished job's result to everyone who is to get it.

use std::sync::Arc;
use std::time::Duration;

use fieldmill_core::{Checkpoint, JobResult, Verdict};
use fieldmill_engine::reasons;

use super::delivery::Work;
use crate::broker::{Outgoing, Promise, Queue};
use crate::error::{FleetError, Result};
use crate::message::{Letter, ResultNote, ReturnAddress, persistent_json, with_header};
use crate::store::{Finished, Scope};

/// RabbitMQ 4 closes the channel on a message over 16 MiB.
const MAX_RESULT_BYTES: usize = 15 * 1024 * 1024;
/// The first and the longest wait after a full queue. Each retry gives every other queue on the exchange one more copy.
const FULL_QUEUE_REST: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(120));

impl Work<'_> {
    /// Publishes the result and any dead letter, awaits the confirms, and marks the job finished. Returns false if it
    /// was finished already.
    pub async fn deliver(
        &self,
        result: &mut JobResult,
        checkpoint: &Checkpoint,
        address: &ReturnAddress,
    ) -> Result<bool> {
        let fleet = &self.context.fleet;
        let batch = self.lease.batch;
        let envelope = self.envelope;
        let mut properties = address.correlate(persistent_json());
        if let Some(spent_before) = envelope.spent_before {
            result.usage += spent_before;
            properties = with_header(properties, &ResultNote { spent_before });
        }

        let names = &fleet.broker.names;
        let control = self.source.batch.control();
        let stream = control.newest_results();
        let mut json = result.to_json();
        if json.len() > MAX_RESULT_BYTES {
            result.refuse_as_too_large(MAX_RESULT_BYTES);
            json = result.to_json();
        }
        let stored = Outgoing::to_queue(names.queue(stream), properties, json);
        // Only the copy in the results stream keeps the output behind a handle.
        let mut told = stored.clone();
        if result.handle.is_some() {
            result.drop_payload();
            told.body = result.to_json().into();
        }
        let result = &*result;
        let announced = Outgoing {
            exchange: names.results.clone(),
            routing_key: format!("{}.{}", batch.name, result.status.as_str()).into(),
            promise: Promise::NotRefused,
            ..told.clone()
        };
        let reply_queue = self.address.reply_to.clone().filter(|queue| !names.is_own_queue(queue.as_str()));
        let reply = reply_queue.map(|queue| Outgoing { routing_key: queue, promise: Promise::None, ..told.clone() });
        if matches!(result.verdict(), Verdict::Failed | Verdict::Defaulted) {
            // The dead letter is sent separately: its stream is declared on first use, and the result should not be
            // repeated for that.
            let letter = with_header(
                self.address.properties(),
                &Letter::new(result, checkpoint.rejected_replies(), &envelope.task),
            );
            let dead = Queue::Dead(&batch.name);
            Box::pin(fleet.publish_for(
                batch,
                [Outgoing::to_queue(names.queue(dead), letter, self.body)].into(),
                &[dead],
            ))
            .await?;
        }
        let messages: Arc<[Outgoing]> = [stored, announced].into_iter().chain(reply).collect();
        let mut sent = fleet.publish_for(batch, messages.clone(), &[stream]).await;
        let mut rest = FULL_QUEUE_REST.0;
        while let Err(error @ FleetError::ConsumerFull(_)) = &sent {
            fleet.warn(error);
            tokio::time::sleep(rest).await;
            rest = (2 * rest).min(FULL_QUEUE_REST.1);
            sent = Box::pin(fleet.publish_for(batch, messages[1..2].into(), &[])).await;
        }
        sent?;

        match fleet.retry(|| fleet.store.finish(batch, &envelope.job, result)).await? {
            Finished::Already => return Ok(false),
            Finished::Now => {}
            Finished::CheckpointLost => {
                Box::pin(fleet.retry(|| fleet.store.restore_result(Scope::Live(batch), result, checkpoint.usage())))
                    .await?;
            }
            Finished::Failing(causes) => {
                Box::pin(fleet.pause_for(batch, &reasons::failure_rate(&causes), None, |_| true)).await?
            }
        }
        Ok(true)
    }
}
