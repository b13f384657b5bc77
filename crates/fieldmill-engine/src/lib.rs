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
//!
//! # Many documents, with a budget and resuming
//!
//! A [`LocalRun`] is what `fieldmill run` does. With a results file, a run that is started again skips what is done
//! and goes on from each open job's checkpoint.
//!
//! ```
//! use fieldmill_engine::{Engine, Extractor, Job, JobResult, LocalRun, ModelSettings, RunOptions};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let fake = fieldmill_tests::Fake::start();
//! # fake.always(r#"{"city": "Porto"}"#);
//! # let engine = Engine::new(&ModelSettings::from_toml(&fake.settings())?)?;
//! # let folder = tempfile::tempdir()?;
//! let cities = engine.prepare(Extractor::parse("schema: {city: {type: string}}", Some("city"))?)?;
//! let options =
//!     RunOptions { results: Some(folder.path().join("cities.jsonl")), budget: Some(5.0.into()), ..Default::default() };
//! let jobs = || futures_util::stream::iter(["We land in Porto.", "Porto was sunny."].map(Job::from));
//!
//! let mut print = |result: &JobResult| println!("{}: {:?}", result.id, result.output);
//! let first = LocalRun::open(&cities, options.clone())?.work(jobs(), &mut print).await?;
//! let second = LocalRun::open(&cities, options)?.work(jobs(), &mut print).await?;
//! assert_eq!((first.progress.tally.succeeded, second.input.done), (2, 2));
//! # Ok(()) }
//! ```

mod call;
mod disk_cache;
mod drive;
mod engine;
mod file_error;
mod finish;
mod forecast;
mod handle;
mod host;
mod local;
mod metrics;
mod pacing;
mod prepared;
mod read;
pub mod reasons;
mod route;
mod send;
mod single_flight;
#[cfg(test)]
mod tests;
mod trace;

pub use engine::{Engine, EngineOptions, ExtractError, PrepareError, check_priced, definition_for, resolve_models};
pub use fieldmill_core::{
    Checkpoint, Definition, Document, ErrorTag, Event, EventKind, Extractor, ExtractorError, Failure, File, Flag,
    FlagKind, Job, JobResult, Status, Usage, Usd,
};
pub use fieldmill_models::{Catalog, CatalogError, ModelSettings};
pub use fieldmill_sources::{SourceSettings, Sources};
pub use file_error::FileError;
pub use forecast::{Forecast, likely_output_tokens};
pub use handle::Handle;
pub use host::{
    Admission, BatchQueue, Deferred, EventSink, Host, JobControl, JobStore, Lookup, Reservation, Settlement,
    SharedCache, Stop,
};
pub use local::{LocalRun, Observer, RunOptions, RunProgress, RunSummary, checkpoints_path, holds_results};
pub use metrics::record_result;
pub use pacing::{BURST, LimitRequest, Share, SharedLimits};
pub use prepared::Prepared;
pub use route::{Endpoint, request_for};
pub use trace::JobTrace;
