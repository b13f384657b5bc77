//! Publishing events without confirms. They are best effort, and never hold a job up.

use fieldmill_core::{Event, EventKind, Subject};
use futures_util::future::try_join_all;
use jiff::Timestamp;
use lapin::BasicProperties;
use lapin::options::BasicPublishOptions;
use tokio::sync::{mpsc, oneshot};

use crate::Fleet;
use crate::broker::Session;
use crate::error::{Result, to_json};
use crate::message::ReturnAddress;

/// Beyond this many unsent events, new ones are dropped.
const BACKLOG: usize = 16_384;

enum Item {
    Event(Box<(Event, BasicProperties)>),
    Flush(oneshot::Sender<()>),
}

pub(super) struct EventSender(mpsc::Sender<Item>);

impl EventSender {
    pub fn new(fleet: Fleet) -> Self {
        let (sender, mut items) = mpsc::channel(BACKLOG);
        tokio::spawn(async move {
            let mut session = None;
            let mut group = Vec::new();
            while items.recv_many(&mut group, 512).await > 0 {
                if publish(&fleet, &mut session, &group).await.is_err() {
                    session = None;
                }
                for item in group.drain(..) {
                    if let Item::Flush(done) = item {
                        let _ = done.send(());
                    }
                }
            }
        });
        Self(sender)
    }

    pub fn send(&self, subject: &Subject, address: &ReturnAddress, kind: EventKind) {
        let properties = address.correlate(BasicProperties::default().with_content_type("application/json".into()));
        let _ = self.0.try_send(Item::Event(Box::new((Event::about(subject, kind, Timestamp::now()), properties))));
    }

    pub async fn flush(&self) {
        let (done, flushed) = oneshot::channel();
        if self.0.send(Item::Flush(done)).await.is_ok() {
            let _ = flushed.await;
        }
    }
}

async fn publish(fleet: &Fleet, session: &mut Option<Session>, items: &[Item]) -> Result<()> {
    let channel = match session.take().filter(|session| session.status().connected()) {
        Some(open) => session.insert(open),
        None => session.insert(fleet.broker.outbound.session().await?),
    };
    let events = items.iter().filter_map(|item| if let Item::Event(event) = item { Some(&**event) } else { None });
    let publishes = events.map(|(event, properties)| async {
        let exchange = fleet.broker.names.events.clone();
        let routing_key = format!("{}.{}", event.batch, event.kind.name());
        channel
            .basic_publish(
                exchange,
                routing_key.into(),
                BasicPublishOptions::default(),
                to_json(event).as_bytes(),
                properties.clone(),
            )
            .await
    });
    try_join_all(publishes.collect::<Vec<_>>()).await?;
    Ok(())
}
