//! Giving a delivery back unfinished: to the front of its queue, to the end of it, or to another queue.

use std::time::Duration;

use jiff::Timestamp;
use lapin::BasicProperties;
use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, BasicNackOptions};
use lapin::types::AMQPValue;

use super::Context;
use super::subscriptions::Source;
use crate::broker::{Outgoing, Queue};
use crate::message::header;

const PARKED_AT: &str = "fieldmill-parked-at";
const SHORTEST_LAP_MILLIS: i64 = 1000;

pub(super) async fn hand_back(message: &Delivery) {
    // If the channel is gone, the broker has taken the message back already.
    let _ = message.acker.nack(BasicNackOptions { requeue: true, multiple: false }).await;
}

/// Sends a job to the end of its queue. It waits here first only if it was round in under a second, when there is
/// little behind it to hold up.
///
/// A parking queue would be declared just when workers are failing, and RabbitMQ 3.10 loses what a queue has
/// confirmed if it is killed within half a second of the declaration.
pub(super) async fn park(context: &Context, source: &Source, message: &Delivery) {
    let parked_at = header(&message.properties, PARKED_AT).and_then(AMQPValue::as_long_long_int).unwrap_or(0);
    let lap = Timestamp::now().as_millisecond().saturating_sub(parked_at).clamp(0, SHORTEST_LAP_MILLIS);
    let rest = tokio::time::sleep(Duration::from_millis((SHORTEST_LAP_MILLIS - lap) as u64));
    if source.retired.run_until_cancelled(rest).await.is_none() {
        return hand_back(message).await;
    }
    let mut headers = message.properties.headers().clone().unwrap_or_default();
    headers.insert(PARKED_AT.into(), AMQPValue::LongLongInt(Timestamp::now().as_millisecond()));
    let lane = Queue::Lane(&source.id.name, source.lane);
    move_to(context, source, message, lane, message.properties.clone().with_headers(headers)).await;
}

/// Acknowledges `message` once a copy is confirmed into `queue`.
pub(super) async fn move_to(
    context: &Context,
    source: &Source,
    message: &Delivery,
    queue: Queue<'_>,
    properties: BasicProperties,
) {
    let copy = Outgoing::to_queue(context.fleet.broker.names.queue(queue), properties, message.data.as_slice());
    let queues = [queue];
    let moved = context.unless_stuck(context.fleet.publish_for(&source.id, [copy].into(), &queues));
    // With its channel gone the message is back in its queue, and a copy would only be a duplicate.
    if message.acker.usable() && matches!(moved.await, Some(Ok(()))) {
        let _ = message.acker.ack(BasicAckOptions::default()).await;
    } else {
        hand_back(message).await;
    }
}
