//! The lake on ClickHouse, over HTTP.

mod cluster;
mod code;
mod connection;
mod insert;
mod row_binary;
mod schema;
mod statement;
mod store;

use std::{sync::Arc, time::Duration};

use ::clickhouse::{Client, Compression, RowOwned, RowRead, error::Error as ClientError};
use bytes::Bytes;
use ledgerproof_services::{StoreUrl, unsupported_option};
use tokio::sync::OnceCell;

pub use self::{cluster::cluster_schema, connection::Connection};
use crate::{Store, StoreError, Workers};

/// A server that does not answer the first, trivial statement in this time counts as down.
const FIRST_CONTACT: Duration = Duration::from_secs(10);

/// Every statement covers a bounded window, so one that takes this long has stalled.
const STATEMENT_TIMEOUT: Duration = Duration::from_mins(5);

const SETTINGS: &[(&str, &str)] = &[
    // An acknowledged insert is stored, even if it repeats one whose rows were deleted since.
    ("async_insert", "0"),
    ("insert_deduplicate", "0"),
    // A deletion is done when it returns.
    ("mutations_sync", "2"),
    ("lightweight_deletes_sync", "2"),
    // A ledger is never in two partitions.
    ("do_not_merge_across_partitions_select_final", "1"),
];

/// A ClickHouse database. It connects, and brings the schema up to date, when first used.
#[derive(Clone)]
pub struct ClickHouse {
    url: StoreUrl,
    /// Without a database, which may not exist yet.
    server: Client,
    compression: Compression,
    session: Arc<OnceCell<Session>>,
    workers: Workers,
}

/// A database that is known to be fit for use.
struct Session {
    client: Client,
    cluster: Option<cluster::Cluster>,
}

impl ClickHouse {
    /// Takes `http[s]://user:password@host:port/database`.
    pub fn new(url: &str, workers: Workers) -> Result<Self, StoreError> {
        let url = StoreUrl::parse(Store::Lake, url, &["http", "https"])?;
        if let Some(name) = url.other_option() {
            return Err(StoreError::Unusable {
                store: Store::Lake,
                why: unsupported_option(&name),
            });
        }
        // On loopback, compressing costs both ends more than sending the bytes does.
        let compression = if url.is_loopback() { Compression::None } else { Compression::Lz4 };
        let mut server = Client::default()
            .with_url(url.origin())
            .with_compression(compression)
            .with_validation(false);
        if let Some(user) = url.user() {
            server = server.with_user(user);
        }
        if let Some(password) = url.password() {
            server = server.with_password(password);
        }
        Ok(Self { url, server, compression, session: Arc::default(), workers })
    }

    /// Creates the database if need be, applies what migrations are left, and checks the columns.
    pub async fn migrate(&self) -> Result<(), StoreError> {
        self.session().await.map(drop)
    }

    async fn session(&self) -> Result<&Session, StoreError> {
        self.session.get_or_try_init(|| self.open()).await
    }

    async fn execute(&self, sql: &str) -> Result<(), StoreError> {
        self.finish(self.session().await?.client.query_raw(sql).execute()).await
    }

    async fn fetch<T: RowOwned + RowRead>(&self, sql: &str) -> Result<Vec<T>, StoreError> {
        self.finish(self.session().await?.client.query_raw(sql).fetch_all()).await
    }

    async fn fetch_row_binary(&self, sql: &str) -> Result<Bytes, StoreError> {
        let query = self.session().await?.client.query_raw(sql);
        self.finish(async { query.fetch_bytes("RowBinary")?.collect().await }).await
    }

    /// A failed mutation stays queued and blocks later ones, so it is killed.
    async fn clear_failed_mutations(&self) {
        let kill = "KILL MUTATION WHERE database = currentDatabase() AND latest_fail_reason != ''";
        if let Err(error) = self.execute(kill).await {
            tracing::debug!("could not clear failed mutations: {error}");
        }
    }

    async fn finish<T>(
        &self,
        request: impl Future<Output = Result<T, ClientError>>,
    ) -> Result<T, StoreError> {
        self.finish_within(STATEMENT_TIMEOUT, request).await
    }

    async fn finish_within<T>(
        &self,
        limit: Duration,
        request: impl Future<Output = Result<T, ClientError>>,
    ) -> Result<T, StoreError> {
        let finished = tokio::time::timeout(limit, request).await;
        finished.unwrap_or(Err(ClientError::TimedOut)).map_err(|error| self.map_error(error))
    }

    fn map_error(&self, error: ClientError) -> StoreError {
        match error {
            ClientError::Network(_) | ClientError::TimedOut => {
                StoreError::unreachable(Store::Lake, &self.url.address(), error)
            }
            ClientError::BadResponse(message) => StoreError::refused(Store::Lake, message),
            other => StoreError::refused(Store::Lake, other),
        }
    }
}

/// Quotes text as a string literal or, with a backtick, as a name.
fn quote(text: &str, mark: char) -> String {
    format!("{mark}{}{mark}", text.replace('\\', "\\\\").replace(mark, &format!("\\{mark}")))
}
