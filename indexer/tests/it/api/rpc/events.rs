//! `getEvents`: filters, cursors and parameters.

use ledgerproof_containers::testing::eventually;
use ledgerproof_fixtures::{Op, Tx, event, id, val};
use serde_json::{Value, json};
use stellar_xdr::{ContractEventType, LedgerCloseMeta, ScVal};

use super::{after, base64, chain, column, holding, items, serve};

/// Ledgers 100 to 103, whose events have the values 1 to 6. Ledger 101 is empty.
fn ledgers() -> Vec<LedgerCloseMeta> {
    let emit = |contract, topics: &[ScVal], value| {
        event::new(id::contract(contract), topics.to_vec(), val::u32(value))
    };
    let call = |events: Vec<_>| {
        Tx::new(id::account("caller"), [Op::call(id::contract("a"), "f", []).events(events)])
    };
    let swap = || val::sym("swap");
    let mut of_host = emit("b", &[swap()], 5);
    of_host.type_ = ContractEventType::System;
    let mut chain = chain();
    vec![
        chain.close([
            call(vec![emit("a", &[swap()], 1), emit("b", &[val::string("swap")], 2)]),
            call(vec![emit("a", &[swap()], 99)]).failed(),
            call(vec![emit("a", &[swap(), val::u32(7)], 3)]).refund(10, Vec::new()),
        ]),
        chain.close([]),
        chain.close([call(vec![emit("b", &[], 4), of_host])]),
        chain.close([call(vec![emit("a", &vec![val::u32(7); 5], 6)])]),
    ]
}

fn end_of(ledger: u64) -> String {
    format!("{:019}-4294967295", (ledger << 32) + u64::from(u32::MAX))
}

#[test]
fn filters_select_as_stellar_rpc_does() {
    let indexer = holding(&ledgers());
    let server = serve(&indexer, &[]);
    let [a, b, silent] = ["a", "b", "c"].map(id::contract);
    let [swap, seven] = [val::sym("swap"), val::u32(7)].map(|it| base64(&it));
    let cases: [(Value, &[u32]); 13] = [
        (json!([{"contractIds": [a]}]), &[1, 3, 6]),
        (json!([{"contractIds": [a, b], "type": null, "topics": null}]), &[1, 2, 3, 4, 5, 6]),
        (json!([{"contractIds": [silent]}]), &[]),
        (json!([{"type": "system"}]), &[5]),
        (json!([{"type": "contract", "contractIds": [b]}]), &[2, 4]),
        (json!([{"type": "system,contract", "contractIds": [b]}]), &[2, 4, 5]),
        (json!([{"topics": [[swap]]}]), &[1, 5]),
        (json!([{"topics": [[swap, "**"]]}]), &[1, 3, 5]),
        (json!([{"topics": [["*", seven], ["*"]], "type": ""}]), &[1, 2, 3, 5]),
        (json!([{"topics": [[seven, "*", "*", "*"]]}]), &[]),
        (json!([{"topics": [[seven, "*", "*", "*", "**"]]}]), &[6]),
        (json!([{"topics": [["**"]], "contractIds": [b]}]), &[2, 4, 5]),
        // The second filter is not held to the first one's contract.
        (json!([{"contractIds": [a], "topics": [[swap]]}, {"type": "system"}]), &[1, 5]),
    ];
    for (filters, values) in cases {
        let due: Vec<_> = values.iter().map(|it| base64(&val::u32(*it))).collect();
        let page = server.call("getEvents", &json!({"startLedger": 100, "filters": filters}));
        assert_eq!(column(&page["events"], "value"), due, "{filters}");
        assert_eq!(page["cursor"], end_of(103), "{filters}");
    }
}

#[test]
fn pages_of_any_size_give_each_event_once_and_a_cursor_waits_for_new_ledgers() {
    let ledgers = ledgers();
    let indexer = holding(&ledgers[..3]);
    let server = serve(&indexer, &[]);
    let whole = server.call("getEvents", &json!({"startLedger": 100, "endLedger": 0}));
    let place = |it: &Value| {
        let id = it["id"].as_str().unwrap();
        format!(
            "{} {} {} {}",
            it["ledger"],
            it["transactionIndex"],
            it["operationIndex"],
            &id[29..]
        )
    };
    let places: Vec<_> = items(&whole["events"]).iter().map(place).collect();
    let fees = ["100 0 0 0", "100 0 0 1", "100 0 0 2"];
    let rest = ["100 1 0 0", "100 1 0 1", "100 3 0 0", "100 1048575 0 0"];
    assert_eq!(places, [&fees[..], &rest, &["102 0 0 0", "102 1 0 0", "102 1 0 1"]].concat());
    for limit in [1, 3, 7] {
        let params = json!({"startLedger": 100, "pagination": {"limit": limit, "cursor": ""}});
        assert_eq!(server.call("getEvents", &params)["cursor"], whole["events"][limit - 1]["id"]);
        assert_eq!(server.page_through("getEvents", "events", params), items(&whole["events"]));
    }
    for (end, count) in [(100, 0), (101, 7), (102, 7), (103, 10)] {
        let page = server.call("getEvents", &json!({"startLedger": 100, "endLedger": end}));
        assert_eq!(
            (items(&page["events"]).len(), &page["cursor"]),
            (count, &end_of(end - 1).into())
        );
    }

    let waiting = server.call("getEvents", &after(&whole["cursor"]));
    assert_eq!((&waiting["events"], &waiting["cursor"]), (&json!([]), &whole["cursor"]));
    indexer.write_bucket("longer", &ledgers);
    indexer.ok(&["ingest", "longer"]);
    let new = eventually("the new ledger is served", || {
        Some(server.call("getEvents", &after(&whole["cursor"])))
            .filter(|it| it["latestLedger"] == 103)
    });
    assert_eq!(column(&new["events"], "ledger"), [103, 103]);
}

#[test]
fn bad_parameters_are_refused_by_name() {
    let indexer = holding(&ledgers());
    let server = serve(&indexer, &[]);
    let filter = |filter: Value| json!({"startLedger": 100, "filters": [filter]});
    let cursor = json!({"cursor": end_of(100)});
    for (params, why) in [
        (json!([100]), "params must be an object"),
        (json!(null), "give a positive startLedger"),
        (json!({"startLedger": "100"}), "startLedger: invalid type"),
        (json!({"startLedger": 4_294_967_296_u64}), "startLedger: invalid value"),
        (json!({"startLedger": 100, "pagination": cursor}), "cannot both be set"),
        (json!({"endLedger": 102, "pagination": cursor}), "cannot both be set"),
        (json!({"startLedger": 102, "endLedger": 101}), "endLedger is before"),
        (json!({"startLedger": 100, "pagination": {"limit": 10_001}}), "must not exceed 10000"),
        (json!({"startLedger": 100, "xdrFormat": "json"}), "base64 only"),
        (json!({"startLedger": 100, "filters": vec![json!({}); 6]}), "at most 5 filters"),
        (after(&"100".into()), "not one that this method gave"),
        (filter(json!({"type": "diagnostic"})), "type must be"),
        (filter(json!({"contractIds": ["C'"]})), "filters[0].contractIds[0]"),
        (filter(json!({"contractIds": vec![id::contract("a"); 6]})), "at most 5 contractIds"),
        (filter(json!({"topics": [[]]})), "1 to 4 segments"),
        (filter(json!({"topics": [vec!["*"; 5]]})), "1 to 4 segments"),
        (filter(json!({"topics": [["**", "*"]]})), "can only end"),
        (filter(json!({"topics": [["swap"]]})), "an ScVal in base64"),
    ] {
        server.refuses("getEvents", &params, -32_602, why);
    }
    let beyond = [99, 104, u32::MAX].map(|ledger| json!({"startLedger": ledger}));
    let cursors = [0, 98, 104, u32::MAX.into()].map(|ledger| after(&end_of(ledger).into()));
    for params in beyond.iter().chain(&cursors) {
        let why = "startLedger must be within the ledger range: 100 - 103";
        server.refuses("getEvents", params, -32_600, why);
    }
}
