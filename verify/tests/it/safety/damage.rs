//! One damaged row must not cost others.

use ledgerproof_core::{LedgerRange, LedgerSeq};
use ledgerproof_ingest::{Floors, Hazard};
use ledgerproof_verify::VerifyOptions;

use super::story;
use crate::support::{World, block_on, range, small_chain};

/// The pair that ledger 120 announces trades on both sides of it.
const FLOOR: Option<LedgerSeq> = Some(LedgerSeq(124));
const LOSE_ANNOUNCEMENTS: &str = "DELETE FROM announcements WHERE source = 'soroswap'";
const LOSE_CONTRACTS: &str =
    "DELETE FROM contracts WHERE source = 'soroswap' AND ledger IS NOT NULL";
const GARBLE_ANNOUNCEMENTS: &str = "UPDATE announcements \
    SET tokens = jsonb_build_array(tokens -> 1, tokens -> 0) WHERE source = 'soroswap'";
const REGISTRY_DAMAGE: [&[&str]; 3] =
    [&[LOSE_ANNOUNCEMENTS], &[GARBLE_ANNOUNCEMENTS], &[LOSE_ANNOUNCEMENTS, LOSE_CONTRACTS]];

async fn trades(world: &World) -> Vec<Vec<serde_json::Value>> {
    world.served_sql("SELECT * FROM trades ORDER BY id, source").await
}

#[test]
fn announcements_below_the_floor_are_derived_again_and_no_trade_is_deleted() {
    block_on(async {
        for (has_lake, bucket_is_needed) in [(true, false), (false, true)] {
            let world = World::holding(&story::LEDGERS, has_lake).await;
            let floors = Floors { lake: None, served: FLOOR };
            world.pipeline().pruner().prune(floors).await.unwrap();
            let whole = world.digest().await;
            let true_trades = trades(&world).await;
            for statements in REGISTRY_DAMAGE {
                for sql in statements {
                    world.served_sql(sql).await;
                }
                let alone = world.repair_from(None, true).await;
                assert_eq!(trades(&world).await, true_trades, "{alone}");
                if bucket_is_needed {
                    assert!(world.repair_from(Some(&world.folder), true).await.ok());
                }
                assert_eq!(world.digest().await, whole, "{statements:?}\n{alone}");
            }
        }
    });
}

#[test]
fn rows_stay_while_the_ledgers_that_announced_their_contracts_are_out_of_reach() {
    block_on(async {
        let world = World::of(&story::LEDGERS).await;
        world.pipeline().pruner().prune(Floors { lake: FLOOR, served: FLOOR }).await.unwrap();
        let whole = world.digest().await;
        let true_trades = trades(&world).await;
        world.served_sql(LOSE_ANNOUNCEMENTS).await;
        let alone = world.repair_from(None, true).await;
        assert!(!alone.ok() && alone.to_string().contains("Name a bucket"), "{alone}");
        assert_eq!(trades(&world).await, true_trades);
        assert!(world.repair_from(Some(&world.folder), true).await.ok());
        assert_eq!(world.digest().await, whole);
    });
}

#[test]
fn a_rebuild_or_a_repair_of_late_ledgers_does_not_believe_a_damaged_registry() {
    block_on(async {
        let world = World::of(&story::LEDGERS).await;
        let whole = world.digest().await;
        let true_trades = trades(&world).await;
        let late = range(124, 131);
        for statements in REGISTRY_DAMAGE {
            for sql in statements {
                world.served_sql(sql).await;
            }
            let report = world.try_rebuild(None, &["soroswap"], late).await.unwrap();
            assert!(report.withheld.contains_key(&Hazard::DamagedRegistry), "{report:?}");
            assert_eq!(trades(&world).await, true_trades);
            let repair = world
                .try_repair(None, &VerifyOptions { range: late, ..VerifyOptions::default() })
                .await;
            assert_eq!(trades(&world).await, true_trades, "{}", repair.unwrap());
            assert!(world.repair_from(None, true).await.ok());
            assert_eq!(world.digest().await, whole);
        }
    });
}

#[test]
fn rollups_are_not_computed_again_from_rows_that_nothing_has_checked() {
    block_on(async {
        let world = World::holding(&story::LEDGERS, false).await;
        let rollups = async || (world.count("candles").await, world.count("latest_prices").await);
        let whole = world.digest().await;
        let before = rollups().await;
        for table in ["trades", "oracle_updates", "ledgers"] {
            world.served_sql(&format!("DELETE FROM {table}")).await;
            let alone = world.repair_from(None, true).await;
            assert!(!alone.ok() && alone.to_string().contains("Name a bucket"), "{alone}");
            assert_eq!(rollups().await, before);
        }
        assert!(world.repair_from(Some(&world.folder), true).await.ok());
        assert_eq!(world.digest().await, whole);
    });
}

#[test]
fn a_repair_of_one_ledger_checks_the_rest_of_the_day_before_it_computes_a_candle() {
    block_on(async {
        let world = World::of(&story::LEDGERS).await;
        let whole = world.digest().await;
        world.served_sql("DELETE FROM trades WHERE ledger = 131").await;
        let one = VerifyOptions { range: range(125, 125), ..VerifyOptions::default() };
        assert!(world.try_repair(None, &one).await.unwrap().ok());
        assert_eq!(world.digest().await, whole);
    });
}

#[test]
fn a_repair_of_some_ledgers_keeps_the_candles_of_earlier_ones_whose_times_are_lost() {
    block_on(async {
        let world = World::holding(&story::LEDGERS, false).await;
        let candles = async || world.served_sql("SELECT it::text FROM candles it ORDER BY 1").await;
        let before = candles().await;
        world.served_sql("DELETE FROM ledgers").await;
        let later = VerifyOptions { range: range(123, 131), ..VerifyOptions::default() };
        assert!(world.try_repair(Some(&world.folder), &later).await.unwrap().ok());
        assert_eq!(candles().await, before);
    });
}

#[test]
fn rows_whose_coverage_and_log_are_both_lost_are_derived_again_and_not_deleted() {
    block_on(async {
        // More ledgers than a search for strays returns.
        for (ledgers, lost) in [(3, "coverage, changes"), (1_010, "changes")] {
            let world = World::holding(&small_chain(ledgers), false).await;
            world.served_sql(&format!("TRUNCATE {lost}")).await;
            assert!(!world.repair_from(None, true).await.ok());
            for table in ["protocol_events", "ledgers"] {
                assert_eq!(world.count(table).await as usize, ledgers);
            }
        }
    });
}

#[test]
fn rows_whose_log_and_hashes_are_both_lost_are_not_deleted() {
    block_on(async {
        let world = World::holding(&small_chain(4), false).await;
        let whole = world.digest().await;
        world.served_sql("DELETE FROM ledgers WHERE ledger < 1026").await;
        for sql in ["DELETE FROM changes", "DELETE FROM coverage WHERE source = 'comet'"] {
            world.served_sql(sql).await;
            assert!(!world.repair_from(None, true).await.ok());
            assert_eq!(world.count("protocol_events").await, 4);
        }
        assert!(world.repair_from(Some(&world.folder), true).await.ok());
        assert_eq!(world.digest().await, whole);
    });
}

#[test]
fn a_rebuild_does_not_replace_rows_from_a_lake_ledger_that_fails_its_digest() {
    block_on(async {
        let world = World::of(&small_chain(3)).await;
        let before = world.digest().await.served;
        world
            .lake_sql("ALTER TABLE contract_events UPDATE event_xdr = '' WHERE ledger = 1025")
            .await;
        let report = world.try_rebuild(None, &["comet"], LedgerRange::ALL).await.unwrap();
        assert_eq!(report.withheld, [(Hazard::DamagedLake, range(1_025, 1_025).into())].into());
        assert_eq!(report.rederived.to_string(), "1024, 1026");
        assert_eq!(world.digest().await.served, before);
    });
}

#[test]
fn a_damaged_lake_ledger_whose_request_is_lost_is_refilled_and_not_removed() {
    block_on(async {
        let world = World::of(&small_chain(3)).await;
        let whole = world.digest().await;
        world.lake_sql("TRUNCATE TABLE requested_ranges").await;
        world.lake_sql("ALTER TABLE operations DELETE WHERE ledger = 1025").await;
        assert!(world.repair_from(None, true).await.plan.remove.is_empty());
        assert!(world.repair_from(Some(&world.folder), true).await.ok());
        assert_eq!(world.digest().await, whole);
    });
}
