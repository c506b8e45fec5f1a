//! The verifier's statements.

use std::collections::BTreeMap;

use async_trait::async_trait;
use ledgerproof_core::{
    LedgerRange, LedgerSeq, RangeSet,
    served::{AnnotationTable, ServedTable},
    table::{Json, Record},
};
use ledgerproof_services::{StoreError, read_record, select_list};
use sqlx::{
    AssertSqlSafe, Executor, FromRow,
    postgres::{PgArguments, PgRow},
};

use super::{PostgresServed, bounds, leases::APPLICATION_NAME, log, state::narrow};
use crate::served::{Logged, ServedAudit, Stray, window_tables};

type Result<T> = std::result::Result<T, StoreError>;
type Query<'q, T> = sqlx::query::QueryAs<'q, sqlx::Postgres, T, PgArguments>;

const ASSET_PAGE: i64 = 10_000;
/// The most stray rows that one call looks at. Any stray fails a run, and a repair asks again.
const MAX_STRAYS: i64 = 1_000;

#[async_trait]
impl ServedAudit for PostgresServed {
    async fn logged(&self, after: u64) -> Result<Logged> {
        let log = log::read(self.pool().await?, after, log::SPANS.len()).await;
        log.map_err(|error| self.map_error(error))
    }

    async fn whole_log(&self) -> Result<Logged> {
        log::read(self.pool().await?, 0, 1).await.map_err(|error| self.map_error(error))
    }

    async fn strays(&self, table: Option<&'static str>, within: &RangeSet) -> Result<Vec<Stray>> {
        let (name, source) = table.map_or(("ledgers", "NULL::text"), |name| (name, "source"));
        let sql = format!(
            "SELECT found.* FROM unnest($1, $2) AS gap(low, high), LATERAL ( \
                SELECT source, min(ledger), max(ledger), count(*) FROM ( \
                    SELECT {source} AS source, ledger FROM {name} \
                    WHERE ledger BETWEEN low AND high LIMIT $3 \
                ) some_rows GROUP BY source \
            ) found LIMIT $3"
        );
        let widened = |(first, last)| {
            let is_open = last == i64::from(u32::MAX);
            (if first == 0 { i64::MIN } else { first }, if is_open { i64::MAX } else { last })
        };
        let (lows, highs): (Vec<_>, Vec<_>) = within.ranges().map(bounds).map(widened).unzip();
        let query = sqlx::query_as(AssertSqlSafe(sql)).bind(lows).bind(highs).bind(MAX_STRAYS);
        let stray = |(source, first, last, rows): (_, _, _, i64)| Stray {
            source,
            ledgers: range(first, last),
            rows: rows.cast_unsigned(),
        };
        Ok(self.all(query).await?.into_iter().map(stray).collect())
    }

    async fn annotations(&self, table: AnnotationTable, range: LedgerRange) -> Result<Vec<Record>> {
        let (first, last) = bounds(range);
        let columns = select_list(table.columns());
        let sql = format!("SELECT {columns} FROM {table} WHERE ledger BETWEEN $1 AND $2");
        let query = sqlx::query(AssertSqlSafe(sql)).bind(first).bind(last);
        let query = query.try_map(|row| read_record(table.columns(), &row));
        query.fetch_all(self.pool().await?).await.map_err(|error| self.map_error(error))
    }

    async fn unannotated(&self) -> Result<BTreeMap<String, RangeSet>> {
        let sql = "SELECT source, lower(run), upper(run) - 1 FROM unannotated, unnest(ledgers) run";
        let mut unannotated = BTreeMap::<_, RangeSet>::new();
        for (source, first, last) in self.all(sqlx::query_as(sql)).await? {
            unannotated.entry(source).or_default().insert(range(first, last));
        }
        Ok(unannotated)
    }

    async fn linked(&self, within: &RangeSet) -> Result<RangeSet> {
        self.ledgers_of("SELECT ledger FROM ledgers WHERE hash ~ $3", "^[0-9a-f]{64}$", within)
            .await
    }

    async fn with_rows(&self, source: &str, within: &RangeSet) -> Result<RangeSet> {
        let select = |table| format!("SELECT ledger FROM {table} WHERE source = $3");
        let selects: Vec<_> = window_tables().map(select).collect();
        self.ledgers_of(&selects.join(" UNION ALL "), source, within).await
    }

    async fn unknown_contract_sources(&self) -> Result<Vec<String>> {
        let sql = "SELECT source FROM contracts EXCEPT SELECT source FROM sources LIMIT $1";
        let sources = self.all(sqlx::query_as(sql).bind(MAX_STRAYS)).await?;
        Ok(sources.into_iter().map(|(source,)| source).collect())
    }

    async fn delete_unplaced(&self) -> Result<()> {
        let tables = window_tables().chain(["ledgers"]);
        let delete =
            |table| format!("DELETE FROM {table} WHERE ledger < 0 OR ledger > {}", u32::MAX);
        let contracts = "DELETE FROM contracts \
            WHERE source NOT IN (SELECT source FROM sources UNION SELECT source FROM coverage)";
        let sql = tables.map(delete).chain([contracts.to_owned()]).collect::<Vec<_>>().join(";");
        let done = self.pool().await?.execute(AssertSqlSafe(sql)).await;
        done.map(drop).map_err(|error| self.map_error(error))
    }

    async fn asset_names(&self, keys: &[String]) -> Result<BTreeMap<String, String>> {
        let query = sqlx::query_as("SELECT asset, name FROM assets WHERE asset = ANY($1)");
        Ok(self.all(query.bind(keys)).await?.into_iter().collect())
    }

    async fn asset_spellings(&self, name: &str) -> Result<Vec<String>> {
        let sql = "SELECT name FROM assets WHERE lower(name) = lower($1) ORDER BY name";
        let names = self.all(sqlx::query_as(sql).bind(name)).await?;
        Ok(names.into_iter().map(|(name,)| name).collect())
    }

    async fn count_rows(&self, source: &str, table: ServedTable) -> Result<u64> {
        let sql = format!("SELECT count(*) FROM {table} WHERE source = $1");
        let counts = self.all::<(i64,)>(sqlx::query_as(AssertSqlSafe(sql)).bind(source)).await?;
        Ok(counts.into_iter().map(|(count,)| count.cast_unsigned()).sum())
    }

    async fn assets_after(&self, key: Option<&str>) -> Result<Vec<(String, String)>> {
        let sql = "SELECT asset, name FROM assets \
                   WHERE asset >= coalesce($1, '') AND asset IS DISTINCT FROM $1 \
                   ORDER BY asset LIMIT $2";
        self.all(sqlx::query_as(sql).bind(key).bind(ASSET_PAGE)).await
    }

    async fn put_asset(&self, key: &str, name: Option<&str>) -> Result<()> {
        let sql = match name {
            Some(_) => {
                "INSERT INTO assets VALUES ($1, $2) ON CONFLICT (asset) DO UPDATE SET name = $2"
            }
            None => "DELETE FROM assets WHERE asset = $1 AND $2 IS NULL",
        };
        self.all::<()>(sqlx::query_as(sql).bind(key).bind(name)).await.map(drop)
    }

    async fn is_leased(&self) -> Result<bool> {
        let sql = "SELECT FROM pg_locks JOIN pg_stat_activity USING (pid) \
                   WHERE locktype = 'advisory' AND datname = current_database() \
                       AND application_name = $1 LIMIT 1";
        Ok(!self.all::<()>(sqlx::query_as(sql).bind(APPLICATION_NAME)).await?.is_empty())
    }

    async fn verdict_revision(&self) -> Result<u64> {
        let mut rows = self.all(sqlx::query_as("SELECT revision FROM verdict")).await?;
        Ok(rows.pop().map_or(0, |(revision,): (i64,)| revision.cast_unsigned()))
    }

    async fn verdict(&self) -> Result<Option<(Json, u64)>> {
        let mut rows = self.all(sqlx::query_as("SELECT verdict, revision FROM verdict")).await?;
        Ok(rows.pop().map(|(verdict, revision): (_, i64)| (verdict, revision.cast_unsigned())))
    }

    async fn put_verdict(&self, verdict: &Json, replaces: u64) -> Result<bool> {
        let sql = "INSERT INTO verdict (verdict, revision) VALUES ($1, $2 + 1) \
                   ON CONFLICT (only_row) DO UPDATE SET verdict = $1, revision = $2 + 1 \
                   WHERE verdict.revision = $2 RETURNING true";
        let query = sqlx::query_as(sql).bind(verdict).bind(replaces.cast_signed());
        Ok(!self.all::<(bool,)>(query).await?.is_empty())
    }
}

impl PostgresServed {
    /// The ledgers that `select` gives within some ranges. It takes `value` as `$3`.
    async fn ledgers_of(&self, select: &str, value: &str, within: &RangeSet) -> Result<RangeSet> {
        let sql = format!(
            "SELECT min(ledger), max(ledger) FROM ( \
                SELECT ledger, ledger - dense_rank() OVER (ORDER BY ledger) AS run \
                FROM unnest($1, $2) AS asked(low, high) \
                    JOIN ({select}) selected ON ledger BETWEEN low AND high \
            ) numbered GROUP BY run"
        );
        let (lows, highs): (Vec<_>, Vec<_>) = within.ranges().map(bounds).unzip();
        let query = sqlx::query_as(AssertSqlSafe(sql)).bind(lows).bind(highs).bind(value);
        Ok(self.all(query).await?.into_iter().map(|(first, last)| range(first, last)).collect())
    }

    async fn all<T>(&self, query: Query<'_, T>) -> Result<Vec<T>>
    where
        T: for<'r> FromRow<'r, PgRow> + Send + Unpin,
    {
        query.fetch_all(self.pool().await?).await.map_err(|error| self.map_error(error))
    }
}

pub(super) fn range(first: i64, last: i64) -> LedgerRange {
    let single = |ledger| LedgerRange::single(LedgerSeq(narrow(ledger)));
    single(first).hull(single(last))
}
