//! Candles in whole units, held to a plain reading of every trade.

use std::collections::BTreeMap;

use ledgerproof_core::{
    Timestamp,
    price::{Price, Units},
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use super::{MIDNIGHT, XLM, assert_near, issued, key, trade, write_chain, xlm_market};
use crate::api::{Server, without_lake};

const SECONDS_APART: u64 = 1_300;
const CENT: i64 = 100_000;

#[test]
fn whole_candles_are_those_of_the_trades_that_are_worth_a_cent() {
    let [usdc, gem, ore] = ["USDC", "GEM", "ORE"].map(issued);
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let mut trades = Vec::new();
    let indexer = without_lake();
    write_chain(&indexer, 80, SECONDS_APART, |index| {
        let mut txs = xlm_market().split_off(6);
        txs.push(trade("bob", (&ore, 700), (&XLM, 400_000_000)));
        for _ in 0..random.random_range(0..6) {
            let mut amount = |digits| {
                let limit = 10_i64.pow(random.random_range(1..=digits));
                random.random_range(1..limit)
            };
            let [sold, paid] = [amount(7), amount(9)];
            trades.push((MIDNIGHT + u64::from(index) * SECONDS_APART, sold, paid));
            txs.push(trade("alice", (&gem, sold), (&usdc, paid)));
        }
        txs
    });
    indexer.ok(&["ingest", "chain"]);
    let server = Server::start(&indexer, &[]);

    for (period, seconds) in [("minute", 60), ("hour", 3_600), ("day", 86_400)] {
        for is_turned in [false, true] {
            let mut prices = BTreeMap::<_, Vec<_>>::new();
            for &(time, sold, paid) in &trades {
                let [base, quote] =
                    [sold, paid].map(|it| Units::from_smallest(&it.to_string(), 7).unwrap());
                let price = Price::of(&quote, &base).unwrap();
                let counts = paid >= CENT && (sold >= 100 || paid >= 1_000 * CENT);
                let price = counts.then(|| if is_turned { price.inverse() } else { price });
                prices.entry(time - time % seconds).or_default().extend(price);
            }
            let candle = |(start, all): (&u64, &Vec<Price>)| {
                let ends = [all.first(), all.iter().max(), all.iter().min(), all.last()];
                json!([Timestamp::from_seconds(*start), ends.map(|it| it.map(Price::to_string))])
            };
            let [base, quote] = if is_turned { [&usdc, &gem] } else { [&gem, &usdc] }.map(key);
            let path = format!(
                "/v1/candles?base={base}&quote={quote}&period={period}&units=whole&limit=50"
            );
            let found = |it: &Value| {
                json!([it["starts_at"], [it["open"], it["high"], it["low"], it["close"]]])
            };
            let found: Vec<_> = server.rows(&path).iter().map(found).collect();
            assert_eq!(found, prices.iter().map(candle).collect::<Vec<_>>(), "{path}");
        }
    }
    let of_ore =
        server.get(&format!("/v1/candles?base={}&quote=XLM&period=minute&units=whole", key(&ore)));
    assert_near(&of_ore["data"][0]["usd_volume"], 10.0);
}
