//! Any contract chooses the keys of the JSON that its events become.

use ledgerproof_core::{LedgerSeq, Network, table::parse_json};
use ledgerproof_fixtures::{Chain, Op, Tx, event, id, val};
use reqwest::Method;
use serde_json::{Value, json};

use super::{Server, plain};
use crate::support::Indexer;

#[test]
fn keys_that_the_json_library_reserves_read_back_as_they_were_stored() {
    let raw = "$serde_json::private::RawValue";
    let number = "$serde_json::private::Number";
    let entries = [(raw, "[1]"), (raw, "no JSON"), (number, "1")];
    let token = id::contract("a stranger");
    let events = entries.map(|(key, value)| {
        let body = val::map_of([(val::string(key), val::string(value))]);
        event::new(token, [val::sym("transfer")], body)
    });
    let tx = Tx::new(id::account("alice"), [Op::call(token, "f", []).events(events)]);
    let ledger = Chain::new(&Network::generated(), LedgerSeq(500)).close([tx]);
    let indexer = Indexer::new();
    indexer.write_bucket("chain", &[ledger]);
    indexer.ok(&["ingest", "chain", "--watch", "all"]);
    indexer.ok(&["verify", "chain"]);
    indexer.ok(&["fixture", "capture", "chain", "--out", "case"]);
    indexer.ok(&["fixture", "replay", "case", "--accept"]);
    indexer.ok(&["fixture", "replay", "case"]);

    let expected = entries.map(|(key, value)| json!({key: value}));
    let data = |row: &Value| row["fields"]["data"].clone();
    let sql = "SELECT fields, tx_hash FROM protocol_events ORDER BY id";
    let printed = indexer.ok(&["sql", "served", sql, "--format", "jsonl"]);
    let rows: Vec<_> = printed.lines().map(|line| parse_json(line).unwrap()).collect();
    assert_eq!(rows.iter().map(data).collect::<Vec<_>>(), expected);

    let server = Server::start(&indexer, &[]);
    let tx = plain(&rows[0]["tx_hash"]);
    let body = |path: &str| {
        let request = server.request(Method::GET, path);
        server.runtime.block_on(async { request.send().await?.text().await }).unwrap()
    };
    for (path, list) in [
        (format!("/v1/transactions/{tx}"), "/rows/protocol_events"),
        (format!("/v1/proofs/{tx}"), "/rows/protocol_events"),
        ("/v1/events".to_owned(), "/data"),
    ] {
        let reply = parse_json(&body(&path)).unwrap();
        let rows =
            reply.pointer(list).and_then(Value::as_array).unwrap_or_else(|| panic!("{reply}"));
        assert_eq!(rows.iter().map(data).collect::<Vec<_>>(), expected, "{path}");
    }
    indexer.write("proof.json", body(&format!("/v1/proofs/{tx}")));
    indexer.ok(&["check-proof", "proof.json", "--consistency-only"]);
}
