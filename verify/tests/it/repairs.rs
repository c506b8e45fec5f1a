//! What `repair` will and will not do.

use ledgerproof_core::{LedgerRange, LedgerSeq, Network, lake::LakeTable};
use ledgerproof_fixtures::LedgerParts;
use ledgerproof_ingest::{Floors, lake::Target};
use ledgerproof_verify::{VerifyOptions, repair};

use crate::support::{FIRST, Folder, World, assert_ok, block_on, forged, range, small_chain};

#[test]
fn without_write_it_shows_its_plan_and_without_a_bucket_it_mends_only_the_served_tier() {
    block_on(async {
        let world = World::of(&small_chain(4)).await;
        let whole = world.digest().await;
        let in_lake = range(FIRST + 1, FIRST + 1);
        let in_served = range(FIRST + 2, FIRST + 2);
        world
            .lake_sql(&format!(
                "ALTER TABLE operations UPDATE op_type = '' WHERE ledger = {in_lake}"
            ))
            .await;
        world.served_sql(&format!("DELETE FROM protocol_events WHERE ledger = {in_served}")).await;
        let damaged = world.digest().await;

        let shown = world.repair_from(Some(&world.folder), false).await;
        assert_eq!(
            (&shown.plan.refill, &shown.plan.rederive),
            (&in_lake.into(), &in_served.into())
        );
        assert!(!shown.ok() && shown.to_string().contains("--write"), "{shown}");
        assert_eq!(world.digest().await, damaged);

        let half = world.repair_from(None, true).await;
        assert!(!half.ok() && half.plan.needs_bucket == in_lake.into(), "{half}");
        assert_eq!(world.digest().await.served, whole.served);

        assert!(world.repair_from(Some(&world.folder), true).await.ok());
        assert_eq!(world.digest().await, whole);
    });
}

#[test]
fn nothing_is_removed_for_a_replacement_that_is_absent_or_does_not_link() {
    block_on(async {
        let chain = small_chain(4);
        let world = World::of(&chain).await;
        world
            .lake_sql(&format!(
                "ALTER TABLE operations UPDATE op_type = '' WHERE ledger = {}",
                FIRST + 1
            ))
            .await;
        let damaged = world.digest().await;
        let lacking = world.repair_from(Some(&Folder::of(&chain[3..]).await), true).await;
        assert!(!lacking.ok() && lacking.to_string().contains("does not have"), "{lacking}");
        let other = Folder::of(&[forged(&chain[1])]).await;
        let options = VerifyOptions::default();
        let refused = repair(world.pipeline(), Some(other.bucket.clone()), &options, true, &|_| ());
        assert!(refused.await.unwrap_err().to_string().contains("part at ledger 1025"));
        assert_eq!(world.digest().await, damaged);
    });
}

#[test]
fn an_interrupted_repair_is_finished_by_the_next() {
    block_on(async {
        let world = World::of(&small_chain(6)).await;
        let whole = world.digest().await;
        let store = world.lake().store();
        let one = |age| range(FIRST + age, FIRST + age).into();
        // Stopped after each step of replacing a lake ledger, and before settling stale rows.
        store.delete(Target::Rows(LakeTable::Ledgers), &one(1), &[]).await.unwrap();
        for table in [LakeTable::Ledgers, LakeTable::Operations] {
            store.delete(Target::Rows(table), &one(2), &[]).await.unwrap();
        }
        world.lake().remove(&one(4)).await.unwrap();
        world.served_sql("UPDATE coverage SET stale = true WHERE source = 'comet'").await;
        world.served_sql("DELETE FROM protocol_events").await;

        let repair = world.repair_from(Some(&world.folder), true).await;
        assert!(repair.ok(), "{repair}");
        assert_eq!(world.digest().await, whole);
        assert_ok(&world.verify(&VerifyOptions::default()).await);
    });
}

#[test]
fn lost_records_of_requests_and_writes_are_restored_without_losing_rows() {
    block_on(async {
        let world = World::of(&small_chain(3)).await;
        let whole = world.digest().await;
        world.lake_sql("TRUNCATE TABLE requested_ranges").await;
        world.served_sql("DELETE FROM changes").await;
        let options = VerifyOptions::default();
        let repair = repair(world.pipeline(), None, &options, true, &|_| ()).await.unwrap();
        assert!(!repair.before.ok() && repair.ok(), "{repair}");
        assert_eq!(world.digest().await, whole);
    });
}

#[test]
fn stale_ledgers_that_it_cannot_derive_fail_it_if_they_are_in_its_range() {
    block_on(async {
        let world = World::empty(Folder::of(&small_chain(3)).await, Network::generated(), false);
        world.ingest(LedgerRange::ALL).await;
        world.served_sql("UPDATE coverage SET stale = true WHERE source = 'comet'").await;
        let shown = world.repair_from(None, false).await.to_string();
        assert!(shown.contains("Name a bucket to mend 1024-1026."), "{shown}");
        let whole = world.repair_from(None, true).await;
        let text = "Found nothing wrong in what could be checked.\nNot done: ledgers 1024-1026";
        assert!(!whole.ok() && whole.to_string().starts_with(text), "{whole}");

        let mut chain = small_chain(3);
        chain[1].header_mut().header.fee_pool += 1;
        let refused = world.repair_from(Some(&Folder::of(&chain).await), true).await;
        let text = "ledgers 1025 are not derived again: the bucket's copy fails a check";
        assert!(!refused.ok() && refused.to_string().contains(text), "{refused}");

        let elsewhere =
            VerifyOptions { range: range(FIRST + 3, FIRST + 9), ..VerifyOptions::default() };
        assert!(repair(world.pipeline(), None, &elsewhere, true, &|_| ()).await.unwrap().ok());
        assert!(world.repair_from(Some(&world.folder), true).await.ok());
    });
}

async fn assert_plans_and_then_settles(world: &World, folder: Option<&Folder>) {
    for (write, heading) in [(false, "Plan"), (true, "Done")] {
        let text = world.repair_from(folder, write).await.to_string();
        let step = format!("{heading}:\n  derive what is stale or underived: 1024-1026\n");
        assert!(text.contains(&step), "{text}");
    }
}

#[test]
fn stale_ledgers_are_in_its_plan_and_in_what_it_has_done() {
    block_on(async {
        let world = World::of(&small_chain(3)).await;
        world.served_sql("UPDATE coverage SET stale = true WHERE source = 'comet'").await;
        assert_plans_and_then_settles(&world, None).await;
        let text = world.repair_from(None, false).await.to_string();
        assert!(text.starts_with("Nothing to repair"), "{text}");
    });
}

#[test]
fn stale_ledgers_below_the_floors_are_in_its_plan_too() {
    block_on(async {
        let world = World::of(&small_chain(3)).await;
        let floor = Some(LedgerSeq(FIRST + 2));
        world.pipeline().pruner().prune(Floors { lake: floor, served: floor }).await.unwrap();
        world.served_sql("UPDATE coverage SET stale = true WHERE source = 'comet'").await;
        let text = world.repair_from(None, false).await.to_string();
        assert!(text.contains("Name a bucket to mend 1024-1025."), "{text}");
        assert_plans_and_then_settles(&world, Some(&world.folder)).await;
    });
}

#[test]
fn a_source_that_is_new_in_this_release_is_in_its_plan() {
    block_on(async {
        let world = World::of(&small_chain(3)).await;
        for table in ["coverage", "contracts", "sources"] {
            world.served_sql(&format!("DELETE FROM {table} WHERE source = 'phoenix'")).await;
        }
        world.served_sql("UPDATE changes SET sources = array_remove(sources, 'phoenix')").await;
        assert_plans_and_then_settles(&world, None).await;
    });
}
