//! What a candle holds, against figures worked out by hand.

use ledgerproof_core::{ClassicAsset, LedgerRange, LedgerSeq, Network, RangeSet};
use ledgerproof_fixtures::{Chain, Fill, Op, Tx, id};
use stellar_xdr::Asset;

use super::{Tier, range};

/// Stroops of XLM and of USD. The taker sells the one that is negative.
type Trade = (i64, i64);

fn usd() -> Asset {
    id::asset("USD", &id::account("issuer"))
}

/// A ledger for each list of trades, all in one minute.
async fn tier(ledgers: &[&[Trade]]) -> Tier {
    let tx = |&(xlm, dollars): &Trade| {
        let mut sides = [(Asset::Native, xlm), (usd(), dollars)];
        sides.sort_by_key(|side| side.1);
        let [sold, bought] = sides.map(|(asset, amount)| (asset, amount.abs()));
        let selling = sold.0.clone();
        let buying = bought.0.clone();
        let fill = Fill { sold, bought }.by_offer(&id::account("maker"), 1);
        Tx::new(id::account("taker"), [Op::sell_offer(&selling, &buying, [fill])])
    };
    let mut chain = Chain::new(&Network::generated(), LedgerSeq(100));
    let closed: Vec<_> = ledgers.iter().map(|trades| chain.close(trades.iter().map(tx))).collect();
    let tier = Tier::beside(&closed).await;
    tier.ingest(range(100, chain.next_ledger().0 - 1)).await;
    tier
}

/// Expects open, high, low, close, VWAP, both volumes and the count, in every period.
async fn check(tier: &Tier, assets: [Asset; 2], source: &str, expected: &str) {
    tier.check().await;
    let [base, quote] = assets.map(|it| ClassicAsset::from(it).contract_id(&Network::generated()));
    for period in ["minute", "hour", "day"] {
        let sql = format!(
            "SELECT open, high, low, close, vwap, base_volume, quote_volume, trades \
             FROM market_candles('{base}', '{quote}', '{period}', {source})"
        );
        assert_eq!(tier.sql(&sql).await, [expected], "{period}");
    }
}

async fn change_trades(tier: &Tier, sql: &str) {
    tier.sql(sql).await;
    tier.pipeline()
        .served()
        .mend_rollups(&LedgerRange::ALL.into(), &RangeSet::new())
        .await
        .unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn both_directions_are_one_market_that_reads_either_way_round() {
    let tier = tier(&[&[(-1_000, 500), (1_000, -2_000)], &[(-4_000, 1_000), (2_000, -500)]]).await;
    check(&tier, [Asset::Native, usd()], "NULL", "0.5 2 0.25 0.25 0.5 8000 4000 4").await;
    check(&tier, [usd(), Asset::Native], "'sdex'", "2 4 0.5 4 2 4000 8000 4").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn dust_counts_in_volumes_and_not_in_prices() {
    let tier = tier(&[&[(-1, 1), (-400, 100), (99, -5_000)]]).await;
    check(&tier, [Asset::Native, usd()], "NULL", "0.25 0.25 0.25 0.25 0.25 500 5101 3").await;
    change_trades(&tier, "DELETE FROM trades WHERE bought_amount = 100").await;
    check(&tier, [Asset::Native, usd()], "NULL", "null null null null null 100 5001 2").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_market_across_sources_opens_and_closes_by_chain_position() {
    let tier = tier(&[&[(-1_000, 3_000), (-1_000, 1_000), (-1_000, 6_000), (-1_000, 2_000)]]).await;
    change_trades(&tier, "UPDATE trades SET source = 'soroswap' WHERE tx_index IN (0, 2)").await;
    check(&tier, [Asset::Native, usd()], "NULL", "3 6 1 2 3 4000 12000 4").await;
    check(&tier, [Asset::Native, usd()], "'soroswap'", "3 6 3 6 4.5 2000 9000 2").await;
    tier.sql("UPDATE sources SET enabled = false WHERE source = 'soroswap'").await;
    check(&tier, [Asset::Native, usd()], "NULL", "1 2 1 2 1.5 2000 3000 2").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_widest_amounts_are_ranked_and_summed_exactly() {
    let tier = tier(&[&[(-1_000, 1_000); 20]]).await;
    // Neighbouring prices differ in their 155th digit, and the volumes outgrow 78.
    let widen = "UPDATE trades SET sold_amount = 9e77 + (tx_index * 7) % 20, \
                 bought_amount = 9e77 + (tx_index * 7) % 20 + 1";
    change_trades(&tier, widen).await;
    tier.check().await;
    let sql = "SELECT DISTINCT length(base_volume::text), \
               least(high_base, high_quote) + least(low_base, low_quote) - 18e77 FROM candles";
    assert_eq!(tier.sql(sql).await, ["80 19"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_trade_of_an_asset_for_itself_is_in_no_market() {
    let tier = tier(&[&[(-1_000, 1_000)]]).await;
    change_trades(&tier, "UPDATE trades SET sold_asset = bought_asset").await;
    assert_eq!(tier.check().await, (0, 0));
}
