//! The exchanges and queues of a namespace.

use fieldmill_core::BatchName;
use lapin::ExchangeKind;
use lapin::options::{ExchangeDeclareOptions, QueueBindOptions, QueueDeclareOptions, QueueDeleteOptions};
use lapin::types::{AMQPValue, FieldTable, ShortString};

use super::Broker;
use crate::Namespace;
use crate::error::Result;

/// RabbitMQ 4 drops a message after 20 deliveries, and every pause, restart and long wait uses one. Workers count
/// crashes themselves, so the broker's limit is put out of reach.
const DELIVERY_LIMIT: i32 = i32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Queue<'a> {
    /// Where producers' messages wait to be sorted into batches.
    Intake,
    /// A stream of every control change.
    Journal,
    Lane(&'a BatchName, usize),
    /// A stream of results, identified by its segment number. It is not bound to the results exchange: while it
    /// restarts, a result that reached only a user's queue would count as routed.
    Results(&'a BatchName, u32),
    /// A stream of dead letters, so that reading them removes nothing.
    Dead(&'a BatchName),
}

pub(crate) struct Names {
    prefix: String,
    pub jobs: ShortString,
    pub results: ShortString,
    pub events: ShortString,
}

impl Names {
    pub fn new(namespace: &Namespace) -> Self {
        let exchange = |name| format!("{namespace}.{name}").into();
        Self {
            prefix: format!("{namespace}."),
            jobs: exchange("jobs"),
            results: exchange("results"),
            events: exchange("events"),
        }
    }

    pub fn queue(&self, queue: Queue<'_>) -> ShortString {
        let prefix = &self.prefix;
        match queue {
            Queue::Intake => format!("{prefix}intake"),
            Queue::Journal => format!("{prefix}journal"),
            Queue::Lane(batch, lane) => format!("{prefix}batch.{batch}.{lane}"),
            Queue::Results(batch, segment) => format!("{prefix}results.{batch}.{segment}"),
            Queue::Dead(batch) => format!("{prefix}dead.{batch}"),
        }
        .into()
    }

    /// Whether `name` is one of Fieldmill's own queues, which a message's `reply_to` may not name.
    pub fn is_own_queue(&self, name: &str) -> bool {
        let Some(rest) = name.strip_prefix(&self.prefix) else { return false };
        ["intake", "journal"].contains(&rest)
            || ["batch.", "results.", "dead."].iter().any(|kind| rest.starts_with(kind))
    }
}

impl Broker {
    /// Declares the exchanges, and the queues that belong to no batch.
    pub async fn declare_namespace(&self) -> Result<()> {
        let session = self.inbound.session().await?;
        let names = &self.names;
        for (name, kind) in [
            (&names.jobs, ExchangeKind::Fanout),
            (&names.results, ExchangeKind::Topic),
            (&names.events, ExchangeKind::Topic),
        ] {
            let durable = ExchangeDeclareOptions { durable: true, ..Default::default() };
            session.exchange_declare(name.clone(), kind, durable, FieldTable::default()).await?;
        }
        self.declare(Queue::Journal).await?;
        self.declare(Queue::Intake).await?;
        let intake = names.queue(Queue::Intake);
        Ok(session
            .queue_bind(intake, names.jobs.clone(), "".into(), QueueBindOptions::default(), FieldTable::default())
            .await?)
    }

    pub async fn declare(&self, queue: Queue<'_>) -> Result<()> {
        let text = |text: &str| AMQPValue::LongString(text.into());
        let quorum = [("x-queue-type", text("quorum")), ("x-delivery-limit", AMQPValue::LongInt(DELIVERY_LIMIT))];
        let arguments = match queue {
            Queue::Intake | Queue::Lane(..) => quorum.to_vec(),
            Queue::Journal | Queue::Results(..) | Queue::Dead(_) => vec![("x-queue-type", text("stream"))],
        };
        let mut table = FieldTable::default();
        for (name, value) in arguments {
            table.insert(name.into(), value);
        }
        let session = self.inbound.session().await?;
        session.queue_declare(self.names.queue(queue), QueueDeclareOptions::durable(), table).await?;
        Ok(())
    }

    /// Counts a queue's ready messages and its consumers. Returns `None` if there is no such queue.
    pub async fn depth(&self, queue: Queue<'_>) -> Result<Option<(u32, u32)>> {
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        match self.inbound.session().await?.queue_declare(self.names.queue(queue), passive, FieldTable::default()).await
        {
            Ok(queue) => Ok(Some((queue.message_count(), queue.consumer_count()))),
            // A queue whose node is down also gives a 404, but with a different message.
            Err(error) if error.to_string().contains("no queue") => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Deleting a queue that is not there is no error.
    pub async fn delete(&self, queue: Queue<'_>) -> Result<()> {
        self.inbound.session().await?.queue_delete(self.names.queue(queue), QueueDeleteOptions::default()).await?;
        Ok(())
    }
}
