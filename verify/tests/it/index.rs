//! The index is checked like any table, with or without the ledgers' bodies.

use std::sync::Arc;

use ledgerproof_core::{
    LedgerSeq, Limits, Network, RangeSet,
    lake::{Mention, Roles},
    movements,
};
use ledgerproof_ingest::{
    Ingest, Pipeline, PostgresServed,
    lake::{Lake, LakeKeep},
};
use ledgerproof_report::{Fault, Storage};
use ledgerproof_verify::{VerifyOptions, VerifyReport, stored_verdict, verify};

use crate::support::{
    FIRST, Folder, World, assert_ok, block_on, gate, gate_named, generated, lake_rows,
    layer::{Connections, Cut},
    range, small_chain,
};

const LEDGERS: u32 = 8;

const DAMAGE: [(&str, &str, Fault); 6] = [
    ("index_hashes", "ALTER TABLE index_hashes DELETE WHERE ledger = #", Fault::Missing),
    ("index_hashes", "INSERT INTO index_hashes SELECT 7, #", Fault::Phantom),
    (
        "index_mentions",
        "ALTER TABLE index_mentions DELETE WHERE ledger = # AND role = 2",
        Fault::Missing,
    ),
    ("index_mentions", "INSERT INTO index_mentions SELECT 7, #, 1", Fault::Phantom),
    (
        "index_mentions",
        "INSERT INTO index_mentions SELECT address_prefix, ledger, 4 FROM index_mentions \
         WHERE ledger = # AND role = 2; ALTER TABLE index_mentions DELETE WHERE ledger = # AND role = 2",
        Fault::Different,
    ),
    (
        "ledgers",
        "ALTER TABLE ledgers UPDATE protocol_version = 3 WHERE ledger = #",
        Fault::Different,
    ),
];

async fn keeping(keep: LakeKeep) -> World {
    let folder = Folder::of(&small_chain(LEDGERS as usize)).await;
    let ledgers = range(FIRST, FIRST + LEDGERS - 1).into();
    let ingest = Ingest::new(folder.bucket.clone(), Network::generated(), ledgers);
    let world = World::empty(folder, Network::generated(), true);
    let report = world.pipeline().ingest(&Ingest { lake_keep: Some(keep), ..ingest }).await;
    assert!(report.unwrap().is_clean());
    world
}

/// Damages one ledger in each way, and returns what must be found.
async fn damage(world: &World, ways: &[(&str, &str, Fault)]) -> Vec<(u32, String, Fault)> {
    let mut planted = Vec::new();
    for (&(table, statements, fault), ledger) in ways.iter().zip(FIRST + 1..) {
        for sql in statements.split("; ") {
            world.lake_sql(&sql.replace('#', &ledger.to_string())).await;
        }
        planted.push((ledger, table.to_owned(), fault));
    }
    planted
}

fn found(report: &VerifyReport) -> Vec<(u32, String, Fault)> {
    report.findings().map(|(_, it)| (it.ledger.unwrap().0, it.table.clone(), it.fault)).collect()
}

#[test]
fn a_whole_lakes_wrong_entries_are_found_and_mended_with_no_bucket() {
    block_on(async {
        let world = keeping(LakeKeep::All).await;
        let digest = world.digest().await;
        let planted = damage(&world, &DAMAGE[..5]).await;
        assert_ne!(world.digest().await.index, digest.index);
        assert_eq!(found(&world.verify_alone(&VerifyOptions::default()).await), planted);

        let repair = world.repair_from(None, true).await;
        assert!(repair.ok() && repair.plan.refill.is_empty(), "{repair}");
        assert_eq!(world.digest().await, digest);

        // As after a write that landed, reported failure and was sent again.
        for table in ["index_hashes", "index_mentions"] {
            world.lake_sql(&format!("SYSTEM STOP MERGES {table}")).await;
            world.lake_sql(&format!("INSERT INTO {table} SELECT * FROM {table}")).await;
        }
        assert_ok(&world.verify_alone(&VerifyOptions::default()).await);
    });
}

#[test]
fn an_index_only_lake_is_held_to_the_bucket_and_mended_without_gaining_bodies() {
    block_on(async {
        let world = keeping(LakeKeep::Index).await;
        let digest = world.digest().await;
        let report = world.verify(&VerifyOptions::default()).await;
        assert!(report.ok() && report.unchecked.is_empty(), "{report}");
        assert_eq!(report.audit.as_ref().unwrap().digests.index, digest.index);
        assert!(gate(&report, "chain").tables.contains("lake.index_mentions"));
        let lake = report.verdict.unwrap().lake.unwrap();
        assert_eq!(lake.complete_through, Some(LedgerSeq(FIRST + LEDGERS - 1)));

        let planted = damage(&world, &DAMAGE).await;
        assert_eq!(found(&world.verify(&VerifyOptions::default()).await), planted);
        world.lake_sql(&format!("ALTER TABLE ledgers DELETE WHERE ledger = {FIRST}")).await;
        let repair = world.repair_from(Some(&world.folder), true).await;
        assert!(repair.ok(), "{repair}");
        assert_eq!(world.digest().await, digest);
    });
}

#[test]
fn with_no_bucket_an_index_only_lake_has_its_headers_checked_and_nothing_verified() {
    block_on(async {
        let world = keeping(LakeKeep::Index).await;
        let all = RangeSet::from(range(FIRST, FIRST + LEDGERS - 1));
        let report = world.verify_alone(&VerifyOptions::default()).await;
        assert!(!report.ok() && found(&report).is_empty(), "{report}");
        let unchecked: Vec<_> = report.unchecked.iter().map(|it| (it.store, &it.ledgers)).collect();
        assert_eq!(unchecked, [(Storage::Lake, &all), (Storage::Served, &all)]);
        assert!(report.unchecked.iter().all(|it| it.why.contains("only their index")));
        assert!(report.verdict.unwrap().standings().all(|it| it.verified.is_empty()));
        assert!(!world.repair_from(None, true).await.ok());

        let planted = damage(&world, &DAMAGE[5..]).await;
        assert_eq!(found(&world.verify_alone(&VerifyOptions::default()).await), planted);
    });
}

#[test]
fn ledgers_that_are_wrongly_recorded_as_indexed_are_missing_until_they_are_forgotten() {
    block_on(async {
        let world = keeping(LakeKeep::All).await;
        world.lake_sql("INSERT INTO index_ranges SELECT 'index', 10, 19").await;
        let report = world.verify_alone(&VerifyOptions::default()).await;
        assert_eq!(found(&report), [(10, "ledgers".to_owned(), Fault::Missing)]);

        let requests = world.pipeline().requests();
        requests.forget(&requests.outstanding(range(0, FIRST)).await.unwrap()).await.unwrap();
        assert_ok(&world.verify_alone(&VerifyOptions::default()).await);
    });
}

#[test]
fn a_ledger_mentions_both_sides_of_every_movement() {
    let mut checked = 0;
    for rows in generated(40).iter().map(lake_rows) {
        let mentions = rows.mentions();
        for movement in
            movements::of_ledger(&rows, &Network::generated(), &Limits::default()).movements
        {
            for party in [movement.from, movement.to, movement.issuer()].into_iter().flatten() {
                assert!(mentions.contains(&Mention::new(party, Roles::ACCOUNT)), "{movement:?}");
                checked += 1;
            }
        }
    }
    assert!(checked > 100, "{checked}");
}

#[test]
fn a_run_of_many_windows_passes_over_each_table_of_the_index_once() {
    block_on(async {
        let world = World::empty(Folder::of(&small_chain(7)).await, Network::generated(), true);
        for ledger in (FIRST..FIRST + 7).step_by(2) {
            world.ingest(range(ledger, ledger)).await;
        }
        let stores = Connections {
            lake: Some(Arc::new(world.stores.clickhouse().unwrap().clone())),
            served: Arc::new(PostgresServed::new(world.stores.postgres().clone())),
        };
        let lake = stores.through(Cut::after(2, "index_sums")).lake.map(Lake::new);
        let pipeline = Pipeline::new(
            lake,
            world.pipeline().served().clone(),
            world.pipeline().options().clone(),
        );
        let options =
            VerifyOptions { gates: vec![gate_named("chain")], ..VerifyOptions::default() };
        let report = verify(&pipeline, None, &options, &|_| ()).await.unwrap();
        assert_ok(&report);
        assert!(gate(&report, "chain").tables.contains("lake.index_hashes"));
    });
}

#[test]
fn bodies_that_are_added_after_a_run_are_checked_by_the_next_incremental_one() {
    block_on(async {
        let world = keeping(LakeKeep::Index).await;
        assert_ok(&world.verify(&VerifyOptions::default()).await);
        let later = range(FIRST + 4, FIRST + LEDGERS - 1).into();
        let ingest = Ingest::new(world.folder.bucket.clone(), Network::generated(), later);
        let ingest = Ingest { lake_keep: Some(LakeKeep::All), ..ingest };
        assert!(world.pipeline().ingest(&ingest).await.unwrap().is_clean());
        let verdict = stored_verdict(world.pipeline()).await.unwrap().unwrap();
        assert_eq!(verdict.lake.unwrap().unverified, ingest.ledgers);

        let incremental = VerifyOptions { incremental: true, ..VerifyOptions::default() };
        let report = world.verify(&incremental).await;
        assert!(gate(&report, "chain").tables.contains("lake.transactions"));
        let verdict = stored_verdict(world.pipeline()).await.unwrap().unwrap();
        assert_eq!(verdict.lake.unwrap().complete_through, Some(LedgerSeq(FIRST + LEDGERS - 1)));
    });
}

#[test]
fn ledgers_that_are_indexed_after_a_run_are_unverified_again() {
    block_on(async {
        let world = keeping(LakeKeep::All).await;
        for table in ["index_hashes", "index_mentions", "index_ranges"] {
            world.lake_sql(&format!("TRUNCATE TABLE {table}")).await;
        }
        let report = world.verify_alone(&VerifyOptions::default()).await;
        assert!(report.verdict.unwrap().lake.unwrap().unverified.is_empty());

        let all = RangeSet::from(range(FIRST, FIRST + LEDGERS - 1));
        assert!(world.pipeline().index_stored(&all).await.unwrap().is_clean());
        let verdict = stored_verdict(world.pipeline()).await.unwrap().unwrap();
        assert_eq!(verdict.lake.unwrap().unverified, all);
    });
}
