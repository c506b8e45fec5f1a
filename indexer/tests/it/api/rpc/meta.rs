//! The methods that return meta, against the ledgers as they were built.

use ledgerproof_fixtures::{Format, LedgerParts, Op, Tx, event, id, val};
use serde_json::{Value, json};
use stellar_xdr::{Asset, LedgerCloseMeta, TransactionMeta, TransactionResultResult};

use super::{after, base64, chain, column, holding, items, serve};
use crate::support::Indexer;

/// Ledgers 100 to 104: one of each version of meta, each with four transactions, and two empty.
fn ledgers() -> Vec<LedgerCloseMeta> {
    let alice = id::account("alice");
    let pay = || Op::payment(id::account("bob"), &Asset::Native, 5);
    let mut chain = chain();
    let mut ledgers = Vec::new();
    for protocol in [19, 22, 26] {
        chain = chain.format(Format::protocol(protocol));
        let ping = event::new(id::contract("a"), [val::sym("ping")], val::u32(protocol));
        let call = Op::call(id::contract("a"), "f", []).event(ping);
        ledgers.push(chain.close([
            Tx::new(alice.clone(), [pay(), pay()]),
            Tx::new(alice.clone(), [pay()]).failed(),
            Tx::new(alice.clone(), [pay()]).fee_bump(id::account("payer")),
            Tx::new(alice.clone(), [if protocol < 20 { pay() } else { call }]),
        ]));
        if protocol > 19 {
            ledgers.push(chain.close([]));
        }
    }
    ledgers
}

/// `diagnosticEventsXdr` and `events`, by the full decoder.
fn events_of(meta: &TransactionMeta) -> Value {
    fn each<T: stellar_xdr::WriteXdr>(items: &[T]) -> Vec<String> {
        items.iter().map(base64).collect()
    }
    let (diagnostics, own, of_operations) = match meta {
        TransactionMeta::V4(meta) => {
            let operations = meta.operations.iter().map(|it| each(&it.events)).collect();
            (each(&meta.diagnostic_events), each(&meta.events), operations)
        }
        TransactionMeta::V3(stellar_xdr::TransactionMetaV3 {
            soroban_meta: Some(meta), ..
        }) => (each(&meta.diagnostic_events), vec![], vec![each(&meta.events)]),
        _ => Default::default(),
    };
    json!([diagnostics, {"transactionEventsXdr": own, "contractEventsXdr": of_operations}])
}

#[test]
fn transactions_have_their_exact_bytes_by_either_hash_and_in_pages() {
    let mut ledgers = ledgers();
    let indexer = holding(&ledgers);
    let server = serve(&indexer, &["chain"]);
    let params = json!({"startLedger": 100, "pagination": {"limit": 5}});
    assert_eq!(server.call("getTransactions", &params)["cursor"], toid(101, 1));
    let mut listed = server.page_through("getTransactions", "transactions", params).into_iter();
    for ledger in &mut ledgers {
        let header = ledger.header().header.clone();
        let envelopes: Vec<_> = ledger.envelopes_mut().iter().map(|it| base64(&**it)).collect();
        for ((pair, meta), order) in ledger.applied_mut().into_iter().zip(1..) {
            let item = listed.next().unwrap();
            assert_eq!(item["txHash"], pair.transaction_hash.to_string());
            assert_eq!(item["status"], if order == 2 { "FAILED" } else { "SUCCESS" });
            assert_eq!(item["feeBump"], order == 3);
            assert_eq!([&item["ledger"], &item["applicationOrder"]], [header.ledger_seq, order]);
            assert_eq!(item["createdAt"], header.scp_value.close_time.0);
            assert_eq!(item["resultXdr"], base64(&pair.result));
            assert_eq!(item["resultMetaXdr"], base64(&*meta));
            assert!(envelopes.iter().any(|it| item["envelopeXdr"] == *it));
            assert_eq!(json!([item["diagnosticEventsXdr"], item["events"]]), events_of(meta));

            let hash = match &pair.result.result {
                TransactionResultResult::TxFeeBumpInnerSuccess(inner) => &inner.transaction_hash,
                _ => &pair.transaction_hash,
            };
            let alone = server.call("getTransaction", &json!({"hash": hash.to_string()}));
            let mut due = item;
            due["txHash"] = hash.to_string().into();
            due["createdAt"] = due["createdAt"].to_string().into();
            assert!(due.as_object().unwrap().iter().all(|(key, it)| alone[key] == *it), "{alone}");
        }
    }
    assert_eq!(listed.next(), None);

    let end = server.call("getTransactions", &json!({"startLedger": 103}));
    assert_eq!(end["cursor"], toid(104, 0));
    assert_eq!(server.call("getTransactions", &after(&end["cursor"]))["cursor"], end["cursor"]);
    assert!(end["latestLedgerCloseTimestamp"].is_number());
    let unknown = server.call("getTransaction", &json!({"hash": "0".repeat(64)}));
    assert_eq!((&unknown["status"], &unknown["oldestLedger"]), (&json!("NOT_FOUND"), &json!(100)));
    assert!(unknown["latestLedgerCloseTime"].is_string());
    server.refuses("getTransaction", &json!({"hash": "abc"}), -32_602, "64 hex digits");
}

fn toid(ledger: u64, transaction: u64) -> String {
    ((ledger << 32) + (transaction << 12) + 1).to_string()
}

#[test]
fn ledgers_have_their_exact_bytes_and_without_a_bucket_the_methods_say_so() {
    let ledgers = ledgers();
    let indexer = holding(&ledgers);
    let server = serve(&indexer, &["chain"]);
    let params = json!({"startLedger": 100, "pagination": {"limit": 2}});
    let describe = |ledger: &LedgerCloseMeta| {
        let entry = ledger.header();
        json!({
            "hash": entry.hash.to_string(),
            "sequence": entry.header.ledger_seq,
            "ledgerCloseTime": entry.header.scp_value.close_time.0.to_string(),
            "headerXdr": base64(entry),
            "metadataXdr": base64(ledger),
        })
    };
    let due: Vec<_> = ledgers.iter().map(describe).collect();
    assert_eq!(server.page_through("getLedgers", "ledgers", params), due);
    let latest = json!({
        "id": due[4]["hash"],
        "protocolVersion": 26,
        "sequence": 104,
        "closeTime": due[4]["ledgerCloseTime"],
        "headerXdr": base64(&ledgers[4].header().header),
        "metadataXdr": due[4]["metadataXdr"],
    });
    assert_eq!(server.call("getLatestLedger", &Value::Null), latest);
    server.refuses("getHealth", &Value::Null, -32_603, "over 30 s. Ledgers 100 - 104");

    let alone = serve(&indexer, &[]);
    let params = json!({"startLedger": 100, "hash": "0".repeat(64)});
    for method in ["getLedgers", "getLatestLedger", "getTransaction", "getTransactions"] {
        alone.refuses(method, &params, -32_603, "start `serve` with a BUCKET");
    }
    let passphrase = ledgerproof_core::Network::generated().passphrase().to_owned();
    let network = json!({"passphrase": passphrase, "protocolVersion": 26});
    assert_eq!(alone.call("getNetwork", &json!({})), network);
}

#[test]
fn a_server_whose_latest_ledger_is_recent_is_healthy() {
    // Well ahead of the clock, so that a slow machine does not age it.
    let soon = jiff::Timestamp::now().as_second().unsigned_abs() + 3_600;
    let mut chain = chain().closing_at(soon);
    let indexer = holding(&[chain.close([]), chain.close([])]);
    let due = json!({
        "status": "healthy", "latestLedger": 101, "oldestLedger": 100, "ledgerRetentionWindow": 2,
    });
    assert_eq!(serve(&indexer, &[]).call("getHealth", &Value::Null), due);
}

#[test]
fn an_object_that_differs_from_the_indexed_one_is_refused() {
    let mut ledgers = ledgers();
    let indexer = Indexer::new();
    indexer.write_bucket("chain", &ledgers);
    indexer.ok(&["ingest", "chain", "--source", "sdex", "--lake-keep", "index"]);
    // No header commits to a fee's event, so only the stored digest shows this.
    let (pair, TransactionMeta::V4(meta)) = ledgers[3].applied_mut().remove(0) else { panic!() };
    let hash = json!({"hash": pair.transaction_hash.to_string()});
    meta.events = vec![meta.events[0].clone(); 2].try_into().unwrap();
    indexer.write_bucket("changed", &ledgers);

    let from = |ledger| json!({"startLedger": ledger});
    let honest = serve(&indexer, &["chain"]).call("getEvents", &from(103));
    assert!(!items(&honest["events"]).is_empty());
    serve(&indexer, &[]).refuses("getEvents", &from(103), -32_603, "keeps only the index");
    let server = serve(&indexer, &["changed"]);
    let why = "other events or entry changes than the one that was indexed";
    server.refuses("getTransaction", &hash, -32_603, why);
    for (method, name, field, last) in [
        ("getLedgers", "ledgers", "sequence", 102),
        ("getTransactions", "transactions", "ledger", 101),
        ("getEvents", "events", "ledger", 101),
    ] {
        let page = server.call(method, &from(100));
        assert_eq!(column(&page[name], field).last().unwrap(), last, "{method}");
        server.refuses(method, &after(&page["cursor"]), -32_603, why);
    }
}
