//! Partitions of the large tables: added as ingest reaches them, emptied as retention passes them.

use ledgerproof_core::{
    LedgerRange, LedgerSeq,
    served::{AnnotationTable, ServedTable},
};
use ledgerproof_services::{Postgres, StoreError};
use sqlx::{AssertSqlSafe, Executor, PgPool};

use super::{PostgresServed, rollups, state};
use crate::served::window_tables;

/// About two months, or 75 million trades.
const PARTITION_LEDGERS: u32 = 1_000_000;

/// Pruning within a partition deletes about an hour of rows in each transaction.
const PRUNE_STEP_LEDGERS: u32 = 1_000;

impl PostgresServed {
    pub(super) async fn add_partitions(&self, range: LedgerRange) -> Result<(), StoreError> {
        let pool = self.pool().await?;
        for chunk in range.chunks(PARTITION_LEDGERS) {
            let first = chunk.first().0 - chunk.first().0 % PARTITION_LEDGERS;
            if !self.0.partitions.lock().await.contains(&first) {
                add(pool, first).await.map_err(|error| self.map_error(error))?;
                self.0.partitions.lock().await.insert(first);
            }
        }
        Ok(())
    }

    pub(super) async fn delete_below_floor(&self, floor: LedgerSeq) -> Result<(), StoreError> {
        let pool = self.pool().await?;
        let prune = async {
            let mut facts = state::facts(&mut *pool.acquire().await?).await?;
            facts.floor = facts.floor.min(Some(floor));
            let floor = facts.kept(ServedTable::Trades).first();
            rollups::delete_earlier_days(pool, floor).await?;
            for &table in ServedTable::ALL {
                prune(pool, table.name(), facts.kept(table).first()).await?;
            }
            // `undecoded` stays, since it also describes tables that are never pruned.
            prune(pool, AnnotationTable::FeeBumps.name(), floor).await?;
            rollups::prune(pool, floor).await
        };
        prune.await.map_err(|error| self.map_error(error))
    }
}

fn partition(table: &str, first: u32) -> String {
    format!("{table}_{}m", first / PARTITION_LEDGERS)
}

async fn add(pool: &PgPool, first: u32) -> sqlx::Result<()> {
    let mut tx = pool.begin_with(Postgres::BEGIN_WRITING).await?;
    sqlx::query("SELECT pg_advisory_xact_lock($1)")
        .bind(Postgres::lock_key("schema"))
        .execute(&mut *tx)
        .await?;
    let tables: Vec<_> = window_tables().collect();
    let unpartitioned = sqlx::query_scalar(
        "SELECT name FROM unnest($1) AS name JOIN pg_class ON oid = to_regclass(name) \
         WHERE relkind = 'p' AND NOT EXISTS \
             (SELECT FROM pg_class WHERE relname = name || $2 AND pg_table_is_visible(oid))",
    );
    let unpartitioned: Vec<String> =
        unpartitioned.bind(tables).bind(partition("", first)).fetch_all(&mut *tx).await?;
    let end = u64::from(first) + u64::from(PARTITION_LEDGERS);
    for table in unpartitioned {
        // Attaching, unlike creating in place, does not wait for the table's readers.
        let partition = partition(&table, first);
        let sql = format!(
            "CREATE TABLE {partition} (LIKE {table} INCLUDING DEFAULTS INCLUDING CONSTRAINTS);
             ALTER TABLE {table} ATTACH PARTITION {partition} FOR VALUES FROM ({first}) TO ({end})"
        );
        tx.execute(AssertSqlSafe(sql)).await?;
    }
    tx.commit().await
}

async fn prune(pool: &PgPool, table: &str, floor: LedgerSeq) -> sqlx::Result<()> {
    loop {
        let oldest = format!("SELECT min(ledger) FROM {table} WHERE ledger < $1");
        let oldest = sqlx::query_scalar(AssertSqlSafe(oldest)).bind(i64::from(floor.0));
        let oldest: Option<i64> = oldest.fetch_one(pool).await?;
        let Some(oldest) = oldest.map(state::narrow) else { return Ok(()) };
        let first = oldest - oldest % PARTITION_LEDGERS;
        if floor.0 - first >= PARTITION_LEDGERS {
            // The partition stays, empty, because other processes remember that it exists.
            let truncate = format!("TRUNCATE {}", partition(table, first));
            pool.execute(AssertSqlSafe(truncate)).await?;
        } else {
            let end = floor.0.min(oldest.saturating_add(PRUNE_STEP_LEDGERS));
            let delete = format!("DELETE FROM {table} WHERE ledger < $1");
            sqlx::query(AssertSqlSafe(delete)).bind(i64::from(end)).execute(pool).await?;
        }
    }
}
