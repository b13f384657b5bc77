//! Requeueing an unfinished delivery at the end of its own queue or of another. If that fails, it goes to the front.

use std::time::Duration;

use jiff::Timestamp;
use lapin::BasicProperties;
use lapin::message::Delivery;
use lapin::types::AMQPValue;

use super::Context;
use super::acknowledgements::AckGuard;
use super::subscriptions::Source;
use crate::broker::{Outgoing, Queue};
use crate::message::{add_header, header};

const PARKED_AT: &str = "fieldmill-parked-at";
const SHORTEST_LAP_MILLIS: i64 = 1000;

/// Sends a job to the end of one of its batch's lanes. It waits here first only if it came back round in under a
/// second, in which case there is little behind it to hold up.
///
/// A parking queue would be declared just when workers are failing, and RabbitMQ 3.10 loses what a queue has confirmed
/// if it is killed within half a second of the declaration.
pub(super) async fn park(context: &Context, source: &Source, message: &Delivery, guard: AckGuard, lane: usize) {
    let parked_at = header(&message.properties, PARKED_AT).and_then(AMQPValue::as_long_long_int).unwrap_or(0);
    let lap = Timestamp::now().as_millisecond().saturating_sub(parked_at).clamp(0, SHORTEST_LAP_MILLIS);
    let rest = tokio::time::sleep(Duration::from_millis((SHORTEST_LAP_MILLIS - lap) as u64));
    if source.retired.run_until_cancelled(rest).await.is_none() {
        return;
    }
    let stamped =
        add_header(message.properties.clone(), PARKED_AT, AMQPValue::LongLongInt(Timestamp::now().as_millisecond()));
    move_to(context, source, message, guard, Queue::Lane(&source.id.name, lane), stamped).await;
}

/// Acknowledges `message` once a copy is confirmed into `queue`.
pub(super) async fn move_to(
    context: &Context,
    source: &Source,
    message: &Delivery,
    guard: AckGuard,
    queue: Queue<'_>,
    properties: BasicProperties,
) {
    let copy = Outgoing::to_queue(context.fleet.broker.names.queue(queue), properties, message.data.as_slice());
    let queues = [queue];
    let moved = context.unless_stuck(context.fleet.publish_for(&source.id, [copy].into(), &queues));
    // With its channel gone the message is back in its queue, and a copy would only be a duplicate.
    if message.acker.usable() && matches!(moved.await, Some(Ok(()))) {
        guard.acknowledge();
    }
}
