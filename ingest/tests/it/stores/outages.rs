//! Bounded work waits for a store that is busy, and resumes.

use std::{ops::Range, sync::Arc, time::Duration};

use async_trait::async_trait;
use ledgerproof_core::LedgerRange;
use ledgerproof_ingest::{Error, Pipeline, PipelineOptions, Rebuild};
use ledgerproof_services::{Store, StoreError};
use tokio::time::Instant;

use crate::support::{
    deployment::{clean, ingest_of, rebuild, without_threads},
    layer::{Call, Connections, Layer, Result},
    memory, story,
};

/// A store whose every write takes a second, and which is busy during some of each period.
struct BusyStore {
    store: Store,
    began: Instant,
    period_seconds: u64,
    busy_seconds: Range<u64>,
}

#[async_trait]
impl Layer for BusyStore {
    async fn before(&self, call: Call) -> Result<()> {
        if call.store != self.store {
            return Ok(());
        }
        if ["ledgers", "log_change"].contains(&call.name) {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        let second = self.began.elapsed().as_secs() % self.period_seconds;
        if self.busy_seconds.contains(&second) {
            return Err(StoreError::busy(self.store, "too many parts"));
        }
        Ok(())
    }
}

fn busy(stores: &Connections, store: Store, busy_seconds: Range<u64>, period: u64) -> Pipeline {
    let layer = BusyStore { store, began: Instant::now(), period_seconds: period, busy_seconds };
    let mut options = PipelineOptions { window_ledgers: 1, ..without_threads() };
    // Close attempts, so that none misses the short time between two outages.
    options.retry.longest_wait = Duration::from_millis(200);
    stores.clone().through(Arc::new(layer)).pipeline(options)
}

#[tokio::test(start_paused = true)]
async fn ingest_and_rebuild_outlast_outages_that_together_exceed_their_patience() {
    let plain = memory::connect(true).pipeline(without_threads());
    clean(plain.ingest(&ingest_of(story::whole())).await.unwrap());
    let expected = plain.digest(LedgerRange::ALL).await.unwrap();

    for store in [Store::Lake, Store::Served] {
        let stores = memory::connect(true);
        let began = Instant::now();
        let report = busy(&stores, store, 3..93, 93).ingest(&ingest_of(story::whole())).await;
        let report = clean(report.unwrap());
        assert_eq!(report.ingested.union(&report.rederived), story::whole().into());
        assert!(began.elapsed() > Duration::from_mins(3), "{store}: {:?}", began.elapsed());

        let sdex = Rebuild::new(vec!["sdex".into()], LedgerRange::ALL);
        let outage = if store == Store::Lake { 0..90 } else { 3..93 };
        let report = rebuild(&busy(&stores, store, outage, 93), &sdex).await;
        assert_eq!(clean(report.unwrap()).rederived, story::whole().into());
        let digest = stores.pipeline(without_threads()).digest(LedgerRange::ALL).await;
        assert_eq!(digest.unwrap(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn ingest_gives_up_on_a_store_that_stays_busy() {
    let pipeline = busy(&memory::connect(true), Store::Lake, 2..u64::MAX, u64::MAX);
    let error = pipeline.ingest(&ingest_of(story::whole())).await.unwrap_err();
    assert!(matches!(error, Error::Store(StoreError::Busy { .. })), "{error}");
}
