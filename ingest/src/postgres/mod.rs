//! The served tier on Postgres.

mod audit;
mod copy;
mod leases;
mod partitions;
mod records;
mod rollups;
mod schema;
mod state;
mod statement;
mod tx;
mod url;
mod views;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use async_trait::async_trait;
use ledgerproof_core::{Hash, LedgerRange};
use ledgerproof_services::StoreUrl;
use sqlx::{
    ConnectOptions, PgConnection, PgPool,
    postgres::{PgConnectOptions, PgPoolOptions},
};
use tokio::sync::{Mutex, OnceCell};

use self::{leases::Leases, tx::Tx};
pub use self::{
    records::{read_record, select_list},
    url::{TLS_ADVICE, connect_options},
};
use crate::{
    Store, StoreError,
    served::{Lease, ServedStore, ServedTx},
};

/// A server that gives no connection in this time counts as down.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_CONNECTIONS: u32 = 16;

/// A Postgres database. It connects, and brings the schema up to date, when first used.
#[derive(Clone)]
pub struct Postgres(Arc<Inner>);

struct Inner {
    url: StoreUrl,
    options: PgConnectOptions,
    pool: OnceCell<PgPool>,
    /// The partitions that are known to exist, by first ledger.
    partitions: Mutex<BTreeSet<u32>>,
    leases: Arc<Leases>,
    backlog: rollups::Backlog,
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
        let (pool, partitions, leases, backlog) = Default::default();
        Ok(Self(Arc::new(Inner { url, options, pool, partitions, leases, backlog })))
    }

    /// Creates the database if need be, applies what migrations are left, and checks the columns.
    pub async fn migrate(&self) -> Result<(), StoreError> {
        self.pool().await.map(drop)
    }

    /// Connections to the migrated database, for reading it.
    pub async fn pool(&self) -> Result<&PgPool, StoreError> {
        let open = || async {
            self.bring_up_to_date().await?;
            let pool = PgPoolOptions::new().max_connections(MAX_CONNECTIONS);
            Ok(pool.acquire_timeout(CONNECT_TIMEOUT).connect_lazy_with(self.0.options.clone()))
        };
        self.0.pool.get_or_try_init(open).await
    }

    /// Tells a server that is down from one that refuses.
    pub fn map_error(&self, error: sqlx::Error) -> StoreError {
        let is_down = match &error {
            sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut | sqlx::Error::PoolClosed => true,
            // Connection exceptions, and a server that is stopping or starting.
            _ => code(&error).is_some_and(|code| code.starts_with("08") || code.starts_with("57P")),
        };
        match error {
            _ if is_down => StoreError::unreachable(Store::Served, &self.0.url.address(), error),
            sqlx::Error::Tls(why) => {
                StoreError::refused(Store::Served, format!("{why}. {TLS_ADVICE}"))
            }
            sqlx::Error::Database(error) => StoreError::refused(Store::Served, error.message()),
            other => StoreError::refused(Store::Served, other),
        }
    }

    /// Outside the pool, which would keep trying and then hide the cause.
    async fn connect(options: &PgConnectOptions) -> sqlx::Result<PgConnection> {
        let connected = tokio::time::timeout(CONNECT_TIMEOUT, options.connect()).await;
        connected.map_err(|elapsed| sqlx::Error::Io(elapsed.into()))?
    }

    async fn transaction(&self, begin: &'static str) -> Result<Box<dyn ServedTx>, StoreError> {
        let tx = self.pool().await?.begin_with(begin).await;
        Ok(Box::new(Tx::new(self.clone(), tx.map_err(|error| self.map_error(error))?)))
    }
}

#[async_trait]
impl ServedStore for Postgres {
    async fn begin(&self) -> Result<Box<dyn ServedTx>, StoreError> {
        self.transaction(Self::BEGIN_WRITING).await
    }

    async fn snapshot(&self) -> Result<Box<dyn ServedTx>, StoreError> {
        self.transaction("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await
    }

    async fn prepare(&self, range: LedgerRange) -> Result<(), StoreError> {
        self.add_partitions(range).await
    }

    async fn lease(&self, name: &str) -> Result<Option<Lease>, StoreError> {
        self.pool().await?;
        let taken = self.0.leases.take(&self.0.options, lock_key(&format!("lease {name}"))).await;
        taken.map_err(|error| self.map_error(error))
    }

    async fn refresh_rollups(&self) -> Result<(), StoreError> {
        self.refresh().await
    }

    async fn delete_pruned(&self) -> Result<(), StoreError> {
        self.delete_below_floor().await
    }

    fn audit(&self) -> Option<&dyn crate::served::ServedAudit> {
        Some(self)
    }
}

fn code(error: &sqlx::Error) -> Option<String> {
    Some(error.as_database_error()?.code()?.into_owned())
}

/// The key of an advisory lock.
fn lock_key(name: &str) -> i64 {
    Hash::of(["ledgerproof ", name]).prefix().cast_signed()
}

fn bounds(range: LedgerRange) -> (i64, i64) {
    (range.first().0.into(), range.last().0.into())
}
