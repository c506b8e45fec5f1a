//! When what is marked is recomputed.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use ledgerproof_services::StoreError;
use sqlx::PgPool;
use tokio::sync::Semaphore;

use super::{BATCH_MARKS, begin_turn, candles, prices};
use crate::{PostgresServed, postgres::log};

/// Counts this process's marks, so that a long backfill is rolled up as it goes.
pub(in crate::postgres) struct Backlog {
    marks: AtomicU64,
    refresher: Arc<Semaphore>,
}

impl Default for Backlog {
    fn default() -> Self {
        Self { marks: AtomicU64::new(0), refresher: Arc::new(Semaphore::new(1)) }
    }
}

impl PostgresServed {
    /// Returns once everything that was marked before the call is up to date, and the log's summary
    /// with it.
    pub(in crate::postgres) async fn refresh(&self) -> Result<(), StoreError> {
        self.0.backlog.marks.store(0, Ordering::Relaxed);
        let pool = self.pool().await?;
        refresh(pool).await.map_err(|error| self.map_error(error))?;
        log::summarise(pool).await.map_err(|error| self.map_error(error))
    }

    /// Starts a refresh beside the writers once they have committed a batch of marks. If it fails
    /// or is dropped its marks stay, and the refresh that ends the command has them.
    pub(in crate::postgres) fn note_marks(&self, marks: u64) {
        let Backlog { marks: waiting, refresher } = &self.0.backlog;
        if waiting.fetch_add(marks, Ordering::Relaxed) + marks >= BATCH_MARKS.into()
            && let Ok(turn) = Arc::clone(refresher).try_acquire_owned()
        {
            let store = self.clone();
            tokio::spawn(async move {
                if let Err(error) = store.refresh().await {
                    tracing::debug!("the rollups are left for later: {error}");
                }
                drop(turn);
            });
        }
    }
}

pub(super) async fn refresh(pool: &PgPool) -> sqlx::Result<()> {
    // Later marks are left to their writers, or this would never end beside a backfill.
    let newest =
        "SELECT (SELECT max(mark) FROM dirty_candles), (SELECT max(mark) FROM dirty_prices)";
    let (mut candles, mut prices): (Option<i64>, Option<i64>) =
        sqlx::query_as(newest).fetch_one(pool).await?;
    while candles.or(prices).is_some() {
        let mut tx = begin_turn(pool).await?;
        if let Some(newest) = prices
            && prices::refresh(&mut tx, newest).await? < BATCH_MARKS.into()
        {
            prices = None;
        }
        if let Some(newest) = candles
            && candles::refresh(&mut tx, newest).await? < BATCH_MARKS.into()
        {
            candles = None;
        }
        tx.commit().await?;
    }
    Ok(())
}
