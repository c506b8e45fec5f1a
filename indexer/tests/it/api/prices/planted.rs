//! A generated day in which XLM is at $0.25, ORE at 2 XLM and GEM at 3 ORE.

use ledgerproof_fixtures::{Tx, id};
use serde_json::{Value, json};

use super::{
    FIRST, UNIT, XLM, assert_doubted, assert_firm, assert_near, crowd, issued, key, price, trade,
    write_chain,
};
use crate::{
    api::{Server, items, plain, stream::Reader, without_lake},
    support::Indexer,
};

/// One every fifteen minutes.
const LEDGERS: u32 = 97;

/// In each market: $3,000 near the price, and $300 at ten times or a tenth of it. The last ledger
/// also has $1,000,000 at three times the price.
fn ledger(index: u32) -> Vec<Tx> {
    let [usdc, ore, gem] = ["USDC", "ORE", "GEM"].map(issued);
    let markets =
        [((&XLM, 1_500), (&usdc, 375)), ((&ore, 750), (&XLM, 1_500)), ((&gem, 250), (&ore, 750))];
    let mut txs = Vec::new();
    for (base, quote) in markets {
        txs.extend(crowd(base, quote));
        let off = if index.is_multiple_of(2) { UNIT * 8 } else { UNIT * 8 / 100 };
        txs.push(trade("mallory", (base.0, base.1 * off), (quote.0, quote.1 * UNIT * 8 / 10)));
        if index == LEDGERS - 1 {
            txs.push(trade(
                "whale",
                (base.0, base.1 * UNIT * 900),
                (quote.0, quote.1 * UNIT * 2_700),
            ));
        }
    }
    txs
}

fn planted() -> Indexer {
    let indexer = without_lake();
    write_chain(&indexer, LEDGERS, 900, ledger);
    indexer
}

fn ingest(indexer: &Indexer, first: u32, last: u32) {
    let [first, last] = [first, last].map(|it| (FIRST + it).to_string());
    indexer.ok(&["ingest", "chain", "--from", &first, "--to", &last, "--window", "40"]);
}

#[test]
fn a_direct_and_a_three_leg_price_are_firm_through_outliers() {
    let indexer = planted();
    ingest(&indexer, 0, LEDGERS);
    let server = Server::start(&indexer, &[]);
    let [usdc, ore, gem] = ["USDC", "ORE", "GEM"].map(issued);

    let direct = server.get("/v1/price?asset=XLM");
    assert_firm(&direct, 0.25);
    assert_eq!(
        json!([direct["pair"], direct["via"], direct["at"]]),
        json!(["XLM/USDC", [], "2026-06-02T00:01:00Z"])
    );
    let leg = &direct["legs"][0];
    assert_eq!(json!([leg["since"], leg["outliers"]]), json!(["2026-06-01T23:01:00Z", 5]));
    let venue = json!({
        "venue": "sdex", "market": null, "trades": 32, "base_volume": "48000", "quote_volume": "12000.6",
        "ledgers": {"first": FIRST + 93, "last": FIRST + 96}, "provable": true,
    });
    assert_eq!(leg["venues"], json!([venue]));

    let routed = price(&server, &gem, "");
    assert_firm(&routed, 1.5);
    assert_eq!(routed["via"], json!([key(&ore), key(&XLM)]));
    assert_firm(&price(&server, &usdc, &format!("&quote={}", key(&gem))), 1.0 / 1.5);
    assert_firm(&price(&server, &gem, "&at=2026-06-01T12:00:30Z"), 1.5);
    assert_doubted(&price(&server, &gem, "&at=2026-06-01T03:00:00Z"), "thin_market");
    assert_doubted(&price(&server, &gem, "&at=2026-06-02T00:30:00Z"), "incomplete");
    assert_doubted(&price(&server, &issued("NONE"), ""), "no_market");

    assert_doubted(&price(&server, &XLM, "&quote=USD"), "needs_peg");
    let pegged = price(&server, &gem, "&quote=USD&peg=true");
    assert_firm(&pegged, 1.5);
    assert_eq!(pegged["unprovable"], json!(["dollar_assets", "peg"]));
    let batch = server.get(&format!("/v1/price/batch?asset={},XLM,{}", key(&gem), key(&usdc)));
    let figures: Vec<_> = items(&batch["data"]).iter().map(|it| it["price"].clone()).collect();
    assert_eq!(figures, [routed["price"].clone(), direct["price"].clone(), json!("1")]);

    let markets = server.rows("/v1/markets?limit=1");
    let of_ore = markets.iter().find(|it| it["quote"] == json!(key(&ore))).unwrap();
    assert_eq!(
        json!([markets.len(), of_ore["valued_by"], of_ore["trades"]]),
        json!([3, "market", 96 * 9 + 1])
    );
    assert_near(&of_ore["usd_volume"], 96.0 * 3_300.0 + 1_012_500.0);

    let gem = id::asset_name(&gem);
    assert_eq!(indexer.json(&["price", &gem, "--format", "json"]), routed);
    let text = indexer.ok(&["price", "XLM"]);
    assert!(text.starts_with("XLM/USDC  0.2500125  firm, at 2026-06-02T00:01:00Z\n"), "{text}");
    assert!(indexer.run(&["price", "XLM", "USD"]).exits(1).stdout.contains("needs_peg"));
    indexer.run(&["price", "USDC"]).exits(2).logs(&["it needs its issuer"]);
    server.ask("/v1/price?asset=XLM&at=2999-01-01").is_problem(400, "in the future");
    server.ask("/v1/price?asset=XLM&quote=XLM&peg=true").is_problem(400, "needs a currency");
}

#[test]
fn answers_follow_late_ledgers_and_do_not_depend_on_their_order() {
    let paths = [format!("/v1/price?asset={}", key(&issued("GEM"))), "/v1/markets".to_owned()];
    let in_order = planted();
    ingest(&in_order, 0, LEDGERS);
    let server = Server::start(&in_order, &[]);
    let expected = paths.each_ref().map(|path| server.get(path));

    let indexer = planted();
    ingest(&indexer, 0, 93);
    let server = Server::start(&indexer, &[]);
    let mut reader = Reader::at(&server, "/v1/price/stream?asset=XLM", "");
    let mut next = |is_it: &dyn Fn(&Value) -> bool| loop {
        let event = reader.next(&server);
        assert_eq!(event.name, "prices");
        if is_it(&event.data) {
            return event.data["data"][0].clone();
        }
    };
    assert_firm(&next(&|it| it["at"] == "2026-06-01T23:15:00Z"), 0.25);
    ingest(&indexer, 95, LEDGERS);
    assert_doubted(&next(&|it| it["at"] == "2026-06-02T00:01:00Z"), "incomplete");
    assert!(paths.iter().zip(&expected).all(|(path, whole)| server.get(path) != *whole));
    ingest(&indexer, 94, 94);
    assert_firm(&next(&|it| it["data"][0]["reason"].is_null()), 0.25);
    for (path, whole) in paths.iter().zip(&expected) {
        server.soon(path, |it| it["coverage"] == whole["coverage"]);
        assert_eq!(server.get(path), *whole);
    }
}

#[test]
fn oracles_stand_beside_the_price_with_their_divergence() {
    let indexer = without_lake();
    indexer.ok(&["ingest", &indexer.generate(30)]);
    let answer = Server::start(&indexer, &[]).get("/v1/price?asset=XLM");
    let number = |value: &Value| plain(value).parse::<f64>().unwrap();
    let oracles = items(&answer["oracles"]);
    assert!(
        oracles.iter().any(|it| it["source"] == "reflector" && it["quote"] == "USD"),
        "{answer:#}"
    );
    for oracle in oracles {
        let ratio = number(&answer["indicative"]) / number(&oracle["price"]);
        assert!((ratio - 1.0 - number(&oracle["divergence"])).abs() < 1e-6, "{oracle}");
        assert_eq!(oracle["diverges"], ratio.max(1.0 / ratio) > 1.02, "{oracle}");
        assert!(plain(&oracle["published_at"]) <= plain(&answer["at"]), "{oracle}");
    }
}
