//! What the lake can tell of contracts' code.

use async_trait::async_trait;
use ledgerproof_core::{
    ContractId, LedgerRange,
    lake::{EntryChangeRow, EventRow},
};
use ledgerproof_services::{Store, StoreError};

use super::Lake;

type Result<T> = std::result::Result<T, StoreError>;

/// Each call takes between one and a few thousand contracts. Rows come in any order.
#[async_trait]
pub trait CodeLog: Send + Sync {
    /// The changes that created, restored or upgraded these contracts. It needs no scan.
    async fn upgrades(&self, of: &[ContractId], range: LedgerRange) -> Result<Vec<EntryChangeRow>>;

    /// Their events that have the topic of an upgrade, whoever emitted them. It needs no scan.
    async fn upgrade_events(&self, of: &[ContractId], range: LedgerRange) -> Result<Vec<EventRow>>;

    /// Any one change to each contract's instance entry.
    async fn instances(&self, of: &[ContractId], range: LedgerRange)
    -> Result<Vec<EntryChangeRow>>;

    /// From the first to the last ledger in which each emitted an event or changed its data.
    async fn activity(
        &self,
        of: &[ContractId],
        range: LedgerRange,
    ) -> Result<Vec<(ContractId, LedgerRange)>>;
}

impl Lake {
    pub fn code_log(&self) -> Result<&dyn CodeLog> {
        let why = || "it keeps no history of code".to_owned();
        self.store.code_log().ok_or_else(|| StoreError::Unusable { store: Store::Lake, why: why() })
    }
}
