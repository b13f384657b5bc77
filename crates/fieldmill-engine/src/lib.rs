//! Turns a document into a schema-valid record with a language model.
//!
//! This is the code behind `fieldmill run` and the fleet's workers, and the library to embed. It needs no broker
//! and no Redis.
//!
//! # A typed record
//!
//! ```
//! use fieldmill_engine::{Engine, ModelSettings};
//!
//! #[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
//! struct Contact {
//!     name: String,
//!     /// Only if the message gives one.
//!     phone: Option<String>,
//! }
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let fake = fieldmill_tests::Fake::start();
//! # fake.always(r#"{"name": "Ines", "phone": null}"#);
//! # let settings_toml = fake.settings();
//! // `ModelSettings::default()` gives the built-in aliases, with keys from the environment.
//! let engine = Engine::new(&ModelSettings::from_toml(&settings_toml)?)?;
//! let contact: Contact = engine.extract("Hi, this is Ines. Write back soon!").await?;
//! assert_eq!(contact, Contact { name: "Ines".into(), phone: None });
//! # Ok(()) }
//! ```
//!
//! # A reusable extractor, and a handle
//!
//! [`Engine::prepare`] compiles the schema once. A [`Handle`] streams events, can abort or pause, and always ends
//! in a [`JobResult`], whatever went wrong.
//!
//! ```
//! use fieldmill_engine::{Engine, Extractor, ModelSettings, Status};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let fake = fieldmill_tests::Fake::start();
//! # fake.always(r#"{"city": "Porto"}"#);
//! # let engine = Engine::new(&ModelSettings::from_toml(&fake.settings())?)?;
//! let extractor = Extractor::parse("prompt: Find the city.\nschema: {city: {type: string}}", Some("city"))?;
//! let cities = engine.prepare(extractor)?;
//!
//! let mut handle = cities.start("We land in Porto at nine.");
//! while let Some(event) = handle.next_event().await {
//!     println!("{}", event.kind.name());
//! }
//! let result = handle.result().await;
//! assert_eq!(result.status, Status::Success);
//! assert_eq!(result.output.unwrap()["city"], "Porto");
//! # Ok(()) }
//! ```

mod call;
mod disk;
mod drive;
mod engine;
mod forecast;
mod handle;
mod host;
mod metrics;
mod pacing;
mod prepared;
mod route;
mod trace;

pub use engine::{Engine, EngineOptions, ExtractError, PrepareError, check_priced, definition_for, resolve_models};
pub use fieldmill_core::{
    Checkpoint, Definition, Document, ErrorTag, Event, EventKind, Extractor, ExtractorError, Failure, File, Job,
    JobResult, Status, Usage, Usd,
};
pub use fieldmill_models::{Catalog, CatalogError, ModelSettings};
pub use fieldmill_sources::{SourceSettings, Sources};
pub use forecast::{Forecast, likely_output_tokens};
pub use handle::Handle;
pub use host::{Ask, Deferred, Host, Lookup, Reservation, Share, SharedLimits, Stop};
pub use metrics::record_result;
pub use pacing::BURST;
pub use prepared::Prepared;
pub use route::{Endpoint, request_for};
pub use trace::JobTrace;
