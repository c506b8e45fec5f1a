//! Recomputing what is marked.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use ledgerproof_core::rollup::{DUST_BELOW, Period};
use sqlx::{AssertSqlSafe, FromRow, PgConnection, PgPool, postgres::PgArguments, query::Query};
use tokio::sync::Semaphore;

use super::begin_turn;
use crate::{Postgres, StoreError};

/// The marks that one transaction takes: about an hour of pubnet's.
const BATCH_MARKS: u16 = 20_000;

/// Counts this process's marks, so that a long backfill is rolled up as it goes.
pub(in crate::postgres) struct Backlog {
    marks: AtomicUsize,
    refresher: Arc<Semaphore>,
}

impl Default for Backlog {
    fn default() -> Self {
        Self { marks: AtomicUsize::new(0), refresher: Arc::new(Semaphore::new(1)) }
    }
}

impl Postgres {
    /// Returns once everything that was marked before the call is up to date.
    pub(in crate::postgres) async fn refresh(&self) -> Result<(), StoreError> {
        self.0.backlog.marks.store(0, Ordering::Relaxed);
        refresh(self.pool().await?).await.map_err(|error| self.map_error(error))
    }

    /// Starts a refresh beside the writers once they have committed a batch of marks. If it fails
    /// or is dropped its marks stay, and the refresh that ends the command has them.
    pub(in crate::postgres) fn note_marks(&self, marks: usize) {
        let Backlog { marks: waiting, refresher } = &self.0.backlog;
        if waiting.fetch_add(marks, Ordering::Relaxed) + marks >= BATCH_MARKS.into()
            && let Ok(turn) = Arc::clone(refresher).try_acquire_owned()
        {
            let store = self.clone();
            tokio::spawn(async move {
                if let Err(error) = store.refresh().await {
                    tracing::debug!("the rollups are left for later: {error}");
                }
                drop(turn);
            });
        }
    }
}

pub(super) async fn refresh(pool: &PgPool) -> sqlx::Result<()> {
    // Later marks are left to their writers, or this would never end beside a backfill.
    let newest =
        "SELECT (SELECT max(mark) FROM dirty_candles), (SELECT max(mark) FROM dirty_prices)";
    let (mut candles, mut prices): (Option<i64>, Option<i64>) =
        sqlx::query_as(newest).fetch_one(pool).await?;
    while candles.or(prices).is_some() {
        let mut tx = begin_turn(pool).await?;
        if let Some(newest) = prices
            && refresh_prices(&mut tx, newest).await? < BATCH_MARKS.into()
        {
            prices = None;
        }
        if let Some(newest) = candles
            && refresh_candles(&mut tx, newest).await? < BATCH_MARKS.into()
        {
            candles = None;
        }
        tx.commit().await?;
    }
    Ok(())
}

fn take_marks(table: &str, returning: &str) -> AssertSqlSafe<String> {
    AssertSqlSafe(format!(
        "DELETE FROM {table} WHERE mark = ANY(ARRAY( \
             SELECT mark FROM {table} WHERE mark <= $1 ORDER BY mark LIMIT {BATCH_MARKS})) \
         RETURNING {returning}"
    ))
}

/// Returns how many marks it took.
async fn refresh_prices(connection: &mut PgConnection, newest: i64) -> sqlx::Result<usize> {
    const FEEDS: &str = "(SELECT DISTINCT * FROM unnest($1, $2, $3, $4)) \
        AS feed(source, contract, asset, quote)";
    const IS_OF_FEED: &str = "(it.source, it.contract, it.asset) = \
        (feed.source, feed.contract, feed.asset) AND it.quote IS NOT DISTINCT FROM feed.quote";
    let take = sqlx::query_as(take_marks("dirty_prices", "source, contract, asset, quote"));
    let marks: Vec<(String, String, String, Option<String>)> =
        take.bind(newest).fetch_all(&mut *connection).await?;
    let (sources, contracts, assets, quotes): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
        marks.into_iter().collect();
    let delete = format!("DELETE FROM latest_prices it USING {FEEDS} WHERE {IS_OF_FEED}");
    let insert = format!(
        "INSERT INTO latest_prices SELECT latest.* FROM {FEEDS}, LATERAL ( \
             SELECT * FROM oracle_updates it WHERE {IS_OF_FEED} \
             ORDER BY published_at DESC, id DESC LIMIT 1) latest"
    );
    for sql in [delete, insert] {
        let query = sqlx::query(AssertSqlSafe(sql)).bind(&sources).bind(&contracts);
        query.bind(&assets).bind(&quotes).execute(&mut *connection).await?;
    }
    Ok(sources.len())
}

type Mark = (String, String, String, String, i64, i64);

/// `sql` with these marks as the table `marks`.
fn with_marks(marks: &[Mark], sql: &str) -> Query<'static, sqlx::Postgres, PgArguments> {
    let sql = format!(
        "WITH marks AS ( \
             SELECT source COLLATE \"C\", base COLLATE \"C\", quote COLLATE \"C\", \
                 minute::timestamptz, first_ledger, last_ledger \
             FROM unnest($1, $2, $3, $4, $5, $6) \
                 AS given(source, base, quote, minute, first_ledger, last_ledger)) {sql}"
    );
    let texts = |of: fn(&Mark) -> &String| marks.iter().map(of).collect::<Vec<_>>();
    let numbers = |of: fn(&Mark) -> i64| marks.iter().map(of).collect::<Vec<_>>();
    sqlx::query(AssertSqlSafe(sql))
        .bind(texts(|mark| &mark.0))
        .bind(texts(|mark| &mark.1))
        .bind(texts(|mark| &mark.2))
        .bind(texts(|mark| &mark.3))
        .bind(numbers(|mark| mark.4))
        .bind(numbers(|mark| mark.5))
}

/// Returns how many marks it took.
async fn refresh_candles(connection: &mut PgConnection, newest: i64) -> sqlx::Result<usize> {
    let columns = |time| format!("source, base, quote, {time}::text, first_ledger, last_ledger");
    let take = sqlx::query_as(take_marks("dirty_candles", &columns("minute")));
    let marks: Vec<Mark> = take.bind(newest).fetch_all(&mut *connection).await?;

    // The old minutes tell where the trades are that no mark points at.
    let old = format!("{} RETURNING {}", delete(Period::Minute), columns("starts_at"));
    let old = with_marks(&marks, &old).try_map(|row| Mark::from_row(&row));
    let located = [old.fetch_all(&mut *connection).await?, marks.clone()].concat();
    with_marks(&located, &insert(Period::Minute, &trades())).execute(&mut *connection).await?;
    for (period, shorter) in [(Period::Hour, Period::Minute), (Period::Day, Period::Hour)] {
        for sql in [delete(period), insert(period, &candles(period, shorter))] {
            with_marks(&marks, &sql).execute(&mut *connection).await?;
        }
    }
    Ok(marks.len())
}

fn marked(period: Period) -> String {
    format!(
        "(SELECT DISTINCT source, base, quote, date_trunc('{period}', minute) AS starts_at \
          FROM marks) marked"
    )
}

fn delete(period: Period) -> String {
    // A look-up for each mark, however small the planner believes the table to be.
    format!(
        "DELETE FROM candles WHERE ctid = ANY(ARRAY( \
             SELECT (SELECT ctid FROM candles \
                 WHERE (base, quote, period, starts_at, source) = \
                     (marked.base, marked.quote, '{period}', marked.starts_at, marked.source)) \
             FROM {}))",
        marked(period),
    )
}

/// The trades of the marked minutes, each as a candle of its own.
fn trades() -> String {
    format!(
        "SELECT minute AS starts_at, source, base, quote, \
             ledger AS first_ledger, ledger AS last_ledger, 1 AS trades, \
             b AS base_volume, q AS quote_volume, b AS open_base, q AS open_quote, \
             b AS high_base, q AS high_quote, b AS low_base, q AS low_quote, \
             b AS close_base, q AS close_quote, b AS vwap_base, q AS vwap_quote, \
             CASE WHEN least(b, q) >= {DUST_BELOW} THEN id END AS open_id, id AS close_id \
         FROM (SELECT source, minute, min(first_ledger) AS low, max(last_ledger) AS high \
               FROM marks GROUP BY source, minute) span, \
             LATERAL (SELECT id, ledger, \
                     least(sold_asset, bought_asset) AS base, \
                     greatest(sold_asset, bought_asset) AS quote, \
                     CASE WHEN sold_asset < bought_asset THEN sold_amount ELSE bought_amount END AS b, \
                     CASE WHEN sold_asset < bought_asset THEN bought_amount ELSE sold_amount END AS q \
                 FROM trades WHERE source = span.source AND ledger BETWEEN low AND high \
                     AND date_trunc('minute', closed_at) = minute AND sold_asset <> bought_asset \
                 OFFSET 0) trade \
         WHERE ((source, base, quote, minute) IN (SELECT source, base, quote, minute FROM marks)) \
             IS TRUE"
    )
}

/// The shorter candles that the marked ones of a period consist of.
fn candles(period: Period, shorter: Period) -> String {
    format!(
        "SELECT part.* FROM {}, LATERAL ( \
             SELECT * FROM candles WHERE (base, quote, period, source) = \
                     (marked.base, marked.quote, '{shorter}', marked.source) \
                 AND starts_at >= marked.starts_at \
                 AND starts_at < marked.starts_at + interval '1 {period}' \
             OFFSET 0) part",
        marked(period),
    )
}

/// Arrays compare element by element, so `min` and `max` of one carry a trade's amounts along.
fn insert(period: Period, parts: &str) -> String {
    const PRICED: &str = "FILTER (WHERE open_id IS NOT NULL)";
    format!(
        "INSERT INTO candles \
         SELECT '{period}', start, source, base, quote, first_ledger, last_ledger, trades, \
             base_volume, quote_volume, open[2]::numeric, open[3]::numeric, high[2], high[3], \
             -low[2], low[3], close[2]::numeric, close[3]::numeric, vwap_base, vwap_quote, \
             open[1], close[1] \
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
