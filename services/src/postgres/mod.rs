//! The client for the served tier's database, which the exchanges feed shares.

mod error;
mod pooler;
mod programs;
mod records;
mod schema;
mod statement;
mod url;

use std::sync::Arc;

use ledgerproof_core::Hash;
use sqlx::{
    ConnectOptions, Connection, PgConnection, PgPool,
    postgres::{PgConnectOptions, PgPoolOptions},
};
use tokio::sync::OnceCell;

pub use self::{
    records::{read_record, select_list},
    url::{TLS_ADVICE, connect_options},
};
use crate::{Store, StoreError, StoreUrl, first_contact::ANSWER_TIMEOUT};

const MAX_CONNECTIONS: u32 = 16;

/// A Postgres database. It connects, and brings the schema up to date, when first used.
#[derive(Clone)]
pub struct Postgres(Arc<Inner>);

struct Inner {
    url: StoreUrl,
    options: PgConnectOptions,
    pool: OnceCell<PgPool>,
}

impl Postgres {
    /// Begins a transaction that takes locks. Under a stricter isolation level, what is read after
    /// a lock would be from before it. The timeout frees a frozen or cut-off writer's locks.
    pub const BEGIN_WRITING: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; \
        SET LOCAL idle_in_transaction_session_timeout = '60s'";

    /// Takes `postgres://user:password@host:port/database`, with libpq's options for TLS.
    pub fn new(url: &str) -> Result<Self, StoreError> {
        let url = StoreUrl::parse(Store::Served, url, &["postgres", "postgresql"])?;
        let mut options = connect_options(url.url().as_str())
            .map_err(|why| StoreError::Unusable { store: Store::Served, why })?;
        if options.get_database().is_none() {
            options = options.database(&url.database());
        }
        if options.get_application_name().is_none() {
            options = options.application_name("ledgerproof");
        }
        let options = options.disable_statement_logging();
        Ok(Self(Arc::new(Inner { url, options, pool: OnceCell::new() })))
    }

    /// Creates the database if need be, applies what migrations are left, and checks the columns.
    pub async fn migrate(&self) -> Result<(), StoreError> {
        self.pool().await.map(drop)
    }

    /// Connections to the migrated database.
    pub async fn pool(&self) -> Result<&PgPool, StoreError> {
        let open = || async {
            let map_error = |error| self.map_error(error);
            let mut connection = self.connect_unmigrated().await?;
            let pool = PgPoolOptions::new().max_connections(MAX_CONNECTIONS);
            let pool =
                pool.acquire_timeout(ANSWER_TIMEOUT).connect_lazy_with(self.0.options.clone());
            let mut pooled = pool.acquire().await.map_err(map_error)?;
            if !pooler::keeps_sessions(&mut connection, &mut pooled).await.map_err(map_error)? {
                return Err(StoreError::Unusable {
                    store: Store::Served,
                    why: pooler::ADVICE.into(),
                });
            }
            self.bring_up_to_date(&mut connection).await?;
            connection.close().await.map_err(map_error)?;
            Ok(pool)
        };
        self.0.pool.get_or_try_init(|| Box::pin(open())).await
    }

    /// A connection outside the pool, for session state that must not reach other statements.
    pub async fn connect_as(&self, application_name: &str) -> sqlx::Result<PgConnection> {
        connect(&self.0.options.clone().application_name(application_name)).await
    }

    /// Tells a server that is down or busy from one that refuses.
    pub fn map_error(&self, error: sqlx::Error) -> StoreError {
        error::classify(&self.0.url, error)
    }

    /// The key of the advisory lock with this name.
    pub fn lock_key(name: &str) -> i64 {
        Hash::of(["ledgerproof ", name]).prefix().cast_signed()
    }
}

/// Not through the pool, which would keep trying and then hide the cause.
async fn connect(options: &PgConnectOptions) -> sqlx::Result<PgConnection> {
    let connected = tokio::time::timeout(ANSWER_TIMEOUT, options.connect()).await;
    connected.map_err(|elapsed| sqlx::Error::Io(elapsed.into()))?
}
