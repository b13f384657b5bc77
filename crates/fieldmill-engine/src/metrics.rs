//! Tokens, cost and outcomes, recorded through the global OpenTelemetry meter provider.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use fieldmill_core::{ExtractorRef, JobResult, Usage, lock};
use fieldmill_models::Model;
use opentelemetry::KeyValue;
use opentelemetry::metrics::{Counter, Gauge, Histogram};

/// Producers choose extractors' and models' names, so only this many of each get a series of their own.
const MAX_LABEL_VALUES: usize = 100;

struct Instruments {
    tokens: Histogram<u64>,
    token_kinds: Counter<u64>,
    duration: Histogram<f64>,
    wait: Histogram<f64>,
    limit: Gauge<u64>,
    cost: Counter<f64>,
    unconfirmed_cost: Counter<f64>,
    jobs: Counter<u64>,
    corrections: Counter<u64>,
    repairs: Counter<u64>,
    cache_hits: Counter<u64>,
}

static INSTRUMENTS: LazyLock<Instruments> = LazyLock::new(|| {
    let meter = opentelemetry::global::meter("fieldmill");
    // The buckets are those that the GenAI conventions advise.
    let powers = |first: f64, factor: f64| (0..14).map(|n| first * factor.powi(n)).collect::<Vec<_>>();
    let seconds = |name, about| {
        meter.f64_histogram(name).with_unit("s").with_description(about).with_boundaries(powers(0.01, 2.0)).build()
    };
    let counter = |name, about| meter.u64_counter(name).with_description(about).build();
    let dollars = |name, about| meter.f64_counter(name).with_description(about).build();
    Instruments {
        tokens: (meter.u64_histogram("gen_ai.client.token.usage").with_unit("{token}"))
            .with_description("Tokens billed for each call")
            .with_boundaries(powers(1.0, 4.0))
            .build(),
        token_kinds: counter("fieldmill.special_tokens", "The cached and reasoning tokens among those billed"),
        duration: seconds("gen_ai.client.operation.duration", "Time that each call took"),
        wait: seconds("fieldmill.limit.wait", "Time that a call waited for its model's limits"),
        limit: meter
            .u64_gauge("fieldmill.limit.per_minute")
            .with_description("A model's limit on requests or tokens")
            .build(),
        cost: dollars("fieldmill.cost.usd", "Cost of billed calls"),
        unconfirmed_cost: dollars("fieldmill.unconfirmed_cost.usd", "The most that calls without a bill can have cost"),
        jobs: counter("fieldmill.jobs", "Jobs finished"),
        corrections: counter("fieldmill.corrections", "Calls that followed a reply which could not be used"),
        repairs: counter("fieldmill.repairs", "Repairs made to replies without another call"),
        cache_hits: counter("fieldmill.cache.hits", "Jobs answered from the cache"),
    }
});

#[derive(Default)]
struct Bounded(Mutex<HashSet<Arc<str>>>);

impl Bounded {
    fn label(&self, key: &'static str, value: &str) -> KeyValue {
        let mut seen = lock(&self.0);
        if seen.len() < MAX_LABEL_VALUES && !seen.contains(value) {
            seen.insert(value.into());
        }
        KeyValue::new(key, seen.get(value).cloned().unwrap_or_else(|| "other".into()))
    }
}

fn extractor_label(extractor: Option<&ExtractorRef>) -> KeyValue {
    static IDS: LazyLock<Bounded> = LazyLock::new(Bounded::default);
    let id = extractor
        .map_or("none", |extractor| if extractor.id.starts_with("inline-") { "inline" } else { &extractor.id });
    IDS.label("fieldmill.extractor", id)
}

pub(crate) fn model_labels(model: &Model) -> [KeyValue; 2] {
    static NAMES: LazyLock<Bounded> = LazyLock::new(Bounded::default);
    [
        KeyValue::new("gen_ai.provider.name", model.provider.name.clone()),
        NAMES.label("gen_ai.request.model", &model.name),
    ]
}

fn with(labels: &[KeyValue], key: &'static str, value: &'static str) -> Vec<KeyValue> {
    [labels, &[KeyValue::new(key, value)]].concat()
}

pub(crate) fn record_limit(model: &[KeyValue], kind: &'static str, per_minute: u64) {
    INSTRUMENTS.limit.record(per_minute, &with(model, "fieldmill.limit", kind));
}

/// The attributes of one route's calls, built once.
pub(crate) struct CallLabels {
    pub call: Vec<KeyValue>,
    input: Vec<KeyValue>,
    output: Vec<KeyValue>,
    /// The attributes of a first try, and those of a retry.
    attempts: [Vec<KeyValue>; 2],
}

impl CallLabels {
    pub fn new(model: &Model, extractor: &ExtractorRef) -> Self {
        let call = [
            &model_labels(model)[..],
            &[KeyValue::new("gen_ai.operation.name", "chat"), extractor_label(Some(extractor))],
        ]
        .concat();
        let [input, output] = ["input", "output"].map(|kind| with(&call, "gen_ai.token.type", kind));
        Self {
            input,
            output,
            attempts: ["first", "retry"].map(|attempt| with(&call, "fieldmill.attempt", attempt)),
            call,
        }
    }

    pub fn record_wait(&self, waited: Duration) {
        INSTRUMENTS.wait.record(waited.as_secs_f64(), &self.call);
    }

    pub fn record_duration(&self, elapsed: Duration, error_type: Option<&'static str>) {
        let failed = error_type.map(|name| with(&self.call, "error.type", name));
        INSTRUMENTS.duration.record(elapsed.as_secs_f64(), failed.as_ref().unwrap_or(&self.call));
    }

    pub fn record_spend(&self, spent: &Usage, is_retry: bool) {
        let instruments = &*INSTRUMENTS;
        if spent.total_tokens() > 0 {
            instruments.tokens.record(spent.input_tokens, &self.input);
            instruments.tokens.record(spent.output_tokens, &self.output);
            is_retry.then(|| instruments.corrections.add(1, &self.call));
        }
        let kinds = [
            ("cache_read", spent.cache_read_tokens),
            ("cache_write", spent.cache_write_tokens),
            ("reasoning", spent.reasoning_tokens),
        ];
        for (kind, count) in kinds.into_iter().filter(|(_, count)| *count > 0) {
            instruments.token_kinds.add(count, &with(&self.call, "gen_ai.token.type", kind));
        }
        if let Some(cost) = spent.cost_usd.filter(|cost| cost.nanos > 0 || spent.total_tokens() > 0) {
            instruments.cost.add(cost.into(), &self.attempts[usize::from(is_retry)]);
        }
        if spent.unconfirmed_calls > 0 {
            instruments.unconfirmed_cost.add(spent.unconfirmed_cost_usd.into(), &self.call);
        }
    }
}

/// Counts a finished job. Call it once for each.
pub fn record_result(result: &JobResult) {
    let instruments = &*INSTRUMENTS;
    let extractor = extractor_label(result.extractor.as_ref());
    let labels = [extractor, KeyValue::new("fieldmill.status", result.verdict().as_str())];
    instruments.jobs.add(1, &labels);
    if result.details.cached {
        instruments.cache_hits.add(1, &labels[..1]);
    } else if !result.repairs.is_empty() {
        instruments.repairs.add(result.repairs.len() as u64, &labels[..1]);
    }
}
