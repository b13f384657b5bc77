//! Logs, traces, and metrics that are recorded once and leave through both OTLP and `/metrics`.

use std::io::{self, IsTerminal, Write};

use opentelemetry::KeyValue;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use prometheus::Registry;
use serde::Deserialize;
use tracing_subscriber::EnvFilter;

use crate::error::Error;
use crate::progress::BARS;

/// The broker client reports each lost connection at length; the fleet says it in a line.
const DEFAULT_LOG_FILTER: &str = "warn,fieldmill=info,lapin=off,amq_protocol_tcp=off,rustls_platform_verifier=off";

pub struct Telemetry {
    pub registry: Registry,
    meters: Option<SdkMeterProvider>,
    tracers: Option<SdkTracerProvider>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LogSettings {
    /// The default is JSON for a worker or server whose standard error is not a terminal.
    format: Option<LogFormat>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum LogFormat {
    Text,
    Json,
}

/// Writes to stderr above any progress bar.
struct LogWriter;

impl Write for LogWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        BARS.suspend(|| io::stderr().write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// `signal` is `METRICS` or `TRACES`.
fn is_exported(signal: &str) -> bool {
    let has_endpoint = variable("OTEL_EXPORTER_OTLP_ENDPOINT")
        .or(variable(&format!("OTEL_EXPORTER_OTLP_{signal}_ENDPOINT")))
        .is_some();
    let says = |name: &str, word: &str| variable(name).is_some_and(|value| value.eq_ignore_ascii_case(word));
    has_endpoint && !says("OTEL_SDK_DISABLED", "true") && !says(&format!("OTEL_{signal}_EXPORTER"), "none")
}

fn start_logs(is_service: bool, settings: &LogSettings) {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| DEFAULT_LOG_FILTER.into());
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(|| LogWriter);
    match settings.format.or((is_service && !io::stderr().is_terminal()).then_some(LogFormat::Json)) {
        Some(LogFormat::Json) => logs.json().flatten_event(true).init(),
        _ if is_service => logs.init(),
        _ => logs.without_time().init(),
    }
}

impl Telemetry {
    /// OTLP is on when one of the standard endpoint variables is set. Only a service has `/metrics`.
    pub fn start(is_service: bool, log: &LogSettings) -> Result<Self, Error> {
        start_logs(is_service, log);
        let mut telemetry = Self { registry: Registry::new(), meters: None, tracers: None };
        let failed = |error: &dyn std::fmt::Display| Error::Settings(format!("cannot set up telemetry: {error}"));
        // Without an instance id, a collector would take all workers' totals for one series.
        let mut resource = Resource::builder()
            .with_attribute(KeyValue::new("service.instance.id", format!("{:016x}", fastrand::u64(..))));
        if variable("OTEL_SERVICE_NAME").is_none()
            && !variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|all| all.contains("service.name="))
        {
            resource = resource.with_service_name("fieldmill");
        }
        let resource = resource.build();

        if is_service || is_exported("METRICS") {
            let scraped = opentelemetry_prometheus::exporter()
                .with_registry(telemetry.registry.clone())
                .scope_info_enabled(false)
                .build();
            let mut meters = SdkMeterProvider::builder()
                .with_resource(resource.clone())
                .with_reader(scraped.map_err(|error| failed(&error))?);
            if is_exported("METRICS") {
                let pushed = opentelemetry_otlp::MetricExporter::builder().with_http().build();
                meters = meters.with_periodic_exporter(pushed.map_err(|error| failed(&error))?);
            }
            opentelemetry::global::set_meter_provider(telemetry.meters.insert(meters.build()).clone());
        }
        if is_exported("TRACES") {
            let pushed =
                opentelemetry_otlp::SpanExporter::builder().with_http().build().map_err(|error| failed(&error))?;
            let tracers = SdkTracerProvider::builder().with_resource(resource).with_batch_exporter(pushed).build();
            opentelemetry::global::set_tracer_provider(telemetry.tracers.insert(tracers).clone());
        }
        Ok(telemetry)
    }

    pub fn flush(self) {
        let endings = [self.meters.map(|meters| meters.shutdown()), self.tracers.map(|tracers| tracers.shutdown())];
        for error in endings.into_iter().flatten().filter_map(Result::err) {
            tracing::warn!("the last telemetry was not exported: {error}");
        }
    }
}
