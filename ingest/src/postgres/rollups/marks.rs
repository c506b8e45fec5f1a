//! Marking rollups dirty.

use std::collections::{BTreeMap, BTreeSet};

use ledgerproof_core::{
    ContractId, LedgerRange, LedgerSeq, Timestamp,
    rollup::Period,
    served::{Fact, ServedRow},
    table::{Cell, Column, Field, Label},
};
use sqlx::PgConnection;

use crate::postgres::copy::copy_in;

const CANDLE_MARK: &[Column] = &[
    Column::of::<Label>("source"),
    Column::of::<ContractId>("base"),
    Column::of::<ContractId>("quote"),
    Column::of::<Timestamp>("minute"),
    Column::of::<LedgerSeq>("first_ledger"),
    Column::of::<LedgerSeq>("last_ledger"),
];

pub(super) const PRICE_MARK: &[Column] = &[
    Column::of::<Label>("source"),
    Column::of::<ContractId>("contract"),
    Column::of::<String>("asset"),
    Column::of::<Option<String>>("quote"),
];

/// A statement that marks the candles of some rows of `trades`.
pub(super) fn mark_trades(rows: &str) -> String {
    format!(
        "INSERT INTO dirty_candles (source, base, quote, minute, first_ledger, last_ledger) \
         SELECT source, least(sold_asset, bought_asset), greatest(sold_asset, bought_asset), \
             date_trunc('minute', closed_at, 'UTC'), min(ledger), max(ledger) \
         FROM {rows} GROUP BY 1, 2, 3, 4 ORDER BY 4"
    )
}

/// A statement that marks the feeds of some rows of `oracle_updates` or `latest_prices`.
pub(super) fn mark_feeds(rows: &str) -> String {
    format!(
        "INSERT INTO dirty_prices (source, contract, asset, quote) \
         SELECT DISTINCT source, contract, asset, quote FROM {rows}"
    )
}

/// The rest of a `WITH` statement whose `from_trades` and `from_oracle_updates` return the rows
/// that they delete.
pub(in crate::postgres) fn mark_deleted() -> String {
    format!("marked AS ({}) {}", mark_feeds("from_oracle_updates"), mark_trades("from_trades"))
}

/// Returns the number of marks.
pub(in crate::postgres) async fn mark_inserted(
    connection: &mut PgConnection,
    rows: &[&ServedRow],
) -> sqlx::Result<usize> {
    let (mut markets, mut feeds) = (BTreeMap::new(), BTreeSet::new());
    for ServedRow { origin, fact, .. } in rows {
        match fact {
            Fact::Trade(trade) => {
                let mut assets = [trade.sold_asset, trade.bought_asset];
                assets.sort();
                let ledger = LedgerRange::single(origin.ledger);
                let key = (Period::Minute.start(origin.closed_at), &origin.source, assets);
                let ledgers: &mut LedgerRange = markets.entry(key).or_insert(ledger);
                *ledgers = ledgers.hull(ledger);
            }
            Fact::OracleUpdate(it) => {
                feeds.insert((&origin.source, &it.contract, &it.asset, &it.quote));
            }
            _ => {}
        }
    }
    let (markets, feeds) = (Vec::from_iter(markets), Vec::from_iter(feeds));
    copy_in(connection, "dirty_candles", CANDLE_MARK, &markets, |(key, ledgers), out| {
        let (minute, source, assets) = key;
        // Addresses sort differently as text than as bytes.
        let mut assets = assets.map(|asset| asset.to_string());
        assets.sort();
        let [base, quote] = &assets;
        let ledgers = [ledgers.first().0, ledgers.last().0].map(Cell::Number);
        let key = [source.cell(), base.cell(), quote.cell(), minute.cell()];
        key.into_iter().chain(ledgers).for_each(out);
    })
    .await?;
    copy_in(connection, "dirty_prices", PRICE_MARK, &feeds, |feed, out| {
        let (source, contract, asset, quote) = *feed;
        [source.cell(), contract.cell(), asset.cell(), quote.cell()].into_iter().for_each(out);
    })
    .await?;
    Ok(markets.len() + feeds.len())
}
