//! Retention for the rollups.

use ledgerproof_core::LedgerSeq;
use sqlx::{AssertSqlSafe, PgPool};

use super::{
    begin_turn,
    marks::{Cause, mark_feeds},
    refresh::refresh,
};

/// The candles that one transaction deletes.
const PRUNE_STEP_ROWS: u32 = 50_000;

/// When the floor's day begins.
const FLOOR_DAY: &str = "coalesce((SELECT date_trunc('day', closed_at) FROM ledgers \
    WHERE ledger >= $1 ORDER BY ledger LIMIT 1), 'infinity')";

/// Leaves the rollups as if the rows below `floor`, which must be gone, had never been there.
pub(in crate::postgres) async fn prune(pool: &PgPool, floor: LedgerSeq) -> sqlx::Result<()> {
    let delete = format!(
        "DELETE FROM candles WHERE ctid = ANY(ARRAY(SELECT ctid FROM candles \
             WHERE starts_at < {FLOOR_DAY} AND first_ledger < $1 LIMIT {PRUNE_STEP_ROWS}))"
    );
    while run(pool, floor, &delete).await? > 0 {}
    // A floor need not be the first ledger of its day.
    let mark = format!(
        "WITH marked AS ({}) \
         INSERT INTO dirty_candles (source, base, quote, minute, first_ledger, last_ledger) \
         SELECT source, base, quote, starts_at, first_ledger, last_ledger FROM candles \
         WHERE starts_at BETWEEN {FLOOR_DAY} AND {FLOOR_DAY} + interval '1 day' \
             AND period = 'minute' AND first_ledger < $1",
        mark_feeds("latest_prices WHERE ledger < $1", Cause::Trusted),
    );
    run(pool, floor, &mark).await?;
    refresh(pool).await
}

async fn run(pool: &PgPool, floor: LedgerSeq, sql: &str) -> sqlx::Result<u64> {
    let mut tx = begin_turn(pool).await?;
    let done = sqlx::query(AssertSqlSafe(sql)).bind(i64::from(floor.0)).execute(&mut *tx).await?;
    tx.commit().await?;
    Ok(done.rows_affected())
}
