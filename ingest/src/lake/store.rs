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

use crate::Anchor;

type Result<T> = std::result::Result<T, StoreError>;

/// What the lake knows about itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LakeFacts {
    pub network: Option<Network>,
    /// Ledgers below this one are pruned.
    pub floor: Option<LedgerSeq>,
    /// The ledgers that it was asked to hold.
    pub requested: RangeSet,
}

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

/// A table that can be written: one of chain data, or the index of transaction hashes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Rows(LakeTable),
    HashIndex,
}

impl Target {
    /// All but `ledgers`.
    pub fn children() -> impl Iterator<Item = Self> {
        LakeTable::CHILDREN.into_iter().map(Self::Rows).chain([Self::HashIndex])
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Rows(table) => table.name(),
            Self::HashIndex => "transaction_hashes",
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

    /// The highest floor to be noted stays.
    async fn note_floor(&self, floor: LedgerSeq) -> Result<()>;

    async fn delete_floors_above(&self, floor: LedgerSeq) -> Result<()>;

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

    async fn insert(&self, target: Target, ledgers: &[Arc<LakeLedger>]) -> Result<()>;

    /// Done when it returns. Rows under the digest prefixes in `except` stay.
    async fn delete(&self, target: Target, ledgers: &RangeSet, except: &[u64]) -> Result<()>;

    async fn heads(&self, range: LedgerRange) -> Result<Vec<Stored<LedgerRow>>>;

    async fn transactions(&self, range: LedgerRange) -> Result<Vec<Stored<TransactionRow>>>;

    async fn operations(&self, range: LedgerRange) -> Result<Vec<Stored<OperationRow>>>;

    async fn events(&self, range: LedgerRange) -> Result<Vec<Stored<EventRow>>>;

    async fn changes(&self, range: LedgerRange) -> Result<Vec<Stored<EntryChangeRow>>>;

    async fn counts(&self, table: LakeTable, range: LedgerRange) -> Result<Vec<Count>>;

    /// The index's `(ledger, hash prefix)` pairs, ascending.
    async fn hash_index(&self, range: LedgerRange) -> Result<Vec<(LedgerSeq, u64)>>;

    /// The ledgers that the index gives for a hash prefix.
    async fn ledgers_with_hash(&self, prefix: u64) -> Result<Vec<LedgerSeq>>;

    /// `None` for a store that only ingest uses.
    fn code_log(&self) -> Option<&dyn super::CodeLog> {
        None
    }
}

/// The prefixes that the hash index holds for a ledger.
pub fn indexed_hashes(ledger: &LakeLedger) -> impl Iterator<Item = u64> + '_ {
    let hashes = ledger.transactions.iter().flat_map(|tx| [Some(tx.tx_hash), tx.inner_tx_hash]);
    hashes.flatten().map(|hash| hash.prefix())
}
