//! Ingesting a bounded set of ledgers.

use std::sync::Arc;

use futures::future::try_join_all;
use ledgerproof_core::{LedgerRange, LedgerSeq, Network, RangeSet};

use super::{Pipeline, Report, fill::Fill, report::warn_left_stale};
use crate::{Error, Store, bucket::Bucket, served::SettingsChange};

/// The lake takes about this many times the space of a bucket's objects, as a fraction.
const LAKE_PER_BUCKET: (u64, u64) = (17, 10);

/// How many places in a range are listed to estimate its size.
const SAMPLES: u64 = 8;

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
}

impl Ingest {
    pub fn new(bucket: Arc<dyn Bucket>, network: Network, ledgers: RangeSet) -> Self {
        Self { bucket, archive: None, network, ledgers, settings: SettingsChange::default() }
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
}

/// About how much there is to read and to store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Estimate {
    pub ledgers: u64,
    pub bucket_bytes: u64,
    pub lake_bytes: u64,
}

impl Pipeline {
    /// Gives both stores what they lack of these ledgers, and derives again whatever is stale.
    pub async fn ingest(&self, ingest: &Ingest) -> Result<Report, Error> {
        self.admit(ingest).await?;
        let report = ingest.fill(self).run().await?;
        warn_left_stale(&self.served.state().await?.awaiting_upgrade());
        Ok(report)
    }

    /// Derives again whatever is stale or underived: from the lake, or else from `bucket`.
    pub async fn settle(&self, bucket: Option<Arc<dyn Bucket>>) -> Result<Report, Error> {
        let Some(network) = self.network().await? else { return Ok(Report::default()) };
        self.served.configure(&network, &SettingsChange::default(), &self.options.limits).await?;
        Fill { bucket, ..Fill::new(self, network) }.run().await
    }

    /// Checks that the bucket is of the stores' chain, stores the settings, and estimates what
    /// [`Self::ingest`] will read.
    pub async fn estimate(&self, ingest: &Ingest) -> Result<Estimate, Error> {
        self.admit(ingest).await?;
        let work = ingest.fill(self).work(&ingest.ledgers).await?;
        let ledgers = work.from_bucket.len();
        let (mut sampled, mut bytes) = (0, 0);
        let ranges = Vec::from(work.from_bucket.clone());
        let starts = (0..SAMPLES).filter_map(|sample| nth(&ranges, ledgers * sample / SAMPLES));
        let pages =
            starts.map(|start| ingest.bucket.list(start.chunks(64).next().unwrap_or(start)));
        for object in try_join_all(pages).await?.into_iter().flat_map(|page| page.objects) {
            (sampled, bytes) = (sampled + object.ledgers.len(), bytes + object.size);
        }
        let size_of = |ledgers: u64| (bytes / sampled.max(1)).saturating_mul(ledgers);
        let kept = size_of(work.for_lake.len());
        let lake_bytes = kept / LAKE_PER_BUCKET.1 * LAKE_PER_BUCKET.0;
        Ok(Estimate { ledgers, bucket_bytes: size_of(ledgers), lake_bytes })
    }

    /// Neither store is changed unless both can take the bucket.
    pub(super) async fn admit(&self, ingest: &Ingest) -> Result<(), Error> {
        let state = self.served.state().await?;
        if let Some(actual) = state.network().filter(|held| **held != ingest.network) {
            return Err(Error::wrong_network(Store::Served, actual.clone(), &ingest.network));
        }
        ingest.settings.applied_to(&state, &ingest.network, &self.options.limits)?;
        self.admit_to_lake(ingest).await?;
        self.admit_to_served(ingest).await
    }

    pub(super) async fn admit_to_lake(&self, ingest: &Ingest) -> Result<(), Error> {
        let Some(lake) = &self.lake else { return Ok(()) };
        lake.claim(&ingest.network).await?;
        self.check_buckets(Store::Lake, ingest).await
    }

    pub(super) async fn admit_to_served(&self, ingest: &Ingest) -> Result<(), Error> {
        if self.served.state().await?.network() == Some(&ingest.network) {
            self.check_buckets(Store::Served, ingest).await?;
        }
        let limits = &self.options.limits;
        self.served.configure(&ingest.network, &ingest.settings, limits).await.map(drop)
    }

    async fn check_buckets(&self, store: Store, ingest: &Ingest) -> Result<(), Error> {
        self.check_history(store, &ingest.bucket, &ingest.network).await?;
        match &ingest.archive {
            Some(archive) => self.check_history(store, archive, &ingest.network).await,
            None => Ok(()),
        }
    }
}

/// What is left of a range from the `index`th ledger of them all.
pub(super) fn nth(ranges: &[LedgerRange], mut index: u64) -> Option<LedgerRange> {
    for range in ranges {
        if index < range.len() {
            return LedgerRange::new(
                LedgerSeq(range.first().0 + u32::try_from(index).ok()?),
                range.last(),
            );
        }
        index -= range.len();
    }
    None
}
