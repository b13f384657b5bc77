//! What can go wrong, and what to do about it.

use fieldmill_core::{BatchName, ExtractorError, ExtractorRef};

#[derive(Clone, Debug, thiserror::Error)]
pub enum FleetError {
    #[error("settings: {0}")]
    Settings(String),
    #[error("cannot connect to RabbitMQ at {address}: {cause}; check that it is running, and `broker.url`")]
    BrokerUnreachable { address: String, cause: String },
    #[error("RabbitMQ: {0}")]
    Broker(String),
    #[error("RabbitMQ has no queue for a message to {0}")]
    Unroutable(String),
    #[error("a queue that is bound to {0} refuses results; empty it or unbind it")]
    ConsumerFull(String),
    #[error("RabbitMQ is not taking messages; look for a memory or disk alarm with `rabbitmq-diagnostics alarms`")]
    BrokerBlocked,
    #[error("cannot connect to Redis at {address}: {cause}; check that it is running, and `redis.url`")]
    RedisUnreachable { address: String, cause: String },
    #[error("Redis: {0}")]
    Redis(String),
    #[error("Redis is being brought up to date from the broker")]
    Recovering,
    #[error("there is no batch {0}; `fieldmill status` lists those there are")]
    UnknownBatch(BatchName),
    #[error("there is no extractor {0:?}; register it with `fieldmill extractors add FILE`")]
    UnknownExtractor(String),
    #[error(
        "batch {batch} was submitted with {pinned}, and this is {offered}; \
         submit to a new --batch, or start afresh with `fieldmill delete {batch}`"
    )]
    ExtractorChanged { batch: BatchName, pinned: ExtractorRef, offered: ExtractorRef },
    #[error("batch {0} is cancelled; use a new batch, or `fieldmill resume {0}` once it has drained")]
    Cancelled(BatchName),
    #[error("batch {0} is being deleted; if that broke off, run `fieldmill delete {0}` again")]
    BeingDeleted(BatchName),
    #[error("there are already {0} batches; delete some, or raise `broker.max_batches`")]
    TooManyBatches(u32),
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Extractor(#[from] ExtractorError),
    #[error("cannot read {what}, perhaps written by a newer Fieldmill: {cause}")]
    Unreadable { what: &'static str, cause: String },
    #[error("cannot write the output: {0}")]
    Output(std::sync::Arc<std::io::Error>),
}

impl From<std::io::Error> for FleetError {
    fn from(error: std::io::Error) -> Self {
        Self::Output(error.into())
    }
}

impl FleetError {
    /// Whether the same request may work later, once the services are back, with no other change.
    pub fn is_transient(&self) -> bool {
        matches!(
            self,
            Self::BrokerUnreachable { .. }
                | Self::Broker(_)
                | Self::Unroutable(_)
                | Self::BrokerBlocked
                | Self::RedisUnreachable { .. }
                | Self::Redis(_)
                | Self::Recovering
        )
    }
}

impl From<lapin::Error> for FleetError {
    fn from(error: lapin::Error) -> Self {
        Self::Broker(error.to_string())
    }
}

pub(crate) type Result<T> = std::result::Result<T, FleetError>;

pub(crate) fn from_json<T: serde::de::DeserializeOwned>(what: &'static str, json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(|error| FleetError::Unreadable { what, cause: error.to_string() })
}

pub(crate) fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("the fleet's records have only string keys")
}
