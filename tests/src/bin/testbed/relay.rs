//! The ceiling for any worker: take a message, make one call, publish the answer with a confirm, acknowledge.

use std::time::Instant;

use futures_util::{StreamExt, TryStreamExt};
use lapin::message::Delivery;
use lapin::options::{QueueDeclareOptions, QueueDeleteOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Connection, ConnectionProperties};
use serde_json::{Value, json};

pub const QUEUES: [&str; 2] = ["relay.in", "relay.out"];
const PREFETCH: u16 = 512;

type Outcome = Result<(), Box<dyn std::error::Error>>;

pub fn on_one_thread(amqp: &str, work: impl AsyncFnOnce(&Connection) -> Outcome) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let connected = async {
        let connection = Connection::connect(amqp, ConnectionProperties::default()).await?;
        work(&connection).await?;
        Outcome::Ok(connection.close(200, "".into()).await?)
    };
    runtime.block_on(connected).unwrap();
}

/// An empty quorum queue.
pub async fn declare_afresh(channel: &Channel, queue: &str) -> Outcome {
    let mut arguments = FieldTable::default();
    arguments.insert("x-queue-type".into(), AMQPValue::LongString("quorum".into()));
    channel.queue_delete(queue.into(), QueueDeleteOptions::default()).await?;
    channel.queue_declare(queue.into(), QueueDeclareOptions::durable(), arguments).await?;
    Ok(())
}

/// Makes the relay's two queues.
pub fn prepare(amqp: &str) {
    on_one_thread(amqp, async |connection| {
        let channel = connection.create_channel().await?;
        declare_afresh(&channel, QUEUES[0]).await?;
        declare_afresh(&channel, QUEUES[1]).await
    });
}

/// Prints the seconds that `jobs` messages took.
pub fn run(amqp: &str, provider: &str, jobs: usize) {
    on_one_thread(amqp, async |connection| {
        let (inbound, outbound, http) =
            (connection.create_channel().await?, connection.create_channel().await?, reqwest::Client::new());
        outbound.confirm_select(Default::default()).await?;
        inbound.basic_qos(PREFETCH, Default::default()).await?;
        let started = Instant::now();
        let deliveries =
            inbound.basic_consume(QUEUES[0].into(), "".into(), Default::default(), FieldTable::default()).await?;
        deliveries
            .take(jobs)
            .map_err(Into::into)
            .try_for_each_concurrent(None, |delivery| pass_on(delivery, &http, provider, &outbound))
            .await?;
        println!("{}", started.elapsed().as_secs_f64());
        Ok(())
    });
}

async fn pass_on(delivery: Delivery, http: &reqwest::Client, provider: &str, outbound: &Channel) -> Outcome {
    let content = serde_json::from_slice::<Value>(&delivery.data)?["content"].take();
    let request = json!({"model": "m", "messages": [{"role": "user", "content": content}]});
    let answer = http.post(provider).body(request.to_string()).send().await?.error_for_status()?.bytes().await?;
    outbound
        .basic_publish(
            "".into(),
            QUEUES[1].into(),
            Default::default(),
            &answer,
            BasicProperties::default().with_delivery_mode(2),
        )
        .await?
        .await?;
    delivery.ack(Default::default()).await?;
    Ok(())
}
