//! What followers have seen of their bucket, kept in the served tier for `status` to read.

use anyhow::Result;
use ledgerproof_core::{LedgerSeq, Timestamp};
use ledgerproof_ingest::{BucketHealth, ProgressSnapshot};
use ledgerproof_services::Postgres;
use serde::Serialize;

#[derive(Clone, Serialize)]
pub(crate) struct BucketSighting {
    pub(crate) name: String,
    pub(crate) health: BucketHealth,
    pub(crate) newest: Option<LedgerSeq>,
    /// When `newest` was last seen to rise.
    pub(crate) grew_at: Option<Timestamp>,
    /// Ledgers that it lacks although it has later ones.
    pub(crate) holes: u64,
    pub(crate) seen_at: Timestamp,
}

const HEALTHS: [(BucketHealth, &str); 3] = [
    (BucketHealth::Readable, "readable"),
    (BucketHealth::Denied, "denied"),
    (BucketHealth::Unreachable, "unreachable"),
];

/// Times are the database's own, so followers' clocks need not agree.
pub(crate) async fn report_follower(
    store: &Postgres,
    bucket: &str,
    seen: &ProgressSnapshot,
) -> Result<()> {
    let health = HEALTHS.iter().find(|(health, _)| *health == seen.bucket).map(|(_, name)| *name);
    let report = sqlx::query(
        "INSERT INTO followed_buckets AS old VALUES ($1, $2, $3, NULL, $4, now()) \
         ON CONFLICT (bucket) DO UPDATE SET health = $2, newest = coalesce($3, old.newest), \
             grew_at = CASE WHEN $3 > old.newest THEN now() ELSE old.grew_at END, \
             holes = $4, seen_at = now()",
    );
    let newest = seen.bucket_newest.map(|ledger| i64::from(ledger.0));
    let report = report.bind(bucket).bind(health).bind(newest).bind(seen.holes.cast_signed());
    report.execute(store.pool().await?).await.map_err(|error| store.map_error(error))?;
    Ok(())
}

/// The latest report of any follower.
pub(super) async fn latest(store: &Postgres) -> Result<Option<BucketSighting>> {
    type Row = (String, String, Option<i64>, Option<i64>, i64, i64);
    let latest = sqlx::query_as(
        "SELECT bucket, health, newest, (extract(epoch FROM grew_at) * 1000)::bigint, holes, \
             (extract(epoch FROM seen_at) * 1000)::bigint \
         FROM followed_buckets ORDER BY seen_at DESC LIMIT 1",
    );
    let row: Option<Row> =
        latest.fetch_optional(store.pool().await?).await.map_err(|error| store.map_error(error))?;
    Ok(row.map(|(name, health, newest, grew_at, holes, seen_at)| BucketSighting {
        name,
        health: HEALTHS.iter().find(|(_, name)| *name == health).map(|it| it.0).unwrap_or_default(),
        newest: newest.and_then(|ledger| ledger.try_into().ok()).map(LedgerSeq),
        grew_at: grew_at.and_then(Timestamp::checked_from_millis),
        holes: holes.unsigned_abs(),
        seen_at: Timestamp::checked_from_millis(seen_at).unwrap_or_default(),
    }))
}
