//! A served tier that is filled by SQL, since no chain of this size could be ingested in time.

use anyhow::Result;
use ledgerproof_core::{Address, Hash, LedgerRange, Network, sources};
use sqlx::{Executor, PgConnection};

/// Ledgers `$1` to `$2`, five seconds apart.
pub(crate) const LEDGERS: &str = "INSERT INTO ledgers SELECT ledger, \
        encode(sha256(int8send(ledger)), 'hex'), encode(sha256(int8send(ledger - 1)), 'hex'), \
        to_timestamp(1470000000 + ledger * 5), true \
    FROM generate_series($1, $2) AS ledger";

/// Records that every source has written these ledgers, and no others.
pub(crate) async fn declare_indexed(
    connection: &mut PgConnection,
    network: &Network,
    range: LedgerRange,
) -> Result<()> {
    connection.execute("DELETE FROM coverage; DELETE FROM sources").await?;
    let names = sources::names();
    let versions: Vec<_> = names.iter().map(|it| sources::version(it).map(i64::from)).collect();
    let progress = sqlx::query(
        "WITH named AS (UPDATE facts SET network = $1), known AS ( \
             INSERT INTO sources (source, enabled, version, settings, revision, registry_revision) \
             SELECT unnest($2), true, unnest($3), '{}', 1, 1) \
         INSERT INTO coverage SELECT unnest($2), $4, $5, unnest($3), 1, false",
    );
    let [first, last] = ends(range);
    let progress = progress.bind(network.passphrase()).bind(names).bind(versions);
    progress.bind(first).bind(last).execute(&mut *connection).await?;
    connection.execute("VACUUM ANALYZE").await?;
    Ok(())
}

pub(crate) fn ends(range: LedgerRange) -> [i64; 2] {
    [range.first(), range.last()].map(|end| i64::from(end.0))
}

/// Addresses end to end, so that SQL can pick one by its offset.
pub(crate) fn strkeys(kind: &str, count: u32, address: impl Fn([u8; 32]) -> Address) -> Vec<u8> {
    let key = |index: u32| Hash::of([kind.as_bytes(), &index.to_be_bytes()]).0;
    (0..count).flat_map(|index| address(key(index)).to_string().into_bytes()).collect()
}
