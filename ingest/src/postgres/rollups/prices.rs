//! Recomputing the latest prices of marked feeds.

use ledgerproof_core::served::ServedTable;
use sqlx::{AssertSqlSafe, PgConnection};

use super::BATCH_MARKS;

/// Each marked feed, with the ledgers in which its updates were replaced.
const FEEDS: &str = "(SELECT source, contract, asset, quote, range_agg(ledgers::int8range) AS replaced \
    FROM unnest($1, $2, $3, $4, $5) AS marks(source, contract, asset, quote, ledgers) \
    GROUP BY 1, 2, 3, 4) feed";
const IS_OF_FEED: &str = "(it.source, it.contract, it.asset) = \
    (feed.source, feed.contract, feed.asset) AND it.quote IS NOT DISTINCT FROM feed.quote";

/// A stored price gives way only to an update that was just written, or if its own update was just
/// taken away. So damage elsewhere in `oracle_updates` does not reach it.
///
/// Returns how many marks it took, of those up to `newest`.
pub(super) async fn refresh(connection: &mut PgConnection, newest: i64) -> sqlx::Result<usize> {
    let take = format!(
        "DELETE FROM dirty_prices WHERE mark = ANY(ARRAY( \
             SELECT mark FROM dirty_prices WHERE mark <= $1 ORDER BY mark LIMIT {BATCH_MARKS})) \
         RETURNING source, contract, asset, quote, ledgers::text"
    );
    let marks: Vec<(String, String, String, Option<String>, String)> =
        sqlx::query_as(AssertSqlSafe(take)).bind(newest).fetch_all(&mut *connection).await?;
    let (sources, contracts, assets, quotes, ledgers): (Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
        marks.into_iter().collect();

    let delete_withdrawn = format!(
        "DELETE FROM latest_prices it USING {FEEDS} WHERE {IS_OF_FEED} AND replaced @> it.ledger \
             AND NOT EXISTS (SELECT FROM oracle_updates stored \
                 WHERE (stored.ledger, stored.id, stored.source) = (it.ledger, it.id, it.source) \
                     AND stored::text = it::text OFFSET 0)"
    );
    let columns: Vec<_> = ServedTable::OracleUpdates.columns().iter().map(|it| it.name).collect();
    let columns = columns.join(", ");
    let store_later = format!(
        "INSERT INTO latest_prices ({columns}) SELECT later.* FROM {FEEDS} \
             LEFT JOIN LATERAL (SELECT published_at, id FROM latest_prices it WHERE {IS_OF_FEED}) kept \
                 ON true, \
             LATERAL (SELECT {columns} FROM oracle_updates it WHERE {IS_OF_FEED} \
                 AND (kept.id IS NULL OR replaced @> it.ledger) \
                 AND (it.published_at, it.id) > \
                     (coalesce(kept.published_at, '-infinity'), coalesce(kept.id, '')) \
                 ORDER BY it.published_at DESC, it.id DESC LIMIT 1) later \
         ON CONFLICT (asset, contract, source, quote) DO UPDATE SET ({columns}) = ROW(excluded.{})",
        columns.replace(", ", ", excluded."),
    );
    for sql in [delete_withdrawn, store_later] {
        let query = sqlx::query(AssertSqlSafe(sql)).bind(&sources).bind(&contracts);
        query.bind(&assets).bind(&quotes).bind(&ledgers).execute(&mut *connection).await?;
    }
    Ok(sources.len())
}
