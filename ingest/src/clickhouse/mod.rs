//! The lake's statements, for ClickHouse.

mod backup;
mod cluster;
mod code;
mod index;
mod insert;
mod known_runs;
mod native;
mod row_binary;
mod runs;
mod schema;
mod statement;
mod store;

use std::sync::Arc;

use ::clickhouse::{RowOwned, RowRead};
use bytes::Bytes;
use ledgerproof_services::{ClickHouse, Connection, StoreError};
use tokio::sync::OnceCell;

pub use self::cluster::cluster_schema;
use crate::Workers;

/// The lake's database. It connects, and brings the schema up to date, when first used.
#[derive(Clone)]
pub struct ClickHouseLake {
    server: ClickHouse,
    session: Arc<OnceCell<Session>>,
    workers: Workers,
}

/// A connection to a database whose schema has been checked.
struct Session {
    connection: Connection,
    cluster: Option<cluster::Cluster>,
}

impl ClickHouseLake {
    /// Takes `http[s]://user:password@host:port/database`.
    pub fn new(url: &str, workers: Workers) -> Result<Self, StoreError> {
        Ok(Self { server: ClickHouse::new(url)?, session: Arc::default(), workers })
    }

    /// Creates the database if need be, applies what migrations are left, and checks the columns.
    pub async fn migrate(&self) -> Result<(), StoreError> {
        self.session().await.map(drop)
    }

    async fn session(&self) -> Result<&Session, StoreError> {
        self.session.get_or_try_init(|| Box::pin(schema::open(&self.server))).await
    }

    /// A connection to the migrated database.
    pub async fn connection(&self) -> Result<&Connection, StoreError> {
        Ok(&self.session().await?.connection)
    }

    async fn execute(&self, sql: &str) -> Result<(), StoreError> {
        self.connection().await?.execute(sql).await
    }

    async fn fetch<T: RowOwned + RowRead>(&self, sql: &str) -> Result<Vec<T>, StoreError> {
        self.connection().await?.fetch(sql).await
    }

    async fn fetch_row_binary(&self, sql: &str) -> Result<Bytes, StoreError> {
        let connection = self.connection().await?;
        let query = connection.client().query_raw(sql);
        connection.finish(async { query.fetch_bytes("RowBinary")?.collect().await }).await
    }

    /// A failed mutation stays queued and blocks later ones, so it is killed.
    async fn clear_failed_mutations(&self) {
        let Ok(Session { connection, cluster }) = self.session().await else { return };
        let kill = format!(
            "KILL MUTATION {} WHERE database = {} AND latest_fail_reason != ''",
            cluster.as_ref().map(cluster::Cluster::on_cluster).unwrap_or_default(),
            Connection::literal(&self.server.database()),
        );
        if let Err(error) = connection.execute(&kill).await {
            tracing::debug!("could not clear failed mutations: {error}");
        }
    }
}
