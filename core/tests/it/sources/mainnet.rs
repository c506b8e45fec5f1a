//! Whole mainnet ledgers, against what other decoders made of them.

use std::collections::BTreeMap;

use ledgerproof_containers::testing::corpus;
use ledgerproof_core::{project::Projection, registry::Announced, served::ServedTable, sources};
use serde_json::{Value, json};

use super::harness::{Bench, pubnet_ledgers, table};
use crate::support::json_lines;

fn projected(source: &str) -> Option<Projection> {
    Some(Bench::of(source).projector().survey(pubnet_ledgers()?, &Announced::default()))
}

fn columns(rows: &[Value], names: &[&str]) -> Vec<Vec<Value>> {
    rows.iter().map(|row| names.iter().map(|name| row[name].clone()).collect()).collect()
}

#[test]
fn trades_equal_those_of_the_python_sdk() {
    const COMPARED: &[&str] = &[
        "source",
        "ledger",
        "tx_hash",
        "op_index",
        "sold_asset",
        "sold_amount",
        "bought_asset",
        "bought_amount",
    ];
    let Some(corpus) = corpus() else { return };
    let of_source = |source: &String| table(&projected(source).unwrap(), ServedTable::Trades);
    let venues = sources::names().into_iter().filter(|name| !sources::watches_assets(name));
    let mut trades: Vec<_> = venues.flat_map(|source| of_source(&source)).collect();
    trades.sort_by_key(|trade| trade["id"].to_string());
    let expected = json_lines(&corpus.join("expected/pubnet.trades.jsonl"));
    assert_eq!((trades.len(), expected.len()), (2_220, 2_220));
    for (trade, expected) in columns(&trades, COMPARED).iter().zip(columns(&expected, COMPARED)) {
        assert_eq!(*trade, expected);
    }
}

#[test]
fn every_event_of_an_admitted_contract_is_understood() {
    for source in sources::names() {
        let Some(projection) = projected(&source) else { return };
        assert_eq!(projection.unrecognised, [], "{source}");
    }
}

fn count_by_ledger(rows: &[Value]) -> Vec<(u64, usize)> {
    let runs = rows.chunk_by(|a, b| a["ledger"] == b["ledger"]);
    runs.map(|run| (run[0]["ledger"].as_u64().unwrap(), run.len())).collect()
}

#[test]
fn oracles_give_their_prices() {
    let prices = |source| Some(table(&projected(source)?, ServedTable::OracleUpdates));
    let (Some(reflector), Some(redstone)) = (prices("reflector"), prices("redstone")) else {
        return;
    };
    assert_eq!(count_by_ledger(&reflector), [(53_312_000, 9)]);
    assert_eq!(count_by_ledger(&redstone), [(63_092_985, 1), (63_092_994, 1)]);
    assert_eq!(
        columns(&reflector[..1], &["price", "evidence"]),
        [[json!("62622096342"), json!("uncommitted")]]
    );
    assert_eq!(
        columns(&redstone, &["asset", "quote", "price", "evidence"]),
        ["23542200", "23501600"].map(|price| ["TESOURO", "USD", price, "proven"])
    );
}

#[test]
fn token_transfers_equal_those_of_stellar_etl() {
    let (Some(corpus), Some(projection)) = (corpus(), projected("sep41")) else { return };
    let is_exported =
        |row: &Value| (30_822_015..=30_822_025).contains(&row["ledger"].as_u64().unwrap());
    let mut found = table(&projection, ServedTable::TokenTransfers);
    found.retain(is_exported);
    let mut expected =
        json_lines(&corpus.join("expected/stellar-etl/10_ledgers_token_transfers.golden"));
    expected.retain(|row| row["event_topic"] != "fee");
    let mut found =
        columns(&found, &["tx_hash", "kind", "asset", "from_address", "to_address", "amount"]);
    let mut expected = columns(
        &expected,
        &["transaction_hash", "event_topic", "contract_id", "from", "to", "amount_raw"],
    );
    for rows in [&mut found, &mut expected] {
        rows.sort_by_cached_key(|row| format!("{row:?}"));
    }
    assert_eq!((found.len(), found), (18, expected));
}

#[test]
fn token_transfers_have_the_go_sdks_counts_wherever_the_export_has_the_events() {
    let (Some(corpus), Some(projection)) = (corpus(), projected("sep41")) else { return };
    let mut counts = BTreeMap::<_, u64>::new();
    for row in table(&projection, ServedTable::TokenTransfers) {
        *counts
            .entry((row["ledger"].to_string(), row["kind"].as_str().unwrap().to_owned()))
            .or_default() += 1;
    }
    let expected = json_lines(&corpus.join("expected/pubnet.go-sdk.jsonl"));
    let ledgers = pubnet_ledgers().unwrap().iter().zip(expected);
    let complete: Vec<_> = ledgers.filter(|(ledger, _)| ledger.link().has_classic_events).collect();
    assert!(complete.len() > 30);
    for (_, expected) in complete {
        for kind in ["transfer", "mint", "burn", "clawback"] {
            let key = (expected["ledger"].to_string(), kind.to_owned());
            let found = counts.get(&key).copied().unwrap_or_default();
            assert_eq!(found, expected["token_events"][kind], "{key:?}");
        }
    }
}

#[test]
fn a_classic_assets_holdings_change_by_its_mints_less_its_burns() {
    let (Some(events), Some(entries)) = (projected("sep41"), projected("holdings")) else { return };
    let number = |value: &Value| value.as_str().unwrap().parse::<i128>().unwrap();
    let key =
        |row: &Value| (row["ledger"].as_u64().unwrap(), row["asset"].as_str().unwrap().to_owned());
    let mut net = BTreeMap::<_, i128>::new();
    for row in table(&entries, ServedTable::Holdings) {
        *net.entry(key(&row)).or_default() +=
            number(&row["balance_after"]) - number(&row["balance_before"]);
    }
    for row in
        table(&events, ServedTable::TokenTransfers).iter().filter(|row| row["classic"] == true)
    {
        let sign =
            i128::from(row["to_address"].is_null()) - i128::from(row["from_address"].is_null());
        *net.entry(key(row)).or_default() += sign * number(&row["amount"]);
    }
    // Lumens also leave as fees.
    let issued = entries.assets.iter().filter(|(_, asset)| asset.issuer().is_some());
    let issued: Vec<_> = issued.map(|(key, _)| key.to_string()).collect();
    let links = pubnet_ledgers().unwrap().iter().map(|it| *it.link());
    let complete: Vec<u64> =
        links.filter(|it| it.has_classic_events).map(|it| it.ledger.0.into()).collect();
    net.retain(|(ledger, asset), _| complete.contains(ledger) && issued.contains(asset));
    assert!(net.len() > 500, "{}", net.len());
    net.retain(|_, unexplained| *unexplained != 0);
    assert_eq!(net, BTreeMap::new());
}

#[test]
fn the_strangers_swap_in_ledger_51000294_gives_no_trade() {
    let of_the_ledger = ["sdex", "tokens", "pool_reserves"];
    let admits =
        |name: &&String| !of_the_ledger.contains(&&***name) && !sources::watches_assets(name);
    for source in sources::names().iter().filter(admits) {
        let Some(projection) = projected(source) else { return };
        assert!(projection.rows.iter().all(|row| row.origin.ledger.0 != 51_000_294), "{source}");
    }
}

#[test]
fn real_tokens_balances_can_be_read_and_change_by_their_events() {
    let (Some(events), Some(entries)) = (projected("sep41"), projected("holdings")) else { return };
    let mut holdings = table(&entries, ServedTable::Holdings);
    assert_eq!(holdings.iter().find(|row| !row["reason"].is_null()), None);
    assert!(holdings.iter().any(|row| row["asset"].as_str().unwrap().starts_with('L')));

    let mut transfers = table(&events, ServedTable::TokenTransfers);
    transfers.retain(|row| row["classic"] == false);
    holdings.retain(|row| transfers.iter().any(|it| it["asset"] == row["asset"]));
    assert!(!holdings.is_empty());
    let number = |value: &Value| value.as_str().unwrap().parse::<i128>().unwrap();
    for row in holdings {
        let moved = |side: &str| -> i128 {
            let is_its = |it: &&Value| {
                [&it["ledger"], &it["asset"], &it[side]]
                    == [&row["ledger"], &row["asset"], &row["holder"]]
            };
            transfers.iter().filter(is_its).map(|it| number(&it["amount"])).sum()
        };
        let change = number(&row["balance_after"]) - number(&row["balance_before"]);
        assert_eq!(change, moved("to_address") - moved("from_address"), "{row}");
    }
}
