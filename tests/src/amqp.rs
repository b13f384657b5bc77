//! A plain AMQP client, as a user's own producer or consumer would be. It uses none of Fieldmill's code.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::try_join_all;
use lapin::options::{BasicGetOptions, ConfirmSelectOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Connection, ConnectionProperties};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::eventually;

pub struct Amqp {
    channel: Channel,
    connection: Connection,
    runtime: Runtime,
}

#[derive(Debug)]
pub struct Received {
    pub routing_key: String,
    pub correlation_id: Option<String>,
    pub traceparent: Option<String>,
    pub body: Value,
}

/// A message as a queue holds it.
#[derive(Serialize, Deserialize)]
pub(crate) struct StoredMessage {
    /// Those that hold text.
    headers: BTreeMap<String, String>,
    body: String,
}

impl Amqp {
    pub fn connect(url: &str) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let (connection, channel) = runtime.block_on(async {
            let connection = Connection::connect(url, ConnectionProperties::default()).await.unwrap();
            let channel = connection.create_channel().await.unwrap();
            channel.confirm_select(ConfirmSelectOptions::default()).await.unwrap();
            (connection, channel)
        });
        Self { channel, connection, runtime }
    }

    /// Returns once the broker has confirmed them all.
    pub fn publish(
        &self,
        exchange: &str,
        routing_key: &str,
        bodies: impl IntoIterator<Item = impl AsRef<[u8]>>,
        properties: &BasicProperties,
    ) {
        let publishes = bodies.into_iter().map(|body| async move {
            let persistent = properties.clone().with_delivery_mode(2);
            self.channel
                .basic_publish(exchange.into(), routing_key.into(), Default::default(), body.as_ref(), persistent)
                .await?
                .await
        });
        self.runtime.block_on(try_join_all(publishes.collect::<Vec<_>>())).unwrap();
    }

    /// A private queue, bound to an exchange with a pattern if one is given.
    pub fn queue(&self, binding: Option<(&str, &str)>) -> String {
        let declared = self.channel.queue_declare("".into(), QueueDeclareOptions::exclusive(), FieldTable::default());
        let queue = self.runtime.block_on(declared).unwrap().name().to_string();
        if let Some((exchange, pattern)) = binding {
            self.bind(&queue, exchange, pattern);
        }
        queue
    }

    /// A private queue on an exchange, which refuses all but one message at a time.
    pub fn narrow_queue(&self, exchange: &str) -> String {
        let mut limits = FieldTable::default();
        limits.insert("x-max-length".into(), AMQPValue::LongInt(1));
        limits.insert("x-overflow".into(), AMQPValue::LongString("reject-publish".into()));
        let declared = self.channel.queue_declare("".into(), QueueDeclareOptions::exclusive(), limits);
        let queue = self.runtime.block_on(declared).unwrap().name().to_string();
        self.bind(&queue, exchange, "#");
        queue
    }

    /// A queue that outlives the broker and gets all of an exchange's messages.
    pub fn durable_queue(&self, name: &str, exchange: &str) {
        let declared = self.channel.queue_declare(name.into(), QueueDeclareOptions::durable(), FieldTable::default());
        self.runtime.block_on(declared).unwrap();
        self.bind(name, exchange, "#");
    }

    fn bind(&self, queue: &str, exchange: &str, pattern: &str) {
        let bound = self.channel.queue_bind(
            queue.into(),
            exchange.into(),
            pattern.into(),
            Default::default(),
            FieldTable::default(),
        );
        self.runtime.block_on(bound).unwrap();
    }

    pub fn has_queue(&self, name: &str) -> bool {
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        self.runtime.block_on(async {
            self.connection
                .create_channel()
                .await
                .unwrap()
                .queue_declare(name.into(), passive, FieldTable::default())
                .await
                .is_ok()
        })
    }

    /// Every message of a queue or a stream, up to the first second of silence.
    pub(crate) fn read_all(&self, queue: &str, is_stream: bool) -> Vec<StoredMessage> {
        let mut arguments = FieldTable::default();
        if is_stream {
            arguments.insert("x-stream-offset".into(), AMQPValue::LongString("first".into()));
        }
        self.runtime.block_on(async {
            let channel = self.connection.create_channel().await.unwrap();
            channel.basic_qos(1000, Default::default()).await.unwrap();
            let mut consumer =
                channel.basic_consume(queue.into(), "".into(), Default::default(), arguments).await.unwrap();
            let mut messages = Vec::new();
            while let Ok(Some(Ok(message))) = tokio::time::timeout(Duration::from_secs(1), consumer.next()).await {
                let headers = message.properties.headers().iter().flat_map(|headers| headers.inner());
                let headers =
                    headers.filter_map(|(name, value)| Some((name.to_string(), value.as_long_string()?.to_string())));
                messages.push(StoredMessage {
                    headers: headers.collect(),
                    body: String::from_utf8_lossy(&message.data).into(),
                });
            }
            // A reader marks a stream's end with this, and only that reader knows the mark.
            messages.retain(|message| message.body != "null");
            messages
        })
    }

    /// Declares a queue or a stream as Fieldmill does, and puts `messages` into it.
    pub(crate) fn fill(&self, queue: &str, is_stream: bool, messages: &[StoredMessage]) {
        let mut arguments = FieldTable::default();
        arguments
            .insert("x-queue-type".into(), AMQPValue::LongString(if is_stream { "stream" } else { "quorum" }.into()));
        if !is_stream {
            arguments.insert("x-delivery-limit".into(), AMQPValue::LongInt(i32::MAX));
        }
        self.runtime
            .block_on(self.channel.queue_declare(queue.into(), QueueDeclareOptions::durable(), arguments))
            .unwrap();
        for message in messages {
            let mut headers = FieldTable::default();
            for (name, value) in &message.headers {
                headers.insert(name.as_str().into(), AMQPValue::LongString(value.as_str().into()));
            }
            self.publish("", queue, [&message.body], &BasicProperties::default().with_headers(headers));
        }
    }

    pub fn try_receive(&self, queue: &str) -> Option<Received> {
        let message =
            self.runtime.block_on(self.channel.basic_get(queue.into(), BasicGetOptions { no_ack: true })).unwrap()?;
        Some(Received {
            routing_key: message.routing_key.to_string(),
            traceparent: message
                .properties
                .headers()
                .as_ref()
                .and_then(|headers| Some(headers.inner().get("traceparent")?.as_long_string()?.to_string())),
            correlation_id: message.properties.correlation_id().as_ref().map(ToString::to_string),
            body: serde_json::from_slice(&message.data).unwrap(),
        })
    }

    #[track_caller]
    pub fn receive(&self, queue: &str) -> Received {
        eventually("a message", || self.try_receive(queue))
    }
}

impl Drop for Amqp {
    fn drop(&mut self) {
        let _ = self.runtime.block_on(self.connection.close(200, "".into()));
    }
}
