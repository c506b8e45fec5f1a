//! Sums up the `changes` log at a cost that does not follow its length.
//!
//! Positions become visible in ascending order, so a block of them is final once a later one exists.
//! Writers merge final blocks into `changes_summary`, and those into wider ones. A reader takes the
//! widest blocks that fit, and the log's own entries for the rest.

use sqlx::{AssertSqlSafe, PgPool};

use super::audit::range;
use crate::served::Logged;

/// The positions in a block, by level. Level 0 is the log itself.
pub(super) const SPANS: [i64; 4] = [1, 256, 256 * 64, 256 * 64 * 64];

/// One statement merges at most this many blocks of the level below.
const BLOCKS_PER_STATEMENT: i64 = 256 * 512;

/// The entries of the level with span `$3` whose positions follow `$1` and go up to `$2`, merged
/// within blocks of `$4`. Entries that empty a window are rare, and between two of them order makes
/// no difference.
const MERGED: &str = "\
    SELECT position, lower(ledgers) AS first_ledger, upper(ledgers) - 1 AS last_ledger, \
        sources, covered \
    FROM (SELECT max(position) AS position, sources, covered, \
            unnest(range_agg(int8range(least(first_ledger, last_ledger), last_ledger, '[]'))) \
                AS ledgers \
        FROM (SELECT *, count(*) FILTER (WHERE NOT covered) OVER (ORDER BY position) AS epoch \
            FROM (SELECT position, first_ledger, last_ledger, sources, covered FROM changes \
                    WHERE $3 = 1 AND position > $1 AND position <= $2 AND NOT pruned \
                UNION ALL \
                SELECT position, first_ledger, last_ledger, sources, covered FROM changes_summary \
                    WHERE span = $3 AND position > $1 AND position <= $2) entries \
        ) numbered GROUP BY (position - 1) / $4, epoch, covered, sources \
    ) merged ORDER BY position, first_ledger";

/// A row of [`MERGED`].
type Entry = (i64, i64, i64, Vec<Option<String>>, bool);

/// By level, the last position that it accounts for.
async fn ends(pool: &PgPool) -> sqlx::Result<Vec<i64>> {
    let sql = "SELECT coalesce(CASE WHEN asked.span = 1 THEN (SELECT max(position) FROM changes) \
            ELSE ((SELECT max(position) FROM changes_summary WHERE span = asked.span) \
                + asked.span - 1) / asked.span * asked.span END, 0) \
        FROM unnest($1) AS asked(span) ORDER BY asked.span";
    sqlx::query_scalar(sql).bind(SPANS).fetch_all(pool).await
}

/// The entries that follow a position, from so many of the lowest levels.
pub(super) async fn read(pool: &PgPool, after: u64, levels: usize) -> sqlx::Result<Logged> {
    let levels: Vec<_> = SPANS.into_iter().zip(ends(pool).await?).take(levels).collect();
    let mut log = Logged { position: after, ..Logged::default() };
    while let Some((span, through)) = next_slice(&levels, log.position.cast_signed()) {
        let query = sqlx::query_as(MERGED).bind(log.position.cast_signed()).bind(through);
        let entries: Vec<Entry> = query.bind(span).bind(i64::MAX).fetch_all(pool).await?;
        for (_, first, last, sources, covered) in entries {
            let names = sources.into_iter().map(Option::unwrap_or_default);
            log.add(names.collect(), range(first, last), covered);
        }
        log.position = through.cast_unsigned();
    }
    Ok(log)
}

/// The span to read after a position, and how far: until a wider block starts, or the level ends.
fn next_slice(levels: &[(i64, i64)], after: i64) -> Option<(i64, i64)> {
    let &(_, newest) = levels.first().filter(|(_, newest)| after < *newest)?;
    let mut limit = newest;
    for &(span, end) in levels.iter().rev() {
        // A summary may have outlived the entries that it was made from.
        let end = end.min(newest / span * span);
        let start = after + (span - after % span) % span;
        if start == after && after < end {
            return Some((span, end.min(limit).min(after + span * BLOCKS_PER_STATEMENT)));
        } else if start < end {
            limit = limit.min(start);
        }
    }
    None
}

/// Merges the blocks that have become final. Two writers may do so at once.
pub(super) async fn summarise(pool: &PgPool) -> sqlx::Result<()> {
    let sql = format!(
        "INSERT INTO changes_summary SELECT $4, * FROM ({MERGED}) merged ON CONFLICT DO NOTHING"
    );
    let ends = ends(pool).await?;
    let newest = ends.first().copied().unwrap_or_default();
    for (&[below, span], &end) in SPANS.array_windows().zip(ends.iter().skip(1)) {
        let mut after = end;
        while after + span <= newest {
            let through = (newest / span * span).min(after + below * BLOCKS_PER_STATEMENT);
            let insert = sqlx::query(AssertSqlSafe(sql.clone())).bind(after).bind(through);
            insert.bind(below).bind(span).execute(pool).await?;
            after = through;
        }
    }
    Ok(())
}
