//! Iceberg's SQL catalog, as JDBC and pyiceberg lay it out: one row for each table, which points
//! at its metadata. Several pointers move in one transaction, so tables change together or not at all.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use ledgerproof_services::{Postgres, TLS_ADVICE, connect_options};
use rusqlite::{OpenFlags, TransactionBehavior};
use sqlx::{Connection, PgConnection, error::DatabaseError, postgres::PgConnectOptions};

use crate::{
    Table,
    error::{Error, Result},
};

/// How long to wait for a connection, or for another writer of the embedded catalog.
const TIMEOUT: Duration = Duration::from_secs(10);
/// `CREATE TABLE IF NOT EXISTS` can fail in Postgres when two run at once.
const CREATION_LOCK: &str = "SELECT pg_advisory_xact_lock(hashtext('iceberg_tables'))";
const UNDEFINED_TABLE: &str = "42P01";

const CREATE: &str = "
    CREATE TABLE IF NOT EXISTS iceberg_tables (
        catalog_name VARCHAR(255) NOT NULL,
        table_namespace VARCHAR(255) NOT NULL,
        table_name VARCHAR(255) NOT NULL,
        metadata_location VARCHAR(1000),
        previous_metadata_location VARCHAR(1000),
        iceberg_type VARCHAR(5) DEFAULT 'TABLE',
        PRIMARY KEY (catalog_name, table_namespace, table_name));
    CREATE TABLE IF NOT EXISTS iceberg_namespace_properties (
        catalog_name VARCHAR(255) NOT NULL,
        namespace VARCHAR(255) NOT NULL,
        property_key VARCHAR(255) NOT NULL,
        property_value VARCHAR(1000),
        PRIMARY KEY (catalog_name, namespace, property_key));
    INSERT INTO iceberg_namespace_properties VALUES ('ledgerproof', 'hypercore', 'exists', 'true')
        ON CONFLICT DO NOTHING";
const SELECT: &str = "
    SELECT table_name, metadata_location FROM iceberg_tables
    WHERE catalog_name = 'ledgerproof' AND table_namespace = 'hypercore'";
const INSERT: &str = "
    INSERT INTO iceberg_tables
        (catalog_name, table_namespace, metadata_location, previous_metadata_location, table_name)
    VALUES ('ledgerproof', 'hypercore', $1, $2, $3) ON CONFLICT DO NOTHING";
const UPDATE: &str = "
    UPDATE iceberg_tables SET metadata_location = $1, previous_metadata_location = $2
    WHERE catalog_name = 'ledgerproof' AND table_namespace = 'hypercore'
        AND metadata_location = $2 AND table_name = $3";

/// Moves a table's pointer, provided that it is still `from`.
pub(super) struct Swap {
    pub(super) table: Table,
    pub(super) from: Option<String>,
    pub(super) to: String,
}

impl Swap {
    fn statement(&self) -> &'static str {
        if self.from.is_some() { UPDATE } else { INSERT }
    }
}

/// Each call connects afresh: calls are seconds apart, and a restarted server then needs no care.
pub(super) enum Catalog {
    Embedded(PathBuf),
    Postgres(Box<PgConnectOptions>),
}

impl Catalog {
    /// From a Postgres URL, or the path of an SQLite file.
    pub(super) fn parse(text: &str) -> Result<Self> {
        match text.split_once("://") {
            None => Ok(Self::Embedded(text.into())),
            Some(("postgres" | "postgresql", _)) => match connect_options(text) {
                Ok(options) => Ok(Self::Postgres(Box::new(options))),
                Err(why) => Err(Error::Usage(format!("the catalog cannot be used: {why}"))),
            },
            Some(_) => Err(Error::Usage("a catalog is a postgres:// URL or a file's path".into())),
        }
    }

    pub(super) async fn create(&self) -> Result<()> {
        match self {
            Self::Embedded(path) => {
                let made = path.parent().map_or(Ok(()), std::fs::create_dir_all);
                made.map_err(|error| self.unusable(&error))?;
                let sql = format!("BEGIN IMMEDIATE; {CREATE}; COMMIT");
                let created =
                    sqlite(path, OpenFlags::default()).and_then(|it| it.execute_batch(&sql));
                created.map_err(|error| self.unusable(&error))
            }
            Self::Postgres(options) => {
                // Statements sent together are one transaction.
                let sql = sqlx::AssertSqlSafe(format!("{CREATION_LOCK}; {CREATE}"));
                let created = sqlx::raw_sql(sql).execute(&mut self.connect(options).await?).await;
                created.map(drop).map_err(|error| self.failure(&error))
            }
        }
    }

    /// Each table's metadata file, all as of one moment.
    pub(super) async fn pointers(&self) -> Result<BTreeMap<String, String>> {
        match self {
            Self::Embedded(path) if !path.exists() => Ok(BTreeMap::new()),
            Self::Embedded(path) => {
                let read = || {
                    let connection = sqlite(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
                    if !connection.table_exists(None::<&str>, "iceberg_tables")? {
                        return Ok(BTreeMap::new());
                    }
                    let mut select = connection.prepare(SELECT)?;
                    select.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?.collect()
                };
                read().map_err(|error: rusqlite::Error| self.unusable(&error))
            }
            Self::Postgres(options) => {
                match sqlx::query_as(SELECT).fetch_all(&mut self.connect(options).await?).await {
                    Ok(rows) => Ok(rows.into_iter().collect()),
                    Err(error) if code(&error) == UNDEFINED_TABLE => Ok(BTreeMap::new()),
                    Err(error) => Err(self.failure(&error)),
                }
            }
        }
    }

    /// Makes all the swaps, or none if another writer has moved one of the pointers.
    pub(super) async fn swap(&self, swaps: &[Swap]) -> Result<bool> {
        match self {
            Self::Embedded(path) => swap_embedded(path, swaps).map_err(Error::warehouse),
            Self::Postgres(options) => {
                let swapped = swap_postgres(self.connect(options).await?, swaps).await;
                swapped.map_err(|error| self.failure(&error))
            }
        }
    }

    pub(super) fn name(&self) -> String {
        match self {
            Self::Embedded(path) => {
                format!(
                    "the catalog {}",
                    std::path::absolute(path).as_ref().unwrap_or(path).display()
                )
            }
            Self::Postgres(it) => {
                let database = it.get_database().unwrap_or_default();
                format!("the catalog at {}:{}/{database}", it.get_host(), it.get_port())
            }
        }
    }

    async fn connect(&self, options: &PgConnectOptions) -> Result<PgConnection> {
        let connected = tokio::time::timeout(TIMEOUT, PgConnection::connect_with(options)).await;
        let connected = connected.unwrap_or_else(|late| Err(sqlx::Error::Io(late.into())));
        connected.map_err(|error| self.failure(&error))
    }

    fn failure(&self, error: &sqlx::Error) -> Error {
        if let sqlx::Error::Tls(why) = error {
            return Error::Usage(format!("cannot use {}: {why}. {TLS_ADVICE}", self.name()));
        }
        // The classes of a broken connection, and of a server that is full, starting or stopping.
        match code(error).get(..2) {
            None | Some("08" | "53" | "57") => {
                Error::Unreachable { service: self.name(), why: error.to_string() }
            }
            Some(_) => self.unusable(error),
        }
    }

    fn unusable(&self, why: &dyn std::error::Error) -> Error {
        Error::Usage(format!("cannot use {}: {why}", self.name()))
    }
}

fn code(error: &sqlx::Error) -> String {
    error.as_database_error().and_then(DatabaseError::code).unwrap_or_default().into_owned()
}

fn sqlite(path: &Path, flags: OpenFlags) -> rusqlite::Result<rusqlite::Connection> {
    let connection = rusqlite::Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(TIMEOUT)?;
    Ok(connection)
}

fn swap_embedded(path: &Path, swaps: &[Swap]) -> rusqlite::Result<bool> {
    let mut connection = sqlite(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for swap in swaps {
        if transaction.execute(swap.statement(), (&swap.to, &swap.from, swap.table.name()))? != 1 {
            return Ok(false);
        }
    }
    transaction.commit().map(|()| true)
}

async fn swap_postgres(mut connection: PgConnection, swaps: &[Swap]) -> sqlx::Result<bool> {
    let mut transaction = connection.begin_with(Postgres::BEGIN_WRITING).await?;
    for swap in swaps {
        let query = sqlx::query(swap.statement()).bind(&swap.to).bind(&swap.from);
        if query.bind(swap.table.name()).execute(&mut *transaction).await?.rows_affected() != 1 {
            return Ok(false);
        }
    }
    transaction.commit().await.map(|()| true)
}
