//! Answers that were computed apart from this program, on mainnet's ledgers.

use ledgerproof_containers::testing::corpus;
use serde_json::json;

use super::assert_doubted;
use crate::{
    api::{Server, items, plain, without_lake},
    support::text,
};

const VAULT: &str = "CCA2ZJP5BVRXYTQH4FAGHCAUMRYCXVC4CRYC2NXHWMR7TIVX36U7F5HR";
const NINE_DECIMALS: &str = "CC2RBGYNCFBCVENIDL5BFBWPH4OUZM2UA3OD2K2N54GLMWCC4KWPVAGO";
const NEVER_SEEN: &str = "CBIJBDNZNF4X35BJ4FFZWCDBSCKOP5NB4PLG4SNENRMLAPYG4P5FM6VN";
/// The end of the minute in which the last ledger closed.
const AT: &str = "at=2026-06-19T00:23:00Z";

#[test]
fn mainnets_known_answers_hold() {
    let Some(corpus) = corpus() else { return };
    let indexer = without_lake();
    let bucket = text(&corpus.join("ledgers/pubnet"));
    indexer.ok(&["ingest", &bucket, "--from", "63092982", "--to", "63093001"]);
    let server = Server::start(&indexer, &["--request-timeout", "120"]);
    let number = |value| plain(value).parse::<f64>().unwrap();

    let present = server.get("/v1/price?asset=XLM");
    assert_doubted(&present, "thin_market");
    assert_eq!(
        format!("{} {:.5}", plain(&present["pair"]), number(&present["indicative"])),
        "XLM/USDC 0.23177"
    );
    assert_eq!(present["stale"], true);
    let whole = server.get(&format!("/v1/price?asset=XLM&{AT}"));
    assert_eq!(format!("{:.11}", number(&whole["indicative"])), "0.23176765581");

    assert_eq!(server.get("/v1/markets")["data"][0]["pair"], "XLM/USDC");
    let markets = server.rows(&format!("/v1/markets?{AT}&limit=500"));
    assert_eq!(
        json!([markets[0]["trades"], markets[0]["base_volume"], markets[0]["quote_volume"]]),
        json!([178, "27687.293452", "6417.0190991"])
    );
    let valued = markets.iter().filter(|it| !it["usd_volume"].is_null());
    let (trades, dollars) = valued.fold((0.0, 0.0), |(trades, dollars), it| {
        (trades + number(&it["trades"]), dollars + number(&it["usd_volume"]))
    });
    assert_eq!(format!("{trades} {dollars:.2}"), "955 7323.32");

    let tokens = items(
        &server.get(&format!("/v1/assets?asset={VAULT},{NINE_DECIMALS},{NEVER_SEEN}"))["data"],
    );
    assert_eq!(
        tokens
            .iter()
            .map(|it| json!([it["symbol"], it["decimals"], it["decimals_from"]]))
            .collect::<Vec<_>>(),
        [json!(["MERU", 7, "instance"]), json!([null, 9, "shipped"]), json!([null, null, null])]
    );

    let pools = server.rows("/v1/pools?limit=300");
    let sql = "SELECT DISTINCT coalesce(contract, maker) AS pool FROM trades WHERE coalesce(contract, maker) !~ '^G'";
    for active in indexer.sql("served", sql) {
        let pool = pools.iter().find(|it| it["pool"] == active["pool"]).unwrap();
        let has_reserves = items(&pool["tokens"]).iter().all(|it| it["reserve"].is_string());
        assert!(has_reserves && pool["up_to_date"] == true, "{pool}");
    }
    let idle = pools.iter().find(|it| it["tokens"].is_null()).unwrap();
    assert_eq!(json!([idle["usd_value"], idle["reason"]]), json!([null, "unknown_tokens"]));
}
