//! `ingest --follow`, and what runs beside it.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context as _, Result};
use ledgerproof_ingest::{Follow, Stores};
use tokio::net::TcpListener;

use super::prune::keep_pruning;
use crate::{config::RetentionFlags, context::Context, ledgers::When, ops, status::Monitor};

#[derive(clap::Args)]
#[command(next_help_heading = "Following")]
pub(super) struct FollowFlags {
    /// Keep up with the bucket's tip, and fill the range behind it
    #[arg(long, conflicts_with_all = ["to", "until"])]
    pub(super) follow: bool,

    /// How often to look for a new ledger
    #[arg(long, value_name = "MS", env = "LEDGERPROOF_POLL_MS", default_value_t = 500)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    poll_ms: u64,

    /// The pause between incremental verifications, or off
    #[arg(long, value_name = "AGE|off", env = "LEDGERPROOF_VERIFY_EVERY", default_value = "10m")]
    #[arg(value_parser = pause)]
    verify_every: Pause,

    /// Serve /metrics, /healthz and /readyz here, such as 127.0.0.1:9464
    #[arg(long, value_name = "ADDR", env = "LEDGERPROOF_METRICS_LISTEN")]
    metrics_listen: Option<SocketAddr>,
}

#[derive(Clone, Copy)]
struct Pause(Option<Duration>);

fn pause(text: &str) -> Result<Pause, &'static str> {
    match text.parse() {
        Ok(When::Age(millis @ 1..)) => {
            Ok(Pause(Some(Duration::from_millis(millis.unsigned_abs()))))
        }
        _ if text == "off" => Ok(Pause(None)),
        _ => Err("expected a time like 30s, 10m or 1h, or off"),
    }
}

impl FollowFlags {
    /// Opens `/metrics`, `/healthz` and `/readyz` if they were asked for, and returns the stores that
    /// they report on.
    pub(super) async fn listen(&self, context: &Context) -> Result<Option<Stores>> {
        let (true, Some(address)) = (self.follow, self.metrics_listen) else { return Ok(None) };
        let listener = TcpListener::bind(address).await;
        let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
        let stores = context.unchecked_stores().await?;
        tracing::info!("metrics are at http://{}/metrics", listener.local_addr()?);
        let router = ops::router(Arc::new(Monitor::new(stores.clone())));
        tokio::spawn(axum::serve(listener, router).into_future());
        Ok(Some(stores))
    }

    pub(super) async fn run(
        &self,
        context: &Context,
        stores: &Stores,
        mut follow: Follow,
        retention: &RetentionFlags,
    ) -> Result<()> {
        follow.poll_interval = Duration::from_millis(self.poll_ms);
        let pipeline = stores.pipeline();
        let bucket = &follow.ingest.bucket;
        let history = if follow.fill_all_of.is_empty() {
            format!("{:.5}", follow.ingest.ledgers)
        } else {
            "all that it holds".to_owned()
        };
        tracing::info!("following {}; to fill behind it: {history}", bucket.name());
        tokio::select! {
            followed = Box::pin(pipeline.follow(&follow)) => followed?,
            () = keep_pruning(context, pipeline, retention) => {}
            () = ops::keep_reporting(stores, bucket.name()) => {}
            () = ops::keep_verifying(pipeline, bucket, self.verify_every.0) => {}
        }
        Ok(())
    }
}
