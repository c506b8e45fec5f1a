//! The off-chain feed's routes.

use super::{Server, browser::Browser, items, plain};
use crate::exchanges::backfilled;

#[test]
fn exchange_trades_candles_and_rates_are_paged_and_shown_beside_their_freshness() {
    let indexer = backfilled();
    let server = Server::start(&indexer, &[]);
    let trades = "/v1/exchanges/trades?venue=coinbase&pair=xlm-usd&limit=7";
    let ids =
        |path: &str| server.rows(path).iter().map(|it| plain(&it["trade_id"])).collect::<Vec<_>>();
    let mut expected = (501..=530).map(|id| id.to_string()).collect::<Vec<_>>();
    assert_eq!(ids(trades), expected);
    assert_eq!(ids(&format!("{trades}&since=3h")), expected[27..]);
    expected.reverse();
    assert_eq!(ids(&format!("{trades}&order=desc")), expected);
    assert_eq!(server.get(trades)["market"]["open_gaps"], 0);
    server.ask(&format!("{trades}&cursor=x")).is_problem(400, "cursor");
    server.ask("/v1/exchanges/trades?venue=kraken&pair=XLM").is_problem(400, "no pair");

    let days = server.rows("/v1/exchanges/candles?venue=coinbase&pair=XLM/USD&period=day&limit=1");
    assert_eq!(days.iter().map(|day| day["trades"].as_u64().unwrap()).sum::<u64>(), 30);
    let rates = server.rows("/v1/exchanges/rates?currency=usd&limit=4");
    assert!(rates.len() == 11 && rates.iter().all(|it| it["rate"] == "1.0825"), "{rates:?}");
    assert_eq!(items(&server.get("/v1/exchanges")["markets"]).len(), 2);

    if let Some(mut browser) = Browser::start() {
        browser.open(&server, "").click("Exchanges and rates");
        browser.shows(&["XLM/USD on coinbase", "1.0825 USD", "the exchange's word"]);
        assert!(browser.count(".candle") > 0);
    }
}
