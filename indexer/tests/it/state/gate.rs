use std::fs;

use ledgerproof_core::{Address, Network};
use ledgerproof_fixtures::{LedgerParts, id};
use serde_json::{Value, json};
use stellar_xdr::{LedgerEntryChange, LedgerEntryData, TransactionMeta};

use super::{story, usd};
use crate::{
    api::Server,
    support::{Indexer, text},
};

const VERIFY: [&str; 6] = ["verify", "chain", "--history-archive", "archive", "--format", "json"];

pub(super) fn state_gate(report: &Value) -> &Value {
    report["gates"].as_array().unwrap().iter().find(|gate| gate["name"] == "state").unwrap()
}

fn ranges(all: &[(u32, u32)]) -> Value {
    all.iter().map(|(first, last)| json!({"first": first, "last": last})).collect()
}

#[test]
fn it_covers_whole_spans_only_and_forgets_those_that_are_written_again() {
    let indexer = Indexer::new();
    story(&indexer);
    indexer.ok(&["ingest", "chain", "--watch", "all"]);
    let without_archive = indexer.json(&["verify", "--format", "json"]);
    assert_eq!(state_gate(&without_archive)["status"], "skipped");
    assert_eq!(without_archive["verdict"]["state_checked"], json!([]));

    let report = indexer.json(&VERIFY);
    let covered = ranges(&[(60, 63), (76, 127)]);
    assert_eq!(state_gate(&report)["ledgers"], covered, "{report:#}");
    assert_eq!(report["verdict"]["state_checked"], covered);
    let unchecked = report["unchecked"].as_array().unwrap();
    let edges = unchecked.iter().find(|it| it["why"].as_str().unwrap().contains("share a bucket"));
    assert_eq!(edges.unwrap()["ledgers"], ranges(&[(64, 75), (128, 130)]));

    let server = Server::start(&indexer, &[]);
    let supply = format!("/v1/supply?asset={}", id::asset_name(&usd()));
    let checked =
        |query: &str| server.get(&format!("{supply}{query}"))["coverage"]["state_checked"].clone();
    assert_eq!(checked("&basis=holdings"), covered);
    assert_eq!(checked("&basis=holdings&from=120"), ranges(&[(120, 127)]));
    assert_eq!(checked(""), Value::Null);
    indexer.ok(&["rebuild", "--source", "holdings", "--from", "127", "--to", "127", "--write"]);
    assert_eq!(checked("&basis=holdings"), ranges(&[(60, 63), (76, 95)]));
    let again = indexer.json(&[&VERIFY[..], &["--incremental"]].concat());
    assert_eq!(again["verdict"]["state_checked"], covered);
}

#[test]
fn one_stroop_that_every_other_gate_accepts_is_caught_and_named() {
    let indexer = Indexer::new();
    let mut ledgers = story(&indexer);
    // A false exporter gives Bob one stroop more, before and after each of his payments.
    let bob = id::account("bob");
    for (_, meta) in ledgers.iter_mut().flat_map(LedgerParts::applied_mut) {
        let TransactionMeta::V4(meta) = meta else { panic!("not meta v4") };
        for change in meta.operations.iter_mut().flat_map(|op| op.changes.0.iter_mut()) {
            if let LedgerEntryChange::State(entry) | LedgerEntryChange::Updated(entry) = change
                && let LedgerEntryData::Trustline(line) = &mut entry.data
                && line.account_id == bob
            {
                line.balance += 1;
            }
        }
    }
    indexer.write_bucket("forged", &ledgers);
    indexer.ok(&["ingest", "forged", "--watch", "all"]);
    indexer.ok(&["verify", "forged"]);

    let report = indexer.run(&[&["verify", "forged"], &VERIFY[2..]].concat()).exits(1);
    let report: Value = serde_json::from_str(&report.stdout).unwrap();
    let gates = report["gates"].as_array().unwrap();
    assert_eq!(gates.iter().filter(|gate| gate["status"] == "failed").count(), 1);
    let finding = &state_gate(&report)["findings"][0];
    let key = format!("trustline {} {}", Address::from(&bob), id::asset_name(&usd()));
    assert_eq!(
        json!([finding["ledger"], finding["through"], finding["row"]]),
        json!([76, 107, key]),
        "{report:#}"
    );
    assert_eq!(
        json!([finding["expected"], finding["found"]]),
        json!([{"balance": "4"}, {"balance": "5"}])
    );
    assert_eq!(report["verdict"]["state_checked"], ranges(&[(60, 63), (124, 127)]));

    // The failure stands until the same gate passes those ledgers.
    indexer.ok(&["repair", "chain", "--write"]);
    assert_eq!(indexer.json(&["verify", "--format", "json"])["verdict"]["ok"], false);
    assert_eq!(indexer.json(&VERIFY)["verdict"]["ok"], true);
}

#[test]
fn a_false_or_missing_bucket_blames_no_stored_ledger() {
    let indexer = Indexer::new();
    story(&indexer);
    indexer.ok(&["ingest", "chain", "--from", "100"]);
    let list = fs::read(indexer.dir().join("archive/history/00/00/00/history-0000007f.json"));
    let list: Value = serde_json::from_slice(&list.unwrap()).unwrap();
    let path = |bucket: &str| {
        let hash = list["currentBuckets"][1][bucket].as_str().unwrap();
        let (a, b, c) = (&hash[..2], &hash[2..4], &hash[4..6]);
        indexer.dir().join(format!("archive/bucket/{a}/{b}/{c}/bucket-{hash}.xdr.gz"))
    };
    fs::copy(path("snap"), path("curr")).unwrap();
    let report: Value = serde_json::from_str(&indexer.run(&VERIFY).exits(1).stdout).unwrap();
    assert_eq!(state_gate(&report)["findings"][0]["store"], "file");
    assert_eq!(report["verdict"]["lake"]["failed"], json!({}));

    fs::remove_file(path("curr")).unwrap();
    let report = indexer.json(&VERIFY);
    assert_eq!(
        json!([state_gate(&report)["status"], report["verdict"]["state_checked"]]),
        json!(["skipped", []])
    );
    indexer.run(&[&VERIFY[..], &["--gate", "state"]].concat()).exits(1);
}

/// Evictions, restores and TTLs as stellar-core made them, folded over many ledgers at once.
#[test]
fn real_changes_add_up_to_the_buckets_that_were_merged_ledger_by_ledger() {
    use ledgerproof_core::{LedgerSeq, Limits, xdr};
    use ledgerproof_fixtures::{Batching, BucketList, Chain, write_bucket};
    let Some(corpus) = ledgerproof_containers::testing::corpus() else { return };
    let network = Network::from_passphrase("(V) (;,,;) (V)");
    for name in ["standalone-evict-restore", "standalone-parallel-restore"] {
        let indexer = Indexer::without_lake();
        let folder = text(&corpus.join("ledgers").join(name));
        let objects = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
        let mut objects: Vec<_> =
            objects.filter(|it| it.extension().is_some_and(|it| it == "zst")).collect();
        objects.sort_by(|a, b| b.cmp(a));
        let read = |path| zstd::decode_all(fs::File::open(path).unwrap()).unwrap();
        let decode = |batch: Vec<u8>| xdr::decode(&batch[12..], &Limits::default()).unwrap();
        let mut ledgers: Vec<_> = objects.iter().map(read).map(decode).collect();
        let mut chain = Chain::new(&network, LedgerSeq(2 + u32::try_from(ledgers.len()).unwrap()));
        while chain.next_ledger() <= LedgerSeq(63) {
            ledgers.push(chain.close([]));
        }
        let mut list = BucketList::after(LedgerSeq(1), 23, []);
        list.publish(&mut ledgers, &network, &indexer.dir().join("archive")).unwrap();
        write_bucket(&indexer.dir().join("chain"), &network, Batching::default(), &ledgers)
            .unwrap();
        indexer.ok(&["ingest", "chain"]);
        let report = indexer.json(&[&VERIFY[..], &["--gate", "state"]].concat());
        assert_eq!(state_gate(&report)["ledgers"], ranges(&[(12, 63)]), "{name}");
    }
}
