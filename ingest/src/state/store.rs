//! What the served tier keeps of a starting state.

use std::collections::BTreeMap;

use async_trait::async_trait;
use ledgerproof_core::{
    ContractId, Hash, LedgerRange, LedgerSeq,
    state::{LoadScope, LoadedRow, LoadedTable},
    table::Record,
};
use ledgerproof_services::StoreError;

use crate::Anchor;

type Result<T> = std::result::Result<T, StoreError>;

/// The load that readers see.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoadedState {
    /// Rises with each load.
    pub id: i64,
    /// The checkpoint's ledger, and its hash.
    pub checkpoint: Anchor,
    /// `None` if it is unreadable, or another release's loader made the rows.
    pub scope: Option<LoadScope>,
    /// By table, the digest of the rows as they were made.
    pub digests: BTreeMap<String, Hash>,
}

impl LoadedState {
    /// Whether the checkpoint is in a range, or is the ledger before it.
    pub fn starts(&self, range: LedgerRange) -> bool {
        let ledger = self.checkpoint.ledger;
        range.contains(ledger) || ledger.next() == Some(range.first())
    }
}

/// A load's rows are numbered across its tables. Nobody sees them until it is finished.
#[async_trait]
pub trait StateStore: Send + Sync {
    async fn loaded(&self) -> Result<Option<LoadedState>>;

    /// Resumes an unfinished load of the same checkpoint and scope, or else starts one and abandons
    /// the others. Gives its id, and how many rows it has.
    async fn begin_load(&self, checkpoint: Anchor, scope: &LoadScope) -> Result<(i64, u32)>;

    /// Also names the assets in the dictionary. False, and nothing is written, unless the load is
    /// unfinished and has exactly `first` rows.
    async fn append(&self, load: i64, first: u32, rows: &[LoadedRow]) -> Result<bool>;

    /// Makes it the one that readers see. False if it was abandoned.
    async fn finish_load(&self, load: i64, digests: &BTreeMap<String, Hash>) -> Result<bool>;

    async fn delete_loads_before(&self, load: i64) -> Result<()>;

    /// These contracts' instance entries in the finished load, each after the checkpoint's ledger.
    async fn instances(&self, of: &[ContractId]) -> Result<Vec<(LedgerSeq, ContractId, Vec<u8>)>>;

    /// What the finished load has under a code's hash. It is not checked.
    async fn code(&self, hash: Hash) -> Result<Option<Vec<u8>>>;

    /// A page of a table's rows after a number, each with its own, ascending.
    async fn rows_after(
        &self,
        load: i64,
        table: LoadedTable,
        after: i64,
    ) -> Result<Vec<(i64, Record)>>;
}
