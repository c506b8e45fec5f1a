//! Real ledgers, from a bucket to both stores.

use std::{fs, path::Path};

use ledgerproof_containers::testing::{TestStores, corpus};
use serde_json::Value;

use crate::support::{Indexer, json_lines, s3::TestS3, text};

const COUNTS: &str = "ledger, hash, tx_count, successful_tx_count, op_count, op_event_count, \
                      tx_event_count, classic_trade_count";
const TRADE: &str =
    "source, ledger, tx_hash, op_index, sold_asset, sold_amount, bought_asset, bought_amount";

fn expected(corpus: &Path, name: &str) -> Vec<Value> {
    json_lines(&fs::read_to_string(corpus.join("expected").join(name)).unwrap())
}

/// Equal in the given columns, in any order.
#[track_caller]
fn assert_same(found: &[Value], expected: &[Value], columns: &str) {
    let sorted = |rows: &[Value]| {
        let cells = |row: &Value| columns.split(", ").map(|it| row[it].to_string()).collect();
        let mut rows: Vec<Vec<String>> = rows.iter().map(cells).collect();
        rows.sort();
        rows
    };
    assert!(!expected.is_empty());
    assert_eq!(sorted(found), sorted(expected));
}

fn check_counts(indexer: &Indexer, bucket: &str, expected: &[Value]) {
    assert_same(&indexer.rows(&["decode", bucket, "--table", "ledgers"]), expected, COUNTS);
    assert_same(&indexer.sql("lake", &format!("SELECT {COUNTS} FROM ledgers")), expected, COUNTS);
}

#[test]
fn pubnet_needs_no_configuration_and_gives_the_expected_rows() {
    let Some(corpus) = corpus() else { return };
    let indexer = Indexer::unconfigured();
    let bucket = text(&corpus.join("ledgers/pubnet"));
    indexer.run(&["ingest", &bucket]).exits(0).logs(&["started ClickHouse and Postgres"]);

    let report = indexer.json(&["verify", &bucket, "--format", "json"]);
    for gate in report["gates"].as_array().unwrap() {
        // The corpus has no archive of these ledgers.
        let status = if gate["name"] == "state" { "skipped" } else { "passed" };
        assert_eq!(gate["status"], status, "{gate}");
    }
    check_counts(&indexer, &bucket, &expected(&corpus, "pubnet.ledgers.jsonl"));
    let trades = expected(&corpus, "pubnet.trades.jsonl");
    assert_same(&indexer.rows(&["decode", &bucket, "--table", "trades"]), &trades, TRADE);
    assert_same(&indexer.sql("served", "SELECT * FROM trades"), &trades, TRADE);

    let digest = indexer.digest();
    indexer.ok(&["rebuild", "--source", "aquarius", "--write"]);
    assert_eq!(indexer.digest(), digest);
    assert_eq!(indexer.sql("served", "SELECT count(*) FROM trades")[0]["count"], 2_220);
    indexer.ok(&["stack", "down"]);
}

#[test]
fn real_ledgers_newest_first_leave_the_same_digest() {
    let Some(corpus) = corpus() else { return };
    let bucket = text(&corpus.join("ledgers/pubnet"));
    let ingested = |ranges: &[(&str, &str)]| {
        let indexer = Indexer::new();
        for (from, to) in ranges {
            indexer.ok(&["ingest", &bucket, "--from", from, "--to", to]);
        }
        indexer
    };
    let digest = ingested(&[("63092982", "63093001")]).digest();
    let pieces = [("63092992", "63093001"), ("63092983", "63092983"), ("63092982", "63093001")];
    let backwards = ingested(&pieces);
    assert_eq!(backwards.digest(), digest);
    backwards.ok(&["verify", "--gate", "reconcile"]);
}

#[test]
fn pubnet_from_minio_ingests_and_verifies() {
    let Some(corpus) = corpus() else { return };
    let s3 = TestStores::new().s3();
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let bucket = TestS3::create(&s3.url, &s3.access_key, &s3.secret_key, &s3.bucket).await;
        bucket.upload(&corpus.join("ledgers/pubnet"), "ledgers/pubnet").await;
    });
    let indexer = (Indexer::new().with("AWS_ENDPOINT_URL", &s3.url))
        .with("AWS_ACCESS_KEY_ID", &s3.access_key)
        .with("AWS_SECRET_ACCESS_KEY", &s3.secret_key);
    let bucket = format!("s3://{}/ledgers/pubnet", s3.bucket);
    assert!(indexer.ok(&["ingest", &bucket]).starts_with("47 ledgers ingested"));
    indexer.ok(&["verify", &bucket, "--gate", "chain,census,reconcile"]);
}

#[test]
fn every_other_bucket_ingests_and_verifies() {
    let Some(corpus) = corpus() else { return };
    let folders = fs::read_dir(corpus.join("ledgers")).unwrap().map(|entry| entry.unwrap().path());
    let folders: Vec<_> = folders.filter(|it| it.is_dir() && !it.ends_with("pubnet")).collect();
    assert!(folders.len() >= 8);
    for folder in folders {
        let indexer = Indexer::new();
        let bucket = text(&folder);
        indexer.ok(&["ingest", &bucket]);
        indexer.ok(&["verify", &bucket]);
        if folder.ends_with("testnet-batched") {
            check_counts(&indexer, &bucket, &expected(&corpus, "testnet-batched.ledgers.jsonl"));
        }
    }
}

#[test]
fn a_stream_from_stellar_core_needs_its_passphrase() {
    let Some(corpus) = corpus() else { return };
    let indexer = Indexer::new();
    let file = text(&corpus.join("core-streams/change-order.xdr"));
    indexer.run(&["ingest", &file]).exits(2).logs(&["--network"]);
    indexer.ok(&["ingest", &file, "--network", "(V) (;,,;) (V)"]);
    // The stores remember it.
    indexer.ok(&["verify", &file]);
}

#[test]
fn the_estimate_of_each_stores_growth_is_within_a_factor_of_two() {
    const USDC: &str = "USDC:GA5ZSEJYB37JRC5AVCIA5MOP4RHTM335X2KGX3IHOJAPP5RE34K4KZVN";
    let Some(corpus) = corpus() else { return };
    let indexer = Indexer::new();
    let bucket = text(&corpus.join("ledgers/pubnet"));
    let ingest = |from, to| {
        let flags = ["--from", from, "--to", to, "--watch", "native", "--watch", USDC];
        indexer.run(&[&["ingest", &bucket], &flags[..]].concat()).exits(0).stderr
    };
    let megabytes = || {
        [
            (
                "lake",
                "SELECT toString(sum(bytes_on_disk)) AS n FROM system.parts \
                      WHERE active AND database = currentDatabase()",
            ),
            ("served", "SELECT pg_database_size(current_database())::text AS n"),
        ]
        .map(|(store, sql)| {
            indexer.sql(store, sql)[0]["n"].as_str().unwrap().parse::<f64>().unwrap() / 1e6
        })
    };
    // The first ledger makes the partitions.
    ingest("63092982", "63092982");
    let before = megabytes();
    let log = ingest("63092983", "63093001");
    let after = megabytes();
    for (store, words) in ["the lake will grow by about ", "the served tier by "].iter().enumerate()
    {
        let estimate = log
            .split_once(words)
            .and_then(|(_, rest)| rest.trim_start_matches("about ").split_once(" MB"));
        let estimate: f64 = estimate.expect(&log).0.parse().unwrap();
        let grown = after[store] - before[store];
        assert!((0.5..2.0).contains(&(estimate / grown)), "{words}{estimate} MB, and grew {grown}");
    }
}
