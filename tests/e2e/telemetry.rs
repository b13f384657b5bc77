//! Tokens and cost through OTLP and `/metrics`.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use fieldmill_tests::{Project, eventually, http_get};
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::metrics::v1::{Metric, metric::Data, number_data_point::Value};
use prost::Message;
use tokio::runtime::Runtime;

use crate::tenth_invalid;

/// Keeps the metrics of the latest export.
struct Collector {
    latest: Arc<Mutex<Vec<Metric>>>,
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
        runtime.spawn(
            axum::serve(listener, axum::Router::new().route("/v1/metrics", axum::routing::post(receive))).into_future(),
        );
        Self { latest, _runtime: runtime }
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
            .find(|line| line.starts_with(name) && line.contains(label))
            .and_then(|line| line.rsplit(' ').next()?.parse::<f64>().ok())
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
