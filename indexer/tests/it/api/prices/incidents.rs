//! What has gone wrong with other price feeds.

use ledgerproof_fixtures::{Tx, id};
use serde_json::{Value, json};
use stellar_xdr::Asset;

use super::{
    LAST_TURN, UNIT, XLM, assert_doubted, assert_firm, assert_near, crowd, deploy, eight_hours,
    issued, key, price, swap, trade, xlm_market,
};
use crate::api::{Server, items};

fn market(server: &Server, one: &Asset, other: &Asset) -> Value {
    let all = items(&server.get(&format!("/v1/markets?asset={}", key(one)))["data"]);
    let other = json!(key(other));
    all.into_iter().find(|it| it["base"] == other || it["quote"] == other).unwrap()
}

/// Two accounts that pass $5,000 back and forth.
fn wash(base: (&Asset, i64), quote: (&Asset, i64)) -> [Tx; 2] {
    let [base, quote] = [base, quote].map(|(asset, amount)| (asset, amount * UNIT));
    [trade("mallory", base, quote), trade("mallory again", quote, base)]
}

#[test]
fn a_look_alike_asset_values_no_trade() {
    let (fake, junk, usdc) =
        (id::asset("XLM", &id::account("mallory")), issued("JUNK"), issued("USDC"));
    let (_indexer, server) = eight_hours(|turn| {
        let mut txs = xlm_market();
        txs.extend(wash((&fake, 5_000), (&usdc, 5_000)));
        if turn == LAST_TURN {
            txs.push(trade("victim", (&XLM, 5 * UNIT), (&fake, 49_999_980 * UNIT)));
            txs.push(trade("mallory", (&junk, UNIT), (&fake, 1_000 * UNIT)));
        }
        txs
    });
    let with_xlm = market(&server, &fake, &XLM);
    assert_near(&with_xlm["usd_volume"], 1.25);
    assert!(with_xlm["pair"].as_str().unwrap().starts_with("XLM:G"), "{with_xlm}");
    let with_junk = market(&server, &fake, &junk);
    assert_eq!(json!([with_junk["usd_volume"], with_junk["valued_by"]]), json!([null, null]));
    assert_firm(&server.get("/v1/price?asset=XLM"), 0.25);
}

#[test]
fn a_token_of_nine_decimals_is_priced_in_whole_units_and_an_unseen_one_not_at_all() {
    let [gold, unseen] = ["gold", "unseen"].map(id::contract);
    let usdc = key(&issued("USDC"));
    let (indexer, server) = eight_hours(|turn| {
        let amounts = [1_000_000_000, 41_320_000_000];
        let swaps = |token| {
            (0..4).map(move |it| {
                swap(&it.to_string(), [token, usdc], amounts, amounts.map(|it| it * 10))
            })
        };
        let deployed = (turn == 0).then(|| deploy(gold, 9, "GOLD", "Gold"));
        deployed.into_iter().chain(swaps(gold)).chain(swaps(unseen)).collect()
    });
    let path = |token| format!("/v1/price?asset={token}");
    let answer = server.get(&path(gold));
    assert_eq!(
        json!([answer["price"], answer["unprovable"]]),
        json!(["4132", ["decimals", "dollar_assets"]])
    );
    let unknown = server.get(&path(unseen));
    assert_doubted(&unknown, "unknown_decimals");
    assert_eq!(json!([unknown["indicative"], unknown["legs"][0]["price"]]), json!([null, null]));
    let row = &server.get(&format!("/v1/markets?asset={unseen}"))["data"][0];
    assert_eq!(
        json!([row["last_price"], row["base_volume"], row["usd_volume"]]),
        json!([null, null, "413200"])
    );

    let candles = |token| format!("/v1/candles?base={token}&quote={usdc}&period=day&units=whole");
    assert_eq!(server.get(&candles(gold))["data"][0]["close"], "4132");
    server.ask(&candles(unseen)).is_problem(400, "its decimals are not known");
    let pool = &server.get(&format!("/v1/pools?asset={gold}"))["data"][0];
    assert_eq!(
        json!([pool["usd_value"], pool["reserves_from"], pool["up_to_date"]]),
        json!(["82640", "event", true])
    );

    indexer.write("ledgerproof.toml", format!("[tokens.{unseen}]\ndecimals = 6\n"));
    assert_eq!(Server::start(&indexer, &[]).get(&path(unseen))["price"], "4.132");

    indexer.sql("served", "UPDATE tokens SET decimals = 7");
    assert_eq!(Server::start(&indexer, &[]).get(&path(gold))["price"], "41.32");
    let found = indexer.run(&["verify", "chain", "--gate", "reconcile"]).exits(1).stdout;
    assert!(found.contains("tokens"), "{found}");
    indexer.run(&["repair", "chain", "--write"]);
    assert_eq!(indexer.sql("served", "SELECT decimals FROM tokens"), [json!({"decimals": 9})]);
}

#[test]
fn a_price_values_no_reserve_far_beyond_what_was_traded_at_it() {
    let (minted, usdc) = (id::contract("minted"), key(&issued("USDC")));
    let (_indexer, server) = eight_hours(|turn| {
        // At the traded price, the first reserve would be worth $4 billion.
        let amounts = [1_000_000_000, 41_320_000_000];
        let reserves = [amounts[0] * 1_000_000, amounts[1]];
        let swaps = (0..4).map(|it| swap(&it.to_string(), [minted, usdc], amounts, reserves));
        let deployed = (turn == 0).then(|| deploy(minted, 9, "MINT", "Minted"));
        deployed.into_iter().chain(swaps).collect()
    });
    assert_firm(&server.get(&format!("/v1/price?asset={minted}")), 4_132.0);
    let pool = &server.get(&format!("/v1/pools?asset={minted}"))["data"][0];
    assert_eq!(json!([pool["usd_value"], pool["reason"]]), json!([null, "unknown_price"]));
}

#[test]
fn a_fill_of_a_few_stroops_sets_no_price() {
    let usdc = issued("USDC");
    let (_indexer, server) = eight_hours(|_| {
        // The second has enough units, and is worth a thousandth of a cent.
        let dust =
            [(15, 2), (1_500, 200)].map(|(xlm, paid)| trade("bot", (&XLM, xlm), (&usdc, paid)));
        xlm_market().into_iter().chain(dust).collect()
    });
    let path = format!("/v1/candles?base=XLM&quote={}&period=hour", key(&usdc));
    assert_near(&server.get(&path)["data"][0]["low"], 2.0 / 15.0);
    let whole = &server.get(&format!("{path}&units=whole"))["data"][0];
    for column in ["open", "high", "low", "close", "vwap"] {
        assert_near(&whole[column], 0.25);
    }
    assert_near(&whole["usd_volume"], 36_000.0);
    assert_near(&market(&server, &XLM, &usdc)["last_price"], 0.25);
    assert_firm(&server.get("/v1/price?asset=XLM"), 0.25);
}

#[test]
fn many_tiny_trades_do_not_move_the_median() {
    let usdc = issued("USDC");
    let (_indexer, server) = eight_hours(|turn| {
        let tiny = |bot: u32| trade(&format!("bot {bot}"), (&XLM, 100_000), (&usdc, 50_000));
        let count = if turn == LAST_TURN { 200 } else { 0 };
        xlm_market().into_iter().chain((0..count).map(tiny)).collect()
    });
    let answer = server.get("/v1/price?asset=XLM");
    assert_firm(&answer, 0.25);
    assert_eq!(answer["legs"][0]["outliers"], 200);
}

#[test]
fn a_lost_peg_shows() {
    let [usdc, other] = ["USDC", "USDX"].map(issued);
    // USDC is worth 80 cents throughout. USDX, which is thinly traded, falls at the end.
    let (indexer, server) = eight_hours(|turn| {
        let of_other = crowd((&other, 100), (&usdc, if turn == LAST_TURN { 70 } else { 100 }));
        [xlm_market(), of_other].concat()
    });
    let fallen = price(&server, &other, "");
    assert_doubted(&fallen, "moved");
    assert_near(&fallen["indicative"], 0.7);
    assert_doubted(&price(&server, &usdc, "&quote=USD&peg=true"), "no_market");

    indexer.sql(
        "served",
        "WITH market AS (INSERT INTO exchange_markets VALUES ('kraken', 'XLM/USD', '2026-06-01Z')), \
             trades AS (INSERT INTO exchange_trades \
                 SELECT 'kraken', 'XLM/USD', id, '2026-06-01Z'::timestamptz + id * interval '1 minute', \
                     0.2, 15000, 'buy' FROM generate_series(0, 480) AS id RETURNING *) \
         INSERT INTO exchange_candles \
         SELECT venue, pair, period, date_trunc(period, traded_at, 'UTC'), 0.2, 0.2, 0.2, 0.2, \
             sum(amount), sum(amount * price), count(*), min(trade_id), max(trade_id) \
         FROM trades, unnest(ARRAY['minute', 'hour', 'day']) AS period GROUP BY 1, 2, 3, 4",
    );
    let in_dollars = price(&server, &XLM, "&quote=USD");
    assert_firm(&in_dollars, 0.2);
    let venue = &in_dollars["legs"][0]["venues"][0];
    assert_eq!(
        json!([venue["venue"], venue["trades"], venue["provable"]]),
        json!(["kraken", 5, false])
    );
    assert_eq!(in_dollars["unprovable"], json!(["dollar_assets", "exchange_trades"]));
    assert_firm(&price(&server, &XLM, ""), 0.25);
    assert_firm(&price(&server, &usdc, "&quote=USD&peg=true"), 0.8);
    assert!(price(&server, &XLM, "&quote=USD&peg=true")["price"].is_null());
}

#[test]
fn a_market_that_is_one_persons_has_no_price() {
    let [usdc, own, ore] = ["USDC", "OWN", "ORE"].map(issued);
    let (_indexer, server) = eight_hours(|_| {
        let mut txs = xlm_market();
        txs.extend(wash((&own, 50), (&usdc, 5_000)));
        // ORE's real market is in XLM. In USDC, someone with eight accounts has made another.
        txs.extend(crowd((&ore, 1_000), (&XLM, 2_000)));
        txs.extend(crowd((&ore, 100), (&usdc, 500)));
        txs
    });
    let answer = price(&server, &own, "");
    assert_doubted(&answer, "one_party");
    assert_eq!(answer["indicative"], "100");
    assert_doubted(&price(&server, &ore, ""), "disputed");
}

#[test]
fn a_crowd_that_fills_a_quiet_window_cannot_replace_the_price() {
    let usdc = issued("USDC");
    // Each brings $12,000: at a hundred times the price, at a tenth of it, and a fifth above it.
    for lumens in [60, 60_000, 5_000] {
        let (_indexer, server) = eight_hours(|turn| match turn {
            LAST_TURN => crowd((&XLM, lumens), (&usdc, 1_500)),
            _ => xlm_market(),
        });
        assert_firm(&price(&server, &XLM, "&at=2026-06-01T07:41:00Z"), 0.25);
        assert_doubted(&price(&server, &XLM, ""), "moved");
    }
}
