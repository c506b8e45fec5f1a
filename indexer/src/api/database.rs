//! The API's own connections to the served tier.

use std::time::Duration;

use ledgerproof_core::{LedgerRange, LedgerSeq};
use ledgerproof_services::Postgres;
use ledgerproof_services::StoreError;
use sqlx::{
    AssertSqlSafe, Executor, FromRow, PgPool,
    postgres::{PgArguments, PgPoolOptions, PgRow},
    query::{Query, QueryAs},
};

use super::problem::{Problem, Result};

const MAX_CONNECTIONS: u32 = 16;
const QUERY_CANCELED: &str = "57014";

/// A list's statement has one plan that needs no full sort: a walk along its filter's index. These
/// make Postgres take that plan whatever its statistics say, and plan it only once.
const SESSION: &str = "SET default_transaction_read_only = on; SET enable_sort = off; \
    SET plan_cache_mode = force_generic_plan; SET jit = off; \
    SET max_parallel_workers_per_gather = 0";

pub(super) struct Database {
    pub(super) pool: PgPool,
    postgres: Postgres,
}

impl Database {
    pub(super) async fn beside(
        postgres: &Postgres,
        timeout: Duration,
    ) -> std::result::Result<Self, StoreError> {
        let options = postgres.pool().await?.connect_options();
        let session = format!("{SESSION}; SET statement_timeout = {}", timeout.as_millis());
        let pool = PgPoolOptions::new()
            .max_connections(MAX_CONNECTIONS)
            .acquire_timeout(timeout / 2)
            // A connection that has just been used needs no round trip to show that it works.
            .test_before_acquire(false)
            .before_acquire(|connection, used| {
                Box::pin(async move {
                    if used.idle_for > Duration::from_millis(100) {
                        sqlx::Connection::ping(connection).await?;
                    }
                    Ok(true)
                })
            })
            .after_connect(move |connection, _| {
                let session = AssertSqlSafe(session.clone());
                Box::pin(async move { connection.execute(session).await.map(drop) })
            })
            .connect_lazy_with((*options).clone());
        Ok(Self { pool, postgres: postgres.clone() })
    }

    pub(super) async fn rows(
        &self,
        query: Query<'_, sqlx::Postgres, PgArguments>,
    ) -> Result<Vec<PgRow>> {
        query.fetch_all(&self.pool).await.map_err(|error| self.map_error(error))
    }

    pub(super) async fn all<T: for<'r> FromRow<'r, PgRow> + Send + Unpin>(
        &self,
        query: QueryAs<'_, sqlx::Postgres, T, PgArguments>,
    ) -> Result<Vec<T>> {
        query.fetch_all(&self.pool).await.map_err(|error| self.map_error(error))
    }

    /// For a statement that always gives one row.
    pub(super) async fn one<T: for<'r> FromRow<'r, PgRow> + Send + Unpin>(
        &self,
        query: QueryAs<'_, sqlx::Postgres, T, PgArguments>,
    ) -> Result<T> {
        query.fetch_one(&self.pool).await.map_err(|error| self.map_error(error))
    }

    pub(super) fn map_error(&self, error: sqlx::Error) -> Problem {
        let code = error.as_database_error().and_then(sqlx::error::DatabaseError::code);
        if code.as_deref() == Some(QUERY_CANCELED) {
            return Problem::timed_out();
        }
        self.postgres.map_error(error).into()
    }
}

/// The nearest ledger number to a stored one.
pub(super) fn ledger(stored: i64) -> LedgerSeq {
    LedgerSeq(u32::try_from(stored.max(0)).unwrap_or(u32::MAX))
}

/// A range's ends, to bind.
pub(super) fn ends(range: LedgerRange) -> [i64; 2] {
    [range.first().0.into(), range.last().0.into()]
}
