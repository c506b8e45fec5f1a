//! Which stores a follower can use at the moment.

use std::time::Duration;

use ledgerproof_services::{Store, StoreError, describe};
use tokio::sync::OnceCell;

use crate::{Error, Ingest, Pipeline};

/// A store that does not answer a trivial question in this time is left out of a round.
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct StoreHealth<'a> {
    pipeline: &'a Pipeline,
    ingest: &'a Ingest,
    lake_prepared: OnceCell<()>,
    served_prepared: OnceCell<()>,
}

impl<'a> StoreHealth<'a> {
    pub(super) fn new(pipeline: &'a Pipeline, ingest: &'a Ingest) -> Self {
        Self { pipeline, ingest, lake_prepared: OnceCell::new(), served_prepared: OnceCell::new() }
    }

    /// Checks the bucket against a store and records what is asked of it, the first time that the
    /// store answers.
    pub(super) async fn prepare(&self, store: Store) -> Result<(), Error> {
        let Self { pipeline, ingest, .. } = self;
        let prepare_lake = || async {
            ingest.prepare_lake(pipeline).await?;
            let Some(lake) = pipeline.lake() else { return Ok(()) };
            Ok(lake.request(&ingest.ledgers.within(lake.facts().await?.indexable())).await?)
        };
        let prepare_served = || async {
            ingest.prepare_served(pipeline).await?;
            Ok(pipeline.served.note_followed(&ingest.ledgers).await?)
        };
        match store {
            Store::Lake => self.lake_prepared.get_or_try_init(prepare_lake).await,
            Store::Served => self.served_prepared.get_or_try_init(prepare_served).await,
        }
        .copied()
    }

    pub(super) fn is_lake_prepared(&self) -> bool {
        self.lake_prepared.initialized()
    }

    pub(super) async fn probe(&self, store: Store) -> Result<bool, Error> {
        let probe = async {
            self.prepare(store).await?;
            match (store, self.pipeline.lake()) {
                (Store::Lake, Some(lake)) => drop(lake.facts().await?),
                (Store::Lake, None) => {}
                (Store::Served, _) => drop(self.pipeline.served.state().await?),
            }
            Ok(())
        };
        let probed = tokio::time::timeout(PROBE_TIMEOUT, probe).await;
        let timed_out = |elapsed| Err(StoreError::refused(store, elapsed).into());
        self.record(store, probed.unwrap_or_else(timed_out))
    }

    /// Records from a request's result whether a store is up, and returns that. An error that is
    /// not a service's failure is passed on.
    pub(super) fn record(&self, store: Store, result: Result<(), Error>) -> Result<bool, Error> {
        let failure = match result {
            Ok(()) => None,
            Err(error) if error.is_service_failure() => Some(error),
            Err(error) => return Err(error),
        };
        let was_down = self.pipeline.progress.update(|progress| {
            let down = match store {
                Store::Lake => &mut progress.lake_down,
                Store::Served => &mut progress.served_down,
            };
            std::mem::replace(down, failure.is_some())
        });
        match (&failure, was_down) {
            (Some(error), false) => tracing::warn!("{}; carrying on without it", describe(error)),
            (None, true) => tracing::info!("{store} is back"),
            _ => {}
        }
        Ok(failure.is_none())
    }
}
