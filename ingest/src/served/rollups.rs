//! What the digest, the verifier and repairs ask of a store that keeps rollups.

use async_trait::async_trait;
use ledgerproof_core::{LedgerRange, RangeSet, Timestamp, rollup::Period, table::Record};
use ledgerproof_services::StoreError;

use super::Served;

type Result<T> = std::result::Result<T, StoreError>;

/// A UTC hour, and all the stored ledgers that closed in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hour {
    pub starts_at: Timestamp,
    pub ledgers: LedgerRange,
}

impl Hour {
    /// The starts of its minutes.
    pub fn minutes(self) -> Vec<Timestamp> {
        let minutes =
            std::iter::successors(Some(self.starts_at), |it| Some(Period::Minute.end(*it)));
        minutes.take(60).collect()
    }
}

/// The rollups as one transaction sees them. A dirty row is one that a write has marked and no
/// refresh has reached yet, so it may hold anything, or be absent.
#[async_trait]
pub trait Rollups: Send {
    /// The hours in which these ledgers closed, ascending.
    async fn hours(&mut self, ledgers: &RangeSet) -> Result<Vec<Hour>>;

    /// The ledgers that may have closed in each UTC day in which one of these did. That takes in any
    /// neighbour whose row in `ledgers` is lost, since its time is then unknown.
    async fn days(&mut self, ledgers: &RangeSet) -> Result<Vec<LedgerRange>>;

    /// In the order of `(starts_at, source, base, quote)`.
    async fn candles(&mut self, period: Period, starts: &[Timestamp]) -> Result<Vec<Record>>;

    /// The keys of the dirty ones among [`Self::candles`].
    async fn dirty_candles(&mut self, period: Period, starts: &[Timestamp]) -> Result<Vec<Record>>;

    /// Some of the candles that are of no period in which a covered ledger closed, and not dirty.
    async fn stray_candles(&mut self) -> Result<Vec<Record>>;

    /// In the order of their feeds.
    async fn latest_prices(&mut self) -> Result<Vec<Record>>;

    /// The keys of the dirty ones among [`Self::latest_prices`].
    async fn dirty_prices(&mut self) -> Result<Vec<Record>>;

    /// Marks whatever is stored for an hour and its day, and whatever ought to be.
    async fn mark_dirty(&mut self, hour: Hour) -> Result<()>;

    /// Deletes the stray candles and marks the stored prices, except those of `spared` ledgers.
    async fn delete_stray_candles(&mut self, spared: &RangeSet) -> Result<()>;
}

impl Served {
    /// Computes again the rollups that these ledgers bear on, whatever they hold now. Those of
    /// `unchecked` ledgers may be truer than the rows that they would be computed from.
    pub async fn mend_rollups(&self, ledgers: &RangeSet, unchecked: &RangeSet) -> Result<()> {
        let mut tx = self.store.begin().await?;
        let Some(rollups) = tx.rollups() else { return Ok(()) };
        rollups.delete_stray_candles(unchecked).await?;
        let hours = rollups.hours(ledgers).await?;
        tx.commit().await?;
        for hour in hours {
            let mut tx = self.store.begin().await?;
            if let Some(rollups) = tx.rollups() {
                rollups.mark_dirty(hour).await?;
            }
            tx.commit().await?;
        }
        self.store.refresh_rollups().await
    }
}
