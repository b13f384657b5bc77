//! The routes of the HTTP API.

mod batches;
mod documents;
mod events;
mod extractors;
mod letters;
mod request;

use std::sync::Arc;

use aide::axum::ApiRouter;
use aide::axum::routing::{delete_with, get_with, patch_with, post_with, put_with};
use aide::openapi::{OpenApi, SecurityScheme};
use aide::transform::TransformOperation;
use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::get;
use fieldmill_core::{Extractor, ExtractorChoice};
use fieldmill_engine::{Engine, resolve_models};
use fieldmill_fleet::Fleet;
use schemars::generate::SchemaSettings;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::error::{ApiError, Result};
use crate::extraction::Extraction;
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

fn summary(text: &'static str) -> impl FnOnce(TransformOperation<'_>) -> TransformOperation<'_> {
    move |operation| operation.summary(text)
}

/// The routes, and the OpenAPI document that describes them.
fn routes() -> (Router<Arc<App>>, OpenApi) {
    aide::generate::in_context(|context| {
        let settings =
            SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
        context.schema = settings.into_generator();
    });
    let routes = ApiRouter::new()
        .api_route(
            "/v1/extract",
            post_with(documents::extract, summary("Extract one document and wait for its result")),
        )
        .api_route(
            "/v1/handles/{handle}",
            get_with(documents::handle_page, summary("Read a page of the output behind a handle")),
        )
        .api_route(
            "/v1/handles/{handle}/whole",
            get_with(documents::handle_whole, summary("Read all of the output behind a handle")),
        )
        .api_route("/v1/batches", get_with(batches::list, summary("List the batches")))
        .api_route("/v1/batches/{batch}", get_with(batches::status, summary("Read a batch's status")))
        .api_route(
            "/v1/batches/{batch}",
            patch_with(batches::set, summary("Set a batch's options, making the batch if there is none")),
        )
        .api_route(
            "/v1/batches/{batch}",
            delete_with(batches::delete, summary("Remove a batch with its jobs, results and ledger")),
        )
        .api_route(
            "/v1/batches/{batch}/jobs",
            post_with(documents::submit, summary("Enqueue documents; safe to repeat")),
        )
        .api_route("/v1/batches/{batch}/results", get_with(batches::results, summary("Read a page of results")))
        .api_route("/v1/batches/{batch}/pause", post_with(batches::pause, summary("Pause a batch or one job")))
        .api_route("/v1/batches/{batch}/resume", post_with(batches::resume, summary("Resume a batch or one job")))
        .api_route("/v1/batches/{batch}/cancel", post_with(batches::cancel, summary("Cancel a batch or one job")))
        .api_route("/v1/load", get_with(batches::load, summary("How many workers the work needs")))
        .api_route("/v1/events", get_with(events::follow, summary("Follow events as they happen")))
        .api_route("/v1/extractors", get_with(extractors::list, summary("List the registered extractors")))
        .api_route(
            "/v1/extractors/{id}",
            get_with(extractors::show, summary("Read an extractor; ID@VERSION for an earlier version")),
        )
        .api_route(
            "/v1/extractors/{id}",
            put_with(extractors::register, summary("Make this the current version of an extractor")),
        )
        .api_route(
            "/v1/check",
            post_with(extractors::check, summary("Check an extractor's YAML or JSON, and give it as JSON")),
        )
        .api_route("/v1/dead-letters", get_with(letters::open, summary("Read the first 100 dead letters that match")))
        .api_route("/v1/dead-letters/causes", get_with(letters::causes, summary("Count dead letters by cause")))
        .api_route("/v1/dead-letters/replay", post_with(letters::replay, summary("Run dead jobs again")));
    let mut document = OpenApi::default();
    document.info.version = env!("CARGO_PKG_VERSION").into();
    // The empty requirement says that a server may run without a token.
    document.security.push(Default::default());
    let token = SecurityScheme::Http {
        scheme: "bearer".into(),
        bearer_format: None,
        description: None,
        extensions: Default::default(),
    };
    let router = routes.finish_api_with(&mut document, |document| {
        document.title("Fieldmill").security_scheme("token", token).security_requirement("token")
    });
    (router, document)
}

pub fn openapi() -> Value {
    serde_json::to_value(routes().1).expect("the document has only string keys")
}

/// `probes` need no token.
pub fn router(app: App, probes: Router, settings: ServerSettings) -> Router {
    let (api, document) = routes();
    api.with_state(Arc::new(app))
        .route("/openapi.json", get(async move || axum::Json(document.clone())))
        .merge(console::router())
        .merge(probes)
        .fallback(async || ApiError::missing("there is no such route; /openapi.json lists them"))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(axum::middleware::from_fn_with_state(Arc::new(settings), guard::guard))
}
