//! The oracles' rules that no capture shows.

use ledgerproof_core::{
    Timestamp,
    served::ServedTable::{OracleUpdates, ProtocolEvents},
};
use ledgerproof_fixtures::{Op, encode, entry, event, id, val};
use serde_json::{Value, json};
use stellar_xdr::{Int256Parts, ScVal, UInt256Parts};

use super::harness::{Bench, CLOSE, emitting, pick};

fn at(seconds: u64) -> Value {
    json!(Timestamp::from_seconds(seconds))
}

#[test]
fn an_implausible_reflector_time_becomes_the_close_time_under_the_same_id() {
    const DAY: u64 = 86_400;
    let bench = Bench::of("reflector");
    let cases = [
        ((CLOSE - 40) * 1_000, CLOSE - 40),
        ((CLOSE + DAY) * 1_000, CLOSE + DAY),
        ((CLOSE + DAY) * 1_000 + 1, CLOSE),
        (CLOSE - 40, CLOSE),
        (u64::MAX, CLOSE),
    ];
    for (published, expected) in cases {
        let prices =
            [("OLD", 0), ("NEW", 7)].map(|(it, price)| val::vec([val::sym(it), val::i128(price)]));
        let topics = [val::sym("REFLECTOR"), val::sym("update"), val::u64(published)];
        let body = val::map([("update_data", val::vec(prices))]);
        let found = bench.emit([event::new(bench.root("oracle"), topics, body)]);
        let id = "0274877906944004096-0000000000-00001";
        assert_eq!(
            pick(&found, OracleUpdates, &["id", "asset", "published_at"]),
            json!([[id, "NEW", at(expected)]])
        );
    }
    let rule = bench.projector().time_rule().unwrap();
    let allows =
        |seconds| rule.allows(Timestamp::from_seconds(seconds), Timestamp::from_seconds(CLOSE));
    assert_eq!([5, CLOSE, CLOSE + DAY, CLOSE + DAY + 1].map(allows), [false, true, true, false]);
}

#[test]
fn a_reflector_call_whose_assets_are_not_in_its_changes_is_a_finding() {
    let bench = Bench::of("reflector");
    let args = [val::vec([val::i128(7)]), val::u64(CLOSE * 1_000)];
    let found = bench.run(Op::call(bench.root("oracle"), "set_price", args));
    assert_eq!((found.rows.len(), found.unrecognised.len()), (0, 1));
}

fn band_args(function: &str, time: u64) -> Vec<ScVal> {
    let rates = [("USD", 1), ("XLM", 7)].map(|(it, rate)| val::vec([val::sym(it), val::u64(rate)]));
    let from = (function == "relay").then(|| val::address(id::account("relayer")));
    from.into_iter().chain([val::vec(rates), val::u64(time), val::u64(1)]).collect()
}

#[test]
fn band_keeps_the_rates_that_its_contract_stored() {
    let bench = Bench::of("band");
    let band = bench.root("standard_reference");
    let stored = |rate| {
        let key = val::vec(["RefData", "XLM"].map(val::sym));
        entry::temporary(band, key, val::map([("rate", val::u64(rate))]))
    };
    let cases = [
        ("relay", CLOSE + 3_599, vec![], Some(("relayer", CLOSE + 3_599))),
        ("relay", CLOSE + 3_600, vec![], None),
        ("relay", 999_999_999, vec![], None),
        ("force_relay", u64::MAX, vec![], Some(("alice", CLOSE))),
        ("relay", CLOSE - 9, entry::updated(stored(6), stored(6)), None),
        ("relay", CLOSE - 9, entry::updated(stored(6), stored(7)), Some(("relayer", CLOSE - 9))),
        ("relay", CLOSE + 9_000, entry::created(stored(7)), Some(("relayer", CLOSE))),
        ("delist", CLOSE, vec![], None),
    ];
    for (function, time, changes, expected) in cases {
        let found = bench.run(Op::call(band, function, band_args(function, time)).changes(changes));
        let row = |(publisher, time)| {
            json!(["XLM", "7", 9, id::account(publisher).to_string(), at(time)])
        };
        let columns = ["asset", "price", "decimals", "publisher", "published_at"];
        assert_eq!(
            pick(&found, OracleUpdates, &columns),
            expected.into_iter().map(row).collect::<Value>()
        );
        assert_eq!(found.unrecognised, []);
    }
}

#[test]
fn an_authorization_entry_publishes_no_price() {
    let bench = Bench::of("band");
    let op = emitting([]).authorizes(
        bench.root("standard_reference"),
        "relay",
        band_args("relay", CLOSE),
    );
    assert_eq!(bench.run(op).rows, []);
}

/// The prices of one event, given the feeds of its call and the entries that it changed.
fn redstone(offered: Option<&[&str]>, prices: &[u64], changed: &[(&str, u64)]) -> Option<Value> {
    let bench = Bench::of("redstone");
    let adapter = bench.root("adapter");
    let updater = val::address(id::account("updater"));
    let stored = |price: u64| {
        let price = ScVal::U256(UInt256Parts { lo_lo: price, ..Default::default() });
        val::map([
            ("price", price),
            ("package_timestamp", val::u64(0)),
            ("write_timestamp", val::u64(0)),
        ])
    };
    let feeds = val::vec(prices.iter().copied().map(stored));
    let body = val::map([("updater", updater.clone()), ("updated_feeds", feeds)]);
    let op = offered.map_or(emitting([]), |feeds| {
        Op::call(
            adapter,
            "write_prices",
            [updater, val::vec(feeds.iter().map(val::string)), val::bytes([])],
        )
    });
    let write = |(feed, price): &(&str, u64)| {
        let [before, after] =
            [1, *price].map(|it| entry::persistent(adapter, val::string(feed), stored(it)));
        entry::updated(before, after)
    };
    let event = event::new(adapter, [val::sym("REDSTONE")], val::bytes(encode(&body)));
    let found = bench.run(op.event(event).changes(changed.iter().flat_map(write)));
    found
        .unrecognised
        .is_empty()
        .then(|| pick(&found, OracleUpdates, &["asset", "quote", "price", "evidence"]))
}

#[test]
fn redstone_names_a_price_only_where_that_is_certain() {
    let both = Some(&["BTC", "ETH"][..]);
    let eth = Some(json!([["ETH", "USD", "5", "uncommitted"]]));
    assert_eq!(redstone(both, &[5], &[("BTC", 1), ("ETH", 5)]), eth);
    assert_eq!(redstone(None, &[5], &[("ETH", 5)]), eth);
    assert_eq!(redstone(None, &[], &[]), Some(json!([])));
    assert_eq!(redstone(both, &[5], &[]), None);
    assert_eq!(redstone(both, &[5, 6, 7], &[]), None);
    assert_eq!(redstone(both, &[5, 6], &[("BTC", 5), ("XLM", 6)]), None);
    assert_eq!(redstone(Some(&["BTC", "BTC"]), &[5, 6], &[]), None);
    assert_eq!(redstone(None, &[5], &[("BTC", 5), ("ETH", 5)]), None);
}

#[test]
fn redstone_knows_each_feeds_quote_or_says_that_it_does_not() {
    let cases = [
        ("SolvBTC_FUNDAMENTAL", 5, json!("BTC"), "5"),
        ("SolvBTC_FUNDAMENTAL/USD", 5, json!("USD"), "5"),
        ("EUROC/EUR", 5, json!("EUR"), "5"),
        ("usdc", 5, json!(null), "5"),
        ("MXNe", 1_700_000_000, json!("USD"), "5882353"),
    ];
    for (feed, published, quote, price) in cases {
        assert_eq!(
            redstone(Some(&[feed]), &[published], &[]),
            Some(json!([[feed, quote, price, "proven"]]))
        );
    }
    assert_eq!(redstone(Some(&["MXNe", "BTC"]), &[0, 0], &[]), Some(json!([])));
}

#[test]
fn a_chainlink_feed_is_named_and_scaled_by_its_id() {
    let bench = Bench::of("chainlink");
    let update = |start: &str, answer: i64, timestamp| {
        let id = hex::decode(format!("{start:0<64}")).unwrap();
        let answer = Int256Parts {
            hi_hi: answer.min(0),
            lo_lo: answer.unsigned_abs(),
            ..Default::default()
        };
        let body = val::map([
            ("answer", ScVal::I256(answer)),
            ("timestamp", val::u64(timestamp)),
            ("round_id", val::u64(1)),
            ("ledger_seq", val::u32(1)),
            ("primary", true.into()),
        ]);
        let topics = [val::sym("FeedUpdated"), val::bytes(id)];
        let found = bench.emit([event::new(bench.root("cache"), topics, body)]);
        assert_eq!(pick(&found, ProtocolEvents, &["kind"]), json!([["feed_updated"]]));
        pick(&found, OracleUpdates, &["asset", "quote", "price", "decimals", "published_at"])
    };
    let bitcoin = "01a0b4d920000332";
    let unlisted = "01ffffffff000328";
    assert_eq!(update(bitcoin, 7, CLOSE - 9), json!([["BTC", "USD", "7", 18, at(CLOSE - 9)]]));
    let id = format!("{unlisted:0<64}");
    assert_eq!(update(unlisted, 7, u64::MAX), json!([[id, null, "7", 8, at(CLOSE)]]));
    assert_eq!([update(bitcoin, 0, CLOSE), update(bitcoin, -7, CLOSE)], [json!([]), json!([])]);
}
