//! What the stores are told to hold: sources, watched assets, retention, and no lake at all.

use ledgerproof_core::{LedgerRange, LedgerSeq, Limits, Network, RangeSet, Timestamp};
use ledgerproof_ingest::{FillReport, Floors, Rebuild, Retention, served::SettingsChange};
use serde_json::json;

use crate::support::{
    deployment::{Deployment, clean, ingest_of, ingest_under, rebuild},
    story::{self, range},
};

/// Stores a change, and settles it with no bucket.
async fn change(stores: &Deployment, change: &SettingsChange) -> FillReport {
    let pipeline = stores.pipeline();
    pipeline.served().configure(&Network::generated(), change, &Limits::default()).await.unwrap();
    pipeline.rebuild_stale(None).await.unwrap()
}

#[tokio::test]
async fn newly_enabled_source_and_newly_watched_asset_fill_themselves_in_from_the_lake() {
    let stores = Deployment::new();
    clean(stores.pipeline().ingest(&ingest_under(story::only(&["sdex"]))).await.unwrap());
    assert_eq!(stores.count("trades").await, 3);

    clean(change(&stores, &story::only(&story::SOURCES)).await);
    assert_eq!((stores.count("trades").await, stores.count("oracle_updates").await), (10, 2));
    assert_eq!(stores.count("token_transfers").await, 0);

    let watching = story::watch_lumens(story::only(&story::SOURCES), true);
    clean(change(&stores, &watching).await);
    assert_eq!(stores.count("token_transfers").await, 5);
    stores.assert_holds(&ingest_under(watching)).await;

    clean(change(&stores, &story::watch_lumens(SettingsChange::default(), false)).await);
    stores.assert_holds_the_story().await;
}

#[tokio::test]
async fn without_a_lake_the_bucket_is_read_again_and_what_is_out_of_reach_is_reported() {
    let stores = Deployment::without_lake();
    stores.ingest(story::whole()).await;
    let trusting = story::trust_second_factory(story::only(&story::SOURCES), true);
    assert_eq!(change(&stores, &trusting).await.left_stale, story::whole().into());
    assert_eq!(stores.count("trades").await, 10);

    let mut stale = Rebuild::new(Vec::new(), LedgerRange::ALL);
    let plan = stores.pipeline().plan_rebuild(&stale).await.unwrap();
    assert_eq!(plan.sources[0].out_of_reach, story::whole().into());
    stale.bucket = Some(ingest_of(story::whole()).bucket);
    clean(rebuild(&stores.pipeline(), &stale).await.unwrap());
    assert_eq!(stores.count("trades").await, 12);
    stores.assert_holds(&ingest_under(trusting)).await;
}

#[tokio::test]
async fn disabled_source_keeps_its_rows_until_they_are_deleted_and_comes_back_whole() {
    let stores = Deployment::without_lake();
    stores.ingest(story::whole()).await;
    clean(change(&stores, &story::only(&["sdex"])).await);
    assert_eq!(stores.count("trades").await, 10);
    clean(rebuild(&stores.pipeline(), &Rebuild::new(Vec::new(), range(120, 125))).await.unwrap());
    assert_eq!(stores.count("trades").await, 10);
    for source in ["soroswap", "sdex"] {
        stores
            .pipeline()
            .served()
            .delete_disabled(source, 4, &ledgerproof_core::Limits::default())
            .await
            .unwrap();
    }
    assert_eq!(stores.count("trades").await, 3);
    stores.ingest(story::whole()).await;
    stores.assert_holds_the_story().await;
}

#[tokio::test]
async fn retention_prunes_to_a_utc_midnight_and_pruned_is_never_taken_for_missing() {
    let stores = Deployment::new();
    stores.ingest(story::whole()).await;
    let pipeline = stores.pipeline();
    let noon = Timestamp::from_seconds(story::MIDNIGHT + 43_200);
    let floors =
        pipeline.pruner().floors(Retention { lake: Some(noon), served: Some(noon) }).await.unwrap();
    assert_eq!(floors, Floors { lake: Some(LedgerSeq(124)), served: Some(LedgerSeq(124)) });
    pipeline.pruner().prune(floors).await.unwrap();
    assert_eq!(stores.ingest(story::whole()).await.ingested, RangeSet::new());

    // The pool of ledger 120 trades on after the floor, so its announcement must outlive it.
    let mut soroswap = Rebuild::new(vec!["soroswap".into()], LedgerRange::ALL);
    soroswap.bucket = Some(ingest_of(story::whole()).bucket);
    clean(rebuild(&pipeline, &soroswap).await.unwrap());
    let kept = "SELECT min(ledger), count(*), (SELECT min(ledger) FROM announcements) FROM trades";
    assert_eq!(stores.served_sql(kept).await, json!([[125, 7, 120]]));
    for table in ["transactions", "transaction_hashes", "operations", "contract_events"] {
        let oldest = stores.lake_sql(&format!("SELECT min(ledger) FROM {table}")).await;
        assert_eq!(oldest, json!([[124]]), "{table}");
    }
    for table in ["ledgers", "index_hashes", "index_mentions"] {
        let oldest = stores.lake_sql(&format!("SELECT min(ledger) FROM {table}")).await;
        assert_eq!(oldest, json!([[120]]), "{table}");
    }

    let earlier = Some(Timestamp::from_seconds(story::MIDNIGHT - 1));
    assert_eq!(
        pipeline.pruner().floors(Retention { lake: earlier, served: earlier }).await.unwrap(),
        Floors { lake: Some(LedgerSeq(120)), served: Some(LedgerSeq(120)) }
    );
}
