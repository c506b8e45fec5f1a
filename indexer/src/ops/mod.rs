//! What an operator's tools ask of a running process.

mod background;
mod metrics;

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use ledgerproof_ingest::BucketHealth;

pub(crate) use self::background::{keep_reporting, keep_verifying};
use crate::status::Monitor;

/// Under Prometheus's default timeout, so that a frozen store shows as down and not as no answer.
const STORE_TIMEOUT: Duration = Duration::from_secs(8);

/// `/metrics`, `/healthz` and `/readyz`.
pub(crate) fn router(monitor: Arc<Monitor>) -> Router {
    Router::new()
        .route("/metrics", get(metrics))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .with_state(monitor)
}

async fn metrics(State(monitor): State<Arc<Monitor>>) -> impl IntoResponse {
    let progress = monitor.stores().pipeline().progress().snapshot();
    // A task of its own, so that a slow first reading is finished for the next scrape.
    let reading = tokio::spawn(async move { monitor.status().await.ok() });
    let status = tokio::time::timeout(STORE_TIMEOUT, reading).await;
    let status = status.ok().and_then(Result::ok).flatten();
    ([(CONTENT_TYPE, "text/plain; version=0.0.4")], metrics::render(&progress, status.as_deref()))
}

/// Ready while the served tier answers and, for a follower, the lake and the bucket do too.
async fn ready(State(monitor): State<Arc<Monitor>>) -> (StatusCode, &'static str) {
    let pipeline = monitor.stores().pipeline();
    let served = tokio::time::timeout(STORE_TIMEOUT, pipeline.served().state()).await;
    let progress = pipeline.progress().snapshot();
    let trouble = if !matches!(served, Ok(Ok(_))) {
        "the served tier does not answer\n"
    } else if progress.lake_down {
        "the lake does not answer\n"
    } else if progress.bucket != BucketHealth::Readable {
        "the bucket cannot be read\n"
    } else {
        return (StatusCode::OK, "ready\n");
    };
    (StatusCode::SERVICE_UNAVAILABLE, trouble)
}
