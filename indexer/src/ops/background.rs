//! What a follower does beside ingesting. None of it ever returns, or stops ingest.

use std::{sync::Arc, time::Duration};

use ledgerproof_ingest::{Pipeline, Stores, bucket::Bucket};
use ledgerproof_services::describe;
use ledgerproof_verify::{VerifyOptions, verify};

use crate::status::report_follower;

const REPORT_INTERVAL: Duration = Duration::from_secs(2);

/// A run logs this many of its findings. `verify` shows the rest.
const LOGGED_FINDINGS: usize = 5;

/// Tells `status` what the follower sees of its bucket.
pub(crate) async fn keep_reporting(stores: &Stores, bucket: &str) {
    loop {
        tokio::time::sleep(REPORT_INTERVAL).await;
        let progress = stores.pipeline().progress().snapshot();
        // An outage is logged by the work that it holds up.
        _ = report_follower(stores.postgres(), bucket, &progress).await;
    }
}

/// Verifies incrementally, with a pause between runs.
pub(crate) async fn keep_verifying(
    pipeline: &Pipeline,
    bucket: &Arc<dyn Bucket>,
    pause: Option<Duration>,
) {
    let Some(pause) = pause else { return std::future::pending().await };
    let options = VerifyOptions { incremental: true, ..VerifyOptions::default() };
    loop {
        tokio::time::sleep(pause).await;
        match Box::pin(verify(pipeline, Some(bucket.clone()), &options, &|_| ())).await {
            Ok(report) if report.ok() => {
                tracing::info!("verified {}", report.subject);
            }
            Ok(report) => {
                for (gate, finding) in report.findings().take(LOGGED_FINDINGS) {
                    tracing::error!("gate {gate} failed: {finding}");
                }
                for unchecked in report.unchecked.iter().filter(|it| it.fails_run) {
                    tracing::error!("not checked: {unchecked}");
                }
            }
            Err(error) => tracing::warn!("verification will be tried again: {}", describe(&error)),
        }
    }
}
