//! The served tier's statements.

use std::collections::BTreeMap;

use async_trait::async_trait;
use ledgerproof_core::{
    ClassicAsset, ContractId, LedgerRange, LedgerSeq, RangeSet, Timestamp,
    lake::Link,
    project::View,
    registry::ContractRow,
    served::{AnnotationTable, Annotations, Coverage, ServedRow, ServedTable},
    table::{Column, Record, Row},
};
use ledgerproof_services::{Postgres, StoreError, read_record, select_list};
use sqlx::{AssertSqlSafe, postgres::PgArguments};

use super::{PostgresServed, bounds, copy::copy_in, rollups, state, views};
use crate::{
    Anchor,
    served::{
        Change, Lock, Rollups, ServedFacts, ServedState, ServedTx, SourceState, window_tables,
    },
};

type Result<T> = std::result::Result<T, StoreError>;
type Query<'q> = sqlx::query::Query<'q, sqlx::Postgres, PgArguments>;

/// For the sources `$3`, from ledger `$1` to `$2`.
const NOTE_ANNOTATED: &str = "UPDATE unannotated \
    SET ledgers = ledgers - int8multirange(int8range($1, $2, '[]')) \
    WHERE source = ANY($3) AND ledgers && int8range($1, $2, '[]')";

pub(super) struct Tx {
    store: PostgresServed,
    inner: sqlx::Transaction<'static, sqlx::Postgres>,
    /// How many rollups its inserts have marked dirty.
    marks: u64,
}

impl Tx {
    pub(super) fn new(
        store: PostgresServed,
        tx: sqlx::Transaction<'static, sqlx::Postgres>,
    ) -> Self {
        Self { store, inner: tx, marks: 0 }
    }

    pub(super) fn connection(&mut self) -> &mut sqlx::PgConnection {
        &mut self.inner
    }

    pub(super) fn map_error<T>(&self, result: sqlx::Result<T>) -> Result<T> {
        result.map_err(|error| self.store.map_error(error))
    }

    pub(super) async fn execute(&mut self, query: Query<'_>) -> Result<()> {
        let done = query.execute(&mut *self.inner).await;
        self.map_error(done).map(drop)
    }

    pub(super) async fn records(
        &mut self,
        columns: &'static [Column],
        query: Query<'_>,
    ) -> Result<Vec<Record>> {
        let records =
            query.try_map(|row| read_record(columns, &row)).fetch_all(&mut *self.inner).await;
        self.map_error(records)
    }

    async fn copy<R: Row + Sync>(&mut self, table: &str, rows: &[R]) -> Result<()> {
        let copied =
            copy_in(&mut self.inner, table, R::COLUMNS, rows, |row, out| row.visit(out)).await;
        self.map_error(copied)
    }
}

/// `sql` takes the range as `$1` and `$2`.
fn over<'q>(range: LedgerRange, sql: String) -> Query<'q> {
    let (first, last) = bounds(range);
    sqlx::query(AssertSqlSafe(sql)).bind(first).bind(last)
}

fn addresses(contracts: Option<&[ContractId]>) -> Option<Vec<String>> {
    contracts.map(|contracts| contracts.iter().map(ToString::to_string).collect())
}

#[async_trait]
impl ServedTx for Tx {
    async fn lock(&mut self, locks: &[Lock]) -> Result<()> {
        let key = |lock: &Lock| match lock {
            Lock::Settings => Postgres::lock_key("settings"),
            Lock::Source(name) => Postgres::lock_key(&format!("source {name}")),
            Lock::Log => Postgres::lock_key("log"),
        };
        let keys: Vec<_> = locks.iter().map(key).collect();
        let lock = sqlx::query("SELECT pg_advisory_xact_lock(key) FROM unnest($1) AS key");
        self.execute(lock.bind(keys)).await
    }

    async fn state(&mut self) -> Result<ServedState> {
        let state = state::read(&mut self.inner).await;
        self.map_error(state)
    }

    async fn put_facts(&mut self, facts: &ServedFacts) -> Result<()> {
        let done = state::put_facts(&mut self.inner, facts).await;
        self.map_error(done)
    }

    async fn put_source(&mut self, name: &str, source: &SourceState) -> Result<()> {
        let done = state::put_source(&mut self.inner, name, source).await;
        self.map_error(done)
    }

    async fn put_views(&mut self, source: &str, wanted: &[View]) -> Result<()> {
        let done = views::replace(&mut self.inner, source, wanted).await;
        self.map_error(done)
    }

    async fn put_coverage(&mut self, coverage: &BTreeMap<String, Coverage>) -> Result<()> {
        let done = state::put_coverage(&mut self.inner, coverage).await;
        self.map_error(done)
    }

    async fn links(&mut self, range: LedgerRange) -> Result<Vec<Record>> {
        let list = select_list(Link::COLUMNS);
        let sql =
            format!("SELECT {list} FROM ledgers WHERE ledger BETWEEN $1 AND $2 ORDER BY ledger");
        self.records(Link::COLUMNS, over(range, sql)).await
    }

    async fn put_links(&mut self, range: LedgerRange, links: &[Link]) -> Result<()> {
        self.execute(over(range, "DELETE FROM ledgers WHERE ledger BETWEEN $1 AND $2".into()))
            .await?;
        self.copy("ledgers", links).await
    }

    async fn anchors(&mut self, range: LedgerRange) -> Result<Vec<Anchor>> {
        let sql = "SELECT ledger, hash FROM trusted_hashes WHERE ledger BETWEEN $1 AND $2 ORDER BY ledger";
        let (first, last) = bounds(range);
        let rows = sqlx::query_as(sql).bind(first).bind(last).fetch_all(&mut *self.inner).await;
        let anchor = |(ledger, hash): (i64, String)| {
            Some(Anchor { ledger: LedgerSeq(state::narrow(ledger)), hash: hash.parse().ok()? })
        };
        Ok(self.map_error(rows)?.into_iter().filter_map(anchor).collect())
    }

    async fn put_anchors(&mut self, range: LedgerRange, anchors: &[Anchor]) -> Result<()> {
        self.execute(over(
            range,
            "DELETE FROM trusted_hashes WHERE ledger BETWEEN $1 AND $2".into(),
        ))
        .await?;
        let (ledgers, hashes): (Vec<_>, Vec<_>) =
            anchors.iter().map(|it| (i64::from(it.ledger.0), it.hash.to_string())).unzip();
        let insert = sqlx::query("INSERT INTO trusted_hashes SELECT * FROM unnest($1, $2)");
        self.execute(insert.bind(ledgers).bind(hashes)).await
    }

    async fn first_closed_since(&mut self, time: Timestamp) -> Result<Option<LedgerSeq>> {
        let sql = "SELECT ledger FROM ledgers WHERE closed_at >= $1::timestamptz \
                   ORDER BY closed_at, ledger LIMIT 1";
        let found =
            sqlx::query_scalar(sql).bind(time.to_string()).fetch_optional(&mut *self.inner).await;
        Ok(self.map_error(found)?.map(|ledger| LedgerSeq(state::narrow(ledger))))
    }

    async fn rows(&mut self, table: ServedTable, range: LedgerRange) -> Result<Vec<Record>> {
        let list = select_list(table.columns());
        let sql = format!(
            "SELECT {list} FROM {table} WHERE ledger BETWEEN $1 AND $2 ORDER BY ledger, id, source"
        );
        self.records(table.columns(), over(range, sql)).await
    }

    async fn rows_of(
        &mut self,
        sources: &[String],
        table: ServedTable,
        range: LedgerRange,
    ) -> Result<Vec<Record>> {
        let sql = format!(
            "SELECT {} FROM {table} WHERE ledger BETWEEN $1 AND $2 AND source = ANY($3) \
             ORDER BY ledger, id, source",
            select_list(table.columns()),
        );
        self.records(table.columns(), over(range, sql).bind(sources)).await
    }

    async fn has_rows(&mut self, sources: &[String], range: LedgerRange) -> Result<bool> {
        let exists = |table: &ServedTable| {
            format!(
                "EXISTS (SELECT FROM {table} WHERE ledger BETWEEN $1 AND $2 AND source = ANY($3))"
            )
        };
        let exists: Vec<_> = ServedTable::ALL.iter().map(exists).collect();
        let query = sqlx::query_scalar(AssertSqlSafe(format!("SELECT {}", exists.join(" OR "))));
        let (first, last) = bounds(range);
        let found = query.bind(first).bind(last).bind(sources).fetch_one(&mut *self.inner).await;
        self.map_error(found)
    }

    async fn ledgers_with_rows(
        &mut self,
        source: &str,
        tables: &[ServedTable],
        range: LedgerRange,
    ) -> Result<RangeSet> {
        let tables = tables.iter().map(|it| it.name()).chain([AnnotationTable::Undecoded.name()]);
        let select = |table| {
            format!("SELECT ledger FROM {table} WHERE ledger BETWEEN $1 AND $2 AND source = $3")
        };
        let query = sqlx::query_scalar(AssertSqlSafe(
            tables.map(select).collect::<Vec<_>>().join(" UNION "),
        ));
        let (first, last) = bounds(range);
        let found = query.bind(first).bind(last).bind(source).fetch_all(&mut *self.inner).await;
        Ok(self
            .map_error(found)?
            .into_iter()
            .map(|ledger| LedgerSeq(state::narrow(ledger)))
            .collect())
    }

    async fn note_annotated(&mut self, sources: &[String], range: LedgerRange) -> Result<()> {
        self.execute(over(range, NOTE_ANNOTATED.into()).bind(sources)).await
    }

    async fn delete_rows(
        &mut self,
        sources: &[String],
        range: LedgerRange,
        floor: Option<LedgerSeq>,
    ) -> Result<()> {
        let facts = ServedFacts { floor, ..ServedFacts::default() };
        let delete = |table: &str| {
            let served = ServedTable::ALL.iter().find(|it| it.name() == table);
            let is_pruned = served.is_some_and(|it| facts.kept(*it) != LedgerRange::ALL);
            let first = if is_pruned { "greatest($1, $4)" } else { "$1" };
            format!(
                "from_{table} AS (DELETE FROM {table} \
                 WHERE ledger BETWEEN {first} AND $2 AND source = ANY($3) RETURNING *)"
            )
        };
        let deletes = window_tables().map(delete).collect::<Vec<_>>().join(", ");
        let marks = rollups::mark_deleted();
        let sql = format!("WITH {deletes}, annotated AS ({NOTE_ANNOTATED}), {marks}");
        let floor = floor.map(|floor| i64::from(floor.0));
        self.execute(over(range, sql).bind(sources).bind(floor)).await
    }

    async fn insert_rows(&mut self, table: ServedTable, rows: &[&ServedRow]) -> Result<()> {
        let name = table.name();
        let columns = table.columns();
        let copied =
            copy_in(&mut self.inner, name, columns, rows, |row, mut out| row.visit(&mut out)).await;
        self.map_error(copied)?;
        let marked = rollups::mark_inserted(&mut self.inner, table, rows).await;
        self.marks += self.map_error(marked)?;
        Ok(())
    }

    async fn insert_annotations(&mut self, annotations: &[&Annotations]) -> Result<()> {
        let undecoded: Vec<_> = annotations.iter().flat_map(|it| &it.undecoded).cloned().collect();
        self.copy(AnnotationTable::Undecoded.name(), &undecoded).await?;
        let fee_bumps: Vec<_> = annotations.iter().flat_map(|it| &it.fee_bumps).cloned().collect();
        self.copy(AnnotationTable::FeeBumps.name(), &fee_bumps).await
    }

    async fn announcements(
        &mut self,
        source: &str,
        of: Option<&[ContractId]>,
    ) -> Result<Vec<Record>> {
        let columns = ServedTable::Announcements.columns();
        let sql = format!(
            "SELECT DISTINCT ON (contract) {} FROM announcements \
             WHERE source = $1 AND ($2 IS NULL OR contract = ANY($2)) ORDER BY contract, id",
            select_list(columns),
        );
        self.records(columns, sqlx::query(AssertSqlSafe(sql)).bind(source).bind(addresses(of)))
            .await
    }

    async fn contracts(&mut self, source: &str) -> Result<Vec<Record>> {
        let list = select_list(ContractRow::COLUMNS);
        let sql = format!("SELECT {list} FROM contracts WHERE source = $1 ORDER BY contract");
        self.records(ContractRow::COLUMNS, sqlx::query(AssertSqlSafe(sql)).bind(source)).await
    }

    async fn put_contracts(
        &mut self,
        source: &str,
        of: Option<&[ContractId]>,
        rows: &[ContractRow],
    ) -> Result<()> {
        let sql = "DELETE FROM contracts WHERE source = $1 AND ($2 IS NULL OR contract = ANY($2))";
        self.execute(sqlx::query(sql).bind(source).bind(addresses(of))).await?;
        self.copy("contracts", rows).await
    }

    async fn add_assets(&mut self, assets: &BTreeMap<ContractId, ClassicAsset>) -> Result<()> {
        // In the order of their keys, so that two commits cannot wait for each other.
        let (keys, names): (Vec<_>, Vec<_>) =
            assets.iter().map(|(key, name)| (key.to_string(), name.to_string())).unzip();
        let sql = "INSERT INTO assets SELECT * FROM unnest($1, $2) ON CONFLICT DO NOTHING";
        self.execute(sqlx::query(sql).bind(keys).bind(names)).await
    }

    async fn log_change(&mut self, change: &Change) -> Result<()> {
        let sql = "INSERT INTO changes (first_ledger, last_ledger, sources, replaced, covered) \
            VALUES ($1, $2, $3, ARRAY(SELECT source FROM unnest($3) AS source \
                WHERE source = ANY($4) OR source IN (SELECT unnest(sources) FROM changes WHERE covered \
                    AND int8range(least(first_ledger, last_ledger), last_ledger, '[]') \
                        && int8range($1, $2, '[]'))), $5)";
        let insert = over(change.ledgers, sql.into()).bind(&change.sources);
        self.execute(insert.bind(&change.replaced).bind(change.covered)).await
    }

    async fn log_prune(&mut self, ledgers: LedgerRange) -> Result<()> {
        let sql = "INSERT INTO changes (first_ledger, last_ledger, sources, replaced, covered, pruned) \
                   VALUES ($1, $2, '{}', '{}', false, true)";
        self.execute(over(ledgers, sql.into())).await
    }

    fn rollups(&mut self) -> Option<&mut dyn Rollups> {
        Some(self)
    }

    async fn commit(self: Box<Self>) -> Result<()> {
        self.inner.commit().await.map_err(|error| self.store.map_error(error))?;
        self.store.note_marks(self.marks);
        Ok(())
    }
}
