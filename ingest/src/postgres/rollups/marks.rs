//! Marking rollups dirty.

use ledgerproof_core::served::{ServedRow, ServedTable};
use sqlx::{AssertSqlSafe, PgConnection};

/// What happened to the rows that a mark is for.
#[derive(Clone, Copy)]
pub(super) enum Cause {
    Inserted,
    Deleted,
    /// Nothing, but the rollups are to be computed from them, whatever those hold now.
    Trusted,
}

/// A statement that marks the candles of some rows of `trades`.
pub(super) fn mark_trades(rows: &str, cause: Cause) -> String {
    let sign = match cause {
        Cause::Inserted => "1",
        Cause::Deleted => "-1",
        Cause::Trusted => "NULL::integer",
    };
    format!(
        "INSERT INTO dirty_candles (source, base, quote, minute, first_ledger, last_ledger, \
             trades, base_volume, quote_volume, checksum) \
         SELECT source, least(sold_asset, bought_asset), greatest(sold_asset, bought_asset), \
             date_trunc('minute', closed_at, 'UTC'), min(ledger), max(ledger), {sign} * count(*), \
             {sign} * sum(CASE WHEN sold_asset < bought_asset THEN sold_amount ELSE bought_amount END), \
             {sign} * sum(CASE WHEN sold_asset < bought_asset THEN bought_amount ELSE sold_amount END), \
             {sign} * sum(hashtextextended(concat(id, sold_amount, sold_asset, bought_amount), 0)) \
         FROM {rows} GROUP BY 1, 2, 3, 4 ORDER BY 4"
    )
}

/// A statement that marks the feeds of some rows of `oracle_updates` or `latest_prices`.
pub(super) fn mark_feeds(rows: &str, cause: Cause) -> String {
    let ledgers = match cause {
        Cause::Inserted | Cause::Deleted => "int8range(min(ledger), max(ledger), '[]')",
        Cause::Trusted => "'(,)'::int8range",
    };
    format!(
        "INSERT INTO dirty_prices (source, contract, asset, quote, ledgers) \
         SELECT source, contract, asset, quote, {ledgers} FROM {rows} GROUP BY 1, 2, 3, 4"
    )
}

/// The rest of a `WITH` statement whose `from_trades` and `from_oracle_updates` return the rows
/// that they delete.
pub(in crate::postgres) fn mark_deleted() -> String {
    let feeds = mark_feeds("from_oracle_updates", Cause::Deleted);
    format!("marked AS ({feeds}) {}", mark_trades("from_trades", Cause::Deleted))
}

/// Marks rows that have just replaced their sources' in a window. Returns the number of marks.
pub(in crate::postgres) async fn mark_inserted(
    connection: &mut PgConnection,
    table: ServedTable,
    rows: &[&ServedRow],
) -> sqlx::Result<u64> {
    let mark = match table {
        ServedTable::Trades => mark_trades,
        ServedTable::OracleUpdates => mark_feeds,
        _ => return Ok(0),
    };
    let inserted = format!("{table} WHERE ledger BETWEEN $1 AND $2 AND source = ANY($3)");
    let ledgers = rows.iter().map(|row| i64::from(row.origin.ledger.0));
    let mut sources: Vec<_> = rows.iter().map(|row| &*row.origin.source).collect();
    sources.dedup();
    let query = sqlx::query(AssertSqlSafe(mark(&inserted, Cause::Inserted)));
    let query = query.bind(ledgers.clone().min()).bind(ledgers.max()).bind(sources);
    Ok(query.execute(connection).await?.rows_affected())
}
