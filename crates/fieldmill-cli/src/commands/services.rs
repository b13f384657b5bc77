//! `fieldmill worker` and `fieldmill serve`, with their metrics and probes.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use axum::serve::ListenerExt;
use fieldmill_fleet::{Fleet, Worker, WorkerSettings};
use fieldmill_server::App;
use prometheus::{Registry, TextEncoder};
use tokio::net::TcpListener;

use crate::error::{Ending, Error};
use crate::settings::Settings;
use crate::signals;

const GAUGE_SPACING: Duration = Duration::from_secs(5);
/// How long a request waits for a broker or Redis that is away.
const API_TIMEOUT: Duration = Duration::from_secs(1);

pub async fn work(settings: &Settings, registry: Registry) -> Result<Ending, Error> {
    let worker = Worker::new(
        &settings.fleet,
        settings.worker.clone(),
        settings.catalog()?,
        settings.engine_options(),
        signals::stop_token()?,
    )?;
    let listener = listen(settings.worker.listen).await?;
    tracing::info!("serving /metrics, /healthz and /readyz on http://{}", listener.local_addr()?);
    let readiness = worker.readiness();
    tokio::spawn(
        axum::serve(listener, probes(move || readiness.check().map_err(|lack| lack.to_string()), registry))
            .into_future(),
    );
    tokio::spawn(worker.fleet().clone().report_gauges(settings.worker.concurrency.get(), GAUGE_SPACING));
    worker.run().await;
    Ok(Ending::Success)
}

pub async fn serve(settings: &Settings, registry: Registry) -> Result<Ending, Error> {
    settings.server.check().map_err(Error::Settings)?;
    let address = settings.server.listen;
    let concurrency = settings.worker.concurrency.get();
    let stop = signals::stop_token()?;
    let fleet = Fleet::new(&settings.fleet, Some(API_TIMEOUT))?;
    let app = App::new(settings.engine(&[])?, fleet.clone(), concurrency, stop.clone());
    let listener = TcpListener::bind(address)
        .await
        .map_err(|error| Error::Settings(format!("cannot listen on {address}: {error}; change `server.listen`")))?;
    tracing::info!("serving the console and the API on http://{}", listener.local_addr()?);
    // With no worker running, these are the only readings of the backlog.
    tokio::spawn(fleet.clone().report_gauges(concurrency, GAUGE_SPACING));
    let routes = fieldmill_server::router(app, probes(|| Ok(()), registry), settings.server.clone());
    let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
    axum::serve(listener, routes).with_graceful_shutdown(stop.cancelled_owned()).await?;
    fleet.close().await;
    Ok(Ending::Success)
}

/// A second worker on one machine moves off the default port. An address that was asked for is kept or refused.
async fn listen(address: SocketAddr) -> Result<TcpListener, Error> {
    let bound = match TcpListener::bind(address).await {
        Err(error) if error.kind() == ErrorKind::AddrInUse && address == WorkerSettings::default().listen => {
            tracing::warn!("{address} is taken, so this worker listens on a free port");
            TcpListener::bind((address.ip(), 0)).await
        }
        bound => bound,
    };
    bound.map_err(|error| Error::Settings(format!("cannot listen on {address}: {error}; change `worker.listen`")))
}

fn probes(readiness: impl Fn() -> Result<(), String> + Clone + Send + Sync + 'static, registry: Registry) -> Router {
    let metrics = move || {
        let text = TextEncoder::new()
            .encode_to_string(&registry.gather())
            .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()));
        std::future::ready(text.map(|text| ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text)))
    };
    let ready = move || {
        std::future::ready(
            readiness().map(|()| "ready\n").map_err(|lack| (StatusCode::SERVICE_UNAVAILABLE, format!("{lack}\n"))),
        )
    };
    Router::new().route("/metrics", get(metrics)).route("/healthz", get(async || "ok\n")).route("/readyz", get(ready))
}
