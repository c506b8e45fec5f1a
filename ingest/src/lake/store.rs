//! The few things that the lake's protocol needs of a database.

use std::sync::Arc;

use async_trait::async_trait;
use ledgerproof_core::{
    LedgerRange, LedgerSeq, Network, RangeSet, Timestamp,
    lake::{
        EntryChangeRow, EventRow, LakeLedger, LakeTable, LedgerRow, OperationRow, TransactionRow,
    },
    table::BadCell,
};
use ledgerproof_services::StoreError;

use super::{Floor, IndexEntry, IndexSum, IndexTable, LakeFacts, LakeKeep, MentionQuery};
use crate::Anchor;

type Result<T> = std::result::Result<T, StoreError>;

/// A row as it was found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stored<R> {
    pub ledger: LedgerSeq,
    /// For a `ledgers` row, a number that each write of it changes. For any other, the prefix of
    /// the digest of the `ledgers` row that it belongs to.
    pub mark: u64,
    pub row: std::result::Result<R, Box<BadCell>>,
}

/// Consecutive ledgers from one extractor, each naming the hash of the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    pub ledgers: LedgerRange,
    pub extractor_version: u32,
    /// The ledger before the run is there too, with another hash than the run names.
    pub follows_broken_link: bool,
}

/// How many rows a table has under one ledger and digest prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Count {
    pub ledger: LedgerSeq,
    pub digest_prefix: u64,
    pub rows: u64,
}

/// A table that is written from ledgers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Rows(LakeTable),
    /// The manual's way into `transactions` by hash, which is kept and pruned with that table.
    TransactionHashes,
    Index(IndexTable),
}

impl Target {
    /// The tables of a ledger's body.
    pub fn bodies() -> impl Iterator<Item = Self> {
        LakeTable::CHILDREN.into_iter().map(Self::Rows).chain([Self::TransactionHashes])
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Rows(table) => table.name(),
            Self::TransactionHashes => "transaction_hashes",
            Self::Index(table) => table.name(),
        }
    }
}

/// A column store without transactions. An insert that fails may have stored any of its rows.
/// Reads come in key order with one row for each key.
#[async_trait]
pub trait LakeStore: Send + Sync {
    async fn facts(&self) -> Result<LakeFacts>;

    /// The first network to be noted stays.
    async fn note_network(&self, network: &Network) -> Result<()>;

    /// The last to be noted stays.
    async fn note_keep(&self, keep: LakeKeep) -> Result<()>;

    /// The highest floor to be noted stays.
    async fn note_floor(&self, of: Floor, floor: LedgerSeq) -> Result<()>;

    async fn delete_floors_above(&self, of: Floor, floor: LedgerSeq) -> Result<()>;

    /// Ascending.
    async fn anchors(&self, range: LedgerRange) -> Result<Vec<Anchor>>;

    async fn note_anchor(&self, anchor: Anchor) -> Result<()>;

    async fn delete_anchors(&self, range: LedgerRange) -> Result<()>;

    /// Each range is one request. Of those with the same first ledger, the longest stays.
    async fn note_requested(&self, ledgers: &RangeSet) -> Result<()>;

    /// Ascending. They may overlap.
    async fn requests(&self) -> Result<Vec<LedgerRange>>;

    /// Deletes these requests, but none that has grown longer since.
    async fn delete_requests(&self, requests: &[LedgerRange]) -> Result<()>;

    /// Ascending. Two runs may touch without a broken link between them.
    async fn runs(&self, within: &RangeSet) -> Result<Vec<Run>>;

    /// Lets a store remember its runs, so that finding them stays quick as it grows.
    async fn note_runs(&self) -> Result<()> {
        Ok(())
    }

    /// The first ledger that closed at or after a time.
    async fn first_closed_since(&self, time: Timestamp) -> Result<Option<LedgerSeq>>;

    /// The ledgers whose export has no events for classic operations.
    async fn without_classic_events(&self, range: LedgerRange) -> Result<RangeSet>;

    async fn insert(&self, target: Target, ledgers: &[Arc<LakeLedger>]) -> Result<()>;

    /// Done when it returns. Rows under the digest prefixes in `except` stay.
    async fn delete(&self, target: Target, ledgers: &RangeSet, except: &[u64]) -> Result<()>;

    async fn heads(&self, range: LedgerRange) -> Result<Vec<Stored<LedgerRow>>>;

    async fn transactions(&self, range: LedgerRange) -> Result<Vec<Stored<TransactionRow>>>;

    async fn operations(&self, range: LedgerRange) -> Result<Vec<Stored<OperationRow>>>;

    async fn events(&self, range: LedgerRange) -> Result<Vec<Stored<EventRow>>>;

    async fn changes(&self, range: LedgerRange) -> Result<Vec<Stored<EntryChangeRow>>>;

    async fn counts(&self, table: LakeTable, range: LedgerRange) -> Result<Vec<Count>>;

    /// The `(ledger, hash prefix)` pairs of `transaction_hashes`, ascending.
    async fn transaction_hashes(&self, range: LedgerRange) -> Result<Vec<(LedgerSeq, u64)>>;

    /// The ledgers that `transaction_hashes` gives for a hash prefix, ascending.
    async fn bodies_with_hash(&self, prefix: u64, within: &RangeSet) -> Result<Vec<LedgerSeq>>;

    /// The ledgers that the index gives for a hash prefix, ascending.
    async fn ledgers_with_hash(&self, prefix: u64) -> Result<Vec<LedgerSeq>>;

    /// Each once, whether or not it is noted as indexed.
    async fn ledgers_mentioning(&self, query: &MentionQuery) -> Result<Vec<LedgerSeq>>;

    /// The same for the events of any of some contracts, by their prefixes.
    async fn ledgers_with_emitters(&self, prefixes: &[u64], range: LedgerRange)
    -> Result<RangeSet>;

    /// As [`Self::requests`], for each kind in turn.
    async fn index_ranges(&self) -> Result<Vec<(LakeKeep, LedgerRange)>>;

    /// As [`Self::note_requested`].
    async fn note_index_ranges(&self, keep: LakeKeep, ledgers: &RangeSet) -> Result<()>;

    /// As [`Self::delete_requests`].
    async fn delete_index_ranges(&self, keep: LakeKeep, ranges: &[LedgerRange]) -> Result<()>;

    /// Ascending, for the ledgers that have any entry.
    async fn index_sums(
        &self,
        of: IndexTable,
        within: &RangeSet,
    ) -> Result<Vec<(LedgerSeq, IndexSum)>>;

    /// Ascending, each once.
    async fn index_entries(&self, of: IndexTable, within: &RangeSet) -> Result<Vec<IndexEntry>>;

    async fn delete_entries(&self, of: IndexTable, entries: &[IndexEntry]) -> Result<()>;

    /// `None` for a store that only ingest uses.
    fn code_log(&self) -> Option<&dyn super::CodeLog> {
        None
    }
}
