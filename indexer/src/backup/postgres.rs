//! The served tier's part of a backup, by `pg_dump` and `pg_restore`.

use std::process::{Command, Stdio};

use anyhow::{Context as _, Result, anyhow};
use ledgerproof_containers::installed_postgres_program;
use ledgerproof_core::LedgerSeq;
use ledgerproof_services::Postgres;
use sqlx::{AssertSqlSafe, PgConnection};

use super::Folder;
use crate::exit::Exit;

/// Dumps the database as of one moment, and returns the newest ledger that it had then.
pub(crate) async fn dump(postgres: &Postgres, folder: &Folder) -> Result<Option<LedgerSeq>> {
    let map_error = |error| postgres.map_error(error);
    let begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
    let mut tx = postgres.pool().await?.begin_with(begin).await.map_err(map_error)?;
    let sql = "SELECT pg_export_snapshot(), (SELECT max(ledger) FROM ledgers)";
    let (snapshot, newest): (String, Option<i64>) =
        sqlx::query_as(sql).fetch_one(&mut *tx).await.map_err(map_error)?;
    let mut program = Program::find("pg_dump", postgres, &mut tx).await?;
    program.command.args(["--format=custom", "--snapshot", &snapshot, "--file"]);
    program.command.arg(folder.served_file());
    program.run().await?;
    Ok(newest.and_then(|ledger| u32::try_from(ledger).ok()).map(LedgerSeq))
}

/// Creates the database if need be. A schema that was only migrated counts as empty.
pub(crate) async fn a_table_with_rows(postgres: &Postgres) -> Result<Option<String>> {
    let map_error = |error| postgres.map_error(error);
    let mut connection = postgres.connect_unmigrated().await?;
    let tables = "SELECT format('%I.%I', schemaname, tablename), tablename::text FROM pg_tables \
                  WHERE schemaname NOT IN ('pg_catalog', 'information_schema') \
                      AND tablename != 'schema_migrations' ORDER BY 2";
    let tables: Vec<(String, String)> =
        sqlx::query_as(tables).fetch_all(&mut connection).await.map_err(map_error)?;
    for (quoted, name) in tables {
        // The first migration gives `facts` a row.
        let filter = if name == "facts" { "network IS NOT NULL" } else { "true" };
        let sql = AssertSqlSafe(format!("SELECT EXISTS (SELECT FROM {quoted} WHERE {filter})"));
        if sqlx::query_scalar(sql).fetch_one(&mut connection).await.map_err(map_error)? {
            return Ok(Some(name));
        }
    }
    Ok(None)
}

/// Restores in one transaction.
pub(crate) async fn restore(postgres: &Postgres, folder: &Folder) -> Result<()> {
    let mut connection = postgres.connect_unmigrated().await?;
    let mut program = Program::find("pg_restore", postgres, &mut connection).await?;
    program.command.args(["--single-transaction", "--clean", "--if-exists"]);
    program.command.args(["--no-owner", "--no-privileges", "--"]).arg(folder.served_file());
    program.run().await
}

struct Program {
    name: &'static str,
    server_version: u32,
    command: Command,
}

impl Program {
    /// The local stack's copy if it is of the server's version, and else the one on the `PATH`.
    async fn find(
        name: &'static str,
        postgres: &Postgres,
        connection: &mut PgConnection,
    ) -> Result<Self> {
        let sql = "SELECT current_setting('server_version_num')::integer / 10000";
        let version = sqlx::query_scalar::<_, i32>(sql).fetch_one(connection).await;
        let server_version = version.map_err(|error| postgres.map_error(error))?.cast_unsigned();
        let path = installed_postgres_program(name, server_version).unwrap_or(name.into());
        let mut command = Command::new(path);
        postgres.configure_program(&mut command);
        Ok(Self { name, server_version, command })
    }

    async fn run(self) -> Result<()> {
        let Self { name, server_version, command } = self;
        let needed = format!("this needs Postgres {server_version}'s {name} on the PATH");
        let output = tokio::process::Command::from(command).stdin(Stdio::null()).output().await;
        let output = output.context(needed.clone())?;
        let message = String::from_utf8_lossy(&output.stderr);
        match message.trim() {
            _ if output.status.success() => Ok(()),
            message if message.contains("version mismatch") => Err(anyhow!("{needed}: {message}")),
            message if message.contains("unsupported version") => {
                Err(anyhow!("{needed}, and a backup of no later Postgres: {message}"))
            }
            message => Err(Exit::Failed.because(anyhow!("{name} failed: {message}"))),
        }
    }
}
