//! A cursor never passes a ledger that is missing, damaged or known to be wrong.

use ledgerproof_containers::testing::eventually;
use ledgerproof_fixtures::{Op, Tx, event, id, val};
use serde_json::{Value, json};
use stellar_xdr::LedgerCloseMeta;

use super::{Server, after, chain, column, holding, serve};

/// Ledgers 100 to 107, each with one transaction and one event of the contract `a`.
fn ledgers() -> Vec<LedgerCloseMeta> {
    let ping = event::new(id::contract("a"), [val::sym("ping")], val::u32(1));
    let call = Op::call(id::contract("a"), "f", []).event(ping);
    let mut chain = chain();
    (0..8).map(|_| chain.close([Tx::new(id::account("caller"), [call.clone()])])).collect()
}

fn of_contract(mut params: Value) -> Value {
    params["filters"] = json!([{"contractIds": [id::contract("a")]}]);
    params
}

/// Each method's page from ledger 100 ends at 102, and the next is refused.
#[track_caller]
fn stops_before_103(server: &Server, code: i32, why: &str) {
    for (method, name, field) in [
        ("getEvents", "events", "ledger"),
        ("getTransactions", "transactions", "ledger"),
        ("getLedgers", "ledgers", "sequence"),
    ] {
        let page = server.call(method, &of_contract(json!({"startLedger": 100})));
        assert_eq!(column(&page[name], field), [100, 101, 102], "{method}");
        assert_eq!([&page["oldestLedger"], &page["latestLedger"]], [105, 107]);
        server.refuses(method, &of_contract(after(&page["cursor"])), code, why);
        server.refuses(method, &json!({"startLedger": 104}), code, why);
    }
}

fn ledgers_with_events(server: &Server) -> Vec<Value> {
    let page = server.call("getEvents", &of_contract(json!({"startLedger": 100})));
    column(&page["events"], "ledger")
}

#[test]
fn only_the_newest_run_is_advertised_and_an_older_one_ends_at_its_gap() {
    let ledgers = ledgers();
    let indexer = holding(&ledgers[..3]);
    indexer.write_bucket("whole", &ledgers);
    indexer.ok(&["ingest", "whole", "--from", "105"]);
    let server = serve(&indexer, &["whole"]);
    stops_before_103(&server, -32_600, "the index lacks ledgers 103-104. It has 100-102, 105-107");

    indexer.ok(&["ingest", "whole"]);
    eventually("the gap closes", || (ledgers_with_events(&server).len() == 8).then_some(()));
}

#[test]
fn a_damaged_ledger_is_named_or_read_from_the_bucket_and_one_that_failed_is_a_gap() {
    let indexer = holding(&ledgers());
    // A read that filtered in SQL would skip these events, and find nothing amiss.
    indexer.sql("lake", "ALTER TABLE contract_events UPDATE contract = NULL WHERE ledger = 103");
    let alone = serve(&indexer, &[]);
    let page = alone.call("getEvents", &of_contract(json!({"startLedger": 100})));
    assert_eq!(column(&page["events"], "ledger"), [100, 101, 102]);
    let why = "ledger 103: the lake's copy fails its digest";
    alone.refuses("getEvents", &of_contract(after(&page["cursor"])), -32_603, why);
    assert_eq!(ledgers_with_events(&serve(&indexer, &["chain"])).len(), 8);

    // No digest covers the index, so only `verify` can find this.
    indexer.sql("lake", "ALTER TABLE index_mentions DELETE WHERE ledger = 104");
    indexer.run(&["verify", "--gate", "chain"]).exits(1);
    let server = serve(&indexer, &["chain"]);
    stops_before_103(&server, -32_600, "ledgers 103-104 failed verification");

    indexer.ok(&["repair", "chain", "--write"]);
    eventually("it is whole again", || (ledgers_with_events(&server).len() == 8).then_some(()));
}
