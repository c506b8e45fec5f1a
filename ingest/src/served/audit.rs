//! What only the verifier and repairs ask of the served tier.

use std::collections::BTreeMap;

use async_trait::async_trait;
use ledgerproof_core::{
    LedgerRange, RangeSet,
    registry::Announced,
    served::{AnnotationTable, ServedTable},
    table::{Json, Record},
};
use ledgerproof_services::{Store, StoreError};

use super::{Change, Lock, Served, SourceState};

type Result<T> = std::result::Result<T, StoreError>;

/// A stretch of the `changes` log, summed up by source.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Logged {
    /// Of the log's last entry.
    pub position: u64,
    /// Written or emptied.
    pub touched: BTreeMap<String, RangeSet>,
    /// Written, and not emptied since.
    pub covered: BTreeMap<String, RangeSet>,
}

impl Logged {
    /// Adds the next entry. One that names no source counts under the empty name.
    pub(crate) fn add(&mut self, mut sources: Vec<String>, ledgers: LedgerRange, covered: bool) {
        sources.resize(sources.len().max(1), String::new());
        for source in sources {
            self.touched.entry(source.clone()).or_default().insert(ledgers);
            let set = self.covered.entry(source).or_default();
            if covered { set.insert(ledgers) } else { set.remove(ledgers) }
        }
    }
}

/// One source's rows within a range.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stray {
    pub source: Option<String>,
    pub ledgers: LedgerRange,
    pub rows: u64,
}

#[async_trait]
pub trait ServedAudit: Send + Sync {
    /// The entries that follow a position, read from the log's summary as far as that goes.
    async fn logged(&self, after: u64) -> Result<Logged>;

    /// Every entry, read from the log itself. This takes longer as the log grows.
    async fn whole_log(&self) -> Result<Logged>;

    /// The rows that one of [`super::window_tables`], or else `ledgers`, has where it should have none.
    /// A ledger number out of range, which only a manual edit can store, is clamped.
    async fn strays(&self, table: Option<&'static str>, within: &RangeSet) -> Result<Vec<Stray>>;

    async fn annotations(&self, table: AnnotationTable, range: LedgerRange) -> Result<Vec<Record>>;

    /// By source, the ledgers that were written before annotations were kept.
    async fn unannotated(&self) -> Result<BTreeMap<String, RangeSet>>;

    /// Those of these ledgers that have a row in `ledgers` with a hash.
    async fn linked(&self, within: &RangeSet) -> Result<RangeSet>;

    /// Those of these ledgers in which a source has any row.
    async fn with_rows(&self, source: &str, within: &RangeSet) -> Result<RangeSet>;

    /// The sources that `contracts` has and `sources` does not.
    async fn unknown_contract_sources(&self) -> Result<Vec<String>>;

    /// Deletes the rows whose number is no ledger's, and the contracts of sources that have neither
    /// settings nor coverage.
    async fn delete_unplaced(&self) -> Result<()>;

    async fn asset_names(&self, keys: &[String]) -> Result<BTreeMap<String, String>>;

    /// The names in `assets` that equal this one if case is ignored.
    async fn asset_spellings(&self, name: &str) -> Result<Vec<String>>;

    async fn count_rows(&self, source: &str, table: ServedTable) -> Result<u64>;

    /// A page of keys and names, in the order of the keys.
    async fn assets_after(&self, key: Option<&str>) -> Result<Vec<(String, String)>>;

    /// `None` deletes the row.
    async fn put_asset(&self, key: &str, name: Option<&str>) -> Result<()>;

    /// Whether any process holds a lease, as it does while it fills the stores.
    async fn is_leased(&self) -> Result<bool>;

    /// Rises whenever the verdict is stored.
    async fn verdict_revision(&self) -> Result<u64>;

    /// The stored verdict and its revision.
    async fn verdict(&self) -> Result<Option<(Json, u64)>>;

    /// Returns false, and stores nothing, if the stored verdict is no longer of this revision.
    async fn put_verdict(&self, verdict: &Json, replaces: u64) -> Result<bool>;
}

impl Served {
    pub fn audit(&self) -> Result<&dyn ServedAudit> {
        let why = || "it cannot be verified".to_owned();
        self.store.audit().ok_or_else(|| StoreError::Unusable { store: Store::Served, why: why() })
    }

    /// Deletes rows and coverage that no writer put there, of a source that need not exist.
    /// If they announced a contract, the ledgers after them become stale.
    pub async fn discard(&self, source: &str, ledgers: LedgerRange) -> Result<()> {
        let sources = vec![source.to_owned()];
        let mut tx = self.store.begin().await?;
        tx.lock(&[Lock::Source(source.into())]).await?;
        let mut state = tx.state().await?;
        let announced = Announced::from_records(&tx.announcements(source, None).await?);
        tx.delete_rows(&sources, ledgers, None).await?;
        let mut coverage = state.coverage.remove(source).unwrap_or_default();
        coverage.remove(ledgers);
        if announced.within(ledgers).next().is_some() {
            coverage.mark_stale(LedgerRange::starting_at(ledgers.first()));
        }
        tx.put_coverage(&[(source.to_owned(), coverage)].into()).await?;
        if let Some(stored) = state.sources.remove(source) {
            let registry_revision = stored.registry_revision.wrapping_add(1);
            tx.put_source(source, &SourceState { registry_revision, ..stored }).await?;
        }
        tx.lock(&[Lock::Log]).await?;
        let replaced = sources.clone();
        tx.log_change(&Change { ledgers, sources, replaced, covered: false }).await?;
        tx.commit().await
    }

    /// Deletes the rows of `ledgers` in a range that no source covers.
    pub async fn discard_links(&self, ledgers: LedgerRange) -> Result<()> {
        let mut tx = self.store.begin().await?;
        tx.lock(&[Lock::Log]).await?;
        let uncovered = RangeSet::from(ledgers).difference(&tx.state().await?.covered_by_any());
        for range in Vec::from(uncovered) {
            tx.put_links(range, &[]).await?;
        }
        tx.commit().await
    }
}
