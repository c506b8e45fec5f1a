//! Opening the database: migrations, then a check of every column.

use ::clickhouse::Client;
use ledgerproof_core::lake::LakeTable;
use ledgerproof_migrations::{LAKE, Migration};

use super::{
    ClickHouse, Session,
    cluster::{self, Cluster},
    quote, row_binary,
};
use crate::{
    Store, StoreError,
    schema::{self, Applied, ColumnType},
};

pub(super) const MIGRATIONS_TABLE: &str = "CREATE TABLE IF NOT EXISTS schema_migrations \
    (version UInt32, name String, checksum String, oldest_binary String) \
    ENGINE = ReplacingMergeTree ORDER BY version \
    SETTINGS fsync_after_insert = 1, fsync_part_directory = 1";

impl ClickHouse {
    pub(super) async fn open(&self) -> Result<Session, StoreError> {
        let database = self.url.database();
        let client = self.connect().await?.client.with_database(&database);
        let cluster = self.cluster(&database).await?;
        let client = cluster.iter().fold(client, |client, cluster| cluster.configure(client));

        let mut columns = self.columns(&database).await?;
        if !columns.iter().any(|column| column.table == "schema_migrations") {
            let create = format!("CREATE DATABASE IF NOT EXISTS {}", quote(&database, '`'));
            self.finish(self.server.query_raw(&create).execute()).await?;
            self.finish(client.query_raw(MIGRATIONS_TABLE).execute()).await?;
        }
        if self.apply_migrations(&client, cluster.as_ref()).await? {
            columns = self.columns(&database).await?;
        }
        schema::check_columns(Store::Lake, needed_columns(), &columns)?;
        Ok(Session { client, cluster })
    }

    /// Returns whether there was any to apply.
    async fn apply_migrations(
        &self,
        client: &Client,
        cluster: Option<&Cluster>,
    ) -> Result<bool, StoreError> {
        let applied = "SELECT version, checksum, oldest_binary FROM schema_migrations";
        let applied = self.finish(client.query_raw(applied).fetch_all()).await?;
        let applied: Vec<_> = applied
            .into_iter()
            .map(|(version, checksum, oldest_binary)| Applied { version, checksum, oldest_binary })
            .collect();
        let pending = schema::pending(Store::Lake, LAKE, &applied)?;
        if let Some(cluster) = cluster.filter(|_| !pending.is_empty()) {
            return Err(cluster::needs_migration(cluster));
        }
        for migration in &pending {
            let record = record("schema_migrations", migration);
            for statement in migration.statements().into_iter().chain([record]) {
                self.finish(client.query_raw(&statement).execute()).await?;
            }
        }
        Ok(!pending.is_empty())
    }

    async fn columns(&self, database: &str) -> Result<Vec<ColumnType>, StoreError> {
        let database = quote(database, '\'');
        let sql =
            format!("SELECT table, name, type FROM system.columns WHERE database = {database}");
        let columns = self.finish(self.server.query_raw(&sql).fetch_all()).await?;
        let described = |(table, column, sql_type)| ColumnType { table, column, sql_type };
        Ok(columns.into_iter().map(described).collect())
    }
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
    let index = [("ledger", "UInt32"), ("hash_prefix", "UInt64")]
        .map(|(name, sql_type)| column("transaction_hashes", name, sql_type));
    declared.chain(prefixes).chain(index)
}
