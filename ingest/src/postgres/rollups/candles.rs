//! Recomputing marked candles: minutes from trades, hours from minutes, and days from hours.

use ledgerproof_core::rollup::{DUST_BELOW, Period};
use sqlx::{AssertSqlSafe, PgConnection};

use super::BATCH_MARKS;

const KEY: &str = "source, base, quote, starts_at";

/// Returns how many marks it took. With each mark up to `newest` it takes all others of that
/// minute, since the statement that takes them sees their trades too.
pub(super) async fn refresh(connection: &mut PgConnection, newest: i64) -> sqlx::Result<usize> {
    let take = format!(
        "DELETE FROM dirty_candles WHERE minute = ANY(ARRAY(SELECT DISTINCT minute FROM ( \
             SELECT minute FROM dirty_candles WHERE mark <= $1 ORDER BY mark LIMIT {BATCH_MARKS}) oldest)) \
         RETURNING *"
    );
    // The old minutes tell where the trades are that no mark points at.
    let located = "(SELECT source, base, quote, minute, first_ledger, last_ledger FROM marks \
        UNION ALL SELECT source, base, quote, starts_at, first_ledger, last_ledger FROM previous)";
    let minutes = replace(Period::Minute, &take, &trades(located));
    let minutes =
        sqlx::query_scalar(AssertSqlSafe(format!("{minutes} SELECT marks::text FROM marks")));
    let marks: Vec<String> = minutes.bind(newest).fetch_all(&mut *connection).await?;

    let taken = "SELECT * FROM unnest($1::text[]::dirty_candles[])";
    for (period, shorter) in [(Period::Hour, Period::Minute), (Period::Day, Period::Hour)] {
        let sql = format!("{} SELECT", replace(period, taken, &candles(period, shorter)));
        sqlx::query(AssertSqlSafe(sql)).bind(&marks).execute(&mut *connection).await?;
    }
    Ok(marks.len())
}

/// The `WITH` clause that replaces the candles which `marks` name by the sum of their `parts`.
///
/// That sum must equal the stored candle plus what the marks say was changed. If it does not, the
/// candle or its parts are damaged, and only a repair can tell which. The stored candle then stays,
/// and gains just the trades that were written beyond its ends.
fn replace(period: Period, marks: &str, parts: &str) -> String {
    let start = format!("date_trunc('{period}', minute)");
    let marks_of_kept = format!(
        "(SELECT * FROM marks \
          WHERE ((source, base, quote, {start}) IN (SELECT * FROM disputed)) IS TRUE)"
    );
    let extended = format!(
        "SELECT {PART} FROM kept UNION ALL \
         SELECT trade.* FROM ({}) trade JOIN kept \
             ON (kept.source, kept.base, kept.quote, kept.starts_at) = \
                 (trade.source, trade.base, trade.quote, date_trunc('{period}', trade.starts_at)) \
         WHERE trade.first_ledger NOT BETWEEN kept.first_ledger AND kept.last_ledger",
        trades(&marks_of_kept),
    );
    // `IS TRUE` makes each `IN` a hash look-up, however few rows the planner expects.
    format!(
        "WITH marks AS ({marks}), \
         marked AS (SELECT DISTINCT source, base, quote, {start} AS starts_at FROM marks), \
         previous AS (DELETE FROM candles WHERE ctid = ANY(ARRAY( \
             SELECT (SELECT ctid FROM candles WHERE (base, quote, period, starts_at, source) = \
                 (marked.base, marked.quote, '{period}', marked.starts_at, marked.source)) \
             FROM marked)) RETURNING *), \
         recomputed AS ({}), \
         disputed AS (SELECT {KEY} FROM ( \
                 SELECT {KEY}, trades, base_volume, quote_volume, true AS is_stored FROM previous \
                 UNION ALL SELECT source, base, quote, {start}, trades, base_volume, quote_volume, false \
                     FROM marks \
                 UNION ALL SELECT {KEY}, -trades, -base_volume, -quote_volume, false FROM recomputed) terms \
             GROUP BY {KEY} HAVING bool_or(is_stored) AND bool_and(trades IS NOT NULL) \
                 AND (sum(trades), sum(base_volume), sum(quote_volume)) <> (0, 0, 0)), \
         kept AS (SELECT * FROM previous WHERE (({KEY}) IN (SELECT * FROM disputed)) IS TRUE), \
         written AS (INSERT INTO candles \
             SELECT * FROM recomputed WHERE (({KEY}) IN (SELECT * FROM disputed)) IS NOT TRUE \
             UNION ALL {})",
        sum(period, parts),
        sum(period, &extended),
    )
}

/// The columns of [`trades`], in its order.
const PART: &str = "starts_at, source, base, quote, first_ledger, last_ledger, trades, \
    base_volume, quote_volume, open_base, open_quote, high_base, high_quote, low_base, low_quote, \
    close_base, close_quote, vwap_base, vwap_quote, open_id, close_id";

/// The trades of the minutes that `marks` name, each as a candle of its own.
fn trades(marks: &str) -> String {
    format!(
        "SELECT minute AS starts_at, source, base, quote, \
             ledger AS first_ledger, ledger AS last_ledger, 1 AS trades, \
             b AS base_volume, q AS quote_volume, b AS open_base, q AS open_quote, \
             b AS high_base, q AS high_quote, b AS low_base, q AS low_quote, \
             b AS close_base, q AS close_quote, b AS vwap_base, q AS vwap_quote, \
             CASE WHEN least(b, q) >= {DUST_BELOW} THEN id END AS open_id, id AS close_id \
         FROM (SELECT source, minute, min(first_ledger) AS low, max(last_ledger) AS high \
               FROM {marks} marks GROUP BY source, minute) span, \
             LATERAL (SELECT id, ledger, \
                     least(sold_asset, bought_asset) AS base, \
                     greatest(sold_asset, bought_asset) AS quote, \
                     CASE WHEN sold_asset < bought_asset THEN sold_amount ELSE bought_amount END AS b, \
                     CASE WHEN sold_asset < bought_asset THEN bought_amount ELSE sold_amount END AS q \
                 FROM trades WHERE source = span.source AND ledger BETWEEN low AND high \
                     AND date_trunc('minute', closed_at) = minute AND sold_asset <> bought_asset \
                 OFFSET 0) trade \
         WHERE ((source, base, quote, minute) IN (SELECT source, base, quote, minute FROM {marks} marks)) \
             IS TRUE"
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
