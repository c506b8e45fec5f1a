//! Opening the database: migrations, then a check of every column.

use ledgerproof_core::lake::LakeTable;
use ledgerproof_migrations::{LAKE, Migration};
use ledgerproof_services::{
    ClickHouse, Connection, Store, StoreError,
    schema::{self, Applied, ColumnType},
};

use super::{
    Session,
    cluster::{self, Cluster},
    row_binary,
};

pub(super) const MIGRATIONS_TABLE: &str = "CREATE TABLE IF NOT EXISTS schema_migrations \
    (version UInt32, name String, checksum String, oldest_binary String) \
    ENGINE = ReplacingMergeTree ORDER BY version \
    SETTINGS fsync_after_insert = 1, fsync_part_directory = 1";

pub(super) async fn open(server: &ClickHouse) -> Result<Session, StoreError> {
    let database = server.database();
    let server = server.connect().await?;
    let cluster = Cluster::of(&server, &database).await?;
    let mut connection = server.clone().with_database(&database);
    if let Some(cluster) = &cluster {
        connection = cluster.configure(connection);
    }

    let mut found = columns(&server, &database).await?;
    if !found.iter().any(|column| column.table == "schema_migrations") {
        cluster::refuse_cluster_node(&server, &database).await?;
        let name = Connection::name(&database);
        server.execute(&format!("CREATE DATABASE IF NOT EXISTS {name}")).await?;
        connection.execute(MIGRATIONS_TABLE).await?;
    }
    let pending = pending_migrations(&connection).await?;
    if !pending.is_empty() {
        if let Some(cluster) = &cluster {
            return Err(cluster::outdated_schema(cluster));
        }
        for migration in pending {
            for statement in migration.statements() {
                connection.execute(&statement).await?;
            }
            connection.execute(&record("schema_migrations", migration)).await?;
        }
        found = columns(&server, &database).await?;
    }
    schema::check_columns(Store::Lake, needed_columns(), &found)?;
    Ok(Session { connection, cluster })
}

async fn pending_migrations(
    connection: &Connection,
) -> Result<Vec<&'static Migration>, StoreError> {
    let sql = "SELECT version, checksum, oldest_binary FROM schema_migrations";
    let applied: Vec<_> = (connection.fetch(sql).await?.into_iter())
        .map(|(version, checksum, oldest_binary)| Applied { version, checksum, oldest_binary })
        .collect();
    schema::pending(Store::Lake, LAKE, &applied)
}

async fn columns(server: &Connection, database: &str) -> Result<Vec<ColumnType>, StoreError> {
    let database = Connection::literal(database);
    let sql = format!("SELECT table, name, type FROM system.columns WHERE database = {database}");
    let described = |(table, column, sql_type)| ColumnType { table, column, sql_type };
    Ok(server.fetch(&sql).await?.into_iter().map(described).collect())
}

/// The statement that marks a migration as applied.
pub(super) fn record(table: &str, migration: &Migration) -> String {
    let Migration { version, name, oldest_binary, .. } = migration;
    let checksum = schema::checksum(migration);
    format!("INSERT INTO {table} SELECT {version}, '{name}', '{checksum}', '{oldest_binary}'")
}

fn needed_columns() -> impl Iterator<Item = ColumnType> {
    let column = |table: &str, column: &str, sql_type: &str| ColumnType {
        table: table.to_owned(),
        column: column.to_owned(),
        sql_type: sql_type.to_owned(),
    };
    let declared = LakeTable::ALL.iter().flat_map(move |table| {
        let columns = table.columns().iter();
        columns.map(move |it| column(table.name(), it.name, &row_binary::sql_type(it)))
    });
    let prefixes = LakeTable::CHILDREN.map(|table| column(table.name(), "digest_prefix", "UInt64"));
    let index = [
        ("transaction_hashes", "ledger", "UInt32"),
        ("transaction_hashes", "hash_prefix", "UInt64"),
        ("index_hashes", "ledger", "UInt32"),
        ("index_hashes", "hash_prefix", "UInt64"),
        ("index_mentions", "ledger", "UInt32"),
        ("index_mentions", "address_prefix", "UInt64"),
        ("index_mentions", "role", "UInt8"),
    ];
    let index = index.map(|(table, name, sql_type)| column(table, name, sql_type));
    declared.chain(prefixes).chain(index)
}
