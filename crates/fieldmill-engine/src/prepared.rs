//! An extractor made ready to run: its models resolved, and its schema translated for each of them.

use std::sync::{Arc, OnceLock};

use fieldmill_core::{ErrorTag, Extractor, Failure, Job, JobResult, Question};
use quick_cache::sync::Cache;
use serde::de::DeserializeOwned;

use crate::route::{Endpoint, Route};
use crate::{Engine, PrepareError};

/// Pages can lack any mix of fields, and each mix is a question of its own.
const MAX_QUESTIONS: usize = 256;

/// One model of a cascade, and its fallback.
type Stage = (Arc<Endpoint>, Option<Arc<Endpoint>>);

/// An extractor that is ready to run. Clones share the preparation.
#[derive(Clone)]
pub struct Prepared(pub(crate) Arc<Plan>);

pub(crate) struct Plan {
    pub engine: Engine,
    pub extractor: Arc<Extractor>,
    /// The stages are resolved lazily, since an extractor whose mode needs no model runs without them.
    stages: OnceLock<Result<Vec<Stage>, PrepareError>>,
    /// Routes are keyed by the stage and the question.
    routes: Cache<(usize, Question), Arc<Routes>>,
    /// The variant of this extractor for jobs that override `multiple`.
    other_form: OnceLock<Result<Prepared, PrepareError>>,
}

pub(crate) struct Routes {
    pub primary: Route,
    pub fallback: Option<Route>,
}

fn unusable(error: &PrepareError) -> Failure {
    Failure::new(ErrorTag::ExtractorError, error.to_string())
}

impl Plan {
    fn stages(&self) -> Result<&[Stage], &PrepareError> {
        let connect = |choice: &fieldmill_core::ModelChoice| {
            let primary = self.engine.endpoint(&choice.name)?;
            let fallback = primary.model.fallback.as_deref().map(|name| self.engine.endpoint(name)).transpose()?;
            Ok((primary, fallback))
        };
        self.stages.get_or_init(|| self.extractor.definition().model.all().iter().map(connect).collect()).as_deref()
    }

    pub fn routes(&self, stage: usize, question: &Question) -> Result<Arc<Routes>, Failure> {
        self.routes.get_or_insert_with(&(stage, question.clone()), || {
            let (primary, fallback) = &self.stages().map_err(unusable)?[stage];
            let asked = if *question == Question::default() {
                self.extractor.clone()
            } else {
                Arc::new(self.extractor.narrowed(question))
            };
            let route = |endpoint: &Arc<Endpoint>| Route::new(endpoint.clone(), asked.clone(), stage);
            Ok(Arc::new(Routes { primary: route(primary), fallback: fallback.as_ref().map(route) }))
        })
    }

    /// Describes the models that the extractor's model names currently resolve to.
    pub fn model_identity(&self) -> String {
        let models = self.stages().into_iter().flatten().map(|(primary, _)| &primary.model);
        models.map(|model| format!("{} {} {:?}\n", model.provider.base_url, model.name, model.reasoning)).collect()
    }
}

impl Prepared {
    pub(crate) fn new(engine: Engine, extractor: Extractor) -> Result<Self, PrepareError> {
        let plan = Plan {
            engine,
            extractor: Arc::new(extractor),
            stages: OnceLock::new(),
            routes: Cache::new(MAX_QUESTIONS),
            other_form: OnceLock::new(),
        };
        if plan.extractor.definition().page.mode().may_call() {
            plan.stages().map_err(Clone::clone)?;
        }
        Ok(Self(Arc::new(plan)))
    }

    pub(crate) fn plan_for(&self, job: &Job) -> Result<&Plan, Failure> {
        match job.page.as_ref().and_then(|page| page.multiple) {
            Some(is_multiple) if is_multiple != self.extractor().definition().page.is_multiple() => {
                let make = || Self::new(self.0.engine.clone(), self.extractor().with_multiple(is_multiple)?);
                self.0.other_form.get_or_init(make).as_ref().map(|other| &*other.0).map_err(unusable)
            }
            _ => Ok(&self.0),
        }
    }

    pub fn extractor(&self) -> &Arc<Extractor> {
        &self.0.extractor
    }

    /// The name of a model that `job` may call and that has no price, which rules out a budget.
    pub(crate) fn unpriced_model(&self, job: &Job) -> Option<String> {
        let stages = self.extractor().page_options(job).mode().may_call().then(|| self.0.stages().ok())??;
        let endpoints = stages.iter().flat_map(|(primary, fallback)| [primary].into_iter().chain(fallback));
        endpoints.map(|endpoint| &endpoint.model).find(|model| model.prices.is_none()).map(|model| model.key())
    }

    /// Runs one job to its result.
    pub async fn run(&self, document: impl Into<Job>) -> JobResult {
        self.start(document).result().await
    }

    /// Runs one job and reads its output as a `T`.
    pub async fn extract<T: DeserializeOwned>(&self, document: impl Into<Job>) -> Result<T, Failure> {
        let mut result = self.run(document).await;
        if let Some(handle) = &result.handle {
            result.output = self.0.engine.handle_output(&handle.output_handle).await;
        }
        result.parse()
    }
}
