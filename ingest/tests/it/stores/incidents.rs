//! Ways in which an earlier indexer went wrong in production. `verify` has those that need a gate.

use std::sync::Arc;

use ledgerproof_core::{
    LedgerRange, Timestamp,
    project::Watch,
    served::{Fact, ServedRow, ServedTable},
    sources,
};
use ledgerproof_fixtures::{Generator, Plan};
use ledgerproof_ingest::{PipelineOptions, Rebuild, Stores, served::SettingsChange};
use serde_json::json;

use crate::support::{
    deployment::{Deployment, clean, ingest_from, ingest_of, ingest_under, rebuild, windows_of},
    layer::{OldRelease, Pause},
    story::{self, range},
};

/// The stores as a release with a flawed decoder left them.
async fn written_with(flaw: fn(&mut ServedRow)) -> Deployment {
    let stores = Deployment::new();
    let old = stores.through(Arc::new(OldRelease { flaw }));
    clean(old.ingest(&ingest_of(story::whole())).await.unwrap());
    stores
}

async fn rebuild_stale(stores: &Deployment) {
    let mut stale = Rebuild::new(Vec::new(), LedgerRange::ALL);
    stale.bucket = Some(ingest_of(story::whole()).bucket);
    clean(rebuild(&stores.pipeline(), &stale).await.unwrap());
}

#[tokio::test]
async fn corrected_key_does_not_double_trades() {
    let stores = written_with(OldRelease::wrong_key).await;
    assert_eq!(stores.count("trades WHERE id LIKE '%-000000'").await, 10);
    rebuild_stale(&stores).await;
    assert_eq!(stores.count("trades WHERE id LIKE '%-000000'").await, 0);
    let counted = "SELECT sum(trades)::bigint FROM candles GROUP BY period";
    assert_eq!(stores.served_sql(counted).await, json!([[10], [10], [10]]));
    stores.assert_holds_the_story().await;
    assert_eq!(stores.lake_sql("SELECT count() FROM transactions FINAL").await, json!([[21]]));
}

#[tokio::test]
async fn shifted_timestamp_leaves_no_twin() {
    let stores = written_with(|row| {
        if let Fact::OracleUpdate(update) = &mut row.fact {
            let millis = update.published_at.millis().unsigned_abs();
            update.published_at = Timestamp::from_millis(millis + 3_600_000);
        }
    })
    .await;
    let times = "SELECT published_at FROM oracle_updates ORDER BY id";
    let shifted = json!([["2026-06-01T01:00:00Z"], ["2026-06-01T01:00:06Z"]]);
    assert_eq!(stores.served_sql(times).await, shifted);
    rebuild_stale(&stores).await;
    let right = json!([["2026-06-01T00:00:00Z"], ["2026-06-01T00:00:06Z"]]);
    assert_eq!(stores.served_sql(times).await, right);
    assert_eq!(
        stores.served_sql("SELECT published_at FROM latest_prices").await,
        json!([right[1]])
    );
}

#[tokio::test]
async fn every_configured_source_has_a_writer_as_production_wires_them() {
    let stores = Deployment::new();
    let plan = Plan { ledgers: 20, ..Plan::default() };
    let lake = stores.names.lake_url();
    let served = stores.names.served_url();
    let production = Stores::new(Some(&lake), &served, PipelineOptions::default()).unwrap();
    let mut generator = Generator::new(&plan).unwrap();
    let mut ingest = ingest_from(&(&mut generator).collect::<Vec<_>>(), generator.planted().range);
    ingest.settings = SettingsChange::default().watch(Watch::All);
    clean(production.pipeline().ingest(&ingest).await.unwrap());

    let state = production.pipeline().served().state().await.unwrap();
    let of_tables = ServedTable::ALL.iter().map(|table| format!("SELECT source FROM {table}"));
    let writers = stores.served_sql(&of_tables.collect::<Vec<_>>().join(" UNION ")).await;
    for name in sources::names() {
        assert_eq!(state.fresh(&name), ingest.ledgers, "{name}");
        assert!(writers.as_array().unwrap().contains(&json!([name])), "{name} wrote no row");
    }
}

#[tokio::test]
async fn lake_hole_that_fills_late_reaches_the_rollups() {
    let stores = Deployment::new();
    let with_hole = [&story::LEDGERS[..7], &story::LEDGERS[8..]].concat();
    let report = stores.pipeline().ingest(&ingest_from(&with_hole, story::whole())).await.unwrap();
    assert_eq!(report.missing, range(127, 127).into());
    let candles = "SELECT trades, first_ledger FROM candles WHERE source = 'sdex' \
                   AND starts_at = '2026-06-01T00:00:00Z'";
    assert_eq!(stores.served_sql(candles).await, json!([[1, 131], [1, 131], [1, 131]]));

    assert_eq!(stores.ingest(story::whole()).await.ingested, range(127, 127).into());
    assert_eq!(stores.served_sql(candles).await, json!([[2, 127], [2, 127], [2, 127]]));
    let undisturbed = Deployment::without_lake();
    undisturbed.ingest(story::whole()).await;
    let digest =
        async |of: &Deployment| of.pipeline().digest(LedgerRange::ALL).await.unwrap().served;
    assert_eq!(digest(&stores).await, digest(&undisturbed).await);
}

#[tokio::test]
async fn old_writer_does_not_overwrite_a_fix() {
    let stores = Deployment::new();
    let whole = ingest_of(story::whole());
    let pause = Pause::before("prepare");
    let release = OldRelease { flaw: OldRelease::wrong_key };
    let old = stores.connect().through(pause.clone()).through(Arc::new(release));
    let old = old.pipeline(windows_of(1_000));
    let (in_flight, _) =
        tokio::join!(old.ingest(&whole), pause.during(stores.ingest(story::whole())));
    for report in [in_flight.unwrap(), old.ingest(&whole).await.unwrap()] {
        assert_eq!(report.failed_sources.keys().collect::<Vec<_>>(), story::SOURCES);
        assert!(report.failed_sources["sdex"].contains("upgrade"), "{report:?}");
    }
    stores.assert_holds_the_story().await;
}

#[tokio::test]
async fn second_factory_that_was_missed_brings_its_pools_history_with_it() {
    let stores = Deployment::new();
    stores.ingest(story::whole()).await;
    let of_its_pool = "trades WHERE ledger IN (124, 130)";
    assert_eq!(stores.count(of_its_pool).await, 0);
    let trusting = ingest_under(story::trust_second_factory(story::only(&story::SOURCES), true));
    let report = clean(stores.pipeline().ingest(&trusting).await.unwrap());
    assert!(report.ingested.is_empty(), "the lake was enough");
    assert_eq!(stores.count(of_its_pool).await, 2);
    stores.assert_holds(&trusting).await;
}
