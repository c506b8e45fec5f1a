//! The stored verdict, and incremental runs.

use ledgerproof_core::{LedgerRange, LedgerSeq, Network};
use ledgerproof_ingest::Rebuild;
use ledgerproof_verify::{StopReason, VerifyOptions, stored_verdict};

use crate::support::{
    FIRST, Folder, World, assert_ok, blamed, block_on, forged, gate, gate_named, lake_rows, range,
    small_chain,
};

/// How many ledgers are complete, and why no more are.
async fn standing(world: &World, name: &str) -> (u32, StopReason) {
    let verdict = stored_verdict(world.pipeline()).await.unwrap().unwrap();
    let standing = verdict.standings().find(|it| it.name == name).unwrap();
    (standing.complete_through.map_or(0, |LedgerSeq(last)| last + 1 - FIRST), standing.stop)
}

#[test]
fn the_verdict_says_how_far_each_source_is_complete_and_why_no_further() {
    block_on(async {
        let world = World::empty(Folder::of(&small_chain(8)).await, Network::generated(), true);
        world.ingest(range(FIRST, FIRST + 3)).await;
        assert_eq!(stored_verdict(world.pipeline()).await.unwrap(), None);
        world.verify(&VerifyOptions::default()).await;
        assert_eq!(standing(&world, "comet").await, (4, StopReason::End));

        world.ingest(range(FIRST + 6, FIRST + 7)).await;
        assert_eq!(standing(&world, "comet").await, (4, StopReason::Gap));
        world.ingest(LedgerRange::ALL).await;
        assert_eq!(standing(&world, "lake").await, (4, StopReason::Unverified));

        world
            .served_sql(&format!("DELETE FROM protocol_events WHERE ledger = {}", FIRST + 5))
            .await;
        world.verify(&VerifyOptions::default()).await;
        assert_eq!(standing(&world, "comet").await, (5, StopReason::Failed));
        assert_eq!(standing(&world, "sdex").await, (8, StopReason::End));
        world.repair_from(None, true).await;
        assert_eq!(standing(&world, "comet").await, (8, StopReason::End));

        world.served_sql("UPDATE coverage SET stale = true WHERE source = 'comet'").await;
        world.served_sql("DELETE FROM protocol_events").await;
        let report = world.verify(&VerifyOptions::default()).await;
        assert_ok(&report);
        assert_eq!(report.unchecked[0].why, "their rows are stale");
        assert_eq!(standing(&world, "comet").await, (0, StopReason::Stale));
        assert!(
            !world.verify(&VerifyOptions { strict: true, ..VerifyOptions::default() }).await.ok()
        );
    });
}

#[test]
fn only_the_gate_that_found_a_failure_clears_it() {
    block_on(async {
        let chain = small_chain(3);
        let world = World::of(&chain).await;
        world.forge([lake_rows(&forged(&chain[2]))]).await;
        world.verify(&VerifyOptions::default()).await;
        let chain_alone =
            VerifyOptions { gates: vec![gate_named("chain")], ..VerifyOptions::default() };
        assert_ok(&world.verify(&chain_alone).await);
        assert_eq!(standing(&world, "lake").await, (2, StopReason::Failed));
    });
}

#[test]
fn an_incremental_run_checks_what_was_written_since_and_what_is_oldest() {
    block_on(async {
        let world = World::empty(Folder::of(&small_chain(20)).await, Network::generated(), true);
        let incremental = VerifyOptions { incremental: true, ..VerifyOptions::default() };
        let checked = async || gate(&world.verify(&incremental).await, "chain").checked;
        world.ingest(range(FIRST, FIRST + 15)).await;
        assert_eq!(checked().await, 16);
        world.ingest(LedgerRange::ALL).await;
        assert_eq!(checked().await, 4 + 1);

        let rebuild = Rebuild::new(vec!["comet".into()], range(FIRST + 10, FIRST + 12));
        let plan = world.pipeline().plan_rebuild(&rebuild).await.unwrap();
        world.pipeline().rebuild(&rebuild, &plan).await.unwrap();
        assert_eq!(checked().await, 3 + 2);

        // The first three have had their turn, and no write tells of this damage.
        world
            .served_sql(&format!("DELETE FROM protocol_events WHERE ledger = {}", FIRST + 6))
            .await;
        assert_ok(&world.verify(&incremental).await);
        assert_eq!(
            blamed(&world.verify(&incremental).await, "reconcile"),
            range(FIRST + 6, FIRST + 6).into()
        );
    });
}
