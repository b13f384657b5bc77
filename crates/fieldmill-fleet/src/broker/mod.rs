//! RabbitMQ: connections, names, confirmed publishing and reading streams.

mod link;
mod publisher;
mod stream;
mod topology;

use std::sync::Arc;

pub(crate) use link::{Link, Session};
pub(crate) use publisher::{Outgoing, Promise, Publisher};
pub(crate) use stream::{StreamReader, StreamStart};
pub(crate) use topology::{Names, Queue};

use crate::FleetSettings;
use crate::error::Result;

pub(crate) struct Broker {
    pub names: Names,
    /// The connection for consuming and declaring. An alarm blocks only connections that publish, so this one keeps
    /// working.
    pub inbound: Link,
    pub outbound: Arc<Link>,
    pub publisher: Publisher,
}

impl Broker {
    pub fn new(settings: &FleetSettings) -> Result<Self> {
        let outbound = Arc::new(Link::new(&settings.broker, "fieldmill publisher")?);
        Ok(Self {
            names: Names::new(&settings.namespace),
            inbound: Link::new(&settings.broker, "fieldmill consumer")?,
            publisher: Publisher::new(&outbound),
            outbound,
        })
    }

    pub async fn close(&self) {
        tokio::join!(self.inbound.close(), self.outbound.close());
    }
}
