//! What a follower does once it is stopped and its last windows are written.

use std::time::Duration;

use backon::Retryable;
use ledgerproof_core::RangeSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Follower;
use crate::{
    Error, Store, describe,
    pipeline::{Pipeline, locked, report::warn_left_stale, tail::back_off},
    served::ServedState,
};

/// Up to so many stale ledgers are derived again on the way out. More would hold up a restart.
const SETTLED_LEDGERS: u64 = 1_000;

/// Half of what a stop may take, so that there is time to refresh the rollups.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(10);

/// For asking what is left stale, once a stop is overdue.
const LAST_QUESTION_TIMEOUT: Duration = Duration::from_secs(2);

impl Follower<'_> {
    /// Does what the next rounds would have. What a store that is down misses, the next run does.
    pub(super) async fn leave(&self) -> Result<(), Error> {
        let (lake, served) = futures::join!(self.leave_lake(), self.leave_served());
        for error in [lake, served].into_iter().filter_map(Result::err) {
            if !error.is_transient() {
                return Err(error);
            }
            tracing::warn!("stopped with work left for the next run: {}", describe(&error));
        }
        Ok(())
    }

    /// The store that held up the stop may be the lake, so the served tier is still asked.
    pub(super) async fn give_up(&self) {
        tracing::warn!("stopped without waiting longer for a store; the next run resumes");
        if let Ok(Ok(state)) = timeout(LAST_QUESTION_TIMEOUT, self.pipeline.served.state()).await {
            warn_left_stale(&state.underived_ledgers());
        }
    }

    async fn leave_lake(&self) -> Result<(), Error> {
        let passed: RangeSet = locked(&self.passed).iter().copied().collect();
        match self.pipeline.lake() {
            Some(lake) if self.lake_admits.initialized() => Ok(lake.request(&passed).await?),
            _ => Ok(()),
        }
    }

    /// It asks even a store that was last seen down, since that may be back.
    async fn leave_served(&self) -> Result<(), Error> {
        self.admit(Store::Served).await?;
        let served = &self.pipeline.served;
        let settle = (|| self.settle()).retry(back_off()).when(Error::is_transient);
        let settle = settle.sleep(sleep).notify(|error, _| {
            tracing::warn!("settling will be tried again: {}", describe(error));
        });
        let settled = timeout(SETTLE_TIMEOUT, settle).await;
        warn_left_stale(&served.state().await?.underived_ledgers());
        served.store().refresh_rollups().await?;
        settled.unwrap_or(Ok(()))
    }

    async fn settle(&self) -> Result<(), Error> {
        let unstopped = Pipeline { stop: CancellationToken::new(), ..self.pipeline.clone() };
        let mut tried = RangeSet::new();
        let mut owed = to_settle(&unstopped.served.state().await?);
        // A contract that one turn learns of may make further ledgers stale.
        while owed.len() <= SETTLED_LEDGERS && !owed.difference(&tried).is_empty() {
            self.derive_again(&unstopped, &owed, self.is_up(Store::Lake).await?).await?;
            tried = tried.union(&owed);
            owed = to_settle(&unstopped.served.state().await?);
        }
        Ok(())
    }
}

/// An upgrade's backlog must not keep the few ledgers that this run made stale from being settled.
fn to_settle(state: &ServedState) -> RangeSet {
    let owed = state.underived_ledgers();
    if owed.len() <= SETTLED_LEDGERS { owed } else { owed.difference(&state.awaiting_upgrade()) }
}
