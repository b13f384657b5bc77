//! The ceilings for `submit` and `results`: a client that only publishes with confirms, and one that only consumes.

use std::io::Write;

use futures_util::{StreamExt, TryStreamExt, stream};
use lapin::BasicProperties;
use lapin::options::BasicAckOptions;
use lapin::types::{AMQPValue, FieldTable};

use crate::relay::{declare_afresh, on_one_thread};

/// As many unconfirmed or unacknowledged messages as `submit` and `results` allow themselves.
const UNCONFIRMED: usize = 2000;
const PREFETCH: u16 = 4000;

/// Publishes each line as a persistent message to a new quorum queue.
pub fn publish(amqp: &str, lines: &str) {
    const QUEUE: &str = "bare.jobs";
    on_one_thread(amqp, async |connection| {
        let channel = connection.create_channel().await?;
        declare_afresh(&channel, QUEUE).await?;
        channel.confirm_select(Default::default()).await?;
        let send = async |line: &str| {
            let persistent = BasicProperties::default().with_delivery_mode(2);
            channel
                .basic_publish("".into(), QUEUE.into(), Default::default(), line.as_bytes(), persistent)
                .await?
                .await?;
            Ok::<_, lapin::Error>(())
        };
        stream::iter(lines.lines()).map(Ok).try_for_each_concurrent(UNCONFIRMED, send).await?;
        channel.queue_delete(QUEUE.into(), Default::default()).await?;
        Ok(())
    });
}

/// Writes the first `count` messages of a stream as lines.
pub fn consume(amqp: &str, stream: &str, count: usize, mut output: impl Write) {
    on_one_thread(amqp, async |connection| {
        let (channel, mut from_start) = (connection.create_channel().await?, FieldTable::default());
        from_start.insert("x-stream-offset".into(), AMQPValue::LongLongInt(0));
        channel.basic_qos(PREFETCH, Default::default()).await?;
        let mut deliveries =
            channel.basic_consume(stream.into(), "".into(), Default::default(), from_start).await?.take(count);
        while let Some(delivery) = deliveries.try_next().await? {
            output.write_all(&delivery.data).and_then(|()| output.write_all(b"\n"))?;
            if delivery.delivery_tag % u64::from(PREFETCH / 4) == 0 {
                delivery.ack(BasicAckOptions { multiple: true }).await?;
            }
        }
        Ok(output.flush()?)
    });
}
