//! The engine: each model's connections and pacing, shared by every extractor that runs on it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fieldmill_core::{Definition, Extractor, ExtractorError, Failure, Job, OutputHandle, Tier, lock};
use fieldmill_extract::check_selectors;
use fieldmill_models::{Catalog, CatalogError, Client, ClientError, Model, ModelSettings, ProviderKind, Transport};
use fieldmill_sources::{SharedPace, SourceSettings, Sources};
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Semaphore;

use crate::disk_cache::DiskCache;
use crate::pacing::Pacer;
use crate::route::Endpoint;
use crate::single_flight::SingleFlight;
use crate::{LimitRequest, Prepared, Share, SharedLimits};

const MAX_IDLE_ENDPOINTS: usize = 256;

#[derive(Clone)]
pub struct EngineOptions {
    /// The most calls in flight at once, over all models.
    pub concurrency: usize,
    pub shared_limits: Option<Arc<dyn SharedLimits>>,
    /// How long to wait for a model that has never answered, which is more often a wrong address than an outage.
    pub first_answer_timeout: Option<Duration>,
    pub sources: SourceSettings,
    /// The folder for the cache and the handles' outputs. By default it is in the user's data folder.
    pub data_dir: Option<PathBuf>,
    /// Whether the engine's hosts can [defer](crate::BatchQueue::defer) calls, which `tier: batch` needs.
    pub can_defer: bool,
    /// If set, this carries every model's requests in place of HTTP.
    pub transport: Option<Arc<dyn Transport>>,
}

impl Default for EngineOptions {
    fn default() -> Self {
        Self {
            concurrency: 256,
            shared_limits: None,
            first_answer_timeout: Some(Duration::from_secs(60)),
            sources: SourceSettings::default(),
            data_dir: None,
            can_defer: false,
            transport: None,
        }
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

/// Clones share the connections and the pacing.
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    catalog: Catalog,
    pub options: EngineOptions,
    sources: Sources,
    pub cache: DiskCache,
    pub handles: DiskCache,
    pub single_flight: SingleFlight,
    slots: Arc<Semaphore>,
    pacers: Mutex<HashMap<String, Arc<Pacer>>>,
    /// Endpoints are keyed by the name that extractors use, since aliases of one model may differ in price.
    endpoints: Mutex<HashMap<String, Arc<Endpoint>>>,
}

/// Web hosts are paced through the same shared limits as models.
struct HostLimits(Arc<dyn SharedLimits>);

impl SharedPace for HostLimits {
    fn turn<'a>(&'a self, host: &'a str, per_minute: std::num::NonZeroU64) -> BoxFuture<'a, ()> {
        let request = LimitRequest { requests: Some(Share { amount: 1, per_minute }), ..LimitRequest::default() };
        Box::pin(async move {
            while let Err(wait) = self.0.take(&format!("host {host}"), request).await {
                tokio::time::sleep(wait).await;
            }
        })
    }
}

impl Engine {
    pub fn new(settings: &ModelSettings) -> Result<Self, CatalogError> {
        Self::with_options(Catalog::new(settings)?, EngineOptions::default())
    }

    pub fn with_options(catalog: Catalog, options: EngineOptions) -> Result<Self, CatalogError> {
        let pace = options.shared_limits.clone().map(|limits| Arc::new(HostLimits(limits)) as _);
        let data_dir = options.data_dir.clone().or_else(|| Some(dirs::data_local_dir()?.join("fieldmill")));
        let on_disk = |name: &str| DiskCache::new(data_dir.as_ref().map(|folder| folder.join(name)));
        Ok(Self(Arc::new(Shared {
            sources: Sources::new(&options.sources, pace).map_err(CatalogError::Settings)?,
            cache: on_disk("cache"),
            handles: on_disk("handles"),
            single_flight: SingleFlight::default(),
            slots: Arc::new(Semaphore::new(options.concurrency)),
            pacers: Mutex::default(),
            endpoints: Mutex::default(),
            catalog,
            options,
        })))
    }

    /// Extracts a `T` from one document with the `default` model. For many documents, [`prepare`](Self::prepare) once.
    pub async fn extract<T: DeserializeOwned + JsonSchema>(&self, document: impl Into<Job>) -> Result<T, ExtractError> {
        let extractor = Extractor::new(definition_for::<T>()).map_err(PrepareError::from)?;
        Ok(self.prepare(extractor)?.extract(document).await?)
    }

    /// Fails on an unknown model or a missing key, if the extractor's mode needs a model. It makes no call.
    pub fn prepare(&self, extractor: Extractor) -> Result<Prepared, PrepareError> {
        resolve_models(&self.0.catalog, &extractor)?;
        if extractor.definition().tier == Tier::Batch && !self.0.options.can_defer {
            let problem = "`batch` needs the fleet: use `fieldmill submit`, or another tier such as `--tier flex`";
            return Err(ExtractorError::new("tier", problem).into());
        }
        Prepared::new(self.clone(), extractor)
    }

    pub fn catalog(&self) -> &Catalog {
        &self.0.catalog
    }

    pub fn sources(&self) -> &Sources {
        &self.0.sources
    }

    /// Returns the output behind a handle that this machine gave out.
    pub async fn handle_output(&self, handle: &str) -> Option<Value> {
        let json = self.0.handles.get(Some(handle).filter(|handle| OutputHandle::is_well_formed(handle))?).await?;
        serde_json::from_str(&json).ok()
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

    /// The connection to the model that extractors call `name`.
    pub fn endpoint(&self, name: &str) -> Result<Arc<Endpoint>, PrepareError> {
        let mut endpoints = lock(&self.0.endpoints);
        if let Some(endpoint) = endpoints.get(name) {
            return Ok(endpoint.clone());
        }
        let model = self.0.catalog.resolve(name).map_err(|error| ExtractorError::new("model", error))?;
        let client = match &self.0.options.transport {
            Some(transport) => Client::with_transport(model.clone(), transport.clone()),
            None => Client::new(model.clone()).map_err(|error| self.explain(error))?,
        };
        // Messages can name any number of models; those that nothing uses any more are let go.
        if endpoints.len() >= MAX_IDLE_ENDPOINTS {
            endpoints.retain(|_, endpoint| Arc::strong_count(endpoint) > 1);
            lock(&self.0.pacers).retain(|_, pacer| Arc::strong_count(pacer) > 1);
        }
        let endpoint = Endpoint { name: name.to_owned(), pacer: self.pacer(&model), model, client };
        Ok(endpoints.entry(name.to_owned()).or_insert(Arc::new(endpoint)).clone())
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

/// Checks an extractor as far as is possible without keys. Gives each model that it may call, its own first.
pub fn resolve_models(catalog: &Catalog, extractor: &Extractor) -> Result<Vec<Model>, ExtractorError> {
    check_selectors(extractor)?;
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
    let mut models =
        definition.model.all().iter().map(|choice| resolve(&choice.name)).collect::<Result<Vec<_>, _>>()?;
    if let Some(model) = models.iter().find(|model| !model.has_tier(definition.tier)) {
        let problem = "`flex` is for OpenAI, OpenRouter and Gemini, and `batch` for OpenAI, Anthropic and Gemini";
        return Err(ExtractorError::new("tier", format!("{} does not have it; {problem}", model.key())));
    }
    let fallbacks =
        models.iter().filter_map(|model| model.fallback.as_deref()).map(resolve).collect::<Result<Vec<_>, _>>()?;
    models.extend(fallbacks);
    Ok(models)
}

/// Fails if a model or its fallback has no prices, since a budget cannot be enforced without them.
pub fn check_priced<'a>(catalog: &Catalog, names: impl IntoIterator<Item = &'a str>) -> Result<(), String> {
    let with_fallback =
        |model: Model| [model.fallback.as_deref().and_then(|name| catalog.resolve(name).ok()), Some(model)];
    // Workers make the same check, also for models that only they know.
    let mut models = names.into_iter().filter_map(|name| catalog.resolve(name).ok()).flat_map(with_fallback).flatten();
    models.find(|model| model.prices.is_none()).map_or(Ok(()), |model| Err(crate::reasons::unpriced(&model.key())))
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
