//! Kraken's several names for one market.

use ledgerproof_migrations::SERVED;
use serde_json::json;
use sqlx::{Connection, PgConnection};

use super::{Market, wire::Wire};

const MARKETS: &str = "SELECT pair FROM exchange_markets";

#[test]
fn each_of_krakens_names_for_bitcoin_is_one_market() {
    let mut market = Market::new(Wire::Kraken);
    market.history(3);
    market.indexer.ok(&["exchanges", "backfill", "--since", "2h", "--pair", "XBT/USD,BTC/USD"]);
    market.indexer.ok(&["exchanges", "backfill", "--since", "5h", "--pair", "XXBT/ZUSD"]);
    assert_eq!(market.indexer.sql("served", MARKETS), [json!({"pair": "BTC/USD"})]);
    market.expect_stored(|_| true);
}

#[test]
fn markets_that_were_stored_under_two_names_are_joined_by_the_upgrade() {
    let mut market = Market::new(Wire::Kraken);
    market.history(9);
    let backfill = ["exchanges", "backfill", "--since", "12h", "--pair", "BTC/USD"];
    market.indexer.ok(&backfill);
    // Trades 501 to 505 and 509 under one name, and 504 to 507 under the other.
    let as_released = "
        DROP TABLE exchange_conflicts;
        INSERT INTO exchange_markets SELECT venue, 'XBT/ZUSD', wanted_since FROM exchange_markets;
        INSERT INTO exchange_trades SELECT venue, 'XBT/ZUSD', trade_id, traded_at, price, amount, side
            FROM exchange_trades WHERE trade_id <= 505 OR trade_id = 509;
        DELETE FROM exchange_trades WHERE pair = 'BTC/USD' AND trade_id NOT BETWEEN 504 AND 507;
        UPDATE exchange_spans SET pair = 'XBT/ZUSD', last_id = 505,
            last_at = (SELECT traded_at FROM exchange_trades WHERE trade_id = 505 LIMIT 1);
        INSERT INTO exchange_spans
            SELECT venue, pair, trade_id, traded_at, trade_id, traded_at, false FROM exchange_trades
            WHERE pair = 'BTC/USD' OR trade_id = 509;";
    let upgrade = SERVED.iter().find(|it| it.name == "exchange_conflicts").unwrap().sql;
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let url = market.indexer.variable("LEDGERPROOF_SERVED");
        let mut store = PgConnection::connect(url).await.unwrap();
        for sql in [as_released, upgrade] {
            sqlx::raw_sql(sql).execute(&mut store).await.unwrap();
        }
    });

    assert_eq!(market.indexer.sql("served", MARKETS), [json!({"pair": "BTC/USD"})]);
    market.expect_stored(|index| index != 7);
    let standing = market.standing("BTC/USD");
    assert!(standing["open_gaps"] == 1 && standing["gaps"][0]["after_id"] == "507", "{standing}");
    market.indexer.ok(&backfill);
    market.expect_stored(|_| true);
}
