//! Which models there are, what they cost, and how to call them.
//!
//! A [`Catalog`] resolves a name to a [`Model`] without touching keys or the network. A [`Client`] makes one call
//! and classifies how it went; waiting and trying again are the engine's business.

mod batch;
mod capabilities;
mod catalog;
mod classify;
mod client;
mod exchange;
mod headers;
#[cfg(feature = "local")]
mod local;
mod price;
mod settings;
mod wire;

pub use batch::{BatchProgress, BatchReply, ProviderBatches};
pub use catalog::{Catalog, CatalogError, Limits, Model, Provider};
pub use client::{Client, ClientError, Transport};
pub use exchange::{Answer, Bill, CallError, Encoded, Fault, Request, StatedLimits};
pub use price::Prices;
pub use settings::{LongInput, ModelEntry, ModelSettings, ProviderEntry, ProviderKind, StructuredOutput};
