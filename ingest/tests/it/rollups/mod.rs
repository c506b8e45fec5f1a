//! Candles and latest prices, in Postgres and in the pure reference.

mod upkeep;
mod values;

use std::sync::Arc;

use ledgerproof_containers::testing::TestStores;
use ledgerproof_core::{
    LedgerRange, LedgerSeq, Network,
    rollup::{Candles, LatestPrices, Period},
    served::ServedTable,
    table::Json,
};
use ledgerproof_fixtures::{Batching, write_bucket};
use ledgerproof_ingest::{
    Digest, Ingest, Pipeline, PipelineOptions, Stores,
    bucket::{self, Bucket, BucketOptions, Location},
};
use stellar_xdr::LedgerCloseMeta;
use tempfile::TempDir;

fn range(first: u32, last: u32) -> LedgerRange {
    LedgerRange::new(LedgerSeq(first), LedgerSeq(last)).unwrap()
}

/// An empty served tier, and a bucket to fill it from.
struct Tier {
    stores: Stores,
    bucket: Arc<dyn Bucket>,
    _dir: TempDir,
}

impl Tier {
    async fn beside(ledgers: &[LedgerCloseMeta]) -> Self {
        let dir = TempDir::new().unwrap();
        write_bucket(dir.path(), &Network::generated(), Batching::default(), ledgers).unwrap();
        let location = Location::Path(dir.path().to_owned());
        let bucket = bucket::open(&location, &BucketOptions::default()).await.unwrap();
        let stores = Stores::new(None, &TestStores::new().served_url(), PipelineOptions::default());
        Self { stores: stores.unwrap(), bucket, _dir: dir }
    }

    fn pipeline(&self) -> &Pipeline {
        self.stores.pipeline()
    }

    async fn ingest(&self, ledgers: LedgerRange) {
        let ingest = Ingest::new(self.bucket.clone(), Network::generated(), ledgers.into());
        let report = self.pipeline().ingest(&ingest).await.unwrap();
        assert!(report.is_clean(), "{report:?}");
    }

    async fn refresh(&self) {
        self.pipeline().served().store().refresh_rollups().await.unwrap();
    }

    async fn digest(&self, range: LedgerRange) -> Digest {
        self.pipeline().digest(range).await.unwrap()
    }

    /// Each row's values, joined by spaces.
    async fn sql(&self, sql: &str) -> Vec<String> {
        let mut rows = Vec::<Vec<Json>>::new();
        self.stores.postgres().run(sql, &mut rows).await.unwrap();
        let text = |value: &Json| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        rows.iter().map(|row| row.iter().map(text).collect::<Vec<_>>().join(" ")).collect()
    }

    /// Holds the rollups to the reference, and returns how many candles and prices there are.
    async fn check(&self) -> (usize, usize) {
        let mut snapshot = self.pipeline().served().store().snapshot().await.unwrap();
        let mut candles = Candles::new(Period::ALL);
        let mut prices = LatestPrices::default();
        for trade in snapshot.rows(ServedTable::Trades, LedgerRange::ALL).await.unwrap() {
            candles.add_trade(&trade);
        }
        for update in snapshot.rows(ServedTable::OracleUpdates, LedgerRange::ALL).await.unwrap() {
            prices.add(&update);
        }
        let candles = candles.finish();
        let prices = prices.finish();
        let rollups = snapshot.rollups().unwrap();
        for &period in Period::ALL {
            let expected = candles.iter().filter(|it| it.text("period") == Some(period.name()));
            let expected: Vec<_> = expected.cloned().collect();
            let starts = expected.iter().map(|it| it.text("starts_at").unwrap().parse().unwrap());
            let stored = rollups.candles(period, &starts.collect::<Vec<_>>()).await.unwrap();
            assert_eq!(stored, expected);
        }
        assert_eq!(rollups.latest_prices().await.unwrap(), prices);
        let counts = "SELECT count(*), (SELECT count(*) FROM dirty_candles), \
                      (SELECT count(*) FROM dirty_prices) FROM candles";
        assert_eq!(self.sql(counts).await, [format!("{} 0 0", candles.len())]);
        (candles.len(), prices.len())
    }
}
