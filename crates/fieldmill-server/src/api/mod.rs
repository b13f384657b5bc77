//! The routes of the HTTP API.

mod batches;
mod documents;
mod events;
mod extractors;
mod letters;

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::Method;
use axum::routing::get;
use fieldmill_core::{Extractor, ExtractorChoice};
use fieldmill_engine::{Engine, resolve_models};
use fieldmill_fleet::Fleet;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::error::{ApiError, Result};
use crate::extraction::Extraction;
use crate::openapi::Routes;
use crate::{ServerSettings, console, guard};

const MAX_BODY_BYTES: usize = 32 * 1024 * 1024;

pub struct App {
    extraction: Extraction,
    /// It connects on first use, so what needs no broker works without one.
    fleet: Fleet,
    worker_concurrency: u16,
    stopping: CancellationToken,
}

impl App {
    pub fn new(engine: Engine, fleet: Fleet, worker_concurrency: u16, stopping: CancellationToken) -> Self {
        Self { extraction: Extraction::new(engine), fleet, worker_concurrency, stopping }
    }

    fn catalog(&self) -> &fieldmill_engine::Catalog {
        self.extraction.engine.catalog()
    }

    fn checked(&self, extractor: Extractor) -> Result<Extractor> {
        resolve_models(self.catalog(), &extractor)?;
        Ok(extractor)
    }

    async fn extractor(&self, choice: ExtractorChoice) -> Result<Extractor> {
        self.checked(match choice {
            ExtractorChoice::Registered(id) => self.fleet.extractor(&id).await?,
            ExtractorChoice::Inline(definition) => Extractor::from_value(definition, None)?,
        })
    }
}

fn routes() -> Routes {
    let mut api = Routes::new();
    api.add(Method::POST, "/v1/extract", "Extract one document and wait for its result", documents::extract);
    api.add(Method::GET, "/v1/handles/{handle}", "Read a page of the output behind a handle", documents::handle_page);
    api.add(
        Method::GET,
        "/v1/handles/{handle}/whole",
        "Read all of the output behind a handle",
        documents::handle_whole,
    );
    api.add(Method::GET, "/v1/batches", "List the batches", batches::list);
    api.add(Method::GET, "/v1/batches/{batch}", "Read a batch's status", batches::status);
    api.add(
        Method::PATCH,
        "/v1/batches/{batch}",
        "Set a batch's options, making the batch if there is none",
        batches::set,
    );
    api.add(Method::DELETE, "/v1/batches/{batch}", "Remove a batch with its jobs, results and ledger", batches::delete);
    api.add(Method::POST, "/v1/batches/{batch}/jobs", "Enqueue documents; safe to repeat", documents::submit);
    api.add(Method::GET, "/v1/batches/{batch}/results", "Read a page of results", batches::results);
    api.add(Method::POST, "/v1/batches/{batch}/pause", "Pause a batch or one job", batches::pause);
    api.add(Method::POST, "/v1/batches/{batch}/resume", "Resume a batch or one job", batches::resume);
    api.add(Method::POST, "/v1/batches/{batch}/cancel", "Cancel a batch or one job", batches::cancel);
    api.add(Method::GET, "/v1/load", "How many workers the work needs", batches::load);
    api.add(Method::GET, "/v1/events", "Follow events as they happen", events::follow);
    api.add(Method::GET, "/v1/extractors", "List the registered extractors", extractors::list);
    api.add(
        Method::GET,
        "/v1/extractors/{id}",
        "Read an extractor; ID@VERSION for an earlier version",
        extractors::show,
    );
    api.add(Method::PUT, "/v1/extractors/{id}", "Make this the current version of an extractor", extractors::register);
    api.add(Method::POST, "/v1/check", "Check an extractor's YAML or JSON, and give it as JSON", extractors::check);
    api.add(Method::GET, "/v1/dead-letters", "Read the first 100 dead letters that match", letters::open);
    api.add(Method::GET, "/v1/dead-letters/causes", "Count dead letters by cause", letters::causes);
    api.add(Method::POST, "/v1/dead-letters/replay", "Run dead jobs again", letters::replay);
    api
}

pub fn openapi() -> Value {
    routes().document()
}

/// `probes` need no token.
pub fn router(app: App, probes: Router, settings: ServerSettings) -> Router {
    let api = routes();
    let document = api.document();
    (api.router.with_state(Arc::new(app)))
        .route("/openapi.json", get(async move || axum::Json(document.clone())))
        .merge(console::router())
        .merge(probes)
        .fallback(async || ApiError::missing("there is no such route; /openapi.json lists them"))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(axum::middleware::from_fn_with_state(Arc::new(settings), guard::guard))
}
