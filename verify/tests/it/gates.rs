//! What each gate can and cannot conclude.

use ledgerproof_core::{LedgerRange, LedgerSeq, Network, RangeSet};
use ledgerproof_fixtures::{LedgerParts, Op, event, id, val};
use ledgerproof_ingest::{Floors, Rebuild};
use ledgerproof_report::{Fault, GateStatus, Storage};
use ledgerproof_verify::{Gate, VerifyError, VerifyOptions, verify};

use crate::support::{
    FIRST, Folder, World, assert_ok, blamed, block_on, chain_of, comet_pool, failed_gates, forged,
    gate, gate_named, generated, pool_call, range, small_chain,
};

fn only(gates: &[&str]) -> VerifyOptions {
    VerifyOptions {
        gates: gates.iter().copied().map(gate_named).collect(),
        ..VerifyOptions::default()
    }
}

#[test]
fn a_run_that_checked_nothing_is_not_ok_and_a_skip_fails_only_if_asked_for() {
    block_on(async {
        let world = World::empty(Folder::of(&small_chain(2)).await, Network::generated(), true);
        let report = world.verify(&VerifyOptions::default()).await;
        assert!(!report.ok() && report.gates.iter().all(|it| it.status() == GateStatus::Skipped));

        world.ingest(LedgerRange::ALL).await;
        let report = world.verify_alone(&VerifyOptions::default()).await;
        assert_ok(&report);
        assert_eq!(gate(&report, "census").status(), GateStatus::Skipped);
        assert!(!world.verify_alone(&only(&["chain", "census"])).await.ok());
        assert!(
            !world
                .verify(&VerifyOptions { range: range(5, 9), ..VerifyOptions::default() })
                .await
                .ok()
        );
    });
}

#[test]
fn recognition_fails_on_an_admitted_contracts_unknown_event_and_lists_strangers() {
    block_on(async {
        let pool = comet_pool();
        let stranger = id::contract("stranger");
        let novel = event::new(pool, [val::sym("POOL"), val::sym("novel")], val::u32(1));
        let calls =
            [pool_call(pool), pool_call(stranger), Op::call(pool, "novel", []).event(novel)];
        let world = World::of(&chain_of(calls)).await;

        let report = world
            .verify(&VerifyOptions { range: range(0, FIRST + 1), ..VerifyOptions::default() })
            .await;
        assert_ok(&report);
        let [note] = gate(&report, "recognition").notes.kept() else { panic!("{report}") };
        assert!(note.starts_with(&format!("{stranger} looks like comet")), "{note}");

        let report = world.verify(&VerifyOptions::default()).await;
        assert_eq!(failed_gates(&report), ["recognition"].into());
        assert_eq!(blamed(&report, "recognition"), range(FIRST + 2, FIRST + 2).into());
    });
}

#[test]
fn an_unmerged_row_that_a_later_one_replaces_reaches_no_source() {
    block_on(async {
        let world = World::of(&small_chain(3)).await;
        let ledger = FIRST + 1;
        let digest = world.digest().await;
        let fee = format!("FROM contract_events WHERE ledger = {ledger} AND position = 0");
        world.lake_sql(&format!("CREATE TABLE kept ENGINE = Memory AS SELECT * {fee}")).await;
        world.lake_sql("SYSTEM STOP MERGES contract_events").await;
        let as_a_call = "0 AS op_index, 'proven' AS evidence";
        world
            .lake_sql(&format!(
                "INSERT INTO contract_events SELECT * REPLACE ({as_a_call}) FROM kept"
            ))
            .await;
        world.lake_sql("INSERT INTO contract_events SELECT * FROM kept").await;

        assert_ok(&world.verify(&VerifyOptions::default()).await);
        let rebuild = Rebuild::new(vec!["sep41".into()], LedgerRange::ALL);
        let plan = world.pipeline().plan_rebuild(&rebuild).await.unwrap();
        assert!(world.pipeline().rebuild(&rebuild, &plan).await.unwrap().is_clean());
        assert_eq!(world.digest().await, digest);
    });
}

#[test]
fn without_a_lake_the_bucket_is_read_and_without_either_only_times_are_checked() {
    block_on(async {
        let world = World::empty(Folder::of(&small_chain(4)).await, Network::generated(), false);
        world.ingest(LedgerRange::ALL).await;
        let digest = world.digest().await;
        assert_ok(&world.verify(&only(&["chain", "recognition", "reconcile"])).await);

        let twin = format!("'ledger', {}, 'closed_at', closed_at - interval '1 hour'", FIRST + 2);
        let twin = format!("SELECT (jsonb_populate_record(it, jsonb_build_object({twin}))).*");
        let sql = format!(
            "INSERT INTO protocol_events {twin} FROM protocol_events it WHERE ledger = {FIRST}"
        );
        world.served_sql(&sql).await;
        let report = world.verify_alone(&VerifyOptions::default()).await;
        assert_eq!(failed_gates(&report), ["timestamps"].into());
        assert_eq!(gate(&report, "reconcile").status(), GateStatus::Skipped);
        let report = world.verify(&VerifyOptions::default()).await;
        assert_eq!(blamed(&report, "reconcile"), range(FIRST + 2, FIRST + 2).into());
        assert!(world.repair_from(Some(&world.folder), true).await.ok());
        assert_eq!(world.digest().await, digest);
    });
}

#[test]
fn pruned_ledgers_are_not_missing_and_the_bucket_must_have_their_headers() {
    block_on(async {
        let world = World::of(&small_chain(6)).await;
        let floors =
            Floors { lake: Some(LedgerSeq(FIRST + 4)), served: Some(LedgerSeq(FIRST + 2)) };
        world.pipeline().pruner().prune(floors).await.unwrap();
        assert_ok(&world.verify_alone(&VerifyOptions::default()).await);

        world
            .served_sql(&format!("DELETE FROM protocol_events WHERE ledger = {}", FIRST + 3))
            .await;
        let report = world.verify(&VerifyOptions::default()).await;
        assert_eq!(failed_gates(&report), ["reconcile"].into());
        assert_eq!(blamed(&report, "reconcile"), range(FIRST + 3, FIRST + 3).into());
        assert_eq!(gate(&report, "census").checked, 6);

        let chain = small_chain(4);
        let other = Folder::of(&[chain[2].clone(), forged(&chain[3])]).await;
        let report =
            verify(world.pipeline(), Some(other.bucket.clone()), &only(&["chain"]), &|_| ()).await;
        assert_eq!(blamed(&report.unwrap(), "chain"), range(FIRST + 3, FIRST + 3).into());
    });
}

#[test]
fn a_damaged_or_foreign_bucket_is_not_blamed_on_the_stores() {
    block_on(async {
        let mut chain = small_chain(3);
        let world = World::of(&chain).await;
        chain[1].applied_mut()[0].0.result.fee_charged += 1;
        let damaged = Folder::of(&chain).await;
        let pipeline = world.pipeline();
        let options = VerifyOptions::default();
        let report =
            verify(pipeline, Some(damaged.bucket.clone()), &options, &|_| ()).await.unwrap();
        let found: Vec<_> = report.findings().map(|(_, it)| (it.store, it.ledger)).collect();
        assert_eq!(found, [(Storage::Bucket, Some(LedgerSeq(FIRST + 1)))]);

        world.served_sql("UPDATE facts SET network = 'another'").await;
        let refused = verify(pipeline, None, &options, &|_| ()).await.unwrap_err();
        assert!(matches!(
            refused,
            VerifyError::Ingest(ledgerproof_ingest::Error::WrongNetwork { .. })
        ));
    });
}

#[test]
fn a_run_in_mid_history_checks_the_earlier_announcements_that_it_depends_on() {
    block_on(async {
        let world = World::of(&generated(12)).await;
        let late =
            VerifyOptions { range: range(FIRST + 8, FIRST + 11), ..VerifyOptions::default() };
        world
            .served_sql(&format!("DELETE FROM protocol_events WHERE ledger < {}", FIRST + 8))
            .await;
        assert_ok(&world.verify_alone(&late).await);

        world.served_sql("UPDATE announcements SET tokens = '[]' WHERE source = 'soroswap'").await;
        world.served_sql("DELETE FROM announcements WHERE source = 'aquarius'").await;
        let report = world.verify_alone(&late).await;
        assert!(report.findings().all(|(_, it)| it.table == "announcements"), "{report}");
        let faults = report.findings().map(|(_, it)| (it.source.as_deref().unwrap(), it.fault));
        let expected = [("aquarius", Fault::Missing), ("soroswap", Fault::Different)];
        assert_eq!(faults.collect::<std::collections::BTreeSet<_>>(), expected.into());
    });
}

#[test]
fn beside_an_ingest_and_a_rebuild_there_is_no_finding() {
    block_on(async {
        let world = World::empty(Folder::of(&generated(12)).await, Network::generated(), true);
        world.ingest(range(FIRST + 9, FIRST + 11)).await;
        let done = std::sync::atomic::AtomicBool::new(false);
        let write = async {
            // Backwards, so that each step announces contracts and makes later ledgers stale.
            for first in [FIRST + 6, FIRST + 3, FIRST] {
                world.ingest(range(first, first + 2)).await;
            }
            let rebuild = Rebuild::new(vec!["soroswap".into(), "sdex".into()], LedgerRange::ALL);
            let plan = world.pipeline().plan_rebuild(&rebuild).await.unwrap();
            world.pipeline().rebuild(&rebuild, &plan).await.unwrap();
            done.store(true, std::sync::atomic::Ordering::SeqCst);
        };
        let check = async {
            while !done.load(std::sync::atomic::Ordering::SeqCst) {
                assert_ok(&world.verify_alone(&VerifyOptions::default()).await);
            }
        };
        tokio::join!(write, check);
        assert_ok(
            &world
                .verify(&VerifyOptions {
                    gates: Gate::all().filter(|it| it.name() != "state").collect(),
                    ..VerifyOptions::default()
                })
                .await,
        );
    });
}

#[test]
fn a_ledger_that_was_asked_for_is_missing_only_once_no_ingest_is_at_work() {
    block_on(async {
        let world = World::of(&small_chain(2)).await;
        let ahead = RangeSet::from(range(FIRST + 2, FIRST + 900));
        world.lake().request(&ahead).await.unwrap();
        assert_eq!(blamed(&world.verify(&VerifyOptions::default()).await, "chain"), ahead);

        let _lease = world.pipeline().served().store().lease("some work").await.unwrap();
        assert_ok(&world.verify(&VerifyOptions::default()).await);
    });
}

#[test]
fn a_ledger_that_is_asked_for_just_before_its_writer_sets_to_work_is_no_finding() {
    block_on(async {
        let world = World::empty(Folder::of(&small_chain(3)).await, Network::generated(), true);
        world.ingest(range(FIRST + 1, FIRST + 1)).await;
        let options = only(&["chain"]);
        for ledger in [range(FIRST + 2, FIRST + 2), range(FIRST, FIRST)] {
            world.lake().request(&ledger.into()).await.unwrap();
            let write = async {
                tokio::time::sleep(std::time::Duration::from_secs(1)).await;
                world.ingest(ledger).await;
            };
            assert_ok(&tokio::join!(world.verify_alone(&options), write).0);
        }
    });
}
