//! `balances` passes whatever a network can close, and fails damage that every other gate accepts.

mod damage;

use ledgerproof_containers::testing::corpus;
use ledgerproof_core::{LedgerRange, LedgerSeq, Network, RangeSet, lake::ChangeStage};
use ledgerproof_fixtures::{Batching, Chain, LedgerParts, Rarity, repeat, reseal, write_bucket};
use ledgerproof_report::Storage;
use ledgerproof_verify::{VerifyOptions, VerifyReport};
use stellar_xdr::{LedgerCloseMeta, LedgerEntryChange, TransactionMeta};
use tempfile::TempDir;

use self::damage::{DAMAGE, add_stroop, busy_ledger};
use crate::support::{
    FIRST, Folder, World, assert_ok, blamed, block_on, failed_gates, gate, gate_named, generated,
    lake_rows, range, story,
};

fn balances_alone() -> VerifyOptions {
    VerifyOptions { gates: vec![gate_named("balances")], ..VerifyOptions::default() }
}

fn notes(report: &VerifyReport) -> String {
    gate(report, "balances").notes.kept().join("\n")
}

/// The export is damaged before it is ingested, so the hashes, the digest and the bucket all agree.
#[test]
fn damage_that_every_other_gate_accepts_is_found_in_its_ledger() {
    let mut chain = Chain::new(&Network::generated(), LedgerSeq(FIRST));
    let mut ledgers = vec![busy_ledger(&mut chain)];
    for (damage, _) in DAMAGE {
        let mut ledger = busy_ledger(&mut chain);
        damage(&mut ledger);
        ledgers.push(ledger);
    }
    ledgers.push(busy_ledger(&mut chain));
    block_on(async {
        let world = World::of(&ledgers).await;
        let report = world.verify(&VerifyOptions::default()).await;
        // The one exception: a claim with no entry also keeps the source `movements` from its row.
        let mut cases = DAMAGE.iter().zip(FIRST + 1..);
        let claim = cases.find(|((_, words), _)| words.contains("cannot be derived")).unwrap().1;
        assert_eq!(failed_gates(&report), ["balances", "recognition"].into(), "{report}");
        assert_eq!(blamed(&report, "recognition"), range(claim, claim).into());
        let last = FIRST + u32::try_from(DAMAGE.len()).unwrap();
        assert_eq!(blamed(&report, "balances"), range(FIRST + 1, last).into(), "{report}");
        for ((_, words), ledger) in DAMAGE.iter().zip(FIRST + 1..) {
            let all = gate(&report, "balances").findings.kept().iter();
            let found: Vec<_> = all.filter(|it| it.ledger == Some(LedgerSeq(ledger))).collect();
            assert!(found.iter().any(|it| it.message.contains(words)), "{words}: {found:#?}");
            assert!(found.iter().all(|it| it.mend.starts_with("export the ledger again")));
        }
        let verdict = report.verdict.as_ref().unwrap();
        assert_eq!(verdict.lake.as_ref().unwrap().complete_through, Some(LedgerSeq(FIRST)));

        let report = world.without_lake().verify(&balances_alone()).await;
        assert_eq!(blamed(&report, "balances"), range(FIRST + 1, last).into(), "{report}");
        assert!(report.findings().all(|(_, it)| it.store == Storage::Bucket));
    });
}

#[test]
fn a_header_must_follow_from_the_previous_one_and_a_ledger_without_one_is_named() {
    let mut chain = Chain::new(&Network::generated(), LedgerSeq(FIRST));
    let mut ledgers = [(); 2].map(|()| busy_ledger(&mut chain));
    let header = &mut ledgers[1].header_mut().header;
    header.fee_pool += 1;
    header.total_coins -= 1;
    reseal(&mut ledgers[1], &Network::generated());
    block_on(async {
        let world = World::empty(Folder::of(&ledgers).await, Network::generated(), true);
        world.ingest(range(FIRST + 1, FIRST + 1)).await;
        let report = world.verify_alone(&balances_alone()).await;
        assert_ok(&report);
        assert!(notes(&report).ends_with(&format!("unchecked in {}", FIRST + 1)), "{report}");

        world.ingest(range(FIRST, FIRST)).await;
        let last = VerifyOptions { range: range(FIRST + 1, FIRST + 1), ..balances_alone() };
        let report = world.verify_alone(&last).await;
        let fields = report.findings().flat_map(|(_, it)| it.expected.keys());
        assert_eq!(fields.collect::<Vec<_>>(), ["fee_pool", "total_coins"], "{report}");
        assert_eq!(notes(&report), "");
    });
}

#[test]
fn a_forged_lake_fails_with_no_bucket_and_repair_mends_it() {
    block_on(async {
        let chain = generated(3);
        let world = World::of(&chain).await;
        let digest = world.digest().await;
        let mut rows = lake_rows(&chain[1]);
        let fee = rows.changes.iter_mut().find(|row| row.stage == ChangeStage::Fee).unwrap();
        fee.after_xdr.clone_from(&fee.before_xdr);
        world.forge([rows]).await;

        let gates = ["chain", "balances"].map(gate_named).into();
        let report = world.verify_alone(&VerifyOptions { gates, ..VerifyOptions::default() }).await;
        assert_eq!(failed_gates(&report), ["balances"].into());
        assert!(report.findings().all(|(_, it)| it.mend.starts_with("ledgerproof repair BUCKET")));
        assert!(world.repair_from(Some(&world.folder), true).await.ok());
        assert_eq!(world.digest().await, digest);
        assert!(world.verify_alone(&VerifyOptions::default()).await.verdict.unwrap().ok);
    });
}

/// Runs the gate on a whole bucket, with no lake and one source to keep that quick.
async fn run_on(folder: Folder, network: Network) -> VerifyReport {
    let world = World::empty(folder, network, false);
    world.ingest_under(LedgerRange::ALL, story::only(&["sdex"])).await;
    world.verify(&balances_alone()).await
}

#[test]
fn ledgers_of_which_there_is_no_real_example_pass_and_fail_when_damaged() {
    let run = async |ledgers: &[LedgerCloseMeta]| {
        let dir = TempDir::new().unwrap();
        write_bucket(dir.path(), &Network::pubnet(), Batching::default(), ledgers).unwrap();
        run_on(Folder::at(dir.path()).await, Network::pubnet()).await
    };
    let mut ledgers = Rarity::ALL.map(Rarity::ledgers).concat();
    block_on(async {
        let report = run(&ledgers).await;
        assert_ok(&report);
        assert_eq!(gate(&report, "balances").checked, ledgers.len() as u64);

        let mut damaged = RangeSet::new();
        for ledger in ledgers.iter_mut().skip(1).step_by(2) {
            damaged.insert(LedgerRange::single(LedgerSeq(ledger.header().header.ledger_seq)));
            let TransactionMeta::V4(meta) = ledger.applied_mut().remove(0).1 else { panic!() };
            let mut lists: Vec<_> = meta.operations.iter_mut().map(|op| &mut op.changes).collect();
            lists.push(&mut meta.tx_changes_after);
            let changes = lists.into_iter().find(|changes| !changes.is_empty()).unwrap();
            let is_entry = |it: &LedgerEntryChange| !matches!(it, LedgerEntryChange::Removed(_));
            add_stroop(changes, changes.iter().rposition(is_entry).unwrap());
        }
        assert_eq!(blamed(&run(&ledgers).await, "balances"), damaged);
    });
}

#[test]
fn a_repeated_chain_passes() {
    let mut chain = Chain::new(&Network::generated(), LedgerSeq(FIRST));
    let made = vec![busy_ledger(&mut chain), busy_ledger(&mut chain)];
    let inflation = Rarity::Inflation.ledgers().to_vec();
    let refund = Rarity::FeeBumpRefundInProtocol20.ledgers().to_vec();
    let sources = [(Network::generated(), made), (Network::pubnet(), [inflation, refund].concat())];
    block_on(async {
        for (network, source) in sources {
            let dir = TempDir::new().unwrap();
            let source = source.iter().map(LedgerParts::bytes);
            repeat(dir.path(), &network, Batching::default(), source, 9).unwrap();
            let report = run_on(Folder::at(dir.path()).await, network).await;
            assert_ok(&report);
            assert_eq!(gate(&report, "balances").checked, 9);
        }
    });
}

/// `corpus.rs` runs the gate on `ledgers/` and `core-streams/`. The other regressions were made
/// with fees that no entry pays.
#[test]
fn the_rest_of_the_corpus_passes() {
    let Some(corpus) = corpus() else { return };
    let chains = [
        ("load-test/load-test-ledgers-v27.xdr.zstd", "Apply Load", 30),
        ("history-archive/ledgers-it-covers", "testnet", 3),
        ("regressions/ignored-band-relay", "generated", 1),
        ("regressions/reserved-json-key", "generated", 1),
    ];
    block_on(async {
        for (path, network, ledgers) in chains {
            let report =
                run_on(Folder::at(&corpus.join(path)).await, network.parse().unwrap()).await;
            assert_ok(&report);
            assert_eq!(gate(&report, "balances").checked, ledgers, "{path}");
        }
    });
}
