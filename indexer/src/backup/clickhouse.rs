//! The lake's and the mirrors' part of a backup. Rows pass through this process, so the server
//! needs no backup disk, and a copy can move between one server and a cluster.

use std::{collections::BTreeSet, fs::File};

use anyhow::{Context as _, Result};
use ledgerproof_core::LedgerSeq;
use ledgerproof_ingest::ClickHouseLake;
use ledgerproof_services::{Connection, TransferError};

use super::{Folder, MirrorTable, Table};
use crate::exit::{Exit, bail_usage};

/// A mirror writes its raw log first and its progress last, so they are read in the other order.
/// Its next `sync` then replays what the typed tables lack.
const MIRROR_TABLES: &str = "\
    SELECT database, name, create_table_query, engine = 'View' AS is_view FROM system.tables \
    WHERE database IN (SELECT database FROM system.tables WHERE name = 'raw_entities') \
        AND (name IN ('raw_entities', '_progress', '_lease') OR endsWith(name, '__versions') \
            OR (is_view AND (database, name || '__versions') IN \
                (SELECT database, name FROM system.tables))) \
    ORDER BY database, is_view, name = 'raw_entities', name != '_progress', name";

/// Copies the lake's ledgers up to `newest`, and every mirror that the user can see.
pub(crate) async fn dump(
    lake: &ClickHouseLake,
    newest: LedgerSeq,
    folder: &Folder,
) -> Result<Vec<Table>> {
    let connection = lake.connection().await?;
    let mut wanted = Vec::new();
    for (name, queries) in lake.backup_queries(newest).await? {
        wanted.push((None, name.to_owned(), queries));
    }
    for (database, name, create, is_view) in
        connection.fetch::<(String, String, String, bool)>(MIRROR_TABLES).await?
    {
        let select = format!("SELECT * FROM {}", qualified(&database, &name));
        let queries = if is_view || name == "_lease" { Vec::new() } else { vec![select] };
        wanted.push((Some(MirrorTable { database, create }), name, queries));
    }

    let mut tables = Vec::new();
    for (number, (mirror, name, queries)) in wanted.into_iter().enumerate() {
        let path = folder.table_file(number);
        let copy = async {
            let mut out = zstd::Encoder::new(File::create_new(&path)?, 1)?;
            out.include_checksum(true)?;
            for query in &queries {
                connection.download(query, &mut out).await?;
            }
            Ok(out.finish()?.sync_all()?)
        };
        let copied = copy.await.map_err(classified);
        copied.with_context(|| format!("cannot copy {name} to {}", path.display()))?;
        tables.push(Table { mirror, name, number });
    }
    Ok(tables)
}

pub(crate) async fn has_mirrors(lake: &ClickHouseLake) -> Result<bool> {
    let sql = format!("SELECT toUInt8(1) FROM ({MIRROR_TABLES}) LIMIT 1");
    Ok(!lake.connection().await?.fetch::<u8>(&sql).await?.is_empty())
}

/// Creates the lake if need be. It must have no rows, and the mirrors' databases no tables.
pub(crate) async fn ensure_empty(lake: &ClickHouseLake, tables: &[Table]) -> Result<()> {
    let connection = lake.connection().await?;
    for Table { name, .. } in tables.iter().filter(|table| table.mirror.is_none()) {
        let sql = format!("SELECT toUInt8(1) FROM {} LIMIT 1", Connection::name(name));
        if !connection.fetch::<u8>(&sql).await?.is_empty() {
            bail_usage!("the lake has rows in {name}: restore into a new database or a new home");
        }
    }
    for database in mirrors(tables) {
        let literal = Connection::literal(database);
        let sql = format!("SELECT name FROM system.tables WHERE database = {literal} LIMIT 1");
        if !connection.fetch::<String>(&sql).await?.is_empty() {
            bail_usage!(
                "the mirror's database {database} has tables: add --skip-mirrors to leave it"
            );
        }
    }
    Ok(())
}

pub(crate) async fn restore(
    lake: &ClickHouseLake,
    tables: &[Table],
    folder: &Folder,
) -> Result<()> {
    let connection = lake.connection().await?;
    for database in mirrors(tables) {
        let database = Connection::name(database);
        connection.execute(&format!("CREATE DATABASE IF NOT EXISTS {database}")).await?;
    }
    for Table { mirror, name, number } in tables {
        let mut table = Connection::name(name);
        if let Some(MirrorTable { database, create }) = mirror {
            connection.execute(create).await?;
            table = qualified(database, name);
        }
        let path = folder.table_file(*number);
        let copy =
            async { connection.upload(&table, zstd::Decoder::new(File::open(&path)?)?).await };
        let copied = copy.await.map_err(classified);
        copied.with_context(|| format!("cannot restore {name} from {}", path.display()))?;
    }
    Ok(())
}

/// The names of the mirrors' databases.
pub(crate) fn mirrors(tables: &[Table]) -> BTreeSet<&str> {
    tables.iter().filter_map(|table| Some(table.mirror.as_ref()?.database.as_str())).collect()
}

fn qualified(database: &str, table: &str) -> String {
    format!("{}.{}", Connection::name(database), Connection::name(table))
}

fn classified(error: TransferError) -> anyhow::Error {
    match error {
        TransferError::Store(error) => error.into(),
        TransferError::File(error) => Exit::Failed.because(error),
    }
}
