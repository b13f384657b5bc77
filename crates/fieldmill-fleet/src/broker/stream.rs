//! Reading a stream up to its present end.
//!
//! AMQP cannot say where a stream ends, so a reader appends a marker and reads until it meets it.

use std::time::Duration;

use futures_util::StreamExt;
use jiff::Timestamp;
use lapin::Consumer;
use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, BasicConsumeOptions, BasicQosOptions};
use lapin::types::{AMQPValue, FieldTable};

use super::{Broker, Outgoing, Queue, Session};
use crate::error::{FleetError, Result};
use crate::message::{header, persistent_json};

const MARKER_HEADER: &str = "fieldmill-marker";
const OFFSET: &str = "x-stream-offset";
const PREFETCH: u16 = 4000;
/// An alarm holds confirms back for as long as it lasts, so anything that a person waits on times out after this.
const TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone, Copy)]
pub(crate) enum StreamStart {
    Offset(u64),
    Time(Timestamp),
}

pub(crate) struct StreamReader {
    session: Session,
    consumer: Consumer,
    end: End,
    next_offset: u64,
    unacknowledged: u16,
    is_done: bool,
}

enum End {
    Marker(i64),
    Before(u64),
}

impl Broker {
    pub async fn publish_soon(&self, message: Outgoing) -> Result<()> {
        tokio::time::timeout(TIMEOUT, self.publisher.publish([message])).await.map_err(|_| FleetError::BrokerBlocked)?
    }

    /// Reads what is in `stream` now or, if `end` is given, up to where an earlier reader stopped.
    pub async fn read(&self, stream: Queue<'_>, start: StreamStart, end: Option<u64>) -> Result<StreamReader> {
        let name = self.names.queue(stream);
        let table = |key: &str, value| {
            let mut table = FieldTable::default();
            table.insert(key.into(), value);
            table
        };
        let end = match end {
            Some(offset) => End::Before(offset),
            None => {
                let marker = fastrand::i64(..);
                let properties = persistent_json().with_headers(table(MARKER_HEADER, AMQPValue::LongLongInt(marker)));
                match self.publish_soon(Outgoing::to_queue(name.clone(), properties, *b"null")).await {
                    // Callers take an unroutable stream for one that is gone.
                    Err(FleetError::Unroutable(_)) if self.depth(stream).await?.is_some() => {
                        return Err(FleetError::Broker(format!("the stream {name} is still starting")));
                    }
                    sent => sent.map(|()| End::Marker(marker))?,
                }
            }
        };
        let start = match start {
            StreamStart::Offset(offset) => AMQPValue::LongLongInt(offset as i64),
            StreamStart::Time(time) => AMQPValue::Timestamp(time.as_second() as u64),
        };
        let session = self.inbound.session().await?;
        session.basic_qos(PREFETCH, BasicQosOptions::default()).await?;
        let consumer =
            session.basic_consume(name, "".into(), BasicConsumeOptions::default(), table(OFFSET, start)).await?;
        Ok(StreamReader { session, consumer, end, next_offset: 0, unacknowledged: 0, is_done: false })
    }
}

impl StreamReader {
    /// Returns the next message, or `None` at the end. Markers are skipped.
    pub async fn next(&mut self) -> Result<Option<Delivery>> {
        while !self.is_done {
            let stalled = || FleetError::Broker("a stream stopped before its end".into());
            let delivery =
                tokio::time::timeout(TIMEOUT, self.consumer.next()).await.ok().flatten().ok_or_else(stalled)??;
            self.unacknowledged += 1;
            if self.unacknowledged >= PREFETCH / 4 {
                self.session.basic_ack(delivery.delivery_tag, BasicAckOptions { multiple: true }).await?;
                self.unacknowledged = 0;
            }
            let number = |name| header(&delivery.properties, name).and_then(AMQPValue::as_long_long_int);
            self.next_offset = number(OFFSET).ok_or_else(stalled)? as u64 + 1;
            self.is_done = match self.end {
                End::Marker(marker) => number(MARKER_HEADER) == Some(marker),
                End::Before(end) => self.next_offset >= end,
            };
            if number(MARKER_HEADER).is_none() {
                return Ok(Some(delivery));
            }
        }
        Ok(None)
    }

    /// Where the next reader should start.
    pub fn next_offset(&self) -> u64 {
        self.next_offset
    }
}
