//! The real stores, in databases of one test's own.

use std::{num::NonZeroUsize, sync::Arc, time::Duration};

use ledgerproof_containers::testing::TestStores;
use ledgerproof_core::{LedgerRange, Limits, Network, RangeSet, extract, lake::LakeLedger};
use ledgerproof_fixtures::encode;
use ledgerproof_ingest::{
    ClickHouseLake, FillReport, Ingest, Pipeline, PipelineOptions, PostgresServed, Rebuild,
    Workers, served::SettingsChange,
};
use ledgerproof_services::Postgres;
use ledgerproof_services::Retry;
use serde_json::Value;
use stellar_xdr::LedgerCloseMeta;

use super::{
    layer::{Connections, Layer},
    memory::{self, MemoryBucket, MemoryServed, objects},
    story,
};

pub(crate) struct Deployment {
    pub(crate) names: TestStores,
    clickhouse: Option<ClickHouseLake>,
    postgres: Option<Postgres>,
    /// Stands in for Postgres where a test is about the lake alone.
    memory: MemoryServed,
}

impl Deployment {
    pub(crate) fn new() -> Self {
        let names = TestStores::new();
        let clickhouse = ClickHouseLake::new(&names.lake_url(), Workers::default()).ok();
        let postgres = Postgres::new(&names.served_url()).ok();
        Self { names, clickhouse, postgres, memory: MemoryServed::default() }
    }

    pub(crate) fn without_lake() -> Self {
        Self { clickhouse: None, ..Self::new() }
    }

    pub(crate) fn lake_alone() -> Self {
        Self { postgres: None, ..Self::new() }
    }

    /// As a process that has just started.
    pub(crate) fn connect(&self) -> Connections {
        let lake = |_| ClickHouseLake::new(&self.names.lake_url(), Workers::default()).unwrap();
        Connections {
            lake: self.clickhouse.as_ref().map(lake).map(|lake| Arc::new(lake) as _),
            served: match self.postgres {
                Some(_) => {
                    Arc::new(PostgresServed::new(Postgres::new(&self.names.served_url()).unwrap()))
                }
                None => Arc::new(self.memory.for_another_process()),
            },
        }
    }

    pub(crate) fn pipeline(&self) -> Pipeline {
        self.connect().pipeline(windows_of(4))
    }

    pub(crate) fn through(&self, layer: Arc<dyn Layer>) -> Pipeline {
        self.connect().through(layer).pipeline(windows_of(4))
    }

    /// Ingests a part of the story, and expects no trouble.
    pub(crate) async fn ingest(&self, range: LedgerRange) -> FillReport {
        clean(self.pipeline().ingest(&ingest_of(range)).await.unwrap())
    }

    pub(crate) fn clickhouse(&self) -> &ClickHouseLake {
        self.clickhouse.as_ref().unwrap()
    }

    /// The rows of a statement's result, as a JSON array of arrays.
    pub(crate) async fn lake_sql(&self, sql: &str) -> Value {
        let mut rows = Vec::new();
        self.clickhouse().run(sql, &mut rows).await.unwrap();
        rows.into()
    }

    pub(crate) async fn served_sql(&self, sql: &str) -> Value {
        let mut rows = Vec::new();
        self.postgres.as_ref().unwrap().run(sql, &mut rows).await.unwrap();
        rows.into()
    }

    /// `rows` is a served table and any `WHERE`.
    pub(crate) async fn count(&self, rows: &str) -> u64 {
        self.served_sql(&format!("SELECT count(*) FROM {rows}")).await[0][0].as_u64().unwrap()
    }

    pub(crate) async fn assert_holds_the_story(&self) {
        self.assert_holds(&ingest_of(story::whole())).await;
    }

    /// Holds every cell of both stores to an undisturbed ingest in memory, which has no rollups.
    pub(crate) async fn assert_holds(&self, ingest: &Ingest) {
        let plain = memory::connect(self.clickhouse.is_some()).pipeline(PipelineOptions::default());
        clean(plain.ingest(ingest).await.unwrap());
        let expected = plain.digest(LedgerRange::ALL).await.unwrap();
        let mut found = self.pipeline().digest(LedgerRange::ALL).await.unwrap();
        found.served.truncate(expected.served.len());
        assert_eq!(found, expected);
    }
}

/// Nothing is retried, so that a failure that a test injects ends the run.
pub(crate) fn windows_of(ledgers: u32) -> PipelineOptions {
    let retry = Retry { patience: Some(Duration::ZERO), ..Retry::default() };
    PipelineOptions { window_ledgers: ledgers, retry, ..PipelineOptions::default() }
}

/// A paused clock does not wait for work on other threads.
pub(crate) fn without_threads() -> PipelineOptions {
    PipelineOptions { workers: Workers::inline(NonZeroUsize::MIN), ..PipelineOptions::default() }
}

pub(crate) fn ingest_from(chain: &[LedgerCloseMeta], ledgers: impl Into<RangeSet>) -> Ingest {
    let bucket = Arc::new(MemoryBucket::holding(objects(chain, 1)));
    let mut ingest = Ingest::new(bucket, Network::generated(), ledgers.into());
    ingest.settings = story::only(&story::SOURCES);
    ingest
}

pub(crate) fn ingest_of(ledgers: impl Into<RangeSet>) -> Ingest {
    ingest_from(&story::LEDGERS, ledgers)
}

/// The whole story, under other settings.
pub(crate) fn ingest_under(settings: SettingsChange) -> Ingest {
    let mut ingest = ingest_of(story::whole());
    ingest.settings = settings;
    ingest
}

pub(crate) fn extracted(chain: &[LedgerCloseMeta]) -> Vec<Arc<LakeLedger>> {
    let network = Network::generated();
    let limits = Limits::default();
    chain.iter().map(|it| extract(encode(it).into(), &network, &limits).unwrap().into()).collect()
}

pub(crate) async fn rebuild(
    pipeline: &Pipeline,
    rebuild: &Rebuild,
) -> Result<FillReport, ledgerproof_ingest::Error> {
    pipeline.rebuild(rebuild, &pipeline.plan_rebuild(rebuild).await?).await
}

#[track_caller]
pub(crate) fn clean(report: FillReport) -> FillReport {
    assert!(report.is_clean(), "{report:?}");
    report
}
