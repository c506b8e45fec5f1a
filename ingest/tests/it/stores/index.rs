//! The index: lookups, what the lake keeps, and an earlier release's ledgers.

use std::sync::Arc;

use futures::TryStreamExt;
use ledgerproof_core::{Address, LedgerRange, LedgerSeq, Network, RangeSet, lake::Roles};
use ledgerproof_fixtures::{Chain, id};
use ledgerproof_ingest::{
    Floors, Ingest, Pipeline, ProveError, Rebuild, Retention,
    bucket::Bucket,
    lake::{Floor, IndexTable, Lake, LakeKeep, MentionQuery, Order},
    prove,
    reader::{CheckedAgainst, Ledgers},
};
use serde_json::json;

use crate::support::{
    deployment::{Deployment, clean, extracted, ingest_from, ingest_of, rebuild, windows_of},
    layer::{Connections, Cut, Pause},
    memory::{self, MemoryBucket, objects},
    story::{self, range},
};

fn keeping(keep: LakeKeep, ledgers: LedgerRange) -> Ingest {
    Ingest { lake_keep: Some(keep), ..ingest_of(ledgers) }
}

/// Follows the pages to their end.
async fn mentioning(lake: &Lake, mut query: MentionQuery) -> (Vec<u32>, RangeSet) {
    let mut ledgers = Vec::new();
    let mut unindexed = RangeSet::new();
    loop {
        let page = lake.mentions(query).await.unwrap();
        assert!(page.ledgers.len() <= query.limit as usize);
        ledgers.extend(page.ledgers.iter().map(|ledger| ledger.0));
        unindexed.extend(page.unindexed.ranges());
        let Some(rest) = page.rest else { return (ledgers, unindexed) };
        query.range = rest;
    }
}

fn about(address: impl Into<Address>, roles: Roles) -> MentionQuery {
    let range = story::whole();
    MentionQuery { address: address.into(), roles, range, order: Order::Ascending, limit: 100 }
}

fn bob() -> MentionQuery {
    about(&id::account("bob"), Roles::ANY)
}

/// He fills offers, and is paid.
const BOBS_LEDGERS: [u32; 5] = [120, 124, 127, 129, 131];

/// Whole ledgers, and those with only their index.
async fn kept(pipeline: &Pipeline) -> (RangeSet, RangeSet) {
    let coverage = pipeline.lake().unwrap().coverage(&LedgerRange::ALL.into()).await.unwrap();
    (coverage.held, coverage.index_only)
}

async fn forget_the_index(stores: &Deployment) {
    for table in ["index_hashes", "index_mentions", "index_ranges"] {
        stores.lake_sql(&format!("TRUNCATE TABLE {table}")).await;
    }
}

#[tokio::test]
async fn lookups_give_every_page_in_either_order_and_name_what_is_not_indexed() {
    let stores = Deployment::lake_alone();
    for pipeline in [stores.pipeline(), memory::connect(true).pipeline(windows_of(4))] {
        let ledgers = RangeSet::from(vec![range(120, 125), range(128, 131)]);
        clean(pipeline.ingest(&ingest_of(ledgers)).await.unwrap());
        let lake = pipeline.lake().unwrap();
        let unindexed = RangeSet::from(vec![range(100, 119), range(126, 127)]);
        for limit in [1, 2, 4, 5] {
            let query = MentionQuery { range: range(100, 131), limit, ..bob() };
            assert_eq!(
                mentioning(lake, query).await,
                (vec![120, 124, 129, 131], unindexed.clone())
            );
            let query = MentionQuery { order: Order::Descending, ..query };
            assert_eq!(
                mentioning(lake, query).await,
                (vec![131, 129, 124, 120], unindexed.clone())
            );
        }

        // The pair is announced in 120, and only called in 130, where the call fails.
        let pair = id::contract("early");
        assert_eq!(mentioning(lake, about(pair, Roles::EMITTER)).await.0, [121, 131]);
        assert_eq!(mentioning(lake, about(pair, Roles::ACCOUNT)).await.0, [120, 121, 130, 131]);
        assert_eq!(mentioning(lake, about(pair, Roles::STORAGE)).await.0, [0_u32; 0]);
    }
}

#[tokio::test]
async fn the_setting_is_remembered_deletes_no_body_and_is_undone_by_ingesting_again() {
    let stores = Deployment::new();
    let pipeline = stores.pipeline();
    stores.ingest(range(120, 123)).await;
    clean(pipeline.ingest(&keeping(LakeKeep::Index, range(120, 127))).await.unwrap());
    stores.ingest(story::whole()).await;
    assert_eq!(kept(&pipeline).await, (range(120, 123).into(), range(124, 131).into()));
    for table in ["transactions", "transaction_hashes", "operations", "ledger_entry_changes"] {
        let sql = format!("SELECT count() > 0, countIf(ledger > 123) FROM {table}");
        assert_eq!(stores.lake_sql(&sql).await, json!([[1, 0]]), "{table}");
    }
    assert_eq!(stores.ingest(story::whole()).await.ingested, RangeSet::new());
    let thin = pipeline.digest(LedgerRange::ALL).await.unwrap();

    let filled = clean(pipeline.ingest(&keeping(LakeKeep::All, story::whole())).await.unwrap());
    assert_eq!(filled.ingested, range(124, 131).into());
    stores.assert_holds_the_story().await;
    assert_eq!(pipeline.digest(LedgerRange::ALL).await.unwrap().index, thin.index);
}

#[tokio::test]
async fn ledgers_that_lie_apart_are_read_from_the_lake_or_the_bucket_as_they_are_kept() {
    let stores = Deployment::lake_alone();
    let pipeline = stores.pipeline();
    stores.ingest(range(120, 125)).await;
    clean(pipeline.ingest(&keeping(LakeKeep::Index, story::whole())).await.unwrap());
    let wanted: RangeSet = BOBS_LEDGERS.into_iter().map(LedgerSeq).collect();
    let read = async |bucket: Option<Arc<dyn Bucket>>| {
        let reader = pipeline.reader_with(bucket.as_ref(), &Network::generated());
        let windows: Vec<Ledgers> =
            reader.stream(&wanted).await.unwrap().try_collect().await.unwrap();
        let checked: Vec<_> = windows.iter().flat_map(|it| it.checked.clone()).collect();
        let problems = windows.iter().flat_map(|it| &it.unavailable).map(ToString::to_string);
        (checked, problems.collect::<Vec<_>>())
    };

    let (checked, problems) = read(None).await;
    let lacking =
        |ledger| format!("ledger {ledger}: the lake keeps only the index; no bucket was given");
    assert_eq!((checked.len(), problems), (2, [127, 129, 131].map(lacking).to_vec()));

    let (checked, problems) =
        read(Some(Arc::new(MemoryBucket::holding(objects(&story::LEDGERS, 3))))).await;
    let mut expected = extracted(&story::LEDGERS);
    expected.retain(|ledger| wanted.contains(ledger.sequence()));
    assert!(problems.is_empty() && checked.iter().map(|it| &it.rows).eq(&expected), "{problems:?}");
    assert!(checked.iter().all(|it| it.checked_against == CheckedAgainst::StoredDigest));
}

#[tokio::test]
async fn an_earlier_releases_ledgers_are_indexed_from_their_own_rows_and_a_rerun_resumes() {
    let stores = Deployment::lake_alone();
    let pipeline = stores.pipeline();
    let lake = pipeline.lake().unwrap();
    // With a gap, they are read as two windows.
    let ledgers = RangeSet::from(vec![range(120, 124), range(126, 131)]);
    clean(pipeline.ingest(&ingest_of(ledgers)).await.unwrap());
    let before = pipeline.digest(LedgerRange::ALL).await.unwrap();
    forget_the_index(&stores).await;
    assert_eq!(mentioning(lake, bob()).await, (vec![], story::whole().into()));
    let tx_hash = extracted(&story::LEDGERS)[7].transactions[0].tx_hash;
    let found = pipeline.reader().ledger_with_transaction(tx_hash).await.unwrap();
    assert_eq!(found.unwrap().unwrap().rows.sequence(), LedgerSeq(127));

    let all = LedgerRange::ALL.into();
    stores.through(Cut::after(1, "note_index_ranges")).index_stored(&all).await.unwrap_err();
    assert_eq!(mentioning(lake, bob()).await, (vec![120, 124], range(125, 131).into()));
    clean(pipeline.index_stored(&all).await.unwrap());
    assert_eq!(pipeline.progress().snapshot().planned - 11, 6);
    assert_eq!(mentioning(lake, bob()).await, (BOBS_LEDGERS.into(), range(125, 125).into()));
    assert_eq!(pipeline.digest(LedgerRange::ALL).await.unwrap(), before);

    forget_the_index(&stores).await;
    stores.lake_sql("ALTER TABLE operations UPDATE body_xdr = '' WHERE ledger = 129").await;
    assert_eq!(pipeline.index_stored(&all).await.unwrap().damaged, range(129, 129).into());
    let unindexed = vec![range(125, 125), range(129, 129)].into();
    assert_eq!(mentioning(lake, bob()).await, (vec![120, 124, 127, 131], unindexed));
}

#[tokio::test]
async fn retention_indexes_what_it_is_about_to_prune_and_a_restore_fills_only_its_own_range() {
    let stores = Deployment::new();
    let pipeline = stores.pipeline();
    stores.ingest(story::whole()).await;
    forget_the_index(&stores).await;
    pipeline.pruner().prune(Floors { lake: Some(LedgerSeq(126)), served: None }).await.unwrap();
    assert_eq!(kept(&pipeline).await, (range(126, 131).into(), range(120, 125).into()));
    let found = mentioning(pipeline.lake().unwrap(), bob()).await;
    assert_eq!(found, (vec![120, 124], range(126, 131).into()));

    let part = ingest_of(range(121, 122));
    pipeline.lower_floors(&part, Retention::default()).await.unwrap();
    clean(pipeline.ingest(&part).await.unwrap());
    let index_only = vec![range(120, 120), range(123, 125)].into();
    assert_eq!(kept(&pipeline).await, (vec![range(121, 122), range(126, 131)].into(), index_only));
}

#[tokio::test]
async fn what_an_earlier_release_pruned_is_not_read_again_until_it_is_restored() {
    let pipeline = memory::connect(true).pipeline(windows_of(4));
    let lake = pipeline.lake().unwrap();
    let whole = keeping(LakeKeep::Index, story::whole());
    clean(pipeline.ingest(&whole).await.unwrap());
    lake.store().note_floor(Floor::Index, LedgerSeq(124)).await.unwrap();
    lake.remove(&range(120, 123).into()).await.unwrap();
    assert_eq!(pipeline.ingest(&whole).await.unwrap().ingested, RangeSet::new());
    assert_eq!(mentioning(lake, bob()).await.1, range(120, 123).into());

    pipeline.lower_floors(&whole, Retention::default()).await.unwrap();
    assert_eq!(pipeline.ingest(&whole).await.unwrap().ingested, range(120, 123).into());
    assert_eq!(mentioning(lake, bob()).await, (BOBS_LEDGERS.into(), RangeSet::new()));
}

#[tokio::test]
async fn reindexing_adds_and_deletes_only_what_differs() {
    let stores = Deployment::lake_alone();
    let pipeline = stores.pipeline();
    stores.ingest(story::whole()).await;
    let store = pipeline.lake().unwrap().store();
    let all = story::whole().into();
    let entries = async || {
        let [hashes, mentions] = IndexTable::ALL.map(|table| store.index_entries(table, &all));
        (hashes.await.unwrap(), mentions.await.unwrap())
    };
    let before = entries().await;
    for damage in [
        "ALTER TABLE index_hashes DELETE WHERE ledger = 121",
        "INSERT INTO index_hashes SELECT 18446744073709551615, 122",
        "INSERT INTO index_mentions SELECT address_prefix, ledger, 3 FROM index_mentions",
    ] {
        stores.lake_sql(damage).await;
    }
    assert_eq!(pipeline.reindex(&pipeline.reader(), &all).await.unwrap(), all);
    assert_eq!(entries().await, before);
}

#[tokio::test]
async fn the_record_of_what_is_indexed_stays_short_whatever_the_order_of_windows() {
    let mut chain = Chain::new(&Network::generated(), LedgerSeq(1_000));
    let ledgers: Vec<_> = (0..200).map(|_| chain.close([])).collect();
    let pipeline = memory::connect(true).pipeline(windows_of(4));
    let ingest = ingest_from(&ledgers, RangeSet::new());
    for ledger in (1_000..1_200).map(|ledger| ledger ^ 1) {
        let one = Ingest { ledgers: range(ledger, ledger).into(), ..ingest.clone() };
        clean(pipeline.ingest(&one).await.unwrap());
    }
    let lake = pipeline.lake().unwrap();
    assert_eq!(lake.indexed(LedgerRange::ALL).await.unwrap(), range(1_000, 1_199).into());
    assert!(lake.store().index_ranges().await.unwrap().len() < 70);
}

#[tokio::test]
async fn a_backup_has_the_index_and_no_body_that_was_added_after_it_began() {
    let stores = Deployment::lake_alone();
    let pipeline = stores.pipeline();
    stores.ingest(range(120, 123)).await;
    clean(pipeline.ingest(&keeping(LakeKeep::Index, story::whole())).await.unwrap());
    let before = pipeline.digest(range(120, 129)).await.unwrap();
    let tables = stores.clickhouse().backup_queries(LedgerSeq(129)).await.unwrap();
    clean(pipeline.ingest(&keeping(LakeKeep::All, story::whole())).await.unwrap());

    let copy = Deployment::lake_alone();
    for (table, queries) in tables {
        let mut rows = Vec::new();
        for query in queries {
            stores
                .clickhouse()
                .connection()
                .await
                .unwrap()
                .download(&query, &mut rows)
                .await
                .unwrap();
        }
        copy.clickhouse().connection().await.unwrap().upload(table, &rows[..]).await.unwrap();
    }
    let copy = copy.pipeline();
    assert_eq!(kept(&copy).await, (range(120, 123).into(), range(124, 129).into()));
    let after = copy.digest(LedgerRange::ALL).await.unwrap();
    assert_eq!((after.lake, after.index), (before.lake, before.index));
}

#[tokio::test]
async fn a_new_served_tier_is_rebuilt_over_index_only_ledgers_or_told_that_it_lacks_them() {
    let stores = memory::connect(true);
    let first = stores.clone().pipeline(windows_of(4));
    clean(first.ingest(&ingest_of(range(120, 123))).await.unwrap());
    clean(first.ingest(&keeping(LakeKeep::Index, story::whole())).await.unwrap());
    let served = memory::connect(false).served;
    let pipeline = Connections { lake: stores.lake, served }.pipeline(windows_of(4));

    let mut all = Rebuild::new(Vec::new(), LedgerRange::ALL);
    all.settings = story::only(&story::SOURCES);
    let index_only = RangeSet::from(range(124, 131));
    assert_eq!(pipeline.plan_rebuild(&all).await.unwrap().sources[0].out_of_reach, index_only);
    assert_eq!(rebuild(&pipeline, &all).await.unwrap().left_stale, index_only);

    all.bucket = Some(ingest_of(story::whole()).bucket);
    clean(rebuild(&pipeline, &all).await.unwrap());
    let expected = first.digest(LedgerRange::ALL).await.unwrap();
    assert_eq!(pipeline.digest(LedgerRange::ALL).await.unwrap(), expected);
}

#[tokio::test]
async fn a_hash_is_found_while_its_ledger_is_indexed_and_a_miss_names_only_what_was_searched() {
    let stores = Deployment::lake_alone();
    let pipeline = stores.pipeline();
    stores.ingest(story::whole()).await;
    forget_the_index(&stores).await;
    stores.lake_sql("ALTER TABLE operations UPDATE body_xdr = '' WHERE ledger = 124").await;
    let ledgers = extracted(&story::LEDGERS);

    let pause = Pause::before("index_ranges");
    let reader = stores.through(pause.clone()).reader();
    let all = RangeSet::from(LedgerRange::ALL);
    let lookup = reader.ledger_with_transaction(ledgers[7].transactions[0].tx_hash);
    let (found, indexing) = tokio::join!(lookup, pause.during(pipeline.index_stored(&all)));
    assert_eq!(indexing.unwrap().damaged, range(124, 124).into());
    assert_eq!(found.unwrap().unwrap().unwrap().rows.sequence(), LedgerSeq(127));

    // The damaged ledger then has neither a body nor entries.
    pipeline.pruner().prune(Floors { lake: Some(LedgerSeq(126)), served: None }).await.unwrap();
    let proof = prove(&pipeline, None, ledgers[4].transactions[0].tx_hash, None).await;
    let Err(ProveError::NotFound(_, searched)) = proof else { panic!("it was found") };
    assert_eq!(searched, RangeSet::from(vec![range(120, 123), range(125, 131)]));
}
