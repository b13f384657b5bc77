//! One job's trace: a span for the job, under its producer's, and one for each call.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use fieldmill_core::{JobResult, Subject, Usage};
use opentelemetry::global::BoxedTracer;
use opentelemetry::trace::{Span, SpanContext, SpanId, SpanKind, Status, TraceContextExt, TraceFlags, TraceId, Tracer};
use opentelemetry::{Context, KeyValue};

static TRACER: LazyLock<BoxedTracer> = LazyLock::new(|| opentelemetry::global::tracer("fieldmill"));

/// The span ends when this is dropped. No attribute holds any of a document's text.
pub struct JobTrace(Context);

fn parse_traceparent(header: &str) -> Option<SpanContext> {
    let [_, trace, span, flags] = header.trim().split('-').take(4).collect::<Vec<_>>().try_into().ok()?;
    let flags = TraceFlags::new(u8::from_str_radix(flags, 16).ok()?);
    let parent =
        SpanContext::new(TraceId::from_hex(trace).ok()?, SpanId::from_hex(span).ok()?, flags, true, Default::default());
    parent.is_valid().then_some(parent)
}

impl JobTrace {
    /// `queue` is where a worker took the job from.
    pub fn start(subject: &Subject, traceparent: Option<&str>, queue: Option<&str>) -> Self {
        let parent = traceparent
            .and_then(parse_traceparent)
            .map_or_else(Context::current, |parent| Context::new().with_remote_span_context(parent));
        let (name, kind) =
            if queue.is_some() { ("process", SpanKind::Consumer) } else { ("extract", SpanKind::Internal) };
        let mut span = TRACER.span_builder(name).with_kind(kind).start_with_context(&*TRACER, &parent);
        if !span.is_recording() && !span.span_context().is_valid() {
            return Self(parent);
        }
        span.set_attributes([
            KeyValue::new("fieldmill.batch", subject.batch.to_string()),
            KeyValue::new("fieldmill.job.id", subject.id.clone()),
        ]);
        if let Some(queue) = queue {
            span.update_name(format!("process {queue}"));
            let messaging = [
                ("system", "rabbitmq"),
                ("operation.name", "process"),
                ("operation.type", "process"),
                ("destination.name", queue),
            ];
            span.set_attributes(
                messaging.map(|(key, value)| KeyValue::new(format!("messaging.{key}"), value.to_owned())),
            );
        }
        Self(parent.with_span(span))
    }

    /// Returns the `traceparent` header for the messages that the job produces.
    pub fn traceparent(&self) -> Option<String> {
        let span = self.0.span();
        let own = span.span_context();
        own.is_valid().then(|| format!("00-{}-{}-{:02x}", own.trace_id(), own.span_id(), own.trace_flags()))
    }

    pub(crate) fn add_call(
        &self,
        model: &str,
        labels: &[KeyValue],
        spent: &Usage,
        elapsed: Duration,
        error_type: Option<&'static str>,
    ) {
        if !self.0.span().is_recording() {
            return;
        }
        let tokens =
            [("gen_ai.usage.input_tokens", spent.input_tokens), ("gen_ai.usage.output_tokens", spent.output_tokens)];
        let attributes = (labels.iter().cloned())
            .chain(tokens.map(|(key, count)| KeyValue::new(key, count as i64)))
            .chain(spent.cost_usd.map(|cost| KeyValue::new("fieldmill.cost.usd", f64::from(cost))))
            .chain(error_type.map(|name| KeyValue::new("error.type", name)));
        let builder =
            TRACER.span_builder(format!("chat {model}")).with_kind(SpanKind::Client).with_attributes(attributes);
        let mut span = builder.with_start_time(SystemTime::now() - elapsed).start_with_context(&*TRACER, &self.0);
        if let Some(name) = error_type {
            span.set_status(Status::error(name));
        }
    }

    /// Notes the result in the span and in the metrics. Call it once for each job.
    pub fn finish(&self, result: &JobResult) {
        crate::record_result(result);
        let span = self.0.span();
        if span.is_recording() {
            span.set_attribute(KeyValue::new("fieldmill.status", result.status.as_str()));
            // Only the tag is recorded, because the message may quote the document.
            for tag in result.error.iter().map(|failure| failure.tag.to_string()) {
                span.set_attribute(KeyValue::new("error.type", tag.clone()));
                span.set_status(Status::error(tag));
            }
        }
    }
}
