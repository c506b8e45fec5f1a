//! Real ledgers: the known answers, and Stellar's own clients.

use std::{env, fs, path::Path, process::Command};

use ledgerproof_containers::testing::corpus;
use ledgerproof_core::Hash;
use serde_json::{Value, json};

use super::{Server, after, column, items, plain, serve};
use crate::support::{Indexer, Process, json_lines, text};

const LEDGER: u32 = 63_092_990;

fn known_answers(corpus: &Path) -> Vec<Value> {
    json_lines(&fs::read_to_string(corpus.join("expected/rpc-events.jsonl")).unwrap())
}

/// Ingests these ranges of mainnet, and serves them with their bucket.
fn serving(corpus: &Path, ranges: &[(u32, u32)], keep: &str) -> (Indexer, Server) {
    let indexer = Indexer::new();
    let bucket = text(&corpus.join("ledgers/pubnet"));
    for (first, last) in ranges {
        let range = [format!("--from={first}"), format!("--to={last}")];
        indexer.ok(&[
            "ingest",
            &bucket,
            &range[0],
            &range[1],
            "--source=sdex",
            "--lake-keep",
            keep,
        ]);
    }
    let server = serve(&indexer, &[&bucket]);
    (indexer, server)
}

fn line(event: &Value) -> String {
    let names = ["id", "txHash", "contractId"].map(|name| event[name].clone());
    let fields = [&names[..], &items(&event["topic"]), &[event["value"].clone()]].concat();
    fields.iter().map(plain).collect::<Vec<_>>().join(" ") + "\n"
}

#[test]
fn events_equal_the_known_answers() {
    let Some(corpus) = corpus() else { return };
    let known = known_answers(&corpus);
    let ledger = |due: &Value| u32::try_from(due["ledger"].as_u64().unwrap()).unwrap();
    let ranges: Vec<_> = known.iter().map(|due| (ledger(due), ledger(due))).collect();
    assert_eq!(ranges.len(), 3);
    let (_indexer, server) = serving(&corpus, &ranges, "all");
    for due in &known {
        let params = json!({"startLedger": due["ledger"], "pagination": {"limit": 10_000}});
        let events = items(&server.call("getEvents", &params)["events"]);
        assert_eq!(events.len(), due["count"]);
        assert_eq!([&events[0], events.last().unwrap()], [&due["first"], &due["last"]]);
        assert_eq!(Hash::of(events.iter().map(line)).to_string(), due["sha256"]);
    }
}

#[test]
fn a_page_of_busy_ledgers_fits_the_clients_limit_and_the_next_goes_on() {
    let Some(corpus) = corpus() else { return };
    let (_indexer, server) = serving(&corpus, &[(LEDGER, LEDGER + 8)], "index");
    let first = server.call("getLedgers", &json!({"startLedger": LEDGER}));
    assert!(first.to_string().len() < 10 << 20);
    let second = server.call("getLedgers", &after(&first["cursor"]));
    let sequences = [first, second].map(|page| column(&page["ledgers"], "sequence"));
    assert!(!sequences[1].is_empty());
    assert_eq!(sequences.concat(), (LEDGER..=LEDGER + 8).collect::<Vec<_>>());
}

/// Runs the client that a variable names. It prints each event of a ledger, and then two lines.
fn check_client(variable: &str, arguments: &[&str]) {
    let Some(program) = env::var_os(variable) else {
        return eprintln!("SKIPPED: {variable} does not name the program");
    };
    let Some(corpus) = corpus() else { return };
    let due = known_answers(&corpus).into_iter().find(|it| it["ledger"] == LEDGER).unwrap();
    let (_indexer, server) = serving(&corpus, &[(LEDGER, LEDGER)], "all");
    let mut client = Command::new(program);
    client.args(arguments).args([format!("{}/rpc", server.url), LEDGER.to_string()]);
    client.env("NO_PROXY", "127.0.0.1").env("no_proxy", "127.0.0.1");
    let printed = Process::start(client).wait().exits(0).stdout;
    let (events, rest) = printed.split_once("transaction ").unwrap();
    assert_eq!(Hash::of([events]).to_string(), due["sha256"]);
    // The ledger's last event is the refund of a call that failed.
    let hash = plain(&due["last"]["txHash"]);
    let others = format!("50 transactions, 1 ledgers, latest {LEDGER}");
    assert_eq!(rest, format!("{hash} FAILED {LEDGER}\n{others}\n"));
}

#[test]
fn the_python_sdk_pages_through_events_and_fetches_a_transaction() {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/rpc_client.py");
    check_client("LEDGERPROOF_RPC_CLIENTS", &[script]);
}

#[test]
fn the_rust_client_pages_through_events_and_fetches_a_transaction() {
    check_client("LEDGERPROOF_RPC_RUST_CLIENT", &[]);
}
