//! The lake's protocol, against what ClickHouse really does.

use ledgerproof_core::{LedgerRange, LedgerSeq, Network, RangeSet};
use ledgerproof_fixtures::{Chain, Format};
use ledgerproof_ingest::{Error, Rebuild, lake::Target};
use ledgerproof_services::Store;
use serde_json::json;

use crate::support::{
    deployment::{Deployment, clean, extracted, ingest_from, ingest_of, rebuild, windows_of},
    layer::{Connections, Cut, Pause},
    memory,
    story::{self, range},
};

#[tokio::test]
async fn every_table_syncs_its_inserts_and_merges() {
    let stores = Deployment::lake_alone();
    let synced = ["fsync_after_insert", "fsync_part_directory", "min_rows_to_fsync_after_merge"];
    let synced = synced.map(|setting| format!("engine_full LIKE '%{setting} = 1%'")).join(" AND ");
    let sql = format!(
        "SELECT count() >= 8, countIf(NOT ({synced})) FROM system.tables WHERE database = \
         currentDatabase() AND engine LIKE '%MergeTree' AND name != 'schema_migrations'"
    );
    assert_eq!(stores.lake_sql(&sql).await, json!([[1, 0]]));
}

#[tokio::test]
async fn crashed_write_of_another_export_leaves_no_mixture() {
    let stores = Deployment::lake_alone();
    let whole = ingest_of(story::whole());
    stores.through(Cut::after(0, "ledgers")).ingest(&whole).await.unwrap_err();
    let other_export = story::exported_as(Format { classic_events: false, ..Format::default() });
    let other = ingest_from(&other_export, story::whole());
    // The crashed run may have reached its served tier, which would refuse a poorer export.
    let restarted = Connections { served: memory::connect(false).served, ..stores.connect() };
    clean(restarted.pipeline(windows_of(4)).ingest(&other).await.unwrap());

    let contents = stores.pipeline().lake().unwrap().read_unchecked(story::whole()).await.unwrap();
    assert!(contents.ledgers.iter().eq(extracted(&other_export).iter().map(|it| &**it)));
    assert!(contents.leftovers.iter().any(|rows| rows.ledger == LedgerSeq(120)));
}

#[tokio::test]
async fn repair_lands_on_tables_that_deduplicate_inserts() {
    let stores = Deployment::lake_alone();
    for table in Target::bodies().map(Target::name).chain(["ledgers"]) {
        let window = "MODIFY SETTING non_replicated_deduplication_window = 100";
        stores.lake_sql(&format!("ALTER TABLE {table} {window}")).await;
    }
    let pipeline = stores.pipeline();
    let ledgers = extracted(&story::LEDGERS);
    let lake = pipeline.lake().unwrap();
    for _ in 0..2 {
        lake.replace(&ledgers).await.unwrap();
        let read_back = lake.read_unchecked(story::whole()).await.unwrap().ledgers;
        assert!(read_back.iter().eq(ledgers.iter().map(|it| &**it)));
    }
    let tx_hash = ledgers[7].transactions[0].tx_hash;
    let found = pipeline.reader().ledger_with_transaction(tx_hash).await.unwrap();
    assert_eq!(found.unwrap().unwrap().rows, ledgers[7]);
}

#[tokio::test]
async fn read_during_a_repair_never_gives_too_few_rows() {
    let stores = Deployment::lake_alone();
    let ledgers = extracted(&story::LEDGERS);
    stores.ingest(story::whole()).await;
    let pause = Pause::before("read events");
    let reader = stores.through(pause.clone()).reader();
    let repairer = stores.pipeline();
    let mended = range(121, 121).into();
    let remove = pause.during(repairer.lake().unwrap().remove(&mended));
    let read = tokio::join!(reader.read(range(120, 122)), remove).0.unwrap();
    assert!(read.checked.iter().map(|it| &it.rows).eq([&ledgers[0], &ledgers[2]]));
    assert_eq!(read.unavailable[0].to_string(), "ledger 121: not in the lake");
}

#[tokio::test]
async fn ledger_that_lost_rows_is_reported_and_replaces_no_served_row() {
    let stores = Deployment::lake_alone();
    stores.ingest(story::whole()).await;
    let served = async || stores.pipeline().digest(LedgerRange::ALL).await.unwrap().served;
    let before = served().await;
    stores.lake_sql("ALTER TABLE contract_events DELETE WHERE ledger = 121").await;
    let soroswap = Rebuild::new(vec!["soroswap".into()], LedgerRange::ALL);
    let report = rebuild(&stores.pipeline(), &soroswap).await.unwrap();
    assert_eq!(report.damaged, range(121, 121).into());
    assert!(report.problems[0].contains("contract_events"), "{report:?}");
    assert_eq!(served().await, before);
}

#[tokio::test]
async fn two_workers_that_each_saw_no_neighbour_find_that_their_ledgers_do_not_link() {
    let stores = Deployment::lake_alone();
    let pause = Pause::before("ledgers");
    let fork = [Chain::new(&Network::generated(), LedgerSeq(124)).close([])];
    let ours = ingest_of(range(120, 123));
    let theirs = ingest_from(&fork, range(124, 124));
    let mut elsewhere = stores.connect();
    elsewhere.served = memory::connect(false).served;
    let first = stores.through(pause.clone());
    let second = elsewhere.pipeline(windows_of(4));
    let (first, second) = tokio::join!(first.ingest(&ours), pause.during(second.ingest(&theirs)));
    clean(second.unwrap());
    assert!(matches!(first, Err(Error::Contradiction { store: Store::Lake, .. })), "{first:?}");
    let coverage = stores.pipeline().lake().unwrap().coverage(&story::whole().into()).await;
    assert_eq!(coverage.unwrap().disputed(), range(123, 124).into());
}

#[tokio::test]
async fn doubled_ledger_does_not_hide_a_missing_one() {
    let stores = Deployment::lake_alone();
    stores.lake_sql("SYSTEM STOP MERGES ledgers").await;
    let around = RangeSet::from(vec![range(120, 121), range(123, 123)]);
    clean(stores.pipeline().ingest(&ingest_of(around.clone())).await.unwrap());
    stores.lake_sql("INSERT INTO ledgers SELECT * FROM ledgers WHERE ledger = 121").await;
    assert_eq!(stores.lake_sql("SELECT count() FROM ledgers").await, json!([[4]]));
    let coverage = stores.pipeline().lake().unwrap().coverage(&range(120, 123).into()).await;
    assert_eq!(coverage.unwrap().held, around);
    assert_eq!(stores.ingest(range(120, 123)).await.ingested, range(122, 122).into());
}

#[tokio::test]
async fn failed_mutation_does_not_block_later_deletes() {
    let stores = Deployment::lake_alone();
    stores.ingest(range(120, 123)).await;
    let failing = "ALTER TABLE operations UPDATE successful = throwIf(ledger > 0) WHERE 1";
    stores.clickhouse().run(failing, &mut Vec::new()).await.unwrap_err();
    stores.pipeline().lake().unwrap().remove(&range(120, 121).into()).await.unwrap();
    assert_eq!(stores.lake_sql("SELECT min(ledger) FROM operations").await, json!([[122]]));
}

#[tokio::test]
async fn forgetting_ledgers_keeps_what_a_writer_asks_for_meanwhile() {
    let stores = Deployment::lake_alone();
    let pause = Pause::before("delete_requests");
    stores.ingest(range(120, 123)).await;
    let pipeline = stores.pipeline();
    let forgetter = stores.through(pause.clone());
    let lake = pipeline.lake().unwrap();
    lake.request(&range(120, 125).into()).await.unwrap();
    let awaited = pipeline.requests().outstanding(LedgerRange::ALL).await.unwrap();
    assert_eq!(awaited, range(124, 125).into());

    let follower = pause.during(stores.ingest(range(126, 126)));
    tokio::join!(forgetter.requests().forget(&awaited), follower).0.unwrap();
    assert!(lake.facts().await.unwrap().requested.contains(LedgerSeq(126)));

    // This one arrives under the old request, between the look and the forgetting.
    stores.ingest(range(124, 124)).await;
    pipeline.requests().forget(&awaited).await.unwrap();
    let requested = lake.facts().await.unwrap().requested;
    assert_eq!(requested, vec![range(120, 124), range(126, 126)].into());
}
