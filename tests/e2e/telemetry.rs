//! Tokens and cost through OTLP and `/metrics`.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::routing::post;
use fieldmill_tests::{Project, eventually, http_get};
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::metrics::v1::{Metric, metric::Data, number_data_point::Value};
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use tokio::runtime::Runtime;

use crate::tenth_invalid;

/// Keeps the metrics of the latest export.
struct Collector {
    latest: Arc<Mutex<Vec<Metric>>>,
    spans: Arc<Mutex<Vec<Span>>>,
    _runtime: Runtime,
}

impl Collector {
    fn of(project: &mut Project) -> Self {
        let (runtime, latest) = (Runtime::new().unwrap(), Arc::<Mutex<Vec<Metric>>>::default());
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        project.set("OTEL_EXPORTER_OTLP_ENDPOINT", &format!("http://{}", listener.local_addr().unwrap()));
        let kept = latest.clone();
        let receive = async move |body: Bytes| {
            let resources = ExportMetricsServiceRequest::decode(body).unwrap().resource_metrics.into_iter();
            *kept.lock().unwrap() =
                resources.flat_map(|resource| resource.scope_metrics).flat_map(|scope| scope.metrics).collect();
        };
        let spans = Arc::<Mutex<Vec<Span>>>::default();
        let kept = spans.clone();
        let receive_spans = async move |body: Bytes| {
            let resources = ExportTraceServiceRequest::decode(body).unwrap().resource_spans.into_iter();
            kept.lock()
                .unwrap()
                .extend(resources.flat_map(|resource| resource.scope_spans).flat_map(|scope| scope.spans));
        };
        let routes = axum::Router::new().route("/v1/metrics", post(receive)).route("/v1/traces", post(receive_spans));
        runtime.spawn(axum::serve(listener, routes).into_future());
        Self { latest, spans, _runtime: runtime }
    }

    fn total(&self, name: &str) -> f64 {
        match self
            .latest
            .lock()
            .unwrap()
            .iter()
            .find(|metric| metric.name == name)
            .and_then(|metric| metric.data.as_ref())
        {
            Some(Data::Histogram(histogram)) => histogram.data_points.iter().map(|point| point.sum()).sum(),
            Some(Data::Sum(sum)) => sum
                .data_points
                .iter()
                .map(|point| if let Some(Value::AsDouble(value)) = point.value { value } else { f64::NAN })
                .sum(),
            other => panic!("{name}: {other:?}"),
        }
    }

    fn assert_equals_bill(&self, project: &Project) {
        let bill = project.fake.bill();
        assert_eq!(self.total("gen_ai.client.token.usage"), (bill.input_tokens + bill.output_tokens) as f64);
        assert_eq!((self.total("fieldmill.cost.usd") * 1e9).round(), bill.nanos() as f64);
    }
}

#[test]
fn a_worker_reports_the_bill_through_both_and_flushes_on_exit() {
    let mut project = Project::fleet();
    let collector = Collector::of(&mut project);
    project.fake.behave(tenth_invalid);
    project.tickets("in.jsonl", 30, 100);
    let worker = project.worker();
    project.run("submit ticket.yaml in.jsonl --batch b --wait").exits(0);

    let scraped = |name: &str, label: &str| {
        let text = http_get(worker.port, "/metrics").unwrap().1;
        text.lines()
            .filter(|line| line.starts_with(name) && line.contains(label))
            .filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok())
            .reduce(|sum, value| sum + value)
    };
    eventually("every job to be counted", || {
        (scraped("fieldmill_jobs_total", "succeeded") == Some(30.0)).then_some(())
    });
    assert_eq!(
        scraped("gen_ai_client_token_usage_sum", r#"gen_ai_token_type="input""#),
        Some(project.fake.bill().input_tokens as f64)
    );
    assert_eq!(
        scraped("fieldmill_cost_usd_total", "ticket").map(|cost| (cost * 1e9).round()),
        Some(project.fake.bill().nanos() as f64)
    );
    worker.drain();
    collector.assert_equals_bill(&project);
}

#[test]
fn a_run_reports_its_bill_over_otlp() {
    let mut project = Project::standalone();
    let collector = Collector::of(&mut project);
    project.tickets("in.jsonl", 5, 100);
    project.run("run ticket.yaml in.jsonl").exits(0);
    collector.assert_equals_bill(&project);
}

#[test]
fn a_worker_without_its_services_is_alive_and_not_ready() {
    let project = Project::standalone();
    let worker = project.spawn_worker();
    assert_eq!(eventually("the worker to listen", || http_get(worker.port, "/healthz")).0, 200);
    assert_eq!(http_get(worker.port, "/readyz").unwrap(), (503, "not connected to RabbitMQ\n".into()));
    worker.drain();
}

#[test]
fn one_trace_runs_from_the_producer_through_each_call_to_the_result() {
    const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
    let mut project = Project::fleet();
    let collector = Collector::of(&mut project);
    project.fake.behave(tenth_invalid);
    let (producer, worker) = (crate::producers::Producer::of(&project), project.worker());
    let results = producer.listen(&project, "results", "#");
    let mut headers = lapin::types::FieldTable::default();
    headers.insert(
        "traceparent".into(),
        lapin::types::AMQPValue::LongString(format!("00-{TRACE}-b7ad6b7169203331-01").into()),
    );
    let job = r#"{"extractor": "ticket", "content": "ticket 0 is confidential"}"#;
    producer.amqp.publish(
        &format!("{}.jobs", project.namespace),
        "",
        [job],
        &lapin::BasicProperties::default().with_headers(headers),
    );
    let result = producer.amqp.receive(&results);
    worker.drain();

    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let spans = collector.spans.lock().unwrap();
    let [first, second, job] = &spans[..] else { panic!("{spans:?}") };
    assert!(spans.iter().all(|span| hex(&span.trace_id) == TRACE) && !format!("{spans:?}").contains("confidential"));
    assert_eq!((&*first.name, &first.parent_span_id, &second.parent_span_id), ("chat m", &job.span_id, &job.span_id));
    assert_eq!(
        (hex(&job.parent_span_id), result.traceparent),
        ("b7ad6b7169203331".into(), Some(format!("00-{TRACE}-{}-01", hex(&job.span_id))))
    );
}
