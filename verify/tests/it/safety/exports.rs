//! Exports that leave out what the stored ledgers had.

use ledgerproof_containers::testing::corpus;
use ledgerproof_core::{LedgerRange, Network};
use ledgerproof_ingest::{Hazard, Ingest, Rebuild};
use ledgerproof_verify::{VerifyOptions, verify};

use super::poorer;
use crate::support::{FIRST, Folder, World, block_on, gate_named, generated, range};

/// Tries every command with the poorer bucket, on a served tier with no lake.
async fn check_nothing_is_replaced(world: &World, poorer: &Folder, ledgers: LedgerRange) {
    let pipeline = world.pipeline();
    let before = world.digest().await;
    let report =
        verify(pipeline, Some(poorer.bucket.clone()), &VerifyOptions::default(), &|_| ()).await;
    let report = report.unwrap();
    assert_eq!(report.findings().count(), 0, "{report}");
    assert!(report.to_string().contains("export is poorer"), "{report}");
    assert!(world.repair_from(Some(poorer), true).await.plan.is_empty());

    let mut rebuild = Rebuild::new(vec!["sep41".into()], LedgerRange::ALL);
    rebuild.bucket = Some(poorer.bucket.clone());
    let mut plan = pipeline.plan_rebuild(&rebuild).await.unwrap();
    pipeline.preview(&rebuild, &mut plan).await.unwrap();
    let report = pipeline.rebuild(&rebuild, &plan).await.unwrap();
    assert_eq!((plan.sources[0].removed, &plan.sources[0].withheld), (0, &report.withheld));
    assert_eq!(report.withheld, [(Hazard::PoorerExport, ledgers.into())].into());
    assert_eq!(pipeline.served().state().await.unwrap().fresh("sep41"), ledgers.into());

    world.served_sql("UPDATE coverage SET stale = true").await;
    let network = pipeline.network().await.unwrap().unwrap();
    let report =
        pipeline.ingest(&Ingest::new(poorer.bucket.clone(), network, ledgers.into())).await;
    assert_eq!(report.unwrap().withheld, [(Hazard::PoorerExport, ledgers.into())].into());
    assert!(!world.repair_from(Some(poorer), true).await.ok());
    assert_eq!(world.digest().await, before);
}

#[test]
fn no_command_replaces_served_rows_from_a_poorer_export() {
    block_on(async {
        let chain = generated(4);
        let world = World::holding(&chain, false).await;
        check_nothing_is_replaced(
            &world,
            &Folder::of(&poorer(&chain)).await,
            range(FIRST, FIRST + 3),
        )
        .await;
    });
}

#[test]
fn pubnets_transfers_survive_an_export_in_meta_v2() {
    let Some(corpus) = corpus().map(|it| it.join("ledgers")) else { return };
    block_on(async {
        let world =
            World::empty(Folder::at(&corpus.join("pubnet")).await, Network::pubnet(), false);
        let ledgers = range(30_822_015, 30_822_025);
        world.ingest(ledgers).await;
        assert_eq!(world.count("token_transfers").await, 18);
        let older = Folder::at(&corpus.join("pubnet-meta-v2")).await;
        check_nothing_is_replaced(&world, &older, ledgers).await;
    });
}

#[test]
fn a_damaged_or_lost_lake_ledger_is_not_refilled_from_a_poorer_export() {
    block_on(async {
        let chain = generated(4);
        let world = World::of(&chain).await;
        let poorer = Folder::of(&poorer(&chain)).await;
        let whole = world.digest().await;
        world.lake_sql("ALTER TABLE operations DELETE WHERE ledger = 1025").await;
        world.lake_sql("ALTER TABLE ledgers DELETE WHERE ledger = 1026").await;
        let damaged = world.digest().await;

        for gates in [vec![], vec![gate_named("chain")], vec![gate_named("reconcile")]] {
            let options = VerifyOptions { gates, ..VerifyOptions::default() };
            let report = verify(world.pipeline(), Some(poorer.bucket.clone()), &options, &|_| ());
            let shown = report.await.unwrap().to_string();
            assert!(shown.contains("repair from the bucket that was ingested"), "{shown}");
            assert!(!shown.contains("ledgerproof repair"), "{shown}");
        }

        let repair = world.repair_from(Some(&poorer), true).await;
        assert!(!repair.ok() && repair.to_string().contains("Left alone: 1025-1026"), "{repair}");
        let report = world.try_ingest(&poorer, range(FIRST, FIRST + 3)).await.unwrap();
        assert_eq!(report.withheld[&Hazard::PoorerExport], range(FIRST + 2, FIRST + 2).into());
        assert_eq!(world.digest().await, damaged);

        assert!(world.repair_from(Some(&world.folder), true).await.ok());
        assert_eq!(world.digest().await, whole);
    });
}

#[test]
fn a_fuller_export_that_one_source_is_rebuilt_from_makes_the_others_stale() {
    block_on(async {
        let chain = generated(4);
        let world = World::holding(&poorer(&chain), false).await;
        let full = World::holding(&chain, false).await;
        world.try_rebuild(Some(&full.folder), &["sdex"], LedgerRange::ALL).await.unwrap();
        let state = world.pipeline().served().state().await.unwrap();
        assert_eq!(state.stale("sep41"), range(FIRST, FIRST + 3).into());
        assert!(
            world.try_rebuild(Some(&full.folder), &[], LedgerRange::ALL).await.unwrap().is_clean()
        );
        assert_eq!(world.digest().await, full.digest().await);
    });
}
