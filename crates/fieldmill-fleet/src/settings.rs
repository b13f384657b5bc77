//! The `namespace`, `[broker]`, `[redis]` and `[worker]` settings.

use std::fmt;
use std::net::SocketAddr;
use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;

use fieldmill_core::EventLevel;
use serde::Deserialize;

#[derive(Clone, Default)]
pub struct FleetSettings {
    pub namespace: Namespace,
    pub broker: BrokerSettings,
    pub redis: RedisSettings,
}

/// The prefix of every exchange, queue and Redis key.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Namespace(String);

impl Default for Namespace {
    fn default() -> Self {
        Self("fieldmill".into())
    }
}

impl TryFrom<String> for Namespace {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let is_valid =
            (1..=100).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
        if is_valid { Ok(Self(name)) } else { Err("a namespace is 1 to 100 letters, digits, `_`, `-` or `.`") }
    }
}

impl fmt::Display for Namespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

// These hold passwords, so they do not derive `Debug`.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BrokerSettings {
    /// One address, or those of a cluster's nodes with commas between.
    pub url: String,
    /// A PEM file of further certificates to trust for `amqps://`.
    pub ca_file: Option<PathBuf>,
    /// Each batch takes at least two of the broker's queues.
    pub max_batches: NonZeroU32,
}

impl Default for BrokerSettings {
    fn default() -> Self {
        Self {
            url: "amqp://127.0.0.1:5672/%2f".into(),
            ca_file: None,
            max_batches: const { NonZeroU32::new(2000).unwrap() },
        }
    }
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RedisSettings {
    /// The server's URL. With `sentinels`, only its scheme, credentials and database are used.
    pub url: String,
    /// A PEM file of the certificates to trust for `rediss://`.
    pub ca_file: Option<PathBuf>,
    /// Sentinels' URLs, with commas between.
    pub sentinels: Option<String>,
    pub sentinel_master: String,
}

impl Default for RedisSettings {
    fn default() -> Self {
        Self {
            url: "redis://127.0.0.1:6379".into(),
            ca_file: None,
            sentinels: None,
            sentinel_master: "mymaster".into(),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WorkerSettings {
    /// The most calls in flight at once.
    pub concurrency: NonZeroU16,
    /// The address that serves `/metrics`, `/healthz` and `/readyz`.
    pub listen: SocketAddr,
    pub events: EventLevel,
    /// How long a silent worker keeps its jobs before others take them over.
    pub lease_seconds: NonZeroU32,
    /// How long a job may wait before it is requeued. This must be well inside the broker's consumer timeout.
    pub hold_seconds: NonZeroU32,
    /// These two apply to `tier: batch`. They set how long calls are gathered, and how often the provider is polled.
    pub gather_seconds: NonZeroU32,
    pub poll_seconds: NonZeroU32,
}

impl Default for WorkerSettings {
    fn default() -> Self {
        Self {
            concurrency: const { NonZeroU16::new(256).unwrap() },
            listen: ([127, 0, 0, 1], 9464).into(),
            events: EventLevel::Summary,
            lease_seconds: const { NonZeroU32::new(10).unwrap() },
            hold_seconds: const { NonZeroU32::new(60).unwrap() },
            gather_seconds: const { NonZeroU32::new(5).unwrap() },
            poll_seconds: const { NonZeroU32::new(10).unwrap() },
        }
    }
}
