//! Reading a little of a batch at a time: a page of results, one handle's output, or events as they happen.

use std::collections::HashSet;

use fieldmill_core::{BatchName, JobResult};
use futures_util::future::try_join_all;
use futures_util::{Stream, StreamExt};
use jiff::Timestamp;
use lapin::options::{BasicConsumeOptions, QueueBindOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use serde_json::Value;

use crate::broker::StreamStart;
use crate::error::Result;
use crate::message::JobKey;
use crate::{Cursor, Fleet};

const PAGE_BYTES: usize = 16 * 1024 * 1024;
/// A listener that falls further behind than this loses the oldest events.
const KEPT_EVENTS: i32 = 10_000;
/// This allows for the difference between the clocks of the worker and the broker.
const CLOCK_SKEW_SECONDS: i64 = 5;

impl Fleet {
    /// Returns up to `most` results that follow `after`, and where the next page starts. A result that a replay has
    /// superseded is left out. One that was published twice may be on two pages.
    pub async fn results_page(
        &self,
        batch: &BatchName,
        after: Cursor,
        most: usize,
    ) -> Result<(Vec<JobResult>, Cursor)> {
        let status = self.status(batch).await?;
        let mut cursor = after;
        cursor.belong_to(&status)?;
        let mut page = Vec::<JobResult>::new();
        let mut bytes = 0;
        let mut seen = HashSet::new();
        for segment in &status.control.segments {
            if page.len() >= most || bytes >= PAGE_BYTES {
                break;
            }
            let offset = cursor.offsets.entry(segment.number).or_default();
            let Some(mut reader) =
                self.read_results(&status, segment.number, StreamStart::Offset(*offset), None).await?
            else {
                continue;
            };
            while page.len() < most
                && bytes < PAGE_BYTES
                && let Some(message) = reader.next().await?
            {
                bytes += message.data.len();
                let result = JobResult::from_json(&message.data).ok();
                page.extend(
                    result.filter(|result| status.keeps(result) && seen.insert((result.key(), result.revision))),
                );
            }
            *offset = reader.next_offset();
        }
        if status.has_replays && !page.is_empty() {
            let jobs: Vec<JobKey> = page.iter().map(JobKey::of).collect();
            let mut superseded = self.store.are_superseded(&status.control.id, &jobs).await?.into_iter();
            page.retain(|_| superseded.next() != Some(true));
        }
        for result in page.iter_mut() {
            result.handle = None;
        }
        Ok((page, cursor))
    }

    /// Reads the output behind a handle from the stream that holds its result.
    pub async fn handle_output(&self, handle: &str) -> Result<Option<Value>> {
        let batches = self.retry(|| self.store.batches()).await?;
        let times = try_join_all(batches.keys().map(|batch| self.store.handle_time(batch, handle))).await?;
        for (batch, second) in batches.keys().zip(times).filter_map(|(batch, second)| Some((batch, second?))) {
            let around = Timestamp::from_second(second - CLOCK_SKEW_SECONDS).map(StreamStart::Time);
            let status = self.status(batch).await?;
            for start in around.into_iter().chain([StreamStart::Offset(0)]) {
                for segment in &status.control.segments {
                    let Some(mut reader) = self.read_results(&status, segment.number, start, None).await? else {
                        continue;
                    };
                    while let Some(message) = reader.next().await? {
                        let result = JobResult::from_json(&message.data).ok();
                        if let Some(result) = result
                            .filter(|result| result.handle.as_ref().is_some_and(|own| own.output_handle == handle))
                        {
                            return Ok(result.payload());
                        }
                    }
                }
            }
        }
        Ok(None)
    }

    /// Streams each event's JSON from now on, until the connection breaks.
    pub async fn events(&self, batch: Option<&BatchName>) -> Result<impl Stream<Item = Vec<u8>> + use<>> {
        self.broker.declare_namespace().await?;
        let session = self.broker.inbound.session().await?;
        let mut bounded = FieldTable::default();
        bounded.insert("x-max-length".into(), AMQPValue::LongInt(KEPT_EVENTS));
        let private = QueueDeclareOptions { exclusive: true, auto_delete: true, ..Default::default() };
        let queue = session.queue_declare("".into(), private, bounded).await?.name().clone();
        let key = format!("{}.*", batch.map_or("*", BatchName::as_str)).into();
        session
            .queue_bind(
                queue.clone(),
                self.broker.names.events.clone(),
                key,
                QueueBindOptions::default(),
                FieldTable::default(),
            )
            .await?;
        session.basic_qos(100, Default::default()).await?;
        let consumer =
            session.basic_consume(queue, "".into(), BasicConsumeOptions::default(), FieldTable::default()).await?;
        Ok(futures_util::stream::unfold((session, consumer), async |(session, mut consumer)| {
            let message = consumer.next().await?.ok()?;
            message.acker.ack(Default::default()).await.ok()?;
            Some((message.data, (session, consumer)))
        }))
    }
}
