use std::{fs, io::Write};

use flate2::{Compression, write::GzEncoder};
use ledgerproof_containers::testing::corpus;
use ledgerproof_core::Hash;
use ledgerproof_fixtures::{LedgerParts, encode, entry, id, record_marked};
use serde_json::{Value, json};
use stellar_xdr::BucketEntry;

use super::story;
use crate::support::{Indexer, json_lines, text};

const TRUSTLINES: [&str; 5] = ["state", "decode", "archive", "--table", "trustlines"];

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn balances(stdout: &str) -> Vec<u64> {
    let amount = |row: &Value| row["balance"].as_str().unwrap().parse().unwrap();
    let mut balances: Vec<_> = json_lines(stdout).iter().map(amount).collect();
    balances.sort_unstable();
    balances
}

#[test]
fn it_prints_a_checkpoint_and_says_what_vouches_for_its_header() {
    let indexer = Indexer::unconfigured();
    let ledgers = story(&indexer);
    let hash = |ledger: usize| Hash(ledgers[ledger - 60].header().hash.0);
    let decode = |flags: &[&str]| indexer.run(&[&TRUSTLINES[..], flags].concat());

    let newest = decode(&[]).exits(0).logs(&["header 127:", "is not anchored"]);
    assert_eq!(balances(&newest.stdout), [6, 42, 594, 9_000]);
    let trusted = format!("100:{}", hash(100));
    let earlier = decode(&["--trusted", &trusted]).exits(0);
    let earlier = earlier.logs(&["header 63:", "anchored by the trusted hash of ledger 100"]);
    assert_eq!(balances(&earlier.stdout), [0, 42, 100, 9_000]);

    let false_hash = format!("100:{}", hash(101));
    let refusals = [
        (vec!["--trusted", &false_hash], 1, "has another ledger 100"),
        (vec!["--trusted", &trusted, "--at", "127"], 2, "cannot vouch for 127"),
        (vec!["--at", "100"], 2, "give --at 63 or 127"),
        (vec!["--at", "191"], 1, "has no ledger/00/00/00/ledger-000000bf"),
    ];
    for (flags, code, message) in refusals {
        assert_eq!(decode(&flags).exits(code).logs(&[message]).stdout, "");
    }
}

#[test]
fn a_false_bucket_or_list_is_refused_before_anything_is_printed() {
    let indexer = Indexer::unconfigured();
    story(&indexer);
    let list_path = indexer.dir().join("archive/history/00/00/00/history-0000007f.json");
    let mut list: Value = serde_json::from_slice(&fs::read(&list_path).unwrap()).unwrap();
    let hash = list["currentBuckets"][10]["curr"].as_str().unwrap().to_owned();
    let name =
        format!("bucket/{}/{}/{}/bucket-{hash}.xdr.gz", &hash[..2], &hash[2..4], &hash[4..6]);
    let path = indexer.dir().join("archive").join(&name);
    let honest = fs::read(&path).unwrap();
    let rich = entry::trustline(&id::account("forger"), &super::usd(), 1 << 50);
    let rich = record_marked([encode(&BucketEntry::Liveentry(rich))]);
    let cases = [
        (gzip(&rich), "its content has the hash"),
        (honest[..honest.len() - 9].to_vec(), "it is truncated"),
        (gzip(&rich).repeat(10_000), "not in the order of their keys"),
        (gzip(&[]).repeat(200_000), "has no end"),
        (gzip(&vec![0; 1 << 20]), "not record-marked"),
    ];
    for (bytes, why) in cases {
        fs::write(&path, bytes).unwrap();
        let refused = indexer.run(&TRUSTLINES).exits(1).logs(&[&name, why]);
        assert!(refused.stdout.is_empty() && !refused.stderr.contains("the buckets give"));
    }
    list["currentBuckets"][10]["curr"] = json!(Hash::default());
    fs::write(list_path, list.to_string()).unwrap();
    indexer.run(&TRUSTLINES).exits(1).logs(&["do not give the bucketListHash of header 127"]);
}

#[test]
fn every_table_of_testnet_has_its_known_count_under_the_validators_votes() {
    let Some(corpus) = corpus() else { return };
    let indexer = Indexer::unconfigured();
    let archive = text(&corpus.join("archives/testnet-2025"));
    let expected = fs::read_to_string(corpus.join("expected/state-testnet-2025.jsonl")).unwrap();
    let expected = json_lines(&expected).into_iter().find(|it| it["checkpoint"] == 9_983).unwrap();
    let tables = [
        ("offers", "OFFER", "selling"),
        ("liquidity_pools", "LIQUIDITY_POOL", "reserve_a"),
        ("claimable_balances", "CLAIMABLE_BALANCE", "balance_id"),
        ("account_data", "DATA", "name"),
        ("contract_data", "CONTRACT_DATA", "durability"),
        ("contract_code", "CONTRACT_CODE", "wasm"),
    ];
    for (table, kind, column) in tables {
        let decode = ["state", "decode", &archive, "--validators", "testnet", "--table", table];
        let done = indexer.run(&decode).exits(0).logs(&["header 9983:", "anchored by the votes"]);
        let rows = json_lines(&done.stdout);
        assert_eq!(json!(rows.len()), expected["entries"][kind], "{table}");
        assert!(rows.iter().all(|row| row[column].is_string()), "{table}");
    }
}
