//! DuckDB reads what was written.

use std::fs;

use ledgerproof_containers::testing::corpus;
use ledgerproof_core::{LedgerSeq, Network};
use ledgerproof_fixtures::{Chain, Op, Tx, event, id, val};
use serde_json::{Value, json};
use stellar_xdr::{Asset, Memo};

use super::{Analyst, assert_rows, cell, csv_rows, files, words};
use crate::support::{Indexer, json_lines, text};

/// Every table that `decode` has.
fn tables(indexer: &Indexer) -> Vec<String> {
    let refusal = indexer.run(&words("decode chain --table none")).exits(2).stderr;
    let listed = refusal.split_once("the tables are ").unwrap().1.lines().next().unwrap();
    listed.split(", ").map(str::to_owned).collect()
}

#[test]
fn duckdb_reads_all_of_mainnets_trades_with_equal_values() {
    let Some((analyst, corpus)) = Analyst::new().zip(corpus()) else { return };
    let indexer = Indexer::unconfigured();
    let bucket = text(&corpus.join("ledgers/pubnet"));
    let said = indexer.ok(&["export", &bucket, "--table", "trades", "--out", "data"]);
    assert!(said.starts_with("2,220 rows of 47 ledgers written"), "{said}");
    assert!(files(&indexer, "data").contains(&"trades-0063092982-0063093001.parquet".into()));

    let expected = fs::read_to_string(corpus.join("expected/pubnet.trades.jsonl")).unwrap();
    let mut expected = json_lines(&expected);
    let found = analyst.query(
        &indexer,
        &[
            "FROM 'data/trades-*.parquet'",
            "SELECT sum(sold_amount) AS sold, any_value(typeof(closed_at)) AS time \
             FROM 'data/trades-*.parquet'",
        ],
    );
    let sold: i128 =
        expected.iter().map(|it| cell(&it["sold_amount"]).parse::<i128>().unwrap()).sum();
    assert_eq!(found[1], [json!({"sold": sold.to_string(), "time": "TIMESTAMP WITH TIME ZONE"})]);
    let columns: Vec<_> = expected[0].as_object().unwrap().keys().cloned().collect();
    let key = |row: &Value| columns.iter().map(|column| cell(&row[column])).collect::<Vec<_>>();
    let mut trades = found[0].clone();
    trades.sort_by_cached_key(key);
    expected.sort_by_cached_key(key);
    assert_eq!(expected.len(), 2_220);
    assert_rows(&trades, &expected, "trades");
}

#[test]
fn every_table_of_decode_is_exported_from_a_bucket_and_from_the_stores() {
    let Some(analyst) = Analyst::new() else { return };
    let indexer = Indexer::new();
    indexer.generate(10);
    indexer.ok(&words("ingest chain --watch all"));
    let tables = tables(&indexer);
    assert!(tables.len() >= 19, "{tables:?}");
    let mut queries = Vec::new();
    for table in &tables {
        for input in ["chain --out bucket", "--out stores"] {
            indexer.ok(&words(&format!("export {input} --table {table} --ledgers-per-file 7")));
        }
        queries.extend(["bucket", "stores"].map(|it| format!("FROM '{it}/{table}-*.parquet'")));
    }
    let found = analyst.query(&indexer, &queries.iter().map(String::as_str).collect::<Vec<_>>());
    for (table, found) in tables.iter().zip(found.chunks(2)) {
        let mut expected = indexer.rows(&["decode", "chain", "--table", table]);
        assert!(!expected.is_empty(), "{table}");
        assert_rows(&found[0], &expected, table);
        let mut stored = found[1].clone();
        // The stores give these two in another order.
        if ["assets", "contracts"].contains(&table.as_str()) {
            let key = |row: &Value| ["source", "contract", "asset"].map(|it| cell(&row[it]));
            stored.sort_by_cached_key(key);
            expected.sort_by_cached_key(key);
        }
        assert_rows(&stored, &expected, table);
    }
}

#[test]
fn amounts_of_any_size_are_exact_and_add_up() {
    let Some(analyst) = Analyst::new() else { return };
    let indexer = Indexer::unconfigured();
    let token = id::contract("token");
    let amounts = [5, 10_i128.pow(38) - 1, 10_i128.pow(38), i128::MAX, i128::MAX];
    let mint = |amount| {
        let topics = [val::sym("mint"), val::address(id::account("bob"))];
        let call = Op::call(token, "mint", []).event(event::new(token, topics, val::i128(amount)));
        Tx::new(id::account("alice"), [call])
    };
    let mut chain = Chain::new(&Network::generated(), LedgerSeq(1024));
    indexer.write_bucket("chain", &amounts.map(|amount| chain.close([mint(amount)])));

    let export = indexer.run(&words("export chain --table token_transfers --out data")).exits(0);
    export.logs(&["3 amounts of more than 38 digits"]);
    let found = analyst.query(
        &indexer,
        &[
            "SELECT amount, amount_text FROM 'data/*.parquet'",
            "SELECT sum(amount_text::BIGNUM) AS total FROM 'data/*.parquet'",
        ],
    );
    let row = |amount: i128| {
        let decimal = (amount < 10_i128.pow(38)).then(|| amount.to_string());
        json!({"amount": decimal, "amount_text": amount.to_string()})
    };
    assert_eq!(found[0], amounts.map(row));
    assert_eq!(found[1], [json!({"total": "540282366920938463463374607431768211458"})]);
}

#[test]
fn chain_text_stays_text_in_csv() {
    let indexer = Indexer::unconfigured();
    let memos = ["=1+1", "@SUM(A1)", "-2+3", "\t=1", "a,\"b\"\nc", "\u{1b}[2J"];
    let pay = |memo: &str| {
        let payment = Op::payment(id::account("bob"), &Asset::Native, 1);
        Tx::new(id::account("alice"), [payment]).memo(Memo::Text(memo.try_into().unwrap()))
    };
    let mut chain = Chain::new(&Network::generated(), LedgerSeq(1024));
    indexer.write_bucket("chain", &memos.map(|memo| chain.close([pay(memo)])));
    indexer.ok(&words("export chain --table movements --format csv --out data"));
    let rows = csv_rows(&indexer, "data", "movements");
    let found: Vec<_> =
        rows.iter().filter(|it| it["kind"] == "transfer").map(|it| &it["memo"]).collect();
    assert_eq!(found, ["'=1+1", "'@SUM(A1)", "'-2+3", "\\u0009=1", "a,\"b\"\nc", "\\u001b[2J"]);
}

/// The page's commands, on the ledgers that they name, and then each query against the table under it.
#[test]
fn the_manuals_queries_give_the_answers_that_it_shows() {
    let Some((analyst, corpus)) = Analyst::new().zip(corpus()) else { return };
    let indexer = Indexer::unconfigured();
    let page = include_str!("../../../../docs/export.md");
    let section =
        page.split_once("\n## Three questions\n").unwrap().1.split("\n## ").next().unwrap();
    let bucket = text(&corpus.join("ledgers/pubnet"));
    for command in
        section.lines().filter_map(|line| line.strip_prefix("ledgerproof export pubnet "))
    {
        indexer.ok(&[&["export", &bucket], &words(command)[..]].concat());
    }
    let examples: Vec<_> =
        section.split("```sql\n").skip(1).filter_map(|it| it.split_once("```")).collect();
    assert_eq!(examples.len(), 3);
    let found = analyst.query(&indexer, &examples.iter().map(|it| it.0).collect::<Vec<_>>());
    for ((query, after), found) in examples.iter().zip(found) {
        let lines = after.trim_start().lines().take_while(|line| line.starts_with('|'));
        let table: Vec<Vec<_>> =
            lines.map(|line| line.trim_matches('|').split('|').map(str::trim).collect()).collect();
        let row = |cells: &Vec<&str>| {
            table[0].iter().copied().zip(cells.iter().copied()).collect::<Value>()
        };
        assert!(!found.is_empty(), "{query}");
        assert_rows(&found, &table.iter().skip(2).map(row).collect::<Vec<_>>(), query);
    }
}
