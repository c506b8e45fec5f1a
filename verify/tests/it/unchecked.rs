//! A report speaks only for what was compared, and names the rest.

use ledgerproof_core::{Hash, LedgerRange, LedgerSeq, Network, RangeSet, Timestamp};
use ledgerproof_fixtures::LedgerParts;
use ledgerproof_ingest::Anchor;
use ledgerproof_ingest::Floors;
use ledgerproof_report::{GateStatus, Storage};
use ledgerproof_verify::{VerifyOptions, VerifyReport, stored_verdict};

use crate::support::{
    FIRST, Folder, World, assert_ok, blamed, block_on, gate, gate_named, generated, range,
    small_chain,
};

fn within(first: u32, last: u32) -> VerifyOptions {
    VerifyOptions { range: range(first, last), ..VerifyOptions::default() }
}

/// Each entry's store, ledgers and reason, and `!` if it fails the run.
fn unchecked(report: &VerifyReport) -> Vec<String> {
    let shown = report.unchecked.iter().map(|it| {
        let mark = if it.fails_run { "!" } else { "" };
        format!("{mark}{} {}: {}", it.store.name(), it.ledgers, it.why)
    });
    shown.collect()
}

async fn is_green(world: &World) -> bool {
    stored_verdict(world.pipeline()).await.unwrap().unwrap().ok
}

async fn prune(world: &World, lake: Option<u32>, served: Option<u32>) {
    let floors = Floors { lake: lake.map(LedgerSeq), served: served.map(LedgerSeq) };
    world.pipeline().pruner().prune(floors).await.unwrap();
}

#[test]
fn a_sound_deployment_leaves_nothing_unchecked_and_each_gate_says_what_it_compared() {
    block_on(async {
        let world = World::of(&generated(4)).await;
        let report = world.verify(&VerifyOptions::default()).await;
        assert_ok(&report);
        assert_eq!(unchecked(&report), [""; 0]);
        for gate in &report.gates {
            // No history archive is given.
            let compared = (gate.name != "state").then(|| range(FIRST, FIRST + 3));
            assert_eq!(gate.ledgers, Some(compared.into_iter().collect()), "{}", gate.name);
        }
        assert!(gate(&report, "chain").tables.contains("lake.transaction_hashes"));
        assert!(gate(&report, "reconcile").tables.contains("served.token_transfers"));
    });
}

#[test]
fn a_lost_lake_fails_even_beside_a_bucket() {
    block_on(async {
        let world = World::of(&small_chain(3)).await.with_new(Storage::Lake);
        let options = VerifyOptions::default();
        for report in [world.verify(&options).await, world.verify_alone(&options).await] {
            assert_eq!(blamed(&report, "chain"), range(FIRST, FIRST + 2).into(), "{report}");
        }
        assert!(world.repair_from(Some(&world.folder), true).await.ok());
        assert_ok(&world.verify_alone(&options).await);
    });
}

#[test]
fn a_lost_served_tier_fails_until_it_is_written_again() {
    block_on(async {
        let world = World::of(&small_chain(3)).await.with_new(Storage::Served);
        let report = world.verify(&VerifyOptions::default()).await;
        let lost = "!served 1024-1026: the lake has them, and no source has written them";
        assert_eq!(unchecked(&report), [lost]);
        assert!(!report.ok());

        world.ingest(range(FIRST, FIRST)).await;
        assert_ok(&world.verify(&within(FIRST, FIRST)).await);
        assert!(!is_green(&world).await);
        world.ingest(LedgerRange::ALL).await;
        assert_ok(&world.verify(&VerifyOptions::default()).await);
        assert!(is_green(&world).await);
    });
}

#[test]
fn rows_that_nothing_vouches_for_fail() {
    block_on(async {
        let chain = generated(4);
        let world = World::empty(Folder::of(&chain).await, Network::generated(), false);
        world.ingest(LedgerRange::ALL).await;
        world.served_sql("DELETE FROM token_transfers").await;
        for gates in [vec![], vec![gate_named("timestamps")], vec![gate_named("reconcile")]] {
            let report =
                world.verify_alone(&VerifyOptions { gates, ..VerifyOptions::default() }).await;
            let why = "!served 1024-1027: neither the lake nor a bucket vouches for their rows";
            assert_eq!(unchecked(&report), [why]);
            assert!(report.gates.iter().all(|it| it.status() == GateStatus::Skipped), "{report}");
            let verdict = report.verdict.unwrap();
            assert!(!verdict.ok && verdict.standings().all(|it| it.verified.is_empty()));
        }
    });
}

#[test]
fn served_rows_over_a_damaged_lake_fail_whichever_gate_runs() {
    block_on(async {
        let world = World::of(&small_chain(3)).await;
        let damage = "ALTER TABLE transactions UPDATE fee_charged = 1 WHERE ledger = 1025";
        world.lake_sql(damage).await;
        let options =
            VerifyOptions { gates: vec![gate_named("reconcile")], ..VerifyOptions::default() };
        let report = world.verify_alone(&options).await;
        assert_eq!(unchecked(&report), ["!served 1025: the lake's copy of them cannot be trusted"]);
    });
}

#[test]
fn retention_explains_what_it_pruned() {
    block_on(async {
        let world = World::of(&small_chain(6)).await;
        prune(&world, Some(FIRST + 3), Some(FIRST + 1)).await;
        let report = world.verify_alone(&VerifyOptions::default()).await;
        assert_ok(&report);
        let named: Vec<_> = report.unchecked.iter().map(|it| it.ledgers.to_string()).collect();
        assert_eq!(named, ["1024-1026", "1024-1026", "1024"]);
        assert!(report.to_string().ends_with("but see the 3 ledgers not checked\n"), "{report}");

        assert!(!world.verify_alone(&within(FIRST + 1, FIRST + 2)).await.ok());
        assert_ok(&world.verify(&within(FIRST + 1, FIRST + 2)).await);
        assert_ok(&world.verify(&within(FIRST, FIRST + 5)).await);
        let report = world.without_lake().verify(&within(FIRST, FIRST + 5)).await;
        assert_eq!(unchecked(&report)[0], "!served 1024: retention has deleted them");
    });
}

#[test]
fn a_range_or_a_period_fails_unless_all_of_it_is_stored() {
    block_on(async {
        let chain = small_chain(8);
        let world = World::empty(Folder::of(&chain).await, Network::generated(), true);
        world.ingest(range(FIRST, FIRST + 2)).await;
        world.ingest(range(FIRST + 5, FIRST + 7)).await;
        assert_ok(&world.verify(&VerifyOptions::default()).await);
        assert_ok(&world.verify(&within(FIRST + 5, u32::MAX)).await);
        for (options, lacking) in [
            (within(1_000, 2_000), "1000-1023, 1027-1028, 1032-2000"),
            (within(FIRST + 1, u32::MAX), "1027-1028"),
            (within(0, FIRST + 3), "1027"),
            (within(5_000, u32::MAX), "5000"),
        ] {
            let report = world.verify(&options).await;
            assert_eq!(unchecked(&report), [format!("!lake {lacking}: they are not stored")]);
        }

        let closed = |index: usize| chain[index].header().header.scp_value.close_time.0 * 1_000;
        let at = |millis| Some(Timestamp::from_millis(millis));
        let period = |since, until| VerifyOptions { since, until, ..within(FIRST, FIRST + 4) };
        assert_ok(&world.verify(&period(at(closed(0) - 3_000), at(closed(2) + 3_000))).await);
        let report = world.verify(&period(at(closed(0) - 60_000), at(closed(2) + 60_000))).await;
        assert_eq!(report.unchecked[0].ledgers.to_string(), "1023, 1027");
        assert!(!report.ok());
    });
}

#[test]
fn a_trusted_hash_that_nothing_was_held_to_fails() {
    block_on(async {
        let chain = small_chain(6);
        let trusting = |index: usize, options| {
            let entry = chain[index].header();
            let trusted =
                Anchor { ledger: LedgerSeq(entry.header.ledger_seq), hash: Hash(entry.hash.0) };
            VerifyOptions { trusted: vec![trusted], ..options }
        };
        let mut world = World::of(&chain).await;
        let report = world.verify(&trusting(1, within(FIRST + 3, FIRST + 5))).await;
        assert_eq!(
            unchecked(&report),
            ["!lake 1027-1029: none of them links up to a trusted hash"]
        );
        let report = world.verify(&trusting(5, within(FIRST, FIRST + 1))).await;
        assert_eq!(report.verdict.unwrap().anchored, range(FIRST, FIRST + 5).into());

        prune(&world, Some(FIRST + 3), None).await;
        world.folder = Folder::of(&chain[3..]).await;
        let report = world.verify(&trusting(1, VerifyOptions::default())).await;
        assert_eq!(blamed(&report, "chain"), range(FIRST + 1, FIRST + 1).into());
        assert!(!report.audit.unwrap().anchors[0].holds);
        // It is the run that failed, and no ledger.
        assert_eq!(report.verdict.unwrap().failures_of("comet"), RangeSet::new());
    });
}

#[test]
fn the_verdict_stays_red_while_any_failure_stands() {
    let stray =
        "INSERT INTO ledgers SELECT 9, hash, previous_hash, closed_at, true FROM ledgers LIMIT 1";
    let damages = [
        "DELETE FROM protocol_events WHERE ledger = 1026",
        "UPDATE protocol_events SET source = 'nobody' WHERE ledger = 1026",
        "INSERT INTO contracts SELECT 'nobody', contract, role, tokens, reason FROM contracts LIMIT 1",
        stray,
    ];
    block_on(async {
        let world = World::of(&small_chain(3)).await;
        let elsewhere = VerifyOptions { gates: vec![gate_named("chain")], ..within(FIRST, FIRST) };
        for damage in damages {
            world.served_sql(damage).await;
            assert!(!world.verify(&VerifyOptions::default()).await.ok(), "{damage}");
            let report = world.verify(&elsewhere).await;
            assert_ok(&report);
            assert!(!report.verdict.unwrap().ok && !is_green(&world).await, "{damage}");
            world.verify(&within(FIRST, FIRST)).await;
            assert!(!is_green(&world).await, "{damage}");
            assert!(world.repair_from(None, true).await.ok());
            assert!(is_green(&world).await, "{damage}");
        }
    });
}

#[test]
fn a_report_tells_an_auditor_what_was_checked_and_how_to_repeat_it() {
    block_on(async {
        let chain = generated(3);
        let world = World::of(&chain).await;
        let hash = Hash(chain[2].header().hash.0);
        let trusted = vec![Anchor { ledger: LedgerSeq(FIRST + 2), hash }];
        let report =
            world.verify_alone(&VerifyOptions { trusted, ..VerifyOptions::default() }).await;
        let audit = report.audit.as_ref().unwrap();
        assert_eq!(
            audit.command,
            format!("ledgerproof verify --from 1024 --to 1026 --trusted 1026:{hash}")
        );
        assert!(audit.anchors[0].holds);
        let closed = |index: usize| {
            Some(Timestamp::from_millis(
                chain[index].header().header.scp_value.close_time.0 * 1_000,
            ))
        };
        assert_eq!(
            (audit.period.first_closed_at, audit.period.last_closed_at),
            (closed(0), closed(2))
        );

        let digest = world.digest().await;
        assert_eq!(audit.digests.lake, digest.lake);
        assert_eq!(audit.digests.served, digest.served[..10]);
        let at = audit.at.to_string();
        let facts = [audit.version, &at, &audit.command, "sep41"];
        for format in ["text", "json", "junit", "html"] {
            let shown = report.render(format.parse().unwrap());
            let digest = digest.served[1].digest.to_string();
            for fact in facts.into_iter().chain([digest.as_str()]) {
                assert!(shown.contains(fact), "{format} lacks {fact}");
            }
        }
    });
}

#[test]
fn a_failure_is_cleared_only_by_a_run_that_looks_for_it() {
    block_on(async {
        let chain = generated(3);
        let world = World::of(&chain).await;
        let incremental = VerifyOptions { incremental: true, ..VerifyOptions::default() };
        let trusting = |hash| {
            let trusted = vec![Anchor { ledger: LedgerSeq(FIRST + 2), hash }];
            VerifyOptions { trusted, ..VerifyOptions::default() }
        };
        assert!(!world.verify(&trusting(Hash::default())).await.ok());
        assert_ok(&world.verify(&VerifyOptions::default()).await);
        assert!(!is_green(&world).await);
        assert_ok(&world.verify(&trusting(Hash(chain[2].header().hash.0))).await);
        assert!(is_green(&world).await);

        let stray = "INSERT INTO candles SELECT period, '2020-01-01', source, base, quote, \
            first_ledger, last_ledger, trades, base_volume, quote_volume FROM candles LIMIT 1";
        world.served_sql(stray).await;
        for options in [&VerifyOptions::default(), &incremental, &within(FIRST, FIRST + 2)] {
            assert!(!world.verify(options).await.ok());
        }
        assert!(world.repair_from(None, true).await.ok());

        world.lake_sql("ALTER TABLE transactions DELETE WHERE ledger = 1025").await;
        assert!(!world.verify(&VerifyOptions::default()).await.ok());
        let world = world.without_lake();
        assert_ok(&world.verify(&VerifyOptions::default()).await);
        assert!(!is_green(&world).await);
    });
}

#[test]
fn holdings_are_checked_below_the_served_floor() {
    block_on(async {
        let world = World::of(&generated(4)).await;
        prune(&world, None, Some(FIRST + 3)).await;
        assert_ok(&world.verify_alone(&VerifyOptions::default()).await);
        let digest = world.digest().await.served;
        world.served_sql("DELETE FROM holdings WHERE ledger = 1025").await;
        let report = world.verify_alone(&VerifyOptions::default()).await;
        assert_eq!(blamed(&report, "reconcile"), range(FIRST + 1, FIRST + 1).into());

        prune(&world, Some(FIRST + 3), None).await;
        world.verify_alone(&VerifyOptions::default()).await;
        assert!(!is_green(&world).await);
        let repair = world.repair_from(Some(&world.folder), true).await;
        assert!(repair.ok() && is_green(&world).await, "{repair}");
        assert_eq!(world.digest().await.served, digest);
    });
}
