//! Logs, and metrics that are recorded once and leave through both OTLP and `/metrics`.

use std::io::{self, Write};

use opentelemetry::KeyValue;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use prometheus::Registry;
use tracing_subscriber::EnvFilter;

use crate::error::Error;
use crate::progress::BARS;

/// The broker client reports each lost connection at length; the fleet says it in a line.
const DEFAULT_LOG_FILTER: &str = "warn,fieldmill=info,lapin=off,amq_protocol_tcp=off,rustls_platform_verifier=off";

pub struct Telemetry {
    pub registry: Registry,
    provider: Option<SdkMeterProvider>,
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

impl Telemetry {
    /// OTLP is on when one of the standard endpoint variables is set.
    pub fn start(is_worker: bool) -> Result<Self, Error> {
        let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| DEFAULT_LOG_FILTER.into());
        let logs = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(|| LogWriter);
        if is_worker {
            logs.init()
        } else {
            logs.without_time().init()
        }

        let is_set = |name| std::env::var(name).is_ok_and(|value| !value.is_empty());
        let has_otlp = is_set("OTEL_EXPORTER_OTLP_ENDPOINT") || is_set("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT");
        let registry = Registry::new();
        if !has_otlp && !is_worker {
            return Ok(Self { registry, provider: None });
        }
        let failed = |error: &dyn std::fmt::Display| Error::Settings(format!("cannot set up metrics: {error}"));
        // Without an instance id, a collector would take all workers' totals for one series.
        let mut resource = Resource::builder()
            .with_attribute(KeyValue::new("service.instance.id", format!("{:016x}", fastrand::u64(..))));
        if !is_set("OTEL_SERVICE_NAME") {
            resource = resource.with_service_name("fieldmill");
        }
        let scraped =
            opentelemetry_prometheus::exporter().with_registry(registry.clone()).scope_info_enabled(false).build();
        let mut provider = SdkMeterProvider::builder()
            .with_resource(resource.build())
            .with_reader(scraped.map_err(|error| failed(&error))?);
        if has_otlp {
            let pushed = opentelemetry_otlp::MetricExporter::builder().with_http().build();
            provider = provider.with_periodic_exporter(pushed.map_err(|error| failed(&error))?);
        }
        let provider = provider.build();
        opentelemetry::global::set_meter_provider(provider.clone());
        Ok(Self { registry, provider: Some(provider) })
    }

    pub fn flush(self) {
        if let Some(Err(error)) = self.provider.map(|provider| provider.shutdown()) {
            tracing::warn!("the last metrics were not exported: {error}");
        }
    }
}
