//! Ingesting a bounded set of ledgers.

use std::sync::Arc;

use ledgerproof_core::{LedgerRange, Network, RangeSet};
use ledgerproof_services::Store;

use super::{FillReport, Pipeline, fill::Fill, history::check_history, report::warn_left_stale};
use crate::{Error, bucket::Bucket, lake::LakeKeep, served::SettingsChange};

/// What to ingest.
#[derive(Clone)]
pub struct Ingest {
    pub bucket: Arc<dyn Bucket>,
    /// Read for what `bucket` lacks.
    pub archive: Option<Arc<dyn Bucket>>,
    pub network: Network,
    /// Any that no bucket has are reported as missing.
    pub ledgers: RangeSet,
    pub settings: SettingsChange,
    /// `None` leaves the lake to keep what it did.
    pub lake_keep: Option<LakeKeep>,
}

impl Ingest {
    pub fn new(bucket: Arc<dyn Bucket>, network: Network, ledgers: RangeSet) -> Self {
        let settings = SettingsChange::default();
        Self { bucket, archive: None, network, ledgers, settings, lake_keep: None }
    }

    pub(super) fn fill<'a>(&self, pipeline: &'a Pipeline) -> Fill<'a> {
        Fill {
            bucket: Some(self.bucket.clone()),
            archive: self.archive.clone(),
            wanted: self.ledgers.clone(),
            upgrades: self.ledgers.clone(),
            ..Fill::new(pipeline, self.network.clone())
        }
    }

    pub(super) async fn run(&self, pipeline: &Pipeline) -> Result<FillReport, Error> {
        pipeline.retrying(|| self.prepare_stores(pipeline)).await?;
        let mut report = self.fill(pipeline).run_with_retries().await?;
        let all = LedgerRange::ALL.into();
        report.merge(pipeline.retrying(|| pipeline.index_stored(&all)).await?);
        let state = pipeline.retrying(|| pipeline.served.state()).await?;
        warn_left_stale(&state.awaiting_upgrade());
        Ok(report)
    }

    /// Checks the buckets against both stores, and stores the network and the settings. Neither
    /// store is changed unless both are of this network and the settings are valid.
    pub(super) async fn prepare_stores(&self, pipeline: &Pipeline) -> Result<(), Error> {
        let state = pipeline.served.state().await?;
        if let Some(actual) = state.network().filter(|held| **held != self.network) {
            return Err(Error::wrong_network(Store::Served, actual.clone(), &self.network));
        }
        self.settings.applied_to(&state, &self.network, &pipeline.options.limits)?;
        self.prepare_lake(pipeline).await?;
        self.prepare_served(pipeline).await
    }

    pub(super) async fn prepare_lake(&self, pipeline: &Pipeline) -> Result<(), Error> {
        let Some(lake) = pipeline.lake() else { return Ok(()) };
        lake.claim(&self.network).await?;
        self.check_buckets(pipeline, Store::Lake).await?;
        if let Some(keep) = self.lake_keep {
            lake.set_keep(keep).await?;
        }
        Ok(())
    }

    pub(super) async fn prepare_served(&self, pipeline: &Pipeline) -> Result<(), Error> {
        if pipeline.served.state().await?.network() == Some(&self.network) {
            self.check_buckets(pipeline, Store::Served).await?;
        }
        let limits = &pipeline.options.limits;
        pipeline.served.configure(&self.network, &self.settings, limits).await.map(drop)
    }

    async fn check_buckets(&self, pipeline: &Pipeline, store: Store) -> Result<(), Error> {
        check_history(pipeline, store, &self.bucket, &self.network).await?;
        match &self.archive {
            Some(archive) => check_history(pipeline, store, archive, &self.network).await,
            None => Ok(()),
        }
    }
}
