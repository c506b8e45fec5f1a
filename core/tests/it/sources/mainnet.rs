//! Whole mainnet ledgers, against what other decoders made of them.

use ledgerproof_core::{
    Network,
    project::{Projection, SourceSettings},
    served::ServedTable,
    sources,
};
use serde_json::Value;

use super::harness::{project, projector, pubnet_ledgers, table};
use crate::support::{corpus, json_lines};

fn projected(source: &str) -> Option<Projection> {
    let projector = projector(source, &SourceSettings::default(), &Network::pubnet());
    Some(project(&projector, pubnet_ledgers()?))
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
    let mut trades: Vec<_> = sources::names().iter().flat_map(of_source).collect();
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
