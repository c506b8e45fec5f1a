//! Opening the database: migrations, then a check of every column.

use ledgerproof_core::{
    lake::Link,
    registry::ContractRow,
    rollup::CANDLE_COLUMNS,
    served::{AnnotationTable, ServedTable},
    table::{Column, Kind, Row},
};
use ledgerproof_migrations::{Migration, SERVED};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Executor, PgConnection};

use super::{Postgres, connect, error::code};
use crate::{
    Store, StoreError, first_contact,
    schema::{self, Applied, ColumnType},
};

const NO_SUCH_DATABASE: &str = "3D000";
const NO_SUCH_TABLE: &str = "42P01";
/// Either way, another process has just created the database.
const ALREADY_CREATED: [&str; 2] = ["42P04", "23505"];

impl Postgres {
    /// Reaches the server, waiting for it if it is asleep. Creates the database, and nothing in it.
    pub async fn connect_unmigrated(&self) -> Result<PgConnection, StoreError> {
        let attempt = || async { self.connect_or_create().await.map_err(|it| self.map_error(it)) };
        first_contact::wait_for(Store::Served, &self.0.url, attempt).await
    }

    pub(super) async fn bring_up_to_date(
        &self,
        connection: &mut PgConnection,
    ) -> Result<(), StoreError> {
        let map_error = |error| self.map_error(error);
        let applied = applied(connection).await.map_err(map_error)?;
        for migration in schema::pending(Store::Served, SERVED, &applied)? {
            apply(connection, migration).await.map_err(map_error)?;
        }
        let found = columns(connection).await.map_err(map_error)?;
        schema::check_columns(Store::Served, needed_columns(), &found)
    }

    async fn connect_or_create(&self) -> sqlx::Result<PgConnection> {
        let options = &self.0.options;
        match options.connect().await {
            Err(error) if code(&error).as_deref() == Some(NO_SUCH_DATABASE) => {}
            connected => return connected,
        }
        let name = options.get_database().unwrap_or_default().replace('"', "\"\"");
        let create = format!("CREATE DATABASE \"{name}\" TEMPLATE template0 ENCODING 'UTF8'");
        let mut maintenance = connect(&options.clone().database("postgres")).await?;
        if let Err(error) = maintenance.execute(AssertSqlSafe(create)).await
            && !code(&error).is_some_and(|code| ALREADY_CREATED.contains(&code.as_str()))
        {
            return Err(error);
        }
        maintenance.close().await?;
        connect(options).await
    }
}

async fn applied(connection: &mut PgConnection) -> sqlx::Result<Vec<Applied>> {
    let sql = "SELECT version, checksum, oldest_binary FROM schema_migrations";
    let rows = match sqlx::query_as::<_, (i32, String, String)>(sql).fetch_all(connection).await {
        Err(error) if code(&error).as_deref() == Some(NO_SUCH_TABLE) => Vec::new(),
        rows => rows?,
    };
    let applied = |(version, checksum, oldest_binary): (i32, _, _)| Applied {
        version: version.cast_unsigned(),
        checksum,
        oldest_binary,
    };
    Ok(rows.into_iter().map(applied).collect())
}

async fn apply(connection: &mut PgConnection, migration: &Migration) -> sqlx::Result<()> {
    let mut tx = connection.begin_with(Postgres::BEGIN_WRITING).await?;
    sqlx::query("SELECT pg_advisory_xact_lock($1)")
        .bind(Postgres::lock_key("schema"))
        .execute(&mut *tx)
        .await?;
    tx.execute(
        "SET LOCAL client_min_messages = warning;
         CREATE TABLE IF NOT EXISTS schema_migrations (
             version integer PRIMARY KEY,
             name text NOT NULL,
             checksum text NOT NULL,
             oldest_binary text NOT NULL
         )",
    )
    .await?;
    let record = "INSERT INTO schema_migrations VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
    let recorded = sqlx::query(record)
        .bind(migration.version.cast_signed())
        .bind(migration.name)
        .bind(schema::checksum(migration))
        .bind(migration.oldest_binary)
        .execute(&mut *tx)
        .await?;
    // Otherwise another process applied it while this waited for the lock.
    if recorded.rows_affected() == 1 {
        tx.execute(migration.sql).await?;
    }
    tx.commit().await
}

async fn columns(connection: &mut PgConnection) -> sqlx::Result<Vec<ColumnType>> {
    let sql = "SELECT relname::text, attname::text, format_type(atttypid, NULL) \
               FROM pg_attribute JOIN pg_class ON pg_class.oid = attrelid \
               WHERE relkind IN ('r', 'p') AND NOT relispartition AND attnum > 0 \
                 AND NOT attisdropped AND pg_table_is_visible(attrelid)";
    let rows = sqlx::query_as(sql).fetch_all(connection).await?;
    let described = |(table, column, sql_type)| ColumnType { table, column, sql_type };
    Ok(rows.into_iter().map(described).collect())
}

fn needed_columns() -> impl Iterator<Item = ColumnType> {
    let windowed = ServedTable::ALL.iter().map(|table| (table.name(), table.columns()));
    let annotations = AnnotationTable::ALL.iter().map(|table| (table.name(), table.columns()));
    let tables = windowed
        .chain(annotations)
        .chain([("ledgers", Link::COLUMNS), ("contracts", ContractRow::COLUMNS)]);
    let prices = ServedTable::OracleUpdates.columns();
    let tables = tables.chain([("candles", CANDLE_COLUMNS), ("latest_prices", prices)]);
    tables.flat_map(|(table, columns)| {
        columns.iter().map(|column: &Column| ColumnType {
            table: table.to_owned(),
            column: column.name.to_owned(),
            sql_type: sql_type(column.kind).to_owned(),
        })
    })
}

/// The type that a column must have for binary COPY to be right.
fn sql_type(kind: Kind) -> &'static str {
    match kind {
        Kind::Bool => "boolean",
        Kind::Number | Kind::Fee => "bigint",
        Kind::Amount => "numeric",
        Kind::Time => "timestamp with time zone",
        Kind::Hash | Kind::Address | Kind::Text | Kind::Label => "text",
        Kind::Xdr => "bytea",
        Kind::Json => "jsonb",
    }
}
