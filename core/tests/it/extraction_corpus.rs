//! Real ledgers, held to what other SDKs count in them.

use std::fs;
use std::path::Path;

use bytes::Bytes;
use ledgerproof_containers::testing::corpus;
use ledgerproof_core::lake::{ChangeKind, ChangeStage, Evidence, LakeLedger, LakeTable};
use ledgerproof_core::{Limits, Network, recognise_network};
use serde_json::{Value, json};

use crate::support::{bucket, core_stream, extract_on, json_lines, pubnet_ledger, standalone};

/// Extracts ledgers, checks what holds for every honest export, and describes each.
fn describe<T>(
    network: &Network,
    ledgers: impl IntoIterator<Item = Bytes>,
    describe: impl Fn(&LakeLedger) -> T,
) -> Vec<T> {
    let mut previous = None;
    let described = ledgers.into_iter().map(|bytes| {
        let ledger = extract_on(network, bytes).unwrap();
        for &table in LakeTable::ALL {
            assert_eq!(ledger.row_count(table) as u64, ledger.head.row_count(table));
        }
        assert!(ledger.events.iter().all(|event| event.evidence != Evidence::Unproven));
        let link = ledger.head.link();
        assert!(
            previous.replace(link).is_none_or(|previous| !link.contradicts(&previous)),
            "{link:?}"
        );
        describe(&ledger)
    });
    described.collect()
}

fn counts(ledger: &LakeLedger) -> Value {
    let head = &ledger.head;
    json!({
        "ledger": head.ledger,
        "hash": head.hash,
        "tx_count": head.tx_count,
        "successful_tx_count": head.successful_tx_count,
        "op_count": head.op_count,
        "op_event_count": head.op_event_count,
        "tx_event_count": head.tx_event_count,
        "classic_trade_count": head.classic_trade_count,
    })
}

/// The records that the rows stand for, as the Go SDK counts them: without upgrades.
fn wire_changes(ledger: &LakeLedger) -> Value {
    let changes = || {
        ledger
            .changes
            .iter()
            .filter(|row| !matches!(row.stage, ChangeStage::Upgrade | ChangeStage::Eviction))
    };
    let by_kind = ChangeKind::ALL
        .iter()
        .map(|&kind| (kind.name(), changes().filter(|row| row.change == kind).count()));
    let states = ("state", changes().filter(|row| row.before_xdr.is_some()).count());
    by_kind.chain([states]).filter(|&(_, count)| count > 0).collect()
}

fn assert_lines(found: impl IntoIterator<Item = Value>, corpus: &Path, file: &str, pointer: &str) {
    let (found, expected): (Vec<_>, _) =
        (found.into_iter().collect(), json_lines(&corpus.join("expected").join(file)));
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(&expected) {
        assert_eq!(Some(found), expected.pointer(pointer), "ledger {}", expected["ledger"]);
    }
}

#[test]
fn pubnet_counts_and_hashes_equal_the_sdks() {
    let Some(corpus) = corpus() else { return };
    let ledgers = bucket(&corpus.join("ledgers/pubnet"));
    let described =
        describe(&Network::pubnet(), ledgers, |ledger| (counts(ledger), wire_changes(ledger)));
    let (counts, changes): (Vec<_>, Vec<_>) = described.into_iter().unzip();
    assert_lines(counts, &corpus, "pubnet.ledgers.jsonl", "");
    assert_lines(changes, &corpus, "pubnet.go-sdk.jsonl", "/wire_entry_changes");
}

#[test]
fn testnet_counts_and_hashes_equal_the_sdks() {
    let Some(corpus) = corpus() else { return };
    let found =
        describe(&Network::testnet(), bucket(&corpus.join("ledgers/testnet-batched")), counts);
    assert_lines(found, &corpus, "testnet-batched.ledgers.jsonl", "");
}

#[test]
fn an_older_export_gives_the_same_transactions_and_changes() {
    let Some(corpus) = corpus() else { return };
    let older: Vec<_> = bucket(&corpus.join("ledgers/pubnet-meta-v2")).collect();
    assert_eq!(recognise_network(&older[0], &Limits::default()), Some(Network::pubnet()));
    let older = describe(&Network::pubnet(), older, LakeLedger::clone);
    assert_eq!(older.len(), 11);
    for older in older {
        let newer =
            extract_on(&Network::pubnet(), pubnet_ledger(&corpus, older.sequence().0)).unwrap();
        assert!(older.transactions == newer.transactions && older.operations == newer.operations);
        assert!(older.changes == newer.changes, "ledger {}", older.sequence());
    }
}

#[test]
fn every_chain_from_stellar_cores_tests_extracts() {
    let Some(corpus) = corpus() else { return };
    let folders = fs::read_dir(corpus.join("ledgers")).unwrap().map(Result::unwrap);
    let folders =
        folders.filter(|folder| folder.file_name().to_string_lossy().starts_with("standalone"));
    let streams = ["change-order.xdr", "ttl-maximum.xdr"].map(|name| core_stream(&corpus, name));
    let chains: Vec<Vec<Bytes>> =
        folders.map(|folder| bucket(&folder.path()).collect()).chain(streams).collect();
    assert_eq!(chains.len(), 8);
    for ledgers in chains {
        assert!(
            describe(&standalone(), ledgers, |ledger| ledger.head.tx_count)
                .iter()
                .any(|&txs| txs > 0)
        );
    }
}
