//! The corpus's captured events and operations. Their expected values are model-labelled.

use std::{collections::BTreeSet, fs, path::Path};

use base64::{Engine, engine::general_purpose::STANDARD};
use ledgerproof_containers::testing::corpus;
use ledgerproof_core::{
    Address, ContractId, Network, Timestamp,
    project::{CheckedAgainst, Projection, asset_key},
    registry::Announced,
    served::ServedTable::{
        self, Announcements, Holdings, OracleUpdates, ProtocolEvents, TokenTransfers, Trades,
    },
    sources,
};
use ledgerproof_fixtures::{Op, Tx, entry, event, id, val};
use serde_json::{Value, json};
use stellar_xdr::{AccountId, LedgerKey, OperationResult, ReadXdr, ScVal};

use super::harness::{
    Bench, CLOSE, emitting, leaves, ledger, pick, project, pubnet_ledgers, table,
};
use crate::support::{decode, json_lines};

/// Strangers' events that are in no shape of the source either.
const UNLIKE: [&str; 4] = [
    "foreign_deposit_62000025",
    "foreign_claim_62000025",
    "foreign_bond_61356190",
    "upshift/foreign-deposit",
];

/// Our word for a kind, and the labels'. Case and `_` are not compared.
const KINDS: &[(&str, &str)] = &[
    ("update_reserves", "reserves"),
    ("swap_exact_tokens_for_tokens", "router_swap"),
    ("payment", "payment_event"),
    ("position", "NewCollateralContract"),
    ("statement", "StatementPublished"),
    ("settlement", "Liquidation"),
];

#[test]
fn every_capture_gives_its_expected_values_or_is_refused() {
    let Some(corpus) = corpus() else { return };
    let mut checked = 0;
    for file in fs::read_dir(corpus.join("captures")).unwrap().map(|file| file.unwrap().path()) {
        let source =
            file.file_stem().unwrap().to_str().unwrap().replace("supply_observers", "holdings");
        for case in json_lines(&file) {
            check(&source, &case);
            checked += 1;
        }
    }
    assert_eq!(checked, 252);
}

/// Shapes of one kind cannot be told apart by their rows, so this holds each kind to its label.
#[test]
fn a_kind_is_said_to_be_checked_on_mainnet_exactly_if_real_bytes_give_it() {
    let (Some(corpus), Some(ledgers)) = (corpus(), pubnet_ledgers()) else { return };
    let mut wrong = Vec::new();
    for source in sources::names() {
        let bench = Bench::of(&source);
        let file = corpus.join(format!("captures/{source}.jsonl"));
        let shapes = bench.projector().describe().shapes;
        let recorded = shapes.into_iter().filter(|shape| shape.table == Some(ProtocolEvents));
        let claimed: BTreeSet<_> =
            recorded.filter(|it| it.checked == CheckedAgainst::Mainnet).map(|it| it.kind).collect();
        let mut cases = if file.exists() { json_lines(&file) } else { Vec::new() };
        cases.extend(later_events(&corpus, &source));
        let captured = cases.iter().map(|case| run(&bench, &source, case));
        let mut seen = BTreeSet::new();
        for found in captured.chain([project(&bench.projector(), ledgers)]) {
            seen.extend(leaves(&pick(&found, ProtocolEvents, &["kind"])));
            // A second deployment of Aquarius's own code. Blend's look-alike is a fork of it.
            if source == "aquarius" {
                seen.extend(found.lookalikes.into_values().flat_map(|it| it.kinds));
            }
        }
        wrong.extend(
            claimed
                .symmetric_difference(&seen)
                .map(|kind| (source.clone(), kind.clone(), seen.contains(kind))),
        );
    }
    assert_eq!(wrong, []);
}

fn later_events(corpus: &Path, source: &str) -> Vec<Value> {
    let mut cases = json_lines(&corpus.join("contracts/later-events.jsonl"));
    cases.retain(|case| case["protocol"] == source);
    cases
}

#[test]
fn events_of_late_2026_keep_every_value_that_the_python_sdk_reads() {
    let Some(corpus) = corpus() else { return };
    let mut prices = Vec::new();
    for (source, count) in [("aquarius", 7), ("chainlink", 3)] {
        let cases = later_events(&corpus, source);
        assert_eq!(cases.len(), count);
        for case in cases {
            let found = run(&Bench::of(source), source, &case);
            let kept = leaves(&pick(&found, ProtocolEvents, &["fields"]));
            assert!(leaves(&case["decoded"]["data"]).iter().all(|it| kept.contains(it)), "{case}");
            prices.extend(leaves(&pick(&found, OracleUpdates, &["asset", "price", "decimals"])));
        }
    }
    let expected = "BTC 85847253710324660000000 18 XAUm 4166857000000000000000 18 LINK 12134109000000000000 18";
    assert_eq!(prices.join(" "), expected);
}

fn check(source: &str, case: &Value) {
    let name = case["id"].as_str().unwrap();
    let expect = &case["expect"];
    let found = run(&Bench::of(source), source, case);
    if name.starts_with("foreign_") || expect["accept"] == false {
        assert_eq!((&*found.rows, &*found.unrecognised), (&[][..], &[][..]), "{name}");
        assert_eq!(found.lookalikes.is_empty(), UNLIKE.contains(&name), "{name}");
        if let Some((contract, stranger)) = found.lookalikes.first_key_value() {
            let bench = Bench::of(source).adding(*contract, stranger.roles.last().unwrap());
            let as_admitted = expect.get("decodes_as").cloned();
            let as_admitted =
                as_admitted.unwrap_or_else(|| json!({"rows": [], "events": expect["events"]}));
            check_values(source, name, &as_admitted, &run(&bench, source, case));
        }
        return;
    }
    let is_finding = expect["no_row"] == "feed_ids_unavailable";
    assert_eq!(
        found.unrecognised.len(),
        usize::from(is_finding),
        "{name}: {:?}",
        found.unrecognised
    );
    check_values(source, name, expect, &found);
}

fn check_values(source: &str, name: &str, expect: &Value, found: &Projection) {
    let mut rows = labelled(source, found);
    let expected = expected_rows(expect);
    let is_exhaustive = |row: &&Value| {
        expect.get("rows").is_none() || ["trade", "price"].iter().any(|it| row["kind"] == *it)
    };
    let count = |rows: &[Value]| rows.iter().filter(is_exhaustive).count();
    assert_eq!(count(&rows), count(&expected), "{name}: {rows:#?}");

    let recorded: BTreeSet<_> = leaves(&rows.clone().into()).into_iter().collect();
    let events = expect["events"].as_array().into_iter().flatten();
    for value in events.flat_map(|event| leaves(&event["data"])) {
        assert!(recorded.contains(&value), "{name}: {value} is not in {rows:#?}");
    }
    for row in expected {
        let position = rows.iter().position(|found| has(found, &row));
        rows.remove(position.unwrap_or_else(|| panic!("{name}: {row:#} is not in {rows:#?}")));
    }
}

fn has(found: &Value, expected: &Value) -> bool {
    match (found, expected) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().all(|(name, value)| has(&found[name], value))
        }
        (Value::Array(found), Value::Array(expected)) => {
            found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| has(a, b))
        }
        _ => leaves(found) == leaves(expected),
    }
}

fn expected_rows(expect: &Value) -> Vec<Value> {
    let list = |key| expect.get(key).map(|list: &Value| list.as_array().unwrap().clone());
    let pairs = |key, first: &str| {
        Some(list(key)?.iter().map(|it| json!({first: it[0], "amount": it[1]})).collect())
    };
    let mut rows = (list("rows").or_else(|| list("holdings")))
        .or_else(|| pairs("recipients", "recipient").or_else(|| pairs("distributed_fees", "token")))
        .unwrap_or_else(|| vec![expect.clone()]);
    for row in rows.iter_mut().map(|row| row.as_object_mut().unwrap()) {
        // A capture leaves out its operation's other events, and at times the emitter.
        row.retain(|name, value| {
            !(name == "event_index" || name == "change" || (name == "contract" && value.is_null()))
        });
        for (name, value) in row {
            let Some(text) = value.as_str() else { continue };
            // The labels write the lumen as `native`. `XLM` is an oracle's symbol.
            if name.ends_with("asset")
                && text != "XLM"
                && let Ok(key) = asset_key(&text.replace('-', ":"), &Network::pubnet())
            {
                *value = json!(key);
            } else if name == "kind" {
                *value = KINDS
                    .iter()
                    .find(|it| it.1 == text)
                    .map_or(text, |it| it.0)
                    .to_lowercase()
                    .replace('_', "")
                    .into();
            }
        }
    }
    rows
}

/// Rows under the names that the labels use.
fn labelled(source: &str, found: &Projection) -> Vec<Value> {
    let events = table(found, ProtocolEvents);
    let mut rows = Vec::new();
    for of in [Trades, OracleUpdates, TokenTransfers, Holdings, ProtocolEvents] {
        for mut row in table(found, of) {
            let fields = events
                .iter()
                .filter(|event| event["id"] == row["id"])
                .map(|event| event["fields"].clone());
            let announced =
                table(found, Announcements).into_iter().filter(|it| it["id"] == row["id"]);
            let announced =
                announced.map(|it| json!({"pool": it["contract"], "tokens": it["tokens"]}));
            let more: Vec<_> = fields.chain(announced).chain([aliases(source, of, &row)]).collect();
            for more in more {
                row.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
            }
            rows.push(row);
        }
    }
    rows
}

fn aliases(source: &str, of: ServedTable, row: &Value) -> Value {
    let position: u32 = row["id"].as_str().unwrap().rsplit('-').next().unwrap().parse().unwrap();
    let as_labelled = |column: &str| match row[column].as_str().map(|it| it.parse().unwrap()) {
        Some(Address::LiquidityPool(id)) => json!(hex::encode(id)),
        Some(Address::ClaimableBalance(id)) => json!(format!("00000000{}", hex::encode(id))),
        _ => row[column].clone(),
    };
    match of {
        Trades => json!({"kind": "trade", "claim_index": position, "maker": as_labelled("maker")}),
        OracleUpdates => {
            let time: Timestamp = row["published_at"].as_str().unwrap().parse().unwrap();
            json!({"kind": "price", "position": position, "feed_id": row["asset"], "timestamp_ms": time.millis()})
        }
        TokenTransfers => {
            json!({"from": row["from_address"], "to": row["to_address"], "is_sac": row["classic"]})
        }
        Holdings => {
            json!({"holder": as_labelled("holder"), "before": row["balance_before"], "after": row["balance_after"]})
        }
        _ => {
            let role = row["role"].as_str().unwrap();
            let kind = row["kind"].as_str().unwrap();
            let bare = if source == "defindex" { &kind[role.len() + 1..] } else { kind };
            let bare =
                bare.replace("add_pool", "pool_created").replace("trade", "swap").replace('_', "");
            json!({"layer": role, "function": kind, "kind": bare})
        }
    }
}

fn from_base64<T: ReadXdr>(text: &Value) -> T {
    decode(&STANDARD.decode(text.as_str().unwrap()).unwrap())
}

fn list<T: ReadXdr>(texts: &Value) -> Vec<T> {
    texts.as_array().into_iter().flatten().map(from_base64).collect()
}

fn run(bench: &Bench, source: &str, case: &Value) -> Projection {
    let emitter = |event: &Value| -> ContractId {
        let stand_in = match source {
            "defindex" => "CCFWKCD52JNSQLN5OS4F7EG6BPDT4IRJV6KODIEIZLWPM35IKHOKT6S2",
            _ => "CA4QHPBZIRW52JIDTBLVB2TYC76FXZCU5KN5XIDCLHRUNHY2FLRYUNFO",
        };
        event["contract"].as_str().unwrap_or(stand_in).parse().unwrap()
    };
    let events = case["events"].as_array().unwrap().iter();
    let events =
        events.map(|it| event::new(emitter(it), list(&it["topics"]), from_base64(&it["data"])));
    let mut tx = Tx::new(
        account(case),
        [operation(bench, case).events(events).changes(list(&case["changes"]))],
    );
    if case["tx_result_code"].as_str().is_some_and(|code| !code.ends_with("SUCCESS")) {
        tx = tx.failed();
    }
    let closed_at = case["closed_at"].as_str().map(|time| time.parse::<Timestamp>().unwrap());
    let close = closed_at.map_or(CLOSE, |time| time.millis().unsigned_abs() / 1_000);
    bench.projector().survey(&[ledger(close, [tx])], &Announced::default())
}

fn account(case: &Value) -> AccountId {
    let source = case["op_source"].as_str().or(case["tx_source"].as_str());
    source.map_or(id::account("alice"), |source| source.parse().unwrap())
}

fn operation(bench: &Bench, case: &Value) -> Op {
    let success = stellar_xdr::OperationResultTr::InvokeHostFunction(
        stellar_xdr::InvokeHostFunctionResult::Success([0; 32].into()),
    );
    let result = match case.get("op_result").map(from_base64) {
        Some(OperationResult::OpInner(result)) => result,
        _ => success,
    };
    let op = match (case.get("op_body"), case.get("op_args")) {
        (Some(body), _) => Op::new(from_base64(body), result),
        (_, Some(args)) => Op::call(bench.root("adapter"), "write_prices", list(args)),
        _ => emitting([]),
    };
    let instance = case.get("instance_after").map(|instance| {
        let oracle = case["expect"]["rows"][0]["contract"].as_str().unwrap().parse().unwrap();
        entry::persistent(oracle, ScVal::LedgerKeyContractInstance, from_base64(instance))
    });
    let changed = list(&case["changed_keys"]).into_iter().filter_map(|key| match key {
        LedgerKey::ContractData(key) => {
            Some(entry::persistent(bench.root("adapter"), key.key, val::u32(1)))
        }
        _ => None,
    });
    op.changes(instance.into_iter().chain(changed).flat_map(entry::created))
}
