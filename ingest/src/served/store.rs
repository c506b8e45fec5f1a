//! The few things that the served tier's protocol needs of a database.

use std::collections::BTreeMap;

use async_trait::async_trait;
use ledgerproof_core::{
    ClassicAsset, ContractId, LedgerRange, LedgerSeq, Network, RangeSet, Timestamp,
    lake::Link,
    project::{SourceSettings, View},
    registry::ContractRow,
    served::{Annotations, Coverage, ServedRow, ServedTable, Stamp},
    table::Record,
};
use ledgerproof_services::StoreError;

use crate::Anchor;

type Result<T> = std::result::Result<T, StoreError>;

/// The served tier's settings and progress.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ServedState {
    pub facts: ServedFacts,
    pub sources: BTreeMap<String, SourceState>,
    /// By source. A source that has written nothing may be absent.
    pub coverage: BTreeMap<String, Coverage>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServedFacts {
    pub network: Option<Network>,
    /// Rows below this ledger are pruned, except in the tables that never are.
    pub floor: Option<LedgerSeq>,
    /// Whether a source that a later release adds starts enabled.
    pub all_sources: bool,
    /// What followers were asked to fill behind their tails. The next follower finishes it.
    pub followed: RangeSet,
}

impl Default for ServedFacts {
    fn default() -> Self {
        Self { network: None, floor: None, all_sources: true, followed: RangeSet::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceState {
    pub enabled: bool,
    /// The newest decoder that has been here.
    pub version: u32,
    /// `None` if a newer release wrote settings that this one cannot read.
    pub settings: Option<SourceSettings>,
    /// Rises with each change to `settings` that shapes rows.
    pub revision: u32,
    /// Rises with each change to the source's announced contracts or audited code.
    pub registry_revision: u32,
    /// The range of a rebuild that has not finished.
    pub rebuilding: Option<LedgerRange>,
    /// The ledgers that were stored before a release added the source.
    pub added_over: Option<LedgerRange>,
}

impl SourceState {
    /// What coverage that is not stale carries.
    pub fn stamp(&self) -> Stamp {
        Stamp { version: self.version, revision: self.revision, stale: false }
    }
}

/// One entry of the `changes` log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub ledgers: LedgerRange,
    pub sources: Vec<String>,
    /// Those of `sources` whose earlier rows in the window are gone. The store adds any of which
    /// its log has an earlier write there, since coverage can be lost and a reader's rows are not.
    pub replaced: Vec<String>,
    /// False if the window was emptied rather than written.
    pub covered: bool,
}

/// What a transaction can lock until it ends. Take locks in ascending order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lock {
    /// Which sources there are, and the facts.
    Settings,
    /// One source's rows, coverage, registry and state.
    Source(String),
    /// The `ledgers` and `changes` tables. Held only for the last steps of a commit.
    Log,
}

/// A claim on some work, given up when dropped or when its process dies.
pub type Lease = std::sync::Arc<dyn Send + Sync>;

/// A transactional store.
#[async_trait]
pub trait ServedStore: Send + Sync {
    /// Each statement sees what was committed before it began. Dropping it rolls back.
    async fn begin(&self) -> Result<Box<dyn ServedTx>>;

    /// A read-only transaction that sees one moment throughout.
    async fn snapshot(&self) -> Result<Box<dyn ServedTx>>;

    /// Makes room for rows in a range. Call it outside any transaction.
    async fn prepare(&self, range: LedgerRange) -> Result<()>;

    /// `None` while another process holds a lease of this name.
    async fn lease(&self, name: &str) -> Result<Option<Lease>>;

    /// Brings the rollups that writes have marked dirty up to date.
    async fn refresh_rollups(&self) -> Result<()>;

    /// Deletes what lies below both `floor` and the stored floor.
    async fn delete_pruned(&self, floor: LedgerSeq) -> Result<()>;

    /// `None` for a store that only ingest uses.
    fn audit(&self) -> Option<&dyn super::ServedAudit> {
        None
    }

    /// `None` for a store that only ingest uses.
    fn starting_state(&self) -> Option<&dyn crate::state::StateStore> {
        None
    }
}

/// Rows come as [`Record`]s, because a damaged store can hold what no typed row can.
#[async_trait]
pub trait ServedTx: Send {
    async fn lock(&mut self, locks: &[Lock]) -> Result<()>;

    async fn state(&mut self) -> Result<ServedState>;

    async fn put_facts(&mut self, facts: &ServedFacts) -> Result<()>;

    async fn put_source(&mut self, name: &str, state: &SourceState) -> Result<()>;

    /// Makes these the source's typed views.
    async fn put_views(&mut self, source: &str, views: &[View]) -> Result<()>;

    async fn put_coverage(&mut self, coverage: &BTreeMap<String, Coverage>) -> Result<()>;

    /// Rows of `ledgers`, ascending.
    async fn links(&mut self, range: LedgerRange) -> Result<Vec<Record>>;

    /// Replaces the rows of `ledgers` in a range.
    async fn put_links(&mut self, range: LedgerRange, links: &[Link]) -> Result<()>;

    /// Ascending.
    async fn anchors(&mut self, range: LedgerRange) -> Result<Vec<Anchor>>;

    /// Replaces the anchors in a range.
    async fn put_anchors(&mut self, range: LedgerRange, anchors: &[Anchor]) -> Result<()>;

    /// The first ledger that closed at or after a time.
    async fn first_closed_since(&mut self, time: Timestamp) -> Result<Option<LedgerSeq>>;

    /// In the order of `(ledger, id, source)`.
    async fn rows(&mut self, table: ServedTable, range: LedgerRange) -> Result<Vec<Record>>;

    /// Those of [`Self::rows`] that some sources wrote.
    async fn rows_of(
        &mut self,
        sources: &[String],
        table: ServedTable,
        range: LedgerRange,
    ) -> Result<Vec<Record>> {
        let mut rows = self.rows(table, range).await?;
        rows.retain(|row| sources.iter().any(|source| row.text("source") == Some(source)));
        Ok(rows)
    }

    /// Whether some sources have any row in a range.
    async fn has_rows(&mut self, sources: &[String], range: LedgerRange) -> Result<bool>;

    /// The ledgers of a range in which a source has rows in these tables, or something undecoded.
    async fn ledgers_with_rows(
        &mut self,
        source: &str,
        tables: &[ServedTable],
        range: LedgerRange,
    ) -> Result<RangeSet>;

    /// Notes that some sources lack no annotation in a range. [`Self::delete_rows`] does so too.
    async fn note_annotated(&mut self, sources: &[String], range: LedgerRange) -> Result<()>;

    /// Deletes some sources' rows in a range from every table, and marks rollups dirty. What
    /// retention would delete below `floor` stays.
    async fn delete_rows(
        &mut self,
        sources: &[String],
        range: LedgerRange,
        floor: Option<LedgerSeq>,
    ) -> Result<()>;

    /// Also marks rollups dirty.
    async fn insert_rows(&mut self, table: ServedTable, rows: &[&ServedRow]) -> Result<()>;

    /// `delete_rows` deletes these too.
    async fn insert_annotations(&mut self, annotations: &[&Annotations]) -> Result<()>;

    /// The earliest announcement of each contract, or of the given ones only.
    async fn announcements(
        &mut self,
        source: &str,
        of: Option<&[ContractId]>,
    ) -> Result<Vec<Record>>;

    /// Rows of `contracts`, in the order of their addresses.
    async fn contracts(&mut self, source: &str) -> Result<Vec<Record>>;

    /// Replaces a source's rows in `contracts`: all, or those of the given contracts.
    async fn put_contracts(
        &mut self,
        source: &str,
        of: Option<&[ContractId]>,
        rows: &[ContractRow],
    ) -> Result<()>;

    async fn add_assets(&mut self, assets: &BTreeMap<ContractId, ClassicAsset>) -> Result<()>;

    async fn log_change(&mut self, change: &Change) -> Result<()>;

    /// Logs that retention deletes the rows of these ledgers.
    async fn log_prune(&mut self, ledgers: LedgerRange) -> Result<()>;

    /// `None` for a store that keeps no rollups.
    fn rollups(&mut self) -> Option<&mut dyn super::Rollups> {
        None
    }

    async fn commit(self: Box<Self>) -> Result<()>;
}
