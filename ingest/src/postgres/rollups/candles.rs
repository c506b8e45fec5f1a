//! Bringing marked candles up to date: minutes, then hours, then days.

use ledgerproof_core::rollup::{DUST_BELOW, Period};
use sqlx::{AssertSqlSafe, Executor, PgConnection};

use super::BATCH_MARKS;

const KEY: &str = "source, base, quote, starts_at";

/// Returns how many marks it took. With each mark up to `newest` it takes all others of that
/// minute, since the statement that takes them sees their trades too.
pub(super) async fn refresh(connection: &mut PgConnection, newest: i64) -> sqlx::Result<usize> {
    // The planner cannot tell how many marks there are, and a nested loop over them is quadratic.
    connection.execute("SET LOCAL enable_nestloop = off").await?;
    let inserted = "SELECT source, base, quote, minute AS starts_at, first_ledger, last_ledger \
        FROM marks WHERE trades > 0";
    // The old minutes tell where the trades are that no mark points at.
    let located = format!(
        "SELECT {KEY}, low AS first_ledger, high AS last_ledger FROM marked JOIN change USING ({KEY}) \
         UNION ALL SELECT {KEY}, first_ledger, last_ledger FROM marked JOIN previous USING ({KEY})"
    );
    let minutes = format!(
        "WITH marks AS (DELETE FROM dirty_candles WHERE minute = ANY(ARRAY(SELECT DISTINCT minute FROM ( \
                 SELECT minute FROM dirty_candles WHERE mark <= $1 ORDER BY mark LIMIT {BATCH_MARKS}) oldest)) \
             RETURNING *), \
         added AS ({}), {} \
         SELECT ARRAY(SELECT marks::text FROM marks), ARRAY(SELECT added::text FROM added)",
        sum(Period::Minute, &trades(inserted)),
        replace(Period::Minute, &trades(&located)),
    );
    let (marks, added): (Vec<String>, Vec<String>) =
        sqlx::query_as(AssertSqlSafe(minutes)).bind(newest).fetch_one(&mut *connection).await?;

    for (period, shorter) in [(Period::Hour, Period::Minute), (Period::Day, Period::Hour)] {
        let sql = format!(
            "WITH marks AS (SELECT * FROM unnest($1::text[]::dirty_candles[])), \
                 added AS (SELECT * FROM unnest($2::text[]::candles[])), {} SELECT",
            replace(period, &candles(period, shorter)),
        );
        sqlx::query(AssertSqlSafe(sql)).bind(&marks).bind(&added).execute(&mut *connection).await?;
    }
    Ok(marks.len())
}

/// The `WITH` entries that update one period's candles, given `marks` and the minute candles of the
/// trades that were just `added`.
///
/// Older rows may be damaged, so a candle is computed from its stored `parts` only where it must be:
/// where trades were changed, removed, or inserted between its ends. Even then the result must equal
/// the stored candle plus what the marks say was changed. If it does not, only a repair can tell
/// which is right. Every other candle is `kept`, and gains the trades added beyond its ends.
fn replace(period: Period, parts: &str) -> String {
    let extended = format!(
        "SELECT previous.* FROM previous JOIN kept USING ({KEY}) UNION ALL \
         SELECT added.* FROM kept LEFT JOIN previous was USING ({KEY}) JOIN added \
             ON (added.source, added.base, added.quote, date_trunc('{period}', added.starts_at)) = \
                 (kept.source, kept.base, kept.quote, kept.starts_at) \
         WHERE was.period IS NULL \
             OR added.first_ledger > was.last_ledger OR added.last_ledger < was.first_ledger"
    );
    format!(
        "change AS (SELECT source, base, quote, date_trunc('{period}', minute) AS starts_at, \
                 min(first_ledger) AS low, max(last_ledger) AS high, \
                 bool_and(trades IS NOT NULL) AS is_known, bool_and(trades > 0) AS only_adds, \
                 sum(trades) AS net_trades, sum(checksum) AS net_checksum, \
                 sum(base_volume) AS net_base, sum(quote_volume) AS net_quote \
             FROM marks GROUP BY 1, 2, 3, 4), \
         previous AS (DELETE FROM candles WHERE ctid = ANY(ARRAY( \
             SELECT (SELECT ctid FROM candles WHERE (base, quote, period, starts_at, source) = \
                 (change.base, change.quote, '{period}', change.starts_at, change.source)) \
             FROM change)) RETURNING *), \
         classified AS (SELECT {KEY}, is_known AND CASE WHEN period IS NULL THEN only_adds \
                 ELSE only_adds AND (low > last_ledger OR high < first_ledger) \
                     OR (net_trades, net_checksum) = (0, 0) END AS is_kept \
             FROM change LEFT JOIN previous USING ({KEY})), \
         marked AS (SELECT {KEY} FROM classified WHERE NOT is_kept), \
         recomputed AS MATERIALIZED ({}), \
         kept AS (SELECT {KEY} FROM classified WHERE is_kept UNION ALL \
             SELECT {KEY} FROM marked JOIN change USING ({KEY}) JOIN previous was USING ({KEY}) \
                 LEFT JOIN recomputed it USING ({KEY}) \
             WHERE is_known AND \
                 (was.trades + net_trades, was.base_volume + net_base, was.quote_volume + net_quote) <> \
                 (coalesce(it.trades, 0), coalesce(it.base_volume, 0), coalesce(it.quote_volume, 0))), \
         written AS (INSERT INTO candles \
             SELECT * FROM recomputed it WHERE NOT EXISTS (SELECT FROM kept \
                 WHERE ({KEY}) = (it.source, it.base, it.quote, it.starts_at)) \
             UNION ALL {})",
        sum(period, parts),
        sum(period, &extended),
    )
}

/// Each trade as a candle of its own, for the minutes and within the ledgers that `ranges` selects.
/// The last `OFFSET 0` keeps the planner from reading a minute's trades again for each market.
fn trades(ranges: &str) -> String {
    format!(
        "WITH hull AS (SELECT {KEY}, min(first_ledger) AS first, max(last_ledger) AS last \
             FROM ({ranges}) ranges GROUP BY {KEY}) \
         SELECT {KEY}, ledger AS first_ledger, ledger AS last_ledger, 1 AS trades, \
             b AS base_volume, q AS quote_volume, b AS open_base, q AS open_quote, \
             b AS high_base, q AS high_quote, b AS low_base, q AS low_quote, \
             b AS close_base, q AS close_quote, b AS vwap_base, q AS vwap_quote, \
             CASE WHEN least(b, q) >= {DUST_BELOW} THEN id END AS open_id, id AS close_id \
         FROM (SELECT * FROM (SELECT source, starts_at, min(first) AS low, max(last) AS high \
               FROM hull GROUP BY source, starts_at) span \
             CROSS JOIN LATERAL (SELECT id, ledger, \
                     least(sold_asset, bought_asset) AS base, \
                     greatest(sold_asset, bought_asset) AS quote, \
                     CASE WHEN sold_asset < bought_asset THEN sold_amount ELSE bought_amount END AS b, \
                     CASE WHEN sold_asset < bought_asset THEN bought_amount ELSE sold_amount END AS q \
                 FROM trades WHERE source = span.source AND ledger BETWEEN low AND high \
                     AND date_trunc('minute', closed_at) = starts_at AND sold_asset <> bought_asset \
                 OFFSET 0) trade OFFSET 0) of_minutes \
             JOIN hull USING ({KEY}) \
         WHERE ledger BETWEEN first AND last"
    )
}

/// The shorter candles that the marked ones of a period consist of.
fn candles(period: Period, shorter: Period) -> String {
    format!(
        "SELECT part.* FROM marked, LATERAL ( \
             SELECT * FROM candles WHERE (base, quote, period, source) = \
                     (marked.base, marked.quote, '{shorter}', marked.source) \
                 AND starts_at >= marked.starts_at \
                 AND starts_at < marked.starts_at + interval '1 {period}' \
             OFFSET 0) part"
    )
}

/// The candles of `period` that `parts` add up to. Arrays compare element by element, so `min` and
/// `max` of one carry a trade's amounts along.
fn sum(period: Period, parts: &str) -> String {
    const PRICED: &str = "FILTER (WHERE open_id IS NOT NULL)";
    format!(
        "SELECT '{period}' AS period, start AS starts_at, source, base, quote, first_ledger, last_ledger, trades, \
             base_volume, quote_volume, open[2]::numeric AS open_base, open[3]::numeric AS open_quote, \
             high[2] AS high_base, high[3] AS high_quote, -low[2] AS low_base, low[3] AS low_quote, \
             close[2]::numeric AS close_base, close[3]::numeric AS close_quote, \
             vwap_base, vwap_quote, open[1] AS open_id, close[1] AS close_id \
         FROM (SELECT date_trunc('{period}', starts_at) AS start, source, base, quote, \
                 min(first_ledger) AS first_ledger, max(last_ledger) AS last_ledger, \
                 sum(trades) AS trades, \
                 sum(base_volume) AS base_volume, sum(quote_volume) AS quote_volume, \
                 min(ARRAY[open_id, open_base::text, open_quote::text]) {PRICED} AS open, \
                 max(ARRAY[price_rank(high_quote, high_base), high_base, high_quote]) {PRICED} AS high, \
                 min(ARRAY[price_rank(low_quote, low_base), -low_base, low_quote]) {PRICED} AS low, \
                 max(ARRAY[close_id, close_base::text, close_quote::text]) {PRICED} AS close, \
                 sum(vwap_base) {PRICED} AS vwap_base, sum(vwap_quote) {PRICED} AS vwap_quote \
             FROM ({parts}) part GROUP BY 1, 2, 3, 4) merged"
    )
}
