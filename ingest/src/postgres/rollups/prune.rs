//! Retention for the rollups.

use ledgerproof_core::LedgerSeq;
use sqlx::{AssertSqlSafe, PgPool};

use super::{
    begin_turn,
    marks::{Cause, mark_feeds},
    refresh::refresh,
};

/// When the floor's day begins.
const FLOOR_DAY: &str = "coalesce((SELECT date_trunc('day', closed_at) FROM ledgers \
    WHERE ledger >= $1 ORDER BY ledger LIMIT 1), 'infinity')";

/// Deletes the candles of the days before the floor's, a whole day at a time. Call it before their
/// trades go: a candle that outlived them could be kept by a later write of that day.
pub(in crate::postgres) async fn delete_earlier_days(
    pool: &PgPool,
    floor: LedgerSeq,
) -> sqlx::Result<()> {
    refresh(pool).await?;
    let is_pruned = format!("starts_at < {FLOOR_DAY} AND first_ledger < $1");
    let delete = format!(
        "DELETE FROM candles WHERE {is_pruned} AND starts_at < \
             (SELECT min(starts_at) + interval '1 day' FROM candles WHERE {is_pruned})"
    );
    while run(pool, floor, &delete).await? > 0 {}
    Ok(())
}

/// Leaves the rollups as if the rows below `floor`, which must be gone, had never been there.
pub(in crate::postgres) async fn prune(pool: &PgPool, floor: LedgerSeq) -> sqlx::Result<()> {
    delete_earlier_days(pool, floor).await?;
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
