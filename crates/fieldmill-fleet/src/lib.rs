//! The fleet: jobs in RabbitMQ, their state in Redis, and the workers between them.
//!
//! RabbitMQ holds every document, result and control change. Redis holds what must be read quickly: leases,
//! checkpoints, counts and the ledger. It can be rebuilt from the broker.

mod batches;
mod broker;
mod browse;
mod causes;
mod control;
mod dead_letters;
mod enqueue;
mod error;
mod export;
mod fleet;
mod load;
mod message;
mod recovery;
mod registry;
mod settings;
mod status;
mod store;
mod submit;
mod worker;

pub use causes::{Cause, OpenedLetter};
pub use control::{BatchOptions, JobHold};
pub use dead_letters::{DeadLetter, LetterFilter, Replay, ReplayReport};
pub use error::FleetError;
pub use export::{Cursor, Export};
pub use fleet::{Fleet, RedisFacts};
pub use load::Load;
pub use registry::RegisteredExtractor;
pub use settings::{BrokerSettings, FleetSettings, Namespace, RedisSettings, WorkerSettings};
pub use status::{BatchState, BatchStatus, ModelShare};
pub use submit::Submitter;
pub use worker::{Readiness, Worker};
