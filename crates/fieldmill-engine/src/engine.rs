//! The engine, and extractors made ready to run on it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fieldmill_core::{Definition, Extractor, ExtractorError, Failure, Job, JobResult, lock};
use fieldmill_models::{Catalog, CatalogError, Client, ClientError, Model, ModelSettings, ProviderKind};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

use crate::SharedLimits;
use crate::pacing::Pacer;
use crate::route::{Endpoint, Route};

#[derive(Clone)]
pub struct EngineOptions {
    /// Calls in flight at once, over all models.
    pub concurrency: usize,
    pub shared_limits: Option<Arc<dyn SharedLimits>>,
    /// How long to wait for a model that has never answered, which is more often a wrong address than an outage.
    pub first_answer_patience: Option<Duration>,
}

impl Default for EngineOptions {
    fn default() -> Self {
        Self { concurrency: 256, shared_limits: None, first_answer_patience: Some(Duration::from_secs(60)) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PrepareError {
    #[error(transparent)]
    Extractor(#[from] ExtractorError),
    #[error("{error}{hint}")]
    Client { error: ClientError, hint: String },
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ExtractError {
    #[error(transparent)]
    Prepare(#[from] PrepareError),
    #[error(transparent)]
    Failed(#[from] Failure),
}

/// Holds each model's connections and pacing. Clones share them.
#[derive(Clone)]
pub struct Engine(Arc<Shared>);

struct Shared {
    catalog: Catalog,
    options: EngineOptions,
    slots: Arc<Semaphore>,
    pacers: Mutex<HashMap<String, Arc<Pacer>>>,
    /// By the name that extractors use, since aliases of one model may differ in price.
    endpoints: Mutex<HashMap<String, Arc<Endpoint>>>,
}

/// An extractor with its model resolved and its schema translated. Clones share that work.
#[derive(Clone)]
pub struct Prepared(pub(crate) Arc<Plan>);

pub(crate) struct Plan {
    pub extractor: Extractor,
    pub primary: Route,
    pub fallback: Option<Route>,
    pub first_answer_patience: Option<Duration>,
}

impl Engine {
    pub fn new(settings: &ModelSettings) -> Result<Self, CatalogError> {
        Ok(Self::with_options(Catalog::new(settings)?, EngineOptions::default()))
    }

    pub fn with_options(catalog: Catalog, options: EngineOptions) -> Self {
        let slots = Arc::new(Semaphore::new(options.concurrency));
        Self(Arc::new(Shared { catalog, options, slots, pacers: Mutex::default(), endpoints: Mutex::default() }))
    }

    /// One `T` from one document, with the `default` model. For many documents, [`prepare`](Self::prepare) once.
    pub async fn extract<T: DeserializeOwned + JsonSchema>(&self, document: impl Into<Job>) -> Result<T, ExtractError> {
        let extractor = Extractor::new(definition_for::<T>()).map_err(PrepareError::from)?;
        Ok(self.prepare(extractor)?.extract(document).await?)
    }

    /// Fails on an unknown model or a missing key. It makes no call.
    pub fn prepare(&self, extractor: Extractor) -> Result<Prepared, PrepareError> {
        let (primary, fallback) = resolve_models(&self.0.catalog, &extractor)?;
        let fallback =
            fallback.zip(primary.fallback.clone()).map(|(model, name)| self.endpoint(&name, model)).transpose()?;
        let primary = self.endpoint(&extractor.definition().model.name, primary)?;
        Ok(Prepared(Arc::new(Plan {
            primary: Route::new(primary, &extractor),
            fallback: fallback.map(|endpoint| Route::new(endpoint, &extractor)),
            first_answer_patience: self.0.options.first_answer_patience,
            extractor,
        })))
    }

    pub fn catalog(&self) -> &Catalog {
        &self.0.catalog
    }

    /// Holds back calls to `model` (`provider:name`), because another process was told to wait.
    pub fn cool_down(&self, model: &str, wait: Duration) {
        // This process may not have met the model yet, and its first calls must wait too.
        if let Ok(model) = self.0.catalog.resolve(model) {
            self.pacer(&model).cool_down(wait);
        }
    }

    fn pacer(&self, model: &Model) -> Arc<Pacer> {
        let new_pacer = || Arc::new(Pacer::new(model, self.0.slots.clone(), self.0.options.shared_limits.clone()));
        lock(&self.0.pacers).entry(model.key()).or_insert_with(new_pacer).clone()
    }

    fn endpoint(&self, name: &str, model: Model) -> Result<Arc<Endpoint>, PrepareError> {
        let mut endpoints = lock(&self.0.endpoints);
        if let Some(endpoint) = endpoints.get(name) {
            return Ok(endpoint.clone());
        }
        let client = Client::new(model.clone()).map_err(|error| self.explain(error))?;
        // Messages can name any number of models; those that nothing uses any more are let go.
        if endpoints.len() >= MAX_IDLE_ENDPOINTS {
            endpoints.retain(|_, endpoint| Arc::strong_count(endpoint) > 1);
            lock(&self.0.pacers).retain(|_, pacer| Arc::strong_count(pacer) > 1);
        }
        let pacer = self.pacer(&model);
        Ok(endpoints.entry(name.to_owned()).or_insert(Arc::new(Endpoint { model, client, pacer })).clone())
    }

    /// Points someone who lacks one provider's key to a model for a key that they do have.
    fn explain(&self, error: ClientError) -> PrepareError {
        let has_key = |model: &Model| {
            model.provider.api_key_env.as_ref().and_then(std::env::var_os).is_some_and(|key| !key.is_empty())
        };
        let usable = self.0.catalog.samples().find(has_key).filter(|_| matches!(error, ClientError::MissingKey { .. }));
        let hint = usable.map(|model| format!(". With the key that is set, `{}` would work", model.key()));
        PrepareError::Client { error, hint: hint.unwrap_or_default() }
    }
}

const MAX_IDLE_ENDPOINTS: usize = 256;

/// The extractor's model and its fallback, checked as far as is possible without keys.
pub fn resolve_models(catalog: &Catalog, extractor: &Extractor) -> Result<(Model, Option<Model>), ExtractorError> {
    let definition = extractor.definition();
    let resolve = |name: &str| {
        let model = catalog.resolve(name).map_err(|error| ExtractorError::new("model", error))?;
        let knows_cost = model.prices.is_some() || model.provider.kind == ProviderKind::OpenRouter;
        if definition.quota.max_cost_usd.is_some() && !knows_cost {
            let problem = format!("{} has no price: set `input_price` and `output_price` for it", model.key());
            return Err(ExtractorError::new("quota.maxCostUsd", problem));
        }
        Ok(model)
    };
    let primary = resolve(&definition.model.name)?;
    let fallback = primary.fallback.as_deref().map(resolve).transpose()?;
    Ok((primary, fallback))
}

/// A definition whose output schema is `T`'s. Doc comments on `T` become descriptions that the model reads.
///
/// ```
/// #[derive(schemars::JsonSchema)]
/// struct Invoice {
///     total: f64,
/// }
///
/// let mut definition = fieldmill_engine::definition_for::<Invoice>();
/// definition.model = "mini:low".into();
/// let extractor = fieldmill_engine::Extractor::new(definition)?;
/// assert_eq!(extractor.reference().id, "Invoice");
/// # Ok::<(), fieldmill_engine::ExtractorError>(())
/// ```
pub fn definition_for<T: JsonSchema>() -> Definition {
    let schema = schemars::schema_for!(T).to_value();
    Definition { id: Some(T::schema_name().into_owned()), output_schema: Some(schema), ..Definition::default() }
}

impl Prepared {
    pub fn extractor(&self) -> &Extractor {
        &self.0.extractor
    }

    /// The name of a model that this may call and that has no price, which rules out a budget.
    pub fn unpriced_model(&self) -> Option<String> {
        let models = [&self.0.primary].into_iter().chain(&self.0.fallback).map(|route| &route.endpoint.model);
        models.into_iter().find(|model| model.prices.is_none()).map(Model::key)
    }

    /// Runs one job to its result.
    pub async fn run(&self, document: impl Into<Job>) -> JobResult {
        self.start(document).result().await
    }

    /// Runs one job and reads its output as a `T`.
    pub async fn extract<T: DeserializeOwned>(&self, document: impl Into<Job>) -> Result<T, Failure> {
        self.run(document).await.parse()
    }
}
