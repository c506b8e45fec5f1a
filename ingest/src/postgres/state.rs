//! The tables of settings and progress: `facts`, `sources` and `coverage`.

use std::collections::BTreeMap;

use ledgerproof_core::{
    LedgerRange, LedgerSeq, Network,
    served::{Coverage, Stamp},
    table::Json,
};
use sqlx::{PgConnection, types::Json as Jsonb};

use super::bounds;
use crate::served::{ServedFacts, ServedState, SourceState};

pub(super) async fn read(connection: &mut PgConnection) -> sqlx::Result<ServedState> {
    Ok(ServedState {
        facts: facts(connection).await?,
        sources: sources(connection).await?,
        coverage: coverage(connection).await?,
    })
}

pub(super) async fn facts(connection: &mut PgConnection) -> sqlx::Result<ServedFacts> {
    let row = sqlx::query_as("SELECT network, floor, all_sources, followed FROM facts");
    let row: Option<(Option<String>, i64, bool, Json)> = row.fetch_optional(connection).await?;
    Ok(row.map_or_else(ServedFacts::default, |(network, floor, all_sources, followed)| {
        ServedFacts {
            network: network.as_deref().map(Network::from_passphrase),
            floor: (floor > 0).then(|| LedgerSeq(narrow(floor))),
            all_sources,
            followed: serde_json::from_value(followed).unwrap_or_default(),
        }
    }))
}

async fn sources(connection: &mut PgConnection) -> sqlx::Result<BTreeMap<String, SourceState>> {
    type Ends = Vec<Option<i64>>;
    type Row = (String, bool, i64, Json, i64, i64, Ends, Ends);
    let sql = "SELECT source, enabled, version, settings, revision, registry_revision, \
               ARRAY[rebuilding_first, rebuilding_last], ARRAY[added_over_first, added_over_last] \
               FROM sources";
    let between = |ends: Ends| range((*ends.first()?)?, (*ends.last()?)?);
    let source =
        |(name, enabled, version, settings, revision, registry, rebuilding, added): Row| {
            let state = SourceState {
                enabled,
                version: narrow(version),
                settings: serde_json::from_value(settings).ok(),
                revision: narrow(revision),
                registry_revision: narrow(registry),
                rebuilding: between(rebuilding),
                added_over: between(added),
            };
            (name, state)
        };
    Ok(sqlx::query_as(sql).fetch_all(connection).await?.into_iter().map(source).collect())
}

async fn coverage(connection: &mut PgConnection) -> sqlx::Result<BTreeMap<String, Coverage>> {
    let sql = "SELECT source, first_ledger, last_ledger, version, revision, stale FROM coverage \
               ORDER BY stale, source, first_ledger";
    let rows: Vec<(String, _, _, _, _, _)> = sqlx::query_as(sql).fetch_all(connection).await?;
    let mut coverage = BTreeMap::<_, Coverage>::new();
    for (source, first, last, version, revision, stale) in rows {
        if let Some(range) = range(first, last) {
            let stamp = Stamp { version: narrow(version), revision: narrow(revision), stale };
            coverage.entry(source).or_default().stamp(range, stamp);
        }
    }
    Ok(coverage)
}

pub(super) async fn put_facts(
    connection: &mut PgConnection,
    facts: &ServedFacts,
) -> sqlx::Result<()> {
    let sql = "INSERT INTO facts (network, floor, all_sources, followed) VALUES ($1, $2, $3, $4) \
               ON CONFLICT (only_row) DO UPDATE \
               SET network = $1, floor = $2, all_sources = $3, followed = $4";
    let query = sqlx::query(sql)
        .bind(facts.network.as_ref().map(Network::passphrase))
        .bind(facts.floor.map_or(0, |floor| i64::from(floor.0)))
        .bind(facts.all_sources)
        .bind(Jsonb(&facts.followed));
    query.execute(connection).await.map(drop)
}

/// Settings that this release cannot read stay as they are.
pub(super) async fn put_source(
    connection: &mut PgConnection,
    name: &str,
    state: &SourceState,
) -> sqlx::Result<()> {
    let sql = "WITH old AS (SELECT settings FROM sources WHERE source = $1) \
               INSERT INTO sources \
               VALUES ($1, $2, $3, coalesce($4, (SELECT settings FROM old)), $5, $6, $7, $8, \
                   $9, $10) \
               ON CONFLICT (source) DO UPDATE SET enabled = $2, version = $3, \
                   settings = excluded.settings, revision = $5, registry_revision = $6, \
                   rebuilding_first = $7, rebuilding_last = $8, \
                   added_over_first = $9, added_over_last = $10";
    let (first, last) = state.rebuilding.map(bounds).unzip();
    let (added_first, added_last) = state.added_over.map(bounds).unzip();
    let query = sqlx::query(sql)
        .bind(name)
        .bind(state.enabled)
        .bind(i64::from(state.version))
        .bind(state.settings.as_ref().map(Jsonb))
        .bind(i64::from(state.revision))
        .bind(i64::from(state.registry_revision))
        .bind(first)
        .bind(last)
        .bind(added_first)
        .bind(added_last);
    query.execute(connection).await.map(drop)
}

pub(super) async fn put_coverage(
    connection: &mut PgConnection,
    coverage: &BTreeMap<String, Coverage>,
) -> sqlx::Result<()> {
    let delete = sqlx::query("DELETE FROM coverage WHERE source = ANY($1)");
    delete.bind(coverage.keys().collect::<Vec<_>>()).execute(&mut *connection).await?;

    let rows = || coverage.iter().flat_map(|(name, it)| it.ranges().map(move |row| (name, row)));
    let numbers = |of: fn(LedgerRange, Stamp) -> u32| {
        rows().map(|(_, (range, stamp))| i64::from(of(range, stamp))).collect::<Vec<_>>()
    };
    let insert = sqlx::query("INSERT INTO coverage SELECT * FROM unnest($1, $2, $3, $4, $5, $6)")
        .bind(rows().map(|(name, _)| name).collect::<Vec<_>>())
        .bind(numbers(|range, _| range.first().0))
        .bind(numbers(|range, _| range.last().0))
        .bind(numbers(|_, stamp| stamp.version))
        .bind(numbers(|_, stamp| stamp.revision))
        .bind(rows().map(|(_, (_, stamp))| stamp.stale).collect::<Vec<_>>());
    insert.execute(connection).await.map(drop)
}

/// Out of range only if the row was edited manually.
pub(super) fn narrow(value: i64) -> u32 {
    u32::try_from(value.max(0)).unwrap_or(u32::MAX)
}

fn range(first: i64, last: i64) -> Option<LedgerRange> {
    LedgerRange::new(LedgerSeq(narrow(first)), LedgerSeq(narrow(last)))
}
