//! What both stores check before they are used: migrations, and then columns.

use ledgerproof_core::Hash;
use ledgerproof_migrations::Migration;

use crate::{Store, StoreError};

/// A row of a store's `schema_migrations`.
pub struct Applied {
    pub version: u32,
    pub checksum: String,
    pub oldest_binary: String,
}

/// A column as a store describes it, or as this release needs it.
#[derive(PartialEq, Eq)]
pub struct ColumnType {
    pub table: String,
    pub column: String,
    pub sql_type: String,
}

/// Of the statements alone, so that a checkout's line endings make no difference.
pub fn checksum(migration: &Migration) -> String {
    Hash::of(migration.statements()).to_string()
}

/// The migrations left to apply. A migration of a later release is accepted if it names this
/// release, or an earlier one, as the oldest that can use the store.
pub fn pending(
    store: Store,
    known: &'static [Migration],
    applied: &[Applied],
) -> Result<Vec<&'static Migration>, StoreError> {
    let this = env!("CARGO_PKG_VERSION");
    for Applied { version, checksum: stored, oldest_binary } in applied {
        let why = match known.iter().find(|migration| migration.version == *version) {
            Some(migration) if checksum(migration) != *stored => {
                format!("its migration {version} is not the one that this release has")
            }
            None if release(oldest_binary) > release(this) => {
                format!("its schema needs ledgerproof {oldest_binary} or later, and this is {this}")
            }
            _ => continue,
        };
        return Err(StoreError::Unusable { store, why });
    }
    let is_applied =
        |migration: &Migration| applied.iter().any(|it| it.version == migration.version);
    Ok(known.iter().filter(|migration| !is_applied(migration)).collect())
}

fn release(version: &str) -> Vec<u64> {
    version.split(['.', '-']).take(3).map(|part| part.parse().unwrap_or(u64::MAX)).collect()
}

/// Bulk formats carry no types, so a column that differs would garble rows and not fail.
pub fn check_columns(
    store: Store,
    needed: impl IntoIterator<Item = ColumnType>,
    found: &[ColumnType],
) -> Result<(), StoreError> {
    let Some(ColumnType { table, column, sql_type }) =
        needed.into_iter().find(|column| !found.contains(column))
    else {
        return Ok(());
    };
    let actual = found.iter().find(|it| it.table == table && it.column == column);
    let actual = actual.map_or("missing", |it| &it.sql_type);
    let why = format!("column {table}.{column} should be {sql_type}, but is {actual}");
    Err(StoreError::Unusable { store, why })
}
