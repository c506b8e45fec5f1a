//! Stores that a release wrote open, migrate, verify and give the same answers, with no bucket.
//!
//! `tests/released/record.py` made each recording, with that release's binary.

use std::collections::BTreeMap;

use flate2::read::GzDecoder;
use serde::Deserialize;
use serde_json::Value;
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tokio::runtime::Runtime;

use super::{Server, gaps, items, plain, stream::Reader};
use crate::support::Indexer;

const FIRST_RELEASE: &[u8] = include_bytes!("../../released/0.1.0.json.gz");

#[derive(Deserialize)]
struct Recording {
    lake: Vec<LakeTable>,
    /// A dump, in SQL.
    served: String,
    digest: Value,
    /// By path.
    answers: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
struct LakeTable {
    name: String,
    create: String,
    /// RowBinary, in hex.
    rows: String,
}

/// Databases as the release left them, on which no later code has run.
fn restore(recording: &[u8]) -> (Indexer, Recording) {
    let recording: Recording = serde_json::from_reader(GzDecoder::new(recording)).unwrap();
    let indexer = Indexer::new();
    Runtime::new().unwrap().block_on(async {
        restore_lake(indexer.variable("LEDGERPROOF_LAKE"), &recording.lake).await;
        let url = indexer.variable("LEDGERPROOF_SERVED");
        let (server, database) = url.rsplit_once('/').unwrap();
        let create = format!("CREATE DATABASE {database}");
        for (url, sql) in
            [(&*format!("{server}/postgres"), create), (url, recording.served.clone())]
        {
            let mut connection = PgConnection::connect(url).await.unwrap();
            sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut connection).await.unwrap();
        }
    });
    (indexer, recording)
}

async fn restore_lake(url: &str, tables: &[LakeTable]) {
    let (server, database) = url.rsplit_once('/').unwrap();
    let http = super::http_client();
    let run = async |query: &[(&str, &str)], body: Vec<u8>| {
        let reply = http.post(server).query(query).body(body).send().await.unwrap();
        assert!(reply.status().is_success(), "{}", reply.text().await.unwrap());
    };
    run(&[], format!("CREATE DATABASE {database}").into()).await;
    for table in tables {
        run(&[("database", database)], table.create.clone().into()).await;
        if !table.rows.is_empty() {
            let insert = format!("INSERT INTO {} FORMAT RowBinary", table.name);
            let query = [("database", database), ("query", &insert)];
            run(&query, hex::decode(&table.rows).unwrap()).await;
        }
    }
}

fn serve(indexer: &Indexer) -> Server {
    Server::start(indexer, &["--max-page-rows", "10000"])
}

fn table_digest<'a>(digest: &'a Value, table: &str) -> &'a Value {
    digest["served"].as_array().unwrap().iter().find(|it| it["table"] == table).unwrap()
}

#[test]
fn the_first_releases_stores_open_verify_and_give_the_same_answers() {
    let (indexer, recording) = restore(FIRST_RELEASE);
    indexer.ok(&["migrate"]);
    let server = serve(&indexer);
    for (path, answer) in &recording.answers {
        assert_eq!(server.get(path)["data"], answer["data"], "{path}");
    }
    // That release did not say where it skipped an event.
    assert_eq!(gaps(&server.get("/v1/trades?source=soroswap")), ["older_release 1024-1047"]);
    assert!(gaps(&server.get("/v1/trades?source=sdex")).is_empty());

    let sources = items(&server.get("/v1/coverage")["served"]["sources"]);
    assert!(sources.iter().any(|it| it["name"] == "aquarius" && it["stale"][0]["first"] == 1_024));

    let report = indexer.json(&["verify", "--format", "json"]);
    let unchecked = items(&report["unchecked"]);
    assert!(unchecked.iter().all(|it| it["why"] == "their rows are stale"), "{unchecked:?}");
    server.soon("/v1/trades?source=soroswap", |page| gaps(page).is_empty());

    indexer.ok(&["rebuild", "--stale", "--write"]);
    assert_eq!(indexer.json(&["verify", "--format", "json"])["unchecked"], Value::Array(vec![]));
    for (path, answer) in &recording.answers {
        let page = server.soon(path, |page| gaps(page).is_empty());
        let rows =
            |page: &Value| page["data"].as_array().cloned().unwrap_or(vec![page["data"].clone()]);
        let now = rows(&page);
        // A mended or new source may give more.
        for row in rows(answer) {
            assert!(now.contains(&row), "{path} has lost {row}");
        }
    }
    // The new source watches what the others did.
    let movements = serve(&indexer).get("/v1/movements?asset=native");
    assert!(gaps(&movements).is_empty() && !items(&movements["data"]).is_empty());
    let digest = indexer.json(&["digest", "--format", "json"]);
    assert_eq!(digest["lake"], recording.digest["lake"]);
    for table in ["ledgers", "trades", "oracle_updates", "token_transfers", "candles"] {
        assert_eq!(table_digest(&digest, table), table_digest(&recording.digest, table));
    }
}

#[test]
fn the_first_releases_stream_ids_and_fee_bumps_still_lead_to_their_rows() {
    let (indexer, recording) = restore(FIRST_RELEASE);
    let server = serve(&indexer);
    let (mut reader, _) = Reader::open(&server, "table=trades", "1");
    assert_eq!(reader.next(&server).data["ledger"], 1_032);
    server.ask("/v1/stream?after=99").is_problem(400, "not of this store's log");

    let sql = "SELECT tx_hash, inner_tx_hash FROM transactions WHERE inner_tx_hash IS NOT NULL";
    let trades = items(&recording.answers["/v1/trades?limit=10000"]["data"]);
    let has_trades = |tx: &&Value| trades.iter().any(|it| it["tx_hash"] == tx["tx_hash"]);
    let fee_bumps = indexer.sql("lake", sql);
    let fee_bump = fee_bumps.iter().find(has_trades).unwrap();
    let path = format!("/v1/trades?tx_hash={}", plain(&fee_bump["inner_tx_hash"]));
    assert_eq!(server.get(&path)["data"][0]["tx_hash"], fee_bump["tx_hash"]);

    let indexer = indexer.with("LEDGERPROOF_LAKE", "none");
    let page = serve(&indexer).get(&format!("{path}&source=sdex"));
    assert_eq!(gaps(&page), ["older_release 1024-1047"]);
}

#[test]
fn an_upgrade_reads_no_history_from_the_bucket() {
    let (indexer, _) = restore(FIRST_RELEASE);
    let indexer = indexer.with("LEDGERPROOF_LAKE", "none");
    indexer.ok(&["fixture", "generate", "--out", "later", "--from", "2000", "--ledgers", "1"]);
    // The bucket lacks the history, so an attempt to read it would fail the run.
    indexer.run(&["ingest", "later"]).exits(0).logs(&["ledgers 1024-1047 are left stale"]);
    let page = serve(&indexer).get("/v1/trades?source=aquarius&to=1047");
    assert!(gaps(&page) == ["stale 1024-1047"] && !items(&page["data"]).is_empty(), "{page}");
}
