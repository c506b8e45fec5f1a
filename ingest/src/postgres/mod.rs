//! The served tier's statements, for Postgres.

mod audit;
mod copy;
mod leases;
mod log;
mod partitions;
mod rollups;
mod starting_state;
mod state;
mod tx;
mod views;

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use ledgerproof_core::{LedgerRange, LedgerSeq};
use ledgerproof_services::{Postgres, StoreError};
use sqlx::PgPool;
use tokio::sync::Mutex;

use self::{leases::Leases, tx::Tx};
use crate::served::{Lease, ServedStore, ServedTx};

/// The served tier, in a Postgres database.
#[derive(Clone)]
pub struct PostgresServed(Arc<Inner>);

struct Inner {
    client: Postgres,
    /// The partitions that are known to exist, by first ledger.
    partitions: Mutex<BTreeSet<u32>>,
    leases: Arc<Leases>,
    backlog: rollups::Backlog,
}

impl PostgresServed {
    pub fn new(client: Postgres) -> Self {
        Self(Arc::new(Inner {
            client,
            partitions: Mutex::default(),
            leases: Arc::default(),
            backlog: rollups::Backlog::default(),
        }))
    }

    async fn pool(&self) -> Result<&PgPool, StoreError> {
        self.0.client.pool().await
    }

    fn map_error(&self, error: sqlx::Error) -> StoreError {
        self.0.client.map_error(error)
    }

    async fn transaction(&self, begin: &'static str) -> Result<Box<dyn ServedTx>, StoreError> {
        let tx = self.pool().await?.begin_with(begin).await;
        Ok(Box::new(Tx::new(self.clone(), tx.map_err(|error| self.map_error(error))?)))
    }
}

#[async_trait]
impl ServedStore for PostgresServed {
    async fn begin(&self) -> Result<Box<dyn ServedTx>, StoreError> {
        self.transaction(Postgres::BEGIN_WRITING).await
    }

    async fn snapshot(&self) -> Result<Box<dyn ServedTx>, StoreError> {
        self.transaction("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await
    }

    async fn prepare(&self, range: LedgerRange) -> Result<(), StoreError> {
        self.add_partitions(range).await
    }

    async fn lease(&self, name: &str) -> Result<Option<Lease>, StoreError> {
        self.pool().await?;
        let taken =
            self.0.leases.take(&self.0.client, Postgres::lock_key(&format!("lease {name}"))).await;
        taken.map_err(|error| self.map_error(error))
    }

    async fn refresh_rollups(&self) -> Result<(), StoreError> {
        self.refresh().await
    }

    async fn delete_pruned(&self, floor: LedgerSeq) -> Result<(), StoreError> {
        self.delete_below_floor(floor).await
    }

    fn audit(&self) -> Option<&dyn crate::served::ServedAudit> {
        Some(self)
    }

    fn starting_state(&self) -> Option<&dyn crate::state::StateStore> {
        Some(self)
    }
}

fn bounds(range: LedgerRange) -> (i64, i64) {
    (range.first().0.into(), range.last().0.into())
}
