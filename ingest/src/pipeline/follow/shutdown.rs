//! What a follower does once it is stopped and its last windows are written.

use std::time::Duration;

use ledgerproof_core::RangeSet;
use ledgerproof_services::{Store, describe};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::Follower;
use crate::{
    Error,
    pipeline::{Pipeline, report::warn_left_stale},
    served::ServedState,
};

/// Up to so many stale ledgers are derived again before exit. More would hold up a restart.
const MAX_REDERIVED_LEDGERS: u64 = 1_000;

/// Half of what a stop may take, so that there is time to refresh the rollups.
const REDERIVE_TIMEOUT: Duration = Duration::from_secs(10);

/// For asking what is left stale, once a stop is overdue.
const LAST_QUERY_TIMEOUT: Duration = Duration::from_secs(2);

/// Does what the next rounds would have. What a store that is down misses, the next run does.
pub(super) async fn flush_before_exit(follower: &Follower<'_>) -> Result<(), Error> {
    let (lake, served) = futures::join!(flush_lake(follower), flush_served(follower));
    for error in [lake, served].into_iter().filter_map(Result::err) {
        if !error.is_service_failure() {
            return Err(error);
        }
        tracing::warn!("stopped with work left for the next run: {}", describe(&error));
    }
    Ok(())
}

/// The store that held up the stop may be the lake, so the served tier is still asked what is stale.
pub(super) async fn warn_unflushed(pipeline: &Pipeline) {
    tracing::warn!("stopped without waiting longer for a store; the next run resumes");
    if let Ok(Ok(state)) = timeout(LAST_QUERY_TIMEOUT, pipeline.served.state()).await {
        warn_left_stale(&state.underived_ledgers());
    }
}

async fn flush_lake(follower: &Follower<'_>) -> Result<(), Error> {
    if let Some(lake) = follower.pipeline.lake()
        && follower.health.is_lake_prepared()
    {
        lake.request(&follower.passed().into_iter().collect()).await?;
    }
    Ok(())
}

/// It asks even a store that was last seen down, since that may be back.
async fn flush_served(follower: &Follower<'_>) -> Result<(), Error> {
    follower.health.prepare(Store::Served).await?;
    let unstopped = Pipeline { stop: CancellationToken::new(), ..follower.pipeline.clone() };
    let rederive = unstopped.retrying(|| rederive_stale(follower, &unstopped));
    let rederived = timeout(REDERIVE_TIMEOUT, rederive).await;
    warn_left_stale(&unstopped.served.state().await?.underived_ledgers());
    unstopped.served.store().refresh_rollups().await?;
    rederived.unwrap_or(Ok(()))
}

async fn rederive_stale(follower: &Follower<'_>, pipeline: &Pipeline) -> Result<(), Error> {
    let mut tried = RangeSet::new();
    // A contract that one iteration learns of may make further ledgers stale.
    loop {
        let stale = ledgers_to_rederive(&pipeline.served.state().await?);
        if stale.len() > MAX_REDERIVED_LEDGERS || stale.difference(&tried).is_empty() {
            return Ok(());
        }
        follower.derive_again(pipeline, &stale, follower.health.probe(Store::Lake).await?).await?;
        tried.extend(stale.ranges());
    }
}

/// An upgrade's backlog must not keep the few ledgers that this run made stale from being derived.
fn ledgers_to_rederive(state: &ServedState) -> RangeSet {
    let underived = state.underived_ledgers();
    if underived.len() <= MAX_REDERIVED_LEDGERS {
        underived
    } else {
        underived.difference(&state.awaiting_upgrade())
    }
}
