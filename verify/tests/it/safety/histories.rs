//! Buckets of another history, and the hashes that settle which is the network's.

use ledgerproof_containers::testing::TestStores;
use ledgerproof_core::{LedgerRange, Network};
use ledgerproof_ingest::{Ingest, Pipeline, Stores};
use ledgerproof_verify::{VerifyOptions, stored_verdict};

use super::{assert_refused, fork, trusting};
use crate::support::{
    FIRST, Folder, World, assert_ok, blamed, block_on, lake_rows, range, small_chain,
};

#[test]
fn every_command_refuses_another_history_and_names_the_ledger_at_which_it_parts() {
    block_on(async {
        let chain = small_chain(9);
        for has_lake in [true, false] {
            let world = World::holding(&chain[..8], has_lake).await;
            assert_ok(&world.verify(&VerifyOptions::default()).await);
            let before = (world.digest().await, stored_verdict(world.pipeline()).await.unwrap());
            for at in [0, 5, 7] {
                let other = Folder::of(&fork(&chain, at)).await;
                let why = format!("they part at ledger {}", FIRST as usize + at);
                assert_refused(
                    world.try_repair(Some(&other), &VerifyOptions::default()).await,
                    &why,
                );
                assert_refused(world.try_ingest(&other, range(FIRST + 8, FIRST + 8)).await, &why);
                if !has_lake {
                    let rebuilt = world.try_rebuild(Some(&other), &["comet"], LedgerRange::ALL);
                    assert_refused(rebuilt.await, &why);
                }
            }
            let after = (world.digest().await, stored_verdict(world.pipeline()).await.unwrap());
            assert_eq!(after, before);
        }
    });
}

#[test]
fn a_sound_chain_is_replaced_only_where_a_trusted_hash_sides_with_the_bucket() {
    block_on(async {
        let real = small_chain(6);
        for (has_lake, at, trusted) in [(true, 2, 5), (false, 2, 3), (true, 5, 5)] {
            let honest = World::holding(&real, has_lake).await;
            let world = World::holding(&fork(&real, at), has_lake).await;
            let bucket = Some(&honest.folder);
            let forged = world.digest().await;

            // Both chains have this one.
            assert_refused(world.try_repair(bucket, &trusting(&real[1])).await, "they part");
            if at < 5 {
                let part = VerifyOptions { range: range(FIRST, FIRST + 2), ..trusting(&real[2]) };
                assert!(world.try_repair(bucket, &part).await.is_err());
            }
            assert_eq!(world.digest().await, forged);

            let repair = world.try_repair(bucket, &trusting(&real[trusted])).await.unwrap();
            assert!(repair.ok(), "{repair}");
            assert_eq!(world.digest().await, honest.digest().await);
        }
    });
}

#[test]
fn without_a_lake_nothing_is_written_from_a_bucket_that_fails_the_trusted_hash() {
    block_on(async {
        let real = small_chain(5);
        let world = World::holding(&real, false).await;
        world.served_sql("DELETE FROM ledgers").await;
        let before = world.digest().await;
        let other = fork(&real, 1);
        for bucket in [Folder::of(&other).await, Folder::of(&other[..4]).await] {
            let refused = world.try_repair(Some(&bucket), &trusting(&real[4])).await;
            assert_refused(refused, "does not have ledger 1028 with the trusted hash");
            let refused = world.try_repair(Some(&bucket), &VerifyOptions::default()).await;
            assert_refused(refused, "have lost the hash");
        }
        let other = Folder::of(&other).await;
        let rebuilt =
            world.try_rebuild(Some(&other), &["comet"], range(FIRST + 1, FIRST + 4)).await;
        assert!(!rebuilt.unwrap().is_clean());
        assert_eq!(world.digest().await, before);
        assert!(world.repair_from(Some(&world.folder), true).await.ok());
    });
}

#[test]
fn a_stored_anchor_outweighs_a_later_trusted_hash_until_it_is_forgotten() {
    block_on(async {
        let real = small_chain(4);
        let all = LedgerRange::ALL;
        let world = World::of(&real).await;
        let other = fork(&real, 1);
        assert_ok(&world.verify(&trusting(&real[2])).await);
        assert!(!world.verify(&trusting(&other[3])).await.ok());
        let anchors = world.pipeline().anchors().within(all).await.unwrap();
        assert_eq!(anchors.iter().map(|it| it.ledger.0).collect::<Vec<_>>(), [FIRST + 2]);

        let before = world.digest().await;
        let bucket = Folder::of(&other).await;
        let repair = async || world.try_repair(Some(&bucket), &trusting(&other[3])).await;
        assert_refused(repair().await, "stored anchor: ledger 1026");
        let untrusted = world.try_repair(Some(&bucket), &VerifyOptions::default()).await;
        assert_refused(untrusted, "they part at ledger 1025");
        assert_eq!(world.digest().await, before);

        world.pipeline().anchors().forget(all).await.unwrap();
        assert!(repair().await.unwrap().ok());
    });
}

#[test]
fn a_later_run_holds_the_lake_to_a_stored_anchor() {
    block_on(async {
        let real = small_chain(3);
        let world = World::of(&real).await;
        assert_ok(&world.verify(&trusting(&real[2])).await);
        world.forge([lake_rows(&fork(&real, 2)[2])]).await;
        let report = world.verify_alone(&VerifyOptions::default()).await;
        assert_eq!(blamed(&report, "chain"), range(FIRST + 2, FIRST + 2).into());
    });
}

#[test]
fn each_store_is_bound_by_its_own_anchor_though_it_has_lost_the_ledgers() {
    block_on(async {
        let real = small_chain(4);
        let world = World::of(&real[..3]).await;
        assert_ok(&world.verify(&trusting(&real[2])).await);
        world.lake().remove(&range(FIRST, FIRST + 2).into()).await.unwrap();
        world.served_sql("TRUNCATE ledgers, coverage, protocol_events").await;

        let fresh = World::empty(Folder::of(&real).await, Network::generated(), false);
        let stores = [(None, &world), (Some(world.lake().clone()), &fresh)];
        for (lake, World { stores, .. }) in stores {
            let options = stores.pipeline().options().clone();
            let pipeline = Pipeline::new(lake.clone(), stores.pipeline().served().clone(), options);
            // The second bucket has only the ledger that follows the anchored one.
            for other in [&fork(&real, 1)[..], &fork(&real, 1)[3..]] {
                let folder = Folder::of(other).await;
                let next = range(FIRST + 3, FIRST + 3);
                let ingest = Ingest::new(folder.bucket.clone(), Network::generated(), next.into());
                assert_refused(pipeline.ingest(&ingest).await, "stored anchor: ledger 1026");
            }
        }
        assert_eq!(world.count("ledgers").await, 0);
        assert!(
            world.lake().coverage(&LedgerRange::ALL.into()).await.unwrap().headers().is_empty()
        );
    });
}

#[test]
fn an_anchored_range_in_a_verdict_of_the_first_release_becomes_an_anchor() {
    block_on(async {
        let real = small_chain(3);
        let names = TestStores::new();
        let open = || {
            Stores::new(None, &names.served_url(), ledgerproof_ingest::PipelineOptions::default())
                .unwrap()
        };
        let mut world = World::empty(Folder::of(&real).await, Network::generated(), false);
        world.stores = open();
        world.ingest(LedgerRange::ALL).await;
        for sql in [
            "DROP TABLE trusted_hashes",
            "DELETE FROM schema_migrations WHERE name = 'trusted_hashes'",
            r#"INSERT INTO verdict VALUES (true, '{"anchored": [{"first": 1024, "last": 1025}]}', 1)"#,
        ] {
            world.served_sql(sql).await;
        }
        let anchors = open().pipeline().anchors().within(LedgerRange::ALL).await.unwrap();
        let expected = trusting(&real[1]).trusted[0];
        let anchors: Vec<_> = anchors.iter().map(|it| (it.ledger, it.hash)).collect();
        assert_eq!(anchors, [(expected.ledger, expected.hash)]);
    });
}
