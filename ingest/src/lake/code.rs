//! What the lake can tell of contracts' code.

use async_trait::async_trait;
use ledgerproof_core::{ContractId, Hash, LedgerRange, RangeSet};
use ledgerproof_services::{Store, StoreError};

use super::Lake;

type Result<T> = std::result::Result<T, StoreError>;

/// Finds the ledgers that tell of contracts' code. It checks no row, so read those ledgers with the
/// [checked reader](crate::reader). Each call takes between one and a few thousand contracts.
#[async_trait]
pub trait CodeLog: Send + Sync {
    /// Where these contracts were created, restored or upgraded. It needs no scan.
    async fn upgrades(&self, of: &[ContractId], range: LedgerRange) -> Result<RangeSet>;

    /// For each contract, any one ledger that changed its instance entry.
    async fn instances(&self, of: &[ContractId], range: LedgerRange) -> Result<RangeSet>;

    /// The first few ledgers that created or restored the code with this hash, or else that tried
    /// to upload it. It scans the range.
    async fn uploads(&self, of: Hash, range: LedgerRange) -> Result<RangeSet>;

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
