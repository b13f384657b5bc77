//! The route by which one question is sent to one model.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fieldmill_core::{CacheRetention, CallSpec, Extractor, Framing, OutputCap, Prompt, Tier};
use fieldmill_models::{Client, Encoded, Model, Request};
use tokio::sync::{Mutex, MutexGuard};

use crate::metrics::CallLabels;
use crate::pacing::Pacer;

/// Refusals come back faster than this, so the first call can find them out for all the others.
const CANARY_HEAD_START: Duration = Duration::from_millis(500);

/// One process's connection to one model.
pub struct Endpoint {
    /// The name by which extractors refer to the model.
    pub name: String,
    pub model: Model,
    pub client: Client,
    pub(crate) pacer: Arc<Pacer>,
}

pub(crate) struct Route {
    pub endpoint: Arc<Endpoint>,
    /// The extractor, narrowed to the question.
    asked: Arc<Extractor>,
    stage: usize,
    cap: OutputCap,
    pub labels: CallLabels,
    native: Option<Framing>,
    prompted: Framing,
    is_native_refused: AtomicBool,
    is_proven: AtomicBool,
    canary: Mutex<()>,
}

impl Route {
    pub fn new(endpoint: Arc<Endpoint>, asked: Arc<Extractor>, stage: usize) -> Self {
        let model = &endpoint.model;
        let extractor = &*asked;
        let native = model.native_framing(extractor).and_then(|framing| {
            let note = |reason: &_| tracing::info!(model = model.key(), "the schema goes in the prompt: {reason}");
            framing.inspect_err(note).ok()
        });
        Self {
            cap: model.output_cap(&extractor.definition().model.all()[stage]),
            labels: CallLabels::new(model, extractor.reference()),
            native,
            prompted: Framing::prompted(extractor.output_schema()),
            is_native_refused: AtomicBool::new(false),
            is_proven: AtomicBool::new(false),
            canary: Mutex::new(()),
            endpoint,
            asked,
            stage,
        }
    }

    pub fn spec(&self) -> CallSpec<'_> {
        let native = self.native.as_ref().filter(|_| !self.is_native_refused.load(Ordering::Relaxed));
        CallSpec { extractor: &self.asked, framing: native.unwrap_or(&self.prompted), cap: self.cap }
    }

    pub fn encode(&self, framing: &Framing, prompt: &Prompt<'_>, max_output_tokens: u32) -> Encoded {
        let Endpoint { model, client, .. } = &*self.endpoint;
        client.encode(&request_for(&self.asked, self.stage, model, framing, prompt, max_output_tokens))
    }

    pub fn give_up_native_output(&self, reason: &str) {
        if !self.is_native_refused.swap(true, Ordering::Relaxed) {
            tracing::warn!(model = self.endpoint.model.key(), "the schema goes in the prompt from now on: {reason}");
        }
    }

    /// Lets the route's first call go ahead alone. That call holds the guard until it is answered.
    pub async fn canary(&self) -> Option<MutexGuard<'_, ()>> {
        let is_proven = || self.is_proven.load(Ordering::Relaxed);
        if is_proven() {
            return None;
        }
        let guard = tokio::time::timeout(CANARY_HEAD_START, self.canary.lock()).await;
        guard.inspect_err(|_| self.mark_proven()).ok().filter(|_| !is_proven())
    }

    pub fn mark_proven(&self) {
        self.is_proven.store(true, Ordering::Relaxed);
    }
}

/// Builds the request that `extractor` makes for one prompt to `model`, which is at index `stage` in its cascade.
pub fn request_for<'a>(
    extractor: &'a Extractor,
    stage: usize,
    model: &Model,
    framing: &'a Framing,
    prompt: &'a Prompt<'a>,
    max_output_tokens: u32,
) -> Request<'a> {
    let choice = &extractor.definition().model.all()[stage];
    // A prompt that changes with each job would be written to the cache, at a premium, and never read.
    let usual_cache = if extractor.has_placeholders() { CacheRetention::None } else { CacheRetention::Short };
    Request {
        prompt,
        schema: framing.wire_schema(),
        max_output_tokens,
        reasoning: choice.reasoning.or(model.reasoning),
        temperature: choice.temperature,
        cache: choice.cache_retention.unwrap_or(usual_cache),
        cache_key: &extractor.reference().version,
        // A fallback may lack the tier.
        tier: Some(extractor.definition().tier).filter(|tier| model.has_tier(*tier)).unwrap_or(Tier::Standard),
    }
}
