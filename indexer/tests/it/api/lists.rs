//! Lists give the rows that `decode` does, however they are filtered and paged.

use ledgerproof_containers::testing::corpus;
use serde_json::{Value, json};

use super::{Server, ingested, items, plain, without_lake};
use crate::support::{Indexer, json_lines, text};

/// A parameter, and the columns of which one must have its value.
type Filter = (&'static str, &'static [&'static str]);

const SIDES: &[&str] = &["sold_asset", "bought_asset"];

/// Each route, its table, the filters named after a column, and its other filters.
const LISTS: [(&str, &str, &[&str], &[Filter]); 4] = [
    (
        "trades",
        "trades",
        &["taker", "maker", "contract", "sold_asset", "bought_asset"],
        &[("account", &["taker", "maker"]), ("asset", SIDES), ("counter_asset", SIDES)],
    ),
    ("prices", "oracle_updates", &["asset", "quote", "contract"], &[]),
    (
        "transfers",
        "token_transfers",
        &["asset", "kind", "from_address", "to_address"],
        &[("account", &["from_address", "to_address"])],
    ),
    ("events", "protocol_events", &["contract", "kind"], &[]),
];

fn decoded(indexer: &Indexer, chain: &str, table: &str) -> Vec<Value> {
    let mut rows = indexer.rows(&["decode", chain, "--table", table]);
    rows.sort_by_key(|row| (plain(&row["id"]), plain(&row["source"])));
    rows
}

#[test]
fn every_filter_alone_and_in_pairs_gives_the_decoded_rows() {
    let (indexer, chain) = ingested(without_lake(), 12);
    let server = Server::start(&indexer, &[]);
    for (route, table, named, others) in LISTS {
        let all = decoded(&indexer, &chain, table);
        assert_eq!(server.rows(&format!("/v1/{route}?limit=50")), all, "{route}");
        let named = ["source", "tx_hash", "ledger"].iter().chain(named);
        let filters = named.map(|it| (*it, std::slice::from_ref(it))).chain(others.iter().copied());
        let filters: Vec<_> = filters.collect();
        for (index, one) in filters.iter().enumerate() {
            for used in [&[*one][..], &[*one, filters[(index + 1) % filters.len()]]] {
                let has_all = |row: &&Value| used.iter().all(|it| !row[it.1[0]].is_null());
                // A maker and a contract never go together.
                let Some(sample) = all.iter().rfind(has_all) else { continue };
                let matches = |row: &&Value| {
                    used.iter().all(|(_, of)| of.iter().any(|it| row[it] == sample[of[0]]))
                };
                let query: Vec<_> = used.iter().map(|it| (it.0, plain(&sample[it.1[0]]))).collect();
                let url = reqwest::Url::parse_with_params("http://host/?limit=7", &query).unwrap();
                let path = format!("/v1/{route}?{}", url.query().unwrap());
                let expected: Vec<_> = all.iter().filter(matches).cloned().collect();
                assert_eq!(server.rows(&path), expected, "{path}");
            }
        }
    }
    let memos = server.rows("/v1/events?source=rozo");
    assert!(memos.iter().any(|it| it["fields"].to_string().contains("<b>")), "{memos:?}");
}

#[test]
fn ranges_and_spellings_select_the_same_rows() {
    let (indexer, chain) = ingested(without_lake(), 12);
    let server = Server::start(&indexer, &[]);
    let mut expected = decoded(&indexer, &chain, "trades");
    expected.retain(|row| (1027..=1031).contains(&row["ledger"].as_u64().unwrap()));
    let time = |ledger| plain(&server.get(&format!("/v1/ledgers/{ledger}"))["data"]["closed_at"]);
    for query in ["from=1027&to=1031".into(), format!("since={}&until={}", time(1027), time(1031))]
    {
        let path = format!("/v1/trades?{query}");
        assert_eq!(server.rows(&path), expected, "{query}");
        assert_eq!(server.get(&path)["coverage"]["ledgers"], json!({"first": 1027, "last": 1031}));
    }
    let native = server.get("/v1/assets/native");
    let by_key = server.rows(&format!("/v1/trades?asset={}", plain(&native["asset"])));
    assert!(native["name"] == "native" && !by_key.is_empty());
    assert_eq!(server.rows("/v1/trades?asset=native"), by_key);

    for (route, table) in [("contracts", "contracts"), ("prices/latest", "latest_prices")] {
        let stored = indexer.sql("served", &format!("SELECT count(*) AS n FROM {table}"));
        let rows = server.rows(&format!("/v1/{route}?limit=1000"));
        assert_eq!(rows.len().to_string(), plain(&stored[0]["n"]), "{route}");
        assert_eq!(server.rows(&format!("/v1/{route}?limit={}", rows.len() / 9 + 1)), rows);
    }
}

#[test]
fn candles_add_up_to_the_trades_either_way_round() {
    let (indexer, _) = ingested(without_lake(), 30);
    let server = Server::start(&indexer, &[]);
    let first = &server.get("/v1/trades?source=sdex")["data"][0];
    let one = plain(&first["sold_asset"]);
    let other = plain(&first["bought_asset"]);
    let trades = server.rows(&format!("/v1/trades?asset={one}&counter_asset={other}"));
    let amount = |value: &Value| plain(value).parse::<i128>().unwrap();
    for (base, quote) in [(&one, &other), (&other, &one)] {
        let path = format!("/v1/candles?base={base}&quote={quote}&period=minute&limit=1");
        let candles = server.rows(&path);
        let of_base = |it: &Value| {
            amount(&it[if it["sold_asset"] == *base { "sold_amount" } else { "bought_amount" }])
        };
        assert_eq!(
            candles.iter().map(|it| amount(&it["base_volume"])).sum::<i128>(),
            trades.iter().map(of_base).sum::<i128>()
        );
        assert!(server.rows(&format!("{path}&order=desc")).iter().eq(candles.iter().rev()));
        let second = plain(&candles[1]["starts_at"]);
        assert_eq!(server.rows(&format!("{path}&since={second}&until={second}")), candles[1..2]);
    }
}

#[test]
fn cursors_go_both_ways_and_outlast_writes() {
    let indexer = without_lake();
    let chain = indexer.generate(12);
    indexer.ok(&["ingest", &chain, "--from", "1028", "--to", "1032"]);
    let server = Server::start(&indexer, &[]);
    for order in ["asc", "desc"] {
        let pages = server.pages(&format!("/v1/trades?limit=4&order={order}"));
        assert!(pages.len() > 2 && pages[0]["previous"].is_null());
        for pair in pages.windows(2) {
            let turn = |to: &Value| server.get(&format!("/v1/trades?limit=4&cursor={}", plain(to)));
            let back = turn(&pair[1]["previous"]);
            assert_eq!(back["data"], pair[0]["data"]);
            assert_eq!(back["previous"].is_null(), pair[0]["previous"].is_null());
            assert_eq!(turn(&back["next"])["data"], pair[1]["data"]);
        }
    }

    let before = server.get("/v1/trades?limit=4");
    indexer.ok(&["ingest", &chain]);
    indexer.ok(&["rebuild", &chain, "--source", "sdex", "--write"]);
    let all = decoded(&indexer, &chain, "trades");
    let seen = all.iter().position(|row| *row == before["data"][3]).unwrap();
    let after = server.get(&format!("/v1/trades?limit=1000&cursor={}", plain(&before["next"])));
    assert_eq!(items(&after["data"]), all[seen + 1..]);
}

#[test]
fn any_page_size_gives_each_pubnet_trade_once() {
    let Some(corpus) = corpus() else { return };
    let indexer = without_lake();
    indexer.ok(&["ingest", &text(&corpus.join("ledgers/pubnet"))]);
    let server = Server::start(&indexer, &[]);
    let all = server.rows("/v1/trades?limit=1000");

    let expected = std::fs::read_to_string(corpus.join("expected/pubnet.trades.jsonl")).unwrap();
    let essentials = |rows: &[Value]| {
        let columns =
            ["source", "tx_hash", "op_index", "sold_asset", "sold_amount", "bought_amount"];
        let mut rows: Vec<_> = rows.iter().map(|row| columns.map(|it| plain(&row[it]))).collect();
        rows.sort();
        rows
    };
    assert_eq!(all.len(), 2_220);
    assert_eq!(essentials(&all), essentials(&json_lines(&expected)));
    for limit in [3, 100, 555, 999] {
        assert_eq!(server.rows(&format!("/v1/trades?limit={limit}")), all, "limit {limit}");
    }
    let backwards = server.rows("/v1/trades?limit=37&order=desc");
    assert!(backwards.iter().eq(all.iter().rev()));
}
