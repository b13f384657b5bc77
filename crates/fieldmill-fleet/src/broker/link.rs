//! A connection that reconnects, to any of the broker's addresses, whenever it is needed and down.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use lapin::tcp::OwnedTLSConfig;
use lapin::uri::AMQPUri;
use lapin::{Channel, Connection, ConnectionBuilder, ConnectionProperties};
use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::BrokerSettings;
use crate::error::{FleetError, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A blocked connection never confirms that it has closed.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
/// The broker's default of 60 seconds would hide a dead connection for two minutes.
const HEARTBEAT_SECONDS: u16 = 15;

pub(crate) struct Link {
    addresses: Vec<AMQPUri>,
    trusted_pem: Option<String>,
    label: &'static str,
    current: Mutex<Option<Arc<Connection>>>,
}

/// A channel that closes when dropped, which requeues whatever it has not acknowledged.
pub(crate) struct Session(Channel);

impl Deref for Session {
    type Target = Channel;

    fn deref(&self) -> &Channel {
        &self.0
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let (true, Ok(runtime)) = (self.0.status().connected(), tokio::runtime::Handle::try_current()) {
            let channel = self.0.clone();
            runtime.spawn(async move { channel.close(200, "".into()).await });
        }
    }
}

impl Link {
    pub fn new(settings: &BrokerSettings, label: &'static str) -> Result<Self> {
        // The parser's own message could repeat a password.
        let parse = |url: &str| {
            let invalid =
                |_| FleetError::Settings("`broker.url` must look like amqp://user:password@host:5672/%2f".into());
            let mut address: AMQPUri = url.trim().parse().map_err(invalid)?;
            address.query.heartbeat.get_or_insert(HEARTBEAT_SECONDS);
            // Other clients read `amqp://host/` as the default virtual host.
            if address.vhost.is_empty() {
                address.vhost = "/".into();
            }
            Ok(address)
        };
        let read = |path| {
            std::fs::read_to_string(path).map_err(|error| FleetError::Settings(format!("`broker.ca_file`: {error}")))
        };
        Ok(Self {
            addresses: settings.url.split(',').map(parse).collect::<Result<_>>()?,
            trusted_pem: settings.ca_file.as_ref().map(read).transpose()?,
            label,
            current: Mutex::new(None),
        })
    }

    pub async fn session(&self) -> Result<Session> {
        Ok(Session(self.connection().await?.create_channel().await?))
    }

    /// Whether the broker has stopped reading from this connection because of an alarm.
    pub fn is_blocked(&self) -> bool {
        self.current
            .try_lock()
            .is_ok_and(|current| current.as_ref().is_some_and(|connection| connection.status().blocked()))
    }

    pub async fn close(&self) {
        if let Some(connection) = self.current.lock().await.take() {
            let _ = timeout(CLOSE_TIMEOUT, connection.close(200, "".into())).await;
        }
    }

    async fn connection(&self) -> Result<Arc<Connection>> {
        let mut current = self.current.lock().await;
        if let Some(connection) = current.as_ref().filter(|connection| connection.status().connected()) {
            return Ok(connection.clone());
        }
        // Starting at a random address spreads workers over a cluster's nodes.
        let first = fastrand::usize(..self.addresses.len());
        let mut causes = Vec::new();
        for address in self.addresses.iter().cycle().skip(first).take(self.addresses.len()) {
            match timeout(CONNECT_TIMEOUT, self.connect(address)).await {
                Ok(Ok(connection)) => return Ok(current.insert(Arc::new(connection)).clone()),
                Ok(Err(error)) => causes.push(error.to_string()),
                Err(_) => causes.push("no answer".into()),
            }
        }
        causes.dedup();
        let hosts: Vec<String> =
            self.addresses.iter().map(|uri| format!("{}:{}", uri.authority.host, uri.authority.port)).collect();
        Err(FleetError::BrokerUnreachable { address: hosts.join(", "), cause: causes.join("; ") })
    }

    async fn connect(&self, address: &AMQPUri) -> lapin::Result<Connection> {
        ConnectionBuilder::new()?
            .with_uri(address.clone())
            .with_properties(ConnectionProperties::default().with_connection_name(self.label.into()))
            .with_tls_config(OwnedTLSConfig { identity: None, cert_chain: self.trusted_pem.clone() })
            .connect()
            .await
    }
}
