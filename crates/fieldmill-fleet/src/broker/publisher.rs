//! Publishing with confirms, many callers' messages at a time.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use lapin::options::{BasicPublishOptions, ConfirmSelectOptions};
use lapin::types::ShortString;
use lapin::{BasicProperties, Confirmation};
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::time::timeout;

use super::{Link, Session};
use crate::error::{FleetError, Result};

/// While one channel waits for its confirms, the others send.
const CHANNELS: usize = 3;
const MAX_GROUP: usize = 512;
/// A queue without a leader takes messages and never confirms them.
const CONFIRM_SILENCE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct Outgoing {
    /// Leave this empty to send straight to the queue that `routing_key` names.
    pub exchange: ShortString,
    pub routing_key: ShortString,
    pub properties: BasicProperties,
    pub body: Arc<[u8]>,
    pub promise: Promise,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Promise {
    /// Delivery is not checked. This suits a producer's own reply queue, which may be gone or full.
    None,
    /// Every bound queue must accept the message, but there may be no such queue.
    NotRefused,
    Stored,
}

impl Outgoing {
    pub fn to_queue(queue: ShortString, properties: BasicProperties, body: impl Into<Arc<[u8]>>) -> Self {
        Self { exchange: "".into(), routing_key: queue, properties, body: body.into(), promise: Promise::Stored }
    }
}

type PublishRequest = (Arc<[Outgoing]>, oneshot::Sender<Result<()>>);

pub(crate) struct Publisher(mpsc::UnboundedSender<PublishRequest>);

impl Publisher {
    pub fn new(link: &Arc<Link>) -> Self {
        let (sender, requests) = mpsc::unbounded_channel();
        let requests = Arc::new(Mutex::new(requests));
        for _ in 0..CHANNELS {
            tokio::spawn(serve(link.clone(), requests.clone()));
        }
        Self(sender)
    }

    /// Completes once the broker has stored all of `messages`. After an error, any of them may have been stored.
    pub async fn publish(&self, messages: impl Into<Arc<[Outgoing]>>) -> Result<()> {
        let (sender, confirmed) = oneshot::channel();
        let _ = self.0.send((messages.into(), sender));
        confirmed.await.unwrap_or_else(|_| Err(FleetError::Broker("the publisher has stopped".into())))
    }
}

async fn serve(link: Arc<Link>, requests: Arc<Mutex<mpsc::UnboundedReceiver<PublishRequest>>>) {
    let mut session = None;
    let mut group = Vec::new();
    while requests.lock().await.recv_many(&mut group, MAX_GROUP).await > 0 {
        group.retain(|(_, caller)| !caller.is_closed());
        let sent = send(&link, &mut session, group.iter().flat_map(|(messages, _)| messages.iter())).await;
        if sent.is_err() {
            session = None;
        }
        for (messages, caller) in group.drain(..) {
            let _ = caller.send(match &sent {
                Ok(misses) => misses.judge(&messages),
                Err(error) => Err(error.clone()),
            });
        }
    }
}

/// The routes, as exchange and key, on which some message of a group did not arrive.
///
/// A return carries no delivery tag, and lapin attaches it to whichever publish is confirmed next. So it is matched
/// here by its route, once the whole group is confirmed.
#[derive(Default)]
struct Misses {
    returned: Vec<(ShortString, ShortString)>,
    refused: Vec<(ShortString, ShortString)>,
}

impl Misses {
    fn judge(&self, messages: &[Outgoing]) -> Result<()> {
        let missed = |routes: &[(ShortString, ShortString)], promise| {
            let is_on = |message: &&Outgoing| {
                routes.iter().any(|route| (&route.0, &route.1) == (&message.exchange, &message.routing_key))
            };
            messages
                .iter()
                .filter(|message| message.promise >= promise)
                .find(is_on)
                .map(|message| message.routing_key.to_string())
        };
        if let Some(route) = missed(&self.returned, Promise::Stored) {
            Err(FleetError::Unroutable(route))
        } else if let Some(route) = missed(&self.refused, Promise::Stored) {
            Err(FleetError::Broker(format!("a queue refused a message to {route}; is it full?")))
        } else {
            missed(&self.refused, Promise::NotRefused).map_or(Ok(()), |route| Err(FleetError::ConsumerFull(route)))
        }
    }
}

async fn send(link: &Link, session: &mut Option<Session>, messages: impl Iterator<Item = &Outgoing>) -> Result<Misses> {
    let channel = match session.take().filter(|session| session.status().connected()) {
        Some(open) => session.insert(open),
        None => {
            let fresh = link.session().await?;
            fresh.confirm_select(ConfirmSelectOptions::default()).await?;
            session.insert(fresh)
        }
    };
    // Each publish completes when it is written to the socket; awaited together, they share the writes.
    let publishes = messages.map(|message| async {
        let Outgoing { exchange, routing_key, properties, body, promise } = &*message;
        let options = BasicPublishOptions { mandatory: *promise == Promise::Stored, immediate: false };
        let confirm =
            channel.basic_publish(exchange.clone(), routing_key.clone(), options, body, properties.clone()).await?;
        Ok::<_, lapin::Error>((exchange, routing_key, confirm.await?))
    });
    let mut misses = Misses::default();
    let mut confirms: FuturesUnordered<_> = publishes.collect();
    loop {
        let (exchange, routing_key, confirmation) = match timeout(CONFIRM_SILENCE, confirms.next()).await {
            Ok(Some(confirmed)) => confirmed?,
            Ok(None) => return Ok(misses),
            Err(_) if link.is_blocked() => continue,
            Err(_) => return Err(FleetError::Broker("a message was never confirmed".into())),
        };
        if !matches!(confirmation, Confirmation::Ack(_)) {
            misses.refused.push((exchange.clone(), routing_key.clone()));
        }
        let returned =
            confirmation.take_message().map(|message| (message.delivery.exchange, message.delivery.routing_key));
        misses.returned.extend(returned);
    }
}
