//! Tokens, cost and outcomes, recorded through the global OpenTelemetry meter provider.

use std::sync::LazyLock;
use std::time::Duration;

use fieldmill_core::{ExtractorRef, JobResult, Usage};
use fieldmill_models::Model;
use opentelemetry::KeyValue;
use opentelemetry::metrics::{Counter, Histogram};

struct Instruments {
    tokens: Histogram<u64>,
    duration: Histogram<f64>,
    cost: Counter<f64>,
    unconfirmed_cost: Counter<f64>,
    jobs: Counter<u64>,
}

static INSTRUMENTS: LazyLock<Instruments> = LazyLock::new(|| {
    let meter = opentelemetry::global::meter("fieldmill");
    // The buckets are those that the GenAI conventions advise.
    let powers = |first: f64, factor: f64| (0..14).map(|n| first * factor.powi(n)).collect();
    Instruments {
        tokens: (meter.u64_histogram("gen_ai.client.token.usage").with_unit("{token}"))
            .with_description("Tokens billed for each call")
            .with_boundaries(powers(1.0, 4.0))
            .build(),
        duration: (meter.f64_histogram("gen_ai.client.operation.duration").with_unit("s"))
            .with_description("Time that each call took")
            .with_boundaries(powers(0.01, 2.0))
            .build(),
        cost: meter.f64_counter("fieldmill.cost.usd").with_description("Cost of billed calls").build(),
        unconfirmed_cost: (meter.f64_counter("fieldmill.unconfirmed_cost.usd"))
            .with_description("The most that calls without a bill can have cost")
            .build(),
        jobs: meter.u64_counter("fieldmill.jobs").with_description("Jobs finished").build(),
    }
});

/// Extractors named by a digest share one label, so that producers cannot multiply the series.
fn extractor_label(extractor: Option<&ExtractorRef>) -> KeyValue {
    let id = extractor
        .map_or("none", |extractor| if extractor.id.starts_with("inline-") { "inline" } else { &extractor.id });
    KeyValue::new("fieldmill.extractor", std::sync::Arc::<str>::from(id))
}

/// The attributes of one route's calls, built once.
pub(crate) struct CallLabels {
    call: Vec<KeyValue>,
    input: Vec<KeyValue>,
    output: Vec<KeyValue>,
}

impl CallLabels {
    pub fn new(model: &Model, extractor: &ExtractorRef) -> Self {
        let call = vec![
            KeyValue::new("gen_ai.operation.name", "chat"),
            KeyValue::new("gen_ai.provider.name", model.provider.name.clone()),
            KeyValue::new("gen_ai.request.model", model.name.clone()),
            extractor_label(Some(extractor)),
        ];
        let of_type = |kind| [call.as_slice(), &[KeyValue::new("gen_ai.token.type", kind)]].concat();
        Self { input: of_type("input"), output: of_type("output"), call }
    }

    pub fn record(&self, spent: &Usage, elapsed: Duration, error_type: Option<&'static str>) {
        let instruments = &*INSTRUMENTS;
        let failed = error_type.map(|name| [self.call.as_slice(), &[KeyValue::new("error.type", name)]].concat());
        instruments.duration.record(elapsed.as_secs_f64(), failed.as_ref().unwrap_or(&self.call));
        if spent.total_tokens() > 0 {
            instruments.tokens.record(spent.input_tokens, &self.input);
            instruments.tokens.record(spent.output_tokens, &self.output);
        }
        if let Some(cost) = spent.cost_usd.filter(|cost| cost.nanos > 0 || spent.total_tokens() > 0) {
            instruments.cost.add(cost.into(), &self.call);
        }
        if spent.unconfirmed_calls > 0 {
            instruments.unconfirmed_cost.add(spent.unconfirmed_cost_usd.into(), &self.call);
        }
    }
}

/// Counts a finished job. Call it once for each.
pub fn record_result(result: &JobResult) {
    let status = KeyValue::new("fieldmill.status", result.verdict().as_str());
    INSTRUMENTS.jobs.add(1, &[status, extractor_label(result.extractor.as_ref())]);
}
