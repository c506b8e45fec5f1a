//! The lake on a ClickHouse cluster.
//!
//! Each table `t` becomes a replicated `t_local` on every node, under a distributed `t`. Rows are
//! sharded by ledger, so one shard has all of a ledger's rows and `FINAL` means what it does on one
//! server.

use ledgerproof_migrations::LAKE;
use ledgerproof_services::{Connection, Store, StoreError};

use super::schema::{MIGRATIONS_TABLE, record};

/// Runs of this many ledgers share a shard, so that a window is mostly one shard's insert.
const SHARD_RUN: u32 = 1_000;

/// With `insert_quorum` set to every replica, an acknowledged insert is wherever it may be read.
/// So no replica shows a `ledgers` row before the rest of that ledger.
const SETTINGS: &[(&str, &str)] = &[
    ("distributed_foreground_insert", "1"),
    ("insert_quorum_parallel", "1"),
    // A read fails rather than leave out a shard or use a replica that is behind.
    ("skip_unavailable_shards", "0"),
    ("fallback_to_stale_replicas_for_distributed_queries", "0"),
];

/// The cluster that a lake's tables are distributed over.
pub(super) struct Cluster {
    name: String,
    replicas: u32,
}

impl Cluster {
    /// The cluster of a database that [`cluster_schema`] made.
    pub(super) async fn of(
        server: &Connection,
        database: &str,
    ) -> Result<Option<Self>, StoreError> {
        let sql = format!(
            "SELECT extract(engine_full, '^Distributed\\\\(\\'([^\\']*)') FROM system.tables \
             WHERE database = {} AND name = 'schema_migrations' AND engine = 'Distributed'",
            Connection::literal(database),
        );
        let Some(name) = server.fetch::<String>(&sql).await?.pop() else { return Ok(None) };
        // A statement of its own, since it takes a grant that a single server does not need.
        let sql = format!(
            "SELECT max(replica_num) FROM system.clusters WHERE cluster = {}",
            Connection::literal(&name)
        );
        let replicas = server.fetch(&sql).await?.pop().unwrap_or_default();
        Ok(Some(Self { name, replicas }))
    }

    pub(super) fn configure(&self, connection: Connection) -> Connection {
        let connection = connection.with_setting("insert_quorum", &self.replicas.to_string());
        SETTINGS.iter().fold(connection, |it, (name, value)| it.with_setting(name, value))
    }

    pub(super) fn on_cluster(&self) -> String {
        format!("ON CLUSTER {}", Connection::literal(&self.name))
    }
}

/// Refuses to start a lake of plain tables on a node that has a cluster's. The other nodes would
/// not see it.
pub(super) async fn refuse_cluster_node(
    server: &Connection,
    database: &str,
) -> Result<(), StoreError> {
    let sql = "SELECT database FROM system.tables WHERE name = 'schema_migrations_local' LIMIT 1";
    let Some(sharded) = server.fetch::<String>(sql).await?.pop() else { return Ok(()) };
    let why = format!(
        "this is a node of a cluster with a lake in the database {sharded}, and {database} lacks \
         the cluster's schema: correct the URL, or run what `migrate --print --cluster NAME` prints"
    );
    Err(StoreError::Unusable { store: Store::Lake, why })
}

pub(super) fn outdated_schema(cluster: &Cluster) -> StoreError {
    let why = format!(
        "its schema is behind: run what `migrate --print --cluster {}` prints",
        cluster.name
    );
    StoreError::Unusable { store: Store::Lake, why }
}

/// The statements that create the lake on a cluster, or bring it up to date. Each is safe to run
/// twice. The nodes need the macros `{shard}` and `{replica}`.
pub fn cluster_schema(cluster: &str, database: &str) -> Result<Vec<String>, StoreError> {
    let schema = ClusterSchema { cluster: Connection::literal(cluster), database };
    let mut statements = vec![format!(
        "CREATE DATABASE IF NOT EXISTS {} ON CLUSTER {}",
        Connection::name(database),
        schema.cluster
    )];
    statements.extend(schema.translate(MIGRATIONS_TABLE)?);
    for migration in LAKE {
        for statement in migration.statements() {
            statements.extend(schema.translate(&statement)?);
        }
        statements.push(record(&schema.name("schema_migrations"), migration));
    }
    Ok(statements)
}

struct ClusterSchema<'a> {
    /// Quoted.
    cluster: String,
    database: &'a str,
}

impl ClusterSchema<'_> {
    fn name(&self, table: &str) -> String {
        format!("{}.{table}", Connection::name(self.database))
    }

    /// The statements that do on a cluster what this one does on a single server.
    fn translate(&self, statement: &str) -> Result<Vec<String>, StoreError> {
        let named = |start: &str| statement.strip_prefix(start)?.split_once(' ');
        let table =
            named("CREATE TABLE IF NOT EXISTS ").and_then(|(name, rest)| self.table(name, rest));
        let view = || {
            let (name, select) = named("CREATE VIEW IF NOT EXISTS ")?;
            let name = self.name(name);
            let select = select.replace("FROM ", &format!("FROM {}", self.name("")));
            Some(vec![format!(
                "CREATE VIEW IF NOT EXISTS {name} ON CLUSTER {} {select}",
                self.cluster
            )])
        };
        let alter = || {
            let (name, action) = named("ALTER TABLE ")?;
            let local = self.name(&format!("{name}_local"));
            Some(vec![format!("ALTER TABLE {local} ON CLUSTER {} {action}", self.cluster)])
        };
        table.or_else(view).or_else(alter).ok_or_else(|| StoreError::Unusable {
            store: Store::Lake,
            why: format!("this statement has no form for a cluster: {statement}"),
        })
    }

    fn table(&self, table: &str, definition: &str) -> Option<Vec<String>> {
        let (columns, engine) = definition.split_once("ENGINE = ")?;
        let (engine, rest) = engine.split_once(char::is_whitespace)?;
        let (engine, version) = engine.split_once('(').unwrap_or((engine, ")"));
        let separator = if version == ")" { "" } else { ", " };
        let keeper =
            Connection::literal(&format!("/clickhouse/tables/{{shard}}/{}/{table}", self.database));
        let shard_key = match table {
            "facts" => "cityHash64(name)".to_owned(),
            "requested_ranges" | "index_ranges" => "first_ledger".to_owned(),
            "schema_migrations" => "version".to_owned(),
            _ => format!("intDiv(ledger, {SHARD_RUN})"),
        };
        let cluster = &self.cluster;
        let database = Connection::literal(self.database);
        let distributed = self.name(table);
        let local = self.name(&format!("{table}_local"));
        Some(vec![
            format!(
                "CREATE TABLE IF NOT EXISTS {local} ON CLUSTER {cluster} {columns}\
                 ENGINE = Replicated{engine}({keeper}, '{{replica}}'{separator}{version}\n{rest}"
            ),
            format!(
                "CREATE TABLE IF NOT EXISTS {distributed} ON CLUSTER {cluster} AS {local}\n\
                 ENGINE = Distributed({cluster}, {database}, '{table}_local', {shard_key})"
            ),
        ])
    }
}
