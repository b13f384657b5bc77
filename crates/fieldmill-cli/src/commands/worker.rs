//! `fieldmill worker`, with its metrics and probes.

use std::io::ErrorKind;
use std::net::SocketAddr;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use fieldmill_fleet::{Readiness, Worker, WorkerSettings};
use prometheus::{Registry, TextEncoder};
use tokio::net::TcpListener;

use crate::error::{Ending, Error};
use crate::settings::Settings;
use crate::signals;

pub async fn work(settings: &Settings, registry: Registry) -> Result<Ending, Error> {
    let worker = Worker::new(&settings.fleet, settings.worker.clone(), settings.catalog()?, signals::stop_token()?)?;
    let listener = listen(settings.worker.listen).await?;
    tracing::info!("serving /metrics, /healthz and /readyz on http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, routes(worker.readiness(), registry)).into_future());
    worker.run().await;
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

fn routes(readiness: Readiness, registry: Registry) -> Router {
    let metrics = move || {
        let text = TextEncoder::new()
            .encode_to_string(&registry.gather())
            .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()));
        std::future::ready(text.map(|text| ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text)))
    };
    let ready = move || {
        std::future::ready(
            readiness
                .check()
                .map(|()| "ready\n")
                .map_err(|lack| (StatusCode::SERVICE_UNAVAILABLE, format!("{lack}\n"))),
        )
    };
    Router::new().route("/metrics", get(metrics)).route("/healthz", get(async || "ok\n")).route("/readyz", get(ready))
}
