//! Reading the rollups back, and marking them for a repair.

use async_trait::async_trait;
use ledgerproof_core::{
    ContractId, LedgerRange, LedgerSeq, RangeSet, Timestamp,
    rollup::{CANDLE_COLUMNS, Period},
    served::ServedTable,
    table::{Column, Label, Record},
};
use ledgerproof_services::{StoreError, select_list};
use sqlx::AssertSqlSafe;

use super::{
    marks::{Cause, mark_feeds, mark_trades},
    take_turn,
};
use crate::{
    postgres::{bounds, state::narrow, tx::Tx},
    served::{Hour, Rollups},
};

type Result<T> = std::result::Result<T, StoreError>;

const CANDLE_KEY: &[Column] = CANDLE_COLUMNS.split_at(5).0;
const FEED_KEY: &[Column] = &[
    Column::of::<Label>("source"),
    Column::of::<ContractId>("contract"),
    Column::of::<String>("asset"),
    Column::of::<Option<String>>("quote"),
];
/// Enough to fail a run and to start a repair on.
const MAX_STRAYS: u32 = 1_000;

/// Minutes are checked an hour at a time, so a minute is no stray while its hour has a ledger.
const STRAYS: &str = "(period, starts_at) IN ( \
        SELECT period, starts_at FROM (SELECT DISTINCT period, starts_at FROM candles) stored, \
            LATERAL (SELECT CASE period WHEN 'day' THEN 'day' ELSE 'hour' END AS unit, \
                CASE WHEN period IN ('minute', 'hour', 'day') THEN period END AS known) units \
        WHERE starts_at IS DISTINCT FROM date_trunc(known, starts_at, 'UTC') OR NOT EXISTS ( \
            SELECT FROM ledgers JOIN coverage ON ledger BETWEEN first_ledger AND last_ledger \
            WHERE closed_at >= date_trunc(unit, starts_at, 'UTC') \
                AND closed_at < date_trunc(unit, starts_at, 'UTC') + \
                    CASE unit WHEN 'day' THEN interval '24 hours' ELSE interval '1 hour' END)) \
    AND (source, base, quote, date_trunc('day', starts_at, 'UTC')) NOT IN \
        (SELECT source, base, quote, date_trunc('day', minute, 'UTC') FROM dirty_candles)";

impl Tx {
    /// `sql` takes the period as `$1` and the starts as `$2`.
    async fn of_starts(
        &mut self,
        columns: &'static [Column],
        from: &str,
        period: Period,
        starts: &[Timestamp],
    ) -> Result<Vec<Record>> {
        let sql = format!(
            "SELECT {} FROM {from} WHERE starts_at = ANY($2::timestamptz[]) AND period = $1 \
             ORDER BY starts_at, source, base, quote",
            select_list(columns),
        );
        let starts: Vec<_> = starts.iter().map(ToString::to_string).collect();
        self.records(columns, sqlx::query(AssertSqlSafe(sql)).bind(period.name()).bind(starts))
            .await
    }

    async fn all(&mut self, columns: &'static [Column], from: &str) -> Result<Vec<Record>> {
        let sql = format!("SELECT {} FROM {from}", select_list(columns));
        self.records(columns, sqlx::query(AssertSqlSafe(sql))).await
    }

    async fn take_turn(&mut self) -> Result<()> {
        let taken = take_turn(self.connection()).await;
        self.map_error(taken)
    }
}

#[async_trait]
impl Rollups for Tx {
    async fn hours(&mut self, ledgers: &RangeSet) -> Result<Vec<Hour>> {
        // Adding 0 keeps the planner from walking the primary key in search of the hour.
        let sql = "SELECT extract(epoch FROM hour)::bigint, first, last FROM ( \
                SELECT DISTINCT date_trunc('hour', closed_at, 'UTC') AS hour \
                FROM unnest($1, $2) AS run(low, high) JOIN ledgers ON ledger BETWEEN low AND high \
                WHERE closed_at BETWEEN 'epoch' AND '9999-01-01Z') hours, \
            LATERAL (SELECT min(ledger + 0) AS first, max(ledger + 0) AS last FROM ledgers \
                WHERE closed_at >= hour AND closed_at < hour + interval '1 hour' AND ledger >= 0) ends \
            ORDER BY hour";
        let (lows, highs): (Vec<_>, Vec<_>) = ledgers.ranges().map(bounds).unzip();
        let rows = sqlx::query_as(sql).bind(lows).bind(highs).fetch_all(self.connection()).await;
        let hour = |(seconds, first, last): (i64, i64, i64)| {
            let ledgers = LedgerRange::new(LedgerSeq(narrow(first)), LedgerSeq(narrow(last)))?;
            Some(Hour { starts_at: Timestamp::from_seconds(seconds.unsigned_abs()), ledgers })
        };
        Ok(self.map_error(rows)?.into_iter().filter_map(hour).collect())
    }

    async fn days(&mut self, ledgers: &RangeSet) -> Result<Vec<LedgerRange>> {
        let sql = "SELECT \
                coalesce((SELECT ledger + 1 FROM ledgers WHERE closed_at < day \
                    ORDER BY closed_at DESC, ledger DESC LIMIT 1), 0), \
                coalesce((SELECT ledger - 1 FROM ledgers WHERE closed_at >= day + interval '24 hours' \
                    ORDER BY closed_at, ledger LIMIT 1), 4294967295) \
            FROM (SELECT DISTINCT date_trunc('day', closed_at, 'UTC') AS day \
                FROM unnest($1, $2) AS run(low, high) JOIN ledgers ON ledger BETWEEN low AND high \
                WHERE closed_at BETWEEN 'epoch' AND '9999-01-01Z') days \
            ORDER BY day";
        let (lows, highs): (Vec<_>, Vec<_>) = ledgers.ranges().map(bounds).unzip();
        let rows = sqlx::query_as(sql).bind(lows).bind(highs).fetch_all(self.connection()).await;
        let day =
            |(first, last)| LedgerRange::new(LedgerSeq(narrow(first)), LedgerSeq(narrow(last)));
        Ok(self.map_error(rows)?.into_iter().filter_map(day).collect())
    }

    async fn candles(&mut self, period: Period, starts: &[Timestamp]) -> Result<Vec<Record>> {
        self.of_starts(CANDLE_COLUMNS, "candles", period, starts).await
    }

    async fn dirty_candles(&mut self, period: Period, starts: &[Timestamp]) -> Result<Vec<Record>> {
        let from = "(SELECT DISTINCT $1 AS period, date_trunc($1, minute, 'UTC') AS starts_at, \
                     source, base, quote FROM dirty_candles) marked";
        self.of_starts(CANDLE_KEY, from, period, starts).await
    }

    async fn stray_candles(&mut self) -> Result<Vec<Record>> {
        self.all(CANDLE_COLUMNS, &format!("candles WHERE {STRAYS} LIMIT {MAX_STRAYS}")).await
    }

    async fn latest_prices(&mut self) -> Result<Vec<Record>> {
        let from = "latest_prices ORDER BY source, contract, asset, quote NULLS FIRST";
        self.all(ServedTable::OracleUpdates.columns(), from).await
    }

    async fn dirty_prices(&mut self) -> Result<Vec<Record>> {
        self.all(FEED_KEY, "dirty_prices GROUP BY source, contract, asset, quote").await
    }

    async fn mark_dirty(&mut self, hour: Hour) -> Result<()> {
        self.take_turn().await?;
        // A minute's own ledgers say where its trades are looked for, so they must be sane first.
        let sql = format!(
            "WITH feeds AS ({}), markets AS ({}), \
             stored AS (SELECT ctid AS place, * FROM candles \
                 WHERE starts_at >= $3::timestamptz AND starts_at < $3::timestamptz + interval '1 hour' \
                     AND period <> 'day' \
                 OR starts_at = date_trunc('day', $3::timestamptz) AND period = 'day'), \
             sane AS (UPDATE candles SET first_ledger = $1, last_ledger = $2 \
                 WHERE ctid = ANY(ARRAY(SELECT place FROM stored WHERE period = 'minute' \
                     AND NOT (first_ledger BETWEEN $1 AND $2 AND last_ledger BETWEEN $1 AND $2)))) \
             INSERT INTO dirty_candles (source, base, quote, minute, first_ledger, last_ledger) \
             SELECT source, base, quote, greatest(starts_at, $3::timestamptz), $1, $2 FROM stored",
            mark_feeds("oracle_updates WHERE ledger BETWEEN $1 AND $2", Cause::Trusted),
            mark_trades("trades WHERE ledger BETWEEN $1 AND $2", Cause::Trusted),
        );
        let (first, last) = bounds(hour.ledgers);
        let query = sqlx::query(AssertSqlSafe(sql)).bind(first).bind(last);
        self.execute(query.bind(hour.starts_at.to_string())).await
    }

    async fn delete_stray_candles(&mut self, spared: &RangeSet) -> Result<()> {
        self.take_turn().await?;
        let unspared = |ledger| {
            format!(
                "NOT EXISTS (SELECT FROM unnest($1, $2) AS run(low, high) \
                 WHERE {ledger} BETWEEN low AND high)"
            )
        };
        let sql = format!(
            "WITH feeds AS ({}) DELETE FROM candles WHERE {STRAYS} AND {}",
            mark_feeds(
                &format!("latest_prices WHERE {}", unspared("latest_prices.ledger")),
                Cause::Trusted
            ),
            unspared("candles.first_ledger"),
        );
        let (lows, highs): (Vec<_>, Vec<_>) = spared.ranges().map(bounds).unzip();
        self.execute(sqlx::query(AssertSqlSafe(sql)).bind(lows).bind(highs)).await
    }
}
